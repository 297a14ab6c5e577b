"""The regions and measures that features are made of."""

from itertools import product
from typing import NamedTuple

HEMISPHERES = ("lh", "rh")
MEASURES = ("area", "volume", "thickness", "curvature")
UNITS = {"area": "mm\N{SUPERSCRIPT TWO}", "volume": "mm\N{SUPERSCRIPT THREE}", "thickness": "mm", "curvature": "1/mm"}
BOUNDS = ("lower", "upper")
DK_REGIONS = (
    *("bankssts", "caudalanteriorcingulate", "caudalmiddlefrontal", "cuneus", "entorhinal", "fusiform"),
    *("inferiorparietal", "inferiortemporal", "isthmuscingulate", "lateraloccipital", "lateralorbitofrontal"),
    *("lingual", "medialorbitofrontal", "middletemporal", "parahippocampal", "paracentral", "parsopercularis"),
    *("parsorbitalis", "parstriangularis", "pericalcarine", "postcentral", "posteriorcingulate", "precentral"),
    *("precuneus", "rostralanteriorcingulate", "rostralmiddlefrontal", "superiorfrontal", "superiorparietal"),
    *("superiortemporal", "supramarginal", "frontalpole", "temporalpole", "transversetemporal", "insula"),
)
# The regions of the Desikan-Killiany (DK) parcellation that Desikan-Killiany-Tourville (DKT) lacks.
DK_ONLY = ("bankssts", "frontalpole", "temporalpole")
REGIONS = {"dk": DK_REGIONS, "dkt": tuple(region for region in DK_REGIONS if region not in DK_ONLY)}

# The aseg structures that every brain has. Totals, and labels that are often empty, are left out.
_PAIRED = (
    *("Lateral-Ventricle", "Inf-Lat-Vent", "Cerebellum-White-Matter", "Cerebellum-Cortex", "Thalamus", "Caudate"),
    *("Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area", "VentralDC", "choroid-plexus"),
)
_MIDLINE = (
    *("3rd-Ventricle", "4th-Ventricle", "Brain-Stem", "CSF", "WM-hypointensities", "Optic-Chiasm"),
    *("CC_Posterior", "CC_Mid_Posterior", "CC_Central", "CC_Mid_Anterior", "CC_Anterior"),
)

# Table 6 of Ali et al. 2022: RDoC circuit, ADOS domain, regions.
RDOC_CIRCUITS = (
    ("Reward learning / habit", "RRB", ("frontalpole",)),
    ("Ventral / dorsal attention", "Total", ("rostralmiddlefrontal", "lateraloccipital")),
    (
        "Receptive / expressive language",
        "SA",
        ("middletemporal", "transversetemporal", "parsorbitalis", "superiortemporal", "bankssts"),
    ),
    ("Affiliation and attachment", "SA", ("frontalpole",)),
    ("Self-awareness", "SA", ("superiorfrontal", "posteriorcingulate")),
    ("Understanding the mental states of others", "SA", ("rostralanteriorcingulate", "bankssts")),
    ("Working memory", "SA", ("superiorfrontal", "rostralmiddlefrontal")),
    ("Performance monitoring", "SA", ("rostralanteriorcingulate",)),
)


class Feature(NamedTuple):
    """What one column of the feature matrix holds: a measure of a cortical region or a subcortical structure.

    `bound` is one of `BOUNDS`, or empty for a region's total or mean. `hemisphere` is empty for a midline structure.
    """

    hemisphere: str
    region: str
    measure: str
    bound: str = ""

    @property
    def name(self) -> str:
        """The name of its column, such as `lh_insula_area_lower`."""
        return "_".join(filter(None, self))

    @property
    def is_cortical(self) -> bool:
        """Whether it is of a cortical region, rather than a subcortical structure."""
        return self.region in DK_REGIONS


# Keyed by each structure's name in aseg.stats.
SUBCORTICAL = {
    f"{side}-{structure}": Feature(hemisphere, structure, "volume")
    for hemisphere, side in zip(HEMISPHERES, ("Left", "Right"), strict=True)
    for structure in _PAIRED
} | {structure: Feature("", structure, "volume") for structure in _MIDLINE}


def region_measures(parcellation: str) -> list[tuple[str, str, str]]:
    """The hemisphere, region and measure of each row of a morphometry table, in order."""
    return list(product(HEMISPHERES, REGIONS[parcellation], MEASURES))


def bound_features(parcellation: str) -> list[Feature]:
    """The paper's features: a lower and an upper bound for each of the `region_measures`, which is 544 for DK."""
    return [Feature(*row, bound) for row in region_measures(parcellation) for bound in BOUNDS]
