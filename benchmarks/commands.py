"""Whole commands: time, peak memory, and the processors kept busy on average."""

from dataclasses import replace
from functools import partial

from benchmarks.harness import ONCE, PAPER_FILM
from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_brains, add_gaze, write_study
from bids_asd.demo.video import Film


def _steps(bench, app, root, label, options, steps):
    """Each step is a name, the output folder (emptied unless it was the last step's), and more arguments."""
    last = None
    for name, folder, level, *more in steps:
        output = bench.folder / f"timed-{folder}" if folder == last else bench.fresh(f"timed-{folder}")
        yield bench.command(f"bids-asd-{app}", root, output, level, *ONCE, *options, *more).row(
            f"{app}, {label}: {name}"
        )
        last = folder


def tiny(bench):
    yield bench.command("bids-asd-smri", "--help").row("--help")
    yield bench.command("bids-asd", "demo", bench.fresh("demo")).row("demo")
    root = bench.fresh("tiny")
    people = write_study(root, 10, 10, n_sites=1)
    add_brains(root, people, vertices_per_region=3900)
    add_gaze(root, people, Film(n_clips=3), Viewers())
    common = [
        ("participant, one person", "one", "participant", "--participant-label", "001"),
        ("group", "tiny", "group"),
    ]
    yield from _steps(bench, "smri", root, "20 people", (), common)
    yield from _steps(bench, "eyetrack", root, "20 people, 12 s", ("--skip-features", "face", "people"), common)


def real_smri(bench):
    steps = [
        ("group", "abide", "group"),
        ("rerun", "abide", "group"),
        ("adding --permutations 10", "abide", "group", "--permutations", 10),
    ]
    yield from _steps(bench, "smri", bench.data / "abide1", "ABIDE I", bench.abide, steps)


def real_eyetrack(bench):
    steps = [
        ("participant, everybody", "one", "participant"),
        ("group", "office", "group"),
        ("rerun", "office", "group"),
        ("adding --permutations 4", "office", "group", "--permutations", 4),
        ("then --feature-selection genetic", "office", "group", "--feature-selection", "genetic"),
    ]
    yield from _steps(bench, "eyetrack", bench.data / "office", "office", bench.detectors, steps)


def _train_and_apply(bench, app, label, study, new_study):
    yield from _steps(bench, app, study[0], label, study[1], [("group", "usual", "group")])
    model = ("--model", bench.folder / "timed-usual/group/model")
    steps = [
        ("--model, as many new people", "new", "group"),
        ("--model, one person", "new", "participant", "--participant-label", "001"),
    ]
    yield from _steps(bench, app, new_study[0], label, (*new_study[1], *model), steps)


def usual_smri(bench):
    yield from _train_and_apply(
        bench, "smri", "664 x 544, 12 sites", bench.brain_table(664), bench.brain_table(664, seed=1)
    )


def usual_eyetrack(bench):
    studies = [(bench.viewers(seed=seed), bench.detectors) for seed in (0, 1)]
    yield from _train_and_apply(bench, "eyetrack", "106 people, 54 s at 1080p", *studies)


def all_selectors(bench):
    root, table = bench.brain_table(50, n_sites=1)
    yield from _steps(
        bench, "smri", root, "50 x 544", table, [("--selectors all", "all", "group", "--selectors", "all")]
    )


def many_brains(bench):
    root, table = bench.brain_table(6640)
    yield from _steps(bench, "smri", root, "6,640 x 544, 12 sites", table, [("group", "large", "group")])


def two_cores(bench):
    """The best of two runs on each number of processors, taken in turn."""
    runs = [
        ("smri", "ABIDE I", bench.data / "abide1", bench.abide),
        ("smri", "664 x 544, 12 sites", *bench.brain_table(664)),
        ("eyetrack", "office", bench.data / "office", bench.detectors),
        ("eyetrack", "106 people, 54 s at 1080p", bench.viewers(), bench.detectors),
    ]
    for app, label, root, options in runs:
        times, predictions = {1: [], 2: []}, set()
        for n_cpus in (1, 2, 1, 2):
            output = bench.fresh("timed-one")
            times[n_cpus].append(
                bench.seconds(f"bids-asd-{app}", root, output, "group", *ONCE, *options, "--n-cpus", n_cpus)
            )
            predictions.add((output / "group/predictions.tsv").read_bytes())
        one, two = min(times[1]), min(times[2])
        agreement = "same predictions" if len(predictions) == 1 else "**the predictions differ**"
        yield f"{app}, {label}", f"{one:.3g} s", f"{two:.3g} s", f"{one / two:.2g}x", agreement


def _viewing(label, bench, **study):
    yield from _steps(bench, "eyetrack", bench.viewers(**study), label, bench.detectors, [("group", "large", "group")])


SMALLER = replace(PAPER_FILM, size=(640, 360))
PARTS = {
    part.__name__: part
    for part in (tiny, real_smri, real_eyetrack, usual_smri, usual_eyetrack, all_selectors, many_brains, two_cores)
} | {
    "short_video": partial(_viewing, "106 people, 54 s at 360p", film=SMALLER),
    "long_video": partial(_viewing, "106 people, 9 min at 360p", film=replace(SMALLER, n_clips=90)),
    "many_viewers": partial(_viewing, "1,060 people, 54 s at 360p", film=SMALLER, scale=10),
}
