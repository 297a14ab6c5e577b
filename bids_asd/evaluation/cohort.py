"""The people of an analysis as arrays, and the target that is predicted for them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bids_asd.evaluation.regression import Regression
from bids_asd.evaluation.summary import Accuracy, AnySummary, Correlation, Figure
from bids_asd.learning.calibration import Calibration, Rescaling
from bids_asd.runtime.arrays import Array


class Target(ABC):
    """What a model predicts. Folds, weights, metrics, intervals, baselines and permutations ask it what to do.

    It holds nobody's values. `truth` is those, as (people,). `column` is where the roster has them, `n_strata` is how
    many kinds of people folds are balanced for, and `chance` is the `performance` of scores that tell nothing.
    That is taken of the `judged` column of the predictions, and `decided` has what a person is predicted to be.
    `metric` is the performance's key in the summary, and `metric_name` its name in a sentence.
    """

    column: str
    n_strata: int
    chance: float
    judged: str
    decided: str
    metric: str
    metric_name: str

    @abstractmethod
    def truth_of(self, people: pd.DataFrame) -> Array:
        """The values to predict, from rows of the roster that all have one."""

    @abstractmethod
    def strata(self, truth: Array) -> Array:
        """Each person's stratum, from 0."""

    @abstractmethod
    def site_weights(self, truth: Array) -> Array:
        """The weights of one site's people, with a mean of 1, such that the site alone does not tell the truth."""

    @abstractmethod
    def is_reference(self, truth: Array) -> Array:
        """A mask of the people whom norms, such as a growth curve, are fitted to."""

    @abstractmethod
    def why_too_few(self, cohort: "Cohort", needed: int, losses: str) -> str:
        """The message for a cohort with under `needed` families in a stratum. `losses` tells who was left out."""

    @abstractmethod
    def are_losses_unequal(self, truth: Array, is_lost: Array) -> bool:
        """Whether being left out goes with the truth, so that those who remain are not like those who came."""

    @abstractmethod
    def performance(self, cohort: "Cohort", scores: Array) -> Array:
        """The headline figure, within sites; higher is better. People are on the last axis of `scores`."""

    @abstractmethod
    def standard_error(self, cohort: "Cohort", performance: float) -> float:
        """How much a fixed model's `performance` would vary between cohorts like this one."""

    @abstractmethod
    def interval(self, cohort: "Cohort", scores: Array, refitted: bool = True) -> tuple[float, float]:
        """The 95% interval of the `performance`. `refitted` is true for cross-validated scores."""

    @abstractmethod
    def difference_interval(self, cohort: "Cohort", scores: Array, others: Array) -> tuple[float, float]:
        """The 95% interval of the `performance` of `scores` less that of `others`, both cross-validated."""

    @abstractmethod
    def adjusted(self, cohort: "Cohort", scores: Array, confounds: Array, refitted: bool) -> Figure:
        """The `performance` among people who are alike in the (people, columns) of `confounds`, which have no gaps."""

    @abstractmethod
    def to_learn(self, cohort: "Cohort") -> Array:
        """What a model is fitted to for these training people, as (people,)."""

    @abstractmethod
    def calibrate(self, cohort: "Cohort", scores: Array, weights: Array) -> Calibration | Rescaling:
        """The rule from a model's raw output to the `judged` score, fitted to training people's held-out `scores`."""

    @abstractmethod
    def baseline_slopes(self, cohort: "Cohort", standard: Array, weights: Array) -> Array:
        """The coefficients of a plain linear model of the truth on standardised (people, columns)."""

    @abstractmethod
    def effect_sizes(self, fit: Regression) -> tuple[Array, Array, Array]:
        """Each measure's standardised effect and the bounds of its 95% interval, from its regression on the truth."""

    @abstractmethod
    def accuracy(
        self, cohort: "Cohort", scores: Array, predicted: Array, refitted: bool = True
    ) -> Accuracy | Correlation:
        """All the figures that a cohort, or a part of it, is reported with, from its `judged` and `decided` columns."""

    @abstractmethod
    def summary(self, cohort: "Cohort", people: pd.DataFrame, refitted: bool, **shared: Any) -> AnySummary:
        """The whole cohort's summary: the `shared` fields, and those of this target alone.

        `people` are the cohort's rows of the roster, with their predictions.
        """


@dataclass(frozen=True)
class Cohort:
    """Who is analysed, as arrays of shape (people,). Indexing it with rows or a mask gives a part of it.

    `truth` has the values of the `target`. `site` holds names, empty without sites. `family` and `identity` hold
    integer codes; people of one identity have the same data under several names, and are also of one family.
    """

    target: Target
    truth: Array
    site: Array
    family: Array
    identity: Array

    @classmethod
    def of(cls, people: pd.DataFrame, target: Target, digests: Mapping[str, Iterable[str]] | None = None) -> "Cohort":
        """The cohort of some rows of the roster. People who share one of their data's `digests` get one identity."""
        return cls(target, target.truth_of(people), sites_of(people), *families_and_identities(people, digests or {}))

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Array) -> "Cohort":
        return Cohort(self.target, self.truth[rows], self.site[rows], self.family[rows], self.identity[rows])

    @property
    def strata(self) -> Array:
        """Each person's stratum, from 0."""
        return self.target.strata(self.truth)

    def relabelled(self, truth: Array) -> "Cohort":
        """The same people with other values of the target."""
        return replace(self, truth=truth)

    def pooled(self) -> "Cohort":
        """The same people as if they were all at one site."""
        return replace(self, site=np.full(len(self), ""))

    def by_site(self) -> dict[str, Array]:
        """The rows of each site."""
        return {str(name): np.flatnonzero(self.site == name) for name in np.unique(self.site)}

    def comparable_sites(self) -> dict[str, Array]:
        """The rows of each site whose people differ in the target. No other site counts in any figure."""
        return {name: rows for name, rows in self.by_site().items() if (self.truth[rows] != self.truth[rows[0]]).any()}

    def smallest_stratum(self) -> int:
        """The number of people in the smallest stratum, such as the smaller of two groups."""
        return int(np.bincount(self.strata, minlength=self.target.n_strata).min())

    def weights(self) -> Array:
        """Each person's weight in training and in the figures. It is 0 at a site that cannot be compared."""
        weights = np.zeros(len(self))
        for rows in self.comparable_sites().values():
            weights[rows] = self.target.site_weights(self.truth[rows])
        return weights

    def within_sites(self, values: Array) -> Array:
        """The `values`, which have people on their last axis, less the mean of each person's site."""
        centred = np.array(values, dtype=float)
        for rows in self.by_site().values():
            centred[..., rows] -= centred[..., rows].mean(axis=-1, keepdims=True)
        return centred

    def performance(self, scores: Array) -> Array:
        """The target's headline figure for `scores`, which have people on their last axis."""
        return self.target.performance(self, scores)


def labelled(people: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Those rows of the roster whose target is known. Where a saved model is applied, there may be none."""
    truth = people.reindex(columns=[target.column])[target.column]
    return people.assign(**{target.column: truth})[truth.notna()]


def sites_of(people: pd.DataFrame) -> Array:
    """Each person's site as text, empty where it is not known."""
    return np.array(people["site"].astype("str").fillna("") if "site" in people else [""] * len(people), dtype=str)


def families_and_identities(people: pd.DataFrame, digests: Mapping[str, Iterable[str]]) -> tuple[Array, Array]:
    """The `family` and `identity` codes of a `Cohort`, for some rows of the roster."""
    data = [(row, digest) for row, person in enumerate(people.index) for digest in digests.get(person, ())]
    kin = [(row, f"family {name}") for row, name in enumerate(people.get("family", ())) if pd.notna(name)]
    return _linked(len(people), data + kin), _linked(len(people), data)


def _linked(n_people: int, ties: Sequence[tuple[int, str]]) -> Array:
    """A code for each person, shared by all who are joined through common keys. `ties` pairs a row with a key."""
    rows = np.array([row for row, _ in ties], dtype=int)
    keys = pd.factorize(np.array([key for _, key in ties], dtype=object))[0] + n_people
    size = n_people + len(ties) + 1
    graph = scipy.sparse.coo_array((np.ones(len(ties)), (rows, keys)), (size, size))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][:n_people]
