"""The eyetrack participant level: gaze, events and stimuli to fixation maps."""

from functools import partial

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.roster import select_labels
from bids_asd.eyetrack.measures.runs import map_people, nothing_found
from bids_asd.eyetrack.report.participant import write_page
from bids_asd.runtime.errors import Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import EyetrackSettings
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import prepare_output
from bids_asd.storage.measurements import needs_writing
from bids_asd.storage.models import load_model


def run(settings: EyetrackSettings) -> None:
    dataset = Dataset(settings)
    prepare_output(settings)
    (_predict if settings.model else _map)(settings, dataset, Workers.of(settings.n_cpus))


def _map(settings: EyetrackSettings, dataset: Dataset, workers: Workers) -> None:
    labels = select_labels(settings, dataset.subjects)
    mapped = map_people(dataset, settings, labels, workers)
    runs, failures, outputs = mapped.runs, mapped.failures, Outputs(settings.output_dir, "")
    pages = {
        person: partial(write_page, outputs.report(person), person, own, mapped.timelines, settings.min_valid)
        for person, own in runs.items()
        if needs_writing(outputs.report(person), [run.path for run in own])
    }
    workers.run("Writing reports", pages)
    problems = Problems(failures.values())
    lacking = [person for label in labels if (person := f"sub-{label}") not in runs and person not in failures]
    if len(lacking) == len(labels) or (lacking and settings.participant_label):
        problems.errors.append(nothing_found(settings, listing(lacking) or "anybody"))
    elif lacking:
        log.warning("There is no eye-tracking recording for %s", listing(lacking))
    problems.raise_any()


def _predict(settings: EyetrackSettings, dataset: Dataset, workers: Workers) -> None:
    from bids_asd.eyetrack.model.trained import apply_model, read_study
    from bids_asd.eyetrack.report.personal import personal_files

    assert settings.model
    saved = load_model(settings.model, settings.app)
    study = read_study(settings, dataset, saved.content, workers)
    predictions, viewing, at_points = apply_model(saved.content, study, workers)
    writer = saved.writer(Outputs.of(settings))
    for person in study.roster.considered.index:
        if writer.outputs.prediction(person).exists():
            writer.outputs.remove_results(person, "votes")
    workers.run("Writing votes", personal_files(writer, study, predictions, (viewing, at_points)))
    study.roster.require_predictions(settings)
