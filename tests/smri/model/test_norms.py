"""Deviations are standard normal for controls whom the norms never saw."""

import numpy as np
import pytest
import scipy
import statsmodels.api as sm

from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.deviations import held_out_z_scores
from bids_asd.smri.model.norms import Norms
from tests.support import cohort_of

SITES = {"a": 150, "b": 60, "c": 25, "d": 8}
N_FEATURES = 60
IS_SIZE = np.arange(N_FEATURES) % 2 == 0


def controls(seed, times=1, scanners=0):
    """Curved growth, a spread that grows with age, sites with their own levels and spreads, and skewed sizes."""
    rng, scanner = np.random.default_rng(seed), np.random.default_rng([scanners, 1])
    codes = np.repeat(range(4), times * np.array(list(SITES.values())))
    age = rng.uniform(np.array([6, 6, 20, 10])[codes], np.array([50, 18, 50, 30])[codes])
    is_male = rng.random(len(codes)) < 0.7
    spread = np.array([1, 1.5, 0.7, 1.2])[:, None] * scanner.uniform(0.8, 1.25, (4, N_FEATURES))
    noise = rng.normal(size=(len(codes), N_FEATURES)) * spread[codes] * (age[:, None] / 20) ** 0.25
    values = noise + scanner.normal(size=(4, N_FEATURES))[codes] + (is_male - 2 * np.log(age / 12) ** 2)[:, None]
    values[:, IS_SIZE] = 5000 * np.exp(0.3 * values[:, IS_SIZE])
    covariates = {"age": age, "sex": np.where(is_male, "male", "female")}
    return Observations(values, np.array(list(SITES))[codes], np.ones(len(codes)), covariates)


def test_new_controls_are_standard_normal_at_every_site_age_and_sex():
    parts = {}
    for seed in range(12):
        new = controls(100 + seed, times=3, scanners=seed)
        z = Norms.fit(controls(seed, scanners=seed), IS_SIZE).z_scores(new)
        ages = np.digitize(new.covariates["age"], [9, 14, 25, 40])
        for labels in (new.site, ages, new.covariates["sex"]):
            for label in np.unique(labels):
                parts.setdefault(label, []).append(z[labels == label])
    for label, own in parts.items():
        for z in (np.vstack(own)[:, IS_SIZE].ravel(), np.vstack(own)[:, ~IS_SIZE].ravel()):
            assert abs(z.mean()) < 0.07 and abs(z.std() - 1) < 0.07 and abs(scipy.stats.skew(z)) < 0.15, label
            assert 0.004 < np.mean(np.abs(z) > 2.58) < 0.018, label


def test_one_site_and_one_feature_give_the_prediction_intervals_of_least_squares():
    rng = np.random.default_rng(0)
    iq = np.r_[60, 140, rng.uniform(60, 140, 28)]
    values = 0.02 * iq + rng.normal(size=30)
    people = Observations(values[:, None], np.full(30, ""), np.ones(30), {"+iq": iq})
    z = Norms.fit(people[np.arange(15)], np.array([False])).z_scores(people[np.arange(15, 30)])
    predicted = sm.OLS(values[:15], sm.add_constant(iq[:15])).fit().get_prediction(sm.add_constant(iq[15:]))
    t = (values[15:] - predicted.predicted_mean) / predicted.se_obs
    np.testing.assert_allclose(z[:, 0], scipy.stats.norm.ppf(scipy.stats.t.cdf(t, 13)), atol=0.01)


def test_a_persons_norms_owe_nothing_to_them_their_relatives_or_the_cases():
    people = controls(0)
    n = len(people.site)
    cohort = cohort_of(np.arange(n) % 3 == 2, people.site, family=np.maximum(np.arange(n), 1))
    features = [Feature("lh", "insula", "volume" if size else "thickness") for size in IS_SIZE]
    before = held_out_z_scores(people, cohort, features)
    people.values[1] *= 1.2
    people.values[cohort.truth] *= 1.3
    after = held_out_z_scores(people, cohort, features)
    assert (after[0] == before[0]).all() and (after[3:][~cohort.truth[3:]] != before[3:][~cohort.truth[3:]]).any()
    assert np.nanmean((after - before)[cohort.truth][:, IS_SIZE]) > 0.5


def test_a_new_site_has_no_z_scores_until_its_own_controls_give_it_norms():
    norms = Norms.fit(controls(0), IS_SIZE)
    new = controls(1, times=5, scanners=1)
    new = new[new.site == "b"]
    new.site[:] = "e"
    assert np.isnan(norms.z_scores(new)).all()
    z = norms.with_site("e", new[np.arange(25)]).z_scores(new[np.arange(25, 300)])
    assert abs(z.mean()) < 0.1 and abs(z.std() - 1) < 0.07


@pytest.mark.parametrize(("name", "value"), [("age", 2.0), ("age", 90.0), ("sex", "other")])
def test_someone_unlike_every_control_has_no_z_scores(name, value):
    new = controls(1)
    new.covariates[name][0] = value
    z = Norms.fit(controls(0), IS_SIZE).z_scores(new)
    assert np.isnan(z[0]).all() and np.isfinite(z[1:]).all()


def test_a_constant_feature_and_a_volume_of_nothing_spoil_no_other():
    people = controls(0)
    people.values[:, :2] = 0
    people.values[::7, 2] = 0
    z = Norms.fit(people, IS_SIZE).z_scores(controls(1))
    assert np.isnan(z[:, :2]).all() and np.isfinite(z[:, 2:]).all() and abs(z[:, 3:].std() - 1) < 0.05


def test_too_few_controls_give_no_norms():
    assert [Norms.fit(controls(0)[np.arange(n)], IS_SIZE) for n in (0, 2, 3)] == [None] * 3
