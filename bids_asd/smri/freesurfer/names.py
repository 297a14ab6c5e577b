"""Whose scan, and which, the name of a reconstruction's folder or row stands for."""

import re
from collections.abc import Container
from typing import NamedTuple

from bids_asd.dataset.identifiers import participant_id, split_name


class Scan(NamedTuple):
    """`session` is None for a person's only scan, and for one made from several sessions."""

    label: str
    session: str | None

    @property
    def stem(self) -> str:
        return participant_id(self.label) + (f"_ses-{self.session}" if self.session else "")


class ScanName(NamedTuple):
    """A name in its parts.

    `session` is as written, so it may join several: sMRIPrep and fMRIPrep write `ses-1-2`, `ses-post+pre` and
    `ses-multi-32b3`. `template` is the name after `.long.`, for a time point of FreeSurfer's longitudinal stream.
    `has_suffix` tells of anything else after the person, such as `_run-2` or `_old`.
    """

    label: str
    session: str | None
    template: str
    has_suffix: bool


def session_label(text: str) -> str:
    """A session as BIDS can spell it."""
    return re.sub(r"[^0-9A-Za-z+]", "", re.sub(r"^ses-", "", text, flags=re.IGNORECASE))


def parse_name(name: str, known: Container[str] = ()) -> ScanName:
    """`known` has the labels of the dataset, in lower case."""
    time_point, _, template = name.partition(".long.")
    label, rest = split_name(time_point, known)
    if template and not rest and not time_point.casefold().startswith("sub-"):
        # A time point may be called anything, such as tp1 or P01_MR2. Its template is named for the person.
        label = re.sub(r"(?i)^(base|template)[_.-]|[_.-]?(base|template)$", "", split_name(template, known)[0])
        return ScanName(label, session_label(time_point.removeprefix(label)) or None, template, False)
    if found := re.search(r"(?:^|_)ses-([0-9A-Za-z+-]+)", rest, re.IGNORECASE):
        return ScanName(label, found[1], template, found[0] != rest)
    if template:
        return ScanName(label, session_label(rest) or None, template, False)
    return ScanName(label, None, template, bool(rest))
