"""The people of a run with their data, once it is settled who is analysed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import pandas as pd

from bids_asd.dataset.roster import Exclusions, Roster
from bids_asd.evaluation.cohort import Cohort, Target

Data = TypeVar("Data")
# For each participant_id, a digest of each piece of their data.
Digests = dict[str, list[str]]


@dataclass(frozen=True)
class Reading(Generic[Data]):
    """What came of reading some people's data.

    `exclusions` are those whose data are absent or unusable. `ages` has the age in years at the session that was read,
    for those whose sessions have ages of their own.
    """

    data: Data
    exclusions: Exclusions
    ages: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Recognition:
    """Who was found to be in a saved model's training set: as exact `copies` of its data, or as `look_alikes`.

    Unless it `is_thorough`, a training person who was measured again would not have been found.
    """

    copies: Sequence[str] = ()
    look_alikes: Sequence[str] = ()
    is_thorough: bool = False


class Source(Protocol[Data]):
    """Where an app's data are."""

    @property
    def labels(self) -> Sequence[str]:
        """The people who have any."""

    def read(self, wanted: Mapping[str, str]) -> Reading[Data]:
        """The data of the people whose labels `wanted` maps to their participant_ids."""


@dataclass(frozen=True)
class Study(Generic[Data]):
    """Who is analysed, what is predicted for them, and the app's `data`. Nothing changes it once it is made.

    `data` may also hold people who are left out. `reference` are people who align a saved model and do not test it.
    """

    roster: Roster
    target: Target
    data: Data
    digests: Digests
    recognition: Recognition = Recognition()
    reference: "Study[Data] | None" = None

    @property
    def people(self) -> pd.DataFrame:
        """The analysed people's rows of the participants table. Every array over people is in this order."""
        return self.roster.people

    @cached_property
    def cohort(self) -> Cohort:
        """The analysed people as arrays, for training, where everybody's target is known."""
        return Cohort.of(self.people, self.target, self.digests)
