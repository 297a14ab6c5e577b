"""One person's smri report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.report.cortex import CortexMap, definitions
from bids_asd.report.page import Page, Section, Table, describe_prediction
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.freesurfer.anatomy import MEASURES, UNITS


class ParticipantPages:
    """With `people`, each scan's quality is judged against its site."""

    def __init__(self, brains: Brains, people: pd.DataFrame | None = None) -> None:
        self._details = brains.details.to_dict("index")
        self._outliers = set() if people is None else set(people.index[brains.quality(people)["outlier"] == 1])
        self._row = {person: row for row, person in enumerate(brains.values.index)}
        self._has_bounds = bool(brains.spread)
        self._measures = {}
        for measure in MEASURES:
            if own := [feature for feature in brains.features if feature.measure == measure and feature.is_cortical]:
                # Half-way between a region's two bounds is its median.
                regions = pd.MultiIndex.from_tuples([feature[:2] for feature in own])
                values = (
                    brains.values[[feature.name for feature in own]].T.set_axis(regions).groupby(level=[0, 1]).mean()
                )
                self._measures[measure] = list(values.index), values.to_numpy().T

    def write(
        self,
        path: Path,
        person: str,
        prediction: dict[str, Any] | None = None,
        lime: Mapping[tuple[str, str], float] | None = None,
    ) -> None:
        sections = [self._maps(person), self._quality(person)]
        if prediction and lime:
            sections.insert(0, _personal_map(prediction, lime))
        headline, lead = describe_prediction(prediction) if prediction else ("", [])
        subtitle = f"bids-asd-smri participant report on {self._details[person]['stem']}"
        Page(person, subtitle, headline, lead, sections, definitions()).write(path)

    def _maps(self, person: str) -> Section:
        maps = []
        for measure, (regions, table) in self._measures.items():
            if not np.isnan(values := table[self._row[person]]).all():
                kind = "Median vertex" if self._has_bounds else "Total" if measure in ("area", "volume") else "Mean"
                by_region, caption = (
                    dict(zip(regions, values.tolist(), strict=True)),
                    f"{kind} {measure} of each region.",
                )
                maps.append(CortexMap(by_region, np.nanmin(values), np.nanmax(values), caption, UNITS[measure]))
        return Section("Measures", ["Unadjusted, and drawn on a standard brain. Grey has no value.", *maps])

    def _quality(self, person: str) -> Section:
        details = self._details[person]
        euler = (
            "Not available" if np.isnan(details["euler"]) else f"{details['euler']:.0f} (2 is flawless; lower is worse)"
        )
        rows = [("Euler number, mean of the hemispheres", euler), ("FreeSurfer version", details["version"])]
        warning = (
            "This scan's Euler number is far below those of its site. Inspect it." if person in self._outliers else ""
        )
        return Section("Scan quality", [Table([], rows), warning])


def _personal_map(prediction: dict[str, Any], lime: Mapping[tuple[str, str], float]) -> Section:
    used = sorted(
        ((weight, region) for region, weight in lime.items() if weight == weight), key=lambda pair: -abs(pair[0])
    )
    groups, reach = prediction["groups"], abs(used[0][0]) or 1.0
    caption = (
        f"LIME weights under {prediction['explained_by']}, which never saw this person. Orange pulls towards "
        f"{groups['case']} and blue towards {groups['control']}; grey is not in the model."
    )
    rows = [
        (" ".join(region), f"{weight:+.3f}", groups["case" if weight > 0 else "control"]) for weight, region in used[:6]
    ]
    table = Table(["Strongest regions", "Weight", "Towards"], rows)
    return Section(
        "Personal map", ["This describes the model, not a pathology.", CortexMap(lime, -reach, reach, caption), table]
    )
