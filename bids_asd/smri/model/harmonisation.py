"""ComBat (Johnson et al. 2007), fitted on training people. Adjusting a person never uses their own diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bids_asd.learning.shrinkage import believable_shares
from bids_asd.runtime.arrays import Array
from bids_asd.smri.model.site_means import MIN_SITE_SIZE, SiteMeans

# A site's location and scale in standard scores, each (features,).
SiteEffect = tuple[Array, Array]


def site_effect(standardised: Array) -> SiteEffect:
    """Estimate one site's effect from its people's standard scores, of shape (people, features)."""
    return _shrunk(len(standardised), standardised.mean(axis=0), standardised.var(axis=0, ddof=1))


def _shrunk(n_people: Array | int, mean: Array, variance: Array) -> SiteEffect:
    """Shrink each feature's location and scale towards its site's average over the features, by empirical Bayes.

    `mean` and `variance` are (features,) for one site. For several they are (sites, features), and `n_people` is
    (sites, 1).
    """
    variance = np.maximum(variance, 1e-12)
    if mean.shape[-1] < 2:
        return mean, np.sqrt(variance)

    # The priors, by the method of moments: a normal for the means, and an inverse gamma for the variances.
    prior_mean = mean.mean(axis=-1, keepdims=True)
    prior_variance = mean.var(axis=-1, ddof=1, keepdims=True)
    typical_variance = variance.mean(axis=-1, keepdims=True)
    prior_shape = 2 + typical_variance**2 / np.maximum(variance.var(axis=-1, ddof=1, keepdims=True), 1e-12)
    prior_scale = typical_variance * (prior_shape - 1)

    # Each posterior mean depends on the other, so they are updated in turn.
    shrunk_variance = variance
    for _ in range(100):
        earlier = shrunk_variance
        location = (prior_variance * n_people * mean + earlier * prior_mean) / (prior_variance * n_people + earlier)
        squares = (n_people - 1) * variance + n_people * (mean - location) ** 2
        shrunk_variance = (squares / 2 + prior_scale) / (n_people / 2 + prior_shape - 1)
        if (np.abs(shrunk_variance / earlier - 1) < 1e-5).all():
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
    unexplained = np.maximum((_sums_of_squares(standardised) - observed**2 * information) / len(group), 1e-12)
    return observed * believable_shares(observed * np.sqrt(information / unexplained))


def _sums_of_squares(values: Array) -> Array:
    return np.einsum("pf,pf->f", values, values)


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
        sites = SiteMeans.of(site)
        design = sites.removed_from(covariates)
        design[np.abs(design) < 1e-9] = 0
        slopes = np.linalg.pinv(design, rtol=1e-8) @ values
        residuals = values - covariates @ slopes
        mean = residuals.mean(axis=0)
        within = sites.removed_from(residuals)
        deviation = np.sqrt(_sums_of_squares(within) / len(values))
        # A constant feature becomes 0 for everybody.
        scale = np.where(deviation > 1e-9 * np.abs(mean) + 1e-300, deviation, np.inf)
        is_large = sites.counts >= MIN_SITE_SIZE
        names = sites.names[is_large].tolist()
        if len(sites.names) == 1:
            return cls(slopes, mean, scale, dict.fromkeys(names, (np.zeros(len(mean)), np.ones(len(mean)))))

        within /= scale
        group = 0.5 - is_control
        difference = _group_difference(within, sites.removed_from(group))
        within -= np.outer(sites.removed_from(group), difference)
        means = (sites.of_sites(residuals) - mean) / scale - np.outer(sites.of_sites(group), difference)
        n_people = sites.counts[is_large, None]
        variances = sites.of_sites(within**2)[is_large] * n_people / (n_people - 1)
        locations, scales = _shrunk(n_people, means[is_large], variances)
        return cls(slopes, mean, scale, dict(zip(names, zip(locations, scales, strict=True), strict=True)))

    def standardise(self, values: Array, covariates: Array) -> Array:
        """Turn `values` (people, features) into standard scores, less the covariates' effects but not the sites'."""
        result = values - covariates @ self.slopes
        result -= self.mean
        result /= self.scale
        return result

    def transform(
        self, values: Array, site: Array, covariates: Array, aligned: Mapping[str, SiteEffect] | None = None
    ) -> Array:
        """Remove the covariates' and the sites' effects from `values` (people, features), leaving standard scores.

        `aligned` has the effects of further sites, and overrides the fitted ones. A site in neither keeps its effect.
        """
        result = self.standardise(values, covariates)
        effects = {**self.sites, **(aligned or {})}
        no_effect = np.zeros(len(self.mean)), np.ones(len(self.mean))
        names, codes = np.unique(site, return_inverse=True)
        table = np.reshape([effects.get(name, no_effect) for name in names.tolist()], (len(names), 2, len(self.mean)))
        result -= table[codes, 0]
        result /= table[codes, 1]
        return result
