"""The eyetrack group level: fixation maps to attention models, votes and a cross-validated result."""

from functools import partial
from typing import Any

import numpy as np

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.validator import Validation, validating
from bids_asd.evaluation import nested
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import require_enough
from bids_asd.evaluation.summary import figures, model_card, summarise, summarise_training, write_results
from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.measures.source import Study, wanted_features
from bids_asd.eyetrack.model import evaluation
from bids_asd.eyetrack.model.attention import Recipe, import_learner, require_learner
from bids_asd.eyetrack.model.gaze_features import Viewing, read_points
from bids_asd.eyetrack.model.published import as_published
from bids_asd.eyetrack.model.reliance import feature_table, write_feature_table
from bids_asd.eyetrack.model.trained import EyetrackModel, apply_model, read_study
from bids_asd.eyetrack.report import group as group_report
from bids_asd.eyetrack.report.personal import personal_files
from bids_asd.report.group import GroupReport
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import UsageError
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.storage.analysis import Analysis
from bids_asd.storage.derivatives import prepare_output
from bids_asd.storage.fingerprints import code_digest, fingerprint
from bids_asd.storage.models import TrainingSet, load_model, save_model
from bids_asd.storage.predictions import PredictionWriter


def run(settings: EyetrackSettings) -> None:
    dataset = Dataset(settings)
    prepare_output(settings)
    workers = Workers.of(settings.n_cpus)
    with validating(settings, workers) as validation:
        (_apply if settings.model else _train)(settings, dataset, workers, validation)


def _cohort(study: Study) -> Cohort:
    cohort = Cohort.of(study.roster.people, study.digests())
    require_enough(cohort, study.roster.describe_losses())
    return cohort


def _train(settings: EyetrackSettings, dataset: Dataset, workers: Workers, validation: Validation) -> None:
    require_learner(settings.learner)
    study = Study.read(settings, dataset, workers, wanted_features(settings), columns=("is_case", "site", "age", "sex"))
    roster = study.roster
    _cohort(study)
    recipe = Recipe(
        settings.learner, settings.feature_selection, study.usable_columns(wanted_features(settings)), settings.seed
    )
    if not len(recipe.columns):
        raise UsageError("--skip-features leaves no feature to learn from. Skip fewer.")
    analysis = Analysis(settings, study.state())
    if analysis.is_current():
        return
    with analysis.staging() as outputs:
        with workers.start("Stimuli", study.stimulus_tasks(settings.motion_threshold, workers)) as finish:
            if workers.processors and not settings.dask_scheduler:
                import_learner(recipe)
            stimuli = list(finish().values())
        viewing, cohort = study.view(stimuli, workers), _cohort(study)
        log.info(
            "Analysing %d people, %d frame groups and %d features",
            len(cohort),
            viewing.first_groups[-1],
            len(recipe.columns),
        )
        folds = nested.outer_folds(cohort, settings)
        key = fingerprint(
            code_digest(), study.state(), cohort, recipe, folds, settings.motion_threshold, settings.folds
        )
        trainers = workers.for_training(settings.dask_scheduler, settings.work / "folds" / key)
        result = evaluation.evaluate(viewing, cohort, folds, recipe, trainers)
        permuted = nested.permuted_aucs(cohort, settings, trainers, partial(evaluation.score_anew, viewing, recipe))

        baselines = _baselines(study, viewing)
        predictions, summary = summarise_training(roster, study.digests(), folds, result.result, baselines, permuted)
        summary |= {"features": [PIXEL_FEATURES[column] for column in recipe.columns], **_data_loss(study)}
        summary |= {"n_frame_groups": viewing.first_groups[-1], "n_scenes": viewing.scene_of_group.max() + 1}
        if unseen := result.on_new_scenes:
            summary["held_out_scenes"] = figures(cohort, unseen.score, unseen.predicted)
        if settings.as_published:
            points = read_points(study.included, stimuli, workers, thinned=False)
            shuffled = nested.shuffled_for_comparison(cohort, settings)
            summary["as_published"] = as_published(viewing, points, cohort, shuffled, recipe, trainers)

        levels = np.split(result.final.levels, viewing.first_groups[1:-1])
        model = EyetrackModel(
            result.final.pair,
            settings.motion_threshold,
            {stimulus.identity: level for stimulus, level in zip(viewing.stimuli, levels, strict=True)},
            (result.final.rule, summary["auc"]),
            (result.final_scene_rule, summary["held_out_scenes"]["auc"]) if result.final_scene_rule else None,
            roster.group_names(),
            TrainingSet.of(study.all_digests()),
        )
        card = model_card(roster, summary) | group_report.describe_model(model)
        save_model(outputs.group / "model", settings.app, model, card)
        write_results(outputs, roster, predictions, summary)
        report = GroupReport(settings, outputs, roster, predictions, summary, validation(), card)
        writer = PredictionWriter(outputs, "attention models", model.groups, card)
        files = personal_files(writer, study, predictions, (viewing, result.at_points))
        with workers.start("Writing votes", files) as finish:
            features = feature_table(viewing, cohort, recipe, result)
            write_feature_table(features, outputs.group)
            group_report.write_training(report, study, viewing, model, features)
            finish()


def _baselines(study: Study, viewing: Viewing) -> dict[str, Array]:
    baselines = {"missing_data": np.array([[1 - tracked_share(own)] for own in study.included.values()])}
    known = {"face": "face" in study.detector_weights, "geometric": not study.without_layout()}
    for name, feature in (("time_on_faces", "face"), ("time_on_geometric", "geometric")):
        if known[feature]:
            baselines[name] = viewing.person_means(viewing.features[:, [PIXEL_FEATURES.index(feature)]]) / 255
    return baselines


def _data_loss(study: Study) -> dict[str, Any]:
    """Exclusions tend to fall on the autistic group, so they are counted by group."""
    people, loss = study.roster.considered, {}
    for role, code in (("case", 1), ("control", 0)) if "is_case" in people else ():
        members = people.index[people["is_case"] == code]
        shares = [tracked_share(study.runs[person]) for person in members if person in study.runs]
        loss[role] = {
            "n": len(members),
            "n_excluded": sum(person in study.roster.exclusions for person in members),
            "median_tracked": np.median(shares) if shares else None,
        }
    return {"data_loss": loss}


def _apply(settings: EyetrackSettings, dataset: Dataset, workers: Workers, validation: Validation) -> None:
    assert settings.model
    saved = load_model(settings.model, settings.app)
    study = read_study(settings, dataset, saved.content, workers)
    analysis = Analysis(settings, saved.checksum, study.state())
    if analysis.is_current():
        return
    with analysis.staging() as outputs:
        predictions, viewing, at_points = apply_model(saved.content, study, workers)
        study.roster.require_anybody()
        summary = summarise(study.roster, predictions, study.digests(), refitted=False)
        summary |= {"model": saved.checksum, "groups": saved.content.groups, **_data_loss(study)}
        write_results(outputs, study.roster, predictions, summary)
        files = personal_files(saved.writer(outputs), study, predictions, (viewing, at_points))
        with workers.start("Writing votes", files) as finish:
            report = GroupReport(settings, outputs, study.roster, predictions, summary, validation(), saved.card)
            group_report.write_application(report, study, viewing, saved.content)
            finish()
