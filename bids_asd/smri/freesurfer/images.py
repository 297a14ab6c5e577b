"""Whether the T1w images that something was made from are still those of the dataset."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from bids_asd.smri.freesurfer.names import Scan
from bids_asd.storage.fingerprints import file_digest, file_stamp

_T1W = "anat/*_T1w.nii*"
# What `describe_images` returns.
Record = Mapping[str, Mapping[str, Any]]


def describe_images(images: Iterable[Path], root: Path) -> dict[str, Any]:
    """A record by which to know the images again, keyed by their paths in the dataset."""
    return {
        image.relative_to(root).as_posix(): {"SHA256": file_digest(image), "Stamp": list(file_stamp(image) or ())}
        for image in images
    }


class Images:
    """The T1w images of the dataset at `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def of(self, scan: Scan) -> list[Path]:
        """The scan's T1w images. A scan without a session has those of all the person's sessions."""
        person = self.root / f"sub-{scan.label}"
        if scan.session:
            return sorted((person / f"ses-{scan.session}").glob(_T1W))
        return sorted([*person.glob(_T1W), *person.glob(f"ses-*/{_T1W}")])

    def record(self, scan: Scan) -> dict[str, Any] | None:
        """Describe the scan's images, so as to know them again. None if the person has no folder in the dataset."""
        if not (self.root / f"sub-{scan.label}").is_dir():
            return None
        return describe_images(filter(Path.is_file, self.of(scan)), self.root)

    @cached_property
    def _has_any(self) -> bool:
        return any(chain(self.root.glob(f"sub-*/{_T1W}"), self.root.glob(f"sub-*/ses-*/{_T1W}")))

    def are_gone(self, record: Record, scan: Scan) -> bool:
        """Whether the recorded images were removed. A copy of the dataset without anybody's images tells nothing."""
        return bool(record) and not self.of(scan) and self._has_any

    def have_changed(self, record: Record, scan: Scan) -> bool:
        """Whether the scan has images, and one of the recorded ones is not among them under any name."""
        # Stamps are compared first, since a digest means reading the whole image.
        touched = [
            entry for name, entry in record.items() if list(file_stamp(self.root / name) or ()) != entry["Stamp"]
        ]
        present = self.of(scan) if touched else []
        # An annexed image that was dropped is a link to nothing.
        if not present or not all(map(Path.is_file, present)):
            return False
        recorded_digests = {entry["SHA256"] for entry in touched}
        present_digests = set(map(file_digest, present))
        return not recorded_digests <= present_digests
