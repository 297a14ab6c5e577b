"""Trains one model: every choice is made in inner folds of the people that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bids_asd.evaluation.calibration import Calibration
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import MIN_FAMILIES_PER_CLASS, assign_folds, splits, training_weights
from bids_asd.evaluation.intervals import expected_variance
from bids_asd.evaluation.metrics import auc
from bids_asd.learning.predictors import Predictor
from bids_asd.runtime.arrays import Array
from bids_asd.smri.model.adjustment import Adjustment, Observations
from bids_asd.smri.model.classifiers import GRIDS, Point, fit_classifier
from bids_asd.smri.model.elimination import Problem, eliminate
from bids_asd.smri.model.growth import GrowthCurve
from bids_asd.smri.model.harmonisation import SiteEffect
from bids_asd.smri.model.outliers import tame
from bids_asd.storage.cache import storable

INNER_FOLDS = 10
NO_SELECTION = "none"
# A failed segmentation can put a region tens of deviations out, where it would decide the score alone.
CLIP = 4.0


@dataclass(frozen=True)
class Search:
    selectors: tuple[str, ...]
    classifiers: tuple[str, ...]
    exponents: Array
    growth_curve: GrowthCurve | None = None
    seed: int = 0


@storable
@dataclass(frozen=True)
class Standardiser:
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, scaled: Array) -> "Standardiser":
        deviation = scaled.std(axis=0)
        return cls(scaled.mean(axis=0), np.where(deviation > 1e-12, deviation, 1.0))

    def __call__(self, scaled: Array) -> Array:
        return np.clip((scaled - self.mean) / self.deviation, -CLIP, CLIP)


@storable
@dataclass(frozen=True)
class Selection:
    """One selector's atlas. `ranks` is NaN for a tie, and `curve[k - 1]` is the inner AUC with k features."""

    ranks: Array
    n_selected: int
    curve: Array

    @property
    def selected(self) -> Array:
        return self.ranks <= self.n_selected


@storable
@dataclass(frozen=True)
class BrainModel:
    adjustment: Adjustment
    standardiser: Standardiser
    selector: str
    columns: Array
    classifier: str
    grid_point: Point
    predictor: Predictor
    calibration: Calibration
    n_training: int

    def inputs(self, people: Observations, aligned: Mapping[str, SiteEffect] | None = None) -> Array:
        return self.standardiser(self.adjustment.transform(people, aligned))[:, self.columns]

    def probability(self, inputs: Array) -> Array:
        return self.calibration.probability(self.predictor(inputs)[:, None])


@storable
@dataclass(frozen=True)
class Training:
    """`candidates` are keyed by selector and classifier, each at its best grid point."""

    chosen: tuple[str, str]
    candidates: dict[tuple[str, str], BrainModel]
    selections: dict[str, Selection]

    @property
    def model(self) -> BrainModel:
        return self.candidates[self.chosen]


def _prepare(people: Observations, cohort: Cohort, search: Search, train: Array) -> tuple[Adjustment, Problem]:
    adjustment = Adjustment(search.exponents, search.growth_curve).fit(people[train], cohort.is_case[train])
    weights = np.zeros(len(cohort))
    weights[train] = training_weights(cohort[train])
    return adjustment, Problem(adjustment.transform(people), weights, np.setdiff1d(np.arange(len(cohort)), train))


def auc_without_each(cohort: Cohort, scores: Array, folds: Array) -> Array:
    """The AUC of each row of scores with each fold left out in turn, and last with none."""
    kept = [*(train for train, _ in splits(folds)), np.arange(len(cohort))]
    return np.array([auc(cohort[rows], scores[:, rows]) for rows in kept])


def _choose(areas: Mapping[tuple[str, str], float], cohort: Cohort) -> tuple[str, str]:
    """The first classifier with no selection, unless something beats it by a standard error."""

    def challenge(incumbent: tuple[str, str], rivals: list[tuple[str, str]]) -> tuple[str, str]:
        best = max(rivals, key=areas.__getitem__)
        error = np.sqrt(expected_variance(cohort, np.array(areas[incumbent])))
        return best if areas[best] > areas[incumbent] + error else incumbent

    unselected = [key for key in areas if key[0] == NO_SELECTION]
    return challenge(challenge(unselected[0], unselected), list(areas))


def train_model(people: Observations, cohort: Cohort, search: Search, all_candidates: bool = False) -> Training:
    people, is_usual = tame(people)
    if cohort[is_usual].smaller_class() >= MIN_FAMILIES_PER_CLASS:
        people, cohort = people[is_usual], cohort[is_usual]
    is_case, n_features = cohort.is_case, people.values.shape[1]
    weights = training_weights(cohort)
    judged = cohort if cohort.comparable_sites() else cohort.pooled()
    inner = assign_folds(judged, INNER_FOLDS, np.random.default_rng(search.seed))
    folds = [_prepare(people, cohort, search, train)[1] for train, _ in splits(inner)]
    adjustment, whole = _prepare(people, cohort, search, np.arange(len(cohort)))
    in_order = np.argsort(np.concatenate([fold.held_out for fold in folds]))

    # The columns that each selector keeps in each inner fold, and last in all of the training set.
    subsets = {NO_SELECTION: [np.arange(n_features)] * (len(folds) + 1)}
    selections = {}
    for selector in search.selectors:
        paths = eliminate(selector, [*folds, whole], is_case, search.seed % 2**31, coarse=True)
        decisions = np.hstack([path.decisions for path in paths])[:, in_order]
        # Each inner fold keeps the number of features that was best in the others, so that the luck of picking a
        # peak does not count in the subset's favour. The last curve has all the folds.
        curves = auc_without_each(judged, decisions, inner)
        counts = np.nanargmax(np.where(np.isnan(curves).all(axis=1, keepdims=True), curves[-1], curves), axis=1) + 1
        subsets[selector] = [path.best(count) for path, count in zip(paths, counts, strict=True)]
        selections[selector] = Selection(paths[-1].ranks, len(subsets[selector][-1]), curves[-1])

    scores = {
        (selector, name): np.empty((len(GRIDS[name]), len(cohort)))
        for selector in subsets
        for name in search.classifiers
    }
    for index, fold in enumerate(folds):
        standard = Standardiser.of(np.delete(fold.features, fold.held_out, axis=0))(fold.features)
        for (selector, name), table in scores.items():
            z = standard[:, subsets[selector][index]]
            predictors = fit_classifier(name, z, is_case, fold.weights, search.seed)
            table[:, fold.held_out] = [predictor(z[fold.held_out]) for predictor in predictors]
    areas = {key: auc(judged, table) for key, table in scores.items()}
    eligible = {key: float(area.max()) for key, area in areas.items() if len(subsets[key[0]][-1])}
    chosen = _choose(eligible, judged)

    standardiser = Standardiser.of(whole.features)
    standard, candidates = standardiser(whole.features), {}
    for selector, name in scores if all_candidates else [chosen]:
        best, columns = int(areas[selector, name].argmax()), subsets[selector][-1]
        point = GRIDS[name][best]
        (predictor,) = fit_classifier(name, standard[:, columns], is_case, weights, search.seed, [point])
        calibration = Calibration().fit(scores[selector, name][best][:, None], is_case, weights)
        candidates[selector, name] = BrainModel(
            adjustment, standardiser, selector, columns, name, point, predictor, calibration, len(cohort)
        )
    return Training(chosen, candidates, selections)
