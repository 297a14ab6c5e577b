"""One person's `_prediction.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import RESEARCH_ONLY
from bids_asd.storage.files import write_json
from bids_asd.storage.models import SavedModel

# How a `rule` starts if its score only ranks people who were measured alike.
UNCALIBRATED = "uncalibrated"
_DETAILS = ("rule", "outside_training_range", "excluded", "explained_by")


@dataclass(frozen=True)
class PredictionWriter:
    """Writes each person's prediction from one model.

    `model` is what the predictions call it, and the rest is as in its `SavedModel`.
    """

    outputs: Outputs
    model: str
    groups: Mapping[str, str]
    target: str | None
    card: Mapping[str, str]
    beats_chance: bool

    @classmethod
    def of(cls, outputs: Outputs, model: str, saved: SavedModel[Any]) -> "PredictionWriter":
        """The writer for a `saved` model. It holds none of the model itself, since it is sent to the workers."""
        return cls(outputs, model, saved.groups, saved.target, saved.card, saved.beats_chance)

    def write(self, person: str, row: Mapping[str, Any]) -> dict[str, Any]:
        """Write a person's `_prediction.json`, and return its content for their report.

        `row` is their row of the prediction table. For someone who was left out, it has only the reason, under
        `excluded`.
        """
        content = {
            "participant_id": person,
            "score": row.get("score"),
            **(self._number(row) if self.target else self._label(row)),
            "model": self.model,
            "model_beats_chance": self.beats_chance,
            **{name: row[name] for name in _DETAILS if name in row},
            "notice": RESEARCH_ONLY,
        }
        write_json(self.outputs.prediction(person), content)
        return content

    def _label(self, row: Mapping[str, Any]) -> dict[str, Any]:
        predicted = row.get("predicted", math.nan)
        decided = not math.isnan(predicted)
        return {
            "predicted": int(predicted) if decided else None,
            "label": self.groups["case" if predicted else "control"] if decided else None,
            "calibrated": decided,
            "groups": dict(self.groups),
            "model_auc": self.card["Cross-validated AUC"],
        }

    def _number(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "relative_score": row.get("relative_score"),
            "target_column": self.target,
            "calibrated": "score" in row and not row.get("rule", "").startswith(UNCALIBRATED),
            "model_r": self.card["Cross-validated r"],
            "model_mae": self.card["Mean absolute error"],
        }
