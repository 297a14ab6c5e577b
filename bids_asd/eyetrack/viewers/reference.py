"""What the training people's gaze says about each moment, and how someone's gaze compares with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bids_asd.eyetrack.measures.shown import Shown
from bids_asd.eyetrack.viewers.density import MIN_VIEWERS, Densities
from bids_asd.eyetrack.viewers.moments import moment_means, views_of
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.arrays import Array
from bids_asd.storage.fingerprints import fingerprint

# Arrays over one stimulus's moments, under its digest.
ByStimulus = Mapping[str, Array]


class Comparison(NamedTuple):
    """How everybody's gaze compares with the training people's.

    `case` and `control` are the groups' densities. `levels` is (moments, 2 + areas): the training people's mean log
    density under each of those, and their share of gaze in each area. `evidence` is as `_evidence` gives it.
    """

    case: Densities
    control: Densities
    levels: Array
    evidence: Array


def compare(gaze: PeopleGaze, is_case: Array, weights: Array, parts: Array, area_names: Sequence[str]) -> Comparison:
    """Compare everybody with the people who have `weights`, each of whom is left out of their own densities.

    `is_case` and `weights` are (people,). `parts` is as in `Crowd.without_own_part`.
    """
    under_case, case = gaze.among_others(weights * is_case, parts)
    under_control, control = gaze.among_others(weights * ~is_case, parts)
    densities = np.column_stack([under_case, under_control])
    in_areas = gaze.points.in_areas(gaze.shown.areas, area_names)
    levels = np.hstack([usual_levels(gaze, densities, weights), usual_levels(gaze, in_areas, weights)])
    return Comparison(case, control, levels, _evidence(gaze, densities, in_areas, levels))


def how_typical(gaze: PeopleGaze, parts: Array) -> tuple[Array, Array]:
    """The log density of each point under the other viewers' gaze, and its `usual_levels` as (moments, 1)."""
    equal = np.ones(gaze.n_people)
    typicality, _ = gaze.among_others(equal, parts)
    return typicality, usual_levels(gaze, typicality[:, None], equal)


def usual_levels(gaze: PeopleGaze, values: Array, weights: Array) -> Array:
    """Average (points, columns) of `values` over the people with `weights`, into (moments, columns).

    Points off the picture or with a NaN do not count. A moment with under `MIN_VIEWERS` viewers gets NaN.
    """
    n_moments = len(gaze.moments)
    is_counted = (weights > 0).take(gaze.person) & gaze.points.is_on_picture
    for column in values.T:
        is_counted &= ~np.isnan(column)
    rows = np.flatnonzero(is_counted)
    person, moment = gaze.person.take(rows), gaze.moment.take(rows)
    seconds = weights.take(person) * gaze.points.seconds.take(rows)
    levels = moment_means(moment, values.take(rows, axis=0), seconds, n_moments)
    _, moment_of_view = views_of(person, moment, n_moments)
    levels[np.bincount(moment_of_view, minlength=n_moments) < MIN_VIEWERS] = np.nan
    return levels


def _evidence(gaze: PeopleGaze, densities: Array, in_areas: Array, levels: Array) -> Array:
    """Reduce the points' values to (people, 2 + areas).

    The columns are how much someone prefers the cases' density, how far they stray from the controls', and their time
    in each area. Each moment's usual level is taken off first, or a score would tell which moments were seen.
    """
    case, control, *areas = (np.hstack([densities, in_areas]) - levels.take(gaze.moment, axis=0)).T
    return gaze.person_means(np.column_stack([case - control, -control, *areas]))


def area_keys(shown: Shown, area_names: Sequence[str]) -> dict[str, str]:
    """For each stimulus, a digest of its content and of how these areas are defined on it."""
    return {
        name: fingerprint(timeline.digest, [shown.areas[name].digest(area) for area in area_names])
        for name, timeline in shown.timelines.items()
    }


@dataclass(frozen=True)
class Reference:
    """What a saved model keeps of the training people's gaze: smoothed group maps and means, and nobody's points.

    `everybody`, `case` and `control` are the maps of `Densities`. `typical` is (moments, 1): the mean log density of a
    viewer under `everybody`. `levels` are as in `Comparison`, for the areas with these `area_names`, which had the
    definitions in `area_keys`. `detectors` found those that were not drawn.
    """

    everybody: ByStimulus
    case: ByStimulus
    control: ByStimulus
    typical: ByStimulus
    levels: ByStimulus
    area_names: list[str]
    area_keys: list[str]
    detectors: list[str]

    @classmethod
    def of(
        cls,
        gaze: PeopleGaze,
        everybody: Densities,
        typical: Array,
        groups: Comparison | None,
        area_names: Sequence[str],
    ) -> "Reference":
        """Keep what was learned from all the training people's `gaze`. Without `groups`, `levels` are `typical`."""
        split = gaze.moments.split
        detected = {name for own in gaze.shown.areas.values() for name in own.names if name not in own.drawn}
        return cls(
            everybody=split(everybody.maps.astype(np.float16)),
            case=split(groups.case.maps.astype(np.float16)) if groups else {},
            control=split(groups.control.maps.astype(np.float16)) if groups else {},
            typical=split(typical),
            levels=split(groups.levels if groups else typical),
            area_names=list(area_names),
            area_keys=sorted(set(area_keys(gaze.shown, area_names).values())),
            detectors=sorted({"people" if name == "people" else "face" for name in detected.intersection(area_names)}),
        )

    def evidence(self, gaze: PeopleGaze) -> Array:
        """Compare new people with the training people, as (people, 2 + areas). Other stimuli do not count."""
        groups = (gaze.stored_densities(maps) for maps in (self.case, self.control))
        densities = np.column_stack([group.log_density(gaze.moment, gaze.points.position) for group in groups])
        unknown = np.full((len(gaze.moments), 2 + len(self.area_names)), np.nan, dtype=np.float32)
        in_areas = gaze.points.in_areas(gaze.shown.areas, self.area_names)
        return _evidence(gaze, densities, in_areas, gaze.moments.join(self.levels, unknown))

    def with_other_areas(self, shown: Shown) -> list[str]:
        """The training stimuli among those `shown` whose areas are not defined as they were in training."""
        keys = area_keys(shown, self.area_names)
        known = [name for name, timeline in shown.timelines.items() if timeline.digest in self.levels]
        return [name for name in known if keys[name] not in self.area_keys]
