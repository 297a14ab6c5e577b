"""An smri run with --model, at either level."""

from bids_asd.evaluation.summary import AnySummary, TargetSummary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.parallel import Workers
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.findings import SmriFindings
from bids_asd.smri.model.applying import align_sites, explain_people, reference_controls, score_people, z_scores
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.group import application_parts
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.summary import AnySmriSummary, SmriSummary, SmriTargetSummary
from bids_asd.workflow.study import Study


class SmriApplication(SmriFindings):
    """The scores that a saved model gives new people, with any new site aligned on the study's reference."""

    def __init__(self, settings: SmriSettings, study: Study[FeatureMatrix], model: SmriModel, workers: Workers) -> None:
        self._settings = settings
        self._model = model
        controls = {}
        if reference := study.reference:
            controls = reference_controls(model, reference.data, reference.people, settings.site_reference)
        aligned = align_sites(model, controls)
        people = model.observe(study.data, study.people)
        self.columns = score_people(model, people, aligned, has_reference=reference is not None)
        explanations = explain_people(model, people, aligned, settings.seed, workers)
        z = None if model.means else z_scores(model, people, controls)
        super().__init__(study, model.features, explanations, z)

    def summarise(self, shared: AnySummary) -> AnySmriSummary:
        if isinstance(shared, TargetSummary):
            return SmriTargetSummary(**vars(shared), **self.own_figures())
        return SmriSummary.of(shared, {}, **self.own_figures())

    def report(self, results: GroupResults[AnySmriSummary]) -> OwnParts:
        findings = self.write_findings(results)
        return application_parts(results, self._settings, self._model, findings, self.quality, self.has_sessions)
