"""What the gate reads from Pydantic AI's messages, and what it keeps in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai.messages import ModelResponse, ToolReturnPart

from callgate.formats import read_call
from callgate.host import KEY, Turn
from callgate.policy import Policy
from callgate.policy.variables import reads_state

_SERVER_SIDE = "__pydantic_ai__"
"""The one part of a message's metadata that the UI adapters neither send to a browser nor take from one."""
_HINTS = {
    "readOnlyHint": "read_only",
    "destructiveHint": "destructive",
    "idempotentHint": "idempotent",
    "openWorldHint": "open_world",
}


@dataclass(slots=True)
class Kept:
    """The gate's entries in a response's metadata. They are updated in place until the next response."""

    report: dict[str, Any] = field(default_factory=dict)
    snapshot: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, response: Any) -> "Kept":
        """The entries that a response or a stream holds, which are empty if no gate decided it."""
        metadata = response.metadata or {}
        return cls(metadata.get(KEY, {}), metadata.get(_SERVER_SIDE, {}).get(KEY, {}))

    def added_to(self, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
        """A copy of a response's metadata that holds these entries."""
        given = metadata or {}
        return {**given, KEY: self.report, _SERVER_SIDE: {**given.get(_SERVER_SIDE, {}), KEY: self.snapshot}}


def browser_calls(messages: Sequence[Any]) -> list[Any]:
    """The calls that have come back from a browser with a result, and that a gate may have decided.

    AG-UI keeps no other sign of a gate. A call whose stream the user broke off was never decided, and has no result.
    """
    results = [part for one in messages for part in one.parts if isinstance(part, ToolReturnPart)]
    answered = {part.tool_call_id for part in results if part.outcome != "interrupted"}
    calls: list[Any] = []
    loaded_at, may_be_gated = None, False
    for message in messages:
        if not isinstance(message, ModelResponse):
            if _ui_message_id(message) and message.parts:
                loaded_at = getattr(message.parts[0], "timestamp", None)
            continue
        if _ui_message_id(message):  # Of the steps in one message of Vercel's, only the first has the id.
            # Only with its metadata does a response get its own time back, and a gate's report would be there too.
            has_metadata = loaded_at and message.timestamp < loaded_at
            may_be_gated = bool(Kept.of(message).report or not has_metadata)
        if may_be_gated and not message.model_name:
            calls += (call for call in message.tool_calls if call.tool_call_id in answered)
    return calls


def leaves_a_mark(policy: Policy, tool: str) -> bool:
    """Whether a call to this tool can change how later calls are decided."""
    plan = policy.plans(None).get(tool, None)
    if plan.counters or plan.memories or plan.default or plan.second.rules or tool in policy.tool_names:
        return True
    return any(reads_state(path) and not _is_by_tool(path) for path in policy.deciding_reads(policy.enforced))


def _is_by_tool(path: tuple[str, ...]) -> bool:
    """Whether only calls to tools that the policy names can change this value."""
    kind = path[1] if path[1:] else ""
    return kind in ("counters", "memory") or (kind in ("calls", "succeeded") and len(path) > 2)


def last_response(messages: Sequence[Any]) -> Any:
    """The model's latest message, or None."""
    return next((one for one in reversed(messages) if isinstance(one, ModelResponse)), None)


def _ui_message_id(message: Any) -> Any:
    return (message.metadata or {}).get(_SERVER_SIDE, {}).get("ui_message_id")


def last_results(messages: Sequence[Any]) -> dict[str, object]:
    """The results since the last response, which show what ran outside the agent."""
    results: list[Any] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            break
        results += (part for part in message.parts if isinstance(part, ToolReturnPart))
    return {part.tool_call_id: part.content if part.outcome == "success" else Exception() for part in results}


def turn_of(ctx: Any, response: Any) -> Turn:
    """A response as Pydantic AI parsed it."""
    return Turn(
        calls=[read_call(part.tool_call_id, part.tool_name, part.args) for part in response.tool_calls],
        tools=[definition_of(tool) for tool in (ctx.tools | ctx.output_tools).values()],
        model=response.model_name,
        text=response.text or "",
        stop_word=response.finish_reason,
        output_tokens=response.usage.output_tokens,
        max_tokens=(ctx.model_settings or {}).get("max_tokens"),
    )


def definition_of(tool: Any) -> dict[str, Any]:
    """A `ToolDefinition` in MCP's shape."""
    annotations = {hint: getattr(tool.annotations, name, None) for hint, name in _HINTS.items()}
    return {"name": tool.name, "inputSchema": tool.parameters_json_schema, "annotations": annotations}
