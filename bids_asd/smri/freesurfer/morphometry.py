"""Regional statistics of a FreeSurfer reconstruction's vertex values."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.smri.freesurfer.anatomy import HEMISPHERES, REGIONS, Region
from bids_asd.smri.freesurfer.parcellations import region_named, title_of
from bids_asd.storage.files import require_file

STATISTICS = ("median", "iqr", "lower", "upper", "mean", "sum")
MAX_SURFACE_BYTES = 128 * 2**20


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


def measure(parcellation: str, files: list[Path]) -> tuple[tuple[Region, ...], Array]:
    """A reconstruction's regions, and their (regions, measures, `STATISTICS`) in `anatomy.UNITS`.

    `files` are the `vertex_files` of its `Sources`.
    """
    regions: list[Region] = []
    tables = []
    for hemisphere, (annotation, *surfaces) in zip(HEMISPHERES, (files[:5], files[5:]), strict=True):
        names, vertex_regions = _read_vertex_regions(annotation, parcellation)
        values = _read_vertex_values(surfaces, annotation, len(vertex_regions))
        tables.append(regional_statistics(values, vertex_regions, len(names)))
        regions += [(hemisphere, name) for name in names]
    return tuple(regions), np.concatenate(tables)


def _read_vertex_regions(annotation: Path, parcellation: str) -> tuple[Sequence[str], Array]:
    """One hemisphere's regions, and each vertex's index in them, which is their number if it lies in none."""
    from nibabel.freesurfer import read_annot

    labels, _, raw_names = _read(read_annot, annotation)
    # The last entry serves label -1, the medial wall.
    names = [*(region_named(name.decode(errors="replace")) for name in raw_names), None]
    regions = REGIONS.get(parcellation)
    if regions is None:
        # Some annotations list the other hemisphere's regions too.
        in_use = (names[label] for label in np.unique(labels % len(names)))
        regions = tuple(dict.fromkeys(filter(None, in_use)))
    if not set(regions) & set(names) or not len(labels):
        raise DataError(f"{annotation} names no {title_of(parcellation)} region. Supply the annotation of that name.")
    region_of_label = [regions.index(name) if name in regions else len(regions) for name in names]
    # The smallest type sorts fastest.
    return regions, np.array(region_of_label, np.min_scalar_type(len(regions))).take(labels, mode="wrap")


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
