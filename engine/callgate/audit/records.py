"""What a logger writes beside a conversation or a pair, and how it may have kept a field."""

from typing import Any

from callgate.formats.envelope import Document, parse

ID_KEYS = ("rollout", "rollout_id", "session_id", "conversation_id")


def rollout_id(record: Document, keys: tuple[str, ...] = ID_KEYS) -> str | None:
    """The id under the first of these keys that has one."""
    for key in keys:
        if key in record and isinstance(record[key], str | int) and record[key] != "":
            return str(record[key])
    return None


def context_of(record: Document) -> Document | None:
    """What rules read as `context`, if the record says."""
    return context if isinstance(context := record.get("context"), dict) else None


def from_column(value: Any) -> Any:
    """A field's value, which a table's column or a logger may have kept as JSON text. None if that is torn."""
    if not isinstance(value, str):
        return value
    try:
        return parse(value.encode())
    except (ValueError, RecursionError):
        return None
