"""Studies whose stimuli are not at hand."""

import json
import shutil

import numpy as np
import pytest

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_gaze, write_study
from tests.support import FILM, NO_DETECTORS, call, exclusions_of, predictions_of, run, summary_of, tsv

BY_TYPE = "onset\tduration\ttrial_type\n0\t9\t{}\n2.5\t0\tkey press\n"


def without_stimuli(root, n=10, seed=0, events=None):
    add_gaze(root, write_study(root, n, n, n_sites=1, seed=seed), FILM, Viewers(effect=6, frequency=30), seed)
    shutil.rmtree(root / "stimuli")
    if events:
        (root / "task-split_events.tsv").write_text(events)
    return root


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("no-stimuli")
    root = without_stimuli(folder / "bids", events=BY_TYPE.format("Cartoon"))
    for folder_of_person in list(root.glob("sub-*"))[::2]:
        events = folder_of_person / f"beh/{folder_of_person.name}_task-split_events.tsv"
        events.write_text(BY_TYPE.format("cartoon"))
    assert call("eyetrack", root, folder / "out", "participant", "--no-stimuli") == 0
    assert call("eyetrack", root, folder / "out", "group", "--no-stimuli") == 0
    return folder / "out"


def test_the_planted_effect_is_found_and_the_methods_claim_no_pixels(trained):
    summary = summary_of(trained)
    assert summary["n"] == 20 and summary["auc"] > 0.9 and list(summary["evidence"]) == ["densities"]
    assert set(tsv(trained / "group/time_courses.tsv")["measure"]) == {"typicality", "x", "y"}
    methods = (trained / "group.html").read_text().partition(">Methods</h2>")[2].partition("<h2")[0]
    assert "at 30 Hz, on a screen of 1920 x 1080 pixels and 51 x 29 cm, at a distance of 60 cm" in methods
    assert not [word for word in ("attention model", "Oliveira", "frame", "YuNet", "scene") if word in methods]


def test_a_stim_file_names_the_stimulus_as_well_as_a_trial_type(trained, tmp_path):
    assert call("eyetrack", without_stimuli(tmp_path / "bids"), tmp_path / "out", "group", "--no-stimuli") == 0
    np.testing.assert_allclose(predictions_of(tmp_path / "out")["score"], predictions_of(trained)["score"])


def test_absent_stimuli_are_refused_with_the_flag_that_helps(tmp_path, capsys):
    for name, events in (("files", None), ("types", BY_TYPE.format("cartoon"))):
        root = without_stimuli(tmp_path / name, n=1, events=events)
        assert call("eyetrack", root, tmp_path / "out", "participant", *NO_DETECTORS) == 66
        assert "use --no-stimuli" in capsys.readouterr().err


def test_the_model_scores_new_people_alone_or_together_with_or_without_the_flag(trained, tmp_path):
    root = without_stimuli(tmp_path / "new", seed=1, events=BY_TYPE.format("cartoon"))
    (root / "sub-002/beh/sub-002_task-split_events.tsv").write_text(BY_TYPE.format("another cartoon"))
    assert call("eyetrack", root, tmp_path / "out", "group", "--model", trained, "--no-stimuli") == 0
    assert summary_of(tmp_path / "out")["balanced_accuracy"] > 0.8
    assert summary_of(tmp_path / "out")["baselines"].keys() >= {"demographics", "missing_data"}
    assert "seen in training" not in (tmp_path / "out/group.html").read_text()
    assert exclusions_of(tmp_path / "out") == {
        "sub-002": "saw none of the model's stimuli, by their stim_file or trial_type"
    }
    run("bids-asd-eyetrack", root, tmp_path / "one", "participant", "--participant-label", "004", "--model", trained)
    alone = json.loads((tmp_path / "one/sub-004/sub-004_prediction.json").read_text())
    assert alone["score"] == pytest.approx(predictions_of(tmp_path / "out").loc["sub-004", "score"], abs=1e-5)


def test_training_needs_no_tensorflow(trained, tmp_path):
    arguments = (trained.with_name("bids"), tmp_path, "group", "--no-stimuli", "--skip-bids-validation")
    assert " tensorflow\n" not in run("bids-asd-eyetrack", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})


def test_a_model_of_the_pixels_refuses_to_do_without_them(eyetrack_output, trained, tmp_path, capsys):
    assert (
        call("eyetrack", trained.with_name("bids"), tmp_path, "group", "--no-stimuli", "--model", eyetrack_output) == 65
    )
    assert "trained on the stimuli" in capsys.readouterr().err
