"""Each person's LIME map, prediction and report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.explanation import LIME_COLUMNS, by_region
from bids_asd.smri.report.participant import ParticipantPages
from bids_asd.storage.derivatives import write_table
from bids_asd.storage.predictions import PredictionWriter


def personal_files(
    writer: PredictionWriter,
    roster: Roster,
    brains: Brains,
    predictions: pd.DataFrame,
    lime: tuple[Array, Array, list[Feature]],
) -> dict[str, Callable[[], None]]:
    """A task for each person who has a scan, which writes their files.

    `lime` has the weights, the scope of the model behind each person's, and the features that they are for.
    """
    weights, explainer, features = lime
    maps = by_region(weights, features)
    pages, stems = ParticipantPages(brains, roster.people), brains.details["stem"].to_dict()
    regions, tasks = list(maps.index), dict[str, Callable[[], None]]()
    for (person, row), scope, own in zip(
        predictions.to_dict("index").items(), explainer, maps.to_numpy().T, strict=True
    ):
        row["explained_by"] = "the global model" if scope == GLOBAL else f"the local model of {scope}"
        tasks[person] = partial(_write_explained, writer, pages, person, stems[person], row, regions, own)
    for person in roster.exclusions.keys() & stems.keys():
        tasks[person] = partial(_write_excluded, writer, pages, person, roster.exclusions[person])
    return tasks


def _write_explained(
    writer: PredictionWriter,
    pages: ParticipantPages,
    person: str,
    stem: str,
    row: Mapping[str, Any],
    regions: list[tuple[str, str]],
    weights: Array,
) -> None:
    hemispheres, names = zip(*regions, strict=True)
    columns = {"hemisphere": hemispheres, "region": names, "weight": weights}
    path = writer.outputs.table(stem, "anat", "lime", "morph")
    write_table(path, columns, LIME_COLUMNS, {"ExplainedBy": row["explained_by"]})
    pages.write(
        writer.outputs.report(person), person, writer.write(person, row), dict(zip(regions, weights, strict=True))
    )


def _write_excluded(writer: PredictionWriter, pages: ParticipantPages, person: str, reason: str) -> None:
    pages.write(writer.outputs.report(person), person, writer.write(person, {"excluded": reason}))
