"""Draws the outline of each Desikan-Killiany and Destrieux region on fsaverage5, once, for the reports to recolour.

python scripts/draw_cortex.py
"""

import gzip
import json
from pathlib import Path

import cv2
import nibabel
import numpy as np
from nilearn.datasets import load_fsaverage

DATA = Path(__file__).parent.parent / "bids_asd" / "report" / "data"
WIDTH, HEIGHT, ZOOM = 500, 340, 2
# Hemisphere, and the side that it is seen from: left lateral, left medial, right medial, right lateral.
VIEWS = (("lh", -1), ("lh", 1), ("rh", -1), ("rh", 1))


def paint(points, faces, labels, side, blur):
    """The label at each pixel, or -1. Nearer triangles are painted over farther ones."""
    flat = np.column_stack([side * points[:, 1], -points[:, 2]])
    flat -= (flat.min(axis=0) + flat.max(axis=0)) / 2
    size = np.array([WIDTH, HEIGHT]) * ZOOM
    flat = flat * 0.95 * (size / np.ptp(flat, axis=0)).min() + size / 2
    image = np.zeros(size[::-1], dtype=np.uint8)
    for face in faces[np.argsort(side * points[faces, 0].mean(axis=1))]:
        cv2.fillConvexPoly(image, flat[face].round().astype(np.int32), int(np.median(labels[face])) + 1)
    smooth = [cv2.GaussianBlur((image == value).astype(np.float32), (0, 0), blur) for value in range(labels.max() + 2)]
    return np.argmax(smooth, axis=0) - 1


def draw(meshes, parcellation, inflation, blur):
    """The SVG path of each region in view, on a surface between the pial (`inflation` 0) and the inflated (1)."""
    outlines = {}
    for view, (hemisphere, side) in enumerate(VIEWS):
        packed = (DATA / f"atlas-{parcellation}-{hemisphere}.label.gii.gz").read_bytes()
        atlas = nibabel.GiftiImage.from_bytes(gzip.decompress(packed))
        pial, inflated = (
            meshes[kind].parts[{"lh": "left", "rh": "right"}[hemisphere]] for kind in ("pial", "inflated")
        )
        points = (1 - inflation) * pial.coordinates + inflation * inflated.coordinates
        painted = paint(points, pial.faces, atlas.agg_data(), side, blur)
        for label, name in atlas.labeltable.get_labels_as_dict().items():
            mask = cv2.dilate((painted == label).astype(np.uint8), None)
            for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                if cv2.contourArea(contour) > 60:
                    corners = cv2.approxPolyDP(contour, 1.5, True)[:, 0] // ZOOM + [view * WIDTH, 0]
                    steps = " ".join(map(str, np.diff(corners, axis=0).ravel())).replace(" -", "-")
                    key = f"{hemisphere}-{name}"
                    outlines[key] = outlines.get(key, "") + f"M{corners[0, 0]} {corners[0, 1]}l{steps}z"
    return outlines


def main():
    meshes = load_fsaverage("fsaverage5")
    for name, outlines in {
        "cortex.json": draw(meshes, "desikankilliany", inflation=0.65, blur=6),
        # Many of Destrieux's regions are narrow sulci, which folds would hide and a wide blur would wipe out.
        "cortex-destrieux.json": draw(meshes, "destrieux", inflation=1, blur=4),
    }.items():
        (DATA / name).write_text(json.dumps(outlines, indent=0) + "\n")


if __name__ == "__main__":
    main()
