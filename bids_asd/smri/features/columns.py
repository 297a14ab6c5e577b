"""The names that regional tables give their columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from bids_asd.dataset.tables import canonical
from bids_asd.smri.freesurfer.anatomy import DK_ONLY, DK_REGIONS, ENIGMA_STRUCTURES, REGIONS, SUBCORTICAL, Feature
from bids_asd.smri.freesurfer.parcellations import SCHAEFER, destrieux_region, parcellation_named, region_named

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
# How aparcstats2table names a column of any parcellation, and its column of identifiers.
_ANY_REGION = re.compile(f"{_SIDE}[_ ](?P<region>.+)[_ ]{_MEASURE}(?:[_ ](?P<bound>lower|upper))?", re.IGNORECASE)
_FIRST_HEADING = re.compile(rf"[lr]h\.(?P<parcellation>.+)\.{_MEASURE}", re.IGNORECASE)
# Parcellations that the names of their regions give away.
_TELLTALES = {SCHAEFER: re.compile(r"\d+networks", re.IGNORECASE), "glasser": re.compile("_ROI$", re.IGNORECASE)}

# Subcortical features under their names in aseg.stats, in this app and in ENIGMA.
_STRUCTURES = {
    **{canonical(name): feature for name, feature in SUBCORTICAL.items()},
    **{canonical(feature.name): feature for feature in SUBCORTICAL.values()},
    **{canonical(name): feature for name, feature in ENIGMA_STRUCTURES.items()},
}
# A hemisphere's totals, and labels that are no part of the cortex.
_NOT_REGIONS = re.compile("mean(?!curv)|total|white|cortex|cerebral|unknown|corpuscallosum|medialwall")


def feature_named(column: str) -> Feature | None:
    """The feature that a column holds, if it is a Desikan-Killiany region's or a subcortical structure's."""
    name = canonical(column)
    for pattern in _PATTERNS:
        if found := pattern.fullmatch(name):
            hemisphere = f"{found['side'][0]}h"
            return Feature(hemisphere, _REGIONS[found["region"]], _MEASURES[found["measure"]], _BOUNDS[found["bound"]])
    if found := _ABCD_PATTERN.fullmatch(name):
        return Feature(f"{found['side'][0]}h", _ABCD_REGIONS[found["region"]], _MEASURES[found["measure"]])
    # R puts an X before a name that starts with a digit.
    return _STRUCTURES.get(re.sub(r"^x(?=\d)|proper$", "", name))


def regional_feature_named(column: str) -> Feature | None:
    """The feature that a column holds if its middle part is the name of a region, of whichever parcellation."""
    found = _ANY_REGION.fullmatch(column.strip())
    if not found or not (region := region_named(found["region"])):
        return None
    side, measure, bound = ((found[part] or "").casefold() for part in ("side", "measure", "bound"))
    return Feature(f"{side[0]}h", region, _MEASURES[measure], bound)


def cortical_columns(header: Sequence[str], wanted: str | None) -> dict[str, dict[int, Feature]]:
    """For each parcellation that a table has, the usual ones first, the features of its columns by position.

    Unknown regions count only if something names their parcellation: the first heading, their own names, or
    --parcellation, which is `wanted`. They could otherwise be misspellings, or no measures of the brain at all.
    """
    dk, destrieux, unknown, regional = {}, {}, {}, {}
    for index, column in enumerate(header):
        feature = regional_feature_named(column)
        if known := feature_named(column):
            if known.is_cortical:
                dk[index] = known
        elif feature and (region := destrieux_region(feature.region)):
            destrieux[index] = feature._replace(region=region)
        elif feature and feature.is_cortical:
            unknown[index] = feature
        if feature and feature.is_cortical:
            regional[index] = feature

    heading = _FIRST_HEADING.fullmatch(header[0].strip())
    stated = parcellation_named(heading["parcellation"]) if heading else "dk"
    if stated not in REGIONS and 2 * len(unknown) > len(regional):
        return {stated: regional}
    is_dkt = "dkt" in header[0].casefold() or {feature.region for feature in dk.values()} == set(REGIONS["dkt"])
    found = {"dkt" if is_dkt else "dk": dk, "destrieux": destrieux}
    for name, telltale in _TELLTALES.items():
        found[name] = {index: feature for index, feature in unknown.items() if telltale.search(feature.region)}
    if wanted and (own := parcellation_named(wanted)) not in REGIONS and not any(found[name] for name in _TELLTALES):
        found[own] = unknown
    return {name: columns for name, columns in found.items() if columns}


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


def lacking_features(features: Collection[Feature], parcellation: str) -> list[Feature]:
    """The features that are absent though others of their kind are present.

    One cortical feature calls for the same in every region of its hemisphere, and one subcortical volume for them all.
    """
    regions = {feature.region for feature in features if feature.is_cortical}
    is_dkt = parcellation == "dk" and not regions & set(DK_ONLY)
    kinds = sorted({(one.hemisphere, one.measure, one.bound) for one in features if one.is_cortical})
    expected = [
        Feature(hemisphere, region, measure, bound)
        for hemisphere, measure, bound in kinds
        for region in REGIONS.get("dkt" if is_dkt else parcellation, ())
    ]
    if not all(feature.is_cortical for feature in features):
        expected += SUBCORTICAL.values()
    return [feature for feature in expected if feature not in features]


def likely_meaning(column: str, lacking: Collection[Feature]) -> Feature | None:
    """The feature, of those that the tables lack, that an unknown column may be a misspelling of."""
    if looks_regional(column):
        region = _region_in(column)
        other_regions = set(DK_REGIONS) - {region} if region else set()
        names = {canonical(one.name): one for one in lacking if one.is_cortical and one.region not in other_regions}
        least_similarity = 0.0
    else:
        names = {name: one for name, one in _STRUCTURES.items() if one in lacking and one.hemisphere}
        least_similarity = 0.85
    closest = get_close_matches(canonical(column), names, n=1, cutoff=least_similarity)
    return names[closest[0]] if closest else None
