"""A report as data: sections of text, tables and pictures. Everything is escaped when it is rendered."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from bids_asd import __version__
from bids_asd.storage.derivatives import RESEARCH_ONLY
from bids_asd.storage.files import write

# From Okabe and Ito's palette, which stays distinct under colour blindness.
CASE, CONTROL, NEUTRAL = "#D55E00", "#0072B2", "#6B7280"


@dataclass(frozen=True)
class Table:
    """With a `summary`, the table is folded away behind that line."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    summary: str = ""

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(cell(row[i]) != "n/a" for row in self.rows)]
        return Table([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.summary)


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str
    caption: str

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Gallery:
    items: Sequence[Any]
    columns: int


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Section:
    """A block is a paragraph of text, or an object with a macro of its class's name in `blocks.html`."""

    title: str
    blocks: Sequence[Any]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    headline: str = ""
    lead: Sequence[str] = ()
    sections: Sequence[Section] = field(default_factory=list)
    definitions: str = ""

    def write(self, path: Path) -> None:
        write(path, templates().get_template("page.html").render(page=self, version=__version__, notice=RESEARCH_ONLY))


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)) or value == "":
        return "n/a"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def interval(value: float, bounds: Sequence[float]) -> str:
    return "n/a" if math.isnan(value) else f"{value:.2f} ({bounds[0]:.2f} to {bounds[1]:.2f})"


def percent(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.0%}"


def describe_prediction(prediction: dict[str, Any]) -> tuple[str, list[str]]:
    """The headline and lead of a participant's report."""
    if "excluded" in prediction:
        return "No prediction", [f"Left out: {prediction['excluded']}"]
    groups, score = prediction["groups"], prediction["score"]
    lead = [f"From the {prediction['model']}. Cross-validated AUC, where 0.5 is chance: {prediction['model_auc']}."]
    if prediction["calibrated"]:
        headline = f"More like the {prediction['label']} group"
        lead.insert(0, f"The probability of {groups['case']} is {score:.2f}, were both groups equally common.")
        if prediction["predicted"] != (score >= 0.5):
            lead[0] += " The label follows the threshold that worked best in training, which is not 0.5."
    else:
        headline = f"Uncalibrated score: {score:.2f}"
        lead.insert(
            0, f"Higher is more like the {groups['case']} group. It only ranks people measured in the same way."
        )
    if prediction.get("rule"):
        lead.append(f"Rule: {prediction['rule']}.")
    if prediction.get("outside_training_range"):
        lead.append(f"Outside the training range, so less reliable: {prediction['outside_training_range']}.")
    return headline, lead


@cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("bids_asd.report")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(cell=cell, kind=lambda block: type(block).__name__)
    return environment
