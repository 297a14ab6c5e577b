"""Each person's LIME map, prediction and report."""

import pandas as pd

from bids_asd.arrays import Array
from bids_asd.dataset.derivatives import write_table
from bids_asd.dataset.predictions import PredictionWriter
from bids_asd.dataset.roster import Roster
from bids_asd.progress import track
from bids_asd.smri.anatomy import Feature
from bids_asd.smri.brains import Brains
from bids_asd.smri.evaluation import GLOBAL
from bids_asd.smri.explanation import LIME_COLUMNS, by_region
from bids_asd.smri.participant_report import ParticipantPages


def write_people(
    writer: PredictionWriter,
    roster: Roster,
    brains: Brains,
    predictions: pd.DataFrame,
    lime: tuple[Array, Array, list[Feature]],
) -> None:
    """`lime` has the weights, the scope of the model behind each person's, and the features that they are for."""
    weights, explainer, features = lime
    maps = by_region(weights, features)
    regions, columns = list(maps.index), maps.to_numpy().T
    names = {name: list(maps.index.get_level_values(name)) for name in maps.index.names}
    pages, stems = ParticipantPages(brains, roster.people), brains.details["stem"].to_dict()
    rows = predictions.to_dict("index")
    for index, (person, row) in enumerate(track(rows.items(), "Writing personal maps", len(rows))):
        source = "the global model" if explainer[index] == GLOBAL else f"the local model of {explainer[index]}"
        prediction = writer.write(person, row | {"explained_by": source})
        path = writer.outputs.table(stems[person], "anat", "lime", "morph")
        write_table(path, {**names, "weight": columns[index]}, LIME_COLUMNS, {"ExplainedBy": source})
        pages.write(writer.outputs.report(person), person, prediction, dict(zip(regions, columns[index], strict=True)))
    for person in roster.exclusions.keys() & stems.keys():
        prediction = writer.write(person, {"excluded": roster.exclusions[person]})
        pages.write(writer.outputs.report(person), person, prediction)
