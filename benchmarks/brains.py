"""smri's work beside other libraries', timed in one run on the same processors."""

import json
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from nibabel.freesurfer import read_annot, read_morph_data
from statsmodels.stats.multitest import multipletests
from threadpoolctl import threadpool_limits

from benchmarks.harness import DIAGNOSIS, row, timed
from bids_asd.demo.brains import feature_table, write_reconstruction
from bids_asd.demo.people import make_people
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.effects import Measures, estimate_effects
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.smri.features.matrix import WHOLE_PERSON
from bids_asd.smri.freesurfer import morphometry
from bids_asd.smri.freesurfer.anatomy import bound_features, regions_of
from bids_asd.smri.freesurfer.sources import find_sources
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.deviations import FOLDS, held_out_z_scores


def synthetic_brains(n, n_sites=1, effect=0.7):
    rng = np.random.default_rng(n)
    people = make_people(n // 2, n // 2, n_sites, rng)
    return people.assign(is_case=people["group"] == "ASD"), feature_table(people, effect, rng).to_numpy()


def _julearn_table(bench, output):
    """The people and features of our run, with site, age and sex as confounds."""
    features = pd.read_csv(output / "group/measures.tsv", sep="\t", index_col=0)
    features = features.drop(columns=list(WHOLE_PERSON), errors="ignore")
    people = pd.read_csv(bench.data / "abide1/participants.tsv", sep="\t", index_col=0).rename(index="sub-{}".format)
    people = people.loc[features.index]
    confounds = pd.get_dummies(people[["SITE_ID", "AGE_AT_SCAN", "SEX"]], drop_first=True).astype(float)
    # julearn reads names as regular expressions, so none may be the start of another.
    parts = [
        table.set_axis([f"{kind}{number:03}" for number in range(table.shape[1])], axis=1)
        for kind, table in (("feature", features), ("confound", confounds))
    ]
    is_case = (people["DX_GROUP"] == 1).rename("is_case")
    pd.concat([*parts, is_case], axis=1).to_csv(path := bench.folder / "julearn.csv", index=False)
    return path


def julearn(bench):
    """Both sides are whole processes."""
    repeats = 1 if bench.is_quick else 5
    output = bench.fresh("beside-julearn")
    command = "bids-asd-smri", bench.data / "abide1", output, "group", *bench.abide_with_aseg, "--repeats", repeats
    ours = bench.seconds(*command)
    theirs, result = bench.peer("julearn", _julearn_table(bench, output), repeats, bench.n_cpus)
    # Each of these reuses what is finished and writes the reports again. The second has more permutations left to do.
    few = bench.seconds(*command, "--permutations", bench.n_cpus)
    many = bench.seconds(*command, "--permutations", 4 * bench.n_cpus)
    each = (many - few) / (2 * bench.n_cpus)

    summary = json.loads((output / "group/summary.json").read_text())
    agreement = f"AUC {result['auc']:.3f} and {summary['auc']:.3f}"
    agrees = summary["auc"] > result["auc"] - 0.02
    yield row(f"smri on ABIDE I, --repeats {repeats}", theirs, ours, None if bench.is_quick else 4, agreement, agrees)
    shuffled = np.mean(summary["permutation_aucs"])
    yield row("One more permutation", theirs, each, 15, f"their mean AUC is {shuffled:.3f}", abs(shuffled - 0.5) < 0.03)


def _plain_effects_and_z(values, design, is_case, site, folds):
    """For each column: Cohen's d and its p, and everybody's z-score against the controls of other folds."""
    effects, z = [], np.empty(values.shape)
    with_group = np.column_stack([is_case, design])
    for column, own in enumerate(values.T):
        fit = sm.OLS(own, with_group).fit()
        effects.append([fit.params[0] / np.sqrt(fit.scale), fit.pvalues[0], *fit.conf_int()[0]])
        for train, test in folds:
            controls = train[~is_case[train]]
            norm = sm.OLS(own[controls], design[controls]).fit()
            site_variance = np.bincount(site[controls], norm.resid**2) / (np.bincount(site[controls]) - 1)
            expected = norm.get_prediction(design[test])
            spread = np.sqrt(site_variance[site[test]] + expected.var_pred_mean)
            z[test, column] = (own[test] - expected.predicted_mean) / spread
    return np.array(effects), z


def effects(bench):
    people, values = synthetic_brains(1000, n_sites=12)
    cohort = Cohort.of(people, DIAGNOSIS)
    covariates = {"age": people["age"].to_numpy(), "sex": people["sex"].to_numpy(str)}
    observed = Observations(values, cohort.site, values[:, 2::8].sum(axis=1), covariates)

    def fast():
        table = estimate_effects(Measures(pd.DataFrame(values, people.index), {}), people, DIAGNOSIS).table
        return table["effect"], held_out_z_scores(observed, cohort, bound_features(regions_of("dk")))

    def plain():
        design = sm.add_constant(pd.get_dummies(people[["age", "sex", "site"]], drop_first=True)).to_numpy(float)
        folds = list(splits(assign_folds(cohort, FOLDS, np.random.default_rng(0))))
        shared = design, cohort.truth, pd.factorize(cohort.site)[0], folds
        tasks = (delayed(_plain_effects_and_z)(part, *shared) for part in np.array_split(values, bench.n_cpus, axis=1))
        tables, z = zip(*Parallel(bench.n_cpus)(tasks), strict=True)
        table = np.vstack(tables)
        return table[:, 0], np.hstack(z), multipletests(table[:, 1], method="fdr_bh")[1]

    theirs, (their_d, their_z, _) = timed(plain, 3)
    with threadpool_limits(1):
        ours, (our_d, our_z) = timed(fast, 3)
    gap = np.abs(their_d - our_d).max()
    likeness = pd.Series(their_z.ravel()).corr(pd.Series(our_z.ravel()))
    agreement = f"effects within {gap:.0e}; z-scores correlate at {likeness:.3f}"
    yield row("Effects and deviations, 1,000 x 544", theirs, ours, 20, agreement, gap < 1e-6 and likeness > 0.95)


def reconstruction(bench):
    write_reconstruction(bench.folder / "brain", np.ones((68, 4)), np.random.default_rng(0), vertices_per_region=3900)
    files = find_sources(bench.folder / "brain", "dk").vertex_files
    theirs, read = timed(
        lambda: [(read_annot if path.suffix == ".annot" else read_morph_data)(path) for path in files], 30
    )
    ours, (_, table) = timed(partial(morphometry.measure, "dk", files), 30)
    agrees = np.isclose(table[0, 0, 0], np.median(read[1][read[0][0] == 1]))
    yield row("Features of one reconstruction, against reading it", theirs, ours, 1 / 2, "same median", agrees)


PARTS = {part.__name__: part for part in (julearn, effects, reconstruction)}
