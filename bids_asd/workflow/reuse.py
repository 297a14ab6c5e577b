"""What a run can take over from an earlier one: the whole analysis, or its finished folds."""

from typing import Any

from bids_asd.runtime.parallel import Workers
from bids_asd.storage.cache import ResumingWorkers
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.source_digests import code_digest
from bids_asd.workflow.app import App
from bids_asd.workflow.study import Study


def study_fingerprint(app: App[Any, Any, Any], study: Study[Any], for_fits: bool = False) -> str:
    """A digest of the people and their data, which changes whenever a result could, or `for_fits` any fit."""
    people = study.roster.considered
    if for_fits:
        # A column that only a flag names reaches a fit as the target, or by who is left out.
        people = people.loc[:, ~people.columns.astype(str).str.startswith("@")]
    table = people.to_json(double_precision=15)
    reference = study.reference and study_fingerprint(app, study.reference)
    return fingerprint(table, study.roster.exclusions, study.digests, study.recognition, app.inputs(study), reference)


def resuming_workers(app: App[Any, Any, Any], study: Study[Any]) -> Workers:
    """Workers for training, which find the fits that an earlier run on this study finished."""
    settings = app.settings
    key = fingerprint(code_digest(), settings.affecting("training"), study_fingerprint(app, study, for_fits=True))
    return ResumingWorkers(settings.n_cpus, settings.dask_scheduler, folder=settings.work / "folds" / key)
