"""The people of an analysis as arrays: diagnosis, site and family."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bids_asd.runtime.arrays import Array


def _linked(n_people: int, ties: Sequence[tuple[int, str]]) -> Array:
    """A code for each person, shared by all who are joined through common keys. `ties` pairs a row with a key."""
    rows = np.array([row for row, _ in ties], dtype=int)
    keys = pd.factorize(np.array([key for _, key in ties], dtype=object))[0] + n_people
    size = n_people + len(ties) + 1
    return connected_components(coo_array((np.ones(len(ties)), (rows, keys)), (size, size)), False)[1][:n_people]


@dataclass(frozen=True)
class Cohort:
    """`is_case` is boolean. `site` holds names, empty without sites. `family` and `identity` hold integer codes;
    people of one identity have the same data under several names, and are also of one family."""

    is_case: Array
    site: Array
    family: Array
    identity: Array

    @classmethod
    def of(cls, people: pd.DataFrame, digests: Mapping[str, Iterable[str]] | None = None) -> "Cohort":
        """People who share one of the `digests` of their data get one identity."""
        data = [(row, digest) for row, person in enumerate(people.index) for digest in (digests or {}).get(person, ())]
        kin = [(row, f"family {name}") for row, name in enumerate(people.get("family", ())) if pd.notna(name)]
        site = people["site"].astype("str").fillna("") if "site" in people else [""] * len(people)
        family, identity = _linked(len(people), data + kin), _linked(len(people), data)
        return cls(people["is_case"].to_numpy() == 1, np.array(site, dtype=str), family, identity)

    def __len__(self) -> int:
        return len(self.is_case)

    def __getitem__(self, rows: Array) -> "Cohort":
        return Cohort(self.is_case[rows], self.site[rows], self.family[rows], self.identity[rows])

    def relabelled(self, is_case: Array) -> "Cohort":
        return replace(self, is_case=is_case)

    def pooled(self) -> "Cohort":
        return replace(self, site=np.full(len(self), ""))

    def by_site(self) -> dict[str, Array]:
        return {str(name): np.flatnonzero(self.site == name) for name in np.unique(self.site)}

    def smaller_class(self) -> int:
        return int(min(self.is_case.sum(), (~self.is_case).sum()))

    def comparable_sites(self) -> dict[str, Array]:
        """The sites that have both classes. No other counts in any figure."""
        return {name: rows for name, rows in self.by_site().items() if np.ptp(self.is_case[rows].astype(int))}

    def weights(self) -> Array:
        """Both classes weigh the same within each site, so a site cannot stand in for a diagnosis."""
        weights = np.zeros(len(self))
        for rows in self.comparable_sites().values():
            cases = self.is_case[rows]
            weights[rows] = len(rows) / (2 * np.where(cases, cases.sum(), (~cases).sum()))
        return weights
