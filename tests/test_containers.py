"""The scripts of the images and of SLURM, on small archives and a stand-in for sbatch."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support import PATH, PROJECT, run, write_program

SCRIPTS = PROJECT / "containers"


@pytest.mark.parametrize("top", ["freesurfer", "./freesurfer"])
def test_unpacks_either_layout_of_the_archive_without_a_licence(tmp_path, top):
    with tarfile.open(tmp_path / "archive.tar.gz", "w:gz") as archive:
        archive.add(PROJECT / "tests/stand_in", top)
        for unwanted in ("license.txt", "subjects/bert/README"):
            archive.add(PROJECT / "NOTICE", f"{top}/{unwanted}")
    run("sh", SCRIPTS / "unpack-freesurfer.sh", tmp_path / "archive.tar.gz", tmp_path / "home")
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/**/*") if path.is_file()}
    assert files == {"home/bin/recon-all", "home/build-stamp.txt", "home/subjects/fsaverage/README"}


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="needs gcc and ldd")
def test_a_build_fails_only_if_a_program_that_recon_all_reaches_lacks_a_library(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "main.c").write_text("int main() { return 0; }")
    subprocess.run(["gcc", "-shared", "-o", "libabsent.so", "main.c"], cwd=tmp_path, check=True)
    lacking = ["-Wl,--no-as-needed", "-L.", "-labsent"]
    for name, libraries in (("mri_convert", []), ("gauss_4dfp", lacking), ("freeview", lacking), ("other", lacking)):
        subprocess.run(["gcc", "-o", f"bin/{name}", "main.c", *libraries], cwd=tmp_path, check=True)
    script = "#!/bin/tcsh\n# other\necho see other\nset cmd = (talairach_avi)\nfreeview\nBEGINHELP\nother\n"
    (tmp_path / "bin/recon-all").write_text(script)
    (tmp_path / "bin/talairach_avi").write_text("#!/bin/tcsh\nmri_convert a b\nrecon-all\n")
    assert "All 3 programs" in run("sh", SCRIPTS / "check-libraries.sh", tmp_path)
    (tmp_path / "bin/talairach_avi").write_text("#!/bin/tcsh\n${RELEASE}/gauss_4dfp a\n")
    assert "gauss_4dfp: libabsent.so => not found" in run("sh", SCRIPTS / "check-libraries.sh", tmp_path, expect=1)


SBATCH = """
import json, os, subprocess, sys
arguments, script = sys.argv[1:], sys.stdin.read()
with open("submitted", "a+") as submitted:
    print(json.dumps(arguments), file=submitted)
    submitted.seek(0)
    print(len(submitted.readlines()))
size = int(arguments[arguments.index("--array") + 1].split("-")[1]) if "--array" in arguments else 0
if size >= int(os.environ["LIMIT"]):
    sys.exit("sbatch: error: Batch job submission failed: Invalid job array specification")
for index in range(1, size + 1):
    variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(index), "SLURM_CPUS_PER_TASK": "2"}
    subprocess.run(["bash", "-c", script, "job", *arguments[arguments.index("/dev/stdin") + 1 :]], env=variables)
"""


@pytest.mark.parametrize(("n_people", "limit", "n_arrays"), [(1001, 1001, 2), (9, 4, 3)])
def test_every_person_gets_one_job_within_the_clusters_array_size(tmp_path, n_people, limit, n_arrays):
    people = [f"sub-{number:04}" for number in range(n_people)]
    for person in people:
        (tmp_path / "bids" / person).mkdir(parents=True)
    write_program(tmp_path / "bin/sbatch", SBATCH, sys.executable)
    write_program(tmp_path / "bin/scontrol", f'echo "MaxArraySize            = {limit}"')
    write_program(tmp_path / "bin/apptainer", 'for last; do :; done; echo "$last" >> ran')
    variables = {"PATH": f"{tmp_path}/bin:{PATH}", "LIMIT": str(limit)}
    run("bash", SCRIPTS / "slurm-array.sh", "image.sif", "bids", "out", cwd=tmp_path, env=variables)
    assert (tmp_path / "ran").read_text().split() == people
    group = json.loads((tmp_path / "submitted").read_text().splitlines()[-1])
    assert "afterany:" + ":".join(map(str, range(1, n_arrays + 1))) in group
