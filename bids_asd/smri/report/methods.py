"""smri's methods paragraph and model card, written from what was fitted."""

from bids_asd import __version__
from bids_asd.runtime.wording import joined
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.search import NO_SELECTION
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.settings import CLASSIFIERS, SELECTORS, SmriSettings
from bids_asd.smri.summary import SmriSummary

PAPER = "Ali et al. (2022). The role of structure MRI in diagnosing autism."
_COMBAT = (
    "Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods."
)
_LIME = 'Ribeiro, Singh and Guestrin (2016). "Why should I trust you?": explaining the predictions of any classifier.'
_PARCELLATIONS = {"dk": "Desikan-Killiany", "dkt": "Desikan-Killiany-Tourville"}


def describe_features(model: SmriModel) -> str:
    """The model's inputs as a phrase, such as "68 cortical features (regional thickness, ...)"."""
    cortical = [feature for feature in model.features if feature.is_cortical]
    n_subcortical = len(model.features) - len(cortical)
    parts = []
    if cortical:
        kind = f"the median minus and plus the {model.spread} of vertex" if model.spread else "regional"
        measures = joined(dict.fromkeys(feature.measure for feature in cortical))
        atlas = _PARCELLATIONS[model.parcellation]
        parts.append(f"{len(cortical)} cortical features ({kind} {measures}, in the {atlas} parcellation)")
    if n_subcortical:
        parts.append(f"{n_subcortical} subcortical volumes")
    return " and ".join(parts)


def describe_model(model: SmriModel) -> dict[str, str]:
    """smri's own lines of the model card."""
    needs = ", ".join(name.lstrip("+") for name in model.columns)
    card = {"Input": describe_features(model), "Also needs": needs or "Nothing"}
    if chosen := model.models.get(GLOBAL):
        selection = "no selection" if chosen.selector == NO_SELECTION else f"selected by {chosen.selector}"
        card["Model"] = f"{CLASSIFIERS[chosen.classifier]} on {len(chosen.columns)} features ({selection})"
    card["Local models"] = ", ".join(scope for scope in model.models if scope != GLOBAL) or "None"
    return card | {"Limits": "At a new site the score is uncalibrated, unless 20 or more of its controls align it."}


def training_methods(settings: SmriSettings, model: SmriModel, summary: SmriSummary) -> tuple[str, list[str]]:
    """The methods paragraph of a training run, and the works that it cites."""
    source = "regional tables" if settings.features_table else "FreeSurfer " + ", ".join(summary.freesurfer_versions)
    sentences = [
        f"With bids-asd-smri {__version__}, following Ali et al. (2022), {describe_features(model)} were taken from "
        f"{source.strip()}.",
        _growth(settings, model),
    ]
    references = [PAPER]
    if model.columns:
        sentences.append(f"The effects of {joined(name.lstrip('+') for name in model.columns)} were regressed out.")
    if GLOBAL in model.models and len(summary.sites) > 1:
        sentences.append("Site effects were removed by ComBat (Johnson et al. 2007), without using the diagnosis.")
        references.append(_COMBAT)
    selectors = " or ".join(SELECTORS[name] for name in settings.selectors)
    classifiers = joined((CLASSIFIERS[name] for name in settings.classifiers), "or")
    sentences.append(
        f"Features were scaled to 0-1 and ranked by recursive feature elimination with {selectors}. The subset, the "
        f"classifier ({classifiers}) and its settings were chosen in up to ten inner folds; a subset was used only if "
        "it beat all features by a standard error. Scores were calibrated on the inner folds, and explained by LIME "
        "(Ribeiro et al. 2016)."
    )
    return " ".join(sentences), [*references, _LIME]


def _growth(settings: SmriSettings, model: SmriModel) -> str:
    """The sentence on the growth curve."""
    if not next(iter(model.models.values())).adjustment.growth:
        return "No growth curve was applied, since the data lack volumes, or both age and sex."
    if settings.growth_curve:
        origin = f"read from {settings.growth_curve.name}"
    else:
        covariates = joined(name for name in ("age", "sex") if name in model.columns)
        origin = f"fitted to the training controls by {covariates}"
    return f"Volumes were divided by a growth curve of cortical volume, {origin}, and areas by its 2/3 power."
