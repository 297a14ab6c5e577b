"""The two apps' command lines. The usage page and the Boutiques descriptors are generated from these."""

import argparse
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

from bids_asd import __version__
from bids_asd.cli.arguments import Number, Parser, path, written_path
from bids_asd.eyetrack.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.runtime.conditions import Condition
from bids_asd.runtime.settings import Settings
from bids_asd.smri.settings import CLASSIFIERS, CPUS_PER_JOB, SCHEDULERS, SELECTORS, SmriSettings

LEVELS = ("participant", "group")
_ONLY_FOR_GROUPS = ("as_published", "selectors", "classifiers", "learner", "feature_selection")
APPS: dict[str, type[Settings]] = {"smri": SmriSettings, "eyetrack": EyetrackSettings}
DESCRIPTIONS = {
    "smri": "Runs FreeSurfer, turns each brain into 544 features, and builds neuro-atlases and classifiers with RFECV.",
    "eyetrack": "Measures gaze on video, and classifies a person by which group's attention model and gaze theirs "
    "follows.",
}


def _label(prefix: str) -> Callable[[str], str]:
    """An argparse type for a BIDS label, which may be given with its `prefix` or as its folder's name."""
    return lambda text: text.strip().rstrip("/").removeprefix(prefix)


def _analysis_label(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z]{1,40}", text):
        raise argparse.ArgumentTypeError(f"{text!r} goes into BIDS file names, so it may have only letters and digits")
    return text


def _condition(text: str) -> str:
    try:
        return str(Condition.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parcellation(text: str) -> str:
    if not re.search("[0-9A-Za-z]", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a parcellation")
    return text


def build_parser(app: str) -> Parser:
    """The parser of an app, "smri" or "eyetrack"."""
    parser = Parser(
        APPS[app].app,
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description=f"{DESCRIPTIONS[app]} A research tool, not a diagnostic device.",
        epilog="Every flag is also accepted with underscores.",
    )
    parser.defaults = {field.name: field.default for field in dataclasses.fields(APPS[app])}
    parser.add_argument("bids_dir", type=path, metavar="BIDS_DIR", help="The root of a BIDS dataset.")
    parser.add_argument("output_dir", type=written_path, metavar="OUTPUT_DIR", help="Where the results go.")
    parser.add_argument(
        "analysis_level", choices=LEVELS, help="group also does any cheap participant work that is missing."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    _add_shared(parser)
    {"smri": _add_smri, "eyetrack": _add_eyetrack}[app](parser)
    return parser


def _add_shared(parser: Parser) -> None:
    add = parser.section("Selection")
    add(
        "--participant-label",
        "Only these people, with or without sub-.",
        nargs="+",
        type=_label("sub-"),
        metavar="LABEL",
    )
    add(
        "--session-label", "Only these sessions, with or without ses-.", nargs="+", type=_label("ses-"), metavar="LABEL"
    )
    add("--bids-filter-file", "A JSON file of pybids filters, under t1w or eyetrack.", type=path, metavar="FILE")
    add(
        "--exclude-file",
        "People to leave out of an analysis: a table of participant_id and reason.",
        type=path,
        metavar="FILE",
    )
    add(
        "--where",
        "Analyse only people who meet all of these, such as sex=M 'age<18'.",
        nargs="+",
        type=_condition,
        metavar="CONDITION",
    )

    add = parser.section("Who is who")
    add("--participants-file", "A table to use in place of participants.tsv.", type=path, metavar="FILE")
    add("--id-column", "Its column of identifiers.", metavar="COLUMN")
    add("--group-column", "Its column of diagnoses.", metavar="COLUMN")
    for role, what in (("site", "sites"), ("age", "ages"), ("sex", "sexes"), ("family", "families")):
        add(f"--{role}-column", f"Its column of {what}, or none to ignore them.", metavar="COLUMN")
    add("--case", "The diagnoses that count as cases.", nargs="+", metavar="VALUE")
    add("--control", "The diagnoses that count as controls.", nargs="+", metavar="VALUE")

    add = parser.section("Evaluation")
    add("--target", "Predict this number, such as a symptom score, in place of the diagnosis.", metavar="COLUMN")
    add(
        "--confounds",
        "Hold these equal too in the adjusted figure, beside data quality. They never change the model.",
        nargs="+",
        metavar="COLUMN",
    )
    add("--folds", "Outer folds.", type=Number(int, 2, 100), metavar="N")
    add("--repeats", "Repetitions of the cross-validation.", type=Number(int, 1, 100), metavar="N")
    add(
        "--permutations",
        "Reruns with the diagnosis or target permuted, for a p-value.",
        type=Number(int, 0, 100_000),
        metavar="N",
    )
    add("--seed", "Seeds all that is random.", "--random-seed", type=Number(int, 0, 2**32 - 1), metavar="N")
    add(
        "--as-published", "Also run the paper's own procedure, with true and with shuffled labels.", action="store_true"
    )
    add("--analysis-label", "Keep this analysis beside others, in group-NAME.", type=_analysis_label, metavar="NAME")
    add("--model", "Apply a trained model (a group/model folder), and train nothing.", type=path, metavar="DIR")

    add = parser.section("Running")
    add(
        "--n-cpus",
        f"Processors to use. Default: all that this job may use, or {CPUS_PER_JOB} for each job sent to a scheduler.",
        "--nprocs",
        "--nthreads",
        type=Number(int, 1, 4096),
        metavar="N",
    )
    add("--work-dir", "Caches and finished folds. Default: OUTPUT_DIR/work.", "-w", type=written_path, metavar="DIR")
    add(
        "--skip-bids-validation",
        "Do not run the BIDS validator at the group level.",
        "--skip-bids-validator",
        action="store_true",
    )
    add("--dask-scheduler", "Run folds, sites and permutations on this Dask cluster.", metavar="ADDRESS")


def _add_smri(parser: Parser) -> None:
    add = parser.section("Reconstructions")
    add("--fs-subjects-dir", "A folder of FreeSurfer reconstructions. It is only read.", type=path, metavar="DIR")
    add(
        "--fs-license-file",
        "The FreeSurfer licence, needed only when recon-all must run.",
        "--license-file",
        "--fs-licence-file",
        type=path,
        metavar="FILE",
    )
    plugins = ("Linear", "MultiProc", *SCHEDULERS)
    add("--nipype-plugin", "How Nipype runs recon-all. Default: on this machine.", choices=plugins, metavar="NAME")
    add(
        "--nipype-plugin-args", "A JSON file of the plugin's arguments, such as sbatch_args.", type=path, metavar="FILE"
    )
    add(
        "--parcellation",
        "dk, dkt, destrieux, or the name of any annotation or statistics. Default: dk where it is there, else dkt.",
        type=_parcellation,
        metavar="NAME",
    )
    add(
        "--features",
        "The paper's bounds from the vertices, or regional totals and means. Default: bounds, given vertex files.",
        choices=("bounds", "regional"),
        type=str.lower,
    )
    add("--features-table", "Regional tables to use in place of reconstructions.", nargs="+", type=path, metavar="FILE")

    add = parser.section("Models")
    for flag, what, names in (
        ("--selectors", "RFECV's rankers", SELECTORS),
        ("--classifiers", "Classifiers", CLASSIFIERS),
    ):
        add(
            flag,
            f"{what}: all, or some of {' '.join(names)}.",
            nargs="+",
            choices=("all", *names),
            type=str.lower,
            metavar="NAME",
        )
    add(
        "--scope",
        "One model for everybody, one for each site, or both.",
        choices=("global", "site", "both"),
        type=str.lower,
    )
    add(
        "--subcortical",
        "Use the 37 aseg volumes, and leave out whoever lacks them. Default: use those that nearly everybody has.",
        action="store_true",
    )
    add("--no-subcortical", "Use the cortex alone.", action="store_true")
    add(
        "--growth-curve",
        "A table of age, sex and volume. Default: fitted on each training fold's controls.",
        type=path,
        metavar="FILE",
    )
    add("--covariates", "More columns to adjust for, such as intracranial_volume.", nargs="+", metavar="COLUMN")
    add(
        "--site-reference",
        "With --model: a list of 20 or more controls for each new site, to align it on.",
        type=path,
        metavar="FILE",
    )
    add("--same-sites", "With --model: sites with names such as 1 or site2 are the model's own.", action="store_true")
    add("--new-sites", "With --model: no site is one that the model saw, whatever its name.", action="store_true")


def _add_eyetrack(parser: Parser) -> None:
    add = parser.section("Gaze and stimuli")
    add("--task", "Only these tasks.", "--task-id", nargs="+", type=_label("task-"), metavar="LABEL")
    add("--stimuli-dir", "Where the stimuli are. Default: BIDS_DIR/stimuli.", type=path, metavar="DIR")
    add(
        "--no-stimuli",
        "The stimuli are not at hand. Gaze is compared on the screen, by the time since each onset.",
        action="store_true",
    )
    add(
        "--stimulus-placement",
        "Where events.tsv does not say: scaled to fit the screen, stretched over it, or centred at its own size.",
        choices=("fit", "stretch", "native"),
        type=str.lower,
    )
    add(
        "--long-events",
        "What a video did in an event that lasts longer than it: ended early, played slowly, or repeated.",
        choices=("ended", "slowed", "looped"),
        type=str.lower,
    )
    add("--gaze-y-axis", "Which way y grows, when ScreenOrigin is the centre.", choices=("up", "down"), type=str.lower)
    add(
        "--min-valid",
        "The share of a person's stimulus time that must be tracked.",
        type=Number(float, 0, 1),
        metavar="SHARE",
    )
    add("--no-recalibrate", "Keep each recording's constant offset.", action="store_true")
    add(
        "--skip-alignment-check",
        "Take the gaze as it is, even if it fits far better upside down or shifted in time.",
        action="store_true",
    )
    add(
        "--motion-threshold",
        "The mean optical flow, in grid pixels, that ends a frame group.",
        type=Number(float, 0, 1000),
        metavar="PIXELS",
    )

    add = parser.section("Models")
    add("--learner", "The kind of attention model.", choices=("ann", "svm", "forest"), type=str.lower)
    add(
        "--feature-selection",
        "How 15 features are chosen for each group.",
        choices=("none", "genetic", "relief"),
        type=str.lower,
    )
    add(
        "--skip-features",
        "Pixel features to do without, such as face and people.",
        nargs="+",
        choices=PIXEL_FEATURES,
        type=str.lower,
        metavar="NAME",
    )
    add(
        "--detector-dir",
        "The folder of detector weights. Default: BIDS_ASD_DETECTORS, else fetched on first use.",
        type=path,
        metavar="DIR",
    )


def add_compare_arguments(parser: Any) -> None:
    """Give a `Parser` the arguments of `bids-asd compare`."""
    parser.add_argument("analyses", type=path, nargs=2, metavar="DIR", help="An OUTPUT_DIR, or a group folder in one.")
    add = parser.section("Comparing")
    add("--output-dir", "Where comparison.html and comparison.json go. Default: here.", "-o", type=path, metavar="DIR")
    add("--shared-people", "Compare the people who are in both, if some are in only one.", action="store_true")


def parse(parser: Parser, arguments: Sequence[str] | None) -> dict[str, Any]:
    """The settings that an app's command line gives, by field name. A wrong one ends the process."""
    given = vars(parser.parse_args(arguments))
    for name, every in (("selectors", SELECTORS), ("classifiers", CLASSIFIERS)):
        if name in given:
            given[name] = [one for one in every if {one, "all"} & set(given[name])]
    _refuse_conflicts(parser, given)
    given["bids_dir"] = given["bids_dir"].resolve()
    return {name: tuple(dict.fromkeys(value)) if isinstance(value, list) else value for name, value in given.items()}


def _refuse_conflicts(parser: Parser, given: dict[str, Any]) -> None:
    """End the process if flags that are each valid do not go together."""
    for name in ("permutations", "as_published"):
        if "model" in given and given.get(name):
            parser.error(f"--{name.replace('_', '-')} trains models, so it cannot go with --model")
    if given.get("no_stimuli") and given.get("as_published"):
        parser.error("--as-published learns from the stimuli's pixels, so it cannot go with --no-stimuli")
    if "site_reference" in given and "model" not in given:
        parser.error("--site-reference aligns new sites for a trained model, so it needs --model")
    for name in ("same_sites", "new_sites"):
        if name in given and "model" not in given:
            parser.error(f"--{name.replace('_', '-')} compares sites with a trained model's, so it needs --model")
    for one, other in (("subcortical", "no_subcortical"), ("same_sites", "new_sites")):
        if one in given and other in given:
            parser.error(f"--{one} and --{other} contradict each other".replace("_", "-"))
    if "target" in given and "model" not in given:
        for name in _ONLY_FOR_GROUPS:
            if name in given:
                parser.error(f"--{name.replace('_', '-')} is for telling groups apart, so it cannot go with --target")
        if given.get("scope") == "site":
            parser.error("--target fits one model for everybody, so it cannot go with --scope site")
    cases = {value.casefold() for value in given.get("case", ())}
    controls = {value.casefold() for value in given.get("control", ())}
    if cases & controls:
        parser.error("--case and --control name the same value")
