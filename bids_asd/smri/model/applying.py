"""Scores and explains new people with a saved smri model. Nobody's result depends on who else is scored."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from bids_asd.evaluation.diagnosis import decide
from bids_asd.evaluation.quantity import score_columns
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.wording import counted
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.model.adjustment import Observations, is_gap
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.explanation import Explanations, explain
from bids_asd.smri.model.harmonisation import SiteEffect
from bids_asd.smri.model.outliers import tame
from bids_asd.smri.model.search import BrainModel
from bids_asd.smri.model.trained import SmriModel
from bids_asd.storage.predictions import UNCALIBRATED

MIN_REFERENCE = 20
EXPLAINED_AT_ONCE = 500
_ALIGNED = "aligned on the site's controls"
_KNOWN = "known site"
_UNSEEN = f"{UNCALIBRATED}: the model never saw this site"
_UNREFERENCED = f"{_UNSEEN}, and there is no --site-reference"
_TOO_FEW = f"{_UNSEEN}, and --site-reference has under {MIN_REFERENCE} of its controls"
_NO_CONTROLS = f"{UNCALIBRATED}: this site had no controls in training"


def reference_controls(
    model: SmriModel, matrix: FeatureMatrix, reference: pd.DataFrame, source: object
) -> dict[str, Observations]:
    """The `reference` controls of each site, who are rows of the roster listed in the file `source`.

    A site with too few of them is passed over, with a warning.
    """
    if model.means:
        raise DataError(f"{source} cannot be used: the model predicts a number, and has no controls to align on.")
    if GLOBAL not in model.models:
        raise DataError(f"{source} cannot be used: the model has only local models. Train with --scope both.")
    if "is_case" in reference and (cases := list(reference.index[reference["is_case"] == 1])):
        raise DataError(f"{source} must name only controls, and {listing(cases)} are cases. Remove them.")
    controls = model.observe(matrix, reference)
    by_site = {}
    for site in np.unique(controls.site).tolist() or [""]:
        rows = np.flatnonzero(controls.site == site)
        if len(rows) < MIN_REFERENCE:
            named = f"{counted(len(rows), 'usable control')} at {site or 'the new site'}"
            log.warning("%s names %s, so it is not aligned. That needs %d.", source, named, MIN_REFERENCE)
        else:
            by_site[site] = controls[rows]
    return by_site


def align_sites(model: SmriModel, reference: Mapping[str, Observations]) -> dict[str, SiteEffect]:
    """The effect of each site that has `reference_controls`."""
    aligned = {}
    for site, controls in reference.items():
        tamed, is_usual = tame(controls)
        aligned[site] = model.models[GLOBAL].adjustment.align(tamed[is_usual])
    return aligned


def z_scores(model: SmriModel, people: Observations, reference: Mapping[str, Observations]) -> Array:
    """The (people, features) deviations from the training controls, or from a site's `reference_controls`."""
    norms = model.norms
    if norms is None:
        return np.full(people.values.shape, np.nan)
    for site, controls in reference.items():
        norms = norms.with_site(site, controls)
    return norms.z_scores(people)


def score_people(
    model: SmriModel, people: Observations, aligned: Mapping[str, SiteEffect], has_reference: bool
) -> dict[str, Array]:
    """The columns of predictions.tsv, each (people,), from the global model or without one from each site's own.

    `has_reference` says whether the user named any controls to align sites on.
    """
    uncalibrated = _UNSEEN if model.means else _TOO_FEW if has_reference else _UNREFERENCED
    n_people = len(people.site)
    scorer = _scorers(model, people)
    scores = np.empty(n_people)
    rules = np.empty(n_people, dtype=object)
    outside = np.empty(n_people, dtype=object)
    for scope in np.unique(scorer):
        rows = np.flatnonzero(scorer == scope)
        brain_model = model.models[scope]
        scored = people[rows]
        scores[rows] = brain_model.score(brain_model.inputs(scored, aligned))
        outside[rows] = _outside_range(brain_model, scored, aligned)
        rule_at = dict.fromkeys(brain_model.adjustment.known_sites, _KNOWN)
        rule_at |= dict.fromkeys(model.sites_without_controls, _NO_CONTROLS) | dict.fromkeys(aligned, _ALIGNED)
        rules[rows] = [rule_at.get(site, uncalibrated) for site in scored.site]
    described = {"rule": rules, "outside_training_range": outside}
    if model.means:
        return score_columns(model.means.at(people.site), scores * model.models[GLOBAL].unit, scores) | described
    predicted = np.where(np.isin(rules, [_KNOWN, _ALIGNED]), decide(scores), np.nan)
    return {"score": scores, "predicted": predicted} | described


def explain_people(
    model: SmriModel, people: Observations, aligned: Mapping[str, SiteEffect], seed: int, workers: Workers
) -> Explanations:
    """Each person's LIME weights, under the model that scores them."""
    explainer = _scorers(model, people)
    tasks = {}
    rows_of = {}
    for scope, brain_model in model.models.items():
        members = np.flatnonzero(explainer == scope)
        for start in range(0, len(members), EXPLAINED_AT_ONCE):
            rows = members[start : start + EXPLAINED_AT_ONCE]
            rows_of[scope, start] = rows
            tasks[scope, start] = partial(explain, brain_model, brain_model.inputs(people[rows], aligned), seed)
    weights = np.empty(people.values.shape)
    for key, part in workers.run("", tasks).items():
        weights[rows_of[key]] = part
    return Explanations(weights, explainer)


def _scorers(model: SmriModel, people: Observations) -> Array:
    """The scope of the model that scores each person."""
    return np.full(len(people.site), GLOBAL) if GLOBAL in model.models else people.site


def _outside_range(model: BrainModel, people: Observations, aligned: Mapping[str, SiteEffect]) -> list[str]:
    """For each person, the names of what about them is unlike the training data."""
    scaled = model.adjustment.transform(people, aligned)
    # A new person from the training population is beyond the range in 2 / (n + 1) of the features.
    allowed_share = min(0.5, 0.05 + 10 / (model.n_training + 1))
    is_often_beyond = ((scaled < 0) | (scaled > 1)).mean(axis=1) > allowed_share
    is_far_beyond = (np.abs(scaled - 0.5) > 2.5).any(axis=1)
    flags = {"features": is_often_beyond | is_far_beyond}
    for name, (low, high) in model.adjustment.design.ranges.items():
        flags[name.lstrip("+")] = (people.covariates[name] < low) | (people.covariates[name] > high)
    for name, levels in model.adjustment.design.levels.items():
        flags[name.lstrip("+")] = ~np.isin(people.covariates[name], levels)
    for name, values in people.covariates.items():
        flags[name.lstrip("+")] &= ~is_gap(values)
        flags[f"no {name.lstrip('+')}"] = is_gap(values)
    return [", ".join(name for name, flag in flags.items() if flag[row]) for row in range(len(scaled))]
