"""Who does not meet a condition of --where."""

import operator
import re
from collections.abc import Mapping

from bids_asd.dataset import codings
from bids_asd.dataset.roster import Exclusion, Roster
from bids_asd.runtime.conditions import Condition
from bids_asd.runtime.errors import DataError, listing

# A comma before exactly three digits could mark thousands.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|0,\d+|\d+,(?!\d{3}$)\d+)([eE][-+]?\d+)?")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


def unmet(roster: Roster, condition: Condition, is_loss: bool) -> dict[str, Exclusion]:
    """An exclusion for each of the roster's people who fails the condition, or has no value to meet it with."""
    column = roster.participants.named[condition.column]
    values = roster.people[column]
    if values.dtype.kind == "f":
        meets = _COMPARISONS[condition.operator](values, _number(condition, roster.participants.levels.get(column, {})))
    elif condition.operator in ("=", "!="):
        is_named = values.isin(_categories(roster, condition, column))
        meets = is_named if condition.operator == "=" else ~is_named
    else:
        raise DataError(f"--where {condition}: {condition.column} holds categories, which only = and != can compare.")
    fails = Exclusion.of(f"does not meet --where {condition}", is_intended=True, is_loss=is_loss)
    unknown = Exclusion.of(f"no value for --where {condition}", is_intended=True, is_loss=is_loss)
    return dict.fromkeys(values.index[~meets], fails) | dict.fromkeys(values.index[values.isna()], unknown)


def _number(condition: Condition, levels: Mapping[str, str]) -> float:
    """The condition's value as a number. It may have a decimal comma, or be the description of a numeric code."""
    codes = {codings.level_key(description): code for code, description in levels.items()}
    text = codes.get(codings.level_key(condition.value), condition.value)
    if not _NUMBER.fullmatch(text):
        raise DataError(
            f"--where {condition}: {condition.column} holds numbers. Give one, with no thousands separator."
        )
    return float(text.replace(",", "."))


def _categories(roster: Roster, condition: Condition, column: str) -> list[str]:
    """The column's categories that a condition's value names. Several may be joined by commas."""
    everybody = roster.participants.people
    categories = everybody[column].dropna().unique().tolist()
    levels = roster.participants.levels.get(column, {})

    def meanings(text: str) -> set[str]:
        spellings = [text, levels.get(codings.level_key(text), text)]
        if column == "sex":
            spellings.append(codings.sex_of(text, levels) or text)
        return set(map(codings.level_key, spellings))

    def named_by(text: str) -> list[str]:
        found = [category for category in categories if meanings(category) & meanings(text)]
        if not found and column == "group" and (is_case := codings.usual_group(text, column, {})) is not None:
            return everybody[column][everybody["is_case"] == is_case].unique().tolist()
        return found

    parts = [condition.value] if named_by(condition.value) else condition.value.split(",")
    if unknown := [part for part in parts if not named_by(part)]:
        raise DataError(
            f"--where {condition}: nobody has {listing(unknown)}; the values are {listing(categories, 12)}."
        )
    return [category for part in parts for category in named_by(part)]
