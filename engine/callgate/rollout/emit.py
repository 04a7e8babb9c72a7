"""A step's events, handed to the tracer."""

from dataclasses import replace

from callgate.model import Decision, RolloutInfo
from callgate.policy.messages import withdrawn_message
from callgate.policy.results import Note
from callgate.rollout.calls import context_of, decision_of
from callgate.rollout.state import UNKNOWN
from callgate.rollout.step import Answered, Decided, Finished, Step
from callgate.rollout.toolsets import plans_for
from callgate.trace import Moment, Tracer


def emit(tracer: Tracer, step: Step, now: float, seconds: float) -> None:
    state = step.state
    for event in step.events:
        run = state.run if event.step == state.run.step else replace(state.run, step=event.step)
        if isinstance(event, Decided):
            moment = Moment(run, now, step.setting.digest, event.conversation, event.tools, event.context)
            memory = step.named_memory() if state.memory and _may_quote_memory(step, event.decisions) else None
            tracer.decided(moment, event.response, event.decisions, seconds, state.stop_reason, memory)
        elif isinstance(event, Answered):
            _emit_answer(tracer, step, event, replace(run, turn=event.turn), now)
        elif tracer.recording:
            _emit_result(tracer, event, run, now)


def _emit_answer(tracer: Tracer, step: Step, event: Answered, run: RolloutInfo, now: float) -> None:
    """With the context and the policy that the call was judged by."""
    before, source = event.before, event.before.source
    is_whole = before.asked and before.asked.context is not None
    context = context_of(before, to_show=True) if is_whole else {**step.context, **context_of(before, to_show=True)}
    policy = step.setting.digest if event.after.policy == UNKNOWN else event.after.policy
    moment = Moment(
        run, now, policy, source.conversation, plans_for(step.setting, step.state, source.tools).tools, context
    )
    decision = decision_of(event.after, before.call)
    if event.withdrawn and before.call is None:
        # The host's reason may quote a secret, and the arguments that would show which are no longer kept.
        decision.message = withdrawn_message(event.withdrawn, None)
    if decision.message and before.effect.message and before.asked and before.asked.masked_message:
        decision.message = decision.message.replace(before.effect.message.strip(), before.asked.masked_message.strip())
    redact = frozenset(before.asked.redact if before.asked else ())
    # A person's or a host's reason may quote anything, and so may the message of another policy.
    has_reason = event.withdrawn == "host" or (event.given and event.given.reason)
    has_foreign_message = decision.message and before.policy != step.setting.digest
    may_quote = has_reason or has_foreign_message or _may_quote_memory(step, [decision])
    memory = step.named_memory() if may_quote else None
    tracer.answered(moment, event.response, decision, source.position, event.withdrawn, redact, memory, event.given)


def _may_quote_memory(step: Step, decisions: list[Decision]) -> bool:
    """Searching a large memory for secrets takes far longer than a decision."""
    return any(one.error or (one.message and step.setting.policy.quotes_memory) for one in decisions)


def _emit_result(tracer: Tracer, event: Finished, run: RolloutInfo, now: float) -> None:
    call = event.call
    remembered = {note.name: _as_logged(note) for note in event.notes}
    sources = (call.call and call.call.args, event.result and event.result.json) if remembered else ()
    tracer.result(run, now, call.id, call.call_id, event.digest, event.ok, remembered, sources)


def _as_logged(note: Note) -> dict[str, object]:
    key: dict[str, object] = {} if note.key is None else {"key": note.key}
    return key if note.forget or note.unknown else {**key, "value": note.value}
