"""Every kind of report, in a real browser."""

import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_brains, add_gaze, write_study
from tests.support import FILM, NO_DETECTORS, call, call_tools, exclusions_of, run, summary_of, tsv, write_json

MARKUP = "<img src=x onerror=alert(1)>$\\x{{7*7}}$&amp;"


@pytest.fixture(scope="module")
def visit():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)

        def text_of(path, has_figures=True):
            page, faults = browser.new_page(offline=True), []
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", faults.append)
            page.on(
                "request",
                lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request.url),
            )
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
            assert not faults
            assert page.evaluate(
                "[...document.images].every(image => image.src.startsWith('data:') && image.naturalWidth)"
            )
            assert page.evaluate("[...document.querySelectorAll('use')].every(region => region.getBBox().width)")
            assert not page.evaluate("document.scripts.length")
            assert page.evaluate("document.querySelectorAll('figure').length") or not has_figures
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
    people.replace({"Alder": f"site{MARKUP}", "ASD": f"group{MARKUP}"}).to_csv(root / "participants.tsv", sep="\t")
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
    assert all(f"{kind}{MARKUP}" in text for kind in ("site", "group", "name"))
    assert f"reason{MARKUP}" in exclusions_of(output)["sub-002"]
    assert f"etter than chance: AUC {summary_of(output)['auc']:.2f}" in text
    assert all(title in text for title in ("As published", "Permutation test", "Model card", "Precision in practice"))
    assert f"group{MARKUP}" in visit(output / "sub-001.html")
    figures = [ElementTree.parse(path).getroot() for path in (output / "group/figures").glob("*.svg")]
    assert len(figures) >= 6 and not [part for figure in figures for part in figure.iter() if part.tag.endswith("img")]

    assert call(app, root, output, "group", *options, "--model", output / "group/model") == 0
    assert "Predictions for 1 person" in visit(output / "group-applied.html", has_figures=app == "eyetrack")
    verdict = "More like the" if summary_of(output)["beats_chance"] else "No verdict"
    assert verdict in visit(output / "sub-002_desc-applied.html")
    assert "training set" in visit(output / "sub-001_desc-applied.html")


@pytest.mark.parametrize("app", ["smri", "eyetrack"])
def test_reports_on_a_target_and_a_comparison_are_whole_and_users_markup_stays_text(visit, study, tmp_path, app):
    people = tsv(study / "participants.tsv", 0)
    people[f"score{MARKUP}"] = people["age"] + 9 * (people["group"] == "ASD")
    people[f"hand{MARKUP}"] = ["<b>left", "right"] * 22
    people.to_csv(tmp_path / "people.tsv", sep="\t")
    options = ["--participants-file", tmp_path / "people.tsv", "--folds", 2, *NO_DETECTORS * (app == "eyetrack")]
    named = ("--target", f"score{MARKUP}", "--confounds", f"hand{MARKUP}", "--permutations", 1)
    assert call(app, study, tmp_path / "<b>", "group", *options, *named) == 0
    text = visit(tmp_path / "<b>/group.html")
    assert all(part in text for part in (f"score{MARKUP}", f"hand{MARKUP}", "<b>left", "Table 1", "Permutation test"))
    assert f"score{MARKUP}" in visit(tmp_path / "<b>/sub-001.html")
    shutil.copytree(tmp_path / "<b>/group", tmp_path / "other/group")
    assert call_tools("compare", tmp_path / "<b>", tmp_path / "other", "-o", tmp_path) == 0
    assert "<b> and other are not shown to differ" in visit(tmp_path / "comparison.html")


@pytest.mark.parametrize("app", ["smri", "eyetrack"])
def test_the_group_report_tells_of_no_person_and_no_path(tmp_path, app):
    root, output = tmp_path / "bids", tmp_path / "out"
    people = write_study(root, 11, 11, n_sites=1)
    add_brains(root, people, vertices_per_region=10)
    add_gaze(root, people, FILM, Viewers(frequency=60, lost=(0, 0)))
    people.loc["sub-001", ["site", "age"]] = "Lonely", 11.26
    people.loc["sub-005", "group"] = "Rett syndrome"
    people.to_csv(root / "participants.tsv", sep="\t")
    (tmp_path / "exclude.tsv").write_text("sub-002\ta seizure in the scanner\n")
    for path in (*root.glob("sub-003/beh/*.gz"), root / "derivatives/freesurfer/sub-003/surf/lh.area"):
        path.write_bytes(path.read_bytes()[:100])
    holes = "".join(f"# Measure {side}SurfaceHoles, x, Holes, 400, unitless\n" for side in ("lh", "rh"))
    aseg = root / "derivatives/freesurfer/sub-004/stats/aseg.stats"
    aseg.write_text(aseg.read_text() + holes)
    options = ["--case", "ASD", "--control", "TD", *(NO_DETECTORS if app == "eyetrack" else ("--classifiers", "lr"))]
    run(f"bids-asd-{app}", root, output, "group", *options, "--folds", 2, "--exclude-file", tmp_path / "exclude.tsv")
    assert (
        call(app, root, output, "group", *options, "--model", output / "group/model", "--participant-label", "002") == 0
    )
    for name in ("group.html", "group-applied.html"):
        text = re.sub(r"data:[^\"]+|<svg.*?</svg>", "", (output / name).read_text())
        assert not re.search(rf"sub-\d|seizure|Rett|<td>Lonely<|11\.3 \(11\.3|{tmp_path}|(?<![.\d])002\b", text)
    assert "listed in the exclusion file" in (output / "group.html").read_text()
    assert set(exclusions_of(output)) == {"sub-002", "sub-003", "sub-005"}
