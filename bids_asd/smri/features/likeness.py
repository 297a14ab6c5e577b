"""Tells one person's brain from other people's, even after another scan or another version of FreeSurfer.

What is peculiar to a brain is the pattern of its features once those that vary together, as with size, age and
scanner, are toned down. Two patterns are one person's if they correlate far more than strangers' do.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bids_asd.runtime.arrays import MAD_TO_SD, Array, median

MIN_PEOPLE = 20
MIN_FEATURES = 20
# With fewer features, most people who were measured again are missed.
FEATURES_TO_BE_THOROUGH = 100
# The chance that a stranger is taken for somebody, were correlations normally distributed.
_FALSE_ALARM = 1e-6
# A scanner that only a few people share makes them stand out too, but not by this much.
_LEAST_CORRELATION = 0.4
_CLIP = 3.0
# More people than this add time, and little to the estimates of what is usual.
_ENOUGH = 1500
_BLOCK = 500
_MAD_EFFICIENCY = 0.37


@dataclass(frozen=True)
class _Patterns:
    """Turns (people, features) into patterns of length 1, whose products are their correlations."""

    median: Array
    spread: Array
    mean: Array
    whitening: tuple[Array, Array]

    @classmethod
    def fit(cls, values: Array) -> "_Patterns":
        first, middle, third = np.percentile(values, [25, 50, 75], axis=0)
        # A normal distribution's quartiles are 1.35 standard deviations apart.
        spread = np.where(third > first, (third - first) / 1.35, np.inf)
        standard = np.clip((values - middle) / spread, -_CLIP, _CLIP)
        mean = standard.mean(axis=0)
        _, lengths, directions = np.linalg.svd(standard - mean, full_matrices=False)
        # A direction is toned down only as far as it varies more than sampling alone would make it.
        floor = 0.1 + values.shape[1] / len(values)
        removed = 1 - np.sqrt(floor / (floor + lengths**2 / len(values)))
        return cls(middle, spread, mean, (directions.T * removed, directions))

    def __call__(self, values: Array) -> Array:
        patterns = np.clip((values - self.median) / self.spread, -_CLIP, _CLIP) - self.mean
        onto, back = self.whitening
        patterns -= (patterns @ onto) @ back
        return (patterns / np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1e-12)).astype(np.float32)


def can_tell(known: Array) -> bool:
    """Whether these (people, features) are enough to show what is peculiar to a person."""
    return len(known) >= MIN_PEOPLE and known.shape[1] >= MIN_FEATURES


def look_alikes(known: Array, others: Array | None = None) -> list[tuple[int, int]]:
    """The pairs of a row of `others` and a row of `known` that are of one person, or of identical twins.

    Both are (people, features), with no gaps. Each of the `others` is judged without regard to the rest. Without
    `others`, the `known` are compared with each other.
    """
    if not can_tell(known):
        return []
    sample = slice(None, None, -(-len(known) // _ENOUGH))
    patterns = _Patterns.fit(known[sample])
    theirs = patterns(known)
    ours = theirs if others is None else patterns(others)
    freedom = _MAD_EFFICIENCY * len(known[sample])
    deviations_needed = -scipy.special.stdtrit(freedom, _FALSE_ALARM / len(known))
    pairs = []
    for start in range(0, len(ours), _BLOCK):
        correlations = ours[start : start + _BLOCK] @ theirs.T
        with_strangers = np.arctanh(np.clip(correlations[:, sample], -0.999, 0.999))
        usual = median(with_strangers, axis=1)[:, None]
        deviation = MAD_TO_SD * median(np.abs(with_strangers - usual), axis=1)[:, None]
        needed = np.maximum(np.tanh(usual + deviations_needed * deviation), _LEAST_CORRELATION)
        pairs += [(start + row, column) for row, column in np.argwhere(correlations > needed).tolist()]
    return [(one, other) for one, other in pairs if others is not None or one != other]
