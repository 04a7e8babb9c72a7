"""What every reader makes of its transcript: the model's turns, and what their calls were answered with."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from callgate.formats import Format, Request, Source

MAIN = "main"

_EARLIEST_SECONDS = 10**9
"""In 2001. A smaller number is a placeholder or a step's number, and no time."""


class Turn(msgspec.Struct):
    """One response of the model, as a transcript has it."""

    source: Source
    request: Request | None = None
    format: Format | None = None
    line: int | None = None
    time: object = None
    """An ISO 8601 text, a `datetime`, or seconds or milliseconds since the epoch."""
    conversation: str = MAIN
    context: Mapping[str, Any] | None = None
    file: str | None = None
    """If it is not the file in which the rollout began."""


class Result(msgspec.Struct):
    """What a call was answered with."""

    call_id: object
    value: object
    failed: bool | None = None
    """None if the format has no mark for a failure, so that only the value can show it."""
    ran: bool | None = None
    """Likewise, None if the host does not say."""
    time: object = None
    conversation: str = MAIN


def seconds_of(stamp: object) -> float | None:
    """A `Turn.time` as seconds since the epoch, or None if it is no time. One without a zone is in UTC."""
    if isinstance(stamp, str):
        try:
            stamp = datetime.fromisoformat(stamp)
        except ValueError:
            return None
    if isinstance(stamp, datetime):
        return (stamp if stamp.tzinfo else stamp.replace(tzinfo=UTC)).timestamp()
    if isinstance(stamp, int | float) and stamp > _EARLIEST_SECONDS:
        latest = 2 * time.time()
        return next((stamp / unit for unit in (1, 1000) if stamp < latest * unit), None)
    return None
