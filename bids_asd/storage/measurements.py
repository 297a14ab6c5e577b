"""A person's stored measurements, and the rule that nothing made from them outlives them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_asd.dataset.layout import entities_of
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import stored_sidecar, table_text, write_table
from bids_asd.storage.files import plain

# These fields say where a table came from, and no result depends on them.
_ORIGINS = ("Fingerprint", "Images", "Reconstruction")


@dataclass(frozen=True)
class Measurements:
    """The participant tables under `root`. Analyses derive tables called `result_desc` from them."""

    root: Path
    result_desc: str

    def store(
        self, path: Path, columns: Mapping[str, Any], descriptions: Mapping[str, str], sidecar: Mapping[str, Any]
    ) -> None:
        """Write a table. If that changes it, the person's results from the old one go first."""
        if path.exists():
            earlier = stored_sidecar(path)
            is_same = all(earlier.get(key) == plain(value) for key, value in sidecar.items() if key not in _ORIGINS)
            if not is_same or path.read_bytes() != table_text(columns, descriptions).encode():
                self._remove_results(path)
        write_table(path, columns, descriptions, sidecar)

    def remove(self, path: Path) -> None:
        """Remove a table whose source is gone, with the person's results."""
        self._remove_results(path)
        for file in (path.with_suffix(".json"), path):
            file.unlink(missing_ok=True)

    def _remove_results(self, table: Path) -> None:
        person = table.name.partition("_")[0]
        predictions = (self.root / person).glob(f"{person}_desc-*_prediction.json")
        for label in ("", *(entities_of(path)["desc"] for path in list(predictions))):
            Outputs(self.root, label).remove_results(person, self.result_desc)


def needs_writing(report: Path, tables: Iterable[Path]) -> bool:
    """Whether a person's report is absent, or older than a table that it shows."""
    return not report.exists() or any(table.stat().st_mtime_ns > report.stat().st_mtime_ns for table in tables)
