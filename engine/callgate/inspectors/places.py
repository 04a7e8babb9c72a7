"""Which folders are scratch and which are protected. Where entries overlap, the deepest one decides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple

from callgate.inspectors.values import listed_var
from callgate.inspectors.workspace import Workspace, join, normalize

FRESH = "tmp.\ud803"
"""The name of what `mktemp` makes. It holds a mark, which no input may hold."""

_Kind = Literal["protected", "plain", "scratch"]
_VARIABLE = re.compile(r"\$(\w+)")
_GLOB = re.compile(r"[*?\[]")
_MAX_PATTERN = 32


class _Entry(NamedTuple):
    names: list[str]
    kind: _Kind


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
        return self._kind(path) == "scratch"

    def is_protected(self, path: str, *, whole_tree: bool = False) -> bool:
        """Whether a normalized path is in a protected place or, with `whole_tree`, holds one."""
        if not self._protected and not self._policy_files:
            return False
        names = _names(path)
        below = (entry for entry in self._entries if len(entry.names) >= len(names) and _agree(names, entry))
        holds = whole_tree and any(entry.kind == "protected" for entry in below)
        return holds or self._kind(path) == "protected"

    def names_protected(self, name: str) -> bool:
        """Whether a protected entry ends in this name: all there is to go by when its folder is not known."""
        return any(entry.rpartition("/")[2] == name for entry in (*self._protected, *self._policy_files))

    def _kind(self, path: str) -> _Kind:
        names = _names(path)
        holding = (entry for entry in self._entries if len(entry.names) <= len(names) and _agree(names, entry))
        return next((entry.kind for entry in holding), "plain")

    @cached_property
    def _entries(self) -> list[_Entry]:
        """The deepest first, and among equals the strictest."""
        roots = [*self.workspace.roots, *self.workspace.real_roots]
        # SQLite keeps part of a store in files beside it.
        files = [name for file in self._policy_files for name in (file, f"{file}-*")]
        entries = [_Entry(_names(path), "protected") for path in self._spellings((*self._protected, *files))]
        entries += [_Entry(_names(path), "plain") for path in (*roots, *self._spellings(("~",)))]
        fresh = f"{self.temporary[0]}/{FRESH}"
        for path in (*self.temporary, *self._spellings((fresh, *self._scratch))):
            entry = _Entry(_names(path), "scratch")
            # What lies beside a workspace is other people's work, such as the next rollout's.
            if not any(len(root) >= len(entry.names) and _agree(root, entry) for root in map(_names, roots)):
                entries.append(entry)
        return sorted(entries, key=lambda entry: -len(entry.names))

    def _spellings(self, entries: Sequence[str]) -> Iterator[str]:
        """Each entry from each workspace, as named and with its links followed, unless its `$VARIABLE` is not set."""
        for entry in entries:
            if (variable := _VARIABLE.match(entry)) and not os.environ.get(variable[1]):
                continue
            expanded = os.path.expandvars(entry) if variable else os.path.expanduser(entry)
            for path in dict.fromkeys(normalize(join(root, expanded)) for root in self.workspace.roots):
                yield from dict.fromkeys((path, self.workspace.follow(path)))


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


def _names(path: str) -> list[str]:
    return path.split("/")[1:] if path != "/" else []


def _agree(names: list[str], entry: _Entry) -> bool:
    """Whether a path and an entry name the same folders, as far as both go."""
    for name, wanted in zip(names, entry.names, strict=False):
        if name == wanted or ("*" in wanted and fnmatchcase(name, wanted)):
            continue
        # Doubt counts towards protection: a pattern that could match, or a disk that ignores letter case.
        if entry.kind != "protected" or len(name) > len(wanted) + _MAX_PATTERN:
            return False
        if not may_match(wanted.lower(), name.lower()):
            return False
    return True
