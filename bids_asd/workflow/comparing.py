"""`bids-asd compare`: opens two finished analyses, checks that they are of the same people, and compares them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from bids_asd.evaluation.cohort import Cohort, Target, sites_of
from bids_asd.evaluation.comparison import compare
from bids_asd.evaluation.diagnosis import Diagnosis
from bids_asd.evaluation.quantity import Quantity
from bids_asd.report.comparison import comparison_page
from bids_asd.report.page import Page
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.storage.files import read_json, write_json
from bids_asd.storage.finished import DAMAGE, damaged, finished_folder, read_group_table
from bids_asd.storage.records import to_plain


@dataclass(frozen=True)
class _Analysis:
    """A group `folder`'s predictions for the `people` whose `target` is known, with `scores` that have no bounds."""

    folder: Path
    target: Target
    is_refitted: bool
    people: pd.DataFrame
    scores: pd.Series

    @classmethod
    def open(cls, root: Path) -> "_Analysis":
        folder = finished_folder(root, None, "Give the group-LABEL folder of one of these labels")
        try:
            summary = read_json(folder / "summary.json")
            target = Quantity(summary["target"]) if "target" in summary else Diagnosis(summary["groups"])
            people = read_group_table(folder / "predictions.tsv", "participant_id").dropna(subset=target.column)
            people = people.astype({target.column: float})
            scores = people[target.judged].astype(float)
        except DAMAGE:
            raise damaged(folder) from None
        if scores.isna().any() or not people.index.is_unique:
            raise damaged(folder)
        if isinstance(target, Diagnosis):
            scores = logit(scores.clip(1e-12, 1 - 1e-12))
        return cls(folder, target, "model" not in summary, people, scores)


def compare_analyses(roots: Sequence[Path], output_dir: Path, shared_only: bool) -> Page:
    """Write comparison.html and comparison.json on the analyses in two folders, and return the page."""
    first, second = (_Analysis.open(root.resolve()) for root in roots)
    if first.target.column != second.target.column:
        raise DataError(f"Of {first.folder} and {second.folder}, one predicts a --target and the other a diagnosis.")
    shared = first.people.index.intersection(second.people.index)
    unshared = first.people.index.symmetric_difference(second.people.index)
    if len(unshared) and not (shared_only and len(shared)):
        remedy = (
            f"Add --shared-people to compare the {len(shared)} who are in both."
            if len(shared)
            else "Nobody is in both."
        )
        raise DataError(
            f"{first.folder} and {second.folder} are not of the same people: {listing(unshared)} are in only one. "
            + remedy
        )
    cohort = _cohort(first, second, shared)
    scores: list[Array] = [one.scores[shared].to_numpy() for one in (first, second)]
    result = compare(cohort, scores[0], scores[1], refitted=first.is_refitted or second.is_refitted)

    names = _names(first.folder, second.folder)
    page = comparison_page(result, names, first.target, len(unshared))
    write_json(output_dir / "comparison.json", {"analyses": names} | to_plain(result))
    page.write(output_dir / "comparison.html")
    return page


def _cohort(first: _Analysis, second: _Analysis, shared: pd.Index) -> Cohort:
    """The people of both. They share a site only if they do in each, and a family if they do in either."""
    target = first.target
    one, other = first.people.loc[shared], second.people.loc[shared]
    differs = ~np.isclose(one[target.column], other[target.column], rtol=1e-6)
    if differs.any():
        what = "diagnoses" if isinstance(target, Diagnosis) else "values of the target"
        raise DataError(
            f"{first.folder} and {second.folder} have different {what} for {listing(shared[differs])}. They may be of "
            "different studies, or have other cases and controls."
        )
    ties: dict[str, list[str]] = {person: [] for person in shared}
    for number, people in enumerate((one, other)):
        for person, family in people.get("family", {}).items():
            ties[person].append(f"{number} {family}")
    sites = [f"{here}\t{there}" for here, there in zip(sites_of(one), sites_of(other), strict=True)]
    cohort = Cohort.of(one[[target.column]].assign(site=sites), target, ties)
    if not cohort.comparable_sites():
        raise DataError(
            f"{first.folder} has no site with both groups, or with differing values, so nothing to compare."
        )
    return replace(cohort, identity=np.arange(len(cohort)))


def _names(first: Path, second: Path) -> list[str]:
    """What the report calls two group folders: the first parts of their paths, from the end, that differ."""
    for one, other in zip(reversed(first.parts), reversed(second.parts), strict=False):
        if one != other:
            return [one, other]
    return ["the first", "the second"]
