"""Reads the figures that FreeSurfer itself wrote into a reconstruction's `stats` folder."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.freesurfer.anatomy import HEMISPHERES, MEASURES, SUBCORTICAL, Region
from bids_asd.smri.freesurfer.parcellations import region_named
from bids_asd.storage.files import read_text

MAX_STATS_BYTES = 2**24
# The column of each of the MEASURES.
_COLUMNS = ("SurfArea", "GrayVol", "ThickAvg", "MeanCurv")


@dataclass(frozen=True)
class RegionalStatistics:
    """Each region's total area and volume, and mean thickness and rectified curvature, in `anatomy.UNITS`.

    `volume_method` is FreeSurfer's flag for how it computed the volumes, "th3" or "no-th3".
    """

    values: dict[Region, list[float]]
    volume_method: str

    def of(self, regions: Sequence[Region]) -> Array:
        """The values as (regions, measures). FreeSurfer writes no row for an empty region, which gives NaN."""
        return np.array([self.values.get(region, [np.nan] * len(MEASURES)) for region in regions])


def read_regional_statistics(files: Sequence[Path]) -> RegionalStatistics:
    """Read the left and the right hemisphere's files, such as `?h.aparc.stats`."""
    texts = [read_text(path, MAX_STATS_BYTES) for path in files]
    values = {
        (hemisphere, region): row
        for hemisphere, path, text in zip(HEMISPHERES, files, texts, strict=True)
        for region, row in _rows(path, text).items()
    }
    return RegionalStatistics(values, "th3" if re.search(r"^# cmdline .* -th3\b", texts[0], re.MULTILINE) else "no-th3")


def _rows(path: Path, text: str) -> dict[str, list[float]]:
    """Each region's measures in one hemisphere's file."""

    def damaged(sign: str) -> DataError:
        return DataError(f"{path} is truncated or damaged: {sign}. Copy it again, or rerun FreeSurfer.")

    heading = re.search(r"^# *ColHeaders +(.*)", text, re.MULTILINE)
    names = heading[1].split() if heading else []
    if absent := [name for name in ("StructName", *_COLUMNS) if name not in names]:
        raise damaged(f"it has no column {listing(absent)}")
    rows = {}
    for cells in (line.split() for line in text.splitlines() if line.strip() and not line.startswith("#")):
        try:
            row = dict(zip(names, cells, strict=True))
            numbers = [float(row[name]) for name in _COLUMNS]
        except ValueError:
            raise damaged(f"the row {cells[0][:40]} cannot be read") from None
        if region := region_named(row["StructName"]):
            has_vertices = min(numbers[:3]) > 0 and all(map(math.isfinite, numbers))
            rows[region] = numbers if has_vertices else [np.nan] * len(MEASURES)
    if not rows:
        raise damaged("it has no region")
    return rows


def description_files(folder: Path) -> tuple[Path, Path]:
    """The two files that `describe` reads. A reconstruction need not have either."""
    return folder / "stats" / "aseg.stats", folder / "scripts" / "build-stamp.txt"


def describe(folder: Path) -> dict[str, Any]:
    """The sidecar's FreeSurfer version, Euler numbers and volumes (mm^3), as far as the folder has them."""
    stats, stamp = (read_text(path, MAX_STATS_BYTES) if path.exists() else "" for path in description_files(folder))
    version = re.search(r"-v?(\d+\.\d+\.\d+)", stamp) or re.search(r"cvs_version (\d+\.\d+\.\d+)", stats)
    holes = dict(re.findall(r"# Measure ([lr]h)SurfaceHoles,.*, (\d+), unitless", stats))
    head = re.search(r"# Measure (?:EstimatedTotal)?IntraCranialVol,.*, (\d+\.?\d*), mm", stats)
    rows = re.findall(r"^ *\d+ +\d+ +\d+ +(\d+\.?\d*) +(\S+) ", stats, flags=re.MULTILINE)
    volumes = {name.removesuffix("-Proper"): float(volume) for volume, name in rows}
    return {
        "FreeSurferVersion": version[1] if version else None,
        "EulerNumber": {hemisphere: 2 - 2 * int(count) for hemisphere, count in holes.items()},
        "SubcorticalVolumes": {name: volumes[name] for name in SUBCORTICAL if name in volumes},
        "IntracranialVolume": float(head[1]) if head else None,
    }
