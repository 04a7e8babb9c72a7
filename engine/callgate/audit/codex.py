"""Codex's session files, which hold the items of the Responses API and Codex's own events."""

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from callgate.audit.events import Result, Turn
from callgate.audit.file_audit import UNUSABLE, Audit
from callgate.audit.forks import Lineage
from callgate.audit.history import is_model_item, is_output_item
from callgate.audit.judging import AuditedRollout
from callgate.audit.lines import Documents
from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of

_INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")


def is_session_line(document: Document) -> bool:
    """Whether this line is one of a session."""
    return document.get("type") in ("session_meta", "response_item") and isinstance(document.get("payload"), dict)


def lineage(documents: Documents) -> Lineage:
    """Read the `session_meta` lines at a session's start: its own, and then those that it copied from its ancestors."""
    names: set[Hashable] = set()
    began = ""
    for _, entry in documents:
        if is_session_line(entry):
            if entry["type"] != "session_meta":
                break
            meta = entry["payload"]
            names.update(filter(None, (text_of(meta.get("id")), text_of(meta.get("forked_from_id")))))
            began = began or text_of(meta.get("timestamp") or entry.get("timestamp"))
    return Lineage(names, began)


@dataclass(slots=True)
class _Response:
    """A response so far. Codex says that one was incomplete only after its calls have run."""

    body: Document
    turn: Turn
    is_copy: bool
    results: list[Result] = field(default_factory=list)
    has_usage: bool = False
    """Only a response that reached its last event has any."""
    is_over: bool = False


def read_session(audit: Audit, documents: Documents) -> None:
    """Audit a session as one rollout."""
    session = _Session(audit)
    try:
        for line, entry in documents:
            try:
                session.read(line, entry)
            except UNUSABLE as error:
                audit.skip(error)
    finally:
        session.end()


class _Session:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._id: object = None
        self._rollout: AuditedRollout | None = None
        self._settings: Document = {}
        self._current: _Response | None = None
        self._items_hash = 0
        """Of all items so far. A fork's copies have new times, so only this shows how far it is its parent."""

    def read(self, line: int, entry: Document) -> None:
        kind, payload, current = entry["type"], entry["payload"], self._current
        if kind == "response_item" and self._audit.earlier:
            self._items_hash = hash((self._items_hash, json_text(payload)))
        if kind == "session_meta":
            self._id, self._settings = self._id or payload.get("id"), {"cwd": payload.get("cwd")}
        elif kind == "turn_context":
            self._settings = {key: payload.get(key) or self._settings.get(key) for key in ("cwd", "model")}
        elif kind == "response_item" and is_model_item(payload):
            if current is None or current.is_over:
                current = self._begin(line, entry.get("timestamp"))
            current.body["output"].append(payload)
        elif current is None:
            return
        elif kind == "response_item":
            current.is_over = True
            if is_output_item(payload):
                current.results.append(
                    Result(payload.get("call_id"), payload.get("output"), time=entry.get("timestamp"))
                )
        elif kind == "token_usage_record":
            if current.has_usage or current.is_over:
                # That of a later response, which had no items.
                self._decide(went_on=True)
            else:
                current.body["usage"], current.has_usage, current.is_over = payload.get("usage"), True, True
        elif kind == "event_msg" and payload.get("type") in ("task_complete", "error"):
            error = payload.get("error") or payload
            if cut := _INCOMPLETE.search(text_of(error.get("message"))):
                current.body |= {"status": "incomplete", "incomplete_details": {"reason": cut[1]}}
            self._decide(went_on=True)

    def end(self) -> None:
        self._decide(went_on=False)
        if self._rollout:
            self._rollout.end()

    def _begin(self, line: int, time: object) -> _Response:
        self._decide(went_on=True)
        body: Document = {"object": "response", "model": self._settings.get("model"), "output": []}
        context = {"cwd": self._settings.get("cwd") or "", "permission_mode": "", "agent_type": ""}
        is_copy = self._audit.is_copy(self._items_hash)
        self._current = _Response(body, Turn(body, None, "openai-responses", line, time, context=context), is_copy)
        return self._current

    def _decide(self, went_on: bool) -> None:
        current, self._current = self._current, None
        if current is None or current.is_copy:
            return
        if any(item.get("status") == "incomplete" for item in current.body["output"]):
            current.body.setdefault("status", "incomplete")
        elif current.has_usage and went_on:
            current.body.setdefault("status", "completed")
        self._rollout = self._rollout or AuditedRollout(self._audit, self._id or os.path.basename(self._audit.file))
        self._rollout.take(current.turn)
        for result in current.results:
            self._rollout.take(result)
