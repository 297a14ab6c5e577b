"""Shares the command's processors among tasks, or sends them to a Dask cluster, and keeps each finished one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from bids_asd.runtime.errors import AppError, InputOutputError, MissingInputError, UsageError
from bids_asd.runtime.processes import Processors, in_processes
from bids_asd.runtime.progress import log, track
from bids_asd.storage import cache as archive
from bids_asd.storage.fingerprints import fingerprint

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """With no `processors`, everything runs in the calling thread."""

    n_cpus: int = 1
    processors: Processors | None = None
    dask_scheduler: str | None = None
    checkpoints: Path | None = None

    @classmethod
    def of(cls, n_cpus: int) -> "Workers":
        """Work that overlaps must come from one of these, or it would take more than `n_cpus` between it."""
        return cls(n_cpus, Processors(n_cpus) if n_cpus > 1 else None)

    def for_training(self, dask_scheduler: str | None, checkpoints: Path) -> "Workers":
        """Within `checkpoints`, a key must identify its task."""
        return replace(self, dask_scheduler=dask_scheduler, checkpoints=checkpoints)

    def divided(self, n_tasks: int) -> "Workers":
        """For each of several tasks that can use more than one processor."""
        share = -(-self.n_cpus // max(n_tasks, 1))
        return Workers(share, self.processors if share > 1 else None)

    def run(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> dict[K, T]:
        with self.start(description, tasks) as finish:
            return finish()

    def attempt(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> tuple[dict[K, T], dict[K, AppError]]:
        """The results, and the errors of the tasks whose input was at fault. A full disk still stops them all."""
        done = self.run(description, {key: partial(_attempt, task) for key, task in tasks.items()})
        errors = {key: result for key, result in done.items() if isinstance(result, AppError)}
        return {key: result for key, result in done.items() if not isinstance(result, AppError)}, errors

    @contextmanager
    def start(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> Iterator[Callable[[], dict[K, T]]]:
        """Lets the tasks run beside the block, which must call what is yielded to get their results, by key and in
        order. With no `description`, progress is not shown."""
        results = self._finished(tasks)
        if results:
            log.info("%s: reusing %d of %d finished parts", description, len(results), len(tasks))
        waiting = {key: task for key, task in tasks.items() if key not in results}
        with self._dispatch(waiting) as done:

            def finish() -> dict[K, T]:
                for key, result in track(done, description, len(waiting)) if description and waiting else done:
                    results[key] = result
                    if self.checkpoints:
                        archive.save(self.checkpoints / f"{fingerprint(key)}.npz", result)
                return {key: results[key] for key in tasks}

            yield finish

    def stream(self, function: Callable[[K], T], items: Iterable[K]) -> Iterator[T]:
        """`map` on threads, with only a few items in memory. The caller's own processor makes the items."""
        if not (processors := self.processors):
            yield from map(function, items)
            return
        pending: deque[Future[T]] = deque()
        threads = ThreadPoolExecutor(self.n_cpus)
        try:
            for item in items:
                pending.append(threads.submit(processors.call, function, item))
                while pending and (pending[0].done() or len(pending) > 2 * self.n_cpus):
                    yield processors.result(pending.popleft())
            yield from map(processors.result, pending)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _finished(self, tasks: Mapping[K, Any]) -> dict[K, Any]:
        if not self.checkpoints:
            return {}
        found = {key: archive.load(self.checkpoints / f"{fingerprint(key)}.npz") for key in tasks}
        return {key: result for key, result in found.items() if result is not None}

    def _dispatch(self, tasks: Mapping[K, Callable[[], T]]) -> AbstractContextManager[Iterator[tuple[K, T]]]:
        if tasks and self.dask_scheduler:
            return _on_cluster(tasks, self.dask_scheduler)
        if tasks and self.processors:
            return in_processes(tasks, self.processors)
        return nullcontext((key, task()) for key, task in tasks.items())


SERIAL = Workers()


def _attempt(task: Callable[[], T]) -> T | AppError:
    try:
        return task()
    except InputOutputError:
        raise
    except AppError as error:
        return error


def _call_remotely(key: K, task: Callable[[], T]) -> tuple[K, T]:
    from threadpoolctl import threadpool_limits

    # Sums depend on the number of BLAS threads. Local processes inherit one thread from the command.
    threadpool_limits(1)
    return key, task()


@contextmanager
def _on_cluster(tasks: Mapping[K, Callable[[], T]], address: str) -> Iterator[Iterator[tuple[K, T]]]:
    import joblib

    with connect(address), joblib.parallel_config("dask", n_jobs=-1):
        calls = (joblib.delayed(_call_remotely)(key, task) for key, task in tasks.items())
        yield joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls)


def connect(address: str) -> Any:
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
