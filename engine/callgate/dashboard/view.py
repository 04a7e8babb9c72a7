"""A view: which records are looked at. It is read from a URL's query, and written back as one or as SQL."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from urllib.parse import urlencode

from callgate.dashboard.index import Index
from callgate.dashboard.search import MOST_WORDS
from callgate.model import did_you_mean

LABEL = "label."

# Each field is a column of the index, by the same name.
TURN_FIELDS = {
    "model": "Model",
    "stop": "Response stop",
    "stop_reason": "Rollout stopped by",
    "gate": "Gate",
    "policy": "Policy version",
    "rollout_id": "Rollout id",
}
CALL_FIELDS = {
    "rule": "Rule",
    "tool": "Tool",
    "risk": "Risk",
    "outcome": "Outcome",
    "next": "Next attempt",
    "answer": "Ask",
    "approver": "Approver",
}
_LIST_FIELDS = {"shadow": "Shadow rule", "would_block": "Would be blocked by", "tags": "Tag"}
_OTHER_KEYS = {"from": "From", "to": "Before", "q": "Words", "rollout": "Rollout"}
_TITLES = TURN_FIELDS | CALL_FIELDS | _LIST_FIELDS | _OTHER_KEYS

OUTCOMES = ("executed", "pending", "withdrawn", "rejected", "stopped", "failed")
ANSWERS = ("approved", "denied", "pending", "stopped", "withdrawn")
_CHOICES = {"outcome": OUTCOMES, "next": ("recovered", "rejected", "waiting", "none"), "answer": ANSWERS}

AGO = re.compile(r"(\d{1,5})([mhd])")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_MAX_FILTERS = 100


class ViewError(ValueError):
    """A filter cannot be understood."""


@dataclass(frozen=True)
class Where:
    """A condition on the index's `records`."""

    sql: str
    parameters: list[object]


@dataclass(frozen=True)
class View:
    """Values of one key are alternatives; different keys must all match."""

    filters: tuple[tuple[str, str], ...] = ()
    order: str | None = None
    """How rankings are sorted. It is part of the view so that every link keeps it."""

    @classmethod
    def parse(cls, pairs: Iterable[tuple[str, str]], order: str | None = None) -> "View":
        """The view with these filters. Raises `ViewError` for one that cannot be understood."""
        # A form sends its empty boxes too. An empty field is a real value: a call can name no tool.
        filters = tuple(dict.fromkeys((key, value) for key, value in pairs if value.strip() or key not in _OTHER_KEYS))
        if len(filters) > _MAX_FILTERS:
            raise ViewError(f"A view takes at most {_MAX_FILTERS} filters.")
        for key, value in filters:
            if key in ("from", "to"):
                read_time(value)
            elif key == "q" and len(value.split()) > MOST_WORDS:
                raise ViewError(f"A search takes at most {MOST_WORDS} words.")
            elif key in _CHOICES and value not in _CHOICES[key]:
                raise ViewError(f"`{key}` cannot be `{value}`.{did_you_mean(value, _CHOICES[key])}")
            elif key not in _TITLES and not key.startswith(LABEL):
                raise ViewError(f"`{key}` is not a filter.{did_you_mean(key, [*_TITLES, f'{LABEL}NAME'])}")
        return cls(filters, order)

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """The filters and the order, as a URL or a form holds them."""
        return (*self.filters, ("order", self.order)) if self.order else self.filters

    @property
    def query(self) -> str:
        """The view as a URL's query."""
        return urlencode(self.pairs, safe=":*")

    @property
    def ages(self) -> bool:
        """Whether time alone changes what matches, as it does under `from=1h`."""
        return any(AGO.fullmatch(value) for value in self.values("from") + self.values("to"))

    @property
    def splits_turns(self) -> bool:
        """Whether one call of a turn can match while another does not."""
        return any(key in CALL_FIELDS or key in _LIST_FIELDS or key == "q" for key, _ in self.filters)

    def values(self, key: str) -> list[str]:
        """The alternatives that are given for a key."""
        return [value for name, value in self.filters if name == key]

    def first(self, key: str) -> str:
        """The first of `values`, or an empty text."""
        return next(iter(self.values(key)), "")

    def with_(self, key: str, *values: str) -> "View":
        """This view with other values for one key, or with none."""
        others = (pair for pair in self.filters if pair[0] != key)
        return replace(self, filters=(*others, *((key, value) for value in values)))

    def without(self, key: str, value: str) -> "View":
        """This view less one filter."""
        return replace(self, filters=tuple(pair for pair in self.filters if pair != (key, value)))

    def unfiltered(self) -> "View":
        """This view with its order alone."""
        return replace(self, filters=())

    def sorted_by(self, order: str) -> "View":
        """This view with another order."""
        return replace(self, order=order)

    def between(self, start: float, end: float) -> "View":
        """This view over another period."""
        return self.with_("from", write_time(start)).with_("to", write_time(end))

    def where(self, index: Index) -> Where:
        """The condition that the view's calls and turns meet. A search is run now, in `index`."""
        conditions = ["counted"]
        parameters: list[object] = []
        for key in dict(self.filters):
            alternatives = [_condition(index, key, value) for value in self.values(key)]
            conditions.append("(" + " OR ".join(alternative.sql for alternative in alternatives) + ")")
            parameters += (parameter for alternative in alternatives for parameter in alternative.parameters)
        return Where(" AND ".join(conditions), parameters)


def _condition(index: Index, key: str, value: str) -> Where:
    if key.startswith(LABEL):
        sql = "label_set IN (SELECT label_set FROM labels WHERE key = ? AND value = ?)"
        return Where(sql, [key.removeprefix(LABEL), value])
    if key in ("from", "to"):
        return Where("time >= ?" if key == "from" else "time < ?", [read_time(value)])
    if key == "rollout":
        return Where("rollout = hash(?::VARCHAR)", [value])
    if key == "q":
        return Where("address IN (SELECT address FROM hits WHERE search = ?)", [index.search(value)])
    if key == "would_block":
        return Where("address IN (SELECT address FROM shadow_matches WHERE name = ? AND would_block)", [value])
    if (key, value) == ("shadow", "*"):
        return Where("len(shadow) > 0", [])
    if key in _LIST_FIELDS:
        return Where(f"list_contains({key}, ?)", [value])
    if key in CALL_FIELDS:
        return Where(f"{key} = ? AND kind != 'turn'", [value])
    return Where(f"{key} = ?", [value])


def title(key: str) -> str:
    """What a page calls a filter's key."""
    return _TITLES.get(key) or key.removeprefix(LABEL)


def read_time(text: str) -> float:
    """An age such as `24h`, or an ISO 8601 time, which is local unless it has an offset."""
    if ago := AGO.fullmatch(text):
        return time.time() - int(ago[1]) * _UNIT_SECONDS[ago[2]]
    try:
        moment = datetime.fromisoformat(text)
        if not 1900 < moment.year < 9000:
            raise ValueError
        return moment.timestamp()
    except ValueError:
        raise ViewError(
            f"`{text}` is not a time. Write it like 2027-01-02, 2027-01-02T15:30, 90m, 24h or 7d."
        ) from None


def write_time(seconds: float) -> str:
    """A time as `read_time` reads it, with the local offset."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
