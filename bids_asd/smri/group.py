"""The smri group level: features to a cross-validated result, atlases, personal maps and a model."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.roster import Roster
from bids_asd.dataset.validator import Validation, validating
from bids_asd.evaluation import metrics, nested
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import require_enough
from bids_asd.evaluation.intervals import auc_interval
from bids_asd.evaluation.summary import figures, model_card, summarise, summarise_training, write_results
from bids_asd.report.group import GroupReport
from bids_asd.runtime.errors import DataError, Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.application import apply_saved
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.features.sources import gather
from bids_asd.smri.features.tables import read_feature_tables
from bids_asd.smri.model import evaluation
from bids_asd.smri.model.adjustment import Observations, growth_exponents
from bids_asd.smri.model.atlas import build_atlases
from bids_asd.smri.model.evaluation import GLOBAL, MIN_PER_CLASS, ScopeResult
from bids_asd.smri.model.growth import GrowthCurve, read_growth_curve, require_coverage
from bids_asd.smri.model.published import as_published
from bids_asd.smri.model.search import Search
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report import group as group_report
from bids_asd.smri.report.personal import personal_files
from bids_asd.storage.analysis import Analysis
from bids_asd.storage.derivatives import prepare_output, write_table
from bids_asd.storage.fingerprints import code_digest, fingerprint
from bids_asd.storage.models import TrainingSet, load_model, save_model
from bids_asd.storage.predictions import PredictionWriter

_QUALITY_COLUMNS = {
    "participant_id": "The person",
    "site": "Acquisition site",
    "euler": "Mean Euler number of the hemispheres before topology correction; lower is worse",
    "outlier": "1 if more than three interquartile ranges below the site's first quartile",
    "version": "FreeSurfer version",
}


def run(settings: SmriSettings) -> None:
    dataset = Dataset(settings)
    prepare_output(settings)
    workers = Workers.of(settings.n_cpus)
    with validating(settings, workers) as validation:
        (_apply if settings.model else _train)(settings, dataset, workers, validation)


def _train(settings: SmriSettings, dataset: Dataset, workers: Workers, validation: Validation) -> None:
    roster, brains, growth_curve = _read_inputs(settings, dataset, workers)
    digests = brains.digests(list(roster.people.index), brains.features)
    cohort = Cohort.of(roster.people, digests)
    require_enough(cohort, roster.describe_losses())
    people = Observations.of(brains, roster.people, brains.features)
    search = Search(
        settings.selectors, settings.classifiers, growth_exponents(brains.features), growth_curve, settings.seed
    )
    analysis = Analysis(
        settings, roster.state(), digests, people, search, brains.details.to_json(), brains.ignored_columns
    )
    if analysis.is_current():
        return
    log.info("Analysing %d people and %d features", len(cohort), len(brains.features))
    with analysis.staging() as outputs:
        folds = nested.outer_folds(cohort, settings)
        key = fingerprint(code_digest(), people, cohort, search, folds, settings.scope, settings.folds)
        trainers = workers.for_training(settings.dask_scheduler, settings.work / "folds" / key)
        results, explanations, explainer = evaluation.evaluate(people, cohort, folds, search, settings.scope, trainers)
        rescore = partial(evaluation.score_anew, people, search, settings.scope)
        permuted = nested.permuted_aucs(cohort, settings, trainers, rescore)

        scores, quality = evaluation.headline_scores(results, len(cohort)), brains.quality(roster.people)
        euler = quality[["euler"]].to_numpy(float)
        baselines = {} if np.isnan(euler).all() else {"scan_quality": euler}
        result = nested.OutOfFold(folds[0], scores, scores - 0.5)
        predictions, summary = summarise_training(roster, digests, folds, result, baselines, permuted)
        _describe_models(summary, cohort, results, brains, settings)
        summary["freesurfer_versions"] = _versions(quality)
        unseen = evaluation.leave_one_site_out(people, cohort, search, trainers) if GLOBAL in results else None
        if unseen is not None:
            summary["leave_one_site_out"] = {
                "auc": metrics.auc(cohort, unseen),
                "auc_ci": auc_interval(cohort, unseen),
                "sites": {site: metrics.auc(cohort[rows], unseen[rows]) for site, rows in cohort.by_site().items()},
            }
        if settings.as_published:
            shuffled = nested.shuffled_for_comparison(cohort, settings)
            summary["as_published"] = as_published(people, cohort, shuffled, search, trainers)

        model = SmriModel(
            [list(feature) for feature in brains.features],
            brains.parcellation,
            brains.spread,
            list(people.covariates),
            {scope: result.final.model for scope, result in results.items()},
            roster.group_names(),
            TrainingSet.of(digests),
        )
        card = model_card(roster, summary) | group_report.describe_model(model)
        save_model(outputs.group / "model", settings.app, model, card)
        write_results(outputs, roster, predictions, summary)
        report = GroupReport(settings, outputs, roster, predictions, summary, validation(), card)
        writer = PredictionWriter(outputs, "global model" if GLOBAL in results else "local model", model.groups, card)
        files = personal_files(writer, roster, brains, predictions, (explanations, explainer, brains.features))
        with workers.start("Writing personal maps", files) as finish:
            atlases = build_atlases(results, brains.features)
            atlases.write(outputs.group)
            write_table(outputs.group / "quality.tsv", dict(quality.reset_index().items()), _QUALITY_COLUMNS)
            group_report.write_training(report, settings, model, results, atlases, quality)
            finish()


def _read_inputs(
    settings: SmriSettings, dataset: Dataset, workers: Workers
) -> tuple[Roster, Brains, GrowthCurve | None]:
    problems, growth_curve = Problems(), None
    with problems.collect():
        participants = read_participants(settings, settings.covariates)
    if not problems.errors:
        with problems.collect():
            roster, brains = gather(settings, dataset, participants, workers)
    elif settings.features_table:
        with problems.collect():
            read_feature_tables(settings.features_table, [], settings.id_column, settings.subcortical)
    if settings.growth_curve:
        with problems.collect():
            growth_curve = read_growth_curve(settings.growth_curve)
    problems.raise_any()
    if settings.subcortical and all(feature.is_cortical for feature in brains.features):
        raise DataError(
            f"--subcortical needs aseg volumes, which {listing(settings.features_table)} lack. Add that table."
        )
    covariates = [column for column in roster.people if column.startswith("+")]
    roster.exclude_incomplete(["is_case", "site", "age", "sex", *covariates])
    brains.exclude_incomplete(roster, brains.features)
    if settings.scope == "site":
        large = evaluation.local_sites(Cohort.of(roster.people))
        if not large:
            raise DataError(
                f"No site has {MIN_PER_CLASS} people in each group. Use --scope global, or check --site-column."
            )
        small = roster.people.index[~roster.people["site"].isin(list(large))]
        roster.exclude(f"site has under {MIN_PER_CLASS} people in a group, so no local model", small)
    if settings.growth_curve and growth_curve and len(roster.people):
        require_coverage(growth_curve, settings.growth_curve, roster.people.get("age"), roster.people.get("sex"))
    return roster, brains, growth_curve


def _describe_models(
    summary: dict[str, Any], cohort: Cohort, results: dict[str, ScopeResult], brains: Brains, settings: SmriSettings
) -> None:
    for scope, result in results.items():
        own, model = cohort[result.rows], result.final.model
        description = {
            "chosen": {"selector": model.selector, "classifier": model.classifier, **model.grid_point},
            "chosen_in_folds": dict(Counter(" + ".join(fold.chosen) for fold in result.folds)),
            "n_selected": {name: selection.n_selected for name, selection in result.final.selections.items()},
            "candidates": [
                {"selector": selector, "classifier": classifier, **figures(own, scores, (scores >= 0.5) * 1.0)}
                for (selector, classifier), scores in result.candidate_scores.items()
            ],
        }
        if scope == GLOBAL:
            summary |= description
        # An only site's local model is the global one.
        if scope != GLOBAL or (len(summary["sites"]) == 1 and settings.scope == "both"):
            local = figures(own, result.score, (result.score >= 0.5) * 1.0) | description
            summary["sites"][own.site[0]]["local"] = local
    summary |= {"n_features": len(brains.features), "ignored_columns": brains.ignored_columns}


def _versions(quality: pd.DataFrame) -> dict[str, int]:
    versions = quality["version"].value_counts().to_dict()
    if len(versions) > 1:
        log.warning("The reconstructions come from several FreeSurfer versions: %s", listing(versions))
    return versions


def _apply(settings: SmriSettings, dataset: Dataset, workers: Workers, validation: Validation) -> None:
    assert settings.model
    saved = load_model(settings.model, settings.app)
    application = apply_saved(settings, dataset, saved, workers)
    roster, predictions = application.roster, application.applied.predictions
    roster.require_anybody()
    analysis = Analysis(settings, saved.checksum, roster.state(), predictions.to_json(double_precision=15))
    if analysis.is_current():
        return
    with analysis.staging() as outputs:
        quality = application.brains.quality(roster.people)
        digests = application.brains.digests(list(roster.people.index), saved.content.features)
        summary = summarise(roster, predictions, digests, refitted=False)
        summary |= {"model": saved.checksum, "groups": saved.content.groups, "freesurfer_versions": _versions(quality)}
        write_results(outputs, roster, predictions, summary)
        write_table(outputs.group / "quality.tsv", dict(quality.reset_index().items()), _QUALITY_COLUMNS)
        with workers.start("Writing personal maps", application.personal_files(outputs, workers)) as finish:
            report = GroupReport(settings, outputs, roster, predictions, summary, validation(), saved.card)
            group_report.write_application(report, saved.content, quality)
            finish()
