"""What a rollout remembers of its results, within bounds for each name."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from callgate import cel
from callgate.ids import text_digest
from callgate.policy.results import Key, Note
from callgate.rollout.encoding import encode

MAX_KEYS = 4096
MAX_BYTES = 4 * 2**20


class Remembered(msgspec.Struct, frozen=True):
    name: str
    key: Key | None
    value: Any
    size: int
    unknown: bool = False
    forgotten: bool = False
    """A later result gave no value. This one reads as absent, and can still get a call refused."""

    def read(self) -> Any:
        if self.unknown:
            raise cel.CelError(f"a value for `rollout.memory.{self.name}` was too large to keep, or not JSON")
        return self.value


class Usage(msgspec.Struct):
    keys: int = 0
    size: int = 0
    overflowed: bool = False
    """Some key was dropped for room, so a key that is absent may once have been there."""
    forgotten: int = 0
    """How many of the keys."""


Entries = dict[str, Remembered]


def apply(entries: Entries, usage: Usage, note: Note) -> None:
    """Remember a value in place of the earlier one, or forget that. The entries written longest ago make room."""
    place = _place(note.name, note.key)
    earlier = _drop(entries, usage, place)
    if not note.forget:
        entry = Remembered(note.name, note.key, note.value, len(encode([note.key, note.value])), note.unknown)
    elif earlier:
        entry = replace(earlier, forgotten=True)
    else:
        return
    entries[place] = entry
    _count(usage, entry, 1)
    while usage.keys > MAX_KEYS or usage.size > MAX_BYTES:
        _drop(entries, usage, next(place for place, entry in entries.items() if entry.name == note.name))
        usage.overflowed = True


def value_of(entries: Entries, name: str, with_forgotten: bool) -> Any:
    """A memory that has no key. It is null at first."""
    entry = entries.get(_place(name, None))
    return entry.read() if entry and (with_forgotten or not entry.forgotten) else None


def _drop(entries: Entries, usage: Usage, place: str) -> Remembered | None:
    if entry := entries.pop(place, None):
        _count(usage, entry, -1)
    return entry


def _count(usage: Usage, entry: Remembered, change: int) -> None:
    usage.keys += change
    usage.size += change * entry.size
    if entry.forgotten:
        usage.forgotten += change


def _place(name: str, key: object) -> str:
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    return name if key is None else f"{name} at {text_digest(ascii(key))}"


class ByKey(Mapping[Any, Any]):
    """A memory with a key, as expressions see it. After an overflow it cannot say that a key is absent."""

    def __init__(self, entries: Entries, usage: Usage, name: str, with_forgotten: bool) -> None:
        self._entries, self._usage, self._name, self._with_forgotten = entries, usage, name, with_forgotten

    def __getitem__(self, key: Any) -> Any:
        entry = self._entries.get(_place(self._name, key))
        if entry and self._shows(entry):
            return entry.read()
        self._require_whole()
        raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        self._require_whole()
        return (entry.key for entry in self._entries.values() if self._shows(entry))

    def __len__(self) -> int:
        self._require_whole()
        return self._usage.keys if self._with_forgotten else self._usage.keys - self._usage.forgotten

    def _shows(self, entry: Remembered) -> bool:
        return entry.name == self._name and entry.key is not None and (self._with_forgotten or not entry.forgotten)

    def _require_whole(self) -> None:
        if self._usage.overflowed:
            raise cel.CelError(f"`rollout.memory.{self._name}` is full, and has dropped its oldest keys")
