"""Opens the files of a finished group analysis."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bids_asd.runtime.errors import DataError, MissingInputError, listing
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.derivatives import unescaped
from bids_asd.storage.files import read_json, require_file

# What goes wrong in reading files that were edited.
DAMAGE = (AttributeError, KeyError, TypeError, ValueError)
_TEXT_COLUMNS = ("participant_id", "site", "rule", "outside_training_range", "reason", "kind", "feature")


def finished_folder(root: Path, label: str | None, how_to_choose: str) -> Path:
    """The group folder of the analysis with this `label` in the output folder `root`, or `root` if it is one itself.

    Where there are only other labels, the error lists them after the words `how_to_choose`.
    """
    is_group_folder = not label and (root / "summary.json").exists()
    folder = root if is_group_folder else Outputs(root, label or "").group
    if not (folder / "provenance.json").exists():
        labels = [other.parent.name.removeprefix("group-") for other in sorted(root.glob("group-*/summary.json"))]
        advice = f"{how_to_choose}: {listing(labels)}." if labels else "Run the group level."
        raise MissingInputError(f"{folder} holds no group analysis. {advice}")
    if not read_json(folder / "provenance.json").get("Fingerprint"):
        raise DataError(f"The analysis in {folder} was stopped while it was written. Run it again.")
    return folder


def damaged(folder: Path) -> DataError:
    """The error for any `DAMAGE` in a group folder."""
    return DataError(f"The analysis in {folder} was changed or damaged. Run it again.")


def read_group_table(file: Path, index: str, text: Sequence[str] = _TEXT_COLUMNS) -> pd.DataFrame:
    """One of the group's tables, indexed by the column `index`. The columns named in `text` are never numbers."""
    require_file(file)
    # Only n/a is missing, and a site called 01 or NA keeps its name.
    table = pd.read_csv(file, sep="\t", dtype=dict.fromkeys(text, str), na_values="n/a", keep_default_na=False)
    for name in table.columns.intersection(list(text)):
        table[name] = table[name].map(unescaped, na_action="ignore")
    return table.set_index(index).rename(columns=unescaped)
