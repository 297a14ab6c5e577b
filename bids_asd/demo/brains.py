"""Synthetic brains: growth, sex, site and shared variation, and a planted group difference in a few regions."""

from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.freesurfer import write_annot, write_morph_data

from bids_asd.runtime.arrays import Array
from bids_asd.smri.freesurfer.anatomy import (
    DK_REGIONS,
    HEMISPHERES,
    MEASURES,
    SUBCORTICAL,
    bound_features,
    regional_features,
    regions_of,
)
from bids_asd.smri.freesurfer.sources import SURFACE_FILES

# The direction in which cases differ from controls.
PLANTED = {
    ("lh", "superiortemporal", "thickness"): 1,
    ("lh", "superiortemporal", "volume"): 1,
    ("rh", "fusiform", "thickness"): -1,
    ("rh", "fusiform", "area"): -1,
    ("lh", "rostralanteriorcingulate", "thickness"): 1,
    ("lh", "rostralanteriorcingulate", "curvature"): 1,
    ("rh", "middletemporal", "volume"): -1,
    ("rh", "middletemporal", "thickness"): -1,
}
EFFECT = 0.8
# Each of these has a value for each of the MEASURES.
_TYPICAL = np.array([0.68, 1.9, 2.6, -0.03])
_VERTEX_SPREAD = np.array([0.2, 0.6, 0.5, 0.12])
_PERSON_SPREAD = np.array([0.04, 0.14, 0.13, 0.015])
_GROWTH_EXPONENTS = np.array([2 / 3, 1, 0.3, 0])


def regional_means(people: pd.DataFrame, effect: float, rng: np.random.Generator) -> Array:
    """Draw each person's mean of each measure in each region, as (people, hemispheres x regions, measures).

    `effect` is Cohen's d of each planted difference. The anatomy and each site's scanner are the same in every study,
    so that models carry over between studies.
    """
    shape = (2 * len(DK_REGIONS), len(MEASURES))
    anatomy = np.random.default_rng(0)
    typical = _TYPICAL * anatomy.normal(1, 0.08, shape)
    factors = rng.normal(size=(len(people), 6))
    loadings = anatomy.normal(size=(6, *shape))
    shared = np.tensordot(factors, loadings, 1) / 6**0.5
    # The two weights give the deviations a variance of about 1.
    deviations = 0.4 * shared + 0.917 * rng.normal(size=shared.shape)
    planted = np.reshape([PLANTED.get(feature[:3], 0) for feature in regional_features(regions_of("dk"))], shape)
    deviations += effect * planted * (people["group"].to_numpy() == "ASD")[:, None, None]
    for site in people["site"].unique():
        scanner = np.random.default_rng(list(site.encode()))
        rows = people["site"].to_numpy() == site
        deviations[rows] = deviations[rows] * scanner.uniform(0.85, 1.2) + scanner.normal(0, 0.7, shape)
    age = people["age"].to_numpy()
    growth = (1 - 0.12 * np.log(age / 8) ** 2) * np.where(people["sex"] == "M", 1.04, 0.96)
    return (typical + _PERSON_SPREAD * deviations) * growth[:, None, None] ** _GROWTH_EXPONENTS


def feature_table(people: pd.DataFrame, effect: float, rng: np.random.Generator) -> pd.DataFrame:
    """Draw a table of the 544 features with a row for each person, without making the vertices behind them."""
    means = regional_means(people, effect, rng)
    iqr = 1.35 * _VERTEX_SPREAD + 0.4 * _PERSON_SPREAD * rng.normal(size=means.shape)
    values = np.stack([means - iqr, means + iqr], axis=-1).reshape(len(people), -1)
    return pd.DataFrame(values, people.index, [feature.name for feature in bound_features(regions_of("dk"))])


def write_reconstruction(folder: Path, means: Array, rng: np.random.Generator, vertices_per_region: int = 120) -> None:
    """Write the files of a finished recon-all that the app reads.

    `means` is one person's part of `regional_means`, around which the vertices' values are drawn.
    """
    for name in ("surf", "label", "stats", "scripts"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    names = ["unknown", *DK_REGIONS]
    colours = np.column_stack([np.arange(len(names))[:, None] * [5, 3, 7] + 1, np.zeros(len(names), dtype=int)])
    for hemisphere, own in zip(HEMISPHERES, np.split(means, 2), strict=True):
        labels = rng.permutation(np.repeat(np.arange(len(names)), vertices_per_region))
        values = own[labels - 1] + _VERTEX_SPREAD * rng.normal(size=(len(labels), len(MEASURES)))
        values[labels == 0] = 0
        write_annot(folder / "label" / f"{hemisphere}.aparc.annot", np.where(labels, labels, -1), colours, names)
        for name, column in zip(SURFACE_FILES, values.T, strict=True):
            write_morph_data(folder / "surf" / f"{hemisphere}.{name}", column)
    (folder / "stats" / "aseg.stats").write_text(_aseg_stats(rng))
    (folder / "scripts" / "build-stamp.txt").write_text("freesurfer-synthetic-7.4.1\n")
    (folder / "scripts" / "recon-all.done").write_text(f"SUBJECT {folder.name}\nEND_TIME synthetic\nCMDARGS -all\n")


def _aseg_stats(rng: np.random.Generator) -> str:
    """The text of an aseg.stats, with random counts of surface holes and random subcortical volumes."""
    holes = rng.poisson(rng.lognormal(3, 0.4), 2)
    lines = [
        f"# Measure {hemisphere}SurfaceHoles, {hemisphere}SurfaceHoles, Holes, {count}, unitless"
        for hemisphere, count in zip(HEMISPHERES, holes, strict=True)
    ]
    volumes = (1000 + 150 * np.arange(1, len(SUBCORTICAL) + 1)) * rng.lognormal(0, 0.1, len(SUBCORTICAL))
    lines.append(f"# Measure EstimatedTotalIntraCranialVol, eTIV, Intracranial Volume, {10 * volumes.sum():f}, mm^3")
    for number, (structure, volume) in enumerate(zip(SUBCORTICAL, volumes, strict=True), 1):
        lines.append(f"{number:3} {number:3} {volume:8.0f} {volume:10.1f}  {structure}  0 0 0 0 0")
    return "\n".join(lines) + "\n"
