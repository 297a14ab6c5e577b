"""What smri adds to `summary.json`. Each field is the key of that name, which docs/outputs.md describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bids_asd.evaluation.summary import Accuracy, Figure, Interval, Summary, TargetSummary


@dataclass(frozen=True, kw_only=True)
class Candidate(Accuracy):
    """The outer-fold figures of one pairing of a selector and a classifier."""

    selector: str
    classifier: str


@dataclass(frozen=True, kw_only=True)
class LocalModel(Accuracy):
    """The figures of a site's own model, and what its search chose."""

    chosen: dict[str, Any]
    chosen_in_folds: dict[str, int]
    n_selected: dict[str, int]
    candidates: list[Candidate]


@dataclass(frozen=True, kw_only=True)
class SiteAccuracy(Accuracy):
    """The headline scores' figures within one site, and its `local` model if it has one."""

    local: LocalModel | None = None


@dataclass(frozen=True, kw_only=True)
class UnseenSites:
    """The AUC of models that never saw the site that they scored: over all sites, and at each."""

    auc: float
    auc_ci: Interval
    sites: dict[str, float]

    @property
    def headline(self) -> Figure:
        """The AUC."""
        return Figure(self.auc, self.auc_ci)


@dataclass(frozen=True, kw_only=True)
class PublishedScore:
    """The best balanced accuracy by the paper's order of steps, and the model that reached it."""

    balanced_accuracy: float
    selector: str
    classifier: str
    n_features: int


@dataclass(frozen=True, kw_only=True)
class PublishedTable(PublishedScore):
    """The paper's scores for one set of labels: of the global model, without selection, and at each site."""

    without_selection: PublishedScore
    sites: dict[str, PublishedScore]
    mean_site_balanced_accuracy: float


@dataclass(frozen=True, kw_only=True)
class Published(PublishedTable):
    """The paper's scores with the true labels, and with `shuffled` ones, on the `n` people at balanced sites."""

    n: int
    dropped_sites: list[str]
    shuffled: PublishedTable


@dataclass(frozen=True, kw_only=True)
class ExtremeDeviations:
    """How many features lie far above and below the controls' norm, on average over `n` people of one group."""

    n: int
    mean_above: float
    mean_below: float
    share_with_any: float


@dataclass(frozen=True, kw_only=True)
class SmriSummary(Summary):
    """The results of an smri analysis."""

    sites: Mapping[str, SiteAccuracy]
    freesurfer_versions: dict[str, int]
    # None in the summary of a release that had no deviations.
    extreme_deviations: dict[str, ExtremeDeviations] | None = None

    # After training.
    n_features: int | None = None
    ignored_columns: list[str] | None = None
    as_published: Published | None = None

    # After training a global model.
    chosen: dict[str, Any] | None = None
    chosen_in_folds: dict[str, int] | None = None
    n_selected: dict[str, int] | None = None
    candidates: list[Candidate] | None = None
    leave_one_site_out: UnseenSites | None = None

    @classmethod
    def of(cls, shared: Summary, local: Mapping[str, LocalModel], **own: Any) -> "SmriSummary":
        """The `shared` figures, with each site's `local` model and smri's `own` fields."""
        sites = {site: SiteAccuracy(**vars(part), local=local.get(site)) for site, part in shared.sites.items()}
        fields: dict[str, Any] = {**vars(shared), "sites": sites, **own}
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class UnseenSitesCorrelation:
    """The r of models that never saw the site that they scored."""

    r: float
    r_ci: Interval

    @property
    def headline(self) -> Figure:
        """The correlation."""
        return Figure(self.r, self.r_ci)


@dataclass(frozen=True, kw_only=True)
class SmriTargetSummary(TargetSummary):
    """The results of an smri analysis of a --target."""

    freesurfer_versions: dict[str, int]

    # After training.
    n_features: int | None = None
    ignored_columns: list[str] | None = None
    chosen: dict[str, Any] | None = None
    chosen_in_folds: dict[str, int] | None = None
    n_selected: dict[str, int] | None = None
    leave_one_site_out: UnseenSitesCorrelation | None = None


AnySmriSummary = SmriSummary | SmriTargetSummary
