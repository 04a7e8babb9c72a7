"""An index of the log in DuckDB, in memory, kept in step with its files."""

import os
import re
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from callgate.dashboard import search, tables
from callgate.logs import Block, LeftOut, LogFiles, Rewritten, skipped_lines
from callgate.logs.left_out import Skip
from callgate.trace.record import SavedPolicy

_NO_NETWORK_OR_DISK: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "temp_directory": "",
}
_THREADS = min(os.cpu_count() or 1, 4)  # Each has buffers of its own, so more would cost memory.
_KEPT_SEARCHES = 8
_REST_SECONDS_PER_FILE = 1e-4
_ACTION = re.compile(r"^action: (\w+)$", re.MULTILINE)


class Index:
    """The log under `root`, as the tables of `tables.py`. Call `refresh` to read it. Not for two threads at once."""

    def __init__(self, root: Path) -> None:
        self._db = duckdb.connect(config=_NO_NETWORK_OR_DISK | {"threads": _THREADS})
        self._db.execute("SET enable_progress_bar = false")
        self.steady_rows = lru_cache(maxsize=32)(self.rows)
        """`rows`, for a query that no filter changes. The answer is kept until the log grows."""
        self._rest_until = 0.0
        self._loads = time.time_ns()  # Differs from run to run, so an open page notices a restart.
        self._start_over(root)

    @property
    def root(self) -> Path:
        """The log's folder, or its one file."""
        return self.files.root

    @property
    def version(self) -> str:
        """Changes whenever a page may have."""
        return f"{self._loads}.{self.files.end}.{len(self.files.left_out)}"

    def refresh(self) -> None:
        """Read what is new. Start over if a file was removed or rewritten."""
        if time.monotonic() < self._rest_until:
            return
        try:
            self._catch_up()
        except Rewritten:
            self._start_over(self.root)
            self.refresh()
        # Looking over tens of thousands of files must not slow every click.
        self._rest_until = time.monotonic() + (len(self.files) - 100) * _REST_SECONDS_PER_FILE

    def rows(self, sql: str, parameters: Sequence[object] | dict[str, object] = ()) -> list[tuple[Any, ...]]:
        """Run a statement, and return all of its rows."""
        return self._db.execute(sql, parameters).fetchall()

    def stream(self, sql: str, parameters: Sequence[object]) -> Iterator[tuple[Any, ...]]:
        """The rows as they stand now, on a connection of their own, so another thread may read them later."""
        cursor = self._db.cursor().execute(sql, parameters)
        return chain.from_iterable(iter(lambda: cursor.fetchmany(10_000), []))

    def is_empty(self) -> bool:
        """Whether the log holds no call and no turn."""
        return not self.rows("SELECT 1 FROM records WHERE counted LIMIT 1")

    def policy(self, digest: object) -> SavedPolicy | None:
        """The policy version with this digest, if it is saved beside the log."""
        if not isinstance(digest, str):
            return None
        if digest not in self._policies and (saved := self.files.saved(SavedPolicy, digest)):
            self._policies[digest] = saved
        return self._policies.get(digest)

    def label_sizes(self) -> list[tuple[str, int]]:
        """Each label's name and its number of values, fewest first."""
        return self.steady_rows("SELECT key, count(DISTINCT value) FROM labels GROUP BY key ORDER BY 2, 1")

    def skipped(self) -> dict[str, int]:
        """How many lines were `unreadable`, of a `newer` format, or of an `unknown` kind."""
        counts = {"unreadable": sum(item.lines for item in self.files.left_out), "newer": 0, "unknown": 0}
        for (_, kind), lines in self._skipped.items():
            counts[kind] += lines
        return counts

    def left_out(self) -> list[LeftOut]:
        """What the figures leave out, file by file."""
        return self.files.left_out + [skipped_lines(path, kind, n) for (path, kind), n in self._skipped.items()]

    def files_with_gaps(self, rollout: str) -> list[str]:
        """The files in which a line that was left out is this rollout's, or may be."""
        gaps = self._gaps | {(item.path, item.rollout) for item in self.files.left_out if item.lines}
        paths = {path for path, key in gaps if key == rollout}
        if nameless := {path for path, key in gaps if key is None}:
            own = self.rows("SELECT address FROM records WHERE rollout = hash(?::VARCHAR)", [rollout])
            paths |= nameless & {self.files.path_at(address) for (address,) in own}
        return sorted(paths)

    def search(self, query: str) -> int:
        """Note in `hits` each call and turn that holds all the words, and return the number under which they stand."""
        if query not in self._searches:
            self._searches[query] = len(self._searches)
            search.note_hits(self._db, query, self._searches[query])
        return self._searches[query]

    def _start_over(self, root: Path) -> None:
        self.files = LogFiles(root)
        self._policies: dict[str, SavedPolicy] = {}
        self._skipped: Counter[tuple[str, Skip]] = Counter()
        self._gaps: set[tuple[str, str | None]] = set()
        """The file of each line that was left out, and its rollout if the line shows it."""
        self._loads += 1
        self._db.execute(tables.SCHEMA)
        self._forget_answers()

    def _forget_answers(self) -> None:
        self.steady_rows.cache_clear()
        self._searches: dict[str, int] = {}
        self._db.execute("CREATE OR REPLACE TABLE hits (search INTEGER, address BIGINT)")

    def _catch_up(self) -> None:
        if len(self._searches) > _KEPT_SEARCHES:
            self._forget_answers()
        since, blocks = self.files.end, self.files.new_blocks()
        if (first := next(blocks, None)) is None:
            return
        # It folds constants, and so would split and copy each block of the log while it plans.
        self._db.execute("SET disabled_optimizers = 'expression_rewriter'")
        try:
            self._load_all(chain([first], blocks))
        finally:
            self._db.execute("RESET disabled_optimizers")
        self._forget_answers()
        for step in tables.SETTLE:
            self._db.execute(step, {"since": since})
        self._note_skipped(since)
        self._note_rule_actions()

    def _load_all(self, blocks: Iterator[Block]) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            loading: deque[Future[None]] = deque()
            for block in blocks:
                loading.append(pool.submit(_load, self._db.cursor(), block))
                if len(loading) > _THREADS:
                    loading.popleft().result()
            for load in loading:
                load.result()

    def _note_skipped(self, since: int) -> None:
        sql = "SELECT address, kind FROM records WHERE address >= ? AND kind IN ('unreadable', 'newer', 'unknown')"
        for address, kind in self.stream(sql, [since]):
            path = self.files.path_at(address)
            self._skipped[path, kind] += 1
            # Once a file has a nameless gap, all of its rollouts are in doubt, and no more lines need be read.
            if kind != "unknown" and (path, None) not in self._gaps:
                self._gaps.add((path, self.files.rollout_at(address)))

    def _note_rule_actions(self) -> None:
        """A record names the shadow rules that matched. Only their saved text says what they would have done."""
        for (digest,) in self.rows("SELECT DISTINCT policy FROM versions ANTI JOIN rule_actions USING (policy)"):
            if policy := self.policy(digest):
                found = (_ACTION.search(rule.text) for rule in policy.rules.values())
                actions = [match[1] if match else "" for match in found]
                sql = "INSERT INTO rule_actions SELECT ?, unnest(?::VARCHAR[]), unnest(?::VARCHAR[])"
                self._db.execute(sql, [digest, list(policy.rules), actions])


def _load(cursor: duckdb.DuckDBPyConnection, block: Block) -> None:
    with cursor:
        cursor.execute(tables.LOAD, block._asdict())
