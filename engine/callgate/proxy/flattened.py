"""Reading the calls and results out of a history that smolagents has flattened to text.

A turn that went well is the model's `Calling tools:` and the user's `Observation:`. Of a turn that failed, only an
error is left, which names one call and is joined to the user's message before it.
"""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from callgate.formats.envelope import Document
from callgate.formats.relay import is_the_models, text_in

_CALLS, _RESULTS, _ERROR = "Calling tools:\n", "Observation:\n", "Error:\n"
_ERROR_END = (
    "\nNow let's retry: take care not to repeat previous errors! "
    "If you have retried several times, try a completely different approach.\n"
)
_FAILED_CALL = re.compile(
    r"Unknown tool (?P<unknown>[^\s,]+), "
    r"|Error executing (?:tool|request to team member) '(?P<name>[^']+)' with arguments (?P<arguments>\{.*?\}): "
)


def unflattened(messages: list[Document]) -> list[Document]:
    """A history that holds no call of its format's own, as Chat messages with the calls that its text shows."""
    chat: list[Document] = []
    for before, message in pairwise([{}, *messages]):
        role = message.get("role", "user")
        if role != "user":
            chat.append({"role": role})
            continue
        text, errors = _split_off_errors(text_in(message))
        calls = _calls(text_in(before)) if is_the_models(before) and text.startswith(_RESULTS) else []
        if calls:
            chat[-1]["tool_calls"] = calls
            chat += _results(calls, text.removeprefix(_RESULTS))
        else:
            chat.append({"role": "user", "content": text})
        for error in errors:
            chat += _failed_turn(error)
    return chat


def _split_off_errors(text: str) -> tuple[str, list[str]]:
    ended = [part.rpartition(_ERROR) for part in text.split(_ERROR_END)[:-1]]
    return (ended[0][0].removesuffix("\n") if ended else text), [error for _, _, error in ended]


def _calls(text: str) -> list[Document]:
    calls = _literal(text.rpartition(_CALLS)[2]) if _CALLS in text else None
    if isinstance(calls, list) and all(isinstance(call, dict) and "function" in call for call in calls):
        return calls
    return []


def _results(calls: list[Document], text: str) -> Iterator[Document]:
    """Results are joined by line ends. Where that leaves it open whose a line is, each call gets all of them."""
    lines = text.split("\n")
    for call, content in zip(calls, lines if len(lines) == len(calls) else [text] * len(calls), strict=True):
        yield {"role": "tool", "tool_call_id": call.get("id"), "content": content}


def _failed_turn(error: str) -> Iterator[Document]:
    if failed := _FAILED_CALL.match(error):
        function = {"name": failed["name"] or failed["unknown"], "arguments": _literal(failed["arguments"] or "{}")}
        yield {"role": "assistant", "tool_calls": [{"function": function}]}
        yield {"role": "tool", "content": f"Error: {error}"}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
