"""Reading and writing single files: clear errors in, atomic renames out."""

import json
import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
from filelock import FileLock

from bids_asd.runtime.errors import DataError, InputOutputError, MissingInputError

MAX_JSON_BYTES = 64 * 2**20


def require_file(path: Path, max_bytes: float = math.inf) -> None:
    """Raise an error that says what is wrong, unless `path` is a file of at most `max_bytes`."""
    if path.is_symlink() and not path.exists():
        raise MissingInputError(f"{path} is a link to nothing. If it is annexed, fetch it with `datalad get`.")
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise MissingInputError(f"{path} {cause}. Check the path; in a container, check that it is mounted.")
    if path.stat().st_size > max_bytes:
        raise DataError(f"{path} is over the limit of {max_bytes / 2**20:.0f} MB. Remove what is not needed.")


def read_bytes(path: Path, max_bytes: float = math.inf) -> bytes:
    """A file's content, or an `AppError` if it is missing, unreadable or over `max_bytes`."""
    require_file(path, max_bytes)
    try:
        return path.read_bytes()
    except OSError as error:
        raise MissingInputError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None


def read_text(path: Path, max_bytes: float = math.inf) -> str:
    """A file's text, whether it was saved as UTF-8, UTF-16 or Windows-1252."""
    content = read_bytes(path, max_bytes)
    if not content:
        return ""
    # A byte-order mark, else the first of these that fits. Statistical detectors garble short UTF-8 files.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_json(path: Path) -> dict[str, Any]:
    """The object that a JSON file holds, or an `AppError` if it holds anything else."""
    try:
        content = json.loads(read_text(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Correct it.") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} must hold a JSON object, in braces. Correct it.")
    return content


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block finishes."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputOutputError(
            f"{path} cannot be written ({error.strerror}). Check the free space and permissions, then run again."
        ) from None


def lock_for(path: Path) -> FileLock:
    """A lock, not yet acquired, by which jobs take turns to write `path`.

    Its file is hidden, like every short-lived one: the validator may be listing this folder, and fails if a file
    vanishes.
    """
    return FileLock(path.with_name(f".{path.name}.lock"))


def write(path: Path, content: str | bytes) -> None:
    """Write a file atomically, and make its folder if need be. Text is saved as UTF-8."""
    with atomic(path) as temporary:
        temporary.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it: no NumPy types, paths or NaN."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_json(path: Path, content: Any) -> None:
    """Write `content` atomically as indented JSON, with null for NaN."""
    write(path, json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n")
