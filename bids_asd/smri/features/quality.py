"""Scan quality, as told by the Euler number of each reconstruction."""

from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import sites_of
from bids_asd.runtime.errors import listing
from bids_asd.runtime.progress import log
from bids_asd.smri.features.matrix import EULER, WHOLE_PERSON, FeatureMatrix
from bids_asd.storage.derivatives import write_table

# In interquartile ranges below the site's first quartile.
OUTLIER_FENCE = 3.0
_COLUMNS = {
    "participant_id": "The person",
    "site": "Acquisition site",
    EULER: WHOLE_PERSON[EULER],
    "outlier": "1 if more than three interquartile ranges below the site's first quartile",
    "version": "FreeSurfer version",
}


def scan_quality(matrix: FeatureMatrix, people: pd.DataFrame) -> pd.DataFrame:
    """The rows of quality.tsv for these rows of the roster: Euler numbers, flagged where far below the site's."""
    table = matrix.details.loc[people.index, ["euler", "version"]].assign(site=people.get("site", np.nan))
    by_site = table["euler"].groupby(sites_of(people))
    first = by_site.transform("quantile", 0.25)
    third = by_site.transform("quantile", 0.75)
    flagged = table["euler"] < first - OUTLIER_FENCE * (third - first)
    return table.assign(outlier=flagged.astype(float).where(table["euler"].notna())).rename_axis("participant_id")


def write_quality(quality: pd.DataFrame, folder: Path) -> None:
    """Write the table from `scan_quality` into a group folder."""
    write_table(folder / "quality.tsv", dict(quality.reset_index().items()), _COLUMNS)


def count_versions(quality: pd.DataFrame) -> dict[str, int]:
    """How many scans each FreeSurfer version reconstructed, with a warning if there are several."""
    versions = quality["version"].value_counts().to_dict()
    if len(versions) > 1:
        log.warning("The reconstructions come from several FreeSurfer versions: %s", listing(versions))
    return versions
