"""Chooses a group's pixel features, by a genetic algorithm or by Relief."""

import numpy as np
import scipy

from bids_asd.runtime.arrays import Array

N_SELECTED = 15
POPULATION = 40
GENERATIONS = 30
# The share of children that are given one feature at random.
MUTATION = 0.3
RELIEF_QUERIES = 600
RELIEF_POOL = 3000
RELIEF_NEIGHBOURS = 10


def genetic(pixels: Array, is_fixated: Array, n_selected: int, rng: np.random.Generator) -> Array:
    """Choose `n_selected` columns of standardised (pixels, features) by evolving subsets, and return them in order.

    A subset's fitness is the variance in fixation that its features and their squares explain.
    """
    n_features = pixels.shape[1]
    terms = np.hstack([pixels, np.minimum(pixels**2, 9)]).astype(float)
    terms -= terms.mean(axis=0)
    covariance = terms.T @ terms / len(terms) + 1e-3 * np.eye(2 * n_features)
    target = (is_fixated - is_fixated.mean()) @ terms / len(terms)

    def fitness(subsets: Array) -> Array:
        used = np.hstack([subsets, subsets + n_features])
        slopes = np.linalg.solve(covariance[used[:, :, None], used[:, None, :]], target[used][..., None])
        return np.vecdot(slopes[..., 0], target[used])

    def strongest(priority: Array) -> Array:
        return np.argsort(-priority, axis=1)[:, :n_selected]

    population = strongest(rng.random((POPULATION, n_features)))
    everyone = np.arange(POPULATION)
    for _ in range(GENERATIONS):
        scores = fitness(population)
        # Each of a child's two parents is the fittest of three.
        rivals = rng.integers(POPULATION, size=(2, POPULATION, 3))
        winners = scores[rivals].argmax(axis=2, keepdims=True)
        parents = np.take_along_axis(rivals, winners, axis=2)[..., 0]
        # A child has what both parents share, and fills up at random from what either has.
        priority = rng.random((POPULATION, n_features))
        for parent in parents:
            priority[everyone[:, None], population[parent]] += 1
        mutants = everyone[rng.random(POPULATION) < MUTATION]
        priority[mutants, rng.integers(n_features, size=len(mutants))] = 4
        best = population[scores.argmax()]
        population = strongest(priority)
        population[0] = best
    return np.sort(population[fitness(population).argmax()])


def relief(pixels: Array, is_fixated: Array, n_selected: int, rng: np.random.Generator) -> Array:
    """Choose `n_selected` columns of standardised (pixels, features) by ReliefF, and return them in order.

    A good feature differs more from the nearest pixels of the other class than from those of the same.
    """
    rows = rng.permutation(len(pixels))[: RELIEF_QUERIES + RELIEF_POOL]
    queries, pool = np.split(rows, [min(RELIEF_QUERIES, len(rows) // 2)])
    relevance = np.zeros(pixels.shape[1])
    for label in (False, True):
        candidates = pixels[pool[is_fixated[pool] == label]]
        distances = scipy.spatial.distance.cdist(pixels[queries], candidates, "cityblock")
        nearest = np.argsort(distances, axis=1)[:, :RELIEF_NEIGHBOURS]
        differences = np.abs(candidates[nearest] - pixels[queries, None]).mean(axis=1)
        relevance += np.where(is_fixated[queries] == label, -1, 1) @ differences
    return np.sort(np.argsort(-relevance)[:n_selected])


def select_features(method: str, pixels: Array, is_fixated: Array, seed: int) -> Array:
    """Choose the columns of standardised (pixels, features) that a model will use, by --feature-selection's `method`.

    All are kept if the method is "none", or if there are no more than `N_SELECTED`.
    """
    if method == "none" or pixels.shape[1] <= N_SELECTED:
        return np.arange(pixels.shape[1])
    select = {"genetic": genetic, "relief": relief}[method]
    return select(pixels, is_fixated, N_SELECTED, np.random.default_rng(seed))
