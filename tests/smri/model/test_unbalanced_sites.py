"""A site's share of cases does not decide its people's labels."""

import numpy as np
import pytest

from bids_asd.learning.shrinkage import believable_shares
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.search import Search, train_model
from tests.support import call, cohort_of, predictions_of, table_study, tsv


def hit_rates(shares, effect, seed):
    """Sensitivity and specificity on new people at each site, after training where cases have these `shares`."""
    rng = np.random.default_rng(seed)
    scanners = rng.normal(size=(len(shares), len(effect)))

    def draw(n, shares):
        site = np.repeat(range(len(shares)), n)
        cohort = cohort_of(np.concatenate([np.arange(n) < share * n for share in shares]), site)
        values = rng.normal(size=(len(site), len(effect))) + scanners[site] + np.outer(cohort.truth, effect)
        return Observations(values, cohort.site, np.ones(len(site)), {}), cohort

    model = train_model(*draw(100, shares), Search((), ("lr",), np.zeros(len(effect)))).model
    people, cohort = draw(1000, [0.5] * len(shares))
    is_right = (model.score(model.inputs(people)) >= 0.5) == cohort.truth
    return is_right.reshape(-1, 500).mean(axis=1)


EFFECTS = {
    "none": np.zeros(200),
    "a few of many features": 0.8 * (np.arange(200) < 8),
    "a little of every feature": np.full(200, 0.17),
    "half of a few features": 0.9 * (np.arange(12) < 6),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_sensitivity_and_specificity_at_80_20_sites_match_those_at_50_50(name):
    even, lopsided = (
        np.mean([hit_rates(shares, EFFECTS[name], seed) for seed in range(24)], axis=0)
        for shares in ([0.5, 0.5], [0.8, 0.2])
    )
    # Lopsided sites hold a third less information, which costs every rate alike.
    np.testing.assert_allclose(lopsided, even, atol=0.06)
    assert np.ptp(lopsided) < 0.06


def test_a_site_with_only_controls_is_aligned_on_them():
    rates = np.mean([hit_rates([0.5, 0.5, 0], EFFECTS["a few of many features"], seed) for seed in range(12)], axis=0)
    np.testing.assert_allclose(rates[4:], rates[:2], atol=0.05)


def test_shrinkage_is_that_of_the_true_prior():
    rng = np.random.default_rng(0)
    z = rng.normal(0, 5**0.5, 20_000)
    assert np.average(believable_shares(z), weights=z**2) == pytest.approx(4 / 5, abs=0.02)
    shares = believable_shares(np.r_[rng.normal(size=500), 8, -8])
    assert shares[:500].mean() < 0.03 and shares[500:].min() > 0.9


def test_a_site_with_only_cases_gets_scores_and_no_labels(tmp_path):
    def relabel(root):
        people = tsv(root / "participants.tsv", 0)
        people.loc[people.index[people["group"] == "ASD"][:6], "site"] = "Referrals"
        people.to_csv(root / "participants.tsv", sep="\t")

    applied = ("--model", tmp_path / "trained-out")
    for name, seed, options in (("trained", 0, ("--folds", 2, "--scope", "global")), ("new", 1, applied)):
        table = table_study(tmp_path / name, 20, seed=seed)
        relabel(tmp_path / name)
        assert (
            call("smri", tmp_path / name, tmp_path / f"{name}-out", "group", "--features-table", table, *options) == 0
        )
        predictions = predictions_of(tmp_path / f"{name}-out")
        assert predictions["predicted"].isna().equals(predictions["site"] == "Referrals")
        assert predictions["score"].notna().all()
