"""The store in PostgreSQL, for many machines."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from callgate.model import StoreError
from callgate.store.store import FINISH_SETUP, TABLES, WAIT_SECONDS, Store, check_version

_MAX_CONNECTIONS = 8
_DEFAULTS: dict[str, Any] = {"connect_timeout": 10, "tcp_user_timeout": 2000 * WAIT_SECONDS, "keepalives_idle": 10}
# The second limit frees the locks of a machine that froze in mid-step.
_BEGIN = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS}s'"
)


class _Connection:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.database = psycopg.connect(**settings, autocommit=True)

    def begin(self) -> None:
        self.database.execute(_BEGIN, prepare=False)

    def lock(self, space: bytes) -> None:
        number = int.from_bytes(blake2b(space, digest_size=8).digest(), signed=True)
        self.run("SELECT pg_advisory_xact_lock(?::bigint)", [number])

    def sync(self) -> None:
        """The server does this at each commit."""

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        cursor = self.database.execute(statement.replace("?", "%s").encode(), values, binary=True)
        return cursor.fetchall() if cursor.description else []

    def run_many(self, statement: str, values: Sequence[Sequence[object]]) -> None:
        self.database.cursor().executemany(statement.replace("?", "%s").encode(), values)

    def is_alive(self) -> bool:
        try:
            self.database.execute("")
        except psycopg.Error:
            return False
        return True


class PostgresStore(Store):
    """It keeps a few connections itself: a pool's own threads do not survive a fork, and hide why a server is down."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        try:
            self._settings = _DEFAULTS | conninfo_to_dict(address)
        except psycopg.Error:
            # Its own words may quote the password.
            raise StoreError("The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST/NAME.") from None
        self._where = f"postgresql://{self._settings.get('host', '')}/{self._settings.get('dbname', '')}"
        self._start_pool()

    def _start_pool(self) -> None:
        self._process = os.getpid()
        self._idle: list[_Connection] = []
        self._room = threading.Semaphore(_MAX_CONNECTIONS)

    @contextmanager
    def connection(self) -> Iterator[_Connection]:
        if self._process != os.getpid():
            self._start_pool()
        with self._room:
            try:
                connection = self._reuse() or self._connect()
                try:
                    yield connection
                except psycopg.Error:
                    connection.database.close()
                    raise
                finally:
                    if not connection.database.closed:
                        connection.database.rollback()
                        self._idle.append(connection)
            except psycopg.Error as error:
                raise StoreError(f"The store {self._where} cannot be used: {_cause(error)}.") from None

    def close(self) -> None:
        while connection := self._reuse():
            connection.database.close()

    def _reuse(self) -> _Connection | None:
        """An idle connection that has outlived any restart of the server."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if connection.is_alive():
                return connection
            connection.database.close()

    def _connect(self) -> _Connection:
        connection = _Connection(self._settings)
        if connection.run("SELECT to_regclass('callgate_format') IS NULL") == [(True,)]:
            connection.begin()
            connection.lock(b"")
            for statement in (*(f"CREATE TABLE IF NOT EXISTS {table}" for table in TABLES), *FINISH_SETUP, "COMMIT"):
                connection.run(statement)
        check_version(connection, self._where)
        return connection


def _cause(error: psycopg.Error) -> str:
    """The first line only: the details may quote a row."""
    return str(error).partition("\n")[0].rstrip(".")
