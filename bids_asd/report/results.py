"""What a group report is made from: the results of an analysis, and the parts that an app adds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.cohort import Target
from bids_asd.evaluation.effects import Effects
from bids_asd.evaluation.summary import AnySummary, Interval, Summary
from bids_asd.report.page import Picture, Section
from bids_asd.runtime.settings import Settings
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.files import write

AppSummary = TypeVar("AppSummary", bound=AnySummary)
# Fewer people than this are counted, but not described.
MIN_DESCRIBED = 5
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "jpg": "image/jpeg"}


@dataclass(frozen=True)
class GroupResults(Generic[AppSummary]):
    """The results of one analysis, and where its files go. `predictions` has a row for each of the roster's people.

    The `baselines` are of those whose target is known.
    """

    settings: Settings
    outputs: Outputs
    roster: Roster
    target: Target
    predictions: pd.DataFrame
    summary: AppSummary
    effects: Effects | None
    baselines: Sequence[Baseline]

    @property
    def baseline_names(self) -> dict[str, str]:
        """The words for each baseline's key."""
        return {baseline.key: baseline.name for baseline in self.baselines}

    def save_figure(self, name: str, content: bytes | str) -> None:
        """Write a figure to group/figures, under a name that any file system takes."""
        safe_name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-120:]
        write(self.outputs.group / "figures" / safe_name, content)

    def figure(self, name: str, content: bytes, caption: str) -> Picture:
        """Save a figure as a file, and return it as a picture for the page. `name` ends in .svg, .png or .jpg."""
        self.save_figure(name, content)
        return Picture(content, _MEDIA_TYPES[name.rsplit(".", 1)[1]], caption)

    def group_of(self, people: pd.DataFrame, unknown: str) -> pd.Series:
        """The name of each person's group, or `unknown`, for rows of the roster."""
        if not isinstance(self.summary, Summary):
            names = people["group"] if "group" in people else pd.Series("everybody", people.index)
            return names.astype("str").fillna(unknown)
        groups = self.summary.groups
        codes = people.reindex(columns=[self.target.column])[self.target.column]
        return codes.map({1: groups["case"], 0: groups["control"]}).astype("str").fillna(unknown)


class Estimate(NamedTuple):
    """A labelled figure with its 95% interval, as one line of a chart."""

    label: str
    value: float
    interval: Interval


@dataclass(frozen=True)
class OwnParts:
    """What an app adds to the group report.

    `methods` is its paragraph, and `references` the works that it cites. `comparisons` are drawn beside the headline
    figure. `definitions` is SVG that its pictures refer to.
    """

    sections: Sequence[Section]
    methods: str
    references: Sequence[str]
    comparisons: Sequence[Estimate] = ()
    definitions: str = ""
