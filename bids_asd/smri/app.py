"""What smri tells the workflow: how to read its people, how to fit, and how to score."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import Participants, read_participants
from bids_asd.dataset.roster import Exclusion, Exclusions
from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, Problems, UsageError
from bids_asd.runtime.parallel import Workers
from bids_asd.smri.application import SmriApplication
from bids_asd.smri.features.matrix import WHOLE_PERSON_NAMES, FeatureMatrix
from bids_asd.smri.features.recognition import by_likeness, exact_digests, linking_digests, read_training_rows
from bids_asd.smri.features.reconstruction_source import ReconstructionSource
from bids_asd.smri.features.table_source import TableSource
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.measuring import measure_scans
from bids_asd.smri.model.evaluation import MIN_PER_CLASS, local_sites
from bids_asd.smri.model.format import SMRI_FORMAT
from bids_asd.smri.model.growth import GrowthCurve, read_growth_curve, require_coverage
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.regression import SmriRegression
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.training import SmriTraining
from bids_asd.storage.models import SavedModel
from bids_asd.workflow.app import App
from bids_asd.workflow.study import Digests, Recognition, Source, Study


class SmriApp(App[SmriSettings, FeatureMatrix, SmriModel]):
    """Classifies people by the shape of their cortex."""

    model_format = SMRI_FORMAT
    result_desc = "lime"
    whole_person = WHOLE_PERSON_NAMES

    def __init__(self, settings: SmriSettings, dataset: Dataset, model: SmriModel | None) -> None:
        if settings.analysis_level == "participant" and settings.features_table and not model:
            raise UsageError(
                "With --features-table there is no participant work to do. Run the group level, or add --model."
            )
        if model and settings.new_sites:
            model = model.at_new_sites()
        super().__init__(model.settings_for(settings) if model else settings, dataset, model)

    @property
    def covariates(self) -> Sequence[str]:
        return self.settings.covariates

    @property
    def needed_by_model(self) -> Collection[str]:
        return self.model.columns if self.model else ()

    @property
    def reference_list(self) -> Path | None:
        return self.settings.site_reference

    def measure(self) -> Problems:
        if self.model:
            # Checked first, and not after hours of recon-all.
            self.required_columns(read_participants(self.settings, self.covariates, self.whole_person))
        if self.settings.features_table:
            return Problems()
        return measure_scans(self.settings, self.dataset, self.workers)

    def open(self, participants: Participants) -> Source[FeatureMatrix]:
        problems = Problems()
        source: Source[FeatureMatrix]
        with problems.collect():
            if self.settings.features_table:
                source = TableSource(self.settings, self.dataset, participants)
            else:
                source = ReconstructionSource(self.settings, self.dataset, participants, self.workers)
        with problems.collect():
            self._growth_curve()
        problems.raise_any()
        return source

    def required_columns(self, participants: Participants) -> Sequence[str]:
        if self.model:
            self.model.require_participants(participants, self.settings.same_sites)
            return () if self.model.fills_gaps else self.model.columns
        return ("site",)

    def whole_person_measures(self, data: FeatureMatrix, people: Sequence[str], names: Collection[str]) -> pd.DataFrame:
        return data.details.loc[people, list(names)]

    def ineligible(self, data: FeatureMatrix, people: pd.DataFrame, target: Target) -> Exclusions:
        incomplete = data.incomplete(list(people.index), self._features(data))
        complete = people.drop(index=list(incomplete))
        if self.model:
            no_model = Exclusion.of("the model has no local model for this site")
            return incomplete | dict.fromkeys(self.model.unscorable(complete), no_model)
        if self.settings.scope == "site":
            return incomplete | _at_small_sites(complete, target)
        return incomplete

    def digests(self, data: FeatureMatrix, people: Sequence[str]) -> Digests:
        return linking_digests(data.scans(people, self._features(data)), people)

    def identifying_digests(self, data: FeatureMatrix, people: Sequence[str]) -> Digests:
        return exact_digests(data.scans(people, self._features(data)), people)

    def recognise(self, data: FeatureMatrix, people: Sequence[str], saved: SavedModel[SmriModel]) -> Recognition:
        assert saved.folder
        model = saved.model
        copies = super().recognise(data, people, saved)
        names = [feature.name for feature in model.features]
        measures = saved.folder.resolve().with_name("measures.tsv")
        training = read_training_rows(measures, names, saved.training_set, model.n_people) if model.n_people else None
        return by_likeness(data.scans(people, model.features), copies, training)

    def inputs(self, study: Study[FeatureMatrix]) -> object:
        return study.data.contents(), self._growth_curve()

    def train(
        self, study: Study[FeatureMatrix], folds: list[Array], trainers: Workers
    ) -> SmriTraining | SmriRegression:
        curve = self._growth_curve()
        if curve and self.settings.growth_curve:
            age, sex = (study.people[name].dropna() if name in study.people else None for name in ("age", "sex"))
            require_coverage(curve, self.settings.growth_curve, age, sex)
        kind = SmriRegression if self.settings.target else SmriTraining
        return kind(self.settings, study, curve, folds, trainers)

    def apply(self, study: Study[FeatureMatrix]) -> SmriApplication:
        assert self.model
        return SmriApplication(self.settings, study, self.model, self.workers)

    def _features(self, matrix: FeatureMatrix) -> list[Feature]:
        """The features that are analysed: a saved model's, which the matrix must have, or else all."""
        if not self.model:
            return matrix.features
        self.model.require_features(matrix)
        return self.model.features

    def _growth_curve(self) -> GrowthCurve | None:
        """The user's own curve. A saved model keeps the one that it was trained with."""
        if self.model or not self.settings.growth_curve:
            return None
        return read_growth_curve(self.settings.growth_curve)


def _at_small_sites(people: pd.DataFrame, target: Target) -> dict[str, Exclusion]:
    """With --scope site, those whose site is too small for a model of its own."""
    large = local_sites(Cohort.of(people, target))
    if not large:
        raise DataError(
            f"No site has {MIN_PER_CLASS} people in each group. Use --scope global, or check --site-column."
        )
    exclusion = Exclusion.of(f"site has under {MIN_PER_CLASS} people in a group, so no local model")
    return dict.fromkeys(people.index[~people["site"].isin(list(large))], exclusion)


APP = SmriApp
