"""Expanded words: strings in which marks stand for what is only known once the command runs.

The marks are lone surrogates, which no input may hold.
"""

import re
from itertools import pairwise

from callgate.inspectors.shell.limits import Budget

UNKNOWN = "\ud800"
"""Any text, within one word."""
WORDS = "\ud801"
"""Any text, and any number of words."""
PIPE = "\ud802"
"""The name that a process substitution becomes."""
FOUND = "\ud803"
"""A path below the directory written before it, from `find`."""
EVERYTHING = FOUND * 2
"""The same, from a `find` that has no test to leave a file out."""
VISIBLE = EVERYTHING * 2
"""The same, less the hidden or ignored files, as `ls`, `fd` and `git ls-files` list them."""
ITEM = "\ud804"
"""An item that `xargs` read."""
BREAK = "\ud805"
"""Where an unquoted value falls apart into words."""

_MARK = re.compile("[\ud800-\ud804]+")
_UNPLACED = re.compile(f"[{UNKNOWN}{WORDS}{PIPE}{ITEM}]")
_HIDE = str.maketrans("{,}", "\ud806\ud807\ud808")
_UNHIDE = {hidden: plain for plain, hidden in _HIDE.items()}
_BRACE = re.compile("[{,}]")
_RANGE = re.compile(r"(-?[0-9]{1,9}|[A-Za-z])\.\.(-?[0-9]{1,9}|[A-Za-z])(\.\.-?[0-9]+)?")
_MAX_RANGE = 64
# `C:/a`, what bash leaves of an unquoted `C:\a`, a share, and `%USERPROFILE%`.
_WINDOWS = re.compile(r"[A-Za-z]:|\\|%\w+%|\.\.\\")


def is_known(text: str) -> bool:
    """Whether the text holds no mark."""
    return text.isascii() or not _MARK.search(text)


def is_placed(path: str) -> bool:
    """Whether the text tells which directory a path is in."""
    return path.isascii() or not _UNPLACED.search(path)


def is_windows_path(path: str) -> bool:
    """Whether Windows would take this for a place far from the working directory."""
    return _WINDOWS.match(path) is not None


def shown(text: str) -> str:
    """The text as rules see it, with `${...}` for each run of marks."""
    return text if text.isascii() else _MARK.sub("${...}", text)


def as_items(script: str) -> str:
    """Takes each unknown value in a script for one word, or every `"cd $dir && make"` would be an unknown program."""
    return script.replace(UNKNOWN, ITEM).replace(WORDS, ITEM)


def protect(text: str) -> str:
    """Keeps quoted text from brace expansion."""
    return text.translate(_HIDE)


def expand_braces(text: str, budget: Budget) -> list[str]:
    """`a{b,c}` as `ab` and `ac`."""
    done, pending = [], [text]
    while pending:
        text = pending.pop()
        budget.spend(1 + len(text) // 8)
        if group := _first_group(text):
            start, end, choices = group
            budget.spend(len(choices) * (1 + len(text) // 64))
            pending += [text[:start] + choice + text[end:] for choice in reversed(choices)]
        else:
            done.append(text.translate(_UNHIDE))
    return done


def _first_group(text: str) -> tuple[int, int, list[str]] | None:
    """The leftmost pair of braces that expands, and what it stands for."""
    open_groups: list[list[int]] = []
    first = None
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            open_groups.append([brace.start()])
        elif open_groups:
            open_groups[-1].append(brace.start())
            if brace[0] == "}":
                cuts = open_groups.pop()
                if len(cuts) > 2 or _RANGE.fullmatch(text, cuts[0] + 1, cuts[1]):
                    first = min(first or cuts, cuts)
                elif not open_groups and first is None and cuts != [0, 1]:
                    # bash reads past a `}` that closes no list: `{a},b}` is `a}` and `b`. A leading `{}` is plain.
                    open_groups.append(cuts[:1])
    if first is None:
        return None
    choices = [text[start + 1 : end] for start, end in pairwise(first)]
    return first[0], first[-1] + 1, choices if len(choices) > 1 else _range(choices[0])


def _range(text: str) -> list[str]:
    first, last = text.split("..")[:2]
    letters = first.isalpha() and last.isalpha()
    if not letters and (first.isalpha() or last.isalpha()):
        return [protect(f"{{{text}}}")]
    start, end = (ord(first), ord(last)) if letters else (int(first), int(last))
    if letters and first.islower() != last.islower():
        return [WORDS]
    step = 1 if end >= start else -1
    # One number is as harmless as the next, so the ends stand for a long range.
    codes = range(start, end + step, step) if abs(end - start) < _MAX_RANGE else (start, end)
    return [chr(code) if letters else str(code).zfill(len(first) * first.startswith("0")) for code in codes]
