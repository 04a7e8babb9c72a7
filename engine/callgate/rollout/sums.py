"""The sums behind a policy's counters: exact, by key, and over a window that slides."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import MutableMapping
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from callgate import cel
from callgate.ids import text_digest
from callgate.model import Action
from callgate.policy.rules import Counter
from callgate.rollout.bounded import keep_latest

MAX_KEYS = 10_000
MAX_SHARED_KEYS = 100_000
_MAX_HOLDERS = 65_536
_MAX_ENTRIES = 256
_SLOTS = 100
"""Past that many entries, amounts are joined. One may then expire late, by up to a hundredth of its window."""

Exact = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(/[1-9]\d*)?$")]
"""A whole number, or a fraction's text. So asking for 1e300 and being denied does not wipe out what was spent."""


class Entry(Struct, frozen=True, array_like=True):
    amount: Exact
    time: float = 0


class Sum(Struct, frozen=True, omit_defaults=True):
    """Its entries are in order of time. What was added with no window has the time 0."""

    entries: tuple[Entry, ...]
    window: float | None = None


class Addition(Struct, frozen=True, omit_defaults=True):
    """What one call adds to one sum."""

    name: str
    entry: Entry
    window: float | None = None
    shared: bool = False


Sums = MutableMapping[str, Sum]
_EMPTY = Sum(())


class Holders:
    """The latest decisions whose amounts are in the shared sums of a gate that has no store.

    A snapshot may come from another process, or be restored twice. Its calls must not give back what others added.
    """

    def __init__(self) -> None:
        # Apart, so that a flood of executes pushes out no ask that waits.
        self._ids: dict[Action, OrderedDict[str, None]] = {"ask": OrderedDict(), "execute": OrderedDict()}

    def has(self, id: str, action: Action) -> bool:
        return id in self._ids[action]

    def note(self, id: str, action: Action, change: int) -> None:
        if change > 0:
            keep_latest(self._ids[action], id, None, _MAX_HOLDERS)
        else:
            self._ids[action].pop(id, None)


def sum_name(counter: Counter, key: str | None) -> str:
    return counter.sum_name if key is None else f"{counter.sum_name} by {text_digest(key)}"


def addition(counter: Counter, key: str | None, number: int | float, now: float) -> Addition:
    # Through its text, so that 0.1 and 0.2 make the 0.3 that the model wrote.
    amount = number if isinstance(number, int) else _exact(Fraction(Decimal(repr(number))))
    entry = Entry(amount, now if counter.window else 0)
    return Addition(sum_name(counter, key), entry, counter.window, counter.shared)


def started(added: Addition, now: float | None) -> Addition:
    return replace(added, entry=Entry(added.entry.amount, now)) if added.window and now is not None else added


def has_left(added: Addition, now: float | None) -> bool:
    """Whether it has left its window."""
    return added.window is not None and now is not None and added.entry.time <= now - added.window


def total(sums: Sums, name: str, window: float | None, now: float) -> int | float:
    found = sums.get(name, _EMPTY)
    exact = _sum(_live(found, window, now))
    return exact if isinstance(exact, int) else float(exact)


def make_room(sums: Sums, name: str, limit: int, now: float) -> None:
    """Drop the sums whose window has passed. A live one is never dropped, so this fails if all are live."""
    if len(sums) < limit or name in sums:
        return
    for dead in [name for name, found in sums.items() if _has_passed(found, now)]:
        del sums[dead]
    if len(sums) >= limit:
        raise cel.CelError(f"the counters already hold {limit:,} keys, and have no room for this one")


def add(sums: Sums, added: Addition) -> None:
    """Another version of the policy may keep this sum with a window, or without one. Its entries stay."""
    window, now = added.window, added.entry.time
    entries = [*sums.get(added.name, _EMPTY).entries, added.entry]
    if window:
        # A slot goes whole, so that `subtract` never finds a live one that has lost the entry it looks for.
        width = _width(window)
        kept_after = math.floor((now - window) / width) * width
        entries = [entry for entry in entries if entry.time > kept_after or not entry.time]
        if len(entries) > _MAX_ENTRIES:
            entries = _joined([Entry(entry.amount, _slot(entry.time, width)) for entry in entries])
    elif len(entries) > 1:
        entries = _joined(entries)
    sums[added.name] = Sum(tuple(sorted(entries, key=lambda entry: entry.time)), window)


def subtract(sums: Sums, added: Addition) -> None:
    """Take an amount from the entries of its time, or from the slot that they were joined in, and from no others."""
    found, time = sums.get(added.name, _EMPTY), added.entry.time
    times = time, _slot(time, _width(added.window)) if added.window else time
    owed, entries = _number(added.entry.amount), []
    for entry in found.entries:
        if entry.time not in times:
            entries.append(entry)
            continue
        amount = _number(entry.amount)
        if amount > owed:
            entries.append(Entry(_exact(amount - owed), entry.time))
        owed = max(owed - amount, 0)
    if entries:
        sums[added.name] = Sum(tuple(entries), found.window)
    else:
        sums.pop(added.name, None)


def _live(found: Sum, window: float | None, now: float) -> list[Entry]:
    return [entry for entry in found.entries if window is None or entry.time > now - window]


def _has_passed(found: Sum, now: float) -> bool:
    return not found.entries or (found.window is not None and found.entries[-1].time <= now - found.window)


def _width(window: float) -> float:
    """That of a slot. It is a power of two, so that rounding a time again leaves it as it is."""
    return float(2 ** math.floor(math.log2(window / _SLOTS)))


def _slot(time: float, width: float) -> float:
    """The time rounded up, so that an amount may leave its window a little late, and never early."""
    return math.ceil(time / width) * width


def _joined(entries: list[Entry]) -> list[Entry]:
    """One entry for each time."""
    by_time: dict[float, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_time[entry.time].append(entry)
    return [Entry(_exact(_sum(same)), time) for time, same in by_time.items()]


def _sum(entries: list[Entry]) -> int | Fraction:
    """Fractions are slow to add, and amounts of money have few denominators."""
    whole = 0
    numerators: dict[str, int] = defaultdict(int)
    for entry in entries:
        if isinstance(entry.amount, int):
            whole += entry.amount
        else:
            numerator, _, denominator = entry.amount.partition("/")
            numerators[denominator] += int(numerator)
    return whole + sum(Fraction(numerator, int(denominator or 1)) for denominator, numerator in numerators.items())


def _number(amount: int | str) -> int | Fraction:
    return amount if isinstance(amount, int) else Fraction(amount)


def _exact(number: int | Fraction) -> int | str:
    return number if isinstance(number, int) else str(number)
