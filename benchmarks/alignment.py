"""How often a planted flip or a wrong clock is found in one recording among sound ones."""

from dataclasses import replace

import numpy as np

from bids_asd.dataset.layout import Dataset
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.viewers.alignment import misaligned
from bids_asd.eyetrack.viewers.source import GazeSource
from bids_asd.runtime.parallel import Workers

ONE_IN = 15
FAULTS = {
    "flipped": lambda trace: replace(trace, position=trace.position * np.float32([1, -1]) + np.float32([0, 1])),
    "2 s late": lambda trace: replace(trace, time=trace.time + 2),
}


def read_cohort(bench, root):
    settings = EyetrackSettings(root, bench.fresh("alignment"), "group", no_stimuli=True, skip_alignment_check=True)
    dataset = Dataset(settings)
    source = GazeSource(settings, dataset, [], None, Workers(bench.n_cpus))
    data = source.read({label: f"sub-{label}" for label in dataset.subjects}).data
    return data.traces_of(data.runs), data.shown


def alignment(bench):
    """Every recording is spoilt once, along with one in `ONE_IN` of the others."""
    yield "Cohort", "Recordings", "Flagged as they are", *FAULTS
    cohorts = {"office": bench.data / "office", "preschool": bench.data / "preschool", "synthetic": bench.viewers()}
    for name, root in cohorts.items():
        traces, shown = read_cohort(bench, root)
        found = dict.fromkeys(FAULTS, 0)
        for fault, spoil in FAULTS.items():
            for first in range(ONE_IN):
                spoilt = set(range(first, len(traces), ONE_IN))
                people = [[[spoil(trace) if number in spoilt else trace]] for number, trace in enumerate(traces)]
                found[fault] += len(spoilt & set(misaligned(people, shown, None)))
        yield name, len(traces), len(misaligned([[[trace]] for trace in traces], shown, None)), *found.values()
