"""How an eyetrack model is spelt in `model.json`, and how one of format 1 is upgraded."""

from dataclasses import replace

import numpy as np

from bids_asd.eyetrack.model.attention import AttentionModel
from bids_asd.eyetrack.model.regression import GazeRegression, MeasureRule
from bids_asd.eyetrack.model.rule import Rule
from bids_asd.eyetrack.model.trained import EyetrackModel, RatedRule
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.learning import format as predictors
from bids_asd.storage.model_format import Fields, ModelFormat, Record, Stored, upgraded

_RECORDS = (
    Record(
        "eyetrack model",
        EyetrackModel,
        *("pair", "motion_threshold", "levels", "reference", "recalibrates", "reads_maps", "known_rule", "new_rule"),
    ),
    Record(
        "gaze reference",
        Reference,
        *("everybody", "case", "control", "typical", "levels", "area_names", "area_keys", "detectors"),
    ),
    Record("attention model", AttentionModel, "learner", "features", "mean", "scale", "predictor"),
    Record("rated rule", RatedRule, "rule", "auc"),
    Record("rule", Rule, "calibration", "threshold"),
    Record("gaze regression", GazeRegression, "rule", "mean", "reference", "recalibrates", "has_stimuli"),
    Record("measure rule", MeasureRule, "names", "mean", "scale", "weights", "unit"),
)
# Format 1 knew a pixel feature by its place in this list.
_FORMAT_1_FEATURES = (
    *(f"pyramid_s{scale}_o{orientation}" for scale in range(4) for orientation in range(3)),
    *("pyramid_lowpass", "colour", "intensity", "orientation", "skin", "red", "green", "blue", "horizon"),
    *("face", "people", "frame_centre", "scene_centre", "motion", "biological", "geometric", "face_soft", "eyes"),
)


def _model_from_format_1(earlier: Fields) -> Stored:
    """Format 1 had only the attention models, so the densities' two scores get no weight."""
    rule, auc = earlier["known_rule"]
    calibration = replace(rule.calibration, slopes=np.append(rule.calibration.slopes, [0, 0]))
    added = {
        "reference": Reference({}, {}, {}, {}, {}, [], [], []),
        "recalibrates": False,
        "reads_maps": True,
        "known_rule": RatedRule(replace(rule, calibration=calibration), auc),
        "new_rule": earlier["new_rule"] and RatedRule(*earlier["new_rule"]),
    }
    return Stored("eyetrack model", earlier | added)


def _attention_from_format_1(earlier: Fields) -> Stored:
    names = [_FORMAT_1_FEATURES[column] for column in earlier["columns"]]
    return Stored("attention model", earlier | {"features": names})


_FROM_FORMAT_1 = {
    "EyetrackModel": _model_from_format_1,
    "AttentionModel": _attention_from_format_1,
    "Rule": upgraded("rule", "calibration", "threshold"),
}
EYETRACK_FORMAT = ModelFormat((*predictors.RECORDS, *_RECORDS), {**predictors.FROM_FORMAT_1, **_FROM_FORMAT_1})
