"""Writes what both apps give: the predictions, exclusions, summary, reports and each person's files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_asd.dataset.roster import Exclusions
from bids_asd.dataset.validator import Validation
from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.cohort import Target, families_and_identities
from bids_asd.evaluation.effects import EFFECT_COLUMNS, Effects, Measures, estimate_effects
from bids_asd.evaluation.summary import AnySummary
from bids_asd.report.group import write_group_report
from bids_asd.report.results import GroupResults
from bids_asd.runtime.progress import log
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import RESEARCH_ONLY, write_table
from bids_asd.storage.files import write_json
from bids_asd.storage.models import SavedModel
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.storage.records import to_plain
from bids_asd.workflow.app import App, Findings
from bids_asd.workflow.study import Study

_PREDICTION_COLUMNS = {
    "participant_id": "The person",
    "site": "Acquisition site",
    "is_case": "1 for a case, 0 for a control",
    "target": "The number that is predicted",
    "fold": "Outer fold, from 0, in the first repetition; n/a for an applied model",
    "score": f"Probability of being a case, were both groups equally common. {RESEARCH_ONLY}",
    "predicted": "1 for a case, 0 for a control, n/a where the score is not calibrated",
    "relative_score": "The score less the training people's mean that it starts from",
    "standard_score": "The relative score with a spread of 1 in each training set. r is taken of this",
    "family": "A number that relatives, and people with the same data, share",
    "rule": "How the applied model made the score",
    "outside_training_range": "What about this person lies outside the training data",
}
_TARGET_SCORE = f"The predicted target, in its units. {RESEARCH_ONLY}"
_EXCLUSION_COLUMNS = {
    "participant_id": "The person",
    "reason": "Why they were left out",
    "kind": "The cause without this person's details, by which the group report counts people",
}


@dataclass(frozen=True)
class Outcome:
    """A group analysis, ready to be written. `saved` is the model that it trained or applied, called `model_name`."""

    findings: Findings
    predictions: pd.DataFrame
    summary: AnySummary
    saved: SavedModel[Any]
    model_name: str
    baselines: Sequence[Baseline]


def prediction_table(study: Study[Any], findings: Findings) -> pd.DataFrame:
    """The rows of predictions.tsv, indexed by participant_id, with no fold yet."""
    table = study.people.reindex(columns=["site", study.target.column, "fold"]).assign(**findings.columns)
    family, _ = families_and_identities(study.people, study.digests)
    return table.assign(family=family) if len(set(family)) < len(family) else table


def write_analysis(
    app: App[Any, Any, Any], study: Study[Any], outcome: Outcome, outputs: Outputs, validation: Validation
) -> None:
    """Write every file of a group analysis but its model. The workers write people's files meanwhile."""
    log.info("%s", validation.status)
    predictions, saved = outcome.predictions, outcome.saved
    descriptions = _PREDICTION_COLUMNS | ({"score": _TARGET_SCORE} if saved.target else {})
    write_table(outputs.group / "predictions.tsv", dict(predictions.reset_index().items()), descriptions)
    _write_exclusions(outputs, study.roster.exclusions)
    write_json(outputs.group / "summary.json", to_plain(outcome.summary))
    _log_headline(outcome.summary, study.target)
    effects = None
    if measures := outcome.findings.measures():
        effects = estimate_effects(measures, study.people, study.target, study.digests)
        _write_measures(outputs, measures)
        _write_effects(outputs, effects)

    results = GroupResults(
        app.settings, outputs, study.roster, study.target, predictions, outcome.summary, effects, outcome.baselines
    )
    writer = PredictionWriter.of(outputs, outcome.model_name, saved)
    tasks = outcome.findings.personal_files(writer, predictions)
    with app.workers.start("Writing each person's results", tasks) as finish:
        write_group_report(results, outcome.findings.report(results), validation, saved.card)
        finish()


def replace_personal_files(
    app: App[Any, Any, Any], study: Study[Any], findings: Findings, saved: SavedModel[Any]
) -> None:
    """Write each person's results from a saved model, in place of any that they had under this analysis label."""
    outputs = Outputs.of(app.settings)
    for person in study.roster.considered.index:
        if outputs.prediction(person).exists():
            outputs.remove_results(person, app.result_desc)
    writer = PredictionWriter.of(outputs, saved.name, saved)
    tasks = findings.personal_files(writer, prediction_table(study, findings))
    app.workers.run("Writing each person's results", tasks)


def _write_exclusions(outputs: Outputs, exclusions: Exclusions) -> None:
    people = sorted(exclusions)
    columns = {
        "participant_id": people,
        "reason": [exclusions[person].reason for person in people],
        "kind": [exclusions[person].kind for person in people],
    }
    write_table(outputs.group / "exclusions.tsv", columns, _EXCLUSION_COLUMNS)


def _write_measures(outputs: Outputs, measures: Measures) -> None:
    values = measures.values
    columns = {"participant_id": values.index} | {name: values[name] for name in values.columns}
    descriptions = {"participant_id": "The person"} | {name: measures.descriptions[name] for name in values.columns}
    write_table(outputs.group / "measures.tsv", columns, descriptions)


def _write_effects(outputs: Outputs, effects: Effects) -> None:
    covariates = [name.lstrip("+") for name in effects.covariates]
    columns = dict(effects.table.reset_index().items())
    write_table(outputs.group / "effects.tsv", columns, EFFECT_COLUMNS, {"Covariates": covariates})


def _log_headline(summary: AnySummary, target: Target) -> None:
    if summary.single_class_sites:
        sites = ", ".join(summary.single_class_sites)
        log.warning("These sites have one group, or one value of the target, and count in no figure: %s", sites)
    if summary.unequal_exclusions:
        log.warning("Exclusions fell unequally. The report says how.")
    value, bounds = summary.headline
    if not math.isnan(value):
        log.info("%s %.3f (95%% interval %.3f to %.3f) on %d people", target.metric_name, value, *bounds, summary.n)
        if summary.confounds:
            value, bounds = summary.adjusted
            log.info("With %s held equal: %.3f (%.3f to %.3f)", ", ".join(summary.confounds), value, *bounds)
    log.info("%d people have a prediction, and %d were left out", summary.n_predicted, summary.n_excluded)
