"""Logged pairs of request and response. A call's result is in a later request, which is how pairs are joined."""

import os
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from callgate.audit.events import Result, Turn
from callgate.audit.file_audit import Audit
from callgate.audit.history import read_history, start_of_last_turn, text_turn
from callgate.audit.judging import AuditedRollout
from callgate.audit.records import context_of, from_column, rollout_id
from callgate.formats import Request, normalize, read_request, result_text
from callgate.formats.envelope import Document
from callgate.formats.plain import json_text
from callgate.formats.sources import is_turn
from callgate.ids import canonical_json
from callgate.model import Response, ResponseError
from callgate.tools import Toolset

_MAX_OPEN = 4096
"""How many conversations are followed at once. Past that, the one that has been quiet longest ends."""
_MAX_OVERDUE = 4 * _MAX_OPEN
"""How many more are kept because a result would show whether a refused call ran."""


def holds_pair(document: Document) -> bool:
    """Whether this line is a request with its response."""
    if "request" in document:
        return "response" in document and isinstance(document["request"], dict | str)
    # Some loggers add the response to the request's own fields.
    return "messages" in document and isinstance(document.get("response"), dict) and is_turn(document["response"])


class _Mark(NamedTuple):
    """What a later request shows of a turn. Servers reuse ids, and some clients make up their own."""

    place: tuple[int, int]
    """Hashes of the conversation's first message, and of the turn's tool names or else its text."""
    ids: tuple[str, ...]
    arguments: int
    depth: int
    """How many messages came before it."""


@dataclass(slots=True, eq=False)
class _Conversation:
    rollout: AuditedRollout
    name: str | None
    last: _Mark | None = None
    before: _Mark | None = None
    """What the latest request ended in. A retry ends in the same."""
    response_id: str | None = None
    keys: Sequence[object] = ()
    """What it can be found by."""


class Pairs:
    """The conversations of one file that may still go on. They can interleave."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._open: OrderedDict[_Conversation, None] = OrderedDict()
        self._overdue: OrderedDict[_Conversation, None] = OrderedDict()
        """In both, the one that has been quiet longest is first."""
        self._has_ended_any = False
        self._found: dict[object, dict[_Conversation, None]] = {}

    def read(self, line: int, record: Document) -> None:
        """Audit one pair.

        Raises:
            ResponseError: Its request or its response cannot be read.
            PolicyError: Its tools cannot be read.
        """
        body = request_body(record)
        messages = messages_of(body)
        if messages and messages[-1].get("role") == "assistant" and isinstance(next(read_history(messages[-1:])), str):
            messages = messages[:-1]  # The client has written the first words of the response.
        opening, start = hash(opening_of(messages)), start_of_last_turn(messages)
        events = read_history(messages[start:])
        shown = None
        if start is not None:
            last = event if isinstance(event := next(events), Turn) else text_turn(str(event))
            shown = _mark(normalize(last.source, format=last.format), opening, start)
        results = [event for event in events if isinstance(event, Result)]

        name = rollout_id(record)
        conversation = self._continued(name, body.get("previous_response_id"), shown)
        if conversation is None:
            id = name or f"{os.path.basename(self._audit.file)}:{line}"
            conversation = _Conversation(AuditedRollout(self._audit, id, context_of(record)), name)
            starts_midway = shown or body.get("previous_response_id")
            if starts_midway and (self._has_ended_any or self._audit.settings.gate.policy.keeps_state):
                self._audit.tally.partial_rollouts += 1
        elif shown is None or shown != conversation.before or shown == conversation.last:
            _give_results(conversation, shown, results)
        conversation.before, conversation.last = shown, None

        try:
            source = response_body(record)
            stamp = record.get("timestamp") or record.get("time") or field_of(source, "created", "created_at")
            response = conversation.rollout.take_turn(Turn(source, _facts(body), line=line, time=stamp))
            conversation.last = _mark(response, opening, len(messages))
            conversation.response_id = field_of(source, "id")
        finally:
            self._keep(conversation)

    def end(self) -> None:
        """End every conversation."""
        for conversation in (*self._overdue, *self._open):
            conversation.rollout.end()

    def _continued(self, name: str | None, previous_id: object, shown: _Mark | None) -> _Conversation | None:
        if name is not None:
            return next(iter(self._found.get(("name", name), ())), None)
        if previous_id and isinstance(previous_id, str):
            return next(iter(self._found.get(("response", previous_id), ())), None)
        if shown is None:
            return None
        if same := self._found.get(shown):
            return next(iter(same))
        # The client changed the turn, as by mending cut arguments, or dropped some before it; or this is a retry.
        alike = [(one, one.last) for one in self._found.get(shown.place, ()) if one.last]
        return (
            next((one for one, last in alike if (last.ids, last.arguments) == (shown.ids, shown.arguments)), None)
            or next((one for one, last in alike if last.arguments == shown.arguments), None)
            or next((one for one, last in alike if last.ids == shown.ids), None)
            or next(iter(self._found.get(("retry", shown), ())), None)
        )

    def _keep(self, conversation: _Conversation) -> None:
        self._forget(conversation)
        keys: list[object] = [("name", conversation.name)]
        if conversation.name is None:
            keys = [("response", str(conversation.response_id)), ("retry", conversation.before)]
            if conversation.last:
                keys += conversation.last, conversation.last.place
        self._open[conversation], conversation.keys = None, keys
        for key in keys:
            self._found.setdefault(key, {})[conversation] = None
        if len(self._open) > _MAX_OPEN:
            self._make_room()

    def _make_room(self) -> None:
        oldest, _ = self._open.popitem(last=False)
        if oldest.rollout.awaits_refused_call():
            self._overdue[oldest] = None
            if len(self._overdue) <= _MAX_OVERDUE:
                return
            oldest = next(iter(self._overdue))
        self._forget(oldest)
        oldest.rollout.end()
        self._has_ended_any = True

    def _forget(self, conversation: _Conversation) -> None:
        self._open.pop(conversation, None)
        self._overdue.pop(conversation, None)
        for key in conversation.keys:
            del self._found[key][conversation]
            if not self._found[key]:
                del self._found[key]


def _give_results(conversation: _Conversation, shown: _Mark | None, results: list[Result]) -> None:
    """The client may have given the calls ids of its own."""
    last = conversation.last
    is_same_turn = shown and last and shown.place == last.place
    own_ids: dict[object, str] = dict(zip(shown.ids, last.ids, strict=False)) if shown and last and is_same_turn else {}
    for result in results:
        result.call_id = own_ids.get(result.call_id, result.call_id)
        conversation.rollout.take(result)


def _mark(response: Response, opening: int, depth: int) -> _Mark:
    names, ids, arguments = [], [], []
    for call in response.calls:
        if call.syntax != "lost":
            names.append(call.name)
            ids.append(call.id)
            arguments.append(call.args)
    said = tuple(names) or response.text.strip()
    return _Mark((opening, hash(said)), tuple(ids), hash(canonical_json(arguments)), depth)


def request_body(record: Document) -> Document:
    """The body of a pair's request, which may have been logged with its headers, or as text.

    Raises:
        ResponseError: It is no JSON object.
    """
    request = record.get("request", record)
    if isinstance(request, dict) and "body" in request:
        request = request["body"]
    request = from_column(request)
    if not isinstance(request, dict):
        raise ResponseError("The request is no JSON object.")
    return request


def response_body(record: Document) -> Any:
    """The body of a pair's response, which may have been logged in the same ways."""
    response = record["response"]
    body = response["body"] if isinstance(response, dict) and "body" in response else response
    return (from_column(body) or body) if isinstance(body, str) and body.startswith("{") else body


def _facts(body: Document) -> Request:
    request = read_request(body)
    # A logger may leave the tools out, so only a request that lists them can show an unknown tool.
    return replace(request, tools=Toolset.of(request.tools) if request.tools else None)


def messages_of(body: Document) -> list[Document]:
    """A request's history."""
    messages = body.get("messages") or body.get("input") or body.get("contents") or []
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def opening_of(messages: Iterable[Document]) -> str:
    """What the user said first, as text, since clients move cache marks from one request to the next."""
    for message in messages:
        if message.get("role") == "user":
            content = message.get("content") or message.get("parts") or ""
            return result_text(content) if isinstance(content, str | list) else json_text(content)
    return ""


def field_of(source: object, *keys: str) -> Any:
    """The first of these fields that a body has. A stream's text has none."""
    return next(filter(None, map(source.get, keys)), None) if isinstance(source, dict) else None
