"""What an smri analysis writes, whether it trained a model or applied one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.covariates import dropped_covariates
from bids_asd.evaluation.effects import Measures
from bids_asd.report.page import Section
from bids_asd.report.results import GroupResults
from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import EULER, WHOLE_PERSON, FeatureMatrix
from bids_asd.smri.features.quality import count_versions, scan_quality, write_quality
from bids_asd.smri.freesurfer.anatomy import UNITS, Feature
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.deviations import extremes_by_group
from bids_asd.smri.model.evaluation import ScopeResult
from bids_asd.smri.model.explanation import Explanations
from bids_asd.smri.model.sites import site_marks
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.deviations import deviations_section, write_deviations
from bids_asd.smri.report.effect_maps import effect_maps_section
from bids_asd.smri.report.exports import export_effects
from bids_asd.smri.report.personal import personal_files
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.app import Findings
from bids_asd.workflow.study import Study


class SmriFindings(Findings):
    """The measures and files that follow from a study's `features`, with everybody's `explanations` and `z` scores.

    An analysis of a target has no z-scores.
    """

    def __init__(
        self, study: Study[FeatureMatrix], features: list[Feature], explanations: Explanations, z: Array | None
    ) -> None:
        self.study = study
        self.matrix = study.data.only(features)
        self.explanations = explanations
        self.deviations = None if z is None else pd.DataFrame(z, study.people.index, self.matrix.values.columns)
        self.quality = scan_quality(study.data, study.people)
        euler = self.quality[[EULER]].to_numpy(float)
        self.baselines = (
            [] if np.isnan(euler).all() else [Baseline("scan_quality", "scan quality", euler, is_confound=True)]
        )

    @property
    def has_sessions(self) -> bool:
        """Whether anybody's analysed scan belongs to a session."""
        return self.matrix.has_sessions(list(self.study.people.index))

    def measures(self) -> Measures | None:
        people = self.study.people.index
        if not len(people):
            return None
        whole_person = self.matrix.details.loc[people, list(WHOLE_PERSON)].dropna(axis="columns", how="all")
        descriptions = {feature.name: _describe(feature, self.matrix.spread) for feature in self.matrix.features}
        return Measures(self.matrix.values.loc[people].join(whole_person), descriptions | WHOLE_PERSON)

    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        return personal_files(writer, self.study.roster, self.matrix, predictions, self.explanations, self.deviations)

    def own_figures(self) -> dict[str, Any]:
        """The fields of the summary that every smri analysis has."""
        figures: dict[str, Any] = {"freesurfer_versions": count_versions(self.quality)}
        if self.deviations is not None:
            is_case = self.study.people.reindex(columns=["is_case"])["is_case"]
            figures["extreme_deviations"] = extremes_by_group(self.deviations, is_case)
        return figures

    def write_findings(self, results: GroupResults[Any]) -> list[Section]:
        """Write the quality, the effects' maps and the deviations, and return the sections on the last two."""
        folder = results.outputs.group
        write_quality(self.quality, folder)
        sections = []
        if results.effects and results.effects.table["effect"].notna().any():
            export_effects(results.effects.table, self.matrix, folder / "maps")
            sections.append(effect_maps_section(results, results.effects, self.matrix))
        if self.deviations is not None:
            write_deviations(self.deviations, folder)
            sections.append(deviations_section(results, self.deviations, self.study.digests))
        return sections


def training_people(study: Study[FeatureMatrix], features: Sequence[Feature]) -> Observations:
    """What a model may learn from. A covariate that most of a group lacks would tell who is in it, and is dropped."""
    people = study.people.drop(columns=dropped_covariates(study.people, study.target))
    return Observations.of(study.data, people, features)


def trained_model(
    study: Study[FeatureMatrix], people: Observations, scopes: dict[str, ScopeResult], **own: Any
) -> SmriModel:
    """The model to save, from each scope's final fit on `people`. `own` has the fields that depend on the target."""
    return SmriModel(
        features=study.data.features,
        parcellation=study.data.parcellation,
        spread=study.data.spread,
        columns=list(people.covariates),
        models={scope: result.final.model for scope, result in scopes.items()},
        n_people=len(study.cohort),
        site_marks=site_marks(study.roster.participants),
        **own,
    )


def _describe(feature: Feature, spread: str) -> str:
    """A feature's line in the sidecar of measures.tsv."""
    if feature.bound:
        statistic = f"Median {'minus' if feature.bound == 'lower' else 'plus'} {spread} of vertex"
    else:
        statistic = feature.statistic
    return f"{statistic} {feature.measure} ({UNITS[feature.measure]}), unadjusted"
