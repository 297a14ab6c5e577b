"""Each person's measures, over all of their trials."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bids_asd.eyetrack.measures.tables import area_names, descriptions, measure_person, measure_trials
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.arrays import Array

# The measures that a flag can name as if they were columns.
WHOLE_PERSON = ("tracked_share", "on_stimulus_share", "precision", "calibration_error", "offset")


def people_measures(gaze: PeopleGaze, traces: Sequence[Trace], offsets: Array, removed: bool) -> pd.DataFrame:
    """The rows of measures.tsv, in the order of the people of `gaze`, whose recordings are these `traces`.

    `offsets` and `removed` are as in `measure_trials`.
    """
    trials = measure_trials(traces, gaze.shown, offsets, removed)
    person_of_trial = gaze.person_of_recording[gaze.points.trials.recording]
    bounds = np.searchsorted(person_of_trial, np.arange(gaze.n_people + 1))
    names = area_names(gaze.shown.areas.values())
    rows = [
        measure_person({name: column[start:stop] for name, column in trials.items()}, names)
        for start, stop in pairwise(bounds)
    ]
    return pd.DataFrame(rows, columns=list(descriptions(names)))
