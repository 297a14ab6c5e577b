"""The eyetrack participant level: gaze, events and stimuli to fixation maps."""

from functools import partial

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.roster import select_labels
from bids_asd.eyetrack.measures.recordings import nothing_found
from bids_asd.eyetrack.measures.runs import map_people
from bids_asd.eyetrack.report.participant import GazePage
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.runtime.errors import Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.measurements import needs_writing


def map_selected(settings: EyetrackSettings, dataset: Dataset, workers: Workers) -> Problems:
    """Store each selected person's fixation maps, and write their report. Returns the people's failures."""
    labels = select_labels(settings, dataset.subjects)
    mapped = map_people(dataset, settings, labels, workers)
    outputs = Outputs(settings.output_dir, "")
    pages = {
        person: partial(GazePage.of(person, runs, mapped.timelines, settings).write, outputs.report(person))
        for person, runs in mapped.runs.items()
        if needs_writing(outputs.report(person), [run.path for run in runs])
    }
    workers.run("Writing reports", pages)

    problems = Problems(mapped.failures.values())
    people = (f"sub-{label}" for label in labels)
    lacking = [person for person in people if person not in mapped.runs and person not in mapped.failures]
    if len(lacking) == len(labels) or (lacking and settings.participant_label):
        problems.errors.append(nothing_found(settings, listing(lacking) or "anybody"))
    elif lacking:
        log.warning("There is no eye-tracking recording for %s", listing(lacking))
    return problems
