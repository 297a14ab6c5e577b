"""Our version of some work and the plain library version, timed in one run on the same processors."""

import gzip
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import sklearn.feature_selection
from joblib import Parallel, delayed
from nibabel.freesurfer import read_annot, read_morph_data
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.harness import DIAGNOSIS, PAPER_FILM, row, timed
from benchmarks.plain_features import plain_features
from bids_asd.demo.brains import PLANTED, feature_table, write_reconstruction
from bids_asd.demo.gaze import Viewers, record
from bids_asd.demo.people import make_people
from bids_asd.demo.study import add_brains, add_gaze, write_study
from bids_asd.demo.video import Film, write_film
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.nested import outer_folds
from bids_asd.eyetrack.gaze.recording import read_gaze
from bids_asd.eyetrack.gaze.screen import read_screen
from bids_asd.eyetrack.stimulus import frame_groups
from bids_asd.eyetrack.stimulus.detectors import Detectors
from bids_asd.eyetrack.stimulus.pixel_features import positions
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.eyetrack.stimulus.video import frames
from bids_asd.eyetrack.stimulus.weights import locate
from bids_asd.runtime.parallel import Workers
from bids_asd.smri import RFECV
from bids_asd.smri.freesurfer import morphometry
from bids_asd.smri.freesurfer.anatomy import bound_features, regions_of
from bids_asd.smri.freesurfer.sources import find_sources
from bids_asd.smri.model.adjustment import Observations, growth_exponents
from bids_asd.smri.model.classifiers import GRIDS
from bids_asd.smri.model.evaluation import evaluate
from bids_asd.smri.model.search import Search
from bids_asd.smri.settings import SmriSettings

FEATURES = bound_features(regions_of("dk"))
RANKERS = {
    "lg2": LogisticRegression(),
    "lg1": LogisticRegression(l1_ratio=1, solver="liblinear"),
    "lsvm": LinearSVC(),
    "rf": RandomForestClassifier(random_state=0),
}
FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def n_planted(columns):
    """Of the eight. A difference shows in both of its bounds, of which an L1 penalty keeps either."""
    return len({FEATURES[column][:3] for column in columns} & set(PLANTED))


def brains(n, n_sites=1, effect=0.7):
    rng = np.random.default_rng(n)
    people = make_people(n // 2, n // 2, n_sites, rng)
    return people.assign(is_case=people["group"] == "ASD"), feature_table(people, effect, rng).to_numpy()


def warm_up(bench):
    """Neither side pays for starting joblib's processes, or for their imports."""
    values, is_case = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2
    Parallel(bench.n_cpus)(delayed(RFECV(cv=2).fit)(values, is_case) for _ in range(4 * bench.n_cpus))


def plain_rfecv(bench, ranker, values, is_case, step):
    """With a step over 1, scikit-learn makes only a fraction of its fits, and its time is scaled up."""
    selector = sklearn.feature_selection.RFECV(
        RANKERS[ranker], step=step, cv=FOLDS, scoring="balanced_accuracy", n_jobs=bench.n_cpus
    )
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = timed(partial(selector.fit, values, is_case))
    return seconds * values.shape[1] / len(selector.cv_results_["n_features"]), selector


def planted_kept(ranker, plain, fast, values, is_case):
    n_best = max(68, plain.n_features_, fast.n_features_)
    kept = [np.argsort(one.ranking_, kind="stable")[:n_best] for one in (plain, fast)]
    if ranker == "lg1":
        # liblinear penalises the intercept, which we leave free. That is another optimum, so it is undone here.
        free = clone(RANKERS[ranker]).set_params(intercept_scaling=300, max_iter=10_000).fit(values, is_case)
        kept[0] = np.argsort(-np.abs(free.coef_[0]))[: min(n_best, np.count_nonzero(free.coef_))]
    return [n_planted(columns) for columns in kept]


def rfecv(bench, rankers):
    warm_up(bench)
    for ranker in rankers:
        for n in (664, 50):
            people, values = brains(n, effect=0.7 if n > 100 else 2)
            values, is_case = minmax_scale(values), people["is_case"].to_numpy()
            step = 68 if ranker == "rf" else 1 if n == 50 else 8
            theirs, plain = plain_rfecv(bench, ranker, values, is_case, step)
            fit = partial(RFECV(ranker, cv=FOLDS, n_jobs=bench.n_cpus).fit, values, is_case)
            ours, fast = timed(fit, repeats=1 if ranker == "rf" else 2)
            scores = [one.cv_results_["mean_test_score"][-1] for one in (plain, fast)]
            found = planted_kept(ranker, plain, fast, values, is_case)
            agreement = "accuracy on all features {:.2f}, {:.2f}; planted differences kept {}, {}".format(
                *scores, *found
            )
            agrees = abs(scores[0] - scores[1]) < (0.15 if ranker == "rf" else 0.05) and found[1] >= found[0] - 1
            target = {"lg2": 30 if n > 100 else 20, "rf": 5}.get(ranker, 10)
            yield row(
                f"RFECV `{ranker}`, {n} x 544" + (f" (1/{step})" if step > 1 else ""),
                theirs,
                ours,
                target,
                agreement,
                agrees,
            )


def nested(bench):
    warm_up(bench)
    people, values = brains(664, n_sites=12)
    cohort, theirs, kept = Cohort.of(people, DIAGNOSIS), 0, []
    models = {"lr": LogisticRegression(), "lsvm": LinearSVC(), "gnb": GaussianNB()}
    for rows in (np.arange(664), *cohort.by_site().values()):
        seconds, selector = plain_rfecv(bench, "lg2", minmax_scale(values[rows]), cohort.truth[rows], 16)
        kept.append(selector.support_)
        for name, model in models.items():
            grid = GridSearchCV(
                model, [{k: [v] for k, v in point.items()} for point in GRIDS[name]], n_jobs=bench.n_cpus
            )
            seconds += timed(partial(grid.fit, scale(selector.transform(values[rows])), cohort.truth[rows]))[0]
        theirs += seconds
    covariates = {"age": people["age"].to_numpy(), "sex": people["sex"].to_numpy(str)}
    observed = Observations(values, cohort.site, values[:, 2::8].sum(axis=1), covariates)
    search = Search(SmriSettings.selectors, SmriSettings.classifiers, growth_exponents(FEATURES))
    folds = outer_folds(cohort, SmriSettings(bench.folder, bench.folder, "group", repeats=1))
    # As the command sets it. Forked workers would otherwise each have a thread for every processor.
    with threadpool_limits(1):
        workers = Workers(bench.n_cpus)
        ours, (results, *_) = timed(partial(evaluate, observed, cohort, folds, search, "both", workers))
    found = [
        n_planted(np.flatnonzero(support))
        for support in (kept[0], results["global"].final.selections["lg2"].ranks <= kept[0].sum())
    ]
    agreement = "planted differences kept {}, {}".format(*found)
    yield row(
        "Default smri, nested, against one unnested run (1/16)", theirs, ours, 1, agreement, found[1] >= found[0] - 1
    )


def reconstruction(bench):
    write_reconstruction(bench.folder / "brain", np.ones((68, 4)), np.random.default_rng(0), vertices_per_region=3900)
    files = find_sources(bench.folder / "brain", "dk").vertex_files
    theirs, read = timed(
        lambda: [(read_annot if path.suffix == ".annot" else read_morph_data)(path) for path in files], 30
    )
    ours, (_, table) = timed(partial(morphometry.measure, "dk", files), 30)
    agrees = np.isclose(table[0, 0, 0], np.median(read[1][read[0][0] == 1]))
    yield row("Features of one reconstruction, against reading it", theirs, ours, 1 / 2, "same median", agrees)


def pixel_features(bench):
    path, weights = bench.folder / "film.mp4", locate(["face", "people"], bench.detectors[1])
    write_film(replace(PAPER_FILM, n_clips=1), path)
    decoded, timeline = list(frames(path)), scan(path)[0]

    def plain(source, detectors):
        cv2.setNumThreads(bench.n_cpus)
        return next(maps for index, maps in enumerate(plain_features(source(), detectors)) if index == len(decoded) - 1)

    def captured():
        capture = cv2.VideoCapture(str(path))
        return (timeline.crop(capture.read()[1]) for _ in decoded)

    def fast(own_timeline, own_weights):
        cv2.setNumThreads(1)
        workers = Workers(bench.n_cpus)
        own = own_timeline or scan(path, workers=workers)[0]
        return prepare_stimulus(
            "film", path, own, read_scenes(path, own), 2.0, own_weights, bench.fresh("cache"), workers
        )

    def compared(name, target, theirs, ours):
        band = ours[1].whole(ours[1].n_groups - 1)[:, 4].astype(float) ** 2
        r = np.corrcoef(band, theirs[1][4].ravel())[0, 1]
        return row(name, theirs[0], ours[0], target, f"a band of the last frame and of its group: r = {r:.2f}", r > 0.5)

    yield compared(
        "Pixel features, 6 s of 1080p",
        2,
        timed(partial(plain, captured, Detectors(weights))),
        timed(partial(fast, None, weights)),
    )
    theirs = timed(partial(plain, lambda: (timeline.crop(frame) for _, frame in decoded), None))
    with mock.patch.object(frame_groups, "frames", lambda _: iter(decoded)):
        yield compared("The same without decoding and detectors", 4, theirs, timed(partial(fast, timeline, {})))


def network(bench, most_epochs=25):
    import keras

    from bids_asd.eyetrack.model.network import train_network

    film, path, rng = Film(n_clips=3), bench.folder / "small.mp4", np.random.default_rng(0)
    write_film(film, path)
    stimulus = prepare_stimulus(
        "film", path, timeline := scan(path)[0], read_scenes(path, timeline), 2.0, {}, bench.folder, Workers()
    )
    gaze = np.nan_to_num(
        [record(film, Viewers(frequency=film.frame_rate), False, rng).eyes[0] for _ in range(400)], nan=0.5
    )
    cells = np.clip((gaze * film.size - timeline.picture[:2]) / timeline.picture[2:], 0, 0.999) * [350, 200]
    fixated = [
        stimulus.packed(group).take(positions(*cells[:, first].T[::-1]))
        for group, (first, _) in enumerate(stimulus.spans)
    ]
    pixels = scale(np.vstack([*fixated, *stimulus.background(0, stimulus.n_groups)[:, :400]]).astype(float)).astype(
        np.float32
    )
    labels, (test, train) = (
        np.arange(len(pixels)) < len(pixels) / 2,
        np.split(rng.permutation(len(pixels))[:42_768], [10_000]),
    )

    def loss(logits):
        return log_loss(labels[test], 1 / (1 + np.exp(-np.ravel(logits))))

    ours, trained = timed(partial(train_network, pixels[train], labels[train], 0), repeats=5)
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(10, "sigmoid"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), keras.losses.BinaryCrossentropy(from_logits=True))
    # Neither side pays for compiling.
    model.fit(pixels[:32], labels[:32], verbose=0)
    theirs, goal = 0, loss(trained(pixels[test]))
    for epoch in range(1, most_epochs + 1):
        theirs += timed(partial(model.fit, pixels[train], labels[train], verbose=0))[0]
        reached = loss(model(pixels[test]))
        agreement = f"held-out loss {reached:.3f} after {epoch} epochs, {goal:.3f}"
        if reached <= goal:
            break
    yield row(
        "Training a network" + ("" if reached <= goal else " (Keras stopped short)"),
        theirs,
        ours,
        50,
        agreement,
        goal < reached + 0.01,
    )


def gaze_reading(bench):
    film, files = Film(n_clips=75), {}
    recording = record(film, Viewers(frequency=1000), False, np.random.default_rng(0))
    metadata = {
        "SamplingFrequency": 1000,
        "StartTime": 0,
        "Columns": ["timestamp", "x_coordinate", "y_coordinate", "pupil_size"],
    }
    for index, eye in enumerate(recording.eyes):
        table = pd.DataFrame(
            {"t": np.arange(len(eye)) + 10**6, "x": eye[:, 0] * 1920, "y": eye[:, 1] * 1080, "p": 3000 + eye[:, 0] * 99}
        )
        files[path := bench.folder / f"eye{index}.tsv.gz"] = metadata
        path.write_bytes(
            gzip.compress(table.to_csv(sep="\t", header=False, index=False, na_rep="n/a", float_format="%.1f").encode())
        )
    screen = read_screen({"ScreenResolution": [1920, 1080], "ScreenOrigin": ["top", "left"]}, {}, path)
    theirs, tables = timed(lambda: [pd.read_csv(path, sep="\t", header=None) for path in files], 7)
    ours, gaze = timed(partial(read_gaze, files, screen, np.zeros(1)), 7)
    agrees = np.allclose(
        gaze.position[0], pd.concat([table[1] for table in tables], axis=1).mean(axis=1), equal_nan=True
    )
    yield row(
        "Reading 5 min of both eyes at 1,000 Hz, against `read_csv`", theirs, ours, 1 / 1.5, "same positions", agrees
    )


def one_participant(bench):
    roots = {n: bench.folder / f"dataset-{n}" for n in (10, 1100)}
    for n, root in roots.items():
        if not root.exists():
            people = write_study(root, n // 2, n // 2)
            add_brains(root, people, vertices_per_region=5)
            add_gaze(root, people, Film((128, 72), 1, 2), Viewers(frequency=60))
    times, tables = defaultdict(list), {}
    for app in ("smri", "eyetrack"):
        # In turn, so that a drift in the machine's speed falls on both.
        for n in 7 * list(roots):
            arguments = roots[n], bench.fresh("one"), "participant", "--participant-label", "005"
            times[app, n].append(bench.seconds(f"bids-asd-{app}", *arguments))
            tables[app, n] = [path.name for path in bench.folder.glob("one/sub-*/*/*.tsv")]
        agrees = len(tables[app, 10]) == 1 and tables[app, 10] == tables[app, 1100]
        yield row(
            f"One {app} participant of 1,100, against one of 10",
            min(times[app, 10]),
            min(times[app, 1100]),
            1 / 1.2,
            "same files",
            agrees,
        )


PARTS = {
    "linear_rfecv": partial(rfecv, rankers=("lg2", "lg1", "lsvm")),
    "forest_rfecv": partial(rfecv, rankers=("rf",)),
    **{
        part.__name__: part for part in (nested, reconstruction, pixel_features, network, gaze_reading, one_participant)
    },
}
