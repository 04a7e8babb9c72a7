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

_CALLS, _RESULTS = "Calling tools:\n", "Observation:\n"
_ERROR_END = (
    "\nNow let's retry: take care not to repeat previous errors! "
    "If you have retried several times, try a completely different approach.\n"
)
_ERROR = re.compile(r"(?:\A|\n)(?:Call id: .*\n)?Error:\n")
# A result and an error may each hold a line `Error:` of their own, so this takes in the words that follow it.
_FAILED_CALL = re.compile(
    rf"{_ERROR.pattern}(?P<report>Unknown tool (?P<unknown>[^\s,]+), "
    r"|Error executing (?:tool|request to team member) '(?P<name>[^'\n]+)' with arguments )"
)
# A dict as Python prints it, up to the first `}: ` that is in no string.
_ARGUMENTS = re.compile(r"""(?:[^{}'"]++|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\{|\}(?!: ))*+\}""")


def unflattened(messages: list[Document]) -> list[Document]:
    """A history that holds no call of its format's own, as Chat messages with the calls that its text shows."""
    chat: list[Document] = []
    for before, message in pairwise([{}, *messages]):
        role = message.get("role", "user")
        if role != "user":
            chat.append({"role": role})
            continue
        *errors, rest = text_in(message).split(_ERROR_END)
        text = _before_error(errors[0]) if errors else rest
        calls = _calls(text_in(before)) if is_the_models(before) and text.startswith(_RESULTS) else []
        if calls:
            chat[-1]["tool_calls"] = calls
            chat += _results(calls, text.removeprefix(_RESULTS))
        else:
            chat.append({"role": "user", "content": text})
        for error in errors:
            chat += _failed_turn(error)
    return chat


def _before_error(text: str) -> str:
    """What a message was, before the error at its end was joined to it."""
    starts = [found.start() for found in _FAILED_CALL.finditer(text)] or [one.start() for one in _ERROR.finditer(text)]
    return text[: starts[-1]] if starts else ""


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
    if failed := _FAILED_CALL.match(error, len(_before_error(error))):
        written = _ARGUMENTS.match(error, failed.end()) if failed["name"] else None
        function = {"name": failed["name"] or failed["unknown"], "arguments": _literal(written[0]) if written else {}}
        yield {"role": "assistant", "tool_calls": [{"function": function}]}
        yield {"role": "tool", "content": error[failed.start("report") :]}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
