"""Reading a decision log rollout by rollout, in memory that does not grow with the log."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import groupby, starmap
from operator import attrgetter

import msgspec

from callgate.logs.files import LogFiles, Piece, Saved
from callgate.logs.left_out import LeftOut, Skip, skipped_lines
from callgate.trace.record import VERSION, Answered, Decided, Result, Turn

AnyRecord = Decided | Answered | Turn | Result
Progress = Callable[[str, int, int], None]
"""Called now and then with the stage (`reading` or `replaying`), the bytes done, and the bytes in all."""

_KINDS = ("decision", "answer", "turn", "result")
_PIECE_BYTES = 1 << 19


class LogError(ValueError):
    """A folder cannot be read as a decision log."""


class _Head(msgspec.Struct, gc=False):
    v: int
    kind: str = ""
    rollout: str = ""
    step: int = 0


class _Row(msgspec.Struct, gc=False):
    rollout: str
    step: int
    address: int
    """That of the line's piece, which is enough to name its file."""
    line: bytes


_decode_head = msgspec.json.Decoder(_Head).decode
_decode = msgspec.json.Decoder(AnyRecord).decode


class LogReader:
    """The log in and under `folder`, or in one file. Raises `LogError` if there is none."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._files = LogFiles(folder)
        self._skipped: Counter[tuple[str, Skip]] = Counter()
        if not self._files.look():
            if not self.left_out and not self._files.root.exists():
                raise LogError(f"{folder} does not exist. Give the folder that the gate was given as `log`.")
            raise self._error(f"{folder} holds no decision log: it has no *.jsonl file.")

    @property
    def left_out(self) -> list[LeftOut]:
        """What the last reading left out."""
        lines = [skipped_lines(path, kind, count) for (path, kind), count in self._skipped.items()]
        return self._files.left_out + lines

    def saved(self, kind: type[Saved], digest: str) -> Saved | None:
        """The policy version or tool list with this digest, or None if it is missing or damaged."""
        return self._files.saved(kind, digest)

    def rollouts(self, progress: Progress | None = None) -> Iterator[Iterator[list[AnyRecord]]]:
        """Each rollout as its steps, in order. A step is the records that share one `step`.

        `progress` is told how far the work is. Raises `LogError` for a log of a later version, or one in which
        something was left out and no record remains.
        """
        report = progress or (lambda stage, done, total: None)
        # Rollouts interleave, move between processes and have no last record. SQLite sorts them in a temporary file.
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE records (rollout TEXT, step INTEGER, address INTEGER, line BLOB)")
            self._load(database, report)
            if self.left_out and not database.total_changes:
                raise self._error(f"{self._files.root} holds no record of a decision log.")
            ordered = database.execute("SELECT * FROM records ORDER BY rollout, step, rowid")
            for _, rows in groupby(_reporting(ordered, report, self._files.end), attrgetter("rollout")):
                yield self._steps(rows)

    def _load(self, database: sqlite3.Connection, report: Progress) -> None:
        files = self._files = LogFiles(self._files.root)
        self._skipped.clear()
        total = _size_of(files.look())
        for piece in files.new_pieces(_PIECE_BYTES):
            database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", self._rows(piece))
            report("reading", files.end, max(total, files.end))

    def _rows(self, piece: Piece) -> Iterator[tuple[str, int, int, bytes]]:
        for line in piece.data.split(b"\n"):
            try:
                head = _decode_head(line)
            except (ValueError, RecursionError):
                if line.strip():
                    self._skipped[piece.path, "unreadable"] += 1
                continue
            if head.v > VERSION:
                raise LogError(
                    f"{piece.path} has version {head.v}, and this release reads {VERSION}. Upgrade callgate."
                )
            if head.kind not in _KINDS:
                self._skipped[piece.path, "unknown"] += 1
            elif 0 < head.step < 1 << 63:
                yield head.rollout, head.step, piece.address, line.rstrip()
            else:
                self._skipped[piece.path, "unreadable"] += 1

    def _steps(self, rows: Iterator[_Row]) -> Iterator[list[AnyRecord]]:
        for _, step in groupby(rows, attrgetter("step")):
            records: dict[bytes, AnyRecord] = {}  # By line, so that a file that was copied in twice counts once.
            for row in step:
                try:
                    records[row.line] = _decode(row.line)
                except (ValueError, RecursionError):
                    self._skipped[self._files.path_at(row.address), "unreadable"] += 1
            if records:
                yield list(records.values())

    def _error(self, message: str) -> LogError:
        return LogError(" ".join([message, *map(str, self.left_out[:3])]))


def _size_of(paths: list[str]) -> int:
    size = 0
    for path in paths:
        with suppress(OSError):
            size += os.path.getsize(path)
    return size


def _reporting(rows: sqlite3.Cursor, report: Progress, total: int) -> Iterator[_Row]:
    done = 0
    while batch := list(starmap(_Row, rows.fetchmany(256))):
        yield from batch
        done += sum(len(row.line) for row in batch)
        report("replaying", done, total)
