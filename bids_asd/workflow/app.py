"""What an app supplies to the driver: how to read its people, how to fit, how to score, and what to report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Exclusions
from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.cohort import Target
from bids_asd.evaluation.effects import Measures
from bids_asd.evaluation.nested import CrossValidation
from bids_asd.evaluation.summary import AnySummary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import Problems
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import Settings
from bids_asd.storage.model_format import ModelFormat
from bids_asd.storage.models import SavedModel
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.study import Data, Digests, Recognition, Source, Study

AppSettings = TypeVar("AppSettings", bound=Settings)
Model = TypeVar("Model")


class Findings(ABC):
    """What an app found in a study, by training or by applying a model.

    `columns` are those of predictions.tsv, each (people,): the target's `judged` and `decided`, and any
    that describe them. `baselines` are the app's own, among them its measures of data quality.
    """

    columns: Mapping[str, Array]
    baselines: Sequence[Baseline]

    @abstractmethod
    def summarise(self, shared: Any) -> AnySummary:
        """The app's own summary: the `shared` figures, and those that only it has."""

    def measures(self) -> Measures | None:
        """Each person's measures, for measures.tsv, effects.tsv and the report. With None there are no such files."""
        return None

    @abstractmethod
    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        """For each person who has data, a task that writes their prediction, report and tables."""

    @abstractmethod
    def report(self, results: GroupResults[Any]) -> OwnParts:
        """Write the app's own group tables and figures, and return its parts of the group report."""


class Training(Findings, Generic[Model]):
    """The findings of a nested cross-validation, whose `columns` are out of fold.

    `model` is fitted on everybody, `card` describes it, and `model_name` is what a prediction calls it.
    `cross_validate` reruns the whole analysis for a permutation, and must be picklable.
    """

    model: Model
    card: Mapping[str, str]
    model_name: str
    cross_validate: CrossValidation


class App(ABC, Generic[AppSettings, Data, Model]):
    """One app in one run. `model` is the saved one that --model names, if any.

    `model_format` spells its models on disk, and `result_desc` is the `desc` of the tables that a model gives a person.
    `whole_person` has the measures that a flag can name as columns, under each name without case or punctuation.
    """

    model_format: ClassVar[ModelFormat]
    result_desc: ClassVar[str]
    whole_person: ClassVar[Mapping[str, str]]

    def __init__(self, settings: AppSettings, dataset: Dataset, model: Model | None) -> None:
        self.settings = settings
        self.dataset = dataset
        self.model = model
        self.workers = Workers(settings.n_cpus)

    @property
    def covariates(self) -> Sequence[str]:
        """The user's own columns to read from the participants table."""
        return ()

    @property
    def needed_by_model(self) -> Collection[str]:
        """The roster's columns that a saved model adjusts for."""
        return ()

    @property
    def reference_list(self) -> Path | None:
        """A file that names the people who align a saved model."""
        return None

    @abstractmethod
    def measure(self) -> Problems:
        """Do the participant level's work. One person's failure stops nobody else, and is returned."""

    @abstractmethod
    def open(self, participants: Participants) -> Source[Data]:
        """Find the data, and check whatever else the app needs."""

    @abstractmethod
    def required_columns(self, participants: Participants) -> Sequence[str]:
        """The columns, besides the target, in which a person needs a value if the table has them."""

    @abstractmethod
    def whole_person_measures(self, data: Data, people: Sequence[str], names: Collection[str]) -> pd.DataFrame:
        """At least those of the `whole_person` measures that have these `names`, with a row for each of `people`."""

    @abstractmethod
    def ineligible(self, data: Data, people: pd.DataFrame, target: Target) -> Exclusions:
        """Those of `people` whom the app's own rules leave out."""

    @abstractmethod
    def digests(self, data: Data, people: Sequence[str]) -> Digests:
        """Digests of the analysed data, which tell the same person under two names."""

    def identifying_digests(self, data: Data, people: Sequence[str]) -> Digests:
        """Digests by which a saved model recognises someone that it was trained on."""
        return self.digests(data, people)

    def recognise(self, data: Data, people: Sequence[str], saved: SavedModel[Model]) -> Recognition:
        """Those of `people` whom a saved model was trained on."""
        return Recognition(saved.training_set.recognise(self.identifying_digests(data, people)))

    @abstractmethod
    def inputs(self, study: Study[Data]) -> object:
        """All that results depend on besides the settings and the roster, as arrays and plain values."""

    @abstractmethod
    def train(self, study: Study[Data], folds: list[Array], trainers: Workers) -> Training[Model]:
        """Cross-validate on the outer `folds`, and fit the final model. `trainers` keep each finished fit."""

    @abstractmethod
    def apply(self, study: Study[Data]) -> Findings:
        """Score the people with the saved `model`."""
