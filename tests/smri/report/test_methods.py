import re

import pandas as pd
import pytest

from bids_asd.smri.freesurfer.anatomy import DK_REGIONS, SUBCORTICAL, Feature
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.methods import describe_features
from tests.support import call, table_study, tsv


def test_subcortical_volumes_are_not_described_as_cortical_ones():
    features = [*(Feature("lh", region, "thickness") for region in DK_REGIONS), *SUBCORTICAL.values()]
    assert describe_features(SmriModel(features, "dk", "", [], {}, None, 0, [], {})) == (
        "34 cortical features (regional thickness, in the Desikan-Killiany parcellation) and 37 subcortical volumes"
    )


def study_with(root, measures, **people):
    """A study whose table has the same regions under each of these measures."""
    table = table_study(root)
    thickness = tsv(table, 0).filter(like="thickness_lower").rename(columns=lambda name: name.removesuffix("_lower"))
    scale = {"thickness": 1, "area": 1000, "volume": 3000}
    parts = [
        (thickness * scale[measure]).rename(columns=lambda name, new=measure: name.replace("thickness", new))
        for measure in measures
    ]
    pd.concat(parts, axis="columns").to_csv(table, sep="\t")
    tsv(root / "participants.tsv", 0).assign(**people).to_csv(root / "participants.tsv", sep="\t")
    return table


def methods_of(root, table, output, *options):
    options = options if "--model" in options else (*options, "--classifiers", "lr", "--folds", 2)
    assert call("smri", root, output, "group", "--features-table", table, *options) == 0
    return " ".join((output / "group.html").read_text().partition(">Methods</h2>")[2].partition("<h2")[0].split())


@pytest.mark.parametrize(
    ("measures", "has_curve", "sentence"),
    [
        (["thickness"], True, "No growth curve was applied, since no feature is a volume or an area."),
        (["area"], False, "No growth curve was applied, since the data lack cortical volumes"),
        (["area"], True, "Areas were divided by the 2/3 power of a growth curve of cortical volume, read from v.csv."),
        (["volume"], False, "fitted to the training controls by age and sex. "),
        (["area", "volume"], False, "by age and sex, and areas by its 2/3 power."),
    ],
)
def test_the_growth_curve_is_said_to_divide_only_what_the_table_has(tmp_path, measures, has_curve, sentence):
    table = study_with(tmp_path / "bids", measures, sex=["M", "M", "F"] * 10)
    (tmp_path / "v.csv").write_text("age,sex,volume\n0,M,5\n90,M,6\n0,F,4\n90,F,5\n")
    options = ("--growth-curve", tmp_path / "v.csv") if has_curve else ()
    methods = methods_of(tmp_path / "bids", table, tmp_path / "out", *options)
    assert sentence in methods and "The effects of age and sex were regressed out." in methods


def test_males_are_not_adjusted_for_sex_and_every_reference_has_a_doi(tmp_path):
    table = study_with(tmp_path / "bids", ["volume"], sex="M")
    methods = methods_of(tmp_path / "bids", table, tmp_path / "out")
    assert "controls by age. The effects of age were regressed out." in methods and "session" not in methods
    assert len(re.findall(r"\(\d{4}\)\. ", methods)) == methods.count(" doi:10.") == 2


def test_the_choice_of_session_is_told_in_training_and_with_a_model(tmp_path):
    table = study_with(tmp_path / "bids", ["thickness"])
    first = tsv(table, 0)
    pd.concat([first.assign(session_id="ses-1"), (first * 1.01).assign(session_id="ses-2")]).to_csv(table, sep="\t")
    assert "at their first session; any others were not used." in methods_of(tmp_path / "bids", table, tmp_path / "out")
    new = table_study(tmp_path / "new", 3, seed=1)
    first.head(6).mul(1.02).assign(session_id="ses-2").to_csv(new, sep="\t")
    applied = methods_of(tmp_path / "new", new, tmp_path / "applied", "--model", tmp_path / "out", "--session-label", 2)
    assert "at their first session among those labelled 2;" in applied
