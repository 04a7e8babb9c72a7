"""Which tools a call is checked against: the gate's, the rollout's own or a request's, and those announced since."""

from collections.abc import Iterable

from callgate.policy.plan import Plans
from callgate.rollout.bounded import keep_latest
from callgate.rollout.fingerprints import value_digest
from callgate.rollout.state import Definition, State
from callgate.rollout.step import Setting
from callgate.tools import Toolset

MAX_ANNOUNCED = 4096
_MAX_KEPT = 4


def plans_for(setting: Setting, state: State, digest: str | None) -> Plans:
    """The plans for tools that the state keeps. For tools that it lacks, those of the rollout, or else the gate."""
    if digest not in state.toolsets:
        digest = state.tools
    if digest is None or digest not in state.toolsets:
        return setting.plans
    return setting.policy.cached_plans(digest) or setting.policy.plans(Toolset.of(state.toolsets[digest]))


def set_own(setting: Setting, state: State, tools: Toolset | None) -> None:
    """Give the rollout tools of its own. None goes back to the gate's."""
    if tools is None and state.announced:
        tools = setting.plans.tools
    state.tools = None if tools is None else _keep(state, tools)


def announce(setting: Setting, state: State, definitions: Iterable[Definition]) -> None:
    for definition in definitions:
        keep_latest(state.announced, value_digest(definition), definition, MAX_ANNOUNCED)
    set_own(setting, state, plans_for(setting, state, None).tools)


def for_request(setting: Setting, state: State, offered: Toolset) -> str:
    """Keep a request's tools, and give their digest. What it leaves out of a tool, the rollout's own may say."""
    known = plans_for(setting, state, None).tools
    return _keep(state, offered.completed_by(known) if known else offered)


def _keep(state: State, tools: Toolset) -> str:
    if state.announced:
        tools = tools.extended(state.announced.values())
    if tools.digest not in state.toolsets:
        if len(state.toolsets) >= _MAX_KEPT:
            _drop_unused(state)
        state.toolsets[tools.digest] = tools.definitions
    return tools.digest


def _drop_unused(state: State) -> None:
    calls = (*state.asks.values(), *state.executes.values())
    used = {state.tools, *(turn.tools for turn in state.turns.values()), *(call.source.tools for call in calls)}
    for digest in state.toolsets.keys() - used:
        del state.toolsets[digest]
