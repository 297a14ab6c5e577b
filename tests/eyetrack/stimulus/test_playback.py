"""What the viewer saw: videos and pictures as a player shows them."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.eyetrack.stimulus.video import frames
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import Workers
from tests.support import as_text, call, colourful, fixations, one_viewer

RATE = 25
CODECS = {
    "mp4": ("libx264", "aac"),
    "mkv": ("libx264", "aac"),
    "webm": ("libvpx", "libopus"),
    "wmv": ("wmv2", "wmav2"),
    "avi": ("libx264", "pcm_s16le"),
    "mpg": ("mpeg2video", "mp2"),
}


def picture(index, size=(140, 80)):
    """A bright top left corner, on a grey that tells the frame's number."""
    image = np.full((size[1], size[0], 3), 60 + 2 * index, dtype=np.uint8)
    image[: size[1] // 4, : size[0] // 4] = 255
    return image


def number_of(frame):
    return round((float(frame[len(frame) // 2 :].mean()) - 60) / 2)


def write_video(path, n_frames=50, first=0, sound_seconds=0, size=(140, 80), codec=None, prepare=None, options=None):
    """Frames are numbered from `first`. MP4 hides those before 0 by an edit list, as a cut without encoding does."""
    picture_codec, sound_codec = CODECS.get(path.suffix[1:], (None, None))
    with av.open(path, "w") as container:
        stream = container.add_stream(codec or picture_codec, RATE, options or {"crf": "8"})
        stream.width, stream.height, stream.bit_rate = *size, 2_000_000
        if prepare:
            prepare(stream)
        if sound_seconds:
            sound = container.add_stream(sound_codec, 48_000, layout="mono", bit_rate=64_000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48_000 * sound_seconds), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 48_000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
        for index in range(n_frames):
            frame = av.VideoFrame.from_ndarray(picture(index, size), "rgb24")
            frame.pts, frame.time_base = first + index, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def viewer_of(folder, name, seconds, **options):
    """Gaze that keeps to the middle of the screen's left half for `seconds`, the length of the event."""
    times = np.arange(100 * seconds) * 10 + 5
    gaze = as_text(times, np.full(len(times), 175.5), np.full(len(times), 201))
    return one_viewer(folder / "bids", gaze, events=f"onset\tduration\tstim_file\n0\t{seconds}\t{name}\n", **options)


def seconds_by_frame(root, *options):
    cells = fixations(root, "--stimulus-placement", "stretch", *options)[0]
    return {frame: seconds for (frame, _, _), seconds in cells.items()}


def test_frames_that_an_edit_list_hides_were_not_seen(tmp_path):
    path = write_video(tmp_path / "cut.mp4", 80, first=-30)
    assert [number_of(frame.pixels()) for frame in frames(path)] == pytest.approx(range(30, 80), abs=1)
    assert scan(path)[0].edges[[0, -1]] == pytest.approx([0, 2])


@pytest.mark.parametrize("kind", CODECS)
def test_sound_that_outlasts_the_picture_is_no_truncation_and_no_long_event(tmp_path, kind):
    root = viewer_of(tmp_path, f"film.{kind}", 4)
    write_video(root / f"stimuli/film.{kind}", sound_seconds=4)
    assert seconds_by_frame(root) == pytest.approx(dict.fromkeys(range(50), 0.04), abs=0.011)


@pytest.mark.parametrize("kind", ["mp4", "mkv"])
def test_gaze_before_a_picture_that_starts_after_its_sound_is_on_no_frame(tmp_path, kind):
    gaze = as_text(np.arange(300) * 10, np.arange(300) * 2 + 1, np.full(300, 201))
    root = one_viewer(tmp_path / "bids", gaze, events=f"onset\tduration\tstim_file\n0\t3\tlate.{kind}\n")
    write_video(root / f"stimuli/late.{kind}", first=RATE, sound_seconds=3)
    cells = fixations(root, "--stimulus-placement", "stretch")[0]
    # The gaze moves a column every 10 ms, and frame 0 appears after a second.
    for frame in (0, 25):
        assert min(col for shown, _, col in cells if shown == frame) == pytest.approx(100 + 4 * frame, abs=3)


def test_wide_pixels_are_shown_wide(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(7, 4)

    root = viewer_of(tmp_path, "film.mp4", 2)
    write_video(root / "stimuli/film.mp4", size=(80, 80), prepare=widen)
    assert {cell[1:] for cell in fixations(root, "--stimulus-placement", "fit")[0]} == {(100, 87)}


def test_a_video_from_a_turned_camera_is_upright(tmp_path):
    path = write_video(tmp_path / "film.mp4", 5, prepare=lambda stream: stream.set_display_rotation(90))
    frame = next(frames(path)).pixels()
    # A quarter turn anticlockwise brings the top left corner to the bottom left.
    assert frame.shape == (140, 80, 3) and frame[-5, 5].min() > 240 and frame[5, 5].max() < 70


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("film.mp4", {"options": {"flags": "+ildct+ilme", "crf": "8"}}),
        ("film.avi", {"codec": "dvvideo", "size": (720, 576)}),
    ],
    ids=["H.264", "DV"],
)
def test_interlaced_video_is_not_black(tmp_path, name, settings):
    path = write_video(tmp_path / name, 10, **settings)
    with av.open(path) as container:
        assert next(container.decode(video=0)).interlaced_frame
    assert [number_of(frame.pixels()) for frame in frames(path)] == pytest.approx(range(10), abs=1)


def decoded(path, n_threads):
    return [(frame.time, frame.pixels().tobytes()) for frame in frames(path, n_threads)]


@pytest.mark.parametrize("kind", CODECS)
def test_the_decoders_threads_change_no_frame(tmp_path, kind):
    path = write_video(tmp_path / f"film.{kind}")
    alone = decoded(path, 1)
    assert len(alone) == 50 and repr(decoded(path, 4)) == repr(alone)


@pytest.mark.parametrize("n_threads", [1, 4])
@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "libvpx-vp9"])
def test_a_recording_that_begins_between_key_frames_starts_at_one_that_can_be_shown(tmp_path, codec, n_threads):
    whole = write_video(tmp_path / "whole.mkv", codec=codec, options={"g": "10", "sc_threshold": "0", "bf": "0"})
    with av.open(whole) as source, av.open(tmp_path / "cut.mkv", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[3:-1]:
            packet.stream = stream
            target.mux(packet)
    assert decoded(tmp_path / "cut.mkv", n_threads) == decoded(tmp_path / "cut.mkv", 1)
    assert decoded(tmp_path / "cut.mkv", n_threads)[-1][1] == decoded(whole, 1)[-1][1]


@pytest.mark.parametrize("place", [0.5, 0.97])
@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_damage_is_found_on_several_processors_even_in_the_last_frames(tmp_path, kind, place):
    path = write_video(tmp_path / f"film.{kind}")
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        spoilt = packets[int(place * len(packets))]
        start = path.read_bytes().index(bytes(spoilt), spoilt.pos)
    with path.open("r+b") as file:
        file.seek(start + 2)
        file.write(b"\xff" * (spoilt.size - 2))
    with pytest.raises(DataError, match="cannot be decoded"):
        scan(path, workers=Workers(4))


def test_a_title_in_an_old_encoding_does_no_harm(tmp_path):
    path = write_video(tmp_path / "film.avi", 5)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert scan(path)[0].n_frames == 5


def line_art(shade):
    pixels = np.full((400, 700, 4), (shade, shade, shade, 0), dtype=np.uint8)
    pixels[:, 300:340, 3] = 255
    return pixels


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path, shade):
    Image.fromarray(line_art(shade)).save(tmp_path / "art.png")
    (frame,) = (one.pixels() for one in frames(tmp_path / "art.png"))
    assert frame[200, 320, 0] == shade and abs(int(frame[200, 20, 0]) - shade) > 100


@pytest.mark.parametrize(
    ("name", "codec", "layout"), [("art.mov", "qtrle", "argb"), ("art.webm", "libvpx-vp9", "yuva420p")]
)
def test_a_video_with_a_transparent_ground_stays_visible(tmp_path, name, codec, layout):
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, RATE, width=700, height=400, pix_fmt=layout)
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(line_art(0), "rgba")))
        container.mux(stream.encode())
    frame = next(frames(tmp_path / name)).pixels()
    assert frame[200, [20, 320], 0] == pytest.approx([128, 0], abs=4)


@pytest.mark.parametrize(("answer", "each"), [("ended", 0.04), ("slowed", 0.08), ("looped", 0.08)])
def test_an_event_that_outlasts_its_video_is_refused_until_it_is_explained(tmp_path, capsys, answer, each):
    gaze = as_text(np.arange(400) * 10, np.where(np.arange(400) < 200, 101, 561), np.full(400, 201))
    root = one_viewer(tmp_path / "bids", gaze, events="onset\tduration\tstim_file\n0\t4\tfilm.mp4\n")
    write_video(root / "stimuli/film.mp4")
    assert call("eyetrack", root, tmp_path / "out", "participant", "--stimulus-placement", "stretch") == 65
    assert f"--long-events {answer}" in capsys.readouterr().err
    early, late = {"ended": (range(50), ()), "slowed": (range(25), range(25, 50)), "looped": (range(50),) * 2}[answer]
    cells = fixations(root, "--stimulus-placement", "stretch", "--long-events", answer)[0]
    assert set(cells) == {(frame, 100, 50) for frame in early} | {(frame, 100, 280) for frame in late}
    assert sum(cells.values()) == pytest.approx(50 * each)


def test_a_blank_screen_between_trials_is_passed_over_and_a_blank_stimulus_refused(tmp_path, capsys):
    root = viewer_of(tmp_path, "picture.png", 2)
    (root / "task-t_events.tsv").write_text("onset\tduration\tstim_file\n0\t1\tblank.png\n1\t1\tpicture.png\n")
    Image.new("RGB", (700, 400), "navy").save(root / "stimuli/blank.png")
    assert fixations(root) == ({(0, 100, 87): 1.0}, 1.0) and "blank.png" in capsys.readouterr().err
    Image.new("RGBA", (700, 400)).save(root / "stimuli/picture.png")
    assert call("eyetrack", root, tmp_path / "other", "participant") == 65
    assert "came out blank" in capsys.readouterr().err


def test_refuses_an_animation_that_would_be_read_as_a_still(tmp_path, capsys):
    root = viewer_of(tmp_path, "picture.png", 1)
    first, second = (Image.fromarray(colourful(700, 400, seed)) for seed in range(2))
    first.save(root / "stimuli/picture.png", save_all=True, append_images=[second])
    assert call("eyetrack", root, tmp_path / "out", "participant") == 65
    assert "is an animation" in capsys.readouterr().err
