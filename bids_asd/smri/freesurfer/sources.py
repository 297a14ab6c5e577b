"""Which of a reconstruction's files a parcellation is measured from."""

from dataclasses import dataclass
from pathlib import Path

from bids_asd.runtime.errors import MissingInputError, listing
from bids_asd.smri.freesurfer.anatomy import HEMISPHERES
from bids_asd.smri.freesurfer.parcellations import choose, parcellation_named, title_of

SURFACE_FILES = ("area", "volume", "thickness", "curv")
# These have statistics files too, which are of something else.
_NOT_PARCELLATIONS = ("curv", "wgpct", "pial")


@dataclass(frozen=True)
class Sources:
    """The files of one reconstruction in one parcellation. Either list may be empty, but not both.

    `vertex_files` are the left hemisphere's annotation and `SURFACE_FILES`, then the right's. `stats_files` are the
    hemispheres' regional statistics. Some may not exist, and reading them then says so.
    """

    parcellation: str
    vertex_files: list[Path]
    stats_files: list[Path]


def find_sources(folder: Path, wanted: str | None) -> Sources:
    """The files to measure, given --parcellation. Statistics stand in for vertex files that are not all there."""
    annotations = _names_in(folder / "label", ".annot")
    statistics = _names_in(folder / "stats", ".stats")
    parcellation = choose(wanted, annotations, folder) or choose(wanted, statistics, folder)
    if parcellation is None:
        others = sorted((annotations | statistics).keys() - set(_NOT_PARCELLATIONS))
        remedy = f"choose {listing(others)} with --parcellation" if others else "copy the files"
        raise MissingInputError(
            f"{folder} has no annotation in label/ or statistics in stats/ of the "
            f"{title_of(parcellation_named(wanted or 'dk'))} parcellation. Finish the reconstruction, or {remedy}."
        )
    vertex_files = []
    stats_files = []
    for hemisphere in HEMISPHERES:
        if parcellation in annotations:
            vertex_files.append(folder / "label" / f"{hemisphere}.{annotations[parcellation]}.annot")
            vertex_files += [folder / "surf" / f"{hemisphere}.{name}" for name in SURFACE_FILES]
        if parcellation in statistics:
            stats_files.append(folder / "stats" / f"{hemisphere}.{statistics[parcellation]}.stats")
    if stats_files and all(map(Path.exists, stats_files)) and not all(map(Path.exists, vertex_files)):
        vertex_files = []
    return Sources(parcellation, vertex_files, stats_files)


def _names_in(folder: Path, suffix: str) -> dict[str, str]:
    """Each parcellation that has a file such as `lh.NAME.annot` in the folder, with its NAME there."""
    names = sorted({path.name[3:].removesuffix(suffix) for path in folder.glob(f"[lr]h.*{suffix}")})
    return {parcellation_named(name): name for name in reversed(names)}


def has_files(folder: Path) -> bool:
    """Whether the reconstruction has all that is needed to measure it, if only as links."""
    try:
        sources = find_sources(folder, None)
    except MissingInputError:
        return False
    return all(path.exists() or path.is_symlink() for path in sources.vertex_files or sources.stats_files)


def has_surfaces(folder: Path) -> bool:
    """Whether the reconstruction has any surface files, and labels for them."""
    return any(folder.glob("surf/?h.*")) and any(folder.glob("label/*.annot"))


def has_statistics(folder: Path) -> bool:
    """Whether the reconstruction has the regional statistics of any parcellation."""
    return bool(_names_in(folder / "stats", ".stats").keys() - set(_NOT_PARCELLATIONS))
