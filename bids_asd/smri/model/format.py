"""How an smri model is spelt in `model.json`, and how one of format 1 is upgraded."""

from bids_asd.evaluation.quantity import Means
from bids_asd.learning import format as predictors
from bids_asd.learning.calibration import Rescaling
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.adjustment import Adjustment, CovariateDesign
from bids_asd.smri.model.growth import GrowthCurve
from bids_asd.smri.model.harmonisation import Harmonisation
from bids_asd.smri.model.norms import Norms, SiteNorm
from bids_asd.smri.model.search import BrainModel, Standardiser
from bids_asd.smri.model.trained import SmriModel
from bids_asd.storage.model_format import Fields, ModelFormat, Record, Stored, upgraded

_SCOPE_FIELDS = (
    *("adjustment", "standardiser", "selector", "columns", "classifier"),
    *("grid_point", "predictor", "calibration", "n_training"),
)
# The fields that format 1 lacks, and what its models get for them.
_SINCE_FORMAT_2: Fields = {"norms": None, "n_people": 0, "sites_without_controls": [], "site_marks": {}, "means": None}
_NORMS_FIELDS = ("unit", "powers", "design", "slopes", "uncertainty", "variance", "variance_slopes", "freedom", "sites")
_RECORDS = (
    Record(
        "smri model",
        SmriModel,
        "features",
        "parcellation",
        "spread",
        *_SINCE_FORMAT_2,
        covariates="columns",
        scopes="models",
    ),
    Record("feature", Feature, "hemisphere", "region", "measure", "bound"),
    Record("scope", BrainModel, *_SCOPE_FIELDS),
    Record(
        "adjustment", Adjustment, "exponents", "growth", "design", "harmonisation", "reference_mean", "minimum", "span"
    ),
    Record("growth curve", GrowthCurve, by_sex="curves"),
    Record("covariate design", CovariateDesign, "ranges", "levels", "age_degree", "usual"),
    Record("harmonisation", Harmonisation, "slopes", "mean", "scale", "sites"),
    Record("standardiser", Standardiser, "mean", "deviation"),
    Record("norms", Norms, *_NORMS_FIELDS),
    Record("means", Means, "overall", "sites"),
    Record("rescaling", Rescaling, "spread", "unit"),
    Record("site norm", SiteNorm, "n", "centre", "mean", "variance", "freedom"),
)


def _model_from_format_1(earlier: Fields) -> Stored:
    fields = {
        "features": [Feature(*parts) for parts in earlier["feature_names"]],
        "parcellation": earlier["parcellation"],
        "spread": earlier["spread"],
        "covariates": earlier["columns"],
        "scopes": earlier["models"],
    }
    return Stored("smri model", fields | _SINCE_FORMAT_2)


def _adjustment_from_format_1(earlier: Fields) -> Stored:
    fields = {
        "exponents": earlier["exponents"],
        "growth": earlier["growth_"],
        "design": CovariateDesign(earlier["ranges_"], earlier["levels_"], earlier["age_degree_"], {}),
        "harmonisation": earlier["harmonisation_"],
        "reference_mean": earlier["control_mean_"],
        "minimum": earlier["minimum_"],
        "span": earlier["span_"],
    }
    return Stored("adjustment", fields)


_FROM_FORMAT_1 = {
    "SmriModel": _model_from_format_1,
    "BrainModel": upgraded("scope", *_SCOPE_FIELDS),
    "Adjustment": _adjustment_from_format_1,
    "GrowthCurve": upgraded("growth curve", by_sex="curves"),
    "Harmonisation": upgraded("harmonisation", slopes="slopes_", mean="mean_", scale="scale_", sites="sites_"),
    "Standardiser": upgraded("standardiser", "mean", "deviation"),
}
SMRI_FORMAT = ModelFormat((*predictors.RECORDS, *_RECORDS), {**predictors.FROM_FORMAT_1, **_FROM_FORMAT_1})
