"""When a participant output may stand in for a reconstruction that was moved away."""

from contextlib import suppress
from dataclasses import dataclass

from bids_asd.dataset.identifiers import match
from bids_asd.dataset.layout import Dataset
from bids_asd.runtime.errors import MissingInputError
from bids_asd.smri.features.extraction import Morphometry, load_stored, stored_scans
from bids_asd.smri.freesurfer.images import Images, Record
from bids_asd.smri.freesurfer.names import Scan, parse_name
from bids_asd.smri.freesurfer.reconstructions import own_subjects_dir, recorded_inputs
from bids_asd.smri.settings import SmriSettings


@dataclass(frozen=True)
class StoredFeatures:
    """The morphometry tables in the output folder, each used only while it still matches the dataset."""

    settings: SmriSettings
    dataset: Dataset
    images: Images

    def scans(self, label: str, reconstructed: list[Scan]) -> list[Scan]:
        """All of a person's scans: those `reconstructed`, and those of which only a stored table is left.

        A reconstruction without a session stands for the whole person, so nothing is added to it.
        """
        if any(scan.session is None for scan in reconstructed):
            return reconstructed
        stored = stored_scans(self.settings.output_dir, label)
        sessions = list(reconstructed)
        for scan in stored:
            if scan.session and scan not in reconstructed:
                with suppress(MissingInputError):
                    if not self._is_gone(load_stored(self.settings.output_dir, scan, self.settings.parcellation)):
                        sessions.append(scan)
        return sessions or stored

    def load(self, scan: Scan) -> Morphometry:
        """The features of a scan, unless they are of other images or of somebody who has left the dataset."""
        brain = load_stored(self.settings.output_dir, scan, self.settings.parcellation)
        source = brain.sidecar["Reconstruction"]
        owner = parse_name(source, {scan.label.casefold()}).label
        if self._is_gone(brain):
            cause = "are of a scan that is no longer in the dataset"
        elif self.images.have_changed(self._record(brain) or {}, scan):
            cause = "are of other T1w images than the dataset now has. Run the participant level"
        elif not match([owner], [scan.label], source):
            cause = f"were taken from {source}, which is somebody else's. Run the participant level"
        else:
            return brain
        raise MissingInputError(f"{scan.stem} has no reconstruction, and the stored features {cause}.")

    def _record(self, brain: Morphometry) -> Record | None:
        """The images that a table was made from, or None if its person had no folder in the dataset.

        For a sidecar without `Images`, there is only what we noted if we ran recon-all ourselves.
        """
        if "Images" in brain.sidecar:
            return brain.sidecar["Images"]
        return recorded_inputs(own_subjects_dir(self.settings) / brain.sidecar["Reconstruction"])

    def _is_gone(self, brain: Morphometry) -> bool:
        """Whether the table's person, or their images, were in the dataset and have left it."""
        record = self._record(brain)
        if record is None:
            return False
        has_left = self.dataset.subjects and not (self.dataset.root / f"sub-{brain.scan.label}").is_dir()
        return bool(has_left) or self.images.are_gone(record, brain.scan)
