"""Puts the group report together. People pass it around, so it describes groups and no person."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from bids_asd.dataset.validator import Validation
from bids_asd.report.accuracy import accuracy_sections, evaluation_methods
from bids_asd.report.effects import effects_methods, effects_section
from bids_asd.report.page import Page, Section, Table
from bids_asd.report.people import people_section
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.report.verdict import verdict
from bids_asd.runtime.errors import AppError
from bids_asd.runtime.settings import Settings
from bids_asd.storage.derivatives import provenance
from bids_asd.storage.files import read_json

# Settings that would tell of people or of the machine. The report leaves them out, and provenance.json has them.
_PRIVATE = ("participant_label", "dask_scheduler", "bids_dir", "output_dir", "work_dir")


def write_group_report(
    results: GroupResults[Any], own: OwnParts, validation: Validation, card: Mapping[str, str]
) -> None:
    """Write group.html, with the app's `own` parts."""
    settings = results.settings
    summary = results.summary
    effects = results.effects
    evaluation, cited = evaluation_methods(results)
    methods = [own.methods, evaluation, effects_methods(effects) if effects else ""]
    sections = [
        people_section(results),
        *accuracy_sections(results, own.comparisons),
        *([_predictions(results.predictions)] if settings.model else []),
        *([effects_section(results, effects)] if effects else []),
        *own.sections,
        _validation(validation),
        Section("Methods", [" ".join(filter(None, methods)), *own.references, *cited]),
        Section("Model card", [Table([], list(card.items()))]),
        _provenance(settings),
    ]
    subject = settings.target or f"{summary.groups['case']} and {summary.groups['control']}"
    title = f"{settings.app} group report: {subject}"
    headline, lead = verdict(results)
    page = Page(title, _dataset_name(settings.bids_dir), headline, lead, sections, own.definitions, is_folded=True)
    page.write(results.outputs.group_report)


def _dataset_name(root: Path) -> str:
    try:
        return str(read_json(root / "dataset_description.json")["Name"])
    except (AppError, KeyError):
        return root.name


def _predictions(predictions: pd.DataFrame) -> Section:
    """The section on an applied model: the rules that it used, and how many people are outside its training range."""
    table = predictions.reindex(columns=["rule", "outside_training_range"])
    n_outside = sum(map(bool, table["outside_training_range"].dropna()))
    outside = f"Outside the training range, and so less reliable: {n_outside} of {len(table)}." if n_outside else ""
    rules = Table(["Rule used", "People"], list(table["rule"].value_counts().items()))
    return Section("Predictions", [rules, outside, "predictions.tsv has each person's."])


def _validation(validation: Validation) -> Section:
    errors: list[list[Any]] = []
    warnings: list[list[Any]] = []
    for finding in validation.findings:
        example = re.sub(r"sub-[^_/]+", "sub-*", finding["example"])
        row = [finding["severity"], finding["code"], finding["count"], example, finding["message"]]
        if finding["severity"] == "error":
            errors.append(row)
        else:
            warnings.append(row)
    header = ["Severity", "Code", "Count", "For example", "Meaning"]
    tables = (Table(header, errors), Table(header, warnings, "Its warnings"))
    return Section("BIDS validation", [validation.status, *(table for table in tables if table.rows)])


def _provenance(settings: Settings) -> Section:
    record = provenance(settings)
    rows = [
        ("Date", record["Date"]),
        ("Seed", record["Seed"]),
        ("Source digest", record["SourceDigest"]),
        ("Versions", ", ".join(f"{name} {version}" for name, version in record["Versions"].items())),
    ]
    shown = [(name, _setting(value)) for name, value in asdict(settings).items() if name not in _PRIVATE]
    return Section("Provenance", [Table([], rows), Table(["Setting", "Value"], shown, "Settings")])


def _setting(value: Any) -> Any:
    """A setting as the report shows it. A path would tell of the machine and its users, so only its name is kept."""
    if isinstance(value, tuple):
        return " ".join(map(_setting, value))
    return value.name if isinstance(value, Path) else value
