"""What is usual for controls of an age, sex and site, and how far from it a person lies."""

from dataclasses import dataclass, replace

import numpy as np

from bids_asd.learning.shrinkage import believable_shares
from bids_asd.runtime.arrays import Array, median
from bids_asd.smri.model.adjustment import CovariateDesign, Observations
from bids_asd.smri.model.growth import age_degree
from bids_asd.smri.model.outliers import tame
from bids_asd.smri.model.site_means import MIN_SITE_SIZE, SiteMeans

# Box and Cox's powers, with 0 for the logarithm. Ventricles, above all, are skewed.
_POWERS = np.array([1, 0.5, 0, -0.5])
# What another power must gain in log likelihood to replace the first.
_CONVINCING = 2.0
_LEAST_FREEDOM = 3
# Features vary together, so that hundreds tell about as much of a site or an age as this many independent ones.
_INDEPENDENT_FEATURES = 10
# The controls say nothing of someone this many times younger or older than them all.
_AGE_REACH = 1.5


@dataclass(frozen=True)
class SiteNorm:
    """One site's `n` controls: the `centre` of their covariates, and each feature's `mean` there.

    `variance` is each feature's about the norm, and is known with `freedom` degrees of freedom.
    """

    n: int
    centre: Array
    mean: Array
    variance: Array
    freedom: float


@dataclass(frozen=True)
class Norms:
    """A regression of each feature on age, sex and any covariates, with each site's own level and spread.

    Features are first divided by their `unit` and raised to their `powers`. `slopes` is (covariate columns, features),
    and `uncertainty` is the inverse of the columns' products. `variance` is pooled over the sites, with `freedom`
    degrees of freedom, and its logarithm grows by `variance_slopes` with each column.
    """

    unit: Array
    powers: Array
    design: CovariateDesign
    slopes: Array
    uncertainty: Array
    variance: Array
    variance_slopes: Array
    freedom: float
    sites: dict[str, SiteNorm]

    @classmethod
    def fit(cls, controls: Observations, is_size: Array) -> "Norms | None":
        """Fit to `controls`, or give None if they are too few. `is_size` masks the regional areas and volumes."""
        all_sites = SiteMeans.of(controls.site)
        controls = controls[all_sites.counts[all_sites.codes] >= MIN_SITE_SIZE]
        if not len(controls.site):
            return None
        unit = np.where(is_size, np.maximum(median(controls.values), 1), 1)
        powers = np.ones(len(unit))
        powers[is_size] = _best_powers(controls.values[:, is_size] / unit[is_size], _Fit.of(controls))
        controls = _prepared(controls, unit, powers)
        fit = _Fit.of(controls)
        if fit.freedom < _LEAST_FREEDOM:
            return None

        slopes = fit.slopes(controls.values)
        squares = fit.residuals(controls.values) ** 2
        variance_slopes = np.zeros_like(slopes)
        if "age" in fit.design.ranges:
            variance_slopes[fit.design.age_column] = _variance_slopes(squares, fit)
        variance = (squares / np.exp(fit.columns @ variance_slopes)).sum(axis=0) / fit.freedom
        variance[variance <= 1e-18 * (controls.values**2).mean(axis=0)] = np.nan
        norms = cls(unit, powers, fit.design, slopes, fit.uncertainty, variance, variance_slopes, fit.freedom, {})
        # The slopes were fitted to these very people, whose residuals are smaller for it.
        kept_freedom = fit.freedom / (len(controls.site) - len(fit.sites.names))
        sites = {}
        for site in np.unique(controls.site).tolist():
            if (at_site := controls.site == site).sum() >= MIN_SITE_SIZE:
                sites[site] = norms._site_norm(controls[at_site], kept_freedom)
        return replace(norms, sites=sites)

    def with_site(self, site: str, controls: Observations) -> "Norms":
        """The same norms, with the level and spread that these further `controls` show for their `site`."""
        site_norm = self._site_norm(_prepared(controls, self.unit, self.powers), kept_freedom=1)
        return replace(self, sites=self.sites | {site: site_norm})

    def z_scores(self, people: Observations) -> Array:
        """The deviations of people who were not among the controls, as (people, features).

        They allow for the norms' own error, so another control's are standard normal. They are NaN for someone whose
        site, sex or age the controls did not have.
        """
        values = _box_cox(people.values / self.unit, self.powers)
        columns = self.design(people)
        is_covered = self._covers(people)
        z = np.full(values.shape, np.nan)
        for site, norm in self.sites.items():
            rows = np.flatnonzero((people.site == site) & is_covered)
            offsets = columns[rows] - norm.centre
            residuals = values[rows] - norm.mean - offsets @ self.slopes
            leverage = 1 / norm.n + np.vecdot(offsets @ self.uncertainty, offsets)
            variance = norm.variance * (np.exp(offsets @ self.variance_slopes) + leverage[:, None])
            z[rows] = _normal_scores(residuals / np.sqrt(variance), norm.freedom)
        return z

    def _covers(self, people: Observations) -> Array:
        is_covered = np.ones(len(people.site), dtype=bool)
        if self.design.levels.get("sex"):
            is_covered &= np.isin(people.covariates["sex"], self.design.levels["sex"])
        if "age" in self.design.ranges:
            youngest, oldest = self.design.ranges["age"]
            age = people.covariates["age"]
            is_covered &= (youngest <= _AGE_REACH * age) & (age <= _AGE_REACH * oldest)
        return is_covered

    def _site_norm(self, controls: Observations, kept_freedom: float) -> SiteNorm:
        """The norm of one site's prepared `controls`, whose residuals keep this share of their degrees of freedom."""
        columns = self.design(controls)
        centre = columns.mean(axis=0)
        mean = controls.values.mean(axis=0)
        residuals = controls.values - mean - (columns - centre) @ self.slopes
        freedom = kept_freedom * (len(columns) - 1)
        own = (residuals**2 / np.exp((columns - centre) @ self.variance_slopes)).sum(axis=0) / freedom
        ratios, prior_freedom = _moderated(own / self.variance, freedom)
        # The pooled variance is all that the other sites can lend.
        lent = min(prior_freedom, self.freedom - freedom if self.freedom >= freedom else self.freedom)
        variance = (lent * ratios * self.variance + freedom * own) / (lent + freedom)
        return SiteNorm(len(columns), centre, mean, variance, lent + freedom)


@dataclass(frozen=True)
class _Fit:
    """Least squares within the sites of some controls. `columns` are their covariates, less their site's means."""

    design: CovariateDesign
    sites: SiteMeans
    columns: Array
    uncertainty: Array
    freedom: int

    @classmethod
    def of(cls, controls: Observations) -> "_Fit":
        design = replace(CovariateDesign.of(controls), age_degree=age_degree(len(controls.site)))
        sites = SiteMeans.of(controls.site)
        columns = sites.removed_from(design(controls))
        columns[np.abs(columns) < 1e-9] = 0
        products = columns.T @ columns
        uncertainty = np.linalg.pinv(products, rtol=1e-10, hermitian=True)
        n_slopes = round(np.trace(uncertainty @ products))
        return cls(design, sites, columns, uncertainty, len(columns) - len(sites.names) - n_slopes)

    def slopes(self, values: Array) -> Array:
        return self.uncertainty @ (self.columns.T @ values)

    def residuals(self, values: Array) -> Array:
        return self.sites.removed_from(values) - self.columns @ self.slopes(values)


def _prepared(controls: Observations, unit: Array, powers: Array) -> Observations:
    """The controls on the norms' scale, without extreme values or brains."""
    tamed, is_usual = tame(replace(controls, values=_box_cox(controls.values / unit, powers)))
    return tamed[is_usual]


def _box_cox(values: Array, powers: Array) -> Array:
    """Transform each column of (people, features) by its power. Those of power 1 may be negative."""
    result = values.copy()
    for power in _POWERS[1:]:
        sizes = _at_least_tiny(values[:, powers == power])
        result[:, powers == power] = (sizes**power - 1) / power if power else np.log(sizes)
    return result


def _at_least_tiny(sizes: Array) -> Array:
    """A structure's volume can be 0, which has no logarithm."""
    return np.maximum(sizes, 0.01)


def _best_powers(sizes: Array, fit: _Fit) -> Array:
    """For each column of (controls, features), the power under which its residuals are most nearly normal."""
    log_sum = np.log(_at_least_tiny(sizes)).sum(axis=0)
    likelihoods = []
    for power in _POWERS:
        squares = (fit.residuals(_box_cox(sizes, np.full(sizes.shape[1], power))) ** 2).sum(axis=0)
        likelihoods.append(
            (power - 1) * log_sum - len(sizes) / 2 * np.log(squares + 1e-12) + _CONVINCING * (power == 1)
        )
    return _POWERS[np.argmax(likelihoods, axis=0)]


def _variance_slopes(squares: Array, fit: _Fit) -> Array:
    """How the log of each feature's variance grows with age, from the (controls, features) squared residuals.

    What all features share, and what each adds to that, are both shrunk by as much as they may be chance.
    """
    age = fit.columns[:, fit.design.age_column]
    information = age @ age
    slopes = np.zeros(squares.shape[1])
    if information < 1e-9:
        return slopes
    for _ in range(3):
        relative = squares / np.exp(np.outer(age, slopes)) + 1e-300
        slopes += age @ (relative / fit.sites.of_people(relative)) / information
    error = np.sqrt(2 / information)
    shared = slopes.mean()
    shared *= shared**2 / (shared**2 + error**2 / min(len(slopes), _INDEPENDENT_FEATURES))
    return shared + (slopes - shared) * believable_shares((slopes - shared) / error)


def _moderated(ratios: Array, freedom: float) -> tuple[float, float]:
    """A prior for a site's variances over the pooled ones, given the `ratios` seen with `freedom` degrees of freedom.

    It is a scale, and the degrees of freedom that it is worth (Smyth 2004). Those are many if the ratios differ no more
    than by chance.
    """
    ratios = ratios[ratios > 0]
    if not len(ratios):
        return 1.0, 0.0
    evidence = freedom * min(len(ratios), _INDEPENDENT_FEATURES)
    typical = (evidence * ratios.mean() + _INDEPENDENT_FEATURES) / (evidence + _INDEPENDENT_FEATURES)
    excess = np.mean((ratios / ratios.mean()) ** 2) / (1 + 2 / freedom) - 1
    prior_freedom = 4 + 2 / max(excess, 0.02)
    return typical * (prior_freedom - 2) / prior_freedom, prior_freedom


def _normal_scores(t: Array, freedom: float) -> Array:
    """The standard normal scores that are as rare as these values of Student's t, by Wallace's approximation."""
    return np.sign(t) * (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t**2 / freedom))
