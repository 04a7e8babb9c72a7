"""Inspect: `Task(..., solver=guard(react(...), gate))`.

Approvers never see the stop reason, nor a call that Inspect could not parse, and the first to approve silences the
rest. So the gate stands in `Model.generate` and in the private functions that run a tool or a handoff. All three pass
through untouched outside a guarded solver.
"""

import json
import sys
from contextvars import ContextVar
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, wraps
from typing import Any, NoReturn, Unpack

from anyio import Lock

from callgate.formats import read_call
from callgate.gate import Gate
from callgate.host import KEY, NO_APPROVER, TWO_GATES, Conversation, Keeper, Options, Tap, Turn, importing
from callgate.ids import new_id
from callgate.policy import PolicySource

with importing("inspect-ai"):
    from inspect_ai.agent import Agent
    from inspect_ai.agent._bridge.util import in_bridge_model_generate
    from inspect_ai.agent._handoff import AgentTool
    from inspect_ai.approval import Approver, human_approver
    from inspect_ai.log import transcript
    from inspect_ai.model import ChatMessageTool, Model, _call_tools
    from inspect_ai.solver import Solver, chain, solver
    from inspect_ai.tool import ToolCallContent, ToolCallView, ToolDef, ToolInfo, ToolSource
    from inspect_ai.tool._tool import ToolApprovalError, ToolParsingError
    from inspect_ai.util import LimitExceededError, store

__all__ = ["guard"]


@dataclass(slots=True)
class _Drafts:
    """The messages that were drawn from one history, outside any fork. Only one of them counts at a time."""

    ids: list[str] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)
    """Each is decided and its asks are answered before the next takes its place."""


@dataclass(slots=True)
class _Sample:
    keeper: Keeper
    approver: Any
    latest: Conversation
    open_turns: dict[str, Conversation] = field(default_factory=dict)
    """By the id of the model's message. Any number of a sample's agents may be in the middle of a turn."""
    running: list[str] = field(default_factory=list)
    """That id, once for each call that is under way."""
    drafts: dict[object, _Drafts] = field(default_factory=dict)
    """By Inspect's store, of which each fork has its own, and the history's last message."""
    rivals: dict[str, list[str]] = field(default_factory=dict)
    """For each of the model's messages, the ids of its drafts."""
    bridged: set[str] = field(default_factory=set)
    """The calls that were handed to a bridged agent, whose results show only in a later history."""


_sample: ContextVar[_Sample | None] = ContextVar("callgate_sample", default=None)


def guard(
    agent: Agent | Solver | list[Solver],
    gate: Gate | PolicySource = None,
    *,
    approver: Approver | None = None,
    **options: Unpack[Options],
) -> Solver:
    """Put an agent behind the gate. Each sample is one rollout, sub-agents included.

    A rejected call's error has the type `parsing`. Of several outputs that are drawn from one history, only the one
    that is acted on counts.

    Args:
        agent: An agent, a solver or a list of solvers.
        gate: A `Gate`, or a policy as `Gate` takes it.
        approver: Answers asks. The default is `human_approver()` when there is a terminal.
        options: The `Options` of each rollout. A function among them is given the `TaskState`.

    Returns:
        A solver that runs `agent`.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown.
        ValueError: From the solver, if it runs inside another guarded one.
    """
    keeper, inner = Keeper(gate, options), chain(agent)
    if approver is None and sys.stdin and sys.stdin.isatty():
        approver = human_approver()

    @solver(name=KEY)
    def guarded() -> Any:
        async def solve(state: Any, generate: Any) -> Any:
            if _sample.get():
                raise ValueError(TWO_GATES)
            _patch()
            # A sample that is retried keeps its uuid, under which a store would find the failed attempt.
            id = f"{state.uuid}-{new_id()}" if keeper.gate.store else state.uuid
            sample = _Sample(keeper, approver, await keeper.step(keeper.start, state, id))
            token = _sample.set(sample)
            try:
                return await inner(state, generate)
            finally:
                _sample.reset(token)
                await keeper.last_step(_close, sample, list(sample.open_turns), state.messages)
                state.store.set(KEY, await keeper.last_step(sample.latest.report))

        return solve

    return guarded()


@cache
def _patch() -> None:
    generate, call_tool, agent_handoff = Model.generate, _call_tools.call_tool, _call_tools.agent_handoff

    @wraps(generate)
    async def gated_generate(self: Any, input: Any, tools: Any = (), *args: Any, **kwargs: Any) -> Any:
        if (sample := _sample.get()) is None:
            return await generate(self, input, tools or [], *args, **kwargs)
        if tools:
            _end_if_stopped(sample.latest)
        # Inspect may call `generate` again inside this call, and only the output that it settles on is a turn.
        token = _sample.set(None)
        try:
            with Tap().listening() as tap:
                output = await generate(self, input, tools or [], *args, **kwargs)
        finally:
            _sample.reset(token)
        # A call with no tools, such as a summary or a simulated user, is no turn of the agent's.
        if output.empty or not (tools or output.message.tool_calls):
            return output
        turn = await _turn(output, tools, getattr(kwargs.get("config"), "max_tokens", None) or self.config.max_tokens)
        history = [] if isinstance(input, str) else list(input)
        drafts = sample.drafts.setdefault((id(store()), history[-1].id), _Drafts()) if history else _Drafts()
        async with drafts.lock:
            return await _decided(sample, output, turn, tap, history, drafts.ids)

    @wraps(call_tool)
    async def gated_call_tool(
        tools: Any, text: Any, message_id: Any, call: Any, event: Any, history: Any, on_execute: Any = None
    ) -> Any:
        if (sample := _sample.get()) is None:
            return await call_tool(tools, text, message_id, call, event, history, on_execute)
        conversation = sample.open_turns.get(message_id) or await _taken_up(sample, message_id)
        tools = [copy(tool) if tool.name == call.function else tool for tool in tools]

        def about_to_run(final: Any) -> None:
            """Inspect calls this after its approvers and monitors. It cannot wait, so the tool makes the claim."""
            tool = next(tool for tool in tools if tool.name == final.function)
            run = agent_handoff if isinstance(tool.tool, AgentTool) else tool.tool

            async def claimed(*args: Any, **kwargs: Any) -> Any:
                await _claim(sample, conversation, final, tool, history)
                return await sample.keeper.run(run(*args, **kwargs), finish)

            def finish(result: Any) -> None:
                adds_messages = run is agent_handoff and isinstance(result, tuple)
                conversation.record(final.id, result[0] if adds_messages else result)

            vars(claimed).update(getattr(run, "__dict__", {}))
            setattr(tool, KEY if run is agent_handoff else "tool", claimed)
            if on_execute:
                on_execute(final)

        sample.running.append(message_id)
        try:
            return await call_tool(tools, text, message_id, call, event, history, about_to_run)
        except (ToolApprovalError, ToolParsingError):
            await sample.keeper.step(conversation.withdraw, call.id)
            raise
        finally:
            sample.running.remove(message_id)

    Model.generate = gated_generate  # type: ignore[method-assign, unused-ignore]
    _call_tools.call_tool = gated_call_tool  # type: ignore[assignment, unused-ignore]
    _call_tools.agent_handoff = lambda tool, *args: getattr(tool, KEY, agent_handoff)(tool, *args)


def _close(sample: _Sample, ids: list[str], history: list[Any]) -> str | None:
    """Close the turns of these messages. Gives the name of a conversation that is now free."""
    results = {
        one.tool_call_id or "": one.text for one in history if isinstance(one, ChatMessageTool) and not one.error
    }
    name = None
    for id in ids:
        if conversation := sample.open_turns.pop(id, None):
            for call_id in sample.bridged & conversation.decisions.keys() & results.keys():
                conversation.record(call_id, results[call_id])
            conversation.close(results)
            name = conversation.name
    return name


async def _taken_up(sample: _Sample, message_id: str) -> Conversation:
    """For a message with no open turn. If it is an earlier draft, the later ones stop counting."""
    if (drafts := sample.rivals.get(message_id)) is None:
        return sample.latest
    await sample.keeper.step(_close, sample, [id for id in drafts if id != message_id and id not in sample.running], [])
    return sample.open_turns.setdefault(message_id, await sample.keeper.step(sample.latest.beside, new_id()))


async def _decided(sample: _Sample, output: Any, turn: Turn, tap: Tap, history: list[Any], drafts: list[str]) -> Any:
    """A copy of the output, since a cache may hold the original, with each refused call marked."""
    step, message = sample.keeper.step, output.message.model_copy()
    # A sub-agent inherits the message that handed off to it, while that turn's other calls have yet to run.
    earlier = [*(id for one in history for id in sample.rivals.get(one.id, ())), *drafts]
    ended = [id for id in earlier if id in sample.open_turns and id not in sample.running]
    drafts.append(message.id)
    sample.rivals[message.id] = drafts
    name = await step(_close, sample, ended, history)
    conversation = sample.open_turns[message.id] = await step(sample.latest.beside, name or new_id())
    decisions = await step(conversation.decide, turn, tap)
    sample.latest, calls = conversation, []
    if decisions:
        _end_if_stopped(conversation)
    for call, (id, decision) in zip(message.tool_calls or [], decisions.items(), strict=True):
        # Inspect reads empty text as a null for the first parameter.
        calls.append(call := replace(call, id=id, arguments=deepcopy(decision.call.args or {})))
        if decision.call.args is None and (responses := sys.modules.get("inspect_ai.model._openai_responses")):
            responses.forget_openai_tool_call(id)  # Or its text is sent again, and servers refuse broken JSON.
        await _ask(sample, conversation, call, [*history, message])
        if in_bridge_model_generate() and conversation.refusal(id) is not None:
            _end(f"callgate refused a call of a bridged agent, which runs its own tools ({decision.rule}).")
        # Inspect answers a call that has a parse error with that text, and never runs it.
        call.parse_error = conversation.refusal(id)
        if call.parse_error is not None:
            transcript().info({"call": id, "tool": call.function, "rule": decision.rule}, source=KEY)
        elif in_bridge_model_generate():
            sample.bridged.add(id)
            await step(conversation.claim, id, call.function, call.arguments)
    message.tool_calls = calls or message.tool_calls
    first = output.choices[0].model_copy(update={"message": message})
    return output.model_copy(update={"choices": [first, *output.choices[1:]]})


async def _claim(sample: _Sample, conversation: Conversation, call: Any, tool: Any, history: list[Any]) -> None:
    """Raises unless the call may run."""
    definition = None if conversation.knows(call.function) else (await _definitions([tool]))[0]
    claim = call.id, call.function, call.arguments, None, definition
    if (await sample.keeper.step(conversation.claim, *claim)).action == "ask":
        await _ask(sample, conversation, call, history)
        await sample.keeper.step(conversation.claim, *claim)
    if (refusal := conversation.refusal(call.id)) is not None:
        raise ToolParsingError(refusal)


async def _ask(sample: _Sample, conversation: Conversation, call: Any, history: list[Any]) -> None:
    if conversation.action(call.id) != "ask":
        return
    decision, reason = "reject", NO_APPROVER
    if sample.approver:
        why = ToolCallContent(format="text", content=conversation.decisions[call.id].message or "")
        shown = call.view or ToolCallContent(format="text", content=f"{call.function}({json.dumps(call.arguments)})")
        approval = await sample.approver(history[-1].text, call, ToolCallView(context=why, call=shown), history)
        decision, reason = approval.decision, approval.explanation
    await sample.keeper.step(conversation.answer, call.id, decision == "approve", None, reason)
    if decision == "terminate":
        _end("The approver ended the run.")


def _end_if_stopped(conversation: Conversation) -> None:
    if conversation.stop_reason:
        _end(f"callgate stopped the run ({conversation.stop_reason}).")


def _end(message: str) -> NoReturn:
    """Inspect ends a sample at a limit without an error, and still scores it."""
    raise LimitExceededError("custom", value=1, limit=1, message=message)


async def _turn(output: Any, tools: Any, max_tokens: int | None) -> Turn:
    return Turn(
        calls=[_call(call) for call in output.message.tool_calls or []],
        tools=await _definitions(tools),
        model=output.model,
        text=output.message.text,
        stop_word=None if output.stop_reason == "unknown" else output.stop_reason,
        output_tokens=output.usage.output_tokens if output.usage else None,
        max_tokens=max_tokens,
    )


def _call(call: Any) -> Any:
    read = read_call(call.id, call.function, call.arguments)
    if call.parse_error:
        read.args, read.syntax = None, "malformed"
    return read


async def _definitions(tools: Any) -> list[dict[str, Any]]:
    definitions = []
    for tool in [tools] if isinstance(tools, ToolSource) else tools:
        if isinstance(tool, ToolSource):
            definitions += await _definitions(await tool.tools())
            continue
        info = tool if isinstance(tool, ToolDef | ToolInfo) else ToolDef(tool)
        definitions.append({"name": info.name, "inputSchema": info.parameters.model_dump(exclude_none=True)})
    return definitions
