"""Averages over each site's people, for all sites at once."""

from dataclasses import dataclass

import numpy as np

from bids_asd.runtime.arrays import Array

# The mean of fewer people is too noisy to use, and too close to one person's data to share.
MIN_SITE_SIZE = 3


@dataclass(frozen=True)
class SiteMeans:
    """The sites of some people. `names` and `counts` are (sites,), and `codes` has each person's place in those."""

    names: Array
    codes: Array
    counts: Array
    averaging: Array

    @classmethod
    def of(cls, site: Array) -> "SiteMeans":
        """Group people by the name of their `site`."""
        names, codes, counts = np.unique(site, return_inverse=True, return_counts=True)
        return cls(names, codes, counts, (codes == np.arange(len(names))[:, None]) / counts[:, None])

    def of_sites(self, values: Array) -> Array:
        """Each site's mean of `values`, which have people on their first axis."""
        return self.averaging @ values

    def of_people(self, values: Array) -> Array:
        """For each person, their site's mean of `values`."""
        return self.of_sites(values).take(self.codes, axis=0)

    def removed_from(self, values: Array) -> Array:
        """The `values`, less the mean of each person's site."""
        return values - self.of_people(values)
