"""The generator's recordings as the training data of a study, with no files in between."""

from dataclasses import dataclass

import numpy as np

from bids_asd.demo.gaze import SCREEN_DISTANCE, SCREEN_SIZE, oracle_score, record
from bids_asd.demo.video import Film, write_film
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.nested import outer_folds
from bids_asd.eyetrack.measures.points import SECONDS_PER_POINT
from bids_asd.eyetrack.measures.shown import Shown
from bids_asd.eyetrack.measures.traces import Apparatus, Trace, Trials
from bids_asd.eyetrack.model.attention import AttentionSettings
from bids_asd.eyetrack.model.evaluation import cross_validated_scores
from bids_asd.eyetrack.model.fitting import TrainingData
from bids_asd.eyetrack.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.eyetrack.stimulus.areas import read_areas
from bids_asd.eyetrack.stimulus.prepared import Stimulus, prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import scan
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.parallel import Workers

ATTENTION = AttentionSettings("ann", "none", np.arange(len(PIXEL_FEATURES)), 0)
DEGREES = np.degrees(np.divide(SCREEN_SIZE, SCREEN_DISTANCE))


@dataclass(frozen=True)
class Cinema:
    film: Film
    stimulus: Stimulus
    shown: Shown

    @classmethod
    def of(cls, film, folder):
        path = folder / "film.mp4"
        write_film(film, path)
        timeline, _ = scan(path, "film")
        stimulus = prepare_stimulus("film", path, timeline, read_scenes(path, timeline), 2.0, {}, folder, Workers())
        return cls(film, stimulus, Shown({"film": timeline}, {"film": read_areas(path, timeline)}))

    def record(self, viewers, cohort, seed, cases_stop_at=np.inf):
        rng = np.random.default_rng(seed)
        recordings = [record(self.film, viewers, bool(is_case), rng) for is_case in cohort.truth]
        for row in np.flatnonzero(cohort.truth):
            recordings[row].eyes[:, recordings[row].time > cases_stop_at] = np.nan
        return recordings

    def trace(self, recording):
        timeline, period = self.stimulus.timeline, recording.time[1]
        kept = ~np.isnan(recording.eyes).any(axis=(0, 2))
        picture = timeline.picture / np.tile(timeline.size, 2)
        figures = np.array([[0], [self.film.seconds], [1], [kept.sum() * period]])
        trials = Trials(["film"], *figures[:3], picture[None], figures[3])
        position = recording.eyes.mean(axis=0)[kept].astype(np.float32)
        apparatus = Apparatus("", 1 / period, (1920, 1080), SCREEN_SIZE, SCREEN_DISTANCE)
        seconds = np.full(kept.sum(), period, dtype=np.float32)
        whole = Trace(trials, recording.time[kept], seconds, position, DEGREES, apparatus, {}, "none")
        return whole.thinned(SECONDS_PER_POINT)

    def people(self, recordings):
        return [[[self.trace(recording)]] for recording in recordings]

    def gaze(self, recordings):
        return PeopleGaze.of(self.people(recordings), self.shown)

    def data(self, recordings, pixels=True, recalibrate=True, areas=("geometric",)):
        stimuli, attention = ([self.stimulus], ATTENTION) if pixels else ([], None)
        return TrainingData(self.gaze(recordings), stimuli, attention, list(areas), recalibrate, 0)

    def oracle_auc(self, viewers, recordings, cohort):
        return auc(cohort, np.array([oracle_score(self.film, viewers, one) for one in recordings]))


def nested_auc(data, cohort, seed=0, n_folds=2):
    folds = outer_folds(cohort, EyetrackSettings(None, None, "group", folds=n_folds, repeats=1, seed=seed))
    return auc(cohort, cross_validated_scores(data, cohort, folds))
