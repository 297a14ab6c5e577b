"""Trains both groups' attention models, and measures how well gaze follows each."""

from dataclasses import dataclass

import numpy as np

from bids_asd.eyetrack.model.attention import N_FIXATED, AttentionModel, AttentionSettings, fit_attention
from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

# The share of gaze taken to fall anywhere, so that one stray glance cannot outweigh a minute of viewing.
LAPSE = 0.05
# The weight, in seconds of gaze, of the models' own expectation in a frame group's usual level.
PRIOR_SECONDS = 0.5
Pair = tuple[AttentionModel, AttentionModel]


def draw_pixels(gaze: GazeFeatures, weights: Array, seed: int, groups: Array | None = None) -> tuple[Array, Array]:
    """Fixated pixels drawn from a group's fixation map, and for each a random pixel of the same frame group.

    The log odds between the two is then the log density of gaze. Each person counts by `weights`, however much
    gaze they have. `groups` masks the frame groups.
    """
    points, person = gaze.points, gaze.person
    seconds = points.seconds if groups is None else points.seconds * groups[points.group]
    per_second = weights / np.maximum(np.bincount(person, seconds, gaze.n_people), 1e-12)
    running = per_second[person]
    running *= seconds
    np.cumsum(running, out=running)
    if not running[-1] > 0:
        raise DataError("A group has no gaze on the training scenes. Add participants, or check the fixation maps.")
    rng = np.random.default_rng(seed)
    drawn = np.searchsorted(
        running, (np.arange(N_FIXATED) + 1 - rng.random(N_FIXATED)) / N_FIXATED * running[-1] * (1 - 1e-12)
    )
    others = gaze.unfixated[points.group[drawn], rng.integers(gaze.unfixated.shape[1], size=N_FIXATED)]
    return gaze.features[drawn], others


def fit_pair(
    gaze: GazeFeatures, is_case: Array, weights: Array, attention: AttentionSettings, groups: Array | None = None
) -> Pair:
    """The case model and the control model. People of weight 0 are not seen."""
    case, control = (
        fit_attention(*draw_pixels(gaze, weights * side, attention.seed, groups), attention)
        for side in (is_case, ~is_case)
    )
    return case, control


def log_density(logits: Array, normaliser: Array) -> Array:
    """Relative to gaze spread evenly over the frame."""
    return np.log((1 - LAPSE) * np.exp(np.clip(logits - normaliser, -30, 30)) + LAPSE)


@dataclass(frozen=True)
class Likelihoods:
    """Log densities under the case and the control model: `at_points` (points, 2), and `expected` (groups, 2) for
    gaze that followed the two models equally."""

    at_points: Array
    expected: Array

    @classmethod
    def of(cls, gaze: GazeFeatures, pair: Pair, groups: Array | None = None) -> "Likelihoods":
        """With `groups`, a mask, the other frame groups and their points get 0."""
        n_groups = gaze.n_groups
        normalisers, expected = np.zeros((2, n_groups, 2), dtype=np.float32)
        for numbers, block in gaze.backgrounds(np.ones(n_groups, dtype=bool) if groups is None else groups):
            logits = np.stack([model(block.reshape(-1, block.shape[2])).reshape(block.shape[:2]) for model in pair])
            peak = logits.max(axis=2, keepdims=True)
            normaliser = peak + np.log(np.exp(logits - peak).mean(axis=2, keepdims=True))
            densities = log_density(logits, normaliser)
            normalisers[numbers] = normaliser[..., 0].T
            expected[numbers] = (densities * np.exp(densities).mean(axis=0)).mean(axis=2).T
        rows = slice(None) if groups is None else groups[gaze.points.group]
        pixels, group = gaze.features[rows], gaze.points.group[rows]
        at_points = np.zeros((len(gaze.features), 2), dtype=np.float32)
        for side, model in enumerate(pair):
            at_points[rows, side] = log_density(model(pixels), normalisers[:, side].take(group))
        return cls(at_points, expected)

    def usual_levels(self, gaze: GazeFeatures, weights: Array) -> Array:
        """(groups, 2): the mean of the weighted people in each frame group."""
        group, n_groups = gaze.points.group, len(self.expected)
        seconds = gaze.points.seconds * weights[gaze.person]
        sums = np.column_stack([np.bincount(group, seconds * column, n_groups) for column in self.at_points.T])
        return (sums + PRIOR_SECONDS * self.expected) / (np.bincount(group, seconds, n_groups) + PRIOR_SECONDS)[:, None]

    def centred(self, gaze: GazeFeatures, levels: Array) -> Array:
        """Some frames draw everybody's gaze to one spot. Without this, a score would tell which frames were seen."""
        return self.at_points - levels.astype(np.float32).take(gaze.points.group, axis=0)


def evidence(gaze: GazeFeatures, centred: Array, counted: Array | float = 1.0) -> Array:
    """(people, 2), both rising towards the cases: preferring the case model, and straying from the control one."""
    case, control = gaze.person_means(centred, counted).T
    return np.column_stack([case - control, -control])
