"""Judging a call's arguments: whole, cut or malformed. Nothing here repairs them."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import msgspec
from jiter import from_json

from callgate.formats.envelope import RepeatedKeys
from callgate.formats.plain import joined
from callgate.ids import new_call_id
from callgate.model import Call, Syntax

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100

Parsed = tuple[dict[str, Any] | None, Syntax, str]
"""`Call.args`, `Call.syntax` and `Call.problem`."""

TRUNCATED: Parsed = None, "truncated", ""
AT_STOP_STRING: Parsed = None, "truncated", "a stop sequence ended the response inside them"
CONFLICTING: Parsed = None, "malformed", "their pieces contradict each other"
_TOO_LARGE: Parsed = None, "malformed", "they are larger than the limit of 16 MiB"
_TOO_DEEP: Parsed = None, "malformed", "they nest deeper than the limit of 100 levels"
_NOT_AN_OBJECT: Parsed = None, "malformed", "they are not a JSON object"
_NOT_JSON: Parsed = None, "malformed", "they are not valid JSON"
_REPEATED_KEY: Parsed = None, "malformed", "a key is repeated"
_BAD_NUMBER: Parsed = None, "malformed", "a number is not finite, or too large"
_BAD_TEXT: Parsed = None, "malformed", "a string is not valid Unicode"
_BAD_VALUE: Parsed = None, "malformed", "a key or a value is not JSON"

_BY_PARSER_ERROR: dict[str, Parsed] = {
    "EOF": TRUNCATED,
    "Detected duplicate key": _REPEATED_KEY,
    "recursion limit": _TOO_DEEP,
    "number out of range": _BAD_NUMBER,
    "unexpected end of hex escape": _BAD_TEXT,
    "lone leading surrogate": _BAD_TEXT,
    "control character": (None, "malformed", "a string holds a line break or control character that is not escaped"),
    "invalid escape": (None, "malformed", "a string holds a backslash that is not escaped"),
    "trailing characters": (None, "malformed", "more text follows the JSON object"),
}
_HARMLESS = frozenset({str, int, bool, type(None)})
_BLANK = " \t\r\n"

_encode = msgspec.json.Encoder().encode


def read_call(id: str | None, name: str, arguments: object) -> Call:
    """A call with no response around it. Its arguments are a mapping, raw text or None."""
    raw = arguments if isinstance(arguments, str) else None
    args, syntax, problem = read_value(arguments) if raw is None else read_text(raw)
    return Call(id or new_call_id(), name, args, raw, syntax, False, False, problem)


def lost_call(name: str, problem: str) -> Call:
    """A call that the model attempted and the server did not deliver. The name is empty if nothing shows it."""
    return Call(new_call_id(), name, None, None, "lost", problem=problem)


def read_text(text: str) -> Parsed:
    """Arguments that should be the text of one JSON object."""
    if len(text) > MAX_BYTES:
        return _TOO_LARGE
    if text.lstrip(_BLANK)[:1] != "{":
        return ({}, "empty", "") if text.strip(_BLANK) in ("", "null") else _NOT_AN_OBJECT
    try:
        data = text.encode()
        if len(data) > MAX_BYTES:
            return _TOO_LARGE
        args = from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    except UnicodeEncodeError:
        return _BAD_TEXT
    except ValueError as error:
        return _parser_fault(error)
    return _inner_fault(args) or (args, "strict", "")


def args_or_empty(text: str) -> dict[str, Any]:
    """The arguments of a call that the server ran, as a history needs them: an object, even if they were cut."""
    args, _, _ = read_text(text)
    return args or {}


def read_pieces(pieces: list[str]) -> tuple[str, Parsed]:
    """Arguments that were streamed, with their text. No piece is empty."""
    if len(pieces) > 1 and pieces[0] == "{}":
        pieces = pieces[1:]
    text = joined(pieces)
    arguments = read_text(text)
    # Some servers send all the text so far each time. A cut can look the same, so a truncated join stays as it is.
    if arguments[1] == "malformed" and _are_resends(pieces):
        return pieces[-1], read_text(pieces[-1])
    return text, arguments


def _are_resends(pieces: list[str]) -> bool:
    return "{" in pieces[-1] and all(later.startswith(earlier) for earlier, later in pairwise(pieces))


def read_free_text(text: str) -> Parsed:
    """The input of a custom tool."""
    try:
        too_large = len(text) > MAX_BYTES or len(text.encode()) > MAX_BYTES
    except UnicodeEncodeError:
        return _BAD_TEXT
    return _TOO_LARGE if too_large else ({"input": text}, "text", "")


def read_value(value: object) -> Parsed:
    """Arguments that someone else parsed. They must survive a trip through JSON, which also gives the call a copy."""
    if type(value) is not dict:
        if value is None or (isinstance(value, str) and not value.strip(_BLANK)):
            return {}, "empty", ""
        if not isinstance(value, Mapping):
            return _NOT_AN_OBJECT
    try:
        data = _encode(value)
        if len(data) > MAX_BYTES:
            return _TOO_LARGE
        args = from_json(data)
        if args == value:
            # Each level takes two brackets, so short text cannot nest too deeply.
            return (len(data) > 2 * MAX_DEPTH and _inner_fault(args)) or (args, "object", "")
    except UnicodeEncodeError:
        return _BAD_TEXT
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return _TOO_DEEP if _parser_fault(error) is _TOO_DEEP else _BAD_NUMBER
    except TypeError:
        pass
    try:
        return read_value(_as_json_types(value, 1))
    except _Unfit as unfit:
        return unfit.fault


def _parser_fault(error: ValueError) -> Parsed:
    # The parser's own words may quote a key, so they go no further.
    said = str(error)
    return next((fault for start, fault in _BY_PARSER_ERROR.items() if said.startswith(start)), _NOT_JSON)


def _inner_fault(args: dict[str, Any]) -> Parsed | None:
    """What the parser lets pass: nesting past our limit, and `1e999`."""
    for value in args.values():
        if type(value) not in _HARMLESS:
            break
    else:
        return None
    level: list[Any] = [args]
    depth = 0
    while level:
        depth += 1
        if depth > MAX_DEPTH:
            return _TOO_DEEP
        containers, level = level, []
        for container in containers:
            for value in container.values() if type(container) is dict else container:
                if (kind := type(value)) is str:
                    continue
                if kind is dict or kind is list:
                    level.append(value)
                elif kind is float and math.isinf(value):
                    return _BAD_NUMBER
    return None


class _Unfit(Exception):
    def __init__(self, fault: Parsed) -> None:
        self.fault = fault


def _as_json_types(value: object, depth: int) -> object:
    """The same value in JSON's own types, such as a list for a tuple. `_Unfit` says why there is none."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _Unfit(_BAD_NUMBER)
        return float(value)
    if depth > MAX_DEPTH:
        raise _Unfit(_TOO_DEEP)
    if isinstance(value, (list, tuple)):
        return [_as_json_types(item, depth + 1) for item in value]
    if isinstance(value, RepeatedKeys):
        raise _Unfit(_REPEATED_KEY)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str.__str__(key): _as_json_types(item, depth + 1) for key, item in value.items()}
    raise _Unfit(_BAD_VALUE)
