"""The eyetrack parts of the group report."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bids_asd import __version__
from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.measures.source import Study
from bids_asd.eyetrack.model.gaze_features import Viewing
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.report import pictures
from bids_asd.eyetrack.stimulus.scenes import TRANSITION_FRAMES
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.report import charts
from bids_asd.report.group import MIN_DESCRIBED, GroupReport
from bids_asd.report.page import Gallery, Heading, Picture, Section, Table, counted, interval, percent
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.settings import PIXEL_FEATURES

N_SHOWN = 4
_LEARNERS = {
    "ann": "a neural network of ten sigmoid units",
    "svm": "an SVM with an approximate Gaussian kernel",
    "forest": "a random forest",
}
_SELECTIONS = {
    "none": "",
    "genetic": " on up to 15 features chosen by a genetic algorithm",
    "relief": " on up to 15 features chosen by ReliefF",
}
_PAPER = (
    "Oliveira et al. (2021). Computer-aided autism diagnosis based on visual attention models using eye tracking. "
    "Scientific Reports 11:10131. doi:10.1038/s41598-021-89023-8"
)


def describe_model(model: EyetrackModel) -> dict[str, str]:
    new = (
        f"AUC {model.new_rule[1]:.2f} on held-out scenes"
        if model.new_rule
        else "Uncalibrated: there was a single scene"
    )
    return {
        "Model": f"For each group, {_LEARNERS[model.pair[0].learner]}",
        "Input": f"Gaze on a video or images, with the pixel features {', '.join(model.features)}",
        "On a new stimulus": new,
        "Limits": (
            "Another tracker, screen, age range or kind of stimulus can shift the scores, and with them the threshold."
        ),
    }


def _frame_of(pixels: Array) -> Array:
    return np.ascontiguousarray(pixels[:, [PIXEL_FEATURES.index(name) for name in ("blue", "green", "red")]]).reshape(
        *GRID, 3
    )


def _shown_groups(viewing: Viewing) -> list[int]:
    """The middles of a few scenes, or moments spread over the only ones."""
    scenes = viewing.scene_of_group
    parts = [np.flatnonzero(scenes == scene) for scene in np.unique(scenes)]
    if len(parts) < N_SHOWN:
        parts = np.array_split(np.arange(len(scenes)), min(N_SHOWN, len(scenes)))
    chosen = np.unique(np.linspace(0, len(parts) - 1, N_SHOWN).round().astype(int))
    return [int(parts[index][len(parts[index]) // 2]) for index in chosen]


def _when(viewing: Viewing, group: int) -> str:
    stimulus, number = viewing.locate(group)
    time = stimulus.timeline.edges[stimulus.spans[number, 0]]
    return stimulus.name + (f" at {time:.1f} s" if stimulus.timeline.n_frames > 1 else "")


def _maps(report: GroupReport, viewing: Viewing, model: EyetrackModel) -> Section:
    names, points = list(model.groups.values()), viewing.points
    diagnosis = report.predictions["is_case"].to_numpy(float)
    is_a_group = min((diagnosis == 1).sum(), (diagnosis == 0).sum()) >= MIN_DESCRIBED
    blocks: list[Any] = [
        "For a few moments: where each group looked, and below it where that group's model expects gaze. Yellow is "
        f"most, on one scale for both groups. In the differences, orange is more {names[0]} and blue more {names[1]}, "
        "scaled to the largest difference, however small that is."
    ]
    for index, group in enumerate(_shown_groups(viewing), 1):
        stimulus, number = viewing.locate(group)
        pixels, rows = stimulus.whole(number), np.flatnonzero(points.group == group)
        frame, own = _frame_of(pixels), diagnosis[viewing.person_of_run[points.run[rows]]]
        kinds = {"saliency": [softmax(one(pixels)).reshape(GRID) for one in model.pair]}
        if is_a_group and (own == 1).any() and (own == 0).any():
            chosen = (rows[own == code] for code in (1, 0))
            kinds = {
                "gaze": [pictures.density(points.row[i], points.col[i], points.seconds[i]) for i in chosen],
                **kinds,
            }
        shown = []
        for kind, maps in kinds.items():
            peak = max(np.percentile(one, 99.9) for one in maps)
            images = [*(pictures.heat(frame, one, peak) for one in maps), pictures.difference(frame, *maps)]
            for part, label, image in zip(
                ("case", "control", "difference"), (*names, "difference"), images, strict=True
            ):
                report.save_figure(f"moment{index}-{kind}-{part}.png", pictures.encode(image, "png"))
                shown.append(Picture(pictures.encode(image), "image/jpeg", f"{kind.capitalize()}: {label}"))
        blocks += [Heading(_when(viewing, group)), Gallery(shown, 3)]
    return Section("Gaze and saliency", blocks)


def _stimuli(report: GroupReport, study: Study, viewing: Viewing, features: list[str]) -> Section:
    rows = []
    for stimulus in viewing.stimuli:
        timeline, scenes = stimulus.timeline, stimulus.scenes.of_frame
        cuts = ", ".join(f"{time:.1f}" for time in timeline.edges[timeline.cuts][:30]) or "none"
        picture = "{2} x {3} at ({0}, {1})".format(*timeline.picture)
        rows.append((stimulus.name, timeline.n_frames, picture, len(set(scenes) - {-1}), stimulus.n_groups, cuts))
    header = ["Stimulus", "Frames", "Picture inside the border", "Scenes", "Frame groups", "Detected cuts (s)"]
    blocks: list[Any] = [Table(header, rows, "The stimuli" if len(rows) > 12 else "")]
    if study.without_layout():
        blocks.append(
            "No JSON file gives every stimulus's biological and geometric parts, so the three layout "
            "features were left out."
        )
    groups, has_faces = _shown_groups(viewing), "face" in study.detector_weights
    whole = [viewing.locate(group)[0].whole(viewing.locate(group)[1]) for group in groups]
    if has_faces:
        faces = (pixels[:, PIXEL_FEATURES.index("face")].reshape(GRID) > 127 for pixels in whole)
        images = (pictures.with_outline(_frame_of(pixels), mask) for pixels, mask in zip(whole, faces, strict=True))
        shown = [
            report.figure(f"moment{index}-faces.png", pictures.encode(image, "png"), _when(viewing, group))
            for index, (group, image) in enumerate(zip(groups, images, strict=True), 1)
        ]
        blocks += [Heading("Detected faces"), Gallery(shown, 4)]
    sheet = []
    for name in features:
        plane = whole[0][:, PIXEL_FEATURES.index(name)].reshape(GRID)
        stretched = (plane * (255 / max(int(plane.max()), 1))).astype(np.uint8)
        report.save_figure(f"feature-{name}.png", pictures.encode(stretched, "png"))
        sheet.append(Picture(pictures.encode(stretched), "image/jpeg", name))
    blocks += [
        Heading(f"The pixel features of {_when(viewing, groups[0])}, each scaled to its own peak"),
        Gallery(sheet, 6),
    ]
    return Section("Stimuli and features", blocks)


def _data_loss(report: GroupReport, study: Study) -> Section:
    people, groups = study.roster.considered, report.summary["groups"]
    codes = (
        people.reindex(columns=["is_case"])["is_case"]
        .map({1: groups["case"], 0: groups["control"]})
        .astype("str")
        .fillna("unknown")
    )
    shares = pd.Series({person: 100 * tracked_share(runs) for person, runs in study.runs.items()})
    by_group = {str(name): own.to_numpy() for name, own in shares.groupby(codes) if len(own) >= MIN_DESCRIBED}
    rows = [
        (groups[role], loss["n"], loss["n_excluded"], percent(loss["median_tracked"]))
        for role, loss in report.summary["data_loss"].items()
        if loss["n"] >= MIN_DESCRIBED
    ]
    blocks: list[Any] = [Table(["Group", "People", "Left out", "Median time tracked"], rows)] if rows else []
    if by_group:
        chart = charts.strips(by_group, "Stimulus time tracked (%)", 100 * study.settings.min_valid)
        caption = (
            "People left of the dashed line were left out. The result holds only for people who can be tracked this "
            "well."
        )
        blocks.append(report.figure("data_loss.svg", chart, caption))
    return Section("Data loss", blocks or ["There are too few people to describe. Each person's report has theirs."])


def _reliance(report: GroupReport, table: pd.DataFrame, selects: bool) -> Section:
    groups = report.summary["groups"]
    ordered = table.iloc[np.argsort(-(table["case_reliance"] + table["control_reliance"]).to_numpy(), kind="stable")]
    case, control, areas = (ordered[name].to_numpy() for name in ("case_reliance", "control_reliance", "auc"))
    caption = (
        "Features that resemble each other share their credit. On the right, bars to the right of 0.5 are features "
        f"that are higher where {groups['case']} participants looked; these are not corrected for multiple comparisons."
    )
    blocks: list[Any] = [
        report.figure("reliance.svg", charts.reliance(list(ordered["feature"]), case, control, areas, groups), caption)
    ]
    if selects:
        rows = [
            [
                row["feature"],
                *(
                    f"{'yes' if row[f'{role}_selected'] else 'no'} ({row[f'{role}_frequency']:.0%} of folds)"
                    for role in groups
                ),
            ]
            for row in table.to_dict("records")
        ]
        blocks.append(Table(["Feature", *(f"Chosen for {name}" for name in groups.values())], rows))
    return Section("What the models rely on", blocks)


def _as_published(summary: dict[str, Any]) -> Section:
    true = summary["as_published"]
    rows = [
        (
            name,
            f"{one['auc']:.2f} (SD {one['auc_sd']:.2f})",
            percent(one["sensitivity"]),
            percent(one["specificity"]),
            f"{one['threshold']} of {true['n_frames']}",
            one["most_distinct_votes_in_a_fold"],
        )
        for name, one in (("As published", true), ("Labels shuffled", true["shuffled"]))
    ]
    nested = (
        interval(summary["auc"], summary["auc_ci"]),
        percent(summary["sensitivity"]),
        percent(summary["specificity"]),
    )
    text = (
        "The paper's procedure votes by counting the pixels where a binary saliency map matches a person's binary "
        "fixation map. A person fixates few pixels, so the smaller saliency map tends to win whatever they looked at, "
        "and the vote counts hardly vary. Its threshold is taken on the test folds, which flatters "
        "sensitivity and specificity."
    )
    header = ["", "AUC", "Sensitivity", "Specificity", "Votes needed", "Distinct vote counts in a fold"]
    return Section("As published", [text, Table(header, [*rows, ("Likelihood, nested", *nested, None, None)])])


def write_training(
    report: GroupReport, study: Study, viewing: Viewing, model: EyetrackModel, features: pd.DataFrame
) -> None:
    summary, settings = report.summary, study.settings
    sections = [
        *([_as_published(summary)] if "as_published" in summary else []),
        _maps(report, viewing, model),
        _reliance(report, features, settings.feature_selection != "none"),
        _stimuli(report, study, viewing, summary["features"]),
        _data_loss(report, study),
    ]
    detectors = {"face": "faces found by YuNet", "people": "people found by MediaPipe's selfie segmenter"}
    found = " and ".join(detectors[name] for name in study.detector_weights)
    methods = (
        f"With bids-asd-eyetrack {__version__}, following Oliveira et al. (2021), gaze was averaged over the eyes and "
        f"mapped onto a {GRID[0]} x {GRID[1]} grid; people tracked for under {settings.min_valid:.0%} of the stimulus "
        f"time were left out. Without the {TRANSITION_FRAMES} frames on each side of a cut, "
        f"the frames of {counted(summary['n_scenes'], 'scene')} were merged by optical flow into "
        f"{summary['n_frame_groups']} frame groups. Each pixel had "
        f"{len(summary['features'])} features{', among them ' + found if found else ''}. For each group, "
        f"{_LEARNERS[settings.learner]} was trained{_SELECTIONS[settings.feature_selection]} to tell fixated from "
        "random pixels. A person's mean log-likelihoods under the two models were combined by a ridge logistic rule, "
        "which was fitted in the inner folds along with Youden's threshold."
    )
    if "held_out_scenes" in summary:
        methods += " The analysis was repeated with whole scenes held out of training."
    report.write(sections, methods, [_PAPER])


def write_application(report: GroupReport, study: Study, viewing: Viewing | None, model: EyetrackModel) -> None:
    sections = [_maps(report, viewing, model), _stimuli(report, study, viewing, model.features)] if viewing else []
    methods = (
        "Attention models trained with bids-asd-eyetrack, following Oliveira et al. (2021), were applied to new people."
    )
    report.write([*sections, _data_loss(report, study)], methods, [_PAPER])
