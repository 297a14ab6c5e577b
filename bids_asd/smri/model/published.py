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
    """The rows that the paper would analyse: those at sites whose smaller group is at least 0.6 of the larger.

    Everybody is kept if that would leave under two people in a group.
    """
    kept = []
    for site_rows in cohort.by_site().values():
        n_smaller = cohort[site_rows].smallest_stratum()
        n_larger = len(site_rows) - n_smaller
        if n_smaller >= MIN_BALANCE * n_larger:
            kept.append(site_rows)
    rows = np.sort(np.concatenate(kept)) if kept else np.arange(0)
    return rows if cohort[rows].smallest_stratum() >= 2 else np.arange(len(cohort))


def _best_score(people: Observations, cohort: Cohort, search: Search, selector: str) -> PublishedScore:
    """Adjust and select on everybody, then take the best five-fold score of any classifier and grid point."""
    is_case = cohort.truth
    seed = search.seed % 2**31

    def folds(most: int) -> StratifiedKFold:
        return StratifiedKFold(min(most, cohort.smallest_stratum()), shuffle=True, random_state=seed)

    adjustment = Adjustment.fit(people, ~is_case, search.exponents, search.growth_curve, harmonise=False)
    scaled = adjustment.transform(people)
    if selector != NO_SELECTION:
        rfecv = RFECV(selector, cv=folds(10), random_state=seed).fit(scaled, is_case)
        scaled = scaled[:, rfecv.support_]
    standardiser = Standardiser.of(scaled)
    inputs = standardiser(scaled)

    best = {}
    for name in search.classifiers:
        scores = []
        for train, test in folds(5).split(inputs, is_case):
            weights = cohort[train].pooled().weights()
            predictors = fit_classifier(name, inputs[train], is_case[train], weights, seed)
            predicted = np.array([predictor(inputs[test]) > 0 for predictor in predictors])
            scores.append(balanced_accuracy(is_case[test], predicted))
        best[name] = float(np.mean(scores, axis=0).max())
    winner = max(best, key=best.__getitem__)
    return PublishedScore(
        balanced_accuracy=best[winner], selector=selector, classifier=winner, n_features=inputs.shape[1]
    )


def as_published(people: Observations, true: Cohort, shuffled: Cohort, search: Search, workers: Workers) -> Published:
    """Score the global and the local models by the paper's order of steps, for --as-published.

    It is done with the `true` diagnoses and with `shuffled` ones, which show what that order gives when there is
    nothing to find.
    """
    kept = balanced_rows(true)
    scopes = {GLOBAL: kept} | {site: kept[rows] for site, rows in local_sites(true[kept]).items()}
    tasks = {}
    for scope, rows in scopes.items():
        selectors = (*search.selectors, NO_SELECTION) if scope == GLOBAL else search.selectors
        for selector in selectors:
            for labels, cohort in (("true", true), ("shuffled", shuffled)):
                task = partial(_best_score, people[rows], cohort[rows], search, selector)
                tasks["published", labels, scope, selector] = task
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
