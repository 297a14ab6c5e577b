"""Every kind of report, in a real browser."""

import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_brains, add_gaze, write_study
from tests.support import FILM, NO_DETECTORS, call, summary_of, write_json

MARKUP = "<img src=x onerror=alert(1)>$\\x{{7*7}}$&amp;"


@pytest.fixture(scope="module")
def visit():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)

        def text_of(path):
            page, faults = browser.new_page(offline=True), []
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", faults.append)
            page.on(
                "request",
                lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request.url),
            )
            page.goto(path.as_uri())
            assert not faults
            assert page.evaluate(
                "[...document.images].every(image => image.src.startsWith('data:') && image.naturalWidth)"
            )
            assert page.evaluate("[...document.querySelectorAll('use')].every(region => region.getBBox().width)")
            assert page.evaluate("document.querySelectorAll('figure').length && !document.scripts.length")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            text = page.evaluate("document.body.textContent")
            page.close()
            return text

        yield text_of


@pytest.mark.parametrize("app", ["smri", "eyetrack"])
def test_reports_are_whole_and_users_markup_stays_text(visit, tmp_path, app):
    root, output = tmp_path / "bids", tmp_path / "out"
    people = write_study(root, 21, 21, n_sites=2)
    add_brains(root, people, effect=2.5, vertices_per_region=10)
    add_gaze(root, people, FILM, Viewers(effect=6, frequency=60, lost=(0, 0)))
    people.replace({"Site1": f"site{MARKUP}", "ASD": f"group{MARKUP}"}).to_csv(root / "participants.tsv", sep="\t")
    write_json(root / "dataset_description.json", {"Name": f"name{MARKUP}", "BIDSVersion": "1.11.0"})
    for path in list((root / "stimuli").iterdir()):
        path.rename(path.with_stem("<b>film<i>"))
    events = root / "task-split_events.tsv"
    events.write_text(events.read_text().replace("split0", "<b>film<i>"))
    (tmp_path / "exclude.tsv").write_text(f"sub-002\treason{MARKUP}\n")

    assert call(app, root, output, "participant", "--participant-label", "001") == 0
    assert ("Euler number" if app == "smri" else "<b>film<i>.mp4") in visit(output / "sub-001.html")
    options = ["--control", "TD", *(NO_DETECTORS if app == "eyetrack" else ("--classifiers", "lr"))]
    extras = ("--folds", 2, "--as-published", "--permutations", 1, "--exclude-file", tmp_path / "exclude.tsv")
    assert call(app, root, output, "group", *options, *extras) == 0
    text = visit(output / "group.html")
    assert all(f"{kind}{MARKUP}" in text for kind in ("site", "group", "name", "reason"))
    assert f"etter than chance: AUC {summary_of(output)['auc']:.2f}" in text
    assert all(title in text for title in ("As published", "Permutation test", "Model card", "Precision in practice"))
    assert f"group{MARKUP}" in visit(output / "sub-001.html")
    figures = [ElementTree.parse(path).getroot() for path in (output / "group/figures").glob("*.svg")]
    assert len(figures) >= 6 and not [part for figure in figures for part in figure.iter() if part.tag.endswith("img")]

    assert call(app, root, output, "group", *options, "--model", output / "group/model") == 0
    assert "Predictions for 1 person" in visit(output / "group-applied.html")
    assert "More like the" in visit(output / "sub-002_desc-applied.html")
    assert "training set" in visit(output / "sub-001_desc-applied.html")
