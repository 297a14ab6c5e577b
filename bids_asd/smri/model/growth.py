"""V(age, sex): the expected volume of cortical grey matter."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bids_asd.dataset.codings import sex_of
from bids_asd.dataset.tables import canonical, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing

CONTROLS_PER_DEGREE = 15
_KNOTS = 64


@dataclass(frozen=True)
class GrowthCurve:
    """The volume of cortex that is expected at each age, for each sex.

    `curves` has, for each sex, rising ages in years and the volumes to interpolate between. Its only key is "" when sex
    is not used.
    """

    curves: dict[str, tuple[Array, Array]]

    @property
    def covariates(self) -> list[str]:
        """Those of age and sex that the expected volume depends on."""
        depends_on = {"age": any(np.ptp(ages) for ages, _ in self.curves.values()), "sex": len(self.curves) > 1}
        return [name for name, depends in depends_on.items() if depends]

    def __call__(self, age: Array, sex: Array) -> Array:
        """The expected volumes, as (people,). A sex that has no curve gets the mean of the curves."""
        by_sex = {name: np.interp(age, *curve) for name, curve in self.curves.items()}
        volume = np.mean(list(by_sex.values()), axis=0)
        for name, values in by_sex.items():
            volume = np.where(sex == name, values, volume)
        return volume


def age_degree(n_controls: int) -> int:
    """The degree of the polynomial in age that so many controls can support."""
    return min(3, 1 + n_controls // (2 * CONTROLS_PER_DEGREE))


def fit_growth_curve(volume: Array, age: Array, sex: Array) -> GrowthCurve:
    """Fit a curve to people's cortical `volume`, `age` in years and `sex`, each (people,).

    Log volume is a polynomial in log(1 + age), with an offset for each sex. The degree grows with the number of people,
    up to a cubic. The curve is flat beyond their ages.
    """
    degree = min(age_degree(len(age)), len(np.unique(age)) - 1)
    sexes = np.unique(sex)
    centre = np.log1p(age).mean()

    def design(ages: Array, levels: Array) -> Array:
        powers = (np.log1p(ages) - centre)[:, None] ** np.arange(degree + 1)
        return np.column_stack([powers, levels[:, None] == sexes])

    rows = design(age, sex)
    # One imaginary average person of each sex, so that a lone girl's volume is not taken for the norm.
    prior = np.diag(np.r_[1e-9, np.full(degree, 1e-3), np.ones(len(sexes))])
    coefficients = np.linalg.solve(rows.T @ rows + prior, rows.T @ np.log(volume))
    ages = np.linspace(age.min(), age.max(), _KNOTS)
    curves = {}
    for name in sexes:
        log_volumes = design(ages, np.full(_KNOTS, name)) @ coefficients
        curves[str(name)] = (ages, np.exp(log_volumes))
    return GrowthCurve(curves)


def read_growth_curve(path: Path) -> GrowthCurve:
    """Read the table that --growth-curve names, with the columns `age` (years), `sex` and `volume` (any unit)."""
    table = read_table(path, lambda name: canonical(name) in ("age", "sex", "volume"))
    ages, volumes = (table.numbers(table.require(name)) for name in ("age", "volume"))
    sexes = np.array([sex_of(cell, {}) for cell in table.text(table.require("sex"))], dtype=str)
    if not len(ages) or not ((ages >= 0) & (volumes > 0)).all():
        raise DataError(f"{path} must have an age in years and a positive volume in every row. Correct it.")
    curves = {}
    for sex in np.unique(sexes):
        points = np.unique(np.column_stack([ages, volumes])[sexes == sex], axis=0)
        if (np.diff(points[:, 0]) == 0).any():
            raise DataError(f"{path} gives two volumes for one age and sex ({sex}). Keep one.")
        curves[str(sex)] = (points[:, 0].copy(), points[:, 1].copy())
    return GrowthCurve(curves)


def require_coverage(curve: GrowthCurve, path: Path, age: Array | None, sex: Array | None) -> None:
    """Stop unless the curve read from `path` covers everybody's sex, and their age to within a year.

    `age` and `sex` are (people,), or None if the participants table lacks them. Only age is required.
    """
    if age is None:
        raise DataError(f"{path} gives volumes by age, but there are no ages to adjust for. Check --age-column.")
    if sex is not None and (absent := set(sex) - set(curve.curves)):
        raise DataError(f"{path} has no rows for sex {listing(sorted(absent))}. Add them, or use the same coding.")
    youngest = max(ages[0] for ages, _ in curve.curves.values())
    oldest = min(ages[-1] for ages, _ in curve.curves.values())
    if age.min() < youngest - 1 or age.max() > oldest + 1:
        raise DataError(
            f"{path} covers ages {youngest:g} to {oldest:g}, and the participants are {age.min():g} to "
            f"{age.max():g} years old. Extend the curve, or check its unit."
        )
