"""Digests that tell whether stored work still matches its inputs."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.runtime.errors import MissingInputError
from bids_asd.storage.files import require_file


def _summarise(value: Any) -> Any:
    """What stands for a value in a fingerprint when JSON cannot hold it."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else vars(value)


def fingerprint(*parts: Any) -> str:
    """A digest of arrays, plain values and objects made of them."""
    return hashlib.sha256(json.dumps(parts, default=_summarise).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content, in hexadecimal."""
    require_file(path)
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise MissingInputError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """A cheap sign of whether a file has changed: its size and two timestamps, or None if it cannot be found.

    It changes whenever the file is rewritten, even with its old date, and the file is not read.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
