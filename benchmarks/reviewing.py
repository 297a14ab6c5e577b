"""The figures of docs/results.md on data quality and on predicting a number."""

import shutil

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy import predictions
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.nested import all_splits, outer_folds
from bids_asd.evaluation.quantity import Quantity
from bids_asd.smri.settings import SmriSettings


def _figure(summary, key):
    return "{:.3f} ({:.2f} to {:.2f})".format(summary[key], *summary[f"{key}_ci"])


def _table(output, name):
    return pd.read_csv(output / f"group/{name}.tsv", sep="\t", index_col=0)


def quality(bench):
    yield "Cohort", "AUC", "Adjusted", "Beats the confounds", "Each confound alone"
    for app, name, options in (
        ("smri", "abide1", (*bench.abide_with_aseg, "--scope", "global")),
        ("smri", "abide-stats", ("--scope", "global")),
        ("eyetrack", "office", bench.detectors),
        ("eyetrack", "preschool", ("--no-stimuli",)),
    ):
        summary = bench.summary(app, bench.data / name, f"quality-{name}", *options)
        alone = ", ".join(f"{key} {summary['baselines'][key]:.2f}" for key in summary["confounds"])
        yield name, _figure(summary, "auc"), _figure(summary, "auc_adjusted"), summary["beats_confounds"], alone


def _plain_ridge(output, people):
    """The r of scikit-learn's tuned ridge regression on our folds, with site and sex regressed out in-fold."""
    ours = predictions(output)
    values = np.column_stack([_table(output, "measures").drop(columns="intracranial_volume"), ours["target"]])
    confounds = pd.get_dummies(people.loc[ours.index, ["SITE_ID", "SEX"]]).to_numpy(float)
    cohort = Cohort.of(ours, Quantity("age"))
    scores = np.zeros(len(ours))
    for train, test in all_splits(outer_folds(cohort, SmriSettings(output, output, "group"))):
        residuals = values - LinearRegression().fit(confounds[train], values[train]).predict(confounds)
        standard = StandardScaler().fit(residuals[train, :-1]).transform(residuals[:, :-1])
        scores[test] += (
            RidgeCV(np.logspace(0, 5, 11)).fit(standard[train], residuals[train, -1]).predict(standard[test])
        )
    return cohort.performance(scores)


def _row(name, summary):
    errors = f"{summary['mae']:.2f} against {summary['mae_of_means']:.2f}"
    return name, summary["n"], _figure(summary, "r"), _figure(summary, "r_adjusted"), errors


def traits_import(bench):
    """Import the fixations on the photographs. Gives the dataset, and what the command took."""
    root = bench.fresh("traits-bids")
    roles = "participant=participant session=session stimulus=image time=onset_ms duration=duration_ms x=x y=y"
    stimuli = ("--coordinates", "stimulus", "--stimuli-dir", bench.data / "images/stimuli", "--trial-duration", 3)
    usage = bench.command("bids-asd", "import-gaze", bench.data / "traits", root, "--columns", *roles.split(), *stimuli)
    shutil.copyfile(bench.data / "traits/participants.tsv", root / "participants.tsv")
    return root, usage


def targets(bench):
    yield "Target", "People", "r", "Adjusted", "Mean absolute error"
    abide = bench.data / "abide1"
    yield _row("Age", bench.summary("smri", abide, "age", *bench.abide_with_aseg, "--target", "AGE_AT_SCAN"))
    people = pd.read_csv(abide / "participants.tsv", sep="\t", index_col=0).rename(index="sub-{}".format)
    yield "Age, by plain ridge regression", "", f"{_plain_ridge(bench.folder / 'age', people):.3f}"
    options = ("--target", "ADOS_TOTAL", "--where", "group=autism")
    yield _row("ADOS", bench.summary("smri", abide, "ados", *bench.abide_with_aseg, *options))

    root, _ = traits_import(bench)
    yield _row("AQ", bench.summary("eyetrack", root, "aq", *bench.detectors, "--target", "aq"))
    output = bench.folder / "aq"
    rank = _table(output, "measures")["time_on_faces"].corr(predictions(output)["target"], method="spearman")
    yield (
        "Time on faces and AQ",
        f"Spearman {rank:.3f}",
        _table(output, "effects").loc["time_on_faces"].round(3).to_dict(),
    )


PARTS = {part.__name__: part for part in (quality, targets)}
