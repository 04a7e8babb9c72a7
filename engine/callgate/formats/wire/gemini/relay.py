"""Passing on Google's `generateContent`."""

from collections.abc import Iterator
from typing import Any

from callgate.formats.envelope import Document
from callgate.formats.plain import text_of
from callgate.formats.relay import (
    LOST,
    Ending,
    PastCall,
    PastResult,
    Relay,
    Unjudgeable,
    Use,
    position,
    swapped,
    without,
)
from callgate.model import Response
from callgate.tools.spelling import snake_case

_ENDING_KEYS = ("finishReason", "finish_reason", "finishMessage")


class GeminiRelay(Relay):
    """The API takes each key of a request in either spelling."""

    format = "gemini"
    routes = (":generateContent", ":streamGenerateContent")
    counting_routes = (":countTokens", "/cachedContents")
    history_key = "contents"
    # The Python SDK takes a comment for the start of an error.
    keep_alive = b"\n\n"
    agents_keep_ids = False
    agent_fields = ("thoughtSignature",)

    def entries(self, message: Document) -> Iterator[PastCall | PastResult]:
        parts = message.get("parts")
        for part in parts if isinstance(parts, list) else ():
            if call := _field(part, "functionCall"):
                yield PastCall(text_of(call.get("id")), text_of(call.get("name")), call.get("args"), part, message)
            elif result := _field(part, "functionResponse"):
                value = result.get("response") or {}
                failed = True if value.get("error") else None
                # A result must be an object, so agents wrap any other value.
                if value.keys() == {"name", "content"} and value["name"] == result.get("name"):
                    value = value["content"]
                elif len(value) == 1 and (failed or value.keys() <= {"output", "result", "content", "return_value"}):
                    (value,) = value.values()
                yield PastResult(text_of(result.get("id")), text_of(result.get("name")), value, failed, part, message)

    def check(self, request: Document) -> None:
        if "contents" not in request and "request" in request:
            raise Unjudgeable("Gemini Code Assist's own API is not gated. Use the Gemini API or Vertex AI.")
        if request.get("tools") and _field(request, "generationConfig", "candidateCount") not in (None, 1):
            raise Unjudgeable("A rollout has one response to a turn, so `candidateCount` must be 1.")

    def tell(self, messages: list[Document], use: Use, text: str) -> None:
        if use.call:
            parts = use.call.message["parts"]
            del parts[position(parts, use.call.entry)]
            if not parts:
                parts.append({"text": LOST})
        if use.result:
            parts = use.result.message["parts"]
            del parts[position(parts, use.result.entry)]
            if parts:
                # A content that answers calls may hold nothing else.
                messages.insert(position(messages, use.result.message) + 1, {"role": "user", "parts": [{"text": text}]})
            else:
                use.result.message.update(role="user", parts=[{"text": text}])

    def has_call(self, event: Document) -> bool:
        found = False
        for place, candidate in enumerate(event.get("candidates") or ()):
            if any(map(_is_call, _parts(candidate))):
                if place or candidate.get("index"):
                    raise Unjudgeable("The provider sent a call in a candidate other than the first.")
                found = True
        return found

    def is_ending(self, event: Document) -> bool:
        reasons = [text_of(_field(candidate, "finishReason")) for candidate in event.get("candidates") or ()]
        return any(reason and not reason.endswith("_UNSPECIFIED") for reason in reasons)

    def is_plain(self, events: list[Document], response: Response) -> bool:
        # A call may come in several parts, of which only the first has its name.
        parts = [part for event in events for candidate in event.get("candidates") or () for part in _parts(candidate)]
        return sum(bool((_field(part, "functionCall") or {}).get("name")) for part in parts) <= len(response.calls)

    def stand_in(self, token: str, arguments: Document) -> Document:
        return {"functionCall": {"id": token, "name": token, "args": arguments}}

    def body(self, body: Document, ending: Ending) -> Document:
        candidate = (body.get("candidates") or [{}])[0]
        parts = swapped(_parts(candidate), _is_call, ending.calls)
        if ending.note:
            parts.append({"text": f"\n\n{ending.note}"})
        return _with_parts(body, parts, finishReason="STOP")

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        for event in held:
            for candidate in (event.get("candidates") or ())[:1]:
                if parts := [part for part in _parts(candidate) if not _is_call(part) and any(part.values())]:
                    yield _with_parts(event, parts)
        last = {key: value for event in sent + held for key, value in event.items() if key != "candidates"}
        yield self.body(last, ending)

    def error(self, status: int, message: str) -> Document:
        word = "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE"
        return {"error": {"code": status, "message": message, "status": word}}


def _field(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key, document.get(snake_case(key))) if document else None
    return document


def _parts(candidate: Document) -> list[Document]:
    return (candidate.get("content") or {}).get("parts") or []


def _is_call(part: Document) -> bool:
    return _field(part, "functionCall") is not None


def _with_parts(event: Document, parts: list[Document], **fields: str) -> Document:
    candidate = without((event.get("candidates") or [{"index": 0}])[0], *_ENDING_KEYS)
    content = {"content": {"role": "model", "parts": parts}}
    return without(event, "error", "promptFeedback") | {"candidates": [candidate | content | fields]}
