"""The smri participant level: T1w images to reconstructions to features."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from bids_asd.dataset.identifiers import participant_id
from bids_asd.dataset.layout import Dataset, entities_of, label_problem
from bids_asd.dataset.roster import select_labels
from bids_asd.runtime.errors import BusyError, DataError, MissingInputError, NothingSelectedError, Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.smri.features.extraction import Morphometry, extract, table_path
from bids_asd.smri.features.matrix import matrix_of
from bids_asd.smri.features.plausibility import find_impossible
from bids_asd.smri.freesurfer.images import Images
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.reconstructions import LOCKS, Reconstructions, own_subjects_dir
from bids_asd.smri.report.participant import brain_pages
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.measurements import needs_writing


def measure_scans(settings: SmriSettings, dataset: Dataset, workers: Workers) -> Problems:
    """Reconstruct and measure each selected scan, and write each person's report. Returns the scans' failures."""
    problems = Problems()
    finished = _reconstruct(settings, dataset, problems)
    _extract(settings, finished, problems, workers)
    return problems


def find_images(dataset: Dataset, labels: list[str]) -> dict[Scan, list[Path]]:
    images = defaultdict(list)
    for path in dataset.find(labels, ["T1w"], [".nii", ".nii.gz"], ["t1w"]):
        entities = entities_of(path)
        if entities.get("part", "mag") == "mag":
            images[Scan(path.relative_to(dataset.root).parts[0][4:], entities.get("ses"))].append(path)
    return images


def _reconstruct(settings: SmriSettings, dataset: Dataset, problems: Problems) -> dict[Scan, Path]:
    """The finished reconstruction of each selected scan, running recon-all where there is none."""
    reconstructions = Reconstructions(settings, dataset)
    labels = select_labels(settings, reconstructions.labels)
    with_folder = set(dataset.subjects)
    misnamed = {label: problem for label in labels if label in with_folder and (problem := label_problem(label))}
    problems.errors += map(DataError, misnamed.values())
    labels = [label for label in labels if label not in misnamed]
    found = {scan: folders for label in labels for scan, folders in reconstructions.of(label).items()}
    found = {scan: folders for scan, folders in found.items() if dataset.has_session(scan.session)}
    images = find_images(dataset, [label for label in labels if label in with_folder])
    # One reconstruction that was supplied for a whole person stands for all of their sessions.
    scans = [*found, *(scan for scan in images if scan not in found and Scan(scan.label, None) not in found)]
    if settings.bids_filter_file:
        scans = [scan for scan in scans if scan in images or scan.session is None]
    if lacking := sorted(set(labels) - {scan.label for scan in scans}):
        message = f"No T1w image or reconstruction was found for {listing(map(participant_id, lacking))}."
        if not scans or settings.participant_label:
            filtered = settings.session_label or settings.bids_filter_file
            kind = NothingSelectedError if filtered else MissingInputError
            problems.errors.append(kind(f"{message} Check the dataset, the filters and --fs-subjects-dir."))
        else:
            log.warning(message)
    elif not labels and not misnamed:
        raise MissingInputError(f"{settings.bids_dir} has no sub-* folders. Give the root of a BIDS dataset.")

    finished, waiting = {}, {}
    for scan in scans:
        with problems.collect():
            try:
                finished[scan] = reconstructions.finished(found.get(scan, []), images.get(scan))
            except MissingInputError:
                if scan not in images:
                    raise
                _require_idle([folder.path for folder in found.get(scan, [])])
                waiting[scan] = images[scan]
    if waiting:
        from bids_asd.smri.freesurfer.recon_all import run_recon_all

        for error in problems.errors:
            log.warning("%s", error)
        with problems.collect():
            failures = run_recon_all(settings, waiting)
            problems.errors += failures.values()
            finished |= {scan: own_subjects_dir(settings) / scan.stem for scan in waiting if scan not in failures}
    return finished


def _require_idle(folders: list[Path]) -> None:
    for folder in folders:
        if any((folder / "scripts" / lock).exists() for lock in LOCKS):
            from bids_asd.smri.freesurfer.recon_all import is_running

            if is_running(folder):
                raise BusyError(
                    f"Another job is reconstructing {folder}. Run again when it has finished; if you know that it "
                    "is dead, remove scripts/IsRunning.* there."
                )


def _extract(settings: SmriSettings, scans: dict[Scan, Path], problems: Problems, workers: Workers) -> None:
    outputs, images = Outputs(settings.output_dir, ""), Images(settings.bids_dir)
    tasks = {
        scan: partial(extract, settings.output_dir, scan, scans[scan], settings.parcellation, images)
        for scan in sorted(scans, key=lambda scan: scan.stem)
    }
    measured, failures = workers.attempt("Measuring", tasks)
    problems.errors += failures.values()
    for scan, brain in measured.items():
        alone = matrix_of({scan.stem: brain}, None, subcortical=False)
        for reason in find_impossible(alone.values.to_numpy(), alone.features).values():
            problems.errors.append(DataError(f"{scans[scan]}: {reason}. Inspect the reconstruction."))
    first = {participant_id(scan.label): brain for scan, brain in reversed(measured.items())}
    pages = {
        person: partial(_write_page, outputs.report(person), person, brain)
        for person, brain in first.items()
        if needs_writing(outputs.report(person), [table_path(settings.output_dir, brain.scan, brain.parcellation)])
    }
    workers.run("Writing reports", pages)


def _write_page(path: Path, person: str, brain: Morphometry) -> None:
    brain_pages(matrix_of({person: brain}, None, subcortical=False))[person].write(path)
