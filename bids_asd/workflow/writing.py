"""Writes what both apps give: the predictions, exclusions, summary, reports and each person's files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bids_asd.dataset.roster import Exclusions
from bids_asd.dataset.validator import Validation
from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.effects import EFFECT_COLUMNS, Effects, Measures, estimate_effects
from bids_asd.evaluation.summary import Summary
from bids_asd.report.group import write_group_report
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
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
    "fold": "Outer fold, from 0, in the first repetition; n/a for an applied model",
    "score": f"Probability of being a case, were both groups equally common. {RESEARCH_ONLY}",
    "predicted": "1 for a case, 0 for a control, n/a where the score is not calibrated",
    "rule": "How the applied model made the score",
    "outside_training_range": "What about this person lies outside the training data",
}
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
    summary: Summary
    saved: SavedModel[Any]
    model_name: str
    baselines: Sequence[Baseline]


def prediction_table(study: Study[Any], findings: Findings) -> pd.DataFrame:
    """The rows of predictions.tsv, indexed by participant_id, with no fold yet."""
    return study.people.reindex(columns=["site", study.target.column, "fold"]).assign(**findings.columns)


def model_card(study: Study[Any], summary: Summary) -> dict[str, str]:
    """What someone who receives a model should know of its training, as plain sentences."""
    people = study.people.reindex(columns=["age", "sex"])
    ages = f"{people['age'].min():.3g} to {people['age'].max():.3g} years"
    sexes = ", ".join(f"{count} {sex}" for sex, count in people["sex"].value_counts().items())
    return {
        "Purpose": f"Tells {summary.groups['case']} from {summary.groups['control']}. {RESEARCH_ONLY}",
        "Trained on": f"{summary.n_case} cases and {summary.n_control} controls",
        "Sites": ", ".join(summary.sites) or "Not recorded",
        "Ages": _as_far_as_recorded(ages, people["age"]),
        "Sex": _as_far_as_recorded(sexes, people["sex"]),
        "Cross-validated AUC": "{:.3f} (95% interval {:.3f} to {:.3f})".format(summary.auc, *summary.auc_ci),
    }


def _as_far_as_recorded(description: str, column: pd.Series) -> str:
    """The `description` of a column's known values, and how many it lacks. It describes no handful of people."""
    n_missing = column.isna().sum()
    if not n_missing:
        return description
    if not column.count():
        return "Not recorded"
    if column.count() < MIN_DESCRIBED:
        return f"Not recorded for {n_missing}"
    return f"{description}; not recorded for {n_missing}"


def write_analysis(
    app: App[Any, Any, Any], study: Study[Any], outcome: Outcome, outputs: Outputs, validation: Validation
) -> None:
    """Write every file of a group analysis but its model. The workers write people's files meanwhile."""
    log.info("%s", validation.status)
    predictions, saved = outcome.predictions, outcome.saved
    write_table(outputs.group / "predictions.tsv", dict(predictions.reset_index().items()), _PREDICTION_COLUMNS)
    _write_exclusions(outputs, study.roster.exclusions)
    write_json(outputs.group / "summary.json", to_plain(outcome.summary))
    _log_headline(outcome.summary)
    effects = None
    if measures := outcome.findings.measures():
        effects = estimate_effects(measures, study.people, study.target, study.digests)
        _write_measures(outputs, measures)
        _write_effects(outputs, effects)

    baseline_names = {baseline.key: baseline.name for baseline in outcome.baselines}
    results = GroupResults(app.settings, outputs, study.roster, study.target, predictions, outcome.summary, effects)
    writer = PredictionWriter(outputs, outcome.model_name, saved.groups, saved.card, saved.beats_chance)
    tasks = outcome.findings.personal_files(writer, predictions)
    with app.workers.start("Writing each person's results", tasks) as finish:
        write_group_report(results, outcome.findings.report(results), baseline_names, validation, saved.card)
        finish()


def replace_personal_files(
    app: App[Any, Any, Any], study: Study[Any], findings: Findings, saved: SavedModel[Any]
) -> None:
    """Write each person's results from a saved model, in place of any that they had under this analysis label."""
    outputs = Outputs.of(app.settings)
    for person in study.roster.considered.index:
        if outputs.prediction(person).exists():
            outputs.remove_results(person, app.result_desc)
    writer = PredictionWriter(outputs, saved.name, saved.groups, saved.card, saved.beats_chance)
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


def _log_headline(summary: Summary) -> None:
    if summary.single_class_sites:
        log.warning("These sites have one group and count in no figure: %s", ", ".join(summary.single_class_sites))
    if summary.unequal_exclusions:
        log.warning("Exclusions fell unequally on the groups. The report has the counts.")
    if not math.isnan(summary.auc):
        log.info("AUC %.3f (95%% interval %.3f to %.3f) on %d people", summary.auc, *summary.auc_ci, summary.n)
    log.info("%d people have a prediction, and %d were left out", summary.n_predicted, summary.n_excluded)
