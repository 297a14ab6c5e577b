"""One group analysis in the output folder. Its files appear together, and only when it has succeeded."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from bids_asd.runtime.errors import AppError, BusyError
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import Settings
from bids_asd.storage.derivatives import provenance
from bids_asd.storage.files import lock_for, read_json, write_json
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.source_digests import code_digest


@dataclass(frozen=True)
class Outputs:
    """Where the files of one analysis go, under `root`. `label` is its --analysis-label, or empty."""

    root: Path
    label: str

    @classmethod
    def of(cls, settings: Settings) -> "Outputs":
        """Where a run with these settings writes."""
        return cls.choose(settings.output_dir, settings.analysis_label, applies_model=bool(settings.model))

    @classmethod
    def choose(cls, root: Path, label: str | None, applies_model: bool) -> "Outputs":
        """Where an analysis called `label` writes.

        An applied model's results never replace a training run: "applied" is added to the label if they would.
        """
        outputs = cls(root, label or "")
        while applies_model and (outputs.group / "model").exists():
            outputs = cls(root, outputs.label + "applied")
        return outputs

    @property
    def group(self) -> Path:
        """The folder of the group's tables, figures and model."""
        return self.root / (f"group-{self.label}" if self.label else "group")

    @property
    def group_report(self) -> Path:
        """The path of the group's HTML report."""
        return self.group.with_name(f"{self.group.name}.html")

    def report(self, person: str) -> Path:
        """The path of a person's HTML report. `person` is a participant_id."""
        return self.root / f"{self._labelled(person)}.html"

    def prediction(self, person: str) -> Path:
        """The path of a person's `_prediction.json`."""
        return self.root / person / f"{self._labelled(person)}_prediction.json"

    def table(self, stem: str, datatype: str, desc: str, suffix: str) -> Path:
        """The path of a table that this analysis gives one person.

        `stem` holds the entities, such as `sub-01_ses-1_task-movie`, and `datatype` is the folder, such as `beh`. The
        analysis's label is appended to `desc`.
        """
        folders = [part for part in stem.split("_") if part.startswith(("sub-", "ses-"))]
        return self.root.joinpath(*folders, datatype, f"{stem}_desc-{desc}{self.label}_{suffix}.tsv")

    def remove_results(self, person: str, desc: str) -> None:
        """Remove a person's report, prediction and tables called `desc`, which this analysis gave them."""
        tables = (self.root / person).glob(f"**/{person}_*desc-{desc}{self.label}_*")
        own = [path for path in tables if path.suffix in (".tsv", ".json")]
        # The prediction goes last, since it is how the analysis's label is found.
        for path in (*own, self.report(person), self.prediction(person)):
            path.unlink(missing_ok=True)

    def _labelled(self, person: str) -> str:
        return f"{person}_desc-{self.label}" if self.label else person


class Analysis:
    """Tells whether a group analysis must be run again, and replaces its files when it has been.

    `inputs` is everything besides the settings that the results depend on. The group's `provenance.json` records their
    fingerprint, and the size of each file that was written.
    """

    def __init__(self, settings: Settings, *inputs: Any) -> None:
        self.outputs = Outputs.of(settings)
        self._settings = settings
        self._key = fingerprint(code_digest(), settings.affecting("results"), inputs)
        self._record = self.outputs.group / "provenance.json"

    def _earlier(self) -> dict[str, Any]:
        """The last run's provenance.json, or nothing if it is absent or unreadable."""
        try:
            return read_json(self._record)
        except AppError:
            return {}

    def is_current(self) -> bool:
        """Whether the last run had the same code, settings and inputs, and its files remain. If so, tell the user."""
        earlier = self._earlier()
        if earlier.get("Fingerprint") != self._key:
            return False
        for name, size in earlier["Files"].items():
            path = self.outputs.root / name
            if not path.is_file() or path.stat().st_size != size:
                return False
        log.info("Nothing has changed since the last run. See %s", self.outputs.group_report)
        return True

    @contextmanager
    def staging(self) -> Iterator[Outputs]:
        """Yield a private mirror of the output folder, and move it into place if the block finishes."""
        stage = self.outputs.root / f".{self.outputs.group.name}.staging"
        try:
            lock = lock_for(self.outputs.group).acquire(timeout=0)
        except Timeout:
            raise BusyError(
                f"Another job is writing {self.outputs.group}. Wait for it, or use another --analysis-label."
            ) from None
        with lock:
            shutil.rmtree(stage, ignore_errors=True)
            try:
                yield Outputs(stage, self.outputs.label)
                self._commit(stage)
            finally:
                shutil.rmtree(stage, ignore_errors=True)
        log.info("Done. See %s", self.outputs.group_report)

    def _commit(self, stage: Path) -> None:
        """Move the staged files into place, and remove those that only the last run wrote."""
        root = self.outputs.root
        # The group's own files sort last, so that they are replaced within a moment of each other.
        staged = sorted((path for path in stage.rglob("*") if path.is_file()), reverse=True)
        files = {path.relative_to(stage).as_posix(): path.stat().st_size for path in staged}
        earlier = self._earlier()
        outdated = [name for name in earlier.get("Files", {}) if name not in files]
        finished = stage / "provenance.json"
        write_json(finished, provenance(self._settings) | {"Fingerprint": self._key, "Files": files})
        # Should the move be cut short, the next run finds no fingerprint, and the name of every file to clear away.
        write_json(self._record, earlier | {"Fingerprint": None, "Files": dict.fromkeys([*outdated, *files])})
        for folder in {(root / name).parent for name in files}:
            folder.mkdir(parents=True, exist_ok=True)
        for name in outdated:
            if (root / name).resolve().is_relative_to(root.resolve()):
                (root / name).unlink(missing_ok=True)
        for name in files:
            (stage / name).replace(root / name)
        finished.replace(self._record)
