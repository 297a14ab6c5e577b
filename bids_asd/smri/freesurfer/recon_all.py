"""Runs recon-all through Nipype. Whether to start, resume or skip is decided here, under a lock."""

import os
import re
import shlex
import shutil
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nipype
import psutil
from filelock import FileLock, Timeout
from nipype.interfaces.base import BaseInterfaceInputSpec, CommandLine, SimpleInterface, traits

from bids_asd.runtime.errors import AppError, BusyError, Problems
from bids_asd.runtime.progress import log
from bids_asd.smri.freesurfer import installation
from bids_asd.smri.freesurfer.images import describe_images
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.plugins import Placement, place_jobs, require_scheduler
from bids_asd.smri.freesurfer.reconstructions import (
    LOCKS,
    has_other_inputs,
    own_subjects_dir,
    record_of,
    why_unfinished,
)
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.files import read_json, write_json

HEARTBEAT_SECONDS = 30
# A lock from another machine is dead after this long with no sign of life.
SILENCE_WITH_HEARTBEAT = 5 * 60
SILENCE_WITHOUT_HEARTBEAT = 6 * 3600


@dataclass(frozen=True)
class Job:
    """All that a worker needs to reconstruct one scan into `folder`.

    `flags` are added to `recon-all -all`, and `outcome` is the JSON file in which the worker says how it went.
    """

    folder: Path
    bids_dir: Path
    images: Sequence[Path]
    flags: Sequence[str]
    environment: Mapping[str, str]
    outcome: Path


def is_running(folder: Path) -> bool:
    """Whether a recon-all lock in the folder has a living owner."""
    heartbeat = record_of(folder).with_suffix(".heartbeat")
    for name in LOCKS:
        with suppress(FileNotFoundError):
            if _has_living_owner(folder / "scripts" / name, heartbeat):
                return True
    return False


def _has_living_owner(lock: Path, heartbeat: Path) -> bool:
    """Judge a lock by its process if that is on this machine, and otherwise by how lately anything was written."""
    fields = dict(re.findall(r"^(HOST|PROCESSID) +(\S+)", lock.read_text(errors="replace"), re.MULTILINE))
    is_local = fields.get("HOST", "").split(".")[0] == socket.gethostname().split(".")[0]
    if is_local and fields.get("PROCESSID", "").isdecimal():
        return _is_alive(int(fields["PROCESSID"]), lock.stat().st_mtime)
    signs_of_life = [*lock.parent.iterdir(), *filter(Path.exists, [heartbeat])]
    silence = time.time() - max(sign.lstat().st_mtime for sign in signs_of_life)
    return silence < (SILENCE_WITH_HEARTBEAT if heartbeat.exists() else SILENCE_WITHOUT_HEARTBEAT)


def _is_alive(process_id: int, locked_at: float) -> bool:
    try:
        process = psutil.Process(process_id)
        # A process that is younger than the lock has merely been given its number again.
        return bool(process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= locked_at + 2)
    except psutil.NoSuchProcess:
        return False


@contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    """Keep touching a file while the block runs, so that other machines can tell that the job is alive."""
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                path.touch()

    path.touch()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
    path.unlink(missing_ok=True)


def _prepare(job: Job, scratch: Path) -> list[str]:
    """Make the folder ready to resume or to start afresh, and return the arguments that tell recon-all which."""
    folder = job.folder
    imported = all((folder / "mri" / "orig" / f"{i:03}.mgz").exists() for i in range(1, len(job.images) + 1))
    if imported and not has_other_inputs(folder, job.bids_dir, job.images):
        for lock in LOCKS:
            (folder / "scripts" / lock).unlink(missing_ok=True)
        return ["-xopts-use"] if (folder / "scripts" / "expert-options").exists() else []
    if folder.exists():
        # recon-all refuses -i for a folder that exists. Nothing is deleted.
        aside = folder.parent / "superseded" / f"{folder.name}_{time.strftime('%Y%m%dT%H%M%S')}_{uuid.uuid4().hex[:4]}"
        aside.parent.mkdir(exist_ok=True)
        folder.rename(aside)
    write_json(record_of(folder), describe_images(job.images, job.bids_dir))
    arguments = []
    for number, image in enumerate(job.images, 1):
        # recon-all does not quote paths, and stops at "-version" anywhere on its command line.
        link = scratch / f"T1w{number}{''.join(image.suffixes)}"
        link.symlink_to(image)
        arguments += ["-i", link.name]
    return arguments


def reconstruct(job: Job) -> None:
    """Start or resume recon-all for one scan, unless it is finished. Raises `BusyError` if another job has it."""
    folder = job.folder
    busy = BusyError(f"Another job is reconstructing {folder}. Run again when it has finished.")
    try:
        lock = FileLock(record_of(folder).with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise busy from None
    with lock:
        if is_running(folder):
            raise busy
        if why_unfinished(folder) is None and not has_other_inputs(folder, job.bids_dir, job.images):
            return
        runtime = _call_recon_all(job)
        if runtime.returncode or why_unfinished(folder):
            output = getattr(runtime, "merged", "") or ""
            last_words = " ".join(output.strip().splitlines()[-3:])
            raise AppError(
                f"recon-all failed for {folder.name} ({last_words}). See {folder / 'scripts' / 'recon-all.log'}; "
                "the same command resumes it."
            )


def _call_recon_all(job: Job) -> Any:
    """Run the program in a scratch folder of its own, and return Nipype's record of the run."""
    scratch = job.outcome.with_suffix("")
    scratch.mkdir(exist_ok=True)
    variables = {**job.environment, "HOME": str(scratch), "TMPDIR": str(scratch), "FS_TMPDIR": str(scratch)}
    assignments = [f"{name}={value}" for name, value in variables.items()]
    with _heartbeat(record_of(job.folder).with_suffix(".heartbeat")), chdir(scratch):
        start_or_resume = _prepare(job, scratch)
        command = ["recon-all", "-all", "-s", job.folder.name, *start_or_resume, *job.flags]
        # env -i keeps every other variable from it.
        line = shlex.join(["-i", *assignments, *command])
        return CommandLine("env", args=line, terminal_output="file", ignore_exception=True).run().runtime


class _Inputs(BaseInterfaceInputSpec):
    job = traits.Any(mandatory=True)


class Reconstruct(SimpleInterface):
    """The Nipype interface that runs one `Job`.

    It writes a failure to the job's `outcome` rather than raise it, so that it stops nobody else under any plugin.
    """

    input_spec = _Inputs

    def _run_interface(self, runtime: Any) -> Any:
        job = self.inputs.job
        try:
            reconstruct(job)
            write_json(job.outcome, {})
        except (AppError, OSError) as error:
            write_json(job.outcome, {"error": str(error), "busy": isinstance(error, BusyError)})
        return runtime


def _link_fsaverage(home: Path, subjects_dir: Path) -> None:
    """Link FreeSurfer's average brain into the subjects folder, before several jobs can race to do so."""
    link = subjects_dir / "fsaverage"
    if not link.exists():
        fresh = subjects_dir / f".{uuid.uuid4().hex}"
        fresh.symlink_to(home / "subjects" / "fsaverage")
        fresh.replace(link)


def _check_setup(settings: SmriSettings) -> tuple[Path, Path]:
    """FreeSurfer's folder and licence, or an error with everything that keeps recon-all from running."""
    problems = Problems()
    with problems.collect():
        home = installation.find_home()
    with problems.collect():
        licence = installation.find_licence(settings.fs_license_file)
    with problems.collect():
        installation.require_plain_path(settings.output_dir.resolve(), "Choose another output folder")
        installation.require_plain_path(settings.work.resolve(), "Choose another --work-dir")
    with problems.collect():
        require_scheduler(settings.nipype_plugin)
    problems.raise_any()
    return home, licence


def run_recon_all(settings: SmriSettings, images: Mapping[Scan, Sequence[Path]]) -> dict[Scan, AppError]:
    """Reconstruct each scan into the output folder, and return the failures."""
    failures: dict[Scan, AppError] = {}
    flags = {}
    for scan, paths in images.items():
        try:
            flags[scan] = installation.image_flags(scan.stem, paths)
        except AppError as error:
            log.warning("%s", error)
            failures[scan] = error
    if not flags:
        return failures

    home, licence = _check_setup(settings)
    subjects_dir = own_subjects_dir(settings).resolve()
    (subjects_dir / ".bids-asd").mkdir(parents=True, exist_ok=True)
    _link_fsaverage(home, subjects_dir)
    (settings.work / "nipype").mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=settings.work.resolve() / "nipype"))

    memory_gb = 40 if installation.major_version(home) >= 8 else 10
    environment = installation.environment(home, licence, subjects_dir)
    os.environ.setdefault("LOGNAME", os.environ.get("USER", str(os.getuid())))
    nipype.logging.getLogger("nipype.workflow").setLevel("ERROR")
    placement = place_jobs(settings, len(flags), memory_gb, scratch)
    jobs = {}
    for number, scan in enumerate(flags):
        options = [*flags[scan], "-openmp", str(placement.threads)]
        outcome = scratch / f"job{number}.json"
        jobs[scan] = Job(subjects_dir / scan.stem, settings.bids_dir, images[scan], options, environment, outcome)

    failures |= _run_jobs(jobs, placement, scratch)
    if all(job.outcome.exists() for job in jobs.values()):
        shutil.rmtree(scratch, ignore_errors=True)
    return failures


def _run_jobs(jobs: Mapping[Scan, Job], placement: Placement, scratch: Path) -> dict[Scan, AppError]:
    """Run the jobs as one Nipype workflow, and return the failures that their outcome files tell of."""
    workflow = nipype.Workflow("recon_all", base_dir=str(scratch))
    workflow.config["execution"] = {
        "crashdump_dir": str(scratch),
        "crashfile_format": "txt",
        "poll_sleep_duration": placement.poll_seconds,
    }
    for job in jobs.values():
        workflow.add_nodes([nipype.Node(Reconstruct(job=job), name=job.outcome.stem)])
    log.info("Running recon-all on %d scan(s), with Nipype's %s plugin. Each takes hours.", len(jobs), placement.name)
    crash = "it was stopped"
    try:
        with chdir(scratch):
            workflow.run(placement.plugin)
    except Exception as error:  # a scheduler killed or refused a job; the others have left their outcomes
        lines = str(error).strip().splitlines()
        crash = lines[-1] if lines else repr(error)

    failures = {}
    for scan, job in jobs.items():
        if not job.outcome.exists():
            message = f"recon-all did not finish for {scan.stem} ({crash}). See {scratch}, then run again."
            failures[scan] = AppError(message)
        elif outcome := read_json(job.outcome):
            kind = BusyError if outcome.get("busy") else AppError
            failures[scan] = kind(outcome["error"])
    return failures
