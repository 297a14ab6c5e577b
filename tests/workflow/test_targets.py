"""--target, --confounds and --where, through the commands of both apps."""

import html
import json

import numpy as np
import pandas as pd
import pytest

import bids_asd
from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_feature_table, add_gaze, write_study
from bids_asd.demo.video import Film
from tests.support import FILM, NO_DETECTORS, call, exclusions_of, predictions_of, summary_of, table_study, tsv

SMALL_FILM = Film((160, 90), n_clips=2, clip_seconds=4, frame_rate=10)


def analyse(app, root, *options, output="out", expect=0):
    own = ("--features-table", root / "derivatives/features.tsv") if app == "smri" else NO_DETECTORS
    assert call(app, root, root.with_name(output), "group", *own, *options) == expect
    return root.with_name(output)


def top_of(output):
    """The text that is seen before anything is unfolded."""
    return html.unescape((output / "group.html").read_text().split("<header>")[1].split("<details>")[0])


def add_columns(root, **columns):
    (root / "phenotype").mkdir(exist_ok=True)
    pd.DataFrame(columns).rename_axis("participant_id").to_csv(root / "phenotype/scores.tsv", sep="\t", na_rep="n/a")


def severity_study(app, root, seed, n=40):
    """A study whose `severity` is a noisy measure of what its brains or its gaze show, in each group."""
    rng = np.random.default_rng([seed, 9])
    if app == "smri":
        shown = tsv(table_study(root, n, n_sites=2, effect=1, seed=seed), 0)["lh_superiortemporal_thickness_lower"]
    else:
        people = write_study(root, n, n, 2, seed)
        shown = add_gaze(root, people, FILM, Viewers(effect=1, frequency=60, lost=(0, 0)), seed)
    sites = tsv(root / "participants.tsv", 0)["site"]
    standard = (shown - shown.groupby(sites).transform("mean")) / shown.groupby(sites).transform("std")
    add_columns(root, severity=(50 + 10 * standard + rng.normal(0, 4, 2 * n)).round(1), noise=rng.normal(size=2 * n))
    return root


@pytest.fixture(scope="module", params=["smri", "eyetrack"])
def trained(request, tmp_path_factory):
    root = severity_study(request.param, tmp_path_factory.mktemp("severity") / "bids", seed=0)
    return request.param, root, analyse(request.param, root, "--target", "Severity", "--permutations", 2)


def test_a_target_is_predicted_in_its_units_and_within_each_group(trained):
    _, root, output = trained
    summary, predictions = bids_asd.load_results(output).summary, predictions_of(output)
    assert predictions["target"].equals(tsv(root / "phenotype/scores.tsv", 0)["severity"])
    within = predictions[["target", "score"]] - predictions.groupby("site")[["target", "score"]].transform("mean")
    assert summary.r == pytest.approx(within.corr().iloc[0, 1], abs=0.02) and summary.r_ci[0] > 0.4
    assert summary.mae == pytest.approx((predictions["score"] - predictions["target"]).abs().mean())
    assert summary.mae < 0.8 * summary.mae_of_means and 0.7 < summary.calibration_slope < 1.3
    assert min(own.r for own in summary.within_groups.values()) > 0.4 and set(summary.within_groups) == {"ASD", "TD"}
    assert summary.permutation_p == 1 / 3 and abs(summary.baselines["demographics"]) < 0.5
    assert f"Better than chance: r {summary.r:.2f}" in top_of(output) and "among ASD" in top_of(output)


def test_a_target_has_effects_and_personal_outputs(trained):
    app, _, output = trained
    measure = "lh_superiortemporal_thickness_lower" if app == "smri" else "time_on_geometric"
    assert tsv(output / "group/effects.tsv", 0).loc[measure, "ci_low"] > 0.5
    row = predictions_of(output).loc["sub-001"]
    assert json.loads((output / "sub-001/sub-001_prediction.json").read_text())["score"] == pytest.approx(row["score"])
    assert f"Predicted Severity: {row['score']:.3g}" in (output / "sub-001.html").read_text()
    if app == "smri":
        assert tsv(output / "sub-001/anat/sub-001_desc-lime_morph.tsv")["weight"].sum() == pytest.approx(
            row["relative_score"]
        )
        assert tsv(output / "group/atlas.tsv").iloc[0][["region", "bound"]].tolist() == ["superiortemporal", "lower"]


def test_a_model_of_a_target_scores_new_people_with_or_without_their_values(trained, tmp_path):
    app, _, model = trained
    root = severity_study(app, tmp_path / "bids", seed=1, n=15)
    output = analyse(app, root, "--model", model)
    assert summary_of(output)["r"] > 0.5 and summary_of(output)["mae"] < 8
    assert bids_asd.load_model(model).target == "Severity"

    (root / "phenotype/scores.tsv").unlink()
    own = ("--features-table", root / "derivatives/features.tsv") if app == "smri" else NO_DETECTORS
    assert call(app, root, tmp_path / "one", "participant", *own, "--model", model, "--participant-label", "004") == 0
    alone = json.loads((tmp_path / "one/sub-004/sub-004_prediction.json").read_text())
    assert (
        alone["score"] == pytest.approx(predictions_of(output).loc["sub-004", "score"], abs=1e-4)
        and alone["calibrated"]
    )
    assert "Predictions for 30 people" in top_of(analyse(app, root, "--model", model, output="unknown"))
    if app == "smri":
        frame = tsv(root / "participants.tsv", 0).join(tsv(root / "derivatives/features.tsv", 0))
        np.testing.assert_allclose(bids_asd.load_model(model).predict(frame)["score"], predictions_of(output)["score"])


def test_a_score_that_only_tells_the_groups_apart_is_nothing_within_them(tmp_path):
    table_study(tmp_path / "bids", 60, effect=3)
    is_case = tsv(tmp_path / "bids/participants.tsv", 0)["group"] == "ASD"
    add_columns(tmp_path / "bids", ados=10 * is_case + np.random.default_rng(0).normal(size=120))
    summary = summary_of(analyse("smri", tmp_path / "bids", "--target", "ados"))
    assert summary["r"] > 0.85 and all(own["r_ci"][0] < 0 for own in summary["within_groups"].values())
    assert summary["baselines"]["diagnosis"] > summary["r"]


@pytest.mark.parametrize("name", ["age", "months"])
def test_age_as_the_target_is_not_adjusted_away_and_needs_no_groups(tmp_path, name):
    root = tmp_path / "bids"
    people = write_study(root, 50, 50, n_sites=2)
    features = tsv(add_feature_table(root, people), 0).filter(like="lh_s")
    features.mul(1.2 - people["age"] / 60, axis="index").to_csv(root / "derivatives/features.tsv", sep="\t")
    people.drop(columns="group").assign(months=12 * people["age"]).to_csv(root / "participants.tsv", sep="\t")
    output = analyse("smri", root, "--target", name, "--covariates", "months", "--confounds", "age")
    assert summary_of(output)["r"] > 0.8 and summary_of(output)["baselines"]["demographics"] < 0.3
    assert summary_of(output)["confounds"] == []
    assert json.loads((output / "group/effects.json").read_text())["Covariates"] == ["sex", "site"]


def test_ages_that_only_the_sessions_have_can_be_predicted_and_chosen_by(tmp_path):
    root = tmp_path / "bids"
    table = table_study(root, 12)
    people = tsv(root / "participants.tsv", 0)
    tsv(table, 0).assign(session_id="ses-1").to_csv(table, sep="\t")
    people.drop(columns="age").to_csv(root / "participants.tsv", sep="\t")
    options = ("--target", "age", "--where", "age>6")
    analyse("smri", root, *options, expect=65)
    for person, age in people["age"].items():
        (root / person).mkdir()
        (root / person / f"{person}_sessions.tsv").write_text(f"session_id\tage\nses-1\t{age}\n")
    assert predictions_of(analyse("smri", root, *options))["target"].equals(people["age"][people["age"] > 6])


def confounded_brains(root, true_effect):
    """Cases have poorer scans by d = 1.2, and a poor scan thins the cortex."""
    table = table_study(root, 150, n_sites=2, effect=true_effect)
    is_case = tsv(root / "participants.tsv", 0)["group"] == "ASD"
    motion = np.random.default_rng(1).normal(size=300) + 1.2 * is_case
    features = tsv(table, 0)
    features = features.sub(0.1 * np.outer(motion, features.columns.str.contains("thickness")))
    holes = (30 * np.exp(0.5 * motion)).round()
    features.assign(lhSurfaceHoles=holes, rhSurfaceHoles=holes).to_csv(table, sep="\t")
    return "--scope", "global", "--classifiers", "lr"


def confounded_gaze(root, true_effect):
    """Cases sleep worse by d = 1.2, and the sleepiest half of everybody looks elsewhere."""
    people = write_study(root, 120, 120, n_sites=1)
    is_case = people["group"] == "ASD"
    sleepiness = np.random.default_rng(1).normal(size=240) + 1.2 * is_case
    looks_elsewhere = is_case if true_effect else sleepiness > sleepiness.median()
    viewers = Viewers(effect=5, frequency=30, lost=(0, 0))
    add_gaze(root, people.assign(group=np.where(looks_elsewhere, "ASD", "TD")), SMALL_FILM, viewers)
    add_columns(root, sleepiness=sleepiness)
    return "--confounds", "sleepiness", "--no-stimuli", "--folds", 3


@pytest.mark.parametrize("true_effect", [0, 1])
@pytest.mark.parametrize(("app", "make"), [("smri", confounded_brains), ("eyetrack", confounded_gaze)])
def test_only_a_true_difference_beats_the_confounds(tmp_path, app, make, true_effect):
    output = analyse(app, tmp_path / "bids", *make(tmp_path / "bids", true_effect))
    summary = summary_of(output)
    assert summary["beats_chance"] and summary["beats_confounds"] == bool(true_effect)
    assert (
        (summary["auc_adjusted"] < 0.55) == ("not shown to be more than data quality" in top_of(output)) != true_effect
    )
    assert summary["baselines"]["scan_quality" if app == "smri" else "sleepiness"] > 0.75


def test_gaze_that_differs_only_in_its_noise_beats_chance_and_not_the_confounds(tmp_path):
    root = tmp_path / "bids"
    people = write_study(root, 60, 60, n_sites=1)
    level = np.random.default_rng(0).normal(size=120) + 1.5 * (people["group"] == "ASD")
    for number, (person, own) in enumerate(level.items()):
        noise = float(10 * np.exp(0.5 * own))
        viewers = Viewers(effect=0, frequency=60, lost=(0, 0), noise=(noise, noise))
        add_gaze(root, people.loc[[person]], SMALL_FILM, viewers, seed=number)
    summary = summary_of(analyse("eyetrack", root, "--no-stimuli", "--folds", 3))
    assert summary["beats_chance"] and not summary["beats_confounds"] and summary["baselines"]["precision"] > 0.8
    assert summary["confounds"] == ["missing_data", "precision", "offset"]


def test_confounds_change_neither_the_model_nor_the_auc_and_are_in_table_1(tmp_path):
    root = tmp_path / "bids"
    table_study(root, 20, effect=1)
    people = tsv(root / "participants.tsv", 0)
    add_columns(root, IQ=100.0 + (people["group"] == "ASD") * 7, hand=["left"] * 2 + ["right"] * 38)
    plain = analyse("smri", root, "--scope", "global", output="plain")
    adjusted = analyse("smri", root, "--scope", "global", "--confounds", "IQ", "hand")
    for name in ("predictions.tsv", "model/model.json"):
        assert (plain / "group" / name).read_bytes() == (adjusted / "group" / name).read_bytes()
    assert summary_of(plain)["auc_adjusted"] == pytest.approx(summary_of(plain)["auc"])
    assert "no measure of quality" in top_of(plain) and not summary_of(plain)["beats_confounds"]
    text = (adjusted / "group.html").read_text()
    assert "<td>IQ</td><td>107 (0)</td><td>100 (0)</td>" in text and " left<" not in text


def test_a_covariate_that_a_site_lacks_loses_nobody_and_one_that_a_group_lacks_tells_nothing(tmp_path):
    root = tmp_path / "bids"
    table = table_study(root, 60, n_sites=3, effect=0)
    people = tsv(root / "participants.tsv", 0)
    iq = pd.Series(np.random.default_rng(0).normal(100, 15, 120), people.index)
    hand = pd.Series(["l", "r", "r", None] * 30, people.index)
    add_columns(root, iq=iq.mask(people["site"] == "Cedar"), hand=hand, ados=iq.where(people["group"] == "ASD"))
    output = analyse("smri", root, "--covariates", "iq", "hand", "ados", "--classifiers", "gnb")
    assert summary_of(output)["n"] == 120 and not summary_of(output)["beats_chance"]
    assert bids_asd.load_model(output).card["Also needs"] == "age, sex, iq, hand"
    assert "Gaps in iq (40 people) and hand (30 people)" in (output / "group.html").read_text()
    frame = people.join(tsv(table, 0).iloc[::-1].set_axis(people.index).transform(np.sort)).assign(iq=iq, hand=hand)
    frame.loc["sub-001", ["age", "iq"]] = np.nan
    predicted = bids_asd.load_model(output).predict(frame.head(4))
    assert predicted["score"].notna().all() and "no age, no iq" in predicted["outside_training_range"].iloc[0]


def test_where_chooses_people_by_the_apps_own_measures_and_accounts_for_the_rest(trained):
    app, root, _ = trained
    people = tsv(root / "participants.tsv", 0)
    own = ("precision>0", "offset<9", "tracked_share>0.5") if app == "eyetrack" else ()
    output = analyse(app, root, "--target", "severity", "--where", "sex=M", "age<15", *own, output="chosen")
    is_chosen = (people["sex"] == "M") & (people["age"] < 15)
    assert list(predictions_of(output).index) == list(people.index[is_chosen])
    reasons = pd.Series(exclusions_of(output))
    assert (reasons == "does not meet --where sex=M").sum() == (people["sex"] == "F").sum()
    assert len(reasons) == (~is_chosen).sum()
    assert f"<td>Analysed</td><td>{is_chosen.sum()}</td>" in (output / "group.html").read_text()
    analyse(app, root, "--where", "age>99", output="nobody", expect=18)


def test_where_on_scan_quality_says_when_it_falls_on_one_group(tmp_path):
    options = confounded_brains(tmp_path / "bids", 0)
    output = analyse("smri", tmp_path / "bids", *options, "--where", "euler>-80")
    assert tsv(output / "group/quality.tsv")["euler"].min() > -80 and summary_of(output)["unequal_exclusions"]


@pytest.mark.parametrize(
    "flags", [("--as-published",), ("--classifiers", "rf"), ("--scope", "site"), ("--where", "age")]
)
def test_refuses_flags_that_do_not_go_with_a_target(tmp_path, flags):
    assert call("smri", tmp_path, tmp_path / "out", "group", "--target", "age", *flags) == 64
