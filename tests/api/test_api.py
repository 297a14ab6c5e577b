"""The Python interface, against the commands that it stands for."""

import json
import logging
import os
import re
import shutil
import signal
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import bids_asd
from bids_asd.storage.files import plain
from bids_asd.storage.records import to_plain
from tests.runtime.test_parallel import has_ended
from tests.saved_models import FIXTURES
from tests.support import PROJECT, QUICK, call, predictions_of, run, snapshot, start, summary_of, table_study, tsv

OPTIONS = {
    "scope": "global",
    "classifiers": ["lr"],
    "folds": 2,
    "repeats": 1,
    "n_cpus": 1,
    "skip_bids_validation": True,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    table = table_study(root / "bids", 20, n_sites=2)
    assert call("smri", root / "bids", root / "out", "group", "--features-table", table, *QUICK) == 0
    return root


def frame_of(root):
    return tsv(root / "participants.tsv", 0).join(tsv(root / "derivatives/features.tsv", 0))


def test_the_examples_in_the_docs_run(study, smri_output, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/bids").symlink_to(study)
    (tmp_path / "demo/smri").symlink_to(smri_output)
    examples = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)
    printed = run(sys.executable, "-c", "".join(examples), cwd=tmp_path)
    assert f"AUC {summary_of(tmp_path / 'demo/python')['auc']:.2f} on 44 people" in printed
    assert "18 No data were found for participant nobody" in printed and "22 cases and 22 controls" in printed
    assert re.search(r"trained on +NaN .*training set", printed) and re.search(
        r"thinner +[01]\.\d+ .*known site", printed
    )


def test_run_gives_the_commands_results_and_passes_on_its_log(trained, tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr(logging.getLogger("bids_asd"), "log", lambda level, _, text: messages.append((level, text)))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "argparse.py").write_text("raise SystemExit('a file of the notebook user')")
    table = trained / "bids/derivatives/features.tsv"
    results = bids_asd.run("smri", trained / "bids", "-out", "group", features_table=table, model=None, **OPTIONS)
    assert plain(to_plain(results.summary)) == summary_of(trained / "out")
    pd.testing.assert_frame_equal(results.predictions, predictions_of(trained / "out"))
    assert results.report.samefile(tmp_path / "-out/group.html") and results.exclusions.empty
    assert (logging.INFO, "Analysing 40 people and 24 features") in messages


def test_run_returns_the_applied_analysis_and_not_the_training_run_beside_it(trained, tmp_path):
    output = shutil.copytree(trained / "out", tmp_path / "out")
    options = {"features_table": [table_study(tmp_path / "new", 3, seed=1)], "model": output, "n_cpus": 1}
    results = bids_asd.run("smri", tmp_path / "new", output, "group", skip_bids_validation=True, **options)
    assert results.folder.name == "group-applied" and results.summary.n_predicted == 6
    assert bids_asd.load_results(output, "applied").summary.model == results.summary.model is not None
    assert bids_asd.run("smri", tmp_path / "new", tmp_path / "alone", "participant", **options) is None
    assert len(list(tmp_path.glob("alone/sub-*/*_prediction.json"))) == 6


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"folds": 1}, 64, "not a whole number from 2"),
        ({"fold": 3}, 64, "Did you mean folds"),
        ({"as_publish": False}, 64, "Did you mean as_published"),
        ({"participant_label": []}, 64, "participant_label is empty"),
        ({"seed": [1, 2]}, 64, "seed takes one value"),
        ({"participants_file": "--absent.tsv"}, 66, "--absent.tsv does not exist"),
    ],
)
def test_a_failure_is_an_exception_with_the_commands_message(trained, tmp_path, options, code, message):
    with pytest.raises(bids_asd.AppError, match=message) as caught:
        bids_asd.run("smri", trained / "bids", tmp_path, "group", **OPTIONS | options)
    assert caught.value.exit_code == code


def test_a_notebooks_process_is_left_as_it_was(trained, tmp_path):
    strangers = table_study(tmp_path / "strangers", 20, seed=1)
    program = f"""
import gc, logging, os, signal, sys, threading
import bids_asd, pandas

def state():
    loggers = [(one.level, one.handlers[:], one.propagate) for one in map(logging.getLogger, ("", "bids_asd"))]
    handlers = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
    return dict(os.environ), loggers, handlers, gc.get_threshold(), sys.unraisablehook, os.getcwd()

def work():
    table = "{trained}/bids/derivatives/features.tsv"
    results = bids_asd.run("smri", "{trained}/bids", "{tmp_path}", "group", features_table=table, **{OPTIONS})
    people = pandas.read_csv("{strangers}", sep="\\t", index_col=0).assign(age=9, sex="F", site="Alder")
    bids_asd.load_model("{FIXTURES}/format-2/eyetrack-ann")
    print(bids_asd.load_model(results.folder).predict(people)["score"].count())

before = state()
thread = threading.Thread(target=work)
thread.start(), thread.join()
assert state() == before
"""
    assert run("env", "-i", sys.executable, "-c", program) == "40\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_the_run_ends_with_its_caller(trained, tmp_path, number):
    options = OPTIONS | {
        "features_table": f"{trained}/bids/derivatives/features.tsv",
        "permutations": 9999,
        "n_cpus": 2,
    }
    program = f"""
import bids_asd, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    bids_asd.run("smri", "{trained}/bids", "{tmp_path}", "group", **{options})
except KeyboardInterrupt:
    print("interrupted")
"""
    caller = start(sys.executable, "-c", program)
    while len(list(tmp_path.glob("work/folds/*/*.npz"))) < 5:
        assert caller.poll() is None
        time.sleep(0.01)
    family = psutil.Process(caller.pid).children(recursive=True)
    os.kill(caller.pid, number)
    assert caller.communicate(timeout=60)[0] == ("interrupted\n" if number == signal.SIGINT else "")
    assert len(family) >= 3 and all(has_ended(process.pid) for process in family)


@pytest.mark.parametrize("app", ["smri", "eyetrack"])
def test_the_summary_has_every_key_of_the_file_as_an_attribute(request, app):
    output = request.getfixturevalue(f"{app}_output")
    summary = bids_asd.load_results(output / "group").summary
    assert plain(to_plain(summary)) == summary_of(output)
    assert (
        summary.as_published.shuffled.balanced_accuracy
        == summary_of(output)["as_published"]["shuffled"]["balanced_accuracy"]
    )
    assert summary.sites["Alder"].auc_ci == tuple(summary_of(output)["sites"]["Alder"]["auc_ci"])


def test_users_text_comes_back_as_it_was_typed(tmp_path):
    table = table_study(tmp_path / "bids", 12, n_sites=2)
    people = tmp_path / "bids/participants.tsv"
    people.write_text(people.read_text().replace("Alder", "=A1").replace("Birch", "Null Island"))
    assert call("smri", tmp_path / "bids", tmp_path / "out", "group", "--features-table", table, *QUICK) == 0
    results = bids_asd.load_results(tmp_path / "out")
    assert set(results.predictions["site"]) == set(results.summary.sites) == {"=A1", "Null Island"}


def test_an_absent_or_half_written_analysis_is_refused(trained, tmp_path):
    output = shutil.copytree(trained / "out", tmp_path / "out")
    (output / "group").rename(output / "group-boys")
    with pytest.raises(bids_asd.AppError, match="analysis_label: boys"):
        bids_asd.load_results(output)
    record = output / "group-boys/provenance.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"Fingerprint": None}))
    with pytest.raises(bids_asd.AppError, match="was stopped"):
        bids_asd.load_results(output, "boys")


def test_predict_agrees_with_the_command_and_says_who_cannot_be_scored(trained, tmp_path):
    table = table_study(tmp_path / "new", 6, n_sites=3, seed=1)
    before = snapshot(trained)
    assert (
        call("smri", tmp_path / "new", tmp_path / "out", "group", "--features-table", table, "--model", trained / "out")
        == 0
    )
    expected, new = predictions_of(tmp_path / "out"), frame_of(tmp_path / "new")
    odd = pd.concat([frame_of(trained / "bids").iloc[:1], new.iloc[:1].assign(lh_insula_area_lower=np.nan)])
    people = pd.concat([new, odd]).reset_index().rename(columns=str.upper).set_axis([7] * 14)
    found = bids_asd.load_model(trained / "out").predict(people)
    assert found.index.equals(people.index) and snapshot(trained) == before
    np.testing.assert_allclose(found[["score", "predicted"]].iloc[:12], expected[["score", "predicted"]], atol=1e-9)
    assert found["rule"].iloc[:12].tolist() == expected["rule"].tolist() and expected["predicted"].isna().any()
    assert found["score"].iloc[12:].isna().all() and found["excluded"].iloc[:12].isna().all()
    assert found["excluded"].iloc[12:].tolist() == [
        "in the model's training set, so not a test of it",
        "missing features: lh_insula_area_lower",
    ]


def test_predict_names_what_the_frame_lacks(trained):
    model, people = bids_asd.load_model(trained / "out"), frame_of(trained / "bids")
    with pytest.raises(bids_asd.AppError, match="adjusts for age, which the data frame lacks"):
        model.predict(people.drop(columns="age"))
    with pytest.raises(bids_asd.AppError, match="lack: lh_insula_area_lower"):
        model.predict(people.drop(columns="lh_insula_area_lower"))


def test_models_of_the_first_format_open():
    folder = FIXTURES / "format-1"
    found = bids_asd.load_model(folder / "smri-xgb").predict(frame_of(folder / "bids"), same_sites=True)
    np.testing.assert_allclose(found["score"], tsv(folder / "smri-xgb/expected.tsv")["score"], atol=1e-7)
    gaze = bids_asd.load_model(folder / "eyetrack-ann")
    assert (gaze.app, gaze.card) == ("eyetrack", json.loads((gaze.folder / "model.json").read_text())["Card"])
    with pytest.raises(bids_asd.AppError, match="needs recordings"):
        gaze.predict(frame_of(folder / "bids"))
