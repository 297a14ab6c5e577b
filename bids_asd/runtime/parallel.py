"""Spreads tasks over this machine's processors, or a Dask cluster, with joblib."""

import atexit
import gc
import math
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from bids_asd.runtime.errors import (
    AppError,
    InputOutputError,
    KilledError,
    MissingInputError,
    UsageError,
    failed_import,
)
from bids_asd.runtime.progress import start_logging, track

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """Runs tasks on `n_cpus` processes, or on the Dask cluster at `dask_scheduler`.

    A task is a callable with no arguments. It is pickled, so it should carry only the data that it needs. With one
    processor, tasks run in the calling thread. All `Workers` of one size share one pool of processes.
    """

    n_cpus: int = 1
    dask_scheduler: str | None = None

    def run(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> dict[K, T]:
        """Run the tasks, and return each result under its task's key, in the order of `tasks`.

        Progress is shown under `description`, unless that is empty.
        """
        results = dict(self.as_completed(description, tasks))
        return {key: results[key] for key in tasks}

    def attempt(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> tuple[dict[K, T], dict[K, AppError]]:
        """Like `run`, but a task with bad input stops no other: returns the results and the errors."""
        done = self.run(description, {key: partial(_result_or_error, task) for key, task in tasks.items()})
        errors = {key: result for key, result in done.items() if isinstance(result, AppError)}
        results = {key: result for key, result in done.items() if not isinstance(result, AppError)}
        return results, errors

    def as_completed(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> Generator[tuple[K, T]]:
        """Run the tasks, and yield each key and result as it arrives. Closing the generator ends the other tasks."""
        # Starting a process takes longer than most single tasks.
        workers = SERIAL if len(tasks) == 1 and not self.dask_scheduler else self
        with workers._dispatch(tasks) as results:
            yield from _with_progress(results, description, len(tasks))

    @contextmanager
    def start(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> Iterator[Callable[[], dict[K, T]]]:
        """Run the tasks in the background while the `with` block does other work.

        Yields a function that waits for their results. If the block does not call it, the tasks are ended. With one
        processor, nothing runs until it is called.
        """
        with self._dispatch(tasks) as results:
            yield lambda: dict(_with_progress(results, description, len(tasks)))

    def stream(self, function: Callable[[K], T], items: Iterable[K]) -> Iterator[T]:
        """Apply `function` to each item on threads, and yield the results in order.

        It suits work that releases Python's lock. Only a few items are in memory at a time. Streams may feed each
        other, and then share the threads, but `function` must not itself wait for one.
        """
        if self.n_cpus == 1:
            yield from map(function, items)
            return
        # joblib would run ahead of a slow reader without limit, and keep every frame of a video.
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(_threads(self.n_cpus).submit(function, item))
            if len(pending) > self.n_cpus:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def divided(self, n_tasks: int) -> "Workers":
        """The share of the processors for each of `n_tasks` tasks that can themselves use several."""
        return Workers(max(1, self.n_cpus // max(n_tasks, 1)))

    @contextmanager
    def _dispatch(self, tasks: Mapping[K, Callable[[], T]]) -> Iterator[Iterator[tuple[K, T]]]:
        """Hand the tasks to this thread, the pool or the cluster, and yield their keys and results as they finish."""
        if not tasks or (self.n_cpus == 1 and not self.dask_scheduler):
            yield ((key, task()) for key, task in tasks.items())
            return
        from joblib import Parallel, delayed, parallel_config
        from joblib.externals.loky import BrokenProcessPool

        with ExitStack() as stack:
            if self.dask_scheduler:
                stack.enter_context(_connect(self.dask_scheduler))
                stack.enter_context(parallel_config("dask"))
                parallel = Parallel(-1, return_as="generator_unordered", batch_size=1)
                call = _call_on_one_thread
            else:
                # Arrays are not mapped through files, since a container's temporary folder may hold only 64 MB.
                options = {"max_nbytes": None, "initializer": _start_worker, "initargs": (os.getpid(),)}
                parallel = Parallel(self.n_cpus, backend="loky", return_as="generator_unordered", **options)
                call = _call
            try:
                results = parallel(delayed(call)(key, task) for key, task in tasks.items())
                yield stack.enter_context(_abandoning(results))
            except BrokenProcessPool:
                raise KilledError from None


SERIAL = Workers()
_threads = cache(ThreadPoolExecutor)


def when_parent_ends(parent_id: int, action: Callable[[], object]) -> None:
    """Call `action` from a thread as soon as this process has lost its parent, even to SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent_id:
            time.sleep(0.2)
        action()

    threading.Thread(target=watch, daemon=True).start()


def follow_command(command_id: int, clean_up: Callable[[], None]) -> None:
    """Tie this worker process to the command that started it, whose process id is `command_id`.

    The worker ignores Ctrl-C, which the command handles. If the command is killed, it calls `clean_up` and exits.
    """

    def end() -> None:
        try:
            clean_up()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)
    when_parent_ends(command_id, end)


def collect_garbage_rarely() -> None:
    """Make Python's garbage collector run seldom in this process.

    That saves two seconds of searching the libraries' millions of lasting objects, at import and at exit.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _start_worker(command_id: int) -> None:
    from joblib.externals.loky import process_executor

    # loky takes 300 MB of growth for a leak, and restarts the worker with a warning. Importing TensorFlow is more.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    follow_command(command_id, _kill_descendants)
    collect_garbage_rarely()
    start_logging()


def _kill_descendants() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()


def _with_progress(results: Iterator[T], description: str, total: int) -> Iterator[T]:
    return track(results, description, total) if description and total else results


@contextmanager
def _abandoning(results: Generator[T]) -> Iterator[Iterator[T]]:
    """End joblib's unfinished tasks when the block is left, without its warning that they were wasted."""
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore"):
            results.close()


def _result_or_error(task: Callable[[], T]) -> T | AppError:
    try:
        return task()
    except InputOutputError:
        # A full disk is not this task's fault, and would fail the others too.
        raise
    except AppError as error:
        return error


def _call(key: K, task: Callable[[], T]) -> tuple[K, T]:
    """Run a task in a worker, and return its result with its key, since results arrive in any order."""
    try:
        return key, task()
    except Exception as error:
        # Only here is the traceback at hand that tells a library's failure from ours.
        if not isinstance(error, AppError) and (library_error := failed_import(error)):
            raise library_error from None
        raise


def _call_on_one_thread(key: K, task: Callable[[], T]) -> tuple[K, T]:
    """Run a task on a Dask worker, with BLAS held to one thread.

    Sums depend on the number of BLAS threads. Local workers inherit the command's one, but Dask's do not.
    """
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    return _call(key, task)


def _connect(address: str) -> Any:
    """A client of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--dask-scheduler needs Dask. Install bids-asd with its [dask] extra.") from None
    try:
        return Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise MissingInputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or leave out --dask-scheduler."
        ) from None
