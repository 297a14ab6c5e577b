"""smri's methods paragraph and model card, written from what was fitted."""

import pandas as pd

from bids_asd import __version__
from bids_asd.runtime.wording import joined
from bids_asd.smri.freesurfer.parcellations import title_of
from bids_asd.smri.model.deviations import FOLDS
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.search import NO_SELECTION
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.settings import CLASSIFIERS, SELECTORS, SmriSettings
from bids_asd.smri.summary import AnySmriSummary, SmriSummary

_PAPER = (
    "Ali et al. (2022). The role of structure MRI in diagnosing autism. Diagnostics 12:165. "
    "doi:10.3390/diagnostics12010165"
)
_COMBAT = (
    "Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods. Biostatistics 8:118-127. doi:10.1093/biostatistics/kxj037"
)
_LIME = (
    'Ribeiro, Singh and Guestrin (2016). "Why should I trust you?": explaining the predictions of any classifier. '
    "Proceedings of the 22nd ACM SIGKDD Conference, 1135-1144. doi:10.1145/2939672.2939778"
)
_SHRINKAGE = (
    "Stephens (2017). False discovery rates: a new deal. Biostatistics 18:275-294. doi:10.1093/biostatistics/kxw041"
)


def describe_features(model: SmriModel) -> str:
    """The model's inputs as a phrase, such as "68 cortical features (regional thickness, ...)"."""
    cortical = [feature for feature in model.features if feature.is_cortical]
    n_subcortical = len(model.features) - len(cortical)
    parts = []
    if cortical:
        kind = f"the median minus and plus the {model.spread} of vertex" if model.spread else "regional"
        measures = joined(dict.fromkeys(feature.measure for feature in cortical))
        atlas = title_of(model.parcellation)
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
        card["Model"] = (
            f"{CLASSIFIERS.get(chosen.classifier, 'ridge regression')} on {len(chosen.columns)} features ({selection})"
        )
    if model.means:
        return card | {"Limits": "At a new site the score is uncalibrated: it only ranks that site's people."}
    card["Local models"] = ", ".join(scope for scope in model.models if scope != GLOBAL) or "None"
    return card | {"Limits": "At a new site the score is uncalibrated, unless 20 or more of its controls align it."}


def application_methods(
    settings: SmriSettings, model: SmriModel, summary: AnySmriSummary, people: pd.DataFrame, has_sessions: bool
) -> tuple[str, list[str]]:
    """The methods paragraph of a run with --model, and the works that it cites."""
    features = describe_features(model)
    applied = f"A model trained with bids-asd-smri, following Ali et al. (2022), was applied to {features}."
    sentences = [applied, *_sessions(settings, has_sessions), *_gaps(model, people)]
    if summary.checked_by_likeness:
        sentences.append("Anyone whose pattern of features matched a training participant's was left out.")
    if settings.site_reference:
        sentences.append("Sites with 20 or more reference controls were aligned on them.")
    if isinstance(summary, SmriSummary) and summary.extreme_deviations:
        sentences += _deviations(model, "the training controls")
    return " ".join(sentences), [_PAPER]


def training_methods(
    settings: SmriSettings, model: SmriModel, summary: AnySmriSummary, people: pd.DataFrame, has_sessions: bool
) -> tuple[str, list[str]]:
    """The methods paragraph of a training run, and the works that it cites."""
    source = "regional tables" if settings.features_table else "FreeSurfer " + ", ".join(summary.freesurfer_versions)
    sentences = [
        f"With bids-asd-smri {__version__}, following Ali et al. (2022), {describe_features(model)} were taken from "
        f"{source.strip()}.",
        *_sessions(settings, has_sessions),
        _growth(settings, model),
    ]
    references = [_PAPER]
    if regressed := _regressed_out(model):
        sentences.append(f"The effects of {joined(regressed)} were regressed out.")
    sentences += _gaps(model, people)
    if model.means:
        return _with_regression(sentences, references, has_sites=len(summary.sites) > 1)
    if GLOBAL in model.models and len(summary.sites) > 1:
        sentences.append(
            "Site effects were removed by ComBat (Johnson et al. 2007). They were estimated without the training "
            "groups' difference, which was shrunk by empirical Bayes (Stephens 2017). Adjusting a held-out person "
            "never used their diagnosis."
        )
        references += [_COMBAT, _SHRINKAGE]
    selectors = " or ".join(SELECTORS[name] for name in settings.selectors)
    classifiers = joined((CLASSIFIERS[name] for name in settings.classifiers), "or")
    sentences.append(
        f"Features were scaled to 0-1 and ranked by recursive feature elimination with {selectors}. The subset, the "
        f"classifier ({classifiers}) and its settings were chosen in up to ten inner folds; a subset was used only if "
        "it beat all features by a standard error. Scores were calibrated on the inner folds, and explained by LIME "
        "(Ribeiro et al. 2016)."
    )
    if isinstance(summary, SmriSummary) and summary.extreme_deviations:
        sentences += _deviations(model, f"the controls outside each person's own fold, of up to {FOLDS}")
    return " ".join(sentences), [*references, _LIME]


def _with_regression(sentences: list[str], references: list[str], has_sites: bool) -> tuple[str, list[str]]:
    """The methods paragraph and the references of a --target, given how they begin."""
    combat = ["Site effects were removed by ComBat (Johnson et al. 2007)."] if has_sites else []
    regression = (
        "Features were scaled to 0-1 and ranked by recursive feature elimination with ridge regression. The subset and "
        "the penalty of a final ridge regression were chosen in up to ten inner folds; a subset was used only if it "
        "beat all features by a standard error. Scores were rescaled on the inner folds, added to the training mean of "
        "the person's site, and explained by LIME (Ribeiro et al. 2016)."
    )
    return " ".join([*sentences, *combat, regression]), [*references, *([_COMBAT] if has_sites else []), _LIME]


def _deviations(model: SmriModel, controls: str) -> list[str]:
    """The sentence on the z-scores, which were fitted to these `controls`."""
    if not model.norms:
        return []
    given = [name.lstrip("+") for name in model.norms.design.varying] + (["site"] if len(model.norms.sites) > 1 else [])
    norm = f"a regression on {joined(given)}" if given else "the mean"
    return [f"Deviations are z-scores about {norm}, fitted to {controls}."]


def _sessions(settings: SmriSettings, has_sessions: bool) -> list[str]:
    """The sentence on which sessions were analysed, or none if the scans have no sessions."""
    if not has_sessions:
        return []
    among = f" among those labelled {joined(settings.session_label, 'or')}" if settings.session_label else ""
    return [f"Each person was analysed at their first session{among}; any others were not used."]


def _gaps(model: SmriModel, people: pd.DataFrame) -> list[str]:
    """The sentence on the covariates that some of the analysed `people` lack, if there are any."""
    lacking = [f"{name.lstrip('+')} ({n} people)" for name in model.columns if (n := people[name].isna().sum())]
    return [f"Gaps in {joined(lacking)} got the training people's median or commonest value."] if lacking else []


def _regressed_out(model: SmriModel) -> list[str]:
    """The covariates that had an effect to remove, which those that everybody shares do not."""
    varying = {name for one in model.models.values() for name in one.adjustment.design.varying}
    return [name.lstrip("+") for name in model.columns if name in varying]


def _growth(settings: SmriSettings, model: SmriModel) -> str:
    """The sentence on the growth curve."""
    measures = {feature.measure for feature in model.features}
    if not measures & {"volume", "area"}:
        return "No growth curve was applied, since no feature is a volume or an area."
    curves = [one.adjustment.growth for one in model.models.values() if one.adjustment.growth]
    if not curves:
        return "No growth curve was applied, since the data lack cortical volumes, or both age and sex."
    norm = "people" if model.means else "controls"
    if settings.growth_curve:
        origin = f"read from {settings.growth_curve.name}"
    elif covariates := sorted({name for curve in curves for name in curve.covariates}):
        origin = f"fitted to the training {norm} by {joined(covariates)}"
    else:
        return f"No growth curve was applied, since the training {norm} differ in neither age nor sex."
    described = f"a growth curve of cortical volume, {origin}"
    if "volume" not in measures:
        return f"Areas were divided by the 2/3 power of {described}."
    areas = ", and areas by its 2/3 power" if "area" in measures else ""
    return f"Volumes were divided by {described}{areas}."
