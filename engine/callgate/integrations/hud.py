"""hud: `guard(agent, gate)` for its Claude, OpenAI, OpenAI-compatible and Gemini agents.

hud has no hooks. The private methods that callgate overrides are all in `_Gated`.
"""

from copy import deepcopy
from functools import lru_cache, partial
from typing import Any, NoReturn, TypeVar, Unpack

from callgate.formats import read_call, read_request
from callgate.gate import Gate
from callgate.host import KEY, NO_APPROVER, Conversation, Keeper, Options, Tap, Turn, importing, mix_in
from callgate.policy import PolicySource

with importing("hud"):
    from hud.agents.tool_agent import TRUNCATION_FINISH_REASONS, ToolAgent
    from hud.types import MCPToolResult
    from mcp.types import ImageContent, TextContent

__all__ = ["guard"]

AgentT = TypeVar("AgentT")

_ONE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


def guard(agent: AgentT, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> AgentT:
    """Gate an agent in place. Each of its runs is a rollout.

    Args:
        agent: One of hud's Claude, OpenAI, OpenAI-compatible or Gemini agents.
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: The `Options` of each rollout. A function among them is given hud's `Run`.

    Returns:
        The same agent.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown, or the agent runs its tools outside hud's loop.
        ValueError: The agent has a gate already.
    """
    if not isinstance(agent, ToolAgent):
        raise TypeError(
            f"A {type(agent).__name__} does not run its tools in hud's loop, so it cannot be gated there. "
            "For Claude Code, use `callgate hook`."
        )
    return mix_in(agent, _Gated, Keeper(gate, options))


class _Gated:
    config: Any
    _keeper: Keeper

    def dump(self) -> NoReturn:
        raise ValueError(
            "A gated agent cannot run hosted, where hud would rebuild it without its gate. "
            "Run its loop here, with HUDRuntime or LocalRuntime."
        )

    async def _loop(self, run: Any, state: Any) -> None:
        keeper = _with_stop_on(self._keeper, frozenset(self.config.stop_on))
        conversation = state.callgate = await keeper.step(keeper.start, run, run.trace_id)
        for name, tool in state.tools.items():
            tool.execute = partial(self._claimed, name, tool, state, tool.execute)  # hud builds them for each run.
        try:
            await super()._loop(run, state)  # type: ignore[misc]
        finally:
            await keeper.last_step(conversation.close)
            run.trace.extra[KEY] = await keeper.last_step(conversation.report)
        run.trace.stop_reason = conversation.stop_reason or run.trace.stop_reason

    async def get_response(self, state: Any, **kwargs: Any) -> Any:
        with Tap().listening() as tap:
            step = await super().get_response(state, **kwargs)  # type: ignore[misc]
        step = step.model_copy(update={"tool_calls": [call.model_copy() for call in step.tool_calls]})
        if not self._may_be_continued(step):
            await self._keeper.step(_decide, step, state, _turn(step, state, self.config), tap)
        return step

    def _may_be_continued(self, step: Any) -> bool:
        """hud's `stop_on` passes over a turn with no calls, which `auto_respond` may then answer."""
        only_hud_stops = "length" in self.config.stop_on and "length" not in self._keeper.gate.stop_on
        cut_text = not step.tool_calls and step.finish_reason in TRUNCATION_FINISH_REASONS
        return bool(self.config.auto_respond and only_hud_stops and cut_text)

    def _stop_condition(self, step: Any) -> Any:
        return step.stop_reason

    async def _dispatch_call(self, call: Any, state: Any) -> Any:
        state.callgate_id = state.callgate_ids.get(id(call), call.id)
        if (refusal := state.callgate.refusal(state.callgate_id)) is not None:
            return _refusal(refusal, state.tools.get(call.name))
        return await super()._dispatch_call(call, state)  # type: ignore[misc]

    async def _claimed(self, name: str, tool: Any, state: Any, execute: Any, args: Any) -> Any:
        """In place of a tool's `execute`, since a subclass may edit or repeat a call on its way there."""
        conversation, call_id = state.callgate, state.callgate_id
        decision = await self._keeper.step(conversation.claim, call_id, name, args, False)
        if decision.action != "execute":
            return _refusal(decision.message, tool)
        return await self._keeper.run(execute(args), partial(conversation.record, call_id))


@lru_cache(maxsize=64)
def _with_stop_on(keeper: Keeper, stop_on: frozenset[str]) -> Keeper:
    """With hud's own `stop_on`, whose values are a stop value and a tag of the default policy."""
    return Keeper(keeper.gate.with_stop_on(stop_on), keeper.options) if stop_on else keeper


def _decide(step: Any, state: Any, turn: Turn, tap: Tap) -> None:
    conversation: Conversation = state.callgate
    decisions = conversation.decide(turn, tap)
    # By position, since hud has put the provider's ids in its history, and they may repeat.
    state.callgate_ids = {id(call): call_id for call, call_id in zip(step.tool_calls, decisions, strict=True)}
    for call, (call_id, decision) in zip(step.tool_calls, decisions.items(), strict=True):
        conversation.answer(call_id, False, reason=NO_APPROVER)
        if decision.action == "execute":
            # hud keeps a last call at a token limit from running by making text of it. The policy decides that now.
            call.arguments = deepcopy(decision.call.args)
    # Servers refuse a Chat history whose arguments are no JSON object. hud replaces only those that are no JSON.
    if isinstance(last := state.messages[-1], dict) and last.get("tool_calls"):
        last = state.messages[-1] = deepcopy(last)
        for sent, decision in zip(last["tool_calls"], decisions.values(), strict=False):
            if decision.call.args is None:
                sent["function"]["arguments"] = "{}"
    step.extra = {**step.extra, KEY: conversation.report()}
    step.stop_reason = conversation.stop_reason or step.stop_reason


def _turn(step: Any, state: Any, config: Any) -> Turn:
    return Turn(
        calls=[read_call(call.id, call.name, call.arguments) for call in step.tool_calls],
        tools=[_definition(name, tool) for name, tool in state.tools.items()],
        model=step.model or config.model,
        text=step.content or "",
        stop_word=step.finish_reason,
        output_tokens=step.usage.completion_tokens if step.usage else None,
        max_tokens=read_request(vars(config) | getattr(config, "completion_kwargs", {})).max_tokens,
    )


def _definition(name: str, tool: Any) -> dict[str, Any]:
    if not hasattr(tool, "mcp_tool"):
        return {"name": name}
    return {"name": name, "inputSchema": tool.mcp_tool.inputSchema, "annotations": tool.mcp_tool.annotations}


def _refusal(message: str, tool: object) -> MCPToolResult:
    content: list[Any] = [TextContent(type="text", text=message)]
    if type(tool).__name__ == "OpenAIComputerTool":
        # The Responses API takes no answer to a computer call without a screenshot.
        content.append(ImageContent(type="image", data=_ONE_PIXEL, mimeType="image/png"))
    return MCPToolResult(content=content, isError=True)
