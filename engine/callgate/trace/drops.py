"""What happens when an outlet fails: the loss is counted, and reported once."""

import logging
from collections import Counter
from contextlib import suppress
from typing import Literal

Outlet = Literal["spans", "metrics", "events", "log", "sinks"]

logger = logging.getLogger("callgate")

_counts: Counter[str] = Counter()
_reported: set[tuple[str, str]] = set()


def dropped() -> dict[str, int]:
    """Count the records that this process has lost.

    Returns:
        The number for each outlet that has lost any: `spans`, `metrics`, `events`, `log` or `sinks`.
    """
    return dict(_counts)


def note_drop(outlet: Outlet, error: Exception, records: int, folder: str | None) -> None:
    """Count the `records` that an outlet lost, and report a new cause. `folder` is the log's."""
    _counts[outlet] += records
    # An exception's text may quote arguments. The system's words for an error number cannot.
    cause = (isinstance(error, OSError) and error.errno and error.strerror) or type(error).__name__
    what = {"log": f"write the decision log in {folder}", "sinks": "call a sink"}.get(outlet, f"emit {outlet}")
    if (what, cause) not in _reported:
        _reported.add((what, cause))
        with suppress(Exception):  # Logging may be the outlet that is failing.
            logger.error("callgate cannot %s (%s). Records are being lost; decisions are not affected.", what, cause)
