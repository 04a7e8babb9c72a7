"""Pydantic AI: `Agent(..., capabilities=[GateCapability(gate)])`.

It is the innermost capability, so it is first to see a response and last to see a call. A turn is decided only when
the agent acts on it, since another capability may replace the response, or serve it from a cache.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, Unpack

from callgate.gate import Gate
from callgate.host import KEY, TWO_GATES, Conversation, Keeper, Options, Tap, Turn, importing
from callgate.model import Decision
from callgate.policy import PolicySource
from callgate.rollout.bounded import keep_latest

with importing("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        DeferredToolRequests,
        ModelRetry,
        ToolFailed,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import ModelResponse, ToolCallPart
    from pydantic_ai.models.wrapper import WrapperModel

    from callgate.integrations.pydantic_ai.messages import (
        Kept,
        browser_calls,
        definition_of,
        last_response,
        last_results,
        leaves_a_mark,
        turn_of,
    )
    from callgate.integrations.pydantic_ai.toolsets import Call, GatedToolset, plain, under_way

__all__ = ["GateCapability"]

MAX_CONVERSATIONS = 1024


@dataclass(slots=True)
class _Remembered:
    """What this process knows of a conversation, for a history that was trimmed or has come from a browser."""

    snapshot: dict[str, Any] = field(default_factory=dict)
    call_ids: set[str] = field(default_factory=set)
    """Of the calls that the snapshot accounts for."""


_latest: dict[tuple[str, str], _Remembered] = {}
"""By gate and conversation."""
_calling: ContextVar[str | None] = ContextVar("callgate_calling", default=None)
"""The id of the conversation whose tool is running."""


class GateCapability(AbstractCapability[Any]):
    """Gates an agent. A conversation is one rollout, kept in its messages.

    Under `stream_output()`, an output function runs only once, on the whole call. A call that a wrapper toolset edits
    or repeats is claimed again at its tool, where an ask is rejected. For a history that has lost its snapshot, the
    process remembers its latest 1,024 conversations.

    Args:
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: The `Options` of each rollout. A function among them is given the `RunContext`.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown.
        ValueError: From a run that has two gates, or whose policy keeps state that the conversation has lost.
    """

    _conversation: Conversation
    _call_ids: set[str]

    def __init__(self, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> None:
        self._keeper = Keeper(gate, options)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: Any) -> Self:
        own = copy(self)
        own._begin()
        return own

    def _begin(self) -> None:
        self._tap, self._decided_step, self._must_end = Tap(), 0, False
        self._parsed: Turn | None = None
        """The latest response as it left the model, before another capability could edit it."""
        self._stream: Any = None
        self._decisions: dict[str, Decision] = {}
        self._kept = Kept()
        self._validated: dict[str, _Validated] = {}

    def get_wrapper_model(self, model: Any) -> Any:
        return _TappedModel(model, self)

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return GatedToolset(toolset, self._run_tool)

    async def before_run(self, ctx: Any) -> None:
        gates: list[object] = []
        ctx.root_capability.apply(gates.append)
        if sum(isinstance(one, GateCapability) for one in gates) > 1:
            raise ValueError(TWO_GATES)
        saved, last = self._saved(ctx), last_response(ctx.messages)
        # A sub-agent that is given its parent's messages has its parent's conversation id.
        part = ctx.run_id if _calling.get() == ctx.conversation_id else ""
        self._conversation = await self._keeper.step(self._keeper.start, ctx, ctx.conversation_id, saved, part)
        # A history may end in calls that no gate has decided, or none that is remembered here.
        is_decided = last and Kept.of(last).report and (saved or self._keeper.gate.store)
        is_open = last and any(call.tool_call_id in self._conversation.decisions for call in last.tool_calls)
        self._decided_step = 0 if is_decided or is_open else -1
        if is_decided:
            self._kept.report.update(Kept.of(last).report)
            self._kept.report.pop("state", None)

    def _saved(self, ctx: Any) -> dict[str, Any] | None:
        """The snapshot from which this run goes on."""
        gate, responses = self._keeper.gate, [one for one in reversed(ctx.messages) if isinstance(one, ModelResponse)]
        kept = [Kept.of(one) for one in responses]
        remembered = _latest.get((gate.name, ctx.conversation_id)) if ctx.messages and not gate.store else None
        remembered = remembered or _Remembered()
        found = [
            *(one.snapshot for one in kept),
            remembered.snapshot,
            # The first release kept it where a browser can write. A response that came from one has no model's name.
            *(Kept.of(one).report.get("state") for one in responses if one.model_name),
        ]
        is_lost = not any(found) and any(one.report for one in kept)
        # Another worker has served this conversation, before this one or since.
        returned = [] if any(one.snapshot for one in kept) else browser_calls(ctx.messages)
        unseen_tools = {call.tool_name for call in returned if call.tool_call_id not in remembered.call_ids}
        is_behind = any(leaves_a_mark(gate.policy, name) for name in unseen_tools)
        if (is_lost or is_behind) and gate.policy.keeps_state and not gate.store:
            raise ValueError(
                "This history has lost its rollout's counts and memory, as one that comes from a browser does, and "
                "this process has not seen all of it lately. Give the gate a `store`, and keep the `conversation_id`."
            )
        self._call_ids = remembered.call_ids
        self._call_ids.update(call.tool_call_id for response in responses for call in response.tool_calls)
        return next(filter(None, found), None)

    async def after_run(self, ctx: Any, *, result: Any) -> Any:
        await self._keeper.step(self._save, ctx, not isinstance(result.output, DeferredToolRequests))
        return result

    async def on_run_error(self, ctx: Any, *, error: BaseException) -> Any:
        if hasattr(self, "_conversation"):
            # A resume that fails at once leaves the asks of the paused turn open, so that it can be tried again.
            await self._keeper.last_step(self._save, ctx, bool(self._decisions))
        raise error

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        await self._keeper.step(self._save, ctx, True)
        if self._must_end:
            ctx.cancel()  # Only now, when each call of the stopped turn has its result.
        self._tap.exchanges.clear()
        return request_context

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        if self._decided_step == ctx.run_step:
            return self._mended(response)  # `run_stream` has acted on it already.
        self._parsed = turn_of(ctx, response)
        return response

    async def before_node_run(self, ctx: Any, *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            original = node.model_response
            await self._decide(ctx, original)
            node.model_response = self._mended(original)
            ctx.messages[:] = [node.model_response if one is original else one for one in ctx.messages]
        return node

    async def before_tool_validate(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        """Refuse here, before a call is put to a person or handed out to be run elsewhere."""
        id, conversation = call.tool_call_id, self._conversation
        await self._decide_latest(ctx)
        if tool_def.kind == "external":
            await self._keeper.step(conversation.claim, id, call.tool_name, args, False, definition_of(tool_def))
        if (refusal := conversation.refusal(id)) is not None:
            raise ToolFailed(refusal)
        # An approval answers the ask that waits, and no later one. Or it covers arguments that the person gave.
        is_override = ctx.tool_call_approved and id in conversation.decisions and _is_override(ctx, call)
        if ctx.tool_call_approved and not is_override:
            await self._keeper.step(conversation.answer, id, True)
        self._validated[id] = _Validated(call.tool_name, args, {}, is_override)
        return args

    async def after_tool_validate(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        self._validated[call.tool_call_id].values = plain(args)
        return args

    async def before_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        if self._conversation.action(call.tool_call_id) == "ask" and not ctx.tool_call_approved:
            await self._claim(ctx, call.tool_name, args, tool_def)  # Before a toolset takes the call elsewhere.
            await self._keeper.step(self._conversation.release, call.tool_call_id)
        return args

    async def before_output_validate(self, ctx: Any, *, output_context: Any, output: Any) -> Any:
        call = output_context.tool_call
        if ctx.partial_output:
            if call and output_context.has_function:
                raise ModelRetry("An output function runs only on a whole call.")  # The stream passes over this.
            return output
        if self._stream and not isinstance(ctx.messages[-1], ModelResponse):
            await self._decide(ctx, self._stream.get())
        await self._decide_latest(ctx)
        if call and (refusal := self._conversation.refusal(call.tool_call_id)) is not None:
            raise ModelRetry(refusal)
        if call:
            self._validated[call.tool_call_id] = _Validated(call.tool_name, output, {})
        return output

    async def wrap_output_process(self, ctx: Any, *, output_context: Any, output: Any, handler: Any) -> Any:
        if ctx.partial_output or not (call := output_context.tool_call):
            return await handler(output)
        id, about = call.tool_call_id, self._validated.get(call.tool_call_id)
        claim = id, call.tool_name, about.raw if about else call.args, False, definition_of(output_context.tool_def)
        if (decision := await self._keeper.step(self._conversation.claim, *claim)).action != "execute":
            raise ModelRetry(decision.message or "")
        return await self._keeper.run(handler(output), partial(self._finish, id))

    async def _decide_latest(self, ctx: Any) -> None:
        """A node that is streamed runs its tools before `before_node_run`."""
        if self._decided_step == ctx.run_step or ctx.realtime:
            return
        for place in reversed(range(len(ctx.messages))[-2:]):
            if isinstance(response := ctx.messages[place], ModelResponse):
                await self._decide(ctx, response)
                ctx.messages[place] = self._mended(response)
                return

    async def _decide(self, ctx: Any, response: Any) -> None:
        """Decide this step's response, unless that is done. A run that is resumed begins at step 0."""
        if self._decided_step == ctx.run_step:
            return
        turn, parsed, self._decided_step = turn_of(ctx, response), self._parsed, ctx.run_step
        if parsed and [call.id for call in parsed.calls] == [call.id for call in turn.calls]:
            turn = parsed  # A claim will show what was edited since.
        self._decisions = await self._keeper.step(self._conversation.decide, turn, self._tap)
        self._call_ids.update(self._decisions)
        self._kept = Kept.of(self._stream) if self._stream else Kept()
        self._must_end = bool(self._conversation.stop_reason)
        self._parsed = self._stream = None
        self._tap.exchanges.clear()
        await self._keeper.step(self._save, ctx, False)

    def _mended(self, response: Any) -> Any:
        """A copy, since a cache may hold the original. As it is, a cut call would end the run."""
        parts, decisions = list(response.parts), iter(self._decisions.items())
        for place, part in enumerate(parts):
            if isinstance(part, ToolCallPart) and self._decisions:
                id, decision = next(decisions)
                is_whole = decision.call.args is not None and part.has_content()
                parts[place] = replace(part, tool_call_id=id, args=part.args if is_whole else "{}")
        return replace(response, parts=parts, metadata=self._kept.added_to(response.metadata))

    def _save(self, ctx: Any, has_ended: bool) -> None:
        if has_ended:
            self._conversation.close(last_results(ctx.messages))
        gate = self._keeper.gate
        self._kept.report.update(self._conversation.report())
        if not gate.store:
            snapshot = self._conversation.snapshot()
            self._kept.snapshot.clear()
            self._kept.snapshot.update(snapshot)
            remembered = _Remembered(snapshot, self._call_ids)
            keep_latest(_latest, (gate.name, ctx.conversation_id), remembered, MAX_CONVERSATIONS)

    async def _run_tool(self, call_tool: Any, name: str, args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        await self._claim(ctx, name, args, tool.tool_def)
        calling = _calling.set(ctx.conversation_id)
        claimed = under_way.set(Call(ctx, name, plain(args), tool.tool_def, self._claim_again))
        try:
            return await self._keeper.run(call_tool(name, args, ctx, tool), partial(self._finish, ctx.tool_call_id))
        finally:
            under_way.reset(claimed)
            _calling.reset(calling)

    async def _claim_again(self, call: Call, args: dict[str, Any]) -> None:
        """Nobody can be asked here, since a resume would begin with the call as it was before the toolset's edit."""
        if not call.has_arrived:
            await self._keeper.step(self._conversation.release, call.ctx.tool_call_id)
        await self._claim(call.ctx, call.name, args, call.tool_def, may_ask=False)

    async def _claim(self, ctx: Any, name: str, args: dict[str, Any], tool_def: Any, may_ask: bool = True) -> None:
        """Raises unless the call may run. Validation fills in defaults and makes objects, which is no edit."""
        id, values = ctx.tool_call_id, plain(args)
        approved = None if may_ask and _can_pause(ctx) else False
        if (validated := self._validated.get(id)) and validated.values == values:
            name, values = validated.name, validated.raw
            approved, validated.approved = validated.approved or approved, False
        decision = await self._keeper.step(
            self._conversation.claim, id, name, values, approved, definition_of(tool_def)
        )
        self._must_end |= decision.action == "stop"
        if decision.action == "ask":
            raise ApprovalRequired(metadata={KEY: decision.message, "args": decision.call.args})
        if decision.action != "execute":
            raise ToolFailed(decision.message or "")

    def _finish(self, id: str, result: object) -> None:
        if isinstance(result, ApprovalRequired):
            self._conversation.release(id)
        elif not isinstance(result, CallDeferred):
            self._conversation.record(id, result.return_value if isinstance(result, ToolReturn) else result)


@dataclass(slots=True)
class _Validated:
    """A call's arguments as they went into validation, and as they came out."""

    name: str
    raw: Any
    values: Any
    approved: bool = False
    """Whether a person gave these arguments, which approves them for one run."""


class _TappedModel(WrapperModel):
    """A stream is opened by the task that reads it, where no hook runs."""

    def __init__(self, wrapped: Any, gate: GateCapability) -> None:
        super().__init__(wrapped)
        self._gate = gate

    async def request(self, *args: Any, **kwargs: Any) -> Any:
        with self._gate._tap.listening():
            return await super().request(*args, **kwargs)

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            with self._gate._tap.listening():
                stream = self._gate._stream = await stack.enter_async_context(super().request_stream(*args, **kwargs))
            stream.metadata = Kept().added_to(stream.metadata)  # `run_stream` keeps a response that no hook sees.
            yield stream


def _is_override(ctx: Any, call: Any) -> bool:
    response = last_response(ctx.messages)
    sent = response.tool_calls if response else []
    return any(one.tool_call_id == call.tool_call_id and one.args != call.args for one in sent)


def _can_pause(ctx: Any) -> bool:
    """Whether this run can end on a request for approval, or has a handler for one. Neither fact is public."""
    allowed = ctx._output_submitter and ctx._output_submitter.ctx.deps.output_schema.allows_deferred_tools
    return bool(allowed or ctx.root_capability._handles_deferred_tool_calls(ctx))
