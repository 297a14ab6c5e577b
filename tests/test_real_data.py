"""Public data, which stay outside the project. They check the apps; nothing is tuned to them."""

import gzip
import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from bids_asd.dataset.layout import Dataset, suffix_of
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.validator import validate
from bids_asd.eyetrack.gaze.recording import read_gaze
from bids_asd.eyetrack.gaze.screen import read_screen
from bids_asd.eyetrack.stimulus.detectors import Detectors, detection_image
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.eyetrack.stimulus.video import frames
from bids_asd.eyetrack.stimulus.weights import locate
from bids_asd.runtime.settings import Settings
from bids_asd.smri.features.likeness import look_alikes
from tests.support import QUICK, call, exclusions_of, predictions_of, run, summary_of, tsv

pytestmark = pytest.mark.real_data


@pytest.fixture(scope="module")
def abide1(real_data, tmp_path_factory):
    output = tmp_path_factory.mktemp("abide1")
    tables = sorted(real_data.glob("abide1/derivatives/tables/*"))
    run(
        "bids-asd-smri",
        real_data / "abide1",
        output,
        "group",
        "--features-table",
        *tables,
        "--scope",
        "global",
        repeats=None,
    )
    return output


def test_abide1_and_its_model_on_the_same_people_under_another_freesurfer(real_data, abide1, tmp_path):
    summary = summary_of(abide1)
    assert (summary["n"], len(exclusions_of(abide1)), summary["n_features"]) == (1027, 85, 241)
    assert 0.64 < summary["auc"] < 0.7 and summary["repeats"] == 5
    assert validate(abide1, abide1 / "work").status == "The dataset is valid BIDS."
    predictions = predictions_of(abide1)
    z = tsv(abide1 / "group/deviations.tsv", 0)[predictions["is_case"] == 0]
    for _, own in z.groupby(predictions["site"]):
        assert abs(own.mean(axis=None)) < 0.1 and abs(own.to_numpy().std() - 1) < 0.1

    assert call("smri", real_data / "abide-stats", tmp_path, "group", "--model", abide1) == 0
    ids = tsv(real_data / "abide-stats/participants.tsv", 0)["abide_id"]
    shared = ids.index[ids.isin(predictions.index.str.removeprefix("sub-").astype(int))]
    assert len(shared) == 485 and shared.isin(list(exclusions_of(tmp_path))).mean() >= 0.9
    measures = tsv(abide1 / "group/measures.tsv", 0).iloc[:, :241].to_numpy()
    assert len(dict(look_alikes(measures[::2], measures[1::2]))) <= 0.02 * 513


def test_abide_stats(real_data, tmp_path):
    assert call("smri", real_data / "abide-stats", tmp_path, "group", *QUICK) == 0
    summary = summary_of(tmp_path)
    assert (summary["n"], summary["n_features"]) == (500, 309) and 0.56 < summary["auc"] < 0.73
    assert summary["confounds"] == ["scan_quality"] and summary["auc_adjusted"] < summary["auc"]


def test_destrieux_statistics_and_a_phenotype_file(real_data, tmp_path):
    options = ("--parcellation", "destrieux", "--where", "site=YALE", "--confounds", "fiq")
    assert call("smri", real_data / "abide-stats", tmp_path, "group", *options, *QUICK) == 0
    summary = summary_of(tmp_path)
    assert (summary["n"], summary["n_features"], summary["confounds"]) == (54, 592 + 37, ["scan_quality", "fiq"])


@pytest.mark.parametrize(("name", "n_features"), [("destrieux", 148), ("glasser", 360)])
def test_finer_tables(real_data, tmp_path, name, n_features):
    options = ("--where", "site=NYU", "--features-table", *real_data.glob(f"abide1/derivatives/finer-tables/*{name}*"))
    assert call("smri", real_data / "abide1", tmp_path, "group", *options, *QUICK) == 0
    assert summary_of(tmp_path)["n"] > 170 and summary_of(tmp_path)["n_features"] == n_features


def test_abide1_tells_age(real_data, tmp_path):
    tables = sorted(real_data.glob("abide1/derivatives/tables/*"))
    options = ("--features-table", *tables, "--target", "AGE_AT_SCAN", "--where", "SITE_ID=NYU,USM,UM_1,PITT")
    assert call("smri", real_data / "abide1", tmp_path, "group", *options) == 0
    assert summary_of(tmp_path)["n"] > 400 and 0.6 < summary_of(tmp_path)["r"] < 0.85


def test_the_first_authors_table_gives_544_features(real_data, tmp_path):
    folder = real_data / "abide2-544"
    files = ("--participants-file", *folder.glob("ABIDEII*.csv"), "--features-table", *folder.glob("raw*.csv"))
    assert call("smri", folder, tmp_path, "group", *files, *QUICK) == 0
    summary = summary_of(tmp_path)
    assert (summary["n"], summary["n_features"]) == (336, 544) and summary["auc"] < 0.72
    assert {"DX_GROUP", "SRS_TOTAL_T"} <= set(summary["ignored_columns"])


def test_office(real_data, tmp_path):
    run(
        "bids-asd-eyetrack",
        real_data / "office",
        tmp_path,
        "group",
        env={"BIDS_ASD_DETECTORS": str(real_data / "detectors")},
    )
    summary = summary_of(tmp_path)
    assert (summary["n"], summary["n_case"], len(exclusions_of(tmp_path))) == (103, 33, 0)
    assert 0.55 < summary["auc"] < 0.8 and summary["baselines"]["time_on_faces"] == pytest.approx(0.68, abs=0.04)
    assert len(list(tmp_path.glob("sub-*/beh/*fixmap_beh.tsv"))) == 103
    assert len(list(tmp_path.glob("sub-*/beh/*votes_beh.tsv"))) == len(predictions_of(tmp_path))
    assert validate(tmp_path, tmp_path / "work").status == "The dataset is valid BIDS."

    ours = tsv(tmp_path / "sub-001/beh/sub-001_task-movie_desc-measures_beh.tsv")
    assert ours[["saccade_duration", "offset"]].isna().all(axis=None) and 0.2 < ours["fixation_duration"][0] < 1
    measures = tsv(tmp_path / "group/measures.tsv", 0)
    assert (measures["time_on_eyes"] < measures["time_on_faces"]).all() and measures["offset"].median() < 1


def test_preschool(real_data, tmp_path):
    run("bids-asd-eyetrack", real_data / "preschool", tmp_path, "group", "--no-stimuli", repeats=None)
    summary = summary_of(tmp_path)
    assert (summary["n"], summary["n_case"], summary["n_excluded"]) == (145, 111, 0) and summary["repeats"] == 5
    # Only the autistic children have an age, which must not give the diagnosis away.
    assert 0.75 < summary["auc"] < 0.9 and summary["baselines"]["demographics"] == 0.5


@pytest.mark.parametrize(
    ("person", "parcellation", "stats", "version"),
    [
        ("sub-bert6", "dk", "aparc", "6.0.0"),
        ("sub-bert7", "dk", "aparc", "7.2.0"),
        ("sub-bert7", "dkt", "aparc.DKTatlas", "7.2.0"),
    ],
)
def test_features_agree_with_freesurfers_own_statistics(real_data, tmp_path, person, parcellation, stats, version):
    (tmp_path / "bids").mkdir()
    options = (
        "--fs-subjects-dir",
        real_data / "freesurfer",
        "--participant-label",
        person,
        "--parcellation",
        parcellation,
    )
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant", *options) == 0
    path = tmp_path / f"out/{person}/anat/{person}_desc-{parcellation}_morph.tsv"
    ours = tsv(path, ["hemisphere", "measure", "region"]).sort_index()
    for side in ("lh", "rh"):
        theirs = pd.read_csv(
            real_data / f"freesurfer/{person}/stats/{side}.{stats}.stats",
            sep=r"\s+",
            comment="#",
            header=None,
            index_col=0,
        ).sort_index()
        assert list(ours.loc[side, "area"].index) == list(theirs.index)
        np.testing.assert_allclose(ours.loc[side, "area"]["sum"] / ours.loc[side, "area"]["mean"], theirs[1], rtol=1e-8)
        np.testing.assert_allclose(ours.loc[side, "area"]["sum"], theirs[2], atol=0.51)
        np.testing.assert_allclose(ours.loc[side, "volume"]["sum"], theirs[3], atol=0.51)
        np.testing.assert_allclose(ours.loc[side, "thickness"]["mean"], theirs[4], atol=0.00051)
    sidecar = json.loads(path.with_suffix(".json").read_text())
    assert sidecar["RegionalValues"][-4:] == theirs.loc["insula", [2, 3, 4, 6]].tolist()
    assert sidecar["VolumeMethod"] == "th3" and 1.4e6 < sidecar["IntracranialVolume"] < 1.8e6
    assert (sidecar["FreeSurferVersion"], len(sidecar["SubcorticalVolumes"]), len(sidecar["EulerNumber"])) == (
        version,
        37,
        2,
    )


def test_faces_and_people_agree_with_the_reference(real_data):
    detectors = Detectors(locate(["face", "people"], real_data / "detectors"))
    boxes = tsv(real_data / "office-reference/faces_insightface.tsv")
    bodies = np.load(real_data / "office-reference/bodyparts_densepose.npz")["parts"]
    found, confirmed, overlaps = [], [], []
    for index, decoded in enumerate(frames(real_data / "office/stimuli/office.mp4")):
        if index % 15:
            continue
        frame = decoded.pixels()
        faces = detectors.faces(detection_image(frame))
        centres = (faces[:, :2] + faces[:, 2:4] / 2) * [720, 480]
        theirs = boxes[boxes["frame"] == index][["x1", "y1", "x2", "y2"]].to_numpy()
        inside = ((theirs[:, None, :2] < centres) & (centres < theirs[:, None, 2:])).all(axis=2)
        found, confirmed = [*found, *inside.any(axis=1)], [*confirmed, *inside.any(axis=0)]
        people = cv2.resize(detectors.people(detection_image(frame)), (720, 480)) > 0.5
        overlaps.append((people & (bodies[index] > 0)).sum() / max((people | (bodies[index] > 0)).sum(), 1))
    assert np.mean(found) > 0.9 and np.mean(confirmed) > 0.8 and np.mean(overlaps) > 0.68


@pytest.mark.parametrize(
    ("name", "n_frames", "seconds"), [("book.mkv", 109, 3.63), ("walk.mkv", 89, 2.97), ("thanks.mkv", 51, 1.7)]
)
def test_reads_a_real_clip(real_data, name, n_frames, seconds):
    timeline, _ = scan(real_data / "clips" / name)
    assert (timeline.n_frames, timeline.edges[0], len(timeline.cuts)) == (n_frames, 0, 0)
    assert timeline.edges[-1] == pytest.approx(seconds, abs=0.02)


@pytest.mark.parametrize(
    ("table", "n_case", "n_control"),
    [
        ("abide1_nimh/phenotype.tsv", 539, 573),
        ("ds000212/participants.tsv", 14, 25),
        ("ds002522/participants.tsv", 24, 24),
    ],
)
def test_reads_a_real_participants_table(real_data, table, n_case, n_control):
    people = read_participants(
        Settings(real_data, real_data, "group", participants_file=real_data / "participants" / table)
    ).people
    assert people["is_case"].value_counts().to_dict() == {1: n_case, 0: n_control}
    assert set(people["sex"]) == {"male", "female"} and people["age"].between(5, 70).all()


def gaze_in(root, label):
    dataset = Dataset(Settings(root, root, "participant"))
    paths = dataset.find([label], ["physio", "eyetrack"], [".tsv.gz"], ["eyetrack"])
    files = {path: dataset.metadata(path, suffix_of(path)) for path in paths}
    return read_gaze(files, read_screen(dataset.metadata(paths[0], "events"), files[paths[0]], paths[0]))


RADIANS = [960 - np.tan(0.242778) * 0.6 * 1920 / 0.53, 540 - np.tan(0.109418) * 0.6 * 1080 / 0.3]


@pytest.mark.parametrize(
    ("name", "label", "seconds", "period", "first"),
    [
        ("mnebids_eyelink", "01", 60, 0.002, [988.9, 524.15]),
        ("mnebids_eyelink", "02", 1, 0.001, RADIANS),
        ("eyetracking_eeg_ds007338", "EP10", 5, 0.1, [85.09, 81.89]),
        ("ds004158_draft_2023", "01", 436, 0.001, [952.7, 568.3]),
    ],
)
def test_reads_a_real_recording(real_data, name, label, seconds, period, first):
    gaze = gaze_in(real_data / "gaze-files" / name, label)
    assert gaze.time[-1] == pytest.approx(seconds, abs=0.6) and gaze.period == pytest.approx(period)
    assert gaze.position[:, 0] == pytest.approx(first, abs=0.01)
    if "draft" in name:
        assert np.isnan(gaze.position[0]).sum() == 5726


@pytest.mark.parametrize("name", ["eyetracking_binocular", "eyetracking_fmri", "ds004158_metadata/v2.0.6"])
def test_reads_real_sidecars_with_samples_of_our_own(real_data, tmp_path, name):
    root = shutil.copytree(real_data / "gaze-files" / name, tmp_path / "bids", copy_function=shutil.copyfile)
    for path in [root, *root.rglob("*")]:
        path.chmod(0o755)
    for sidecar in root.glob("sub-*/**/*_physio.json"):
        rows = "".join(f"{9199339 + i}\t{900 + i}\t500\t1000\n" for i in range(50))
        sidecar.with_suffix(".tsv.gz").write_bytes(gzip.compress(rows.encode()))
    gaze = gaze_in(root, "01")
    assert gaze.position[:, -1].tolist() == [949, 500] and gaze.time[-1] == pytest.approx(0.049)


@pytest.mark.parametrize(
    "name",
    ["mnebids_eyelink", "eyetracking_eeg_ds007338", "eyetracking_binocular", "eyetracking_fmri", "ds004158_draft_2023"],
)
def test_refuses_a_real_dataset_that_names_no_stimulus(real_data, tmp_path, capsys, name):
    assert call("eyetrack", real_data / "gaze-files" / name, tmp_path, "participant") == 66
    assert "not known what was shown" in capsys.readouterr().err
