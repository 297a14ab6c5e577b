"""Progress bars on a terminal, plain log lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("bids_asd")
T = TypeVar("T")
SECONDS_BETWEEN_LINES = 20


def start_logging() -> None:
    handler: logging.Handler
    if sys.stderr.isatty():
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
