import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from bids_asd.runtime.errors import DataError, InputOutputError, KilledError
from bids_asd.runtime.parallel import Workers
from tests.support import PROJECT, QUICK, run, start, table_study


def busy(_=None):
    """When this began and ended, on a clock that all processes share."""
    began = time.monotonic()
    time.sleep(0.05)
    return began, time.monotonic()


def fail(error):
    raise error


def most_at_once(spans):
    return max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans)


@pytest.mark.parametrize("n_cpus", [1, 2, 3])
def test_overlapping_stages_share_n_cpus_workers(n_cpus):
    workers = Workers(n_cpus)
    with workers.start("", dict.fromkeys(range(20), busy)) as first:
        spans = [*workers.run("", dict.fromkeys(range(40), busy)).values(), *first().values()]
    assert len(spans) == 60 and most_at_once(spans) == n_cpus
    assert most_at_once(list(workers.stream(busy, range(12)))) == n_cpus


def test_results_keep_their_keys_and_order():
    workers, sizes = Workers(2), [3_000_000, 0, 5, 70_000, 1]
    done = workers.run("", {size: partial(bytes, size) for size in sizes})
    assert [(key, len(value)) for key, value in done.items()] == [(size, size) for size in sizes]
    assert list(workers.stream(abs, range(0, -50, -1))) == list(range(50))


def test_a_stream_does_not_run_ahead_of_a_slow_reader():
    items = iter(range(1000))
    stream = Workers(2).stream(abs, items)
    assert next(stream) == 0
    time.sleep(0.3)
    assert next(items) < 5


def grow():
    """Keep more memory than loky takes for a leak, for longer than it waits between its checks."""
    sys.__dict__.setdefault("ballast", b"x" * 400_000_000)
    time.sleep(1.2)
    return os.getpid()


def test_a_worker_that_holds_a_large_library_is_kept():
    program = (
        "import os; from bids_asd.runtime.parallel import Workers; from tests.runtime.test_parallel import busy, grow\n"
        "Workers(2).run('', dict.fromkeys(range(40), busy))\n"
        "print(len(set(Workers(2).run('', dict.fromkeys(range(4), grow)).values())))"
    )
    assert run(sys.executable, "-c", program, cwd=PROJECT) == "2\n"


@pytest.mark.parametrize("n_cpus", [1, 2])
def test_bad_input_fails_one_task_and_a_full_disk_fails_all(n_cpus):
    tasks = {"bad": partial(fail, DataError("damaged")), "good": partial(abs, -3)}
    done, errors = Workers(n_cpus).attempt("", tasks)
    assert done == {"good": 3} and {key: str(error) for key, error in errors.items()} == {"bad": "damaged"}
    with pytest.raises(InputOutputError, match="full"):
        Workers(n_cpus).attempt("", tasks | {"disk": partial(fail, InputOutputError("full"))})


def test_an_error_in_a_task_keeps_its_traceback_and_ends_the_other_tasks_programs(tmp_path):
    record = tmp_path / "pid"
    program = f"import os, pathlib, time; pathlib.Path({str(record)!r}).write_text(str(os.getpid())); time.sleep(600)"

    def fail_later():
        while not record.exists() or not record.read_text():
            time.sleep(0.01)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        Workers(2).run("", {0: partial(subprocess.run, [sys.executable, "-c", program]), 1: fail_later})
    assert "fail_later" in str(caught.value.__cause__)
    assert has_ended(int(record.read_text()))


def test_a_killed_worker_is_noticed():
    with pytest.raises(KilledError):
        Workers(2).run("", {0: partial(signal.raise_signal, signal.SIGKILL), 1: partial(time.sleep, 600)})


def has_ended(pid):
    try:
        for _ in range(3000):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        return True
    return False


def test_workers_end_when_only_their_parent_is_killed():
    program = (
        "import os, time; from bids_asd.runtime.parallel import Workers\n"
        "def task(): os.write(1, b'%d\\n' % os.getpid()); time.sleep(600)\n"
        "Workers(2).run('', {0: task, 1: task})"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        os.kill(parent.pid, signal.SIGKILL)
    assert all(map(has_ended, pids))


@pytest.mark.parametrize("victim", ["the command", "a worker"])
def test_a_kill_leaves_no_process_of_a_run_behind(tmp_path, victim):
    table = table_study(tmp_path / "bids")
    options = ["--features-table", table, *QUICK, "--permutations", 9999, "--n-cpus", 2]
    command = start("bids-asd-smri", tmp_path / "bids", tmp_path / "out", "group", *options)
    while len(list(tmp_path.glob("out/work/folds/*/*.npz"))) < 10:
        assert command.poll() is None
        time.sleep(0.01)
    family = psutil.Process(command.pid).children(recursive=True)
    workers = []
    for process in family:
        # A short-lived child may have ended since it was listed.
        with suppress(psutil.NoSuchProcess):
            workers += [process] * ("popen_loky" in " ".join(process.cmdline()))
    assert len(workers) == 2
    (command if victim == "the command" else workers[0]).kill()
    log = command.communicate(timeout=60)[0]
    assert all(has_ended(process.pid) for process in family)
    if victim == "a worker":
        assert command.returncode == 1 and "was killed" in log and "Traceback" not in log, log
