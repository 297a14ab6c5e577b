"""Trains one model: every choice is made in inner folds of the people that it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import MIN_FAMILIES_PER_STRATUM, assign_folds, splits, training_weights
from bids_asd.learning.calibration import Calibration, Rescaling
from bids_asd.learning.linear import batches
from bids_asd.learning.predictors import Predictor
from bids_asd.runtime.arrays import Array
from bids_asd.smri.model.adjustment import Adjustment, Observations
from bids_asd.smri.model.classifiers import GRIDS, Point, fit_classifier, fit_classifiers
from bids_asd.smri.model.elimination import Problem, eliminate
from bids_asd.smri.model.growth import GrowthCurve
from bids_asd.smri.model.harmonisation import SiteEffect
from bids_asd.smri.model.outliers import tame

INNER_FOLDS = 10
NO_SELECTION = "none"
# A failed segmentation can put a region tens of deviations out, where it would decide the score alone.
CLIP = 4.0
# A selector, or NO_SELECTION, and a classifier.
Pairing = tuple[str, str]


@dataclass(frozen=True)
class Search:
    """What is tried, and how features are adjusted first. `exponents` are from `growth_exponents`."""

    selectors: tuple[str, ...]
    classifiers: tuple[str, ...]
    exponents: Array
    growth_curve: GrowthCurve | None = None
    seed: int = 0


@dataclass(frozen=True)
class Standardiser:
    """Turns adjusted features into clipped standard scores. `mean` and `deviation` are (features,)."""

    mean: Array
    deviation: Array

    @classmethod
    def of(cls, scaled: Array) -> "Standardiser":
        """Fit to the training people's (people, features)."""
        deviation = scaled.std(axis=0)
        return cls(scaled.mean(axis=0), np.where(deviation > 1e-12, deviation, 1.0))

    def __call__(self, scaled: Array) -> Array:
        return np.clip((scaled - self.mean) / self.deviation, -CLIP, CLIP)


@dataclass(frozen=True)
class Selection:
    """One selector's atlas. `ranks` is (features,), NaN for a tie. `curve[k - 1]` is the inner figure at k."""

    ranks: Array
    n_selected: int
    curve: Array

    @property
    def selected(self) -> Array:
        """A mask of the features that were kept."""
        return self.ranks <= self.n_selected


@dataclass(frozen=True)
class BrainModel:
    """Every fitted step from a person's raw features to their score. `columns` are the features that it uses."""

    adjustment: Adjustment
    standardiser: Standardiser
    selector: str
    columns: Array
    classifier: str
    grid_point: Point
    predictor: Predictor
    calibration: Calibration | Rescaling
    n_training: int

    def standard_scores(self, people: Observations, aligned: Mapping[str, SiteEffect] | None = None) -> Array:
        """All of the adjusted (people, features). `aligned` has the effects of new sites."""
        return self.standardiser(self.adjustment.transform(people, aligned))

    def inputs(self, people: Observations, aligned: Mapping[str, SiteEffect] | None = None) -> Array:
        """What the classifier sees, as standard scores of shape (people, columns)."""
        return self.standard_scores(people, aligned)[:, self.columns]

    def score(self, inputs: Array) -> Array:
        """Each person's probability of being a case, or their standard score for a target, from their `inputs`."""
        unbounded = self.unbounded_score(inputs)
        return unbounded if isinstance(self.calibration, Rescaling) else expit(unbounded)

    @property
    def unit(self) -> float:
        """What a `score` of 1 adds to the predicted target. A probability needs no unit, and has 1."""
        return self.calibration.unit if isinstance(self.calibration, Rescaling) else 1.0

    def unbounded_score(self, inputs: Array) -> Array:
        """The `score`, as log odds if it is a probability."""
        raw = self.predictor(inputs)
        if isinstance(self.calibration, Rescaling):
            return raw / self.calibration.spread
        return self.calibration.log_odds(raw[:, None])


@dataclass(frozen=True)
class SearchResult:
    """What one training set gave: each pairing's model at its best grid point, and each selector's atlas."""

    chosen: Pairing
    candidates: dict[Pairing, BrainModel]
    selections: dict[str, Selection]

    @property
    def model(self) -> BrainModel:
        """The model that the inner folds chose."""
        return self.candidates[self.chosen]


@dataclass(frozen=True)
class _Subset:
    """The columns that a selector keeps `in_folds`, one array for each inner fold, and in the `whole` training set."""

    in_folds: list[Array]
    whole: Array


def train_model(people: Observations, cohort: Cohort, search: Search, all_candidates: bool = False) -> SearchResult:
    """Choose the features, the classifier and its settings in inner folds, and fit that choice to everybody given.

    With `all_candidates`, the pairings that lost are fitted too.
    """
    people, is_usual = tame(people)
    if cohort[is_usual].smallest_stratum() >= MIN_FAMILIES_PER_STRATUM:
        people, cohort = people[is_usual], cohort[is_usual]
    judged = cohort if cohort.comparable_sites() else cohort.pooled()
    inner = assign_folds(judged, INNER_FOLDS, np.random.default_rng(search.seed))
    folds = [_prepare(people, cohort, search, train)[1] for train, _ in splits(inner)]
    adjustment, whole = _prepare(people, cohort, search, np.arange(len(cohort)))

    truth = cohort.target.to_learn(judged)
    every_column = np.arange(people.values.shape[1])
    subsets = {NO_SELECTION: _Subset([every_column] * len(folds), every_column)}
    selections = {}
    for selector in search.selectors:
        subsets[selector], selections[selector] = _select(selector, folds, whole, judged, inner, search.seed)

    scores = _inner_scores(folds, subsets, truth, search)
    performances = {pairing: judged.performance(table) for pairing, table in scores.items()}
    with_features = [pairing for pairing in scores if len(subsets[pairing[0]].whole)]
    chosen = _choose({pairing: float(performances[pairing].max()) for pairing in with_features}, judged)

    standardiser = Standardiser.of(whole.features)
    standard = standardiser(whole.features)
    candidates = {}
    for selector, name in scores if all_candidates else [chosen]:
        best = int(performances[selector, name].argmax())
        point = GRIDS[name][best]
        columns = subsets[selector].whole
        (predictor,) = fit_classifier(name, standard[:, columns], truth, whole.weights, search.seed, [point])
        calibration = cohort.target.calibrate(judged, scores[selector, name][best], whole.weights)
        candidates[selector, name] = BrainModel(
            adjustment, standardiser, selector, columns, name, point, predictor, calibration, len(cohort)
        )
    return SearchResult(chosen, candidates, selections)


def _prepare(people: Observations, cohort: Cohort, search: Search, train: Array) -> tuple[Adjustment, Problem]:
    """Adjust everybody as the `train` rows alone would have it, and hold the others out."""
    is_reference = cohort.target.is_reference(cohort.truth[train])
    adjustment = Adjustment.fit(people[train], is_reference, search.exponents, search.growth_curve)
    weights = np.zeros(len(cohort))
    weights[train] = training_weights(cohort[train])
    held_out = np.setdiff1d(np.arange(len(cohort)), train)
    return adjustment, Problem(adjustment.transform(people), weights, held_out)


def _select(
    selector: str, folds: Sequence[Problem], whole: Problem, cohort: Cohort, inner: Array, seed: int
) -> tuple[_Subset, Selection]:
    """Run RFECV with one selector. `inner` is each person's inner fold."""
    truth = cohort.target.to_learn(cohort)
    *fold_paths, whole_path = eliminate(selector, [*folds, whole], truth, seed % 2**31, coarse=True)
    decisions = np.empty((whole.features.shape[1], len(cohort)))
    for fold, path in zip(folds, fold_paths, strict=True):
        decisions[:, fold.held_out] = path.decisions
    curve = cohort.performance(decisions)

    # Each inner fold keeps the number of features that was best in the others, so that the luck of picking a peak does
    # not count in the subset's favour.
    in_folds = []
    for (others, _), path in zip(splits(inner), fold_paths, strict=True):
        their_curve = cohort[others].performance(decisions[:, others])
        is_defined = not np.isnan(their_curve).all()
        in_folds.append(path.best(_best_count(their_curve if is_defined else curve)))
    kept = whole_path.best(_best_count(curve))
    return _Subset(in_folds, kept), Selection(whole_path.ranks, len(kept), curve)


def _best_count(curve: Array) -> int:
    """The fewest features at which a curve peaks. It is NaN for the counts that were not tried."""
    return int(np.nanargmax(curve)) + 1


def _inner_scores(
    folds: Sequence[Problem], subsets: Mapping[str, _Subset], truth: Array, search: Search
) -> dict[Pairing, Array]:
    """For each pairing, (grid points, people): everybody's score from the inner fold that held them out."""
    pairings = [(selector, name) for selector in subsets for name in search.classifiers]
    scores = {(selector, name): np.empty((len(GRIDS[name]), len(truth))) for selector, name in pairings}
    for batch in batches(len(folds), folds[0].features.size):
        own_folds = folds[batch]
        standards = [Standardiser.of(np.delete(one.features, one.held_out, axis=0))(one.features) for one in own_folds]
        weights = np.stack([fold.weights for fold in own_folds])
        for selector, subset in subsets.items():
            tables = [own.take(columns, axis=1) for own, columns in zip(standards, subset.in_folds[batch], strict=True)]
            for name in search.classifiers:
                grids = fit_classifiers(name, tables, truth, weights, search.seed)
                for fold, table, grid in zip(own_folds, tables, grids, strict=True):
                    held_out = table[fold.held_out]
                    scores[selector, name][:, fold.held_out] = [predictor(held_out) for predictor in grid]
    return scores


def _choose(performances: Mapping[Pairing, float], cohort: Cohort) -> Pairing:
    """The first classifier with no selection, unless something beats it by a standard error."""

    def challenge(incumbent: Pairing, rivals: list[Pairing]) -> Pairing:
        best = max(rivals, key=performances.__getitem__)
        to_beat = performances[incumbent] + cohort.target.standard_error(cohort, performances[incumbent])
        return best if performances[best] > to_beat else incumbent

    unselected = [pairing for pairing in performances if pairing[0] == NO_SELECTION]
    best_unselected = challenge(unselected[0], unselected)
    return challenge(best_unselected, list(performances))
