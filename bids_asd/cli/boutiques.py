"""Boutiques descriptors, generated from the parsers."""

import argparse
import json
import sys
from typing import Any

from bids_asd import __version__
from bids_asd.cli.arguments import UNKNOWN_LEVEL, Number, path
from bids_asd.cli.parsers import APPS, DESCRIPTIONS, LEVELS, build_parser
from bids_asd.runtime import errors

# BEP027 fixes these identifiers.
_IDS = {"participant_label": "SubjectLabel", "session_label": "SessionLabel"}
_RESOURCES = {
    "smri": {"cpu-cores": 2, "ram": 10, "walltime-estimate": 23 * 3600},
    "eyetrack": {"cpu-cores": 2, "ram": 4, "walltime-estimate": 2 * 3600},
}
_MEANINGS = {error.exit_code: error.meaning for error in errors.ERRORS}
_MEANINGS[UNKNOWN_LEVEL] = "The analysis level is unknown"
EXIT_CODES = dict(sorted(_MEANINGS.items()))


def _input(identifier: str, name: str, description: str, kind: str, **more: Any) -> dict[str, Any]:
    """One entry of a descriptor's `inputs`. The names in `more` are written with hyphens for their underscores."""
    entry = {"id": identifier, "name": name, "description": description, "type": kind, "value-key": f"[{identifier}]"}
    return entry | {key.replace("_", "-"): value for key, value in more.items()}


def _kind(action: argparse.Action) -> str:
    """The Boutiques type of a flag's value."""
    if isinstance(action.type, Number):
        return "Number"
    if action.nargs == 0:
        return "Flag"
    return "File" if action.type is path else "String"


def _option(action: argparse.Action) -> dict[str, Any]:
    """The Boutiques input for one flag of a parser."""
    more: dict[str, Any] = {"optional": True, "command_line_flag": action.option_strings[0]}
    if isinstance(action.type, Number):
        more |= {"integer": action.type.kind is int, "minimum": action.type.low, "maximum": action.type.high}
    if action.nargs == "+":
        more["list"] = True
    if action.choices:
        more["value_choices"] = list(action.choices)
    name = action.dest.replace("_", " ").capitalize()
    identifier = _IDS.get(action.dest, name.title().replace(" ", ""))
    return _input(identifier, name, action.help or "", _kind(action), **more)


def _cbrain_modules(app: str) -> dict[str, Any]:
    """The settings by which CBRAIN checks and prepares the app's inputs, and names its output."""
    modules: dict[str, Any] = {
        "BoutiquesBidsSingleSubjectMaker": {
            "dataset_input_id": "InputDataset",
            "subjects_input_id": "SubjectLabel",
            "keep_sub_prefix": False,
        },
        "BoutiquesFileTypeVerifier": {"InputDataset": ["BidsSubject", "BidsDataset"]},
        "BoutiquesOutputFilenameRenamer": {"OutputDirectory": ["InputDataset", "OutputLocation"]},
    }
    if app == "smri":
        modules["BoutiquesFreesurferLicenseFinder"] = "FsLicenseFile"
        modules["BoutiquesFileTypeVerifier"]["FsLicenseFile"] = ["FreesurferLicense", "TextFile", "SingleFile"]
    else:
        # A dataset built around one subject's folder would lack the stimuli and the inherited sidecars.
        del modules["BoutiquesBidsSingleSubjectMaker"]
        modules["BoutiquesFileTypeVerifier"]["InputDataset"] = ["BidsDataset"]
    return modules


def descriptor(app: str) -> dict[str, Any]:
    """The Boutiques descriptor of an app, "smri" or "eyetrack", which tells a platform how to run it."""
    command = APPS[app].app
    sections = {title: [_option(action) for action in actions] for title, actions in build_parser(app).sections.items()}
    inputs = [
        _input("InputDataset", "BIDS dataset", "The root of a BIDS dataset.", "File"),
        _input("OutputLocation", "Output folder", "Where the results go.", "String"),
        _input("AnalysisLevel", "Analysis level", "participant or group.", "String", value_choices=list(LEVELS)),
        *(option for options in sections.values() for option in options),
        _input("Help", "Help", "Print the help and exit.", "Flag", optional=True, command_line_flag="--help"),
        _input(
            "ToolVersion",
            "Version",
            "Print the version and exit.",
            "Flag",
            optional=True,
            command_line_flag="--version",
        ),
    ]
    return {
        "name": command,
        "tool-version": __version__,
        "schema-version": "0.5",
        "description": f"{DESCRIPTIONS[app]} A research tool, not a diagnostic device.",
        "author": "The bids-asd developers",
        "command-line": " ".join([command, *(entry["value-key"] for entry in inputs)]),
        "container-image": {"type": "docker", "image": f"{command}:{__version__}"},
        "inputs": inputs,
        "groups": [
            {"id": title.lower().replace(" ", "_"), "name": title, "members": [option["id"] for option in options]}
            for title, options in sections.items()
        ],
        "output-files": [{"id": "OutputDirectory", "name": "BIDS derivative", "path-template": "[OutputLocation]"}],
        "suggested-resources": _RESOURCES[app],
        "error-codes": [{"code": code, "description": meaning} for code, meaning in EXIT_CODES.items()],
        "tags": {"domain": ["neuroinformatics", "autism", "mri" if app == "smri" else "eye-tracking"], "bids": True},
        "custom": {
            "BIDSAppSpecVersion": "draft",
            "cbrain:author": "The bids-asd developers",
            "cbrain:readonly-input-files": True,
            "cbrain:integrator_modules": _cbrain_modules(app),
        },
    }


def descriptor_text(app: str) -> str:
    """An app's descriptor as the JSON text that `--bids-exec-spec` prints."""
    return json.dumps(descriptor(app), indent=2) + "\n"


def add_descriptor_flag(parser: argparse.ArgumentParser, app: str) -> None:
    """Give an app's parser `--bids-exec-spec`, which prints its descriptor and exits."""

    class PrintDescriptor(argparse.Action):
        def __call__(self, *_: Any, **__: Any) -> None:
            sys.stdout.write(descriptor_text(app))
            parser.exit()

    options: dict[str, Any] = {"action": PrintDescriptor, "nargs": 0, "default": argparse.SUPPRESS}
    parser.add_argument(
        "--bids-exec-spec", "--bids_exec_spec", help="print the Boutiques descriptor and exit", **options
    )
