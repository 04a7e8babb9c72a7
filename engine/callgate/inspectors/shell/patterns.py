"""Trying the pattern of `grep` or `rg` on a text. It runs in RE2, since a model wrote it. Doubt counts as a match."""

import re

import re2

from callgate.inspectors.shell.options import Options, has
from callgate.inspectors.shell.text import UNKNOWN, shown

_MAX_LENGTH = 1000
_MAX_WORK = 1 << 30
"""At worst, RE2 takes a step for each byte and each of the pattern's instructions."""
_POSIX_PART = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*+\]|\\.|\*+|[(){}|+?]")
# RE2 lacks these. A pattern matches no less without them.
_LOOKAROUND = re.compile(r"\(\?<?[=!](?:[^()\\]|\\.)*+\)|\\K")


def prints_a_line(program: str, options: Options, patterns: list[str], data: bytes) -> bool:
    """Whether a search with these options and patterns prints a line of this text."""
    lines = [shown(line) for pattern in patterns for line in pattern.split("\n")]
    if sum(map(len, lines)) > _MAX_LENGTH or has(options, "vf", "--invert-match") or "--file" in options:
        return True
    settings = re2.Options()
    settings.log_errors = False
    is_smart = has(options, "S", "--smart-case") and not re.search(r"(?<!\\)[A-Z]", "".join(lines))
    settings.case_sensitive = not is_smart and not has(options, "iy", "--ignore-case")
    # An unknown value in a pattern may be any text.
    sources = [".*".join(_for_re2(part, program, options) for part in line.split(shown(UNKNOWN))) for line in lines]
    source = "|".join(f"(?:{source})" for source in sources)
    if has(options, "wx", "--word-regexp"):
        source = rf"(?:^|\W)(?:{source})(?:\W|$)"
    try:
        pattern = re2.compile(f"(?m){source}".encode(), settings)
    except re2.error:
        return True
    return "--passthru" in options or pattern.programsize * len(data) > _MAX_WORK or bool(pattern.search(data))


def _for_re2(pattern: str, program: str, options: Options) -> str:
    if program == "fgrep" or has(options, "F", "--fixed-strings"):
        return str(re2.escape(pattern))
    if program == "rg" or has(options, "P", "--perl-regexp"):
        return _LOOKAROUND.sub("", pattern)
    is_basic = program == "grep" and not has(options, "E", "--extended-regexp")
    return _POSIX_PART.sub(lambda part: _posix_part(part, is_basic), pattern)


def _posix_part(part: re.Match[str], is_basic: bool) -> str:
    text = part[0]
    if text in (r"\<", r"\>"):
        return r"\b"
    if text.startswith("["):
        return text.replace("\\", "\\\\")
    if text.startswith("*"):
        # With nothing before it to repeat, as in `**kwargs`, it is plain or is ignored.
        return "*" if part.start() else r"\**"
    if is_basic and text[-1] in "(){}|+?":
        # Here `\|` and its kin are the operators, and `|` is plain.
        return text[1:] if text.startswith("\\") else f"\\{text}"
    return text
