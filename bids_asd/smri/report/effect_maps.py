"""The group report's signed maps of where the groups differ."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bids_asd.evaluation.effects import FALSE_DISCOVERY_RATE, Effects
from bids_asd.report.cortex import CortexMap, can_draw
from bids_asd.report.effects import effect_words, p_text
from bids_asd.report.page import Section, Table, interval
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import Feature

SUBCORTICAL_KIND = "subcortical volume"
# So that small effects do not look large for want of larger ones.
_LEAST_REACH = 0.5


def effects_by_kind(table: pd.DataFrame, features: Sequence[Feature]) -> dict[str, pd.DataFrame]:
    """The rows of effects.tsv for each kind of feature, such as "thickness", indexed by hemisphere and region."""
    kinds = defaultdict(list)
    for feature in features:
        kinds[feature.kind if feature.is_cortical else SUBCORTICAL_KIND].append(feature)
    return {
        kind: table.loc[[feature.name for feature in own]]
        .reset_index()
        .set_axis(pd.MultiIndex.from_tuples([feature[:2] for feature in own]))
        for kind, own in kinds.items()
    }


def effect_maps_section(results: GroupResults[Any], effects: Effects, matrix: FeatureMatrix) -> Section:
    """A map of each cortical measure where the parcellation can be drawn, and else a table. Each is also a figure."""
    words = effect_words(results)
    title = "Maps of the effects"
    if effects.cohort.smallest_stratum() < MIN_DESCRIBED:
        return Section(title, ["There are too few people, so nothing is drawn."])
    by_kind = effects_by_kind(effects.table, matrix.features)
    drawn = [kind for kind in by_kind if kind != SUBCORTICAL_KIND and can_draw(matrix.parcellation)]
    reach = max([_LEAST_REACH, *(round(by_kind[kind]["effect"].abs().fillna(0).max(), 2) for kind in drawn)])
    blocks: list[Any] = [f"{words.name}."]
    if drawn:
        blocks[0] += (
            f" Orange is greater {words.higher}, and blue is smaller. Regions with a heavy outline have q of "
            f"{FALSE_DISCOVERY_RATE} or less; the others may well be chance."
        )
    for kind, own in by_kind.items():
        found = own[own["q"] <= FALSE_DISCOVERY_RATE]
        higher, lower = (found["effect"] > 0).sum(), (found["effect"] < 0).sum()
        caption = f"{kind.capitalize()}: shown to be greater in {higher} of {len(own)}, and smaller in {lower}."
        if kind in drawn:
            values = own["effect"].to_dict()
            cortex = CortexMap(matrix.parcellation, values, -reach, reach, caption, words.symbol, list(found.index))
            results.save_figure(f"effects-{kind}.svg", cortex.svg(standalone=True))
            blocks.append(cortex)
        else:
            blocks.append(_table(own, words.symbol, caption))
    return Section(title, [*blocks, "The maps folder has these for other programs."])


def _table(effects: pd.DataFrame, symbol: str, summary: str) -> Table:
    ranked = effects.dropna(subset="effect").sort_values("effect", key=abs, ascending=False, kind="stable")
    rows = [
        (row["feature"], interval(row["effect"], (row["ci_low"], row["ci_high"])), p_text(row["q"]))
        for row in ranked.to_dict("records")
    ]
    return Table(["Measure", f"{symbol} (95% interval)", "q"], rows, summary)
