"""The story of a run, for either app: at both levels, in training and with --model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.validator import Validation, validating
from bids_asd.evaluation.cohort import Cohort, labelled
from bids_asd.evaluation.folds import has_enough, require_enough
from bids_asd.evaluation.nested import outer_folds, permuted_performances
from bids_asd.evaluation.summarising import summarise, with_baselines, with_permutations
from bids_asd.evaluation.summary import Summary
from bids_asd.report.card import model_card
from bids_asd.runtime.errors import UsageError
from bids_asd.runtime.settings import Settings
from bids_asd.storage.analysis import Analysis, Outputs
from bids_asd.storage.derivatives import prepare_output
from bids_asd.storage.models import ModelFiles, SavedModel, TrainingSet, save_model
from bids_asd.workflow import writing
from bids_asd.workflow.app import App
from bids_asd.workflow.baselines import gather_baselines
from bids_asd.workflow.reuse import resuming_workers, study_fingerprint
from bids_asd.workflow.settling import require_anybody, require_predictions, settle
from bids_asd.workflow.study import Study
from bids_asd.workflow.writing import Outcome

AnyApp = App[Any, Any, Any]


def run(app_class: type[AnyApp], settings: Settings) -> None:
    """Do all that the command line asked for, or raise an `AppError` that says why not."""
    dataset = Dataset(settings)
    saved = ModelFiles.read(settings.model, settings.app).decode(app_class.model_format) if settings.model else None
    if saved:
        settings = _with_target_of(saved, settings)
    app = app_class(settings, dataset, saved.model if saved else None)
    prepare_output(settings)
    if settings.analysis_level == "participant":
        _participant_level(app, saved)
    else:
        with validating(settings, app.workers) as validation:
            _group_level(app, saved, validation)


def _with_target_of(saved: SavedModel[Any], settings: Settings) -> Settings:
    """The settings under which a model is applied. --target can only say what this dataset calls the model's own."""
    if settings.target and not saved.target:
        raise UsageError("The model tells two groups apart, so it cannot go with --target. Leave that out.")
    return replace(settings, target=settings.target or saved.target)


def _participant_level(app: AnyApp, saved: SavedModel[Any] | None) -> None:
    problems = app.measure()
    if saved:
        with problems.collect():
            study = settle(app, saved)
            findings = app.apply(study)
            writing.replace_personal_files(app, study, findings, saved)
            require_predictions(study.roster, were_named=bool(app.settings.participant_label))
    problems.raise_any()


def _group_level(app: AnyApp, saved: SavedModel[Any] | None, validation: Callable[[], Validation]) -> None:
    study = settle(app, saved)
    if saved:
        require_anybody(study.roster)
    else:
        require_enough(study.cohort, study.roster.describe_losses())
    analysis = Analysis(app.settings, study_fingerprint(app, study), saved and saved.checksum)
    if analysis.is_current():
        return
    with analysis.staging() as outputs:
        outcome = _apply(app, study, saved) if saved else _train(app, study, outputs)
        writing.write_analysis(app, study, outcome, outputs, validation())


def _train(app: AnyApp, study: Study[Any], outputs: Outputs) -> Outcome:
    cohort = study.cohort
    folds = outer_folds(cohort, app.settings)
    trainers = resuming_workers(app, study)
    training = app.train(study, folds, trainers)
    permuted = permuted_performances(cohort, app.settings, trainers, training.cross_validate)

    predictions = writing.prediction_table(study, training).assign(fold=folds[0])
    baselines = gather_baselines(study, training, app.settings)
    summary = summarise(study.roster, study.target, predictions, study.digests, baselines)
    summary = replace(summary, folds=len(np.unique(folds[0])), repeats=len(folds))
    summary = with_baselines(summary, cohort, folds, training.columns[study.target.judged], baselines)
    summary = with_permutations(summary, study.target, permuted)

    card = model_card(study.people, summary) | dict(training.card)
    training_set = TrainingSet.of(app.identifying_digests(study.data, list(study.people.index)))
    groups = summary.groups if isinstance(summary, Summary) else {}
    saved = SavedModel(training.model, card, groups, training_set, summary.beats_chance, app.settings.target)
    save_model(outputs.group / "model", app.settings.app, saved, app.model_format)
    averaged = f", as a mean of {len(folds)} fits" if len(folds) > 1 else ""
    model_name = f"{training.model_name}, trained on other people{averaged}"
    return Outcome(training, predictions, training.summarise(summary), saved, model_name, baselines)


def _apply(app: AnyApp, study: Study[Any], saved: SavedModel[Any]) -> Outcome:
    findings = app.apply(study)
    predictions = writing.prediction_table(study, findings)
    baselines = gather_baselines(study, findings, app.settings)
    summary = summarise(study.roster, study.target, predictions, study.digests, baselines, saved.checksum)
    recognition = study.recognition
    n_recognised = len({*recognition.copies, *recognition.look_alikes})
    summary = replace(summary, n_recognised=n_recognised, checked_by_likeness=recognition.is_thorough)

    # The model holds no baselines, so they are cross-validated among the people whose target is known.
    known = labelled(study.people, study.target)
    cohort = Cohort.of(known, study.target, study.digests)
    if has_enough(cohort):
        scores = predictions.loc[known.index, study.target.judged].to_numpy(float)
        summary = with_baselines(summary, cohort, outer_folds(cohort, app.settings), scores, baselines)
    return Outcome(findings, predictions, findings.summarise(summary), saved, saved.name, baselines)
