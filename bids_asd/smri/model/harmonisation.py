"""ComBat (Johnson et al. 2007), fitted on training people and blind to diagnosis."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator

from bids_asd.runtime.arrays import Array
from bids_asd.storage.cache import storable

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


@storable
class Harmonisation(BaseEstimator):
    """Removes each site's location and scale, and the linear effects of the covariates, leaving standard scores."""

    def fit(self, values: Array, site: Array, covariates: Array) -> "Harmonisation":
        names, codes, counts = np.unique(site, return_inverse=True, return_counts=True)
        membership = (codes == np.arange(len(names))[:, None]) / counts[:, None]
        within = covariates - (membership @ covariates)[codes]
        within[np.abs(within) < 1e-9] = 0
        self.slopes_ = np.linalg.pinv(within, rtol=1e-8) @ values
        residuals = values - covariates @ self.slopes_
        self.mean_ = residuals.mean(axis=0)
        deviation = np.sqrt(((residuals - (membership @ residuals)[codes]) ** 2).mean(axis=0))
        self.scale_ = np.where(deviation > 1e-9 * np.abs(self.mean_) + 1e-300, deviation, np.inf)
        standardised = (residuals - self.mean_) / self.scale_
        nothing = np.zeros(values.shape[1]), np.ones(values.shape[1])
        self.sites_ = {
            str(name): site_effect(standardised[codes == code]) if len(names) > 1 else nothing
            for code, name in enumerate(names)
            if counts[code] >= MIN_SITE_SIZE
        }
        return self

    def standardise(self, values: Array, covariates: Array) -> Array:
        return (values - covariates @ self.slopes_ - self.mean_) / self.scale_

    def transform(
        self, values: Array, site: Array, covariates: Array, aligned: Mapping[str, SiteEffect] | None = None
    ) -> Array:
        """A site that is neither known nor in `aligned` is left as it is."""
        result = self.standardise(values, covariates)
        for name, (location, scale) in {**self.sites_, **(aligned or {})}.items():
            rows = site == name
            result[rows] = (result[rows] - location) / scale
        return result
