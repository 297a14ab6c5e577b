"""Whole commands at the usual size and at ten times that, with one repetition."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd

from benchmarks.commands import ONE_PERSON, opening, steps
from benchmarks.harness import ONCE, PAPER_FILM, timed
from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import TASK, add_gaze, write_study
from bids_asd.demo.video import Film
from bids_asd.smri.features.likeness import look_alikes

SECONDS_PER_PHOTOGRAPH = 2


def _train_and_apply(bench, app, label, study, new_study):
    """Each study is its folder and its options. The model is applied to the new study, which is of the usual size."""
    yield from steps(bench, app, study[0], label, (*study[1], *ONCE), ("group", "large", "group"))
    yield opening(bench, f"{app}, {label}", "large")
    output = bench.folder / "timed-large"
    yield bench.command("bids-asd", "compare", output, output, "--output-dir", bench.fresh("compared")).row(
        f"{app}, {label}: compare"
    )
    model = "--model", output
    named = ("--model, new people", "new", "group"), ("then --model, one person", "new", "participant", *ONE_PERSON)
    yield from steps(bench, app, new_study[0], label, (*new_study[1], *model), *named)


def many_brains(bench):
    for n_people in (1000, 10_000):
        study = bench.brain_table(n_people)
        root, table = bench.brain_table(1000, seed=1)
        yield from _train_and_apply(bench, "smri", f"{n_people:,} x 544", study, (root, (*table, "--same-sites")))
        values = pd.read_csv(study[1][1], sep="\t", index_col=0).to_numpy()
        yield (
            f"smri, {n_people:,} x 544: the search for look-alikes alone",
            f"{timed(partial(look_alikes, values))[0]:.2f} s",
        )


def many_viewers(bench):
    film = replace(PAPER_FILM, size=(640, 360))
    new_study = bench.viewers(film, 145 / 106, seed=1), bench.detectors
    for n_people in (145, 1450):
        study = bench.viewers(film, n_people / 106), bench.detectors
        yield from _train_and_apply(bench, "eyetrack", f"{n_people:,} people, 54 s at 360p", study, new_study)


def _photographs(bench, n_images):
    """A study of 106 people who see the same pictures, of 800 x 600 pixels. Their gaze has nothing to do with those."""
    root = bench.folder / f"photographs-{n_images}"
    events = root / f"task-{TASK}_events.tsv"
    if (root / "code").exists():
        return root
    people = write_study(root, 76, 30, n_sites=1)
    (root / "stimuli").mkdir(exist_ok=True)
    (unused := root / "stimuli/split0.mp4").touch()
    add_gaze(root, people, Film(n_clips=n_images, clip_seconds=SECONDS_PER_PHOTOGRAPH), Viewers(frequency=60))
    unused.unlink()
    rng = np.random.default_rng(0)
    names = [f"picture{number}.jpg" for number in range(n_images)]
    for name in names:
        cv2.imwrite(
            root / "stimuli" / name, cv2.resize(rng.integers(255, size=(30, 40, 3), dtype=np.uint8), (800, 600))
        )
    onsets = SECONDS_PER_PHOTOGRAPH * np.arange(n_images)
    trials = pd.read_csv(events, sep="\t").loc[[0] * n_images]
    trials.assign(onset=onsets, duration=SECONDS_PER_PHOTOGRAPH, stim_file=names).to_csv(events, sep="\t", index=False)
    (root / "code").mkdir()
    return root


def many_photographs(bench):
    for n_images in (100, 1000):
        root, label = _photographs(bench, n_images), f"106 people, {n_images:,} photographs"
        yield from steps(bench, "eyetrack", root, label, (*bench.detectors, *ONCE), ("group", "large", "group"))


PARTS = {part.__name__: part for part in (many_brains, many_viewers, many_photographs)}
