import multiprocessing
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from bids_asd.runtime import processes
from bids_asd.runtime.errors import DataError, InputOutputError, KilledError
from bids_asd.runtime.parallel import Workers

# pytest-xdist has a thread of its own, which no task here meets.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def busy(_=None):
    """When this began and ended, on a clock that all processes share."""
    began = time.monotonic()
    time.sleep(0.01)
    return began, time.monotonic()


def streamed(workers):
    made = []
    items = (made.append(busy()) for _ in range(12))
    return [*workers.stream(busy, items), *made]


def fail(error):
    raise error


@pytest.mark.parametrize("n_cpus", [1, 2, 3, 5])
def test_overlapping_jobs_their_threads_and_the_caller_together_keep_to_n_cpus(n_cpus):
    workers = Workers.of(n_cpus)
    with (
        workers.start("", dict.fromkeys(range(30), busy)) as first,
        workers.start("", dict.fromkeys(range(2), partial(streamed, workers))) as second,
    ):
        spans = [busy() for _ in range(10)]
        spans += [span for own in second().values() for span in own]
        spans += [busy(), *first().values(), *workers.run("", dict.fromkeys(range(30), busy)).values()]
    assert len(spans) == 119
    assert max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans) == n_cpus


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_results_keep_their_keys_and_order(monkeypatch, method):
    monkeypatch.setattr(processes, "_CONTEXT", multiprocessing.get_context(method))
    workers, sizes = Workers.of(2), [3_000_000, 0, 5, 70_000, 1]
    done = workers.run("", {size: partial(bytes, size) for size in sizes})
    assert [(key, len(value)) for key, value in done.items()] == [(size, size) for size in sizes]
    assert list(workers.stream(abs, range(0, -50, -1))) == list(range(50))


@pytest.mark.parametrize("n_cpus", [1, 2])
def test_bad_input_fails_one_task_and_a_full_disk_fails_all(n_cpus):
    tasks = {"bad": partial(fail, DataError("damaged")), "good": partial(abs, -3)}
    done, errors = Workers.of(n_cpus).attempt("", tasks)
    assert done == {"good": 3} and {key: str(error) for key, error in errors.items()} == {"bad": "damaged"}
    with pytest.raises(InputOutputError, match="full"):
        Workers.of(n_cpus).attempt("", tasks | {"disk": partial(fail, InputOutputError("full"))})


def test_an_error_in_a_task_keeps_its_traceback_and_ends_the_other_tasks_programs(tmp_path):
    record = tmp_path / "pid"
    program = f"import os, pathlib, time; pathlib.Path({str(record)!r}).write_text(str(os.getpid())); time.sleep(600)"

    def fail_later():
        while not record.exists() or not record.read_text():
            time.sleep(0.01)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        Workers.of(2).run("", {0: partial(subprocess.run, [sys.executable, "-c", program]), 1: fail_later})
    assert "fail_later" in caught.value.__notes__[0]
    assert has_ended(int(record.read_text()))


def test_a_killed_worker_is_noticed():
    with pytest.raises(KilledError):
        Workers.of(2).run("", {0: partial(signal.raise_signal, signal.SIGKILL), 1: partial(time.sleep, 600)})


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
        "Workers.of(2).run('', {0: task, 1: task})"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        os.kill(parent.pid, signal.SIGKILL)
    assert all(map(has_ended, pids))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines")
def test_a_confined_program_has_one_processor_and_the_caller_gets_its_own_back():
    before, program = os.sched_getaffinity(0), "import os; print(len(os.sched_getaffinity(0)))"
    with processes.confined():
        assert int(subprocess.check_output([sys.executable, "-c", program])) == 1
    assert os.sched_getaffinity(0) == before
