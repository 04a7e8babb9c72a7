"""The steps that decide a turn, close it, and take it back."""

from collections.abc import Mapping
from typing import Any

from callgate.formats import dump_response, refuses_repeated_ids
from callgate.ids import new_call_id, new_id
from callgate.model import Call, Decision, Response
from callgate.policy import Policy
from callgate.rollout import contexts, toolsets
from callgate.rollout.answers import lapse, withdraw
from callgate.rollout.bounded import keep_latest
from callgate.rollout.calls import (
    decision_of,
    discard,
    end_rollout,
    exchange,
    judged,
    open_call,
    stop_reason,
    stopped,
    within,
)
from callgate.rollout.counts import add
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.state import MAX_OPEN, OpenTurn, Provenance, State
from callgate.rollout.step import Decided, Step
from callgate.tools import Toolset

_MAX_SENT_IDS = 256


def decide_turn(
    step: Step, response: Response, conversation: str, context: Mapping[str, Any] | None, offered: Toolset | None
) -> tuple[OpenTurn, list[Decision]]:
    """Close the conversation's last turn, and decide each call of this one in order."""
    state, setting, counts = step.state, step.setting, step.state.counts
    close_turn(step, conversation)
    kept = None
    if context:
        step, kept = within(step, context), contexts.keep(step.setting.policy, context)
    step.response = response
    number = step.next_number()
    state.latest = conversation
    state.run.turn = counts.turn = counts.turn + 1
    add(counts.stops, response.stop, 1)

    if response.announced:
        toolsets.announce(setting, state, response.announced)
    tools = state.tools if offered is None else toolsets.for_request(setting, state, offered)
    plans = toolsets.plans_for(setting, state, tools)

    executed = counts.executed
    opened, stops = [], []
    for position, call in enumerate(response.calls):
        if call.id in state.ids:
            _free_id(state, call.id, conversation)
        plan = plans.get(call.name, call.namespace)
        judgment = judged(step, call, plan, conversation)
        source = Provenance(conversation, position, call.id, context=kept, tools=tools, shared_id=call.shared_id)
        opened.append(open_call(step, new_id(), call, fingerprint(call), plan, judgment, source))
        if judgment.effect.action != "execute":
            step.refused_namespaces |= {call.namespace}
        if judgment.effect.action == "stop":
            stops.append(judgment)
    state.repeats.end_turn()

    stop_value = response.stop if response.stop in setting.policy.stop_values else None
    if reason := state.stop_reason or stop_value or (stop_reason(stops) if stops else None):
        opened = [exchange(step, call, stopped(call, reason)) for call in opened]
    decisions = list(map(decision_of, opened, response.calls))
    step.events.append(Decided(number, decisions, conversation, response, plans.tools, step.context))
    if reason:
        end_rollout(step, reason)

    has_asks = state.asks and any(call.id in state.asks for call in opened)
    turn = OpenTurn(
        id=new_id(),
        decisions=tuple([call.id for call in opened]),
        facts=_facts(setting.policy, response),
        stop_reason=reason,
        context=kept,
        tools=tools,
        new_ids=_new_ids(state, response),
        response=dump_response(response) if has_asks else None,
    )
    if decisions:
        counts.rejected_turns = 0 if counts.executed > executed else counts.rejected_turns + 1
        state.turns[conversation] = turn
        if len(state.turns) > MAX_OPEN:
            close_turn(step, next(iter(state.turns)))
        state.drop_oldest()
    return turn, decisions


def _facts(policy: Policy, response: Response) -> Response:
    facts = Response(response.format, response.model, response.stop, response.raw_stop, [], response.output_tokens)
    if "text" in policy.response_reads:
        facts.text = response.text
    if not policy.response_reads.isdisjoint(("calls", "syntaxes", "trailing_syntaxes")):
        facts.calls = [
            Call(one.id, one.name, None, None, one.syntax, one.trailing, one.duplicate) for one in response.calls
        ]
    return facts


def close_turn(step: Step, conversation: str) -> None:
    """Its asks lapse, and its executes can no longer be claimed or given a result. Its refusals still hold."""
    state = step.state
    if state.asks:
        for ask in [ask for ask in state.asks.values() if ask.source.conversation == conversation]:
            lapse(step, ask)
    for call in list(state.executes.values()):
        if call.source.conversation == conversation:
            state.remove(call)
    state.turns.pop(conversation, None)


def _free_id(state: State, server_id: str, conversation: str) -> None:
    """A server has used this id again, so it no longer means the refusals of earlier turns."""
    for earlier in state.find(server_id):
        if earlier.source.conversation == conversation:
            state.unlink(server_id, earlier)


def _new_ids(state: State, response: Response) -> dict[str, str] | None:
    if not refuses_repeated_ids(response.format):
        return None
    new_ids = {call.id: new_call_id() for call in response.calls if call.id in state.sent_ids}
    for call in response.calls:
        keep_latest(state.sent_ids, call.id, None, _MAX_SENT_IDS)
    return new_ids or None


def retract(step: Step, conversation: str, turn_id: str, response: Response) -> None:
    """Uncount an open turn that never reached the agent. A stop stands."""
    state, counts = step.state, step.state.counts
    turn = state.turns.get(conversation)
    if response.calls:
        if turn is None or turn.id != turn_id or turn.stop_reason:
            return
        calls = [call for id in turn.decisions if (call := state.get(id))]
        if any(call.stage != "decided" for call in calls):
            return  # A call has been claimed or has a result, so the turn did arrive.
        if not any(call.effect.action == "execute" for call in calls):
            counts.rejected_turns = max(0, counts.rejected_turns - 1)
        for call in calls:
            discard(step, call if call.refused else withdraw(step, call, "retracted"))
        del state.turns[conversation]
    counts.turn = max(0, counts.turn - 1)
    add(counts.stops, response.stop, -1)
