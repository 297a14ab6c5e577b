"""A cohort's features, one row a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from bids_asd.dataset.roster import Exclusion
from bids_asd.runtime.errors import listing
from bids_asd.smri.freesurfer.anatomy import Feature

EULER, HEAD_SIZE = "euler", "intracranial_volume"
# The measures of a whole person, which are no features.
WHOLE_PERSON = {
    HEAD_SIZE: "Estimated total intracranial volume (mm^3)",
    EULER: "Mean Euler number of the hemispheres before topology correction; lower is worse",
}
# The names of each, without case or punctuation, in a table or in a flag.
WHOLE_PERSON_NAMES = {
    **dict.fromkeys(("intracranialvolume", "intracranialvol", "estimatedtotalintracranialvol"), HEAD_SIZE),
    **dict.fromkeys(("icv", "etiv", "tiv", "headsize", "smrivolscsintracranialv"), HEAD_SIZE),
    **dict.fromkeys(("euler", "eulernumber"), EULER),
}


@dataclass(frozen=True)
class FeatureMatrix:
    """Everybody's unadjusted features, whether they came from reconstructions or from tables.

    `values` has a column for each of the `features`, in `anatomy.UNITS`. `details` has the columns `stem`,
    `cortex_volume`, `version`, and those of `WHOLE_PERSON`. Both are indexed by participant_id.

    `spread` is what was taken from and added to the median to make the bounds, "IQR" or "P80-P20". It is empty for
    regional totals and means. `other_sessions` has rows like `values` for scans that are not analysed, by which a
    person can be recognised.
    """

    values: pd.DataFrame
    details: pd.DataFrame
    features: list[Feature]
    parcellation: str
    spread: str
    ignored_columns: list[str] = field(default_factory=list)
    other_sessions: pd.DataFrame | None = None

    def only(self, features: list[Feature]) -> "FeatureMatrix":
        """The same matrix with only these of its features."""
        return replace(self, values=self.values[[feature.name for feature in features]], features=features)

    def has_sessions(self, people: Sequence[str]) -> bool:
        """Whether the analysed scan of any of these people belongs to a session."""
        return any("_ses-" in stem for stem in self.details.loc[people, "stem"])

    def scans(self, people: Sequence[str], features: Sequence[Feature]) -> pd.DataFrame:
        """These features in each scan of `people` that has them all, analysed or not, indexed by participant_id."""
        scans = pd.concat([self.values, self.other_sessions])[[feature.name for feature in features]].dropna()
        return scans[scans.index.isin(people)]

    def incomplete(self, people: Sequence[str], features: Sequence[Feature]) -> dict[str, Exclusion]:
        """Those of `people` who lack one of these features."""
        gaps = self.values.loc[people, [feature.name for feature in features]].isna()
        return {
            str(person): Exclusion("missing features", f"missing features: {listing(row.index[row], 3)}")
            for person, row in gaps[gaps.any(axis="columns")].iterrows()
        }

    def contents(self) -> tuple[object, ...]:
        """All that an analysis takes from the matrix, in a form that can be fingerprinted."""
        tables = self.values.to_numpy(float), self.details.to_json(double_precision=15)
        return *tables, self.features, self.parcellation, self.spread, self.ignored_columns
