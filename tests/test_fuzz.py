"""Whatever a parser is given, it returns a result or an `AppError`. For longer: --hypothesis-profile fuzz."""

import csv
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.dataset.identifiers import match
from bids_asd.dataset.participants import read_participants, read_people_list
from bids_asd.dataset.tables import read_table
from bids_asd.demo.brains import write_reconstruction
from bids_asd.eyetrack.gaze.events import read_presentations
from bids_asd.eyetrack.gaze.recording import read_gaze
from bids_asd.eyetrack.gaze.screen import read_screen
from bids_asd.runtime.errors import AppError
from bids_asd.runtime.settings import Settings
from bids_asd.smri.features.tables import Wanted, read_feature_tables
from bids_asd.smri.freesurfer import morphometry
from bids_asd.smri.freesurfer.anatomy import regions_of
from bids_asd.smri.freesurfer.sources import find_sources
from bids_asd.smri.freesurfer.statistics import read_regional_statistics
from bids_asd.smri.model.growth import read_growth_curve
from tests.smri.stats_files import regional_values, write_statistics
from tests.support import SCREEN, TRACKER

pytestmark = pytest.mark.filterwarnings("error")
_TOKENS = (*'\t\n\r,;"\0 .-/\\\ufeff', "n/a", "1e999", "nan", "9" * 30, "²", "sub-", "ASD", "..", "age", "_ses-1", "0")
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(_TOKENS).map(str.encode) | st.binary(max_size=4)),
    max_size=5,
)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "n/a", "deg", "top", "x", "y", "1.2.3"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("Units"), inner),
    max_leaves=4,
)


def mutated(content, changes):
    for place, length, insertion in changes:
        start = int(place * len(content))
        content = content[:start] + insertion + content[start + length :]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("beh")


TABLES = {
    "participants": (
        "participant_id\tgroup\tage\tsex\tsite\tiq\nsub-1\tASD\t8,5\tM\tA\t90\nsub-2\tTD\t9\tF\tB\t110\nsub-3\tTD\t9\tF\tB\t99\n",
        lambda path: (
            read_participants(
                Settings(path.parent, path, "group", participants_file=path), ["iq"]
            ).people.index.is_unique
        ),
    ),
    "features": (
        "id,lh_insula_area,rh_insula_area\nsub-1,2506.5,2400\n02,1962,0\n",
        lambda path: not np.isinf(read_feature_tables([path], ["1", "2"], None, Wanted()).values.to_numpy(float)).any(),
    ),
    "events": (
        "onset\tduration\tstim_file\tstim_left\tstim_top\tstim_width\tstim_height\n0\t1\ta.mp4\t0\t0\t9\t9\n2\t1\tb.png\n",
        lambda path: all(
            np.isfinite(one.onset) and ".." not in one.stim_file.split("/")
            for one in read_presentations(path, path.parent) or []
        ),
    ),
    "list": (
        "participant_id,reason\nsub-1,moved\n2,\n",
        lambda path: all(isinstance(label, str) for label in read_people_list(path)),
    ),
    "curve": (
        "age;sex;volume\n3;M;5,5\n20;M;6\n",
        lambda path: (read_growth_curve(path)(np.ones(1), np.array(["male"])) > 0).all(),
    ),
}


@pytest.mark.parametrize("kind", TABLES)
@given(changes=edits)
def test_a_damaged_table(folder, kind, changes):
    content, is_sound = TABLES[kind]
    (folder / "table.tsv").write_bytes(mutated(content.encode(), changes))
    with suppress(AppError):
        assert is_sound(folder / "table.tsv")


@given(edits, st.dictionaries(st.sampled_from([*TRACKER, *SCREEN, "RecordedEye"]), json_values, max_size=2))
def test_damaged_gaze_or_its_sidecar(folder, changes, fields):
    path = folder / "gaze.tsv"
    path.write_bytes(mutated("".join(f"{10 * i}\t{200 + i}.5\t{150 - i}\n" for i in range(8)).encode(), changes))
    with suppress(AppError):
        gaze = read_gaze({path: TRACKER | fields}, read_screen(SCREEN | fields, {}, path), np.zeros(1), "up")
        assert (
            gaze.position.shape == (2, len(gaze.time))
            and np.isfinite(gaze.time).all()
            and (np.diff(gaze.time) >= 0).all()
        )


@given(edits, st.integers(0, 4))
def test_a_damaged_reconstruction(folder, changes, which):
    write_reconstruction(folder / "brain", np.ones((68, 4)), np.random.default_rng(0), vertices_per_region=2)
    files = find_sources(folder / "brain", None).vertex_files
    files[which].write_bytes(mutated(files[which].read_bytes(), changes))
    with suppress(AppError):
        assert morphometry.measure("dk", files)[1].shape == (68, 4, 6)


@given(edits)
def test_damaged_regional_statistics(folder, changes):
    files = write_statistics(folder / "stats-only", regional_values(np.random.default_rng(0), regions_of("dk")))
    files[0].write_bytes(mutated(files[0].read_bytes(), changes))
    with suppress(AppError):
        values = read_regional_statistics(files).of(regions_of("dk"))
        assert values.shape == (68, 4) and not np.isinf(values).any()


identifiers = st.lists(st.text("01aB_-.² sub", max_size=6), max_size=5, unique=True)


@given(identifiers, identifiers)
def test_identifiers_are_matched_one_to_one(names, known):
    with suppress(AppError):
        pairs = match(names, known, "table")
        assert set(pairs) <= set(names) and len(set(pairs.values()) & set(known)) == len(pairs)


@given(
    st.lists(st.tuples(st.text("aé ,;\t\"'|ü", max_size=8), st.floats(-1e6, 1e6)), min_size=1, max_size=6),
    st.sampled_from([("\t", "."), (",", "."), (";", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_spreadsheet_writes_is_read_back(folder, rows, dialect, encoding):
    text = io.StringIO()
    cells = [(i, note, f"{value:.4f}".replace(".", dialect[1])) for i, (note, value) in enumerate(rows)]
    csv.writer(text, delimiter=dialect[0]).writerows([("id", "note", "value"), *cells])
    (folder / "sheet.csv").write_bytes(text.getvalue().encode(encoding))
    table = read_table(folder / "sheet.csv", lambda name: name in ("id", "value"))
    assert table.text(1) == [note.strip() for note, _ in rows]
    expected = [np.nan if round(value, 4) in (-999, -9999) else value for _, value in rows]
    np.testing.assert_allclose(table.numbers(2), expected, atol=1e-4)
