"""Keeps finished work on disk, as JSON and plain arrays.

Unlike a pickle, a cache can build nothing but this package's dataclasses, so a shared work folder runs nobody's code.
Caches are keyed by the package's source, so their layout may change freely.
"""

import io
import json
import sys
import zipfile
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.files import write
from bids_asd.storage.fingerprints import fingerprint

K = TypeVar("K")
T = TypeVar("T")
# What reading a damaged file of arrays, or a tree that does not fit them, can raise.
DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


def to_tree(value: Any, arrays: dict[str, Array], describe: Callable[[Any], tuple[str, dict[str, Any]]]) -> Any:
    """Turn `value` into a tree that JSON can hold.

    Each array is added to `arrays`, and the tree has only its name. `describe` gives the kind and the fields of a
    dataclass or a named tuple.
    """
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value) or hasattr(value, "_fields"):
        kind, parts = describe(value)
        return {"kind": kind, "fields": {name: to_tree(part, arrays, describe) for name, part in parts.items()}}
    if isinstance(value, list):
        return [to_tree(item, arrays, describe) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_tree(list(value), arrays, describe)}
    if isinstance(value, dict):
        return {"items": [to_tree(list(pair), arrays, describe) for pair in value.items()]}
    return value


def from_tree(tree: Any, arrays: Mapping[str, Array], build: Callable[[str, dict[str, Any]], Any]) -> Any:
    """The reverse of `to_tree`. `build` makes an object from its kind and fields."""
    if isinstance(tree, list):
        return [from_tree(item, arrays, build) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    if "tuple" in tree:
        return tuple(from_tree(tree["tuple"], arrays, build))
    if "items" in tree:
        return dict(from_tree(tree["items"], arrays, build))
    return build(tree["kind"], {name: from_tree(part, arrays, build) for name, part in tree["fields"].items()})


def pack(arrays: dict[str, Array]) -> bytes:
    """The bytes of an uncompressed .npz file that holds these arrays."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _describe(value: Any) -> tuple[str, dict[str, Any]]:
    kind = f"{type(value).__module__}:{type(value).__name__}"
    return kind, {one.name: getattr(value, one.name) for one in fields(value)}


def _build(kind: str, parts: dict[str, Any]) -> Any:
    """The dataclass that `_describe` described. Any class from outside this package is refused."""
    module, _, name = kind.partition(":")
    cls: Any = getattr(sys.modules[module], name)
    if not (isinstance(cls, type) and is_dataclass(cls) and cls.__module__.startswith("bids_asd.")):
        raise TypeError(f"{kind} is not one of our dataclasses")
    return cls(**parts)


def save(path: Path, value: Any) -> None:
    """Store arrays, plain values, and dataclasses made of them."""
    arrays: dict[str, Array] = {}
    tree = json.dumps(to_tree(value, arrays, _describe))
    arrays["tree"] = np.frombuffer(tree.encode(), np.uint8)
    write(path, pack(arrays))


def load(path: Path) -> Any:
    """What `save` stored, or None if it is absent or damaged and so must be computed again."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            return from_tree(json.loads(arrays["tree"].tobytes()), arrays, _build)
    except DAMAGE:
        return None


@dataclass(frozen=True, kw_only=True)
class ResumingWorkers(Workers):
    """Workers that keep each result in `folder`, so that a stopped run resumes. A key must identify its task there."""

    folder: Path

    def run(self, description: str, tasks: Mapping[K, Callable[[], T]]) -> dict[K, T]:
        """Like `Workers.run`, but load the results that are in `folder`, and save each new one as it arrives."""
        paths = {key: self.folder / f"{fingerprint(key)}.npz" for key in tasks}
        results = {key: load(path) for key, path in paths.items()}
        waiting = {key: task for key, task in tasks.items() if results[key] is None}
        if len(waiting) < len(tasks):
            log.info("%s: reusing %d of %d finished parts", description, len(tasks) - len(waiting), len(tasks))
        with closing(self.as_completed(description, waiting)) as finished:
            for key, result in finished:
                save(paths[key], result)
                results[key] = result
        return results
