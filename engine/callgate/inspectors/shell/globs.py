"""The globs of a `.gitignore`, which those of `rg --glob` follow too."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

_MAX_LENGTH = 1000


class _Glob(NamedTuple):
    names: list[str]
    negated: bool
    folders_only: bool


class Globs:
    """Globs that start in one folder. One with no slash before its end applies at any depth."""

    def __init__(self, lines: Iterable[str], folder: str) -> None:
        self._start = f"{folder.rstrip('/')}/"
        self._globs = [_read(line[:_MAX_LENGTH]) for line in lines]
        self._last_names = re.compile("|".join(translate(glob.names[-1]) for glob in self._globs))
        self.has_plain = not all(glob.negated for glob in self._globs)
        """Whether one has no `!` before it."""

    def names(self, path: str, is_folder: bool) -> bool | None:
        """True if the last glob that fits this absolute path is plain, False if it has a `!`, and None if none fits."""
        names = path.removeprefix(self._start).split("/")
        if self._last_names.match(names[-1]):
            for glob in reversed(self._globs):
                if (is_folder or not glob.folders_only) and _fits(names, glob.names):
                    return not glob.negated
        return None


def _read(line: str) -> _Glob:
    text = line.removeprefix("!").rstrip("/")
    names = text.removeprefix("/").split("/") if "/" in text else ["**", text]
    return _Glob([*names, "*"] if names[-1] == "**" else names, line.startswith("!"), line.endswith("/"))


def _fits(names: list[str], glob: list[str]) -> bool:
    if not fnmatchcase(names[-1], glob[-1]):
        return False
    used = {0}  # How many of the names the glob's parts so far may have used up.
    for part in glob:
        if part == "**":
            used = set(range(min(used, default=len(names)), len(names)))
        else:
            used = {count + 1 for count in used if count < len(names) and fnmatchcase(names[count], part)}
    return len(names) in used
