"""The names that parcellations and their regions go by, in files, in tables and on the command line."""

import re
from collections.abc import Collection

from bids_asd.dataset.tables import canonical
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.freesurfer.anatomy import DESTRIEUX_REGIONS

# Unless --parcellation says otherwise, a reconstruction is measured in the first of these that it has.
USUAL = ("dk", "dkt")
SCHAEFER = "schaefer"
_TITLES = {
    "dk": "Desikan-Killiany",
    "dkt": "Desikan-Killiany-Tourville",
    "destrieux": "Destrieux",
    "glasser": "Glasser",
    SCHAEFER: "Schaefer",
}
# Without any "aparc" in front.
_OTHER_NAMES = {
    **dict.fromkeys(("", "desikan", "desikankilliany"), "dk"),
    **dict.fromkeys(("dktatlas", "dktatlasmapped", "dktatlas40"), "dkt"),
    "a2009s": "destrieux",
    **dict.fromkeys(("glasseratlas", "hcpmmp", "hcpmmp1"), "glasser"),
}
# FreeSurfer 6 has G&S_subcentral, where the other versions have G_and_S_subcentral.
_DESTRIEUX = {
    canonical(spelling): region for region in DESTRIEUX_REGIONS for spelling in (region, region.replace("_and_", "&"))
}
# A hemisphere's totals, and the labels of the medial wall. Glasser's is ???, which has no letters.
_NOT_REGIONS = re.compile("[lr]?(unknown)?|meanthickness|whitesurfarea|corpuscallosum|.*medialwall|background")


def parcellation_named(name: str) -> str:
    """Our name for a parcellation, in letters and digits: "destrieux" for `aparc.a2009s`, "myatlas" for `My_Atlas`."""
    plain = canonical(name).removeprefix("aparc")
    return _OTHER_NAMES.get(plain, plain)


def title_of(parcellation: str) -> str:
    """What a sentence calls a parcellation."""
    return _TITLES.get(parcellation, parcellation)


def is_same(one: str, other: str) -> bool:
    """Whether two of our names can mean one parcellation. Plain "schaefer" stands for any size of that."""
    return one == other or (SCHAEFER in (one, other) and SCHAEFER in one and SCHAEFER in other)


def choose(wanted: str | None, available: Collection[str], source: object) -> str | None:
    """The one of the parcellations that a `source` has which --parcellation means, or None if there is none."""
    if wanted is None:
        return next((name for name in USUAL if name in available), None)
    meant = parcellation_named(wanted)
    found = [meant] if meant in available else sorted(name for name in available if is_same(name, meant))
    if len(found) > 1:
        raise DataError(f"{source} has {listing(found)}. Give --parcellation one of them.")
    return found[0] if found else None


def destrieux_region(name: str) -> str | None:
    """The region of Destrieux's that a name means, in any spelling."""
    return _DESTRIEUX.get(canonical(name))


def region_named(name: str) -> str | None:
    """Our spelling of a label in an annotation, statistics or a table. None if it is no region of the cortex."""
    if _NOT_REGIONS.fullmatch(canonical(name)):
        return None
    return name.replace("&", "_and_") if destrieux_region(name) else name
