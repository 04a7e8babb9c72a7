"""Timestamps and durations. They count nanoseconds, as CEL does and Python's own classes do not."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from callgate.cel.errors import CelError, quote
from callgate.cel.numbers import INT64

SECOND = 10**9
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_YEARS_1_TO_9999 = range(-62_135_596_800 * SECOND, 253_402_300_800 * SECOND)
_TEN_THOUSAND_YEARS = 315_576_000_001 * SECOND - 1
_MAX_DURATION_LENGTH = 128

_RFC_3339 = r"(?ai)(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d++))?(Z|[+-]\d\d:[0-5]\d)"
_ANY_TIME = (
    r"(?ai)(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?)(?:(?<=:\d\d:\d\d)\.(\d++))?"
    # Only a time has an offset: Python would read `2030-01-31-05:00` as five o'clock.
    r"(?:(?<!-\d\d)(Z|[+-]\d\d:[0-5]\d))?"
)
_AMOUNT = rf"(?=\.?[0-9])([0-9]*+)\.?([0-9]*+)({'|'.join(_UNITS)})"


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    nanos: int

    def __post_init__(self) -> None:
        if self.nanos not in _YEARS_1_TO_9999:
            raise CelError("a timestamp is out of range")

    @classmethod
    def of(cls, moment: datetime) -> "Timestamp":
        if moment.utcoffset() is None:
            raise CelError("a datetime has no time zone")
        return cls((moment - _EPOCH) // _MICROSECOND * 1000)

    @classmethod
    def parse(cls, text: str) -> "Timestamp":
        if moment := cls._read(_RFC_3339, text, UTC):
            return moment
        fix = '. To read it, name its zone: `timestamp(text, "UTC")`' if cls._read(_ANY_TIME, text, UTC) else ""
        raise CelError(f"{quote(text)} is not a timestamp such as `2030-01-31T09:00:00Z`{fix}")

    @classmethod
    def parse_local(cls, text: str, assumed: tzinfo) -> "Timestamp":
        """A date, or a date and a time, in the assumed zone unless it gives its own.

        An hour that a change of the clocks repeats or skips is read with the offset from before the change.
        """
        if moment := cls._read(_ANY_TIME, text, assumed):
            return moment
        raise CelError(f"{quote(text)} is not a date such as `2030-01-31` or `2030-01-31T09:00:00`")

    @classmethod
    def _read(cls, form: str, text: str, assumed: tzinfo) -> "Timestamp | None":
        if not (match := re.fullmatch(form, text)):
            return None
        whole, fraction, offset = match.groups("")
        try:
            moment = datetime.fromisoformat((whole + offset).upper())
            nanos = cls.of(moment if offset else moment.replace(tzinfo=assumed)).nanos
        except ValueError:
            return None
        return cls(nanos + int(fraction[:9].ljust(9, "0")))

    def to_python(self) -> datetime:
        return _EPOCH + self.nanos // 1000 * _MICROSECOND

    def __str__(self) -> str:
        return f"{self.to_python().isoformat()[:19]}{_fraction(self.nanos)}Z"


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    nanos: int

    def __post_init__(self) -> None:
        if abs(self.nanos) > _TEN_THOUSAND_YEARS:
            raise CelError("a duration is out of range")

    @classmethod
    def between(cls, end: Timestamp, start: Timestamp) -> "Duration":
        if end.nanos - start.nanos not in INT64:
            raise CelError("two timestamps are more than 292 years apart")
        return cls(end.nanos - start.nanos)

    @classmethod
    def of(cls, span: timedelta) -> "Duration":
        return cls(span // _MICROSECOND * 1000)

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if len(text) > _MAX_DURATION_LENGTH or not re.fullmatch(rf"[+-]?(?:0|(?:{_AMOUNT})+)", text):
            raise CelError(f"{quote(text)} is not a duration such as `1h30m` (units: h, m, s, ms, us, ns)")
        amounts = re.findall(_AMOUNT, text)
        nanos = sum(int(whole + part) * _UNITS[unit] // 10 ** len(part) for whole, part, unit in amounts)
        return cls(-nanos if text[0] == "-" else nanos)

    def to_python(self) -> timedelta:
        return self.count("us") * _MICROSECOND

    def count(self, unit: str) -> int:
        """How many whole units this holds, rounded toward zero."""
        whole = abs(self.nanos) // _UNITS[unit]
        return -whole if self.nanos < 0 else whole

    def __str__(self) -> str:
        return f"{'-' * (self.nanos < 0)}{abs(self.count('s'))}{_fraction(abs(self.nanos))}s"


def _fraction(nanos: int) -> str:
    """None, three, six or nine digits."""
    return f".{nanos % SECOND:09}".removesuffix("000").removesuffix("000").removesuffix(".000")


@lru_cache(maxsize=1024)
def zone(name: str) -> tzinfo:
    """A time zone by its IANA name or its offset."""
    if offset := re.fullmatch(r"([+-]?)([01][0-9]|2[0-3]):([0-5][0-9])", name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-span if offset[1] == "-" else span)
    try:
        # The name becomes a file's path, and may come from a model.
        if re.fullmatch(r"[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}", name, re.ASCII):
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    raise CelError(f"{quote(name)} is not a time zone such as `Europe/Paris` or `+02:00`")


CALENDAR: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}

SPANS: dict[str, Callable[[Duration], int]] = {
    "getHours": lambda span: span.count("h"),
    "getMinutes": lambda span: span.count("m"),
    "getSeconds": lambda span: span.count("s"),
    "getMilliseconds": lambda span: span.count("ms") - span.count("s") * 1000,
}
