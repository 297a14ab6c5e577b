"""Each person's votes, prediction and report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.eyetrack.measures.runs import Run
from bids_asd.eyetrack.measures.source import Study
from bids_asd.eyetrack.model.gaze_features import Viewing
from bids_asd.eyetrack.report.participant import write_page
from bids_asd.runtime.arrays import Array
from bids_asd.storage.derivatives import write_table
from bids_asd.storage.predictions import PredictionWriter

_COLUMNS = {
    "stim_file": "The stimulus",
    "frame_group": "Frame group, from 0",
    "first_frame": "Its first frame, from 0",
    "last_frame": "Its last frame",
    "stim_time": "Its start, in seconds into the stimulus",
    "gaze_seconds": "This person's gaze on it",
    "case_score": "Mean log density of that gaze under the case model; 0 is gaze spread evenly",
    "control_score": "The same under the control model",
    "vote": "1 for the case model, 0 for the control model, n/a with no gaze",
}


def _votes(viewing: Viewing, at_points: Array, rows: Array, run: Run) -> dict[str, Array]:
    group, seconds, firsts = viewing.points.group[rows], viewing.points.seconds[rows], viewing.first_groups
    shown = [
        (one, first) for one, first in zip(viewing.stimuli, firsts, strict=False) if one.name in run.sidecar["Stimuli"]
    ]
    groups = np.concatenate([first + np.arange(one.n_groups) for one, first in shown])
    spans = np.vstack([one.spans for one, _ in shown])
    total = np.bincount(group, seconds, firsts[-1])[groups]
    case, control = (
        np.bincount(group, seconds * column, firsts[-1])[groups] / np.where(total > 0, total, np.nan)
        for column in at_points[rows].T
    )
    return {
        "stim_file": np.repeat([one.name for one, _ in shown], [one.n_groups for one, _ in shown]),
        "frame_group": np.concatenate([np.arange(one.n_groups) for one, _ in shown]),
        "first_frame": spans[:, 0],
        "last_frame": spans[:, 1] - 1,
        "stim_time": np.concatenate([one.timeline.edges[one.spans[:, 0]] for one, _ in shown]).round(4),
        "gaze_seconds": total.round(4),
        "case_score": case.round(5),
        "control_score": control.round(5),
        "vote": np.where(total > 0, case > control, np.nan),
    }


def _write_person(
    writer: PredictionWriter,
    study: Study,
    person: str,
    row: Mapping[str, Any],
    votes_in: Mapping[str, Callable[[], dict[str, Array]]],
) -> None:
    runs, votes = study.runs[person], {stem: count() for stem, count in votes_in.items()}
    for run in runs if votes else ():
        path = writer.outputs.table(run.stem, "beh", "votes", "beh")
        write_table(path, votes[run.stem], _COLUMNS, {"TaskName": run.sidecar["TaskName"]})
    page, prediction = writer.outputs.report(person), writer.write(person, row)
    write_page(page, person, runs, study.timelines, study.settings.min_valid, prediction, votes)


def personal_files(
    writer: PredictionWriter, study: Study, predictions: pd.DataFrame, scored: tuple[Viewing | None, Array]
) -> dict[str, Callable[[], None]]:
    """A task for each person who has gaze, which writes their files."""
    viewing, at_points = scored
    write = partial(_write_person, writer, study)
    tasks: dict[str, Callable[[], None]] = {}
    if viewing is not None:
        order = np.argsort(viewing.points.run, kind="stable")
        counts = np.bincount(viewing.points.run, minlength=len(viewing.person_of_run))
        points_of_run = iter(np.split(order, np.cumsum(counts)))
        for person, row in predictions.to_dict("index").items():
            runs = study.runs[person]
            votes = {run.stem: partial(_votes, viewing, at_points, next(points_of_run), run) for run in runs}
            tasks[person] = partial(write, person, row, votes)
    for person in study.roster.exclusions.keys() & study.runs.keys():
        tasks[person] = partial(write, person, {"excluded": study.roster.exclusions[person]}, {})
    return tasks
