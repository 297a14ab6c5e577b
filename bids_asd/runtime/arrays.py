"""The array type used in annotations, and small operations on arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A normal distribution's standard deviation, over its median absolute deviation.
MAD_TO_SD = 1.4826


def ratio(part: Array, whole: Array) -> Array:
    """`part` over `whole`, and NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def median(values: Array, axis: int = 0) -> Array:
    """The medians of `values`, which have no NaN. NumPy sorts several times faster than its own `median` selects."""
    ascending = np.sort(values, axis=axis)
    size = values.shape[axis]
    return (ascending.take((size - 1) // 2, axis=axis) + ascending.take(size // 2, axis=axis)) / 2


def weighted_mean(values: Array, weights: Array) -> float:
    """The mean of those `values` that are known and have weight, or NaN if there are none."""
    is_known = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[is_known], weights=weights[is_known])) if is_known.any() else np.nan


def rows_between(first: Array, stop: Array) -> tuple[Array, Array]:
    """List the rows of each span, from `first` to just before `stop`, and beside them the number of their span."""
    lengths = stop - first
    span = np.repeat(np.arange(len(first)), lengths)
    rows = np.arange(len(span)) + (stop - np.cumsum(lengths))[span]
    return rows, span
