"""The names that regional tables give their columns."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from bids_asd.dataset.tables import canonical
from bids_asd.smri.freesurfer.anatomy import DK_ONLY, DK_REGIONS, SUBCORTICAL, Feature

_MEASURES = {
    **dict.fromkeys(("area", "surfarea", "surfavg", "surfacearea"), "area"),
    **dict.fromkeys(("volume", "vol", "grayvol"), "volume"),
    **dict.fromkeys(("thickness", "thick", "thickavg"), "thickness"),
    **dict.fromkeys(("curvature", "curv", "meancurv"), "curvature"),
}
# The paper's first author names the bounds medM2080 and medP2080: the median -/+ (P80 - P20).
_BOUNDS = {"lower": "lower", "upper": "upper", "medm2080": "lower", "medp2080": "upper", "": ""}
_SIDES = ("lh", "rh", "left", "right", "l", "r")
# ENIGMA's lists spell two regions without their "na".
_REGIONS = {region: region for region in DK_REGIONS} | {"entorhil": "entorhinal", "supramargil": "supramarginal"}
# In the order of DK_REGIONS.
_ABCD_NAMES = (
    *("bankssts", "cdacate", "cdmdfr", "cuneus", "ehinal", "fusiform", "ifpl", "iftm", "ihcate", "locc", "lobfr"),
    *("lingual", "mobfr", "mdtm", "parahpal", "paracn", "parsopc", "parsobis", "parstgris", "pericc", "postcn"),
    *("ptcate", "precn", "pc", "rracate", "rrmdfr", "sufr", "supl", "sutm", "sm", "frpole", "tmpole", "trvtm"),
    "insula",
)
_ABCD_REGIONS = dict(zip(_ABCD_NAMES, DK_REGIONS, strict=True))


def _one_of(part: str, names: Iterable[str]) -> str:
    """A regular expression that matches any of the `names`, and captures it as `part`."""
    return f"(?P<{part}>{'|'.join(names)})"


_SIDE, _REGION, _MEASURE = _one_of("side", _SIDES), _one_of("region", _REGIONS), _one_of("measure", _MEASURES)
_ORDERS = ((_SIDE, _REGION, _MEASURE), (_MEASURE, _SIDE, _REGION), (_REGION, _SIDE, _MEASURE))
_PATTERNS = [re.compile("(?:ctx)?" + "".join(parts) + _one_of("bound", _BOUNDS)) for parts in _ORDERS]
_ABCD_PATTERN = re.compile(f"smri{_MEASURE}cdk{_one_of('region', _ABCD_REGIONS)}{_SIDE}")

_ENIGMA_STRUCTURES = {
    "latvent": "Lateral-Ventricle",
    "thal": "Thalamus",
    "caud": "Caudate",
    "put": "Putamen",
    "pal": "Pallidum",
    "hippo": "Hippocampus",
    "amyg": "Amygdala",
    "accumb": "Accumbens-area",
}
# Subcortical features under their names in aseg.stats, in this app and in ENIGMA.
_STRUCTURES = {
    **{canonical(name): feature for name, feature in SUBCORTICAL.items()},
    **{canonical(feature.name): feature for feature in SUBCORTICAL.values()},
    **{
        side + short: Feature(f"{side}h", name, "volume") for short, name in _ENIGMA_STRUCTURES.items() for side in "lr"
    },
}
# A hemisphere's totals, and labels that are no part of the cortex.
_NOT_REGIONS = re.compile("mean(?!curv)|total|white|cortex|cerebral|unknown|corpuscallosum|medialwall")


def feature_named(column: str) -> Feature | None:
    """The feature that a column holds, if its name is one that is known."""
    name = canonical(column)
    for pattern in _PATTERNS:
        if found := pattern.fullmatch(name):
            hemisphere = f"{found['side'][0]}h"
            return Feature(hemisphere, _REGIONS[found["region"]], _MEASURES[found["measure"]], _BOUNDS[found["bound"]])
    if found := _ABCD_PATTERN.fullmatch(name):
        return Feature(f"{found['side'][0]}h", _ABCD_REGIONS[found["region"]], _MEASURES[found["measure"]])
    # R puts an X before a name that starts with a digit.
    return _STRUCTURES.get(re.sub(r"^x(?=\d)|proper$", "", name))


def _region_in(column: str) -> str | None:
    """The cortical region that a column's name contains. The longest wins, so precuneus is not taken for cuneus."""
    name = canonical(column)
    contained = [region for region in _REGIONS if region in name]
    return _REGIONS[max(contained, key=len)] if contained else None


def looks_regional(column: str) -> bool:
    """Whether a column that is no known feature is named like a cortical one."""
    if _region_in(column):
        return True
    name = canonical(column)
    if _NOT_REGIONS.search(name):
        return False
    words = set(re.findall(r"[a-z0-9]+", column.casefold()))
    sides = words & set(_SIDES)
    measures = words & set(_MEASURES)
    others = words - sides - measures
    is_like_abcd = re.fullmatch(f"smri{_MEASURE}cdk.+[lr]h", name)
    return bool((sides and measures and others) or is_like_abcd)


def lacking_features(features: Collection[Feature]) -> list[Feature]:
    """The features that are absent though others of their kind are present.

    One cortical feature calls for the same in every region of its hemisphere, and one subcortical volume for them all.
    """
    regions = {feature.region for feature in features if feature.is_cortical}
    is_dkt = not regions & set(DK_ONLY)
    kinds = sorted({(one.hemisphere, one.measure, one.bound) for one in features if one.is_cortical})
    expected = [
        Feature(hemisphere, region, measure, bound)
        for hemisphere, measure, bound in kinds
        for region in DK_REGIONS
        if not (is_dkt and region in DK_ONLY)
    ]
    if not all(feature.is_cortical for feature in features):
        expected += SUBCORTICAL.values()
    return [feature for feature in expected if feature not in features]


def likely_meaning(column: str, lacking: Collection[Feature]) -> Feature | None:
    """The feature, of those that the tables lack, that an unknown column may be a misspelling of."""
    if looks_regional(column):
        region = _region_in(column)
        names = {canonical(one.name): one for one in lacking if one.is_cortical and region in (None, one.region)}
        least_similarity = 0.0
    else:
        names = {name: one for name, one in _STRUCTURES.items() if one in lacking and one.hemisphere}
        least_similarity = 0.85
    closest = get_close_matches(canonical(column), names, n=1, cutoff=least_similarity)
    return names[closest[0]] if closest else None
