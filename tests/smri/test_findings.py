"""Effects, deviations, markers and personal maps, through the command."""

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from nilearn.datasets import load_fsaverage
from statsmodels.stats.multitest import multipletests

from bids_asd.demo.study import add_feature_table, write_study
from bids_asd.smri.freesurfer.anatomy import regions_of
from bids_asd.smri.settings import CLASSIFIERS
from tests.smri.stats_files import stats_study
from tests.support import QUICK, call, predictions_of, summary_of, table_study, tsv


def test_effects_and_q_agree_with_statsmodels(study, smri_output):
    measures, effects = (tsv(smri_output / f"group/{name}.tsv", 0) for name in ("measures", "effects"))
    people = tsv(study / "participants.tsv", 0).assign(case=lambda table: table["group"].eq("ASD").astype(int))
    assert list(effects.index) == list(measures.columns) and len(effects) == 544 + 37 + 2
    fits = [smf.ols("y ~ case + age + sex + site", people.assign(y=measures[name])).fit() for name in measures]
    p = [fit.pvalues["case"] for fit in fits]
    np.testing.assert_allclose(effects["effect"], [fit.params["case"] / fit.scale**0.5 for fit in fits], atol=1e-6)
    np.testing.assert_allclose(effects["p"], p, rtol=1e-5)
    np.testing.assert_allclose(effects["q"], multipletests(p, method="fdr_bh")[1], rtol=1e-5)
    assert effects.loc["lh_superiortemporal_thickness_upper", "effect"] > 1
    assert effects.loc["rh_fusiform_thickness_upper", "effect"] < -1


def test_shuffled_diagnoses_give_no_finding_and_no_marker_in_9_of_10_runs(tmp_path):
    root = tmp_path / "bids"
    people = write_study(root, 50, 50, n_sites=5)
    table = add_feature_table(root, people, effect=2)
    tsv(table, 0).filter(regex="^lh_.*thickness_lower").to_csv(table, sep="\t")
    n_findings, n_markers, n_by_rule = [], [], []
    for seed in range(20):
        shuffled = people.groupby("site")["group"].transform(np.random.default_rng(seed).permutation)
        people.assign(group=shuffled).to_csv(root / "participants.tsv", sep="\t")
        options = ("--features-table", table, "--classifiers", "gnb", "--folds", 2)
        assert call("smri", root, tmp_path / "out", "group", *options) == 0
        n_findings.append((tsv(tmp_path / "out/group/effects.tsv")["q"] <= 0.05).sum())
        n_markers.append(len(tsv(tmp_path / "out/group/markers.tsv")))
        kept = tsv(tmp_path / "out/group/atlas.tsv").query("selected == 1").groupby("region")["scope"].agg(set)
        n_by_rule.append(sum("global" in scopes and len(scopes) > 3 for scopes in kept))
    assert np.count_nonzero(n_findings) <= 2 and np.count_nonzero(n_markers) <= 2 < np.count_nonzero(n_by_rule)


@pytest.mark.parametrize(
    ("parcellation", "name", "place"), [("dk", "aparc", (-53, -45, 8)), ("destrieux", "aparc.a2009s", (-24, 56, -6))]
)
def test_a_planted_effect_is_drawn_and_exported_where_it_lies(tmp_path, parcellation, name, place):
    """The first region is the bank of the superior temporal sulcus, or the fronto-marginal gyrus."""
    regions = regions_of(parcellation)
    stats_study(tmp_path / "bids", 20, regions, name)
    assert call("smri", tmp_path / "bids", tmp_path / "out", "group", "--parcellation", parcellation, *QUICK) == 0
    folder, label = tmp_path / "out/group", "_".join(regions[0])
    effect = tsv(folder / "effects.tsv", 0).loc[f"{label}_thickness", "effect"]
    table = tsv(folder / "maps/desc-thickness_effects.tsv", "label")
    assert effect > 2 and table["effect"].idxmax() == label and table.loc[label, "effect"] == effect

    surface = nibabel.load(folder / "maps/hemi-L_space-fsaverage_den-10k_desc-thickness_effects.shape.gii").agg_data()
    points = load_fsaverage("fsaverage5")["white_matter"].parts["left"].coordinates
    assert np.linalg.norm(points[np.isclose(surface, effect)].mean(axis=0) - place) < 10
    assert 0.03 < np.isnan(surface).mean() < 0.12
    drawing = (folder / "figures/effects-thickness.svg").read_text()
    assert f'href="#{"-".join(regions[0])}" fill="#be4b00"' in drawing
    assert f'href="#{"-".join(regions[0])}" fill="none"' in drawing


def test_the_enigma_toolbox_gets_its_names_in_its_order(smri_output):
    cortex = tsv(smri_output / "group/maps/desc-arealower_effects.tsv")
    assert cortex["Structure"][[0, 14, 15, 33, 34, 67]].tolist() == [
        *("L_bankssts", "L_parahippocampal", "L_paracentral", "L_insula", "R_bankssts", "R_insula")
    ]
    volumes = tsv(smri_output / "group/maps/desc-subcorticalvolume_effects.tsv")
    assert " ".join(volumes["Structure"][:9]) == "Laccumb Lamyg Lcaud Lhippo Lpal Lput Lthal LLatVent Raccumb"
    assert volumes.loc[11, ["Structure", "label", "feature"]].tolist() == [
        *("Rhippo", "Right-Hippocampus", "rh_Hippocampus_volume")
    ]
    assert (len(volumes), volumes["Structure"].count(), volumes["label"].count()) == (37, 16, 37)


def test_deviations_are_standard_for_controls_and_counted_by_group_with_a_model_too(tmp_path):
    for name, seed, options in (("trained", 0, QUICK), ("new", 1, ("--model", tmp_path / "trained-out"))):
        root, output = tmp_path / name, tmp_path / f"{name}-out"
        people = write_study(root, 30, 90, n_sites=3, seed=seed)
        table = add_feature_table(root, people, effect=4, seed=seed)
        tsv(table, 0).filter(like="thickness").to_csv(table, sep="\t")
        assert call("smri", root, output, "group", "--features-table", table, *options) == 0
        z = tsv(output / "group/deviations.tsv", 0)
        cases, controls = z[people["group"] == "ASD"], z[people["group"] == "TD"]
        for _, own in controls.groupby(people["site"]):
            assert abs(own.mean(axis=None)) < 0.1 and abs(own.to_numpy().std() - 1) < 0.1
        assert cases["rh_fusiform_thickness_lower"].mean() < -2.5 < 2.5 < cases.mean().max()
        counts = summary_of(output)["extreme_deviations"]
        assert counts["case"]["mean_below"] == pytest.approx((cases < -2.58).sum(axis=1).mean())
        assert counts["case"]["mean_above"] > 3 * counts["control"]["mean_above"]
        person = cases.abs().max(axis=1).idxmax()
        furthest = z.loc[person].abs().idxmax()
        assert f"<td>{furthest}</td><td>{z.loc[person, furthest]:+.1f}</td>" in (output / f"{person}.html").read_text()


def map_sums(output):
    paths = sorted(output.glob("sub-*/anat/*_desc-lime_morph.tsv"))
    return pd.Series({path.name.split("_")[0]: tsv(path)["weight"].sum() for path in paths})


@pytest.mark.parametrize(("classifier", "scope"), [*((name, "both") for name in CLASSIFIERS), ("lr", "site")])
def test_a_maps_sum_is_its_score_less_a_half_with_a_model_too(tmp_path, classifier, scope):
    training = ("--classifiers", classifier, "--scope", scope, "--folds", 2, "--repeats", 2)
    n_sites = 2 if classifier == "lr" else 1
    for name, seed, options in (("trained", 0, training), ("new", 1, ("--model", tmp_path / "trained-out"))):
        output = tmp_path / f"{name}-out"
        table = table_study(tmp_path / name, 10 * n_sites, n_sites, effect=1.5, seed=seed)
        assert call("smri", tmp_path / name, output, "group", "--features-table", table, *options) == 0
        np.testing.assert_allclose(map_sums(output), predictions_of(output)["score"] - 0.5, atol=1e-8)
        explainer = json.loads((output / "sub-001/sub-001_prediction.json").read_text())["explained_by"]
        assert explainer.startswith("the local model" if scope == "site" else "the global model")
