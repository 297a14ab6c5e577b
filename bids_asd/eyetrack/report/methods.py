"""eyetrack's methods paragraph and model card, written from what was fitted."""

from bids_asd import __version__
from bids_asd.eyetrack.measures.source import GazeData
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.stimulus.scenes import TRANSITION_FRAMES
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.runtime.wording import counted

PAPER = (
    "Oliveira et al. (2021). Computer-aided autism diagnosis based on visual attention models using eye tracking. "
    "Scientific Reports 11:10131. doi:10.1038/s41598-021-89023-8"
)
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
_DETECTORS = {"face": "faces found by YuNet", "people": "people found by MediaPipe's selfie segmenter"}


def describe_model(model: EyetrackModel) -> dict[str, str]:
    """eyetrack's own lines of the model card."""
    on_new = "Uncalibrated: there was a single scene"
    if model.new_rule:
        on_new = f"AUC {model.new_rule.auc:.2f} on held-out scenes"
    return {
        "Model": f"For each group, {_LEARNERS[model.pair[0].learner]}",
        "Input": f"Gaze on a video or images, with the pixel features {', '.join(model.features)}",
        "On a new stimulus": on_new,
        "Limits": (
            "Another tracker, screen, age range or kind of stimulus can shift the scores, and with them the threshold."
        ),
    }


def training_methods(data: GazeData, summary: EyetrackSummary) -> str:
    """The methods paragraph of a training run."""
    assert summary.n_scenes and summary.features
    settings = data.settings
    detected = " and ".join(_DETECTORS[name] for name in data.detector_weights)
    methods = (
        f"With bids-asd-eyetrack {__version__}, following Oliveira et al. (2021), gaze was averaged over the eyes and "
        f"mapped onto a {GRID[0]} x {GRID[1]} grid; people tracked for under {settings.min_valid:.0%} of the stimulus "
        f"time were left out. Without the {TRANSITION_FRAMES} frames on each side of a cut, the frames of "
        f"{counted(summary.n_scenes, 'scene')} were merged by optical flow into {summary.n_frame_groups} frame groups. "
        f"Each pixel had {len(summary.features)} features{', among them ' + detected if detected else ''}. For each "
        f"group, {_LEARNERS[settings.learner]} was trained{_SELECTIONS[settings.feature_selection]} to tell fixated "
        "from random pixels. A person's mean log-likelihoods under the two models were combined by a ridge logistic "
        "rule, which was fitted in the inner folds along with Youden's threshold."
    )
    if summary.held_out_scenes:
        methods += " The analysis was repeated with whole scenes held out of training."
    return methods
