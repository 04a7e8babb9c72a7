"""Records as log events: through structlog if the host has configured it, else through `logging`."""

import logging
from typing import Any

import msgspec

from callgate.trace.drops import logger
from callgate.trace.record import Decided, Turn

_FOR_REPLAY_ONLY = ("v", "time", "step", "tools")
_IN_THE_LINE = ("action", "tool", "rule", "stop", "stop_reason", "rollout_id", "turn")


def emit_to_structlog(record: Turn) -> None:
    """A refusal is a warning, and any other record is information."""
    import structlog

    bound = structlog.get_logger("callgate")
    (bound.warning if _is_refusal(record) else bound.info)(_event(record), **_fields(record))


def emit_to_logging(record: Turn) -> None:
    """At the same levels. The fields are attributes of the `LogRecord`, and the main ones are in its line."""
    level = logging.WARNING if _is_refusal(record) else logging.INFO
    if logger.isEnabledFor(level):
        fields = _fields(record)
        line = " ".join(f"{name}={fields[name]!r}" for name in _IN_THE_LINE if name in fields)
        logger.log(level, "%s %s", _event(record), line, extra=fields)


def _event(record: Turn) -> str:
    return "callgate.decision" if isinstance(record, Decided) else "callgate.turn"


def _is_refusal(record: Turn) -> bool:
    return record.action in ("reject", "stop") if isinstance(record, Decided) else bool(record.stop_reason)


def _fields(record: Turn) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(record)
    for name in _FOR_REPLAY_ONLY:
        fields.pop(name, None)
    return fields
