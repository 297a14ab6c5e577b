"""Which features to use by default, where only some people have them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bids_asd.runtime.errors import listing
from bids_asd.runtime.progress import log
from bids_asd.smri.freesurfer.anatomy import Feature

# The largest share of the people that is given up for the sake of more features.
MOST_LOST = 0.05


def affordable(
    values: pd.DataFrame, features: Sequence[Feature], is_optional: Callable[[Feature], bool]
) -> list[Feature]:
    """The features without those optional ones that would leave out too many people. `values` has a row a person.

    The optional ones are taken in turn, the most complete first. If that would leave no feature, all are kept.
    """
    is_missing = values[[feature.name for feature in features]].isna().to_numpy()
    optional = np.array([is_optional(feature) for feature in features], dtype=bool)
    is_missing = is_missing[~is_missing[:, ~optional].any(axis=1)]
    order = np.argsort(is_missing.sum(axis=0), kind="stable")
    n_lost = np.logical_or.accumulate(is_missing[:, order], axis=1).sum(axis=0)
    dropped = set(order[n_lost > MOST_LOST * len(is_missing)].tolist())
    if len(dropped) == len(features):
        return list(features)
    if partly_known := [features[column].name for column in sorted(dropped) if not is_missing[:, column].all()]:
        log.warning("Too many people lack these features, so they are not used: %s", listing(partly_known))
    return [feature for column, feature in enumerate(features) if column not in dropped]
