"""eyetrack's work on gaze beside other libraries', timed in one run on the same processors."""

import gzip
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import config_context
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from benchmarks.alignment import read_cohort
from benchmarks.harness import row, timed
from bids_asd.demo.gaze import Viewers, record
from bids_asd.demo.video import Film
from bids_asd.eyetrack.gaze.recording import read_gaze
from bids_asd.eyetrack.gaze.screen import read_screen
from bids_asd.eyetrack.measures.points import SECONDS_PER_POINT
from bids_asd.eyetrack.viewers.density import KERNEL_DEGREES, LAPSE
from bids_asd.eyetrack.viewers.offsets import MAX_OFFSET_DEGREES, N_STEPS, STRIDE, offsets_from
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from tests.eyetrack.gaze import planted

N_FOLDS = 5
# The step in degrees by which a KernelDensity's gradient is taken, since it has none of its own.
NUDGE = 0.05


def _our_fold(gaze, is_test):
    """The held-out people's offsets, and the log density of their corrected gaze under the others'."""
    ((_, densities),) = gaze.crowd(~is_test * 1.0).without_own_part(np.full(gaze.n_people, -1))
    points = gaze.points[is_test[gaze.person]]
    offsets = offsets_from(densities, points, gaze.moments, gaze.n_people)
    return offsets[is_test], densities.log_density(gaze.moments.at(points), points.without_offsets(offsets).position)


@config_context(assume_finite=True, skip_parameter_validation=True)
def _plain_fold(gaze, is_test):
    """The same by a KernelDensity for each moment, in degrees."""
    size = gaze.points.trials.degrees[0]
    rows = pd.DataFrame({"person": gaze.person, "moment": gaze.moment, "seconds": gaze.points.seconds})
    degrees, is_held_out = gaze.points.position * size, is_test[gaze.person]
    crowd = rows[~is_held_out & gaze.points.is_on_picture]
    weights = crowd["seconds"] / crowd.groupby(["person", "moment"])["seconds"].transform("sum")
    models = {
        moment: KernelDensity(bandwidth=KERNEL_DEGREES, rtol=1e-3).fit(degrees[own], sample_weight=weights[own].values)
        for moment, own in crowd.groupby("moment").groups.items()
    }

    def log_density(by_moment, position):
        values = np.full(position.shape[:-1], np.nan)
        for moment, own in by_moment.items():
            if moment in models:
                values[own] = models[moment].score_samples(position[own].reshape(-1, 2)).reshape(values[own].shape)
        is_on_picture = ((position >= 0) & (position < size)).all(axis=-1)
        return np.log((1 - LAPSE) * np.exp(values) * size.prod() * is_on_picture + LAPSE)

    is_chosen = is_held_out & ((gaze.points.time / SECONDS_PER_POINT + 1e-3).astype(int) % STRIDE == 0)
    chosen = rows[is_chosen]
    by_moment, person = chosen.groupby("moment").indices, chosen["person"].to_numpy()
    offsets = np.zeros((gaze.n_people, 2))
    for _ in range(N_STEPS):
        nudged = (degrees[is_chosen] - offsets[person])[:, None] + NUDGE * np.array([[0, 0], [1, 0], [0, 1]])
        values = log_density(by_moment, nudged)
        shifts = pd.DataFrame((values[:, 1:] - values[:, :1]) / NUDGE * KERNEL_DEGREES**2).groupby(person).mean()
        offsets[shifts.index] -= shifts.to_numpy()
        offsets *= MAX_OFFSET_DEGREES / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), MAX_OFFSET_DEGREES)
    corrected = (degrees - offsets[gaze.person])[is_held_out]
    return offsets[is_test], log_density(rows[is_held_out].groupby("moment").indices, corrected)


def densities(bench):
    traces, shown = read_cohort(bench, bench.data / "preschool")
    gaze = PeopleGaze.of([[[trace]] for trace in traces], shown)
    if bench.is_quick:
        gaze = replace(gaze, points=gaze.points[gaze.points.played < 15])
    # A fold for each processor, so that the baseline keeps them all busy to the end.
    folds = [np.arange(gaze.n_people) % N_FOLDS == fold % N_FOLDS for fold in range(bench.n_cpus)]
    Parallel(bench.n_cpus)(delayed(_our_fold)(gaze, is_test) for is_test in folds)
    theirs, plain = timed(lambda: Parallel(bench.n_cpus)(delayed(_plain_fold)(gaze, is_test) for is_test in folds))
    with threadpool_limits(1):
        ours, fast = timed(lambda: [_our_fold(gaze, is_test) for is_test in folds], 2)
    (their_offsets, their_values), (our_offsets, our_values) = (
        map(np.concatenate, zip(*side, strict=True)) for side in (plain, fast)
    )
    gap = np.nanmedian(np.linalg.norm(their_offsets - our_offsets, axis=1))
    likeness = pd.Series(their_values).corr(pd.Series(our_values))
    agreement = f"offsets differ by a median of {gap:.2f} degrees; log densities correlate at {likeness:.3f}"
    yield row(f"Densities and offsets, {len(folds)} folds", theirs, ours, 20, agreement, gap < 0.2 and likeness > 0.98)


def fixations(bench):
    truth = planted.plant(1000, seconds=300)
    np.save(path := bench.folder / "gaze.npy", [np.round(truth.gaze.time * 1000), *truth.gaze.position])
    _, plain = bench.peer("pymovements", path)
    # A recording remembers what has been worked out from it, so each timing gets a new one.
    ours, (measured, _) = timed(lambda: planted.measure(replace(truth.gaze)), 3)
    counts = plain["count"], round(measured["fixation_count"][0]), len(truth.onset)
    amplitudes = plain["amplitude"], measured["saccade_amplitude"][0], truth.amplitude.mean()
    agreement = "{} and {} fixations of {}; saccades of {:.2f} and {:.2f} degrees, for {:.2f}".format(
        *counts, *amplitudes
    )
    agrees = np.allclose(counts, counts[2], rtol=0.03) and np.allclose(amplitudes, amplitudes[2], rtol=0.05)
    yield row("Fixations and measures, 5 min at 1,000 Hz", plain["seconds"], ours, 2, agreement, agrees)


def gaze_reading(bench):
    film, files = Film(n_clips=75), {}
    recording = record(film, Viewers(frequency=1000), False, np.random.default_rng(0))
    metadata = {
        "SamplingFrequency": 1000,
        "StartTime": 0,
        "Columns": ["timestamp", "x_coordinate", "y_coordinate", "pupil_size"],
    }
    for index, eye in enumerate(recording.eyes):
        table = pd.DataFrame(
            {"t": np.arange(len(eye)) + 10**6, "x": eye[:, 0] * 1920, "y": eye[:, 1] * 1080, "p": 3000 + eye[:, 0] * 99}
        )
        files[path := bench.folder / f"eye{index}.tsv.gz"] = metadata
        path.write_bytes(
            gzip.compress(table.to_csv(sep="\t", header=False, index=False, na_rep="n/a", float_format="%.1f").encode())
        )
    screen = read_screen({"ScreenResolution": [1920, 1080], "ScreenOrigin": ["top", "left"]}, {}, path)
    theirs, tables = timed(lambda: [pd.read_csv(path, sep="\t", header=None) for path in files], 7)
    ours, gaze = timed(partial(read_gaze, files, screen, np.zeros(1)), 7)
    agrees = np.allclose(
        gaze.position[0], pd.concat([table[1] for table in tables], axis=1).mean(axis=1), equal_nan=True
    )
    yield row(
        "Reading 5 min of both eyes at 1,000 Hz, against `read_csv`", theirs, ours, 1 / 1.5, "same positions", agrees
    )


PARTS = {part.__name__: part for part in (densities, fixations, gaze_reading)}
