"""What `summary.json` holds, as typed objects. Each field is the key of that name, which docs/outputs.md describes.

A figure that is not defined is NaN, and null in the file. A field that is None does not apply, and has no key there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """How well the scores tell the groups apart in a cohort or a part of it. Figures run from 0 to 1."""

    n: int
    n_case: int
    n_control: int
    auc: float
    auc_ci: Interval
    balanced_accuracy: float
    sensitivity: float
    specificity: float
    precision: float


@dataclass(frozen=True, kw_only=True)
class Summary(Accuracy):
    """The results that both apps give. Each app's own summary adds to these."""

    auc_pooled: float
    beats_chance: bool
    confusion: dict[str, int]
    groups: dict[str, str]
    n_predicted: int
    n_duplicates: int = 0
    n_excluded: int
    # None in the summary of a release that did not check.
    unequal_exclusions: bool | None = None
    sites: Mapping[str, Accuracy]
    single_class_sites: list[str]
    subgroups: dict[str, Accuracy]
    baselines: dict[str, float] = field(default_factory=dict)
    baseline_ci: dict[str, Interval] | None = None
    gain_over_baseline_ci: dict[str, Interval] | None = None

    # After training.
    folds: int | None = None
    repeats: int | None = None
    permutation_p: float | None = None
    permutation_aucs: list[float] | None = None

    # After applying a model, whose checksum this is.
    model: str | None = None
    n_recognised: int | None = None
    checked_by_likeness: bool | None = None
