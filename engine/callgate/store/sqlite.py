"""The store as one private SQLite file, for the processes of one machine."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from callgate.model import StoreError
from callgate.store.store import FINISH_SETUP, TABLES, WAIT_SECONDS, Store, check_version

_stores: "WeakSet[SqliteStore]" = WeakSet()
# Closing any handle on a file drops all of this process's locks on it, so no thread connects while another creates.
_creating = threading.Lock()


class _Connection:
    def __init__(self, path: str) -> None:
        self.database = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self._journal = f"{os.path.realpath(path)}-wal"

    def begin(self) -> None:
        self.database.execute("BEGIN IMMEDIATE")

    def lock(self, space: bytes) -> None:
        """`begin` has locked the whole file."""

    def sync(self) -> None:
        # SQLite's own setting cannot change within a transaction. It holds no lock on this file for us to drop.
        try:
            with open(self._journal, "r+b") as journal:
                os.fsync(journal)
        except FileNotFoundError:
            return  # A restored backup may have no such journal, and then SQLite syncs each commit itself.
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from None

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        return self.database.execute(statement, values).fetchall()

    def run_many(self, statement: str, values: Sequence[Sequence[object]]) -> None:
        self.database.executemany(statement, values)


class SqliteStore(Store):
    """SQLite lets one writer in at a time, so one connection serves every thread."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.path = address
        self.in_use = threading.RLock()
        self._connection: _Connection | None = None
        with _creating:
            _stores.add(self)

    @contextmanager
    def connection(self) -> Iterator[_Connection]:
        with self.in_use:
            try:
                connection = self._connection = self._connection or _connect(self.address)
                try:
                    yield connection
                except BaseException:
                    connection.database.rollback()
                    raise
            except sqlite3.Error as error:
                self.close()
                raise StoreError(f"The store {self.address} cannot be used: {error}.") from None

    def close(self) -> None:
        with self.in_use:
            if self._connection:
                self._connection.database.close()
                self._connection = None


def _connect(address: str) -> _Connection:
    # SQLite takes an empty file for a new database. This mark tells one that was emptied, whose counts are lost.
    path, mark = Path(address), Path(f"{address}-made")
    try:
        with _creating:
            _create(path, mark)
        connection = _Connection(address)
        _set_up(connection)
        check_version(connection, address)
        if not mark.exists():
            mark.touch(mode=0o600)
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(f"The store {address} cannot be used: {error.strerror}.") from None
    return connection


def _create(path: Path, mark: Path) -> None:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.unlink(missing_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    was_made = mark.exists()
    if path.is_file() and path.stat().st_size == 0:
        if was_made:
            raise StoreError(f"The store {path} has been emptied, and its counts are lost. Delete it to start anew.")
        path.chmod(0o600)


def _set_up(connection: _Connection) -> None:
    # A killed process loses nothing. A power cut may lose the steps since the last `sync`, and leaves the file whole.
    connection.run("PRAGMA synchronous = NORMAL")
    if connection.run("SELECT 1 FROM sqlite_master WHERE name = 'callgate_format'"):
        return
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.run("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # This one statement does not wait for another process that is doing the same.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.begin()
    for table in TABLES:
        connection.run(f"CREATE TABLE IF NOT EXISTS {table} WITHOUT ROWID")
    for statement in (*FINISH_SETUP, "COMMIT"):
        connection.run(statement)


_held_over_fork: list[SqliteStore] = []


def _before_fork() -> None:
    """A child that inherits an open database believes that it holds the parent's locks."""
    with _creating:
        stores = sorted(_stores, key=id)
    for store in stores:
        store.in_use.acquire()
        _held_over_fork.append(store)
        store.close()
    _creating.acquire()


def _after_fork() -> None:
    _creating.release()
    while _held_over_fork:
        _held_over_fork.pop().in_use.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
