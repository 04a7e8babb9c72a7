"""Call markup in what a model wrote, from which the server delivered no call."""

import re
from collections import defaultdict, deque
from typing import Any

from jiter import from_json

from callgate.formats.markup import Attempt
from callgate.formats.plain import json_text
from callgate.formats.request import Request
from callgate.model import Call

# A few values and their beginnings tell two calls apart, and keep the cost linear.
_COMPARED_VALUES = 16
_COMPARED_CHARACTERS = 200
_READ_CHARACTERS = 2**16
_NAME_FIELD = re.compile(r'"name"\s*+:\s*+"([^"]*+)"')
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def meant_as_calls(attempts: list[Attempt], request: Request) -> list[Attempt]:
    """Without the answers in JSON and the examples, which name no tool of the request."""
    if not any(attempt.is_doubtful for attempt in attempts):
        return attempts
    tools = request.toolset()
    return [one for one in attempts if not one.is_doubtful or (one.name and (tools is None or tools.named(one.name)))]


def run_from_text(text: str, request: Request) -> str | None:
    """The tool that smolagents might run from this text, if the response held no call.

    It takes any JSON object with a `name` for a call, wherever that stands. Its requests offer `final_answer`.
    """
    if "{" not in text or (tools := request.toolset()) is None or not tools.named("final_answer"):
        return None
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return next(filter(tools.named, _NAME_FIELD.findall(unescaped)), None)


def undelivered(attempts: list[Attempt], calls: list[Call]) -> Attempt | None:
    """The last attempt that no call accounts for. Some servers deliver a call and leave its markup too."""
    unclaimed: defaultdict[str, deque[list[str]]] = defaultdict(deque)
    for call in calls:
        unclaimed[call.name].append(_delivered_values(call))
    lost = None
    for attempt in attempts:
        if calls and not attempt.name:
            # A bare tag may be what the server's parser left of a call that it did deliver.
            continue
        namesakes = unclaimed[attempt.name]
        if namesakes and not _differ(attempt, namesakes[0]):
            namesakes.popleft()
        else:
            lost = attempt
    return lost


def could_be(attempt: Attempt, call: Call) -> bool:
    """Whether a call may be what a server made of this attempt, whole or repaired."""
    return attempt.name in (call.name, "") and not _differ(attempt, _delivered_values(call))


def _differ(attempt: Attempt, delivered: list[str]) -> bool:
    """Whether the markup shows a value that the call does not have, not even in part."""
    shown = list(map(_comparable, _shown_values(attempt)[:_COMPARED_VALUES]))
    if not attempt.closed and len(shown) > 1:
        # A repair may drop the value that was cut.
        shown.pop()
    return bool(delivered) and not all(
        any(value.startswith(own) or own.startswith(value) for own in delivered) for value in shown
    )


def _delivered_values(call: Call) -> list[str]:
    return list(map(_comparable, list((call.args or {}).values())[:_COMPARED_VALUES]))


def _shown_values(attempt: Attempt) -> list[Any]:
    if attempt.notation == "tags":
        unfinished = "" if attempt.closed else attempt.body.rpartition(">")[2].strip()
        return [*attempt.values, unfinished] if unfinished and "<" not in unfinished else list(attempt.values)
    try:
        whole = from_json(attempt.body[:_READ_CHARACTERS].encode(), partial_mode="trailing-strings")
    except ValueError:
        return []
    if isinstance(whole, dict) and attempt.name in (whole.get("name"), whole.get("tool_name")):
        whole = whole.get("arguments") or whole.get("parameters")
    return list(whole.values()) if isinstance(whole, dict) else []


def _comparable(value: object) -> str:
    """Without what parsers and repairs change: space, letter case, quotes and closing brackets."""
    text = value if isinstance(value, str) else json_text(value)
    return "".join(text[:_COMPARED_CHARACTERS].split()).lower().strip('"]}')
