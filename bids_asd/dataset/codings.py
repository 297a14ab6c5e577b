"""The usual names and codings of diagnosis, sex and age."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from bids_asd.dataset.tables import canonical, is_missing
from bids_asd.runtime.errors import DataError, listing

COLUMNS = {
    "group": (
        "group",
        "diagnosis",
        "dx_group",
        "dx",
        "diagnostic_group",
        "diagnosis_group",
        "is_case",
        "asd",
        "autism",
    ),
    "site": ("site", "site_id", "site_name", "centre", "center", "scan_site"),
    "age": ("age", "age_at_scan", "age_years", "age_in_years", "age_yrs", "age_months", "age_in_months"),
    "sex": ("sex", "gender"),
    "family": ("family_id", "family", "fam_id", "fid"),
}
_CASE = re.compile(r"asd|asc|autis(m|tic)(spectrum(disorders?|conditions?)?|disorder)?|cases?|patients?")
_CONTROL = re.compile(
    r"tdc?|nt|tc|hc|ctr?l|con|(healthy|typical)?controls?|neurotypicals?|typical(lydeveloping|development)?"
    r"|non(autistic|asd)|healthy"
)
_YES_NO = {"1": True, "yes": True, "y": True, "true": True, "0": False, "no": False, "n": False, "false": False}
_SEXES = dict.fromkeys(("m", "male", "man", "boy"), "male") | dict.fromkeys(("f", "female", "woman", "girl"), "female")
_YEARS_PER = {"year": 1.0, "yr": 1.0, "month": 1 / 12, "mo": 1 / 12, "week": 7 / 365.25, "day": 1 / 365.25}
ABIDE_LEVELS = {"dxgroup": {"1": "autism", "2": "control"}, "sex": {"1": "male", "2": "female"}}


def _without_decimal_zeros(text: str) -> str:
    """A whole number without the `.0` that a spreadsheet adds to it. Other text stays as it is."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def level_key(text: str) -> str:
    """The key by which two spellings of one level are found to be the same.

    It ignores letter case, extra spaces and a whole number's `.0`. Signs stay: `ADHD+` is not `ADHD-`.
    """
    return " ".join(_without_decimal_zeros(text).casefold().split())


def unify(cells: Sequence[str], keep: Sequence[str] = ()) -> list[str | None]:
    """A categorical column with each level in its commonest spelling, and None where a value is missing.

    `keep` are levels that the user named, which count even if they look missing, as `none` does.
    """
    spelling: dict[str, str] = {}
    for cell, _ in Counter(cells).most_common():
        spelling.setdefault(level_key(cell), _without_decimal_zeros(" ".join(cell.split())))
    named = {level_key(value) for value in keep}
    return [None if is_missing(cell) and level_key(cell) not in named else spelling[level_key(cell)] for cell in cells]


def _meanings(value: str, levels: Mapping[str, str]) -> list[str]:
    """The texts that may say what a value means: itself, its description, and that up to any bracket."""
    description = levels.get(level_key(value), "")
    return [value, description, description.split("(")[0]]


def sex_of(value: str | None, levels: Mapping[str, str]) -> str | None:
    """A cell's sex as `male` or `female`. `levels` has the descriptions of the column's codes, by `level_key`.

    A code that nothing explains is returned as its `level_key`, since adjusting for sex needs no meaning.
    """
    if value is None:
        return None
    words = map(canonical, reversed(_meanings(value, levels)))
    return next((_SEXES[word] for word in words if word in _SEXES), level_key(value))


def usual_group(value: str, column: str, levels: Mapping[str, str]) -> bool | None:
    """True if a value is a usual word for cases, False if it is one for controls, and otherwise None."""
    for word in map(canonical, reversed(_meanings(value, levels))):
        if _CASE.fullmatch(word) or _CONTROL.fullmatch(word):
            return bool(_CASE.fullmatch(word))
    is_yes_or_no = canonical(column) in ("iscase", "asd", "autism")
    return _YES_NO.get(level_key(value)) if is_yes_or_no else None


def code_groups(
    values: Sequence[str],
    column: str,
    levels: Mapping[str, str],
    case: Sequence[str],
    control: Sequence[str],
    path: Path,
) -> dict[str, bool | None]:
    """Decide for each distinct value of a diagnosis `column` whether it marks a case (True) or a control (False).

    `case` and `control` are the values that the user named. If both are given, any other value is in neither group
    (None). Otherwise every value must be clear, or an error names the table at `path`. `levels` has the descriptions of
    the column's codes, by `level_key`.
    """
    coding: dict[str, bool | None] = dict.fromkeys(values)
    for names, is_case in ((case, True), (control, False)):
        wanted = {level_key(name) for name in names}
        for value in values:
            if wanted & {level_key(meaning) for meaning in _meanings(value, levels)}:
                coding[value] = is_case
    if case and control:
        return coding
    rest = [value for value in values if coding[value] is None]
    if (case or control) and len(rest) == 1 and len(values) > 1:
        # One group was named, so the only other value is the other group.
        return coding | {rest[0]: not case}
    coding |= {value: usual_group(value, column, levels) for value in rest}
    # A usual word cannot add to a group whose values the user has named.
    unclear = [
        value for value in rest if coding[value] is None or (case and coding[value]) or (control and not coding[value])
    ]
    if unclear:
        raise DataError(
            f"{path}: column {column} has the values {listing(values)}, and it is not clear which group "
            f"{listing(unclear)} is. Name the two groups with --case and --control; others are then left out."
        )
    return coding


def years_per_unit(column: str, units: object, path: Path) -> float:
    """The factor that turns an age column into years.

    The unit comes from the sidecar's `units`, else from the name of the `column`, and is otherwise years. `path` is the
    file that an error names.
    """
    for text in (units, column):
        words = re.findall(r"[a-z]+", text.casefold()) if isinstance(text, str) else []
        for word in words:
            unit = word.removeprefix("age").removesuffix("s")
            if unit in _YEARS_PER:
                return _YEARS_PER[unit]
    if isinstance(units, str) and not is_missing(units) and canonical(units) not in ("y", "a"):
        raise DataError(f"{path}: the Units of {column}, {units!r}, are not known. Use years, months, weeks or days.")
    return 1.0
