"""Machines on which a library is absent or broken."""

import configparser
import sys

import pytest
from packaging.requirements import Requirement

from tests.support import NO_DETECTORS, PROJECT, QUICK, run, summary_of, table_study


def requirements_on(python, system, machine):
    setup = configparser.ConfigParser()
    setup.read(PROJECT / "setup.cfg")
    listed = map(Requirement, setup["options"]["install_requires"].strip().splitlines())
    platform = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    return [one for one in listed if not one.marker or one.marker.evaluate(platform)]


@pytest.mark.parametrize(
    ("platform", "has_wheel"),
    [
        (("3.11", "linux", "x86_64"), True),
        (("3.14", "linux", "aarch64"), True),
        (("3.13", "darwin", "arm64"), True),
        (("3.12", "darwin", "x86_64"), False),
        (("3.15", "linux", "x86_64"), False),
    ],
)
def test_tensorflow_is_required_only_where_it_has_a_wheel_and_with_a_numpy_that_it_takes(platform, has_wheel):
    required = requirements_on(*platform)
    assert sum(one.name.startswith("tensorflow") for one in required) == has_wheel
    assert not has_wheel or not all("2.6.0" in one.specifier for one in required if one.name == "numpy")


def test_without_tensorflow_eyetrack_names_the_learners_that_work(study, tmp_path):
    program = (
        "import sys; sys.modules['tensorflow'] = None; from bids_asd.cli.main import eyetrack; sys.exit(eyetrack())"
    )
    command = (sys.executable, "-c", program, study, tmp_path, "group", "--skip-bids-validation", *NO_DETECTORS)
    assert "--learner svm" in run(*command, expect=69) and not list(tmp_path.glob("sub-*"))
    run(*command, "--learner", "svm", "--folds", 2)
    assert summary_of(tmp_path)["auc"] > 0.9


@pytest.mark.parametrize(
    ("library", "failure", "n_cpus"),
    [("tensorflow", "AttributeError", 1), ("xgboost", "OSError", 2), ("pandas", "ValueError", 1)],
)
def test_a_broken_library_is_named_and_not_called_our_fault(study, tmp_path, library, failure, n_cpus):
    (tmp_path / f"{library}.py").write_text(f"raise {failure}('built for another version')")
    command = ["bids-asd-eyetrack", study, tmp_path / "out", "group", *NO_DETECTORS]
    if library != "tensorflow":
        options = ("--features-table", table_study(tmp_path / "bids"), *QUICK, "--classifiers", "xgb")
        command = ["bids-asd-smri", tmp_path / "bids", tmp_path / "out", "group", *options]
    log = run(*command, "--skip-bids-validation", "--n-cpus", n_cpus, env={"PYTHONPATH": str(tmp_path)}, expect=69)
    assert f"library {library} cannot be imported ({failure}: built for another version)" in log
    assert "fault in bids-asd" not in log and ("--learner svm" in log) == (library == "tensorflow")
