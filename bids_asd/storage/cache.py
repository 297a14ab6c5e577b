"""Stores objects as JSON and plain arrays. Loading builds only registered classes and runs no code."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.storage.files import write

T = TypeVar("T", bound=type)
_CLASSES: dict[str, type] = {}
DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


def storable(cls: T) -> T:
    """Register a class. In a saved model, its name and its attributes' names are part of the format."""
    if _CLASSES.setdefault(cls.__name__, cls) is not cls:
        raise TypeError(f"two storable classes are called {cls.__name__}")
    return cls


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """A JSON tree for `value`; its arrays are moved to `arrays`."""
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"items": [encode(list(pair), arrays) for pair in value.items()]}
    if _CLASSES.get(type(value).__name__) is type(value):
        fields = {name: encode(item, arrays) for name, item in vars(value).items()}
        return {"class": type(value).__name__, "fields": fields}
    return value


def decode(tree: Any, arrays: Any) -> Any:
    if isinstance(tree, list):
        return [decode(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    if "tuple" in tree:
        return tuple(decode(tree["tuple"], arrays))
    if "items" in tree:
        return dict(decode(tree["items"], arrays))
    instance: object = object.__new__(_CLASSES[tree["class"]])
    vars(instance).update({name: decode(item, arrays) for name, item in tree["fields"].items()})
    return instance


def pack(arrays: dict[str, Array]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def save(path: Path, value: Any) -> None:
    arrays: dict[str, Array] = {}
    tree = json.dumps(encode(value, arrays))
    write(path, pack({**arrays, "tree": np.frombuffer(tree.encode(), np.uint8)}))


def load(path: Path) -> Any:
    """A cached object, or None if it is absent or damaged and so must be computed again."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            return decode(json.loads(arrays["tree"].tobytes()), arrays)
    except DAMAGE:
        return None
