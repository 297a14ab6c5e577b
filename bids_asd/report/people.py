"""The group report's account of who was analysed, and who was left out."""

from collections import defaultdict
from typing import Any

import pandas as pd

from bids_asd.evaluation.cohort import labelled
from bids_asd.evaluation.covariates import dropped_covariates
from bids_asd.report.effects import mean_and_sd
from bids_asd.report.page import Heading, Section, Table
from bids_asd.report.results import MIN_DESCRIBED, GroupResults

_HEADER = ["Site", "Group", "People", "Median age (range)", "Sex"]


def people_section(results: GroupResults[Any]) -> Section:
    """The section on participants: who was left out, and what each group is like, overall and by site."""
    roster = results.roster
    summary = results.summary
    blocks: list[Any] = [f"{len(roster.people)} of {len(roster.considered)} people were included.", _flow(results)]
    if roster.exclusions:
        blocks.append("exclusions.tsv says who was left out, and why.")
    if len(roster.people) >= MIN_DESCRIBED:
        blocks += [Heading("Table 1"), _characteristics(results), _by_site(results)]
    if small := [site for site, part in summary.sites.items() if part.n < MIN_DESCRIBED]:
        blocks.append(f"These sites have under {MIN_DESCRIBED} people, and are not described: {', '.join(small)}.")
    if lonely := summary.single_class_sites:
        blocks.append(f"These sites have only one group or value, and count in no figure: {', '.join(lonely)}.")
    if dropped := [name.lstrip("+") for name in dropped_covariates(roster.people, results.target)]:
        blocks.append(
            f"Missing for most of a group, so in no model, baseline, effect or subgroup: {', '.join(dropped)}."
        )
    return Section("Participants", blocks)


def _flow(results: GroupResults[Any]) -> Table:
    """How many of each group were considered, were left out for each kind of reason in turn, and were analysed."""
    roster = results.roster
    groups = results.group_of(roster.considered, "other or unknown")
    # A rare diagnosis could tell who someone is.
    if results.settings.target:
        groups = groups.where(groups.map(groups.value_counts()) >= MIN_DESCRIBED, "other or unknown")
    by_kind = defaultdict(list)
    for person, exclusion in roster.exclusions.items():
        by_kind[f"Left out: {exclusion.kind}"].append(person)
    steps = {"Considered": list(roster.considered.index), **by_kind, "Analysed": list(roster.people.index)}
    names = sorted(set(groups)) if groups.nunique() > 1 else []
    rows = [[step, len(own), *((groups[own] == name).sum() for name in names)] for step, own in steps.items()]
    return Table(["Flow of participants", "People", *names], rows)


def _characteristics(results: GroupResults[Any]) -> Table:
    """Each group's age, sex and data quality, and any column that a flag named."""
    people = results.roster.people
    columns = {name: people[name] for name in ("age", "sex") if name in people}
    for name, column in results.roster.participants.named.items():
        if name == results.settings.target and "target" in people:
            columns[name] = people["target"]
        elif column.startswith(("+", "@")) and column in people:
            columns[name] = people[column]
    known = labelled(people, results.target).index
    for baseline in results.baselines:
        if baseline.is_confound and baseline.key not in results.settings.confounds:
            columns[baseline.name] = pd.Series(baseline.values[:, 0], known).reindex(people.index)
    members = people.groupby(results.group_of(people, "diagnosis unknown")).groups
    groups = {str(name): own for name, own in members.items() if len(own) >= MIN_DESCRIBED}
    rows: list[list[Any]] = [["People", *map(len, groups.values())]]
    rows += [[name, *(_describe(column[own], name) for own in groups.values())] for name, column in columns.items()]
    return Table(["Mean (SD), or count", *groups], rows)


def _describe(column: pd.Series, name: str) -> str | None:
    """One group's cell. A column that too few have is not described, and a rare category is not named."""
    if column.count() < MIN_DESCRIBED:
        return None
    if column.dtype.kind == "f":
        return mean_and_sd(column) + _unknown(column)
    counts = column.value_counts().sort_index()
    is_named = (counts >= MIN_DESCRIBED) | (name == "sex")
    cells = [f"{count} {level}" for level, count in counts[is_named].items()]
    return ", ".join(cells + [f"{counts[~is_named].sum()} other"] * (not is_named.all())) + _unknown(column)


def _by_site(results: GroupResults[Any]) -> Table:
    people = results.roster.people.reindex(columns=["site", "age", "sex"])
    groups = results.group_of(results.roster.people, "diagnosis unknown")
    if results.settings.target:
        groups = groups.where(groups.map(groups.value_counts()) >= MIN_DESCRIBED)
    sites = people["site"].where(people["site"].map(people["site"].value_counts()) >= MIN_DESCRIBED)
    rows = [_row("All", group, members) for group, members in people.groupby(groups)]
    rows += [_row(site, group, members) for (site, group), members in people.groupby([sites, groups])]
    return Table(_HEADER, rows, "The cohort by site").without_empty_columns()


def _row(site: str, group: Any, members: pd.DataFrame) -> list[Any]:
    """One group's row of a cohort table. An age or a sex that too few of them have is not described."""
    age = members["age"].dropna()
    sex = members["sex"].dropna()
    ages = sexes = None
    if len(age) >= MIN_DESCRIBED:
        ages = f"{age.median():.1f} ({age.min():.1f} to {age.max():.1f})" + _unknown(members["age"])
    if len(sex) >= MIN_DESCRIBED:
        counts = sex.value_counts().sort_index()
        sexes = ", ".join(f"{count} {name}" for name, count in counts.items()) + _unknown(members["sex"])
    return [site, group, len(members), ages, sexes]


def _unknown(column: pd.Series) -> str:
    n_missing = column.isna().sum()
    return f", {n_missing} unknown" if n_missing else ""
