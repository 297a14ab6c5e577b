"""What the user asked for, frozen and passed down. The parsers take their defaults from here."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

SELECTORS = ("lg1", "lg2", "lsvm", "rf")
CLASSIFIERS = ("lr", "lsvm", "pa", "rf", "rbf", "xgb", "gnb", "nn")
SCHEDULERS = ("SLURM", "SGE", "PBS", "LSF", "Condor")
# The processors of a scheduler's job, unless --n-cpus says otherwise. recon-all gains little from more.
CPUS_PER_JOB = 2
PAPER_PIXEL_FEATURES = (
    *(f"pyramid_s{scale}_o{orientation}" for scale in range(4) for orientation in range(3)),
    "pyramid_lowpass",
    "colour",
    "intensity",
    "orientation",
    "skin",
    "red",
    "green",
    "blue",
    "horizon",
    "face",
    "people",
    "frame_centre",
    "scene_centre",
    "motion",
    "biological",
    "geometric",
)
PIXEL_FEATURES = (*PAPER_PIXEL_FEATURES, "face_soft", "eyes")


@dataclass(frozen=True)
class Settings:
    app: ClassVar[str]

    bids_dir: Path
    output_dir: Path
    analysis_level: str
    participant_label: tuple[str, ...] = ()
    session_label: tuple[str, ...] = ()
    bids_filter_file: Path | None = None
    n_cpus: int = 1
    work_dir: Path | None = None
    seed: int = 0
    skip_bids_validation: bool = False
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
    folds: int = 5
    repeats: int = 1
    permutations: int = 0
    analysis_label: str | None = None
    as_published: bool = False
    model: Path | None = None
    dask_scheduler: str | None = None

    @property
    def work(self) -> Path:
        return self.work_dir or self.output_dir / "work"

    def affecting_results(self) -> dict[str, Any]:
        incidental = {"output_dir", "n_cpus", "work_dir", "dask_scheduler", "nipype_plugin", "fs_license_file"}
        return {name: value for name, value in asdict(self).items() if name not in incidental}


@dataclass(frozen=True)
class SmriSettings(Settings):
    app: ClassVar[str] = "bids-asd-smri"

    fs_subjects_dir: Path | None = None
    fs_license_file: Path | None = None
    nipype_plugin: str | None = None
    nipype_plugin_args: Path | None = None
    parcellation: str | None = None
    features_table: tuple[Path, ...] = ()
    selectors: tuple[str, ...] = ("lg2",)
    classifiers: tuple[str, ...] = ("lr", "lsvm", "gnb")
    scope: str = "both"
    subcortical: bool = False
    growth_curve: Path | None = None
    covariates: tuple[str, ...] = ()
    site_reference: Path | None = None


@dataclass(frozen=True)
class EyetrackSettings(Settings):
    app: ClassVar[str] = "bids-asd-eyetrack"

    task: tuple[str, ...] = ()
    stimuli_dir: Path | None = None
    stimulus_placement: str | None = None
    long_events: str | None = None
    gaze_y_axis: str | None = None
    min_valid: float = 0.8
    motion_threshold: float = 2.0
    learner: str = "ann"
    feature_selection: str = "none"
    skip_features: tuple[str, ...] = ()
    detector_dir: Path | None = None
