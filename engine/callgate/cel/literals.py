"""Strings and numbers as they are written in an expression."""

import re

from callgate.cel.errors import CelError, quote
from callgate.cel.numbers import INT64

COMMENT = r"//[^\n]*"
STRING = "|".join(
    [
        r"""[rR](?:'{3}[\s\S]*?'{3}|"{3}[\s\S]*?"{3}|'[^'\n\r]*'|"[^"\n\r]*")""",
        *(rf"{mark}{{3}}(?:\\[\s\S]|[^\\])*?{mark}{{3}}|{mark}(?:[^\\{mark}\n\r]++|\\.)*+{mark}" for mark in "'\""),
    ]
)
NUMBER = r"0x[0-9a-fA-F]++[uU]?|[0-9]++[uU]|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
STRING_OR_COMMENT = rf"{COMMENT}|(?<!\w(?=[rR]))(?:{STRING})"
"""For a search that does not go token by token, in which the last letter of a name must not begin a raw string."""

_ESCAPE = r"(?s)\\(?:([0-3][0-7]{2})|[xX]([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))"
_LETTERS = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


def read(text: str) -> str | int | float:
    """The value of a `STRING`, or of a `NUMBER` that may have a sign. Raises `CelError` for bytes and uints."""
    if text[0] in "bB":
        raise CelError(f"{quote(text)} is bytes, which are not supported. Leave out the `b`.")
    if text[-1] in "'\"":
        return _read_string(text)
    if text[-1] in "uU":
        raise CelError(f"{quote(text)} is a uint, which is not supported. Leave out the `u`.")
    return _read_int(text) if "x" in text or text.lstrip("-").isdigit() else float(text)


def _read_string(text: str) -> str:
    raw = text[0] in "rR"
    text = text[raw:]
    marks = 3 if text[:3] in ('"""', "'''") else 1
    body = text[marks:-marks]
    return body if raw or "\\" not in body else re.sub(_ESCAPE, _unescape, body)


def _unescape(match: re.Match[str]) -> str:
    if match[5] in _LETTERS:
        return _LETTERS[match[5]]
    if match[5]:
        raise CelError(f'{quote(match[0])} is not an escape. Double the backslash, or use a raw string: r"...".')
    code = int(match[1], 8) if match[1] else int(match[2] or match[3] or match[4], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise CelError(f"{quote(match[0])} is not a character.")
    return chr(code)


def _read_int(text: str) -> int:
    if len(text) > 64 or (value := int(text, 16 if "x" in text else 10)) not in INT64:
        raise CelError(f"{quote(text)} is too large for an int. Write it as a double, with `.0`.")
    return value
