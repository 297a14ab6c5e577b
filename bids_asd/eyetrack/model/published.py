"""The paper's own procedure: the 350 highest pixels, binary saliency maps, and votes by matching pixels."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.evaluation.metrics import auc, rates, youden_threshold
from bids_asd.eyetrack.measures.fixation_maps import N_CELLS
from bids_asd.eyetrack.model.attention import N_FIXATED, AttentionModel, AttentionSettings, fit_attention
from bids_asd.eyetrack.model.gaze_features import GazeFeatures, Points
from bids_asd.eyetrack.settings import PAPER_PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.pixel_features import positions
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.summary import Published, PublishedScore
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import Workers

N_DIAGNOSIS_FRAMES = 50
N_PIXELS = 350


def group_fixation_map(cells: Array, seconds: Array) -> Array:
    return cv2.GaussianBlur(np.bincount(cells, seconds, N_CELLS).reshape(GRID).astype(np.float32), (5, 5), 0)


def balanced_pixels(fixation_map: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The cells with the 350 highest values, never a zero one, and as many zero cells at random."""
    values = fixation_map.ravel()
    fixated, zero = np.flatnonzero(values > 0), np.flatnonzero(values == 0)
    n = min(N_PIXELS, len(fixated), len(zero))
    return fixated[np.argsort(-values[fixated], kind="stable")[:n]], rng.choice(zero, n, replace=False)


def count_matches(salient: Array, person: Array, cells: Array, n_people: int) -> Array:
    """For each person, the pixels where their binary fixation map equals the binary saliency map."""
    person, cells = np.divmod(np.unique(person.astype(np.int64) * N_CELLS + cells), N_CELLS)
    both = np.bincount(person, salient[cells], n_people)
    return N_CELLS - salient.sum() - np.bincount(person, minlength=n_people) + 2 * both


def _gaze_in(gaze: GazeFeatures, points: Points, group: int) -> tuple[Array, Array, Array]:
    rows = slice(*np.searchsorted(points.group, np.array([group, group + 1], dtype=points.group.dtype)))
    cells = points.row[rows].astype(int) * GRID[1] + points.col[rows]
    return gaze.person_of_run[points.run[rows]], cells, points.seconds[rows]


def _train(
    gaze: GazeFeatures, points: Points, members: Array, groups: Array, attention: AttentionSettings
) -> AttentionModel:
    rng, pixels = np.random.default_rng(attention.seed), []
    for group in groups:
        person, cells, seconds = _gaze_in(gaze, points, group)
        chosen = balanced_pixels(group_fixation_map(cells[members[person]], seconds[members[person]]), rng)
        # The learners take a limited number of pixels, so each frame group gives its share.
        share = rng.permutation(len(chosen[0]))[: -(-N_FIXATED // len(groups))]
        stimulus, number = gaze.locate(group)
        packed = stimulus.packed(number)
        pixels.append([packed.take(positions(*np.divmod(kind[share], GRID[1]))) for kind in chosen])
    fixated, unfixated = map(np.vstack, zip(*pixels, strict=True))
    if not len(fixated):
        raise DataError("--as-published: a group has no gaze on the training frames. Leave the flag out.")
    return fit_attention(fixated, unfixated, attention)


def _votes(
    gaze: GazeFeatures, points: Points, is_case: Array, train: Array, frames: Array, attention: AttentionSettings
) -> Array:
    in_training, others = (np.isin(np.arange(len(is_case)), train), np.setdiff1d(np.arange(gaze.n_groups), frames))
    pair = [_train(gaze, points, in_training & side, others, attention) for side in (is_case, ~is_case)]
    votes = np.zeros(len(is_case))
    for group in frames:
        stimulus, number = gaze.locate(group)
        pixels, (person, cells, _) = stimulus.whole(number), _gaze_in(gaze, points, group)
        case, control = (count_matches(model(pixels) > 0, person, cells, len(votes)) for model in pair)
        votes += case > control
    return votes


def as_published(
    gaze: GazeFeatures, points: Points, true: Cohort, shuffled: Cohort, attention: AttentionSettings, workers: Workers
) -> Published:
    """`points` has all of the gaze, unthinned."""
    attention = replace(attention, columns=attention.columns[attention.columns < len(PAPER_PIXEL_FEATURES)])
    rng, n_groups = np.random.default_rng(attention.seed), gaze.n_groups
    frames = np.sort(rng.permutation(n_groups)[: min(N_DIAGNOSIS_FRAMES, n_groups // 2)])
    cohorts = {"true": true, "shuffled": shuffled}
    folds = {name: list(splits(assign_folds(cohort.pooled(), 5, rng))) for name, cohort in cohorts.items()}
    tasks = {
        ("published", name, index): partial(_votes, gaze, points, cohort.truth, train, frames, attention)
        for name, cohort in cohorts.items()
        for index, (train, _) in enumerate(folds[name])
    }
    done = workers.run("As published", tasks)

    def score(name: str) -> PublishedScore:
        cohort = cohorts[name].pooled()
        tests = [test for _, test in folds[name]]
        votes = np.empty(len(cohort))
        for index, test in enumerate(tests):
            votes[test] = done["published", name, index][test]
        areas = [float(auc(cohort[test], votes[test])) for test in tests]
        threshold = youden_threshold(cohort.truth, votes, cohort.weights())
        flagged = votes >= threshold
        # The paper's precision is at the cohort's own prevalence.
        figures = rates(cohort, flagged.astype(float)) | {"precision": float(cohort.truth[flagged].mean())}
        sites = {site: rows for site, rows in true.by_site().items() if site}
        return PublishedScore(
            auc=float(np.nanmean(areas)),
            auc_sd=float(np.nanstd(areas)),
            **figures,
            threshold=int(np.ceil(threshold)),
            most_distinct_votes_in_a_fold=max(len(np.unique(votes[test])) for test in tests),
            sites={site: {"auc": float(auc(cohort[rows], votes[rows]))} for site, rows in sites.items()},
        )

    return Published(**vars(score("true")), n_frames=len(frames), shuffled=score("shuffled"))
