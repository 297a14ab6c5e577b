"""The figures of docs/results.md."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.alignment import alignment
from benchmarks.harness import DIAGNOSIS, ONCE, PAPER_FILM
from bids_asd.demo.gaze import SHIFTS
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.nested import all_splits, outer_folds
from bids_asd.smri.features.likeness import look_alikes
from bids_asd.smri.features.matrix import WHOLE_PERSON
from bids_asd.smri.settings import SmriSettings


def predictions(output):
    return pd.read_csv(output / "group/predictions.tsv", sep="\t", index_col=0)


def spread(values):
    return f"{np.mean(values):.3f} ({', '.join(f'{value:.3f}' for value in values)})"


def plain_models(output, people):
    """The AUCs of scikit-learn's linear models, with site, age and sex regressed out in-fold.

    Like ours, their scores are averaged over five repetitions of five folds.
    """
    ours = predictions(output)
    measures = pd.read_csv(output / "group/measures.tsv", sep="\t", index_col=0)
    values = measures.drop(columns=list(WHOLE_PERSON), errors="ignore").to_numpy()
    confounds = pd.get_dummies(people.loc[ours.index]).to_numpy(float)
    tuned = {"Cs": np.logspace(-4, 0, 9), "l1_ratios": [0], "scoring": "roc_auc", "use_legacy_attributes": False}
    models = LogisticRegression(max_iter=2000), LogisticRegressionCV(**tuned), RidgeClassifierCV(np.logspace(0, 5, 11))
    cohort = Cohort.of(ours, DIAGNOSIS)
    seed = json.loads((output / "group/provenance.json").read_text())["Seed"]
    scores = np.zeros((len(models), len(ours)))
    for train, test in all_splits(outer_folds(cohort, SmriSettings(output, output, "group", seed=seed))):
        residuals = values - LinearRegression().fit(confounds[train], values[train]).predict(confounds)
        standard = StandardScaler().fit(residuals[train]).transform(residuals)
        for row, model in zip(scores, models, strict=True):
            row[test] += model.fit(standard[train], cohort.truth[train]).decision_function(standard[test])
    return auc(cohort, scores)


def abide(bench):
    tables = sorted(bench.data.glob("abide1/derivatives/tables/*"))
    first = pd.read_csv(bench.data / "abide1/participants.tsv", sep="\t", index_col=0).rename(index="sub-{}".format)
    second = pd.read_csv(bench.data / "abide-stats/participants.tsv", sep="\t", index_col=0)
    people = {"abide1": first[["SITE_ID", "AGE_AT_SCAN", "SEX"]], "abide-stats": second[["site", "age", "sex"]]}
    yield "ABIDE I", "Default", "Logistic, C = 1", "Logistic, tuned", "Ridge, tuned", "Leave one site out"
    for number, (name, cohort, options) in enumerate(
        (
            ("Tables", "abide1", ("--features-table", *tables)),
            ("Tables, --no-subcortical", "abide1", ("--features-table", *tables, "--no-subcortical")),
            ("Statistics", "abide-stats", ()),
        )
    ):
        rows = []
        for seed in range(5):
            output = f"abide-{number}-{seed}"
            summary = bench.summary("smri", bench.data / cohort, output, *options, "--scope", "global", "--seed", seed)
            plain = plain_models(bench.folder / output, people[cohort])
            rows.append([summary["auc"], *plain, summary["leave_one_site_out"]["auc"]])
        yield name, *map(spread, np.transpose(rows))


def likeness(bench):
    """How many training people are recognised under another FreeSurfer, and how many of another half of the cohort."""
    tables = sorted(bench.data.glob("abide1/derivatives/tables/*"))
    bench.summary("smri", bench.data / "abide1", "abide-0-0", "--features-table", *tables, "--scope", "global")
    trained = bench.folder / "abide-0-0"
    bench.summary("smri", bench.data / "abide-stats", "abide-again", "--model", trained)
    measures = pd.read_csv(trained / "group/measures.tsv", sep="\t", index_col=0)
    ids = pd.read_csv(bench.data / "abide-stats/participants.tsv", sep="\t", index_col=0)["abide_id"]
    is_shared = ids.map("sub-{}".format).isin(measures.index)
    is_found = ~ids.index.isin(predictions(bench.folder / "abide-again").index)
    yield "Shared people recognised", f"{(is_shared & is_found).sum()} of {is_shared.sum()}"
    yield "Others recognised", f"{(~is_shared & is_found).sum()} of {(~is_shared).sum()}"
    values = measures.drop(columns=list(WHOLE_PERSON), errors="ignore").to_numpy()
    halves = (np.array_split(np.random.default_rng(seed).permutation(values), 2) for seed in range(10))
    yield "Recognised in another half", spread([len(dict(look_alikes(*pair))) / len(pair[1]) for pair in halves])


def abide2(bench):
    folder = bench.data / "abide2-544"
    files = ("--participants-file", *folder.glob("ABIDEII*.csv"), "--features-table", *folder.glob("raw*.csv"))
    summary = bench.summary("smri", folder, "abide2", *files, "--scope", "global")
    yield "ABIDE II", *(f"{key} {summary[key]}" for key in ("n", "n_features", "auc", "auc_ci", "baselines"))


def smri_paper(bench):
    options = ("--site-column", "paper_site", "--selectors", "all", "--classifiers", "all", "--as-published", *ONCE)
    summary = bench.summary("smri", bench.data / "abide1", "smri-paper", *bench.abide, *options)
    true, shuffled = summary["as_published"], summary["as_published"]["shuffled"]
    unselected = max(one["balanced_accuracy"] for one in summary["candidates"] if one["selector"] == "none")
    rows = {
        site: (one, shuffled["sites"][site], summary["sites"][site]["local"]) for site, one in true["sites"].items()
    }
    rows["Global"] = true, shuffled, summary
    rows["Global, no selection"] = (
        true["without_selection"],
        shuffled["without_selection"],
        {"balanced_accuracy": unselected},
    )
    yield "Balanced accuracy", "As published", "Shuffled", "Nested"
    for name, parts in rows.items():
        yield name, *(f"{100 * part['balanced_accuracy']:.1f}" for part in parts)


def _eyetrack(bench, root, name, *options):
    return bench.summary("eyetrack", root, name, *bench.detectors, "--work-dir", bench.folder / "work", *options)


def _over_seeds(bench, name, *options):
    """The rows of a real cohort's figures, with seeds 0 to 2."""
    runs = [_eyetrack(bench, bench.data / name, name, "--seed", seed, *options) for seed in range(3)]
    yield f"{name}, {runs[0]['n']} people", spread([one["auc"] for one in runs]), f"seed 0: {runs[0]['auc_ci']}"
    for kind in runs[0]["evidence"]:
        yield f"{kind} alone", spread([one["evidence"][kind]["auc"] for one in runs])
    if "held_out_scenes" in runs[0]:
        yield "Held-out scenes", spread([one["held_out_scenes"]["auc"] for one in runs])
    for baseline in runs[0]["baselines"]:
        yield baseline, spread([one["baselines"][baseline] for one in runs])
    kept = [
        _eyetrack(bench, bench.data / name, name, "--seed", seed, "--no-recalibrate", *options) for seed in range(3)
    ]
    yield "--no-recalibrate", spread([one["auc"] for one in kept])


def office(bench):
    yield from _over_seeds(bench, "office")


def preschool(bench):
    yield from _over_seeds(bench, "preschool", "--no-stimuli")


def _oracle_auc(root, output):
    ours = predictions(output)
    return roc_auc_score(ours["is_case"], pd.read_json(root / "code/oracle.json", typ="series")[ours.index])


def oracle(bench):
    """For each pattern, five studies of the paper's size, and for each model new children who watch a new film."""
    for pattern in SHIFTS:
        rows = []
        for seed in range(5):
            root = bench.viewers(seed=seed, pattern=pattern)
            new = bench.viewers(replace(PAPER_FILM, seed=1), seed=seed + 10, pattern=pattern)
            trained, applied = bench.folder / f"oracle-{pattern}-{seed}", bench.folder / f"oracle-new-{pattern}-{seed}"
            ours = _eyetrack(bench, root, trained.name, *ONCE)["auc"]
            on_new = _eyetrack(bench, new, applied.name, "--model", trained)["auc"]
            rows.append([_oracle_auc(root, trained), ours, _oracle_auc(new, applied), on_new])
        names = ("Oracle", "Default", "Oracle, new stimulus", "--model, new stimulus")
        yield from ((pattern, name, spread(values)) for name, values in zip(names, np.transpose(rows), strict=True))


def eyetrack_paper(bench):
    yield "Cohort", "Learner", "Selection", "Nested", "As published", "Shuffled"
    for name, root in (("office", bench.data / "office"), ("oracle-0", bench.viewers())):
        for learner in ("ann", "svm", "forest") if name == "office" else ("ann", "svm"):
            for selection in ("none", "genetic", "relief"):
                published = ["--as-published"] if learner == "ann" and selection != "relief" else []
                summary = _eyetrack(
                    bench, root, name, "--learner", learner, "--feature-selection", selection, *published, *ONCE
                )
                paper = [summary["as_published"], summary["as_published"]["shuffled"]] if published else []
                yield name, learner, selection, *(f"{one['auc']:.3f}" for one in (summary, *paper))


PARTS = {
    part.__name__: part
    for part in (abide, likeness, abide2, smri_paper, office, preschool, oracle, alignment, eyetrack_paper)
}
