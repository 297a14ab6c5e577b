"""What the workflow writes for either app, from the smri command with findings and rules of the test's own."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import bids_asd
from bids_asd.evaluation.effects import Measures
from bids_asd.smri.findings import SmriFindings
from tests.support import QUICK, call, summary_of, table_study, tsv, write_json

ODD_NAMES = ["=cmd|' /C calc'!A0", '<img src=x>$\\x$ "a"', "01", "site"]


def analyse(root, output, *options):
    """Runs the group level, and returns the text of its report."""
    assert call("smri", root, output, "group", "--features-table", root / "derivatives/features.tsv", *options) == 0
    return html.unescape((output / "group.html").read_text())


def change_people(root, change):
    change(tsv(root / "participants.tsv", 0)).to_csv(root / "participants.tsv", sep="\t", na_rep="n/a")


def some_measures(findings):
    people = findings.study.people
    is_case = people.reindex(columns=["is_case"])["is_case"] == 1
    noise = np.random.default_rng(0).normal(size=(len(people), 44))
    values = pd.DataFrame(noise, people.index, [*ODD_NAMES, *(f"noise{number}" for number in range(40))])
    values[ODD_NAMES] = values[ODD_NAMES].add(4 * is_case, axis="index")
    values["rare"] = (values["noise0"] + 9 * is_case).mask(is_case & (is_case.cumsum() > 4))
    values["empty"] = np.nan
    return Measures(values, {name: f"About {name}" for name in values})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    table_study(root / "bids", 20, n_sites=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SmriFindings, "measures", some_measures)
        patch.setattr(SmriFindings, "write_findings", lambda *_: [])
        analyse(root / "bids", root / "out", *QUICK)
        yield root


def test_measures_and_effects_reach_python_under_their_own_names(trained):
    results = bids_asd.load_results(trained / "out")
    assert results.measures.index.equals(results.predictions.index)
    assert list(results.measures.columns[:4]) == ODD_NAMES
    assert list(results.effects.index) == list(results.measures.columns)
    assert (results.effects.loc[ODD_NAMES, "q"] < 0.001).all()
    assert results.effects.loc[["rare", "empty"], "n"].tolist() == [24, 0]


def test_a_measures_name_stays_text_in_the_files(trained):
    group = trained / "out/group"
    escaped = f"'{ODD_NAMES[0]}"
    assert list(tsv(group / "measures.tsv").columns[:2]) == ["participant_id", escaped]
    assert list(json.loads((group / "measures.json").read_text()))[1] == escaped
    assert tsv(group / "effects.tsv")["feature"][0] == escaped
    assert "<img src=x>" not in (trained / "out/group.html").read_text() + (group / "figures/effects.svg").read_text()


def test_the_report_shows_the_largest_effects_and_no_small_group(trained):
    text = html.unescape((trained / "out/group.html").read_text())
    assert "of 45 measures, given age, sex and site" in text
    assert "the largest 30 of 44" in text and "Not shown: 2 measures" in text
    assert all(f"<td>{name}</td>" in text for name in ODD_NAMES)
    assert "<td>rare</td>" not in text


@pytest.mark.parametrize("n_known", [0, 20], ids=["no diagnoses", "some diagnoses"])
def test_with_a_saved_model_effects_are_among_people_of_known_diagnosis(trained, tmp_path, n_known):
    table_study(tmp_path / "new", 15, seed=1)
    change_people(tmp_path / "new", lambda people: people.assign(group=people["group"].sample(n_known, random_state=0)))
    text = analyse(tmp_path / "new", tmp_path / "out", "--model", trained / "out")
    results = bids_asd.load_results(tmp_path / "out")
    assert len(results.measures) == 30
    assert results.effects.loc["01", "n"] == n_known
    assert (results.effects.loc["01", "effect"] > 2) == bool(n_known)
    assert ("No measure can be compared" in text) != bool(n_known)


def test_a_saved_model_with_nobody_to_score_gives_empty_tables(trained, tmp_path):
    analyse(trained / "bids", tmp_path, "--model", trained / "out")
    results = bids_asd.load_results(tmp_path)
    assert results.measures.shape == (0, 46)
    assert results.effects["effect"].isna().all()


def some_of(root, group, n, path):
    """Lists `n` people of a group in a file, and returns it."""
    people = tsv(root / "participants.tsv", 0)
    path.write_text("\n".join(people.index[people["group"] == group][:n]))
    return path


def test_the_headline_says_when_exclusions_fall_on_one_group(trained, tmp_path):
    listed = some_of(trained / "bids", "ASD", 7, tmp_path / "exclude.txt")
    text = analyse(trained / "bids", tmp_path / "out", *QUICK, "--exclude-file", listed)
    assert "; exclusions fell unequally on the groups</strong>" in text
    assert "7 of 20 ASD (35%) were left out, against 0 of 20 TD (0%)" in text
    assert summary_of(tmp_path / "out")["unequal_exclusions"] is True
    assert "unequally" not in (trained / "out/group.html").read_text()


def test_training_people_site_references_and_other_groups_are_no_loss(trained, tmp_path):
    root = tmp_path / "new"
    table = table_study(root, 40, seed=1)
    people = tsv(root / "participants.tsv", 0)
    cases = people.index[people["group"] == "ASD"]
    features = tsv(table, 0)
    features.loc[cases[:10]] = tsv(trained / "bids/derivatives/features.tsv", 0).head(10).to_numpy()
    features.to_csv(table, sep="\t")
    change_people(root, lambda people: people.assign(group=people["group"].mask(people.index.isin(cases[-5:]), "ADHD")))
    reference = some_of(root, "TD", 30, tmp_path / "reference.txt")
    options = ("--case", "ASD", "--control", "TD", "--site-reference", reference)
    analyse(root, tmp_path / "out", "--model", trained / "out", *options)
    summary = summary_of(tmp_path / "out")
    assert summary["n_excluded"] == 40
    assert summary["unequal_exclusions"] is False


def test_the_results_of_an_earlier_release_open(trained, tmp_path):
    group = shutil.copytree(trained / "out/group", tmp_path / "group")
    summary = summary_of(tmp_path)
    del summary["unequal_exclusions"]
    write_json(group / "summary.json", summary)
    (group / "measures.tsv").unlink()
    (group / "effects.tsv").unlink()
    results = bids_asd.load_results(tmp_path)
    assert results.summary.unequal_exclusions is results.measures is results.effects is None


def test_missing_ages_and_sexes_are_counted_and_tell_nothing(trained, tmp_path):
    root = shutil.copytree(trained / "bids", tmp_path / "bids")
    change_people(root, lambda people: people.assign(age=people["age"].where(people["group"] == "ASD")))
    change_people(root, lambda people: people.assign(sex=people["sex"].iloc[3:]))
    change_people(root, lambda people: people.assign(height=people["age"] * 10))
    text = analyse(root, tmp_path / "out", *QUICK, "--confounds", "height")
    summary = summary_of(tmp_path / "out")
    assert summary["n"] == 40 and list(summary["baselines"]) == ["demographics"]
    assert all(name.startswith("sex") for name in summary["subgroups"])
    assert "in no model, baseline, effect or subgroup: age." in text and "not held equal: height." in text
    assert "Only sex and site" in text and "given sex and site" in text and " unknown</td>" in text
    card = bids_asd.load_model(tmp_path / "out").card
    assert card["Ages"].endswith("years; not recorded for 20") and card["Sex"].endswith("; not recorded for 3")
    assert not re.search(r"\bnan\b", re.sub(r'data:[^"]+', "", text))


@pytest.mark.parametrize("effect", [0, 2.5], ids=["a model at chance", "a good model"])
def test_only_a_model_that_beats_chance_gives_people_a_verdict(tmp_path, effect):
    table_study(tmp_path / "bids", effect=effect)
    table = table_study(tmp_path / "new", 3, seed=1)
    analyse(tmp_path / "bids", tmp_path / "trained", *QUICK)
    assert summary_of(tmp_path / "trained")["beats_chance"] == bool(effect)
    options = ("--model", tmp_path / "trained", "--features-table", table)
    assert call("smri", tmp_path / "new", tmp_path / "applied", "participant", *options) == 0

    files = list(tmp_path.glob("*/sub-*/*_prediction.json"))
    assert len(files) == 36
    for file in files:
        prediction = json.loads(file.read_text())
        assert prediction["model_beats_chance"] is bool(effect)
        assert prediction["label"] == ("ASD" if prediction["score"] >= 0.5 else "TD")
        headline = f"More like the {prediction['label']} group" if effect else "No verdict"
        assert f"<strong>{headline}" in file.parent.with_suffix(".html").read_text()
