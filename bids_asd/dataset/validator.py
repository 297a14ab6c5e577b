"""Runs the official BIDS validator. Its findings are reported, and never stop a run."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from bids_asd.errors import listing
from bids_asd.progress import log
from bids_asd.settings import Settings

TIMEOUT_SECONDS = 600
# Enough for any participants table, which is misjudged if cut short. Whole gaze files would take a gigabyte.
MAX_ROWS = 20_000


def validate(root: Path, scratch: Path) -> dict[str, Any]:
    """`status`, and the `findings` counted by severity and code."""
    command = [sys.executable, "-c", "from bids_validator_deno import cli; cli()"]
    command += [str(root.absolute()), "--format", "json", "--max-rows", str(MAX_ROWS), "--ignoreNiftiHeaders"]
    environment = {**os.environ, "DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(scratch / "deno"), "NO_COLOR": "1"}
    try:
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


def validate_input(settings: Settings) -> dict[str, Any]:
    if settings.skip_bids_validation:
        return {"status": "Validation was skipped.", "findings": []}
    result = validate(settings.bids_dir, settings.work)
    log.info(result["status"])
    return result
