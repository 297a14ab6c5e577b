"""An smri training run with --target: features to a cross-validated number, an atlas, personal maps and a model."""

from functools import partial

from bids_asd.evaluation.nested import out_of_fold_mean
from bids_asd.evaluation.quantity import Means, out_of_fold_means, score_columns
from bids_asd.evaluation.summary import TargetSummary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.findings import SmriFindings, trained_model, training_people
from bids_asd.smri.model.adjustment import growth_exponents
from bids_asd.smri.model.atlas import build_atlases
from bids_asd.smri.model.evaluation import GLOBAL, cross_validated_scores, evaluate, leave_one_site_out
from bids_asd.smri.model.growth import GrowthCurve
from bids_asd.smri.model.search import Search
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.atlases import atlas_section
from bids_asd.smri.report.group import training_parts
from bids_asd.smri.report.methods import describe_model
from bids_asd.smri.settings import RIDGE, SmriSettings
from bids_asd.smri.summary import SmriTargetSummary, UnseenSitesCorrelation
from bids_asd.workflow.app import Training
from bids_asd.workflow.study import Study


class SmriRegression(SmriFindings, Training[SmriModel]):
    """One ridge regression for everybody, evaluated on the outer `folds`. Making one does all of the fitting."""

    model_name = "global model"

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
        search = Search((RIDGE,), (RIDGE,), growth_exponents(matrix.features), growth_curve, settings.seed)
        scopes, explanations = evaluate(people, cohort, folds, search, GLOBAL, trainers)
        self._result = scopes[GLOBAL]
        self._on_unseen_sites = leave_one_site_out(people, cohort, search, trainers)
        super().__init__(study, matrix.features, explanations, z=None)

        relative = out_of_fold_mean(folds, [fold.score * fold.unit for fold in self._result.folds])
        self.columns = score_columns(out_of_fold_means(cohort, folds), relative, self._result.score)
        self.model = trained_model(study, people, scopes, norms=None, sites_without_controls=[], means=Means.of(cohort))
        self.card = describe_model(self.model)
        self.cross_validate = partial(cross_validated_scores, people, search, GLOBAL)

    def summarise(self, shared: TargetSummary) -> SmriTargetSummary:
        cohort = self.study.cohort
        unseen = None
        if (scores := self._on_unseen_sites) is not None:
            unseen = UnseenSitesCorrelation(
                r=float(cohort.performance(scores)), r_ci=cohort.target.interval(cohort, scores)
            )
        return SmriTargetSummary(
            **vars(shared),
            **self.own_figures(),
            **self._result.choices(),
            n_features=len(self.matrix.features),
            ignored_columns=self.matrix.ignored_columns,
            leave_one_site_out=unseen,
        )

    def report(self, results: GroupResults[SmriTargetSummary]) -> OwnParts:
        assert results.effects
        atlases = build_atlases({GLOBAL: self._result}, self.matrix.features, results.effects.table)
        atlases.write(results.outputs.group)
        sections = [*self.write_findings(results), atlas_section(results, atlases.atlas, self.model.parcellation)]
        return training_parts(results, self._settings, self.model, sections, self.quality, self.has_sessions)
