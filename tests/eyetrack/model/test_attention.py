"""Attention models on gaze with a known source."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from bids_asd.demo.gaze import Viewers
from bids_asd.evaluation.metrics import auc
from bids_asd.eyetrack.measures.fixation_maps import N_CELLS
from bids_asd.eyetrack.model.attention import AttentionSettings, fit_attention
from bids_asd.eyetrack.model.likelihood import LAPSE, Likelihoods, draw_pixels, evidence, fit_pair
from bids_asd.eyetrack.model.network import train_network
from bids_asd.eyetrack.model.published import balanced_pixels, count_matches, group_fixation_map
from bids_asd.eyetrack.model.selection import genetic, relief
from tests.eyetrack.simulated import ATTENTION
from tests.support import assert_at_chance, cohort_of

COHORT = cohort_of(np.arange(32) % 2)


@pytest.fixture
def stimulus(cinema):
    return cinema.stimulus


def simulate(cinema, viewers, cases_stop_at=np.inf):
    data = cinema.data(cinema.record(viewers, COHORT, 0, cases_stop_at))
    return data.features(data.gaze)


def test_evidence_does_not_tell_which_frames_were_seen(cinema):
    gaze = simulate(cinema, Viewers(0, frequency=60), cases_stop_at=6)
    # Gaze on the last scene, which no case sees, is planted as far easier to predict.
    levels = np.outer(gaze.scene_of_group == 2, [1.0, 2.0])
    areas = []
    for seed in range(10):
        noise = np.random.default_rng(seed).normal(size=(len(gaze.person), 2))
        planted = Likelihoods(levels[gaze.points.group] + noise)
        centred = planted.centred(gaze, planted.usual_levels(gaze, COHORT.truth, np.ones(32)))
        areas.append(auc(COHORT, evidence(gaze, centred).sum(axis=1)))
    assert_at_chance(areas)


def test_people_weigh_equally_whatever_their_amount_of_gaze(cinema):
    gaze = simulate(cinema, Viewers(0, frequency=60), cases_stop_at=2)
    gaze.features[:, 0] = gaze.person
    drawn = np.bincount(draw_pixels(gaze, (np.arange(32) < 4) * 1.0, seed=0)[0][:, 0])
    np.testing.assert_allclose(drawn / drawn.sum(), [0.25] * 4, atol=0.01)


@pytest.fixture(scope="module")
def fitted(cinema):
    gaze = simulate(cinema, Viewers(4, frequency=60))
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
    gaze, pair = fitted
    swapped, plain = Likelihoods.of_pairs(gaze, [pair[::-1], pair])
    expecting, _ = Likelihoods.with_expectation(gaze, pair, np.zeros((gaze.n_groups, 0, 1000), dtype=bool))
    for ours in (plain.at_points, swapped.at_points[:, ::-1], expecting.at_points):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_the_sampled_pixels_are_unbiased_and_beat_as_many_drawn_at_random(stimulus, fitted):
    model, errors = fitted[1][0], []
    for group in range(stimulus.n_groups):
        whole = np.exp(model(stimulus.whole(group)).astype(float))
        sampled = np.exp(model(stimulus.background(group, group + 1)[0]))
        errors.append((sampled.mean() - whole.mean()) / (whole.std() / np.sqrt(len(sampled))))
    # In standard errors of a random sample, whose errors would have a mean of 0 and a deviation of 1.
    assert abs(np.mean(errors)) < 3 / np.sqrt(len(errors)) and np.std(errors) < 1


def test_sampling_the_normaliser_moves_nobodys_evidence(stimulus, fitted):
    gaze, pair = fitted
    (sampled,) = Likelihoods.of_pairs(gaze, [pair])
    exact = replace(sampled, at_points=log_densities(*fitted, stimulus.whole))
    ours, theirs = (
        evidence(gaze, one.centred(gaze, one.usual_levels(gaze, COHORT.truth, np.ones(32)))) for one in (sampled, exact)
    )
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
