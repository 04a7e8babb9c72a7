"""The steps that settle an open call: a person's answer, its lapse, and a host's withdrawal."""

from msgspec.structs import replace

from callgate.formats import load_response
from callgate.model import Decision, Withdrawal
from callgate.policy.messages import denied_message, unanswered_message, withdrawn_message
from callgate.policy.scope import NO_RESPONSE
from callgate.rollout import shells, sums
from callgate.rollout.calls import (
    as_counted,
    charge_of,
    context_of,
    count,
    decision_of,
    end_rollout,
    exchange,
    judged,
    settle,
    started,
    with_action,
)
from callgate.rollout.state import Answer, Charge, OpenCall, State, of_one_conversation
from callgate.rollout.step import Step
from callgate.rollout.toolsets import plans_for


def find_ask(state: State, id: str) -> OpenCall:
    """The ask that was shown under this id. A server's id that a later ask reused does not lead to that one."""
    for call in state.find(id):
        if call.effect.action == "ask" and id in (call.id, call.call_id):
            if call.asked and call.asked.answer:
                raise ValueError(f"The call {id!r} is not waiting for an answer. It has just been given one.")
            return call
    waiting = ", ".join(repr(ask.call_id) for ask in state.asks.values()) or "none"
    raise ValueError(f"The call {id!r} is not waiting for an answer. Pending calls: {waiting}.")


def answer(step: Step, ask: OpenCall, given: Answer) -> OpenCall:
    if not given.approve:
        denied = with_action(ask, "reject", denied_message(ask.effect.message, given.reason), given.by)
        return settle(step, ask, denied, given=given)
    approved = confirm(step, ask, started(step, with_action(ask, "execute", None, given.by)), given)
    if approved.effect.action == "execute" and ask.source.position is not None:
        step.state.counts.rejected_turns = 0
    return approved


def deny(step: Step, id: str, given: Answer) -> tuple[OpenCall, Decision]:
    ask = find_ask(step.state, id)
    denied = answer(step, ask, given)
    return denied, decision_of(denied, ask.call)


def take_answers(step: Step) -> None:
    """Act on the answers that were given from outside."""
    for ask in list(step.state.asks.values()):
        # An earlier answer may have stopped the rollout.
        if ask.asked and ask.asked.answer and ask.id in step.state.asks:
            answer(step, ask, ask.asked.answer)


def confirm(step: Step, before: OpenCall, approved: OpenCall, given: Answer | None = None) -> OpenCall:
    """Let an approval stand, unless what it was judged by has changed, and the call is now rejected or stopped."""
    state, call, conversation = step.state, before.call, before.source.conversation
    if call is None or not _is_stale(step, before):
        return before if approved is before else settle(step, before, approved, given=given)

    turn = state.turn_of(before)
    response = load_response(turn.response) if turn and turn.response else state.facts(before) or NO_RESPONSE
    is_known = before.asked and before.asked.context is not None
    context = context_of(before) if is_known else step.context
    as_asked = Step(step.setting, state, step.shared, step.holders, context, step.time, None, step.events, response)
    plan = plans_for(step.setting, state, before.source.tools).get(call.name, call.namespace)
    before = as_counted(step, before)
    count(step, before, -1)
    judgment = judged(as_asked, call, plan, conversation)
    count(step, before, 1)

    charge = charge_of(step, plan, judgment, conversation)
    approved = replace(approved, policy=step.setting.digest, charge=_joined(before.charge, charge))
    if judgment.effect.action in ("execute", "ask"):
        later_moves = charge.moves if _shell_has_moved(state, before) else ()
        is_answer = approved.effect != before.effect
        approved = settle(step, before, approved, given=given) if is_answer else exchange(step, before, approved)
        for move in later_moves:
            shells.allow_for(state, move)
        return approved
    refused = settle(step, before, replace(approved, effect=judgment.effect), given=given)
    if judgment.effect.action == "stop":
        end_rollout(step, judgment.stop_entry or str(judgment.effect.rule))
    return refused


def _is_stale(step: Step, asked: OpenCall) -> bool:
    """Whether the policy has changed since the ask, a sum no longer holds its amount, or its shell has moved."""
    additions = asked.charge.additions if asked.charge else ()
    return (
        asked.policy != step.setting.digest
        or any(sums.has_left(addition, step.time) for addition in additions)
        or as_counted(step, asked) is not asked
        or _shell_has_moved(step.state, asked)
    )


def _shell_has_moved(state: State, asked: OpenCall) -> bool:
    return asked.effect.action == "ask" and any(shells.has_moved(state, move) for move in asked.moves)


def _joined(earlier: Charge | None, charge: Charge) -> Charge:
    """A sum that the new policy does not keep still holds what the call added, and its moves have been noted."""
    names = {addition.name for addition in charge.additions}
    others = [addition for addition in (earlier.additions if earlier else ()) if addition.name not in names]
    return replace(charge, additions=(*charge.additions, *others), moves=earlier.moves if earlier else ())


def lapse(step: Step, ask: OpenCall) -> None:
    """The agent has gone on without this call, so an approval that has not been taken in comes too late."""
    given = ask.asked and ask.asked.answer
    if given and not given.approve:
        answer(step, ask, given)
    else:
        settle(step, ask, with_action(ask, "reject", unanswered_message(ask.effect.message)))


def withdraw_open(step: Step, id: str, conversation: str | None, by: str | None, reason: str | None) -> OpenCall | None:
    calls = [call for call in step.state.find(id) if not call.refused and call.stage != "done"]
    calls = of_one_conversation(calls, conversation)
    return withdraw(step, calls[-1], "host", by, reason) if calls else None


def withdraw(step: Step, call: OpenCall, why: Withdrawal, by: str | None = None, reason: str | None = None) -> OpenCall:
    """A call that was let through or asked about will not run."""
    return settle(step, call, with_action(call, "reject", withdrawn_message(why, reason), by), why)
