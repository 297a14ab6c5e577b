"""Progress bars on a terminal, plain log lines elsewhere."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("bids_asd")
T = TypeVar("T")
SECONDS_BETWEEN_LINES = 20
# The Python API runs the command with this variable set to its own process id.
CALLER_VARIABLE = "BIDS_ASD_CALLER"


class _ForCaller(logging.Formatter):
    """Formats each log record as one line of JSON, which the Python API turns back into a record."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"bids_asd_level": record.levelno, "message": record.getMessage()})


def start_logging() -> None:
    """Send the app's log to standard error, in the form that suits whoever reads it."""
    handler: logging.Handler
    if CALLER_VARIABLE in os.environ:
        handler = logging.StreamHandler()
        handler.setFormatter(_ForCaller())
    elif sys.stderr.isatty():
        from rich import get_console, reconfigure
        from rich.logging import RichHandler

        reconfigure(stderr=True)
        handler = RichHandler(console=get_console(), show_path=False, log_time_format="%H:%M:%S")
    else:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    log.handlers[:] = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the `items`, of which there are `total`, and show progress: a bar on a terminal, else a few log lines."""
    if sys.stderr.isatty():
        from rich import get_console, markup, progress

        yield from progress.track(items, markup.escape(description), total=total, console=get_console())
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == total or time.monotonic() - last > SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", description, done, total)
            last = time.monotonic()
