"""Any value as plain JSON that can be encoded as UTF-8, for what goes back to the provider."""

import math
import reprlib
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from callgate.formats.envelope import Document
from callgate.formats.objects import is_model

_MAX_DEPTH = 150
_TOO_LONG = 10**4300
"""Python neither writes nor reads an integer of this size as JSON."""


class Pieces(list[str]):
    """Streamed text that is joined only when a reply is written."""


def grow(target: Document, key: str, piece: object) -> None:
    """Add a piece to the text under a key, in constant time."""
    if not isinstance(piece, str):
        raise TypeError("a piece of text is not a string")
    text = target.get(key)
    if type(text) is not Pieces:
        text = target[key] = Pieces([text] if isinstance(text, str) else ())
    text.append(piece)


def text_of(value: object) -> str:
    """Whole or streamed text, and nothing for any other value."""
    return value if isinstance(value, str) else joined(value) if isinstance(value, Pieces) else ""


def joined(pieces: list[str]) -> str:
    """Streamed text as a whole. A server that counts in UTF-16 may send the halves of one character in two pieces."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def encodable(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any, depth: int = 0) -> Any:
    """A copy that shares nothing with the value."""
    if isinstance(value, str):
        return value if value.isascii() else encodable(value)
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, dict):
        fields = {}
        for key, item in value.items():
            fields[key if type(key) is str and key.isascii() else _as_key(key)] = plain(item, depth + 1)
        return fields
    if value is None:
        return None
    if isinstance(value, int):
        return value if abs(value) < _TOO_LONG else str(Decimal(value))
    if isinstance(value, (list, tuple)):
        return encodable("".join(value)) if type(value) is Pieces else [plain(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return plain(msgspec.to_builtins(value, enc_hook=_known_type), depth + 1)


def _as_key(key: object) -> str:
    return encodable(str(plain(key) if isinstance(key, int) else key))


def _known_type(value: Any) -> object:
    if is_model(value):
        try:
            return value.model_dump(mode="json", by_alias=True)
        except ValueError:
            # A field holds bytes that are not text, or a type that pydantic does not know.
            return dict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, float) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_known_type).encode


def json_bytes(value: object) -> bytes:
    """Any value as compact JSON. What JSON cannot hold is written as `plain` gives it."""
    try:
        return _encode(value)
    except (ValueError, TypeError):
        return _encode(plain(value))
    except RecursionError:
        return _encode(reprlib.repr(value))


def json_text(value: object) -> str:
    """`json_bytes`, as text."""
    return json_bytes(value).decode()
