"""The three commands."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bids_asd import __version__
from bids_asd.cli.arguments import Number, Parser, path
from bids_asd.cli.boutiques import add_descriptor_flag
from bids_asd.cli.import_parser import add_import_arguments, import_settings
from bids_asd.cli.parsers import APPS, add_compare_arguments, build_parser, parse
from bids_asd.runtime.errors import AppError, InputOutputError, KilledError, failed_import
from bids_asd.runtime.parallel import collect_garbage_rarely, when_parent_ends
from bids_asd.runtime.progress import CALLER_VARIABLE, log, start_logging
from bids_asd.smri.settings import CPUS_PER_JOB, SCHEDULERS

# Work is spread by task, so each library keeps to one thread: --n-cpus then holds, and sums do not depend on it.
_THREADS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")
ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in _THREADS},
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # glibc would hand each large array's memory back, and a tenth of a worker's time would go in getting it again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "NIPYPE_NO_ET": "1",
    "NO_ET": "1",
    "OPENCV_LOG_LEVEL": "SILENT",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}


def _available_cpus() -> int:
    from joblib import cpu_count

    allotted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cpu_count(), int(allotted)) if allotted.isdecimal() else cpu_count()


def run_app(app: str, given: dict[str, Any]) -> None:
    """Run an app, "smri" or "eyetrack", in this process. `given` has the settings that the user gave, by field name."""
    n_cpus = CPUS_PER_JOB if given.get("nipype_plugin") in SCHEDULERS else _available_cpus()
    settings = APPS[app](**{"n_cpus": n_cpus, **given})
    if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111  (Path.home raises for an unknown user)
        for name in ("MPLCONFIGDIR", "KERAS_HOME", "XDG_CACHE_HOME"):
            os.environ.setdefault(name, str(settings.work / "home"))
    from bids_asd.workflow.run import run

    run(import_module(f"bids_asd.{app}.app").APP, settings)


def _stop(number: int, _: object) -> None:
    """Treat a signal like Ctrl-C, so that the run cleans up on its way out."""
    raise KeyboardInterrupt(number)


def _repeat_lost_stop(unraisable: Any) -> None:
    """Send a signal again if Python discarded its exception, as it does in a fork's hooks and in destructors."""
    stop = unraisable.exc_value
    if isinstance(stop, KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), _signal_of(stop))).start()
    else:
        sys.__unraisablehook__(unraisable)


def _signal_of(stop: KeyboardInterrupt) -> int:
    return stop.args[0] if stop.args else signal.SIGINT


def _guarded(work: Callable[[], None], crash_folder: Path | None = None) -> int:
    """Set up this process, do the `work`, and return the exit code. Any failure becomes a message."""
    os.environ.update(ENVIRONMENT)
    collect_garbage_rarely()
    start_logging()
    sys.unraisablehook = _repeat_lost_stop
    signal.signal(signal.SIGTERM, _stop)
    if caller := os.environ.get(CALLER_VARIABLE):
        when_parent_ends(int(caller), partial(os.kill, os.getpid(), signal.SIGTERM))
    try:
        work()
    except KeyboardInterrupt as stop:
        log.error("Stopped. Finished work is kept, and the same command resumes it.")
        return 128 + _signal_of(stop)
    except Exception as error:
        explained = _explain(error, crash_folder)
        log.error("%s", explained)
        return explained.exit_code
    return 0


def _explain(error: Exception, crash_folder: Path | None) -> AppError:
    """What to tell the user of any exception. Only an unforeseen one leaves its traceback in `crash_folder`."""
    if isinstance(error, AppError):
        return error
    if library_error := failed_import(error):
        return library_error
    if isinstance(error, OSError):
        return InputOutputError(f"{error}. Check the free space and permissions, then run again.")
    if isinstance(error, MemoryError | KilledError):
        return AppError("A process ran out of memory or was killed. Ask for more memory, or lower --n-cpus.")
    details = "".join(traceback.format_exception(error))
    with suppress(OSError):
        if crash_folder:
            crash_folder.mkdir(parents=True, exist_ok=True)
            crash = crash_folder / f"crash-{os.getpid()}.txt"
            crash.write_text(details)
            details = str(crash)
    return AppError(f"This is a fault in bids-asd: {error!r}. Please report it, with {details}")


def _app(app: str, arguments: Sequence[str] | None = None) -> int:
    parser = build_parser(app)
    add_descriptor_flag(parser, app)
    given = parse(parser, arguments)
    return _guarded(partial(run_app, app, given), given["output_dir"] / "logs")


def smri(arguments: Sequence[str] | None = None) -> int:
    """The `bids-asd-smri` command. Returns its exit code."""
    return _app("smri", arguments)


def eyetrack(arguments: Sequence[str] | None = None) -> int:
    """The `bids-asd-eyetrack` command. Returns its exit code."""
    return _app("eyetrack", arguments)


def tools(arguments: Sequence[str] | None = None) -> int:
    """The `bids-asd` command, which imports gaze, compares analyses, and so on. Returns its exit code."""
    parser = Parser("bids-asd", description="Tools that go with bids-asd-smri and bids-asd-eyetrack.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    importing = "turn a tracker's exports into a BIDS dataset"
    add_import_arguments(commands.add_parser("import-gaze", help=importing, description=f"{importing.capitalize()}."))
    add_compare_arguments(commands.add_parser("compare", help="compare two analyses of the same people"))
    demo = commands.add_parser("demo", help="make a synthetic study in DIR, and run both apps on it, offline")
    demo.add_argument("folder", type=path, metavar="DIR")
    demo.add_argument("--seed", type=Number(int, 0, 2**32 - 1), default=0, metavar="N", help="seeds the study")
    demo.add_argument("--n-cpus", "--n_cpus", type=Number(int, 1, 4096), metavar="N", help="processors to use")
    fetch = commands.add_parser("fetch-detectors", help="download the weights of the face and person detectors")
    fetch.add_argument(
        "folder", type=path, metavar="DIR", nargs="?", help="default: BIDS_ASD_DETECTORS, else your cache"
    )
    given = parser.parse_args(arguments)
    if given.command == "import-gaze":
        return _guarded(
            partial(_import_gaze, {name: value for name, value in vars(given).items() if name != "command"})
        )
    if given.command == "compare":
        output_dir = getattr(given, "output_dir", Path.cwd())
        return _guarded(partial(_compare, given.analyses, output_dir, hasattr(given, "shared_people")))
    if given.command == "demo":
        return _guarded(partial(_demo, given.folder, given.seed, given.n_cpus))
    return _guarded(partial(_fetch_detectors, given.folder))


def _import_gaze(given: dict[str, Any]) -> None:
    from bids_asd.eyetrack.importers.run import import_gaze

    import_gaze(import_settings({"n_cpus": _available_cpus(), **given}))


def _compare(analyses: Sequence[Path], output_dir: Path, shared_only: bool) -> None:
    from bids_asd.workflow.comparing import compare_analyses

    page = compare_analyses(analyses, output_dir, shared_only)
    sys.stdout.write("\n".join([page.headline, *page.lead, f"See {output_dir / 'comparison.html'}\n"]))


def _demo(folder: Path, seed: int, n_cpus: int | None) -> None:
    from bids_asd.demo.study import write_demo

    study = (folder / "bids").resolve()
    log.info("The demo's data are synthetic, with planted effects. Its accuracy says nothing about real people.")
    write_demo(study, seed)
    gaze_options: dict[str, Any] = {"skip_features": ("face", "people")}
    if not find_spec("tensorflow"):
        log.info("TensorFlow is not installed, so eyetrack runs with --learner svm.")
        gaze_options["learner"] = "svm"
    for app, options in (("smri", {}), ("eyetrack", gaze_options)):
        log.info("Running bids-asd-%s on %s", app, study)
        given = {"bids_dir": study, "output_dir": folder / app, "analysis_level": "group", **options}
        if n_cpus:
            given["n_cpus"] = n_cpus
        run_app(app, given)
    reports = "".join(f"  {folder / app / 'group.html'}\n" for app in APPS)
    sys.stdout.write(f"Reports on the synthetic study:\n{reports}")


def _fetch_detectors(folder: Path | None) -> None:
    from bids_asd.eyetrack.stimulus import weights

    folder = weights.chosen_folder(folder) or weights.default_folder()
    for one in weights.WEIGHTS.values():
        weights.fetch(one, folder)
    sys.stdout.write(f"{folder}\n")
