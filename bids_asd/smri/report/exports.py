"""The effects as other programs draw them: GIFTI on fsaverage, and tables for ggseg and the ENIGMA Toolbox."""

from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.evaluation.effects import EFFECT_COLUMNS
from bids_asd.report.cortex import vertex_regions
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import ENIGMA_STRUCTURES, HEMISPHERES, REGIONS, SUBCORTICAL, Region, regions_of
from bids_asd.smri.report.effect_maps import SUBCORTICAL_KIND, effects_by_kind
from bids_asd.storage.derivatives import write_table
from bids_asd.storage.files import write

_COLUMNS = {
    "label": "The region, as ggseg names it",
    "Structure": "The region, as the ENIGMA Toolbox names it. Those that it has come first, in the order that it draws",
    **EFFECT_COLUMNS,
}
_CORTICES = {"lh": "CortexLeft", "rh": "CortexRight"}


def export_effects(table: pd.DataFrame, matrix: FeatureMatrix, folder: Path) -> None:
    """Write each kind of feature's rows of effects.tsv as a table, and as a surface where we have the labels."""
    for kind, effects in effects_by_kind(table, matrix.features).items():
        desc = kind.replace(" ", "")
        if kind == SUBCORTICAL_KIND:
            ggseg = {feature[:2]: name for name, feature in SUBCORTICAL.items()}
            enigma = {feature[:2]: name for name, feature in ENIGMA_STRUCTURES.items()}
        else:
            regions = regions_of(matrix.parcellation) if matrix.parcellation in REGIONS else list(effects.index)
            ggseg = {region: "_".join(region) for region in regions}
            enigma = _enigma_cortex() if matrix.parcellation in ("dk", "dkt") else {}
            for hemisphere in HEMISPHERES:
                name = f"hemi-{hemisphere[0].upper()}_space-fsaverage_den-10k_desc-{desc}_effects.shape.gii"
                _write_surface(folder / name, effects["effect"].to_dict(), matrix.parcellation, hemisphere)
        # The Toolbox goes by position, so a region that was not measured keeps its row.
        rows = effects.reindex(list(dict.fromkeys([*enigma, *effects.index])))
        names = {"label": [ggseg.get(row) for row in rows.index], "Structure": [enigma.get(row) for row in rows.index]}
        write_table(folder / f"desc-{desc}_effects.tsv", names | dict(rows.items()), _COLUMNS)


def _enigma_cortex() -> dict[Region, str]:
    return {(hemisphere, region): f"{hemisphere[0].upper()}_{region}" for hemisphere, region in regions_of("dk")}


def _write_surface(path: Path, effects: dict[Region, float], parcellation: str, hemisphere: str) -> None:
    """Give each vertex of one hemisphere its region's effect, or NaN."""
    regions = vertex_regions(parcellation, hemisphere)
    if regions is None:
        return
    from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiMetaData

    values = np.array([effects.get((hemisphere, region), np.nan) for region in regions], dtype=np.float32)
    array = GiftiDataArray(values, "NIFTI_INTENT_SHAPE", meta=GiftiMetaData(Name="effect"))
    image = GiftiImage(meta=GiftiMetaData(AnatomicalStructurePrimary=_CORTICES[hemisphere]), darrays=[array])
    write(path, image.to_bytes())
