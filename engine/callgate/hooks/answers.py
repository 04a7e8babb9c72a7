"""Putting an event to its session's rollout, and saying the decision in the host's words."""

import json
from contextlib import suppress

from callgate.hooks.host import Answer, Event, Host
from callgate.ids import new_id, text_digest
from callgate.rollout import Rollout


def decide(rollout: Rollout, host: Host, event: Event) -> Answer | None:
    """Decide a call that is about to run. None means no objection."""
    _uncount_refused(rollout, host, event)
    context = {key: getattr(event, key) or "" for key in ("cwd", "permission_mode", "agent_type")}
    id = event.tool_use_id if host.has_call_ids else f"{_digest(event)}-{new_id()}"
    decision = rollout.decide_call(event.tool_name, event.tool_input, id=id, context=context)

    # Codex ignores a denial that gives no reason.
    message = (decision.message or "").strip() or "The policy does not allow this call."
    match decision.action:
        case "execute":
            return None
        case "ask" if host.ask:
            return host.ask(message)
        case "ask":
            reason = f"It needs approval, which {host.title} cannot ask for. Leave it to the user."
            with suppress(ValueError):  # A repeated event may have been first.
                rollout.deny(decision.id, by=host.title, reason=reason)
            return host.reject(f"{message} This call did not run. {reason}")
        case "stop":
            notice = f"callgate stopped this session ({rollout.stop_reason}). No more tools run in it"
            return host.stop(message, f"{notice}; /clear starts anew.")
    return host.reject(message)


def record(rollout: Rollout, host: Host, event: Event) -> None:
    """Take the result of a call that ran."""
    if not (id := event.tool_use_id if host.has_call_ids else _latest_equal_call(rollout, event)):
        return
    # The host never says how a person answered. That the call ran is the answer.
    if host.ask and (decision := rollout.decision(id)) and decision.action == "ask":
        with suppress(ValueError):  # A repeated event may have been first.
            rollout.approve(decision.id, by=host.title)
    rollout.record(id, host.result(event))


def _uncount_refused(rollout: Rollout, host: Host, event: Event) -> None:
    reason = f"It was refused in {host.title}."
    for id in host.refused(event):
        decision = rollout.decision(id)
        if decision and decision.action == "execute":
            rollout.withdraw(decision.id, by=host.title, reason=reason)
        elif decision and decision.action == "ask":
            with suppress(ValueError):  # A call beside this one may have been first.
                rollout.deny(decision.id, by=host.title, reason=reason)


def _latest_equal_call(rollout: Rollout, event: Event) -> str | None:
    """With no ids, all that joins a result to its call is the tool's name and arguments."""
    digest = _digest(event)
    equal = [decision.id for decision in rollout.unclaimed() if decision.call.id.startswith(digest)]
    return equal[-1] if equal else None


def _digest(event: Event) -> str:
    return text_digest(json.dumps([event.tool_name, event.tool_input], sort_keys=True))
