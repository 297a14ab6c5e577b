"""Attention models and their evaluation, on gaze with a known source."""

from dataclasses import replace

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
from bids_asd.eyetrack.model.attention import AttentionSettings, fit_attention
from bids_asd.eyetrack.model.evaluation import cross_validated_scores, fit_fold, fit_on_other_scenes
from bids_asd.eyetrack.model.gaze_features import load_gaze_features
from bids_asd.eyetrack.model.likelihood import LAPSE, Likelihoods, draw_pixels, evidence, fit_pair
from bids_asd.eyetrack.model.network import train_network
from bids_asd.eyetrack.model.published import balanced_pixels, count_matches, group_fixation_map
from bids_asd.eyetrack.model.selection import genetic, relief
from bids_asd.eyetrack.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.runtime.parallel import Workers
from bids_asd.storage.fingerprints import fingerprint
from tests.support import FILM, assert_at_chance, cohort_of

ATTENTION = AttentionSettings("ann", "none", np.arange(len(PIXEL_FEATURES)), 0)
COHORT = cohort_of(np.arange(32) % 2)


@pytest.fixture(scope="module")
def stimulus(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    write_film(FILM, path)
    timeline, _ = scan(path)
    return prepare_stimulus("film", path, timeline, read_scenes(path, timeline), 2.0, {}, path.parent, Workers())


class SimulatedRun:
    def __init__(self, recording, timeline):
        gaze = Gaze(recording.time, recording.eyes[0].T, recording.time[1])
        self.fixations = map_gaze(gaze, 0, FILM.seconds, np.array([0, 0, 1, 1]), timeline)[0]

    def maps(self):
        return {"film": self.fixations}


def recordings_of(viewers, seed):
    rng = np.random.default_rng(seed)
    return [record(FILM, viewers, bool(is_case), rng) for is_case in COHORT.truth]


def simulate(stimulus, viewers, seed=0, cases_stop_at=np.inf):
    recordings = recordings_of(viewers, seed)
    for recording in recordings[1::2]:
        recording.eyes[:, recording.time > cases_stop_at] = np.nan
    runs = {str(person): [SimulatedRun(one, stimulus.timeline)] for person, one in enumerate(recordings)}
    return load_gaze_features(runs, [stimulus], Workers())


def oracle_auc(stimulus, viewers, seed):
    """Of the true likelihood ratio, on the same gaze without the frames around the cuts."""
    scores = []
    for recording in recordings_of(viewers, seed):
        frame = np.searchsorted(stimulus.timeline.edges[:-1], recording.time + 1e-6, side="right") - 1
        recording.eyes[:, stimulus.scenes.of_frame[frame] < 0] = np.nan
        scores.append(oracle_score(FILM, viewers, recording))
    return auc(COHORT, np.array(scores))


def nested_auc(gaze, cohort, seed=0, n_folds=2):
    folds = outer_folds(cohort, EyetrackSettings(None, None, "group", folds=n_folds, seed=seed))
    return auc(cohort, cross_validated_scores(gaze, ATTENTION, cohort, folds))


@pytest.mark.parametrize("pattern", ["geometric", "straying"])
def test_both_kinds_of_difference_are_found(stimulus, pattern):
    viewers, seeds = Viewers(4, pattern, 60), range(4)
    ours = np.mean([nested_auc(simulate(stimulus, viewers, seed), COHORT, seed, n_folds=5) for seed in seeds])
    oracle = np.mean([oracle_auc(stimulus, viewers, seed) for seed in seeds])
    assert ours > oracle - 0.1 > 0.75


def test_shuffled_labels_score_at_chance(stimulus):
    gaze, rng = simulate(stimulus, Viewers(4, frequency=60)), np.random.default_rng(0)
    assert_at_chance([nested_auc(gaze, shuffle_labels(COHORT, rng), seed) for seed in range(10)])


def test_groups_that_differ_only_in_lost_gaze_score_at_chance(stimulus):
    # The cases blink far more, and none of them sees the last scene.
    viewers = Viewers(0, frequency=60, lost=(0.02, 0.4))
    assert_at_chance(
        [nested_auc(simulate(stimulus, viewers, seed, cases_stop_at=6), COHORT, seed) for seed in range(10)]
    )


def test_evidence_does_not_tell_which_frames_were_seen(stimulus):
    gaze = simulate(stimulus, Viewers(0, frequency=60), cases_stop_at=6)
    # Gaze on the last scene, which no case sees, is planted as far easier to predict.
    levels = np.outer(gaze.scene_of_group == 2, [1.0, 2.0])
    areas = []
    for seed in range(10):
        noise = np.random.default_rng(seed).normal(size=(len(gaze.person), 2))
        planted = Likelihoods(levels[gaze.points.group] + noise, levels)
        centred = planted.centred(gaze, planted.usual_levels(gaze, np.ones(32)))
        areas.append(auc(COHORT, evidence(gaze, centred).sum(axis=1)))
    assert_at_chance(areas)


@pytest.mark.parametrize("fit", [fit_fold, fit_on_other_scenes])
def test_test_peoples_labels_change_nothing_that_was_learned(stimulus, fit):
    gaze, train = simulate(stimulus, Viewers(4, frequency=60)), np.arange(20)
    flipped = COHORT.relabelled(COHORT.truth ^ (np.arange(32) >= 20))
    assert fingerprint(fit(gaze, COHORT, ATTENTION, train)) == fingerprint(fit(gaze, flipped, ATTENTION, train))


def test_people_weigh_equally_whatever_their_amount_of_gaze(stimulus):
    gaze = simulate(stimulus, Viewers(0, frequency=60), cases_stop_at=2)
    gaze.features[:, 0] = gaze.person
    drawn = np.bincount(draw_pixels(gaze, (np.arange(32) < 4) * 1.0, seed=0)[0][:, 0])
    np.testing.assert_allclose(drawn / drawn.sum(), [0.25] * 4, atol=0.01)


@pytest.fixture(scope="module")
def fitted(stimulus):
    gaze = simulate(stimulus, Viewers(4, frequency=60))
    return gaze, fit_pair(gaze, COHORT.truth, np.ones(32), ATTENTION)


def log_densities(gaze, pair, pixels_of):
    """(points, 2) straight from the definition, with each frame group normalised over `pixels_of` it."""
    result = np.empty((len(gaze.features), 2))
    for group in range(gaze.n_groups):
        rows, pixels = gaze.points.group == group, pixels_of(group)
        for side, model in enumerate(pair):
            relative = np.exp(model(gaze.features[rows]).astype(float)) / np.exp(model(pixels).astype(float)).mean()
            result[rows, side] = np.log((1 - LAPSE) * relative + LAPSE)
    return result


def test_likelihoods_are_normalised_over_the_sampled_pixels(stimulus, fitted):
    expected = log_densities(*fitted, lambda group: stimulus.background(group, group + 1)[0])
    np.testing.assert_allclose(Likelihoods.of(*fitted).at_points, expected, atol=1e-4)


def test_the_sampled_pixels_are_unbiased_and_beat_as_many_drawn_at_random(stimulus, fitted):
    model, errors = fitted[1][0], []
    for group in range(stimulus.n_groups):
        whole = np.exp(model(stimulus.whole(group)).astype(float))
        sampled = np.exp(model(stimulus.background(group, group + 1)[0]))
        errors.append((sampled.mean() - whole.mean()) / (whole.std() / np.sqrt(len(sampled))))
    # In standard errors of a random sample, whose errors would have a mean of 0 and a deviation of 1.
    assert abs(np.mean(errors)) < 3 / np.sqrt(len(errors)) and np.std(errors) < 1


def test_sampling_the_normaliser_moves_nobodys_evidence(stimulus, fitted):
    gaze, sampled = fitted[0], Likelihoods.of(*fitted)
    exact = replace(sampled, at_points=log_densities(*fitted, stimulus.whole))
    ours, theirs = (evidence(gaze, one.centred(gaze, one.usual_levels(gaze, np.ones(32)))) for one in (sampled, exact))
    assert (np.abs(ours - theirs).max(axis=0) < 0.06 * theirs.std(axis=0)).all()


@pytest.mark.parametrize("learner", ["ann", "svm", "forest"])
def test_each_learner_recovers_a_planted_density(learner):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(100_000, 6), dtype=np.uint8)
    truth = pixels[:, 1] / 100 - ((pixels[:, 4] - 128.0) / 90) ** 2
    fixated = rng.choice(len(pixels), 8000, p=np.exp(truth - logsumexp(truth)))
    model = fit_attention(pixels[fixated], pixels[:8000], AttentionSettings(learner, "none", np.arange(6), 0))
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
