"""Where a person's FreeSurfer reconstructions are, and whether they are finished."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bids_asd.dataset.files import read_json
from bids_asd.dataset.fingerprints import file_digest, file_stamp
from bids_asd.dataset.identifiers import label_of, match, participant_id
from bids_asd.dataset.layout import Dataset, subject_folders
from bids_asd.errors import MissingInputError
from bids_asd.settings import SmriSettings

LOCKS = ("IsRunning.lh+rh", "IsRunning.lh", "IsRunning.rh")


class Scan(NamedTuple):
    label: str
    session: str | None

    @property
    def stem(self) -> str:
        return participant_id(self.label) + (f"_ses-{self.session}" if self.session else "")


def split_session(name: str) -> Scan:
    found = re.fullmatch(r"(.*)_ses-([0-9A-Za-z+]+)", name)
    return Scan(label_of(found[1]), found[2]) if found else Scan(label_of(name), None)


def own_subjects_dir(settings: SmriSettings) -> Path:
    return settings.output_dir / "sourcedata" / "freesurfer"


def record_of(folder: Path) -> Path:
    """Our note of a reconstruction's inputs. It lies outside, since recon-all must make the folder itself."""
    return folder.parent / ".bids-asd" / f"{folder.name}.json"


def describe_inputs(images: Sequence[Path], root: Path) -> dict[str, Any]:
    return {
        image.relative_to(root).as_posix(): {"SHA256": file_digest(image), "Stamp": list(file_stamp(image) or ())}
        for image in images
    }


def has_other_inputs(folder: Path, root: Path, images: Sequence[Path] | None = None) -> bool:
    """Whether we began this reconstruction from other images than those in the dataset now."""
    if not record_of(folder).exists():
        return False
    inputs = read_json(record_of(folder))
    if images and set(inputs) != {image.relative_to(root).as_posix() for image in images}:
        return True
    stamps = {name: file_stamp(root / name) for name in inputs}
    return any(
        stamp and list(stamp) != inputs[name]["Stamp"] and file_digest(root / name) != inputs[name]["SHA256"]
        for name, stamp in stamps.items()
    )


def why_unfinished(folder: Path) -> str | None:
    """recon-all writes `recon-all.done` on failure too, and after a partial run."""
    scripts = folder / "scripts"
    if any((scripts / lock).exists() for lock in LOCKS):
        return "is still running, or was killed"
    if (scripts / "recon-all.error").exists():
        return "failed"
    if (scripts / "recon-all.done").exists():
        done = (scripts / "recon-all.done").read_bytes()
        if b"END_TIME" not in done:
            return "failed"
        if record_of(folder).exists() and not re.search(rb"\s-(all|autorecon3)\b", done):
            return "was not run to the end"
    elif (scripts / "recon-all.log").exists() or record_of(folder).exists():
        return "was not run to the end"
    if not (folder / "surf").is_dir() or not (folder / "label").is_dir():
        return "has no surfaces"
    return None


class Reconstructions:
    """The reconstruction folders of a dataset, in the order in which they are preferred."""

    def __init__(self, settings: SmriSettings, dataset: Dataset) -> None:
        if settings.fs_subjects_dir and not settings.fs_subjects_dir.is_dir():
            raise MissingInputError(
                f"--fs-subjects-dir {settings.fs_subjects_dir} is not a folder. Check the path; in a container, "
                "check that it is mounted."
            )
        places = (settings.fs_subjects_dir, own_subjects_dir(settings), settings.bids_dir / "derivatives/freesurfer")
        self.places = list(dict.fromkeys(place for place in places if place))
        self._dataset = dataset
        self._folders: dict[str, list[tuple[str | None, str, Path]]] = defaultdict(list)
        for place in filter(Path.is_dir, self.places):
            with os.scandir(place) as entries:
                scans = {entry.name: split_session(entry.name) for entry in entries if _is_subject(entry)}
            known = [*dataset.subjects, *self._folders]
            labels = match(sorted({scan.label for scan in scans.values()}), known, place)
            for name, (label, session) in sorted(scans.items(), reverse=True):
                self._folders[labels.get(label, label)].append((session, name, place))

    @property
    def labels(self) -> list[str]:
        return sorted({*self._dataset.subjects, *self._folders})

    def of(self, label: str) -> dict[Scan, list[Path]]:
        """A folder named without a session belongs to the person's only session, or else to the whole person."""
        found = self._folders.get(label, [])
        sessions = self.sessions_of(label)
        by_session = any(session for session, _, _ in found)
        scans = defaultdict(list)
        for session, name, place in found:
            if session is None and len(sessions) == 1:
                session = sessions[0]
            # Beside sessions' own folders, one without a session is a longitudinal template.
            if session or not by_session:
                scans[Scan(label, session)].append(place / name)
        return scans

    def sessions_of(self, label: str) -> list[str]:
        return sorted(path.name[4:] for path in (self._dataset.root / f"sub-{label}").glob("ses-*/"))

    def finished(self, folders: Sequence[Path], images: Sequence[Path] | None = None) -> Path:
        reasons = []
        for folder in folders:
            reason = why_unfinished(folder)
            if reason is None and has_other_inputs(folder, self._dataset.root, images):
                reason = "was made from other T1w images than the dataset now has"
            if reason is None:
                return folder
            reasons.append(f"The reconstruction {folder} {reason}.")
        raise MissingInputError(" ".join(reasons or ["There is no reconstruction."]) + " Run the participant level.")


def _is_subject(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    if not entry.is_dir() or ".long." in name or name.startswith((".", "fsaverage")):
        return False
    return name.startswith("sub-") or Path(entry.path, "surf").is_dir()


def stored_labels(settings: SmriSettings) -> list[str]:
    """People whose participant outputs may be here without their reconstructions."""
    return subject_folders(settings.output_dir)
