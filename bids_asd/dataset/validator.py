"""Runs the official BIDS validator. Its findings are reported, and never stop a run."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bids_asd.dataset.tables import MAX_TABLE_BYTES
from bids_asd.runtime.errors import AppError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.processes import confined
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_bytes

TIMEOUT_SECONDS = 600
USUAL_ROWS = 1000
Validation = Callable[[], dict[str, Any]]


def _rows_to_check(root: Path) -> int:
    """A participants table is misjudged if cut short, and every further row of each gaze file costs time."""
    try:
        return max(USUAL_ROWS, len(read_bytes(root / "participants.tsv", MAX_TABLE_BYTES).splitlines()) + 1)
    except AppError:
        return USUAL_ROWS


def validate(root: Path, scratch: Path) -> dict[str, Any]:
    """`status`, and the `findings` counted by severity and code."""
    command = [sys.executable, "-c", "from bids_validator_deno import cli; cli()"]
    command += [str(root.absolute()), "--format", "json", f"--max-rows={_rows_to_check(root)}", "--ignoreNiftiHeaders"]
    environment = {**os.environ, "DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(scratch / "deno"), "NO_COLOR": "1"}
    try:
        with confined():
            finished = subprocess.run(command, capture_output=True, env=environment, timeout=TIMEOUT_SECONDS)
        issues = json.loads(finished.stdout)["issues"]
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError):
        return {"status": "The validator could not finish on this dataset.", "findings": []}
    findings: dict[tuple[str, str], dict[str, Any]] = {}
    for issue in issues["issues"]:
        severity, code = issue.get("severity", "error"), issue["code"]
        message = " ".join(issues.get("codeMessages", {}).get(code, "").split())
        first = {"severity": severity, "code": code, "message": message, "example": issue.get("location", "")}
        findings.setdefault((severity, code), first | {"count": 0})["count"] += 1
    status = "The dataset is valid BIDS."
    if errors := [code for severity, code in findings if severity == "error"]:
        status = f"The BIDS validator found errors, which do not stop the run: {listing(errors)}."
    return {"status": status, "findings": [findings[key] for key in sorted(findings) if key[0] != "ignore"]}


def _validate_input(settings: Settings) -> dict[str, Any]:
    if settings.skip_bids_validation:
        return {"status": "Validation was skipped.", "findings": []}
    settings.work.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".validator-", dir=settings.work, ignore_cleanup_errors=True) as scratch:
        return validate(settings.bids_dir, Path(scratch))


@contextmanager
def validating(settings: Settings, workers: Workers) -> Iterator[Validation]:
    """Validates the input beside the block. What is yielded waits for the result; unasked, it is abandoned."""
    with workers.start("", {"input": partial(_validate_input, settings)}) as finish:

        def result() -> dict[str, Any]:
            found = finish()["input"]
            log.info(found["status"])
            return found

        yield result
