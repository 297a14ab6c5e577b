"""The trained model on disk: `model.json` and `arrays.npz`, with a format version and a checksum."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd import __version__
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError
from bids_asd.storage import cache as archive
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.files import plain, read_bytes, read_json, write
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.predictions import PredictionWriter

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 2**30


@archive.storable
@dataclass(frozen=True)
class TrainingSet:
    """Recognises the people that a model was trained on by their data, since `sub-001` recurs across studies."""

    salt: str
    hashes: list[str]

    @classmethod
    def of(cls, digests: Mapping[str, Iterable[str]]) -> "TrainingSet":
        # The salt comes from the whole cohort: unique to the model, and the same in a rerun.
        ordered = sorted(digest for own in digests.values() for digest in own)
        salt = fingerprint(ordered)
        return cls(salt, sorted(cls(salt, []).hash(digest) for digest in ordered))

    def hash(self, digest: str) -> str:
        return hashlib.sha256(f"{self.salt}{digest}".encode()).hexdigest()[:24]

    def recognise(self, digests: Mapping[str, Iterable[str]]) -> list[str]:
        """The people of whom any piece of data was there in training."""
        known = set(self.hashes)
        return [person for person, own in digests.items() if not known.isdisjoint(map(self.hash, own))]


@dataclass(frozen=True)
class SavedModel:
    content: Any
    card: dict[str, Any]
    checksum: str

    def writer(self, outputs: Outputs) -> PredictionWriter:
        return PredictionWriter(outputs, f"saved model {self.checksum[:12]}", self.content.groups, self.card)


def _checksum(document: dict[str, Any], packed: bytes) -> str:
    text = json.dumps({key: value for key, value in document.items() if key != "Checksum"}, sort_keys=True)
    return hashlib.sha256(text.encode() + packed).hexdigest()


def save_model(folder: Path, app: str, content: Any, card: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    document = {
        "App": app,
        "FormatVersion": FORMAT_VERSION,
        "WrittenBy": __version__,
        "Card": plain(card),
        "Model": archive.encode(content, arrays),
    }
    packed = archive.pack(arrays)
    write(folder / "arrays.npz", packed)
    write(folder / "model.json", json.dumps({**document, "Checksum": _checksum(document, packed)}, indent=1))


def load_model(folder: Path, app: str) -> SavedModel:
    places = (folder, folder / "model", folder / "group" / "model")
    path = next((place / "model.json" for place in places if (place / "model.json").exists()), None)
    if path is None:
        raise MissingInputError(f"{folder} holds no model.json. Give --model a training run's group/model folder.")
    document = read_json(path)
    if document.get("App") != app:
        raise DataError(f"{path} is a model for {document.get('App')}, not {app}. Give --model another folder.")
    if document.get("FormatVersion") != FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {document.get('FormatVersion')}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade bids-asd."
        )
    packed = read_bytes(path.with_name("arrays.npz"), MAX_MODEL_BYTES)
    damaged = DataError(f"The model in {path.parent} was changed or damaged after training. Copy it again.")
    if document.get("Checksum") != _checksum(document, packed):
        raise damaged
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(packed)).infolist()) > len(packed):
            raise damaged
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            return SavedModel(archive.decode(document["Model"], arrays), document["Card"], document["Checksum"])
    except archive.DAMAGE:
        raise damaged from None
