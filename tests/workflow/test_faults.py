"""Kills, full disks, changed inputs, wrong folders and oversized files."""

import gzip
import os
import re
import resource
import signal
import struct
import sys
import time
import zipfile
from functools import partial

import cv2
import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from bids_asd.demo.video import Film, write_film
from tests.support import (
    QUICK,
    call,
    exclusions_of,
    like_a_terminal,
    one_viewer,
    predictions_of,
    run,
    snapshot,
    start,
    table_study,
    tsv,
)


@pytest.fixture
def analysis(tmp_path):
    """The arguments of a small smri group run."""
    return [tmp_path / "bids", tmp_path / "out", "group", "--features-table", table_study(tmp_path / "bids"), *QUICK]


def results(output):
    return {name: content for name, content in snapshot(output).items() if not re.match(r"work|\.group", name.parts[0])}


def test_a_rerun_does_nothing_until_an_input_a_setting_or_an_output_changes(analysis, capsys):
    output, table = analysis[1], analysis[4]

    def is_reused(*options):
        assert call("smri", *analysis, *options) == 0
        return "Nothing has changed" in capsys.readouterr().err

    assert not is_reused() and is_reused()
    first = predictions_of(output)
    (output / "sub-001.html").unlink()
    assert not is_reused() and (output / "sub-001.html").exists() and predictions_of(output).equals(first)
    assert not is_reused("--seed", 1) and not predictions_of(output).equals(first)
    features, dates = tsv(table, 0), table.stat()
    features.iloc[0] *= 1.05
    features.to_csv(table, sep="\t")
    os.utime(table, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert not is_reused() and not predictions_of(output).equals(first)


def test_a_rerun_removes_its_outdated_files_and_none_of_the_users(analysis, tmp_path):
    call("smri", *analysis)
    (analysis[1] / "group/notes.txt").write_text("mine")
    (tmp_path / "exclude.txt").write_text("sub-001\n")
    assert call("smri", *analysis, "--exclude-file", tmp_path / "exclude.txt") == 0
    assert not list(analysis[1].glob("sub-001/**/*.*")) and (analysis[1] / "group/notes.txt").read_text() == "mine"


def test_damaged_checkpoints_are_computed_again(analysis):
    call("smri", *analysis)
    first = predictions_of(analysis[1])
    for path in analysis[1].glob("work/folds/*/*.npz"):
        path.write_bytes(path.read_bytes()[:200])
    (analysis[1] / "group/provenance.json").write_text("{")
    assert call("smri", *analysis) == 0 and predictions_of(analysis[1]).equals(first)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_earlier_results_and_resumes_its_folds(analysis, tmp_path, capsys, number):
    output = analysis[1]
    call("smri", *analysis)
    before, old = results(output), set(output.glob("work/folds/*/*.npz"))
    longer = [*analysis, "--repeats", 12]
    process = start("bids-asd-smri", *longer, "--skip-bids-validation", "--n-cpus", 2, preexec_fn=like_a_terminal)
    while len(set(output.glob("work/folds/*/*.npz")) - old) < 3:
        assert process.poll() is None
        time.sleep(0.005)
    os.killpg(process.pid, number)
    log = process.communicate()[0]
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number) and "Traceback" not in log, log
    assert results(output) == before
    finished = {path: path.stat().st_mtime_ns for path in set(output.glob("work/folds/*/*.npz")) - old}
    assert call("smri", *longer) == 0
    assert f"reusing {len(finished)} of 25" in capsys.readouterr().err
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert call("smri", longer[0], tmp_path / "unbroken", *longer[2:]) == 0
    assert predictions_of(output).equals(predictions_of(tmp_path / "unbroken"))


def test_a_disk_that_takes_no_more_leaves_earlier_results_whole(analysis):
    call("smri", *analysis)
    before = results(analysis[1])
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (40_000, 40_000))
    log = run(
        "bids-asd-smri", *analysis, "--seed", 1, "--skip-bids-validation", "--n-cpus", 1, expect=74, preexec_fn=limit
    )
    assert "free space" in log and results(analysis[1]) == before


def test_refuses_a_second_job_on_the_same_analysis(analysis):
    with FileLock(analysis[1] / ".group.lock"):
        assert call("smri", *analysis) == 75


@pytest.mark.parametrize("output", ["bids", "bids/results", "link", "file/below", "other"])
def test_refuses_an_output_folder_that_is_not_ours(analysis, tmp_path, output):
    (tmp_path / "link").symlink_to("bids")
    (tmp_path / "file").write_text("x")
    call("eyetrack", analysis[0], tmp_path / "other", "participant")
    before = snapshot(tmp_path)
    assert call("smri", analysis[0], tmp_path / output, *analysis[2:]) == 73
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("output", ["bids/derivatives/smri", "."], ids=["in derivatives", "around the dataset"])
def test_reads_a_dataset_near_its_output(analysis, tmp_path, output):
    assert call("smri", analysis[0], tmp_path / output, *analysis[2:], "--work-dir", tmp_path) == 0
    assert len(predictions_of(tmp_path / output)) == 30


def test_users_text_never_becomes_a_formula(analysis, tmp_path):
    people = analysis[0] / "participants.tsv"
    people.write_text(people.read_text().replace("Alder", "=cmd|calc!A1"))
    (tmp_path / "exclude.csv").write_text('participant_id,reason\nsub-001,"@SUM(1)\n\t+2"\n')
    assert call("smri", *analysis, "--exclude-file", tmp_path / "exclude.csv") == 0
    assert set(predictions_of(analysis[1])["site"]) == {"'=cmd|calc!A1"}
    assert exclusions_of(analysis[1]) == {"sub-001": "'@SUM(1) +2"}


def run_capped(*command):
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
    return run(*command, "--n-cpus", 1, expect=65, preexec_fn=limit)


@pytest.mark.parametrize("kind", ["recording", "samples", "image", "video size", "video length"])
def test_refuses_gaze_or_a_stimulus_past_a_limit_within_a_memory_cap(tmp_path, kind):
    bomb = {"recording": gzip.compress(b"1" * 2**24) * 600, "samples": gzip.compress(b"1\t2\t3\n" * 2**20) * 20}
    name = "film.avi" if "video" in kind else "picture.png"
    root = one_viewer(
        tmp_path / "bids", bomb.get(kind, "0\t5\t7\n"), events=f"onset\tduration\tstim_file\n0\t1\t{name}\n"
    )
    path = root / "stimuli" / name
    if kind == "image":
        Image.new("1", (12_000, 12_000)).save(path)
    elif kind == "video size":
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 1, (9000, 16))
        writer.write(np.zeros((16, 9000, 3), np.uint8))
        writer.release()
    elif kind == "video length":
        write_film(Film((64, 36), 1, 1), path)
        content = bytearray(path.read_bytes())
        # The stream header's scale and rate: one frame an hour.
        struct.pack_into("<II", content, content.index(b"strh") + 28, 3600, 1)
        path.write_bytes(content)
    assert "over the limit" in run_capped("bids-asd-eyetrack", root, tmp_path / "out", "participant")


@pytest.mark.parametrize("kind", ["bytes", "cells", "workbook"])
def test_refuses_a_table_past_a_limit_within_a_memory_cap(analysis, tmp_path, kind):
    path = tmp_path / ("people.xlsx" if kind == "workbook" else "people.csv")
    if kind == "workbook":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
            book.open("sheet.xml", "w") as sheet,
        ):
            for _ in range(65):
                sheet.write(bytes(2**24))
    else:
        path.write_bytes(b"participant_id,group\n" + b"1,2,3,4,5,6,7,8,9,0\n" * (2_500_000 if kind == "cells" else 1))
        os.truncate(path, path.stat().st_size if kind == "cells" else 2**33)
    assert "over the limit" in run_capped("bids-asd-smri", *analysis, "--participants-file", path)


def test_a_sigterm_that_arrives_during_a_fork_stops_the_run():
    program = """
import os, signal, sys, time
from bids_asd.cli.main import _guarded
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
sys.exit(_guarded(lambda: time.sleep(30) if os.fork() else os._exit(0)))
"""
    assert "Stopped" in run(sys.executable, "-c", program, expect=143)
