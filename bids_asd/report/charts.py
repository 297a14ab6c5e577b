"""The group reports' charts, as SVG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from bids_asd.evaluation.metrics import roc
from bids_asd.report.page import CASE, CONTROL, NEUTRAL
from bids_asd.runtime.arrays import Array

# matplotlib is slow to import, and a rerun draws nothing.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
_STYLE: Any = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bids-asd",
    # Site and group names are text, whatever dollar signs they hold.
    "text.parse_math": False,
}
_LINES = ((CONTROL, "-"), (CASE, "--"), ("#009E73", "-."), ("#000000", ":"))


def _chart(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    @wraps(draw)
    def as_svg(*args: P.args, **kwargs: P.kwargs) -> bytes:
        import matplotlib

        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            draw(*args, **kwargs).savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return buffer.getvalue()

    return as_svg


def _axes(width: float, height: float, columns: int = 1, left: float = 0.65, **options: Any) -> tuple[Figure, Any]:
    """Margins are given in inches: automatic layout would take longer than the drawing."""
    from matplotlib.figure import Figure

    figure = Figure((width, height))
    margins = {"left": left / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - 0.3 / height}
    return figure, figure.subplots(1, columns, gridspec_kw={**margins, "wspace": 0.3}, **options)


def _short(label: str) -> str:
    return "".join(filter(str.isprintable, label if len(label) <= 32 else label[:31] + "\N{HORIZONTAL ELLIPSIS}"))


def _label_room(labels: Sequence[str]) -> float:
    return 0.3 + 0.08 * max(len(_short(label)) for label in labels)


@_chart
def discrimination(is_case: Array, scores: Array, weights: Array, groups: Mapping[str, str]) -> Figure:
    figure, (curve, spread, calibration) = _axes(10, 3.3, 3)
    curve.plot(*roc(is_case, scores, weights)[:2], color=CONTROL)
    curve.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    for role, members, colour, style in (("control", ~is_case, CONTROL, "-"), ("case", is_case, CASE, "--")):
        counts, edges = np.histogram(scores[members], 16, (scores.min() - 1e-6, scores.max() + 1e-6))
        spread.stairs(counts, edges, color=colour, linestyle=style, linewidth=1.6, label=" " + _short(groups[role]))
    spread.set(title="Scores", xlabel="Score", ylabel="People", ylim=(0, spread.get_ylim()[1] * 1.25))
    spread.legend(ncols=2, loc="upper center", columnspacing=1)
    bins = np.array_split(np.argsort(scores), np.clip(len(scores) // 20, 2, 10))
    predicted, observed = (
        [np.average(values[rows], weights=weights[rows]) for rows in bins] for values in (scores, is_case)
    )
    errors = [
        1.96 * np.sqrt(max(share * (1 - share), 0.05) / len(rows)) for share, rows in zip(observed, bins, strict=True)
    ]
    calibration.errorbar(predicted, observed, errors, color=CONTROL, marker="o", markersize=4, elinewidth=0.8)
    calibration.set(title="Calibration", xlabel="Mean score", ylabel="Share of cases", xlim=(0, 1), ylim=(0, 1.01))
    for axes in (curve, calibration):
        axes.plot([0, 1], [0, 1], color=NEUTRAL, linestyle=":", linewidth=1)
    return figure


@_chart
def intervals(rows: Sequence[tuple[str, float, Sequence[float]]]) -> Figure:
    """AUCs with their intervals. The first row stands out."""
    labels, values, bounds = zip(*rows, strict=True)
    figure, axes = _axes(7.5, 0.9 + 0.23 * len(rows), left=_label_room(labels))
    colours, places = [CASE] + [CONTROL] * (len(rows) - 1), range(len(rows))
    axes.axvline(0.5, color=NEUTRAL, linestyle=":", linewidth=1)
    axes.hlines(places, *np.transpose(bounds), colors=colours)
    axes.scatter(values, places, c=colours, s=24, clip_on=False)
    axes.set_yticks(places, map(_short, labels))
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="AUC, with its 95% interval; 0.5 is chance")
    return figure


@_chart
def permutations(permuted: Sequence[float], observed: float) -> Figure:
    figure, axes = _axes(6, 2.5)
    axes.hist(permuted, 20, color=NEUTRAL, label="Permuted diagnoses")
    axes.axvline(observed, color=CASE, linewidth=2, label="True diagnoses")
    axes.set(xlabel="AUC", ylabel="Permutations")
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 0.98))
    return figure


@_chart
def elimination_curves(curves: Mapping[str, tuple[Array, int]]) -> Figure:
    figure, axes = _axes(7.5, 3)
    for (name, (curve, best)), (colour, style) in zip(curves.items(), _LINES, strict=False):
        tried = np.flatnonzero(~np.isnan(curve))
        axes.plot(tried + 1, curve[tried], color=colour, linestyle=style, linewidth=1.2, label=f"{name}: {best} kept")
        if best:
            axes.plot(best, curve[best - 1], "o", color=colour)
    axes.set(xlabel="Features kept", ylabel="AUC in the inner folds")
    axes.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 0.98))
    return figure


@_chart
def strips(values: Mapping[str, Array], label: str, limit: float | None = None) -> Figure:
    """A row of dots for each name, with a bar at its median."""
    figure, axes = _axes(7.5, 1 + 0.3 * len(values), left=_label_room(list(values)))
    rng = np.random.default_rng(0)
    for place, own in enumerate(values.values()):
        axes.plot(own, place + rng.uniform(-0.25, 0.25, len(own)), ".", color=CONTROL, alpha=0.5, markersize=5)
        axes.vlines(np.median(own), place - 0.38, place + 0.38, color="black", zorder=3)
    if limit is not None:
        axes.axvline(limit, color=CASE, linestyle="--")
    axes.set_yticks(range(len(values)), map(_short, values))
    axes.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))
    return figure


@_chart
def reliance(names: Sequence[str], case: Array, control: Array, areas: Array, groups: Mapping[str, str]) -> Figure:
    figure, (relied, differs) = _axes(10, 1 + 0.21 * len(names), 2, _label_room(names))
    places = np.arange(len(names))
    for offset, values, colour, role in ((-0.2, case, CASE, "case"), (0.2, control, CONTROL, "control")):
        relied.barh(places + offset, values, 0.4, color=colour, label=" " + _short(groups[role]))
    relied.set_yticks(places, names)
    relied.set(title="What each model relies on", xlabel="Rise in cross-entropy when shuffled")
    relied.legend(loc="lower right")
    differs.barh(places, areas - 0.5, 0.6, left=0.5, color=np.where(areas > 0.5, CASE, CONTROL))
    differs.axvline(0.5, color=NEUTRAL, linewidth=1)
    differs.set(title="Where the groups differ", xlabel="AUC of the feature's mean at gaze", xlim=(0, 1), yticks=[])
    for axes in (relied, differs):
        axes.set_ylim(len(names) - 0.4, -0.6)
    return figure
