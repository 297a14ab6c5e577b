"""The model card: what someone who receives a model should know of its training."""

import pandas as pd

from bids_asd.evaluation.summary import AnySummary, Summary
from bids_asd.report.results import MIN_DESCRIBED
from bids_asd.storage.derivatives import RESEARCH_ONLY


def model_card(people: pd.DataFrame, summary: AnySummary) -> dict[str, str]:
    """The lines that both apps' cards have. `people` are the training people's rows of the roster."""
    value, (low, high) = summary.headline
    figure = f"{value:.3f} (95% interval {low:.3f} to {high:.3f})"
    if isinstance(summary, Summary):
        purpose = f"Tells {summary.groups['case']} from {summary.groups['control']}"
        trained_on = f"{summary.n_case} cases and {summary.n_control} controls"
        accuracy = {"Cross-validated AUC": figure}
    else:
        purpose = f"Predicts {summary.target}"
        trained_on = (
            f"{summary.n} people, with values from {people['target'].min():.3g} to {people['target'].max():.3g}"
        )
        errors = f"{summary.mae:.3g}, against {summary.mae_of_means:.3g} for the training people's mean alone"
        accuracy = {"Cross-validated r": figure, "Mean absolute error": errors}
    age, sex = (people.reindex(columns=[name])[name] for name in ("age", "sex"))
    sexes = ", ".join(f"{count} {name}" for name, count in sex.value_counts().items())
    card = {
        "Purpose": f"{purpose}. {RESEARCH_ONLY}",
        "Trained on": trained_on,
        "Sites": ", ".join(summary.sites) or "Not recorded",
        "Ages": _as_far_as_recorded(f"{age.min():.3g} to {age.max():.3g} years", age),
        "Sex": _as_far_as_recorded(sexes, sex),
    }
    if "age" not in people and "target" in people:
        # Age may be the target.
        del card["Ages"]
    return card | accuracy


def _as_far_as_recorded(description: str, column: pd.Series) -> str:
    """The `description` of a column's known values, and how many it lacks. It describes no handful of people."""
    n_missing = column.isna().sum()
    if not n_missing:
        return description
    if not column.count():
        return "Not recorded"
    if column.count() < MIN_DESCRIBED:
        return f"Not recorded for {n_missing}"
    return f"{description}; not recorded for {n_missing}"
