"""Random forests from scikit-learn's trees, and their conversion to plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bids_asd.learning.predictors import Trees
from bids_asd.runtime.arrays import Array


def grow_trees(
    features: Array, is_positive: Array, weights: Array, n_trees: int, rng: np.random.RandomState, **limits: Any
) -> list[Any]:
    """Grow the bootstrapped trees of a random forest, and return scikit-learn's low-level `Tree` of each.

    `features` is (rows, features), and each split chooses among the square root of their number. `is_positive` and
    `weights` are (rows,). `limits`, such as `max_depth`, go to scikit-learn.

    On a 0/1 target, squared error picks the same splits as Gini impurity. A regression tree skips the checks of class
    labels, which take longer than growing a tree on a small site.
    """
    import sklearn
    from sklearn.tree import DecisionTreeRegressor

    features = np.asfortranarray(features, dtype=np.float32)
    target = is_positive.astype(float)
    n_rows = len(features)
    trees: list[Any] = []
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        while len(trees) < n_trees:
            drawn = np.bincount(rng.randint(n_rows, size=n_rows), minlength=n_rows) * weights
            if drawn.any():
                tree = DecisionTreeRegressor(max_features="sqrt", random_state=rng, **limits)
                trees.append(tree.fit(features, target, sample_weight=drawn, check_input=False).tree_)
    return trees


def join_trees(trees: Sequence[tuple[Array, Array, Array, Array, Array]], depth: int) -> Trees:
    """Join separate trees into one predictor. `depth` is at least that of the deepest.

    Each tree is five arrays of (nodes,): feature, threshold, left child, right child (both -1 at a leaf) and value.
    """
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
    is_leaf = left < 0
    children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return Trees(roots, np.where(is_leaf, 0, feature), threshold, children, value, depth)


def fit_forest(features: Array, is_positive: Array, weights: Array, n_trees: int, seed: int, **limits: Any) -> Trees:
    """Fit a random forest, whose score is the trees' mean probability of the positive class less a half.

    The arguments are as for `grow_trees`.
    """
    trees = grow_trees(features, is_positive, weights, n_trees, np.random.RandomState(seed), **limits)
    arrays = [
        (tree.feature, tree.threshold, tree.children_left, tree.children_right, (tree.value[:, 0, 0] - 0.5) / n_trees)
        for tree in trees
    ]
    return join_trees(arrays, max(tree.max_depth for tree in trees))
