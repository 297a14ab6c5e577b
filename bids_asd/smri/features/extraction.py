"""One scan's morphometry table: computed from its reconstruction, or reused while that is unchanged."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.dataset.layout import entities_of
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError
from bids_asd.smri.freesurfer.anatomy import MEASURES, REGIONS, Region, regional_features, regions_of
from bids_asd.smri.freesurfer.images import Images
from bids_asd.smri.freesurfer.morphometry import STATISTICS, measure
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.parcellations import choose, parcellation_named
from bids_asd.smri.freesurfer.sources import Sources, find_sources
from bids_asd.smri.freesurfer.statistics import describe, description_files, read_regional_statistics
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import unescaped
from bids_asd.storage.fingerprints import file_stamp, fingerprint
from bids_asd.storage.measurements import Measurements, stored_sidecar
from bids_asd.storage.source_digests import code_digest

_COLUMNS = {
    "hemisphere": "lh or rh",
    "region": "Cortical region",
    "measure": "Vertex area (mm^2), volume (mm^3), thickness (mm) or curvature (1/mm), unadjusted",
    "median": "Median over the region's vertices",
    "iqr": "75th less 25th percentile, by linear interpolation",
    "lower": "median - iqr; a feature",
    "upper": "median + iqr; a feature",
    "mean": "Mean over the region's vertices. Without vertex files, curvature is FreeSurfer's rectified MeanCurv",
    "sum": "Sum over the region's vertices",
}
# For each of the MEASURES, the one of the STATISTICS that FreeSurfer reports for a region.
_REPORTED = [STATISTICS.index(name) for name in ("sum", "sum", "mean", "mean")]
_EACH_MEASURE = np.arange(len(MEASURES))
_AREA, _CURVATURE = MEASURES.index("area"), MEASURES.index("curvature")


@dataclass(frozen=True)
class Morphometry:
    """One scan's morphometry table, as (regions, measures, `STATISTICS`), and its sidecar."""

    scan: Scan
    parcellation: str
    regions: tuple[Region, ...]
    statistics: Array
    sidecar: dict[str, Any]

    def column(self, statistic: str) -> Array:
        """One statistic, such as "median", as (regions, measures)."""
        return self.statistics[..., STATISTICS.index(statistic)]

    @property
    def has_bounds(self) -> bool:
        """Whether it was measured from vertices, and not just read from FreeSurfer's statistics."""
        return not np.isnan(self.column("median")).all()

    @property
    def bounds(self) -> Array:
        """The paper's features, as (regions, measures, `anatomy.BOUNDS`)."""
        return np.stack([self.column("lower"), self.column("upper")], axis=-1)

    @property
    def regional(self) -> Array:
        """Each region's totals and means as FreeSurfer's tables have them, as (regions, measures)."""
        if "RegionalValues" in self.sidecar:
            return np.array(self.sidecar["RegionalValues"], dtype=float).reshape(-1, len(MEASURES))
        values = self.statistics[:, _EACH_MEASURE, _REPORTED]
        # FreeSurfer's MeanCurv cannot be had from the vertices' curvatures.
        values[:, _CURVATURE] = np.nan
        return values

    @property
    def cortex_volume(self) -> float:
        """The grey matter volume of all the regions together, in mm^3."""
        return np.nansum(self.column("sum")[:, MEASURES.index("volume")])

    @property
    def euler(self) -> float:
        """The mean Euler number of the hemispheres, or NaN unless both are known."""
        numbers = list(self.sidecar["EulerNumber"].values())
        return float(np.mean(numbers)) if len(numbers) == 2 else np.nan


def table_path(output_dir: Path, scan: Scan, parcellation: str) -> Path:
    """Where a scan's morphometry table is stored."""
    return Outputs(output_dir, "").table(scan.stem, "anat", parcellation, "morph")


def _load(path: Path, scan: Scan, parcellation: str, sidecar: dict[str, Any]) -> Morphometry:
    rows = [row.split("\t") for row in path.read_text().replace("\tn/a", "\tnan").splitlines()[1:]]
    # The first three cells name the hemisphere, the region and the measure.
    regions = tuple((row[0], unescaped(row[1])) for row in rows[:: len(MEASURES)])
    numbers = np.array([row[3:] for row in rows], dtype=float)
    return Morphometry(scan, parcellation, regions, numbers.reshape(len(regions), len(MEASURES), -1), sidecar)


def extract(output_dir: Path, scan: Scan, folder: Path, wanted: str | None, images: Images) -> Morphometry:
    """Measure the reconstruction in `folder` and store the table, unless a current one is stored already.

    `wanted` is from --parcellation.
    """
    sources = find_sources(folder, wanted)
    path = table_path(output_dir, scan, sources.parcellation)
    files = (*sources.vertex_files, *sources.stats_files, *description_files(folder))
    key = fingerprint(code_digest(), [file_stamp(file) for file in files])
    sidecar = stored_sidecar(path)
    if sidecar.get("Fingerprint") != key:
        brain = _measure(scan, sources)
        if sidecar and not brain.has_bounds:
            brain = _with_stored_vertices(brain, _load(path, scan, sources.parcellation, sidecar))
        hemispheres, regions, measures, _ = zip(*regional_features(brain.regions), strict=True)
        statistics = brain.statistics.reshape(-1, len(STATISTICS))
        columns = dict(zip(_COLUMNS, [hemispheres, regions, measures, *statistics.T], strict=True))
        sidecar = describe(folder) | brain.sidecar
        sidecar |= {"Reconstruction": folder.name, "Images": images.record(scan), "Fingerprint": key}
        Measurements(output_dir, "lime").store(path, columns, _COLUMNS, sidecar)
    # Always read back, so that a fresh run and a rerun see the same digits.
    return _load(path, scan, sources.parcellation, sidecar)


def _measure(scan: Scan, sources: Sources) -> Morphometry:
    """Measure the vertices if there are any, with FreeSurfer's own statistics in the sidecar. Else take only those."""
    reported = None
    if sources.vertex_files:
        regions, statistics = measure(sources.parcellation, sources.vertex_files)
        # The vertices do without these files.
        with suppress(DataError, MissingInputError):
            reported = read_regional_statistics(sources.stats_files) if sources.stats_files else None
    else:
        reported = read_regional_statistics(sources.stats_files)
        regions = regions_of(sources.parcellation) if sources.parcellation in REGIONS else tuple(reported.values)
        statistics = np.full((len(regions), len(MEASURES), len(STATISTICS)), np.nan)
        statistics[:, _EACH_MEASURE, _REPORTED] = reported.of(regions)
    sidecar = {}
    if reported:
        sidecar = {"RegionalValues": reported.of(regions).ravel().tolist(), "VolumeMethod": reported.volume_method}
    return Morphometry(scan, sources.parcellation, regions, statistics, sidecar)


def _with_stored_vertices(brain: Morphometry, stored: Morphometry) -> Morphometry:
    """Keep what was measured of a reconstruction's vertices before they were deleted, if it is still the same one."""
    if not stored.has_bounds or stored.regions != brain.regions:
        return brain
    # The statistics give whole square millimetres.
    is_same = np.allclose(stored.column("sum")[:, _AREA], brain.regional[:, _AREA], rtol=0, atol=0.51, equal_nan=True)
    return replace(brain, statistics=stored.statistics) if is_same else brain


def _stored_tables(output_dir: Path, label: str) -> dict[Scan, list[str]]:
    """The parcellations in which each of a person's scans has a morphometry table."""
    tables = defaultdict(list)
    for path in sorted((output_dir / Scan(label, None).stem).glob("**/anat/*_morph.tsv")):
        entities = entities_of(path)
        if not entities.get("desc", "lime").startswith("lime"):
            tables[Scan(label, entities.get("ses"))].append(entities["desc"])
    return tables


def stored_scans(output_dir: Path, label: str) -> list[Scan]:
    """A person's scans that have a morphometry table in the output folder."""
    return list(_stored_tables(output_dir, label))


def load_stored(output_dir: Path, scan: Scan, wanted: str | None) -> Morphometry:
    """Read a scan's stored table without its reconstruction. `wanted` is from --parcellation."""
    available = _stored_tables(output_dir, scan.label).get(scan, [])
    parcellation = choose(wanted, available, output_dir / scan.stem) or parcellation_named(wanted or "dk")
    path = table_path(output_dir, scan, parcellation)
    if sidecar := stored_sidecar(path):
        return _load(path, scan, parcellation, sidecar)
    raise MissingInputError(
        f"{path} is absent or was edited, and the reconstruction was not found. Run the participant level, or use "
        "--fs-subjects-dir."
    )
