"""Regional statistics of a FreeSurfer reconstruction's vertex values."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError
from bids_asd.smri.freesurfer.anatomy import HEMISPHERES, REGIONS, SUBCORTICAL
from bids_asd.storage.files import read_text, require_file

STATISTICS = ("median", "iqr", "lower", "upper", "mean", "sum")
SURFACE_FILES = ("area", "volume", "thickness", "curv")
MAX_SURFACE_BYTES = 128 * 2**20
_ANNOTATIONS = {"dk": ("aparc",), "dkt": ("aparc.DKTatlas", "aparc.DKTatlas.mapped", "aparc.DKTatlas40")}


def _annotation(folder: Path, hemisphere: str, parcellation: str) -> Path | None:
    paths = (folder / "label" / f"{hemisphere}.{name}.annot" for name in _ANNOTATIONS[parcellation])
    return next((path for path in paths if path.exists() or path.is_symlink()), None)


def source_files(folder: Path, parcellation: str | None) -> tuple[str, list[Path]]:
    """The parcellation (DK if there is a choice), and each hemisphere's annotation and four vertex files."""
    for candidate in [parcellation] if parcellation else REGIONS:
        annotations = [_annotation(folder, hemisphere, candidate) for hemisphere in HEMISPHERES]
        if any(annotations):
            return candidate, [
                path
                for side, annotation in zip(HEMISPHERES, annotations, strict=True)
                for path in (
                    annotation or folder / "label" / f"{side}.{_ANNOTATIONS[candidate][0]}.annot",
                    *(folder / "surf" / f"{side}.{name}" for name in SURFACE_FILES),
                )
            ]
    name = _ANNOTATIONS[parcellation or "dk"][0]
    raise MissingInputError(f"{folder} has no label/lh.{name}.annot. Finish the reconstruction, or copy the file.")


def has_files(folder: Path) -> bool:
    """Whether the reconstruction has all the files of some parcellation, if only as links."""
    try:
        return all(path.exists() or path.is_symlink() for path in source_files(folder, None)[1])
    except MissingInputError:
        return False


def regional_statistics(values: Array, region: Array, n_regions: int) -> Array:
    """(regions, measures, `STATISTICS`) from (measures, vertices). Region `n_regions` is left out; an empty one
    gives NaN."""
    counts = np.bincount(region, minlength=n_regions + 1)[:n_regions]
    ends = np.cumsum(counts)
    starts = ends - counts
    grouped = values.take(np.argsort(region, kind="stable"), axis=1)
    sums = np.empty((len(values), n_regions))
    for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        grouped[:, start:end].sort()
        sums[:, index] = grouped[:, start:end].sum(axis=1, dtype=float)
    positions = np.clip(starts + np.outer([0.25, 0.5, 0.75], counts - 1), 0, values.shape[1] - 1)
    below, above = (grouped[:, edge(positions).astype(int)].astype(float) for edge in (np.floor, np.ceil))
    first, median, third = (below + (above - below) * (positions % 1)).swapaxes(0, 1)
    iqr = third - first
    table = np.stack([median, iqr, median - iqr, median + iqr, sums / np.maximum(counts, 1), sums], axis=-1)
    table[:, counts == 0] = np.nan
    return table.swapaxes(0, 1)


def _read(reader: Callable[[Path], Any], path: Path) -> Any:
    require_file(path, MAX_SURFACE_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return reader(path)
    except Exception as error:  # nibabel raises whatever a damaged header leads it into
        raise DataError(f"{path} is truncated or damaged ({error}). Copy it again, or rerun FreeSurfer.") from None


def measure(parcellation: str, files: list[Path]) -> Array:
    """The rows of `anatomy.region_measures` by `STATISTICS`, from `source_files`."""
    from nibabel.freesurfer import read_annot, read_morph_data

    regions, tables = REGIONS[parcellation], []
    for annotation, *surfaces in (files[:5], files[5:]):
        labels, _, raw_names = _read(read_annot, annotation)
        names = [name.decode(errors="replace") for name in raw_names]
        if not set(regions) & set(names) or not len(labels):
            raise DataError(f"{annotation} names no Desikan-Killiany region. Supply FreeSurfer's own annotation.")
        # The last entry serves label -1, the medial wall.
        index = np.array([regions.index(name) if name in regions else len(regions) for name in [*names, ""]], np.uint8)
        values = np.empty((len(surfaces), len(labels)), dtype=np.float32)
        for row, path in zip(values, surfaces, strict=True):
            vertices = _read(read_morph_data, path)
            if len(vertices) != len(labels):
                raise DataError(
                    f"{path} has {len(vertices)} values for the {len(labels)} vertices of {annotation.name}: it "
                    "is truncated, or from another reconstruction. Copy it again, or rerun FreeSurfer."
                )
            row[:] = vertices
            if not np.isfinite(row).all():
                raise DataError(f"{path} holds values that are not numbers. Copy it again, or rerun FreeSurfer.")
        tables.append(regional_statistics(values, index.take(labels, mode="wrap"), len(regions)))
    return np.concatenate(tables).reshape(-1, len(STATISTICS))


def description_files(folder: Path) -> tuple[Path, Path]:
    return folder / "stats" / "aseg.stats", folder / "scripts" / "build-stamp.txt"


def describe(folder: Path) -> dict[str, Any]:
    """The version, Euler numbers and subcortical volumes, as far as the reconstruction has them."""
    stats, stamp = (read_text(path, 2**24) if path.exists() else "" for path in description_files(folder))
    version = re.search(r"-v?(\d+\.\d+\.\d+)", stamp) or re.search(r"cvs_version (\d+\.\d+\.\d+)", stats)
    holes = dict(re.findall(r"# Measure ([lr]h)SurfaceHoles,.*, (\d+), unitless", stats))
    rows = re.findall(r"^ *\d+ +\d+ +\d+ +(\d+\.?\d*) +(\S+) ", stats, flags=re.MULTILINE)
    volumes = {name.removesuffix("-Proper"): float(volume) for volume, name in rows}
    return {
        "FreeSurferVersion": version[1] if version else None,
        "EulerNumber": {hemisphere: 2 - 2 * int(count) for hemisphere, count in holes.items()},
        "SubcorticalVolumes": {name: volumes[name] for name in SUBCORTICAL if name in volumes},
    }
