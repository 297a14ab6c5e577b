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
    """Writes the predictions of one model, which `card` describes."""

    outputs: Outputs
    model: str
    groups: Mapping[str, str]
    card: Mapping[str, str]

    def write(self, person: str, row: Mapping[str, Any]) -> dict[str, Any]:
        """`row` is the person's in the prediction table, or has only an `excluded` reason."""
        predicted, fold = row.get("predicted", math.nan), row.get("fold", math.nan)
        decided = not math.isnan(predicted)
        content = {
            "participant_id": person,
            "score": row.get("score"),
            "predicted": int(predicted) if decided else None,
            "label": self.groups["case" if predicted else "control"] if decided else None,
            "calibrated": decided,
            "groups": dict(self.groups),
            "model": self.model if math.isnan(fold) else f"{self.model} of fold {fold}, trained on other people",
            "model_auc": self.card["Cross-validated AUC"],
            **{name: row[name] for name in _DETAILS if name in row},
            "notice": RESEARCH_ONLY,
        }
        write_json(self.outputs.prediction(person), content)
        return content
