"""One scan's morphometry table: computed from its reconstruction, or reused while that is unchanged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.dataset.layout import entities_of
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import MissingInputError
from bids_asd.smri.freesurfer import morphometry
from bids_asd.smri.freesurfer.anatomy import MEASURES, REGIONS, region_measures
from bids_asd.smri.freesurfer.images import Images
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.fingerprints import code_digest, file_stamp, fingerprint
from bids_asd.storage.measurements import Measurements, stored_sidecar

_COLUMNS = {
    "hemisphere": "lh or rh",
    "region": "Cortical region",
    "measure": "Vertex area (mm^2), volume (mm^3), thickness (mm) or curvature (1/mm), unadjusted",
    "median": "Median over the region's vertices",
    "iqr": "75th less 25th percentile, by linear interpolation",
    "lower": "median - iqr; a feature",
    "upper": "median + iqr; a feature",
    "mean": "Mean over the region's vertices",
    "sum": "Sum over the region's vertices",
}


@dataclass(frozen=True)
class Morphometry:
    """One scan's morphometry table, and its sidecar.

    `statistics` has a row for each of `anatomy.region_measures`, and a column for each of `morphometry.STATISTICS`.
    """

    scan: Scan
    parcellation: str
    statistics: Array
    sidecar: dict[str, Any]

    def column(self, statistic: str) -> Array:
        """One statistic, such as "median", as (hemispheres x regions, measures)."""
        return self.statistics[:, morphometry.STATISTICS.index(statistic)].reshape(-1, len(MEASURES))

    @property
    def cortex_volume(self) -> float:
        """The grey matter volume of all the regions together, in mm^3."""
        return self.column("sum")[:, MEASURES.index("volume")].sum()

    @property
    def euler(self) -> float:
        """The mean Euler number of the hemispheres, or NaN unless both are known."""
        numbers = list(self.sidecar["EulerNumber"].values())
        return float(np.mean(numbers)) if len(numbers) == 2 else np.nan


def table_path(output_dir: Path, scan: Scan, parcellation: str) -> Path:
    """Where a scan's morphometry table is stored."""
    return Outputs(output_dir, "").table(scan.stem, "anat", parcellation, "morph")


def _load(path: Path, scan: Scan, parcellation: str, sidecar: dict[str, Any]) -> Morphometry:
    rows = path.read_text().replace("n/a", "nan").splitlines()[1:]
    # The first three cells name the hemisphere, the region and the measure.
    cells = [row.split("\t")[3:] for row in rows]
    return Morphometry(scan, parcellation, np.array(cells, dtype=float), sidecar)


def extract(output_dir: Path, scan: Scan, folder: Path, wanted: str | None, images: Images) -> Morphometry:
    """Measure the reconstruction in `folder` and store the table, unless a current one is stored already.

    `wanted` is the parcellation, or None for whichever the reconstruction has.
    """
    parcellation, files = morphometry.source_files(folder, wanted)
    path = table_path(output_dir, scan, parcellation)
    stamps = [file_stamp(file) for file in (*files, *morphometry.description_files(folder))]
    key = fingerprint(code_digest(), stamps)
    sidecar = stored_sidecar(path)
    if sidecar.get("Fingerprint") != key:
        statistics = morphometry.measure(parcellation, files)
        hemispheres, regions, measures = zip(*region_measures(parcellation), strict=True)
        columns = dict(zip(_COLUMNS, [hemispheres, regions, measures, *statistics.T], strict=True))
        sidecar = morphometry.describe(folder)
        sidecar |= {"Reconstruction": folder.name, "Images": images.record(scan), "Fingerprint": key}
        Measurements(output_dir, "lime").store(path, columns, _COLUMNS, sidecar)
    # Always read back, so that a fresh run and a rerun see the same digits.
    return _load(path, scan, parcellation, sidecar)


def stored_scans(output_dir: Path, label: str) -> list[Scan]:
    """A person's scans that have a morphometry table in the output folder."""
    person = output_dir / Scan(label, None).stem
    tables = [path for name in REGIONS for path in person.glob(f"**/anat/*_desc-{name}_morph.tsv")]
    sessions = dict.fromkeys(entities_of(path).get("ses") for path in tables)
    return [Scan(label, session) for session in sessions]


def load_stored(output_dir: Path, scan: Scan, wanted: str | None) -> Morphometry:
    """Read a scan's stored table without its reconstruction. `wanted` is the parcellation, or None for either."""
    for parcellation in [wanted] if wanted else REGIONS:
        path = table_path(output_dir, scan, parcellation)
        if sidecar := stored_sidecar(path):
            return _load(path, scan, parcellation, sidecar)
    raise MissingInputError(
        f"{table_path(output_dir, scan, wanted or 'dk')} is absent or was edited, and the reconstruction was not "
        "found. Run the participant level, or use --fs-subjects-dir."
    )
