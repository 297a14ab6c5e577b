"""Each person's LIME map, prediction and report."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.explanation import LIME_COLUMNS, Explanations, by_region
from bids_asd.smri.report.participant import BrainPage, PersonalResults, brain_pages
from bids_asd.storage.derivatives import write_table
from bids_asd.storage.predictions import PredictionWriter


def personal_files(
    writer: PredictionWriter,
    roster: Roster,
    matrix: FeatureMatrix,
    predictions: pd.DataFrame,
    explanations: Explanations,
    deviations: pd.DataFrame | None,
) -> dict[str, Callable[[], None]]:
    """A task for each person who has a scan, which writes their files. The results are of the matrix's features."""
    pages = brain_pages(matrix, roster.people)
    maps = by_region(explanations.weights, matrix.features)
    regions = list(maps.index)
    rows = predictions.to_dict("index").items()
    tasks: dict[str, Callable[[], None]] = {}
    z_scores = [None] * len(rows) if deviations is None else list(deviations.to_numpy())
    results = zip(rows, explanations.scope, maps.to_numpy().T.tolist(), z_scores, strict=True)
    for (person, row), scope, weights, z in results:
        row["explained_by"] = "the global model" if scope == GLOBAL else f"the local model of {scope}"
        found = PersonalResults(dict(zip(regions, weights, strict=True)), matrix.features, z)
        tasks[person] = partial(_write_explained, writer, pages[person], row, found)
    for person, exclusion in roster.exclusions.items():
        if person in pages:
            tasks[person] = partial(_write_excluded, writer, pages[person], exclusion.reason)
    return tasks


def _write_explained(writer: PredictionWriter, page: BrainPage, row: Mapping[str, Any], found: PersonalResults) -> None:
    hemispheres, names = zip(*found.lime, strict=True)
    columns = {"hemisphere": hemispheres, "region": names, "weight": list(found.lime.values())}
    path = writer.outputs.table(page.stem, "anat", "lime", "morph")
    write_table(path, columns, LIME_COLUMNS, {"ExplainedBy": row["explained_by"]})
    page.write(writer.outputs.report(page.person), writer.write(page.person, row), found)


def _write_excluded(writer: PredictionWriter, page: BrainPage, reason: str) -> None:
    prediction = writer.write(page.person, {"excluded": reason})
    page.write(writer.outputs.report(page.person), prediction)
