"""Columns that flags name, and the conditions of --where."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.dataset.choosing import unmet
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.roster import Roster
from bids_asd.runtime.conditions import Condition
from bids_asd.runtime.errors import AppError
from bids_asd.runtime.settings import Settings
from tests.support import write_json

PEOPLE = """participant_id,DX_GROUP,SEX,AGE_AT_SCAN,SITE_ID,hand
1,1,1,8.5,NYU,L
2,2,2,17.9,NYU,R
3,1,2,18,UM_1,r
4,2,1,n/a,Yale,n/a
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "participants.tsv").write_text(PEOPLE.replace(",", "\t"))
    (tmp_path / "phenotype").mkdir()
    (tmp_path / "phenotype/srs.tsv").write_text(
        "participant_id\ttotal\tmedicated\nsub-3\t70.5\t1\nsub-1\t-9999\t0\nsub-2\t40\t0\n"
    )
    write_json(tmp_path / "phenotype/srs.json", {"medicated": {"Levels": {"0": "No", "1": "Yes"}}})
    return tmp_path


def read(root, **options):
    return read_participants(Settings(root, root, "group", **options))


def chosen(root, *where):
    participants = read(root, where=where)
    roster = Roster.of(participants, [], Settings(root, root, "group"))
    for text in where:
        roster = roster.without(unmet(roster, Condition.parse(text), True))
    assert len(roster.people) + len(roster.exclusions) == 4
    return "".join(roster.people.index.str[-1])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        *((text, "14") for text in ("sex=M", "SEX == male", "sex=1", "sex!=f", "Sex='m'")),
        *((text, "12") for text in ("age<18", "age_at_scan <= 17,9", "age \N{LESS-THAN OR EQUAL TO} 17.9", "site=nyu")),
        *((text, "13") for text in ("group=autism", "DX_GROUP=1", "group=ASD", "group!=control")),
        ("site=NYU,Yale", "124"),
        ("hand=R", "23"),
        ("hand!=R", "1"),
        ("total>-1e3", "23"),
        ("srs.total!=40", "3"),
        ("medicated=yes", "3"),
        ("medicated=0", "12"),
    ],
)
def test_a_condition_as_people_type_it(root, where, expected):
    assert chosen(root, where) == expected


def test_all_conditions_must_hold(root):
    assert chosen(root, "sex=F", "age<18") == "2"


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("site=NUY", "nobody has NUY; the values are NYU"),
        ("site<3", "only = and !="),
        ("age<young", "holds numbers"),
        ("age<1,000", "thousands separator"),
        ("age<__import__('os').getpid()", "holds numbers"),
        ("iq>70", "phenotype files have total"),
        ("participant_id=1", "--participant-label"),
    ],
)
def test_refuses_a_condition_that_cannot_be_meant(root, where, message):
    with pytest.raises(AppError, match=message):
        chosen(root, where)


@pytest.mark.parametrize("text", ["age", "age<", "<18", "5<age<18", "age=>18", "sex=''"])
def test_refuses_what_is_not_one_condition(text):
    with pytest.raises(ValueError, match="is not one condition"):
        Condition.parse(text)


@given(st.text("age<>=! 1,.'\N{MINUS SIGN}", max_size=9))
def test_a_parsed_condition_parses_to_itself(text):
    with suppress(ValueError):
        condition = Condition.parse(text)
        assert Condition.parse(str(condition)) == condition


SAVED = {
    "clean": "participant_id\taq\nsub-1\t1250.5\nsub-3\t7\n",
    "from a spreadsheet": "\ufeffQuestionnaires\r\n\r\nSubject ID;AQ \r\n003;7\r\n;\r\n001;1.250,5\r\n9;1\r\n",
    "by session": "participant_id\tsession_id\taq\nsub-1\tses-1\t1250.5\nsub-1\tses-2\tn/a\nsub-3\tses-2\t7\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_phenotype_file_as_saved(root, name):
    (root / "phenotype/aq.tsv").write_text(SAVED[name])
    (root / "phenotype/broken.tsv").write_bytes(b"\x00\x01")
    participants = read(root, target="aq")
    np.testing.assert_array_equal(participants.people[participants.named["aq"]], [1250.5, np.nan, 7, np.nan])


def test_two_values_for_a_person_need_a_session_and_two_files_a_name(root):
    (root / "phenotype/ados.tsv").write_text("participant_id\tsession_id\ttotal\nsub-1\tses-1\t9\nsub-1\tses-2\t12\n")
    with pytest.raises(AppError, match=r"Name one of ados\.total, srs\.total"):
        read(root, target="total")
    with pytest.raises(AppError, match="--session-label"):
        read(root, target="ados.total")
    assert read(root, target="ados.total", session_label=("2",)).people["@adostotal"]["1"] == 12


def test_the_diagnosis_and_the_age_may_be_in_a_phenotype_file(root):
    (root / "participants.tsv").write_text("participant_id\nsub-1\nsub-2\n")
    (root / "phenotype/visit.tsv").write_text("participant_id\tdx\tmonths\nsub-2\tASD\t30\nsub-1\tTD\t36\n")
    people = read(root, group_column="dx", age_column="months").people
    assert (people["is_case"].tolist(), people["age"].tolist()) == ([0, 1], [3, 2.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "DX_GROUP"}, "is the diagnosis"),
        ({"confounds": ("group",)}, "is the diagnosis"),
        ({"target": "hand"}, "not a column of numbers"),
        ({"target": "sex"}, "not a column of numbers"),
        ({"confounds": ("nothing",)}, "Correct --confounds"),
    ],
)
def test_refuses_a_column_that_cannot_serve(root, options, message):
    with pytest.raises(AppError, match=message):
        read(root, **options)
