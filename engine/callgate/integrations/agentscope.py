"""AgentScope: `Agent(..., middlewares=[GateMiddleware(gate)])`.

Wherever it stands in that list, it moves next to the model and next to the tools, so that it is first to see a
response and last to see a call. A turn is decided once it is in the agent's context, whether or not a cache served it.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from inspect import isasyncgen
from typing import Any, Unpack

from callgate.formats import read_call
from callgate.gate import Gate
from callgate.host import KEY, TWO_GATES, Conversation, Keeper, Options, Tap, Turn, importing
from callgate.host.evidence import Evidence, read_turn
from callgate.policy import PolicySource
from callgate.tools import Toolset

with importing("agentscope"):
    from agentscope import event
    from agentscope.message import AssistantMsg, Msg, TextBlock, ToolCallState, ToolResultBlock, ToolResultState
    from agentscope.middleware import MiddlewareBase
    from agentscope.permission import PermissionBehavior, PermissionDecision, PermissionMode
    from agentscope.tool import FunctionTool, ToolChunk, ToolMiddlewareBase, ToolResponse
    from agentscope.types import ReplyFinishedReason

__all__ = ["GateMiddleware"]

_REPORT = f"{KEY}_reply"
_PAUSES = Msg, event.ReplyEndEvent, event.RequireUserConfirmEvent, event.RequireExternalExecutionEvent


@dataclass(slots=True)
class _Acting:
    """The call that is on its way to its tool."""

    keeper: Keeper
    conversation: Conversation
    call: Any
    has_own_middleware: bool
    values: dict[str, object] = field(default_factory=dict)
    """What the tool returned, by the text that AgentScope made of it."""


_acting: ContextVar[_Acting | None] = ContextVar("callgate_acting", default=None)


def _keeping_value(to_chunk: Any) -> Any:
    """Only this private step sees a tool's own value, which rules must read as they do in any other host."""

    def keeping(value: object) -> Any:
        chunk = to_chunk(value)
        if (acting := _acting.get()) and chunk is not value:
            acting.values[_shown(chunk.content)] = value
        return chunk

    return staticmethod(keeping)


FunctionTool._convert_func_result_to_chunk = _keeping_value(FunctionTool._convert_func_result_to_chunk)  # type: ignore[method-assign, unused-ignore]


class _ClaimLast(ToolMiddlewareBase):
    """It follows a tool's own middleware, which may edit or repeat a call."""

    async def on_tool_call(self, tool: Any, input_kwargs: Any, next_handler: Any) -> Any:
        if (acting := _acting.get()) and acting.has_own_middleware:
            args = {name: value for name, value in input_kwargs.items() if name != "_agent_state"}
            decision = await acting.keeper.step(
                acting.conversation.claim, acting.call.id, acting.call.name, args, False
            )
            if decision.action != "execute":
                yield _error_chunk(decision.message)
                return
        async for chunk in next_handler(**input_kwargs):
            yield chunk


class _Stopped(Exception):
    """Leaves the ReAct loop. It never leaves `on_reply`."""


@dataclass(slots=True)
class _Reply:
    """What is kept on an agent while it replies."""

    conversation: Conversation
    tap: Tap
    parsed: dict[tuple[str, ...], Evidence] = field(default_factory=dict)
    """This turn's responses as they left the model, before other middleware could edit them, by their calls' ids."""
    has_decided: bool = False
    has_unsaved_claim: bool = False


class GateMiddleware(MiddlewareBase):
    """Gates an agent. Its session is one rollout, kept in `agent.state`.

    Args:
        gate: A `Gate`, or a policy as `Gate` takes it.
        count_tokens: Whether a response that used all of its `max_tokens` counts as cut, whatever it claims.
        options: The `Options` of each rollout. A function among them is given the agent.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown.
        ValueError: From a run, if the agent has two gates.
    """

    def __init__(
        self, gate: Gate | PolicySource = None, *, count_tokens: bool = False, **options: Unpack[Options]
    ) -> None:
        self._keeper = Keeper(gate, options)
        self._count_tokens = count_tokens

    async def on_reply(self, agent: Any, input_kwargs: dict[str, Any], next_handler: Any) -> AsyncGenerator[Any, None]:
        if sum(isinstance(one, GateMiddleware) for one in agent._reply_middlewares) > 1:
            raise ValueError(TWO_GATES)
        for chain in agent._model_call_middlewares, agent._acting_middlewares:
            chain.sort(key=lambda one: one is self)
        agent._check_permission_middlewares.sort(key=lambda one: one is not self)
        state, step = agent.state, self._keeper.step
        conversation = await step(self._keeper.start, agent, state.session_id, state.middle_context.get(KEY))
        reply = agent._callgate = _Reply(conversation, Tap())
        try:
            async for item in next_handler(**input_kwargs):
                if isinstance(item, _PAUSES) or (
                    isinstance(item, event.ToolResultEndEvent) and reply.has_unsaved_claim
                ):
                    await step(_save, agent)  # Whoever reads this may store the agent's state at once.
                yield _with_report(item, agent) if isinstance(item, Msg) else item
        except _Stopped as stopped:
            await step(_save, agent)
            reason, usage = ReplyFinishedReason.INTERRUPTED, state.context[-1].usage
            yield event.ReplyEndEvent(session_id=state.session_id, reply_id=state.reply_id, finished_reason=reason)
            last = AssistantMsg(agent.name, str(stopped), id=state.reply_id, usage=usage, finished_reason=reason)
            yield _with_report(last, agent)
        finally:
            if agent._callgate is reply:  # A reply that its reader dropped may end after the next has begun.
                await self._keeper.last_step(_end, agent)

    async def on_model_call(self, agent: Any, input_kwargs: dict[str, Any], next_handler: Any) -> Any:
        with agent._callgate.tap.listening():
            response = await next_handler(**input_kwargs)
        if isasyncgen(response):
            return self._streamed(agent, input_kwargs, response)
        return await self._seen(agent, input_kwargs, response)

    async def on_reasoning(
        self, agent: Any, input_kwargs: dict[str, Any], next_handler: Any
    ) -> AsyncGenerator[Any, None]:
        """Decide the turn, and answer refused calls before the agent acts, which would put its own repairs first."""
        reply, conversation = agent._callgate, agent._callgate.conversation
        reply.tap, reply.parsed = Tap(), {}
        async for item in next_handler(**input_kwargs):
            yield item
        calls = agent.state.get_unfinished_tool_calls(agent.name)
        if not (evidence := reply.parsed.get(tuple(call.id for call in calls))):
            schemas = await agent.toolkit.get_tool_schemas(agent.state.tool_context.activated_groups)
            evidence = self._read(agent, await self._turn(agent, calls, schemas))
        for item in await self._keeper.step(_decide, agent, evidence, calls):
            yield item
        if calls and conversation.stop_reason:
            raise _Stopped(f"The run was stopped ({conversation.stop_reason}).")

    async def on_check_permission(self, agent: Any, input_kwargs: dict[str, Any], next_handler: Any) -> Any:
        call, tool, conversation = input_kwargs["tool_call"], input_kwargs["tool"], agent._callgate.conversation
        permission = await next_handler(**input_kwargs)
        if permission.behavior == PermissionBehavior.DENY:
            return permission
        # A person may have approved or edited it, and an external tool's call is never claimed again.
        if call.state == ToolCallState.ALLOWED or tool.is_external_tool or conversation.action(call.id) != "execute":
            cannot_ask = agent.state.permission_context.mode == PermissionMode.DONT_ASK
            approved = True if call.state == ToolCallState.ALLOWED else False if cannot_ask else None
            await self._keeper.step(conversation.claim, call.id, call.name, call.input, approved, _definition(tool))
            if not tool.is_external_tool or permission.behavior != PermissionBehavior.ALLOW:
                await self._keeper.step(conversation.release, call.id)
        if (refusal := conversation.refusal(call.id)) is not None:
            return PermissionDecision(PermissionBehavior.DENY, refusal)
        if conversation.action(call.id) == "ask":
            return PermissionDecision(
                PermissionBehavior.ASK, conversation.decisions[call.id].message, bypass_immune=True
            )
        return permission

    async def on_acting(self, agent: Any, input_kwargs: dict[str, Any], next_handler: Any) -> AsyncGenerator[Any, None]:
        call, conversation = input_kwargs["tool_call"], agent._callgate.conversation
        decision = await self._keeper.step(conversation.claim, call.id, call.name, call.input, False)
        agent._callgate.has_unsaved_claim = True
        if decision.action != "execute":
            refusal = _error_chunk(decision.message)
            yield refusal
            yield ToolResponse(id=call.id).append_chunk(refusal)
            return
        if own := getattr(await agent.toolkit.get_tool(call.name), "_middlewares", None):
            if not isinstance(own[-1], _ClaimLast):
                own.append(_ClaimLast())
            await self._keeper.step(conversation.release, call.id)
        _acting.set(acting := _Acting(self._keeper, conversation, call, bool(own)))
        async for item in next_handler(**input_kwargs):
            if isinstance(item, ToolResponse):
                _acting.set(None)
                text, failed = _shown(item.content), item.state != ToolResultState.SUCCESS
                await self._keeper.step(conversation.record, call.id, acting.values.get(text, text), failed)
            yield item

    async def _streamed(self, agent: Any, request: dict[str, Any], chunks: Any) -> AsyncGenerator[Any, None]:
        async with aclosing(chunks):
            # Some SDKs send their request only when the first chunk is asked for.
            with agent._callgate.tap.listening():
                chunk = await anext(chunks, None)
            while chunk is not None:
                yield await self._seen(agent, request, chunk) if chunk.is_last else chunk
                chunk = await anext(chunks, None)

    async def _seen(self, agent: Any, request: dict[str, Any], response: Any) -> Any:
        turn = await self._turn(agent, response.content, request["tools"])
        turn.model = request["current_model"].model
        turn.stop_word = "cancelled" if response.finished_reason == "interrupted" else None
        evidence = agent._callgate.parsed[tuple(call.id for call in turn.calls)] = self._read(agent, turn)
        seen, response = evidence.response, copy(response)
        response.metadata = {**response.metadata, KEY: {"stop": seen.stop, "raw_stop": seen.raw_stop}}
        return response

    def _read(self, agent: Any, turn: Turn) -> Evidence:
        return read_turn(turn, agent._callgate.tap, self._keeper.gate.policy.stop_reasons)

    async def _turn(self, agent: Any, blocks: list[Any], schemas: list[Any] | None) -> Turn:
        calls = [read_call(block.id, block.name, block.input) for block in blocks if block.type == "tool_call"]
        tools = {tool["name"]: tool for tool in Toolset.of(schemas or []).definitions}
        for name in {call.name for call in calls} & tools.keys():
            if tool := await agent.toolkit.get_tool(name):
                tools[name] = _definition(tool) | tools[name]
        text = "".join(block.text for block in blocks if block.type == "text")
        return Turn(calls, list(tools.values()), text=text, counts_tokens=self._count_tokens)


def _decide(agent: Any, evidence: Evidence, calls: list[Any]) -> list[Any]:
    """Gives the events that announce the results of refused calls."""
    conversation, state, events = agent._callgate.conversation, agent.state, []
    conversation.close(_results(agent))
    decisions = conversation.decide_evidence(evidence)
    agent._callgate.has_decided = True
    # Copies, since a cache may hold the originals. Servers refuse a history that holds broken JSON.
    mended = {
        id(call): call.model_copy(update={"id": call_id, "input": "{}" if decision.call.args is None else call.input})
        for call, (call_id, decision) in zip(calls, decisions.items(), strict=True)
    }
    if mended:
        state.context[-1].content = [mended.get(id(block), block) for block in state.context[-1].content]
    for call in mended.values():
        if (refusal := conversation.refusal(call.id)) is not None:
            error, ids = ToolResultState.ERROR, {"reply_id": state.reply_id, "tool_call_id": call.id}
            state.append_context(agent.name, [ToolResultBlock(id=call.id, name=call.name, output=refusal, state=error)])
            call.state = ToolCallState.FINISHED
            events += [
                event.ToolResultStartEvent(**ids, tool_call_name=call.name),
                event.ToolResultTextDeltaEvent(**ids, delta=refusal),
                event.ToolResultEndEvent(**ids, state=error),
            ]
    _reports(agent).append(conversation.report())
    _save(agent)
    return events


def _end(agent: Any) -> None:
    """Close the turn, unless the reply has paused, or is a resume that failed and can be tried again."""
    if agent._callgate.has_decided and not agent.state.get_awaiting_tool_calls(agent.name):
        agent._callgate.conversation.close(_results(agent))
    _save(agent)


def _error_chunk(message: str | None) -> Any:
    return ToolChunk(content=[TextBlock(text=message or "")], state=ToolResultState.ERROR)


def _save(agent: Any) -> None:
    agent._callgate.has_unsaved_claim = False
    agent.state.middle_context[KEY] = agent._callgate.conversation.snapshot()


def _results(agent: Any) -> dict[str, object]:
    """The latest results, which show what ran outside the agent."""
    results = [result for message in agent.state.context[-3:] for result in message.get_content_blocks("tool_result")]
    return {
        result.id: _shown(result.output) if result.state == ToolResultState.SUCCESS else Exception()
        for result in results
    }


def _shown(output: Any) -> str:
    """A block's own id and times differ between results that are the same."""
    return output if isinstance(output, str) else "\n".join(getattr(part, "text", part.type) for part in output)


def _definition(tool: Any) -> dict[str, Any]:
    return {"name": tool.name, "inputSchema": tool.input_schema, "annotations": {"readOnlyHint": tool.is_read_only}}


def _reports(agent: Any) -> list[dict[str, Any]]:
    """The report of each turn of the reply in progress."""
    kept, reply_id = agent.state.middle_context, agent.state.reply_id
    if kept.get(_REPORT, {}).get("reply_id") != reply_id:
        kept[_REPORT] = {"reply_id": reply_id, "turns": []}
    turns: list[dict[str, Any]] = kept[_REPORT]["turns"]
    return turns


def _with_report(message: Any, agent: Any) -> Any:
    if turns := _reports(agent):
        message.metadata[KEY] = {**turns[-1], "turns": list(turns)}
    return message
