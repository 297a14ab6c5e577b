"""The areas that the detectors find, and how drawn areas take their place."""

from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus import pictures, prepared
from bids_asd.eyetrack.stimulus.areas import Areas, detectors_needed, with_detected
from bids_asd.eyetrack.stimulus.detected import Detections, detection_frames, face_outlines
from bids_asd.eyetrack.stimulus.detectors import MASK_SIDE
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import timeline_of
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.stimulus.weights import locate
from bids_asd.runtime.parallel import Workers
from bids_asd.storage.fingerprints import fingerprint
from tests.eyetrack.stimulus.drawing import draw, frames_at, timeline_with
from tests.support import tsv, write_gif

WEIGHTS = {"face": Path("face"), "people": Path("people")}
PICTURE = (200, 100)
# A box, the eyes, the nose and the corners of the mouth, in a square of side 1.
FACE = np.array([[0, 0], [1, 1], [0.3, 0.3], [0.7, 0.3], [0.5, 0.5], [0.4, 0.8], [0.6, 0.8]])
# In the frame's pixels, and clear of the red square.
DRAWN = [160, 30, 40, 40]


class RedDetectors:
    """Takes a red square for a face and for a person, and records each call in `calls`."""

    def __init__(self, weights, calls):
        self.weights, self.calls = weights, calls

    def _red(self, detector, image):
        if detector not in self.weights:
            return np.zeros((1, 1), dtype=np.uint8)
        self.calls.append(detector)
        return (image[..., 2] > 200).astype(np.uint8)

    def faces(self, image):
        left, top, width, height = cv2.boundingRect(self._red("face", image))
        points = FACE * [width, height] + [left, top]
        points[1] = width, height
        return (points / image.shape[1::-1]).reshape(1, 14)[: int(width > 0)]

    def people(self, image):
        return cv2.resize(self._red("people", image).astype(np.float32), (MASK_SIDE, MASK_SIDE))


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(pictures, "Detectors", lambda weights: RedDetectors(weights, made))
    return made


@pytest.fixture
def film(tmp_path):
    """Ten frames in a border of 20 pixels. On the first six, a red square covers 20 to 80 of the picture both ways."""
    frames = np.zeros((10, 140, 240, 3), dtype=np.uint8)
    frames[:, 20:120, 20:220] = np.arange(120, 130)[:, None, None, None]
    frames[:6, 40:100, 40:100] = 255, 128, 128
    write_gif(tmp_path / "film.gif", frames, 100)
    draw(tmp_path, {"Scenes": [{"onset": 0, "duration": 1}]})
    return tmp_path / "film.gif", timeline_of(tmp_path / "film.gif", tmp_path)


def areas_of(film, drawn=None, weights=WEIGHTS, n_cpus=1):
    path, timeline = film
    areas = draw(path.parent, {"Areas": drawn}, timeline)
    return with_detected(areas, path, timeline, weights, path.parent, Workers(n_cpus))


def covering(areas, x, y, frame=0):
    return {name for name in areas.names if frame in frames_at(areas, name, x, y, PICTURE)}


@pytest.mark.parametrize("n_cpus", [1, 2])
def test_a_planted_face_is_found_where_and_when_it_is(film, calls, n_cpus):
    areas = areas_of(film, n_cpus=n_cpus)
    assert areas.names == ("faces", "eyes", "mouths", "people") and not areas.drawn
    assert covering(areas, 38, 38) == covering(areas, 62, 38) == {"faces", "eyes", "people"}
    assert covering(areas, 50, 68) == {"faces", "mouths", "people"}
    assert covering(areas, 22, 22) == covering(areas, 78, 78) == covering(areas, 50, 53) == {"faces", "people"}
    assert covering(areas, 18, 50) == covering(areas, 50, 82) == covering(areas, 50, 38, frame=7) == set()
    for name in areas.names:
        assert areas.is_present(name).tolist() == [True] * 6 + [False] * 4 and areas.digest(name) == "detected"


@pytest.mark.parametrize(
    ("drawn", "run", "on_the_red_eyes"),
    [
        ("face", {"people"}, {"people"}),
        ("eyes", {"face", "people"}, {"faces", "people"}),
        ("person", {"face"}, {"faces", "eyes"}),
        ("toy", {"face", "people"}, {"faces", "eyes", "people"}),
    ],
)
def test_a_drawn_area_replaces_the_detected_one(film, calls, drawn, run, on_the_red_eyes):
    areas = areas_of(film, {drawn: DRAWN})
    assert set(calls) == detectors_needed(areas) == run
    assert covering(areas, 38, 38) == on_the_red_eyes and covering(areas, 160, 30) == areas.drawn
    assert ("mouths" in areas.names) == ("face" in run)


def test_with_no_detector_to_run_the_stimulus_is_not_opened(film, calls):
    film[0].unlink()
    assert areas_of(film, {"faces": DRAWN, "people": []}).names == ("faces", "people")
    assert areas_of(film, weights={}).names == () and not calls


def test_a_stimulus_with_nobody_has_areas_that_never_appear(tmp_path, calls):
    cv2.imwrite(str(tmp_path / "film.png"), np.full((100, 200, 3), 128, dtype=np.uint8))
    areas = areas_of((tmp_path / "film.png", timeline_of(tmp_path / "film.png", tmp_path)))
    assert [areas.is_present(name).tolist() for name in areas.names] == [[False]] * 4
    assert covering(areas, 50, 50) == set()


def test_detections_are_reused_but_not_for_other_detectors(film, calls):
    assert areas_of(film, weights={"face": WEIGHTS["face"]}).names == ("faces", "eyes", "mouths")
    areas_of(film, {"people": []})
    assert calls == ["face"] * 5
    areas_of(film)
    assert covering(areas_of(film, {"toy": DRAWN}), 38, 38) == {"faces", "eyes", "people"}
    assert calls[5:] == ["face", "people"] * 5


@pytest.mark.parametrize("suffix", [".npz", ".masks"])
@pytest.mark.parametrize("damage", ["removed", "truncated", "emptied"])
def test_damaged_detections_are_made_again(film, calls, tmp_path, suffix, damage):
    areas_of(film)
    (stored,) = tmp_path.glob(f"stimuli/*.detections{suffix}")
    if damage == "removed":
        stored.unlink()
    else:
        stored.write_bytes(stored.read_bytes()[: 500 if damage == "truncated" else 0])
    assert covering(areas_of(film), 38, 38, frame=5) == {"faces", "eyes", "people"}
    assert calls == ["face", "people"] * 10


def features_of(film, areas):
    path, timeline = film
    scenes = read_scenes(path, timeline)
    stimulus = prepared.prepare_stimulus("film", path, timeline, scenes, 2.0, WEIGHTS, path.parent, Workers(), areas)
    return stimulus, dict(zip(PIXEL_FEATURES, stimulus.whole(0).T.reshape(-1, *GRID) / 255, strict=True))


@pytest.mark.parametrize("n_cpus", [1, 3])
def test_areas_and_features_from_one_decoding_are_those_from_two(film, calls, tmp_path, monkeypatch, n_cpus):
    path, timeline = film
    apart, (stimulus, _) = areas_of(film), features_of(film, None)
    decodings = mock.Mock(wraps=pictures.frames)
    monkeypatch.setattr(pictures, "frames", decodings)
    work, workers, drawn = tmp_path / "together", Workers(n_cpus), Areas(timeline.n_frames)
    prepare = partial(
        prepared.prepare_stimulus, "film", path, timeline, stimulus.scenes, 2.0, WEIGHTS, work, workers, drawn
    )
    together = with_detected(drawn, path, timeline, WEIGHTS, work, workers, prepare)
    assert prepare().stored.with_suffix(".maps").read_bytes() == stimulus.stored.with_suffix(".maps").read_bytes()
    assert together.masks["people"].path.read_bytes() == apart.masks["people"].path.read_bytes()
    assert fingerprint(together.outlines) == fingerprint(apart.outlines)
    assert decodings.call_count == 1


@pytest.mark.parametrize(
    ("drawn", "moved", "emptied"),
    [("face", {"face", "face_soft"}, {"eyes"}), ("eyes", {"eyes"}, set()), ("people", {"people"}, set())],
)
def test_a_drawn_area_replaces_the_detector_in_the_pixel_features(film, calls, drawn, moved, emptied):
    plain, before = features_of(film, None)
    content = {"Scenes": [{"onset": 0, "duration": 1, drawn: DRAWN}]}
    replaced, after = features_of(film, draw(film[0].parent, content, film[1]))
    on_the_red_eye, on_the_drawing = (76, 66), (60, 280)
    assert {name for name in before if not np.array_equal(before[name], after[name])} == moved | emptied
    for name in moved:
        assert before[name][on_the_red_eye] > 0.7 > 0.01 > after[name][on_the_red_eye]
        assert after[name][on_the_drawing] > 0.95 > 0.01 > before[name][on_the_drawing]
    assert not any(after[name].any() for name in emptied) and replaced.identity != plain.identity


def test_other_areas_and_notes_leave_the_features_and_the_identity_alone(film, calls):
    plain, _ = features_of(film, None)
    content = {"Scenes": [{"onset": 0, "duration": 1, "toy": DRAWN, "mouth": DRAWN, "people": [], "face": "red"}]}
    areas = with_detected(draw(film[0].parent, content, film[1]), *film, WEIGHTS, film[0].parent, Workers())
    same, _ = features_of(film, areas)
    assert same.stored == plain.stored
    assert same.identity == plain.identity == fingerprint(film[1].digest, plain.spans.tolist(), None)


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0.01, 0.04, 0.5]))
def test_each_frame_takes_the_nearest_detection_in_its_own_shot(seed, n_frames, step):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.uniform(step / 2, 2 * step, n_frames + 1))
    cuts = np.flatnonzero(rng.random(n_frames) < 0.1)
    chosen, spans = detection_frames(timeline_with(edges=edges, cuts=cuts))
    taken = np.repeat(chosen, spans[:, 1] - spans[:, 0])
    shot = np.searchsorted(cuts, np.arange(n_frames), side="right")
    assert len(taken) == n_frames
    for frame in range(n_frames):
        own = chosen[shot[chosen] == shot[frame]]
        assert taken[frame] == own[np.abs(edges[own] - edges[frame]).argmin()]
        assert abs(edges[taken[frame]] - edges[frame]) < 0.2


@pytest.mark.parametrize("pixel_aspect", [1, 2])
@pytest.mark.parametrize("degrees", [0, 30, -90])
def test_eyes_and_mouths_tilt_with_each_head_as_it_is_shown(degrees, pixel_aspect):
    angle = np.radians(degrees)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    def placed(points, centre):
        return ((points - 0.5) @ turn * 150 + centre) / [800, 400]

    centres = np.array([[200, 200], [600, 200], [400, 200]])
    faces = np.array([[0, 0, 1, 1, *placed(FACE[2:], centre).ravel()] for centre in centres])
    found = Detections(np.array([[0, 1], [1, 2], [2, 3]]), faces, np.array([2, 0, 1]), np.zeros(3, dtype=bool))
    timeline = timeline_with(3, size=(800 // pixel_aspect, 400), pixel_aspect=pixel_aspect)
    areas = Areas(3, face_outlines(found, timeline))
    points = np.random.default_rng(0).random((2000, 2))
    # The eyes are 0.5 above the mouth, so the margins are half of those in the manual.
    for name, middle, reach in (("eyes", [0.5, 0.3], [0.4, 0.15]), ("mouths", [0.5, 0.8], [0.225, 0.15])):
        for own_frame, centre in zip((0, 0, 2), centres, strict=True):
            for frame in range(3):
                expected = (np.abs(points - middle) < reach).all(axis=1) & (frame == own_frame)
                inside = areas.contains(name, np.full(2000, frame), placed(points, centre))
                np.testing.assert_array_equal(inside, expected)


@pytest.mark.real_data
def test_detected_areas_agree_with_the_reference(real_data, tmp_path):
    path = real_data / "office/stimuli/office.mp4"
    timeline = timeline_of(path, tmp_path)
    weights = locate(["face", "people"], real_data / "detectors")
    areas = with_detected(Areas(timeline.n_frames), path, timeline, weights, tmp_path, Workers())

    def contains(name, frame, x, y):
        position = (np.column_stack([x, y]) - timeline.picture[:2]) / timeline.picture[2:]
        return areas.contains(name, np.asarray(frame), position)

    faces = tsv(real_data / "office-reference/faces_insightface.tsv")

    def share(name, *landmarks, rows=faces):
        return np.mean([contains(name, rows["frame"], rows[f"lm{n}_x"], rows[f"lm{n}_y"]) for n in landmarks])

    bodies = np.load(real_data / "office-reference/bodyparts_densepose.npz")["parts"][:, ::8, ::8] > 0
    frame, row, col = np.indices(bodies.shape).reshape(3, -1)
    people = contains("people", frame, 8 * col + 0.5, 8 * row + 0.5).reshape(bodies.shape)
    assert share("faces", 3) > 0.9 and share("eyes", 1, 2) > 0.85
    # Between detections, a moving head takes the corners of its mouth out of so small an area.
    assert share("mouths", 4, 5, rows=faces[faces["frame"].isin(detection_frames(timeline)[0])]) > 0.85
    assert share("eyes", 4, 5) < 0.02 and share("mouths", 1, 2) < 0.02
    assert (people & bodies).sum() / (people | bodies).sum() > 0.68
