"""eyetrack's work on video beside other libraries', timed in one run on the same processors."""

import shutil
import subprocess
import time
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from benchmarks.harness import PAPER_FILM, row, timed
from benchmarks.plain_features import plain_features
from bids_asd.demo.gaze import Viewers, record
from bids_asd.demo.video import Film, write_film
from bids_asd.eyetrack.stimulus.detectors import Detectors
from bids_asd.eyetrack.stimulus.pixel_features import positions
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.eyetrack.stimulus.weights import locate
from bids_asd.runtime.parallel import Workers


def _prepared(path, timeline, weights, folder, workers):
    return prepare_stimulus("film", path, timeline, read_scenes(path, timeline), 2.0, weights, folder, workers)


def pixel_features(bench):
    """Both sides are told the border. Ours also merges frames into groups, and stores the maps."""
    path, weights = bench.folder / "film.mp4", locate(["face", "people"], bench.detectors[1])
    write_film(replace(PAPER_FILM, n_clips=1), path)
    timeline, _ = scan(path)
    cv2.setNumThreads(1)
    ours, stimulus = timed(lambda: _prepared(path, timeline, weights, bench.fresh("cache"), Workers(bench.n_cpus)), 2)
    theirs, last = timed(partial(plain_features, path, timeline, Detectors(weights), bench.n_cpus), 2)
    band = stimulus.whole(stimulus.n_groups - 1)[:, 4].astype(float) ** 2
    r = np.corrcoef(band, last[4].ravel())[0, 1]
    agreement = f"a band of the last frame and of its group: r = {r:.2f}"
    yield row("Pixel features, 6 s of 1080p", theirs, ours, 2, agreement, r > 0.5)


def long_video(bench):
    """A first run on a whole study, and its time until the video's areas and features are stored."""
    if not shutil.which("ffmpeg"):
        raise bench.LackError("ffmpeg")
    film = replace(PAPER_FILM, n_clips=2 if bench.is_quick else 90)
    root, output = bench.viewers(film, scale=0.3 if bench.is_quick else 1), bench.fresh("long-video")
    (path,) = root.glob("stimuli/*.mp4")
    decode = ["ffmpeg", "-v", "error", "-threads", str(bench.n_cpus), "-i", path, "-f", "null", "-"]
    theirs, _ = timed(partial(subprocess.run, decode, check=True))
    started = time.time()
    usage = bench.command("bids-asd-eyetrack", root, output, "group", *bench.detectors)
    until_stored = max(file.stat().st_mtime for file in output.glob("work/stimuli/*.npz")) - started
    label = f"{film.seconds:g} s of 1080p, against ffmpeg decoding it"
    yield row(f"{label}: until its features are stored", theirs, until_stored, None, "", True)
    yield row(f"{label}: the whole run", theirs, usage.seconds, None, f"{usage.megabytes:,.0f} MB", True)


def _fixated_and_random_pixels(bench):
    film, path, rng = Film(n_clips=3), bench.folder / "small.mp4", np.random.default_rng(0)
    write_film(film, path)
    stimulus = _prepared(path, scan(path)[0], {}, bench.folder, Workers())
    picture = stimulus.timeline.picture
    viewers = [record(film, Viewers(frequency=film.frame_rate), False, rng).eyes[0] for _ in range(400)]
    cells = np.clip((np.nan_to_num(viewers, nan=0.5) * film.size - picture[:2]) / picture[2:], 0, 0.999) * [350, 200]
    fixated = [
        stimulus.packed(group).take(positions(*cells[:, first].T[::-1]))
        for group, (first, _) in enumerate(stimulus.spans)
    ]
    pixels = np.vstack([*fixated, *stimulus.background(0, stimulus.n_groups)[:, :400]])
    order = rng.permutation(len(pixels))[:42_768]
    return scale(pixels.astype(float)).astype(np.float32)[order], order < len(pixels) / 2


def network(bench):
    """Keras gets our recipe, compiles as we do, and runs all its steps in one call."""
    import keras
    import tensorflow as tf

    from bids_asd.eyetrack.model import network as ours

    (test, train), (test_labels, train_labels) = (np.split(one, [10_000]) for one in _fixated_and_random_pixels(bench))

    def loss(logits):
        return log_loss(test_labels, 1 / (1 + np.exp(-np.ravel(logits))))

    def build():
        decay = {"kernel_regularizer": keras.regularizers.L2(ours.WEIGHT_DECAY / 2)}
        layers = keras.layers.Dense(ours.N_HIDDEN, "sigmoid", **decay), keras.layers.Dense(1, **decay)
        model = keras.Sequential([keras.Input(train.shape[1:]), *layers])
        rate = keras.optimizers.schedules.CosineDecay(ours.LEARNING_RATE, ours.STEPS)
        entropy = keras.losses.BinaryCrossentropy(from_logits=True)
        model.compile(
            keras.optimizers.Adam(rate, beta_2=0.99), entropy, steps_per_execution=ours.STEPS, jit_compile=True
        )
        model.optimizer.build(model.trainable_variables)
        return model, [(variable, variable.numpy()) for variable in (*model.variables, *model.optimizer.variables)]

    def fit(model, start):
        """Train from the start again, which spares compiling a new model."""
        for variable, value in start:
            variable.assign(value)
        rows = np.resize(np.arange(len(train)), (ours.N_BATCHES, ours.BATCH))
        batches = tf.data.Dataset.from_tensor_slices((train[rows], train_labels[rows, None].astype(np.float32)))
        model.fit(batches.repeat(), steps_per_epoch=ours.STEPS, shuffle=False, verbose=0)
        return model

    def compared(name, repeats, target, their_extra=0):
        our_time, trained = timed(partial(ours.train_network, train, train_labels, 0), repeats)
        their_time, model = timed(partial(fit, *built), repeats)
        losses = loss(model(test)), loss(trained(test))
        agreement = "held-out loss {:.3f} and {:.3f}".format(*losses)
        return row(name, their_time + their_extra, our_time, target, agreement, abs(losses[0] - losses[1]) < 0.01)

    # We go first, and so pay for starting the compiler.
    keras.utils.set_random_seed(0)
    building, built = timed(build)
    yield compared("The first attention network, with compiling", 1, None, building)
    yield compared("Each further network", 5, 2)


PARTS = {part.__name__: part for part in (pixel_features, network, long_video)}
