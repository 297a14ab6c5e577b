"""Runs the official BIDS validator. Its findings are reported, and never stop a run."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bids_asd.dataset.tables import MAX_TABLE_BYTES
from bids_asd.runtime.errors import AppError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_bytes

TIMEOUT_SECONDS = 600
USUAL_ROWS = 1000


@dataclass(frozen=True)
class Validation:
    """What the validator made of a dataset.

    `status` is a sentence for the user. Each of the `findings` is one kind of issue, with its `severity`, `code`,
    `message`, `count` and one `example` location.
    """

    status: str
    findings: list[dict[str, Any]]


def _rows_to_check(root: Path) -> int:
    """How many rows of each table the validator reads: enough for all of participants.tsv.

    A participants table is misjudged if cut short, and every further row of each gaze file costs time.
    """
    try:
        return max(USUAL_ROWS, len(read_bytes(root / "participants.tsv", MAX_TABLE_BYTES).splitlines()) + 1)
    except AppError:
        return USUAL_ROWS


def validate(root: Path, scratch: Path) -> Validation:
    """Run the validator on the dataset at `root`, with its own cache in `scratch`."""
    command = [sys.executable, "-c", "from bids_validator_deno import cli; cli()"]
    command += [str(root.absolute()), "--format", "json", f"--max-rows={_rows_to_check(root)}", "--ignoreNiftiHeaders"]
    environment = {**os.environ, "DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(scratch / "deno"), "NO_COLOR": "1"}
    try:
        finished = subprocess.run(command, capture_output=True, env=environment, timeout=TIMEOUT_SECONDS)
        issues = json.loads(finished.stdout)["issues"]
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError):
        return Validation("The validator could not finish on this dataset.", [])
    return _summarise(issues)


def _summarise(issues: dict[str, Any]) -> Validation:
    """Gather the validator's issues into one finding for each severity and code."""
    findings: dict[tuple[str, str], dict[str, Any]] = {}
    for issue in issues["issues"]:
        severity = issue.get("severity", "error")
        code = issue["code"]
        message = " ".join(issues.get("codeMessages", {}).get(code, "").split())
        first = {"severity": severity, "code": code, "message": message, "example": issue.get("location", "")}
        finding = findings.setdefault((severity, code), first | {"count": 0})
        finding["count"] += 1
    status = "The dataset is valid BIDS."
    if errors := [code for severity, code in findings if severity == "error"]:
        status = f"The BIDS validator found errors, which do not stop the run: {listing(errors)}."
    return Validation(status, [findings[key] for key in sorted(findings) if key[0] != "ignore"])


@contextmanager
def validating(settings: Settings, workers: Workers) -> Iterator[Callable[[], Validation]]:
    """Validate the input in the background while the `with` block does other work.

    Yields a function that waits for the result. If the block does not call it, the validator is ended.
    """
    if settings.skip_bids_validation:
        yield lambda: Validation("Validation was skipped.", [])
        return
    settings.work.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix=".validator-", dir=settings.work, ignore_cleanup_errors=True) as scratch,
        workers.start("", {"input": partial(validate, settings.bids_dir, Path(scratch))}) as finish,
    ):
        yield lambda: finish()["input"]
