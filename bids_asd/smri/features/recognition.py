"""Finds the same person under two names: twice in one cohort, or in a saved model's training set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.progress import log
from bids_asd.smri.features.likeness import FEATURES_TO_BE_THOROUGH, can_tell, look_alikes
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.models import TrainingSet
from bids_asd.workflow.study import Digests, Recognition


def exact_digests(scans: pd.DataFrame, people: Sequence[str]) -> Digests:
    """For each of `people`, a digest of each of their `scans`, which are rows of features indexed by participant_id.

    The values are rounded to 20 bits, so that a spreadsheet's last digits do not matter.
    """
    mantissa, exponent = np.frexp(scans.to_numpy(float))
    # Adding zero turns -0.0, whose bytes differ, into 0.0.
    rounded = np.ldexp(np.round(mantissa * 2**20), exponent - 20) + 0.0
    digests: Digests = {person: [] for person in people}
    for person, row in zip(scans.index, rounded, strict=True):
        digests[person].append(fingerprint(row))
    return digests


def linking_digests(scans: pd.DataFrame, people: Sequence[str]) -> Digests:
    """The `exact_digests`, and one more that each pair of look-alikes shares."""
    digests = exact_digests(scans, people)
    for pair in look_alikes(scans.to_numpy(float)):
        one, other = sorted(scans.index[row] for row in pair)
        for person in (one, other):
            digests[person].append(f"{one} like {other}")
    return digests


def by_likeness(scans: pd.DataFrame, found: Recognition, training: Array | None) -> Recognition:
    """What was `found` by exact copies, and who else of the `scans` is like a row of the `training` features."""
    if training is None:
        return found
    rows = sorted({row for row, _ in look_alikes(training, scans.to_numpy(float))})
    is_thorough = can_tell(training) and training.shape[1] >= FEATURES_TO_BE_THOROUGH
    return Recognition(found.copies, list(dict.fromkeys(scans.index[rows])), is_thorough)


def read_training_rows(path: Path, names: Sequence[str], training_set: TrainingSet, n_people: int) -> Array | None:
    """The features with these `names` in the training run's measures.tsv, or None if `path` is not all of that."""
    if not path.exists():
        return None
    try:
        table = pd.read_csv(path, sep="\t", usecols=list(names), dtype=float)[list(names)].dropna()
    except (OSError, ValueError):
        table = pd.DataFrame()
    # A value that was written on the edge of its rounding changes its row's digest.
    n_known = len(training_set.recognise(exact_digests(table, list(table.index))))
    if len(table) != n_people or 2 * n_known < n_people:
        log.warning("%s is not as the model's training run wrote it, so nobody can be recognised by likeness.", path)
        return None
    return table.to_numpy()
