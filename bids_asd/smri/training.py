"""An smri training run: features to a cross-validated result, atlases, personal maps and a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.diagnosis import accuracy, decide
from bids_asd.evaluation.nested import shuffled_for_comparison
from bids_asd.evaluation.summary import Accuracy, Summary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.findings import SmriFindings, trained_model, training_people
from bids_asd.smri.model.adjustment import growth_exponents
from bids_asd.smri.model.atlas import build_atlases
from bids_asd.smri.model.deviations import fit_norms, held_out_z_scores
from bids_asd.smri.model.evaluation import (
    GLOBAL,
    ScopeResult,
    cross_validated_scores,
    evaluate,
    headline_scores,
    leave_one_site_out,
    sites_without_controls,
)
from bids_asd.smri.model.growth import GrowthCurve
from bids_asd.smri.model.search import Search
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.group import model_sections, training_parts
from bids_asd.smri.report.methods import describe_model
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.summary import Candidate, LocalModel, Published, SmriSummary, UnseenSites
from bids_asd.workflow.app import Training
from bids_asd.workflow.study import Study


class SmriTraining(SmriFindings, Training[SmriModel]):
    """The global and the local models, evaluated on the outer `folds`. Making one does all of the fitting."""

    def __init__(
        self,
        settings: SmriSettings,
        study: Study[FeatureMatrix],
        growth_curve: GrowthCurve | None,
        folds: list[Array],
        trainers: Workers,
    ) -> None:
        self._settings = settings
        matrix = study.data
        cohort = study.cohort
        log.info("Analysing %d people and %d features", len(cohort), len(matrix.features))
        people = training_people(study, matrix.features)
        exponents = growth_exponents(matrix.features)
        search = Search(settings.selectors, settings.classifiers, exponents, growth_curve, settings.seed)

        self._scopes, explanations = evaluate(people, cohort, folds, search, settings.scope, trainers)
        has_global = GLOBAL in self._scopes
        self._on_unseen_sites = leave_one_site_out(people, cohort, search, trainers) if has_global else None
        self._published = _as_published(settings, study, search, trainers)
        super().__init__(study, matrix.features, explanations, held_out_z_scores(people, cohort, matrix.features))

        scores = headline_scores(self._scopes, len(cohort))
        without_controls = sites_without_controls(cohort)
        predicted = np.where(np.isin(cohort.site, without_controls), np.nan, decide(scores))
        self.columns = {"score": scores, "predicted": predicted}
        norms = fit_norms(people, cohort, matrix.features)
        self.model = trained_model(study, people, self._scopes, norms=norms, sites_without_controls=without_controls)
        self.card = describe_model(self.model)
        self.model_name = "global model" if has_global else "local model"
        self.cross_validate = partial(cross_validated_scores, people, search, settings.scope)

    def summarise(self, shared: Summary) -> SmriSummary:
        matrix = self.study.data
        cohort = self.study.cohort
        by_site = {site: result for site, result in self._scopes.items() if site != GLOBAL}
        if len(shared.sites) == 1 and self._settings.scope == "both":
            # An only site's local model is the global one.
            by_site = dict.fromkeys(shared.sites, self._scopes[GLOBAL])
        return SmriSummary.of(
            shared,
            {site: _local_model(cohort, result) for site, result in by_site.items()},
            **(_choices(cohort, self._scopes[GLOBAL]) if GLOBAL in self._scopes else {}),
            n_features=len(matrix.features),
            ignored_columns=matrix.ignored_columns,
            **self.own_figures(),
            leave_one_site_out=_unseen_sites(cohort, self._on_unseen_sites),
            as_published=self._published,
        )

    def report(self, results: GroupResults[SmriSummary]) -> OwnParts:
        assert results.effects
        atlases = build_atlases(self._scopes, self.matrix.features, results.effects.table)
        atlases.write(results.outputs.group)
        sections = [
            *self.write_findings(results),
            *model_sections(results, self._settings, self.model, self._scopes, atlases),
        ]
        return training_parts(results, self._settings, self.model, sections, self.quality, self.has_sessions)


def _as_published(
    settings: SmriSettings, study: Study[FeatureMatrix], search: Search, trainers: Workers
) -> Published | None:
    """The scores by the paper's order of steps, and like it on the cortex alone, if --as-published asks for them."""
    if not settings.as_published:
        return None
    # This imports scikit-learn, which takes a second that no default run needs.
    from bids_asd.smri.model.published import as_published

    matrix, cohort = study.data, study.cohort
    features = [feature for feature in matrix.features if feature.is_cortical] or matrix.features
    people = training_people(study, features)
    search = replace(search, exponents=growth_exponents(features))
    return as_published(people, cohort, shuffled_for_comparison(cohort, settings), search, trainers)


def _accuracy(cohort: Cohort, scores: Array) -> Accuracy:
    return accuracy(cohort, scores, decide(scores))


def _choices(cohort: Cohort, result: ScopeResult) -> dict[str, Any]:
    """The summary's fields that say what one scope's search tried, and what it chose."""
    members = cohort[result.rows]
    return result.choices() | {
        "candidates": [
            Candidate(selector=selector, classifier=classifier, **vars(_accuracy(members, scores)))
            for (selector, classifier), scores in result.candidate_scores.items()
        ]
    }


def _local_model(cohort: Cohort, result: ScopeResult) -> LocalModel:
    return LocalModel(**vars(_accuracy(cohort[result.rows], result.score)), **_choices(cohort, result))


def _unseen_sites(cohort: Cohort, scores: Array | None) -> UnseenSites | None:
    """The summary's figures for the `scores` from `leave_one_site_out`, if there are any."""
    if scores is None:
        return None
    return UnseenSites(
        auc=float(cohort.performance(scores)),
        auc_ci=cohort.target.interval(cohort, scores),
        sites={site: float(cohort[rows].performance(scores[rows])) for site, rows in cohort.by_site().items()},
    )
