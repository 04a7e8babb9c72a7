"""What the gate reads from LangChain's messages, and the messages that it writes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from callgate.formats import read_call
from callgate.host import KEY, Conversation, Turn

_STOP_KEYS = ("stop_reason", "finish_reason", "stopReason", "done_reason", "status")
_LAPSED = "This call did not run, because its turn waited for an approval that nobody gave."


def mended(message: Any, calls: list[Any], decisions: dict[str, Any], conversation: Conversation) -> Any:
    """A copy, since a cache may hold the original, in which every call is valid and so gets its result."""
    unreadable = {id: one.call.syntax for id, one in decisions.items() if one.call.args is None}
    valid = [
        {"type": "tool_call", "id": id, "name": one.call.name, "args": deepcopy(one.call.args or {})}
        | {key: call[key] for key in call.keys() - {"type", "id", "name", "args", "error"}}
        for call, (id, one) in zip(calls, decisions.items(), strict=True)
    ]
    # The Responses API is sent these blocks again, and servers refuse a history that holds broken JSON.
    content = (
        message.content
        if isinstance(message.content, str)
        else [
            block | {"arguments": "{}"}
            if isinstance(block, dict) and "arguments" in block and block.get("call_id") in unreadable
            else block
            for block in message.content
        ]
    )
    # If this copy is cached in its turn, it must still show what was wrong.
    first = next((decision.id for decision in decisions.values()), None)
    report = conversation.report() | {
        "unreadable": unreadable,
        "first_decision": first,
        "asked": asked_ids(conversation),
    }
    facts = message.response_metadata | {KEY: report}
    return message.model_copy(
        update={"tool_calls": valid, "invalid_tool_calls": [], "content": content, "response_metadata": facts}
    )


def asked_ids(conversation: Conversation) -> list[str]:
    """The calls that wait for a person."""
    return [id for id, decision in conversation.decisions.items() if decision.action == "ask"]


def is_open(message: Any, conversation: Conversation) -> bool:
    """Whether this is the turn that was last decided, and not one that came past `wrap_model_call`."""
    if first := message.response_metadata.get(KEY, {}).get("first_decision"):
        decision = conversation.rollout.decision(first)  # Or the one that took its place.
        return any(decision and decision.id == one.id for one in conversation.decisions.values())
    return any(call["id"] in conversation.decisions for call in message.tool_calls)


def was_asked_after_model(state: Any, call: Any) -> bool:
    """Whether this call, as it is now, was among the turn's own asks."""
    message = last_turn(state["messages"])[0]
    is_unchanged = any((one["id"], one["args"]) == (call["id"], call["args"]) for one in message.tool_calls)
    return is_unchanged and call["id"] in message.response_metadata.get(KEY, {}).get("asked", [call["id"]])


def last_turn(messages: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """The model's last message, and the results that follow it, by call id."""
    start = next((at for at in reversed(range(len(messages))) if isinstance(messages[at], AIMessage)), None)
    if start is None:
        return AIMessage(""), {}
    return messages[start], {one.tool_call_id: one for one in messages[start:] if isinstance(one, ToolMessage)}


def turn_of(message: Any, calls: list[Any], offered: list[Any], answered: dict[str, Any], limit: int | None) -> Turn:
    """A response as LangChain parsed it."""
    facts, report = message.response_metadata, message.response_metadata.get(KEY, {})
    tools = [tool for tool in offered if isinstance(tool, BaseTool)]
    outputs = [{"name": result.name} for result in answered.values() if result.name]
    turn = Turn(
        calls=[read_call(call["id"], call["name"] or "", call["args"]) for call in calls],
        tools=[*outputs, *(definition_of(tool, False) for tool in tools)],
        schemas=lambda: [*outputs, *(definition_of(tool, True) for tool in tools)],
        model=facts.get("model_name") or facts.get("model"),
        text=str(message.text),
        stop_word=_stop_word(facts, report),
        output_tokens=(message.usage_metadata or {}).get("output_tokens"),
        max_tokens=limit,
    )
    for call in turn.calls:
        if syntax := report.get("unreadable", {}).get(call.id):
            call.args, call.syntax = None, syntax
    return turn


def _stop_word(facts: dict[str, Any], report: dict[str, Any]) -> str | None:
    if report:
        return {"length": "length", "interrupted": "cancelled"}.get(report["stop"], report["raw_stop"])
    cause = (facts.get("incomplete_details") or {}).get("reason")
    return cause or next(filter(None, map(facts.get, _STOP_KEYS)), None)


def definition_of(tool: Any, with_schema: bool) -> dict[str, Any]:
    """A tool with its annotations. Its schema is slow to make."""
    # LangChain's MCP adapter keeps a tool's annotations as its metadata.
    annotations = {key: value for key, value in (tool.metadata or {}).items() if key.endswith("Hint")}
    return (convert_to_openai_function(tool) if with_schema else {"name": tool.name}) | {"annotations": annotations}


def error_result(call: Any, conversation: Conversation) -> ToolMessage | None:
    """The answer to a call that was refused, and None for any other."""
    if (refusal := conversation.refusal(call["id"])) is None:
        return None
    return ToolMessage(refusal, tool_call_id=call["id"], name=call["name"], status="error")


def with_lapsed_asks_answered(messages: Sequence[Any]) -> list[Any]:
    """A new prompt in place of an answer leaves a paused turn's calls without results, which servers refuse."""
    whole: list[Any] = []
    waiting: dict[str, Any] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.pop(message.tool_call_id, None)
        else:
            whole += (ToolMessage(_LAPSED, tool_call_id=id, name=name, status="error") for id, name in waiting.items())
            has_paused = isinstance(message, AIMessage) and message.response_metadata.get(KEY, {}).get("asked")
            waiting = {call["id"]: call["name"] for call in message.tool_calls} if has_paused else {}
        whole.append(message)
    return whole
