"""The group report's account of how the two groups differ in each measure."""

from typing import Any

import pandas as pd

from bids_asd.evaluation.effects import FALSE_DISCOVERY_RATE, Effects
from bids_asd.report import charts
from bids_asd.report.page import Section, Table, interval
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults
from bids_asd.runtime.wording import counted, joined

_TITLE = "Group differences"
_MOST_SHOWN = 30


def effects_section(results: GroupResults[Any], effects: Effects) -> Section:
    """The section with a forest plot and a table of the effects, largest first."""
    cases = effects.values[effects.cohort.truth]
    controls = effects.values[~effects.cohort.truth]
    tested = effects.table.dropna(subset="effect")
    has_enough = (cases.count() >= MIN_DESCRIBED) & (controls.count() >= MIN_DESCRIBED)
    described = tested[has_enough[tested.index]]
    if described.empty:
        too_few = f"No measure can be compared in {MIN_DESCRIBED} or more people of each group."
        return Section(_TITLE, [too_few, "measures.tsv has each person's values."])

    shown = described.sort_values("effect", key=abs, ascending=False, kind="stable").head(_MOST_SHOWN)
    estimates = [Estimate(str(name), row["effect"], (row["ci_low"], row["ci_high"])) for name, row in shown.iterrows()]
    is_found = shown["q"] <= FALSE_DISCOVERY_RATE
    groups = results.summary.groups
    chart = charts.effects(estimates, is_found.to_numpy(), groups)
    caption = f"Filled marks have q of {FALSE_DISCOVERY_RATE} or less. The intervals are not corrected."
    blocks = [
        _overview(effects, tested),
        results.figure("effects.svg", chart, caption),
        _table(shown, estimates, cases, controls, groups),
        _left_out(len(effects.table), len(described), len(shown)),
        "effects.tsv has every measure's effect, and measures.tsv each person's values.",
    ]
    return Section(_TITLE, blocks)


def effects_methods(effects: Effects) -> str:
    """The sentences of the methods paragraph that say how the effects were estimated, if any were."""
    if effects.table["effect"].isna().all():
        return ""
    text = (
        f"Each measure was regressed on diagnosis{_given(effects)}. Cohen's d is the groups' difference over the "
        "residual standard deviation, and q is Benjamini and Hochberg's false discovery rate over the measures."
    )
    if len(set(effects.cohort.family)) < len(effects.cohort):
        text += " Standard errors allow for the likeness of relatives, and of people with the same data."
    return text


def _given(effects: Effects) -> str:
    names = [name.lstrip("+") for name in effects.covariates]
    return f", given {joined(names)}" if names else ""


def _overview(effects: Effects, tested: pd.DataFrame) -> str:
    n_found = (tested["q"] <= FALSE_DISCOVERY_RATE).sum()
    return (
        f"At a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}, the groups differ in {n_found} of "
        f"{counted(len(tested), 'measure')}{_given(effects)}."
    )


def _table(
    shown: pd.DataFrame, estimates: list[Estimate], cases: pd.DataFrame, controls: pd.DataFrame, groups: dict[str, str]
) -> Table:
    means = [f"{groups[role]}: unadjusted mean (SD)" for role in ("case", "control")]
    rows = []
    for (name, effect, bounds), n, p, q in zip(estimates, shown["n"], shown["p"], shown["q"], strict=True):
        rows.append(
            [name, n, _mean(cases[name]), _mean(controls[name]), interval(effect, bounds), p_text(p), p_text(q)]
        )
    header = ["Measure", "People", *means, "d (95% interval)", "p", "q"]
    return Table(header, rows, "The figures" if len(rows) > 10 else "")


def _mean(values: pd.Series) -> str:
    return f"{_rounded(values.mean())} ({_rounded(values.std())})"


def _rounded(value: float) -> str:
    """A value in any unit, to three digits, or whole if it has more."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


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
