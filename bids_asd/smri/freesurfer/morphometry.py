"""Regional statistics of a FreeSurfer reconstruction's vertex values."""

import re
import warnings
from collections.abc import Callable, Sequence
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
    """The hemisphere's annotation file, under any of the names that this parcellation goes by."""
    paths = (folder / "label" / f"{hemisphere}.{name}.annot" for name in _ANNOTATIONS[parcellation])
    return next((path for path in paths if path.exists() or path.is_symlink()), None)


def source_files(folder: Path, parcellation: str | None) -> tuple[str, list[Path]]:
    """The parcellation that a reconstruction is measured in, and the ten files that `measure` reads.

    Without a `parcellation`, DK is preferred to DKT. The files are the left hemisphere's annotation and
    `SURFACE_FILES`, then the right's. Some of them may not exist.
    """
    candidates = [parcellation] if parcellation else list(REGIONS)
    for candidate in candidates:
        annotations = [_annotation(folder, hemisphere, candidate) for hemisphere in HEMISPHERES]
        if not any(annotations):
            continue
        files = []
        for hemisphere, annotation in zip(HEMISPHERES, annotations, strict=True):
            files.append(annotation or folder / "label" / f"{hemisphere}.{_ANNOTATIONS[candidate][0]}.annot")
            files += [folder / "surf" / f"{hemisphere}.{name}" for name in SURFACE_FILES]
        return candidate, files
    name = _ANNOTATIONS[parcellation or "dk"][0]
    raise MissingInputError(f"{folder} has no label/lh.{name}.annot. Finish the reconstruction, or copy the file.")


def has_files(folder: Path) -> bool:
    """Whether the reconstruction has all of its `source_files`, if only as links."""
    try:
        _, files = source_files(folder, None)
    except MissingInputError:
        return False
    return all(path.exists() or path.is_symlink() for path in files)


def regional_statistics(values: Array, region: Array, n_regions: int) -> Array:
    """Summarise the vertex `values` (measures, vertices) of each region, as (regions, measures, `STATISTICS`).

    `region` is each vertex's region from 0, or `n_regions` for one to leave out. A region without vertices gives NaN.
    """
    counts = np.bincount(region, minlength=n_regions + 1)[:n_regions]
    ends = np.cumsum(counts)
    starts = ends - counts
    grouped = values.take(np.argsort(region, kind="stable"), axis=1)
    sums = np.empty((len(values), n_regions))
    for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        grouped[:, start:end].sort()
        sums[:, index] = grouped[:, start:end].sum(axis=1, dtype=float)

    # Each quartile is interpolated between the two sorted values around its position.
    positions = np.clip(starts + np.outer([0.25, 0.5, 0.75], counts - 1), 0, values.shape[1] - 1)
    below = grouped[:, np.floor(positions).astype(int)].astype(float)
    above = grouped[:, np.ceil(positions).astype(int)].astype(float)
    quartiles = below + (above - below) * (positions % 1)
    first, median, third = quartiles.swapaxes(0, 1)

    iqr = third - first
    means = sums / np.maximum(counts, 1)
    table = np.stack([median, iqr, median - iqr, median + iqr, means, sums], axis=-1)
    table[:, counts == 0] = np.nan
    return table.swapaxes(0, 1)


def _read(reader: Callable[[Path], Any], path: Path) -> Any:
    """Read a file with one of nibabel's readers, turning any failure into an error that names the file."""
    require_file(path, MAX_SURFACE_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return reader(path)
    except Exception as error:  # nibabel raises whatever a damaged header leads it into
        raise DataError(f"{path} is truncated or damaged ({error}). Copy it again, or rerun FreeSurfer.") from None


def measure(parcellation: str, files: list[Path]) -> Array:
    """Compute a reconstruction's morphometry table from its `source_files`.

    The rows are those of `anatomy.region_measures`, in `anatomy.UNITS`, and the columns are `STATISTICS`.
    """
    regions = REGIONS[parcellation]
    tables = []
    for annotation, *surfaces in (files[:5], files[5:]):
        vertex_regions = _read_vertex_regions(annotation, regions)
        values = _read_vertex_values(surfaces, annotation, len(vertex_regions))
        tables.append(regional_statistics(values, vertex_regions, len(regions)))
    return np.concatenate(tables).reshape(-1, len(STATISTICS))


def _read_vertex_regions(annotation: Path, regions: Sequence[str]) -> Array:
    """Each vertex's index in `regions`, or `len(regions)` if it lies in none of them."""
    from nibabel.freesurfer import read_annot

    labels, _, raw_names = _read(read_annot, annotation)
    names = [name.decode(errors="replace") for name in raw_names]
    if not set(regions) & set(names) or not len(labels):
        raise DataError(f"{annotation} names no Desikan-Killiany region. Supply FreeSurfer's own annotation.")
    # The last entry serves label -1, the medial wall.
    region_of_label = [regions.index(name) if name in regions else len(regions) for name in [*names, ""]]
    return np.array(region_of_label, np.uint8).take(labels, mode="wrap")


def _read_vertex_values(surfaces: Sequence[Path], annotation: Path, n_vertices: int) -> Array:
    """One hemisphere's values as (measures, vertices), from files that must match its `annotation`."""
    from nibabel.freesurfer import read_morph_data

    values = np.empty((len(surfaces), n_vertices), dtype=np.float32)
    for row, path in zip(values, surfaces, strict=True):
        vertices = _read(read_morph_data, path)
        if len(vertices) != n_vertices:
            raise DataError(
                f"{path} has {len(vertices)} values for the {n_vertices} vertices of {annotation.name}: it "
                "is truncated, or from another reconstruction. Copy it again, or rerun FreeSurfer."
            )
        row[:] = vertices
        if not np.isfinite(row).all():
            raise DataError(f"{path} holds values that are not numbers. Copy it again, or rerun FreeSurfer.")
    return values


def description_files(folder: Path) -> tuple[Path, Path]:
    """The two files that `describe` reads. A reconstruction need not have either."""
    return folder / "stats" / "aseg.stats", folder / "scripts" / "build-stamp.txt"


def describe(folder: Path) -> dict[str, Any]:
    """The sidecar's FreeSurfer version, Euler numbers and subcortical volumes (mm^3), as far as the folder has them."""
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
