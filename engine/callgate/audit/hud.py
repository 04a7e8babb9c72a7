"""hud's traces: the spans that it writes to `HUD_TELEMETRY_LOCAL_DIR`, or a `Trace` as JSON. It has no reader."""

import os

from callgate.audit.events import Result, Turn
from callgate.audit.file_audit import UNUSABLE, Audit
from callgate.audit.history import chat_turn
from callgate.audit.judging import AuditedRollout
from callgate.audit.lines import Documents
from callgate.formats import result_failed
from callgate.formats.envelope import Document
from callgate.formats.objects import attribute

_MAX_OPEN = 4096


def is_trace_line(document: Document) -> bool:
    """Whether this line is a span of hud's, or a whole trace."""
    if isinstance(steps := document.get("steps"), list):
        return any(attribute(step, "source") == "agent" and "done" in step for step in steps)
    return isinstance(attributes := document.get("attributes"), dict) and "hud.task_run_id" in attributes


def read_traces(audit: Audit, documents: Documents) -> None:
    """Audit each trace as one rollout. The spans of several may interleave."""
    rollouts: dict[str, AuditedRollout] = {}
    try:
        for line, document in documents:
            try:
                steps = document.get("steps") or [document["attributes"].get("hud.payload") or {}]
                id = str(document.get("trace_id") or f"{os.path.basename(audit.file)}:{line}")
                rollout = rollouts[id] = rollouts.pop(id) if id in rollouts else AuditedRollout(audit, id)
                for step in steps:
                    _read_step(rollout, line, step)
                if len(rollouts) > _MAX_OPEN:
                    rollouts.pop(next(iter(rollouts))).end()
            except UNUSABLE as error:
                audit.skip(error)
    finally:
        for rollout in rollouts.values():
            rollout.end()


def _read_step(rollout: AuditedRollout, line: int, step: Document) -> None:
    if step.get("source") == "agent":
        rollout.take(Turn(_body(step), None, "openai-chat", line, step.get("ended_at")))
    elif step.get("source") == "tool" and step.get("call") and (result := step.get("result")):
        failed = result_failed(result)
        rollout.take(Result(step["call"].get("id"), result, failed, None if failed else True, step.get("ended_at")))


def _body(step: Document) -> Document:
    """The provider's own body, where hud kept one whose calls it ran as they came."""
    calls = [(call.get("id"), call["name"], call.get("arguments")) for call in step.get("tool_calls") or ()]
    raw: Document = step.get("raw") or {}
    if choices := attribute(raw, "choices"):
        sent = attribute(attribute(choices[0], "message"), "tool_calls") or ()
        names = [(attribute(call, "id"), attribute(attribute(call, "function"), "name")) for call in sent]
        if names == [(id, name) for id, name, _ in calls]:
            return raw
    word = step.get("finish_reason")
    return chat_turn(step.get("content"), calls, word, model=step.get("model"), usage=step.get("usage"))
