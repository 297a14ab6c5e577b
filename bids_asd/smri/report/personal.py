"""Each person's LIME map, prediction and report."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.explanation import LIME_COLUMNS, Explanations, by_region
from bids_asd.smri.report.participant import BrainPage, Region, brain_pages
from bids_asd.storage.derivatives import write_table
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.study import Study


def personal_files(
    writer: PredictionWriter,
    study: Study[FeatureMatrix],
    predictions: pd.DataFrame,
    explanations: Explanations,
    features: Sequence[Feature],
) -> dict[str, Callable[[], None]]:
    """A task for each person who has a scan, which writes their files. The `explanations` are of these `features`."""
    pages = brain_pages(study.data, study.people)
    maps = by_region(explanations.weights, features)
    regions = list(maps.index)
    rows = predictions.to_dict("index").items()
    tasks: dict[str, Callable[[], None]] = {}
    for (person, row), scope, weights in zip(rows, explanations.scope, maps.to_numpy().T, strict=True):
        row["explained_by"] = "the global model" if scope == GLOBAL else f"the local model of {scope}"
        tasks[person] = partial(_write_explained, writer, pages[person], row, regions, weights)
    for person, exclusion in study.roster.exclusions.items():
        if person in pages:
            tasks[person] = partial(_write_excluded, writer, pages[person], exclusion.reason)
    return tasks


def _write_explained(
    writer: PredictionWriter, page: BrainPage, row: Mapping[str, Any], regions: list[Region], weights: Array
) -> None:
    hemispheres, names = zip(*regions, strict=True)
    columns = {"hemisphere": hemispheres, "region": names, "weight": weights}
    path = writer.outputs.table(page.stem, "anat", "lime", "morph")
    write_table(path, columns, LIME_COLUMNS, {"ExplainedBy": row["explained_by"]})
    prediction = writer.write(page.person, row)
    page.write(writer.outputs.report(page.person), prediction, dict(zip(regions, weights, strict=True)))


def _write_excluded(writer: PredictionWriter, page: BrainPage, reason: str) -> None:
    prediction = writer.write(page.person, {"excluded": reason})
    page.write(writer.outputs.report(page.person), prediction)
