"""Attention models and their evaluation, on gaze with a known source."""

import numpy as np
import pytest
from scipy.special import logsumexp

from bids_asd.demo.gaze import Viewers, oracle_score, record
from bids_asd.demo.video import write_film
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.nested import outer_folds
from bids_asd.evaluation.permutations import shuffle_labels
from bids_asd.eyetrack.gaze.recording import Gaze
from bids_asd.eyetrack.measures.fixation_maps import N_CELLS, map_gaze
from bids_asd.eyetrack.model.attention import Recipe, fit_attention
from bids_asd.eyetrack.model.evaluation import fit_fold, fit_on_other_scenes, score_anew
from bids_asd.eyetrack.model.gaze_features import load_viewing
from bids_asd.eyetrack.model.likelihood import Likelihoods, draw_pixels, fit_pair, log_density
from bids_asd.eyetrack.model.network import train_network
from bids_asd.eyetrack.model.published import balanced_pixels, count_matches, group_fixation_map
from bids_asd.eyetrack.model.selection import genetic, relief
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.storage.fingerprints import fingerprint
from tests.support import FILM, assert_at_chance, cohort_of

RECIPE = Recipe("ann", "none", np.arange(len(PIXEL_FEATURES)), 0)
COHORT = cohort_of(np.arange(32) % 2)


@pytest.fixture(scope="module")
def stimulus(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    write_film(FILM, path)
    timeline = scan(path)
    return prepare_stimulus("film", path, timeline, read_scenes(path, timeline), 2.0, {}, path.parent, Workers())


class SimulatedRun:
    def __init__(self, recording, timeline):
        gaze = Gaze(recording.time, recording.eyes[0].T, recording.time[1])
        self.fixations = map_gaze(gaze, 0, FILM.seconds, np.array([0, 0, 1, 1]), timeline)[0]

    def maps(self):
        return {"film": self.fixations}


def simulate(stimulus, viewers, seed=0, cases_stop_at=np.inf):
    rng = np.random.default_rng(seed)
    recordings = [record(FILM, viewers, bool(is_case), rng) for is_case in COHORT.is_case]
    for recording in recordings[1::2]:
        recording.eyes[:, recording.time > cases_stop_at] = np.nan
    runs = {str(person): [SimulatedRun(one, stimulus.timeline)] for person, one in enumerate(recordings)}
    return load_viewing(runs, [stimulus], Workers()), np.array([oracle_score(FILM, viewers, one) for one in recordings])


def nested_auc(viewing, cohort, seed=0, n_folds=2):
    folds = outer_folds(cohort, EyetrackSettings(None, None, "group", folds=n_folds, seed=seed))
    return auc(cohort, score_anew(viewing, RECIPE, cohort, folds))


@pytest.mark.parametrize("pattern", ["geometric", "straying"])
def test_both_kinds_of_difference_are_found(stimulus, pattern):
    viewing, oracle = simulate(stimulus, Viewers(4, pattern, 60))
    # The oracle also sees the transitions, which are nearly a third of so short a film.
    assert auc(COHORT, oracle) > nested_auc(viewing, COHORT, n_folds=5) > 0.8


def test_shuffled_labels_score_at_chance(stimulus):
    viewing, rng = simulate(stimulus, Viewers(4, frequency=60))[0], np.random.default_rng(0)
    assert_at_chance([nested_auc(viewing, shuffle_labels(COHORT, rng), seed) for seed in range(10)])


def test_groups_that_differ_only_in_lost_gaze_score_at_chance(stimulus):
    # The cases blink far more, and none of them sees the last scene.
    viewers = Viewers(0, frequency=60, lost=(0.02, 0.4))
    assert_at_chance(
        [nested_auc(simulate(stimulus, viewers, seed, cases_stop_at=6)[0], COHORT, seed) for seed in range(10)]
    )


@pytest.mark.parametrize("fit", [fit_fold, fit_on_other_scenes])
def test_test_peoples_labels_change_nothing_that_was_learned(stimulus, fit):
    viewing, train = simulate(stimulus, Viewers(4, frequency=60))[0], np.arange(20)
    flipped = COHORT.relabelled(COHORT.is_case ^ (np.arange(32) >= 20))
    assert fingerprint(fit(viewing, COHORT, RECIPE, train)) == fingerprint(fit(viewing, flipped, RECIPE, train))


def test_people_weigh_equally_whatever_their_amount_of_gaze(stimulus):
    viewing = simulate(stimulus, Viewers(0, frequency=60), cases_stop_at=2)[0]
    viewing.features[:, 0] = viewing.person
    drawn = np.bincount(draw_pixels(viewing, (np.arange(32) < 4) * 1.0, seed=0)[0][:, 0])
    np.testing.assert_allclose(drawn / drawn.sum(), [0.25] * 4, atol=0.01)


def test_the_sampled_normaliser_agrees_with_the_whole_map(stimulus):
    viewing = simulate(stimulus, Viewers(0, frequency=60))[0]
    pair = fit_pair(viewing, COHORT.is_case, np.ones(32), RECIPE)
    estimated, errors = Likelihoods.of(viewing, pair).at_points[:, 0], []
    for group in range(stimulus.n_groups):
        logits, rows = pair[0](stimulus.whole(group)), viewing.points.group == group
        exact = log_density(logits, logsumexp(logits) - np.log(N_CELLS)).reshape(200, 350)
        errors.append(np.mean(estimated[rows] - exact[viewing.points.row[rows], viewing.points.col[rows]]))
    assert abs(np.mean(errors)) < 0.05 and np.abs(errors).mean() < 0.15


@pytest.mark.parametrize("learner", ["ann", "svm", "forest"])
def test_each_learner_recovers_a_planted_density(learner):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(100_000, 6), dtype=np.uint8)
    truth = pixels[:, 1] / 100 - ((pixels[:, 4] - 128.0) / 90) ** 2
    fixated = rng.choice(len(pixels), 8000, p=np.exp(truth - logsumexp(truth)))
    model = fit_attention(pixels[fixated], pixels[:8000], Recipe(learner, "none", np.arange(6), 0))
    slope = np.polyfit(truth, model(pixels), 1)[0]
    assert np.corrcoef(truth, model(pixels))[0, 1] > 0.93 and 0.7 < slope < 1.2


@pytest.mark.parametrize("n_features", [31, 32, 40])
def test_the_network_learns_from_its_last_feature_however_many_there_are(n_features):
    pixels = np.random.default_rng(0).normal(size=(8000, n_features)).astype(np.float32)
    is_fixated = pixels[:, -1] > 0.5
    network = train_network(pixels[:6000], is_fixated[:6000], seed=0)
    assert np.mean((network(pixels[6000:]) > 0) == is_fixated[6000:]) > 0.97


@pytest.mark.parametrize("select", [genetic, relief])
@pytest.mark.parametrize("seed", range(3))
def test_selection_recovers_planted_features(select, seed):
    rng = np.random.default_rng(seed)
    pixels, planted = rng.normal(size=(6000, 28)), np.sort(rng.permutation(28)[:5])
    odds = 2 * pixels[:, planted[:4]].sum(axis=1) + 2.5 * (pixels[:, planted[4]] ** 2 - 1)
    assert select(pixels, odds + rng.logistic(size=6000) > 0, 5, rng).tolist() == planted.tolist()


@pytest.mark.parametrize("n_fixations", [4, 400])
def test_the_papers_sample_has_the_highest_pixels_and_never_a_zero_one(n_fixations):
    rng = np.random.default_rng(0)
    values = group_fixation_map(rng.integers(N_CELLS, size=n_fixations), np.ones(n_fixations)).ravel()
    fixated, others = balanced_pixels(values, rng)
    assert len(fixated) == len(set(others)) == min(350, 25 * n_fixations)
    assert (
        values[fixated].min() >= np.delete(values, fixated).max() and values[fixated].min() > 0 == values[others].max()
    )


def test_matches_are_counted_as_the_paper_does():
    rng = np.random.default_rng(0)
    salient, person, cells = rng.random(N_CELLS) < 0.3, rng.integers(3, size=900), rng.integers(500, size=900)
    expected = [(np.isin(np.arange(N_CELLS), cells[person == one]) == salient).sum() for one in range(4)]
    assert count_matches(salient, person, cells, 4).tolist() == expected
