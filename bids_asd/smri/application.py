"""`--model`, at either level."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.roster import SITE_REFERENCE, Roster
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.features.matrix import Brains
from bids_asd.smri.features.sources import gather
from bids_asd.smri.model.trained import Applied, align_sites, apply_model, select_people
from bids_asd.smri.report.personal import personal_files
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.models import SavedModel


@dataclass(frozen=True)
class Application:
    saved: SavedModel
    roster: Roster
    brains: Brains
    applied: Applied

    def personal_files(self, outputs: Outputs, workers: Workers) -> dict[str, Callable[[], None]]:
        model, applied = self.saved.content, self.applied
        lime = applied.explanations(model, workers), applied.explainer, model.features
        return personal_files(self.saved.writer(outputs), self.roster, self.brains, applied.predictions, lime)


def apply_saved(settings: SmriSettings, dataset: Dataset, saved: SavedModel, workers: Workers) -> Application:
    model = saved.content
    settings = model.settings_for(settings)
    participants = read_participants(settings, settings.covariates)
    model.require_columns(participants)
    roster, brains = gather(settings, dataset, participants, workers)
    roster.require_same_groups(model.groups)
    select_people(model, roster, brains)
    aligned = {}
    if settings.site_reference:
        named = roster.read_list(settings.site_reference)
        labels = tuple(label for label, person in roster.everybody.items() if person in named)
        reference, their_brains = gather(replace(settings, participant_label=labels), dataset, participants, workers)
        select_people(model, reference, their_brains)
        aligned = align_sites(model, their_brains, reference.people, settings.site_reference)
        roster.exclude(SITE_REFERENCE, list(named))
    return Application(saved, roster, brains, apply_model(model, roster, brains, aligned, settings.seed))
