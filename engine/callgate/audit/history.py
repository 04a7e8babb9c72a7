"""A conversation's messages, in any provider's shape, as turns and results. `formats` reads the turns themselves."""

from collections.abc import Iterable, Iterator
from typing import Any

from callgate.audit.events import Result, Turn
from callgate.audit.records import from_column
from callgate.formats import Format, Request
from callgate.formats.envelope import Document
from callgate.formats.objects import attribute
from callgate.formats.plain import text_of
from callgate.tools.spelling import camel

_USUAL_ROLES = ("assistant", "tool", "user", None)
_OTHER_ROLES = {"model": "assistant", "function": "tool", "ipython": "tool"}


def read_history(
    messages: Iterable[Document], request: Request | None = None, line: int | None = None
) -> Iterator[Turn | Result | str]:
    """The model's turns and the tools' results, in order. Each turn gets this `request` and `line`.

    A message of the model's that holds nothing but text is given as that text, since most need no more reading.
    """
    items: list[Document] = []
    for message in messages:
        if "type" in message and is_model_item(message):
            items.append(message)
            continue
        if items:
            yield Turn({"object": "response", "output": items}, request, "openai-responses", line)
            items = []
        role, content = message.get("role"), message.get("content")
        if role not in _USUAL_ROLES:
            role = _usual_role(message)
        if role == "assistant":
            if isinstance(content, str) and (len(message) == 2 or _has_only_text(message)):
                yield content
            else:
                body, format = _as_response(message)
                yield Turn(body, request, format, line, message.get("timestamp"))
        elif role == "tool" and isinstance(content, list) and any(map(read_result_block, content)):
            yield from filter(None, map(read_result_block, content))
        elif role == "tool":
            yield Result(message.get("tool_call_id"), content, _marked_failed(message))
        elif role is None and is_output_item(message):
            yield Result(message.get("call_id"), message.get("output"))
        elif isinstance(blocks := content or message.get("parts"), list):
            yield from filter(None, map(read_result_block, blocks))
    if items:
        yield Turn({"object": "response", "output": items}, request, "openai-responses", line)


def start_of_last_turn(messages: list[Document]) -> int | None:
    """The index at which the model's last turn begins, or None if it has had none."""
    for index in reversed(range(len(messages))):
        message = messages[index]
        if is_model_item(message):
            while index and is_model_item(messages[index - 1]):
                index -= 1
            return index
        role = message.get("role")
        if (role if role in _USUAL_ROLES else _usual_role(message)) == "assistant":
            return index
    return None


def _usual_role(message: Document) -> str:
    """Frameworks have names of their own for roles, so a message's fields say more."""
    if message.get("tool_calls"):
        return "assistant"
    if message.get("tool_call_id"):
        return "tool"
    role = text_of(message["role"]).strip().lower()
    return _OTHER_ROLES.get(role, role)


def _marked_failed(message: Document) -> bool | None:
    """Chat has no mark for a failure, but frameworks add their own."""
    if message.get("error") or message.get("status") == "error":
        return True
    return bool(message["is_error"]) if message.get("is_error") is not None else None


def _has_only_text(message: Document) -> bool:
    return not any(value for key, value in message.items() if key not in ("role", "content"))


def is_model_item(item: Document) -> bool:
    """Whether this is an item of the Responses API that the model wrote."""
    if "type" not in item:
        return False
    kind, content = text_of(item["type"]), item.get("content")
    if kind == "message" and item.get("role") == "assistant" and isinstance(content, list):
        return any(isinstance(part, dict) and part.get("type") == "output_text" for part in content)
    return "role" not in item and (kind == "reasoning" or kind.endswith("_call"))


def is_output_item(item: Document) -> bool:
    """Whether this is an item of the Responses API that answers a call."""
    return text_of(item.get("type")).endswith("_output")


def read_result_block(block: object) -> Result | None:
    """The result in one block of a message, as Anthropic, Bedrock, Gemini or Vercel's AI SDK write it."""
    if not isinstance(block, dict):
        return None
    if block.get("type") == "tool_result":
        return Result(block.get("tool_use_id"), block.get("content") or "", bool(block.get("is_error")))
    if block.get("type") == "tool-result":
        output = block.get("output", block.get("result"))
        kind = text_of(attribute(output, "type"))
        failed = bool(block.get("isError")) or kind.startswith("error-")
        value = attribute(output, "value") if kind else output
        return Result(block.get("toolCallId"), value, failed, False if kind == "execution-denied" else None)
    if isinstance(answer := block.get("toolResult"), dict):
        return Result(answer.get("toolUseId"), answer.get("content"), answer.get("status") == "error")
    if isinstance(answer := block.get("functionResponse") or block.get("function_response"), dict):
        response = answer.get("response")
        return Result(answer.get("id"), response, isinstance(response, dict) and "error" in response)
    return None


def _as_response(message: Document) -> tuple[Document, Format]:
    """The body in which this message came, as far as the message keeps it, and its format."""
    word = message.get("finish_reason") or message.get("stop_reason")
    content, usage = message.get("content"), message.get("usage")
    if "parts" in message:
        return {
            "candidates": [{"content": message, "finishReason": word or camel(message).get("finishReason")}]
        }, "gemini"
    stored = message.get("tool_calls")
    calls = from_column(stored) if stored else None
    if isinstance(content, list) and not calls:
        blocks = [block for block in content if isinstance(block, dict)]
        if any("toolUse" in block for block in blocks):
            return {"output": {"message": message}, "stopReason": word}, "bedrock"
        if any(block.get("type") in ("tool_use", "server_tool_use") for block in blocks):
            kept = {key: message.get(key) for key in ("model", "stop_sequence", "usage")}
            return {"type": "message", "content": blocks, "stop_reason": word, **kept}, "anthropic"
        calls = [block for block in blocks if block.get("type") == "tool-call"]
    if isinstance(calls, list):
        message = {**message, "tool_calls": list(map(_as_chat_call, calls))}
    elif isinstance(stored, str):
        # Text that is torn stands for one call with no name.
        message = {**message, "tool_calls": None if stored in ("", "null") else [calls or {}]}
    if isinstance(usage, dict) and "output_tokens" in usage:
        usage = {"completion_tokens": usage["output_tokens"], **usage}
    choice = {"message": message, "finish_reason": word}
    return {"choices": [choice], "model": message.get("model"), "usage": usage}, "openai-chat"


def _as_chat_call(call: Any) -> Any:
    """Chat templates, LangChain, Inspect and Vercel's AI SDK keep a call's name and arguments at its top level."""
    if not isinstance(call, dict) or isinstance(call.get("function"), dict):
        return call
    name = call.get("name") or call.get("toolName") or call.get("function")
    if not name:
        return call
    arguments = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    return {"id": call.get("id") or call.get("toolCallId"), "function": {"name": name, "arguments": arguments}}


def chat_turn(text: str | None, calls: Iterable[tuple[object, object, object]], word: object, **body: Any) -> Document:
    """A Chat body for a turn that a framework parsed. Each call is an id, a name and arguments."""
    entries = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in calls]
    message = {"role": "assistant", "content": text, "tool_calls": entries}
    return {"choices": [{"message": message, "finish_reason": word}], **body}


def text_turn(text: str, request: Request | None = None, line: int | None = None) -> Turn:
    """The turn that `read_history` gave as a text."""
    return Turn(chat_turn(text, (), None), request, "openai-chat", line)
