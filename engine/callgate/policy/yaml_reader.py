"""YAML 1.2 or JSON text to plain data, with the line of every value and nothing dropped in silence.

The data is built from libyaml's events. A ready-made loader would lose the lines, keep the last of two
equal keys, read `no` as false, and take the `!` of `when: ! args.dry_run` for a tag.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from callgate.model import PolicyError
from callgate.policy.collector import collector_paused

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

MAX_VALUES = 500_000
MAX_TEXT = 16 * 2**20
MAX_DEPTH = 100

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBERS: tuple[tuple[re.Pattern[str], Callable[[str], object]], ...] = (
    (re.compile(r"[-+]?[0-9]{1,300}"), int),
    (re.compile(r"0x[0-9a-fA-F]{1,200}|0o[0-7]{1,200}"), lambda text: int(text, 0)),
    (re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    (re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE), lambda text: float(text.replace(".", ""))),
)
# JSON escapes an emoji as two halves, which YAML 1.2 allows and libyaml does not.
_SURROGATE_PAIR = re.compile(r"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)
_QUOTE_IT = "A value that holds `: ` or ` #`, or starts with one of ! * & [ { \" ', needs single quotes around it."


@collector_paused()
def read_yaml(text: str, name: str) -> tuple[Any, dict[Place, int]]:
    if text.lstrip().startswith("{"):
        text = _SURROGATE_PAIR.sub(lambda match: json.loads(f'"{match[1]}"') if match[1] else match[0], text)
    builder = _Builder(yaml.parse(text, Loader=yaml.CSafeLoader), name)
    try:
        return builder.document(), builder.lines
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed late; the context is where it opened.
        mark = error.context_mark if error.context_mark and "block" not in str(error.context) else error.problem_mark
        line = mark.line if mark else 0
        tabbed = any("\t" in text_line for text_line in text.split("\n")[line : line + 2])
        fix = "Indent with spaces, not tabs." if tabbed else f"Check the indentation. {_QUOTE_IT}"
        raise PolicyError(f"{name}:{line + 1}: this is not valid YAML: {error.problem}. {fix}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise PolicyError(f"{name}:{line + 1}: {error.reason}. Remove the character U+{error.character:04X}.") from None


class _Builder:
    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.lines: dict[Place, int] = {}
        self._events = events
        self._name = name
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        # What the data would measure with every alias written out.
        self._values = self._text = self._depth = 0

    def document(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                found = self._value(next(self._events), ())
                if data is not None and found is not None:
                    raise self._error(event, "a policy is one YAML document. Remove this `---`.")
                data = data if found is None else found
        return data

    def _value(self, event: Any, place: Place) -> Any:
        self.lines.setdefault(place, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"`*{event.anchor}` names no earlier anchor. {_QUOTE_IT}")
            value, values, text, height = self._anchors[event.anchor]
            self._grow(event, values, text, len(place) + height)
            return value
        if event.tag is not None:
            raise self._error(
                event, f"YAML reads `{event.tag}` as a tag and would drop it. Put single quotes around the whole value."
            )

        values, text, depth = self._values, self._text, self._depth
        self._depth = 0
        self._grow(event, 1, len(getattr(event, "value", "")), len(place))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
            if isinstance(value, float) and not math.isfinite(value):
                raise self._error(event, f"`{event.value}` is not a finite number. For no limit, write a large one.")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*place, n)) for n, item in enumerate(self._until(yaml.SequenceEndEvent))]
        else:
            value = self._mapping(place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._text - text, self._depth - len(place)
        self._depth = max(self._depth, depth)
        return value

    def _mapping(self, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or key.tag is not None:
                raise self._error(key, f"a key must be plain text. {_QUOTE_IT}")
            here = (*place, key.value)
            if key.value in own:
                raise self._error(key, f"`{key.value}` is repeated from line {self.lines[here]}. Keep one of them.")
            self.lines[here] = _line(key)
            self._grow(key, 0, len(key.value), 0)
            value = self._value(next(self._events), here)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._error(key, "`<<` merges only mappings.")
                merged = source | merged
        return merged | own

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _grow(self, event: Any, values: int, text: int, depth: int) -> None:
        self._values += values
        self._text += text
        self._depth = max(self._depth, depth)
        if self._values > MAX_VALUES or self._text > MAX_TEXT:
            raise self._error(event, f"with its aliases written out, this file passes {MAX_VALUES:,} values or 16 MiB.")
        if depth > MAX_DEPTH:
            raise self._error(event, f"this is nested more than {MAX_DEPTH} levels deep.")

    def _error(self, event: Any, problem: str) -> PolicyError:
        return PolicyError(f"{self._name}:{_line(event)}: {problem}")


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    for pattern, convert in _NUMBERS:
        if pattern.fullmatch(text):
            return convert(text)
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
