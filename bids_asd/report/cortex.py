"""Values on the cortical surface. The regions were drawn once, by scripts/draw_cortex.py, and are only recoloured."""

import gzip
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files

import numpy as np

from bids_asd.report.page import rounded

_SEQUENTIAL = np.array([(247, 251, 255), (158, 202, 225), (49, 130, 189), (8, 48, 107)])
_DIVERGING = np.array([(0, 90, 150), (120, 180, 220), (250, 250, 250), (240, 165, 110), (190, 75, 0)])
_NO_VALUE = "#D1D5DB"
_VIEWS = ("left, outer", "left, inner", "right, inner", "right, outer")
# The parcellations that can be drawn. DKT borrows the outlines of Desikan-Killiany, from which it differs little.
_DRAWINGS = {"dk": "cortex.json", "dkt": "cortex.json", "destrieux": "cortex-destrieux.json"}
_LABELS = {"dk": "desikankilliany", "destrieux": "destrieux"}


def can_draw(parcellation: str) -> bool:
    """Whether there are outlines of this parcellation's regions."""
    return parcellation in _DRAWINGS


def vertex_regions(parcellation: str, hemisphere: str) -> list[str] | None:
    """The region of each vertex of fsaverage5, or None if this parcellation's labels are not at hand."""
    if parcellation not in _LABELS:
        return None
    from nibabel import GiftiImage

    packed = _data(f"atlas-{_LABELS[parcellation]}-{hemisphere}.label.gii.gz")
    atlas = GiftiImage.from_bytes(gzip.decompress(packed))
    names = atlas.labeltable.get_labels_as_dict()
    return [names[label] for label in atlas.darrays[0].data.tolist()]


def _data(name: str) -> bytes:
    return files("bids_asd.report").joinpath("data", name).read_bytes()


@cache
def _outlines(parcellation: str) -> dict[str, str]:
    """The SVG path of each region, under a name that starts with its hemisphere."""
    return json.loads(_data(_DRAWINGS[parcellation])) if can_draw(parcellation) else {}


@cache
def definitions(parcellation: str) -> str:
    """The regions' outlines as an SVG `<defs>` element, which a page holds once however many maps it has."""
    paths = "".join(f'<path id="{name}" d="{path}"/>' for name, path in _outlines(parcellation).items())
    return f"<defs>{paths}</defs>" if paths else ""


@cache
def _palette(diverging: bool) -> list[str]:
    """101 colours, one for each percent of the scale."""
    stops = _DIVERGING if diverging else _SEQUENTIAL
    positions = np.linspace(0, len(stops) - 1, 101)
    channels = (np.interp(positions, np.arange(len(stops)), channel) for channel in stops.T)
    return ["#{:02x}{:02x}{:02x}".format(*map(round, colour)) for colour in zip(*channels, strict=True)]


@dataclass(frozen=True)
class CortexMap:
    """A picture of both hemispheres, outer and inner, with each region coloured by its value.

    `values` is keyed by hemisphere and region, and a region without one is grey. The colour scale runs from `low` to
    `high`, in `unit`. A scale that is symmetric about zero gets diverging colours.
    `marked` regions get a heavy outline.
    """

    parcellation: str
    values: Mapping[tuple[str, str], float]
    low: float
    high: float
    caption: str
    unit: str = ""
    marked: Collection[tuple[str, str]] = ()

    def svg(self, standalone: bool = False) -> str:
        """The map as SVG. It relies on the page's `definitions`, unless it is `standalone` and has its own."""
        palette = _palette(diverging=self.low == -self.high)
        regions = "".join(self._region(name, palette) for name in _outlines(self.parcellation))
        for name in ("-".join(region) for region in self.marked):
            regions += f'<use href="#{escape(name)}" fill="none" stroke="#000" stroke-width="5"></use>'
        bar = "".join(
            f'<path d="M{790 + 20 * i} 392h21v24h-21z" fill="{colour}"/>' for i, colour in enumerate(palette[::5])
        )
        views = "".join(f'<text x="{250 + 500 * i}" y="366">{view}</text>' for i, view in enumerate(_VIEWS))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2000 425" role="img" '
            f'aria-label="{escape(self.caption)}">'
            f"{definitions(self.parcellation) if standalone else ''}"
            f'<g stroke="#4B5563" stroke-width="1.6" stroke-linejoin="round">{regions}</g>{bar}'
            '<g font-family="sans-serif" font-size="28" fill="#374151">'
            f'<g text-anchor="middle">{views}</g><text x="776" y="414" text-anchor="end">{rounded(self.low)}</text>'
            f'<text x="1226" y="414">{rounded(self.high)} {escape(self.unit)}</text></g></svg>'
        )

    def _region(self, name: str, palette: list[str]) -> str:
        """One coloured outline, with its value as a tooltip."""
        hemisphere, region = name[:2], name[3:]
        value = self.values.get((hemisphere, region), np.nan)
        if math.isnan(value):
            return f'<use href="#{name}" fill="{_NO_VALUE}"></use>'
        span = (self.high - self.low) or 1
        percent = round(100 * (value - self.low) / span)
        colour = palette[min(100, max(0, percent))]
        return f'<use href="#{name}" fill="{colour}"><title>{hemisphere} {region}: {rounded(value)}</title></use>'
