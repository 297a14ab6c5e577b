"""The command line of `bids-asd import-gaze`."""

import argparse
import dataclasses
import re
from collections.abc import Callable
from typing import Any

from bids_asd.cli.arguments import Number, Parser, path
from bids_asd.eyetrack.settings import COLUMN_ROLES, GAZE_ORIGINS, ImportSettings


def _new_label(prefix: str) -> Callable[[str], str]:
    """An argparse type for a label that goes into file names, and may be given with its `prefix`."""

    def label(text: str) -> str:
        if not re.fullmatch(r"[0-9A-Za-z]{1,60}", text.removeprefix(prefix)):
            raise argparse.ArgumentTypeError(
                f"{text!r} goes into BIDS file names, so it may have only letters and digits"
            )
        return text.removeprefix(prefix)

    return label


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None
    return text


def _file_pattern(text: str) -> str:
    groups = set(re.compile(_pattern(text)).groupindex)
    if not groups or groups - {"participant", "session", "stimulus"}:
        raise argparse.ArgumentTypeError("it needs groups such as (?P<participant>...), for session or stimulus too")
    return text


def _role_and_name(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    role = role.strip().lower().replace("-", "_")
    if role not in COLUMN_ROLES or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=NAME with a role among {', '.join(COLUMN_ROLES)}")
    return role, name.strip()


def add_import_arguments(parser: Parser) -> None:
    """Give a parser the arguments of import-gaze."""
    parser.defaults = {field.name: field.default for field in dataclasses.fields(ImportSettings)}
    parser.add_argument("source", type=path, metavar="SOURCE", help="An export, or a folder of them. It is only read.")
    parser.add_argument("bids_dir", type=path, metavar="BIDS_DIR", help="The dataset to make, or to add to.")

    add = parser.section("People")
    add(
        "--participant-label",
        "Whose the exports are, if they are one person's.",
        type=_new_label("sub-"),
        metavar="LABEL",
    )
    add("--session-label", "The session of all the exports.", type=_new_label("ses-"), metavar="LABEL")
    add("--task", "The task's name.", type=_new_label("task-"), metavar="LABEL")
    add(
        "--file-pattern",
        "Finds the participant, session or stimulus in each file's path, by groups with those names.",
        type=_file_pattern,
        metavar="REGEX",
    )
    add(
        "--key-file",
        "Where to keep the key from names to numbers. Default: BIDS_DIR-key.tsv.",
        type=path,
        metavar="FILE",
    )

    add = parser.section("Stimuli")
    add("--stimuli-dir", "Where the stimuli are. Default: among the exports.", type=path, metavar="DIR")
    add(
        "--stimulus-start",
        "Finds the messages that start a stimulus. Its first group, if any, is the stimulus's name.",
        type=_pattern,
        metavar="REGEX",
    )
    add("--stimulus-end", "Finds the messages that end one.", type=_pattern, metavar="REGEX")
    add(
        "--trial-duration",
        "The seconds for which each stimulus was shown.",
        type=Number(float, 0.01, 10_800),
        metavar="S",
    )

    add = parser.section("Screen")
    add(
        "--screen-resolution",
        "Width and height, in pixels.",
        type=Number(int, 16, 100_000),
        nargs=2,
        metavar=("W", "H"),
    )
    add("--screen-size", "Width and height, in metres.", type=Number(float, 0.02, 9), nargs=2, metavar=("W", "H"))
    add("--screen-distance", "From the eyes, in metres.", type=Number(float, 0.05, 9), metavar="D")

    add = parser.section("Tables")
    add(
        "--columns",
        f"The column for each role: {', '.join(COLUMN_ROLES)}. With a duration or an end, each row is a fixation.",
        type=_role_and_name,
        nargs="+",
        metavar="ROLE=NAME",
    )
    add(
        "--coordinates",
        "Whether gaze is on the screen, or in each stimulus's own pixels.",
        choices=("screen", "stimulus"),
        type=str.lower,
    )
    add(
        "--gaze-origin",
        "Where gaze counts from, and from the centre which way y grows.",
        choices=GAZE_ORIGINS,
        type=str.lower,
    )
    add(
        "--time-unit", "The unit of the times, if it is not clear from them.", choices=("s", "ms", "us"), type=str.lower
    )
    add("--n-cpus", "Processors to use. Default: all.", type=Number(int, 1, 4096), metavar="N")


def import_settings(given: dict[str, Any]) -> ImportSettings:
    """The settings for the parsed arguments. Of a pair that is given twice, the last counts."""
    pairs = {name: tuple(given[name][-2:]) for name in ("screen_resolution", "screen_size") if name in given}
    values: dict[str, Any] = given | pairs | {"columns": tuple(given.get("columns", ()))}
    return ImportSettings(**values)
