import dataclasses
import json
import re

import pytest

from bids_asd.cli.arguments import Parser
from bids_asd.cli.boutiques import descriptor_text
from bids_asd.cli.import_parser import add_import_arguments
from bids_asd.cli.parsers import APPS, add_compare_arguments, build_parser, parse
from bids_asd.cli.usage_page import usage_page
from bids_asd.smri.settings import CLASSIFIERS
from tests.support import PROJECT, call, run, summary_of


@pytest.mark.parametrize("app", APPS)
def test_every_setting_has_a_flag_in_both_spellings(app):
    flags = {flag for action in build_parser(app)._actions for flag in action.option_strings}
    for field in dataclasses.fields(APPS[app])[3:]:
        assert {f"--{field.name}", f"--{field.name.replace('_', '-')}"} <= flags


def test_labels_lose_their_prefix_and_nothing_else():
    arguments = ["in", "out", "group", "--participant_label", "s060", "sub-bus1", "sub-sub1", "--classifiers", "ALL"]
    given = parse(build_parser("smri"), arguments)
    assert (given["participant_label"], given["classifiers"]) == (("s060", "bus1", "sub1"), tuple(CLASSIFIERS))


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["subject"], 17),
        (["group", "--folds", "1"], 64),
        (["group", "--unknown"], 64),
        (["group", "--analysis-label", "../up"], 64),
        (["group", "--model", "m", "--permutations", "5"], 64),
        (["participant", "--participant-label", "absent"], 18),
        (["participant", "--session-label", "absent"], 18),
        (["group", "--participants-file", "absent.tsv"], 66),
        (["group", "--participants-file", "~nosuchuser/people.tsv"], 66),
    ],
)
def test_exit_codes(study, tmp_path, arguments, code):
    assert call("smri", study, tmp_path, *arguments) == code


@pytest.mark.parametrize("command", ["bids-asd", "bids-asd-smri", "bids-asd-eyetrack"])
def test_help_imports_nothing_heavy_and_needs_no_home(command):
    output = run(command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1", "HOME": "/nonexistent"})
    assert "usage:" in output and not re.search(r"\| +(numpy|pandas|rich|bids|joblib)$", output, re.MULTILINE)


@pytest.mark.parametrize("app", APPS)
def test_the_descriptor_is_current_and_valid(app):
    path = PROJECT / f"boutiques/bids-asd-{app}.json"
    assert path.read_text() == descriptor_text(app) == run(f"bids-asd-{app}", "--bids-exec-spec")
    assert run("bosh", "validate", path).strip() == "OK"


def test_the_usage_page_is_current():
    assert (PROJECT / "docs/usage.md").read_text() == usage_page()


def test_the_docs_name_only_real_flags_and_pages():
    importer = Parser("import-gaze")
    add_import_arguments(importer)
    comparer = Parser("compare")
    add_compare_arguments(comparer)
    actions = [action for parser in (*map(build_parser, APPS), importer, comparer) for action in parser._actions]
    flags = {flag for action in actions for flag in action.option_strings} | {"--bids-exec-spec"}
    for page in (*PROJECT.glob("*.md"), *(PROJECT / "docs").glob("*.md")):
        text = page.read_text()
        assert (
            set(re.findall(r"`(--[a-z-]+)", text)) - {"--unsquash", "--no-pull", "--cpus-per-task", "--entrypoint"}
            <= flags
        ), page
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)), page


@pytest.mark.parametrize("app", APPS)
def test_boutiques_launches_the_examples(study, tmp_path, app):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/bids").symlink_to(study)
    for level in ("participant", "group"):
        invocation = json.loads((PROJECT / f"boutiques/examples/{app}-{level}.json").read_text())
        (tmp_path / "invocation.json").write_text(json.dumps(invocation | {"Folds": 2, "SkipBidsValidation": True}))
        descriptor = PROJECT / f"boutiques/bids-asd-{app}.json"
        run(
            "bosh",
            "exec",
            "launch",
            "--no-container",
            "--skip-data-collection",
            descriptor,
            "invocation.json",
            cwd=tmp_path,
        )
        assert (tmp_path / f"{app}-output/sub-002.html").exists()
    assert summary_of(tmp_path / f"{app}-output")["n"] == 44
