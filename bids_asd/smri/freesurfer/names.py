"""Reads the person and the session from the name of a reconstruction's folder, or of a table's row."""

import re
from collections.abc import Container
from typing import NamedTuple

from bids_asd.dataset.identifiers import participant_id, split_name


class Scan(NamedTuple):
    """Names a scan by the person's `label`, without `sub-`, and the session.

    `session` is None for a person's only scan, and for one made from several sessions.
    """

    label: str
    session: str | None

    @property
    def stem(self) -> str:
        """How the scan's files and folders are named: `sub-01`, or `sub-01_ses-2`."""
        return participant_id(self.label) + (f"_ses-{self.session}" if self.session else "")


class ScanName(NamedTuple):
    """The parts of a name, as `parse_name` finds them.

    `session` is as written, so it may join several: sMRIPrep and fMRIPrep write `ses-1-2`, `ses-post+pre` and
    `ses-multi-32b3`. `template` is the name after `.long.`, for a time point of FreeSurfer's longitudinal stream.
    `has_suffix` tells of anything else after the person, such as `_run-2` or `_old`.
    """

    label: str
    session: str | None
    template: str
    has_suffix: bool


def session_label(text: str) -> str:
    """The text as a BIDS session label: without `ses-`, or any character that BIDS forbids."""
    return re.sub(r"[^0-9A-Za-z+]", "", re.sub(r"^ses-", "", text, flags=re.IGNORECASE))


def parse_name(name: str, known: Container[str] = ()) -> ScanName:
    """Split the name of a reconstruction into the person, the session and any longitudinal template.

    `known` has the labels of the dataset, in lower case.
    """
    time_point, _, template = name.partition(".long.")
    label, rest = split_name(time_point, known)
    if template and not rest and not time_point.casefold().startswith("sub-"):
        # A time point may be called anything, such as tp1 or P01_MR2. Its template is named for the person.
        template_label, _ = split_name(template, known)
        label = re.sub(r"(?i)^(base|template)[_.-]|[_.-]?(base|template)$", "", template_label)
        session = session_label(time_point.removeprefix(label))
        return ScanName(label, session or None, template, has_suffix=False)
    if entity := re.search(r"(?:^|_)ses-([0-9A-Za-z+-]+)", rest, re.IGNORECASE):
        return ScanName(label, entity[1], template, has_suffix=entity[0] != rest)
    if template:
        return ScanName(label, session_label(rest) or None, template, has_suffix=False)
    return ScanName(label, None, template, has_suffix=bool(rest))
