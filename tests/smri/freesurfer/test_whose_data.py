"""Each brain goes to its own person and session, under the names that other tools really write."""

import json
import shutil

import numpy as np
import pytest

from bids_asd.dataset.identifiers import match
from bids_asd.dataset.participants import read_people_list
from bids_asd.demo.brains import write_reconstruction
from bids_asd.smri.features.tables import Wanted, read_feature_tables
from tests.support import call

# The folders, the sessions in the dataset, and the folder that each output must come from.
LAYOUTS = {
    "sMRIPrep's joined sessions": (
        ["sub-01_ses-1-2", "sub-02_ses-1-3", "sub-03_ses-multi-32b3"],
        {"01": "12", "02": "13", "03": "123"},
        {"sub-01": "sub-01_ses-1-2", "sub-02": "sub-02_ses-1-3", "sub-03": "sub-03_ses-multi-32b3"},
    ),
    "a suffix that is another person's number": (
        ["sub-01_2", "sub-02_run-3", "sub-pilot3", "cvs_avg35"],
        {"01": "", "02": "", "03": "", "35": ""},
        {"sub-01": "sub-01_2", "sub-02": "sub-02_run-3", "sub-pilot3": "sub-pilot3"},
    ),
    "fMRIPrep's joined sessions": (["sub-01_ses-b+a"], {"01": "ab"}, {"sub-01": "sub-01_ses-b+a"}),
    "FreeSurfer's longitudinal stream": (
        ["sub-01", "sub-01_ses-1", "sub-01_ses-2", "sub-01_ses-1.long.sub-01", "sub-01_ses-2.long.sub-01"],
        {"01": "12"},
        {"sub-01_ses-1": "sub-01_ses-1.long.sub-01", "sub-01_ses-2": "sub-01_ses-2.long.sub-01"},
    ),
    "time points with names of their own": (
        ["P01_base", "tp1.long.P01_base", "P01_tp2.long.P01_base"],
        {"P01": ""},
        {"sub-P01_ses-tp1": "tp1.long.P01_base", "sub-P01_ses-tp2": "P01_tp2.long.P01_base"},
    ),
    "a set-aside copy": (["sub-01", "sub-01_old"], {"01": ""}, {"sub-01": "sub-01"}),
    "a session with other zeros": (["sub-01_ses-01"], {"01": "1"}, {"sub-01_ses-1": "sub-01_ses-01"}),
}


def write_layout(root, folders, sessions):
    for name in folders:
        write_reconstruction(root / "derivatives/freesurfer" / name, np.ones((68, 4)), np.random.default_rng(0), 4)
    for label, own in sessions.items():
        for place in [f"ses-{session}/" for session in own] or [""]:
            image = root / f"sub-{label}/{place}anat/sub-{label}_{place.replace('/', '_')}T1w.nii.gz"
            image.parent.mkdir(parents=True)
            if own:
                image.write_text("an image")
    return root / "derivatives/freesurfer"


def sources(output):
    sidecars = output.glob("sub-*/**/*_morph.json")
    return {path.name.split("_desc")[0]: json.loads(path.read_text())["Reconstruction"] for path in sidecars}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_reconstruction_belongs_to_the_person_whose_name_it_starts_with(tmp_path, name):
    folders, sessions, expected = LAYOUTS[name]
    write_layout(tmp_path / "bids", folders, sessions)
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant") == 0
    assert sources(tmp_path / "out") == expected


@pytest.mark.parametrize("mark", ["base-tps", "base-tps.fastsurfer"])
def test_a_template_is_never_measured(tmp_path, mark):
    subjects = write_layout(tmp_path / "bids", ["sub-01_template", "sub-02"], {"01": "", "02": ""})
    (subjects / "sub-01_template" / mark).touch()
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant") == 0
    assert sources(tmp_path / "out") == {"sub-02": "sub-02"}


def test_refuses_to_choose_between_two_reconstructions_of_one_scan(tmp_path, capsys):
    write_layout(tmp_path / "bids", ["sub-01_run-1", "sub-01_run-2"], {"01": ""})
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant") == 65
    assert "reconstructions of one scan" in capsys.readouterr().err and not sources(tmp_path / "out")


@pytest.mark.parametrize("stopped", ["-autorecon1", "-autorecon2", "FastSurfer"])
def test_a_supplied_reconstruction_that_stopped_early_is_unfinished(tmp_path, capsys, stopped):
    folder = write_layout(tmp_path / "bids", ["sub-01"], {"01": ""}) / "sub-01"
    (folder / "scripts/recon-all.done").write_text(f"END_TIME then\nCMDARGS -s sub-01 {stopped}\n")
    assert call("smri", tmp_path / "bids", tmp_path / "whole", "participant") == 0
    if stopped == "FastSurfer":
        (folder / "scripts/recon-surf.log").touch()
    elif stopped == "-autorecon2":
        (folder / "surf/lh.volume").unlink()
    else:
        for name in ("surf", "label"):
            shutil.rmtree(folder / name)
            (folder / name).mkdir()
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant") == 66
    assert "was not run to the end" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["sub-01_ses-1-2", "sub-02_ses-1-3"], {("01", ""): 1, ("02", ""): 2}),
        (["sub-01_3", "sub-02_T1w"], {("01", ""): 1, ("02", ""): 2}),
        (["sub-01_ses-a_run-2", "02_ses-b"], {("01", "a"): 1, ("02", "b"): 2}),
        (["sub-01", "sub-01_ses-1", "sub-01_ses-1.long.sub-01"], {("01", "1"): 3}),
        (["sub-01", "pilot2"], {("01", ""): 1, ("pilot2", ""): 2}),
    ],
)
def test_a_row_belongs_to_the_person_whose_name_it_starts_with(tmp_path, rows, expected):
    lines = "".join(f"{name},{number}\n" for number, name in enumerate(rows, 1))
    (tmp_path / "table.csv").write_text("SubjID,lh_insula_thickness\n" + lines)
    values = read_feature_tables([tmp_path / "table.csv"], ["01", "02", "03"], None, Wanted()).values
    assert values["lh_insula_thickness"].to_dict() == expected


def test_a_list_of_scans_names_their_people(tmp_path):
    (tmp_path / "list.txt").write_text("sub-02_ses-1_T1w\nsub-07_run-3\n")
    assert list(read_people_list(tmp_path / "list.txt")) == ["02", "07"]


@pytest.mark.parametrize("name", ["P02_1", "02_ses-1", "S07_T1"])
def test_a_visits_number_is_not_a_persons(name):
    assert match([name], ["01"], "table") == {}
