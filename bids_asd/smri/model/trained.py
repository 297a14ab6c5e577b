"""The saved smri model, and its predictions for new people."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import IN_TRAINING_SET, Roster
from bids_asd.evaluation.summary import prediction_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.explanation import explain
from bids_asd.smri.model.harmonisation import SiteEffect
from bids_asd.smri.model.outliers import tame
from bids_asd.smri.model.search import BrainModel
from bids_asd.storage.cache import storable
from bids_asd.storage.models import TrainingSet

MIN_REFERENCE = 20
EXPLAINED_AT_ONCE = 500


@storable
@dataclass(frozen=True)
class SmriModel:
    """`models` is keyed by scope. `columns` are those of the participants table that it adjusts for."""

    feature_names: list[list[str]]
    parcellation: str
    spread: str
    columns: list[str]
    models: dict[str, BrainModel]
    groups: dict[str, str]
    training_set: TrainingSet

    @property
    def features(self) -> list[Feature]:
        return [Feature(*parts) for parts in self.feature_names]

    def settings_for(self, settings: SmriSettings) -> SmriSettings:
        """The settings under which new people's data are read as the training data were."""
        return replace(
            settings,
            parcellation=self.parcellation,
            subcortical=any(not feature.is_cortical for feature in self.features),
            covariates=tuple(column[1:] for column in self.columns if column.startswith("+")),
        )

    def require_columns(self, participants: Participants) -> None:
        if absent := [column.lstrip("+") for column in self.columns if column not in participants.people]:
            raise DataError(f"The model adjusts for {listing(absent)}, which {participants.path} lacks. Add it.")

    def require_features(self, brains: Brains) -> None:
        def kind(parcellation: str, spread: str) -> str:
            return f"{parcellation.upper()} " + (
                f"median -/+ {spread} features" if spread else "regional totals and means"
            )

        absent = [feature.name for feature in self.features if feature.name not in brains.values]
        trained, given = kind(self.parcellation, self.spread), kind(brains.parcellation, brains.spread)
        if trained != given:
            raise DataError(f"The model was trained on {trained}, and these are {given}. Supply the same kind.")
        if absent:
            raise DataError(f"The model was trained on features that these data lack: {listing(absent)}. Supply them.")


@dataclass(frozen=True)
class Applied:
    """`explainer` is the scope of the model that explains each person, and `inputs` what each such model sees."""

    predictions: pd.DataFrame
    explainer: Array
    inputs: dict[str, Array]
    seed: int

    def explanations(self, model: SmriModel, workers: Workers) -> Array:
        tasks = {
            (scope, start): partial(explain, model.models[scope], inputs[start : start + EXPLAINED_AT_ONCE], self.seed)
            for scope, inputs in self.inputs.items()
            for start in range(0, len(inputs), EXPLAINED_AT_ONCE)
        }
        weights = np.empty((len(self.explainer), len(model.feature_names)))
        for (scope, start), part in workers.run("", tasks).items():
            weights[np.flatnonzero(self.explainer == scope)[start : start + len(part)]] = part
        return weights


def select_people(model: SmriModel, roster: Roster, brains: Brains) -> None:
    """Leave out whoever the model cannot score, or has seen."""
    model.require_features(brains)
    brains.exclude_incomplete(roster, model.features)
    digests = brains.digests(list(roster.people.index), model.features)
    roster.exclude(IN_TRAINING_SET, model.training_set.recognise(digests))
    roster.exclude_incomplete(model.columns)


def _observe(model: SmriModel, brains: Brains, people: pd.DataFrame) -> Observations:
    """With each site that the model knows spelt as the model spells it."""
    adjustment = next(iter(model.models.values())).adjustment
    for column in model.columns:
        trained = adjustment.levels_.get(column) or []
        recoded = column == "sex" and {level.isdecimal() for level in (*trained, *people[column])} == {True, False}
        if len(people) and (recoded or (people[column].dtype.kind == "f") != (column in adjustment.ranges_)):
            raise DataError(f"The column {column.lstrip('+')} is not coded as it was in training. Use the same coding.")
    observed = Observations.of(brains, people[[*model.columns, *({"site"} & set(people))]], model.features)
    spelling = {site.casefold(): site for one in model.models.values() for site in _known_sites(one)}
    return replace(observed, site=np.array([spelling.get(site.casefold(), site) for site in observed.site], str))


def _known_sites(model: BrainModel) -> list[str]:
    assert model.adjustment.harmonisation_
    return list(model.adjustment.harmonisation_.sites_)


def align_sites(model: SmriModel, brains: Brains, reference: pd.DataFrame, source: object) -> dict[str, SiteEffect]:
    if GLOBAL not in model.models:
        raise DataError(f"{source} cannot be used: the model has only local models. Train with --scope both.")
    if "is_case" in reference and (cases := list(reference.index[reference["is_case"] == 1])):
        raise DataError(f"{source} must name only controls, and {listing(cases)} are cases. Remove them.")
    controls, aligned = _observe(model, brains, reference), {}
    for site in np.unique(controls.site).tolist() or [""]:
        rows = np.flatnonzero(controls.site == site)
        if len(rows) < MIN_REFERENCE:
            raise DataError(
                f"{source} names {len(rows)} usable controls at {site or 'the new site'}, and aligning a site "
                f"needs {MIN_REFERENCE}. Add controls, or leave out --site-reference."
            )
        tamed, is_usual = tame(controls[rows])
        aligned[site] = model.models[GLOBAL].adjustment.align(tamed[is_usual])
    return aligned


def _outside_range(model: BrainModel, people: Observations, aligned: Mapping[str, SiteEffect]) -> list[str]:
    adjustment, scaled = model.adjustment, model.adjustment.transform(people, aligned)
    # A new person from the training population is beyond the range in 2 / (n + 1) of the features.
    beyond = ((scaled < 0) | (scaled > 1)).mean(axis=1) > min(0.5, 0.05 + 10 / (model.n_training + 1))
    flags = {"features": beyond | (np.abs(scaled - 0.5) > 2.5).any(axis=1)}
    for name, (low, high) in adjustment.ranges_.items():
        flags[name.lstrip("+")] = (people.covariates[name] < low) | (people.covariates[name] > high)
    for name, levels in adjustment.levels_.items():
        flags[name.lstrip("+")] = ~np.isin(people.covariates[name], levels)
    return [", ".join(name for name, flag in flags.items() if flag[row]) for row in range(len(scaled))]


def apply_model(
    model: SmriModel, roster: Roster, brains: Brains, aligned: Mapping[str, SiteEffect], seed: int
) -> Applied:
    if GLOBAL not in model.models:
        lost = ~np.isin(_observe(model, brains, roster.people).site, list(model.models))
        roster.exclude("the model has no local model for this site", roster.people.index[lost])
    people = _observe(model, brains, roster.people)
    explainer = np.array(
        [site if site in model.models and site not in aligned else GLOBAL for site in people.site], object
    )
    scorer = np.full(len(explainer), GLOBAL) if GLOBAL in model.models else explainer
    scores, inputs = np.empty(len(explainer)), {}
    rules, flags = np.empty(len(explainer), dtype=object), np.empty(len(explainer), dtype=object)
    calibrated = np.zeros(len(explainer), dtype=bool)
    for scope, one in model.models.items():
        if len(rows := np.flatnonzero(scorer == scope)):
            scores[rows] = one.probability(one.inputs(people[rows], aligned))
            flags[rows] = _outside_range(one, people[rows], aligned)
            is_aligned, is_known = (np.isin(people.site[rows], sites) for sites in (list(aligned), _known_sites(one)))
            calibrated[rows] = is_aligned | is_known
            unknown = "uncalibrated: the model never saw this site, and there is no --site-reference"
            rules[rows] = np.where(
                is_aligned, "aligned on the site's controls", np.where(is_known, "known site", unknown)
            )
        if len(rows := np.flatnonzero(explainer == scope)):
            inputs[scope] = one.inputs(people[rows], aligned)
    predicted = np.where(calibrated, scores >= 0.5, np.nan)
    table = prediction_table(roster.people, score=scores, predicted=predicted, rule=rules, outside_training_range=flags)
    return Applied(table, explainer, inputs, seed)
