"""A person's stored measurements, and the rule that nothing made from them outlives them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_asd.runtime.errors import AppError, DataError
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import table_text, write_table
from bids_asd.storage.files import plain, read_json
from bids_asd.storage.fingerprints import file_digest

FORMAT_VERSION = 1
# These fields say where a table came from, and no result depends on them.
_ORIGINS = ("Fingerprint", "Images", "Reconstruction")


@dataclass(frozen=True)
class Measurements:
    """Writes and removes the tables that the participant level measures, under `root`.

    `result_desc` is the `desc` of the tables that analyses derive from them, which go when their source changes.
    """

    root: Path
    result_desc: str

    def store(
        self, path: Path, columns: Mapping[str, Any], descriptions: Mapping[str, str], sidecar: Mapping[str, Any]
    ) -> None:
        """Write a table. If that changes it, the person's results from the old one are removed first."""
        if path.exists():
            is_same = _has_sidecar(path, sidecar) and path.read_bytes() == table_text(columns, descriptions).encode()
            if not is_same:
                self._remove_results(path)
        write_table(path, columns, descriptions, {**sidecar, "FormatVersion": FORMAT_VERSION})

    def remove(self, path: Path) -> None:
        """Remove a table whose source is gone, with the person's results."""
        self._remove_results(path)
        for file in (path.with_suffix(".json"), path):
            file.unlink(missing_ok=True)

    def _remove_results(self, table: Path) -> None:
        """Remove what every analysis, whatever its label, gave the person whose table this is."""
        person = table.name.partition("_")[0]
        predictions = (self.root / person).glob(f"{person}_desc-*_prediction.json")
        labels = [path.name.split("_")[1].removeprefix("desc-") for path in predictions]
        for label in ("", *labels):
            Outputs(self.root, label).remove_results(person, self.result_desc)


def stored_sidecar(table: Path) -> dict[str, Any]:
    """The sidecar of a participant's table, or nothing if either is absent, half-written or edited."""
    try:
        sidecar = read_json(table.with_suffix(".json"))
        if sidecar.get("TableSHA256") != file_digest(table):
            return {}
    except AppError:
        return {}
    if sidecar.get("FormatVersion") not in range(1, FORMAT_VERSION + 1):
        raise DataError(
            f"{table} has format version {sidecar.get('FormatVersion')}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade bids-asd, or choose another output folder."
        )
    return sidecar


def _has_sidecar(table: Path, sidecar: Mapping[str, Any]) -> bool:
    """Whether a table's stored sidecar agrees with this one in every field that a result could depend on."""
    earlier = stored_sidecar(table)
    # A field that an earlier release did not write is no change.
    compared = (earlier.keys() & sidecar.keys()) - set(_ORIGINS)
    return bool(earlier) and all(earlier[key] == plain(sidecar[key]) for key in compared)


def needs_writing(report: Path, tables: Iterable[Path]) -> bool:
    """Whether a person's report is absent, or older than a table that it shows."""
    return not report.exists() or any(table.stat().st_mtime_ns > report.stat().st_mtime_ns for table in tables)
