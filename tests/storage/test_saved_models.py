"""What users stored with a release opens in every later one."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from bids_asd.dataset.layout import Dataset
from bids_asd.eyetrack.measures.runs import Run
from bids_asd.eyetrack.model.format import EYETRACK_FORMAT
from bids_asd.smri.app import SmriApp
from bids_asd.smri.features.extraction import load_stored
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.model.explanation import by_region, lime_slopes
from bids_asd.smri.model.format import SMRI_FORMAT
from bids_asd.smri.settings import CLASSIFIERS, SmriSettings
from bids_asd.storage.measurements import stored_sidecar
from bids_asd.storage.models import FORMAT_VERSION, ModelFiles, save_model
from bids_asd.workflow.settling import settle
from tests.saved_models import FIXTURES, LEARNERS, new_people
from tests.support import NO_DETECTORS, call, predictions_of, run, snapshot, tsv

MODELS = [*(f"smri-{name}" for name in CLASSIFIERS), *(f"eyetrack-{name}" for name in LEARNERS)]
FORMATS = [FIXTURES / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize(
    ("folder", "name"),
    [*product(FORMATS, MODELS), *product(FORMATS[1:], ["eyetrack-no-stimuli", "smri-target", "eyetrack-target"])],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_model_from_another_process_predicts_as_it_did(tmp_path, folder, name):
    app = name.split("-")[0]
    root, source = new_people(folder, app)
    assert call(app, root, tmp_path, "group", "--model", folder / name, *source) == 0
    found, expected = predictions_of(tmp_path), tsv(folder / name / "expected.tsv", 0)
    # Video decoding and optical flow differ a little between processors.
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-7 if app == "smri" else 0.01)
    assert found.filter(["predicted"]).to_dict() == expected.filter(["predicted"]).to_dict()


def test_a_model_opens_at_the_participant_level_of_a_new_process(tmp_path):
    root, source = new_people(FORMATS[0], "smri")
    run("bids-asd-smri", root, tmp_path, "participant", "--model", FORMATS[0] / "smri-rbf", *source)
    assert len(list(tmp_path.glob("sub-*/*_prediction.json"))) == 4


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_stored_features_open_whole(folder):
    brain = load_stored(folder / "smri-output", Scan("001", None), None)
    table = tsv(folder / "smri-output/sub-001/anat/sub-001_desc-dk_morph.tsv")
    np.testing.assert_allclose(brain.statistics.reshape(272, 6), table.iloc[:, 3:], rtol=1e-12)
    assert brain.statistics.shape == (68, 4, 6) and brain.regional.shape == (68, 4) and brain.euler < 2


@pytest.mark.parametrize("name", [*MODELS, "smri-target", "eyetrack-target"])
def test_the_present_format_is_written_as_its_fixtures_have_it(tmp_path, name):
    """Renaming a class or an attribute must not change the files. A change that does needs a new format version."""
    app = name.split("-")[0]
    spelling = {"smri": SMRI_FORMAT, "eyetrack": EYETRACK_FORMAT}[app]
    stored = ModelFiles.read(FORMATS[-1] / name)
    save_model(tmp_path, f"bids-asd-{app}", stored.decode(spelling), spelling)
    written = ModelFiles.read(tmp_path).document
    assert all(written[key] == stored.document[key] for key in written.keys() - {"WrittenBy", "Checksum"})


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_stored_fixation_maps_open_whole_and_keep_their_results(tmp_path, folder):
    output = shutil.copytree(folder / "eyetrack-output", tmp_path / "out")
    table = "sub-001/beh/sub-001_task-split_desc-fixmap_beh.tsv"
    sidecar = stored_sidecar(output / table)
    fixations = Run("sub-001_task-split", output / table, sidecar, None).maps()["split0.mp4"]
    assert len(fixations.frame) == len(tsv(output / table)) > 100
    assert fixations.duration.sum() == pytest.approx(sidecar["OnStimulusSeconds"])

    before = snapshot(output)
    assert call("eyetrack", folder / "bids", output, "participant", *NO_DETECTORS) == 0
    changed = {name.name for name, content in before.items() if (output / name).read_bytes() != content}
    assert not [name for name in changed if "fixmap_beh.json" not in name and "measures" not in name]


def test_a_model_of_format_1_with_growth_curves_local_models_and_covariates_opens_whole(tmp_path):
    folder = FORMATS[0] / "smri-sites"
    arguments = ["--model", folder, "--features-table", folder / "features.tsv", "--same-sites"]
    assert (
        call("smri", FORMATS[0] / "bids", tmp_path, "group", *arguments, "--participants-file", folder / "people.tsv")
        == 0
    )
    expected = tsv(folder / "expected.tsv", 0)
    pd.testing.assert_frame_equal(predictions_of(tmp_path)[expected.columns], expected, atol=1e-7)

    # Format 1's release explained a person by the slopes of their site's model, so its map checks that model.
    model = ModelFiles.read(folder).decode(SMRI_FORMAT).model
    options = {"participants_file": folder / "people.tsv", "features_table": (folder / "features.tsv",)}
    settings = SmriSettings(FORMATS[0] / "bids", tmp_path, "group", model=folder, same_sites=True, **options)
    study = settle(SmriApp(settings, Dataset(settings), model), None)
    person = model.observe(study.data, study.people.loc[["sub-001"]])
    local = model.models[person.site[0]]
    weights = np.full((1, len(model.features)), np.nan)
    weights[:, local.columns] = lime_slopes(local.score, local.inputs(person), 0) * local.inputs(person)
    expected = tsv(folder / "sub-001_desc-lime_morph.tsv")["weight"]
    np.testing.assert_allclose(by_region(weights, model.features)[0], expected, atol=1e-7)


@pytest.mark.parametrize(("name", "expected"), [("smri-sites", True), ("smri-lr", False), ("eyetrack-ann", False)])
def test_a_model_of_format_1_beats_chance_if_the_interval_on_its_card_does(name, expected):
    assert ModelFiles.read(FORMATS[0] / name).beats_chance is expected


def test_a_verdict_from_permutations_is_kept_whatever_the_interval(tmp_path):
    saved = ModelFiles.read(FORMATS[0] / "smri-lr").decode(SMRI_FORMAT)
    save_model(tmp_path, "bids-asd-smri", replace(saved, beats_chance=True), SMRI_FORMAT)
    assert ModelFiles.read(tmp_path).decode(SMRI_FORMAT).beats_chance is True
