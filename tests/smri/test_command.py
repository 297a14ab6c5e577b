import json
import shutil

import numpy as np
import pandas as pd
import pytest
from nibabel.freesurfer import read_annot, read_morph_data
from sklearn.metrics import roc_auc_score

from bids_asd.dataset.validator import validate
from bids_asd.demo.brains import PLANTED, write_reconstruction
from bids_asd.demo.study import add_brains, write_study
from bids_asd.evaluation.intervals import auc_interval
from tests.support import (
    QUICK,
    call,
    cohort_of,
    exclusions_of,
    predictions_of,
    run,
    summary_of,
    table_study,
    tsv,
    write_json,
)

PLANTED_REGIONS = {feature[:2] for feature in PLANTED}


def leading_lime_regions(output, n):
    maps = pd.concat(tsv(path) for path in output.glob("sub-*/anat/*_desc-lime_morph.tsv"))
    return set(maps["weight"].fillna(0).abs().groupby([maps["hemisphere"], maps["region"]]).mean().nlargest(n).index)


def test_finds_the_planted_effect(smri_output):
    summary, predictions = summary_of(smri_output), predictions_of(smri_output)
    assert (summary["n"], summary["n_features"], summary["beats_chance"]) == (44, 581, True)
    assert summary["auc"] > 0.85 > max(summary["baselines"][name] for name in ("demographics", "scan_quality"))
    by_site = [roc_auc_score(own["is_case"], own["score"]) for _, own in predictions.groupby("site")]
    assert summary["auc"] == pytest.approx(np.mean(by_site))
    assert summary["auc_pooled"] == pytest.approx(roc_auc_score(predictions["is_case"], predictions["score"]))
    assert summary["leave_one_site_out"]["auc"] > 0.8
    assert all(site["local"]["n"] == 22 for site in summary["sites"].values())
    assert set(summary["as_published"]["shuffled"]["sites"]) == {"Alder", "Birch"}


def test_planted_regions_head_the_atlas_and_the_lime_maps(smri_output):
    atlas = tsv(smri_output / "group/atlas.tsv").query("scope == 'global'")
    assert sorted(atlas["rank"]) == list(range(1, 582))
    assert {(row.hemisphere, row.region, row.measure) for row in atlas.nsmallest(6, "rank").itertuples()} <= set(
        PLANTED
    )
    assert leading_lime_regions(smri_output, 3) <= PLANTED_REGIONS
    prediction = json.loads((smri_output / "sub-001/sub-001_prediction.json").read_text())
    assert prediction["explained_by"] == "the global model"
    assert prediction["score"] == pytest.approx(predictions_of(smri_output).loc["sub-001", "score"])


def test_features_are_the_median_and_iqr_of_the_vertices(study, smri_output):
    table = tsv(smri_output / "sub-007/anat/sub-007_desc-dk_morph.tsv", ["hemisphere", "region", "measure"])
    folder = study / "derivatives/freesurfer/sub-007"
    labels, _, names = read_annot(folder / "label/rh.aparc.annot")
    first, median, third = np.percentile(
        read_morph_data(folder / "surf/rh.curv")[labels == names.index(b"insula")], [25, 50, 75]
    )
    assert len(table) == 272
    expected = median - (third - first), median + (third - first)
    assert tuple(table.loc[("rh", "insula", "curvature"), ["lower", "upper"]]) == pytest.approx(expected, rel=1e-5)


def test_input_and_output_are_valid_bids(study, smri_output, tmp_path):
    for root in (study, smri_output):
        assert validate(root, tmp_path).status == "The dataset is valid BIDS."


def test_the_validator_sees_the_whole_of_a_long_participants_table(tmp_path):
    for person in write_study(tmp_path / "bids", 505, 505).index:
        (folder := tmp_path / "bids" / person / "beh").mkdir(parents=True)
        (folder / f"{person}_task-t_beh.tsv").write_text("response_time\n1\n")
    assert validate(tmp_path / "bids", tmp_path).status == "The dataset is valid BIDS."


def test_the_result_is_the_same_for_any_number_of_processors(study, smri_output, tmp_path):
    run("bids-asd-smri", study, tmp_path, "group", "--folds", 3, "--n_cpus", 2, "--skip_bids_validator")
    for name in ("predictions.tsv", "atlas.tsv", "model/model.json"):
        assert (tmp_path / "group" / name).read_bytes() == (smri_output / "group" / name).read_bytes()


def test_participant_outputs_suffice_without_the_reconstructions(study, tmp_path):
    assert call("smri", study, tmp_path / "out", "participant") == 0
    (tmp_path / "bare").mkdir()
    shutil.copy(study / "participants.tsv", tmp_path / "bare")
    assert call("smri", tmp_path / "bare", tmp_path / "out", "group", *QUICK, "--subcortical") == 0
    assert (summary_of(tmp_path / "out")["n"], summary_of(tmp_path / "out")["n_features"]) == (44, 581)
    assert leading_lime_regions(tmp_path / "out", 4) == PLANTED_REGIONS


def test_nobody_vanishes(tmp_path):
    table = table_study(tmp_path / "bids", n_sites=2)
    people, features = tsv(tmp_path / "bids/participants.tsv", 0), tsv(table, 0)
    people.loc["sub-001", "age"] = people.loc["sub-002", "group"] = np.nan
    people.loc["sub-003", "site"] = "Lonely"
    features.iloc[3, 0] = np.nan
    people.drop("sub-005").to_csv(tmp_path / "bids/participants.tsv", sep="\t")
    features.drop("sub-006").to_csv(table, sep="\t")
    (tmp_path / "out.txt").write_text("7\tmoved\n")
    options = ("--features-table", table, "--exclude-file", tmp_path / "out.txt", *QUICK)
    assert call("smri", tmp_path / "bids", tmp_path / "out", "group", *options) == 0
    assert exclusions_of(tmp_path / "out") == {
        "sub-002": "no value for diagnosis",
        "sub-004": f"missing features: {features.columns[0]}",
        "sub-005": "not listed in participants.tsv",
        "sub-006": "no row in the feature tables",
        "sub-007": "moved",
    }
    assert len(predictions_of(tmp_path / "out")) == 25
    assert summary_of(tmp_path / "out")["single_class_sites"] == ["Lonely"]


def test_options_of_the_analysis(tmp_path):
    root, output = tmp_path / "bids", tmp_path / "out"
    table = table_study(root, 40, n_sites=4)
    people = tsv(root / "participants.tsv", 0)
    people.assign(family_id=np.arange(80) // 2, IQ=np.arange(80) % 7, hand=["L", "R", "R", "R"] * 20).to_csv(
        root / "participants.tsv", sep="\t"
    )
    (tmp_path / "curve.csv").write_text("age,sex,volume\n3,M,5\n20,M,6\n3,F,4\n20,F,5\n")
    common = (root, output, "group", "--features-table", table, "--classifiers", "lr", "--folds", 2)
    assert (
        call(
            "smri",
            *common,
            "--growth-curve",
            tmp_path / "curve.csv",
            "--covariates",
            "iq",
            "hand",
            "--repeats",
            2,
            "--permutations",
            3,
        )
        == 0
    )
    assert summary_of(output)["permutation_p"] == 1 / 4
    assert predictions_of(output)["fold"].groupby(np.arange(80) // 2).nunique().max() == 1
    atlas, markers = tsv(output / "group/atlas.tsv"), tsv(output / "group/markers.tsv")
    kept = atlas[atlas["selected"] == 1].groupby(["hemisphere", "region", "measure", "bound"])["scope"].agg(set)
    expected = {feature for feature, scopes in kept.items() if "global" in scopes and len(scopes) >= 4}
    q = tsv(output / "group/effects.tsv", 0)["q"]
    expected = {feature for feature in expected if q["_".join(feature)] <= 0.05}
    assert set(markers.set_index(kept.index.names).index) == expected
    shared = sum({"global", "Alder"} <= scopes for scopes in kept)
    assert tsv(output / "group/atlas_overlap.tsv", "site").loc["Alder", "n_shared"] == shared

    first = predictions_of(output)
    assert call("smri", *common, "--scope", "site", "--analysis-label", "local", "--family-column", "none") == 0
    assert predictions_of(output).equals(first)
    assert "global" not in set(tsv(output / "group-local/atlas.tsv")["scope"])
    assert (output / "sub-001/anat/sub-001_desc-limelocal_morph.tsv").exists() and (
        output / "group-local.html"
    ).exists()


def test_candidate_markers_carry_their_circuits(tmp_path):
    root = tmp_path / "bids"
    table = table_study(root, 60, n_sites=3, effect=1.5)
    tsv(table, 0).filter(regex="lh_insula|temporal_thickness_lower").to_csv(table, sep="\t")
    assert (
        call("smri", root, tmp_path / "out", "group", "--features-table", table, "--classifiers", "gnb", "--folds", 2)
        == 0
    )
    marker = tsv(tmp_path / "out/group/markers.tsv").iloc[0]
    assert (marker["region"], marker["n_sites"], marker["rdoc_circuits"]) == (
        "superiortemporal",
        3,
        "Receptive / expressive language",
    )


@pytest.fixture
def brains(tmp_path):
    root = tmp_path / "bids"
    add_brains(root, write_study(root, 6, 6, n_sites=1), effect=3, vertices_per_region=10)
    return root


def test_takes_the_first_session_with_its_age(brains, tmp_path):
    subjects = brains / "derivatives/freesurfer"
    write_reconstruction(subjects / "sub-001_ses-post", np.ones((68, 4)), np.random.default_rng(0))
    (subjects / "sub-001").rename(subjects / "sub-001_ses-pre")
    (brains / "sub-001/sub-001_sessions.tsv").write_text("session_id\tage\nses-post\t77\nses-pre\t66\n")
    assert call("smri", brains, tmp_path / "out", "group", *QUICK) == 0
    assert [path.parent.parent.name for path in (tmp_path / "out/sub-001").rglob("*lime_morph.tsv")] == ["ses-pre"]
    assert "to 66 years" in json.loads((tmp_path / "out/group/model/model.json").read_text())["Card"]["Ages"]
    assert (
        call("smri", brains, tmp_path / "out", "participant", "--participant-label", "1", "--session-label", "post")
        == 0
    )
    assert (tmp_path / "out/sub-001/ses-post/anat/sub-001_ses-post_desc-dk_morph.tsv").exists()
    applied = ("--model", tmp_path / "out/group/model", "--session-label", "post")
    assert call("smri", brains, tmp_path / "later", "group", *applied) == 0
    assert "training set" in exclusions_of(tmp_path / "later")["sub-001"]
    assert call("smri", brains, tmp_path / "no ages", "group", *QUICK, "--age-column", "none") == 0
    assert summary_of(tmp_path / "no ages")["n"] == 12


def test_dkt_works_and_is_never_pooled_with_dk(brains, tmp_path, capsys):
    def to_dkt(pattern):
        for path in list(brains.glob(f"derivatives/freesurfer/{pattern}/label/?h.aparc.annot")):
            path.rename(path.with_suffix(".DKTatlas.mapped.annot"))

    to_dkt("sub-001")
    assert call("smri", brains, tmp_path / "out", "group", *QUICK) == 65
    assert "--parcellation" in capsys.readouterr().err
    to_dkt("*")
    assert call("smri", brains, tmp_path / "out", "group", *QUICK) == 0
    assert summary_of(tmp_path / "out")["n_features"] == 496 + 37
    assert len(tsv(tmp_path / "out/sub-002/anat/sub-002_desc-dkt_morph.tsv")) == 248


def test_flags_a_poor_scan_and_mixed_versions(brains, tmp_path):
    folder = brains / "derivatives/freesurfer/sub-003"
    (folder / "stats/aseg.stats").write_text(
        "".join(f"# Measure {h}SurfaceHoles, x, Holes, 400, unitless\n" for h in ("lh", "rh"))
    )
    (folder / "scripts/build-stamp.txt").write_text("freesurfer-Linux-centos6_x86_64-stable-pub-v6.0.1-f53a55a")
    assert call("smri", brains, tmp_path / "out", "group", *QUICK) == 0
    quality = tsv(tmp_path / "out/group/quality.tsv", 0)
    assert quality[quality["outlier"] == 1]["euler"].to_dict() == {"sub-003": -798}
    assert summary_of(tmp_path / "out")["freesurfer_versions"] == {"7.4.1": 11, "6.0.1": 1}


DAMAGE = {
    "truncated surface": ("surf/lh.area", lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
    "empty surface": ("surf/rh.curv", lambda path: path.write_bytes(b""), "truncated"),
    "truncated annotation": (
        "label/lh.aparc.annot",
        lambda path: path.write_bytes(path.read_bytes()[:900]),
        "truncated",
    ),
    "absent surface": ("surf/lh.volume", lambda path: path.unlink(), "does not exist"),
    "dangling link": ("surf/lh.volume", lambda path: (path.unlink(), path.symlink_to("absent")), "datalad get"),
    "failed run": ("scripts/recon-all.done", lambda path: path.write_text("1\n"), "failed"),
    "killed run": ("scripts/IsRunning.lh+rh", lambda path: path.touch(), "was killed"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_refuses_one_damaged_reconstruction_and_goes_on(brains, tmp_path, name):
    file, damage, message = DAMAGE[name]
    damage(brains / "derivatives/freesurfer/sub-002" / file)
    assert call("smri", brains, tmp_path / "out", "group", *QUICK) == 0
    assert message in exclusions_of(tmp_path / "out")["sub-002"]
    assert summary_of(tmp_path / "out")["n"] == 11


def test_reads_one_participant_beside_another_ones_broken_files(brains, tmp_path):
    (brains / "sub-002/anat/sub-002_T1w.json").symlink_to("absent")
    (brains / "sub-003/anat/sub-003_T1w.json").write_text("{broken")
    (brains / "dataset_description.json").write_text('\ufeff{"Name": "x", "BIDSVersion": "1.1.1"}')
    (brains / "sub-001").rename(tmp_path / "moved")
    (brains / "sub-001").symlink_to(tmp_path / "moved")
    write_json(tmp_path / "filter.json", {"t1w": {"acquisition": None}})
    options = ("--participant-label", "sub-001", "--bids-filter-file", tmp_path / "filter.json")
    assert call("smri", brains, tmp_path / "out", "participant", *options) == 0
    assert [path.name for path in (tmp_path / "out").glob("sub-*/")] == ["sub-001"]


def test_refuses_a_label_with_underscores_and_does_the_rest(brains, tmp_path, capsys):
    (brains / "sub-A_B_01/anat").mkdir(parents=True)
    assert call("smri", brains, tmp_path / "out", "participant") == 65
    assert "sub-A_B_01 is not a BIDS name" in capsys.readouterr().err
    assert len(list((tmp_path / "out").glob("sub-*/anat/*.tsv"))) == 12


def test_people_under_three_names_each_give_the_interval_of_the_people(tmp_path):
    root = tmp_path / "bids"
    table = table_study(root, 30, effect=0.5)
    for path in (table, root / "participants.tsv"):
        rows = tsv(path, 0)
        pd.concat(rows.rename(index=lambda label, copy=copy: label + copy) for copy in "abc").to_csv(path, sep="\t")
    assert call("smri", root, tmp_path / "out", "group", "--features-table", table, *QUICK) == 0
    summary, once = summary_of(tmp_path / "out"), predictions_of(tmp_path / "out").filter(regex="a$", axis="index")
    expected = auc_interval(cohort_of(once["is_case"]), once["score"].to_numpy())
    assert (summary["n"], summary["n_duplicates"]) == (180, 120)
    assert summary["auc_ci"] == pytest.approx(expected, abs=0.005)


def test_features_that_lg1_gives_no_weight_have_no_rank_and_are_not_selected(tmp_path):
    table = table_study(tmp_path / "bids", 10, effect=0)
    options = ("--features-table", table, "--selectors", "lg1", "--as-published", *QUICK)
    assert call("smri", tmp_path / "bids", tmp_path / "out", "group", *options) == 0
    atlas = tsv(tmp_path / "out/group/atlas.tsv")
    tied = atlas["rank"].isna()
    assert tied.sum() > 18 and not atlas["selected"][tied].any()
    assert atlas["rank"].dropna().tolist() == list(range(1, (~tied).sum() + 1))
