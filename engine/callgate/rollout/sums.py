"""The sums behind a policy's counters: exact, by key, and over a window that slides."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import MutableMapping
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from callgate import cel
from callgate.ids import text_digest
from callgate.policy.rules import Counter

MAX_KEYS = 10_000
MAX_SHARED_KEYS = 100_000
_MAX_ENTRIES = 256
_SLOTS = 100
"""Past that many entries, amounts are joined. One may then expire late, by up to a hundredth of its window."""

Exact = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(/[1-9]\d*)?$")]
"""A whole number, or a fraction's text. So asking for 1e300 and being denied does not wipe out what was spent."""


class Entry(Struct, frozen=True, array_like=True):
    amount: Exact
    time: float = 0


class Sum(Struct, frozen=True, omit_defaults=True):
    """Without a window, one entry."""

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
    found = sums.get(added.name, _EMPTY)
    entries = sorted([*_live(found, added.window, added.entry.time), added.entry], key=lambda entry: entry.time)
    if len(entries) > (_MAX_ENTRIES if added.window else 1):
        entries = _joined(entries, added.window)
    sums[added.name] = Sum(tuple(entries), added.window)


def subtract(sums: Sums, added: Addition) -> None:
    found = sums.get(added.name, _EMPTY)
    if (time := _time_kept(added.entry, found)) is None:
        return
    # The calls of one turn all have the same time.
    left = _sum([entry for entry in found.entries if entry.time == time]) - _number(added.entry.amount)
    entries = [entry for entry in found.entries if entry.time != time]
    if left > 0:
        insort(entries, Entry(_exact(left), time), key=lambda entry: entry.time)
    if entries:
        sums[added.name] = Sum(tuple(entries), found.window)
    else:
        del sums[added.name]


def _time_kept(entry: Entry, found: Sum) -> float | None:
    """An entry that was joined to others is in the first that is no older. One that has left the window is in none."""
    if found.window and found.entries and entry.time <= found.entries[-1].time - found.window:
        return None
    return next((other.time for other in found.entries if other.time >= entry.time), None)


def _live(found: Sum, window: float | None, now: float) -> list[Entry]:
    return [entry for entry in found.entries if window is None or entry.time > now - window]


def _has_passed(found: Sum, now: float) -> bool:
    return not found.entries or (found.window is not None and found.entries[-1].time <= now - found.window)


def _joined(entries: list[Entry], window: float | None) -> list[Entry]:
    """Fewer entries. Times are rounded up, so an amount may leave its window a little late, and never early."""
    # A power of two, so that rounding a time again leaves it as it is.
    width = window and 2.0 ** math.floor(math.log2(window / _SLOTS))
    slots: dict[float, list[Entry]] = defaultdict(list)
    for entry in entries:
        slots[float(math.ceil(entry.time / width) * width) if width else 0].append(entry)
    return [Entry(_exact(_sum(slot)), time) for time, slot in slots.items()]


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
