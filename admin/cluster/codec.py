# SPDX-License-Identifier: GPL-2.0-only
"""Records as JSON. The type annotations say how to read them back."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints


def encode(value: object) -> str:
    """One line. Addresses and file names become text."""
    return json.dumps(value, default=lambda each: vars(each) if is_dataclass(each) else str(each))


def _decode_union(kinds: tuple[Any, ...], data: Any) -> Any:
    if type(data) in kinds:
        return data
    for kind in kinds:
        with suppress(TypeError, ValueError):
            return decode(kind, data)
    raise TypeError(f"the value is none of {kinds}")


def decode(kind: Any, data: Any) -> Any:
    """Takes parsed JSON. A field that a later release has added to a record is ignored."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any or (kind is NoneType and data is None):
        return data
    if origin is UnionType:
        return _decode_union(parts, data)
    if origin is list:
        return [decode(parts[0], each) for each in data]
    if origin is tuple:
        kinds = parts[:1] * len(data) if parts[-1] is ... else parts
        return tuple(decode(*pair) for pair in zip(kinds, data, strict=True))
    if origin in (dict, Mapping):
        return {decode(parts[0], key): decode(parts[1], each) for key, each in data.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints, names = get_type_hints(kind), [each.name for each in fields(kind)]
        return kind(**{name: decode(hints[name], data[name]) for name in names if name in data})
    return kind(data)
