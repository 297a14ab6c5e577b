"""Matches one person's identifier across folders and tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from bids_asd.errors import DataError, listing

ID_COLUMNS = (
    "participant_id",
    "sub_id",
    "subject_id",
    "subj_id",
    "participant",
    "subject",
    "subj",
    "sub",
    "participant_label",
    "id",
)


def label_of(identifier: str) -> str:
    """An identifier without `sub-`, or the `.0` that a spreadsheet adds to a number."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", re.sub(r"^sub-", "", identifier.strip(), flags=re.IGNORECASE))


def participant_id(identifier: str) -> str:
    """The identifier as BIDS spells it, safe as a file name."""
    return "sub-" + re.sub(r"[^0-9A-Za-z+]", "", label_of(identifier))[:100]


def natural_order(label: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", label)]


def _loose(label: str) -> str:
    return re.sub(r"[\W_]", "", label.casefold())


def _without_zeros(label: str) -> str:
    return "".join(
        f"[{part.lstrip('0')}]" if part.isdecimal() else part for part in re.findall(r"\d+|[^\W\d_]", label.casefold())
    )


def _bare_number(label: str) -> str | None:
    return label.lstrip("0") or "0" if label.isdecimal() else None


def _number_after_prefix(label: str) -> str | None:
    found = re.fullmatch(r"(?:.*\D)(\d+)", label)
    return _bare_number(found[1]) if found else None


Key = Callable[[str], str | None]
# A prefix is dropped on one side only: A01 and B01 are different people.
_RULES: tuple[tuple[Key, Key], ...] = (
    (str, str),
    (_loose, _loose),
    (_without_zeros, _without_zeros),
    (_number_after_prefix, _bare_number),
    (_bare_number, _number_after_prefix),
)


def _by_key(identifiers: Iterable[str], key: Key) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for identifier in identifiers:
        if value := key(label_of(identifier)):
            groups[value].append(identifier)
    return groups


def match(names: Iterable[str], known: Iterable[str], source: object) -> dict[str, str]:
    """Pair names with known identifiers one to one, by the strictest rule that fits each."""
    unpaired, free = dict.fromkeys(names), dict.fromkeys(known)
    pairs = {}
    for name_key, known_key in _RULES:
        if not unpaired or not free:
            break
        candidates = _by_key(free, known_key)
        for value, group in _by_key(unpaired, name_key).items():
            if value not in candidates:
                continue
            if len(group) > 1 or len(candidates[value]) > 1:
                raise DataError(
                    f"{source}: it is not clear who is who among {listing(group)} and "
                    f"{listing(candidates[value])}. Spell each person's identifier the same way everywhere."
                )
            pairs[group[0]] = candidates[value][0]
            del unpaired[group[0]], free[candidates[value][0]]
    return pairs
