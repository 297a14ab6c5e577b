"""bids-asd compare."""

import json
import shutil

import numpy as np
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_gaze
from bids_asd.demo.video import Film
from tests.support import QUICK, call, call_tools, predictions_of, run, summary_of, table_study, tsv


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Brains and gaze that each tell the groups apart, independently of each other."""
    root = tmp_path_factory.mktemp("both")
    table = table_study(root / "bids", 120, effect=0.85)
    film = Film((160, 90), n_clips=2, clip_seconds=4, frame_rate=10)
    add_gaze(
        root / "bids", tsv(root / "bids/participants.tsv", 0), film, Viewers(effect=2.5, frequency=30, lost=(0, 0))
    )
    assert call("smri", root / "bids", root / "brains", "group", "--features-table", table, *QUICK, "--folds", 5) == 0
    assert call("eyetrack", root / "bids", root / "gaze", "group", "--no-stimuli") == 0
    return root


def compared(tmp_path, *arguments):
    assert call_tools("compare", *arguments, "-o", tmp_path) == 0
    return json.loads((tmp_path / "comparison.json").read_text())


def test_two_independent_signals_combine_to_more_than_either(both, tmp_path):
    printed = run("bids-asd", "compare", both / "brains", both / "gaze/group", cwd=tmp_path)
    result = json.loads((tmp_path / "comparison.json").read_text())
    areas = [summary_of(both / name)["auc"] for name in ("brains", "gaze")]
    assert [result["first"], result["second"]] == pytest.approx(areas) and result["combined"] > max(areas) + 0.03
    assert result["difference_ci"][0] < areas[0] - areas[1] < result["difference_ci"][1]
    log_odds = [logit(predictions_of(both / name)["score"]) for name in ("brains", "gaze")]
    expected = roc_auc_score(predictions_of(both / "gaze")["is_case"], sum(own / own.std() for own in log_odds))
    assert result["combined"] == pytest.approx(expected)
    assert f"they give {expected:.2f}" in printed and "brains" in (tmp_path / "comparison.html").read_text()


def edited(both, tmp_path, change):
    folder = shutil.copytree(both / "gaze/group", tmp_path / "edited")
    change(tsv(folder / "predictions.tsv", 0)).to_csv(folder / "predictions.tsv", sep="\t", na_rep="n/a")
    return folder


def test_a_better_analysis_is_named_whichever_comes_first(both, tmp_path, capsys):
    noise = edited(both, tmp_path, lambda table: table.assign(score=np.random.default_rng(0).random(240)))
    assert compared(tmp_path, both / "gaze", noise)["difference_ci"][0] > 0
    assert compared(tmp_path, noise, both / "gaze")["difference_ci"][1] < 0
    assert capsys.readouterr().out.count("group does better than edited") == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "sub-001 are in only one"),
        (lambda table: table.assign(is_case=1 - table["is_case"]), "different diagnoses"),
        (lambda table: table.assign(score="high"), "changed or damaged"),
    ],
)
def test_refuses_analyses_that_do_not_match(both, tmp_path, capsys, change, message):
    assert call_tools("compare", both / "brains", edited(both, tmp_path, change), "-o", tmp_path) == 65
    assert message in " ".join(capsys.readouterr().err.split()) and not (tmp_path / "comparison.html").exists()


def test_compares_the_people_in_both_when_asked(both, tmp_path):
    fewer = edited(both, tmp_path, lambda table: table[10:])
    assert compared(tmp_path, both / "brains", fewer, "--shared-people")["n"] == 230


def test_relatives_widen_the_paired_interval(both, tmp_path):
    alone = compared(tmp_path, both / "brains", both / "gaze")

    def with_alike_relatives(table):
        return table.assign(family=(table["score"].rank() + 1000 * table["is_case"]) // 8)

    related = compared(tmp_path, both / "brains", edited(both, tmp_path, with_alike_relatives))
    assert np.ptp(related["difference_ci"]) > 1.2 * np.ptp(alone["difference_ci"])


def test_compares_two_analyses_of_a_target_and_not_one_with_a_diagnosis(both, tmp_path, capsys):
    table = tsv(both / "bids/derivatives/features.tsv", 0)
    for side in ("lh", "rh"):
        table.filter(regex=f"^{side}").to_csv(tmp_path / f"{side}.tsv", sep="\t")
        options = ("--features-table", tmp_path / f"{side}.tsv", "--target", "age", "--analysis-label", side)
        assert call("smri", both / "bids", tmp_path / "out", "group", *options) == 0
    result = compared(tmp_path, tmp_path / "out/group-lh", tmp_path / "out/group-rh")
    assert (result["metric"], result["first"]) == ("r", pytest.approx(summary_of(tmp_path / "out", "group-lh")["r"]))
    assert call_tools("compare", tmp_path / "out/group-lh", both / "gaze") == 65
    assert call_tools("compare", tmp_path / "out", both / "gaze") == 66
    assert "lh, rh" in " ".join(capsys.readouterr().err.split())
