"""Where Nipype runs recon-all: on this machine or through a scheduler, with what resources, and how it is stopped."""

import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from nipype.pipeline import plugins

from bids_asd.runtime.errors import KilledError, UsageError
from bids_asd.runtime.parallel import follow_command
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.files import read_json

# The time limit that a scheduler's job asks for.
HOURS = 23
SECONDS_BETWEEN_QUERIES = 60


@dataclass(frozen=True)
class Scheduler:
    """How to talk to a batch system. `submit` and `cancel` are its commands.

    `request` takes a job's threads and gigabytes, and gives the options that ask for them. Nipype's plugin takes those
    under the key `argument`.
    """

    submit: str
    cancel: str
    argument: str
    request: Callable[[int, int], str]


def _grid_engine_request(threads: int, memory_gb: int) -> str:
    # Memory is counted for each slot. A parallel environment's name is the site's own, so one thread asks for none.
    slots = f"-pe smp {threads} " if threads > 1 else ""
    return f"{slots}-l h_rt={HOURS}:00:00,mem_free={math.ceil(memory_gb / threads)}G"


_SCHEDULERS = {
    "SLURM": Scheduler(
        "sbatch", "scancel", "sbatch_args", lambda n, gb: f"--cpus-per-task={n} --mem={gb}G --time={HOURS}:00:00"
    ),
    "SGE": Scheduler("qsub", "qdel", "qsub_args", _grid_engine_request),
    # Torque's form, which PBS Professional translates.
    "PBS": Scheduler(
        "qsub", "qdel", "qsub_args", lambda n, gb: f"-l nodes=1:ppn={n},mem={gb}gb,walltime={HOURS}:00:00"
    ),
    "LSF": Scheduler(
        "bsub",
        "bkill",
        "bsub_args",
        lambda n, gb: f"-n {n} -W {HOURS}:00 -M {gb}GB -R 'span[hosts=1] rusage[mem={gb}GB]'",
    ),
    # condor_qsub takes no time limit, and for nodes= it prints a line that Nipype mistakes for the job's number.
    "Condor": Scheduler("condor_qsub", "condor_rm", "qsub_args", lambda n, gb: f"-l procs={n},mem={gb}GB"),
}


def require_scheduler(name: str | None) -> None:
    """Stop if --nipype-plugin names a scheduler whose submit command is not on PATH."""
    if name not in _SCHEDULERS:
        return
    submit = _SCHEDULERS[name].submit
    if not shutil.which(submit):
        raise UsageError(f"--nipype-plugin {name} needs {submit} on PATH. Run it on the cluster, outside a container.")


def end_programs(scratch: Path) -> None:
    """Kill every program of the reconstructions that work in `scratch`.

    They are known by their temporary folder, since one whose parent was killed is nobody's descendant any more.
    """

    def is_ours(process: Any) -> bool:
        variables = process.info["environ"] or {}
        return Path(variables.get("FS_TMPDIR", "")).parent == scratch

    # One may start another before it dies, so look until none is left.
    while programs := list(filter(is_ours, psutil.process_iter(["environ"]))):
        for program in programs:
            with suppress(psutil.NoSuchProcess):
                program.kill()
        time.sleep(0.02)


class _OnThisMachine(plugins.MultiProcPlugin):
    """MultiProc, but it notices a dead worker and leaves nothing running.

    Even one scan at a time gets a worker, because a running Nipype node swallows Ctrl-C.
    """

    def __init__(self, arguments: dict[str, Any], scratch: Path) -> None:
        super().__init__(arguments)
        self.pool.shutdown()  # type: ignore[has-type]
        clean_up = partial(end_programs, scratch)
        self.pool = ProcessPoolExecutor(self.processors, initializer=follow_command, initargs=(os.getpid(), clean_up))
        self._scratch = scratch

    def run(self, *arguments: Any, **options: Any) -> None:
        try:
            super().run(*arguments, **options)
        except BrokenProcessPool:
            raise KilledError("a worker was killed, perhaps for lack of memory") from None
        finally:
            self.pool.shutdown(kill_workers=True)
            end_programs(self._scratch)

    def _async_callback(self, future: Any) -> None:
        if not future.exception():
            super()._async_callback(future)

    def _send_procs_to_workers(self, *arguments: Any, **options: Any) -> None:
        """Raise the error of a dead worker, which would otherwise leave Nipype waiting. This runs on every round."""
        for future in self._task_obj.values():
            if future.done():
                future.result()
        super()._send_procs_to_workers(*arguments, **options)


class _GridEngine(plugins.SGEPlugin):
    """Nipype's SGE plugin, made to notice that a job has left the queue.

    Nipype's own check fails under Python 3, and so waits for ever.
    """

    def _is_pending(self, job: Any) -> bool:
        return b"do not exist" not in subprocess.run(["qstat", "-j", str(job)], capture_output=True).stderr


def _through_scheduler(name: str, arguments: dict[str, Any]) -> Any:
    """Nipype's plugin for the scheduler, made to spare the queue and to withdraw its jobs when interrupted."""

    plugin: Any = _GridEngine if name == "SGE" else getattr(plugins, f"{name}Plugin")

    class Considerate(plugin):
        quiet_until = 0.0

        def run(self, *arguments: Any, **options: Any) -> None:
            try:
                super().run(*arguments, **options)
            except KeyboardInterrupt:
                with suppress(OSError, subprocess.TimeoutExpired):
                    if self._pending:
                        command = [_SCHEDULERS[name].cancel, *map(str, self._pending)]
                        subprocess.run(command, capture_output=True, timeout=30)
                raise

        def _is_pending(self, job: Any) -> bool:
            """Once some job is known to be waiting, ask only about those that have left a result."""
            has_result = any(Path(self._pending[job]).glob("result_*.pklz"))
            if not has_result and time.monotonic() < self.quiet_until:
                return True
            is_pending = super()._is_pending(job)
            if is_pending:
                self.quiet_until = time.monotonic() + SECONDS_BETWEEN_QUERIES
            return bool(is_pending)

    return Considerate(plugin_args=arguments)


@dataclass(frozen=True)
class Placement:
    """Where and how the jobs run.

    `plugin` is Nipype's, `threads` are those of each recon-all, and `poll_seconds` pass between looks at the jobs.
    """

    name: str
    plugin: Any
    threads: int
    poll_seconds: float


def place_jobs(settings: SmriSettings, n_jobs: int, memory_gb: int, scratch: Path) -> Placement:
    """Choose the plugin and resources for `n_jobs` reconstructions that each need `memory_gb`."""
    own_arguments = read_json(settings.nipype_plugin_args) if settings.nipype_plugin_args else {}
    name = settings.nipype_plugin
    if name in _SCHEDULERS:
        scheduler = _SCHEDULERS[name]
        arguments = {scheduler.argument: scheduler.request(settings.n_cpus, memory_gb)} | own_arguments
        # Each round looks into every job's folder, on a file system that others share.
        return Placement(name, _through_scheduler(name, arguments), settings.n_cpus, max(2, n_jobs / 10))
    usable_gb = psutil.virtual_memory().total / 2**30 * 0.9
    n_fitting = max(1, int(usable_gb // memory_gb))
    at_once = 1 if name == "Linear" else min(n_jobs, settings.n_cpus, n_fitting)
    plugin = _OnThisMachine({"n_procs": at_once} | own_arguments, scratch)
    return Placement(name or "MultiProc", plugin, settings.n_cpus // at_once, 0.2)
