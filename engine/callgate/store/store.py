"""What a store does, in SQL that both databases read. Each of them adds only its connections and its lock."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

from callgate.model import StoreError

VERSION = 1
KEEP_SECONDS = 30 * 24 * 3600
WAIT_SECONDS = 30
"""How long a transaction waits for its lock."""

_NEVER = 1e18
_SWEEP_SECONDS, _SWEEP_SPACES = 60, 100
_TOUCH_SECONDS = 3600

TABLES = (
    "callgate_rows (space BYTEA, key BYTEA, value BYTEA NOT NULL, listed INTEGER NOT NULL, PRIMARY KEY (space, key))",
    "callgate_spaces (space BYTEA PRIMARY KEY, used DOUBLE PRECISION NOT NULL)",
    "callgate_format (version INTEGER PRIMARY KEY)",
)
FINISH_SETUP = (
    "CREATE INDEX IF NOT EXISTS callgate_listed ON callgate_rows (listed) WHERE listed = 1",
    "CREATE INDEX IF NOT EXISTS callgate_used ON callgate_spaces (used)",
    f"INSERT INTO callgate_format VALUES ({VERSION}) ON CONFLICT DO NOTHING",
)


class Connection(Protocol):
    """Statements mark their values with `?`."""

    def begin(self) -> None: ...
    def lock(self, space: bytes) -> None: ...
    def sync(self) -> None: ...
    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]: ...
    def run_many(self, statement: str, values: Sequence[Sequence[object]]) -> None: ...


class Listed(NamedTuple):
    space: str
    value: bytes


class Rows:
    """The rows of one space, while a transaction holds it."""

    def __init__(self, connection: Connection, space: bytes, lasting: bool) -> None:
        self._connection, self._space, self._lasting = connection, space, lasting
        self._written: dict[str, tuple[bytes, bool] | None] = {}
        self.needs_sync = False
        """Set this if the transaction must outlast a power cut, which costs a wait for the disk."""

    def get(self, key: str) -> bytes | None:
        if key not in self._written:
            return _get(self._connection, self._space, key)
        row = self._written[key]
        return row[0] if row else None

    def items(self) -> list[tuple[str, bytes]]:
        self.flush()
        found = self._connection.run("SELECT key, value FROM callgate_rows WHERE space = ?", [self._space])
        return [(key.decode(errors="surrogatepass"), value) for key, value in found]

    def put(self, key: str, value: bytes, listed: bool = False) -> None:
        """Set a row, under a key of at most 1,000 bytes. `Store.listed` finds a `listed` one."""
        self._written[key] = value, listed

    def delete(self, key: str) -> None:
        self._written[key] = None

    def flush(self) -> None:
        """Send what was written to the database, in one batch. The transaction does this at its end."""
        if not self._written:
            return
        space, written, self._written = self._space, self._written, {}
        self._connection.run_many(
            "INSERT INTO callgate_rows VALUES (?, ?, ?, ?) "
            "ON CONFLICT (space, key) DO UPDATE SET value = excluded.value, listed = excluded.listed",
            [(space, _bytes(key), row[0], int(row[1])) for key, row in written.items() if row],
        )
        if deleted := [(space, _bytes(key)) for key, row in written.items() if row is None]:
            self._connection.run_many("DELETE FROM callgate_rows WHERE space = ? AND key = ?", deleted)
        self._connection.run(
            "INSERT INTO callgate_spaces VALUES (?, ?) ON CONFLICT (space) DO UPDATE SET used = excluded.used "
            f"WHERE callgate_spaces.used < excluded.used - {_TOUCH_SECONDS}",
            [space, _NEVER if self._lasting else time.time()],
        )


class _Open(threading.local):
    """This thread's transaction."""

    connection: Connection | None = None
    spaces: dict[str, Rows]


class Store(ABC):
    """Threads and processes may share it. Every method blocks, and raises `StoreError` if the database fails."""

    path: str | None = None
    """The file, if it is one."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._open = _Open()
        self._next_sweep = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.address,)

    @abstractmethod
    def connection(self) -> AbstractContextManager[Connection]:
        """A connection for this thread alone. An exception rolls its transaction back."""

    @abstractmethod
    def close(self) -> None:
        """Close the idle connections. The next use opens another."""

    @contextmanager
    def transaction(self, space: str, lasting: bool = False) -> Iterator[Rows]:
        """Lock a space, and write all that is done to its rows or none of it.

        A transaction inside another joins it, so always lock spaces in the same order. A space that nobody has
        written to for 30 days is deleted, unless it is `lasting`.
        """
        if self._open.connection:
            yield self._locked(self._open.connection, space, lasting)
            return
        self._sweep()
        with self.connection() as connection:
            connection.begin()
            self._open.connection, self._open.spaces = connection, {}
            try:
                yield self._locked(connection, space, lasting)
                for rows in self._open.spaces.values():
                    rows.flush()
                connection.run("COMMIT")
                if any(rows.needs_sync for rows in self._open.spaces.values()):
                    connection.sync()
            finally:
                self._open.connection = None

    def get(self, space: str, key: str) -> bytes | None:
        """One row, with no lock."""
        if rows := self._open.connection and self._open.spaces.get(space):
            return rows.get(key)
        with self._reading() as connection:
            return _get(connection, _space_key(space), key)

    def listed(self) -> list[Listed]:
        """The rows of every space that were put as `listed`."""
        self._sweep()
        with self._reading() as connection:
            found = connection.run("SELECT space, value FROM callgate_rows WHERE listed = 1")
        return [Listed(space.decode(errors="surrogatepass"), value) for space, value in found]

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        if self._open.connection:
            yield self._open.connection
        else:
            with self.connection() as connection:
                yield connection

    def _locked(self, connection: Connection, space: str, lasting: bool) -> Rows:
        if space not in self._open.spaces:
            connection.lock(key := _space_key(space))
            self._open.spaces[space] = Rows(connection, key, lasting)
        return self._open.spaces[space]

    def _sweep(self) -> None:
        """Delete some of the spaces that have expired, now and then."""
        now = time.time()
        if now < self._next_sweep or self._open.connection:
            return
        cutoff = now - KEEP_SECONDS - _TOUCH_SECONDS
        with self.connection() as connection:
            idle = connection.run(f"SELECT space FROM callgate_spaces WHERE used < ? LIMIT {_SWEEP_SPACES}", [cutoff])
            for (space,) in idle:
                connection.begin()
                connection.lock(space)
                # It may have been used since it was listed.
                if connection.run("SELECT 1 FROM callgate_spaces WHERE space = ? AND used < ?", [space, cutoff]):
                    connection.run("DELETE FROM callgate_rows WHERE space = ?", [space])
                    connection.run("DELETE FROM callgate_spaces WHERE space = ?", [space])
                connection.run("COMMIT")
        self._next_sweep = now if len(idle) == _SWEEP_SPACES else now + _SWEEP_SECONDS


def check_version(connection: Connection, where: str) -> None:
    [(version,)] = connection.run("SELECT max(version) FROM callgate_format")
    if version != VERSION:
        raise StoreError(f"The store {where} has version {version}, from a newer callgate. Upgrade.")


def _get(connection: Connection, space: bytes, key: str) -> bytes | None:
    found = connection.run("SELECT value FROM callgate_rows WHERE space = ? AND key = ?", [space, _bytes(key)])
    return found[0][0] if found else None


def _bytes(text: str) -> bytes:
    """Names come from models and clients, and PostgreSQL's text holds neither a NUL nor half a character."""
    return text.encode(errors="surrogatepass")


def _space_key(space: str) -> bytes:
    """PostgreSQL indexes only short keys."""
    name = _bytes(space)
    return name if len(name) <= 512 else sha256(name).hexdigest().encode()
