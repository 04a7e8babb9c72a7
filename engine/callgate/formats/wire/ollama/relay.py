"""Passing on Ollama's own chat API, whose stream is JSON Lines."""

from collections.abc import Iterator

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text
from callgate.formats.relay import Ending, without
from callgate.formats.wire.openai_chat.relay import ChatRelay, ended
from callgate.model import Response


class OllamaRelay(ChatRelay):
    """Its history is Chat's, with parsed arguments."""

    format = "ollama"
    routes = ("/api/chat",)
    stream_type = "application/x-ndjson"
    # JSON Lines has no comments, and the SDK fails on a blank line.
    keep_alive = b'{"model":"","message":{"role":"assistant","content":""},"done":false}\n'
    agents_keep_ids = False

    def ask_for_usage(self, request: Document, host: str) -> bool:
        return False

    def has_call(self, event: Document) -> bool:
        return bool(_calls(event))

    def is_ending(self, event: Document) -> bool:
        return event.get("done") is not False

    def is_plain(self, events: list[Document], response: Response) -> bool:
        # The reader passes over the lines before the first that it knows as Ollama's.
        return sum(len(_calls(event)) for event in events) <= len(response.calls)

    def stand_in(self, token: str, arguments: Document) -> Document:
        return {"id": token, "function": {"name": token, "arguments": arguments}}

    def body(self, body: Document, ending: Ending) -> Document:
        message = ended(body.get("message") or {"role": "assistant", "content": ""}, ending)
        return without(body, "error") | {"message": message, "done": True, "done_reason": "stop"}

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        head = {key: value for event in sent + held for key, value in event.items() if key in ("model", "created_at")}
        blank = {"role": "assistant", "content": ""}
        for event in held:
            message = without(event.get("message") or {}, "tool_calls")
            if message.get("content") or message.get("thinking"):
                yield head | {"message": message, "done": False}
        said = {"content": f"\n\n{ending.note}"} if ending.note else {"tool_calls": ending.calls}
        yield head | {"message": blank | said, "done": False}
        last = held[-1] if held and held[-1].get("done") else head
        yield self.body(last | {"message": blank}, Ending([], []))

    def frame(self, event: Document) -> bytes:
        return f"{json_text(event)}\n".encode()

    def last_frame(self) -> bytes:
        return b""

    def error(self, status: int, message: str) -> Document:
        return {"error": message}


def _calls(event: Document) -> list[Document]:
    return (event.get("message") or {}).get("tool_calls") or []
