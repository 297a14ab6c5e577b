"""The participant level with a stand-in for recon-all."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import nibabel
import numpy as np
import psutil
import pytest

from tests.support import PATH, PROJECT, call, like_a_terminal, run, snapshot, start, tsv, write_json, write_program


def write_t1w(root, name, shape=(8, 8, 8), size=1.0, seed=0):
    folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
    path = root.joinpath(*folders, "anat", f"{name}_T1w.nii.gz")
    path.parent.mkdir(parents=True, exist_ok=True)
    data = np.random.default_rng([seed, *name.encode()]).integers(255, size=shape, dtype=np.uint8)
    path.write_bytes(gzip.compress(nibabel.Nifti1Image(data, np.diag([size] * 3 + [1])).to_bytes(), mtime=0))
    return path


class Lab:
    def __init__(self, folder):
        # recon-all would stop at either the space or the "-version".
        self.root, self.output = folder / "ds-version2 $(x)", folder / "out"
        self.home = shutil.copytree(PROJECT / "tests/stand_in", folder / "freesurfer")
        self.subjects = self.output / "sourcedata/freesurfer"
        (self.home / "license.txt").write_text("a licence")
        write_t1w(self.root, "sub-01")
        self.plan({})

    def plan(self, behaviour):
        write_json(self.home / "plan.json", behaviour)

    def run(self, *options):
        return call("smri", self.root, self.output, "participant", *options)

    def calls(self):
        log = self.home / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def tables(self):
        return sorted(path.name.split("_desc")[0] for path in self.output.glob("sub-*/**/*_desc-dk_morph.tsv"))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("FREESURFER_HOME", str(tmp_path / "freesurfer"))
    monkeypatch.delenv("FS_LICENSE", raising=False)
    return Lab(tmp_path)


@pytest.mark.parametrize(
    "stamp",
    ["stable-pub-v6.0.1-f53a55a", "linux-ubuntu22_x86_64-7.4.1-20230614", "linux-ubuntu22_x86_64-8.1.0-20250719"],
)
def test_reconstructs_once_under_each_version(lab, monkeypatch, stamp):
    monkeypatch.setenv("DEBUG", "1")
    (lab.home / "build-stamp.txt").write_text(f"freesurfer-{stamp}")
    assert lab.run() == 0
    (lab.home / "license.txt").unlink()
    assert lab.run() == 0
    (only,) = lab.calls()
    assert "DEBUG" not in only["environment"]
    assert len(tsv(lab.output / "sub-01/anat/sub-01_desc-dk_morph.tsv").dropna()) == 272
    assert json.loads((lab.output / "sub-01/anat/sub-01_desc-dk_morph.json").read_text())["FreeSurferVersion"] in stamp


def test_several_images_sessions_and_a_wide_field_of_view(lab):
    for name in ("sub-02_ses-a_run-1", "sub-02_ses-a_run-2", "sub-02_ses-a_part-phase"):
        write_t1w(lab.root, name)
    write_t1w(lab.root, "sub-02_ses-b", (289, 4, 4))
    run("bids-asd-smri", lab.root, lab.output, "participant", "--n-cpus", 2, "--nipype-plugin", "MultiProc")
    calls = {one["subject"]: one["arguments"] for one in lab.calls()}
    assert lab.tables() == sorted(calls) == ["sub-01", "sub-02_ses-a", "sub-02_ses-b"]
    assert calls["sub-02_ses-a"].count("-i") == 2
    assert ["-cw256" in calls[name] for name in sorted(calls)] == [False, False, True]
    assert all(arguments[-2:] == ["-openmp", "1"] for arguments in calls.values())


def test_a_lone_job_gets_all_the_threads_and_the_licence_from_the_flag(lab, tmp_path):
    (tmp_path / "mine.txt").write_text("my licence")
    run("bids-asd-smri", lab.root, lab.output, "participant", "--n-cpus", 3, "--license_file", "mine.txt", cwd=tmp_path)
    (only,) = lab.calls()
    assert only["arguments"][-2:] == ["-openmp", "3"] and only["environment"]["FS_LICENSE"] == str(
        tmp_path / "mine.txt"
    )
    assert not any(b"my licence" in content for content in snapshot(lab.output).values())


def test_refuses_to_start_without_the_columns_that_a_model_needs(lab, capsys):
    assert lab.run("--model", PROJECT / "tests/fixtures/format-1/smri-lr") == 65
    assert "adjusts for age, sex" in capsys.readouterr().err and not lab.calls()


def test_refuses_to_start_without_a_licence(lab, capsys):
    assert lab.run("--fs-license-file", "/absent/license.txt") == 66
    assert "mounted" in capsys.readouterr().err
    (lab.home / "license.txt").unlink()
    assert lab.run() == 66
    assert "--fs-license-file" in capsys.readouterr().err and not lab.calls()


@pytest.mark.parametrize("behaviour", ["fail", "die", "die-early"])
def test_a_failure_stops_nobody_else_and_is_resumed_with_nothing_deleted(lab, behaviour):
    write_t1w(lab.root, "sub-02")
    lab.plan({"sub-01": behaviour})
    assert lab.run() == 1
    assert lab.tables() == ["sub-02"]
    (lab.subjects / "sub-01/my-edits.txt").write_text("precious")
    lab.plan({})
    assert lab.run() == 0
    assert lab.tables() == ["sub-01", "sub-02"] and len(lab.calls()) == 3
    assert ("-i" in lab.calls()[-1]["arguments"]) == (behaviour == "die-early")
    assert [path.read_text() for path in lab.subjects.rglob("my-edits.txt")] == ["precious"]


@pytest.mark.parametrize(
    ("owner", "age", "code"), [("alive", 0, 75), ("dead", 0, 0), ("elsewhere", 600, 75), ("elsewhere", 30_000, 0)]
)
def test_a_live_lock_is_respected_and_a_dead_one_recovered(lab, owner, age, code):
    lab.plan({"sub-01": "fail"})
    assert lab.run() == 1
    lab.plan({})
    finished = subprocess.Popen(["true"])
    finished.wait()
    host = "another-node" if owner == "elsewhere" else socket.gethostname()
    scripts = lab.subjects / "sub-01/scripts"
    (scripts / "IsRunning.lh+rh").write_text(
        f"HOST {host}\nPROCESSID {os.getpid() if owner == 'alive' else finished.pid}\n"
    )
    for path in scripts.iterdir():
        os.utime(path, (time.time() - age,) * 2)
    assert lab.run() == code
    assert len(lab.calls()) == (2 if code == 0 else 1)


def test_a_supplied_folder_is_never_written_to(lab, tmp_path):
    write_t1w(lab.root, "sub-02")
    lab.plan({"sub-02": "fail"})
    lab.run()
    supplied = lab.subjects.rename(tmp_path / "supplied")
    before = snapshot(supplied)
    lab.plan({})
    assert lab.run("--fs-subjects-dir", supplied) == 0
    assert snapshot(supplied) == before
    assert [path.name for path in lab.subjects.glob("sub-*")] == ["sub-02"]


def test_a_changed_image_is_reconstructed_again(lab):
    lab.run()
    first = (lab.output / "sub-01/anat/sub-01_desc-dk_morph.tsv").read_text()
    write_t1w(lab.root, "sub-01")
    assert lab.run() == 0 and len(lab.calls()) == 1
    write_t1w(lab.root, "sub-01", seed=1)
    assert lab.run() == 0 and len(lab.calls()) == 2
    assert (lab.output / "sub-01/anat/sub-01_desc-dk_morph.tsv").read_text() != first
    assert len(list(lab.subjects.glob("superseded/sub-01_*/surf/lh.area"))) == 1


def test_refuses_unusable_images_together_and_does_the_rest(lab, capsys, tmp_path):
    write_t1w(lab.root, "sub-02_acq-fine")
    write_t1w(lab.root, "sub-02_acq-coarse", size=1.2)
    write_t1w(lab.root, "sub-03", (8, 8, 8, 2))
    cut = write_t1w(lab.root, "sub-04", (30, 30, 30))
    cut.write_bytes(cut.read_bytes()[:9000])
    assert lab.run() == 65
    log = capsys.readouterr().err
    assert all(
        log.index(cause) < log.index("Running recon-all") for cause in ("--bids-filter-file", "3D", "not a readable")
    )
    write_json(tmp_path / "filter.json", {"t1w": {"acquisition": "fine"}})
    assert lab.run("--participant-label", "02", "--bids-filter-file", tmp_path / "filter.json") == 0
    assert lab.tables() == ["sub-01", "sub-02"]


def test_sixteen_jobs_some_killed_give_the_same_tables_as_one(lab, tmp_path):
    labels = [f"{number:02}" for number in range(1, 17)]
    for label in labels:
        write_t1w(lab.root, f"sub-{label}")
    assert call("smri", lab.root, tmp_path / "alone", "participant") == 0
    (lab.home / "calls.jsonl").unlink()
    rng = np.random.default_rng(0)
    victims = rng.choice(labels, 6, replace=False).tolist()
    lab.plan({f"sub-{label}": 600 for label in victims})

    def submit(label):
        return start(
            "bids-asd-smri", lab.root, lab.output, "participant", "--participant-label", label, start_new_session=True
        )

    jobs = {label: submit(label) for label in labels}
    for number, label in enumerate(victims):
        # Two die at a random moment of starting up, and the others inside recon-all.
        deadline = time.monotonic() + (rng.uniform(0, 4) if number < 2 else 300)
        while time.monotonic() < deadline and not (lab.subjects / f"sub-{label}/surf/lh.area").exists():
            time.sleep(0.05)
        os.killpg(jobs[label].pid, 9)
    outputs = {label: job.communicate()[0] for label, job in jobs.items()}
    assert [label for label, job in jobs.items() if job.returncode] == sorted(victims), outputs
    lab.plan({})
    for job in [submit(label) for label in victims]:
        output = job.communicate()[0]
        assert job.returncode == 0, output

    def tables(output):
        return {path.name: path.read_bytes() for path in output.glob("sub-*/anat/*.tsv")}

    assert len(tables(lab.output)) == 16 and tables(lab.output) == tables(tmp_path / "alone")
    assert json.loads((lab.output / "dataset_description.json").read_text())["DatasetType"] == "derivative"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("victim", "number", "n_cpus", "code"),
    [
        ("terminal", signal.SIGINT, 1, 130),
        ("terminal", signal.SIGINT, 2, 130),
        ("command", signal.SIGTERM, 1, 143),
        ("command", signal.SIGTERM, 2, 143),
        ("worker", signal.SIGKILL, 2, 1),
        ("command", signal.SIGKILL, 2, -9),
    ],
)
def test_a_signal_during_recon_all_leaves_nothing_running_and_can_be_resumed(lab, victim, number, n_cpus, code):
    for name in ("sub-02", "sub-03"):
        write_t1w(lab.root, name)
    lab.plan({"sub-01": 600, "sub-02": 600, "sub-03": 600})
    write_json(lab.home / "plugin.json", {"n_procs": n_cpus})
    options = ("--n-cpus", n_cpus, "--nipype-plugin-args", lab.home / "plugin.json")
    command = start("bids-asd-smri", lab.root, lab.output, "participant", *options, preexec_fn=like_a_terminal)

    def sleeping():
        try:
            return [one for one in psutil.Process(command.pid).children(recursive=True) if one.name() == "sleep"]
        except psutil.NoSuchProcess:
            # A short-lived child ended while it was being looked at.
            return []

    wait_until(lambda: len(sleeping()) == n_cpus)
    started = psutil.Process(command.pid).children(recursive=True)
    (worker,) = (one for one in sleeping()[0].parents() if one.ppid() == command.pid)
    os.kill({"terminal": -command.pid, "command": command.pid, "worker": worker.pid}[victim], number)
    log = command.communicate(timeout=20)[0]
    assert command.returncode == code and "Traceback" not in log, log
    assert ("a worker was killed" in log) == (victim == "worker")
    wait_until(lambda: not any(map(is_alive, started)), seconds=5)
    assert len(lab.calls()) == n_cpus
    lab.plan({})
    assert lab.run() == 0 and len(lab.tables()) == 3


RECEIPT = 'Your job 7 ("x") has been submitted'
GONE_FROM_SGE = "echo '<job_info/>'; echo Following jobs do not exist: 7 >&2"
# Each scheduler's program that submits, and its answer; the one that asks about an ended job, and its script.
SCHEDULERS = {
    "SLURM": ("sbatch", "Submitted batch job 7", "squeue", ""),
    "SGE": ("qsub", RECEIPT, "qstat", GONE_FROM_SGE),
    "PBS": ("qsub", "7.server", "qstat", "echo job_state = C"),
    "LSF": ("bsub", "Job <7> is submitted to queue <normal>.", "bjobs", "echo DONE"),
    "Condor": ("condor_qsub", RECEIPT, "condor_q", ""),
}
REQUESTS = {
    "SLURM": "--cpus-per-task=2 --mem=10G --time=23:00:00",
    "SGE": "-pe smp 2 -l h_rt=23:00:00,mem_free=5G",
    "PBS": "-l nodes=1:ppn=2,mem=10gb,walltime=23:00:00",
    "LSF": "-n 2 -W 23:00 -M 10GB -R span[hosts=1] rusage[mem=10GB]",
    "Condor": "-l procs=2,mem=10GB",
}


def submit_to(scheduler, lab, folder):
    """Starts the command on what it takes for a login node of 128 processors."""
    program = "import joblib, sys; joblib.cpu_count = lambda: 128; from bids_asd.cli.main import smri; sys.exit(smri())"
    arguments = (lab.root, lab.output, "participant", "--nipype-plugin", scheduler)
    return start(sys.executable, "-c", program, *arguments, env={"PATH": f"{folder}/bin:{PATH}"})


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_schedulers_job_asks_for_what_one_reconstruction_needs(lab, tmp_path, scheduler):
    submit, receipt, query, ended = SCHEDULERS[scheduler]
    script = f"printf %s \"$*\" > {tmp_path}/request; for last; do :; done; sh $last > /dev/null 2>&1; echo '{receipt}'"
    write_program(tmp_path / "bin" / submit, script)
    write_program(tmp_path / "bin" / query, ended)
    command = submit_to(scheduler, lab, tmp_path)
    log = command.communicate(timeout=120)[0]
    assert command.returncode == 0 and lab.tables() == ["sub-01"], log
    assert (tmp_path / "request").read_text().startswith(REQUESTS[scheduler])
    assert lab.calls()[0]["arguments"][-2:] == ["-openmp", "2"]


def test_waiting_jobs_cost_one_query_a_minute_and_are_withdrawn_on_a_signal(lab, tmp_path):
    for name in ("sub-02", "sub-03"):
        write_t1w(lab.root, name)
    write_program(
        tmp_path / "bin/sbatch", f"echo >> {tmp_path}/jobs; echo Submitted batch job $(wc -l < {tmp_path}/jobs)"
    )
    write_program(tmp_path / "bin/squeue", f"echo $2 | tee -a {tmp_path}/queries")
    write_program(tmp_path / "bin/scancel", f"echo $@ > {tmp_path}/cancelled")
    command = submit_to("SLURM", lab, tmp_path)
    wait_until((tmp_path / "queries").exists)
    time.sleep(5)
    command.terminate()
    command.communicate(timeout=20)
    assert command.returncode == 143 and len((tmp_path / "queries").read_text().split()) == 1
    assert (tmp_path / "cancelled").read_text().split() == ["1", "2", "3"]


def test_our_reconstruction_of_someone_who_has_left_the_dataset_is_not_used(lab):
    write_t1w(lab.root, "sub-02")
    assert lab.run() == 0
    shutil.rmtree(lab.root / "sub-02")
    assert lab.run() == 0
    assert lab.run("--participant-label", "02") == 66 and (lab.subjects / "sub-02/surf/lh.area").exists()
