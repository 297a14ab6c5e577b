"""Gathers what a result is set beside: the demographics, the app's own baselines, and the user's confounds."""

from typing import Any

import pandas as pd

from bids_asd.dataset.roster import is_same_measure
from bids_asd.evaluation.baselines import Baseline, demographics, named_confounds
from bids_asd.evaluation.cohort import labelled
from bids_asd.runtime.settings import Settings
from bids_asd.workflow.app import Findings
from bids_asd.workflow.study import Study


def gather_baselines(study: Study[Any], findings: Findings, settings: Settings) -> list[Baseline]:
    """The baselines and confounds of the people whose target is known, but for any that is the target itself."""
    target = study.target
    known = labelled(study.people, target)
    rows = study.people.index.get_indexer(known.index)
    named = {name: study.roster.participants.named[name] for name in settings.confounds}
    baselines = [
        demographics(known, target),
        *(own[rows] for own in findings.baselines),
        *named_confounds(known, named),
    ]
    if not settings.target:
        return baselines
    if "is_case" in known and known["is_case"].nunique() == 2:
        baselines.append(Baseline("diagnosis", "the diagnosis", known[["is_case"]].to_numpy(float)))
    truth = pd.Series(target.truth_of(known))
    return [
        one for one in baselines if one.values.shape[1] != 1 or not is_same_measure(pd.Series(one.values[:, 0]), truth)
    ]
