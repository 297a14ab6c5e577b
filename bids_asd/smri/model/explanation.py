"""Personal maps by LIME (Ribeiro et al. 2016). They describe the model, not a pathology."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_asd.runtime.arrays import Array
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.search import BrainModel

MIN_SAMPLES = 2000
LIME_COLUMNS = {
    "hemisphere": "lh or rh; n/a for a midline structure",
    "region": "Region or structure",
    "weight": "Its pull on this person's probability, positive towards case; n/a if the model does not use it",
}


@dataclass(frozen=True)
class Explanations:
    """Everybody's LIME `weights`, as (people, features), and the `scope` of the model that each row describes."""

    weights: Array
    scope: Array


def lime_slopes(probability: Callable[[Array], Array], inputs: Array, seed: int) -> Array:
    """For each row of standardised inputs, the slopes of a ridge fit to the model around it.

    Everybody gets the same Gaussian offsets, in opposite pairs, so the regression is solved once.
    """
    n_features = inputs.shape[1]
    half = np.random.default_rng(seed).normal(size=(max(MIN_SAMPLES // 2, 2 * n_features), n_features))
    offsets = np.vstack([half, -half])
    closeness = np.exp(-(offsets**2).sum(axis=1) / (2 * 0.75**2 * n_features))
    weighted = offsets.T * closeness
    projection = np.linalg.solve(weighted @ offsets + np.eye(n_features), weighted)
    return np.reshape([probability(offsets + row) for row in inputs], (len(inputs), len(offsets))) @ projection.T


def explain(model: BrainModel, inputs: Array, seed: int) -> Array:
    """(people, all features): slope times the person's standardised value; NaN for a feature not in the model."""
    weights = np.full((len(inputs), len(model.standardiser.mean)), np.nan)
    if len(inputs):
        weights[:, model.columns] = lime_slopes(model.probability, inputs, seed) * inputs
    return weights


def by_region(weights: Array, features: Sequence[Feature]) -> pd.DataFrame:
    """(regions, people), indexed by hemisphere and region."""
    regions = pd.MultiIndex.from_tuples([feature[:2] for feature in features], names=["hemisphere", "region"])
    return pd.DataFrame(weights.T, regions).groupby(level=[0, 1], sort=False).sum(min_count=1)
