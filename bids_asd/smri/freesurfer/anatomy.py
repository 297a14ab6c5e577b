"""The regions and measures that features are made of."""

from collections.abc import Iterable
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
# Destrieux et al. 2010, as FreeSurfer 7 spells them.
DESTRIEUX_REGIONS = (
    *("G_and_S_frontomargin", "G_and_S_occipital_inf", "G_and_S_paracentral", "G_and_S_subcentral"),
    *("G_and_S_transv_frontopol", "G_and_S_cingul-Ant", "G_and_S_cingul-Mid-Ant", "G_and_S_cingul-Mid-Post"),
    *("G_cingul-Post-dorsal", "G_cingul-Post-ventral", "G_cuneus", "G_front_inf-Opercular", "G_front_inf-Orbital"),
    *("G_front_inf-Triangul", "G_front_middle", "G_front_sup", "G_Ins_lg_and_S_cent_ins", "G_insular_short"),
    *("G_occipital_middle", "G_occipital_sup", "G_oc-temp_lat-fusifor", "G_oc-temp_med-Lingual"),
    *("G_oc-temp_med-Parahip", "G_orbital", "G_pariet_inf-Angular", "G_pariet_inf-Supramar", "G_parietal_sup"),
    *("G_postcentral", "G_precentral", "G_precuneus", "G_rectus", "G_subcallosal", "G_temp_sup-G_T_transv"),
    *("G_temp_sup-Lateral", "G_temp_sup-Plan_polar", "G_temp_sup-Plan_tempo", "G_temporal_inf", "G_temporal_middle"),
    *("Lat_Fis-ant-Horizont", "Lat_Fis-ant-Vertical", "Lat_Fis-post", "Pole_occipital", "Pole_temporal"),
    *("S_calcarine", "S_central", "S_cingul-Marginalis", "S_circular_insula_ant", "S_circular_insula_inf"),
    *("S_circular_insula_sup", "S_collat_transv_ant", "S_collat_transv_post", "S_front_inf", "S_front_middle"),
    *("S_front_sup", "S_interm_prim-Jensen", "S_intrapariet_and_P_trans", "S_oc_middle_and_Lunatus"),
    *("S_oc_sup_and_transversal", "S_occipital_ant", "S_oc-temp_lat", "S_oc-temp_med_and_Lingual"),
    *("S_orbital_lateral", "S_orbital_med-olfact", "S_orbital-H_Shaped", "S_parieto_occipital", "S_pericallosal"),
    *("S_postcentral", "S_precentral-inf-part", "S_precentral-sup-part", "S_suborbital", "S_subparietal"),
    *("S_temporal_inf", "S_temporal_sup", "S_temporal_transverse"),
)
# Any other parcellation has the regions that its files name.
REGIONS = {
    "dk": DK_REGIONS,
    "dkt": tuple(region for region in DK_REGIONS if region not in DK_ONLY),
    "destrieux": DESTRIEUX_REGIONS,
}

# The aseg structures that every brain has. Totals, and labels that are often empty, are left out.
_PAIRED = (
    *("Lateral-Ventricle", "Inf-Lat-Vent", "Cerebellum-White-Matter", "Cerebellum-Cortex", "Thalamus", "Caudate"),
    *("Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area", "VentralDC", "choroid-plexus"),
)
_MIDLINE = (
    *("3rd-Ventricle", "4th-Ventricle", "Brain-Stem", "CSF", "WM-hypointensities", "Optic-Chiasm"),
    *("CC_Posterior", "CC_Mid_Posterior", "CC_Central", "CC_Mid_Anterior", "CC_Anterior"),
)
_STRUCTURES = frozenset(_PAIRED + _MIDLINE)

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
# A hemisphere, and the name of a region in it.
Region = tuple[str, str]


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
    def statistic(self) -> str:
        """What a region's one value of this measure is, as the first word of a sentence."""
        return "Total" if self.measure in ("area", "volume") else "Mean"

    @property
    def kind(self) -> str:
        """What it measures, whichever the region: `thickness`, or `thickness lower` for a bound."""
        return f"{self.measure} {self.bound}".strip()

    @property
    def is_cortical(self) -> bool:
        """Whether it is of a cortical region, rather than a subcortical structure."""
        return self.region not in _STRUCTURES


# Keyed by each structure's name in aseg.stats.
SUBCORTICAL = {
    f"{side}-{structure}": Feature(hemisphere, structure, "volume")
    for hemisphere, side in zip(HEMISPHERES, ("Left", "Right"), strict=True)
    for structure in _PAIRED
} | {structure: Feature("", structure, "volume") for structure in _MIDLINE}
_ENIGMA_NAMES = {
    "accumb": "Accumbens-area",
    "amyg": "Amygdala",
    "caud": "Caudate",
    "hippo": "Hippocampus",
    "pal": "Pallidum",
    "put": "Putamen",
    "thal": "Thalamus",
    "LatVent": "Lateral-Ventricle",
}
# Keyed by ENIGMA's names, in the order in which its Toolbox draws them.
ENIGMA_STRUCTURES = {
    hemisphere[0].upper() + short: Feature(hemisphere, structure, "volume")
    for hemisphere in HEMISPHERES
    for short, structure in _ENIGMA_NAMES.items()
}


def regions_of(parcellation: str) -> tuple[Region, ...]:
    """The regions of both hemispheres in one of the parcellations of `REGIONS`."""
    return tuple(product(HEMISPHERES, REGIONS[parcellation]))


def regional_features(regions: Iterable[Region]) -> list[Feature]:
    """A total or a mean of each measure in each region, in the order of a morphometry table's rows."""
    return [Feature(*region, measure) for region in regions for measure in MEASURES]


def bound_features(regions: Iterable[Region]) -> list[Feature]:
    """The paper's features: a lower and an upper bound of each measure in each region, which is 544 for DK."""
    return [feature._replace(bound=bound) for feature in regional_features(regions) for bound in BOUNDS]


def in_table_order(features: Iterable[Feature]) -> list[Feature]:
    """The features by name, with the cortex first."""
    return sorted(features, key=lambda feature: (not feature.is_cortical, feature))
