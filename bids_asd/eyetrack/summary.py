"""What eyetrack adds to `summary.json`. Each field is the key of that name, which docs/outputs.md describes."""

from dataclasses import dataclass

from bids_asd.evaluation.summary import Accuracy, Summary, TargetSummary


@dataclass(frozen=True, kw_only=True)
class DataLoss:
    """How many of one group there were and were left out, and their median share of stimulus time tracked.

    The trials are those of the people who are analysed.
    """

    n: int
    n_excluded: int
    median_tracked: float
    n_trials: int | None = None
    n_trials_excluded: int | None = None


@dataclass(frozen=True, kw_only=True)
class PublishedScore:
    """The figures of the paper's procedure for one set of labels. `threshold` is the votes that flag a person."""

    auc: float
    auc_sd: float
    balanced_accuracy: float
    sensitivity: float
    specificity: float
    precision: float
    threshold: int
    most_distinct_votes_in_a_fold: int
    sites: dict[str, dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class Published(PublishedScore):
    """The paper's figures with the true labels, and with `shuffled` ones, from votes on `n_frames` frame groups.

    `n` is how many people meet the paper's rule for tracked time.
    """

    n: int | None = None
    n_frames: int
    shuffled: PublishedScore


@dataclass(frozen=True, kw_only=True)
class EyetrackSummary(Summary):
    """The results of an eyetrack analysis."""

    data_loss: dict[str, DataLoss]

    # After training.
    evidence: dict[str, Accuracy] | None = None
    scored_areas: list[str] | None = None
    features: list[str] | None = None
    n_frame_groups: int | None = None
    n_scenes: int | None = None
    held_out_scenes: Accuracy | None = None
    as_published: Published | None = None


@dataclass(frozen=True, kw_only=True)
class EyetrackTargetSummary(TargetSummary):
    """The results of an eyetrack analysis of a --target. `weights` are the model's, for one standard deviation each."""

    weights: dict[str, float]
