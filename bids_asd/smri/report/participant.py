"""One person's smri report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.report.cortex import CortexMap, can_draw, definitions
from bids_asd.report.page import Page, Section, Table, describe_prediction
from bids_asd.runtime.arrays import Array
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.features.quality import scan_quality
from bids_asd.smri.freesurfer.anatomy import MEASURES, UNITS, Feature, Region
from bids_asd.smri.model.deviations import EXTREME

_Z_REACH = 4
_MOST_LISTED = 10


@dataclass(frozen=True)
class PersonalResults:
    """What an analysis found of one person: the `lime` weight of each region, and any `z` of the `features`."""

    lime: Mapping[Region, float]
    features: Sequence[Feature]
    z: Array | None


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
    parcellation: str
    has_bounds: bool
    measures: dict[str, tuple[list[Region], Array]]

    def write(self, path: Path, prediction: dict[str, Any] | None = None, found: PersonalResults | None = None) -> None:
        """Write the report, with any `prediction` from a `PredictionWriter`, and what else was `found`."""
        sections = [self._measures(), self._quality()] if self.measures else [self._quality()]
        if prediction and found:
            deviations = [] if found.z is None else [self._deviations(found.features, found.z)]
            sections = [self._personal_map(prediction, found.lime), *deviations, *sections]
        headline, lead = describe_prediction(prediction) if prediction else ("", [])
        subtitle = f"bids-asd-smri participant report on {self.stem}"
        Page(self.person, subtitle, headline, lead, sections, definitions(self.parcellation)).write(path)

    @property
    def _is_drawn(self) -> bool:
        return bool(self.measures) and can_draw(self.parcellation)

    def _personal_map(self, prediction: dict[str, Any], lime: Mapping[Region, float]) -> Section:
        if "groups" in prediction:
            up, down, total = prediction["groups"]["case"], prediction["groups"]["control"], "the score less a half"
        else:
            up, down, total = "higher", "lower", "the score less the mean that it starts from"
        used = [region for region, weight in lime.items() if not np.isnan(weight)]
        strongest = sorted(used, key=lambda region: -abs(lime[region]))[:_MOST_LISTED]
        blocks: list[Any] = [
            f"LIME weights under {prediction['explained_by']}, which gave the score. They sum to {total}. This "
            "describes the model, not a pathology."
        ]
        if self._is_drawn:
            reach = abs(lime[strongest[0]]) or 1.0
            caption = f"Orange pulls towards {up} and blue towards {down}; grey is not in the model."
            blocks.append(CortexMap(self.parcellation, lime, -reach, reach, caption))
        rows = [(" ".join(region), f"{lime[region]:+.3f}", up if lime[region] > 0 else down) for region in strongest]
        return Section("Personal map", [*blocks, Table(["Strongest regions", "Weight", "Towards"], rows)])

    def _deviations(self, features: Sequence[Feature], z_scores: Array) -> Section:
        title = "Against the controls"
        known = [(feature, z) for feature, z in zip(features, z_scores.tolist(), strict=True) if not math.isnan(z)]
        if not known:
            return Section(title, ["There are no norms for this person's site, sex or age."])
        known.sort(key=lambda pair: abs(pair[1]))
        extreme = [(feature, z) for feature, z in reversed(known) if abs(z) > EXTREME]
        blocks: list[Any] = [
            f"z-scores against other controls of this age, sex and site. {len(extreme)} of {len(known)} lie beyond "
            f"\N{PLUS-MINUS SIGN}{EXTREME}, as about {len(known) / 100:.0f} of anybody's would. They are no diagnosis."
        ]
        for measure in self.measures if self._is_drawn else ():
            # Of a region's two bounds, the further comes last and so stands.
            values = {feature[:2]: z for feature, z in known if feature.measure == measure and feature.is_cortical}
            marked = [region for region, z in values.items() if abs(z) > EXTREME]
            which = ", by the further of its two bounds" if self.has_bounds else ""
            caption = f"{measure.capitalize()} of each region{which}. Extreme ones have a heavy outline."
            blocks.append(CortexMap(self.parcellation, values, -_Z_REACH, _Z_REACH, caption, "z", marked))
        rows = [(feature.name, f"{z:+.1f}") for feature, z in extreme[:_MOST_LISTED]]
        return Section(title, [*blocks, Table(["Most extreme", "z"], rows) if rows else ""])

    def _measures(self) -> Section:
        blocks: list[Any] = ["Unadjusted, and drawn on a standard brain. Grey has no value." if self._is_drawn else ""]
        for measure, (regions, values) in self.measures.items():
            if np.isnan(values).all():
                continue
            statistic = "Median vertex" if self.has_bounds else Feature("", "", measure).statistic
            caption = f"{statistic} {measure} of each region."
            by_region = dict(zip(regions, values.tolist(), strict=True))
            if self._is_drawn:
                low, high = np.nanmin(values), np.nanmax(values)
                blocks.append(CortexMap(self.parcellation, by_region, low, high, caption, UNITS[measure]))
            else:
                rows = [(" ".join(region), value) for region, value in by_region.items()]
                blocks.append(Table(["Region", f"Unadjusted ({UNITS[measure]})"], rows, caption))
        return Section("Measures", blocks)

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
        pages[person] = BrainPage(person, *scan, person in outliers, matrix.parcellation, bool(matrix.spread), measures)
    return pages


def _by_region(matrix: FeatureMatrix, features: list[Feature]) -> tuple[list[Region], Array]:
    """The regions of one measure's features, and (people, regions). Half-way between two bounds is the median."""
    regions = pd.MultiIndex.from_tuples([(feature.hemisphere, feature.region) for feature in features])
    values = matrix.values[[feature.name for feature in features]].T.set_axis(regions)
    means = values.groupby(level=[0, 1]).mean()
    return list(means.index), means.to_numpy().T
