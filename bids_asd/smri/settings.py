"""The options of bids-asd-smri, and the names that they take."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from bids_asd.runtime.settings import HOW_TO_RUN, Settings

# Each name on the command line, and what a report calls it.
SELECTORS = {
    "lg1": "L1 logistic regression",
    "lg2": "L2 logistic regression",
    "lsvm": "a linear SVM",
    "rf": "a random forest",
}
CLASSIFIERS = {
    "lr": "logistic regression",
    "lsvm": "linear SVM",
    "pa": "passive-aggressive",
    "rf": "random forest",
    "rbf": "RBF SVM",
    "xgb": "XGBoost",
    "gnb": "Gaussian naive Bayes",
    "nn": "neural network",
}
# The selector and the learner of a --target.
RIDGE = "ridge"
SCHEDULERS = ("SLURM", "SGE", "PBS", "LSF", "Condor")
# The processors of a scheduler's job, unless --n-cpus says otherwise. recon-all gains little from more.
CPUS_PER_JOB = 2


@dataclass(frozen=True)
class SmriSettings(Settings):
    """Everything that one run of bids-asd-smri was asked to do."""

    app: ClassVar[str] = "bids-asd-smri"

    fs_subjects_dir: Path | None = None
    fs_license_file: Path | None = field(default=None, metadata=HOW_TO_RUN)
    nipype_plugin: str | None = field(default=None, metadata=HOW_TO_RUN)
    nipype_plugin_args: Path | None = None
    parcellation: str | None = None
    features: str | None = None
    features_table: tuple[Path, ...] = ()
    selectors: tuple[str, ...] = ("lg2",)
    classifiers: tuple[str, ...] = ("lr", "lsvm", "gnb")
    scope: str = "both"
    subcortical: bool = False
    no_subcortical: bool = False
    growth_curve: Path | None = None
    covariates: tuple[str, ...] = ()
    site_reference: Path | None = None
    same_sites: bool = False
    new_sites: bool = False
