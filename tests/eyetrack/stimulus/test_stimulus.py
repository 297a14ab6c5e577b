"""Borders, cuts, frame groups and pixel features."""

import cv2
import numpy as np
import pyrtools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.demo.video import Film, write_film
from bids_asd.eyetrack.measures.fixation_maps import FixationMap
from bids_asd.eyetrack.model.grid_points import thin
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.frame_groups import frame_groups
from bids_asd.eyetrack.stimulus.pictures import pictures
from bids_asd.eyetrack.stimulus.pixel_features import group_features, positions
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.pyramid import steerable_pyramid
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import find_picture, scan
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import Workers
from tests.support import FILM, colourful, write_json

ROW, COL = np.indices(GRID)
PATCH = (np.abs(ROW - 100) < 48) & (np.abs(COL - 80) < 48)
INSIDE, OUTSIDE = np.s_[85:115, 65:95], np.s_[85:115, 245:275]


def maps_of(frame, detections=(), boxes=None):
    values = group_features([frame], [], detections, boxes).take(positions(ROW.ravel(), COL.ravel()))
    return dict(zip(PIXEL_FEATURES, values.T.reshape(-1, *GRID) / 255, strict=True))


def grey_with(patch, where=PATCH):
    frame = np.full((*GRID, 3), 128, dtype=np.uint8)
    frame[where] = np.broadcast_to(patch, frame.shape)[where]
    return frame


def grating(period, angle):
    return (128 + 100 * np.sin(2 * np.pi * (COL * np.cos(angle) + ROW * np.sin(angle)) / period))[..., None]


def test_the_pyramid_agrees_with_pyrtools():
    image = np.random.default_rng(0).random(GRID).astype(np.float32)
    theirs = pyrtools.pyramids.SteerablePyramidFreq(image, height=4, order=2).pyr_coeffs
    *scales, residual = steerable_pyramid(image)
    for scale, bands in enumerate(scales):
        for orientation, band in enumerate(bands):
            np.testing.assert_allclose(band, theirs[scale, orientation] * band.size / image.size, atol=1e-5)
    np.testing.assert_allclose(residual[0], theirs["residual_lowpass"] * residual.size / image.size, atol=1e-5)


@pytest.mark.parametrize("orientation", range(3))
@pytest.mark.parametrize("scale", range(4))
def test_each_band_responds_most_to_its_own_grating(scale, orientation):
    maps = maps_of(grey_with(grating(4 * 2**scale, np.pi * orientation / 3)))
    bands = {name: values[INSIDE].mean() for name, values in maps.items() if name.startswith("pyramid_s")}
    name = f"pyramid_s{scale}_o{orientation}"
    assert max(bands, key=bands.get) == name and bands[name] > 3 * maps[name][OUTSIDE].mean()


SPOT = np.hypot(ROW - 100, COL - 80) < 16
EXCITERS = {
    "pyramid_lowpass": grey_with(255),
    "colour": grey_with((0, 128, 255), SPOT),
    "intensity": grey_with(255, SPOT),
    "orientation": grey_with(grating(8, 0), SPOT),
    "skin": grey_with((105, 135, 190)),
    "red": grey_with((128, 128, 255)),
    "green": grey_with((128, 255, 128)),
    "blue": grey_with((255, 128, 128)),
}


@pytest.mark.parametrize("name", EXCITERS)
def test_a_feature_responds_to_an_image_made_for_it(name):
    excited, blank = maps_of(EXCITERS[name])[name], maps_of(grey_with(128))[name]
    assert excited[INSIDE].mean() > max(excited[OUTSIDE].mean(), blank[INSIDE].mean()) + 0.2


@pytest.mark.parametrize("row", [50, 140])
def test_the_horizon_is_where_sky_meets_ground(row):
    profile = maps_of(grey_with((250, 200, 150), row > ROW))["horizon"][:, 0]
    assert abs(np.flatnonzero(profile == profile.max()).mean() - row) < 5


def test_faces_people_and_layout_are_drawn_where_they_are():
    face = np.array([[60 / 350, 0.4, 40 / 350, 0.2, 70 / 350, 0.47, 90 / 350, 0.47]])
    boxes = np.array([[0, 0, 160 / 350, 1], [0.5, 0, 0.5, 1]])
    maps = maps_of(grey_with(128), [(face, PATCH.astype(np.float32))], boxes)
    for name in ("face", "face_soft", "people", "biological"):
        assert maps[name][INSIDE].mean() > 0.7 and maps[name][OUTSIDE].max() == 0
    assert min(maps["eyes"][94, 70], maps["eyes"][94, 90]) > 0.9 > 0.1 > maps["eyes"][118, 80]
    assert (maps["geometric"][INSIDE].max(), maps["geometric"][OUTSIDE].min()) == (0, 1)
    assert maps["frame_centre"][100, 175] < 0.02 < 0.95 < maps["frame_centre"][0, 0]
    assert (
        max(maps["scene_centre"][100, 80], maps["scene_centre"][100, 262]) < 0.02 < 0.4 < maps["scene_centre"][100, 172]
    )


def write_moving(path, rate, pixels_per_second, seconds=2, part=np.s_[:, :]):
    texture = cv2.resize(colourful(44, 25), GRID[::-1], interpolation=cv2.INTER_CUBIC)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, GRID[::-1])
    for index in range(round(rate * seconds)):
        frame, shift = texture.copy(), np.array([[1, 0, pixels_per_second * index / rate], [0, 1, 0]])
        frame[part] = cv2.warpAffine(texture, shift, GRID[::-1], borderMode=cv2.BORDER_WRAP)[part]
        writer.write(frame)
    writer.release()
    timeline, _ = scan(path)
    return path, timeline, read_scenes(path, timeline)


def groups_of(path, timeline, scenes, threshold):
    return list(frame_groups(pictures(path, timeline, {}, Workers()), timeline, scenes, threshold, Workers()))


def test_motion_responds_where_the_picture_moves(tmp_path):
    source = write_moving(tmp_path / "moving.avi", 25, 50, part=np.s_[:, :175])
    motion = (
        prepare_stimulus("moving", *source, 2.0, {}, tmp_path, Workers())
        .whole(3)[:, PIXEL_FEATURES.index("motion")]
        .reshape(GRID)
    )
    assert np.expm1(motion[INSIDE].mean() / 255 * np.log1p(200)) == pytest.approx(50, rel=0.2)
    assert motion[OUTSIDE].mean() < 0.3 * motion[INSIDE].mean()


@pytest.mark.parametrize("rate", [20, 60])
@pytest.mark.parametrize(("speed", "seconds"), [(0, 0.5), (22, 0.2)], ids=["still", "moving"])
def test_frame_groups_last_as_long_at_any_frame_rate(tmp_path, rate, speed, seconds):
    groups = groups_of(*write_moving(tmp_path / "film.avi", rate, speed), 4.0)
    assert np.median([len(group.frames) for group in groups]) / rate == pytest.approx(seconds, abs=0.04)
    assert sum(len(group.frames) for group in groups) == 2 * rate


def test_border_cuts_and_transitions_are_found_without_a_scene_file(tmp_path):
    write_film(FILM, tmp_path / "film.mp4")
    timeline, _ = scan(tmp_path / "film.mp4")
    listed = read_scenes(tmp_path / "film.mp4", timeline)
    (tmp_path / "film.json").unlink()
    detected = read_scenes(tmp_path / "film.mp4", timeline)
    np.testing.assert_allclose(timeline.picture, [8, 9, 304, 162], atol=2)
    assert timeline.cuts.tolist() == [45, 90] and detected.boxes is None
    np.testing.assert_array_equal(detected.of_frame, np.repeat([0, -1, 1, -1, 2], [35, 20, 25, 20, 35]))
    np.testing.assert_array_equal(listed.of_frame, detected.of_frame)
    for group in groups_of(tmp_path / "film.mp4", timeline, detected, 1000):
        assert set(detected.of_frame[group.first : group.first + len(group.frames)]) in ({0}, {1}, {2})


def test_a_few_things_on_black_are_not_a_border():
    brightest = np.zeros((100, 200), dtype=np.uint8)
    brightest[20:40, 30:50] = brightest[60:80, 150:170] = 255
    assert find_picture(brightest).tolist() == [0, 0, 200, 100]


@pytest.mark.parametrize(
    "scenes",
    [
        [{"onset": 0}],
        [{"onset": 0, "duration": 5}, {"onset": 1, "duration": 5}],
        [{"onset": 0, "duration": 5, "biological": [0, 0, 0.5, 1], "geometric": [0.5, 0, 0.5, 1]}],
        "two",
    ],
)
def test_refuses_a_wrong_scene_file(tmp_path, scenes):
    path, timeline, _ = write_moving(tmp_path / "film.avi", 10, 0)
    write_json(tmp_path / "film.json", {"Scenes": scenes})
    with pytest.raises(DataError, match=r"film\.json"):
        read_scenes(path, timeline)


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_refuses_a_truncated_video(tmp_path, suffix):
    path = tmp_path / f"film{suffix}"
    write_film(Film((160, 90), n_clips=2), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DataError, match="truncated"):
        scan(path)


def test_refuses_a_playlist_named_as_a_video(tmp_path):
    write_moving(tmp_path / "other.avi", 10, 0)
    (tmp_path / "film.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(DataError, match="cannot be decoded"):
        scan(tmp_path / "film.mp4")


@given(st.integers(0, 10**6), st.integers(0, 300))
def test_thinning_keeps_each_frame_groups_time_and_uses_only_its_own_cells(seed, n):
    rng = np.random.default_rng(seed)
    full = FixationMap.of(
        rng.integers(8, size=n), rng.integers(200, size=n), rng.integers(350, size=n), rng.uniform(0.0005, 0.05, n)
    )
    few = thin(full)
    np.testing.assert_allclose(np.bincount(few.frame, few.duration, 8), np.bincount(full.frame, full.duration, 8))
    assert set(zip(few.frame, few.row, few.col, strict=True)) <= set(zip(full.frame, full.row, full.col, strict=True))
