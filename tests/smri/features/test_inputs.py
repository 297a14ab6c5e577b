"""The files that labs have: statistics without surfaces, any parcellation, and volumes that only some people have."""

import shutil

import numpy as np
import pandas as pd
import pytest
from nibabel.freesurfer import read_annot, read_morph_data, write_annot

from bids_asd.demo.study import add_brains, write_study
from bids_asd.smri.freesurfer.anatomy import regions_of
from tests.smri.stats_files import regional_values, stats_study, write_statistics
from tests.support import QUICK, call, exclusions_of, predictions_of, summary_of, tsv

SCHAEFER = "Schaefer2018_100Parcels_7Networks_order"


def schaefer(n):
    return [(side, f"7Networks_{side.upper()}_Vis_{number}") for side in ("lh", "rh") for number in range(1, n + 1)]


GLASSER = [(f"{side.lower()}h", f"{side}_{area}_ROI") for side in "LR" for area in ("V1", "p9-46v", "4", "OP2-3")]
OWN = [(side, name) for side in ("lh", "rh") for name in ("front", "back", "top", "insula")]


def group(root, *options, output="out"):
    return call("smri", root / "bids", root / output, "group", *QUICK, *options)


def as_table(root, values, name="table.tsv"):
    values.to_csv(root / name, sep="\t")
    return "--features-table", root / name


def measures_of(output):
    return tsv(output / "group/measures.tsv", 0)


@pytest.mark.parametrize(
    ("regions", "name", "flag", "flag_for_tables"),
    [
        (regions_of("dk"), "aparc", None, None),
        (regions_of("dkt"), "aparc.DKTatlas", None, None),
        (regions_of("destrieux"), "aparc.a2009s", "Destrieux", None),
        (schaefer(6), SCHAEFER, SCHAEFER, None),
        (schaefer(6), SCHAEFER, "schaefer", None),
        (GLASSER, "HCPMMP1", "glasser", None),
        (OWN[:3] + OWN[4:7], "My_Atlas", "My_Atlas", "My_Atlas"),
    ],
)
def test_statistics_and_tables_of_any_parcellation_give_the_same(tmp_path, regions, name, flag, flag_for_tables):
    values = stats_study(tmp_path / "bids", 8, regions, name)
    assert group(tmp_path, *(("--parcellation", flag) if flag else ())) == 0
    assert summary_of(tmp_path / "out")["n_features"] == 4 * len(regions) + 37
    cortex = values.filter(regex="^[lr]h_")
    pd.testing.assert_frame_equal(measures_of(tmp_path / "out")[cortex.columns], cortex, check_dtype=False)
    assert measures_of(tmp_path / "out")["intracranial_volume"].tolist() == values["eTIV"].tolist()

    named = ("--parcellation", flag_for_tables) if flag_for_tables else ()
    assert group(tmp_path, *as_table(tmp_path, values), *named, output="tables") == 0
    pd.testing.assert_frame_equal(predictions_of(tmp_path / "tables"), predictions_of(tmp_path / "out"))
    is_drawn = name.startswith("aparc")
    for page in ("group.html", "sub-001.html"):
        assert (f'href="#lh-{regions[0][1]}"' in (tmp_path / "out" / page).read_text()) == is_drawn
        assert regions[0][1] in (tmp_path / "out" / page).read_text()


def test_a_tables_first_heading_names_its_parcellation_and_totals_are_no_regions(tmp_path):
    values = stats_study(tmp_path / "bids", 6, OWN).filter(regex="^lh_.*thickness")
    values = values.assign(**{"lh_???_thickness": 0.9, "lh_MeanThickness_thickness": 2.5, "ADOS": 3})
    assert group(tmp_path, *as_table(tmp_path, values.rename_axis("lh.lobes.thickness"))) == 0
    assert summary_of(tmp_path / "out")["n_features"] == 4
    assert "in the lobes parcellation" in (tmp_path / "out/group.html").read_text()


def test_unknown_regions_are_no_features_unless_something_names_their_parcellation(tmp_path, capsys):
    values = stats_study(tmp_path / "bids", 6, OWN[:3] + OWN[4:7]).filter(regex="^[lr]h_")
    assert group(tmp_path, *as_table(tmp_path, values)) == 65
    assert "--parcellation" in capsys.readouterr().err


def test_freesurfer_6s_spelling_of_destrieux_is_7s_and_a_misspelling_is_refused(tmp_path, capsys):
    values = stats_study(tmp_path / "bids", 6, regions_of("destrieux"), "aparc.a2009s").filter(like="thickness")
    assert group(tmp_path, *as_table(tmp_path, values.rename(columns=lambda name: name.replace("_and_", "&")))) == 0
    assert set(measures_of(tmp_path / "out")) == set(values)
    misspelt = values.rename(columns={"lh_G_cuneus_thickness": "lh_G_cuneuss_thickness"})
    assert group(tmp_path, *as_table(tmp_path, misspelt)) == 65
    assert "is it lh_G_cuneus_thickness?" in " ".join(capsys.readouterr().err.split())


def test_tables_of_two_parcellations_need_a_choice(tmp_path, capsys):
    dk = as_table(tmp_path, stats_study(tmp_path / "bids", 6).filter(like="thickness"), "dk.tsv")
    finer = as_table(tmp_path, stats_study(tmp_path / "other", 6, GLASSER).filter(like="thickness"), "finer.tsv")
    assert group(tmp_path, *dk, finer[1]) == 65
    assert "--parcellation" in capsys.readouterr().err
    for name, n_features in (("dk", 68), ("glasser", 8)):
        assert group(tmp_path, *dk, finer[1], "--parcellation", name) == 0
        assert summary_of(tmp_path / "out")["n_features"] == n_features
    assert group(tmp_path, *dk, "--parcellation", "destrieux") == 65
    assert group(tmp_path, *dk, "--features", "bounds") == 65


def test_a_model_from_tables_scores_reconstructions_as_it_does_their_tables(tmp_path):
    training = stats_study(tmp_path / "bids", 10).drop(columns="lh_insula_area")
    assert group(tmp_path, *as_table(tmp_path, training), "--covariates", "ICV", output="trained") == 0
    new = tmp_path / "new"
    values = stats_study(new / "bids", 3, seed=1)
    assert group(new, "--model", tmp_path / "trained") == 0
    assert group(new, "--model", tmp_path / "trained", *as_table(new, values), output="tables") == 0
    assert predictions_of(new / "out")["predicted"].count() == 6
    pd.testing.assert_frame_equal(predictions_of(new / "out"), predictions_of(new / "tables"))


def test_a_model_refuses_another_size_of_schaefers_parcellation(tmp_path, capsys):
    assert group(tmp_path, *as_table(tmp_path, stats_study(tmp_path / "bids", 6, schaefer(6)))) == 0
    for n, code in ((6, 0), (12, 65)):
        stats_study(tmp_path / str(n) / "bids", 2, schaefer(n), SCHAEFER, seed=1)
        assert group(tmp_path / str(n), "--model", tmp_path / "out") == code
    assert "same size" in " ".join(capsys.readouterr().err.split())


@pytest.fixture
def brains(tmp_path):
    add_brains(tmp_path / "bids", write_study(tmp_path / "bids", 6, 6, n_sites=1), effect=3, vertices_per_region=40)
    return tmp_path / "bids/derivatives/freesurfer"


def from_vertices(folder):
    """A reconstruction's regional values, computed plainly and rounded as FreeSurfer would print them."""
    parts = {}
    for side in ("lh", "rh"):
        labels, _, names = read_annot(folder / f"label/{side}.aparc.annot")
        files = {name: read_morph_data(folder / f"surf/{side}.{name}") for name in ("area", "volume", "thickness")}
        vertices = pd.DataFrame(files, dtype=float)[labels > 0].groupby(np.char.decode(names)[labels[labels > 0]])
        parts[side] = vertices.agg({"area": "sum", "volume": "sum", "thickness": "mean"})
    return pd.concat(parts).assign(curvature=0.1 + 0.001 * np.arange(68))


def test_regional_features_can_be_had_from_vertices_but_for_curvature(tmp_path, brains):
    assert group(tmp_path, "--features", "regional", "--no-subcortical") == 0
    assert summary_of(tmp_path / "out")["n_features"] == 204
    expected = from_vertices(brains / "sub-003").drop(columns="curvature").stack()
    found = measures_of(tmp_path / "out").loc["sub-003", expected.index.map("_".join)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_annotation_of_ones_own_gives_bounds(tmp_path, brains):
    names = ["Background+FreeSurfer_Defined_Medial_Wall", *(f"part{number}" for number in range(300)), "unused"]
    colours = np.column_stack([np.arange(302) % 250 + 1, np.arange(302) // 250, np.ones((302, 2), int)])
    for path in brains.glob("*/label/?h.aparc.annot"):
        labels = np.arange(len(read_annot(path)[0])) % 301
        write_annot(path.with_name(f"{path.name[:2]}.fine.annot"), labels, colours, names)
    assert call("smri", tmp_path / "bids", tmp_path / "out", "participant", "--parcellation", "fine") == 0
    table = tsv(tmp_path / "out/sub-001/anat/sub-001_desc-fine_morph.tsv", [0, 1, 2])
    assert len(table) == 2 * 300 * 4
    vertices = read_morph_data(brains / "sub-001/surf/rh.thickness")[labels == 300]
    assert table.loc[("rh", "part299", "thickness"), "median"] == pytest.approx(np.median(vertices))


def prune(folder):
    write_statistics(folder, from_vertices(folder))
    shutil.rmtree(folder / "surf")
    shutil.rmtree(folder / "label")


def test_where_some_have_only_statistics_nobody_is_lost_unless_bounds_are_asked_for(tmp_path, brains):
    prune(brains / "sub-002")
    assert group(tmp_path) == 0
    assert (summary_of(tmp_path / "out")["n"], summary_of(tmp_path / "out")["n_features"]) == (12, 204 + 37)
    assert group(tmp_path, "--features", "bounds") == 0
    assert (summary_of(tmp_path / "out")["n"], summary_of(tmp_path / "out")["n_features"]) == (11, 544 + 37)
    assert "only regional statistics" in exclusions_of(tmp_path / "out")["sub-002"]


@pytest.mark.parametrize("is_same_brain", [True, False])
def test_deleting_the_surfaces_loses_nothing_that_was_measured_of_them(tmp_path, brains, is_same_brain):
    one = ("participant", "--participant-label", "002")
    assert call("smri", tmp_path / "bids", tmp_path / "out", *one) == 0
    path = tmp_path / "out/sub-002/anat/sub-002_desc-dk_morph.tsv"
    before = path.read_bytes()
    prune(brains / "sub-002")
    if not is_same_brain:
        write_statistics(brains / "sub-002", from_vertices(brains / "sub-003"))
    assert call("smri", tmp_path / "bids", tmp_path / "out", *one) == 0
    assert (path.read_bytes() == before) == is_same_brain == tsv(path)["median"].notna().any()


DAMAGE = {
    "cut in a row": (lambda text: text[:-30], "truncated"),
    "empty": (lambda text: "", "truncated"),
    "cut between rows": (lambda text: "".join(text.splitlines(keepends=True)[:-2]), "missing features"),
    "a word": (lambda text: text.replace("1733 ", "1733 x", 1), "truncated"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_one_damaged_statistics_file_stops_nobody_else(tmp_path, name):
    change, message = DAMAGE[name]
    stats_study(tmp_path / "bids", 6)
    path = tmp_path / "bids/derivatives/freesurfer/sub-002/stats/lh.aparc.stats"
    path.write_text(change(path.read_text()))
    assert group(tmp_path) == 0
    assert message in exclusions_of(tmp_path / "out")["sub-002"] and summary_of(tmp_path / "out")["n"] == 11


def test_warns_of_volumes_that_were_computed_in_two_ways(tmp_path, capsys):
    stats_study(tmp_path / "bids", 6)
    values = regional_values(np.random.default_rng(0), regions_of("dk"))
    write_statistics(tmp_path / "bids/derivatives/freesurfer/sub-002", values, method="-no-th3")
    assert group(tmp_path) == 0
    assert "volumes of sub-002 were computed" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("source", ["reconstructions", "tables"])
@pytest.mark.parametrize(
    ("n_lacking", "flags", "n", "n_volumes"),
    [(1, (), 23, 37), (4, (), 24, 0), (4, ("--subcortical",), 20, 37), (1, ("--no-subcortical",), 24, 0)],
)
def test_subcortical_volumes_are_used_where_nearly_everybody_has_them(tmp_path, source, n_lacking, flags, n, n_volumes):
    values = stats_study(tmp_path / "bids", 12, GLASSER, "glasser")
    values.iloc[:n_lacking, 32:] = np.nan
    for person in values.index[:n_lacking]:
        (tmp_path / f"bids/derivatives/freesurfer/{person}/stats/aseg.stats").unlink()
    options = as_table(tmp_path, values) if source == "tables" else ("--parcellation", "glasser")
    assert group(tmp_path, *options, *flags) == 0
    assert (summary_of(tmp_path / "out")["n"], summary_of(tmp_path / "out")["n_features"]) == (n, 32 + n_volumes)


def test_head_size_as_a_covariate_removes_a_difference_that_is_only_head_size(tmp_path, capsys):
    values = stats_study(tmp_path / "bids", 40, GLASSER).filter(regex="_area$|eTIV")
    is_case = tsv(tmp_path / "bids/participants.tsv", 0)["group"] == "ASD"
    values["eTIV"] += 1.5e5 * is_case
    areas = values.columns[:-1]
    values[areas] = (values[areas] ** 0.3).mul(values["eTIV"] / 7500, axis="index")
    for flags, is_found in (((), True), (("--covariates", "intracranial_volume"), False)):
        assert group(tmp_path, *as_table(tmp_path, values), *flags) == 0
        assert (tsv(tmp_path / "out/group/effects.tsv", 0).loc[areas, "q"] < 0.05).tolist() == [is_found] * 8
        assert summary_of(tmp_path / "out")["beats_chance"] == is_found
    assert group(tmp_path, *as_table(tmp_path, values[areas]), "--covariates", "eTIV") == 65
    assert "nor in anybody's data" in " ".join(capsys.readouterr().err.split())
