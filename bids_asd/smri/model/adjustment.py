"""From raw features to the 0-1 scale: growth curve, harmonisation, then min-max scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import sites_of
from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.growth import GrowthCurve, fit_growth_curve
from bids_asd.smri.model.harmonisation import Harmonisation, SiteEffect, site_effect

_GROWTH_EXPONENTS = {"volume": 1.0, "area": 2 / 3}
QUADRATIC_AGE_FROM = 100


@dataclass(frozen=True)
class Observations:
    """All that a model may know of people, which is everything but their diagnosis.

    `values` are the unadjusted (people, features), and every other array is (people,). `covariates` holds `age`, `sex`
    and the user's own, whose names start with `+`, where the dataset has them: floats, or text for categories.
    A gap is NaN, or empty text.
    """

    values: Array
    site: Array
    cortex_volume: Array
    covariates: dict[str, Array]

    @classmethod
    def of(cls, matrix: FeatureMatrix, people: pd.DataFrame, features: Sequence[Feature]) -> "Observations":
        """Gather these `features`, and the site and covariates, for these rows of the roster."""
        names = [name for name in people if name in ("age", "sex") or name.startswith("+")]
        return cls(
            np.ascontiguousarray(matrix.values.loc[people.index, [feature.name for feature in features]], float),
            sites_of(people),
            matrix.details.loc[people.index, "cortex_volume"].to_numpy(float),
            {name: _as_array(people[name]) for name in names},
        )

    def __getitem__(self, rows: Array) -> "Observations":
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return Observations(self.values[rows], self.site[rows], self.cortex_volume[rows], covariates)

    def age_and_sex(self) -> tuple[Array, Array]:
        """What a growth curve takes: everybody's age in years and sex, or 0 and "" where the dataset has none."""
        n = len(self.site)
        return self.covariates.get("age", np.zeros(n)), self.covariates.get("sex", np.full(n, ""))


def _as_array(column: pd.Series) -> Array:
    return column.to_numpy(float) if column.dtype.kind == "f" else np.array(column.fillna(""), str)


def is_gap(covariate: Array) -> Array:
    """A mask of the people who lack one of the `covariates` of `Observations`."""
    return np.isnan(covariate) if covariate.dtype.kind == "f" else covariate == ""


def growth_exponents(features: Sequence[Feature]) -> Array:
    """The power of the growth curve that each feature is divided by: 1 for a volume, 2/3 for an area, else 0."""
    return np.array([_GROWTH_EXPONENTS.get(feature.measure, 0.0) for feature in features])


@dataclass(frozen=True)
class CovariateDesign:
    """Turns covariates into the columns of a regression, as far as the training people had them.

    `ranges` has each number's lowest and highest value, and `levels` each category's. Age enters as a polynomial of
    `age_degree` in its logarithm. `usual` has each number's median and each category's commonest level, which fill any
    gap. It is empty in a model of format 1, which scores nobody who has one.
    """

    ranges: dict[str, tuple[float, float]]
    levels: dict[str, list[str]]
    age_degree: int
    usual: dict[str, float | str]

    @classmethod
    def of(cls, people: Observations) -> "CovariateDesign":
        """The design for these training people."""
        ranges = {}
        levels = {}
        usual: dict[str, float | str] = {}
        for name, values in people.covariates.items():
            known = values[~is_gap(values)]
            if values.dtype.kind == "f":
                known = known if len(known) else np.zeros(1)
                ranges[name] = (float(known.min()), float(known.max()))
                usual[name] = float(np.median(known))
            else:
                found, counts = np.unique(known, return_counts=True)
                # A level with one member would have that person's data as its effect.
                levels[name] = [str(level) for level in found[counts > 1]]
                usual[name] = str(found[counts.argmax()]) if len(known) else ""
        return cls(ranges, levels, 2 if len(people.site) >= QUADRATIC_AGE_FROM else 1, usual)

    def filled(self, people: Observations) -> Observations:
        """The people with the `usual` value wherever they lack a covariate."""
        covariates = dict(people.covariates)
        for name, usual in self.usual.items():
            # A column that nobody has a value in is read as numbers, whatever it held in training.
            gaps = is_gap(covariates[name])
            covariates[name] = np.full(len(gaps), usual) if gaps.all() else np.where(gaps, usual, covariates[name])
        return replace(people, covariates=covariates)

    @property
    def varying(self) -> list[str]:
        """The covariates in which the training people differ."""
        numbers = [name for name, (low, high) in self.ranges.items() if low < high]
        return numbers + [name for name, levels in self.levels.items() if len(levels) > 1]

    @property
    def age_column(self) -> int:
        """Which column of the design matrix is the first power of age."""
        return list(self.ranges).index("age")

    def __call__(self, people: Observations) -> Array:
        """The design matrix, (people, columns) from 0 to 1. A number beyond the training range counts as its end."""
        people = self.filled(people)
        columns = [np.empty((len(people.site), 0))]
        for name, (low, high) in self.ranges.items():
            values = np.clip(people.covariates[name], low, high)
            degree = 1
            if name == "age":
                values, low, high = np.log1p(values), np.log1p(low), np.log1p(high)
                degree = self.age_degree
            scaled = (values - low) / (high - low or 1)
            columns.append(scaled[:, None] ** np.arange(1, degree + 1))
        for name, levels in self.levels.items():
            columns.append(people.covariates[name][:, None] == np.array(levels[1:], dtype=str))
        return np.hstack(columns)


@dataclass(frozen=True)
class Adjustment:
    """Takes raw features to the scale on which the training people run from 0 to 1.

    The arrays are (features,). `reference_mean`, `minimum` and `span` are of the harmonised training values.
    """

    exponents: Array
    growth: GrowthCurve | None
    design: CovariateDesign
    harmonisation: Harmonisation | None
    reference_mean: Array
    minimum: Array
    span: Array

    @classmethod
    def fit(
        cls,
        people: Observations,
        is_reference: Array,
        exponents: Array,
        growth: GrowthCurve | None = None,
        harmonise: bool = True,
    ) -> "Adjustment":
        """Fit to training people. The paper itself does not `harmonise`.

        `is_reference` masks those who set the norm, such as the controls. Without `growth`, a curve is fitted to them.
        """
        design = CovariateDesign.of(people)
        people = design.filled(people)
        growth = growth or _fit_growth(people[is_reference & (people.cortex_volume > 0)])
        adjusted = _relative_to_growth(people, growth, exponents)
        harmonisation = None
        if harmonise:
            covariates = design(people)
            harmonisation = Harmonisation.fit(adjusted, people.site, covariates, is_reference)
            adjusted = harmonisation.transform(adjusted, people.site, covariates)
        reference_mean = adjusted[is_reference].mean(axis=0)
        minimum = adjusted.min(axis=0)
        span = adjusted.max(axis=0) - minimum
        span[span == 0] = 1.0
        return cls(exponents, growth, design, harmonisation, reference_mean, minimum, span)

    @property
    def known_sites(self) -> list[str]:
        """The sites whose effects were fitted."""
        return list(self.harmonisation.sites) if self.harmonisation else []

    def transform(self, people: Observations, aligned: Mapping[str, SiteEffect] | None = None) -> Array:
        """Adjust people's features, giving (people, features) on the 0-1 scale, which new people may fall outside.

        `aligned` has the effects of new sites, from `align`.
        """
        adjusted = _relative_to_growth(self.design.filled(people), self.growth, self.exponents)
        if self.harmonisation:
            adjusted = self.harmonisation.transform(adjusted, people.site, self.design(people), aligned)
        return (adjusted - self.minimum) / self.span

    def align(self, controls: Observations) -> SiteEffect:
        """The effect of a new site, such that its controls land where the training controls did."""
        assert self.harmonisation
        relative = _relative_to_growth(self.design.filled(controls), self.growth, self.exponents)
        standardised = self.harmonisation.standardise(relative, self.design(controls))
        location, scale = site_effect(standardised - self.reference_mean)
        return location + (1 - scale) * self.reference_mean, scale


def _fit_growth(reference: Observations) -> GrowthCurve | None:
    """A growth curve for these people, or None if there are none or they have neither age nor sex."""
    if not len(reference.site) or not {"age", "sex"} & set(reference.covariates):
        return None
    return fit_growth_curve(reference.cortex_volume, *reference.age_and_sex())


def _relative_to_growth(people: Observations, growth: GrowthCurve | None, exponents: Array) -> Array:
    if growth is None:
        return people.values
    # Powers are slow, and there are only three different ones.
    distinct, index = np.unique(exponents, return_inverse=True)
    expected = growth(*people.age_and_sex())[:, None] ** distinct
    return people.values / expected.take(index, axis=1)
