"""Trains both groups' attention models, and measures how well gaze follows each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bids_asd.eyetrack.model.attention import N_FIXATED, AttentionModel, AttentionSettings, fit_attention, log_odds
from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.eyetrack.viewers.density import LAPSE
from bids_asd.eyetrack.viewers.moments import moment_means
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

# The case model and the control model. Every array with a column for each model has this order too.
Pair = tuple[AttentionModel, AttentionModel]


def draw_pixels(gaze: GazeFeatures, weights: Array, seed: int, groups: Array | None = None) -> tuple[Array, Array]:
    """Draw a model's training pixels: fixated ones in proportion to gaze, each with a random pixel of its frame group.

    The log odds between the two kinds is then the log density of gaze. Both come as (`N_FIXATED`, features) bytes. Each
    person counts by their entry in `weights`, however much gaze they have. `groups` masks the frame groups.
    """
    points, person = gaze.points, gaze.person
    seconds = points.seconds if groups is None else points.seconds * groups.take(points.group)
    per_second = weights / np.maximum(np.bincount(person, seconds, gaze.n_people), 1e-12)
    # The running total of the points' weights is built in place, since there may be millions of them.
    running = per_second.take(person)
    running *= seconds
    np.cumsum(running, out=running)
    if not running[-1] > 0:
        raise DataError("A group has no gaze on the training scenes. Add participants, or check the fixation maps.")
    rng = np.random.default_rng(seed)
    # A stratified sample: one draw from each equal slice of the total.
    quantiles = (np.arange(N_FIXATED) + 1 - rng.random(N_FIXATED)) / N_FIXATED
    drawn = np.searchsorted(running, quantiles * running[-1] * (1 - 1e-12))
    random_pixels = rng.integers(gaze.unfixated.shape[1], size=N_FIXATED)
    unfixated = gaze.unfixated.reshape(-1, gaze.unfixated.shape[2])
    paired = points.group.take(drawn) * gaze.unfixated.shape[1] + random_pixels
    return gaze.features.take(drawn, axis=0), unfixated.take(paired, axis=0)


def fit_pair(
    gaze: GazeFeatures, is_case: Array, weights: Array, attention: AttentionSettings, groups: Array | None = None
) -> Pair:
    """Train the case model and the control model, each on its own group's gaze.

    `is_case` and `weights` are (people,), and people of weight 0 are not seen. `groups` masks the frame groups.
    """

    def fit(members: Array) -> AttentionModel:
        fixated, unfixated = draw_pixels(gaze, weights * members, attention.seed, groups)
        return fit_attention(fixated, unfixated, attention)

    return fit(is_case), fit(~is_case)


def log_density(logits: Array, normaliser: Array) -> Array:
    """Turn a model's `logits` into the log density of gaze, where 0 is gaze spread evenly over the frame.

    `normaliser` is the log of the mean of exp(logits) over the frame. A share `LAPSE` of even gaze is mixed in.
    """
    return np.log((1 - LAPSE) * np.exp(np.clip(logits - normaliser, -30, 30)) + LAPSE)


def _background_logits(
    gaze: GazeFeatures, models: Sequence[AttentionModel], groups: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield the numbers of a few of the masked `groups` at a time, with (models, groups, pixels) of log odds."""
    for numbers, block in gaze.backgrounds(groups):
        yield numbers, log_odds(models, block.reshape(-1, block.shape[2])).reshape(len(models), *block.shape[:2])


def _normalisers(logits: Array) -> Array:
    """The log of the mean of exp(`logits`) over their last axis, which is kept with a length of 1."""
    peak = logits.max(axis=-1, keepdims=True)
    return peak + np.log(np.exp(logits - peak).mean(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Expectation:
    """What a pair of models expects of gaze that follows the two equally.

    `levels` is (frame groups, 2): its mean log density under each. `in_areas` is (frame groups, areas): the share of it
    that would fall in each area.
    """

    levels: Array
    in_areas: Array


@dataclass(frozen=True)
class Likelihoods:
    """How likely everybody's gaze is under the case model and under the control model.

    `at_points` has the log densities, as (points, 2).
    """

    at_points: Array

    @classmethod
    def of_pairs(cls, gaze: GazeFeatures, pairs: Sequence[Pair]) -> Iterator["Likelihoods"]:
        """Score the gaze by each pair in turn. The frames' backgrounds are read once for all of them."""
        models = [model for pair in pairs for model in pair]
        normalisers = np.zeros((len(models), gaze.n_groups), dtype=np.float32)
        for numbers, logits in _background_logits(gaze, models, np.ones(gaze.n_groups, dtype=bool)):
            normalisers[:, numbers] = _normalisers(logits)[..., 0]
        for pair, own in zip(pairs, np.split(normalisers, len(pairs)), strict=True):
            yield cls(log_density(log_odds(pair, gaze.features), own.take(gaze.points.group, axis=1)).T)

    @classmethod
    def with_expectation(
        cls, gaze: GazeFeatures, pair: Pair, background_in_areas: Array, groups: Array | None = None
    ) -> tuple["Likelihoods", Expectation]:
        """Score the gaze by one pair, and say what it expects, as a stimulus that nobody saw in training needs.

        `background_in_areas` is (frame groups, areas, background pixels), and says which pixels lie in any areas. With
        the mask `groups`, the other frame groups and their points get 0.
        """
        groups = np.ones(gaze.n_groups, dtype=bool) if groups is None else groups
        normalisers = np.zeros((2, gaze.n_groups), dtype=np.float32)
        levels = np.zeros((gaze.n_groups, 2), dtype=np.float32)
        in_areas = np.zeros(background_in_areas.shape[:2])
        for numbers, logits in _background_logits(gaze, pair, groups):
            normaliser = _normalisers(logits)
            densities = log_density(logits, normaliser)
            normalisers[:, numbers] = normaliser[..., 0]
            shares = np.exp(densities).mean(axis=0) / logits.shape[2]
            levels[numbers] = np.vecdot(densities, shares).T
            in_areas[numbers] = np.matvec(background_in_areas[numbers].astype(np.float32), shares)
        rows = np.flatnonzero(groups.take(gaze.points.group))
        logits = log_odds(pair, gaze.features.take(rows, axis=0))
        at_points = np.zeros((len(gaze.features), 2), dtype=np.float32)
        at_points[rows] = log_density(logits, normalisers.take(gaze.points.group.take(rows), axis=1)).T
        return cls(at_points), Expectation(levels, in_areas)

    def usual_levels(self, gaze: GazeFeatures, is_case: Array, weights: Array) -> Array:
        """The mean log densities in each frame group, as (frame groups, 2), of the people weighted by `weights`.

        A model flatters the gaze that it learned from, so the groups count equally however many of each saw a frame
        group. It is NaN where one of them has no gaze.
        """

        def level_of(members: Array) -> Array:
            seconds = gaze.points.seconds * (weights * members).take(gaze.person)
            return moment_means(gaze.points.group, self.at_points, seconds, gaze.n_groups)

        return (level_of(is_case) + level_of(~is_case)) / 2

    def centred(self, gaze: GazeFeatures, levels: Array) -> Array:
        """The log densities at the points, as (points, 2), less the `levels` of their frame groups.

        Some frames draw everybody's gaze to one spot. Without this, a score would tell which frames were seen.
        """
        return self.at_points - levels.astype(np.float32).take(gaze.points.group, axis=0)


def evidence(gaze: GazeFeatures, centred: Array, counted: Array | float = 1.0) -> Array:
    """Reduce the `centred` log densities to the attention models' two scores, as (people, 2).

    Both rise towards the cases: preferring the case model, and straying from the control one. `counted` may mask the
    points. Those with a NaN, whose frame group has no usual level, do not count.
    """
    has_level = ~np.isnan(centred[:, 0])
    case, control = gaze.person_means(np.nan_to_num(centred), has_level * counted).T
    return np.column_stack([case - control, -control])
