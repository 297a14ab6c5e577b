"""The group report's pictures of a few moments: gaze, saliency and the areas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from bids_asd.eyetrack.measures.fixation_maps import N_CELLS
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.report import pictures
from bids_asd.eyetrack.stimulus.timeline import STILL_PIXELS
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.report.page import Gallery, Heading, Picture, Section
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
from bids_asd.runtime.arrays import Array

N_SHOWN = 4
SECONDS_AROUND_FRAME = 0.3


@dataclass(frozen=True)
class Moment:
    """One `frame` of a `stimulus` to show, with its `title`, and its `picture` in BGR at a size for print.

    `degrees` is the picture's usual width and height. `pixels` is (pixels, features) of its frame group, if it has one.
    """

    stimulus: str
    frame: int
    title: str
    picture: Array
    degrees: Array
    pixels: Array | None


def choose_moments(results: GroupResults[Any], viewing: Viewing, has_stimuli: bool) -> list[Moment]:
    """Choose a few evenly spread sample frames, of those that the attention models saw if there are any."""
    gaze = viewing.gaze
    stimuli = {one.name: one for one in viewing.attending.features.stimuli} if viewing.attending else {}
    frames = [(name, frame) for name, timeline in gaze.shown.timelines.items() for frame in timeline.sample_frames]
    groups = {name: stimulus.group_of_frame() for name, stimulus in stimuli.items()}
    grouped = [(name, frame) for name, frame in frames if name in groups and groups[name][frame] >= 0]
    frames = grouped or frames

    moments = []
    for index in np.unique(np.linspace(0, len(frames) - 1, N_SHOWN).round().astype(int)):
        name, frame = frames[index]
        timeline = gaze.shown.timelines[name]
        trials = gaze.points.trials
        degrees = np.median(trials.degrees[trials.stimulus == list(gaze.shown.timelines).index(name)], axis=0)
        if has_stimuli:
            picture = pictures.backdrop(timeline, frame, STILL_PIXELS, results.settings.work)
        else:
            picture = pictures.blank(degrees[0] / degrees[1], STILL_PIXELS)
        title = name + (f" at {timeline.edges[frame]:.1f} s" if timeline.n_frames > 1 else "")
        pixels = stimuli[name].whole(groups[name][frame]) if grouped else None
        moments.append(Moment(name, frame, title, picture, degrees, pixels))
    return moments


def shown_and_saved(results: GroupResults[Any], name: str, image: Array, caption: str) -> Picture:
    """Save an image whole as a figure, and return a small copy for the page."""
    results.save_figure(f"{name}.png", pictures.encode(image, "png"))
    return Picture(pictures.for_page(image), "image/jpeg", caption)


def gaze_and_saliency(results: GroupResults[Any], viewing: Viewing, moments: Sequence[Moment]) -> Section:
    """Where each group looked at each moment, and where its attention model expects gaze."""
    groups = results.summary.groups
    is_case = results.predictions["is_case"].to_numpy(float)
    blocks: list[Any] = []
    for number, moment in enumerate(moments, 1):
        shown = []
        if densities := _gaze_densities(viewing.gaze, is_case, moment):
            shown += _compared(results, f"moment{number}", "gaze", moment.picture, densities)
        if viewing.attending and moment.pixels is not None:
            saliency = [N_CELLS * softmax(model(moment.pixels)).reshape(GRID) for model in viewing.attending.pair]
            shown += _compared(results, f"moment{number}", "saliency", moment.picture, saliency)
        if shown:
            blocks += [Heading(moment.title), Gallery(shown, 3)]
    if not blocks:
        return Section("Gaze", [f"Gaze is drawn only for groups of {MIN_DESCRIBED} or more viewers."])
    below = ", and below it where that group's attention model expects gaze" if viewing.attending else ""
    lead = (
        f"For a few moments: where each group looked{below}. Both groups have one scale. In the differences, orange is "
        f"more {groups['case']} and blue more {groups['control']}, scaled to the largest difference, however small "
        "that is. The figures folder has each picture at a size for print."
    )
    return Section("Gaze and saliency" if viewing.attending else "Gaze", [lead, *blocks])


def _gaze_densities(gaze: PeopleGaze, is_case: Array, moment: Moment) -> list[Array]:
    """The cases' and the controls' gaze around a moment, or nothing if either group has too few viewers to show."""
    points = gaze.points
    timeline = gaze.shown.timelines[moment.stimulus]
    is_shown = points.is_on_picture & (points.stimulus == list(gaze.shown.timelines).index(moment.stimulus))
    if timeline.n_frames > 1:
        is_shown &= np.abs(points.played - timeline.edges[moment.frame]) <= SECONDS_AROUND_FRAME
    densities = []
    for code in (1, 0):
        rows = np.flatnonzero(is_shown & (is_case[gaze.person] == code))
        person, seconds = gaze.person[rows], points.seconds[rows]
        if len(np.unique(person)) < MIN_DESCRIBED:
            return []
        equal_people = seconds / np.bincount(person, seconds + 1e-9)[person]
        densities.append(pictures.density(points.position[rows], equal_people, moment.degrees))
    return densities


def _compared(results: GroupResults[Any], name: str, kind: str, picture: Array, maps: list[Array]) -> list[Picture]:
    """The cases' map, the controls' map and their difference, each over the picture."""
    case, control = maps
    peak = max(1.0, *(float(np.percentile(one, 99.9)) for one in maps))
    images = {
        "case": pictures.heat(picture, case, peak),
        "control": pictures.heat(picture, control, peak),
        "difference": pictures.difference(picture, case, control),
    }
    labels = results.summary.groups
    return [
        shown_and_saved(results, f"{name}-{kind}-{part}", image, f"{kind.capitalize()}: {labels.get(part, part)}")
        for part, image in images.items()
    ]
