"""One person's `_prediction.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import RESEARCH_ONLY
from bids_asd.storage.files import write_json

_DETAILS = ("rule", "outside_training_range", "excluded", "explained_by")


@dataclass(frozen=True)
class PredictionWriter:
    """Writes each person's prediction from one model.

    `model` is what the predictions call it, `groups` names its "case" and its "control", and `card` describes it.
    `beats_chance` is whether it was shown to, in training.
    """

    outputs: Outputs
    model: str
    groups: Mapping[str, str]
    card: Mapping[str, str]
    beats_chance: bool

    def write(self, person: str, row: Mapping[str, Any]) -> dict[str, Any]:
        """Write a person's `_prediction.json`, and return its content for their report.

        `row` is their row of the prediction table. For someone who was left out, it has only the reason, under
        `excluded`.
        """
        predicted = row.get("predicted", math.nan)
        decided = not math.isnan(predicted)
        role = "case" if predicted else "control"
        content = {
            "participant_id": person,
            "score": row.get("score"),
            "predicted": int(predicted) if decided else None,
            "label": self.groups[role] if decided else None,
            "calibrated": decided,
            "groups": dict(self.groups),
            "model": self.model,
            "model_auc": self.card["Cross-validated AUC"],
            "model_beats_chance": self.beats_chance,
            **{name: row[name] for name in _DETAILS if name in row},
            "notice": RESEARCH_ONLY,
        }
        write_json(self.outputs.prediction(person), content)
        return content
