"""The figures that TRIPOD+AI asks for, against other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import brier_score_loss
from statsmodels.stats.proportion import proportion_confint

from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.summarising import summarise, with_permutations
from bids_asd.evaluation.summary import Figure
from bids_asd.report.verdict import spelt
from tests.support import DIAGNOSIS


def summary_with(n, d, seed=0, overconfidence=1):
    is_case = np.arange(n) % 2
    log_odds = overconfidence * d * (np.random.default_rng(seed).normal(size=n) + d * (is_case - 0.5))
    table = pd.DataFrame({"is_case": is_case * 1.0, "score": expit(log_odds), "predicted": (log_odds > 0) * 1.0})
    roster = Roster(table[["is_case"]], {}, {}, [], [], Participants.nobody(None))
    return summarise(roster, DIAGNOSIS, table, {}, model="applied"), table, log_odds


def test_sensitivity_specificity_calibration_and_brier_score():
    summary, table, log_odds = summary_with(400, 1, overconfidence=2)
    counts = summary.confusion
    for interval, hits in ((summary.sensitivity_ci, "true_positive"), (summary.specificity_ci, "true_negative")):
        assert interval == pytest.approx(proportion_confint(counts[hits], 200, method="wilson"), abs=1e-5)
    assert summary.brier == pytest.approx(brier_score_loss(table["is_case"], table["score"]))
    slope = sm.Logit(table["is_case"].to_numpy(), sm.add_constant(log_odds)).fit(disp=0).params[1]
    assert summary.calibration_slope == pytest.approx(slope, abs=1e-3) and slope == pytest.approx(0.5, abs=0.1)


def test_the_people_needed_do_narrow_the_interval_that_far():
    needed = summary_with(100, 0.8)[0].n_for_margin["0.05"]
    assert np.ptp(summary_with(needed, 0.8, seed=1)[0].auc_ci) / 2 == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize(("n", "d", "permuted"), [(30, 0.01, 0.0), (400, 1, 1.0)])
def test_permutations_never_overturn_the_interval(n, d, permuted):
    summary = with_permutations(summary_with(n, d)[0], DIAGNOSIS, [permuted] * 39)
    assert (summary.permutation_p <= 0.05) != summary.beats_chance == (summary.auc_ci[0] > 0.5)


@pytest.mark.parametrize(("low", "shown"), [(0.503, "0.503"), (0.5004, "0.5004"), (0.497, "0.50"), (0.56, "0.56")])
def test_a_bound_is_printed_on_its_own_side_of_chance(low, shown):
    assert spelt(Figure(0.6, (low, 0.7)), 0.5)[1] == shown
