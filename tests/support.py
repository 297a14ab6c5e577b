"""Running the commands, and small inputs with known answers."""

import gzip
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from bids_asd.cli import main
from bids_asd.demo.study import add_feature_table, write_study
from bids_asd.demo.video import Film
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.diagnosis import Diagnosis
from bids_asd.evaluation.quantity import Quantity

PROJECT = Path(__file__).parent.parent
FILM = Film((320, 180), n_clips=3, clip_seconds=3, frame_rate=15)
DIAGNOSIS = Diagnosis({"case": "ASD", "control": "TD"})
NO_DETECTORS = ("--skip-features", "face", "people")
QUICK = ("--scope", "global", "--classifiers", "lr", "--folds", 2)
# The commands of the interpreter that runs the tests, whether or not its environment is activated.
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def call(app, *arguments):
    """The command's entry point in this process, which saves seconds of imports. Returns the exit code.

    It repeats the cross-validation only if the arguments ask for that.
    """
    try:
        return getattr(main, app)(["--repeats", "1", *map(str, arguments), "--n-cpus", "1", "--skip-bids-validation"])
    except SystemExit as stop:
        return stop.code


def call_tools(*arguments):
    """Like `call`, for the `bids-asd` command."""
    try:
        return main.tools(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code


def start(*command, env=None, repeats=1, **options):
    """A command in a new process. Like `call`, an app cross-validates once, or with `repeats=None` as by default."""
    if repeats and command[0] in ("bids-asd-smri", "bids-asd-eyetrack"):
        command = (command[0], "--repeats", repeats, *command[1:])
    environment = {**os.environ, "PATH": PATH, **(env or {})}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment, **pipes, **options)


def like_a_terminal():
    os.setsid()
    # A shell's background job would hand down an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def run(*command, expect=0, **options):
    """An installed command in a new process. Returns what it printed."""
    process = start(*command, **options)
    output = process.communicate(timeout=900)[0]
    assert process.returncode == expect, output
    assert "Traceback" not in output, output
    return output


def tsv(path, index=None):
    return pd.read_csv(path, sep="\t", index_col=index, keep_default_na=False, na_values=["n/a"])


def summary_of(output, group="group"):
    return json.loads((output / group / "summary.json").read_text())


def predictions_of(output, group="group"):
    return tsv(output / group / "predictions.tsv", "participant_id")


def exclusions_of(output, group="group"):
    return tsv(output / group / "exclusions.tsv", "participant_id")["reason"].to_dict()


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cohort_of(is_case, site=None, family=None):
    n = len(is_case)
    site = np.full(n, "") if site is None else np.asarray(site, dtype=str)
    family = np.arange(n) if family is None else np.asarray(family)
    return Cohort(DIAGNOSIS, np.asarray(is_case, dtype=bool), site, family, np.arange(n))


def quantity_cohort(target, site=None, family=None):
    return replace(cohort_of(target, site, family), target=Quantity("score"), truth=np.asarray(target, dtype=float))


def assert_at_chance(areas, chance=0.5):
    assert abs(np.mean(areas) - chance) < 3 * np.std(areas, ddof=1) / np.sqrt(len(areas)), np.mean(areas)


def table_study(root, n_per_group=15, n_sites=1, effect=2.5, seed=0):
    """A study with 24 features in a table, most of them planted. Returns the table's path."""
    path = add_feature_table(root, write_study(root, n_per_group, n_per_group, n_sites, seed), effect, seed)
    tsv(path, 0).filter(regex="lh_superiortemporal|rh_fusiform|lh_insula").to_csv(path, sep="\t")
    return path


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_program(path, text, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)


def colourful(width, height, seed=0):
    return np.random.default_rng(seed).integers(80, 255, (height, width, 3), dtype=np.uint8)


def write_gif(path, frames, milliseconds):
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=milliseconds)


SCREEN = {
    "ScreenResolution": [700, 400],
    "ScreenOrigin": ["top", "left"],
    "ScreenSize": [0.35, 0.2],
    "ScreenDistance": 0.5,
}
TRACKER = {
    "PhysioType": "eyetrack",
    "SamplingFrequency": 100,
    "StartTime": 0,
    "Columns": ["timestamp", "x_coordinate", "y_coordinate"],
    "SampleCoordinateSystem": "gaze-on-screen",
    "timestamp": {"Units": "ms"},
    "x_coordinate": {"Units": "pixel"},
    "y_coordinate": {"Units": "pixel"},
}


def as_text(*columns, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def one_viewer(
    root, samples, tracker=(), screen=(), events=None, name="beh/sub-01_task-t_recording-eye1_physio.tsv.gz"
):
    """One person who sees a 700 x 400 image for a second, so that a grid cell is two pixels wide.

    `samples` is the file's text or its bytes. A None in `tracker` or `screen` removes that field.
    """

    def changed(fields, changes):
        return {key: value for key, value in (fields | dict(changes)).items() if value is not None}

    write_json(root / "dataset_description.json", {"Name": "one viewer", "BIDSVersion": "1.11.0"})
    write_json(root / "task-t_events.json", {"StimulusPresentation": changed(SCREEN, screen)})
    write_json(root / f"task-t_{name.split('.')[0].rsplit('_', 1)[1]}.json", changed(TRACKER, tracker))
    (root / "task-t_events.tsv").write_text(events or "onset\tduration\tstim_file\n0\t1\tpicture.png\n")
    (root / "stimuli").mkdir(exist_ok=True)
    Image.fromarray(colourful(700, 400)).save(root / "stimuli" / "picture.png", compress_level=0)
    path = root / "sub-01" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(samples, str):
        samples = gzip.compress(samples.encode()) if name.endswith(".gz") else samples.encode()
    path.write_bytes(samples)
    return root


def fixations(root, *options):
    """Runs the participant level. Returns {(frame, row, col): seconds}, and the seconds tracked."""
    output = root.with_name("out")
    assert call("eyetrack", root, output, "participant", *options) == 0
    (path,) = output.rglob("*_desc-fixmap_beh.tsv")
    cells = {(row.frame, row.row, row.col): round(row.duration, 4) for row in tsv(path).itertuples()}
    return cells, round(json.loads(path.with_suffix(".json").read_text())["TrackedSeconds"], 4)
