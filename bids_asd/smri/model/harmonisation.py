"""ComBat (Johnson et al. 2007), fitted on training people and blind to diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bids_asd.runtime.arrays import Array

# The mean of fewer people is too noisy to use, and too close to one person's data to share.
MIN_SITE_SIZE = 3
SiteEffect = tuple[Array, Array]


def site_effect(standardised: Array) -> SiteEffect:
    """One site's location and scale for each feature, each shrunk towards the site's average by empirical Bayes."""
    n, n_features = standardised.shape
    mean, variance = standardised.mean(axis=0), np.maximum(standardised.var(axis=0, ddof=1), 1e-12)
    if n_features < 2:
        return mean, np.sqrt(variance)
    centre, spread = mean.mean(), mean.var(ddof=1)
    typical = variance.mean()
    shape = 2 + typical**2 / max(variance.var(ddof=1), 1e-12)
    location, scale = mean, variance
    for _ in range(100):
        location = (spread * n * mean + scale * centre) / (spread * n + scale)
        squares = (n - 1) * variance + n * (mean - location) ** 2
        scale, earlier = (squares / 2 + typical * (shape - 1)) / (n / 2 + shape - 1), scale
        if np.abs(scale / earlier - 1).max() < 1e-5:
            break
    return location, np.sqrt(scale)


@dataclass(frozen=True)
class Harmonisation:
    """Removes each site's location and scale, and the linear effects of the covariates, leaving standard scores.

    `slopes` is (covariates, features), and `mean` and `scale` are (features,). `sites` has those large enough to fit.
    """

    slopes: Array
    mean: Array
    scale: Array
    sites: dict[str, SiteEffect]

    @classmethod
    def fit(cls, values: Array, site: Array, covariates: Array) -> "Harmonisation":
        """Fit to `values` (people, features), with each person's `site` and `covariates` (people, columns)."""
        names, codes, counts = np.unique(site, return_inverse=True, return_counts=True)
        site_means = (codes == np.arange(len(names))[:, None]) / counts[:, None]

        def within_sites(columns: Array) -> Array:
            return columns - (site_means @ columns)[codes]

        design = within_sites(covariates)
        design[np.abs(design) < 1e-9] = 0
        slopes = np.linalg.pinv(design, rtol=1e-8) @ values
        residuals = values - covariates @ slopes
        mean = residuals.mean(axis=0)
        deviation = np.sqrt((within_sites(residuals) ** 2).mean(axis=0))
        # A constant feature becomes 0 for everybody.
        scale = np.where(deviation > 1e-9 * np.abs(mean) + 1e-300, deviation, np.inf)
        standardised = (residuals - mean) / scale
        no_effect = np.zeros(values.shape[1]), np.ones(values.shape[1])
        sites = {
            str(name): site_effect(standardised[codes == code]) if len(names) > 1 else no_effect
            for code, name in enumerate(names)
            if counts[code] >= MIN_SITE_SIZE
        }
        return cls(slopes, mean, scale, sites)

    def standardise(self, values: Array, covariates: Array) -> Array:
        """(people, features) as standard scores without the covariates' effects, but still with their sites'."""
        return (values - covariates @ self.slopes - self.mean) / self.scale

    def transform(
        self, values: Array, site: Array, covariates: Array, aligned: Mapping[str, SiteEffect] | None = None
    ) -> Array:
        """(people, features) harmonised. A site that is neither known nor in `aligned` keeps its effect."""
        result = self.standardise(values, covariates)
        for name, (location, scale) in {**self.sites, **(aligned or {})}.items():
            rows = site == name
            result[rows] = (result[rows] - location) / scale
        return result
