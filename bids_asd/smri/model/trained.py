"""The saved smri model, and what it needs of new people's data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_asd.dataset.participants import Participants
from bids_asd.evaluation.cohort import sites_of
from bids_asd.evaluation.quantity import Means
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.freesurfer.parcellations import SCHAEFER, is_same, title_of
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.evaluation import GLOBAL
from bids_asd.smri.model.norms import Norms
from bids_asd.smri.model.search import BrainModel
from bids_asd.smri.model.sites import SiteMark, require_known_sites
from bids_asd.smri.settings import SmriSettings


@dataclass(frozen=True)
class SmriModel:
    """The `models` of one training run, under GLOBAL or their site, and the kind of features that they take.

    `spread` is as in `FeatureMatrix`. `columns` are those of the participants table that they adjust for. `norms` are
    those of the training controls, if there were enough. `n_people` were analysed, and `site_marks` tell their dataset.
    A model of format 1 has none of these, and names no `sites_without_controls`. Only a model of a target has its
    `means`.
    """

    features: list[Feature]
    parcellation: str
    spread: str
    columns: list[str]
    models: dict[str, BrainModel]
    norms: Norms | None
    n_people: int
    sites_without_controls: list[str]
    site_marks: dict[str, SiteMark]
    means: Means | None = None

    @property
    def known_sites(self) -> list[str]:
        """The sites whose effects were fitted."""
        return sorted({site for model in self.models.values() for site in model.adjustment.known_sites})

    @property
    def fills_gaps(self) -> bool:
        """Whether it can score someone who lacks a covariate."""
        return all(model.adjustment.design.usual for model in self.models.values())

    def at_new_sites(self) -> "SmriModel":
        """The model as it is for people at sites that it never saw, whatever those are called."""
        if GLOBAL not in self.models:
            raise DataError("--new-sites cannot be used: the model has only local models. Train with --scope both.")
        model = self.models[GLOBAL]
        assert model.adjustment.harmonisation
        adjustment = replace(model.adjustment, harmonisation=replace(model.adjustment.harmonisation, sites={}))
        models = {GLOBAL: replace(model, adjustment=adjustment)}
        norms = self.norms and replace(self.norms, sites={})
        means = self.means and replace(self.means, sites={})
        return replace(self, models=models, norms=norms, means=means, sites_without_controls=[])

    def settings_for(self, settings: SmriSettings) -> SmriSettings:
        """The settings under which new people's data are read as the training data were."""
        is_cortical = [feature.is_cortical for feature in self.features]
        return replace(
            settings,
            parcellation=self.parcellation if any(is_cortical) else None,
            features="bounds" if self.spread else "regional",
            subcortical=not all(is_cortical),
            no_subcortical=all(is_cortical),
            covariates=tuple(column[1:] for column in self.columns if column.startswith("+")),
        )

    def require_participants(self, participants: Participants, same_sites: bool) -> None:
        """Stop if the table lacks something that the model adjusts for, or may mean other sites by the same names."""
        if not same_sites:
            require_known_sites(participants, self.known_sites, self.site_marks)
        if absent := [column.lstrip("+") for column in self.columns if column not in participants.people]:
            raise DataError(f"The model adjusts for {listing(absent)}, which {participants.path} lacks. Add it.")

    def require_features(self, matrix: FeatureMatrix) -> None:
        """Stop if these features are of another kind than the model's, or lack some."""
        if cortical := [feature for feature in self.features if feature.is_cortical]:
            if self.spread != matrix.spread or not is_same(self.parcellation, matrix.parcellation):
                trained = _kind(self.parcellation, self.spread)
                given = _kind(matrix.parcellation, matrix.spread)
                raise DataError(f"The model was trained on {trained}, and these are {given}. Supply the same kind.")
            if SCHAEFER in self.parcellation:
                _require_same_size(cortical, matrix)
        if absent := [feature.name for feature in self.features if feature.name not in matrix.values]:
            raise DataError(f"The model was trained on features that these data lack: {listing(absent)}. Supply them.")

    def unscorable(self, people: pd.DataFrame) -> list[str]:
        """Those, of these rows of the roster, for whom there is neither a global model nor one of their site."""
        if GLOBAL in self.models:
            return []
        return list(people.index[~np.isin(self._sites_of(people), list(self.models))])

    def observe(self, matrix: FeatureMatrix, people: pd.DataFrame) -> Observations:
        """What the model needs to know of these rows of the roster."""
        if len(people):
            self._require_same_coding(people)
        observed = Observations.of(matrix, people[self.columns], self.features)
        return replace(observed, site=self._sites_of(people))

    def _sites_of(self, people: pd.DataFrame) -> Array:
        """Each person's site, spelt as in training where the model knows it."""
        spelling = {site.casefold(): site for site in self.known_sites}
        return np.array([spelling.get(site.casefold(), site) for site in sites_of(people)], str)

    def _require_same_coding(self, people: pd.DataFrame) -> None:
        """Stop if a column has numbers where training had categories, or the reverse, or if sex is coded otherwise."""
        design = next(iter(self.models.values())).adjustment.design
        for column in self.columns:
            values = people[column].dropna()
            if values.empty:
                continue
            is_number = values.dtype.kind == "f"
            is_recoded = is_number != (column in design.ranges)
            if column == "sex":
                codes = (*design.levels.get(column, ()), *values)
                is_recoded |= {code.isdecimal() for code in codes} == {True, False}
            if is_recoded:
                raise DataError(
                    f"The column {column.lstrip('+')} is not coded as it was in training. Use the same coding."
                )


def _kind(parcellation: str, spread: str) -> str:
    statistics = f"median -/+ {spread} features" if spread else "regional totals and means"
    return f"{title_of(parcellation)} {statistics}"


def _require_same_size(trained: list[Feature], matrix: FeatureMatrix) -> None:
    """Stop at a finer one of Schaefer's parcellations, which gives the same names to other regions."""
    regions = {feature[:2] for feature in trained}
    hemispheres = {hemisphere for hemisphere, _ in regions}
    given = {feature[:2] for feature in matrix.features if feature.is_cortical and feature.hemisphere in hemispheres}
    # Training may have dropped a few regions that too many people lacked.
    if len(given) > 1.05 * len(regions):
        raise DataError(
            f"The model was trained on {len(regions)} of Schaefer's regions, and these data have {len(given)}. Supply "
            "the parcellation of the same size."
        )
