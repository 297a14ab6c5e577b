"""Opens a finished group analysis."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bids_asd.cli.arguments import path
from bids_asd.evaluation.summary import AnySummary
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.summary import EyetrackSummary, EyetrackTargetSummary
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.summary import SmriSummary, SmriTargetSummary
from bids_asd.storage.files import read_json
from bids_asd.storage.finished import DAMAGE, damaged, finished_folder, read_group_table
from bids_asd.storage.records import from_plain

PathLike = str | os.PathLike[str]
# By app, and by whether a --target was predicted.
_SUMMARIES: dict[tuple[str, bool], Any] = {
    (SmriSettings.app, False): SmriSummary,
    (SmriSettings.app, True): SmriTargetSummary,
    (EyetrackSettings.app, False): EyetrackSummary,
    (EyetrackSettings.app, True): EyetrackTargetSummary,
}


@dataclass(frozen=True, eq=False)
class Results:
    """One group analysis.

    Attributes
    ----------
    folder : Path
        Its group folder. The trained model, if any, is `folder / "model"`.
    summary : Summary or TargetSummary
        The keys of summary.json as attributes. An undefined figure is NaN, and one that was not asked for None.
    predictions : DataFrame
        predictions.tsv, indexed by participant_id.
    exclusions : DataFrame
        exclusions.tsv, indexed by participant_id.
    measures : DataFrame or None
        measures.tsv, indexed by participant_id. None if the analysis has no such file.
    effects : DataFrame or None
        effects.tsv, indexed by feature. None if the analysis has no such file.
    """

    folder: Path
    summary: AnySummary = field(repr=False)
    predictions: pd.DataFrame = field(repr=False)
    exclusions: pd.DataFrame = field(repr=False)
    measures: pd.DataFrame | None = field(repr=False)
    effects: pd.DataFrame | None = field(repr=False)

    @property
    def report(self) -> Path:
        """The group report."""
        return self.folder.with_name(f"{self.folder.name}.html")


def load_results(output_dir: PathLike, analysis_label: str | None = None) -> Results:
    """Open the results of a finished group run.

    Parameters
    ----------
    output_dir : path
        The run's output folder, or the group folder in it.
    analysis_label : str, optional
        The run's --analysis-label, where `output_dir` is the output folder.

    Raises
    ------
    AppError
        If there is no finished analysis there.
    """
    folder = finished_folder(path(output_dir).resolve(), analysis_label, "Give one of these as analysis_label")
    try:
        content = read_json(folder / "summary.json")
        kind = _SUMMARIES[read_json(folder / "provenance.json")["App"], "target" in content]
        summary = from_plain(kind, content)
        predictions = read_group_table(folder / "predictions.tsv", "participant_id")
        exclusions = read_group_table(folder / "exclusions.tsv", "participant_id")
        measures = effects = None
        if (folder / "measures.tsv").exists():
            measures = read_group_table(folder / "measures.tsv", "participant_id", ["participant_id"]).astype(float)
        if (folder / "effects.tsv").exists():
            effects = read_group_table(folder / "effects.tsv", "feature")
    except DAMAGE:
        raise damaged(folder) from None
    return Results(folder, summary, predictions, exclusions, measures, effects)
