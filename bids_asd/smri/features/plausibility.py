"""Finds brains that cannot be: values past what any brain has, in another unit, or a code for missing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from bids_asd.dataset.roster import Exclusion
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.progress import log
from bids_asd.smri.freesurfer.anatomy import UNITS, Feature

# Well beyond any brain, from a newborn's to an adult's. FreeSurfer itself caps thickness at 5 mm.
_REGIONAL_LIMITS = {"area": (0, 50_000), "volume": (0, 150_000), "thickness": (0.5, 7), "curvature": (-90, 90)}
_BOUND_LIMITS = {"area": (-10, 20), "volume": (-30, 60), "thickness": (-5, 15), "curvature": (-90, 90)}
_STRUCTURE_LIMITS = (0, 1_000_000)
# How many times the other people's size is another unit: for a whole measure of a hemisphere, and for one value.
MEASURE_FACTOR, VALUE_FACTOR = 5, 300
MIN_PEOPLE_TO_COMPARE = 5
MIN_FEATURES_TO_COMPARE = 4
# With more of the people than this, the fault is the table's, and the rest cannot be trusted either.
MOST_LEFT_OUT = 0.2


def _limits(feature: Feature) -> tuple[float, float]:
    if not feature.is_cortical:
        return _STRUCTURE_LIMITS
    return (_BOUND_LIMITS if feature.bound else _REGIONAL_LIMITS)[feature.measure]


def _log_ratios(values: Array, features: Sequence[Feature]) -> np.ma.MaskedArray:
    """The log of each value over the median of all the people, as (people, features).

    It is masked for curvatures and lower bounds, which may be zero or negative, for any other value that is not
    positive, and everywhere if there are too few people.
    """
    is_size = np.array([feature.measure != "curvature" and feature.bound != "lower" for feature in features])
    is_compared = is_size & (values > 0) & (len(values) >= MIN_PEOPLE_TO_COMPARE)
    logs = np.ma.array(np.log(np.where(is_compared, values, 1)), mask=~is_compared)
    return logs - np.ma.median(logs, axis=0)


def find_impossible(values: Array, features: Sequence[Feature]) -> dict[int, str]:
    """The rows of `values` (people, features) that no brain can have given, each with the first reason found.

    The values are in `anatomy.UNITS`. NaN is merely missing.
    """
    if not values.size:
        return {}
    ratios = _log_ratios(values, features)
    reasons: dict[int, str] = {}
    for row, reason in chain(
        _past_limits(values, features),
        _wrong_measures(values, features, ratios),
        _values_in_another_unit(values, features, ratios),
    ):
        reasons.setdefault(row, reason)
    return dict(sorted(reasons.items()))


def _past_limits(values: Array, features: Sequence[Feature]) -> Iterator[tuple[int, str]]:
    lowest, highest = np.transpose([_limits(feature) for feature in features])
    is_past = (values < lowest) | (values > highest)
    for row in np.flatnonzero(is_past.any(axis=1)).tolist():
        column = is_past[row].argmax()
        yield row, f"{_describe(features[column], values[row, column])}, which is not possible"


def _wrong_measures(values: Array, features: Sequence[Feature], ratios: np.ma.MaskedArray) -> Iterator[tuple[int, str]]:
    """The rows in which a whole measure of a hemisphere is one repeated number, or is in another unit."""
    parts = defaultdict(list)
    for column, feature in enumerate(features):
        parts[feature.hemisphere, feature.measure, feature.is_cortical].append(column)
    for (hemisphere, measure, _), columns in parts.items():
        if len(columns) < MIN_FEATURES_TO_COMPARE:
            continue
        part = f"{hemisphere} {measure}".strip()
        for row in np.flatnonzero(np.ptp(values[:, columns], axis=1) == 0).tolist():
            yield row, f"every {part} is {values[row, columns[0]]:g}, as a code for missing would be"
        typical = np.ma.median(ratios[:, columns], axis=1).filled(0)
        for row in np.flatnonzero(np.abs(typical) > np.log(MEASURE_FACTOR)).tolist():
            yield row, f"{part} is {np.exp(typical[row]):.3g} times the others', as in another unit"


def _values_in_another_unit(
    values: Array, features: Sequence[Feature], ratios: np.ma.MaskedArray
) -> Iterator[tuple[int, str]]:
    # FreeSurfer can leave a region a few vertices, but then gives its size as a whole number, and never as 2.506.
    is_tiny = (ratios.filled(0) < -np.log(VALUE_FACTOR)) & (values % 1 > 0)
    is_far = is_tiny | (ratios.filled(0) > np.log(VALUE_FACTOR))
    for row in np.flatnonzero(is_far.any(axis=1)).tolist():
        column = is_far[row].argmax()
        yield row, f"{_describe(features[column], values[row, column])}, which is in another unit than the others'"


def _describe(feature: Feature, value: float) -> str:
    return f"{feature.name} is {value:,.6g} {UNITS[feature.measure]}"


def require_mostly_possible(reasons: dict[int, str], names: Sequence[str], source: str) -> None:
    """Stop if the impossible rows, from `find_impossible`, are too many to be a few people's accidents.

    `names` has the person of every row, and `source` tells the user where the values came from.
    """
    if reasons and (len(reasons) == len(names) or len(reasons) > max(1, MOST_LEFT_OUT * len(names))):
        row, reason = next(iter(reasons.items()))
        raise DataError(
            f"{source}: {len(reasons)} of {len(names)} people have impossible values. For {names[row]}, {reason}. "
            "Give unadjusted values in millimetres, and check that no spreadsheet took a decimal point for a "
            "thousands separator."
        )


def as_exclusions(reasons: Mapping[str, str]) -> dict[str, Exclusion]:
    """Leave out these people, whose values are impossible for these reasons, and warn of each."""
    for person, reason in reasons.items():
        log.warning("%s is left out: %s", person, reason)
    return {
        person: Exclusion("impossible values", f"impossible values: {reason}") for person, reason in reasons.items()
    }
