"""Errors that a user can act on. Exit codes follow the BIDS execution specification (BEP027)."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class AppError(Exception):
    """Shown without a traceback, so the message names the file, the cause and the remedy."""

    exit_code = 1
    meaning = "Some of the requested work failed"


class NothingSelectedError(AppError):
    exit_code = 18
    meaning = "The labels or filters selected no files"


class UsageError(AppError):
    exit_code = 64
    meaning = "The command line is wrong"


class DataError(AppError):
    exit_code = 65
    meaning = "An input is damaged, ambiguous or past a limit"


class AmbiguityError(DataError):
    """A flag settles it, so even a group analysis stops rather than leave people out."""


class MissingInputError(AppError):
    exit_code = 66
    meaning = "An input is missing or unreadable"


class LibraryError(AppError):
    exit_code = 69
    meaning = "A library is missing, or cannot be imported"


class OutputError(AppError):
    exit_code = 73
    meaning = "The output folder cannot be used"


class InputOutputError(AppError):
    exit_code = 74
    meaning = "Reading or writing failed"


class BusyError(AppError):
    exit_code = 75
    meaning = "Another job is doing this work; try again later"


class KilledError(Exception):
    """A worker process ended without a word."""


# One error for each exit code.
ERRORS = (
    *(AppError, NothingSelectedError, UsageError, DataError, MissingInputError),
    *(LibraryError, OutputError, InputOutputError, BusyError),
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
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Problems:
    """Gathers independent errors, so that the user hears of them all at once."""

    def __init__(self, errors: Iterable[AppError] = ()) -> None:
        self.errors = list(errors)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except AppError as error:
            self.errors.append(error)

    def raise_any(self) -> None:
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
