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
    label = re.sub(r"^sub-", "", identifier.strip(), flags=re.IGNORECASE)
    return re.sub(r"^(\d+)[.,]0$", r"\1", label)


def split_name(name: str, known: Container[str] = ()) -> tuple[str, str]:
    """Split the name of a folder or row into the person's label and the rest: `sub-01_ses-2` is 01 and ses-2.

    `known` has labels in lower case. A first word that has no digit and is not among them is taken for a prefix, so the
    label of `sub-NYU_001` is NYU_001.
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
    """A sort key that compares a label's numbers by value, so that 2 comes before 10, and 02 equals 2."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", label)]


def _loose(label: str) -> str:
    """A label without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", label.casefold())


def _without_zeros(label: str) -> str:
    """Like `_loose`, and without leading zeros. Each number is bracketed, so that `1_2` is not `12`."""
    parts = re.findall(r"\d+|[^\W\d_]", label.casefold())
    return "".join(f"[{part.lstrip('0')}]" if part.isdecimal() else part for part in parts)


def _bare_number(label: str) -> str | None:
    """A label of digits alone without its leading zeros, or None for any other label."""
    if not label.isdecimal():
        return None
    return label.lstrip("0") or "0"


def _number_after_prefix(label: str) -> str | None:
    """The number that ends a label with a prefix, or None if there is none that could identify a person.

    `NYU007` is 7 and `UM_1_0050272` is 50272, but the 1 of `P02_1` is more likely a visit than a person.
    """
    found = re.fullmatch(r"(.*\D)(\d+)", label)
    if not found:
        return None
    prefix, digits = found.groups()
    number = _bare_number(digits) or ""
    return None if re.search(r"\d", prefix) and len(number) < _DISTINCTIVE_DIGITS else number


Key = Callable[[str], str | None]
_DISTINCTIVE_DIGITS = 4
# A rule is a key for the names and a key for the known identifiers. The strictest comes first.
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
    """Pair `names` with `known` identifiers one to one, by the strictest rule that fits each.

    A name that fits none is absent from the result. One that fits several is an error, which names `source`: the file
    or flag that the identifiers came from.
    """
    unpaired = dict.fromkeys(names)
    free = dict.fromkeys(known)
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
            name = group[0]
            pairs[name] = candidates[value][0]
            del unpaired[name], free[pairs[name]]

    for rule in _SPELLINGS:
        pair_by(*rule)
    # Where others needed no prefix dropped, pilot2 is somebody else than 02.
    shortest = _DISTINCTIVE_DIGITS if pairs else 0
    for rule in _PREFIXES:
        pair_by(*rule, shortest)
    return pairs


def respell(names: Iterable[str], known: Collection[str], seen: Iterable[str], source: object) -> dict[str, str]:
    """Map each name to the spelling that the same person has elsewhere, so that several sources agree.

    That is their spelling in `known`, or else among those `seen` in earlier sources, or else the name as it stands.
    `source` is as for `match`.
    """
    spelling = {name: name for name in names}
    pairs = match(spelling, known, source)
    strangers = set(seen) - set(known)
    unknown = [name for name in spelling if name not in pairs]
    return spelling | match(unknown, sorted(strangers), source) | pairs
