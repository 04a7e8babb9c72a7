"""Passing on OpenAI's Chat Completions."""

from collections.abc import Iterator
from typing import ClassVar

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of
from callgate.formats.relay import (
    LOST,
    Ending,
    PastCall,
    PastResult,
    Relay,
    Swap,
    Unjudgeable,
    Use,
    position,
    tell_after_results,
    without,
)
from callgate.formats.wire import Format
from callgate.model import Response

_CALL_KEYS = ("tool_calls", "function_call")


class ChatRelay(Relay):
    """Ollama's messages are laid out as these are, so its relay builds on this one."""

    format: ClassVar[Format] = "openai-chat"
    routes: ClassVar[tuple[str, ...]] = ("/chat/completions",)
    counting_routes = ("/tokenize", "/apply-template")

    def entries(self, message: Document) -> Iterator[PastCall | PastResult]:
        if message.get("role") == "tool":
            # Only Ollama's `tool_name` is needed to find a call. Agents write anything under `name`.
            id, name = text_of(message.get("tool_call_id")), text_of(message.get("tool_name"))
            yield PastResult(id, name, message.get("content") or "", None, message, message)
        for entry in message.get("tool_calls") or ():
            name, arguments = _name_and_arguments(entry)
            yield PastCall(text_of(entry.get("id")), name, arguments, entry, message)

    def check(self, request: Document) -> None:
        if request.get("functions"):
            raise Unjudgeable("The legacy `functions` field is not gated. Send `tools` in its place.")
        if request.get("tools") and request.get("n") not in (None, 1):
            raise Unjudgeable("A rollout has one response to a turn, so `n` must be 1. Send a request for each choice.")

    def ask_for_usage(self, request: Document, host: str) -> bool:
        options = request.get("stream_options") or {}
        # Mistral sends the count unasked, and refuses a request that asks.
        if not request.get("stream") or options.get("include_usage") or host.endswith(".mistral.ai"):
            return False
        request["stream_options"] = options | {"include_usage": True}
        return True

    def put_back(self, messages: list[Document], use: Use, swap: Swap) -> None:
        is_named = use.result and "name" in use.result.entry
        super().put_back(messages, use, swap)
        if is_named and use.result and swap.call:
            use.result.entry["name"] = _name_and_arguments(swap.call)[0]

    def tell(self, messages: list[Document], use: Use, text: str) -> None:
        if use.call:
            message = use.call.message
            del message["tool_calls"][position(message["tool_calls"], use.call.entry)]
            if not message["tool_calls"]:
                del message["tool_calls"]
                message["content"] = message.get("content") or LOST
        if use.result:
            told = {"role": "user", "content": text}
            tell_after_results(messages, use.result.entry, lambda message: message.get("role") == "tool", told)

    def has_call(self, event: Document) -> bool:
        found = False
        for place, choice in enumerate(event.get("choices") or ()):
            if _has_call(choice.get("delta")) or _has_call(choice.get("message")):
                if place or choice.get("index") not in (None, 0, "0"):
                    raise Unjudgeable("The provider sent a call in a choice other than the first.")
                found = True
        return found

    def is_ending(self, event: Document) -> bool:
        for choice in event.get("choices") or ():
            if choice.get("finish_reason"):
                return True
        return self.is_usage(event)

    def is_usage(self, event: Document) -> bool:
        return not event.get("choices") and bool(event.get("usage"))

    def is_plain(self, events: list[Document], response: Response) -> bool:
        # The reader tells apart calls that share an index, and drops a piece that was sent twice. Agents do neither.
        pieces: dict[object, list[str]] = {}
        key: object = None
        for event in events:
            for choice in event.get("choices") or ():
                message = choice.get("message") or {}
                if message.get("tool_calls") and _has_call(without(message, "tool_calls")):
                    return False  # The reader skips a legacy call that stands beside the others.
                for entry in (choice.get("delta") or {}).get("tool_calls") or ():
                    key = (entry.get("id") or key) if entry.get("index") is None else entry["index"]
                    pieces.setdefault(key, []).append(text_of(_name_and_arguments(entry)[1]))
        joined = ["".join(texts) for texts in pieces.values()]
        if not response.calls:
            return not any(joined)
        return not joined or joined == [call.raw or "" for call in response.calls]

    def stand_in(self, token: str, arguments: Document) -> Document:
        return {"id": token, "type": "function", "function": {"name": token, "arguments": json_text(arguments)}}

    def body(self, body: Document, ending: Ending) -> Document:
        choice = body["choices"][0]
        return body | {"choices": [_unended(choice) | _finish(ending) | {"message": ended(choice["message"], ending)}]}

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        chunks = [event for event in sent + held if event.get("choices")]
        head = without(chunks[0], "usage", "error") if chunks else {"object": "chat.completion.chunk"}

        def chunk(delta: Document, **fields: object) -> Document:
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None, **fields}]}

        if not any(event.get("choices") for event in sent):
            yield chunk({"role": "assistant"})
        for event in held:
            for choice in (event.get("choices") or ())[:1]:
                delta = without(choice.get("delta") or {}, "role", *_CALL_KEYS)
                # A trainer needs the ids and log-probabilities of the tokens, whatever becomes of the call.
                extras = without(_unended(choice), "index", "delta", "message")
                if any(delta.values()) or any(extras.values()):
                    yield chunk(delta, **extras)
        for index, call in enumerate(ending.calls):
            yield chunk({"tool_calls": [{"index": index} | call]})
        if ending.note:
            yield chunk({"content": f"\n\n{ending.note}"})
        usages = [{"usage": event["usage"]} for event in held if event.get("choices") and event.get("usage")]
        yield chunk({}, **_finish(ending)) | (usages[-1] if usages else {})
        yield from filter(self.is_usage, held)

    def last_frame(self) -> bytes:
        return b"data: [DONE]\n\n"

    def frame(self, event: Document) -> bytes:
        return f"data: {json_text(event)}\n\n".encode()


def ended(message: Document, ending: Ending) -> Document:
    """An assistant's message with the ending's calls or note in place of its own calls."""
    message = without(message, *_CALL_KEYS)
    if ending.calls:
        message["tool_calls"] = ending.calls
    if ending.note:
        message["content"] = f"{text_of(message.get('content'))}\n\n{ending.note}".lstrip()
    return message


def _has_call(message: Document | None) -> bool:
    if not message:
        return False
    # Some servers fill an unused `function_call` with blanks.
    legacy = message.get("function_call")
    return bool(message.get("tool_calls") or (legacy and any(legacy.values())))


def _name_and_arguments(entry: Document) -> tuple[str, object]:
    kind, field = ("custom", "input") if entry.get("type") == "custom" else ("function", "arguments")
    payload = entry.get(kind) or entry.get("custom") or {}
    return text_of(payload.get("name")), payload.get(field, payload.get("input"))


def _unended(choice: Document) -> Document:
    return without(choice, "finish_reason", "native_finish_reason", "stop_reason", "error")


def _finish(ending: Ending) -> Document:
    return {"finish_reason": "tool_calls" if ending.calls else "stop"}
