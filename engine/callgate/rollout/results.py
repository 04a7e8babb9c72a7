"""The step that takes a call's result."""

from collections.abc import Mapping

from msgspec.structs import replace

from callgate.formats import announced_in_result, result_failed, result_text
from callgate.policy.results import Note, Result, is_success, notes
from callgate.policy.scope import Scope
from callgate.rollout import memory, toolsets
from callgate.rollout.answers import lapse
from callgate.rollout.calls import context_of, within
from callgate.rollout.counts import add, has_room
from callgate.rollout.progress import result_digest
from callgate.rollout.state import OpenCall, State, of_one_conversation
from callgate.rollout.step import Finished, Step


def awaited(state: State, id: str, conversation: str | None = None) -> OpenCall | None:
    """The execute that a result under this id belongs to: the one that it names, or else the latest to be claimed."""
    calls = [call for call in state.find(id) if call.effect.action == "execute" and call.stage != "done"]
    calls = of_one_conversation(calls, conversation)
    if len(calls) <= 1:
        return calls[0] if calls else None
    named = [call for call in calls if call.id == id]
    claimed = [call for call in calls if call.stage == "claimed"]
    if claimed and claimed[0].source.position is not None:
        # The calls of one turn that share an id finish in their order.
        claimed = claimed[:1]
    same_id = [call for call in calls if call.call_id == id]
    return (named or claimed or same_id or calls)[-1]


def record(step: Step, id: str, value: object, wants_digest: bool, conversation: str | None = None) -> None:
    """Take what a tool gave. A call's first result is the one that counts."""
    if (opened := awaited(step.state, id, conversation)) is None:
        return
    policy = step.setting.policy
    wants_digest = wants_digest or policy.reads_repeats
    result = Result(result_text(value) if wants_digest or policy.reads_results else "")
    ok = trial_ok = not result_failed(value)
    call = opened.call or opened.without_arguments()

    found: list[Note] = []
    if ok and policy.reads_results:
        situation = within(step, context_of(opened))
        plan = toolsets.plans_for(step.setting, step.state, opened.source.tools).get(call.name, call.namespace)
        if ok := is_success(scope := Scope(call, plan, situation), result):
            found += notes(scope, result)
        if plan.trial and (trial_ok := is_success(scope := Scope(call, plan.trial, situation), result)):
            found += notes(scope, result)
    if ok and (announced := announced_in_result(call, value)):
        toolsets.announce(step.setting, step.state, announced)
    digest = result_digest(result.text) if wants_digest else ""
    finish(step, Finished(step.next_number(), opened, digest, ok, found, result), trial_ok)


def record_turn(step: Step, conversation: str, turn_id: str, values: Mapping[str, object], wants_digest: bool) -> None:
    """Take a turn's results, by decision. Its asks lapse, and its response is no longer kept."""
    state = step.state
    turn = state.turns.get(conversation)
    if turn is None or turn.id != turn_id:
        return
    for id in turn.decisions:
        if ask := state.asks.get(id):
            lapse(step, ask)
    for id, value in values.items():
        record(step, id, value, wants_digest)
    if turn.response:
        state.turns[conversation] = replace(turn, response=None)


def record_digest(step: Step, id: str, digest: str, ok: bool, found: list[Note]) -> None:
    """`record`, for a result of which only its logged traces are at hand."""
    if opened := awaited(step.state, id):
        finish(step, Finished(step.next_number(), opened, digest, ok, found, None), ok)


def finish(step: Step, finished: Finished, trial_ok: bool) -> None:
    state, policy, call = step.state, step.setting.policy, finished.call
    if finished.ok and has_room(state.counts.succeeded, call.name, policy.tool_names):
        add(state.counts.succeeded, call.name, 1)
    if trial_ok and policy.trial and has_room(state.counts.trial_succeeded, call.name, policy.tool_names):
        add(state.counts.trial_succeeded, call.name, 1)
    if policy.reads_repeats:
        state.repeats.note_result(call.fingerprint, finished.digest)
    for note in finished.notes:
        memory.apply(state.memory, state.usage.setdefault(note.name, memory.Usage()), note)

    source = call.source
    if source.position is None and not (source.context or source.tools or source.conversation):
        state.remove(call)
    else:
        # Its turn still lists it, and a second run must be judged as it was.
        state.update(replace(call, stage="done", call=None, asked=None))
    step.events.append(finished)
