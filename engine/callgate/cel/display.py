"""A value as text for a message: a string as it is, anything else much as JSON, and never long."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from callgate.cel.errors import CelError
from callgate.cel.values import Optional, TypeName, plain

MAX_LENGTH = 2000
_MAX_BITS = 256


def scalar(value: Any) -> str:
    """A plain value that is no list or map. A whole double looks like an int, since JSON does not tell them apart."""
    match value:
        case int() if value.bit_length() > _MAX_BITS:
            raise CelError("an int is out of range")
        case None | int() | float():
            return json.dumps(value).removesuffix(".0")
        case TypeName():
            return value.value
    return str(value)


def display(value: Any) -> str:
    """A value as a message's hole shows it: a string without quotes."""
    value = plain(value.value if isinstance(value, Optional) else value)
    return _capped(value) if isinstance(value, str) else as_literal(value)


def as_literal(value: Any) -> str:
    """A value much as an expression would write it."""
    text = ""
    for piece in _pieces(value):
        text += piece
        if len(text) > MAX_LENGTH:
            break
    return _capped(text)


def _capped(text: str) -> str:
    return text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH]}..."


def _pieces(value: Any) -> Iterator[str]:
    """Piece by piece, so that a huge value costs no more than the part that is shown."""
    match value := plain(value):
        case str():
            yield json.dumps(value[:MAX_LENGTH], ensure_ascii=False)
        case list() | tuple():
            yield "["
            for position, item in enumerate(value):
                yield ", " if position else ""
                yield from _pieces(item)
            yield "]"
        case Mapping():
            yield "{"
            for position, (key, item) in enumerate(value.items()):
                yield ", " if position else ""
                yield from _pieces(key)
                yield ": "
                yield from _pieces(item)
            yield "}"
        case Optional():
            yield from _pieces(value.value)
        case _:
            yield scalar(value)
