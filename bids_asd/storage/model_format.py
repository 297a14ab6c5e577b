"""How an app spells its model in `model.json`.

The names in the file are listed in `Record`s, and are not those of the code: a class or an attribute can be renamed
without changing the format. docs/models.md describes the tree.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bids_asd.runtime.arrays import Array
from bids_asd.storage.cache import from_tree, to_tree

Fields = dict[str, Any]
Upgrade = Callable[[Fields], "Stored"]


class Record:
    """One kind of object in a model file: its name there, its class, and its fields.

    `same` are stored under their attributes' names. `renamed` maps a stored name to an attribute.
    """

    def __init__(self, kind: str, cls: type, /, *same: str, **renamed: str) -> None:
        self.kind = kind
        self.cls = cls
        self.attributes = {name: name for name in same} | renamed


@dataclass(frozen=True)
class Stored:
    """One object of a model file, as its kind and its fields in the present format, before it is built."""

    kind: str
    fields: Fields


def upgraded(kind: str, /, *same: str, **renamed: str) -> Upgrade:
    """Make an upgrade that turns an object of an earlier format into a `kind`, by picking and renaming its fields.

    `same` keep their names. `renamed` maps a present name to the earlier one.
    """
    sources = {name: name for name in same} | renamed
    return lambda earlier: Stored(kind, {name: earlier[source] for name, source in sources.items()})


@dataclass(frozen=True)
class ModelFormat:
    """Turns an app's model into the JSON tree of `model.json`, and back.

    `records` lists every kind of object that the model can hold. `from_format_1` has, for each class that format 1
    named, the upgrade of its fields.
    """

    records: Sequence[Record]
    from_format_1: Mapping[str, Upgrade]

    def encode(self, model: Any, arrays: dict[str, Array]) -> Any:
        """The JSON tree of a model, whose arrays are moved to `arrays`."""
        by_class = {record.cls: record for record in self.records}

        def describe(value: Any) -> tuple[str, Fields]:
            record = by_class[type(value)]
            return record.kind, {name: getattr(value, attribute) for name, attribute in record.attributes.items()}

        return to_tree(model, arrays, describe)

    def decode(self, tree: Any, arrays: Mapping[str, Array]) -> Any:
        """The model in a tree of the present format."""
        return from_tree(tree, arrays, self._build)

    def decode_format_1(self, tree: Any, arrays: Mapping[str, Array]) -> Any:
        """The model in a tree of format 1, each of whose objects is upgraded and then built like a present one."""

        def build(name: str, earlier: Fields) -> Any:
            stored = self.from_format_1[name](earlier)
            return self._build(stored.kind, stored.fields)

        return from_tree(_with_kinds(tree), arrays, build)

    def _build(self, kind: str, stored: Fields) -> Any:
        record = {record.kind: record for record in self.records}[kind]
        return record.cls(**{attribute: stored[name] for name, attribute in record.attributes.items()})


def _with_kinds(tree: Any) -> Any:
    """A tree of format 1, with each "class" key renamed to the present "kind". Users' text is never a key."""
    if isinstance(tree, list):
        return [_with_kinds(item) for item in tree]
    if isinstance(tree, dict):
        return {"kind" if key == "class" else key: _with_kinds(item) for key, item in tree.items()}
    return tree
