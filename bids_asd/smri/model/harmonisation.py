"""ComBat (Johnson et al. 2007), fitted on training people. Adjusting a person never uses their own diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bids_asd.learning.shrinkage import believable_shares
from bids_asd.runtime.arrays import Array

# The mean of fewer people is too noisy to use, and too close to one person's data to share.
MIN_SITE_SIZE = 3
# A site's location and scale in standard scores, each (features,).
SiteEffect = tuple[Array, Array]


def site_effect(standardised: Array) -> SiteEffect:
    """Estimate one site's effect from its people's standard scores, of shape (people, features).

    Each feature's location and scale are shrunk towards the site's average over the features, by empirical Bayes.
    """
    n_people, n_features = standardised.shape
    mean = standardised.mean(axis=0)
    variance = np.maximum(standardised.var(axis=0, ddof=1), 1e-12)
    if n_features < 2:
        return mean, np.sqrt(variance)

    # The priors, by the method of moments: a normal for the means, and an inverse gamma for the variances.
    prior_mean = mean.mean()
    prior_variance = mean.var(ddof=1)
    typical_variance = variance.mean()
    prior_shape = 2 + typical_variance**2 / max(variance.var(ddof=1), 1e-12)
    prior_scale = typical_variance * (prior_shape - 1)

    # Each posterior mean depends on the other, so they are updated in turn.
    shrunk_variance = variance
    for _ in range(100):
        earlier = shrunk_variance
        location = (prior_variance * n_people * mean + earlier * prior_mean) / (prior_variance * n_people + earlier)
        squares = (n_people - 1) * variance + n_people * (mean - location) ** 2
        shrunk_variance = (squares / 2 + prior_scale) / (n_people / 2 + prior_shape - 1)
        if np.abs(shrunk_variance / earlier - 1).max() < 1e-5:
            break
    return location, np.sqrt(shrunk_variance)


def _group_difference(standardised: Array, group: Array) -> Array:
    """The difference between the groups that new people would show, as (features,).

    `standardised` (people, features) and `group` (people,) are both centred within sites. The difference as observed
    would not do: a classifier learns its noise too, and would then lean towards each site's larger group.
    """
    information = group @ group
    if information < 1e-9:
        return np.zeros(standardised.shape[1])
    observed = group @ standardised / information
    unexplained = np.maximum((standardised**2).mean(axis=0) - observed**2 * information / len(group), 1e-12)
    return observed * believable_shares(observed * np.sqrt(information / unexplained))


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
    def fit(cls, values: Array, site: Array, covariates: Array, is_control: Array) -> "Harmonisation":
        """Fit to `values` (people, features), with each person's `site`, `covariates` (people, columns) and group.

        A site's effect is that which it would show with as many cases as controls, so it holds none of their
        difference.
        """
        names, codes, counts = np.unique(site, return_inverse=True, return_counts=True)
        is_at_site = codes == np.arange(len(names))[:, None]
        site_averaging = is_at_site / counts[:, None]

        def within_sites(columns: Array) -> Array:
            site_means = site_averaging @ columns
            return columns - site_means[codes]

        design = within_sites(covariates)
        design[np.abs(design) < 1e-9] = 0
        slopes = np.linalg.pinv(design, rtol=1e-8) @ values
        residuals = values - covariates @ slopes
        mean = residuals.mean(axis=0)
        deviation = np.sqrt((within_sites(residuals) ** 2).mean(axis=0))
        # A constant feature becomes 0 for everybody.
        scale = np.where(deviation > 1e-9 * np.abs(mean) + 1e-300, deviation, np.inf)
        standardised = (residuals - mean) / scale
        if len(names) > 1:
            group = 0.5 - is_control
            standardised -= np.outer(group, _group_difference(within_sites(standardised), within_sites(group)))
        no_effect = np.zeros(values.shape[1]), np.ones(values.shape[1])
        sites = {
            str(name): site_effect(standardised[codes == code]) if len(names) > 1 else no_effect
            for code, name in enumerate(names)
            if counts[code] >= MIN_SITE_SIZE
        }
        return cls(slopes, mean, scale, sites)

    def standardise(self, values: Array, covariates: Array) -> Array:
        """Turn `values` (people, features) into standard scores, less the covariates' effects but not the sites'."""
        return (values - covariates @ self.slopes - self.mean) / self.scale

    def transform(
        self, values: Array, site: Array, covariates: Array, aligned: Mapping[str, SiteEffect] | None = None
    ) -> Array:
        """Remove the covariates' and the sites' effects from `values` (people, features), leaving standard scores.

        `aligned` has the effects of further sites, and overrides the fitted ones. A site in neither keeps its effect.
        """
        result = self.standardise(values, covariates)
        for name, (location, scale) in {**self.sites, **(aligned or {})}.items():
            rows = site == name
            result[rows] = (result[rows] - location) / scale
        return result
