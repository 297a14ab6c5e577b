"""Typed objects to JSON's plain values and back, by their dataclasses' annotations."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


def to_plain(value: Any) -> Any:
    """Dataclasses, however deep, as dictionaries without the fields that are None."""
    if is_dataclass(value):
        parts = {one.name: getattr(value, one.name) for one in fields(value)}
        return {name: to_plain(part) for name, part in parts.items() if part is not None}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value


def from_plain(cls: type[T], content: dict[str, Any]) -> T:
    """An instance of a dataclass from JSON. Null is NaN for a float, and keys that it has no field for are ignored."""
    hints = get_type_hints(cls)
    return cls(**{name: _typed(hints[name], value) for name, value in content.items() if name in hints})


def _typed(hint: Any, value: Any) -> Any:
    """A value from JSON, as the type that the annotation `hint` names."""
    container = get_origin(hint)
    inner = get_args(hint)
    if container is UnionType:
        return _typed(next(one for one in inner if one is not NoneType), value)
    if hint is float:
        return math.nan if value is None else float(value)
    if value is None:
        return None
    if container in (dict, Mapping):
        return {key: _typed(inner[1], item) for key, item in value.items()}
    if container in (list, tuple):
        return container(_typed(inner[0], item) for item in value)
    return from_plain(hint, value) if isinstance(hint, type) and is_dataclass(hint) else value
