"""Claude Code's session files.

The Agent SDK's reader gives only the branch on which a session ended, and calls on an abandoned branch ran too.
"""

import heapq
import os
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from glob import escape, glob

from callgate.audit.events import MAIN, Result, Turn
from callgate.audit.file_audit import UNUSABLE, Audit
from callgate.audit.forks import Lineage
from callgate.audit.history import read_result_block
from callgate.audit.judging import AuditedRollout
from callgate.audit.lines import UNPACKERS, Documents, read_blocks
from callgate.formats import Request, read_request
from callgate.formats.envelope import Document
from callgate.formats.objects import attribute
from callgate.formats.plain import json_text, text_of
from callgate.rollout.bounded import keep_latest

_MAX_SEEN = 4096
_NEVER = "9999"


def is_session_line(document: Document) -> bool:
    """Whether this line is a message of a session."""
    is_entry = "sessionId" in document or "uuid" in document
    return is_entry and document.get("type") in ("user", "assistant") and isinstance(document.get("message"), dict)


def lineage(documents: Documents) -> Lineage:
    """Read a session as far as its first turn that is not marked as a copy."""
    names: set[Hashable] = set()
    for _, entry in documents:
        if entry.get("type") != "assistant" or not is_session_line(entry):
            continue
        if not names:
            # Older versions mark no copy.
            names.update(_marks(entry))
        own = _session_of(entry)
        origin = text_of(attribute(entry.get("forkedFrom"), "sessionId") or entry.get("requestSessionId")) or own
        names.update(filter(None, (own, origin)))
        if origin == own:
            return Lineage(names, text_of(entry.get("timestamp")) or _NEVER)
    return Lineage(names, _NEVER)


def _session_of(entry: Document) -> str:
    """Here and below, the names with underscores are those of `--output-format stream-json`."""
    return text_of(entry.get("sessionId") or entry.get("session_id"))


def _marks(entry: Document) -> list[Hashable]:
    """What a message shares with its copies. Some forks keep its `uuid`, and others note that beside a new one."""
    uuids = entry.get("uuid"), attribute(entry.get("forkedFrom"), "messageUuid")
    content = json_text(entry["message"].get("content"))
    return [(text_of(uuid), content) for uuid in uuids if uuid]


def subagent_files(path: str) -> list[str]:
    """The files of a session's sub-agents, which are audited with it."""
    stem, suffix = os.path.splitext(path)
    folder = os.path.join(os.path.splitext(stem)[0] if suffix in UNPACKERS else stem, "subagents")
    found = glob(os.path.join(escape(folder), "**", "agent-*.jsonl*"), recursive=True)
    return sorted(file for file in found if file.endswith((".jsonl", *UNPACKERS)))


def read_session(audit: Audit, documents: Documents) -> None:
    """Audit a session and its sub-agents as one rollout, as the hook sees them."""
    streams = [_events(audit, documents)]
    for path in subagent_files(audit.file):
        own = replace(audit, file=path)
        streams.append(_events(own, own.documents(read_blocks(path, audit.advance))))
    audit.tally.files += len(streams) - 1

    rollout = None
    try:
        for session, event in heapq.merge(*streams, key=lambda found: text_of(found[1].time)):
            rollout = rollout or AuditedRollout(audit, session or os.path.basename(audit.file))
            rollout.take(event)
    finally:
        if rollout:
            rollout.end()


@dataclass(slots=True)
class _Message:
    """A response so far. Each of its blocks has a line, and results may come between those."""

    session: str
    request_id: object
    body: Document
    turn: Turn
    is_copy: bool
    results: list[Result] = field(default_factory=list)


def _events(audit: Audit, documents: Documents) -> Iterator[tuple[str, Turn | Result]]:
    """Each with the session's id."""
    unfinished: dict[str, _Message] = {}
    seen: OrderedDict[object, None] = OrderedDict()
    session, params, request, mode = "", None, None, ""
    for line, entry in documents:
        try:
            if entry["type"] == "api-request" and entry["params"] != params:
                # The tools are stored too, but Claude Code rewrites some arguments before it stores a call.
                params = entry["params"]
                request = Request(max_tokens=read_request(params).max_tokens)
            if entry["type"] not in ("user", "assistant") or entry.get("uuid", line) in seen:
                continue
            keep_latest(seen, entry.get("uuid", line), None, _MAX_SEEN)
            session, mode = _session_of(entry), entry.get("permissionMode") or mode
            agent = text_of(entry.get("agentId") or entry.get("parent_tool_use_id"))
            conversation = agent or ("sidechain" if entry.get("isSidechain") else MAIN)
            message, current = entry["message"], unfinished.get(conversation)

            if entry["type"] == "user":
                if current:
                    current.results += _results(entry, conversation)
            elif message.get("model") == "<synthetic>":
                pass  # Claude Code's own notice, such as of an error.
            elif current and _continues(entry, current):
                blocks = current.body["content"] + _blocks(message)
                current.body.update({key: value for key, value in message.items() if value}, content=blocks)
            else:
                body = {"stop_reason": None, **message, "type": "message", "content": _blocks(message)}
                context = {
                    "cwd": entry.get("cwd") or "",
                    "permission_mode": mode,
                    "agent_type": entry.get("attributionAgent") or "",
                }
                turn = Turn(body, request, "anthropic", line, entry.get("timestamp"), conversation, context, audit.file)
                is_copy = audit.earlier is not None and audit.is_copy(*_marks(entry))
                unfinished[conversation] = _Message(session, entry.get("requestId"), body, turn, is_copy)
                if current:
                    yield from _finished(current)
        except UNUSABLE as error:
            audit.skip(error)
    for current in unfinished.values():
        yield from _finished(current)


def _continues(entry: Document, current: _Message) -> bool:
    """Whether this line is a further block of the response. Some servers give all responses one id."""
    id = entry["message"].get("id")
    is_same = (id, entry.get("requestId")) == (current.body.get("id"), current.request_id)
    return bool(id) and is_same and entry.get("apiBlockIndex") != 0


def _blocks(message: Document) -> list[Document]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _finished(message: _Message) -> list[tuple[str, Turn | Result]]:
    """Arguments that Claude Code could not parse are kept as text, which in this format only a stream can hold."""
    if message.is_copy:
        return []
    body = message.body
    if any(map(_unparsed_text, body["content"])):
        events: list[Document] = [{"type": "message_start", "message": {"model": body.get("model")}}]
        for index, block in enumerate(body["content"]):
            text = _unparsed_text(block)
            start = {**block, "input": {}} if text else block
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            if text:
                events.append({"type": "content_block_delta", "index": index, "delta": {"partial_json": text}})
        ending = {**body, "stop_reason": body["stop_reason"] or "tool_use"}
        message.turn.source = [*events, {"type": "message_delta", "delta": ending, "usage": body.get("usage")}]
    return [(message.session, message.turn), *((message.session, result) for result in message.results)]


def _unparsed_text(block: object) -> str:
    return text_of(attribute(attribute(attribute(block, "input"), "__unparsedToolInput"), "raw"))


def _results(entry: Document, conversation: str) -> Iterator[Result]:
    content = entry["message"].get("content")
    for result in filter(None, map(read_result_block, content if isinstance(content, list) else ())):
        result.time, result.conversation = entry.get("timestamp"), conversation
        if not result.failed or entry.get("toolCallEnded") == "stopped_during_run":
            result.ran = True
        elif entry.get("toolDenialBeforeRun") or attribute(entry.get("permissionDecision"), "decision") == "reject":
            result.ran = False
        yield result
