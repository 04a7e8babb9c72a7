"""The step just before a tool runs: a call runs only under a decision that was made for it, and only once."""

from collections.abc import Callable, Mapping
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from callgate.formats import read_call
from callgate.ids import new_id
from callgate.model import Call, Decision
from callgate.rollout import contexts
from callgate.rollout.answers import answer, confirm, find_ask, take_answers, withdraw
from callgate.rollout.calls import (
    as_counted,
    context_of,
    copy_of,
    decision_of,
    discard,
    exchange,
    settle,
    stopped,
    with_action,
    within,
)
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.lone import decide_alone
from callgate.rollout.state import MAIN, Answer, OpenCall, Provenance, State, of_one_conversation
from callgate.rollout.step import Step

_MAX_FORMER_IDS = 4


def claim(
    step: Step, id: str, call: Call, context: Mapping[str, Any] | None, conversation: str | None
) -> tuple[OpenCall, Decision]:
    """The decision under which this call runs, or does not. An execute is now spent."""
    take_answers(step)
    opened, decision = _decision_for(step, id, call, context, conversation)
    if opened.effect.action == "execute":
        step.state.update(opened := replace(opened, stage="claimed"))
    return opened, decision


def _decision_for(
    step: Step, id: str, call: Call, context: Mapping[str, Any] | None, conversation: str | None
) -> tuple[OpenCall, Decision]:
    state = step.state
    candidates = [one for one in state.find(id) if _may_be(one, id, call, conversation)]
    if candidates and call.namespace is None:
        # Most hosts do not say.
        call.namespace = candidates[-1].namespace
    same = fingerprint(call)
    unspent = [one for one in candidates if one.unspent]

    if unchanged := next((one for one in unspent if one.fingerprint == same), None):
        if state.stop_reason:
            unchanged = settle(step, unchanged, stopped(unchanged, state.stop_reason), "host")
        elif unchanged.asked and unchanged.effect.action == "execute":
            unchanged = confirm(step, unchanged, unchanged)
        return unchanged, decision_of(unchanged, call)

    refusals = [one for one in candidates if one.refused and _still_refuses(one, id)]
    if refusals and (refusals[-1].effect.action == "stop" or not state.stop_reason):
        return refusals[-1], decision_of(refusals[-1], call)

    if len(unspent) == 1:
        return edit(step, unspent[0], call, context)
    if candidates and not unspent and (_is_own(candidates[-1], id) or candidates[-1].source.position is not None):
        return _decide_in_place_of(step, candidates[-1], call, context)

    name = conversation or MAIN
    turn = state.turns.get(name)
    laid_over = {**contexts.revive(turn.context if turn else None), **(context or {})}
    kept, tools = contexts.keep(step.setting.policy, laid_over), turn.tools if turn else state.tools
    source = Provenance(name, server_id=id, context=kept, tools=tools, from_claim=True)
    return decide_alone(within(step, laid_over), new_id(), call, source)


def _is_own(candidate: OpenCall, id: str) -> bool:
    """Whether this id is one that callgate made for the call, and so can mean no other."""
    return id == candidate.id or id in candidate.source.former_ids


def _may_be(candidate: OpenCall, id: str, call: Call, conversation: str | None) -> bool:
    if _is_own(candidate, id):
        return True
    same_tool = call.name == candidate.name or call.name.endswith(f".{candidate.name}")
    return same_tool and conversation in (None, candidate.source.conversation)


def _still_refuses(refusal: OpenCall, id: str) -> bool:
    """A call that was first seen at its claim had its last arguments then, so others under its id are another call."""
    return _is_own(refusal, id) or not refusal.source.from_claim


def edit(step: Step, original: OpenCall, call: Call, context: Mapping[str, Any] | None) -> tuple[OpenCall, Decision]:
    """Judge and count an edited call in place of the original."""
    discard(step, withdraw(step, original, "edited"))
    return _decide_in_place_of(step, original, call, context)


def _decide_in_place_of(
    step: Step, earlier: OpenCall, call: Call, context: Mapping[str, Any] | None
) -> tuple[OpenCall, Decision]:
    state, source = step.state, earlier.source
    laid_over = {**context_of(earlier), **(context or {})}
    former_ids = (*source.former_ids, earlier.id)
    source = replace(
        source,
        former_ids=former_ids if len(former_ids) <= _MAX_FORMER_IDS else (former_ids[0], *former_ids[2:]),
        context=contexts.keep(step.setting.policy, laid_over),
        circumstances=None,
    )
    call = replace_fields(call, id=earlier.call_id)
    step = replace(within(step, laid_over), response=state.facts(earlier) or step.response)
    opened, decision = decide_alone(step, new_id(), call, source)
    _take_place(state, earlier, opened)
    return opened, decision


def _take_place(state: State, earlier: OpenCall, opened: OpenCall) -> None:
    turn = state.turns.get(earlier.source.conversation)
    if turn and earlier.id in turn.decisions:
        decisions = tuple(opened.id if id == earlier.id else id for id in turn.decisions)
        state.turns[earlier.source.conversation] = replace(turn, decisions=decisions)


def approve(
    step: Step, id: str, given: Answer, edited_call: Callable[[OpenCall], Call | None]
) -> tuple[OpenCall, Decision]:
    """An approval is for the call that was asked about. If the caller has changed that in place, it is an edit."""
    ask = find_ask(step.state, id)
    if edited := edited_call(ask):
        call = read_call(ask.call_id, edited.name, edited.args)
        call.namespace = edited.namespace
        return edit(step, ask, call, None)
    answered = answer(step, ask, given)
    return answered, decision_of(answered, ask.call and copy_of(ask.call, ask.call_id))


def release(step: Step, id: str) -> None:
    """Make a claimed execute unspent again."""
    if claimed := of_one_conversation([call for call in step.state.find(id) if call.stage == "claimed"], None):
        step.state.update(replace(claimed[-1], stage="decided"))


def spend(step: Step, id: str) -> None:
    """Count an open call as claimed, with no event. An ask was approved wherever it ran."""
    if (call := step.state.get(id)) and call.unspent:
        call = as_counted(step, call)
        exchange(step, call, replace(with_action(call, "execute", None, call.effect.by), stage="claimed"))
