"""What every command line is built from: a parser, and the types of its numbers and paths."""

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from bids_asd.runtime.errors import UsageError

UNKNOWN_LEVEL = 17


@dataclass(frozen=True)
class Number:
    """An argparse type for an int or a float from `low` to `high`, inclusive. A float may have a decimal comma."""

    kind: type
    low: float
    high: float

    def __call__(self, text: str) -> Any:
        with suppress(ValueError):
            value = self.kind(text.replace(",", ".") if self.kind is float else text)
            if self.low <= value <= self.high:
                return value
        what = "a whole number" if self.kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {self.low} to {self.high}")


def path(text: str | os.PathLike[str]) -> Path:
    """A file or folder as an absolute path. As in a shell, `~` is expanded unless it names no user."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def written_path(text: str) -> Path:
    """Like `path`, for a folder that the app creates, which to Boutiques is a name and not an input file."""
    return path(text)


class Parser(argparse.ArgumentParser):
    """An argument parser that exits with BEP027's codes, and remembers its flags for the docs and the descriptors.

    `sections` has the flags under each title of the help. `defaults` has each setting's default, for the help to show.
    """

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **options)
        self.sections: dict[str, list[argparse.Action]] = {}
        self.defaults: dict[str, Any] = {}

    def error(self, message: str) -> NoReturn:
        """Print one line on a wrong command line, without the usage, and exit with the code for that mistake."""
        code = UNKNOWN_LEVEL if message.startswith("argument analysis_level") else UsageError.exit_code
        self.exit(code, f"{self.prog}: {message}. See {self.prog} --help.\n")

    def section(self, title: str) -> Callable[..., None]:
        """Start a part of the help, and return a function that adds a flag to it.

        That function takes the flag, its help, any aliases, and argparse's options. The aliases and the spellings with
        underscores are accepted, but not shown. A flag that is not given is absent from the parsed arguments.
        """
        group = self.add_argument_group(title)

        def add(flag: str, text: str, *aliases: str, **options: Any) -> None:
            options |= {"dest": flag[2:].replace("-", "_"), "default": argparse.SUPPRESS}
            if "nargs" in options:
                options["action"] = "extend"
            action = group.add_argument(flag, help=text + self._default_note(options["dest"]), **options)
            self.sections.setdefault(title, []).append(action)
            names = {flag, *aliases}
            with_underscores = {name[:2] + name[2:].replace("-", "_") for name in names}
            if hidden := sorted((names | with_underscores) - {flag}):
                group.add_argument(*hidden, help=argparse.SUPPRESS, **options)

        return add

    def _default_note(self, setting: str) -> str:
        """The sentence that ends a flag's help with its default, or nothing if it has none to show."""
        default = self.defaults.get(setting)
        # The command chooses --n-cpus itself, and does not use the default of the settings.
        if setting == "n_cpus" or default in (None, ()) or default is False:
            return ""
        shown = " ".join(default) if isinstance(default, tuple) else default
        return f" Default: {shown}."
