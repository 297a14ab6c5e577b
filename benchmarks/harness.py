"""Timing, and the studies that several benchmarks share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import psutil

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_feature_table, add_gaze, write_study
from bids_asd.demo.video import Film
from bids_asd.evaluation.diagnosis import Diagnosis

DIAGNOSIS = Diagnosis({"case": "ASD", "control": "TD"})
# For the parts that would otherwise take hours.
ONCE = ("--repeats", 1)
# Each peer's requirement. They get environments of their own, since julearn needs an older scikit-learn than ours.
PEERS = {"julearn": "julearn==0.3.4", "pymovements": "pymovements==0.28.0", "polars": "polars==2.2.0"}
PAPER_FILM = Film((1920, 1080), n_clips=9, clip_seconds=6, frame_rate=30)


def timed(work, repeats=1):
    """The shortest time of some repeats, and the result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def row(work, theirs, ours, target, agreement, agrees):
    """`target` is the least ratio of their time to ours, if there is one."""
    agreement += "" if agrees else "; **they differ**"
    verdict = f"{target:.3g}x, {'met' if theirs / ours >= target else 'missed'}" if target else ""
    return work, f"{theirs:.3g} s", f"{ours:.3g} s", f"{theirs / ours:.3g}x", verdict, agreement


def _line(program, arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    processors: float

    def row(self, name):
        return (
            name,
            f"{self.seconds:.1f} s" if self.seconds >= 1 else f"{self.seconds:.2f} s",
            f"{self.megabytes:,.0f} MB",
            f"{self.processors:.1f}",
        )


@dataclass(frozen=True)
class Bench:
    """Where the benchmarks work. If `is_quick`, they take small inputs."""

    folder: Path
    real_data: Path | None
    is_quick: bool = False
    n_cpus: int = joblib.cpu_count()

    class LackError(Exception):
        """A part needs something that is not there, which the message names."""

    @property
    def data(self):
        if self.real_data is None:
            raise self.LackError("BIDS_ASD_TEST_DATA")
        return self.real_data

    @property
    def abide(self):
        return "--features-table", *sorted(self.data.glob("abide1/derivatives/tables/?h.aparc_table_*.tsv"))

    @property
    def abide_with_aseg(self):
        return "--features-table", *sorted(self.data.glob("abide1/derivatives/tables/*"))

    @property
    def detectors(self):
        return "--detector-dir", self.data / "detectors"

    def fresh(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def seconds(self, program, *arguments):
        """The time of a command with nothing beside it, since watching its memory takes a processor's time."""
        return timed(partial(subprocess.run, _line(program, arguments), capture_output=True, check=True))[0]

    def peer(self, name, *arguments):
        """Runs a peer's script, which is installed first if need be. Gives its time, and what it printed as JSON."""
        environment = self.folder / f"peer-{PEERS[name]}"
        python = environment / "bin/python"
        if not (environment / "installed").exists():
            venv.create(environment, clear=True, symlinks=True)
            install = "pip", "install", "--quiet", "--compile-bytecode", "--python", python, PEERS[name]
            subprocess.run(_line("uv", install), check=True)
            (environment / "installed").touch()
        line = [python, Path(__file__).with_name("peers") / f"run_{name}.py", *map(str, arguments)]
        seconds, printed = timed(partial(subprocess.check_output, line))
        return seconds, json.loads(printed.splitlines()[-1])

    def command(self, program, *arguments):
        """Runs an installed command. Memory is the peak of all its processes together, shared pages counting once."""
        peak, before, started = 0, os.times(), time.perf_counter()
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(_line(program, arguments), stdout=log, stderr=log)
            while process.poll() is None:
                with suppress(psutil.Error):
                    tree = [root := psutil.Process(process.pid), *root.children(recursive=True)]
                    peak = max(peak, sum(one.memory_full_info().pss for one in tree))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(0.5, 0.005 + (time.perf_counter() - started) / 20))
            log.seek(0)
            if process.returncode:
                raise subprocess.SubprocessError(log.read())
        seconds, after = time.perf_counter() - started, os.times()
        return Usage(seconds, peak / 1e6, (sum(after[2:4]) - sum(before[2:4])) / seconds)

    def summary(self, app, root, name, *options):
        self.command(f"bids-asd-{app}", root, self.folder / name, "group", "--skip-bids-validation", *options)
        return json.loads((self.folder / name / "group/summary.json").read_text())

    def brain_table(self, n, n_sites=12, seed=0):
        """A synthetic study with the 544 features in a table: its folder, and the option that names the table."""
        root = self.folder / f"brains-{n}-{seed}"
        if not (root / "derivatives").exists():
            add_feature_table(root, write_study(root, n // 2, n // 2, n_sites, seed), effect=0.5, seed=seed)
        return root, ("--features-table", root / "derivatives/features.tsv")

    def viewers(self, film=PAPER_FILM, scale=1, seed=0, pattern="geometric"):
        """A synthetic study of 76 + 30 children, times `scale`. Its oracle's scores are in code/oracle.json."""
        name = f"film-{film.size[0]}-{film.n_clips}-{film.seed}"
        root, stimuli = self.folder / f"{name}-{scale}-{pattern}-{seed}", self.folder / name
        if not (root / "code/oracle.json").exists():
            people = write_study(root, round(76 * scale), round(30 * scale), 1, seed)
            if stimuli.exists():
                shutil.copytree(stimuli, root / "stimuli", dirs_exist_ok=True)
            scores = add_gaze(root, people, film, Viewers(pattern=pattern), seed)
            shutil.copytree(root / "stimuli", stimuli, dirs_exist_ok=True)
            (root / "code").mkdir()
            scores.to_json(root / "code/oracle.json")
        return root
