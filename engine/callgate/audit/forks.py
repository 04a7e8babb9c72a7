"""Sessions that repeat another's turns, as a fork repeats its parent's. Each turn counts once, where it first ran."""

import filecmp
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Lineage(NamedTuple):
    """What the start of a session says of where it came from."""

    names: set[Hashable]
    """Its own id, its ancestors' ids and the like. Sessions that share a name may share turns."""
    began: str
    """When it went its own way, in ISO 8601."""


def families(lineages: dict[str, Lineage]) -> list[list[str]]:
    """These files, grouped by the names that link them. In each group a parent comes before its forks."""
    files_named: dict[Hashable, list[str]] = {}
    for file, lineage in lineages.items():
        for name in lineage.names:
            files_named.setdefault(name, []).append(file)

    groups, placed = [], set()
    for first in lineages:
        family, waiting = [], [first]
        while waiting:
            if (file := waiting.pop()) not in placed:
                placed.add(file)
                family.append(file)
                waiting += (other for name in lineages[file].names for other in files_named.pop(name, ()))
        if family:
            groups.append(sorted(family, key=lambda file: (lineages[file].began, _last_written(file))))
    return groups


def _last_written(file: str) -> float:
    """Where copies bear no mark, this is the best sign of which file is the parent."""
    with suppress(OSError):
        return os.path.getmtime(file)
    return 0


class EarlierTurns:
    """The turns of a family's sessions so far. It keeps a hash for each, so a session with no relatives gets none."""

    def __init__(self) -> None:
        self._first_sessions: dict[int, str] = {}
        self._session = ""
        self._is_same: Callable[[str], bool] = self._session.__eq__

    def begin(self, session: str) -> None:
        """Go on to the session in this file. One that is there twice, byte for byte, is no fork and counts twice."""
        self._session = session
        self._is_same = cache(lambda other: other == session or filecmp.cmp(other, session, shallow=False))

    def is_copy(self, *marks: Hashable) -> bool:
        """Note a turn, and say whether another session had a turn with any of these marks."""
        sessions = {self._first_sessions.setdefault(hash(mark), self._session) for mark in marks}
        return not all(map(self._is_same, sessions))
