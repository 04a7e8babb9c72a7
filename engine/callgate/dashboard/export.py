"""Calls as CSV and as JSON Lines, one to a line. An answered ask is given with its answer."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice

import msgspec

from callgate.dashboard.lookup import Entry
from callgate.dashboard.view import LABEL

_FIELDS = (
    *("id", "rollout", "rollout_id", "turn", "position", "call_id", "tool", "action", "rule", "tags", "risk", "shadow"),
    *("by", "model", "stop", "stop_reason", "syntax", "policy", "trace_id", "message", "error", "args", "reason"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_BATCH = 1000


def json_lines(entries: Iterable[Entry]) -> Iterator[bytes]:
    """Each call's last record with its arguments, some lines at a time."""
    encoder = msgspec.json.Encoder()
    return (encoder.encode_lines([entry.whole for entry in batch]) for batch in _batches(entries))


def csv_lines(entries: Iterable[Entry], label_names: list[str]) -> Iterator[bytes]:
    """A header and a row for each call, with times in UTC and a column for each of `label_names`."""
    header = ["time", "outcome", "next", *_FIELDS, *(LABEL + name for name in label_names)]
    # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
    yield _csv([header]).encode("utf-8-sig")
    for batch in _batches(entries):
        yield _csv(_row(entry, label_names) for entry in batch).encode()


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    found = (entry for entry in entries if entry.record)
    return iter(lambda: list(islice(found, _BATCH)), [])


def _row(entry: Entry, label_names: list[str]) -> list[str]:
    when = datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="milliseconds")
    values = (*map(entry.whole.get, _FIELDS), *map(entry.labels.get, label_names))
    return [when, entry.outcome, entry.next, *("" if value is None else _cell(value) for value in values)]


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    # A spreadsheet would run such a cell as a formula. The apostrophe makes it text.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text


def _csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    # Every cell is quoted, since a spreadsheet may also split at semicolons or tabs.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()
