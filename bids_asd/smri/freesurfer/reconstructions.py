"""Where a person's FreeSurfer reconstructions are, and whether they are finished."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bids_asd.dataset.identifiers import natural_order, respell
from bids_asd.dataset.layout import Dataset
from bids_asd.runtime.errors import DataError, MissingInputError, listing
from bids_asd.smri.freesurfer import sources
from bids_asd.smri.freesurfer.images import Images
from bids_asd.smri.freesurfer.names import Scan, ScanName, parse_name
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.files import read_json

LOCKS = ("IsRunning.lh+rh", "IsRunning.lh", "IsRunning.rh")
# The average brains that come with FreeSurfer, and hidden folders.
_NOT_PEOPLE = re.compile(r"\..*|fsaverage.*|cvs_avg35.*|V1_average|[lr]h\.EC_average")
_TEMPLATE_MARKS = ("base-tps", "base-tps.fastsurfer")


def own_subjects_dir(settings: SmriSettings) -> Path:
    """The folder in which this app makes its own reconstructions."""
    return settings.output_dir / "sourcedata" / "freesurfer"


def record_of(folder: Path) -> Path:
    """The file in which we note the images that a reconstruction was begun from.

    It lies outside the reconstruction's `folder`, since recon-all must make that itself.
    """
    return folder.parent / ".bids-asd" / f"{folder.name}.json"


def recorded_inputs(folder: Path) -> dict[str, Any]:
    """The images that we began this reconstruction from; none for one that was supplied."""
    return read_json(record_of(folder)) if record_of(folder).exists() else {}


def has_other_inputs(folder: Path, root: Path, images: Sequence[Path] | None = None) -> bool:
    """Whether we began this reconstruction from other images than the dataset at `root` has.

    `images`, if given, are those selected for this run, and must be the very files that were recorded.
    """
    if not (inputs := recorded_inputs(folder)):
        return False
    if images and set(inputs) != {image.relative_to(root).as_posix() for image in images}:
        return True
    name = parse_name(folder.name)
    return Images(root).have_changed(inputs, Scan(name.label, name.session))


def why_unfinished(folder: Path) -> str | None:
    """Why a reconstruction cannot be measured, as words to follow its name in a message. None if it is finished.

    `recon-all.done` alone does not tell, since recon-all writes it on failure too, and after a partial run.
    """
    scripts = folder / "scripts"
    if any((scripts / lock).exists() for lock in LOCKS):
        return "is still running, or was killed"
    if (scripts / "recon-all.error").exists():
        return "failed"
    if (scripts / "recon-all.done").exists():
        done = (scripts / "recon-all.done").read_bytes()
        if b"END_TIME" not in done:
            return "failed"
        is_partial = not re.search(rb"\s-(all|autorecon-all|autorecon3)\b", done)
        # Others run single steps on a finished reconstruction too, so only its files can tell.
        if is_partial and (record_of(folder).exists() or not sources.has_files(folder)):
            return "was not run to the end"
    elif (scripts / "recon-all.log").exists() or record_of(folder).exists():
        return "was not run to the end"
    if (scripts / "recon-surf.log").exists() and not (scripts / "recon-surf.done").exists():
        return "was not run to the end by FastSurfer"
    if not sources.has_surfaces(folder) and not sources.has_statistics(folder):
        return "has no labelled surfaces, and no regional statistics"
    return None


class Folder(NamedTuple):
    """A reconstruction's folder, and what its name says."""

    path: Path
    name: ScanName

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """A sort key that puts the preferred folder first, among those of one scan in one place.

        A name without a suffix counts most, then a longitudinal run, then a name that starts with `sub-`.
        """
        return self.name.has_suffix, not self.name.template, not self.path.name.startswith("sub-")


def _folders_in(place: Path, known: set[str]) -> Iterator[Folder]:
    """The reconstructions in a subjects folder, less FreeSurfer's averages and the templates named after `.long.`."""
    with os.scandir(place) as entries:
        names = sorted(entry.name for entry in entries if entry.is_dir() and not _NOT_PEOPLE.fullmatch(entry.name))
    templates = {name.partition(".long.")[2] for name in names}
    for name in names:
        is_reconstruction = name.startswith("sub-") or any((place / name / part).is_dir() for part in ("surf", "stats"))
        if is_reconstruction and name not in templates:
            yield Folder(place / name, parse_name(name, known))


def _is_marked_template(path: Path) -> bool:
    return any((path / mark).exists() for mark in _TEMPLATE_MARKS)


def _joined_sessions(written: str, sessions: Sequence[str]) -> list[str]:
    """The parts of a session such as `1-2` or `post+pre`, which joins several. Empty for a single session."""
    parts = re.split("[-+]", written)
    return parts if len(parts) > 1 and written not in sessions else []


def _gives_way(written: str | None, sessions: Sequence[str], named: set[str]) -> bool:
    """Whether a folder for several sessions, or for none, is passed over for the folders of single sessions.

    `written` is the session in its name, `sessions` are the person's in the dataset, and `named` are those in the names
    of all their folders.
    """
    if written is None:
        # Beside sessions' own folders, one without a session is a template.
        return len(sessions) != 1 and bool(named)
    parts = _joined_sessions(written, sessions)
    covered = sessions if parts and parts[0] == "multi" else parts
    return not named.isdisjoint(covered)


def _session_meant(written: str | None, sessions: Sequence[str]) -> str | None:
    """The session that a folder stands for, spelt as among the person's `sessions`. None for the whole person."""
    if written is None:
        return sessions[0] if len(sessions) == 1 else None
    if _joined_sessions(written, sessions):
        return None
    return next((session for session in sessions if natural_order(session) == natural_order(written)), written)


class Reconstructions:
    """The reconstruction folders of a dataset, by person.

    `places` are the subjects folders that are searched, the preferred one first.
    """

    def __init__(self, settings: SmriSettings, dataset: Dataset) -> None:
        if settings.fs_subjects_dir and not settings.fs_subjects_dir.is_dir():
            raise MissingInputError(
                f"--fs-subjects-dir {settings.fs_subjects_dir} is not a folder. Check the path; in a container, "
                "check that it is mounted."
            )
        places = (settings.fs_subjects_dir, own_subjects_dir(settings), settings.bids_dir / "derivatives/freesurfer")
        self.places = list(dict.fromkeys(place for place in places if place))
        self.images = Images(dataset.root)
        self._dataset = dataset
        self._needs_surfaces = settings.features == "bounds"
        self._folders: dict[str, list[Folder]] = defaultdict(list)
        known = set(map(str.casefold, dataset.subjects))
        for place in filter(Path.is_dir, self.places):
            folders = list(_folders_in(place, known))
            labels = respell((folder.name.label for folder in folders), dataset.subjects, self._folders, place)
            for folder in sorted(folders, key=lambda folder: folder.rank):
                self._folders[labels[folder.name.label]].append(folder)

    @property
    def labels(self) -> list[str]:
        """Everybody who has a folder in the dataset, or a reconstruction."""
        return sorted({*self._dataset.subjects, *self._folders})

    def of(self, label: str) -> dict[Scan, list[Folder]]:
        """A person's folders for each scan, the preferred one first. Longitudinal templates are nobody's scan."""
        folders = [folder for folder in self._folders.get(label, []) if not _is_marked_template(folder.path)]
        person = self._dataset.root / f"sub-{label}"
        sessions = sorted(path.name.removeprefix("ses-") for path in person.glob("ses-*/"))
        named = {folder.name.session for folder in folders if folder.name.session is not None}
        scans = defaultdict(list)
        for folder in folders:
            if _gives_way(folder.name.session, sessions, named):
                continue
            scan = Scan(label, _session_meant(folder.name.session, sessions))
            if not self.images.are_gone(recorded_inputs(folder.path), scan):
                scans[scan].append(folder)
        return scans

    def finished(self, folders: Sequence[Folder], images: Sequence[Path] | None = None) -> Path:
        """The first of one scan's folders that is finished, and was made from the images that the dataset has.

        One with surfaces is preferred to one with only statistics. If there is none, a `MissingInputError` says why.
        `images` is as in `has_other_inputs`.
        """
        reasons = []
        only_statistics = []
        for folder in folders:
            rivals = [other for other in folders if other.path.parent == folder.path.parent]
            if folder.name.has_suffix and not rivals[0].name.has_suffix:
                continue
            equals = [other.path for other in rivals if other.rank == folder.rank]
            if len(equals) > 1:
                raise DataError(
                    f"{listing(equals)} are all reconstructions of one scan. Keep one, or name them by session, "
                    "as sub-X_ses-Y."
                )
            reason = why_unfinished(folder.path)
            if reason is None and has_other_inputs(folder.path, self._dataset.root, images):
                reason = "was made from other T1w images than the dataset now has"
            if reason is None:
                if sources.has_surfaces(folder.path):
                    return folder.path
                only_statistics.append(folder.path)
                reason = "has only regional statistics, and the paper's features need its surfaces"
            reasons.append(f"The reconstruction {folder.path} {reason}.")
        if only_statistics and not self._needs_surfaces:
            return only_statistics[0]
        raise MissingInputError(" ".join(reasons or ["There is no reconstruction."]) + " Run the participant level.")
