"""Settles who is analysed, before anything is fitted. A person's first reason for being left out stands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bids_asd.dataset.choosing import unmet
from bids_asd.dataset.participants import Participants, read_participants
from bids_asd.dataset.roster import Exclusion, Roster
from bids_asd.evaluation.cohort import Target
from bids_asd.evaluation.diagnosis import Diagnosis
from bids_asd.evaluation.quantity import Quantity
from bids_asd.runtime.conditions import Condition
from bids_asd.runtime.errors import DataError, NothingSelectedError, Problems
from bids_asd.runtime.settings import Settings
from bids_asd.storage.models import SavedModel
from bids_asd.workflow.app import App
from bids_asd.workflow.study import Data, Recognition, Source, Study

IN_TRAINING_SET = Exclusion.of("in the model's training set, so not a test of it", is_intended=True, is_loss=False)
LIKE_TRAINING_SET = Exclusion.of(
    "so like someone in the model's training set as to be them or their twin, so not a test of it",
    is_intended=True,
    is_loss=False,
)
SITE_REFERENCE = Exclusion.of("a site reference, so not a test of the model", is_intended=True, is_loss=False)


def settle(app: App[Any, Data, Any], saved: SavedModel[Any] | None) -> Study[Data]:
    """Read the people and their data, and leave out whoever cannot be analysed, or cannot test a `saved` model."""
    settings = app.settings
    participants, source = _open(app)
    columns = app.required_columns(participants)
    roster = Roster.of(participants, source.labels, settings)
    target = _target(roster, settings, saved)
    conditions = list(map(Condition.parse, settings.where))
    # These wait for the data, since a session may have an age of its own.
    waiting = [one for one in conditions if participants.named[one.column] in ("age", *participants.awaited)]

    def admit(roster: Roster, waiting: Sequence[Condition] = ()) -> Study[Data]:
        reading = source.read(roster.wanted)
        data = reading.data
        roster = roster.with_ages(reading.ages).without(reading.exclusions)
        recognition = app.recognise(data, list(roster.people.index), saved) if saved else Recognition()
        roster = roster.without(dict.fromkeys(recognition.copies, IN_TRAINING_SET))
        roster = roster.without(dict.fromkeys(recognition.look_alikes, LIKE_TRAINING_SET))
        if names := set(participants.awaited.values()):
            roster = roster.without(app.ineligible(data, roster.people, target))
            roster = roster.with_measures(app.whole_person_measures(data, list(roster.people.index), names))
        _require_named_ages(roster, settings)
        roster = _meeting(roster, waiting, settings)
        if settings.target:
            roster = roster.with_target(settings.target, kept=app.needed_by_model)
        roster = roster.without(roster.incomplete(columns if saved else [target.column, *columns]))
        roster = roster.without(app.ineligible(data, roster.people, target))
        return Study(roster, target, data, app.digests(data, list(roster.people.index)), recognition)

    roster = _meeting(roster, [one for one in conditions if one not in waiting], settings)
    study = admit(roster, waiting)
    if not app.reference_list:
        return study
    named = roster.read_list(app.reference_list)
    reference = admit(Roster.of(participants, source.labels, app.settings, only=named))
    return replace(study, roster=study.roster.without(dict.fromkeys(named, SITE_REFERENCE)), reference=reference)


def _require_named_ages(roster: Roster, settings: Settings) -> None:
    """Stop if a flag names the age, and neither the table nor any session gave one. A saved model's target may lack."""
    names = {name for name, column in roster.participants.named.items() if column == "age"}
    needed = names - {settings.target} if settings.model and not settings.where else names
    if needed and "age" not in roster.considered:
        raise DataError(f"{roster.participants.path} has no ages, and no sessions.tsv has. Use --age-column.")


def _meeting(roster: Roster, conditions: Sequence[Condition], settings: Settings) -> Roster:
    """The roster without those who do not meet these conditions of --where."""
    named = roster.participants.named
    for condition in conditions:
        # Choosing by diagnosis or by the target is meant to fall unequally.
        is_loss = named[condition.column] not in ("group", named.get(settings.target or ""))
        had_people = len(roster.people) > 0
        roster = roster.without(unmet(roster, condition, is_loss))
        if had_people and roster.people.empty and settings.analysis_level == "group":
            raise NothingSelectedError(f"Nobody is left who meets --where {condition}. Check its value and its unit.")
    return roster


def _open(app: App[Any, Data, Any]) -> tuple[Participants, Source[Data]]:
    """The participants table and the app's source. If both are at fault, the user hears of both."""
    problems = Problems()
    participants = Participants.nobody(app.settings.bids_dir)
    with problems.collect():
        participants = read_participants(app.settings, app.covariates, app.whole_person)
    with problems.collect():
        source = app.open(participants)
    problems.raise_any()
    return participants, source


def _target(roster: Roster, settings: Settings, saved: SavedModel[Any] | None) -> Target:
    """What is predicted. A saved model keeps its own names for the groups."""
    if settings.target:
        return Quantity(settings.target)
    here = roster.group_names()
    if not saved:
        return Diagnosis(here)
    trained = saved.groups
    if here != trained and (here["case"] == trained["control"] or here["control"] == trained["case"]):
        raise DataError(
            f"The model's cases are {trained['case']} and its controls {trained['control']}, but in "
            f"{roster.participants.path} it is the other way round. Set --case and --control as they were in training."
        )
    return Diagnosis(trained)


def require_anybody(roster: Roster) -> None:
    """Stop if a saved model has nobody to score, unless some were left out on purpose."""
    if not len(roster.people) and not any(exclusion.is_intended for exclusion in roster.exclusions.values()):
        raise DataError(f"Nobody can be given a prediction ({roster.describe_losses()}).")


def require_predictions(roster: Roster, were_named: bool) -> None:
    """Fail for each person who has data, or was named in --participant-label, and got no prediction."""
    Problems(
        DataError(f"{person} has no prediction: {exclusion.reason}")
        for person, exclusion in roster.exclusions.items()
        if not exclusion.is_intended and (were_named or person in roster.with_data)
    ).raise_any()
