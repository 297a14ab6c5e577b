"""deviations.tsv, and the group report's count of extreme deviations."""

from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.evaluation.effects import Measures, estimate_effects
from bids_asd.report.effects import p_text
from bids_asd.report.page import Section, Table, interval, percent
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
from bids_asd.smri.model.deviations import EXTREME, count_extremes
from bids_asd.smri.summary import SmriSummary
from bids_asd.storage.derivatives import write_table
from bids_asd.workflow.study import Digests

_Z_SCORE = "z-score against other controls of this age, sex and site; n/a where there were too few"


def write_deviations(z: pd.DataFrame, folder: Path) -> None:
    """Write everybody's z-scores, which are indexed by participant_id, into a group folder."""
    columns = {"participant_id": z.index} | {name: z[name].round(4) for name in z.columns}
    write_table(
        folder / "deviations.tsv", columns, {"participant_id": "The person"} | dict.fromkeys(z.columns, _Z_SCORE)
    )


def deviations_section(results: GroupResults[SmriSummary], z: pd.DataFrame, digests: Digests) -> Section:
    """How many extreme deviations the people of each group have, and whether the groups differ in that."""
    summary = results.summary
    counts = count_extremes(z)
    blocks: list[object] = []
    if len(counts):
        blocks.append(
            f"deviations.tsv compares each person with controls of their age, sex and site. A z-score beyond "
            f"\N{PLUS-MINUS SIGN}{EXTREME} is extreme. Chance alone puts {z.shape[1] / 100:.1f} of {z.shape[1]} there."
        )
    rows = [
        (summary.groups[role], own.n, own.mean_above, own.mean_below, percent(own.share_with_any))
        for role, own in (summary.extreme_deviations or {}).items()
        if own.n >= MIN_DESCRIBED
    ]
    if rows:
        blocks.append(Table(["Group", "People", "Mean number above", "Mean number below", "With any"], rows))
    if len(rows) == 2:
        blocks.append(_comparison(results, counts.sum(axis=1).reindex(z.index), digests))
    if n_without := len(z) - len(counts):
        remedy = " A new site needs --site-reference, and a model of format 1 holds no norms." if summary.model else ""
        blocks.append(f"{n_without} have no z-scores, for want of controls of their site, sex or age.{remedy}")
    return Section("Deviations from the controls", blocks or ["Nobody was scored."])


def _comparison(results: GroupResults[SmriSummary], counts: pd.Series, digests: Digests) -> str:
    # A few people have very many.
    logs = Measures(pd.DataFrame({"count": np.log1p(counts)}), {})
    effect = estimate_effects(logs, results.roster.people, results.target, digests).table.iloc[0]
    if np.isnan(effect["effect"]):
        return ""
    return (
        f"In the logarithm of their number, adjusted like the other measures, the groups differ by d = "
        f"{interval(effect['effect'], (effect['ci_low'], effect['ci_high']))}, p {p_text(effect['p'], '= ')}. "
        "A poor scan gives extreme deviations too."
    )
