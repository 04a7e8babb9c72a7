"""Files that a command prints without naming them: those in a folder that it searches, or that a pattern picks.

`grep -r` is everyday work, and most projects hold a `.env`. So a file counts only if the search matches a line of it.
Only the kinds of file that may be secret are looked at. The `files` pack says which of those are.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from callgate.inspectors.contents import read_small
from callgate.inspectors.places import is_pattern, may_match
from callgate.inspectors.shell.globs import Globs
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.searches import Search
from callgate.inspectors.workspace import normalize

_MAY_BE_SECRET = re.compile(
    r"\.|id_|ssh_host_|(application_default_)?credentials|(auth|oauth_creds)\.json|hosts\.yml"
    r"|.*\.(env|pem|key|p8|ppk|tfstate)(\.local|[.0-9]*\.backup)?\Z",
    re.IGNORECASE,
)
_SECRET_FOLDER = re.compile(r"/\.(aws|gnupg|ssh)(/|\Z)|/\.(docker|kube)\Z|/\.envs/\.")
# Nobody keeps a secret of their own in these, and they would use up the bound below.
_INSTALLED = (".git", ".venv", "venv", "node_modules", "site-packages", "__pycache__")
_MAX_ENTRIES = 50_000
"""For one command line."""
_MAX_IGNORE_BYTES = 1 << 16


class _Listing(NamedTuple):
    names: list[str]
    suspects: list[os.DirEntry[str]]
    """Its folders, its links and its files that may be secret."""


class Disk:
    """This machine's files, as one command line finds them. Each folder is listed once."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._listings: dict[str, _Listing] = {}
        self._entries = 0
        self._trees: dict[tuple[Search, str, str], list[str]] = {}

    def found(self, search: Search, path: str, start: str) -> list[str]:
        """The files that may be secret, which a search that runs in `start` finds when it is given this path."""
        picked = self._expanded(path)
        files = self.matching(search, [file for file in picked if file != path and _may_be_secret(file)])
        # A line may search one tree for many patterns.
        key = replace(search, operands=(), matches=bool), path, start
        if search.depth and key not in self._trees:
            self._trees[key] = list(self._below(search, Globs(search.globs, start), picked))
        return files + [file for file in self._trees.get(key, ()) if self._matches(search, file)]

    def matching(self, search: Search, files: list[str]) -> list[str]:
        """Those of these files that the search takes when it is handed them, and of which it matches a line."""
        if files and search.filters_operands:
            globs = Globs(search.globs, "/")
            files = [file for file in files if globs.names(file, is_folder=False)]
        return [file for file in files if self._matches(search, file)]

    def _matches(self, search: Search, file: str) -> bool:
        """A file that is too large to read, or closed to this user, is taken to match."""
        data = read_small(file)
        self._budget.spend(1 + len(data or b"") // 16384)
        return os.path.isfile(file) if data is None else bool(data) and search.matches(data)

    def _expanded(self, path: str) -> list[str]:
        """What the shell makes of a path that may hold patterns."""
        if not is_pattern(path) or os.path.lexists(path):
            return [path]
        paths = [""]
        for part in path.split("/")[1:]:
            if is_pattern(part):
                names = ((above, name) for above in paths for name in self._listing(above or "/").names)
                paths = [f"{above}/{name}" for above, name in names if may_match(name, part)]
            else:
                paths = [f"{above}/{part}" for above in paths]
            self._budget.spend(len(paths) // 16)
        return paths

    def _below(self, search: Search, globs: Globs, tops: list[str]) -> Iterator[str]:
        """The nearest first, since only so many are looked at."""
        folders = [normalize(top) for top in tops if search.depth and os.path.isdir(top)]
        pending = deque((top, 1, _ignored_above(top) if search.skips_ignored else None) for top in folders)
        seen = set()
        while pending:
            folder, level, ignored = pending.popleft()
            if (real := os.path.realpath(folder) if search.follows_links else folder) in seen:
                continue
            seen.add(real)
            listing = self._listing(folder)
            self._budget.spend(1 + len(listing.suspects) * (8 + len(search.globs)) // 64)
            if search.skips_ignored and ".git" in listing.names:
                ignored = []
            if ignored is not None and ".gitignore" in listing.names:
                ignored = [_gitignore(folder), *ignored]
            for entry in listing.suspects:
                if entry.name in _INSTALLED or (entry.is_symlink() and not search.follows_links):
                    continue
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                if not _is_searched(search, globs, ignored or [], entry, is_folder):
                    continue
                if is_folder and level < search.depth:
                    pending.append((entry.path, level + 1, ignored))
                elif not is_folder and _may_be_secret(entry.path):
                    yield entry.path

    def _listing(self, folder: str) -> _Listing:
        if folder not in self._listings:
            entries: list[os.DirEntry[str]] = []
            if self._entries < _MAX_ENTRIES:
                with suppress(OSError, ValueError), os.scandir(folder) as every:
                    entries = list(islice(every, _MAX_ENTRIES))
            self._entries += len(entries)
            all_secret = _SECRET_FOLDER.search(folder)
            suspects = [
                entry
                for entry in entries
                if all_secret or entry.is_symlink() or entry.is_dir() or _MAY_BE_SECRET.match(entry.name)
            ]
            self._listings[folder] = _Listing([entry.name for entry in entries], suspects)
        return self._listings[folder]


def _may_be_secret(file: str) -> bool:
    paths = (file, os.path.realpath(file)) if os.path.islink(file) else (file,)
    return any(_MAY_BE_SECRET.match(name) or _SECRET_FOLDER.search(above) for above, name in map(os.path.split, paths))


def _is_searched(search: Search, globs: Globs, ignored: list[Globs], entry: os.DirEntry[str], is_folder: bool) -> bool:
    """The first of these that speaks of an entry decides, as in ripgrep: globs, `.gitignore`, types, a leading dot."""
    if (is_picked := globs.names(entry.path, is_folder)) is not None:
        return is_picked
    if globs.has_plain and not is_folder:
        return False
    answers = (lines.names(entry.path, is_folder) for lines in ignored)
    if is_ignored := next((answer for answer in answers if answer is not None), None):
        return False
    if search.types and not is_folder:
        return any(fnmatchcase(entry.name, pattern) for pattern in search.types)
    return is_ignored is False or not (search.skips_hidden and entry.name.startswith("."))


def _ignored_above(folder: str) -> list[Globs] | None:
    """Each `.gitignore` above a folder, the nearest first. None outside a repository, where none is heeded."""
    found = []
    for above in Path(folder).parents:
        found.append(str(above))
        if os.path.exists(above / ".git"):
            return [*map(_gitignore, found)]
    return None


def _gitignore(folder: str) -> Globs:
    return _globs_in((read_small(f"{folder}/.gitignore") or b"")[:_MAX_IGNORE_BYTES], folder)


@lru_cache(maxsize=64)
def _globs_in(text: bytes, folder: str) -> Globs:
    lines = text.decode("utf-8-sig", errors="replace").splitlines()
    return Globs((line.rstrip() for line in lines if line.strip() and not line.startswith("#")), folder)
