"""The trained model on disk: `model.json` and `arrays.npz`, with a format version and a checksum."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from bids_asd import __version__
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError
from bids_asd.storage import cache
from bids_asd.storage.files import read_bytes, read_json, write
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.model_format import ModelFormat

Model = TypeVar("Model")
FORMAT_VERSION = 2
MAX_MODEL_BYTES = 2**30


@dataclass(frozen=True)
class TrainingSet:
    """Recognises the people that a model was trained on by their data, since `sub-001` recurs across studies.

    `hashes` are salted hashes of the digests of their data.
    """

    salt: str
    hashes: list[str]

    @classmethod
    def of(cls, digests: Mapping[str, Iterable[str]]) -> "TrainingSet":
        """The record of a training set, from the digests of each person's data."""
        # The salt comes from the whole cohort: unique to the model, and the same in a rerun.
        ordered = sorted(digest for own in digests.values() for digest in own)
        salt = fingerprint(ordered)
        return cls(salt, sorted(_salted(salt, digest) for digest in ordered))

    def recognise(self, digests: Mapping[str, Iterable[str]]) -> list[str]:
        """The people of whom any piece of data was there in training."""
        known = set(self.hashes)
        return [person for person, own in digests.items() if any(_salted(self.salt, one) in known for one in own)]


def _salted(salt: str, digest: str) -> str:
    return hashlib.sha256(f"{salt}{digest}".encode()).hexdigest()[:24]


@dataclass(frozen=True)
class SavedModel(Generic[Model]):
    """An app's `model`, with what is known of its training.

    `card` describes it in sentences. `groups` names its "case" and its "control", or else `target` the number that it
    predicts. `beats_chance` is the verdict of its cross-validation. It has no
    `checksum` or `folder` until it is read from disk.
    """

    model: Model
    card: dict[str, str]
    groups: dict[str, str]
    training_set: TrainingSet
    beats_chance: bool
    target: str | None = None
    checksum: str = ""
    folder: Path | None = None

    @property
    def name(self) -> str:
        """What a person's prediction calls this model."""
        return f"saved model {self.checksum[:12]}"


def _checksum(document: Mapping[str, Any], packed: bytes) -> str:
    text = json.dumps({key: value for key, value in document.items() if key != "Checksum"}, sort_keys=True)
    return hashlib.sha256(text.encode() + packed).hexdigest()


def save_model(folder: Path, app: str, saved: SavedModel[Any], spelling: ModelFormat) -> None:
    """Write `model.json` and `arrays.npz` in the present format. `app` is the name of the command that trained it."""
    arrays: dict[str, Array] = {}
    document = {
        "App": app,
        "FormatVersion": FORMAT_VERSION,
        "WrittenBy": __version__,
        "Card": saved.card,
        "Groups": saved.groups,
        "Target": saved.target,
        "BeatsChance": saved.beats_chance,
        "TrainingSet": {"Salt": saved.training_set.salt, "Hashes": saved.training_set.hashes},
        "Model": spelling.encode(saved.model, arrays),
    }
    packed = cache.pack(arrays)
    document["Checksum"] = _checksum(document, packed)
    write(folder / "arrays.npz", packed)
    write(folder / "model.json", json.dumps(document, indent=1))


@dataclass(frozen=True)
class ModelFiles:
    """A model folder's contents, checked but not yet decoded: the JSON `document` and the `packed` arrays."""

    folder: Path
    document: dict[str, Any]
    packed: bytes

    @classmethod
    def read(cls, folder: Path, app: str | None = None) -> "ModelFiles":
        """Read a model's files, and check their format version and checksum.

        `folder` is the model folder, or the group or output folder around it. With `app`, another app's model is
        refused.
        """
        places = (folder, folder / "model", folder / "group" / "model")
        path = next((place / "model.json" for place in places if (place / "model.json").exists()), None)
        if path is None:
            raise MissingInputError(f"{folder} holds no model.json. Give --model a training run's group/model folder.")
        document = read_json(path)
        if app and document.get("App") != app:
            raise DataError(f"{path} is a model for {document.get('App')}, not {app}. Give --model another folder.")
        if document.get("FormatVersion") not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                f"{path} has format version {document.get('FormatVersion')}, from bids-asd "
                f"{document.get('WrittenBy')}, and this release reads up to {FORMAT_VERSION}. Upgrade bids-asd."
            )
        files = cls(path.parent, document, read_bytes(path.with_name("arrays.npz"), MAX_MODEL_BYTES))
        if document.get("Checksum") != _checksum(document, files.packed):
            raise files._damaged()
        return files

    @property
    def card(self) -> dict[str, str]:
        """The model's description, as sentences under headings."""
        return self.document["Card"]

    @property
    def groups(self) -> dict[str, str]:
        """The names of the model's "case" and "control" groups."""
        if self._is_format_1:
            return dict(self.document["Model"]["fields"]["groups"]["items"])
        return self.document["Groups"]

    @property
    def target(self) -> str | None:
        """The column that the model predicts, or None if it tells groups apart."""
        return self.document.get("Target")

    @property
    def beats_chance(self) -> bool:
        """Whether the model was shown to beat chance. Where that was not stored, the card's interval tells."""
        if "BeatsChance" in self.document:
            return self.document["BeatsChance"]
        lower_bound = re.search(r"interval (\d\.\d+) to", self.card["Cross-validated AUC"])
        return lower_bound is not None and float(lower_bound[1]) > 0.5

    def decode(self, spelling: ModelFormat) -> SavedModel[Any]:
        """Build the model, from whichever format it was saved in. `spelling` is its app's `ModelFormat`."""
        try:
            members = zipfile.ZipFile(io.BytesIO(self.packed)).infolist()
            # We never compress, so arrays that unpack to more than the file are not ours, and could fill the memory.
            if sum(member.file_size for member in members) > len(self.packed):
                raise self._damaged()
            with np.load(io.BytesIO(self.packed), allow_pickle=False) as arrays:
                read = _from_format_1 if self._is_format_1 else _from_present_format
                model, training_set = read(self.document, arrays, spelling)
            known = self.card, self.groups, training_set, self.beats_chance, self.target
            return SavedModel(model, *known, self.document["Checksum"], self.folder)
        except cache.DAMAGE:
            raise self._damaged() from None

    @property
    def _is_format_1(self) -> bool:
        return self.document["FormatVersion"] == 1

    def _damaged(self) -> DataError:
        return DataError(f"The model in {self.folder} was changed or damaged after training. Copy it again.")


def _from_present_format(
    document: dict[str, Any], arrays: Mapping[str, Array], spelling: ModelFormat
) -> tuple[Any, TrainingSet]:
    training_set = TrainingSet(document["TrainingSet"]["Salt"], document["TrainingSet"]["Hashes"])
    return spelling.decode(document["Model"], arrays), training_set


def _from_format_1(
    document: dict[str, Any], arrays: Mapping[str, Array], spelling: ModelFormat
) -> tuple[Any, TrainingSet]:
    """The model and training set of format 1, which kept the training set among the fields of each app's model."""
    fields = dict(document["Model"]["fields"])
    training = fields.pop("training_set")["fields"]
    model = spelling.decode_format_1(document["Model"] | {"fields": fields}, arrays)
    return model, TrainingSet(training["salt"], training["hashes"])
