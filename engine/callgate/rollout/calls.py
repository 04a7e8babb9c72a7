"""The life of one call: judged, counted, given another action, and no longer counted. Every step is made of these."""

from collections.abc import Mapping
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from callgate.formats.plain import plain
from callgate.model import Action, Call, Decision, Withdrawal
from callgate.policy.judge import is_stricter, judge, with_larger_amounts
from callgate.policy.judgment import Judgment
from callgate.policy.merge import STOPPED
from callgate.policy.messages import stopped_message
from callgate.policy.plan import Plan
from callgate.policy.scope import Scope
from callgate.rollout import contexts, shells, sums
from callgate.rollout.bounded import keep_latest
from callgate.rollout.counts import add, has_room
from callgate.rollout.state import MAX_OPEN, Answer, Asked, Charge, Move, OpenCall, Provenance
from callgate.rollout.step import Answered, Step


def judged(step: Step, call: Call, plan: Plan, conversation: str) -> Judgment:
    scope = Scope(call, plan, step)
    starts = shells.starts(step.state, conversation, plan.name) if "shell" in plan.inspectors else None
    if starts:
        scope.shell_left_in = shells.union(*starts.values())
    judgment = judge(scope)
    if step.state.usage and any(usage.forgotten for usage in step.state.usage.values()):
        # One unreadable result must not wipe out what a rule knew to be bad.
        as_last_known = Scope(call, plan, replace(step, with_forgotten=True), shell_left_in=scope.shell_left_in)
        if is_stricter(second := judge(as_last_known), judgment):
            scope, judgment, second = as_last_known, second, judgment
        judgment = with_larger_amounts(judgment, second)
    if step.observer:
        step.observer(scope, judgment)
    if starts and judgment.effect.action in ("execute", "ask") and (ends := _shell_ends(scope, starts)):
        return replace(judgment, shell_ends_in=ends)
    return judgment


def _shell_ends(scope: Scope, starts: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Each shell is followed from its own folders, or a `cd ..` in one would seem to leave where the other is."""
    ends = {}
    for shell, start in starts.items():
        is_as_judged = start == scope.shell_left_in
        from_start = scope if is_as_judged else Scope(scope.call, scope.plan, scope.situation, shell_left_in=start)
        if end := from_start.leaves_shell_in():
            ends[shell] = end
    return ends


def open_call(
    step: Step, id: str, call: Call, fingerprint: str, plan: Plan, judgment: Judgment, source: Provenance
) -> OpenCall:
    """Keep a call that was judged, and count it, so that the next one is judged as if this had run."""
    effect, call_id = judgment.effect, call.id
    charge = copy = asked = None
    if effect.action in ("execute", "ask"):
        if plan.tags or plan.trial or judgment.amounts or judgment.shell_ends_in or effect.action == "ask":
            charge = charge_of(step, plan, judgment, source.conversation)
        if effect.action == "ask":
            call_id = _id_for_ask(step, id, call)
            asked = _asked(step, judgment)
        is_edit_in_turn = source.former_ids and source.position is not None
        if asked or plan.reads_result or is_edit_in_turn:
            copy = copy_of(call, call_id)
    opened = OpenCall(
        id=id,
        call_id=call_id,
        name=plan.name,
        namespace=call.namespace,
        syntax=call.syntax,
        fingerprint=fingerprint,
        effect=effect,
        policy=step.setting.digest,
        source=source,
        charge=charge,
        call=copy,
        asked=asked,
        step=step.state.run.step,
    )
    step.state.add(opened)
    count(step, opened, 1)
    if charge:
        for move in charge.moves:
            (shells.allow_for if asked else shells.make)(step.state, move)
    if step.setting.policy.reads_repeats and not opened.refused:
        with_its_turn = source.position is not None and not source.former_ids
        step.state.repeats.note_allowed(call, fingerprint, with_its_turn)
    return opened


def _asked(step: Step, judgment: Judgment) -> Asked:
    policy, message = step.setting.policy, judgment.effect.message
    asked = Asked(contexts.keep_whole(policy, step.context), step.time or 0, tuple(sorted(policy.version.redact)))
    quoted = {path[0] for match in judgment.matches if match.rule.message for path in match.rule.message.reads}
    if not message or quoted.isdisjoint(("vars", "rollout")):
        return asked

    from callgate.trace.display import mask_message

    sources = [policy.version.vars, step.vars, step.named_memory() if policy.quotes_memory else None]
    masked = mask_message(message, sources, policy.version.redact)
    return asked if masked == message else replace(asked, masked_message=masked)


def _id_for_ask(step: Step, decision_id: str, call: Call) -> str:
    """An answer may still be on its way to an earlier ask with this call's id, and must not reach this one."""
    is_taken = call.id in step.state.asked_ids
    if call.id != decision_id:
        keep_latest(step.state.asked_ids, call.id, None, MAX_OPEN)
    return decision_id if is_taken else call.id


def copy_of(call: Call, id: str) -> Call:
    return replace_fields(call, id=id, args=plain(call.args))


def charge_of(step: Step, plan: Plan, judgment: Judgment, conversation: str) -> Charge:
    amounts = [amount for amount in judgment.amounts if not amount.error]
    additions = tuple(sums.addition(one.counter, one.key, one.number, step.time or 0) for one in amounts)
    starts = shells.starts(step.state, conversation, plan.name) if "shell" in plan.inspectors else {}
    ends = judgment.shell_ends_in or {}
    moves = tuple(Move(shell, start, ends.get(shell, ())) for shell, start in starts.items())
    return Charge(plan.tags, plan.trial.tags if plan.trial else (), additions, moves)


def started(step: Step, call: OpenCall) -> OpenCall:
    """An ask whose amounts count from now, since that is when it runs."""
    if call.charge is None:
        return call
    additions = tuple(sums.started(addition, step.time) for addition in call.charge.additions)
    return replace(call, charge=replace(call.charge, additions=additions))


def count(step: Step, call: OpenCall, change: int) -> None:
    """Count a call by its action, or with -1 take that back."""
    counts, effect = step.state.counts, call.effect
    if effect.rule:
        add(counts.rules, effect.rule, change)
        for tag in effect.tags:
            add(counts.rule_tags, tag, change)
    if effect.action == "execute":
        counts.executed += change
        if change > 0:
            counts.rejected_in_a_row = 0
            if step.setting.policy.reads_repeats:
                step.state.repeats.note_call(call.fingerprint)
    elif effect.action != "ask":
        counts.rejected += change
        counts.rejected_in_a_row = max(0, counts.rejected_in_a_row + change)
        if effect.action == "stop":
            counts.stopped += change
        return
    reserve(step, call, change)


def reserve(step: Step, call: OpenCall, change: int) -> None:
    """Count a call that runs, or may yet run, against every limit."""
    counts = step.state.counts
    if has_room(counts.calls, call.name, step.setting.policy.tool_names):
        add(counts.calls, call.name, change)
    if call.charge and change < 0:
        call = as_counted(step, call)
    if charge := call.charge:
        for tag in charge.tags:
            add(counts.tags, tag, change)
        for tag in charge.trial_tags:
            add(counts.trial_tags, tag, change)
        for addition in charge.additions:
            (sums.add if change > 0 else sums.subtract)(step.sums_of(addition.shared), addition)
            if addition.shared and step.holders:
                step.holders.note(call.id, call.effect.action, change)


def as_counted(step: Step, call: OpenCall) -> OpenCall:
    """A call that runs or may, less any amounts that the gate's shared sums do not hold for it."""
    is_held = step.holders is None or step.holders.has(call.id, call.effect.action)
    return call if is_held else call.without_shared_amounts()


def discard(step: Step, call: OpenCall) -> None:
    """As if the call had never been made."""
    count(step, call, -1)
    step.state.remove(call)


def exchange(step: Step, before: OpenCall, after: OpenCall) -> OpenCall:
    """Count and keep a call under another action. A refusal needs no arguments."""
    if after.refused:
        after = replace(after, charge=None, call=None, asked=after.asked and Asked(None), stage="decided")
    for move in before.moves:
        shells.change(step.state, move, before.effect.action, after.effect.action)
    discard(step, before)
    step.state.add(after)
    count(step, after, 1)
    return after


def settle(
    step: Step, before: OpenCall, after: OpenCall, withdrawn: Withdrawal | None = None, given: Answer | None = None
) -> OpenCall:
    """`exchange`, for a call whose decision has been seen."""
    after = exchange(step, before, after)
    state = step.state
    step.events.append(
        Answered(step.next_number(), before, after, state.run.turn, state.facts(before), withdrawn, given)
    )
    return after


def with_action(call: OpenCall, action: Action, message: str | None, by: str | None = None) -> OpenCall:
    return replace(call, effect=replace(call.effect, action=action, message=message, by=by))


def stopped(call: OpenCall, reason: str) -> OpenCall:
    """A call as it stands once the rollout has ended. One that a rule refused keeps that rule."""
    if call.refused:
        return replace(call, effect=replace(call.effect, action="stop"))
    effect = replace(call.effect, action="stop", rule=STOPPED, tags=(), message=stopped_message(reason))
    return replace(call, effect=effect)


def stop_reason(stops: list[Judgment]) -> str | None:
    """The first `stop_on` entry that a call met, or else the first rule that stopped one."""
    return next((judgment.stop_entry for judgment in stops if judgment.stop_entry), stops[0].effect.rule)


def end_rollout(step: Step, reason: str) -> None:
    """No ask can be approved after this."""
    step.state.stop_reason = reason
    for ask in list(step.state.asks.values()):
        settle(step, ask, with_action(ask, "stop", stopped_message(reason)))


def within(step: Step, context: Mapping[str, Any] | None) -> Step:
    """The same step, with a context laid over its own."""
    return replace(step, context={**step.context, **context}) if context else step


def context_of(call: OpenCall, to_show: bool = False) -> dict[str, Any]:
    """What was kept of the context that a call was judged with, to lay over the rollout's."""
    asked = call.asked.context if call.asked else None
    return contexts.revive(call.source.context if asked is None else asked, to_show)


def decision_of(opened: OpenCall, call: Call | None = None) -> Decision:
    """An open call as callers see it. Without `call`, it has arguments only while the rollout keeps them."""
    if call is None:
        call = copy_of(opened.call, opened.call_id) if opened.call else opened.without_arguments()
    elif call.id != opened.call_id:
        call = replace_fields(call, id=opened.call_id)
    effect = opened.effect
    return Decision(
        opened.id,
        call,
        effect.action,
        effect.risk,
        effect.rule,
        effect.tags,
        effect.message,
        effect.error,
        effect.shadow,
        effect.by,
        effect.shadow_failed,
    )
