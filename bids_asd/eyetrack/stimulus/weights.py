"""The detectors' weights: where they are kept, and how they are fetched from their makers."""

import logging
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bids_asd.runtime.errors import DataError, MissingInputError, Problems
from bids_asd.runtime.progress import log
from bids_asd.storage.files import atomic
from bids_asd.storage.fingerprints import file_digest


@dataclass(frozen=True)
class Weights:
    """One detector's file of weights: its `name` on disk, where its maker publishes it, and its checksum."""

    name: str
    address: str
    sha256: str


WEIGHTS = {
    "face": Weights(
        "face_detection_yunet_2023mar.onnx",
        "https://huggingface.co/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/"
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    ),
    "people": Weights(
        "selfie_segmentation.tflite",
        "https://storage.googleapis.com/mediapipe-assets/selfie_segmentation.tflite?generation=1683332563830600",
        "9ee168ec7c8f2a16c56fe8e1cfbc514974cbbb7e434051b455635f1bd1462f5c",
    ),
}


def chosen_folder(flag: Path | None) -> Path | None:
    """The folder of weights that the user named, by the `flag` or else by BIDS_ASD_DETECTORS, if any."""
    named = flag or os.environ.get("BIDS_ASD_DETECTORS")
    return Path(named) if named else None


def default_folder() -> Path:
    """Where fetched weights are kept if no folder is named: in the user's cache."""
    import pooch

    return Path(pooch.os_cache("bids-asd")) / "detectors"


def _is_intact(path: Path, weights: Weights) -> bool:
    return path.is_file() and file_digest(path) == weights.sha256


def fetch(weights: Weights, folder: Path) -> Path:
    """Download the weights into `folder`, unless an intact copy is there, and return the file."""
    import pooch

    path = folder / weights.name
    if _is_intact(path, weights):
        return path
    log.info("Fetching %s", weights.address)
    pooch.get_logger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            downloaded = pooch.retrieve(weights.address, weights.sha256, weights.name, scratch)
        except ValueError:
            raise DataError(
                f"{weights.address} did not send the expected file (its SHA-256 differs). Try again later."
            ) from None
        except OSError as error:
            raise MissingInputError(f"{weights.address} could not be fetched ({type(error).__name__}).") from None
        with atomic(path) as temporary:
            shutil.copyfile(downloaded, temporary)
    return path


def locate(detectors: Sequence[str], flag: Path | None) -> dict[str, Path]:
    """Find the file of weights for each of the `detectors`, by name. `flag` is --detector-dir.

    A folder that the user chose is only read. Otherwise the weights are fetched on first use.
    """
    folder = chosen_folder(flag)
    ways_out = (
        "Run `bids-asd fetch-detectors DIR` on a machine with a network and give --detector-dir DIR (or set "
        f"BIDS_ASD_DETECTORS), or do without by --skip-features {' '.join(detectors)}."
    )
    problems = Problems()
    paths = {}
    for detector in detectors:
        weights = WEIGHTS[detector]
        with problems.collect():
            if folder is None:
                try:
                    paths[detector] = fetch(weights, default_folder())
                except Exception as error:  # no network, or no home to keep them in
                    raise MissingInputError(f"The {detector} detector has no weights: {error} {ways_out}") from None
            elif _is_intact(folder / weights.name, weights):
                paths[detector] = folder / weights.name
            else:
                raise MissingInputError(f"{folder / weights.name} is missing or damaged. {ways_out}")
    problems.raise_any()
    return paths
