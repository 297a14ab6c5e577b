"""Predicts a number from a person's measures of gaze, by a ridge regression with a fixed penalty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.eyetrack.measures.dwell import GEOPREF
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.model.fitting import INNER_FOLDS, parts_of
from bids_asd.eyetrack.viewers.measured import people_measures
from bids_asd.eyetrack.viewers.offsets import estimate_offsets
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.learning.calibration import Rescaling
from bids_asd.learning.linear import fit_linear
from bids_asd.runtime.arrays import Array

# Counts and seconds fall with lost gaze, so like the measures of quality they are no part of the score.
_PREDICTORS = (
    "time_on_",
    "latency_to_",
    GEOPREF,
    "fixation_rate",
    "fixation_duration",
    "saccade_duration",
    "saccade_amplitude",
)
# The right penalty if the measures explain a fifth of the target's variance. A small cohort cannot choose one.
_PENALTY_PER_MEASURE = 4.0
_CLIP = 4.0


@dataclass(frozen=True)
class MeasureRule:
    """A weighted sum of the standard scores of the measures with these `names`. The arrays are (measures,).

    A sum of 1 adds a `unit` to the predicted target.
    """

    names: list[str]
    mean: Array
    scale: Array
    weights: Array
    unit: float = 1.0

    def __call__(self, measures: pd.DataFrame) -> Array:
        """Each person's standard score for the target. A measure that they lack adds nothing."""
        values = measures.reindex(columns=self.names).to_numpy(float)
        return _standard_scores(values, self.mean, self.scale) @ self.weights

    @classmethod
    def fit(cls, measures: pd.DataFrame, cohort: Cohort, seed: int) -> "MeasureRule":
        """Fit to the training people's `measures`, within their sites. Inner folds give the scale and the unit."""
        held_out = np.zeros(len(cohort))
        for train, test in splits(assign_folds(cohort, INNER_FOLDS, np.random.default_rng(seed))):
            held_out[test] = cls._unscaled(measures.iloc[train], cohort[train])(measures.iloc[test])
        rescaling = cohort.target.calibrate(cohort, held_out, cohort.weights())
        assert isinstance(rescaling, Rescaling)
        rule = cls._unscaled(measures, cohort)
        return replace(rule, weights=rule.weights / rescaling.spread, unit=rescaling.unit)

    @classmethod
    def _unscaled(cls, measures: pd.DataFrame, cohort: Cohort) -> "MeasureRule":
        names = predictors_among(measures)
        values = measures[names].to_numpy(float)
        mean, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        standard = cohort.within_sites(_standard_scores(values, mean, scale).T).T
        costs = np.full((1, len(cohort)), 1 / (_PENALTY_PER_MEASURE * max(len(names), 1)))
        (ridge,) = fit_linear(standard, cohort.target.to_learn(cohort), costs, "squared")
        return cls(names, mean, scale, ridge.weights)


def predictors_among(measures: pd.DataFrame) -> list[str]:
    """The measures that count in the score: those of its kinds that vary, and that at least half of the people have."""
    is_usable = (measures.notna().mean() >= 0.5) & (measures.max() - measures.min() > 1e-9)
    return [name for name in measures.columns[is_usable] if name.startswith(_PREDICTORS)]


def _standard_scores(values: Array, mean: Array, scale: Array) -> Array:
    return np.clip(np.nan_to_num((values - mean) / scale), -_CLIP, _CLIP)


@dataclass(frozen=True)
class GazeRegression:
    """The saved model of a target: its `rule`, and the training people's `mean` that a score starts from.

    `reference` finds a new recording's offset, which is removed if the model `recalibrates`.
    """

    rule: MeasureRule
    mean: float
    reference: Reference
    recalibrates: bool
    has_stimuli: bool

    @property
    def features(self) -> list[str]:
        """The pixel features that it uses, which are none."""
        return []


@dataclass(frozen=True)
class RegressionData:
    """Everybody's `gaze` as it was measured, the `traces` of their recordings, and how to learn from them."""

    gaze: PeopleGaze
    traces: Sequence[Trace]
    recalibrate: bool
    seed: int


def fold_scores(data: RegressionData, cohort: Cohort, split: tuple[Array, Array]) -> Array:
    """The (test people, 2) relative and standard scores of a split. Offsets too are found against the rest alone."""
    train, test = split
    offsets = np.full((len(data.traces), 2), np.nan)
    if data.recalibrate:
        offsets, _ = estimate_offsets(data.gaze, parts_of(cohort, train, data.seed))
    measures = people_measures(data.gaze, data.traces, offsets, data.recalibrate)
    rule = MeasureRule.fit(measures.iloc[train], cohort[train], data.seed)
    return np.outer(rule(measures.iloc[test]), [rule.unit, 1])


def cross_validated_scores(data: RegressionData, cohort: Cohort, folds: list[Array]) -> Array:
    """Each person's out-of-fold standard score, for a permutation."""
    return out_of_fold_mean(folds, [fold_scores(data, cohort, split) for split in all_splits(folds)])[:, 1]
