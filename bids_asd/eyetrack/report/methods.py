"""eyetrack's methods paragraph and model card, written from what was fitted."""

from collections.abc import Iterable, Sequence

import numpy as np

from bids_asd import __version__
from bids_asd.eyetrack.gaze.angles import USUAL_SCREEN_DEGREES
from bids_asd.eyetrack.measures.traces import MIN_TRIAL_SECONDS, MIN_TRIAL_SHARE, Apparatus, Trace
from bids_asd.eyetrack.model.regression import GazeRegression
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.stimulus.scenes import TRANSITION_FRAMES
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.eyetrack.viewers.density import KERNEL_DEGREES
from bids_asd.eyetrack.viewers.moments import MOMENT_SECONDS
from bids_asd.eyetrack.viewers.time_courses import TimeCourses
from bids_asd.runtime.wording import counted, joined

# Each work, under the words that cite it.
_REFERENCES = {
    "Oliveira et al.": (
        "Oliveira et al. (2021). Computer-aided autism diagnosis based on visual attention models using eye tracking. "
        "Scientific Reports 11:10131. doi:10.1038/s41598-021-89023-8"
    ),
    "Hessels et al.": (
        "Hessels et al. (2017). Noise-robust fixation detection in eye movement data: identification by two-means "
        "clustering (I2MC). Behavior Research Methods 49:1802-1823. doi:10.3758/s13428-016-0822-1"
    ),
    "Maris and Oostenveld": (
        "Maris and Oostenveld (2007). Nonparametric statistical testing of EEG- and MEG-data. Journal of Neuroscience "
        "Methods 164:177-190. doi:10.1016/j.jneumeth.2007.03.024"
    ),
}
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
_LIMITS = "Another tracker, screen, age range or kind of stimulus can shift the scores."
_DETECTORS = {"faces": "faces were found by YuNet", "people": "people were found by MediaPipe's selfie segmenter"}
_FIXATIONS = {"I2MC": "detected by I2MC (Hessels et al., 2017)", "tracker": "the tracker's own"}


def describe_model(model: EyetrackModel) -> dict[str, str]:
    """eyetrack's own lines of the model card."""
    parts = ["each group's gaze densities"]
    source = "Gaze on the training stimuli, which are known by their stim_file or trial_type and need not be at hand"
    on_new = "It cannot be scored"
    if model.pair:
        parts.insert(0, f"{_LEARNERS[model.pair[0].learner]} for each group")
        source = f"Gaze on a video or images, with the pixel features {', '.join(model.features)}"
        on_new = "Uncalibrated: no scene could be held out"
    if model.new_rule:
        on_new = f"AUC {model.new_rule.auc:.2f} on held-out scenes"
    if model.reference.area_names:
        parts.append(f"the time on {joined(model.reference.area_names)}")
    return {
        "Model": f"Combines {'; '.join(parts)}",
        "Input": source,
        "Calibration offsets": "Removed, on the training stimuli" if model.recalibrates else "Kept",
        "On a new stimulus": on_new,
        "Limits": _LIMITS,
    }


def describe_regression(model: GazeRegression) -> dict[str, str]:
    """eyetrack's own lines of the card of a model of a target."""
    return {
        "Model": f"A ridge regression on {joined(model.rule.names)}",
        "Input": "Gaze on the training stimuli" + ("" if model.has_stimuli else ", which need not be at hand"),
        "Calibration offsets": "Removed, on the training stimuli" if model.recalibrates else "Kept",
        "On a new stimulus": "Uncalibrated" if model.has_stimuli else "It cannot be scored",
        "Limits": _LIMITS,
    }


def regression_methods(
    settings: EyetrackSettings, traces: Sequence[Trace], viewing: Viewing, names: Sequence[str]
) -> tuple[str, list[str]]:
    """The methods paragraph of a run on a target, which was predicted from the measures with these `names`."""
    regression = (
        f"The target was predicted from {joined(names)} by a ridge regression within sites, with a fixed penalty. Its "
        "scores were rescaled on inner folds, and added to the training people's mean."
    )
    return _paragraph(settings, traces, viewing, TimeCourses({}, {}), [_offsets(viewing), regression])


def _offsets(viewing: Viewing) -> str:
    estimated = "Each recording's constant offset was estimated by mean shift against other training people's gaze"
    return estimated + (" and removed." if viewing.is_recalibrated else ", and kept.")


def training_methods(
    settings: EyetrackSettings,
    traces: Sequence[Trace],
    viewing: Viewing,
    courses: TimeCourses,
    summary: EyetrackSummary,
) -> tuple[str, list[str]]:
    """The methods paragraph of a training run on these `traces`, and the works that it cites."""
    scoring = [_offsets(viewing), _attention_models(settings, viewing, summary), _score(viewing, summary)]
    return _paragraph(settings, traces, viewing, courses, scoring)


def application_methods(
    settings: EyetrackSettings, traces: Sequence[Trace], viewing: Viewing, courses: TimeCourses
) -> tuple[str, list[str]]:
    """The methods paragraph of a run with --model on these `traces`, and the works that it cites."""
    following = ", with attention models that follow Oliveira et al. (2021)" if viewing.attending else ""
    scoring = [f"People were scored by a model that had been trained on others{following}."]
    if viewing.is_recalibrated and not np.isnan(viewing.offsets).all():
        scoring.append("On its training stimuli, each recording's constant offset from their gaze was first removed.")
    return _paragraph(settings, traces, viewing, courses, scoring)


def _paragraph(
    settings: EyetrackSettings, traces: Sequence[Trace], viewing: Viewing, courses: TimeCourses, scoring: list[str]
) -> tuple[str, list[str]]:
    sentences = [
        _apparatus([trace.apparatus for trace in traces]),
        _preparation(settings),
        _measures(traces, viewing),
        *scoring,
    ]
    if any(courses.of(stimulus) for stimulus in courses.bins):
        sentences.append(
            f"Time courses were compared in bins of {MOMENT_SECONDS} s by a cluster-mass permutation test (Maris and "
            "Oostenveld, 2007)."
        )
    text = " ".join(filter(None, sentences))
    return text, [reference for cited, reference in _REFERENCES.items() if cited in text]


def _alternatives(values: Iterable[str]) -> str:
    """The distinct values as a phrase, or nothing if there are none."""
    distinct = list(dict.fromkeys(filter(None, values)))
    return joined(distinct, "or") if distinct else ""


def _range(values: Iterable[float]) -> str:
    """Whole numbers as "60" or "55 to 70"."""
    ordered = sorted(map(round, values))
    return " to ".join(map(str, dict.fromkeys([ordered[0], ordered[-1]])))


def _apparatus(setups: Sequence[Apparatus]) -> str:
    """The sentences on the tracker, its rate, the screen and its distance, as far as the sidecars give them."""
    tracker = _alternatives(one.tracker for one in setups) or "a tracker that the sidecars do not name"
    text = f"Gaze was recorded with {tracker}"
    if rates := [one.rate for one in setups if one.rate]:
        text += f" at {_range(rates)} Hz"
    if len(rates) < len(setups):
        text += " and exported as fixations"
    resolution = _alternatives("{:.0f} x {:.0f}".format(*one.resolution) for one in setups if one.resolution)
    if not resolution:
        return f"{text}, in the stimuli's own pixels. The widest was taken to span {USUAL_SCREEN_DEGREES:.0f} degrees."
    text += f", on a screen of {resolution} pixels"
    if size := _alternatives(f"{100 * one.size[0]:.0f} x {100 * one.size[1]:.0f}" for one in setups if one.size):
        text += f" and {size} cm"
    if distances := [100 * one.distance for one in setups if one.distance]:
        text += f", at a distance of {_range(distances)} cm"
    if not all(one.has_degrees for one in setups):
        text += f". Where its size or distance was not given, it was taken to span {USUAL_SCREEN_DEGREES:.0f} degrees"
    return text + "."


def _preparation(settings: EyetrackSettings) -> str:
    placing = "mapped onto the stimuli"
    if settings.no_stimuli:
        placing = "compared by its place on the screen and the time since each onset, without the stimuli"
    return (
        f"With bids-asd-eyetrack {__version__}, it was averaged over the eyes and {placing}. A trial was left out if "
        f"its tracked gaze was under both {MIN_TRIAL_SECONDS:g} s and {MIN_TRIAL_SHARE:.0%} of its length, and a "
        f"person if they were tracked for under {settings.min_valid:.0%} of the stimulus time."
    )


def _measures(traces: Sequence[Trace], viewing: Viewing) -> str:
    """The sentences on where the areas and the fixations came from."""
    areas = viewing.gaze.shown.areas.values()
    detected = {name for own in areas for name in own.names if name not in own.drawn}
    clauses = [clause for name, clause in _DETECTORS.items() if name in detected]
    if drawn := sorted({name for own in areas for name in own.drawn}):
        clauses.append(f"the researchers drew {joined(drawn)}")
    sentences = [f"Among the areas of interest, {joined(clauses)}."] if clauses else []
    sources = {trace.fixation_source for trace in traces}
    if fixations := _alternatives(words for source, words in _FIXATIONS.items() if source in sources):
        sentences.append(f"Fixations were {fixations}.")
    return " ".join(sentences)


def _attention_models(settings: EyetrackSettings, viewing: Viewing, summary: EyetrackSummary) -> str:
    if not viewing.attending:
        return ""
    assert summary.features
    stimuli = viewing.attending.features.stimuli
    videos = [one for one in stimuli if one.timeline.n_frames > 1]
    n_stills = len(stimuli) - len(videos)
    sentences = [
        f"Following Oliveira et al. (2021), each stimulus was resized to a grid of {GRID[0]} x {GRID[1]}, with "
        f"{len(summary.features)} features for each pixel."
    ]
    if videos:
        sentences.append(
            f"Without the {TRANSITION_FRAMES} frames on each side of any cut, the frames of "
            f"{counted(len(videos), 'video')} were merged by optical flow into "
            f"{counted(sum(one.n_groups for one in videos), 'frame group')}."
        )
    if n_stills:
        sentences.append(
            f"Gaze on {counted(n_stills, 'still image')} was pooled over the time for which each was shown."
        )
    sentences.append(
        f"For each group, {_LEARNERS[settings.learner]} was trained{_SELECTIONS[settings.feature_selection]} to tell "
        "fixated from random pixels."
    )
    return " ".join(sentences)


def _score(viewing: Viewing, summary: EyetrackSummary) -> str:
    n_frames = [timeline.n_frames for timeline in viewing.gaze.shown.timelines.values()]
    when = [f"each {MOMENT_SECONDS} s of a stimulus"] * (max(n_frames) > 1) + ["each still image"] * (
        min(n_frames) == 1
    )
    under = "each group's attention model and density" if viewing.attending else "each group's density"
    areas = f", and their time on {joined(summary.scored_areas)}," if summary.scored_areas else ""
    text = (
        f"For {joined(when)}, each group's gaze gave a Gaussian kernel density ({KERNEL_DEGREES} degrees), always "
        f"without the person being scored. A person's mean log-likelihoods under {under}{areas} were added up as "
        "standard scores, with weights strongly shrunk towards equal ones, and made a probability by a logistic rule."
    )
    if summary.held_out_scenes:
        text += " The analysis was repeated with whole scenes held out of training, without densities or offsets."
    return text
