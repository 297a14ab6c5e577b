"""From raw features to the 0-1 scale: growth curve, harmonisation, then min-max scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.growth import GrowthCurve, fit_growth_curve
from bids_asd.smri.model.harmonisation import Harmonisation, SiteEffect, site_effect
from bids_asd.storage.cache import storable

_GROWTH_EXPONENTS = {"volume": 1.0, "area": 2 / 3}
QUADRATIC_AGE_FROM = 100


@dataclass(frozen=True)
class Observations:
    """All that a model may know of people, which is everything but their diagnosis.

    `covariates` holds `age`, `sex` and the user's own, where the dataset has them: floats, or text for categories.
    """

    values: Array
    site: Array
    cortex_volume: Array
    covariates: dict[str, Array]

    @classmethod
    def of(cls, brains: Brains, people: pd.DataFrame, features: Sequence[Feature]) -> "Observations":
        names = [name for name in people if name in ("age", "sex") or name.startswith("+")]
        return cls(
            np.ascontiguousarray(brains.values.loc[people.index, [feature.name for feature in features]], float),
            np.array(people["site"].astype("str").fillna("") if "site" in people else [""] * len(people), dtype=str),
            brains.details.loc[people.index, "cortex_volume"].to_numpy(float),
            {name: np.array(people[name], float if people[name].dtype.kind == "f" else str) for name in names},
        )

    def __getitem__(self, rows: Array) -> "Observations":
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return Observations(self.values[rows], self.site[rows], self.cortex_volume[rows], covariates)

    def age_and_sex(self) -> tuple[Array, Array]:
        n = len(self.site)
        return self.covariates.get("age", np.zeros(n)), self.covariates.get("sex", np.full(n, ""))


def growth_exponents(features: Sequence[Feature]) -> Array:
    return np.array([_GROWTH_EXPONENTS.get(feature.measure, 0.0) for feature in features])


@storable
class Adjustment(BaseEstimator):
    """With no `growth_curve`, one is fitted on the controls. The paper itself does not `harmonise`."""

    def __init__(self, exponents: Array, growth_curve: GrowthCurve | None = None, harmonise: bool = True) -> None:
        self.exponents = exponents
        self.growth_curve = growth_curve
        self.harmonise = harmonise

    def fit(self, people: Observations, is_case: Array) -> "Adjustment":
        controls = ~is_case & (people.cortex_volume > 0)
        self.growth_ = self.growth_curve
        if self.growth_ is None and controls.any() and {"age", "sex"} & set(people.covariates):
            age, sex = people.age_and_sex()
            self.growth_ = fit_growth_curve(people.cortex_volume[controls], age[controls], sex[controls])
        self.ranges_, self.levels_ = {}, {}
        for name, values in people.covariates.items():
            if values.dtype.kind == "f":
                self.ranges_[name] = (float(values.min()), float(values.max()))
            else:
                levels, counts = np.unique(values, return_counts=True)
                # A level with one member would have that person's data as its effect.
                self.levels_[name] = [str(level) for level in levels[counts > 1]]
        self.age_degree_ = 2 if len(is_case) >= QUADRATIC_AGE_FROM else 1
        adjusted, self.harmonisation_ = self._relative_to_growth(people), None
        if self.harmonise:
            design = self._design(people)
            self.harmonisation_ = Harmonisation().fit(adjusted, people.site, design)
            adjusted = self.harmonisation_.transform(adjusted, people.site, design)
        self.control_mean_ = adjusted[~is_case].mean(axis=0)
        self.minimum_, span = adjusted.min(axis=0), np.ptp(adjusted, axis=0)
        self.span_ = np.where(span > 0, span, 1.0)
        return self

    def transform(self, people: Observations, aligned: Mapping[str, SiteEffect] | None = None) -> Array:
        adjusted = self._relative_to_growth(people)
        if self.harmonisation_:
            adjusted = self.harmonisation_.transform(adjusted, people.site, self._design(people), aligned)
        return (adjusted - self.minimum_) / self.span_

    def align(self, controls: Observations) -> SiteEffect:
        """The effect of a new site, such that its controls land where the training controls did."""
        assert self.harmonisation_
        standardised = self.harmonisation_.standardise(self._relative_to_growth(controls), self._design(controls))
        location, scale = site_effect(standardised - self.control_mean_)
        return location + (1 - scale) * self.control_mean_, scale

    def _relative_to_growth(self, people: Observations) -> Array:
        if self.growth_ is None:
            return people.values
        exponents, kind = np.unique(self.exponents, return_inverse=True)
        return people.values / (self.growth_(*people.age_and_sex())[:, None] ** exponents).take(kind, axis=1)

    def _design(self, people: Observations) -> Array:
        columns = [np.empty((len(people.site), 0))]
        for name, (low, high) in self.ranges_.items():
            values = np.clip(people.covariates[name], low, high)
            if name == "age":
                values, low, high = np.log1p(values), np.log1p(low), np.log1p(high)
            scaled = (values - low) / (high - low or 1)
            columns.append(scaled[:, None] ** np.arange(1, 1 + (self.age_degree_ if name == "age" else 1)))
        for name, levels in self.levels_.items():
            columns.append(people.covariates[name][:, None] == np.array(levels[1:], dtype=str))
        return np.hstack(columns)
