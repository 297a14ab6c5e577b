"""Finds the exports in a folder, and reads each into recordings that wait on disk until they are written."""

import pickle
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bids_asd.eyetrack.importers.asc import is_asc, read_asc
from bids_asd.eyetrack.importers.edf import MAGIC, MAX_EDF_BYTES, edf_as_text
from bids_asd.eyetrack.importers.exported import Exported, Setup
from bids_asd.eyetrack.importers.fixation_tables import recording_of_fixations
from bids_asd.eyetrack.importers.layouts import NoGazeError, find_layout
from bids_asd.eyetrack.importers.sample_tables import recording_of_samples
from bids_asd.eyetrack.importers.stimuli import MEDIA_TYPES
from bids_asd.eyetrack.importers.table_rows import recordings_in
from bids_asd.eyetrack.importers.text_files import first_bytes, open_text, workbook_as_text
from bids_asd.eyetrack.settings import ImportSettings
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AppError, DataError
from bids_asd.storage.files import require_file
from bids_asd.storage.fingerprints import fingerprint

# Any file may be an export. One that ends like these and is none is an error, and not just passed over.
EXPORT_TYPES = (".tsv", ".csv", ".txt", ".asc", ".edf", ".xls", ".xlsx", ".gazedata", ".gz", ".idf")
_NEVER_EXPORTS = (*MEDIA_TYPES, ".json", ".md", ".wav", ".mp3")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_BEGINNING_CHARACTERS = 2**19
_MOST_LINES = 700
# Gaze that lies left of the origin this often does not count from a corner.
_CENTRED_SHARE = 0.25


@dataclass(frozen=True)
class Found:
    """A recording that was read from a `source` file, and waits at `spool`. The rest is what planning needs of it.

    `digest` is of its gaze, and `stimuli` are the names of what it shows.
    """

    source: Path
    spool: Path
    person: str
    session: str
    digest: str
    setup: Setup
    stimuli: list[str]
    notes: list[str]
    is_of_fixations: bool
    seems_centred: bool

    def load(self) -> Exported:
        """The whole recording."""
        return pickle.loads(self.spool.read_bytes())


def export_files(source: Path) -> list[Path]:
    """The file `source`, or the files in and below that folder that may be exports."""
    if not source.is_dir():
        require_file(source)
        return [source]
    visible = (
        path
        for path in source.rglob("*")
        if not any(part.startswith((".", "~$")) for part in path.relative_to(source).parts)
    )
    files = {path for path in visible if path.suffix.casefold() not in _NEVER_EXPORTS and not path.is_dir()}
    converted = {path.with_suffix("") for path in files if path.suffix.casefold() == ".asc"}
    is_binary_twin = {path for path in files if path.suffix.casefold() == ".edf" and path.with_suffix("") in converted}
    return sorted(files - is_binary_twin)


def read_export(path: Path, settings: ImportSettings, scratch: Path) -> list[Found | AppError]:
    """Read each recording in a file into `scratch`. One that cannot be used stops no other, and gives its error."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    results: list[Found | AppError] = []
    for number, recording in enumerate(_recordings(path, settings, folder)):
        results.append(
            recording if isinstance(recording, AppError) else _spooled(recording, path, folder / f"{number}")
        )
    (folder / "text").unlink(missing_ok=True)
    if not results:
        raise DataError(f"{path} has a header, but no rows of gaze. Export it again.")
    return results


def _recordings(path: Path, settings: ImportSettings, folder: Path) -> Iterator[Exported | AppError]:
    text = _as_text(path, folder / "text")
    with open_text(text) as stream:
        beginning = stream.read(_BEGINNING_CHARACTERS).lstrip("\ufeff")
    lines = beginning.split("\n")[: -1 if len(beginning) >= _BEGINNING_CHARACTERS - 1 else None][:_MOST_LINES]
    if not beginning.strip() or len(_CONTROL_CHARACTER.findall(beginning)) > 0.02 * len(beginning):
        kind = DataError if path.suffix.casefold() in EXPORT_TYPES else NoGazeError
        raise kind(f"{path} is empty, or is no text. Export it again as text, from the tracker's own program.")
    with open_text(text) as stream:
        if is_asc(lines):
            yield read_asc(stream, path, settings)
            return
        layout = find_layout(path, lines, settings.named_columns)
        build = recording_of_fixations if layout.is_of_fixations else recording_of_samples
        for rows in recordings_in(stream, layout, folder):
            try:
                yield build(rows, layout, settings)
            except AppError as error:
                whose = rows["participant"].iloc[0]
                yield type(error)(f"{error} It is the recording of {whose}.") if whose else error


def _as_text(path: Path, copy: Path) -> Path:
    """The file itself if it is text, or else a `copy` of it as text."""
    beginning = first_bytes(path)
    if beginning.startswith(MAGIC):
        require_file(path, MAX_EDF_BYTES)
        edf_as_text(path, copy)
    elif beginning.startswith(b"PK\x03\x04") and path.suffix.casefold() in EXPORT_TYPES:
        workbook_as_text(path, copy)
    else:
        return path
    return copy


def _spooled(recording: Exported, source: Path, spool: Path) -> Found:
    with spool.open("wb") as stream:
        pickle.dump(recording, stream, pickle.HIGHEST_PROTOCOL)
    x, y = np.hstack([eye.position for eye in recording.eyes])
    # A pair of equal numbers may be a code for lost.
    x = x[~np.isnan(x + y) & (x != y)]
    return Found(
        source=source,
        spool=spool,
        person=recording.person,
        session=recording.session,
        digest=_digest(recording),
        setup=recording.setup,
        stimuli=sorted({showing.stimulus for showing in recording.showings} - {""}),
        notes=recording.notes,
        is_of_fixations=recording.is_of_fixations,
        seems_centred=bool(len(x) and np.mean(x < 0) > _CENTRED_SHARE),
    )


def _digest(recording: Exported) -> str:
    """What tells this recording from any other, whatever the flags."""
    if recording.is_of_fixations:
        return fingerprint(
            [[round(one.duration, 3) for one in eye.movements] for eye in recording.eyes], _places(recording)
        )
    return fingerprint(len(recording.time), _places(recording))


def _places(recording: Exported) -> list[Array]:
    return [np.unique(eye.position[np.isfinite(eye.position)].round(4)) for eye in recording.eyes]
