"""How an eyetrack model is spelt in `model.json`, and how one of format 1 is upgraded."""

from bids_asd.eyetrack.model.attention import AttentionModel
from bids_asd.eyetrack.model.evaluation import Rule
from bids_asd.eyetrack.model.trained import EyetrackModel, RatedRule
from bids_asd.learning import format as predictors
from bids_asd.storage.model_format import Fields, ModelFormat, Record, Stored, upgraded

_RECORDS = (
    Record("eyetrack model", EyetrackModel, "pair", "motion_threshold", "levels", "known_rule", "new_rule"),
    Record("attention model", AttentionModel, "learner", "features", "mean", "scale", "predictor"),
    Record("rated rule", RatedRule, "rule", "auc"),
    Record("rule", Rule, "calibration", "threshold"),
)
# Format 1 knew a pixel feature by its place in this list.
_FORMAT_1_FEATURES = (
    *(f"pyramid_s{scale}_o{orientation}" for scale in range(4) for orientation in range(3)),
    *("pyramid_lowpass", "colour", "intensity", "orientation", "skin", "red", "green", "blue", "horizon"),
    *("face", "people", "frame_centre", "scene_centre", "motion", "biological", "geometric", "face_soft", "eyes"),
)


def _model_from_format_1(earlier: Fields) -> Stored:
    rules = {name: earlier[name] and RatedRule(*earlier[name]) for name in ("known_rule", "new_rule")}
    return Stored("eyetrack model", earlier | rules)


def _attention_from_format_1(earlier: Fields) -> Stored:
    names = [_FORMAT_1_FEATURES[column] for column in earlier["columns"]]
    return Stored("attention model", earlier | {"features": names})


_FROM_FORMAT_1 = {
    "EyetrackModel": _model_from_format_1,
    "AttentionModel": _attention_from_format_1,
    "Rule": upgraded("rule", "calibration", "threshold"),
}
EYETRACK_FORMAT = ModelFormat((*predictors.RECORDS, *_RECORDS), {**predictors.FROM_FORMAT_1, **_FROM_FORMAT_1})
