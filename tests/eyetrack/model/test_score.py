"""The whole score, on gaze with a known source."""

from dataclasses import replace

import numpy as np
import pytest

from bids_asd.demo.gaze import Viewers
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.permutations import shuffle_labels
from bids_asd.eyetrack.model.fitting import fit_fold, fit_on_other_scenes
from bids_asd.eyetrack.model.likelihood import Likelihoods, evidence, fit_pair
from bids_asd.eyetrack.model.new_stimuli import background_in_areas
from bids_asd.eyetrack.model.rule import Prior, Rule
from bids_asd.storage.fingerprints import fingerprint
from tests.eyetrack.simulated import ATTENTION, nested_auc
from tests.support import assert_at_chance, cohort_of

COHORT = cohort_of(np.arange(32) % 2)


@pytest.mark.parametrize("pixels", [True, False])
@pytest.mark.parametrize("pattern", ["geometric", "straying"])
def test_both_kinds_of_difference_are_found(cinema, pattern, pixels):
    viewers, ours, oracle = Viewers(4, pattern, 60), [], []
    for seed in range(4):
        recordings = cinema.record(viewers, COHORT, seed)
        data = cinema.data(recordings) if pixels else cinema.data(recordings, pixels=False, areas=())
        ours.append(nested_auc(data, COHORT, seed, n_folds=5))
        oracle.append(cinema.oracle_auc(viewers, recordings, COHORT))
    assert np.mean(ours) > np.mean(oracle) - 0.1 > 0.75


def test_shuffled_labels_score_at_chance(cinema):
    data, rng = cinema.data(cinema.record(Viewers(4, frequency=60), COHORT, 0)), np.random.default_rng(0)
    assert_at_chance([nested_auc(data, shuffle_labels(COHORT, rng), seed) for seed in range(10)])


def test_groups_that_differ_only_in_lost_gaze_score_at_chance(cinema):
    # The cases blink far more, and none of them sees the last scene.
    viewers = Viewers(0, frequency=60, lost=(0.02, 0.4))
    studies = (cinema.data(cinema.record(viewers, COHORT, seed, cases_stop_at=6)) for seed in range(10))
    assert_at_chance([nested_auc(data, COHORT, seed) for seed, data in enumerate(studies)])


@pytest.mark.parametrize("n_seeing", [0, 2])
def test_a_scene_that_few_cases_saw_does_not_move_the_attention_models_scores(cinema, n_seeing):
    train, test = np.arange(16), np.arange(16, 32)
    stop_early = np.flatnonzero(COHORT.truth & (np.arange(32) % 16 >= 2 * n_seeing))
    weights = np.isin(np.arange(32), train).astype(float)
    areas = []
    for seed in range(30):
        recordings = cinema.record(Viewers(0, frequency=60), COHORT, seed)
        for row in stop_early:
            recordings[row].eyes[:, recordings[row].time > 6] = np.nan
        data = cinema.data(recordings)
        gaze = data.features(data.gaze)
        (likelihoods,) = Likelihoods.of_pairs(gaze, [fit_pair(gaze, COHORT.truth, weights, ATTENTION)])
        scores = evidence(gaze, likelihoods.centred(gaze, likelihoods.usual_levels(gaze, COHORT.truth, weights)))
        areas.append([auc(COHORT[test], column) for column in scores[test].T])
    for own in np.transpose(areas):
        assert_at_chance(own)


def test_groups_that_differ_only_in_offset_score_at_chance_unless_it_is_kept(long_cinema):
    viewers = Viewers(0, frequency=30, offset=(0, 1.5))
    studies = [long_cinema.data(long_cinema.record(viewers, COHORT, seed)) for seed in range(10)]
    assert_at_chance([nested_auc(data, COHORT, seed) for seed, data in enumerate(studies)])
    assert np.mean([nested_auc(replace(data, recalibrate=False), COHORT) for data in studies[:3]]) > 0.7


def fit_scenes(data, cohort, train):
    in_areas = background_in_areas(data.gaze, data.stimuli, data.area_names)
    return fit_on_other_scenes(data, data.features(data.gaze), in_areas, cohort, train)


@pytest.mark.parametrize("fit", [fit_fold, fit_scenes])
def test_test_peoples_labels_and_gaze_change_nothing_that_was_learned(cinema, fit):
    recordings, train = cinema.record(Viewers(4, frequency=60), COHORT, 0), np.arange(20)
    first = fit(cinema.data(recordings), COHORT, train)
    flipped = COHORT.relabelled(COHORT.truth ^ (np.arange(32) >= 20))
    assert fingerprint(first) == fingerprint(fit(cinema.data(recordings), flipped, train))

    recordings[21:] = cinema.record(Viewers(9, "straying", 60, offset=(2, 2)), COHORT, 1)[21:]
    second = fit(cinema.data(recordings), COHORT, train)
    np.testing.assert_allclose(second.rule.calibration.slopes, first.rule.calibration.slopes, rtol=1e-4)
    np.testing.assert_allclose(second.decisions.score[:21], first.decisions.score[:21], atol=1e-5)


def scores_with(effects, n_people=100, seed=0):
    cohort = cohort_of(np.arange(n_people) % 2)
    noise = np.random.default_rng(seed).normal(size=(n_people, len(effects)))
    return noise + np.outer(cohort.truth, effects), cohort


def test_a_small_cohort_loses_little_against_equal_weights_whatever_the_units():
    effects, units, priors = [0.6, 0.6, -0.6], np.array([1, 1000, 0.01]), [Prior(1), Prior(1), Prior(-1)]
    scores, new = scores_with(effects, 2000, seed=100)
    areas = []
    for seed in range(20):
        training, cohort = scores_with(effects, 50, seed)
        areas.append(auc(new, Rule.fit(training * units, priors, cohort)(scores * units).score))
    assert np.mean(areas) > auc(new, scores @ [1, 1, -1]) - 0.025


@pytest.mark.parametrize("prior", [Prior(0), Prior(1)])
@pytest.mark.parametrize("effect", [2, -2])
def test_clear_evidence_sets_a_scores_direction(prior, effect):
    training, cohort = scores_with([0, 0, effect])
    rule = Rule.fit(training, [Prior(1), Prior(1), prior], cohort)
    scores, cohort = scores_with([0, 0, effect], 2000, seed=1)
    assert auc(cohort, rule(scores).score) > 0.85


def test_many_useless_areas_do_not_drown_a_good_score():
    effects, priors = [1.2] + [0] * 200, [Prior(1)] + [Prior(0)] * 200
    training, cohort = scores_with(effects, 60)
    scores, new = scores_with(effects, 2000, seed=1)
    assert auc(new, Rule.fit(training, priors, cohort)(scores).score) > auc(new, scores[:, 0]) - 0.01


def test_the_label_is_the_side_of_a_half_that_the_probability_is_on():
    scores, cohort = scores_with([1, 0.5], 300)
    unequal = np.flatnonzero(cohort.truth | (np.arange(300) < 60))
    decisions = Rule.fit(scores[unequal], [Prior(1), Prior(1)], cohort[unequal])(scores)
    assert (decisions.predicted == (decisions.score >= 0.5)).all() and 0.4 < decisions.predicted.mean() < 0.6
