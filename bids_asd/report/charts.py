"""The group reports' charts, as SVG."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from bids_asd.evaluation.clusters import TimeCourse
from bids_asd.evaluation.metrics import roc
from bids_asd.report.page import CASE, CONTROL, NEUTRAL
from bids_asd.runtime.arrays import Array

# matplotlib is slow to import, and a rerun draws nothing.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
_SHADE: Any = {"color": NEUTRAL, "alpha": 0.18, "linewidth": 0, "zorder": 0}
_LABEL_LENGTH = 32
# A feature's name ends in its measure and bound, without which it is ambiguous.
_FEATURE_LENGTH = 48


def _chart(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    """Make a function that draws a figure return it as SVG bytes, in the reports' style."""

    @wraps(draw)
    def as_svg(*args: P.args, **kwargs: P.kwargs) -> bytes:
        import matplotlib

        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            draw(*args, **kwargs).savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return buffer.getvalue()

    return as_svg


def _axes(
    width: float, height: float, columns: int = 1, left: float = 0.65, rows: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes. Sizes and the `left` margin are in inches.

    Margins are fixed, since automatic layout would take longer than the drawing.
    """
    from matplotlib.figure import Figure

    figure = Figure((width, height))
    margins = {"left": left / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - 0.3 / height}
    return figure, figure.subplots(rows, columns, gridspec_kw={**margins, "wspace": 0.3}, **options)


def _short(label: str, length: int = _LABEL_LENGTH) -> str:
    """A label cut to `length` characters, without any that cannot be printed."""
    if len(label) > length:
        label = label[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return "".join(filter(str.isprintable, label))


def _label_room(labels: Sequence[str], length: int = _LABEL_LENGTH) -> float:
    """The left margin, in inches, that these tick labels need."""
    return 0.3 + 0.08 * max(len(_short(label, length)) for label in labels)


@_chart
def discrimination(is_case: Array, scores: Array, weights: Array, groups: Mapping[str, str]) -> Figure:
    """Three panels on how the scores separate the groups: the ROC curve, each group's histogram, and the calibration.

    The arrays are (people,). The histograms count people, and the other two use the `weights`.
    """
    figure, (curve, spread, calibration) = _axes(10, 3.3, 3)
    _draw_roc(curve, is_case, scores, weights)
    _draw_histograms(spread, is_case, scores, groups)
    _draw_calibration(calibration, is_case, scores, weights)
    for axes in (curve, calibration):
        axes.plot([0, 1], [0, 1], color=NEUTRAL, linestyle=":", linewidth=1)
    return figure


def _draw_roc(axes: Axes, is_case: Array, scores: Array, weights: Array) -> None:
    false_positive_rate, true_positive_rate, _ = roc(is_case, scores, weights)
    axes.plot(false_positive_rate, true_positive_rate, color=CONTROL)
    axes.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))


def _draw_histograms(axes: Axes, is_case: Array, scores: Array, groups: Mapping[str, str]) -> None:
    for role, members, colour, style in (("control", ~is_case, CONTROL, "-"), ("case", is_case, CASE, "--")):
        counts, edges = np.histogram(scores[members], 16, (scores.min() - 1e-6, scores.max() + 1e-6))
        axes.stairs(counts, edges, color=colour, linestyle=style, linewidth=1.6, label=" " + _short(groups[role]))
    axes.set(title="Scores", xlabel="Score", ylabel="People", ylim=(0, axes.get_ylim()[1] * 1.25))
    axes.legend(ncols=2, loc="upper center", columnspacing=1)


def _draw_calibration(axes: Axes, is_case: Array, scores: Array, weights: Array) -> None:
    n_bins = np.clip(len(scores) // 20, 2, 10)
    bins = np.array_split(np.argsort(scores), n_bins)
    predicted = [np.average(scores[rows], weights=weights[rows]) for rows in bins]
    observed = [np.average(is_case[rows], weights=weights[rows]) for rows in bins]
    errors = [
        1.96 * np.sqrt(max(share * (1 - share), 0.05) / len(rows)) for share, rows in zip(observed, bins, strict=True)
    ]
    axes.errorbar(predicted, observed, errors, color=CONTROL, marker="o", markersize=4, elinewidth=0.8)
    axes.set(title="Calibration", xlabel="Mean score", ylabel="Share of cases", xlim=(0, 1), ylim=(0, 1.01))


@_chart
def intervals(rows: Sequence[tuple[str, float, Sequence[float]]], metric: str, chance: float) -> Figure:
    """A forest plot of AUCs or correlations. Each row is a label, a figure and its interval; the first stands out."""
    labels, values, bounds = zip(*rows, strict=True)
    figure, axes = _axes(7.5, 0.9 + 0.23 * len(rows), left=_label_room(labels))
    colours = [CASE] + [CONTROL] * (len(rows) - 1)
    places = range(len(rows))
    axes.axvline(chance, color=NEUTRAL, linestyle=":", linewidth=1)
    axes.hlines(places, *np.transpose(bounds), colors=colours)
    axes.scatter(values, places, c=colours, s=24, clip_on=False)
    axes.set_yticks(places, map(_short, labels))
    label = f"{metric}, with its 95% interval; {chance:g} is chance"
    axes.set(xlim=(2 * chance - 1, 1), ylim=(len(rows) - 0.4, -0.6), xlabel=label)
    return figure


@_chart
def effects(rows: Sequence[tuple[str, float, Sequence[float]]], is_found: Array, name: str) -> Figure:
    """A forest plot of effects called `name`. A row is a label, an effect and its interval, filled if `is_found`."""
    labels, values, bounds = zip(*rows, strict=True)
    figure, axes = _axes(7.5, 0.9 + 0.23 * len(rows), left=_label_room(labels, _FEATURE_LENGTH))
    colours = np.where(np.array(values) > 0, CASE, CONTROL)
    places = range(len(rows))
    axes.axvline(0, color=NEUTRAL, linestyle=":", linewidth=1)
    axes.hlines(places, *np.transpose(bounds), colors=colours)
    axes.scatter(values, places, c=np.where(is_found, colours, "white"), edgecolors=colours, s=24, zorder=3)
    axes.set_yticks(places, [_short(label, _FEATURE_LENGTH) for label in labels])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{_short(name, 60)}, with its 95% interval")
    return figure


@_chart
def predicted_against_true(truth: Array, scores: Array, name: str) -> Figure:
    """The mean `scores` of up to ten bands of the `truth`, with their middle halves. A dot each would show people."""
    figure, axes = _axes(4.6, 3.8, left=0.8)
    bands = np.array_split(np.argsort(truth, kind="stable"), int(np.clip(len(truth) // 10, 1, 10)))
    places = [truth[rows].mean() for rows in bands]
    axes.vlines(places, *np.transpose([np.percentile(scores[rows], [25, 75]) for rows in bands]), colors=CONTROL)
    axes.plot(places, [scores[rows].mean() for rows in bands], "o-", color=CONTROL, markersize=4)
    axes.plot([places[0], places[-1]], [places[0], places[-1]], color=NEUTRAL, linestyle=":", linewidth=1)
    axes.set(xlabel=f"True {_short(name)}", ylabel="Predicted")
    return figure


@_chart
def permutations(permuted: Sequence[float], observed: float, metric: str) -> Figure:
    """A histogram of the figures with a `permuted` target, and a line at the `observed` one."""
    figure, axes = _axes(6, 2.5)
    axes.hist(permuted, 20, color=NEUTRAL, label="Permuted")
    axes.axvline(observed, color=CASE, linewidth=2, label="True")
    axes.set(xlabel=metric, ylabel="Permutations")
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 0.98))
    return figure


@_chart
def time_courses(times: Array, courses: Mapping[str, TimeCourse], groups: Mapping[str, str]) -> Figure:
    """Both groups' means through one stimulus, with 95% bands, and a panel for each measure.

    `times` is the middle of each bin, in seconds, evenly spaced. `courses` has each measure under its axis label.
    Clusters with p of 0.05 or less are shaded.
    """
    figure, panels = _axes(9, 0.8 + 1.7 * len(courses), rows=len(courses), left=0.8, sharex=True, squeeze=False)
    half_bin = (times[1] - times[0]) / 2 if len(times) > 1 else 0.5
    for axes, (label, course) in zip(panels[:, 0], courses.items(), strict=True):
        _draw_means(axes, times, course, groups)
        for number in np.unique(course.cluster[course.p <= 0.05]):
            within = times[course.cluster == number]
            axes.axvspan(within[0] - half_bin, within[-1] + half_bin, label="Groups differ (p \u2264 0.05)", **_SHADE)
        axes.set(ylabel=textwrap.fill(_short(label, 44), 24), xlim=(times[0] - half_bin, times[-1] + half_bin))
    panels[-1, 0].set(xlabel="Seconds into the stimulus")
    # The key has each thing once, whichever panels draw it.
    key: dict[str, Any] = {}
    for axes in panels[:, 0]:
        handles, labels = axes.get_legend_handles_labels()
        key |= dict(zip(labels, handles, strict=True))
    panels[0, 0].legend(key.values(), key, ncols=3, loc="lower left", bbox_to_anchor=(0, 0.98))
    return figure


def _draw_means(axes: Axes, times: Array, course: TimeCourse, groups: Mapping[str, str]) -> None:
    for role, mean, error, colour, style in (
        ("control", course.control_mean, course.control_error, CONTROL, "-"),
        ("case", course.case_mean, course.case_error, CASE, "--"),
    ):
        axes.fill_between(times, mean - 1.96 * error, mean + 1.96 * error, color=colour, alpha=0.2, linewidth=0)
        axes.plot(times, mean, color=colour, linestyle=style, linewidth=1.3, label=" " + _short(groups[role]))


@_chart
def elimination_curves(curves: Mapping[str, tuple[Array, int]]) -> Figure:
    """The inner folds' AUC against the number of features kept, with a line for each selector.

    `curves` has each selector's curve and the number of features that it chose. `curve[k - 1]` is the AUC with k
    features, or NaN if that number was not tried.
    """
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
    """A strip plot: a row of dots for each name in `values`, with a bar at its median.

    `label` names the axis, and a dashed line marks any `limit`.
    """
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
    """Two bar charts over the pixel features: what each group's model relies on, and where the groups differ.

    The arrays are (features,), in the order of `names`. `case` and `control` are the rise in that model's cross-entropy
    when the feature is shuffled. `areas` is the AUC of the feature's mean at gaze.
    """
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
