"""Opens a trained model."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from bids_asd.api.results import PathLike
from bids_asd.cli.arguments import path
from bids_asd.dataset.layout import Dataset
from bids_asd.runtime.errors import AppError, UsageError
from bids_asd.smri.app import SmriApp
from bids_asd.smri.model.applying import score_people
from bids_asd.smri.model.format import SMRI_FORMAT
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.models import ModelFiles, SavedModel
from bids_asd.workflow.settling import settle

_ROW_COLUMN = "bids_asd_row"


class Model:
    """A trained model, from `load_model`.

    Attributes
    ----------
    app : {"smri", "eyetrack"}
    folder : Path
        Where it is stored; the value for --model.
    card : dict
        What it is for, whom it was trained on, and how well it did, as sentences under headings.
    groups : dict
        The names of its "case" and "control" groups. Empty if it predicts a number.
    target : str or None
        The column that it predicts, if it was trained with --target.
    """

    def __init__(self, files: ModelFiles) -> None:
        self.app: str = files.document["App"].removeprefix("bids-asd-")
        self.folder = files.folder
        self.card = files.card
        self.groups = files.groups
        self.target = files.target
        # eyetrack's classes stay out of the caller's process, since importing OpenCV changes the environment.
        self._saved = files.decode(SMRI_FORMAT) if self.app == "smri" else None

    def __repr__(self) -> str:
        return f"<{self.app} model of {self.target or ' and '.join(self.groups.values())} in {self.folder}>"

    def predict(self, people: pd.DataFrame, same_sites: bool = False, new_sites: bool = False) -> pd.DataFrame:
        """Score people with an smri model, as --model with --features-table would.

        Parameters
        ----------
        people : DataFrame
            One row a scan. It has the model's features, unadjusted and in millimetres, under any names that
            --features-table takes. It also has the site, and what the card lists under "Also needs".
        same_sites, new_sites : bool
            As the flags of those names. One is needed if the frame and the model share a site called, say, `1`.

        Returns
        -------
        DataFrame
            With the same index: `score`, `predicted`, `rule` and `outside_training_range`, as in predictions.tsv.
            A model of a target has `relative_score` and `standard_score` in place of `predicted`.
            Someone who cannot be scored, or whom the model was trained on, has only the reason, under `excluded`.

        Raises
        ------
        AppError
            If a column is absent or cannot be read, or if this is an eyetrack model.
        """
        if self._saved is None:
            raise UsageError("An eyetrack model needs recordings and stimuli. Give its folder to run() as model.")
        if same_sites and new_sites:
            raise UsageError("same_sites and new_sites contradict each other.")
        labels = [f"row{number}" for number in range(len(people))]
        # The table takes the command's own way in, so that names, codings and impossible values are treated alike.
        with TemporaryDirectory() as scratch:
            table = Path(scratch) / "people.tsv"
            people.set_axis(labels).to_csv(table, sep="\t", index_label=_ROW_COLUMN)
            try:
                scored = self._score(self._saved, table, same_sites=same_sites, new_sites=new_sites)
            except AppError as error:
                message = re.sub(r"--(same|new)-sites", r"\1_sites=True", str(error))
                raise type(error)(message.replace(str(table), "the data frame")) from None
        return scored.reindex([f"sub-{label}" for label in labels]).set_axis(people.index)

    def _score(self, saved: SavedModel[SmriModel], table: Path, **sites: Any) -> pd.DataFrame:
        columns: dict[str, Any] = {"id_column": _ROW_COLUMN, "group_column": "none", "family_column": "none"}
        columns["target"] = saved.target
        files: dict[str, Any] = {"participants_file": table, "features_table": (table,), "model": self.folder}
        settings = SmriSettings(table.parent, table.parent, "participant", **columns, **files, **sites)
        app = SmriApp(settings, Dataset(settings), saved.model)
        study = settle(app, saved)
        model = app.model
        assert model
        scores = score_people(model, model.observe(study.data, study.people), {}, has_reference=False)
        reasons = {person: exclusion.reason for person, exclusion in study.roster.exclusions.items()}
        scored = pd.DataFrame(scores, study.people.index).reindex(study.roster.considered.index)
        return scored.replace("", None).assign(excluded=pd.Series(reasons, dtype="str"))


def load_model(model_dir: PathLike) -> Model:
    """Open a model that this or any earlier release trained. Loading runs no code from the files.

    Parameters
    ----------
    model_dir : path
        A training run's group/model folder, or the group or output folder around it.

    Raises
    ------
    AppError
        If there is no model there, or it was damaged.
    """
    return Model(ModelFiles.read(path(model_dir)))
