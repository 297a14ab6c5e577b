"""The paper's own order of steps, in which selection and tuning see every label before the score is taken."""

from functools import partial

import numpy as np
from sklearn.model_selection import StratifiedKFold

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.metrics import balanced_accuracy
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.smri.model.adjustment import Adjustment, Observations
from bids_asd.smri.model.classifiers import fit_classifier
from bids_asd.smri.model.evaluation import GLOBAL, local_sites
from bids_asd.smri.model.rfecv import RFECV
from bids_asd.smri.model.search import NO_SELECTION, Search, Standardiser
from bids_asd.smri.summary import Published, PublishedScore, PublishedTable

MIN_BALANCE = 0.6


def balanced_rows(cohort: Cohort) -> Array:
    """The people at sites whose smaller class is at least 0.6 of the larger; everybody if there is no such site."""
    kept = [
        rows
        for rows in cohort.by_site().values()
        if cohort[rows].smallest_stratum() >= MIN_BALANCE * (len(rows) - cohort[rows].smallest_stratum())
    ]
    rows = np.sort(np.concatenate(kept)) if kept else np.arange(0)
    return rows if cohort[rows].smallest_stratum() >= 2 else np.arange(len(cohort))


def _best_score(people: Observations, cohort: Cohort, search: Search, selector: str) -> PublishedScore:
    is_case, seed = cohort.truth, search.seed % 2**31

    def folds(most: int) -> StratifiedKFold:
        return StratifiedKFold(min(most, cohort.smallest_stratum()), shuffle=True, random_state=seed)

    adjustment = Adjustment.fit(people, ~is_case, search.exponents, search.growth_curve, harmonise=False)
    scaled = adjustment.transform(people)
    if selector != NO_SELECTION:
        scaled = scaled[:, RFECV(selector, cv=folds(10), random_state=seed).fit(scaled, is_case).support_]
    z, best = Standardiser.of(scaled)(scaled), {}
    for name in search.classifiers:
        scores = []
        for train, test in folds(5).split(z, is_case):
            predictors = fit_classifier(name, z[train], is_case[train], cohort[train].pooled().weights(), seed)
            scores.append(balanced_accuracy(is_case[test], np.array([fit(z[test]) > 0 for fit in predictors])))
        best[name] = float(np.mean(scores, axis=0).max())
    winner = max(best, key=best.__getitem__)
    return PublishedScore(balanced_accuracy=best[winner], selector=selector, classifier=winner, n_features=z.shape[1])


def as_published(people: Observations, true: Cohort, shuffled: Cohort, search: Search, workers: Workers) -> Published:
    kept = balanced_rows(true)
    scopes = {GLOBAL: kept} | {site: kept[rows] for site, rows in local_sites(true[kept]).items()}
    tasks = {
        ("published", labels, scope, selector): partial(_best_score, people[rows], cohort[rows], search, selector)
        for scope, rows in scopes.items()
        for selector in (*search.selectors, *([NO_SELECTION] if scope == GLOBAL else []))
        for labels, cohort in (("true", true), ("shuffled", shuffled))
    }
    done = workers.run("As published", tasks)

    def table(labels: str) -> PublishedTable:
        def best(scope: str) -> PublishedScore:
            tried = (done["published", labels, scope, selector] for selector in search.selectors)
            return max(tried, key=lambda score: score.balanced_accuracy)

        sites = {site: best(site) for site in scopes if site != GLOBAL}
        accuracies = [site.balanced_accuracy for site in sites.values()]
        return PublishedTable(
            **vars(best(GLOBAL)),
            without_selection=done["published", labels, GLOBAL, NO_SELECTION],
            sites=sites,
            mean_site_balanced_accuracy=float(np.mean(accuracies)) if accuracies else np.nan,
        )

    dropped = sorted(set(true.by_site()) - set(true[kept].by_site()))
    return Published(**vars(table("true")), n=len(kept), dropped_sites=dropped, shuffled=table("shuffled"))
