"""The figures of `summary.json`, and the tables that say what became of each person."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.evaluation import metrics
from bids_asd.evaluation.baselines import baseline_scores, demographics
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.intervals import auc_interval, difference_interval
from bids_asd.evaluation.nested import OutOfFold
from bids_asd.evaluation.permutations import p_value
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.progress import log
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import RESEARCH_ONLY, write_table
from bids_asd.storage.files import write_json

PREDICTION_COLUMNS = {
    "participant_id": "The person",
    "site": "Acquisition site",
    "is_case": "1 for a case, 0 for a control",
    "fold": "Outer fold, from 0, in the first repetition; n/a for an applied model",
    "score": f"Probability of being a case, were both groups equally common. {RESEARCH_ONLY}",
    "predicted": "1 for a case, 0 for a control, n/a where the score is not calibrated",
    "rule": "How the applied model made the score",
    "outside_training_range": "What about this person lies outside the training data",
}


def figures(cohort: Cohort, scores: Array, predicted: Array, refitted: bool = True) -> dict[str, Any]:
    return {
        "n": len(cohort),
        "n_case": int(cohort.is_case.sum()),
        "n_control": int((~cohort.is_case).sum()),
        "auc": float(metrics.auc(cohort, scores)),
        "auc_ci": auc_interval(cohort, scores, refitted),
        **metrics.rates(cohort, predicted),
    }


def summarise(
    roster: Roster, predictions: pd.DataFrame, digests: Mapping[str, Iterable[str]], refitted: bool
) -> dict[str, Any]:
    """The accuracy of the predictions, over those whose diagnosis is known. `digests` are of each person's data."""
    known = predictions[predictions["is_case"].notna()]
    people = roster.people.loc[known.index].assign(is_case=known["is_case"])
    cohort = Cohort.of(people, digests)
    scores, predicted = known["score"].to_numpy(float), known["predicted"].to_numpy(float)
    counted = cohort.weights() > 0

    def within(rows: Array) -> dict[str, Any]:
        return figures(cohort[rows], scores[rows], predicted[rows], refitted)

    summary = within(np.arange(len(cohort)))
    sites = {site: rows for site, rows in cohort.by_site().items() if site}
    return summary | {
        "auc_pooled": float(metrics.auc(cohort[counted].pooled(), scores[counted])),
        "beats_chance": bool(summary["auc_ci"][0] > 0.5),
        "confusion": metrics.confusion(cohort, predicted),
        "groups": roster.group_names(),
        "n_predicted": len(predictions),
        "n_duplicates": len(cohort) - len(np.unique(cohort.identity)),
        "n_excluded": len(roster.exclusions),
        "baselines": {},
        "sites": {site: within(rows) for site, rows in sites.items()},
        "single_class_sites": [site for site, rows in sites.items() if not counted[rows].any()],
        "subgroups": {name: within(rows) for name, rows in _subgroups(people).items()},
    }


def _subgroups(people: pd.DataFrame) -> dict[str, Array]:
    masks: dict[str, pd.Series] = {}
    if "sex" in people:
        masks |= {f"sex: {sex}": people["sex"] == sex for sex in sorted(people["sex"].dropna().unique())}
    if "age" in people and people["age"].nunique() >= 3:
        for _, ages in people["age"].groupby(pd.qcut(people["age"], 3, duplicates="drop"), observed=True):
            masks[f"age: {ages.min():.3g} to {ages.max():.3g}"] = people["age"].between(ages.min(), ages.max())
    return {name: np.flatnonzero(mask) for name, mask in masks.items()}


def prediction_table(people: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    table = people.reindex(columns=["site", "is_case", "fold"])
    return table.assign(**columns)


def summarise_training(
    roster: Roster,
    digests: Mapping[str, Iterable[str]],
    folds: Sequence[Array],
    result: OutOfFold,
    measures: Mapping[str, Array],
    permuted: Sequence[float],
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`measures` are the app's own baselines."""
    predictions = prediction_table(roster.people, fold=result.fold, score=result.score, predicted=result.predicted)
    summary, cohort = summarise(roster, predictions, digests, refitted=True), Cohort.of(roster.people, digests)
    baselines = baseline_scores(cohort, folds, {"demographics": demographics(roster.people), **measures})
    summary["folds"], summary["repeats"] = len(np.unique(folds[0])), len(folds)
    summary["baselines"] = {name: float(metrics.auc(cohort, scores)) for name, scores in baselines.items()}
    summary["baseline_ci"] = {name: auc_interval(cohort, scores) for name, scores in baselines.items()}
    summary["gain_over_baseline_ci"] = {
        name: difference_interval(cohort, result.score, scores) for name, scores in baselines.items()
    }
    if permuted:
        summary["permutation_p"], summary["permutation_aucs"] = (p_value(summary["auc"], permuted), list(permuted))
        summary["beats_chance"] = summary["permutation_p"] <= 0.05 if len(permuted) >= 19 else summary["beats_chance"]
    return predictions, summary


def write_results(outputs: Outputs, roster: Roster, predictions: pd.DataFrame, summary: dict[str, Any]) -> None:
    write_table(outputs.group / "predictions.tsv", dict(predictions.reset_index().items()), PREDICTION_COLUMNS)
    excluded = sorted(roster.exclusions)
    write_table(
        outputs.group / "exclusions.tsv",
        {"participant_id": excluded, "reason": [roster.exclusions[person] for person in excluded]},
        {"participant_id": "The person", "reason": "Why they were left out"},
    )
    write_json(outputs.group / "summary.json", summary)
    if summary["single_class_sites"]:
        log.warning("These sites have one group and count in no figure: %s", ", ".join(summary["single_class_sites"]))
    if not np.isnan(summary["auc"]):
        log.info("AUC %.3f (95%% interval %.3f to %.3f) on %d people", summary["auc"], *summary["auc_ci"], summary["n"])
    log.info("%d people have a prediction, and %d were left out", len(predictions), len(excluded))


def model_card(roster: Roster, summary: Mapping[str, Any]) -> dict[str, str]:
    """What someone who receives the model should know of its training, as plain sentences."""
    people, groups = roster.people, summary["groups"]
    card = {
        "Purpose": f"Tells {groups['case']} from {groups['control']}. {RESEARCH_ONLY}",
        "Trained on": f"{summary['n_case']} cases and {summary['n_control']} controls",
        "Sites": ", ".join(summary["sites"]) or "Not recorded",
        "Ages": f"{people['age'].min():.3g} to {people['age'].max():.3g} years" if "age" in people else "Not recorded",
        "Sex": "Not recorded",
        "Cross-validated AUC": "{:.3f} (95% interval {:.3f} to {:.3f})".format(summary["auc"], *summary["auc_ci"]),
    }
    if "sex" in people:
        card["Sex"] = ", ".join(f"{count} {sex}" for sex, count in people["sex"].value_counts().items())
    return card
