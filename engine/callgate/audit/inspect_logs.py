"""Inspect's logs, through Inspect's own reader. It keeps few raw responses, so turns come from `ModelOutput`."""

import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from callgate.audit.events import MAIN, Result, Turn
from callgate.audit.file_audit import Audit
from callgate.audit.history import chat_turn
from callgate.audit.judging import AuditedRollout
from callgate.formats import Request

_JSON_LOG = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
_UNPARSED = re.compile(r"Error parsing the following tool call arguments:\n\n(.*)\n\nError details:", re.DOTALL)
_REFUSALS = ("parsing", "approval")
"""The kinds of error that Inspect gives in place of running a call."""
_OWN_CONVERSATION = ("agent", "handoff", "subtask", "tool")
_SCORING = "scoring"


def is_json_log(start: bytes) -> bool:
    """Whether a file that starts so is a log in Inspect's JSON format."""
    return bool(_JSON_LOG.match(start))


def read_log(audit: Audit, part: int = 0, parts: int = 1) -> None:
    """Audit every `parts`th sample from the one at `part`, each as one rollout.

    Raises:
        OSError: Inspect is not installed, or cannot read the file.
    """
    if find_spec("inspect_ai") is None:
        raise OSError("Inspect's logs are read with Inspect, so run: pip install inspect-ai")
    for id, sample in _samples(audit, part, parts):
        rollout = AuditedRollout(audit, id)
        for event in _events(sample):
            rollout.take(event)
        rollout.end()


def _samples(audit: Audit, part: int, parts: int) -> Iterator[tuple[str, Any]]:
    from inspect_ai import log

    path, size = os.path.abspath(audit.file), os.path.getsize(audit.file)
    try:
        if path.endswith(".eval"):
            task = log.read_eval_log(path, header_only=True).eval.task
            keys = log.read_eval_log_sample_summaries(path)
            samples = (
                log.read_eval_log_sample(path, key.id, key.epoch, resolve_attachments=True) for key in keys[part::parts]
            )
        else:
            whole = log.read_eval_log(path, resolve_attachments=True, format="json")
            task, keys = whole.eval.task, whole.samples or []
            samples = (sample for sample in keys)
        for sample in samples:
            yield f"{task}/{sample.id}/{sample.epoch}", sample
            audit.advance(size // len(keys))
    except Exception as error:
        raise OSError(f"Inspect cannot read it, and raised {type(error).__name__}") from error


def _events(sample: Any) -> Iterator[Turn | Result]:
    conversations: dict[str | None, str] = {}
    """By span."""
    unanswered: dict[str, str] = {}
    """The conversation of each call."""
    for event in sample.events:
        if event.event == "span_begin":
            outer = _SCORING if event.type == "scorers" else conversations.get(event.parent_id, MAIN)
            conversations[event.id] = event.id if event.type in _OWN_CONVERSATION and outer != _SCORING else outer
        conversation = conversations.get(event.span_id, MAIN)
        if conversation == _SCORING:
            continue
        if event.event == "tool":
            # Inspect files a tool's event when the tool starts, so this comes before the turns of a sub-agent.
            owner = unanswered.get(event.id, conversation)
            unanswered.pop(event.id, None)
            yield _result(event.id, event.result, event.error, event.completed, owner)
        elif event.event == "model":
            # A bridged agent runs its own tools, so its results show only in its next request.
            for message in _latest_results(event.input):
                if message.tool_call_id in unanswered:
                    owner = unanswered.pop(message.tool_call_id)
                    yield _result(message.tool_call_id, message.text, message.error, event.timestamp, owner)
            # A call with no tools, such as a summary or a simulated user, is no turn of the agent's.
            if not event.error and event.output.choices and (event.tools or event.output.message.tool_calls):
                unanswered |= {call.id: conversation for call in event.output.message.tool_calls or ()}
                yield _turn(event, conversation)


def _latest_results(messages: list[Any]) -> list[Any]:
    turns = [position for position, message in enumerate(messages) if message.role == "assistant"]
    return [message for message in messages[turns[-1] :] if message.role == "tool"] if turns else []


def _result(id: str, value: object, error: Any, time: object, conversation: str) -> Result:
    if error is None:
        return Result(id, value, failed=False, ran=True, time=time, conversation=conversation)
    return Result(id, error.message, True, error.type not in _REFUSALS, time, conversation)


def _turn(event: Any, conversation: str) -> Turn:
    output, usage = event.output, event.output.usage
    calls = [(call.id, call.function, _arguments(call)) for call in output.message.tool_calls or ()]
    word = None if output.stop_reason == "unknown" else output.stop_reason
    counts = usage and {
        "completion_tokens": usage.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
    body = chat_turn(output.message.text, calls, word, model=output.model, usage=counts)
    tools = [{"name": tool.name, "inputSchema": tool.parameters.model_dump(exclude_none=True)} for tool in event.tools]
    request = Request(tools or None, event.config.max_tokens, allows_calls=event.tool_choice != "none")
    return Turn(body, request, "openai-chat", None, event.completed or event.timestamp, conversation)


def _arguments(call: Any) -> object:
    """Inspect keeps arguments that it could not parse only in the error's text."""
    unparsed = _UNPARSED.match(call.parse_error or "")
    return unparsed[1] if unparsed else call.arguments
