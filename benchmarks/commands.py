"""Whole commands on a tiny study and on the real cohorts: time, peak memory, and the processors kept busy."""

from collections import defaultdict

from benchmarks.harness import ONCE, row
from benchmarks.reviewing import traits_import
from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_brains, add_gaze, write_study
from bids_asd.demo.video import Film

ONE_PERSON = "--participant-label", "001"
FROM_PYTHON = """
import sys, bids_asd
app, root, output = sys.argv[1:]
options = {"skip_features": ["face", "people"]} if app == "eyetrack" else {}
result = bids_asd.run(app, root, output, "group", **options)
print(result.summary.auc, len(result.predictions))
"""
OPENING = """
import sys, bids_asd
results = bids_asd.load_results(sys.argv[1])
model = bids_asd.load_model(sys.argv[1] + "/group/model")
print(len(results.measures), len(results.effects), model.card)
"""


def steps(bench, app, root, label, options, *named):
    """Each step is a name, the output folder (emptied unless it was the last step's), the level, and more arguments."""
    last = None
    for name, folder, level, *more in named:
        output = bench.folder / f"timed-{folder}" if folder == last else bench.fresh(f"timed-{folder}")
        yield bench.command(f"bids-asd-{app}", root, output, level, *options, *more).row(f"{app}, {label}: {name}")
        last = folder


def opening(bench, label, folder):
    usage = bench.command("python", "-c", OPENING, bench.folder / f"timed-{folder}")
    return usage.row(f"{label}: load_results and load_model")


def tiny(bench):
    yield bench.command("bids-asd-smri", "--help").row("--help")
    root = bench.fresh("tiny")
    people = write_study(root, 10, 10, n_sites=1)
    add_brains(root, people, vertices_per_region=3900)
    add_gaze(root, people, Film(n_clips=3), Viewers())
    for app, options in (("smri", ()), ("eyetrack", ("--skip-features", "face", "people"))):
        named = ("participant, one person", "one", "participant", *ONE_PERSON), ("group", app, "group")
        yield from steps(bench, app, root, "20 people", options, *named)
        usage = bench.command("python", "-c", FROM_PYTHON, app, root, bench.fresh("from-python"))
        yield usage.row(f"{app}, 20 people: bids_asd.run")
    outputs = bench.folder / "timed-smri", bench.folder / "timed-eyetrack"
    yield bench.command("bids-asd", "compare", *outputs, "--output-dir", bench.fresh("compared")).row("compare")


def demo(bench):
    yield bench.command("bids-asd", "demo", bench.fresh("demo")).row("demo")


def real_smri(bench):
    abide = bench.data / "abide1", "ABIDE I", bench.abide_with_aseg
    yield from steps(bench, "smri", *abide, ("group", "abide", "group"), ("rerun", "abide", "group"))
    yield opening(bench, "smri, ABIDE I", "abide")
    yield from steps(bench, "smri", *abide, ("--target", "age", "group", "--target", "AGE_AT_SCAN"))
    yield from steps(
        bench, "smri", bench.data / "abide-stats", "500 people's statistics", (), ("group", "one", "group")
    )


def real_eyetrack(bench):
    named = [
        ("participant, everybody", "one", "participant"),
        ("group", "office", "group"),
        ("rerun", "office", "group"),
        ("adding --permutations 2", "office", "group", "--permutations", 2),
    ]
    yield from steps(bench, "eyetrack", bench.data / "office", "sitcom", bench.detectors, *named)
    yield from steps(
        bench, "eyetrack", bench.data / "preschool", "cartoon", ["--no-stimuli"], ("group", "one", "group")
    )
    root, usage = traits_import(bench)
    yield usage.row("import-gaze, 127 people's fixations on 100 photographs")
    yield from steps(
        bench, "eyetrack", root, "photographs", bench.detectors, ("--target", "aq", "group", "--target", "aq")
    )


def two_cores(bench):
    """One repetition on each number of processors."""
    runs = [
        ("smri", "ABIDE I", bench.data / "abide1", bench.abide_with_aseg),
        ("eyetrack", "106 people, 54 s at 1080p", bench.viewers(), bench.detectors),
    ]
    for app, label, root, options in runs:
        times, predictions = [], set()
        for n_cpus in (1, 2):
            output = bench.fresh("timed-one")
            times.append(bench.seconds(f"bids-asd-{app}", root, output, "group", *ONCE, *options, "--n-cpus", n_cpus))
            predictions.add((output / "group/predictions.tsv").read_bytes())
        yield row(f"{app}, {label}: one processor and two", *times, None, "same predictions", len(predictions) == 1)


def one_participant(bench):
    roots = {n: bench.folder / f"dataset-{n}" for n in (10, 1100)}
    for n, root in roots.items():
        if not root.exists():
            people = write_study(root, n // 2, n // 2)
            add_brains(root, people, vertices_per_region=5)
            add_gaze(root, people, Film((128, 72), 1, 2), Viewers(frequency=60))
    times, tables = defaultdict(list), {}
    for app in ("smri", "eyetrack"):
        # In turn, so that a drift in the machine's speed falls on both.
        for n in 5 * list(roots):
            arguments = roots[n], bench.fresh("one"), "participant", "--participant-label", "005"
            times[app, n].append(bench.seconds(f"bids-asd-{app}", *arguments))
            tables[app, n] = sorted(path.name for path in bench.folder.glob("one/sub-*/*/*.tsv"))
        agrees = bool(tables[app, 10]) and tables[app, 10] == tables[app, 1100]
        yield row(
            f"One {app} participant of 1,100, against one of 10",
            min(times[app, 10]),
            min(times[app, 1100]),
            1 / 1.2,
            "same files",
            agrees,
        )


PARTS = {part.__name__: part for part in (tiny, demo, real_smri, real_eyetrack, two_cores, one_participant)}
