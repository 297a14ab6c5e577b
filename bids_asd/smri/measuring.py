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
from bids_asd.smri.features.gathering import cortex_of
from bids_asd.smri.features.plausibility import find_impossible
from bids_asd.smri.freesurfer.images import Images
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.reconstructions import LOCKS, Folder, Reconstructions, own_subjects_dir
from bids_asd.smri.report.participant import brain_pages
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.measurements import needs_writing


def measure_scans(settings: SmriSettings, dataset: Dataset, workers: Workers) -> Problems:
    """Reconstruct and measure each selected scan, and write each person's report. Returns the scans' failures."""
    problems = Problems()
    finished = _reconstruct(settings, dataset, problems)
    measured = _extract(settings, finished, problems, workers)
    _write_reports(settings, measured, workers)
    return problems


def find_images(dataset: Dataset, labels: list[str]) -> dict[Scan, list[Path]]:
    """The selected T1w images of these people, by scan. Of a complex image, only the magnitude is taken."""
    images = defaultdict(list)
    for path in dataset.find(labels, ["T1w"], [".nii", ".nii.gz"], ["t1w"]):
        entities = entities_of(path)
        if entities.get("part", "mag") == "mag":
            label = path.relative_to(dataset.root).parts[0].removeprefix("sub-")
            images[Scan(label, entities.get("ses"))].append(path)
    return images


def _reconstruct(settings: SmriSettings, dataset: Dataset, problems: Problems) -> dict[Scan, Path]:
    """The finished reconstruction of each selected scan, running recon-all where there is none."""
    reconstructions = Reconstructions(settings, dataset)
    finished = {}
    waiting = {}
    for scan, (folders, images) in _select_scans(settings, dataset, reconstructions, problems).items():
        with problems.collect():
            try:
                finished[scan] = reconstructions.finished(folders, images)
            except MissingInputError:
                if not images:
                    raise
                _require_idle([folder.path for folder in folders])
                waiting[scan] = images
    if waiting:
        finished |= _run_recon_all(settings, waiting, problems)
    return finished


def _select_scans(
    settings: SmriSettings, dataset: Dataset, reconstructions: Reconstructions, problems: Problems
) -> dict[Scan, tuple[list[Folder], list[Path]]]:
    """Each scan that the command asks for, with its reconstruction folders and its T1w images. Either may be empty."""
    selected = select_labels(settings, reconstructions.labels)
    if not selected:
        raise MissingInputError(f"{settings.bids_dir} has no sub-* folders. Give the root of a BIDS dataset.")
    with_folder = set(dataset.subjects)
    labels = []
    for label in selected:
        if label in with_folder and (problem := label_problem(label)):
            problems.errors.append(DataError(problem))
        else:
            labels.append(label)

    found = {scan: folders for label in labels for scan, folders in reconstructions.of(label).items()}
    found = {scan: folders for scan, folders in found.items() if dataset.has_session(scan.session)}
    images = find_images(dataset, [label for label in labels if label in with_folder])
    # One reconstruction that was supplied for a whole person stands for all of their sessions.
    unreconstructed = [scan for scan in images if scan not in found and Scan(scan.label, None) not in found]
    scans = [*found, *unreconstructed]
    if settings.bids_filter_file:
        scans = [scan for scan in scans if scan in images or scan.session is None]
    _report_people_without_scans(settings, labels, scans, problems)
    return {scan: (found.get(scan, []), images.get(scan, [])) for scan in scans}


def _report_people_without_scans(
    settings: SmriSettings, labels: list[str], scans: list[Scan], problems: Problems
) -> None:
    """Warn of those of `labels` who have no scan. It is an error if they were asked for by name, or nobody has one."""
    lacking = sorted(set(labels) - {scan.label for scan in scans})
    if not lacking:
        return
    message = f"No T1w image or reconstruction was found for {listing(map(participant_id, lacking))}."
    if scans and not settings.participant_label:
        log.warning(message)
        return
    is_filtered = settings.session_label or settings.bids_filter_file
    kind = NothingSelectedError if is_filtered else MissingInputError
    problems.errors.append(kind(f"{message} Check the dataset, the filters and --fs-subjects-dir."))


def _run_recon_all(settings: SmriSettings, images: dict[Scan, list[Path]], problems: Problems) -> dict[Scan, Path]:
    """Reconstruct these scans, and return the folders of those that succeeded."""
    from bids_asd.smri.freesurfer.recon_all import run_recon_all

    # The user should not have to wait hours to hear of these.
    for error in problems.errors:
        log.warning("%s", error)
    finished: dict[Scan, Path] = {}
    with problems.collect():
        failures = run_recon_all(settings, images)
        problems.errors += failures.values()
        finished |= {scan: own_subjects_dir(settings) / scan.stem for scan in images if scan not in failures}
    return finished


def _require_idle(folders: list[Path]) -> None:
    """Stop if another job is at work in one of these reconstructions."""
    for folder in folders:
        if any((folder / "scripts" / lock).exists() for lock in LOCKS):
            from bids_asd.smri.freesurfer.recon_all import is_running

            if is_running(folder):
                raise BusyError(
                    f"Another job is reconstructing {folder}. Run again when it has finished; if you know that it "
                    "is dead, remove scripts/IsRunning.* there."
                )


def _extract(
    settings: SmriSettings, folders: dict[Scan, Path], problems: Problems, workers: Workers
) -> dict[Scan, Morphometry]:
    """Measure each scan's reconstruction, in order of name. A failure or an impossible value joins the `problems`."""
    images = Images(settings.bids_dir)
    tasks = {
        scan: partial(extract, settings.output_dir, scan, folders[scan], settings.parcellation, images)
        for scan in sorted(folders, key=lambda scan: scan.stem)
    }
    measured, failures = workers.attempt("Measuring", tasks)
    problems.errors += failures.values()
    for scan, brain in measured.items():
        alone = cortex_of(scan.stem, brain)
        for reason in find_impossible(alone.values.to_numpy(), alone.features).values():
            problems.errors.append(DataError(f"{folders[scan]}: {reason}. Inspect the reconstruction."))
    return measured


def _write_reports(settings: SmriSettings, measured: dict[Scan, Morphometry], workers: Workers) -> None:
    """Write each person's report on the first of their `measured` scans, unless it is up to date."""
    outputs = Outputs(settings.output_dir, "")
    first = {participant_id(scan.label): brain for scan, brain in reversed(measured.items())}
    pages = {
        person: partial(_write_page, outputs.report(person), person, brain)
        for person, brain in first.items()
        if needs_writing(outputs.report(person), [table_path(settings.output_dir, brain.scan, brain.parcellation)])
    }
    workers.run("Writing reports", pages)


def _write_page(path: Path, person: str, brain: Morphometry) -> None:
    brain_pages(cortex_of(person, brain))[person].write(path)
