import numpy as np
import pytest

from bids_asd.runtime.errors import DataError
from bids_asd.runtime.progress import log
from bids_asd.smri.features.tables import Wanted, read_feature_tables
from bids_asd.smri.freesurfer.anatomy import DK_REGIONS

CLEAN = "lh.aparc.area\tlh_insula_area\tlh_cuneus_thickness\tADOS\nsub-01\t2506.5\t1.928\t12\nsub-02\t1962\t2.5\t3\n"
EXPECTED = {
    "lh_cuneus_thickness": {("1", ""): 1.928, ("2", ""): 2.5},
    "lh_insula_area": {("1", ""): 2506.5, ("2", ""): 1962},
}
VARIANTS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace("\t", "  "),
    "semicolons with decimal commas": CLEAN.replace("\t", ";").replace(".5", ",5").replace("1.9", "1,9"),
    "thousands points": CLEAN.replace("\t", ";")
    .replace("2506.5", "2.506,5")
    .replace("1962", "1.962")
    .replace("1.928", "1,928")
    .replace(";2.5;", ";2,5;"),
    "thousands commas": CLEAN.replace("2506", "2,506").replace("1962", "1,962"),
    "upper case": CLEAN.upper(),
    "ENIGMA's names": CLEAN.replace("lh_insula_area", "L_insula_surfavg").replace(
        "lh_cuneus_thickness", "L_cuneus_thickavg"
    ),
    "title row": "Regional measures\n" + CLEAN,
    "unnamed identifiers": CLEAN.replace("lh.aparc.area", ""),
    "paths for identifiers": CLEAN.replace("sub-01", "/data/fs/sub-01/"),
    "identifier not first": "ADOS,lh_insula_area,Subject,lh_cuneus_thickness\n1,2506.5,01,1.928\n2,1962,02,2.5\n",
}


def read(folder, *contents, subcortical=False):
    paths = [folder / f"table{i}.tsv" for i in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    return read_feature_tables(paths, ["1", "2"], None, Wanted(subcortical=subcortical))


@pytest.mark.parametrize("name", VARIANTS)
def test_reads_a_feature_table_as_saved(tmp_path, name):
    tables = read(tmp_path, VARIANTS[name])
    assert tables.values.to_dict() == EXPECTED
    assert tables.ignored == ["ADOS"]


def test_reads_tables_split_by_people_and_by_columns(tmp_path):
    parts = (
        "id,lh_insula_area\n1,2506.5\n",
        "id,lh_insula_area\n02,1962\n",
        "id,lh_cuneus_thickness\n2,2.5\n1,1.928\n",
    )
    assert read(tmp_path, *parts).values.to_dict() == EXPECTED


def test_reads_a_typographic_minus_sign(tmp_path):
    assert read(tmp_path, "id,lh_insula_meancurv\n1,\N{MINUS SIGN}0.12\n").values.to_numpy().tolist() == [[-0.12]]


def test_reads_zero_as_missing_except_for_curvature(tmp_path):
    values = read(tmp_path, "id,lh_insula_area,lh_insula_meancurv\n1,0,0\n").values
    np.testing.assert_array_equal(values, [[np.nan, 0]])


def test_reads_aseg_volumes_only_when_asked(tmp_path):
    aseg = "Measure:volume,Left-Thalamus-Proper,eTIV,lhSurfaceHoles,rhSurfaceHoles\n1,7444,1.5e6,11,18\n"
    assert "lh_Thalamus_volume" not in read(tmp_path, CLEAN, aseg).values
    first = read(tmp_path, CLEAN, aseg, subcortical=True).values.iloc[0]
    assert (first["lh_Thalamus_volume"], first["euler"], first["intracranial_volume"]) == (7444, -27, 1.5e6)
    assert len(first) == 5


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([CLEAN + "sub-01\t1\t1\t1\n"], "more than one value"),
        ([CLEAN, CLEAN.replace("1962", "1963")], "more than one value"),
        ([CLEAN.replace("1962", "big")], "'big' in column lh_insula_area"),
        (["id,a,b\n1,2,3\n"], "no column named"),
        ([CLEAN, "rh.aparc.DKTatlas.area,rh_insula_area\n1,5\n"], "dk and dkt"),
        (["id,area_linsula_medM2080,lh_insula_area_upper\n1,2,3\n"], "IQR and P80-P20"),
        ([CLEAN.replace("sub-02", "")], "no identifier"),
        ([CLEAN.replace("ADOS", "lh_precunes_area")], "lh_precunes_area looks like.*is it lh_precuneus_area"),
        ([CLEAN.replace("ADOS", "L_fusiform_thikavg")], "is it lh_fusiform_thickness"),
    ],
)
def test_refuses_an_ambiguous_feature_table(tmp_path, contents, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, *contents)


def one_row(names):
    return f"SubjID,{','.join(names)}\n1,{','.join(str(2 + i / 100) for i in range(len(names)))}\n"


def test_reads_enigmas_three_tables(tmp_path):
    spelt = [region.replace("entorhinal", "entorhil").replace("supramarginal", "supramargil") for region in DK_REGIONS]
    totals = ["LThickness", "RThickness", "LSurfArea", "RSurfArea", "ICV"]
    cortex = [[f"{side}_{region}_{kind}" for side in "LR" for region in spelt] for kind in ("thickavg", "surfavg")]
    shorts = ("LatVent", "thal", "caud", "put", "pal", "hippo", "amyg", "accumb")
    structures = [side + short for short in shorts for side in "LR"]
    tables = read(tmp_path, *(one_row(names + totals) for names in (*cortex, structures)), subcortical=True)
    assert [sum(feature.is_cortical == kind for feature in tables.features) for kind in (True, False)] == [136, 16]
    assert tables.values.iloc[0][["lh_entorhinal_thickness", "rh_Hippocampus_volume"]].tolist() == [2.04, 2.11]
    assert set(tables.ignored) == set(totals)


def test_reads_abcds_names_and_events(tmp_path):
    table = (
        "src_subject_id,eventname,smri_thick_cdk_pclh,smri_vol_cdk_smrh,smri_area_cdk_totallh\n"
        "1,2_year_follow_up_y_arm_1,2.5,9000,1e5\n1,baseline_year_1_arm_1,2.75,9500,1e5\n"
    )
    assert read(tmp_path, table).values.to_dict() == {
        "lh_precuneus_thickness": {("1", "00A"): 2.75, ("1", "02A"): 2.5},
        "rh_supramarginal_volume": {("1", "00A"): 9500, ("1", "02A"): 9000},
    }


def test_another_atlas_beside_a_whole_one_is_ignored_aloud(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    names = [*(f"lh_{region}_area" for region in DK_REGIONS), "lh_WhiteSurfArea_area", "lh_G_front_sup_area"]
    assert len(read(tmp_path, one_row(names)).features) == 34
    assert "lh_G_front_sup_area" in caplog.text and "WhiteSurfArea" not in caplog.text


def test_refuses_a_misspelt_structure(tmp_path):
    with pytest.raises(DataError, match="is it rh_Hippocampus_volume"):
        read(tmp_path, one_row(["Left-Hippocampus", "Right-Hipocampus"]), subcortical=True)
