"""Runs independent tasks on local processors or a Dask cluster, and keeps each finished one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from bids_asd.dataset import archive
from bids_asd.dataset.fingerprints import fingerprint
from bids_asd.errors import MissingInputError, UsageError
from bids_asd.progress import log, track

K = TypeVar("K")
T = TypeVar("T")


def _call(key: K, task: Callable[[], T], remote: bool) -> tuple[K, T]:
    # Sums depend on the number of BLAS threads. Local workers inherit one thread from the command.
    if remote:
        threadpool_limits(1)
    return key, task()


@dataclass(frozen=True)
class Workers:
    n_cpus: int = 1
    dask_scheduler: str | None = None
    threads: bool = False
    checkpoints: Path | None = None

    def run(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> dict[K, T]:
        """Results by key, in the order of `tasks`. Within `checkpoints`, a key must identify its task."""
        results = self._finished(tasks)
        if results:
            log.info("%s: reusing %d of %d finished parts", description, len(results), len(tasks))
        waiting = [key for key in tasks if key not in results]
        if waiting:
            with self._backend(len(waiting)):
                remote = self.dask_scheduler is not None
                calls = (joblib.delayed(_call)(key, tasks[key], remote) for key in waiting)
                # No memory-mapped arguments: a container's /dev/shm and /tmp may hold only 64 MB.
                done = joblib.Parallel(return_as="generator_unordered", max_nbytes=None, batch_size=1)(calls)
                for key, result in track(done, description, len(waiting)):
                    results[key] = result
                    if self.checkpoints:
                        archive.save(self.checkpoints / f"{fingerprint(key)}.npz", result)
        return {key: results[key] for key in tasks}

    def _finished(self, tasks: Mapping[K, Any]) -> dict[K, Any]:
        if not self.checkpoints:
            return {}
        found = {key: archive.load(self.checkpoints / f"{fingerprint(key)}.npz") for key in tasks}
        return {key: result for key, result in found.items() if result is not None}

    @contextmanager
    def _backend(self, n_tasks: int) -> Iterator[None]:
        if self.dask_scheduler:
            with connect(self.dask_scheduler), joblib.parallel_config("dask", n_jobs=-1):
                yield
        else:
            n_jobs = self.n_cpus if n_tasks > 1 else 1
            with joblib.parallel_config("threading" if self.threads else "loky", n_jobs=n_jobs):
                yield


def release_processes() -> None:
    """joblib keeps its idle processes, and their memory, for five minutes."""
    get_reusable_executor(reuse=True).shutdown()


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
