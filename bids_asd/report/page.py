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
_NO_VERDICT = "No verdict: the model is not shown to beat chance"


@dataclass(frozen=True)
class Table:
    """A table of values, each of which is shown as `cell` spells it.

    The `header` may be empty. With a `summary`, the table is folded away behind that line.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    summary: str = ""

    def without_empty_columns(self) -> "Table":
        """The same table without the columns in which every cell is n/a."""
        kept = [i for i in range(len(self.header)) if any(cell(row[i]) != "n/a" for row in self.rows)]
        return Table([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.summary)


@dataclass(frozen=True)
class Picture:
    """An image with its caption. `content` is the bytes of its file, which the page embeds."""

    content: bytes
    media_type: str
    caption: str

    @property
    def address(self) -> str:
        """The image as a `data:` URL, so that the page needs no other file."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Gallery:
    """Blocks, such as pictures, laid out in a grid that is `columns` wide."""

    items: Sequence[Any]
    columns: int


@dataclass(frozen=True)
class Heading:
    """A subheading within a section."""

    text: str


@dataclass(frozen=True)
class Section:
    """A titled part of a page.

    Each of its `blocks` is a paragraph of text, or an object that `blocks.html` knows by the name of its class: a
    `Table`, `Picture`, `CortexMap`, `Gallery` or `Heading`.
    """

    title: str
    blocks: Sequence[Any]


@dataclass(frozen=True)
class Page:
    """One self-contained HTML report.

    `headline` and the `lead` sentences stand in a box above the sections. `definitions` is SVG that its pictures refer
    to, and is not escaped. If it `is_folded`, each section is a line that opens.
    """

    title: str
    subtitle: str
    headline: str = ""
    lead: Sequence[str] = ()
    sections: Sequence[Section] = field(default_factory=list)
    definitions: str = ""
    is_folded: bool = False

    def write(self, path: Path) -> None:
        """Render the page, and write it to `path`."""
        template = templates().get_template("page.html")
        write(path, template.render(page=self, version=__version__, notice=RESEARCH_ONLY))


def cell(value: Any) -> str:
    """A value as a table shows it: a float to two decimals, and n/a for None, NaN or empty text."""
    if value is None or (isinstance(value, float) and math.isnan(value)) or value == "":
        return "n/a"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def interval(value: float, bounds: Sequence[float]) -> str:
    """A figure with its interval, such as "0.71 (0.62 to 0.79)", or n/a if it is NaN."""
    return "n/a" if math.isnan(value) else f"{value:.2f} ({bounds[0]:.2f} to {bounds[1]:.2f})"


def rounded(value: float) -> str:
    """A value in any unit, to three digits, or whole if it has more."""
    return "n/a" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(value: float | None) -> str:
    """A share from 0 to 1 as a whole percentage, or n/a if there is none."""
    return "n/a" if value is None or math.isnan(value) else f"{value:.0%}"


def describe_prediction(prediction: dict[str, Any]) -> tuple[str, list[str]]:
    """The headline and lead of a participant's report, from the content of their `_prediction.json`."""
    if "excluded" in prediction:
        return "No prediction", [f"Left out: {prediction['excluded']}"]
    if "target_column" in prediction:
        headline, meaning = _number(prediction)
        accuracy = f"Cross-validated r, where 0 is chance: {prediction['model_r']}"
    else:
        headline, meaning = _verdict(prediction) if prediction["model_beats_chance"] else _no_verdict(prediction)
        accuracy = f"Cross-validated AUC, where 0.5 is chance: {prediction['model_auc']}"
    lead = [meaning, f"From the {prediction['model']}. {accuracy}."]
    if prediction.get("rule"):
        lead.append(f"Rule: {prediction['rule']}.")
    if prediction.get("outside_training_range"):
        lead.append(f"Outside the training range, so less reliable: {prediction['outside_training_range']}.")
    return headline, lead


def _number(prediction: dict[str, Any]) -> tuple[str, str]:
    """The headline for a person's predicted target, and a sentence on how far to trust it."""
    name, score = prediction["target_column"], rounded(prediction["score"])
    if not prediction["model_beats_chance"]:
        meaning = f"Its estimate of {name} is {score}, which should not be read as evidence about this person."
        return _NO_VERDICT, meaning
    if not prediction["calibrated"]:
        return f"Uncalibrated {name}: {score}", "It only ranks people who were measured in the same way."
    return f"Predicted {name}: {score}", f"The model's mean absolute error is {prediction['model_mae']}."


def _verdict(prediction: dict[str, Any]) -> tuple[str, str]:
    """The headline for a person's score, and a sentence on what the score means."""
    case = prediction["groups"]["case"]
    score = prediction["score"]
    if not prediction["calibrated"]:
        meaning = f"Higher is more like the {case} group. It only ranks people measured in the same way."
        return f"Uncalibrated score: {score:.2f}", meaning
    meaning = f"The probability of {case} is {_probability(score)}, were both groups equally common."
    # Only a model of format 1 can have another threshold.
    if prediction["predicted"] != (score >= 0.5):
        meaning += " The label follows the threshold that worked best in training, which is not 0.5."
    return f"More like the {prediction['label']} group", meaning


def _no_verdict(prediction: dict[str, Any]) -> tuple[str, str]:
    """The same for a model that is not shown to beat chance. They put the person in no group."""
    kind = "score" if prediction["calibrated"] else "uncalibrated score"
    meaning = (
        f"Its {kind} for {prediction['groups']['case']} is {prediction['score']:.2f}, "
        "which should not be read as evidence about this person."
    )
    return _NO_VERDICT, meaning


def _probability(score: float) -> str:
    """A score to two decimals, which still shows on which side of a half it lies."""
    text = f"{score:.2f}"
    if text != "0.50" or score == 0.5:
        return text
    return "just under 0.50" if score < 0.5 else "just over 0.50"


@cache
def templates() -> jinja2.Environment:
    """The Jinja environment of the reports' templates, which escapes every value that is not marked safe."""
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
