"""One person's smri report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.report.cortex import CortexMap, definitions
from bids_asd.report.page import Page, Section, Table, describe_prediction
from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.features.quality import scan_quality
from bids_asd.smri.freesurfer.anatomy import MEASURES, UNITS, Feature

# A hemisphere and a region.
Region = tuple[str, str]


@dataclass(frozen=True)
class BrainPage:
    """What one person's report shows of their scan, which `stem` names.

    `measures` has, for each measure, its regions and their values. They are vertex medians if it `has_bounds`.
    """

    person: str
    stem: str
    euler: float
    version: str | None
    is_outlier: bool
    has_bounds: bool
    measures: dict[str, tuple[list[Region], Array]]

    def write(
        self, path: Path, prediction: dict[str, Any] | None = None, lime: Mapping[Region, float] | None = None
    ) -> None:
        """Write the report, with any `prediction` from a `PredictionWriter`, and its `lime` weights."""
        sections = [self._maps(), self._quality()]
        if prediction and lime:
            sections.insert(0, _personal_map(prediction, lime))
        headline, lead = describe_prediction(prediction) if prediction else ("", [])
        subtitle = f"bids-asd-smri participant report on {self.stem}"
        Page(self.person, subtitle, headline, lead, sections, definitions()).write(path)

    def _maps(self) -> Section:
        maps = []
        for measure, (regions, values) in self.measures.items():
            if np.isnan(values).all():
                continue
            regional = "Total" if measure in ("area", "volume") else "Mean"
            statistic = "Median vertex" if self.has_bounds else regional
            caption = f"{statistic} {measure} of each region."
            by_region = dict(zip(regions, values.tolist(), strict=True))
            maps.append(CortexMap(by_region, np.nanmin(values), np.nanmax(values), caption, UNITS[measure]))
        return Section("Measures", ["Unadjusted, and drawn on a standard brain. Grey has no value.", *maps])

    def _quality(self) -> Section:
        euler = "Not available" if np.isnan(self.euler) else f"{self.euler:.0f} (2 is flawless; lower is worse)"
        rows = [("Euler number, mean of the hemispheres", euler), ("FreeSurfer version", self.version)]
        warning = "This scan's Euler number is far below those of its site. Inspect it." if self.is_outlier else ""
        return Section("Scan quality", [Table([], rows), warning])


def brain_pages(matrix: FeatureMatrix, people: pd.DataFrame | None = None) -> dict[str, BrainPage]:
    """The page of everybody in the matrix. With rows of the roster, their scans are judged against their sites."""
    outliers = set() if people is None else set(people.index[scan_quality(matrix, people)["outlier"] == 1])
    by_measure = {}
    for measure in MEASURES:
        if own := [feature for feature in matrix.features if feature.measure == measure and feature.is_cortical]:
            by_measure[measure] = _by_region(matrix, own)
    pages = {}
    for row, (person, details) in enumerate(matrix.details.to_dict("index").items()):
        measures = {measure: (regions, values[row]) for measure, (regions, values) in by_measure.items()}
        scan = details["stem"], details["euler"], details["version"]
        pages[person] = BrainPage(person, *scan, person in outliers, bool(matrix.spread), measures)
    return pages


def _by_region(matrix: FeatureMatrix, features: list[Feature]) -> tuple[list[Region], Array]:
    """The regions of one measure's features, and (people, regions). Half-way between two bounds is the median."""
    regions = pd.MultiIndex.from_tuples([(feature.hemisphere, feature.region) for feature in features])
    values = matrix.values[[feature.name for feature in features]].T.set_axis(regions)
    means = values.groupby(level=[0, 1]).mean()
    return list(means.index), means.to_numpy().T


def _personal_map(prediction: dict[str, Any], lime: Mapping[Region, float]) -> Section:
    groups = prediction["groups"]
    used = [region for region, weight in lime.items() if not np.isnan(weight)]
    strongest = sorted(used, key=lambda region: -abs(lime[region]))[:6]
    reach = abs(lime[strongest[0]]) or 1.0
    caption = (
        f"LIME weights under {prediction['explained_by']}, which never saw this person. Orange pulls towards "
        f"{groups['case']} and blue towards {groups['control']}; grey is not in the model."
    )
    rows = [
        (" ".join(region), f"{lime[region]:+.3f}", groups["case" if lime[region] > 0 else "control"])
        for region in strongest
    ]
    cortex = CortexMap(lime, -reach, reach, caption)
    table = Table(["Strongest regions", "Weight", "Towards"], rows)
    return Section("Personal map", ["This describes the model, not a pathology.", cortex, table])
