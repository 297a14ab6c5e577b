"""Opens a finished group analysis."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bids_asd.cli.parsers import path
from bids_asd.evaluation.summary import Summary
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.runtime.errors import DataError, MissingInputError, listing
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.summary import SmriSummary
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import unescaped
from bids_asd.storage.files import read_json, require_file
from bids_asd.storage.records import from_plain

PathLike = str | os.PathLike[str]
_SUMMARIES: dict[str, type[Summary]] = {SmriSettings.app: SmriSummary, EyetrackSettings.app: EyetrackSummary}
_TEXT_COLUMNS = ("participant_id", "site", "rule", "outside_training_range", "reason", "kind")


@dataclass(frozen=True, eq=False)
class Results:
    """One group analysis.

    Attributes
    ----------
    folder : Path
        Its group folder. The trained model, if any, is `folder / "model"`.
    summary : Summary
        The keys of summary.json as attributes. An undefined figure is NaN, and one that was not asked for None.
    predictions : DataFrame
        predictions.tsv, indexed by participant_id.
    exclusions : DataFrame
        exclusions.tsv, indexed by participant_id.
    """

    folder: Path
    summary: Summary = field(repr=False)
    predictions: pd.DataFrame = field(repr=False)
    exclusions: pd.DataFrame = field(repr=False)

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
    root = path(output_dir).resolve()
    is_group_folder = not analysis_label and (root / "summary.json").exists()
    folder = root if is_group_folder else Outputs(root, analysis_label or "").group
    if not (folder / "provenance.json").exists():
        labels = [other.parent.name.removeprefix("group-") for other in sorted(root.glob("group-*/summary.json"))]
        advice = f"Give one of these as analysis_label: {listing(labels)}." if labels else "Run the group level."
        raise MissingInputError(f"{folder} holds no group analysis. {advice}")
    provenance = read_json(folder / "provenance.json")
    if not provenance.get("Fingerprint"):
        raise DataError(f"The analysis in {folder} was stopped while it was written. Run it again.")
    try:
        summary = from_plain(_SUMMARIES[provenance["App"]], read_json(folder / "summary.json"))
        tables = [_read_table(folder / name) for name in ("predictions.tsv", "exclusions.tsv")]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise DataError(f"The analysis in {folder} was changed or damaged. Run it again.") from None
    return Results(folder, summary, *tables)


def _read_table(file: Path) -> pd.DataFrame:
    require_file(file)
    # Only n/a is missing, and a site called 01 or NA keeps its name.
    table = pd.read_csv(file, sep="\t", dtype=dict.fromkeys(_TEXT_COLUMNS, str), na_values="n/a", keep_default_na=False)
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = table[name].map(unescaped, na_action="ignore")
    return table.set_index("participant_id")
