"""What the user asked for, frozen and passed down. The parsers take their defaults from here."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

# Field metadata, for a setting that says how the work is run, and for one that adds to a result but refits nothing.
HOW_TO_RUN = {"affects": ()}
ADDS_OUTPUT = {"affects": ("results",)}


@dataclass(frozen=True)
class Settings:
    """The options that both apps take. Each field is the flag of that name, which docs/usage.md describes."""

    app: ClassVar[str]

    bids_dir: Path
    output_dir: Path = field(metadata=HOW_TO_RUN)
    analysis_level: str
    participant_label: tuple[str, ...] = ()
    session_label: tuple[str, ...] = ()
    bids_filter_file: Path | None = None
    n_cpus: int = field(default=1, metadata=HOW_TO_RUN)
    work_dir: Path | None = field(default=None, metadata=HOW_TO_RUN)
    seed: int = 0
    skip_bids_validation: bool = field(default=False, metadata=ADDS_OUTPUT)
    participants_file: Path | None = None
    id_column: str | None = None
    group_column: str | None = None
    site_column: str | None = None
    age_column: str | None = None
    sex_column: str | None = None
    family_column: str | None = None
    case: tuple[str, ...] = ()
    control: tuple[str, ...] = ()
    exclude_file: Path | None = None
    where: tuple[str, ...] = ()
    target: str | None = None
    confounds: tuple[str, ...] = field(default=(), metadata=ADDS_OUTPUT)
    folds: int = 5
    repeats: int = 5
    permutations: int = field(default=0, metadata=ADDS_OUTPUT)
    analysis_label: str | None = field(default=None, metadata=ADDS_OUTPUT)
    as_published: bool = field(default=False, metadata=ADDS_OUTPUT)
    model: Path | None = None
    dask_scheduler: str | None = field(default=None, metadata=HOW_TO_RUN)

    @property
    def work(self) -> Path:
        """The folder for caches and finished folds."""
        return self.work_dir or self.output_dir / "work"

    def affecting(self, what: str) -> dict[str, Any]:
        """The settings, by name, that go into the fingerprint of some stored work.

        `what` is "results" for a whole analysis, or "training" for the fits of its folds. A field with no metadata
        affects both.
        """
        names = [one.name for one in fields(self) if what in one.metadata.get("affects", (what,))]
        return {name: getattr(self, name) for name in names}
