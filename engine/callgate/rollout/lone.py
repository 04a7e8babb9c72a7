"""The step that decides a call outside a turn: a lone call, an edit or a second run."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from callgate.model import Call, Decision
from callgate.rollout import contexts, shells, toolsets
from callgate.rollout.answers import confirm, lapse, take_answers
from callgate.rollout.calls import (
    decision_of,
    end_rollout,
    exchange,
    judged,
    open_call,
    reserve,
    stop_reason,
    stopped,
    within,
)
from callgate.rollout.fingerprints import fingerprint, value_digest
from callgate.rollout.state import UNKNOWN, OpenCall, Provenance, State
from callgate.rollout.step import Decided, Step

MAX_LONE_ASKS = 256


def decide_call(
    step: Step, id: str, call: Call, server_id: str | None, context: Mapping[str, Any] | None, conversation: str
) -> tuple[OpenCall, Decision]:
    """Decide a call that came in no turn. `id` is for its decision, if it gets a new one."""
    kept = None
    if context:
        step, kept = within(step, context), contexts.keep(step.setting.policy, context)
    source = Provenance(conversation, server_id=server_id, context=kept, tools=step.state.tools)
    return decide_alone(step, id, call, source)


def decide_alone(step: Step, id: str, call: Call, source: Provenance) -> tuple[OpenCall, Decision]:
    """Decide a lone call, an edit or a second run. A lone call that only repeats an open one gets its decision."""
    state, digest = step.state, fingerprint(call)
    earlier = None
    if source.server_id and source.position is None:
        source = replace(source, circumstances=_circumstances(step, source))
        earlier = _repeated(step, digest, source)
        if earlier and (not earlier.refused or earlier.asked):
            return earlier, decision_of(earlier, call)

    plans = toolsets.plans_for(step.setting, state, source.tools) if state.toolsets else step.setting.plans
    plan = plans.get(call.name, call.namespace)
    judgment = judged(step, call, plan, source.conversation)
    # A rule may have changed its mind since it refused the call, so that refusal is checked, and not just repeated.
    if earlier and earlier.effect == judgment.effect and not state.stop_reason:
        return earlier, decision_of(earlier, call)
    if source.circumstances:
        _supersede(state, digest, str(source.server_id))

    number = step.next_number()
    opened = open_call(step, id, call, digest, plan, judgment, source)
    reason = state.stop_reason or (stop_reason([judgment]) if judgment.effect.action == "stop" else None)
    if reason:
        opened = exchange(step, opened, stopped(opened, reason))
    decision = decision_of(opened, call)
    step.events.append(Decided(number, [decision], source.conversation, None, plans.tools, step.context))
    if reason:
        end_rollout(step, reason)
    if len(state.asks) > MAX_LONE_ASKS:
        _abandon_oldest_ask(step)
    state.drop_oldest()
    return opened, decision


def _circumstances(step: Step, source: Provenance) -> str:
    context = contexts.as_json(step.setting.policy.deciding_part(step.context)) if step.context else {}
    return value_digest([context, step.state.run.vars, source.tools, source.conversation])


def _repeated(step: Step, digest: str, source: Provenance) -> OpenCall | None:
    """The open call that one with this fingerprint repeats. Servers reuse ids, so a call that has run is never one."""
    state = step.state
    if source.server_id not in state.ids:
        return None
    take_answers(step)
    circumstances = source.circumstances, UNKNOWN
    found = [one for one in state.find(str(source.server_id)) if one.fingerprint == digest]
    found = [one for one in found if one.source.circumstances in circumstances]
    if not found or state.stop_reason:
        return None
    earlier = found[-1]
    if earlier.effect.action != "execute":
        return earlier
    if not earlier.unspent:
        return None
    if earlier.asked:
        return confirm(step, earlier, earlier)
    return earlier if earlier.policy in (step.setting.digest, UNKNOWN) else None


def _supersede(state: State, digest: str, server_id: str) -> None:
    """A new call has this id. An earlier execute may have run, so nothing that comes later is a repeat of it."""
    for earlier in state.find(server_id):
        if earlier.fingerprint == digest and earlier.source.position is None and earlier.effect.action != "ask":
            state.unlink(server_id, earlier)
        elif earlier.effect.action == "execute" and earlier.source.circumstances:
            state.update(replace(earlier, source=replace(earlier.source, circumstances=None)))


def _abandon_oldest_ask(step: Step) -> None:
    asks = [ask for ask in step.state.asks.values() if ask.source.position is None]
    if len(asks) > MAX_LONE_ASKS:
        lapse(step, asks[0])
        # A host with its own approval flow may have run the call without telling us, so it goes on counting.
        reserve(step, asks[0], 1)
        for move in asks[0].moves:
            shells.allow_for(step.state, move)
