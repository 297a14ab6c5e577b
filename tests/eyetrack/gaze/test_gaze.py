"""Gaze files as trackers and converters write them. The truth: 0.5 s at one point, 0.2 s lost, 0.3 s at another."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bids_asd.eyetrack.gaze import clock
from bids_asd.eyetrack.gaze.samples import read_samples
from tests.support import SCREEN, as_text, call, colourful, fixations, one_viewer, write_gif, write_json

MS = np.arange(100) * 10
LOST = (MS >= 500) & (MS < 700)
# A little jitter inside each cell, as a real eye has.
X = np.where(MS < 500, 101.0, 561.0) + np.tile([-0.25, 0.25], 50)
Y = np.where(MS < 500, 61.0, 301.0)
TRUTH = ({(0, 30, 50): 0.5, (0, 150, 280): 0.3}, 0.8)
DRAFT = {
    "Columns": None,
    "PhysioType": None,
    "StartTime": None,
    "timestamp": None,
    "x_coordinate": None,
    "y_coordinate": None,
}


def samples(time=MS, x=X, y=Y, lost="n/a", **options):
    return as_text(time, np.where(LOST, lost, x.astype(str)), np.where(LOST, lost, y.astype(str)), **options)


def units(unit, **more):
    return {"x_coordinate": {"Units": unit}, "y_coordinate": {"Units": unit}, **more}


def angle(pixels):
    return np.arctan(pixels * 0.0005 / 0.5)


CLEAN = samples()
CENTRE = {"ScreenOrigin": ["center", "center"]}
CASES = {
    "clean": {"samples": CLEAN},
    "seconds": {"samples": samples(MS / 1000), "tracker": {"timestamp": {"Units": "s"}}},
    "undeclared seconds": {"samples": samples(MS / 1000 + 1.7e9), "tracker": {"timestamp": None}},
    "undeclared milliseconds of the device": {"samples": samples(MS + 9764662.0), "tracker": {"timestamp": None}},
    "microseconds since 1970": {
        "samples": samples(MS * 1000 + 1_700_000_000_000_000),
        "tracker": {"timestamp": {"Units": "µs"}},
    },
    "milliseconds declared as seconds": {"samples": CLEAN, "tracker": {"timestamp": {"Units": "s"}}},
    "StartTime on the device's clock": {"samples": samples(MS + 9199339), "tracker": {"StartTime": 9199339}},
    "StartTime in a list": {"samples": samples(MS + 9199339), "tracker": {"StartTime": [9199339]}},
    "onsets on the device's clock": {
        "samples": samples(MS + 9199000),
        "tracker": {"StartTime": 9199000},
        "events": "onset\tduration\tstim_file\n9199\t1\tpicture.png\n",
    },
    "no StartTime": {"samples": CLEAN, "tracker": {"StartTime": None}},
    "tracker started first": {
        "samples": as_text(range(-450, 0, 10), [5] * 45, [7] * 45) + CLEAN,
        "tracker": {"StartTime": -0.45},
    },
    "a pause in place of lost rows": {"samples": as_text(MS[~LOST], X[~LOST], Y[~LOST])},
    "a pause that shifts the grid": {"samples": as_text((MS - 3 * (MS > 500))[~LOST], X[~LOST], Y[~LOST])},
    "each timestamp twice": {"samples": samples(MS // 20 * 20)},
    "a row repeated": {"samples": CLEAN.splitlines(True)[0] + CLEAN},
    "two rows swapped": {"samples": "".join(np.array(CLEAN.splitlines(True))[[0, 2, 1, *range(3, 100)]])},
    "no timestamps": {
        "samples": "".join(line.split("\t", 1)[1] for line in CLEAN.splitlines(True)),
        "tracker": {"Columns": ["x", "y"], "PhysioType": None},
    },
    "timestamp named last, written first": {
        "samples": CLEAN,
        "tracker": {"Columns": ["x_coordinate", "y_coordinate", "timestamp"]},
    },
    "timestamp last": {
        "samples": as_text(X[~LOST], Y[~LOST], MS[~LOST]),
        "tracker": {"Columns": ["x_coordinate", "y_coordinate", "timestamp"]},
    },
    **{
        f"lost as {word!r}": {"samples": samples(lost=word)}
        for word in ("", ".", "   .", "NaN", "-1.0", "0", "-32768", "1e8", "-100", "-999")
    },
    "byte-order mark": {"samples": "\ufeff" + CLEAN},
    "CRLF and an empty line": {"samples": CLEAN.replace("\n", "\r\n") + "\r\n"},
    "header line": {"samples": "timestamp\tx_coordinate\ty_coordinate\n" + CLEAN},
    "trailing tabs": {"samples": CLEAN.replace("\n", "\t\n")},
    "commas": {"samples": samples(separator=",")},
    "semicolons with decimal commas": {"samples": samples(separator=";").replace(".", ",")},
    "not compressed": {"samples": CLEAN, "name": "beh/sub-01_task-t_recording-eye1_physio.tsv"},
    "not compressed, but named so": {"samples": CLEAN.encode()},
    "no PhysioType or coordinate system": {
        "samples": CLEAN,
        "tracker": {"PhysioType": None, "SampleCoordinateSystem": None},
    },
    "a stray word in the name": {"samples": CLEAN, "name": "func/sub-01_task-t_eyetrack_recording-eye1_physio.tsv.gz"},
    "draft form": {
        "samples": "eye_timestamp\teye1_x_coordinate\teye1_y_coordinate\n" + samples(MS + 9764662.0, lost="-1.0"),
        "name": "beh/sub-01_task-t_eyetrack.tsv.gz",
        "tracker": DRAFT
        | SCREEN
        | {"ScreenOrigin": None, "EnvironmentCoordinates": "top-left", "SampleCoordinateUnit": "pixel"},
        "screen": dict.fromkeys(SCREEN),
    },
    "draft form with flags for the second eye": {
        "samples": "eye_timestamp\teye1_x_coordinate\teye1_y_coordinate\teye2_x_coordinate\teye2_y_coordinate\n"
        + samples(lost="   .").replace("\n", "\tI..\t\n"),
        "name": "beh/sub-01_task-t_eyetrack.tsv",
        "tracker": DRAFT,
    },
    "arbitrary units that are pixels": {"samples": CLEAN, "tracker": units("a.u.")},
    "normalised": {"samples": samples(x=X / 700, y=Y / 400), "tracker": units("normalized")},
    "millimetres": {"samples": samples(x=X / 2, y=Y / 2), "tracker": units("mm")},
    "centimetres, and a screen in them": {
        "samples": samples(x=X / 20, y=Y / 20),
        "tracker": units("cm"),
        "screen": {"ScreenSize": [35, 20]},
    },
    "pixels that are not square": {
        "samples": samples(x=X / 2, y=Y),
        "tracker": units("mm"),
        "screen": {"ScreenSize": [0.35, 0.4]},
    },
    "radians": {"samples": samples(x=angle(X - 350), y=angle(Y - 200)), "tracker": units("rad")},
    "degrees, and a distance in cm": {
        "samples": samples(x=np.degrees(angle(X - 350)), y=np.degrees(angle(Y - 200))),
        "tracker": units("deg"),
        "screen": {"ScreenDistance": 50},
    },
    "origin bottom left": {"samples": samples(y=400 - Y), "screen": {"ScreenOrigin": ["bottom", "left"]}},
    "origin right, top": {"samples": samples(x=700 - X), "screen": {"ScreenOrigin": ["right", "top"]}},
    "origin centre, y up": {
        "samples": samples(x=X - 350, y=200 - Y),
        "screen": CENTRE,
        "options": ("--gaze-y-axis", "up"),
    },
    "origin centre, y down, lost as 0": {
        "samples": samples(x=X - 350, y=Y - 200, lost="0"),
        "screen": CENTRE,
        "options": ("--gaze-y-axis", "down"),
    },
    "origin as a nested list": {
        "samples": CLEAN,
        "screen": {"ScreenOrigin": None, "EnvironmentCoordinates": [["0,0", "top-left"]]},
    },
    "resolution as the last pixel": {"samples": CLEAN, "screen": {"ScreenResolution": [699, 399]}},
    "events with a mark, a trailing tab and a sound": {
        "samples": CLEAN,
        "events": "\ufeffonset\tduration\tstim_file\t\n0\t1\tstimuli/picture.png\n0\t1\tbeep.wav\n2\t0\tn/a\n\n",
    },
    "lost in x alone": {"samples": as_text(MS, np.where(LOST, 32767, X), Y)},
    "one eye at Tobii Studio's code for lost": {
        "samples": "timestamp\teye1_x\teye1_y\teye2_x\teye2_y\n"
        + as_text(
            MS,
            np.where(LOST, -700, X),
            np.where(LOST, -400, Y),
            np.where(MS > 200, -700, X),
            np.where(MS > 200, -400, Y),
        )
    },
    "events with decimal commas and thousands points": {
        "samples": samples(x=X * 2, y=Y * 2),
        "tracker": {"StartTime": 0.25},
        "screen": {"ScreenResolution": [1400, 800]},
        "events": "onset\tduration\tstim_file\tstim_left\tstim_top\tstim_width\tstim_height\n"
        "0,25\t1\tpicture.png\t0\t0\t1.400\t800\n",
    },
    "events repeated": {"samples": CLEAN, "events": "onset,duration,stim_file\n0,1,picture.png\n0,1,picture.png\n"},
}


@pytest.mark.parametrize("name", CASES)
def test_reads_a_recording_as_written(tmp_path, name):
    case = dict(CASES[name])
    options = case.pop("options", ())
    assert fixations(one_viewer(tmp_path / "bids", **case), *options) == TRUTH


REFUSED = {
    "truncated gzip": ({"samples": gzip.compress(CLEAN.encode())[:-30]}, "truncated"),
    "placeholder": ({"samples": ""}, "no samples"),
    "words for numbers": ({"samples": CLEAN.replace("61.0", "left", 1)}, "'left' in row 1"),
    "fewer columns than named": (
        {"samples": CLEAN, "tracker": {"Columns": ["timestamp", "x_coordinate", "y_coordinate", "p"]}},
        "Correct Columns",
    ),
    "no column names": ({"samples": CLEAN, "tracker": {"Columns": None}}, "Add Columns"),
    "timestamps that fit no unit": ({"samples": samples(MS * 7), "tracker": {"timestamp": None}}, "SamplingFrequency"),
    "clock reset": ({"samples": samples(MS + 60_000) + CLEAN}, "jump back"),
    "events that miss the recording": (
        {"samples": CLEAN, "events": "onset\tduration\tstim_file\n1785\t1\tpicture.png\n"},
        "Correct the onsets",
    ),
    "device StartTime beside fMRI": (
        {
            "samples": samples(MS + 9199339),
            "tracker": {"StartTime": 9199339},
            "name": "func/sub-01_task-t_physio.tsv.gz",
        },
        "tracker's own timestamp",
    ),
    "centre with no direction": ({"samples": CLEAN, "screen": CENTRE}, "--gaze-y-axis"),
    "absurd resolution": ({"samples": CLEAN, "screen": {"ScreenResolution": [1e200, 400]}}, "ScreenResolution"),
    "no origin": ({"samples": CLEAN, "screen": {"ScreenOrigin": None}}, "ScreenOrigin"),
    "no resolution": ({"samples": CLEAN, "screen": {"ScreenResolution": "n/a"}}, "ScreenResolution"),
    "wrong origin": ({"samples": samples(x=X - 700)}, "on the screen"),
    "small numbers with no unit": ({"samples": samples(x=X / 20, y=Y / 20), "tracker": units("a.u.")}, "Units"),
    "fractions called pixels": ({"samples": samples(x=X / 700, y=Y / 400)}, "said to be pixels"),
    "angles with no distance": (
        {"samples": CLEAN, "tracker": units("deg"), "screen": {"ScreenDistance": None}},
        "ScreenDistance",
    ),
    "eye in head": ({"samples": CLEAN, "tracker": {"SampleCoordinateSystem": "eye-in-head"}}, "gaze-on-screen"),
    "unknown placement": ({"samples": CLEAN, "screen": {"ScreenResolution": [800, 600]}}, "--stimulus-placement"),
    "still with no duration": (
        {"samples": CLEAN, "events": "onset\tduration\tstim_file\n0\tn/a\tpicture.png\n"},
        "no duration",
    ),
    "a width that may be a thousand times larger": (
        {
            "samples": CLEAN,
            "events": "onset\tduration\tstim_file\tstim_left\tstim_top\tstim_width\tstim_height\n"
            "0\t1\tpicture.png\t0\t0\t1.400\t800\n",
        },
        "no thousands separators",
    ),
    "all gaze beside the stimulus": (
        {
            "samples": CLEAN,
            "events": "onset\tduration\tstim_file\tstim_left\tstim_top\tstim_width\tstim_height\n"
            "0\t1\tpicture.png\t200\t100\t70\t40\n",
        },
        "sub-01_task-t: none of its 0.8 s of gaze is on the stimulus",
    ),
    "all gaze lost": ({"samples": as_text(MS, [-700] * 100, [-400] * 100)}, "sub-01_task-t: no gaze was tracked"),
    "no stim_file": ({"samples": CLEAN, "events": "onset\tduration\t\n\n"}, "stim_file"),
    "absent stimulus": (
        {"samples": CLEAN, "events": "onset\tduration\tstim_file\n0\t1\tother.mp4\n"},
        "other.mp4 does not exist",
    ),
    "stimulus above the folder": (
        {"samples": CLEAN, "events": "onset\tduration\tstim_file\n0\t1\t../picture.png\n"},
        "points outside",
    ),
    "stimulus by absolute path": (
        {"samples": CLEAN, "events": "onset\tduration\tstim_file\n0\t1\t/picture.png\n"},
        "points outside",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_an_ambiguous_recording(tmp_path, capsys, name):
    case, message = REFUSED[name]
    assert call("eyetrack", one_viewer(tmp_path / "bids", **case), tmp_path / "out", "participant") in (65, 66)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("*fixmap*"))


@pytest.mark.parametrize("offset", [0, 3], ids=["same clock", "samples in between"])
def test_reads_two_eyes_as_their_mean_or_the_one_that_is_left(tmp_path, offset):
    first = as_text(MS, np.where(MS < 500, X - 20, np.nan), Y)
    root = one_viewer(tmp_path / "bids", first, tracker={"RecordedEye": "Right"})
    second = as_text(MS + offset, np.where(MS < 500, X + 20, X), np.where(LOST, np.nan, Y)).splitlines(True)
    text = "".join(second + ([] if offset == 0 else ["1003\tn/a\tn/a\n"]))
    (root / "sub-01/beh/sub-01_task-t_recording-eye2_physio.tsv.gz").write_bytes(gzip.compress(text.encode()))
    write_json(
        root / "sub-01/beh/sub-01_task-t_recording-eye2_physio.json",
        {"RecordedEye": "Left", "StartTime": offset / 1000},
    )
    assert fixations(root) == TRUTH


def test_reads_past_a_pulse_recording_and_a_task_with_no_stimulus(tmp_path):
    root = one_viewer(tmp_path / "bids", CLEAN)
    for name, sidecar in (("task-t_recording-pulse", {"PhysioType": "generic"}), ("task-rest_recording-eye1", {})):
        (root / f"sub-01/beh/sub-01_{name}_physio.tsv.gz").write_bytes(gzip.compress(b"1\n"))
        write_json(root / f"sub-01/beh/sub-01_{name}_physio.json", sidecar)
    assert fixations(root) == TRUTH


def test_reads_the_lowest_sidecar_over_an_inherited_one(tmp_path):
    root = one_viewer(tmp_path / "bids", CLEAN, tracker={"StartTime": 5})
    (root / "sub-01/beh/sub-01_task-t_physio.json").write_text('\ufeff{"StartTime": 0, "SamplingFrequency": null}')
    assert fixations(root) == TRUTH


def test_drops_gaze_off_the_stimulus_and_never_clamps_it(tmp_path):
    root = one_viewer(tmp_path / "bids", as_text(MS, np.where(MS < 600, 101, 700.5), Y * 0 + 61))
    assert fixations(root) == ({(0, 30, 50): 0.6}, 1.0)


@pytest.mark.parametrize(
    ("placement", "box"),
    [
        ("fit", (0, 200, 1400, 800)),
        ("stretch", (0, 0, 1400, 1200)),
        ("native", (350, 400, 700, 400)),
        (None, (30, 50, 350, 800)),
    ],
)
def test_a_known_point_lands_in_its_cell_for_each_placement(tmp_path, placement, box):
    text = samples(x=box[0] + X * box[2] / 700, y=box[1] + Y * box[3] / 400)
    columns = ["onset", "duration", "stim_file", "stim_left", "stim_top", "stim_width", "stim_height"]
    events = None if placement else as_text(*zip(columns, (0, 1, "picture.png", *box), strict=True))
    root = one_viewer(tmp_path / "bids", text, screen={"ScreenResolution": [1400, 1200]}, events=events)
    assert fixations(root, "--stimulus-placement", placement or "fit") == TRUTH


def test_a_known_point_follows_the_removal_of_a_black_border(tmp_path):
    root = one_viewer(tmp_path / "bids", samples(x=X + 40, y=Y + 90), screen={"ScreenResolution": [800, 520]})
    Image.fromarray(np.pad(colourful(700, 400), ((90, 30), (40, 60), (0, 0)))).save(root / "stimuli/picture.png")
    assert fixations(root) == TRUTH


def test_a_known_point_lands_in_its_frame_at_a_variable_frame_rate(tmp_path):
    root = one_viewer(tmp_path / "bids", samples(MS + 5), events="onset\tduration\tstim_file\n0.1\tn/a\tfilm.gif\n")
    write_gif(root / "stimuli/film.gif", [colourful(70, 40, seed) for seed in range(5)], [30, 270, 400, 100, 100])
    cells = {
        (0, 30, 50): 0.03,
        (1, 30, 50): 0.27,
        (2, 30, 50): 0.1,
        (2, 150, 280): 0.1,
        (3, 150, 280): 0.1,
        (4, 150, 280): 0.1,
    }
    assert fixations(root, "--stimulus-placement", "stretch") == (cells, 0.7)


def test_reads_an_annexed_stimulus(tmp_path):
    root = one_viewer(tmp_path / "bids", CLEAN)
    content = root / ".git/annex/objects/xx/MD5E-s1--0.png"
    content.parent.mkdir(parents=True)
    (root / "stimuli/picture.png").rename(content)
    (root / "stimuli/picture.png").symlink_to("../.git/annex/objects/xx/MD5E-s1--0.png")
    assert fixations(root) == TRUTH


@pytest.mark.parametrize(
    ("link", "target", "message"),
    [
        ("stimuli/picture.png", "../elsewhere.png", "points outside"),
        ("stimuli/picture.png", "../.git/annex/objects/absent.png", "datalad get"),
        ("sub-01/beh/sub-01_task-t_recording-eye1_physio.tsv.gz", "absent", "datalad get"),
    ],
)
def test_refuses_a_link_that_dangles_or_leaves_the_stimuli(tmp_path, capsys, link, target, message):
    root = one_viewer(tmp_path / "bids", CLEAN)
    (root / link).rename(root / "elsewhere.png")
    (root / link).symlink_to(target)
    assert call("eyetrack", root, tmp_path / "out", "participant") in (65, 66)
    assert message in capsys.readouterr().err


def test_keeps_entities_as_they_are_spelt(tmp_path):
    root = one_viewer(
        tmp_path / "bids", CLEAN, name="ses-a/func/sub-01_ses-a_task-t_run-02_recording-eye1_physio.tsv.gz"
    )
    assert fixations(root, "--participant_label", "sub-01", "--session_label", "ses-a") == TRUTH
    assert (tmp_path / "out/sub-01/ses-a/beh/sub-01_ses-a_task-t_run-02_desc-fixmap_beh.tsv").exists()


def test_recomputes_after_a_changed_input_and_keeps_the_result_after_a_failed_one(tmp_path):
    root = one_viewer(tmp_path / "bids", samples(x=X + 2))
    assert fixations(root) != TRUTH
    assert fixations(one_viewer(root, CLEAN)) == TRUTH
    (table,) = (tmp_path / "out").rglob("*fixmap*.tsv")
    before = table.read_bytes()
    assert call("eyetrack", one_viewer(root, b"\x1f\x8b broken"), tmp_path / "out", "participant") == 65
    assert table.read_bytes() == before


@pytest.mark.parametrize(("separator", "decimal"), [("\t", "."), (";", ",")])
def test_a_long_recording_may_have_its_first_text_near_the_end(tmp_path, separator, decimal):
    n = 600_000
    x = np.arange(n) % 700 + 0.5
    text = as_text(np.arange(n), [*x[:-2], "I..", x[-1]], np.full(n, 7.25), separator=separator)
    (path := tmp_path / "gaze.tsv").write_text(text.replace(".5", f"{decimal}5").replace(".25", f"{decimal}25"))
    _, ((across, down),), _ = read_samples(path, {"Columns": ["timestamp", "x_coordinate", "y_coordinate"]})
    np.testing.assert_array_equal(across, [*x[:-2], np.nan, x[-1]])
    assert (down == 7.25).all()


CLOCKS = {
    "steady": lambda true, rng: true,
    "jittering": lambda true, rng: np.sort(true + rng.normal(0, 0.012, len(true))),
    "late by chance": lambda true, rng: np.maximum.accumulate(true + rng.exponential(0.01, len(true))),
    "in bursts": lambda true, rng: np.ceil(true / 0.1 + 1e-9) * 0.1 + true % 0.1 / 1000,
    "in the ticks of Windows": lambda true, rng: true // 0.015625 * 0.015625,
}


@pytest.mark.parametrize("kind", CLOCKS)
@given(
    seed=st.integers(0, 10**6), frequency=st.sampled_from([60, 120, 300, 1200]), drops=st.booleans(), told=st.booleans()
)
def test_an_irregular_clock_costs_no_time_and_hides_no_dropped_rows(kind, seed, frequency, drops, told):
    rng, true = np.random.default_rng(seed), np.arange(12 * frequency) / frequency
    true = true[true % 4 < 3.6] if drops else true
    metadata = {"SamplingFrequency": frequency, "timestamp": {"Units": "ms" if told else "n/a"}}
    stamps = CLOCKS[kind](true, rng)
    times, period, unit = clock.sample_times(1000 * stamps, len(true), metadata, Path())
    assert unit == 1e-3 and np.abs(times - true).max() <= np.ptp(stamps - true) + 2 / frequency
    assert clock.durations(times, period).sum() == pytest.approx(len(true) / frequency, rel=0.02)


@pytest.mark.parametrize("mean_step", [10, 14, 30])
def test_a_tracker_that_delivers_at_random_and_marks_nothing_lost_is_fully_tracked(tmp_path, mean_step):
    stamps = np.cumsum(np.random.default_rng(0).gamma(2, mean_step / 2, 200))
    assert fixations(one_viewer(tmp_path / "bids", as_text(stamps, [101] * 200, [61] * 200)))[1] == 1
