"""Whether a site with a name such as `3` is the site that a model knows by that name."""

import re
from collections.abc import Collection, Mapping

import pandas as pd

from bids_asd.dataset.identifiers import natural_order
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.tables import canonical
from bids_asd.runtime.errors import DataError, listing
from bids_asd.storage.fingerprints import fingerprint

# How many people the participants table listed at a site, and one digest of them all.
SiteMark = tuple[int, str]
_WORDS = (
    "site|center|centre|scanner|scan|location|lab|hospital|clinic|institution|cohort|study|sample|dataset|batch|group"
)
_SAYS_NOTHING = re.compile(rf"({_WORDS})*(id|no|nr|number)?([a-z]?\d*|i{{1,3}}|iv|one|two|three|four|five)")
# The digest of fewer people could be guessed, or recur by chance.
_FEWEST_MARKED = 5


def says_nothing(site: str) -> bool:
    """Whether any study might call a site this, as with `1`, `B`, `s02` or `site2`."""
    return bool(site) and bool(_SAYS_NOTHING.fullmatch(canonical(site)))


def site_marks(participants: Participants) -> dict[str, SiteMark]:
    """Marks by which this dataset can be known again, after it has moved or more people have joined it."""
    return {
        site: (len(people), _digest(people))
        for site, people in _by_site(participants).items()
        # Labels and sexes alone recur from study to study.
        if says_nothing(site) and len(people) >= _FEWEST_MARKED and people["age"].nunique() > 1
    }


def require_known_sites(participants: Participants, known: Collection[str], marks: Mapping[str, SiteMark]) -> None:
    """Stop if a site shares only a meaningless name with one of those `known` to a model that has these `marks`."""
    here = _by_site(participants)
    doubtful = [site for site in known if says_nothing(site) and site.casefold() in here]
    is_same_dataset = any(site in here and _digest(here[site].head(n)) == digest for site, (n, digest) in marks.items())
    if doubtful and not is_same_dataset:
        raise DataError(
            f"{participants.path} and the model both have a site called {listing(doubtful)}, which may be any scanner. "
            "Add --same-sites if they are the same, or --new-sites if they are not."
        )


def _by_site(participants: Participants) -> dict[str, pd.DataFrame]:
    """The ages and sexes at each site, by its name in lower case, in the order of people's labels."""
    people = participants.people.reindex(sorted(participants.people.index, key=natural_order))
    people = people.reindex(columns=["site", "age", "sex"])
    return {str(site).casefold(): own[["age", "sex"]] for site, own in people.groupby("site")}


def _digest(people: pd.DataFrame) -> str:
    return fingerprint(people.to_csv(float_format="%.4g", lineterminator="\n"))
