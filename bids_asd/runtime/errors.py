"""Errors that a user can act on. Exit codes follow the BIDS execution specification (BEP027)."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class AppError(Exception):
    """A failure that the user can act on. Its subclasses say of what kind it is.

    It is shown without a traceback, so the message names the file, the cause and the remedy. The command ends with
    `exit_code`, and the usage page and the descriptors give `meaning` for that code.
    """

    exit_code = 1
    meaning = "Some of the requested work failed"


class NothingSelectedError(AppError):
    """The labels or filters that the user gave match no data."""

    exit_code = 18
    meaning = "The labels or filters selected no files"


class UsageError(AppError):
    """A flag is wrong, or does not fit the other flags or the data."""

    exit_code = 64
    meaning = "The command line is wrong"


class DataError(AppError):
    """An input is there but cannot be used: it is damaged, ambiguous or past a limit."""

    exit_code = 65
    meaning = "An input is damaged, ambiguous or past a limit"


class AmbiguityError(DataError):
    """An input can be read in several ways, and a flag would settle which.

    Even a group analysis stops for it, rather than leave people out.
    """


class MissingInputError(AppError):
    """An input does not exist, or cannot be reached or read."""

    exit_code = 66
    meaning = "An input is missing or unreadable"


class LibraryError(AppError):
    """A library that the work needs is missing, or fails on import."""

    exit_code = 69
    meaning = "A library is missing, or cannot be imported"


class OutputError(AppError):
    """The output or work folder cannot be used, for example because it belongs to something else."""

    exit_code = 73
    meaning = "The output folder cannot be used"


class InputOutputError(AppError):
    """The system failed to read or write, as on a full disk. It stops all tasks, not only the one that met it."""

    exit_code = 74
    meaning = "Reading or writing failed"


class BusyError(AppError):
    """Another job is doing the same work, so the command may succeed later."""

    exit_code = 75
    meaning = "Another job is doing this work; try again later"


class KilledError(Exception):
    """A worker process died without raising an exception, as when the system kills it for using too much memory."""


# One error for each exit code.
ERRORS = (
    AppError,
    NothingSelectedError,
    UsageError,
    DataError,
    MissingInputError,
    LibraryError,
    OutputError,
    InputOutputError,
    BusyError,
)


def failed_import(error: BaseException) -> LibraryError | None:
    """The error to show if `error` came from importing a library, which can fail with any kind of exception."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = [frame.f_globals.get("__name__") for frame in frames if frame.f_code.co_name == "<module>"]
    if isinstance(error, ImportError):
        modules.append(error.name)
    packages = (module.partition(".")[0] for module in modules if module)
    library = next((package for package in packages if package not in ("bids_asd", "__main__")), None)
    if library is None or isinstance(error, MemoryError):
        return None
    return LibraryError(
        f"The library {library} cannot be imported ({type(error).__name__}: {error}). It is missing, or does not "
        "fit the other installed libraries. Install bids-asd again in a new virtual environment, or use its image."
    )


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


class Problems:
    """Gathers independent errors, so that the user hears of them all at once."""

    def __init__(self, errors: Iterable[AppError] = ()) -> None:
        self.errors = list(errors)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Keep any `AppError` that ends the block, and carry on after the block."""
        try:
            yield
        except AppError as error:
            self.errors.append(error)

    def raise_any(self) -> None:
        """Raise the gathered errors, if there are any, as one error that lists up to 30 distinct messages."""
        if not self.errors:
            return
        messages = list(dict.fromkeys(str(error) for error in self.errors))
        if len(messages) == 1:
            raise self.errors[0]
        lines = [message.replace("\n", "\n  ") for message in messages[:30]]
        if len(messages) > len(lines):
            lines.append(f"and {len(messages) - len(lines)} more")
        # "Try again later" is only true if every problem is of that kind.
        kind = next((type(error) for error in self.errors if not isinstance(error, BusyError)), BusyError)
        raise kind(f"{len(messages)} problems:\n- " + "\n- ".join(lines))
