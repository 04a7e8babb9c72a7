"""Which folders are scratch and which are protected. Where entries overlap, the deepest one decides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from callgate.inspectors.values import listed_var
from callgate.inspectors.workspace import Workspace, join, normalize

FRESH = "tmp.\ud803"
"""The name of what `mktemp` makes. It holds a mark, which no input may hold."""

Names = list[str]
"""An absolute path, name by name."""

_VARIABLE = re.compile(r"\$(\w+)")
_GLOB = re.compile(r"[*?\[]")
_MAX_PATTERN = 32


class Places:
    """The workspace, and the places in and around it that the vars name. Lives for one call, as `Workspace` does."""

    def __init__(self, vars: Mapping[str, Any]) -> None:
        self.workspace = Workspace(vars)
        self._scratch = listed_var(vars, "scratch_folders") or ()
        self._protected = listed_var(vars, "protected_paths") or ()
        self._policy_files = listed_var(vars, "policy_files") or ()

    @cached_property
    def temporary(self) -> list[str]:
        """The temporary folders, as named and with their links followed. `mktemp` uses the first."""
        return [*self._spellings(("$TMPDIR", "/tmp"))]

    def is_scratch(self, path: str) -> bool:
        """Whether a normalized path is in a scratch folder."""
        names = _names(path)
        others = max(_depth_in(self._workspaces_and_home, names), _depth_in(self._protected_entries, names, doubt=True))
        return _depth_in(self._scratch_entries, names) > others

    def is_protected(self, path: str, *, whole_tree: bool = False) -> bool:
        """Whether a normalized path is in a protected place or, with `whole_tree`, holds one."""
        names = _names(path)
        deeper = (entry for entry in self._protected_entries if len(entry) >= len(names))
        if whole_tree and any(_agree(names, entry, doubt=True) for entry in deeper):
            return True
        depth = _depth_in(self._protected_entries, names, doubt=True)
        return depth >= 0 and depth >= _depth_in(self._workspaces_and_home + self._scratch_entries, names)

    def names_protected(self, name: str) -> bool:
        """Whether a protected entry ends in this name: all there is to go by when its folder is not known."""
        return any(entry.rpartition("/")[2] == name for entry in (*self._protected, *self._policy_files))

    @cached_property
    def _protected_entries(self) -> list[Names]:
        # SQLite keeps part of a store in files beside it.
        files = [name for file in self._policy_files for name in (file, f"{file}-*")]
        return [_names(path) for path in self._spellings((*self._protected, *files))]

    @cached_property
    def _scratch_entries(self) -> list[Names]:
        """Less those that hold a workspace: what lies beside one is other people's work, such as the next rollout's."""
        fresh = f"{self.temporary[0]}/{FRESH}"
        entries = map(_names, (*self.temporary, *self._spellings((fresh, *self._scratch))))
        return [entry for entry in entries if all(_depth_in([entry], root) < 0 for root in self._workspaces)]

    @cached_property
    def _workspaces(self) -> list[Names]:
        return [_names(root) for root in {*self.workspace.roots, *self.workspace.real_roots}]

    @cached_property
    def _workspaces_and_home(self) -> list[Names]:
        """These are neither scratch nor protected, even within a folder that is."""
        return self._workspaces + [_names(path) for path in self._spellings(("~",))]

    def _spellings(self, entries: Sequence[str]) -> Iterator[str]:
        """Each entry from each workspace, as named and with its links followed, unless its `$VARIABLE` is not set."""
        for entry in entries:
            if (variable := _VARIABLE.match(entry)) and not os.environ.get(variable[1]):
                continue
            expanded = os.path.expandvars(entry) if variable else os.path.expanduser(entry)
            for root in self.workspace.roots[:1] if expanded.startswith("/") else self.workspace.roots:
                yield (path := normalize(join(root, expanded)))
                if (followed := self.workspace.follow(path)) != path:
                    yield followed


def is_pattern(name: str) -> bool:
    """Whether the shell expands this word to the names of files."""
    return _GLOB.search(name) is not None


def may_match(name: str, pattern: str) -> bool:
    """Whether the shell may expand this word to this file name."""
    # A longer pattern could be slow to match, and is assumed to.
    return name == pattern or (
        is_pattern(pattern)
        and (pattern.startswith(".") or not name.startswith("."))
        and (len(pattern) > _MAX_PATTERN or fnmatchcase(name, pattern.replace("[^", "[!")))
    )


def _names(path: str) -> Names:
    return path.split("/")[1:] if path != "/" else []


def _depth_in(entries: list[Names], path: Names, *, doubt: bool = False) -> int:
    """The length of the longest entry that the path is in, or -1 if it is in none."""
    return max((len(entry) for entry in entries if len(entry) <= len(path) and _agree(path, entry, doubt)), default=-1)


def _agree(path: Names, entry: Names, doubt: bool) -> bool:
    """Whether they name the same folders, as far as both go.

    With `doubt`, so does a path that is a pattern which could match, or that differs only in letter case.
    """
    for name, wanted in zip(path, entry, strict=False):
        if name == wanted or ("*" in wanted and fnmatchcase(name, wanted)):
            continue
        if not doubt or len(name) > len(wanted) + _MAX_PATTERN or not may_match(wanted.lower(), name.lower()):
            return False
    return True
