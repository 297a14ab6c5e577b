"""The eyetrack parts of the group report."""

from typing import Any

import numpy as np
import pandas as pd

from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.model.published import MIN_TRACKED
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.report.methods import application_methods, regression_methods, training_methods
from bids_asd.eyetrack.report.moments import choose_moments, gaze_and_saliency
from bids_asd.eyetrack.report.stimuli import areas_section, features_section
from bids_asd.eyetrack.report.time_courses import time_course_section
from bids_asd.eyetrack.summary import EyetrackSummary, EyetrackTargetSummary, Published, PublishedScore
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.eyetrack.viewers.time_courses import TimeCourses
from bids_asd.report import charts
from bids_asd.report.page import Picture, Section, Table, interval, percent
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults, OwnParts

Results = GroupResults[EyetrackSummary]
_TOO_FEW = "There are too few people to describe. Each person's report has theirs."
_KINDS = {"attention_models": "Attention models alone", "densities": "Gaze densities alone", "areas": "Areas alone"}


def training_parts(
    results: Results, data: GazeData, viewing: Viewing, courses: TimeCourses, features: pd.DataFrame | None
) -> OwnParts:
    """What eyetrack adds to the report of a training run. `features` has the rows of features.tsv, if there is one."""
    summary = results.summary
    sections = [_as_published(summary, summary.as_published)] if summary.as_published else []
    sections += _viewing_sections(results, viewing, courses, summary.features or [])
    if features is not None:
        sections.append(_reliance(results, features, selects=data.settings.feature_selection != "none"))
    sections.append(_data_loss(results, data))

    evidence = summary.evidence or {}
    comparisons = [Estimate(_KINDS[kind], own.auc, own.auc_ci) for kind, own in evidence.items() if len(evidence) > 1]
    if unseen := summary.held_out_scenes:
        comparisons.append(Estimate("On scenes never seen", unseen.auc, unseen.auc_ci))
    traces = data.traces_of(results.predictions.index)
    return OwnParts(sections, *training_methods(data.settings, traces, viewing, courses, summary), comparisons)


def application_parts(
    results: Results, data: GazeData, viewing: Viewing | None, courses: TimeCourses, model: EyetrackModel
) -> OwnParts:
    """What eyetrack adds to the report of a run with --model. There is no `viewing` if nobody was scored."""
    if not viewing:
        return OwnParts([_data_loss(results, data)], "Nobody was scored.", [])
    sections = [*_viewing_sections(results, viewing, courses, model.features), _data_loss(results, data)]
    traces = data.traces_of(results.predictions.index)
    return OwnParts(sections, *application_methods(data.settings, traces, viewing, courses))


def regression_parts(results: GroupResults[EyetrackTargetSummary], data: GazeData, viewing: Viewing | None) -> OwnParts:
    """What eyetrack adds to the report on a target. There is no `viewing` if nobody was scored."""
    if not viewing:
        return OwnParts([], "Nobody was scored.", [])
    summary = results.summary
    text = (
        f"What one standard deviation of each measure adds to the predicted {summary.target}, in the model that was "
        "fitted on all its training people. Measures that resemble each other share their weight."
    )
    rows = [
        (name, f"{weight:+.3g}") for name, weight in sorted(summary.weights.items(), key=lambda item: -abs(item[1]))
    ]
    moments = choose_moments(results, viewing, has_stimuli=not data.settings.no_stimuli)
    sections = [
        Section("What the model relies on", [text, Table(["Measure", "Weight"], rows)]),
        areas_section(results, viewing.gaze.shown, moments),
        Section("Data loss", _tracked_time(results, data) or [_TOO_FEW]),
    ]
    traces = data.traces_of(results.predictions.index)
    return OwnParts(sections, *regression_methods(data.settings, traces, viewing, list(summary.weights)))


def _viewing_sections(results: Results, viewing: Viewing, courses: TimeCourses, features: list[str]) -> list[Section]:
    moments = choose_moments(results, viewing, has_stimuli=viewing.attending is not None)
    sections = [
        time_course_section(results, courses),
        gaze_and_saliency(results, viewing, moments),
        areas_section(results, viewing.gaze.shown, moments),
    ]
    if viewing.attending:
        sections.append(features_section(results, viewing.attending.features.stimuli, moments[0], features))
    return sections


def _data_loss(results: Results, data: GazeData) -> Section:
    summary = results.summary
    blocks: list[Any] = []
    rows = [
        (
            summary.groups[role],
            loss.n,
            loss.n_excluded,
            loss.n_trials,
            loss.n_trials_excluded,
            percent(loss.median_tracked),
        )
        for role, loss in summary.data_loss.items()
        if loss.n >= MIN_DESCRIBED
    ]
    if rows:
        header = ["Group", "People", "Left out", "Trials of those kept", "Of which left out", "Median time tracked"]
        blocks.append(Table(header, rows))
    return Section("Data loss", [*blocks, *_tracked_time(results, data)] or [_TOO_FEW])


def _tracked_time(results: GroupResults[Any], data: GazeData) -> list[Picture]:
    """A chart of each group's tracked time, if any group is large enough to describe."""
    blocks = []
    tracked = pd.Series({person: 100 * tracked_share(runs) for person, runs in data.runs.items()})
    groups = tracked.groupby(results.group_of(results.roster.considered, "unknown"))
    if by_group := {str(name): own.to_numpy() for name, own in groups if len(own) >= MIN_DESCRIBED}:
        chart = charts.strips(by_group, "Stimulus time tracked (%)", 100 * data.settings.min_valid)
        caption = (
            "People left of the dashed line were left out. Lost gaze is no part of the score, but it lowers the counts "
            "of fixations, saccades and visits, and the seconds in each area."
        )
        blocks.append(results.figure("data_loss.svg", chart, caption))
    return blocks


def _reliance(results: Results, table: pd.DataFrame, selects: bool) -> Section:
    groups = results.summary.groups
    total = (table["case_reliance"] + table["control_reliance"]).to_numpy()
    ordered = table.iloc[np.argsort(-total, kind="stable")]
    case, control, areas = (ordered[name].to_numpy() for name in ("case_reliance", "control_reliance", "auc"))
    chart = charts.reliance(list(ordered["feature"]), case, control, areas, groups)
    caption = (
        "Features that resemble each other share their credit. On the right, bars to the right of 0.5 are features "
        f"that are higher where {groups['case']} participants looked; these are not corrected for multiple comparisons."
    )
    blocks: list[Any] = [results.figure("reliance.svg", chart, caption)]
    if selects:
        rows = [[row["feature"], *(_choice(row, role) for role in groups)] for row in table.to_dict("records")]
        blocks.append(Table(["Feature", *(f"Chosen for {name}" for name in groups.values())], rows))
    return Section("What the models rely on", blocks)


def _choice(row: dict[Any, Any], role: str) -> str:
    """Whether the final model of one `role` uses the feature in this row, and how many of the folds' models do."""
    return f"{'yes' if row[f'{role}_selected'] else 'no'} ({row[f'{role}_frequency']:.0%} of folds)"


def _as_published(summary: EyetrackSummary, published: Published) -> Section:
    def row(name: str, score: PublishedScore) -> list[Any]:
        area = f"{score.auc:.2f} (SD {score.auc_sd:.2f})"
        rates = percent(score.sensitivity), percent(score.specificity)
        return [name, area, *rates, f"{score.threshold} of {published.n_frames}", score.most_distinct_votes_in_a_fold]

    nested = interval(summary.auc, summary.auc_ci), percent(summary.sensitivity), percent(summary.specificity)
    rows = [
        row("As published", published),
        row("Labels shuffled", published.shuffled),
        ["This model, nested", *nested, None, None],
    ]
    text = (
        "The paper's procedure votes by counting the pixels where a binary saliency map matches a person's binary "
        "fixation map. A person fixates few pixels, so the smaller saliency map tends to win whatever they looked at, "
        "and the vote counts hardly vary. Its threshold is taken on the test folds, which flatters sensitivity and "
        f"specificity. It takes only the {published.n} of {summary.n} people who were tracked for {MIN_TRACKED:.0%} of "
        "the time."
    )
    header = ["", "AUC", "Sensitivity", "Specificity", "Votes needed", "Distinct vote counts in a fold"]
    return Section("As published", [text, Table(header, rows)])
