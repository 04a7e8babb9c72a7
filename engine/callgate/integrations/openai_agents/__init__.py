"""The OpenAI Agents SDK: `guard(agent, gate)`, which covers the agents that it hands off to or uses as tools."""

from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast
from weakref import WeakKeyDictionary

from callgate.gate import Gate
from callgate.host import KEY, TWO_GATES, Options, importing, mix_in
from callgate.policy import PolicySource

with importing("openai-agents"):
    from agents import Agent, AgentHooks, FunctionTool, Handoff, handoff, run, run_state
    from agents.run_internal import resume_progress, run_loop, turn_preparation

    from callgate.integrations.openai_agents.turns import NamedKeeper, RolloutStopped, Turns

__all__ = ["RolloutStopped", "guard"]

AgentT = TypeVar("AgentT", bound=Agent[Any])

_is_loading: ContextVar[bool] = ContextVar("callgate_is_loading", default=False)
_load_nested_runs = run_state._restore_pending_nested_agent_tool_runs


def guard(agent: AgentT, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> AgentT:
    """Gate an agent in place. A run and its resumes are one rollout.

    An agent that it hands off to or uses as a tool takes the gate of the run that reaches it, unless it has another
    gate. A run that starts at such an agent, as with `result.last_agent`, has that gate too, and raises ValueError if
    there are several. An agent that was guarded with the same gate keeps its own `context`, and passes it on to the
    agents after it that have none.

    Args:
        agent: The agent at which runs start.
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: The `Options` of each rollout. A function among them is given the `RunContextWrapper`.

    Returns:
        The same agent.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown, or the agent is a `RealtimeAgent`.
        ValueError: The agent has a gate already.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"A {type(agent).__name__} cannot be gated, since its session shows no hook the model's turn.")
    if getattr(agent, "_keeper", None):
        raise ValueError(TWO_GATES)
    keeper = NamedKeeper(gate, options, agent.name)
    _spread(agent, keeper)
    cast(Any, type(agent))._keeper = keeper
    return agent


class _Gated:
    """An agent that was guarded, or that a guarded one leads to. That takes the gate of the run that reaches it."""

    _keeper: NamedKeeper | None
    _reached_by: "WeakKeyDictionary[NamedKeeper, None]"
    _when_alone: NamedKeeper | None
    """The gate for a run that starts at this agent, or None if agents with different ones lead to it."""

    @property
    def hooks(self) -> Any:
        return vars(self)["hooks"]

    @hooks.setter
    def hooks(self, own: Any) -> None:
        vars(self)["hooks"] = own if isinstance(own, _Hooks) else _Hooks(own or AgentHooks())

    async def get_all_tools(self, run_context: Any) -> list[Any]:
        """The SDK asks at each turn and each resume, in the task that then calls the model."""
        tools: list[Any] = await super().get_all_tools(run_context)  # type: ignore[misc]
        if _is_loading.get():
            return [_disabled(tool) for tool in tools]
        turns = await Turns.of(run_context, self._keeper, list(self._reached_by))
        # A chat goes on with `result.last_agent`, so a run may start at an agent that was only led to.
        if not (turns := turns or await Turns.of(run_context, self._when_alone, [])):
            raise ValueError(
                "Agents with different gates or options lead to this one, so a run that starts here has no gate. "
                "Guard it too, with `context` as a function of the run."
            )
        turns.take_options(self._keeper)
        _spread(self, turns.keeper)
        return await turns.offer(self, tools)


def _spread(agent: Any, keeper: NamedKeeper) -> None:
    """Prepare an agent for the gate, and each agent that it leads to. It can be repeated."""
    if not isinstance(agent, _Gated):
        own = agent.hooks
        type(mix_in(agent, _Gated, None))._reached_by, agent.hooks = WeakKeyDictionary(), own
        type(agent)._when_alone = keeper
    if (first := agent._when_alone) and (first.gate, first.options) != (keeper.gate, keeper.options):
        type(agent)._when_alone = None
    agent._reached_by[keeper] = None
    agent.handoffs = [_gated_handoff(target) for target in agent.handoffs]
    # Both links are private. A run that is resumed in another process may start at the far end of one.
    targets = [link() for one in agent.handoffs if (link := one._agent_ref)]
    for target in (*targets, *(getattr(tool, "_agent_instance", None) for tool in agent.tools)):
        if isinstance(target, Agent) and keeper not in getattr(target, "_reached_by", ()):
            _spread(target, keeper)


def _asking_for_usage(agent: Any, *args: Any, **kwargs: Any) -> Any:
    """Without a token count a hidden cut does not show, and the SDK asks no other server than OpenAI's for one."""
    settings = turn_preparation.get_model_settings(agent, *args, **kwargs)
    return (
        replace(settings, include_usage=True)
        if isinstance(agent, _Gated) and Turns.latest(None) and settings.include_usage is None
        else settings
    )


async def _ending_run(result: Any = None, *, state: Any = None) -> None:
    """No hook is told of a run that fails. The SDK takes this step at the end of any run, with no result if it did."""
    try:
        await resume_progress._join_owned_work(result, state=state)
    finally:
        if result is None and state is not None:
            await Turns.fail(state._context)


async def _loading_nested_runs(*args: Any, **kwargs: Any) -> None:
    """To load a paused sub-agent, the SDK asks for its tools. Its gate is known only once its caller has resumed."""
    token = _is_loading.set(True)
    try:
        await _load_nested_runs(*args, **kwargs)
    finally:
        _is_loading.reset(token)


def _disabled(tool: Any) -> Any:
    """A function tool to look at but not to run. The SDK asks for the tools again when it resumes."""

    async def refuse(context: Any, arguments: str) -> Any:
        raise RolloutStopped(f"no decision lets `{tool.name}` run")

    if isinstance(tool, FunctionTool):
        tool = copy(tool)
        tool.on_invoke_tool = refuse
    return tool


vars(run_state).update(_restore_pending_nested_agent_tool_runs=_loading_nested_runs)
vars(run_loop).update(get_model_settings=_asking_for_usage, _join_owned_work=_ending_run)
vars(run).update(_join_owned_work=_ending_run)


class _Hooks(AgentHooks[Any]):
    """The gate's hooks, around the agent's own."""

    def __init__(self, own: Any) -> None:
        self.own = own
        for name in ("on_start", "on_handoff", "on_tool_end"):
            setattr(self, name, getattr(own, name))

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]) -> None:
        await self.own.on_llm_start(context, agent, system_prompt, input_items)
        if turns := Turns.latest(context):
            await turns.before_model(input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        try:
            if turns := Turns.latest(context):
                await turns.after_model(response)
        finally:
            await self.own.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        await self.own.on_tool_start(context, agent, tool)
        if (turns := Turns.latest(context)) and not isinstance(tool, FunctionTool):
            await turns.claim_built_in(tool)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        if turns := Turns.latest(context):
            await turns.end()
        await self.own.on_end(context, agent, output)


class _Refused(Exception):
    """A handoff's way to its error result."""


def _gated_handoff(target: Any) -> Any:
    if hasattr(getattr(target, "on_invoke_handoff", None), KEY):
        return target
    original = target if isinstance(target, Handoff) else handoff(target)

    async def invoke(context: Any, arguments: str) -> Any:
        if not (turns := Turns.latest(context)):
            return await original.on_invoke_handoff(context, arguments)
        if (refusal := await turns.claim_handoff(original.tool_name, arguments)) is not None:
            raise _Refused(refusal)
        agent = await original.on_invoke_handoff(context, arguments)
        _spread(agent, turns.keeper)
        return agent

    def error_result(context: Any, error: Exception) -> Any:
        if isinstance(error, _Refused):
            return str(error)
        if original.failure_error_function is None:
            raise error
        return original.failure_error_function(context, error)

    setattr(invoke, KEY, True)
    gated = copy(original)
    gated.on_invoke_handoff, gated.failure_error_function = invoke, error_result
    return gated
