"""The group report's pictures of a few moments: gaze, saliency, faces and the pixel features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.eyetrack.model.likelihood import Pair
from bids_asd.eyetrack.report import pictures
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.prepared import Stimulus
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.report.page import Gallery, Heading, Picture, Section, Table
from bids_asd.report.results import MIN_DESCRIBED, GroupResults
from bids_asd.runtime.arrays import Array

N_SHOWN = 4


class Moment:
    """One frame `group` to show, with its `title`, its `pixels` as (pixels, features), and its `frame` in BGR."""

    def __init__(self, gaze: GazeFeatures, group: int) -> None:
        stimulus, number = gaze.locate(group)
        time = stimulus.timeline.edges[stimulus.spans[number, 0]]
        self.group = group
        self.title = stimulus.name + (f" at {time:.1f} s" if stimulus.timeline.n_frames > 1 else "")
        self.pixels = stimulus.whole(number)
        self.frame = np.dstack([self.plane(name) for name in ("blue", "green", "red")])

    def plane(self, feature: str) -> Array:
        """One pixel feature on the grid, from 0 to 255."""
        return self.pixels[:, PIXEL_FEATURES.index(feature)].reshape(GRID)


def choose_moments(gaze: GazeFeatures) -> list[Moment]:
    """Choose the frame groups to show: the middles of a few scenes, or evenly spread ones if scenes are too few."""
    scenes = gaze.scene_of_group
    parts = [np.flatnonzero(scenes == scene) for scene in np.unique(scenes)]
    if len(parts) < N_SHOWN:
        parts = np.array_split(np.arange(len(scenes)), min(N_SHOWN, len(scenes)))
    chosen = np.unique(np.linspace(0, len(parts) - 1, N_SHOWN).round().astype(int))
    middles = [part[len(part) // 2] for part in parts]
    return [Moment(gaze, int(middles[index])) for index in chosen]


def gaze_and_saliency(results: GroupResults[Any], gaze: GazeFeatures, pair: Pair, moments: Sequence[Moment]) -> Section:
    """Where each group looked at each moment, and where its model expects gaze."""
    groups = results.summary.groups
    blocks: list[Any] = [
        "For a few moments: where each group looked, and below it where that group's model expects gaze. Yellow is "
        f"most, on one scale for both groups. In the differences, orange is more {groups['case']} and blue more "
        f"{groups['control']}, scaled to the largest difference, however small that is."
    ]
    is_case = results.predictions["is_case"].to_numpy(float)
    for number, moment in enumerate(moments, 1):
        shown = []
        if densities := _gaze_densities(gaze, is_case, moment.group):
            shown += _compared(results, f"moment{number}", "gaze", moment.frame, densities)
        saliency = [softmax(model(moment.pixels)).reshape(GRID) for model in pair]
        shown += _compared(results, f"moment{number}", "saliency", moment.frame, saliency)
        blocks += [Heading(moment.title), Gallery(shown, 3)]
    return Section("Gaze and saliency", blocks)


def _gaze_densities(gaze: GazeFeatures, is_case: Array, group: int) -> list[Array]:
    """The cases' and the controls' gaze on one frame group, or nothing if either group is too small to show."""
    points = gaze.points
    rows = np.flatnonzero(points.group == group)
    densities = []
    for code in (1, 0):
        own = rows[is_case[gaze.person[rows]] == code]
        if (is_case == code).sum() < MIN_DESCRIBED or not len(own):
            return []
        densities.append(pictures.density(points.row[own], points.col[own], points.seconds[own]))
    return densities


def _compared(results: GroupResults[Any], name: str, kind: str, frame: Array, maps: list[Array]) -> list[Picture]:
    """The cases' map, the controls' map and their difference, each over the frame."""
    case, control = maps
    peak = max(np.percentile(one, 99.9) for one in maps)
    images = {
        "case": pictures.heat(frame, case, peak),
        "control": pictures.heat(frame, control, peak),
        "difference": pictures.difference(frame, case, control),
    }
    shown = []
    for part, image in images.items():
        results.save_figure(f"{name}-{kind}-{part}.png", pictures.encode(image, "png"))
        label = results.summary.groups.get(part, part)
        shown.append(Picture(pictures.encode(image), "image/jpeg", f"{kind.capitalize()}: {label}"))
    return shown


def stimuli_and_features(
    results: GroupResults[Any], gaze: GazeFeatures, moments: Sequence[Moment], features: Sequence[str], has_faces: bool
) -> Section:
    """What was found in each stimulus, and pictures by which to check the faces and these pixel `features`."""
    header = ["Stimulus", "Frames", "Picture inside the border", "Scenes", "Frame groups", "Detected cuts (s)"]
    rows = [_stimulus_row(stimulus) for stimulus in gaze.stimuli]
    blocks: list[Any] = [Table(header, rows, "The stimuli" if len(rows) > 12 else "")]
    if any(stimulus.scenes.boxes is None for stimulus in gaze.stimuli):
        blocks.append(
            "No JSON file gives every stimulus's biological and geometric parts, so the three layout features were "
            "left out."
        )
    if has_faces:
        outlined = []
        for number, moment in enumerate(moments, 1):
            image = pictures.with_outline(moment.frame, moment.plane("face") > 127)
            outlined.append(results.figure(f"moment{number}-faces.png", pictures.encode(image, "png"), moment.title))
        blocks += [Heading("Detected faces"), Gallery(outlined, 4)]
    sheet = []
    for name in features:
        plane = moments[0].plane(name)
        stretched = (plane * (255 / max(int(plane.max()), 1))).astype(np.uint8)
        results.save_figure(f"feature-{name}.png", pictures.encode(stretched, "png"))
        sheet.append(Picture(pictures.encode(stretched), "image/jpeg", name))
    blocks += [Heading(f"The pixel features of {moments[0].title}, each scaled to its own peak"), Gallery(sheet, 6)]
    return Section("Stimuli and features", blocks)


def _stimulus_row(stimulus: Stimulus) -> tuple[Any, ...]:
    timeline = stimulus.timeline
    left, top, width, height = timeline.picture
    n_scenes = len(set(stimulus.scenes.of_frame) - {-1})
    cuts = ", ".join(f"{time:.1f}" for time in timeline.edges[timeline.cuts][:30]) or "none"
    return stimulus.name, timeline.n_frames, f"{width} x {height} at ({left}, {top})", n_scenes, stimulus.n_groups, cuts
