"""Each person's LIME map, prediction and report."""

from collections.abc import Mapping

import pandas as pd

from bids_asd.arrays import Array
from bids_asd.dataset.analysis import Outputs
from bids_asd.dataset.derivatives import write_table
from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.summary import write_prediction
from bids_asd.progress import track
from bids_asd.smri.anatomy import Feature
from bids_asd.smri.brains import Brains
from bids_asd.smri.evaluation import GLOBAL
from bids_asd.smri.explanation import LIME_COLUMNS, by_region
from bids_asd.smri.participant_report import ParticipantPages


def write_people(
    outputs: Outputs,
    roster: Roster,
    brains: Brains,
    predictions: pd.DataFrame,
    lime: tuple[Array, Array, list[Feature]],
    groups: Mapping[str, str],
    model: str,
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
        prediction = write_prediction(outputs, person, row | {"explained_by": source}, groups, model)
        path = outputs.table(stems[person], "anat", "lime", "morph")
        write_table(path, {**names, "weight": columns[index]}, LIME_COLUMNS, {"ExplainedBy": source})
        pages.write(outputs.report(person), person, prediction, dict(zip(regions, columns[index], strict=True)))
    for person in roster.exclusions.keys() & stems.keys():
        prediction = write_prediction(outputs, person, {"excluded": roster.exclusions[person]}, groups, model)
        pages.write(outputs.report(person), person, prediction)
