"""What `summary.json` holds, as typed objects. Each field is the key of that name, which docs/outputs.md describes.

A figure that is not defined is NaN, and null in the file. A field that is None does not apply, or was not yet given by
the release that wrote the file, and has no key there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Interval = tuple[float, float]


class Figure(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    interval: Interval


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
    sensitivity_ci: Interval | None = None
    specificity: float
    specificity_ci: Interval | None = None
    precision: float

    @property
    def headline(self) -> Figure:
        """The AUC."""
        return Figure(self.auc, self.auc_ci)


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """How well the scores follow a --target in a cohort or a part of it. `mae` is in the target's units."""

    n: int
    r: float
    r_ci: Interval
    mae: float

    @property
    def headline(self) -> Figure:
        """Pearson's r within sites."""
        return Figure(self.r, self.r_ci)


@dataclass(frozen=True, kw_only=True)
class Overview:
    """What every analysis gives, whatever it predicts."""

    beats_chance: bool
    beats_confounds: bool | None = None
    confounds: list[str] | None = None
    calibration_slope: float | None = None
    n_for_margin: dict[str, int] | None = None
    n_predicted: int
    n_duplicates: int = 0
    n_excluded: int
    unequal_exclusions: bool | None = None
    single_class_sites: list[str]
    baselines: dict[str, float] = field(default_factory=dict)
    baseline_ci: dict[str, Interval] | None = None
    gain_over_baseline_ci: dict[str, Interval] | None = None

    # After training.
    folds: int | None = None
    repeats: int | None = None
    permutation_p: float | None = None

    # After applying a model, whose checksum this is.
    model: str | None = None
    n_recognised: int | None = None
    checked_by_likeness: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Summary(Overview, Accuracy):
    """The results of telling two groups apart. Each app's own summary adds to these."""

    auc_pooled: float
    auc_adjusted: float | None = None
    auc_adjusted_ci: Interval | None = None
    brier: float | None = None
    confusion: dict[str, int]
    groups: dict[str, str]
    sites: Mapping[str, Accuracy]
    subgroups: dict[str, Accuracy]
    permutation_aucs: list[float] | None = None

    @property
    def adjusted(self) -> Figure:
        """The AUC among people who are alike in the confounds."""
        assert self.auc_adjusted is not None and self.auc_adjusted_ci
        return Figure(self.auc_adjusted, self.auc_adjusted_ci)

    @property
    def permuted(self) -> list[float]:
        """The AUC of each permutation."""
        return self.permutation_aucs or []


@dataclass(frozen=True, kw_only=True)
class TargetSummary(Overview, Correlation):
    """The results of predicting a --target. Each app's own summary adds to these."""

    target: str
    r_adjusted: float
    r_adjusted_ci: Interval
    mae_ci: Interval
    mae_of_means: float
    within_groups: dict[str, Correlation]
    sites: Mapping[str, Correlation]
    subgroups: dict[str, Correlation]
    permutation_rs: list[float] | None = None

    @property
    def adjusted(self) -> Figure:
        """The correlation among people who are alike in the confounds."""
        return Figure(self.r_adjusted, self.r_adjusted_ci)

    @property
    def permuted(self) -> list[float]:
        """The correlation of each permutation."""
        return self.permutation_rs or []


AnySummary = Summary | TargetSummary
