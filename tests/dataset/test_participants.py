"""Participant tables as people save them."""

import numpy as np
import openpyxl
import pytest

from bids_asd.dataset.identifiers import match
from bids_asd.dataset.participants import read_participants, read_people_list
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.settings import Settings
from tests.support import write_json

CLEAN = (
    "participant_id\tgroup\tsite\tage\tsex\nsub-01\tASD\tSão "
    "Paulo\t10.5\tM\nsub-02\tTD\tZürich\t12.25\tF\nsub-03\tTD\tZürich\tn/a\tM\n"
)
EXPECTED = {"01": (1, "São Paulo", 10.5, "male"), "02": (0, "Zürich", 12.25, "female"), "03": (0, "Zürich", -1, "male")}
SEMICOLONS = CLEAN.replace("\t", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "semicolons with decimal commas": SEMICOLONS,
    "tabs with decimal commas": CLEAN.replace(".", ","),
    "quoted decimal commas": '"' + CLEAN.replace(".", ",").replace("\t", '","').replace("\n", '"\n"')[:-1],
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "byte-order mark": "\ufeff" + CLEAN,
    "Latin-1": CLEAN.encode("latin-1"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF and no last newline": CLEAN.replace("\n", "\r\n").rstrip(),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "upper-case header": CLEAN.replace(
        "participant_id\tgroup\tsite\tage\tsex", "Participant ID\tGROUP\tSite\tAge (years)\tGender"
    ),
    "lower-case values": CLEAN.replace("ASD", "asd").replace("\tM", "\tm").replace("sub-", "SUB-"),
    "words": CLEAN.replace("ASD", "Autism Spectrum Disorder").replace("TD", "Neurotypical").replace("\tF", "\tFemale"),
    "one site in two cases": CLEAN.replace("Zürich\tn/a", "ZÜRICH\tn/a"),
    "stray spaces": CLEAN.replace("\t", " \t\xa0"),
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "trailing tab in the header": CLEAN.replace("sex\n", "sex\t\n"),
    "empty rows": "\n\t\t\t\t\n" + CLEAN.replace("\n", "\n\n\t\t\t\t\n"),
    "title row": "Autism study, 2026; final\n\n" + CLEAN,
    "padded title row": "Participants;;;;\n" + SEMICOLONS,
    "title that is a column name": "Group,,,,\n" + CLEAN.replace("\t", ","),
    "header repeated": CLEAN + CLEAN.splitlines()[0],
    "row repeated": CLEAN + CLEAN.splitlines()[1],
    "no sub- prefix": CLEAN.replace("sub-", ""),
    "row names from R": "".join(f"{i or ''}\t{line}\n".lstrip("\t") for i, line in enumerate(CLEAN.splitlines())),
    "ABIDE's coding": CLEAN.replace("group", "DX_GROUP")
    .replace("ASD", "1")
    .replace("TD", "2.0")
    .replace("\tM", "\t1")
    .replace("\tF", "\t2"),
    "a yes-no column": CLEAN.replace("group", "is_case").replace("ASD", "TRUE").replace("TD", "FALSE"),
    **{
        f"missing as {word!r}": CLEAN.replace("n/a", word)
        for word in ("", "NA", "N/A", "NaN", "-", ".", "?", "-9999", "#N/A", "null")
    },
}


def read(folder, content, name="participants.tsv", **settings):
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_participants(Settings(folder, folder, "group", participants_file=folder / name, **settings)).people


def essentials(people):
    return {label: tuple(row) for label, row in people[["is_case", "site", "age", "sex"]].fillna(-1).iterrows()}


@pytest.mark.parametrize("name", VARIANTS)
def test_reads_a_table_as_saved(tmp_path, name):
    assert essentials(read(tmp_path, VARIANTS[name])) == EXPECTED


def test_reads_a_workbook_with_a_title_and_a_cover_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "about the study"])
    sheet = book.create_sheet()
    for row in (
        ["Cohort"],
        [],
        CLEAN.split()[:5],
        ["01", "ASD", "São Paulo", 10.5, "M"],
        ["02", "TD", "Zürich", 12.25, "F"],
    ):
        sheet.append(row)
    sheet.append(["03", "TD", "Zürich", None, "M"])
    book.save(tmp_path / "people.xlsx")
    assert essentials(read(tmp_path, None, "people.xlsx")) == EXPECTED


@pytest.mark.parametrize(("cell", "years"), [("89+", 89), (">89", 89), ("1e1", 10), ("0,75", 0.75)])
def test_reads_an_age(tmp_path, cell, years):
    assert read(tmp_path, f"id\tgroup\tage\n1\tASD\t{cell}\n2\tTD\t5\n")["age"].tolist() == [years, 5]


def test_reads_units_and_levels_from_the_sidecar(tmp_path):
    levels = {"0": "Autism", "1": "Typically developing"}
    write_json(tmp_path / "participants.json", {"age": {"Units": "months"}, "group": {"Levels": levels}})
    people = read(tmp_path, "participant_id\tgroup\tage\n1\t0\t18\n2\t1\t150\n")
    assert people[["is_case", "age"]].to_numpy().tolist() == [[1, 1.5], [0, 12.5]]


def test_reads_any_two_named_groups(tmp_path):
    table = "id,dx\n1,ADHD\n2,None\n3,ASD\n4,adhd\n"
    people = read(tmp_path, table, case=("ADHD",), control=("none",))
    np.testing.assert_array_equal(people["is_case"], [1, 0, np.nan, 1])


REFUSED = {
    "conflicting repeat": (CLEAN + "01\tTD\tZürich\t10.5\tM\n", "more than once"),
    "third diagnosis": (CLEAN + "sub-04\tADHD\tZürich\t9\tM\n", "ADHD.*--case"),
    "unexplained numbers": (CLEAN.replace("ASD", "1").replace("TD", "2"), "--case and --control"),
    "DX_GROUP that is not ABIDE's": (
        CLEAN.replace("group", "DX_GROUP").replace("ASD", "1").replace("TD", "0"),
        "--case",
    ),
    "one group": (CLEAN.replace("ASD", "TD"), "do not make two groups"),
    "two diagnoses that disagree": ("id,group,dx\n1,ASD,TD\n2,TD,ASD\n", "--group-column"),
    "no diagnosis": (CLEAN.replace("group", "arm"), "--group-column"),
    "no identifier column": (CLEAN.replace("participant_id", "who"), "--id-column"),
    "no identifier in a row": (CLEAN.replace("sub-02", ""), "no identifier"),
    "age in words": (CLEAN.replace("10.5", "ten"), "'ten' in column age"),
    "age in unstated months": (CLEAN.replace("10.5", "150"), "Units"),
    "comma that may be either": ("id\tgroup\tage\n1\tASD\t10,500\n2\tTD\t12\n", "decimal comma or a thousands"),
    "unquoted separator": (CLEAN.replace("\t", ",").replace("São Paulo", "Paulo, São"), "more cells"),
    "two columns of one name": ("id,group,age,Age\n1,ASD,5,6\n2,TD,5,6\n", "two different columns"),
    "empty file": ("\n", "empty"),
    "every problem at once": (CLEAN.replace("10.5", "ten").replace("ASD", "x"), "2 problems"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_an_ambiguous_table(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(DataError, match=message) as error:
        read(tmp_path, content)
    assert "participants.tsv" in str(error.value)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "not a readable Excel"), ("a.xls", "Save it as")])
def test_refuses_an_unreadable_workbook(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, b"PK\3\4 not really", name)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("sub-01", "01"),
        ("1", "sub-001"),
        ("50003.0", "0050003"),
        ("Pitt_0050003", "50003"),
        ("GU_1_28847", "28847"),
        ("7", "NYU007"),
        ("g_306", "G306"),
        ("sub-sub1", "sub1"),
        ("s060", "s60"),
    ],
)
def test_reads_an_identifier_in_another_spelling(name, known):
    assert match([name], [known, "999", "other"], "table") == {name: known}


@pytest.mark.parametrize(("name", "known"), [("A01", "B01"), ("1", "10"), ("s060", "s600"), ("bus1", "us1")])
def test_keeps_different_people_apart(name, known):
    assert match([name], [known], "table") == {}


@pytest.mark.parametrize(("names", "known"), [(["NYU_1", "UCLA_1"], ["1"]), (["1"], ["01", "001"])])
def test_refuses_a_match_that_is_not_unique(names, known):
    with pytest.raises(DataError, match="not clear who is who"):
        match(names, known, "table")


@pytest.mark.parametrize(
    "content",
    [
        "participant_id\treason\nsub-01\ttoo much motion\n02\t\n",
        "sub-01,too much motion\n02\n",
        "01 too much motion\n02\n",
    ],
)
def test_reads_a_list_of_people(tmp_path, content):
    (tmp_path / "list.txt").write_text(content)
    assert read_people_list(tmp_path / "list.txt") == {"01": "too much motion", "02": ""}
