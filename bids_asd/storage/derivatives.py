"""The output folder: a BIDS derivative that many jobs may write into at once."""

import csv
import io
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd import __version__
from bids_asd.runtime.errors import InputOutputError, OutputError
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_json, write, write_json
from bids_asd.storage.fingerprints import file_digest
from bids_asd.storage.source_digests import code_digest

BIDS_VERSION = "1.11.0"
RESEARCH_ONLY = "A research tool, not a diagnostic device."
# The _beh tables are valid but for their stim_file column: the validator wants the stimuli copied in here.
_IGNORED = ("*.html", "*_morph.*", "*_beh.*", "*_prediction.json", "group", "group-*", "work")
_LIBRARIES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "joblib", "pybids", "nibabel", "nipype", "matplotlib"),
    *("xgboost", "xgboost-cpu", "tensorflow", "tensorflow-cpu", "opencv-python-headless", "av"),
    "bids-validator-deno",
)
_FORMULA = re.compile(r"[=+\-@]")


def prepare_output(settings: Settings) -> None:
    """Claim the output folder for this app, or refuse one that belongs to something else."""
    root = settings.output_dir.resolve()
    _require_outside_input("output", root, settings)
    _require_outside_input("work", settings.work.resolve(), settings)
    _require_unclaimed(root, settings.app)
    try:
        _write_top_level_files(root, settings.app)
    except InputOutputError as error:
        raise OutputError(str(error)) from None


def _require_outside_input(name: str, folder: Path, settings: Settings) -> None:
    source = settings.bids_dir.resolve()
    if folder.is_relative_to(source) and not folder.is_relative_to(source / "derivatives"):
        raise OutputError(
            f"The {name} folder {folder} would mix with the input dataset. Choose one outside it, "
            f"or {source / 'derivatives' / settings.app}."
        )


def _require_unclaimed(root: Path, app: str) -> None:
    """Refuse a folder that describes itself as a dataset, unless `app` made it."""
    description = root / "dataset_description.json"
    if not description.exists():
        return
    makers = read_json(description).get("GeneratedBy")
    owner = makers[0].get("Name") if isinstance(makers, list) and makers and isinstance(makers[0], dict) else None
    if owner != app:
        raise OutputError(f"{root} already belongs to {owner or 'another dataset'}. Choose another output folder.")


def _write_top_level_files(root: Path, app: str) -> None:
    """Write the description, .bidsignore and README of a derivative, leaving alone any that are there."""
    description = root / "dataset_description.json"
    if not description.exists():
        generated_by = [{"Name": app, "Version": __version__, "Description": RESEARCH_ONLY}]
        content = {"Name": f"{app} outputs", "BIDSVersion": BIDS_VERSION, "DatasetType": "derivative"}
        write_json(description, content | {"GeneratedBy": generated_by})
    texts = {".bidsignore": "\n".join(_IGNORED), "README": f"Outputs of {app}. Open group.html first. {RESEARCH_ONLY}"}
    for name, text in texts.items():
        if not (root / name).exists():
            write(root / name, text + "\n")


def _cells(values: Any) -> list[str]:
    """The text of each cell of one column."""
    values = np.asarray(values) if hasattr(values, "dtype") else np.array(values, dtype=object)
    if values.dtype == object or len(values) < 1000:
        return [_cell(value) for value in values.tolist()]
    # A fixation map has many rows and few distinct values.
    distinct, index = np.unique(values, return_inverse=True)
    return np.array([_cell(value) for value in distinct.tolist()], dtype=object)[index].tolist()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        text = " ".join(value.split())
        # A spreadsheet would run text such as =HYPERLINK(...) as a formula.
        if _FORMULA.match(text):
            return "'" + text
        return text or "n/a"
    if value is None or value != value:
        return "n/a"
    return f"{value:.10g}"


def unescaped(cell: str) -> str:
    """The text of a table's cell, without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def table_text(columns: Mapping[str, Any], descriptions: Mapping[str, str]) -> str:
    """A table as TSV text. It has those `columns` that `descriptions` names, in the order of `descriptions`."""
    names = [name for name in descriptions if name in columns]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows(zip(*(_cells(columns[name]) for name in names), strict=True))
    return text.getvalue()


def write_table(
    path: Path, columns: Mapping[str, Any], descriptions: Mapping[str, str], extra: Mapping[str, Any] | None = None
) -> None:
    """Write a TSV file as `table_text` spells it, and then the JSON sidecar that describes its columns.

    With `extra` fields, the sidecar also gets those and the table's digest, by which a later edit is noticed.
    """
    write(path, table_text(columns, descriptions))
    names = [name for name in descriptions if name in columns]
    sidecar: dict[str, Any] = {_cell(name): {"Description": descriptions[name]} for name in names}
    if extra:
        sidecar |= {**extra, "TableSHA256": file_digest(path)}
    write_json(path.with_suffix(".json"), sidecar)


@cache
def _versions() -> dict[str, str]:
    versions = {"bids-asd": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def provenance(settings: Settings) -> dict[str, Any]:
    """What is needed to repeat a run: the app, the date, the seed, the code, the libraries and the settings."""
    return {
        "App": settings.app,
        "Date": datetime.now(UTC).isoformat(timespec="seconds"),
        "Seed": settings.seed,
        "SourceDigest": code_digest(),
        "Versions": _versions(),
        "Settings": asdict(settings),
    }
