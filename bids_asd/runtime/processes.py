"""Worker processes, and the count that keeps all of them together within --n-cpus.

joblib's processes take seconds to import everything again, and concurrent.futures hangs if one is stopped while it
sends a result.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from bids_asd.runtime.errors import KilledError, failed_import

K = TypeVar("K")
T = TypeVar("T")
# A fork inherits the imports and the data, but only Linux does it safely.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
SECONDS_TO_STOP = 5


class Processors:
    """Whoever computes holds one, and lends it out while waiting. Whoever makes this starts with one."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = _CONTEXT.Semaphore(count - 1)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        with self._free:
            return function(*arguments)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """After an error it is not taken back, since a killed process never returns its own."""
        self._free.release()
        yield
        self._free.acquire()

    def result(self, future: Future[T]) -> T:
        if future.done():
            return future.result()
        with self.lent():
            return future.result()


@contextmanager
def confined() -> Iterator[None]:
    """For a library with no limit on its threads: those that start in the block share the caller's processor."""
    if sys.platform != "linux":
        yield
        return
    import psutil

    allowed, process = os.sched_getaffinity(0), psutil.Process()
    with suppress(OSError):
        os.sched_setaffinity(0, {process.cpu_num()} & allowed)
    try:
        yield
    finally:
        for thread in process.threads():
            with suppress(OSError):
                os.sched_setaffinity(thread.id, allowed)


def _stop_with_parent(worker_thread: int) -> None:
    """An orphan would go on writing, and keep the output folder's lock."""
    _CONTEXT.parent_process().join()
    signal.pthread_kill(worker_thread, signal.SIGTERM)


def _serve(tasks: list[Callable[[], Any]], n_taken: Any, processors: Processors, parent: Connection) -> None:
    try:
        # Unwinding removes half-written files, and ends any program that a task runs.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_stop_with_parent, args=[threading.get_ident()], daemon=True).start()
        while True:
            with n_taken.get_lock():
                index, n_taken.value = n_taken.value, n_taken.value + 1
            if index >= len(tasks):
                break
            parent.send((index, processors.call(tasks[index])))
        parent.send(None)
    except Exception as error:
        error.add_note(traceback.format_exc())
        parent.send(failed_import(error) or error)
    finally:
        os._exit(0)


def _collect(keys: list[K], working: list[Any], processors: Processors) -> Iterator[tuple[K, Any]]:
    with processors.lent():
        while working:
            worker: Any = wait(working)[0]
            try:
                message = worker.recv()
            except (EOFError, OSError):
                raise KilledError from None
            if isinstance(message, Exception):
                raise message
            # To the back of the queue, so that no worker waits long to be heard.
            working.remove(worker)
            if message:
                working.append(worker)
                yield keys[message[0]], message[1]


@contextmanager
def in_processes(tasks: Mapping[K, Callable[[], T]], processors: Processors) -> Iterator[Iterator[tuple[K, T]]]:
    """Starts the tasks in order, and yields their keys and results as they come."""
    workers, n_taken = {}, _CONTEXT.Value("q", 0)
    try:
        for _ in range(min(processors.count, len(tasks))):
            ours, theirs = _CONTEXT.Pipe(duplex=False)
            with theirs:
                process = _CONTEXT.Process(target=_serve, args=([*tasks.values()], n_taken, processors, theirs))
                process.start()
            workers[ours] = process
        yield _collect(list(tasks), list(workers), processors)
    finally:
        for process in workers.values():
            process.terminate()
        for connection, process in workers.items():
            process.join(SECONDS_TO_STOP)
            process.kill()
            connection.close()
