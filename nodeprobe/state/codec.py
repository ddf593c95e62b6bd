"""The classes of `records.py` to JSON values and back, checked against their annotations."""

import functools
from enum import Enum
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from nodeprobe.state import records
from nodeprobe.text.redact import printable

T = TypeVar("T")
_MAX_NUMBER = 1e11  # as seconds, still a date with a four-digit year


def encode(value: Any) -> Any:
    """The `default` of json.dumps."""
    kind: Any = type(value)
    if kind.__module__ != records.__name__:
        raise TypeError(f"{kind.__name__} is not a record")
    return {name: getattr(value, name) for name in records.field_names(kind)}


def decode(kind: type[T], value: Any) -> T:
    """Raises ValueError, with the place of the fault but never its content."""
    return cast(T, _decode(kind, value, "the file"))


def _decode(kind: Any, value: Any, place: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (other,) = set(arguments) - {NoneType}
        return None if value is None else _decode(other, value, place)
    if origin is dict and isinstance(value, dict):
        return {name: _decode(arguments[1], item, place) for name, item in value.items()}
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, place) for item in value)
    if origin is None and (decoded := _decode_class(kind, value)) is not None:
        return decoded
    raise ValueError(f"{place} is not valid")


def _decode_class(kind: Any, value: Any) -> Any:
    if kind is bool:
        return value if type(value) is bool else None
    if kind is str:
        return "\n".join(map(printable, value.split("\n"))) if type(value) is str else None
    if kind is int:  # always a count
        return value if type(value) is int and 0 <= value < _MAX_NUMBER else None
    if kind is float:
        return float(value) if type(value) in (int, float) and abs(value) < _MAX_NUMBER else None
    if issubclass(kind, Enum):
        return next((member for member in kind if member.value == value), None)
    hints = _hints(kind)
    if not isinstance(value, dict):
        return None
    known = {name: _decode(hints[name], value[name], name) for name in hints if name in value}
    try:
        return kind(**known)
    except TypeError:  # a required field is missing
        return None


_hints = functools.cache(get_type_hints)
