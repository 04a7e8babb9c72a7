"""A rollout's state in a store. A step reads and writes only the rows that changed, however long the rollout is."""

import threading
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, get_args

import msgspec
from msgspec.structs import fields, replace

from callgate.ids import new_id, text_digest
from callgate.model import StoreError
from callgate.rollout.encoding import encode
from callgate.rollout.state import TABLES, VERSION, OpenCall, State
from callgate.rollout.sums import Sum
from callgate.store import Rows, Store

T = TypeVar("T")

_HEAD = "head"
_MAX_SAVES, _MAX_CHANGES = 16, 64


class Row(msgspec.Struct, Generic[T], array_like=True):
    """One entry of one of the state's tables."""

    order: int
    key: str
    value: T


class Save(msgspec.Struct, array_like=True):
    stamp: str
    changed: list[tuple[str, str]]
    """By table and key."""


class Head(msgspec.Struct):
    state: State
    """With its tables empty."""
    rows_written: int
    saves: list[Save]
    """The latest few, so that a process that is a little behind reads only what it has missed."""


_ROW_TYPES: dict[str, Any] = {
    field.name: Row[get_args(field.type)[1]]  # type: ignore[misc]
    for field in fields(State)
    if field.name in TABLES
}
_NO_TABLES: dict[str, Any] = {table: {} for table in TABLES}


class _Table(dict[str, Any]):
    """A dict that notes which of its keys are set or removed."""

    def __init__(self, name: str, changed: dict[tuple[str, str], None]) -> None:
        self._name, self._changed = name, changed

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self._changed[self._name, key] = None

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str, *default: Any) -> Any:
        if key in self:
            self._changed[self._name, key] = None
        return super().pop(key, *default)


def space_of(gate: str, rollout_id: str) -> str:
    """One store serves many gates, whose rollouts may have the same ids."""
    return f"rollout {text_digest(ascii((gate, rollout_id)))}"


def decode(data: bytes, type: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=type)
    except msgspec.DecodeError as error:
        raise StoreError(f"A rollout in the store is damaged, or from a newer callgate: {error}.") from None


def read_head(store: Store, space: str) -> State | None:
    """A stored state less its tables, with no lock."""
    data = store.get(space, _HEAD)
    return None if data is None else decode(data, Head).state


class StoredState:
    """One rollout's space, and the state as this process last saw it."""

    def __init__(self, store: Store, space: str) -> None:
        self.store, self.space = store, space
        self.lock = threading.RLock()
        self.stamp: str | None = None
        """That of the save which this process last saw."""
        self._state: State | None = None
        self._changed: dict[tuple[str, str], None] = {}

    @contextmanager
    def open(self, initial: Callable[[State | None], State | None]) -> Iterator[State]:
        """The state, to change in place, in one transaction.

        `initial` is given the stored state, or None if there is none. It returns a state to take its place, or None.
        """
        with self.lock:
            try:
                with self.store.transaction(self.space) as rows:
                    saved = rows.get(_HEAD)
                    head = None if saved is None else decode(saved, Head)
                    if state := initial(head.state if head else None):
                        head = self._start(rows, state)
                    elif head:
                        self._catch_up(rows, head)
                    else:
                        raise LookupError("there is no such rollout")
                    assert self._state
                    before = encode(replace(head.state, **_NO_TABLES))
                    yield self._state
                    self._save(rows, head, self._state, before)
            except BaseException:
                self._state = self.stamp = None
                raise

    def _start(self, rows: Rows, state: State) -> Head:
        for key, _ in rows.items():
            rows.delete(key)
        self._changed = {}
        for name in TABLES:
            table = _Table(name, self._changed)
            for key, value in getattr(state, name).items():
                table[key] = value
            setattr(state, name, table)
        self._state, self.stamp = state, None
        # A restored state is saved even if no step follows, and one that is new only once it has changed.
        return Head(replace(state, version=0) if state.run.step else state, 0, [])

    def _catch_up(self, rows: Rows, head: Head) -> None:
        if head.state.version > VERSION:
            raise StoreError(f"This rollout has version {head.state.version}, from a newer callgate. Upgrade.")
        stamps = [save.stamp for save in head.saves]
        if self._state and self.stamp in stamps:
            tables = {name: getattr(self._state, name) for name in TABLES}
            missed = [change for save in head.saves[stamps.index(self.stamp) + 1 :] for change in save.changed]
            for name, key in missed:
                tables[name].pop(key, None)
            found = [(name, data) for name, key in dict.fromkeys(missed) if (data := rows.get(_row_key(name, key)))]
        else:
            tables = {name: _Table(name, self._changed) for name in TABLES}
            found = [(key.partition(" ")[0], data) for key, data in rows.items() if key != _HEAD]
        loaded = [(name, decode(data, _ROW_TYPES[name])) for name, data in found]
        for name, row in sorted(loaded, key=lambda pair: pair[1].order):
            tables[name][row.key] = row.value
        self._changed.clear()
        self._state, self.stamp = replace(head.state, **tables), stamps[-1]

    def _save(self, rows: Rows, head: Head, state: State, before: bytes) -> None:
        head.state = replace(state, **_NO_TABLES)
        if not self._changed and encode(head.state) == before:
            return
        for name, key in self._changed:
            table = getattr(state, name)
            if key in table:
                head.rows_written += 1
                value = table[key]
                is_waiting = name == "asks" and value.asked.answer is None
                rows.put(_row_key(name, key), encode(Row(head.rows_written, key, value)), is_waiting)
                if isinstance(value, OpenCall) and value.asked:
                    rows.needs_sync = True
            else:
                rows.delete(_row_key(name, key))
        if state.stop_reason:
            rows.needs_sync = True
        self.stamp = new_id()
        if len(self._changed) > _MAX_CHANGES:
            head.saves = [Save(self.stamp, [])]
        else:
            head.saves = [*head.saves[1 - _MAX_SAVES :], Save(self.stamp, list(self._changed))]
        self._changed.clear()
        rows.put(_HEAD, encode(head))


def _row_key(table: str, key: str) -> str:
    return f"{table} {key if len(key) <= 64 and key.isascii() else text_digest(key)}"


class StoredSums(MutableMapping[str, Sum]):
    """A gate's shared sums, each read and written as its own row."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def __getitem__(self, name: str) -> Sum:
        if (data := self._rows.get(name)) is None:
            raise KeyError(name)
        return decode(data, Sum)

    def __setitem__(self, name: str, value: Sum) -> None:
        self._rows.put(name, encode(value))

    def __delitem__(self, name: str) -> None:
        self._rows.delete(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._rows.items())

    def __len__(self) -> int:
        return len(self._rows.items())
