"""Values that no brain can have."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.freesurfer import read_morph_data, write_morph_data

from bids_asd.demo.study import add_brains, write_study
from bids_asd.smri.features.plausibility import find_impossible
from bids_asd.smri.freesurfer.anatomy import DK_REGIONS, Feature
from tests.support import QUICK, call, exclusions_of, predictions_of

TYPICAL = {"thickness": 2.6, "area": 2400, "volume": 7000}


def regional_values(measure, n, rng):
    features = [Feature("lh", region, measure) for region in DK_REGIONS[:12]]
    return TYPICAL[measure] * rng.lognormal(0, 0.07, (n, 12)), features


def group_run(folder, values, features, *options):
    people = write_study(folder / "bids", len(values) // 2, len(values) // 2, n_sites=1)
    pd.DataFrame(values, people.index, [feature.name for feature in features]).to_csv(folder / "table.csv")
    return call(
        "smri", folder / "bids", folder / "out", "group", "--features-table", folder / "table.csv", *QUICK, *options
    )


SPOILS = {
    "times 10": lambda row: row * 10,
    "in centimetres": lambda row: row / 10,
    "all 999": lambda row: row * 0 + 999,
    "one value in thousands": lambda row: np.append(row[:-1], row[-1] * 1000),
    "one value in thousandths": lambda row: np.append(row[:-1], row[-1] / 1000),
    "a code for missing": lambda row: np.append(row[:-1], -1),
}


@pytest.mark.parametrize("spoil", SPOILS)
@given(seed=st.integers(0, 10**6), measure=st.sampled_from(list(TYPICAL)), n=st.integers(5, 40))
def test_an_impossible_row_is_found_and_no_other(spoil, seed, measure, n):
    values, features = regional_values(measure, n, np.random.default_rng(seed))
    # Somebody much smaller than the others is still possible, and so is a region that is all but absent.
    values[0] *= 0.5
    values[1, 0] = 2
    values[3] = SPOILS[spoil](values[3])
    assert list(find_impossible(values, features)) == [3]


def test_the_person_is_named_and_the_others_get_the_scores_that_they_would_without_them(tmp_path, capsys):
    values, features = regional_values("area", 30, np.random.default_rng(0))
    (tmp_path / "exclude.txt").write_text("sub-004")
    assert group_run(tmp_path / "clean", values, features, "--exclude-file", tmp_path / "exclude.txt") == 0
    values[3] *= 10
    assert group_run(tmp_path, values, features) == 0
    assert "sub-004 is left out" in capsys.readouterr().err
    assert "another unit" in exclusions_of(tmp_path / "out")["sub-004"]
    assert predictions_of(tmp_path / "out").equals(predictions_of(tmp_path / "clean/out"))


@pytest.mark.parametrize("share", [0.1, 0.9, 1])
def test_refuses_a_table_whose_decimal_points_became_thousands_separators(tmp_path, capsys, share):
    rng = np.random.default_rng(0)
    values, features = regional_values("thickness", 30, rng)
    values[rng.random(values.shape) < share] *= 1000
    assert group_run(tmp_path, values, features) == 65
    assert "table.csv" in (log := capsys.readouterr().err) and "mm, which is not possible" in log


def test_a_reconstruction_with_an_impossible_surface_is_named_at_both_levels(tmp_path, capsys):
    root = tmp_path / "bids"
    add_brains(root, write_study(root, 6, 6, n_sites=1), vertices_per_region=10)
    path = root / "derivatives/freesurfer/sub-002/surf/rh.thickness"
    write_morph_data(path, 0 * read_morph_data(path))
    assert call("smri", root, tmp_path / "out", "participant") == 65
    assert "sub-002: every rh thickness is 0" in capsys.readouterr().err
    assert call("smri", root, tmp_path / "out", "group", *QUICK) == 0
    assert list(exclusions_of(tmp_path / "out")) == ["sub-002"]
