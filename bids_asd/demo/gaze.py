"""Synthetic binocular gaze, and the likelihood that generated it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bids_asd.demo.video import Film
from bids_asd.runtime.arrays import Array

# A fixation goes to the face, the body, the fractal or anywhere. A person's trait shifts the odds.
_BASE_ODDS = np.log([0.42, 0.2, 0.3, 0.08])
SHIFTS = {"geometric": np.array([-0.25, -0.1, 0.3, 0.1]), "straying": np.array([-0.1, 0.0, 0.0, 0.55])}
_SPREADS = np.array([[0.018, 0.035], [0.03, 0.09], [0.065, 0.12]])
_TRACKER_NOISE = 0.003


@dataclass(frozen=True)
class Viewers:
    """The trait is standard normal in controls, and `effect` higher in cases. `lost` is the share of samples that
    controls and that cases lose, on average, to blinks."""

    effect: float = 1.8
    pattern: str = "geometric"
    frequency: float = 300.0
    lost: tuple[float, float] = (0.05, 0.07)


@dataclass(frozen=True)
class Recording:
    """`eyes` is (2, samples, 2) in fractions of the frame, NaN where lost. `fixation` numbers each sample's."""

    time: Array
    eyes: Array
    fixation: Array


def _targets(film: Film, time: Array) -> Array:
    return np.stack([film.face(time), film.body(time), film.fractal(time)], axis=1)


def record(film: Film, viewers: Viewers, is_case: bool, rng: np.random.Generator) -> Recording:
    time = np.arange(round(film.seconds * viewers.frequency)) / viewers.frequency
    fixation = np.searchsorted(np.cumsum(rng.gamma(4, 0.085, int(6 * film.seconds) + 20)), time)
    n, trait = fixation[-1] + 1, rng.normal() + viewers.effect * is_case
    kind = rng.choice(4, n, p=softmax(_BASE_ODDS + trait * SHIFTS[viewers.pattern]))
    aimed = np.minimum(kind, 2)
    offset = rng.normal(size=(n, 2)) * _SPREADS[aimed]
    following = _targets(film, time)[np.arange(len(time)), aimed[fixation]] + offset[fixation]
    position = np.where((kind == 3)[fixation, None], rng.random((n, 2))[fixation], following)
    eyes = position + rng.normal(0, _TRACKER_NOISE, (2, len(time), 2))
    n_blinks = rng.poisson(viewers.lost[is_case] * rng.lognormal(-0.1, 0.45) * film.seconds / 0.2)
    for start in rng.uniform(0, film.seconds, n_blinks):
        eyes[:, slice(*np.searchsorted(time, [start, start + rng.uniform(0.1, 0.3)]))] = np.nan
    eyes[rng.random(eyes.shape[:2]) < 0.01] = np.nan
    return Recording(time, eyes, fixation)


def oracle_score(film: Film, viewers: Viewers, recording: Recording) -> float:
    """The true log likelihood ratio, case over control, from one recorded sample of each fixation."""
    valid = np.flatnonzero(~np.isnan(recording.eyes).any(axis=(0, 2)))
    rows = valid[np.unique(recording.fixation[valid], return_index=True)[1]]
    position = recording.eyes[:, rows].mean(axis=0)
    spreads = np.hypot(_SPREADS, _TRACKER_NOISE / 2**0.5)
    distances = (position[:, None] - _targets(film, recording.time[rows])) / spreads
    aimed = np.exp(-(distances**2).sum(axis=2) / 2) / (2 * np.pi * spreads.prod(axis=1))
    traits = np.linspace(-6, 6 + viewers.effect, 201)
    shares = softmax(_BASE_ODDS + traits[:, None] * SHIFTS[viewers.pattern], axis=1)
    fit = np.log(shares @ np.column_stack([aimed, np.ones(len(rows))]).T).sum(axis=1)
    return float(logsumexp(fit - (traits - viewers.effect) ** 2 / 2) - logsumexp(fit - traits**2 / 2))
