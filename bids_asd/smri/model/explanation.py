"""Personal maps by LIME (Ribeiro et al. 2016). They describe the model, not a pathology."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_asd.learning.calibration import Calibration
from bids_asd.learning.predictors import Linear
from bids_asd.runtime.arrays import Array
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.search import BrainModel

MIN_SAMPLES = 2000
# LIME's default, which is multiplied by the square root of the number of features.
KERNEL_WIDTH = 0.75
LIME_COLUMNS = {
    "hemisphere": "lh or rh; n/a for a midline structure",
    "region": "Region or structure",
    "weight": "Its pull on this person's score, positive towards case or a higher target; n/a if the model does not "
    "use it. The weights sum to the score less a half, or with --target to the relative score",
}


@dataclass(frozen=True)
class Explanations:
    """Everybody's LIME `weights`, as (people, features), and the `scope` of the model that each row describes."""

    weights: Array
    scope: Array


def lime_slopes(output: Callable[[Array], Array], inputs: Array, seed: int) -> Array:
    """How a model's `output` changes with each feature around each person: the slopes of a local ridge fit.

    `inputs` are standard scores of shape (people, features), and the slopes have that shape too. Everybody gets the
    same Gaussian offsets, in opposite pairs, so the regression is solved once.
    """
    n_people, n_features = inputs.shape
    n_pairs = max(MIN_SAMPLES // 2, 2 * n_features)
    half = np.random.default_rng(seed).normal(size=(n_pairs, n_features))
    offsets = np.vstack([half, -half])
    closeness = np.exp(-(offsets**2).sum(axis=1) / (2 * KERNEL_WIDTH**2 * n_features))
    weighted = offsets.T * closeness
    outputs = np.reshape([output(offsets + row) for row in inputs], (n_people, len(offsets)))
    return np.linalg.solve(weighted @ offsets + np.eye(n_features), weighted @ outputs.T).T


def explain(model: BrainModel, inputs: Array, seed: int) -> Array:
    """Each feature's pull on each person's score. They sum to a probability less a half, or to a relative score.

    `inputs` are from `model.inputs`. The result is (people, all features), with NaN for a feature not in the model.
    """
    weights = np.full((len(inputs), len(model.standardiser.mean)), np.nan)
    if not len(inputs):
        return weights
    # Log odds, because a probability is flat around the very people of whom the model is surest.
    unbounded = model.unbounded_score(inputs)
    # A linear model has the same slopes around everybody.
    slopes = lime_slopes(model.unbounded_score, inputs[:1] if isinstance(model.predictor, Linear) else inputs, seed)
    pulls = slopes * inputs
    # The average brain is not quite on the boundary, and a model may be curved. What that leaves goes by importance.
    importance = slopes**2 + 1e-300
    pulls += (unbounded - pulls.sum(axis=1))[:, None] * importance / importance.sum(axis=1, keepdims=True)
    if isinstance(model.calibration, Calibration):
        size = np.maximum(np.abs(unbounded), 1e-9)
        probability_per_log_odds = np.tanh(size / 2) / (2 * size)
        pulls *= probability_per_log_odds[:, None]
    weights[:, model.columns] = pulls * model.unit
    return weights


def by_region(weights: Array, features: Sequence[Feature]) -> pd.DataFrame:
    """Sum LIME `weights` (people, features) within each region, as (regions, people) indexed by hemisphere and region.

    A region with no feature in the model gives NaN.
    """
    pairs = [(feature.hemisphere, feature.region) for feature in features]
    regions = pd.MultiIndex.from_tuples(pairs, names=["hemisphere", "region"])
    return pd.DataFrame(weights.T, regions).groupby(level=[0, 1], sort=False).sum(min_count=1)
