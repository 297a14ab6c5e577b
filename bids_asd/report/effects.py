"""The group report's account of how each measure goes with the diagnosis or the target."""

from typing import Any, NamedTuple

import pandas as pd

from bids_asd.evaluation.effects import FALSE_DISCOVERY_RATE, Effects
from bids_asd.evaluation.quantity import Quantity
from bids_asd.report import charts
from bids_asd.report.page import Section, Table, interval, rounded
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults
from bids_asd.runtime.wording import counted, joined

_MOST_SHOWN = 30


class EffectWords(NamedTuple):
    """What a report calls the effects: a section's `title`, their `name` and `symbol`, and where one is `higher`."""

    title: str
    name: str
    symbol: str
    higher: str


def effect_words(results: GroupResults[Any]) -> EffectWords:
    """The words for the effects of this analysis's target."""
    if target := results.settings.target:
        return EffectWords(f"Measures and {target}", f"Partial correlation with {target}", "r", f"with higher {target}")
    case, control = (results.summary.groups[role] for role in ("case", "control"))
    return EffectWords("Group differences", f"Cohen's d of {case} minus {control}", "d", f"in {case}")


def effects_section(results: GroupResults[Any], effects: Effects) -> Section:
    """The section with a forest plot and a table of the effects, largest first."""
    words = effect_words(results)
    parts = {"Everybody": effects.values}
    if not results.settings.target:
        groups, is_case = results.summary.groups, effects.cohort.truth
        parts = {groups["case"]: effects.values[is_case], groups["control"]: effects.values[~is_case]}
    tested = effects.table.dropna(subset="effect")
    has_enough = pd.concat([part.count() for part in parts.values()], axis=1).min(axis=1) >= MIN_DESCRIBED
    described = tested[has_enough[tested.index]]
    if described.empty:
        too_few = f"No measure can be compared in {MIN_DESCRIBED} or more people of each group."
        return Section(words.title, [too_few, "measures.tsv has each person's values."])

    shown = described.sort_values("effect", key=abs, ascending=False, kind="stable").head(_MOST_SHOWN)
    estimates = [Estimate(str(name), row["effect"], (row["ci_low"], row["ci_high"])) for name, row in shown.iterrows()]
    is_found = shown["q"] <= FALSE_DISCOVERY_RATE
    chart = charts.effects(estimates, is_found.to_numpy(), words.name)
    caption = f"Filled marks have q of {FALSE_DISCOVERY_RATE} or less. The intervals are not corrected."
    blocks = [
        _overview(effects, tested, results.settings.target),
        results.figure("effects.svg", chart, caption),
        _table(shown, estimates, parts, words.symbol),
        _left_out(len(effects.table), len(described), len(shown)),
        "effects.tsv has every measure's effect, and measures.tsv each person's values.",
    ]
    return Section(words.title, blocks)


def effects_methods(effects: Effects) -> str:
    """The sentences of the methods paragraph that say how the effects were estimated, if any were."""
    if effects.table["effect"].isna().all():
        return ""
    if isinstance(target := effects.cohort.target, Quantity):
        text = f"Each measure was regressed on {target.name}{_given(effects)}. The effect is their partial correlation"
    else:
        text = (
            f"Each measure was regressed on diagnosis{_given(effects)}. Cohen's d is the groups' difference over the "
            "residual standard deviation"
        )
    text += ", and q is Benjamini and Hochberg's false discovery rate over the measures."
    if len(set(effects.cohort.family)) < len(effects.cohort):
        text += " Standard errors allow for the likeness of relatives, and of people with the same data."
    return text


def _given(effects: Effects) -> str:
    names = [name.lstrip("+") for name in effects.covariates]
    return f", given {joined(names)}" if names else ""


def _overview(effects: Effects, tested: pd.DataFrame, target: str | None) -> str:
    n_found = (tested["q"] <= FALSE_DISCOVERY_RATE).sum()
    finding = f"{target} goes with" if target else "the groups differ in"
    return (
        f"At a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}, {finding} {n_found} of "
        f"{counted(len(tested), 'measure')}{_given(effects)}."
    )


def _table(shown: pd.DataFrame, estimates: list[Estimate], parts: dict[str, pd.DataFrame], symbol: str) -> Table:
    rows = []
    for (name, effect, bounds), n, p, q in zip(estimates, shown["n"], shown["p"], shown["q"], strict=True):
        means = [mean_and_sd(part[name]) for part in parts.values()]
        rows.append([name, n, *means, interval(effect, bounds), p_text(p), p_text(q)])
    headings = [f"{name}: unadjusted mean (SD)" for name in parts]
    header = ["Measure", "People", *headings, f"{symbol} (95% interval)", "p", "q"]
    return Table(header, rows, "The figures" if len(rows) > 10 else "")


def mean_and_sd(values: pd.Series) -> str:
    """A column as a table's cell, such as "2.51 (0.12)"."""
    return f"{rounded(values.mean())} ({rounded(values.std())})"


def p_text(value: float, equals: str = "") -> str:
    """A p or a q as a table shows it, or with `equals` in front as a sentence does."""
    return "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"


def _left_out(n_measures: int, n_described: int, n_shown: int) -> str:
    sentences = []
    if n_shown < n_described:
        sentences.append(f"These are the largest {n_shown} of {n_described}, and so probably overstated.")
    if n_described < n_measures:
        sentences.append(
            f"Not shown: {counted(n_measures - n_described, 'measure')} with no effect that can be estimated, or with "
            f"under {MIN_DESCRIBED} people in a group."
        )
    return " ".join(sentences)
