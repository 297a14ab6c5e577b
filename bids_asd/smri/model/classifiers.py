"""The paper's eight classifiers, their grids, and their conversion to plain arrays. Inputs are standardised."""

import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bids_asd.learning.newton import fit_linear
from bids_asd.learning.predictors import Kernel, Linear, NaiveBayes, Network, Predictor, RandomFeatures
from bids_asd.learning.trees import fit_forest, join_trees
from bids_asd.runtime.arrays import Array

Point = dict[str, Any]
N_RANDOM_FEATURES = 1000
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
}


def _linear(loss: str) -> Callable[..., Sequence[Predictor]]:
    def fit(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
        return fit_linear(z, is_case, np.outer([point["C"] for point in points], weights), loss, tolerance=1e-3)

    return fit


def _passive_aggressive(
    z: Array, is_case: Array, weights: Array, points: list[Point], seed: int
) -> Sequence[Predictor]:
    from sklearn.linear_model import SGDClassifier

    settings = {"penalty": None, "learning_rate": "pa1", "average": True, "max_iter": 20, "tol": None}
    models = (SGDClassifier(eta0=point["C"], random_state=seed, **settings) for point in points)
    fitted = (model.fit(z, is_case, sample_weight=weights) for model in models)
    return [Linear(model.coef_[0], float(model.intercept_[0])) for model in fitted]


def _forest(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    return [fit_forest(z, is_case, weights, 100, seed, **point) for point in points]


def _rbf(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    fitted: dict[tuple[float, float], Predictor] = {}
    for gamma in {point["gamma"] for point in points}:
        embedding = RandomFeatures.draw(z.shape[1], N_RANDOM_FEATURES, gamma / z.shape[1], np.random.default_rng(seed))
        costs = [point["C"] for point in points if point["gamma"] == gamma]
        machines = fit_linear(embedding(z), is_case, np.outer(costs, weights), "squared_hinge", tolerance=1e-3)
        fitted |= {(gamma, cost): Kernel(embedding, machine) for cost, machine in zip(costs, machines, strict=True)}
    return [fitted[point["gamma"], point["C"]] for point in points]


def fit_booster(z: Array, is_case: Array, weights: Array, point: Point, seed: int) -> Any:
    import xgboost

    settings = {"objective": "binary:logistic", "base_score": 0.5, "eta": 0.1, "max_bin": 32, "nthread": 1}
    settings |= {"subsample": 0.8, "colsample_bytree": 0.5, "seed": seed, **point}
    return xgboost.train(settings, xgboost.DMatrix(z, is_case, weight=weights, nthread=1), num_boost_round=60)


def _boosting(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    predictors = []
    for point in points:
        saved = json.loads(fit_booster(z, is_case, weights, point, seed).save_raw("json"))
        trees = []
        for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
            # One array holds the thresholds and, at leaves, the values. XGBoost goes right at the threshold itself.
            numbers = np.array(tree["split_conditions"], dtype=np.float32)
            feature, left, right = (np.array(tree[key]) for key in ("split_indices", "left_children", "right_children"))
            trees.append((feature, np.nextafter(numbers, np.float32(-np.inf)), left, right, numbers.astype(float)))
        predictors.append(join_trees(trees, point["max_depth"]))
    return predictors


def _naive_bayes(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    shares = np.stack([weights * side / weights[side].sum() for side in (~is_case, is_case)])
    means = shares @ z
    variances = np.maximum(shares @ z**2 - means**2, 0)
    return [NaiveBayes(means, variances + point["var_smoothing"]) for point in points]


def _network(z: Array, is_case: Array, weights: Array, points: list[Point], seed: int) -> Sequence[Predictor]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 3.0, "max_iter": 50, "random_state": seed}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        models = [MLPClassifier(point["layers"], **settings).fit(z, is_case, weights) for point in points]
    return [Network(model.coefs_, model.intercepts_) for model in models]


_FITTERS = {
    "lr": _linear("logistic"),
    "lsvm": _linear("squared_hinge"),
    "pa": _passive_aggressive,
    "rf": _forest,
    "rbf": _rbf,
    "xgb": _boosting,
    "gnb": _naive_bayes,
    "nn": _network,
}


def fit_classifier(
    name: str, z: Array, is_case: Array, weights: Array, seed: int, points: list[Point] | None = None
) -> Sequence[Predictor]:
    """One predictor for each grid point. With no features, it scores everybody alike."""
    counted, points = weights > 0, points or GRIDS[name]
    if not z.shape[1]:
        return [Linear(np.zeros(0), 0.0)] * len(points)
    return _FITTERS[name](z[counted], is_case[counted], weights[counted], points, seed % 2**31)
