"""The top of the group report: the result, what it beats, and what it does not."""

import math
from collections import defaultdict
from typing import Any

from bids_asd.evaluation.losses import who_was_lost
from bids_asd.evaluation.summary import AnySummary, Figure, Summary, TargetSummary
from bids_asd.report.page import rounded
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
from bids_asd.runtime.wording import joined


def verdict(results: GroupResults[Any]) -> tuple[str, list[str]]:
    """The report's headline, and the sentences under it."""
    summary: AnySummary = results.summary
    if math.isnan(summary.headline.value):
        headline = f"Predictions for {summary.n_predicted} {'person' if summary.n_predicted == 1 else 'people'}"
        needed = "diagnoses in both groups" if isinstance(summary, Summary) else f"and differing {summary.target}"
        lead = [f"Their accuracy is unknown: that needs new people with known {needed}, at one site."]
    else:
        judgement = "Better than chance" if summary.beats_chance else "Not shown to be better than chance"
        value, low, high = spelt(summary.headline, results.target.chance)
        headline = f"{judgement}: {results.target.metric_name} {value}, 95% interval {low} to {high}"
        if summary.beats_chance and not summary.beats_confounds:
            headline += f"; not shown to be more than {_rivals(results)}"
        meaning = _meaning_of_auc(summary) if isinstance(summary, Summary) else _meaning_of_r(summary)
        lead = [meaning, _beyond_confounds(results), *_against_baselines(results)]
    if summary.unequal_exclusions:
        headline += "; exclusions fell unequally" + (" on the groups" if isinstance(summary, Summary) else "")
        lead.insert(1, _on_losses(results))
    if summary.model:
        lead.append(_on_training_people(summary))
    return headline, lead


def spelt(figure: Figure, chance: float) -> list[str]:
    """A figure and its bounds, with as many decimals as it takes to show on which side of `chance` the lower lies."""
    low, high = figure.interval
    decimals = next((n for n in (2, 3, 4) if (round(low, n) > chance) == (low > chance)), 5)
    return [f"{value:z.{decimals}f}" for value in (figure.value, low, high)]


def _in_brackets(figure: Figure, chance: float) -> str:
    return "{} ({} to {})".format(*spelt(figure, chance))


def _rivals(results: GroupResults[Any]) -> str:
    return joined(["data quality", *(name for name in results.settings.confounds if name in results.summary.confounds)])


def _left_out(summary: AnySummary) -> str:
    return f", with {summary.n_excluded} more left out" if summary.n_excluded else ""


def _are_strangers(summary: AnySummary) -> bool:
    return not summary.model or bool(summary.checked_by_likeness and not summary.n_recognised)


def _meaning_of_auc(summary: Summary) -> str:
    where = " from the same site" if len(summary.sites) > 1 else ""
    unseen = ", neither seen in training" if _are_strangers(summary) else ""
    return (
        f"Given one person of each group{where}{unseen}, the model ranks them correctly {summary.auc:.0%} of the time. "
        f"This rests on {summary.n_case} and {summary.n_control} people{_left_out(summary)}."
    )


def _meaning_of_r(summary: TargetSummary) -> str:
    where = " within sites" if len(summary.sites) > 1 else ""
    unseen = " not seen in training" if _are_strangers(summary) else ""
    text = (
        f"That is the correlation of predicted and true {summary.target}{where}, among {summary.n} people{unseen}"
        f"{_left_out(summary)}. The mean error is {rounded(summary.mae)}, against {rounded(summary.mae_of_means)} for "
        "the training people's mean alone."
    )
    within = [
        f"{_in_brackets(own.headline, 0)} among {name}"
        for name, own in summary.within_groups.items()
        if own.n >= MIN_DESCRIBED and not math.isnan(own.r)
    ]
    if within:
        text += f" A score that only tells the groups apart is not severity: r is {joined(within)}."
    return text


def _beyond_confounds(results: GroupResults[Any]) -> str:
    summary: AnySummary = results.summary
    unchecked = "These data have no measure of quality, so the result is not shown to be more than data quality."
    if not summary.confounds:
        return unchecked
    names = joined(results.baseline_names[key] for key in summary.confounds)
    adjusted = _in_brackets(summary.adjusted, results.target.chance)
    text = f"Among people alike in {names}, the {results.target.metric_name} is {adjusted}"
    has_quality = not set(summary.confounds) <= set(results.settings.confounds)
    if not summary.beats_confounds:
        return f"{text}, so the result is not shown to be more than {_rivals(results)}."
    return f"{text}, so that does not explain the result." + (
        "" if has_quality else " The app had no measure of quality."
    )


def _against_baselines(results: GroupResults[Any]) -> list[str]:
    """Sentences that say which baselines the model beats, is worse than, or is not shown to beat."""
    summary: AnySummary = results.summary
    by_outcome = defaultdict(list)
    for key, (least, most) in (summary.gain_over_baseline_ci or {}).items():
        # A baseline can fall below chance by luck, and beating that means nothing.
        if least > 0 and summary.beats_chance:
            outcome = "It beats"
        elif most < 0:
            outcome = "It is worse than"
        else:
            outcome = "It is not shown to beat"
        figure = f"{results.target.metric_name} {summary.baselines[key]:z.2f}"
        figure = "no better than chance" if summary.baselines[key] < results.target.chance else figure
        by_outcome[outcome].append(f"{results.baseline_names[key]} ({figure})")
    return [f"{outcome} a rule that uses only {', or only '.join(own)}." for outcome, own in by_outcome.items()]


def _on_losses(results: GroupResults[Any]) -> str:
    truth, is_lost = who_was_lost(results.roster, results.target)
    summary: AnySummary = results.summary
    if isinstance(summary, TargetSummary):
        side = "higher" if truth[is_lost].mean() > truth.mean() else "lower"
        return (
            f"The {is_lost.sum()} who were left out had {side} {summary.target}. Those who remain may not be typical."
        )
    case, control = (
        f"{lost.sum()} of {len(lost)} {summary.groups[role]} ({lost.mean():.0%})"
        for role, lost in (("case", is_lost[truth]), ("control", is_lost[~truth]))
    )
    return f"{case} were left out, against {control}. Those who remain may not be typical of their group."


def _on_training_people(summary: AnySummary) -> str:
    """The sentences that say how far a saved model's own training people were looked for."""
    found = f"{summary.n_recognised} found and left out" if summary.n_recognised else "none found"
    if not summary.checked_by_likeness:
        return (
            f"The model's training people were looked for only as far as their data are the same ({found}). Anyone who "
            "was measured again may still be here, and would flatter the model."
        )
    missed = " Likeness misses a few, who may still be here." if summary.n_recognised else ""
    return f"The model's training people were looked for by likeness ({found}).{missed}"
