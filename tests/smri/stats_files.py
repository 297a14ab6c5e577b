"""Reconstructions that have only statistics, laid out as mris_anatomical_stats writes them."""

import numpy as np
import pandas as pd

from bids_asd.demo.study import write_study
from bids_asd.smri.freesurfer.anatomy import MEASURES, SUBCORTICAL, regions_of

HEADING = """# Table of FreeSurfer cortical parcellation anatomical statistics
# cmdline mris_anatomical_stats {method} -mgz -cortex ../label/{side}.cortex.label -b bert {side} white
# Measure Cortex, MeanThickness, Mean Thickness, 2.5, mm
# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv FoldInd CurvInd
"""


def regional_values(rng, regions):
    """One brain's measures, to the digits that FreeSurfer prints."""
    values = [2000, 6000, 2.5, 0.12] * rng.lognormal(0, [0.1, 0.1, 0.05, 0.05], (len(regions), 4))
    table = pd.DataFrame(values, pd.MultiIndex.from_tuples(regions), MEASURES)
    return table.round({"area": 0, "volume": 0, "thickness": 3, "curvature": 3})


def write_statistics(folder, values, name="aparc", method="-th3"):
    (folder / "stats").mkdir(parents=True, exist_ok=True)
    paths = [folder / f"stats/{side}.{name}.stats" for side in ("lh", "rh")]
    for side, path in zip(("lh", "rh"), paths, strict=True):
        rows = [
            f"{region:40} 1733 {area:6.0f} {volume:6.0f} {thickness:6.3f} 0.465 {curvature:9.3f} 0.017 11 1.3\n"
            for region, area, volume, thickness, curvature in values.loc[side].itertuples()
        ]
        path.write_text(HEADING.format(side=side, method=method) + "".join(rows))
    return paths


def write_aseg(folder, volumes, head_size):
    lines = [f"# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {head_size}, mm^3"]
    lines += [f"  1   4 {volume:9.0f} {volume:10.1f}  {name}  1 1 1 1 1" for name, volume in volumes.items()]
    (folder / "stats/aseg.stats").write_text("\n".join(lines) + "\n")


def stats_study(root, n_per_group=12, regions=None, name="aparc", seed=0, n_sites=1):
    """A study whose cases are 15% thicker in the first region. Returns everybody's values as aparcstats2table would."""
    regions = regions or regions_of("dk")
    rng = np.random.default_rng([seed, 7])
    rows = {}
    for person, group in write_study(root, n_per_group, n_per_group, n_sites, seed)["group"].items():
        values = regional_values(rng, regions)
        values.iloc[0, 2] = round(values.iloc[0, 2] * (1.15 if group == "ASD" else 1), 3)
        volumes = dict(zip(SUBCORTICAL, rng.lognormal(8, 0.1, len(SUBCORTICAL)).round(1), strict=True))
        head_size = round(rng.normal(1.5e6, 1e5))
        write_statistics(root / "derivatives/freesurfer" / person, values, name)
        write_aseg(root / "derivatives/freesurfer" / person, volumes, head_size)
        cortex = {"_".join(key): value for key, value in values.stack().items()}
        rows[person] = cortex | volumes | {"eTIV": head_size}
    return pd.DataFrame(rows).T.rename_axis("participant_id")
