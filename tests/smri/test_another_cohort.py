"""The same people under other names, and other sites under the same names."""

import shutil

import numpy as np
import pandas as pd
import pytest

import bids_asd
from bids_asd.demo.study import add_feature_table, write_study
from bids_asd.smri.features.likeness import look_alikes
from bids_asd.smri.model.sites import says_nothing
from tests.support import QUICK, call, exclusions_of, predictions_of, summary_of, table_study, tsv

NUMBERED = {"Alder": "1", "Birch": "2"}


def measured_again(features, seed):
    """The same brains as another version might measure them: with its own bias, and new noise."""
    rng = np.random.default_rng(seed)
    return features + features.std().to_numpy() * rng.normal(rng.normal(0, 0.2, features.shape[1]), 0.5, features.shape)


def brains(root, n_per_group, seed):
    people = write_study(root, n_per_group, n_per_group, 2, seed)
    return people, tsv(add_feature_table(root, people, seed=seed), 0).filter(regex="_(area|thickness)_")


def analyse(root, people, features, *options):
    people.to_csv(root / "participants.tsv", sep="\t")
    features.to_csv(root / "table.tsv", sep="\t")
    return call("smri", root, root / "derivatives/out", "group", "--features-table", root / "table.tsv", *options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    people, features = brains(root, 40, seed=0)
    assert analyse(root, people, features, *QUICK) == 0
    return root / "derivatives/out", people, features


def with_returners(root, trained):
    _, old_people, old_features = trained
    people, features = brains(root, 15, seed=1)
    names = {name: f"{name}again" for name in old_people.index[:10]}
    again = measured_again(old_features, 0).loc[list(names)].rename(index=names)
    return pd.concat([people, old_people.loc[list(names)].rename(index=names)]), pd.concat([features, again])


def report_of(root):
    return (root / "derivatives/out/group.html").read_text()


def test_training_people_who_were_measured_again_are_recognised_together_or_alone(trained, tmp_path):
    people, features = with_returners(tmp_path, trained)
    assert analyse(tmp_path, people, features, "--model", trained[0]) == 0
    output = tmp_path / "derivatives/out"
    assert list(exclusions_of(output)) == list(people.index[-10:])
    assert (summary_of(output)["n_recognised"], summary_of(output)["checked_by_likeness"]) == (10, True)
    assert "10 found and left out" in report_of(tmp_path) and "seen in training" not in report_of(tmp_path)
    assert analyse(tmp_path, people.tail(1), features.tail(1), "--model", trained[0]) == 0
    assert "training set" in exclusions_of(output)[people.index[-1]]


@pytest.mark.parametrize("beside", ["its measures", "nothing", "other measures", "half of its measures", "rubbish"])
def test_the_report_claims_strangers_only_where_it_could_check(trained, tmp_path, beside):
    model = shutil.copytree(trained[0] / "group/model", tmp_path / "shared/model")
    people, features = brains(tmp_path / "new", 40, seed=1)
    measures = tsv(trained[0] / "group/measures.tsv", 0)
    tables = {
        "its measures": measures,
        "other measures": features,
        "half of its measures": measures[:50],
        "rubbish": people,
    }
    if beside in tables:
        tables[beside].to_csv(tmp_path / "shared/measures.tsv", sep="\t")
    assert analyse(tmp_path / "new", people, features, "--model", model) == 0
    summary = summary_of(tmp_path / "new/derivatives/out")
    assert summary["n"] == 80 and summary["checked_by_likeness"] == (beside == "its measures")
    assert ("seen in training" in report_of(tmp_path / "new")) == (beside == "its measures")


def test_someone_who_is_in_a_cohort_twice_stays_in_one_fold_and_counts_once(trained, tmp_path):
    _, people, features = trained
    people, again = with_returners(tmp_path, trained)
    assert (
        analyse(
            tmp_path, pd.concat([trained[1], people[-10:]]), pd.concat([features, again[-10:]]), *QUICK, "--folds", 5
        )
        == 0
    )
    folds = predictions_of(tmp_path / "derivatives/out")["fold"]
    assert (folds.groupby(folds.index.str.removesuffix("again")).nunique() == 1).all()
    assert summary_of(tmp_path / "derivatives/out")["n_duplicates"] == 10


@pytest.mark.parametrize(("n", "n_features"), [(20, 20), (25, 600), (150, 68), (600, 24), (2000, 240)])
def test_strangers_are_not_alike_even_at_a_scanner_of_their_own(n, n_features):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        site = np.tile(np.r_[0, 1, 1, 2, 2, 2, rng.integers(3, 6, n - 6)], 2)
        shared = rng.normal(size=(2 * n, 4)) @ rng.normal(0, 0.4, (4, n_features))
        values = rng.normal(size=(2 * n, n_features)) + shared + rng.normal(0, 0.5, (6, n_features))[site]
        assert look_alikes(values[:n]) == look_alikes(values[:n], values[n:]) == []


@pytest.mark.parametrize("name", ["1", "03", "2.0", "site2", "Site 12", "SITE_B", "s01", "A", "Centre-3", "scanner II"])
def test_names_that_say_nothing(name):
    assert says_nothing(name)


@pytest.mark.parametrize("name", ["", "NYU", "UM_1", "UCLA_2", "ABIDEII-KKI_1", "Yale", "KU", "Prisma 3T"])
def test_names_that_say_something(name):
    assert not says_nothing(name)


def numbered_study(root, seed):
    table = table_study(root, 20, n_sites=2, seed=seed)
    people = tsv(root / "participants.tsv", 0)
    return people.assign(site=people["site"].map(NUMBERED)), tsv(table, 0)


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    root = tmp_path_factory.mktemp("numbered")
    people, features = numbered_study(root, 0)
    assert analyse(root, people, features, *QUICK) == 0
    return root / "derivatives/out", people, features


@pytest.mark.parametrize(("flags", "n_labels"), [((), None), (("--same-sites",), 40), (("--new-sites",), 0)])
def test_a_strangers_site_1_is_not_the_models_unless_the_user_says_so(numbered, tmp_path, capsys, flags, n_labels):
    people, features = numbered_study(tmp_path, 1)
    code = analyse(tmp_path, people, features, "--model", numbered[0], *flags)
    predict = bids_asd.load_model(numbered[0]).predict
    if n_labels is None:
        assert code == 65 and "--same-sites if they are the same, or --new-sites" in " ".join(
            capsys.readouterr().err.split()
        )
        with pytest.raises(bids_asd.AppError, match="same_sites=True"):
            predict(people.join(features))
        return
    predictions = predictions_of(tmp_path / "derivatives/out")
    assert code == 0 and predictions["predicted"].count() == n_labels
    assert tsv(tmp_path / "derivatives/out/group/deviations.tsv", 0).notna().all(axis=1).sum() == n_labels
    from_python = predict(people.join(features), **{flags[0][2:].replace("-", "_"): True})
    np.testing.assert_allclose(from_python["score"], predictions["score"], atol=1e-9)


def test_a_dataset_that_has_moved_and_grown_keeps_its_sites(numbered, tmp_path):
    people, features = (
        table.rename(index=lambda name: name.replace("-0", "-1")) for table in numbered_study(tmp_path, 1)
    )
    everybody = pd.concat([numbered[1], people]).sample(frac=1, random_state=0)
    assert analyse(tmp_path, everybody, features, "--model", numbered[0]) == 0
    assert predictions_of(tmp_path / "derivatives/out")["rule"].tolist() == ["known site"] * 40


def test_descriptive_names_match_unless_the_sites_are_said_to_be_new(trained, tmp_path):
    people, features = brains(tmp_path, 10, seed=1)
    for flags, n_labels in (((), 20), (("--new-sites",), 0)):
        assert analyse(tmp_path, people, features, "--model", trained[0], *flags) == 0
        assert predictions_of(tmp_path / "derivatives/out")["predicted"].count() == n_labels


def test_an_applied_model_is_set_beside_baselines(trained, tmp_path):
    people, features = brains(tmp_path, 30, seed=1)
    people["age"] = people["age"] / 2 + 8 * (people["group"] == "ASD")
    people.loc[people.index[:4], "group"] = np.nan
    holes = np.arange(60) % 7 + 20 * (people["group"] == "ASD")
    features = features.join(pd.DataFrame({"lhSurfaceHoles": holes, "rhSurfaceHoles": holes}))
    assert analyse(tmp_path, people, features, "--model", trained[0]) == 0
    summary = summary_of(tmp_path / "derivatives/out")
    assert min(summary["baselines"]["demographics"], summary["baselines"]["scan_quality"]) > 0.97
    assert set(summary["gain_over_baseline_ci"]) == {"demographics", "scan_quality"} and "folds" not in summary
