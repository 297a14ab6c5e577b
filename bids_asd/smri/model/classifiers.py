"""The paper's eight classifiers and a ridge regression, their grids, and their conversion to plain arrays."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bids_asd.learning.linear import fit_linear, fit_linear_grids
from bids_asd.learning.predictors import Kernel, Linear, NaiveBayes, Network, Predictor, RandomFeatures
from bids_asd.learning.trees import fit_forest, join_trees
from bids_asd.runtime.arrays import Array
from bids_asd.smri.settings import RIDGE

# One point of a classifier's grid: a value for each of its settings.
Point = dict[str, Any]
N_RANDOM_FEATURES = 1000
_TOLERANCE = 1e-3
# The simplest point comes first, and wins ties.
GRIDS: dict[str, list[Point]] = {
    "lr": [{"C": c} for c in (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1)],
    "lsvm": [{"C": c} for c in (0.0001, 0.001, 0.01)],
    "pa": [{"C": c} for c in (0.0001, 0.001, 0.01)],
    "rf": [{"min_samples_leaf": size} for size in (5, 2)],
    "rbf": [{"gamma": gamma, "C": c} for gamma in (0.25, 1) for c in (0.1, 1)],
    "xgb": [{"max_depth": depth} for depth in (1, 3)],
    "gnb": [{"var_smoothing": share} for share in (1, 0.01)],
    "nn": [{"layers": layers} for layers in ([16], [32, 16, 8])],
    RIDGE: [{"C": c} for c in (0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1)],
}


def _passive_aggressive(
    inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int
) -> Sequence[Predictor]:
    from sklearn.linear_model import SGDClassifier

    settings = {"penalty": None, "learning_rate": "pa1", "average": True, "max_iter": 20, "tol": None}
    models = (SGDClassifier(eta0=point["C"], random_state=seed, **settings) for point in points)
    fitted = (model.fit(inputs, is_case, sample_weight=weights) for model in models)
    return [Linear(model.coef_[0], float(model.intercept_[0])) for model in fitted]


def _forest(inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    return [fit_forest(inputs, is_case, weights, n_trees=100, seed=seed, **point) for point in points]


def _rbf(inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    """Approximate an RBF SVM by a linear one on random Fourier features, which keeps nobody's data."""
    n_features = inputs.shape[1]
    fitted: dict[tuple[float, float], Predictor] = {}
    for gamma in {point["gamma"] for point in points}:
        embedding = RandomFeatures.draw(n_features, N_RANDOM_FEATURES, gamma / n_features, np.random.default_rng(seed))
        costs = [point["C"] for point in points if point["gamma"] == gamma]
        machines = fit_linear(embedding(inputs), is_case, np.outer(costs, weights), "squared_hinge", _TOLERANCE)
        fitted |= {(gamma, cost): Kernel(embedding, machine) for cost, machine in zip(costs, machines, strict=True)}
    return [fitted[point["gamma"], point["C"]] for point in points]


def fit_booster(inputs: Array, is_case: Array, weights: Array, point: Point, seed: int) -> Any:
    """Train XGBoost at one grid point, and return its own `Booster`. The arrays are as in `fit_classifier`."""
    import xgboost

    settings = {"objective": "binary:logistic", "base_score": 0.5, "eta": 0.1, "max_bin": 32, "nthread": 1}
    settings |= {"subsample": 0.8, "colsample_bytree": 0.5, "seed": seed, **point}
    return xgboost.train(settings, xgboost.DMatrix(inputs, is_case, weight=weights, nthread=1), num_boost_round=60)


def _boosting(inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    predictors = []
    for point in points:
        booster = fit_booster(inputs, is_case, weights, point, seed)
        saved = json.loads(booster.save_raw("json"))
        trees = [_tree_arrays(tree) for tree in saved["learner"]["gradient_booster"]["model"]["trees"]]
        predictors.append(join_trees(trees, point["max_depth"]))
    return predictors


def _tree_arrays(tree: dict[str, Any]) -> tuple[Array, Array, Array, Array, Array]:
    """One tree of XGBoost's JSON, in the form that `join_trees` takes."""
    feature, left, right = (np.array(tree[key]) for key in ("split_indices", "left_children", "right_children"))
    # One array holds the thresholds and, at leaves, the values.
    numbers = np.array(tree["split_conditions"], dtype=np.float32)
    # XGBoost goes right at the threshold itself, and our trees go left.
    threshold = np.nextafter(numbers, np.float32(-np.inf))
    return feature, threshold, left, right, numbers.astype(float)


def _naive_bayes(inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    shares = np.stack([weights * in_group / weights[in_group].sum() for in_group in (~is_case, is_case)])
    means = shares @ inputs
    variances = np.maximum(shares @ inputs**2 - means**2, 0)
    return [NaiveBayes(means, variances + point["var_smoothing"]) for point in points]


def _network(inputs: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 3.0, "max_iter": 50, "random_state": seed}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        models = [MLPClassifier(point["layers"], **settings).fit(inputs, is_case, weights) for point in points]
    return [Network(model.coefs_, model.intercepts_) for model in models]


_LINEAR_LOSSES = {"lr": "logistic", "lsvm": "squared_hinge", RIDGE: "squared"}
_OTHER_FITTERS = {
    "pa": _passive_aggressive,
    "rf": _forest,
    "rbf": _rbf,
    "xgb": _boosting,
    "gnb": _naive_bayes,
    "nn": _network,
}


def fit_classifier(
    name: str, inputs: Array, truth: Array, weights: Array, seed: int, points: list[Point] | None = None
) -> Sequence[Predictor]:
    """Fit the classifier `name` at each of the grid `points`, by default all of its own, giving a predictor for each.

    `inputs` are standard scores of shape (people, features), and `weights` are (people,). `truth` masks the cases, or
    for `RIDGE` has numbers. People of weight 0 are left out. With no features, a predictor scores everybody alike.
    """
    return fit_classifiers(name, [inputs], truth, weights[None], seed, points)[0]


def fit_classifiers(
    name: str, tables: Sequence[Array], truth: Array, weights: Array, seed: int, points: list[Point] | None = None
) -> list[Sequence[Predictor]]:
    """Do what `fit_classifier` does for several `tables` of the same people, with `weights` of (tables, people)."""
    points = points or GRIDS[name]
    fitted: list[Sequence[Predictor]] = [[Linear(np.zeros(0), 0.0)] * len(points) for _ in tables]
    with_features = [index for index, table in enumerate(tables) if table.shape[1]]
    if name not in _LINEAR_LOSSES:
        for index in with_features:
            counted = weights[index] > 0
            training = tables[index][counted], truth[counted], weights[index][counted]
            fitted[index] = _OTHER_FITTERS[name](*training, points, seed % 2**31)
        return fitted
    if with_features:
        costs = weights[with_features, None] * np.array([[point["C"]] for point in points])
        own_tables = [tables[index] for index in with_features]
        grids = fit_linear_grids(own_tables, truth, costs, _LINEAR_LOSSES[name], _TOLERANCE)
        for index, grid in zip(with_features, grids, strict=True):
            fitted[index] = grid
    return fitted
