"""Matches one person's identifier across folders and tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable

from bids_asd.runtime.errors import DataError, listing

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
    "src_subject_id",
    "id",
)


def label_of(identifier: str) -> str:
    """An identifier without `sub-`, or the `.0` that a spreadsheet adds to a number."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", re.sub(r"^sub-", "", identifier.strip(), flags=re.IGNORECASE))


def split_name(name: str, known: Container[str] = ()) -> tuple[str, str]:
    """The label of the person whom a folder or row is named for, and what follows it: `sub-01_ses-2` is 01 and ses-2.

    `known` has labels in lower case. Without a digit, and unknown, the NYU of `sub-NYU_001` is taken for a prefix.
    """
    label = label_of(name.partition(".long.")[0])
    person, _, rest = label.partition("_")
    if name.strip().casefold().startswith("sub-") and (re.search(r"\d", person) or person.casefold() in known):
        return person, rest
    if entity := re.search(r"_(?=(ses|run|acq|rec)-)", label, re.IGNORECASE):
        return label[: entity.start()], label[entity.end() :]
    return label, ""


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
    """`NYU007` is 7 and `UM_1_0050272` is 50272, but the 1 of `P02_1` is more likely a visit than a person."""
    found = re.fullmatch(r"(.*\D)(\d+)", label)
    if not found:
        return None
    number = _bare_number(found[2]) or ""
    return None if re.search(r"\d", found[1]) and len(number) < _DISTINCTIVE_DIGITS else number


Key = Callable[[str], str | None]
_DISTINCTIVE_DIGITS = 4
_SPELLINGS: tuple[tuple[Key, Key], ...] = ((str, str), (_loose, _loose), (_without_zeros, _without_zeros))
# A prefix is dropped on one side only: A01 and B01 are different people.
_PREFIXES: tuple[tuple[Key, Key], ...] = ((_number_after_prefix, _bare_number), (_bare_number, _number_after_prefix))


def _by_key(identifiers: Iterable[str], key: Key) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for identifier in identifiers:
        if value := key(label_of(identifier)):
            groups[value].append(identifier)
    return groups


def match(names: Iterable[str], known: Iterable[str], source: object) -> dict[str, str]:
    """Pair names with known identifiers one to one, by the strictest rule that fits each."""
    unpaired, free = dict.fromkeys(names), dict.fromkeys(known)
    pairs: dict[str, str] = {}

    def pair_by(name_key: Key, known_key: Key, shortest: int = 0) -> None:
        candidates = _by_key(free, known_key) if unpaired else {}
        for value, group in _by_key(unpaired, name_key).items():
            if value not in candidates or len(value) < shortest:
                continue
            if len(group) > 1 or len(candidates[value]) > 1:
                raise DataError(
                    f"{source}: it is not clear who is who among {listing(group)} and "
                    f"{listing(candidates[value])}. Spell each person's identifier the same way everywhere."
                )
            pairs[group[0]] = candidates[value][0]
            del unpaired[group[0]], free[candidates[value][0]]

    for rule in _SPELLINGS:
        pair_by(*rule)
    # Where others needed no prefix dropped, pilot2 is somebody else than 02.
    shortest = _DISTINCTIVE_DIGITS if pairs else 0
    for rule in _PREFIXES:
        pair_by(*rule, shortest)
    return pairs


def respell(names: Iterable[str], known: Collection[str], seen: Iterable[str], source: object) -> dict[str, str]:
    """Each name as it is spelt in `known`, or else among those `seen` in earlier sources, or else as it stands."""
    spelling = {name: name for name in names}
    pairs = match(spelling, known, source)
    strangers = set(seen) - set(known)
    return spelling | match([name for name in spelling if name not in pairs], sorted(strangers), source) | pairs
