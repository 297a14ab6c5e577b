"""Finds the files of the stimuli that exports name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bids_asd.eyetrack.importers.exported import Pair
from bids_asd.eyetrack.stimulus.video import IMAGE_TYPES, VIDEO_TYPES, frames, playback_of
from bids_asd.runtime.errors import AmbiguityError, AppError, listing
from bids_asd.runtime.progress import log

MEDIA_TYPES = (*IMAGE_TYPES, *VIDEO_TYPES)
# Experiment Builder converts videos to .xvd.
_NAMED_TYPES = (*MEDIA_TYPES, ".xvd")


@dataclass(frozen=True)
class StimulusFile:
    """A stimulus at `path`, which is `name` under the dataset's stimuli. `size` is in pixels, as a player shows it."""

    path: Path
    name: str
    size: Pair


def parts_of(name: str) -> list[str]:
    """The folders and the file in an export's name for a stimulus, which may be a path of any system."""
    return [part for part in re.split(r"[\\/]", name.strip('"')) if part not in ("", ".", "..")] or [name]


def looks_like_file(name: str) -> bool:
    """Whether an export's name for a stimulus has the ending of a video or an image."""
    return name.casefold().endswith(_NAMED_TYPES)


def _folded(name: str) -> str:
    """A name without its letter case. macOS spells accents in file names in another way than other systems."""
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return _folded(PurePosixPath(name).stem if looks_like_file(name) else name)


def _name_in_dataset(relative: Path) -> str:
    """A name that events.tsv can hold as it is: with single spaces, and no start that a spreadsheet would run."""
    return re.sub(r"^(?=[-+=@'])", "_", " ".join(relative.as_posix().split()))


def find_stimuli(names: Iterable[str], folders: Sequence[Path]) -> dict[str, StimulusFile]:
    """The file of each stimulus that is in or below one of the `folders`, the first of which prevails.

    A file is found by its name in any letter case, or else by that name with another ending.
    """
    found: dict[str, StimulusFile] = {}
    for folder in folders:
        by_stem = defaultdict(list)
        for path in sorted(folder.rglob("*")):
            if path.suffix.casefold() in MEDIA_TYPES and not path.name.startswith(".") and path.is_file():
                by_stem[_stem(path.name)].append(path)
        for name in set(names) - set(found):
            if best := _best_match(name, by_stem.get(_stem(parts_of(name)[-1]), [])):
                try:
                    found[name] = StimulusFile(best, _name_in_dataset(best.relative_to(folder)), _size(best))
                except AppError as error:
                    log.warning("%s", error)
    return found


def _best_match(name: str, candidates: Sequence[Path]) -> Path | None:
    """The candidate whose path ends most like the `name`."""

    def n_shared(path: Path) -> int:
        pairs = zip(reversed(path.parts), reversed(parts_of(name)), strict=False)
        return [*(_folded(own) == _folded(theirs) for own, theirs in pairs), False].index(False)

    most = max(map(n_shared, candidates), default=0)
    best = [path for path in candidates if n_shared(path) == most]
    if len(best) > 1:
        raise AmbiguityError(f"The stimulus {name} could be {listing(best)}. Give a --stimuli-dir that has only one.")
    return best[0] if best else None


def _size(path: Path) -> Pair:
    height, width, _ = next(frames(path)).pixels().shape
    return width * playback_of(path).pixel_aspect, float(height)
