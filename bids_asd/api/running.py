"""Runs an app from Python.

The app runs as its command does, in a process of its own. The results are then the command's to the last digit, and the
caller's threads, signals, logging and environment stay as they are.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bids_asd.api.results import PathLike, Results, load_results
from bids_asd.cli.arguments import path
from bids_asd.cli.parsers import APPS, LEVELS
from bids_asd.runtime.errors import ERRORS, AppError, UsageError
from bids_asd.runtime.progress import CALLER_VARIABLE, log
from bids_asd.storage.analysis import Outputs

# Any other empty list is refused: one of participants, say, would otherwise select everybody.
_MAY_BE_EMPTY = ("confounds", "covariates", "skip_features", "where")
_SECONDS_TO_STOP = 30


def run(app: str, bids_dir: PathLike, output_dir: PathLike, analysis_level: str, **options: Any) -> Results | None:
    """Run an app on a dataset, as its command would.

    Parameters
    ----------
    app : {"smri", "eyetrack"}
    bids_dir : path
        The root of a BIDS dataset.
    output_dir : path
        Where the results go.
    analysis_level : {"participant", "group"}
    **options
        The command's flags, with underscores. A switch takes True, and a flag of several values takes a list.

    Returns
    -------
    Results or None
        The group analysis, or None at the participant level.

    Raises
    ------
    AppError
        With the message and the `exit_code` that the command would give.
    """
    for what, value, allowed in (("app", app, tuple(APPS)), ("analysis_level", analysis_level, LEVELS)):
        if value not in allowed:
            raise UsageError(f"{what} must be one of {allowed}, not {value!r}.")
    output = path(output_dir)
    _run_command(app, [str(path(bids_dir)), str(output), analysis_level, *_flags(app, options)])
    if analysis_level == "participant":
        return None
    label = options.get("analysis_label")
    return load_results(Outputs.choose(output, label and str(label), applies_model=bool(options.get("model"))).group)


def _flags(app: str, options: Mapping[str, Any]) -> list[str]:
    """The options as command-line arguments. Each value is joined to its flag, so that none is taken for another."""
    known = [field.name for field in fields(APPS[app])]
    arguments = []
    for name, value in options.items():
        if name not in known:
            advice = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
            raise UsageError(f"{app} has no option {name}.{advice}")
        flag = "--" + name.replace("_", "-")
        if value is None or isinstance(value, bool):
            arguments += [flag] if value else []
            # A switch that has an opposite is not simply off by default.
            arguments += [f"--no-{flag[2:]}"] if value is False and f"no_{name}" in known else []
            continue
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if not values and name not in _MAY_BE_EMPTY:
            raise UsageError(f"{name} is empty. Give it a value, or leave it out.")
        if len(values) > 1 and not isinstance(getattr(APPS[app], name), tuple):
            raise UsageError(f"{name} takes one value, not {len(values)}.")
        arguments += [f"{flag}={one}" for one in values]
    return arguments


def _run_command(app: str, arguments: Sequence[str]) -> None:
    script = f"from bids_asd.cli.main import {app}; raise SystemExit({app}())"
    command = [sys.executable, "-P", "-c", script, *arguments]
    search_path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    environment = os.environ | {CALLER_VARIABLE: str(os.getpid()), "PYTHONPATH": search_path}
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # In a session of its own, the command gets an interrupt once, from here.
    with subprocess.Popen(command, env=environment, errors="replace", start_new_session=True, **streams) as process:
        assert process.stdout
        try:
            last_words = _forward_log(process.stdout)
        except BaseException:
            _stop(process)
            raise
    if process.returncode < 0:
        raise AppError("The run was killed, perhaps for lack of memory. The same call resumes it.")
    if process.returncode:
        raise {error.exit_code: error for error in ERRORS}.get(process.returncode, AppError)(last_words)


def _forward_log(lines: Iterable[str]) -> str:
    """Pass the command's log on to the `bids_asd` logger. Returns its error, or else whatever it last printed."""
    error = printed = ""
    for line in lines:
        if not line.startswith('{"bids_asd_level"'):
            printed = line.strip() or printed
            log.debug("%s", line.rstrip())
            continue
        record = json.loads(line)
        if record["bids_asd_level"] >= logging.ERROR:
            error = record["message"]
        else:
            log.log(record["bids_asd_level"], "%s", record["message"])
    return error or printed


def _stop(process: subprocess.Popen[str]) -> None:
    """Let the command keep its finished work and end its workers."""
    process.terminate()
    try:
        process.communicate(timeout=_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
