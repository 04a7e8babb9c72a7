"""What a format must know so that its responses can be passed on to an agent, with some of their calls swapped.

A relay judges nothing and reads no call: it places the calls that the format's reader wrote.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import msgspec

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of
from callgate.formats.reader import Reader
from callgate.formats.wire import Format
from callgate.model import Response

LOST = "[A tool call was lost here.]"
"""Stands in a turn that held nothing else, since providers refuse an empty one."""


class Unjudgeable(ValueError):
    """A request or a response could hand the agent a call that the gate does not see. The text says why."""


class PastCall(msgspec.Struct, eq=False):
    """A call in a history. `entry` is its own record, within `message`."""

    id: str
    name: str
    arguments: Any
    entry: Document
    message: Document


class PastResult(msgspec.Struct, eq=False):
    """A result in a history. `entry` is its own record, within `message`."""

    id: str
    name: str
    content: Any
    failed: bool | None
    """None if the result has no mark either way."""
    entry: Document
    message: Document


class Use(msgspec.Struct, eq=False):
    """A call and its result. The call is absent where the provider keeps the history."""

    call: PastCall | None
    result: PastResult | None
    starts_turn: bool = False
    """Whether no other call was waiting for its result."""


class Swap(msgspec.Struct):
    """What a stand-in stands for. It is stored, so it must stay readable."""

    message: str
    call: dict[str, Any] | None = None
    """The model's own call as a history holds it, or None if it was lost."""
    result: dict[str, Any] | None = None


class Ending(msgspec.Struct):
    """How a response ends for the agent: with these calls and no others, or with a note."""

    turn: list[Document]
    """The model's own turn, as the format's reader wrote it."""
    calls: list[Document]
    note: str = ""


class Relay:
    """One format. Methods raise one of `WRONG_SHAPE` for a document of the wrong shape."""

    format: ClassVar[Format]
    routes: ClassVar[tuple[str, ...]]
    """How the paths end that generate a response."""
    counting_routes: ClassVar[tuple[str, ...]] = ()
    """How the paths end that take a history or tools, and generate no call."""
    history_key: ClassVar[str] = "messages"
    stream_type: ClassVar[str] = "text/event-stream"
    keep_alive: ClassVar[bytes] = b": keep-alive\n\n"
    agents_keep_ids: ClassVar[bool] = True
    """False where ids are optional, so that agents drop them or make them up."""
    agent_fields: ClassVar[tuple[str, ...]] = ("cache_control",)
    """What an agent may add to a stand-in or its result, and should stay when the model's own call is put back."""

    # The request.

    def history(self, request: Document) -> list[Document]:
        """The request's own list of messages."""
        messages = request.get(self.history_key)
        return messages if isinstance(messages, list) else []

    def entries(self, message: Document) -> Iterator[PastCall | PastResult]:
        """The calls and results in one message."""
        raise NotImplementedError

    def check(self, request: Document) -> None:
        """Raise `Unjudgeable` for a request whose response could not be gated."""

    def ask_for_usage(self, request: Document, host: str) -> bool:
        """Change a request whose stream from this host would have no token count, and say whether it was changed."""
        return False

    def links(self, request: Document) -> list[str]:
        """The ids by which a request points to earlier turns that the provider keeps, the latest first."""
        return []

    def thread(self, request: Document) -> str | None:
        """The id of a history that the provider keeps, and that may still be empty."""
        return None

    def put_back(self, messages: list[Document], use: Use, swap: Swap) -> None:
        """Replace a stand-in with the model's own call, and the agent's error with the rule's message."""
        for past, own in ((use.call, swap.call), (use.result, swap.result)):
            if past and own:
                added = {key: past.entry[key] for key in self.agent_fields if key in past.entry}
                overwrite(past.entry, added | own)

    def tell(self, messages: list[Document], use: Use, text: str) -> None:
        """Take out the stand-in of a lost call and its result, and say `text` as the user."""
        raise NotImplementedError

    # The response. A body counts as one event.

    def has_call(self, event: Document) -> bool:
        """Whether an event holds any part of a call. Raises `Unjudgeable` for a call that the reader skips."""
        raise NotImplementedError

    def is_ending(self, event: Document) -> bool:
        """Whether an event ends the response, or follows its end."""
        raise NotImplementedError

    def is_usage(self, event: Document) -> bool:
        """Whether this is the extra event that `ask_for_usage` brings."""
        return False

    def is_intact(self, response: Response) -> bool:
        """Whether the reader could read every event."""
        return not (isinstance(response.content, Reader) and response.content.has_gap)

    def is_plain(self, events: list[Document], response: Response) -> bool:
        """Whether an agent that simply joins the pieces gets the calls that were judged."""
        return True

    def failure(self, event: Document) -> Document | None:
        """The provider's error without any call, if this event is one."""
        if not event.get("error") and "error" not in (event.get("type"), event.get("object")):
            return None
        return {"error": event.get("error") or "error"} if self.has_call(event) else event

    def kept_ids(self, events: list[Document]) -> list[str]:
        """The ids by which later requests may point to this response."""
        return []

    def stand_in(self, token: str, arguments: Document) -> Document:
        """A call that has the token as its name and its id, as a history holds it."""
        raise NotImplementedError

    def body(self, body: Document, ending: Ending) -> Document:
        """A whole response with another ending, under a normal stop."""
        raise NotImplementedError

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        """The events that follow `sent` in place of `held`, up to a normal stop."""
        raise NotImplementedError

    def frame(self, event: Document) -> bytes:
        """An event as it goes over the wire."""
        name = f"event: {event['type']}\n" if text_of(event.get("type")).isprintable() and event.get("type") else ""
        return f"{name}data: {json_text(event)}\n\n".encode()

    def last_frame(self) -> bytes:
        """What follows the events of a whole stream."""
        return b""

    def error(self, status: int, message: str) -> Document:
        """An error of the proxy's own, as a body or an event. The SDKs of most providers read this one shape."""
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"type": "error", "error": {"type": kind, "code": status, "message": message}}

    def uses(self, messages: Iterable[Document]) -> list[Use]:
        """Each call of a history with its result, in order."""
        uses: list[Use] = []
        waiting: list[Use] = []
        after_result = True
        for message in messages:
            for past in self.entries(message):
                if isinstance(past, PastCall):
                    if after_result:
                        waiting = []
                    uses.append(Use(past, None, after_result))
                    waiting.append(uses[-1])
                elif use := _answered(waiting, past):
                    use.result = past
                    waiting.remove(use)
                else:
                    uses.append(Use(None, past))
                after_result = isinstance(past, PastResult)
        return uses


def _answered(waiting: list[Use], result: PastResult) -> Use | None:
    """The call that a result is for: by its id, and where one of them has none, by name and order."""
    for use in waiting:
        if use.call and result.id and use.call.id == result.id:
            return use
    for use in waiting:
        if use.call and not (use.call.id and result.id) and result.name in ("", use.call.name):
            return use
    return None


def is_the_models(message: Document) -> bool:
    """Whether the model wrote this message of a history."""
    return message.get("role") in ("assistant", "model")


def text_in(message: Document) -> str:
    """A message's text. An agent may send it as a string in one request, and as blocks in the next."""
    content = message.get("content") or message.get("parts")
    if not isinstance(content, list):
        return text_of(content)
    return "".join(text_of(block.get("text")) for block in content if isinstance(block, dict))


def swapped(parts: Iterable[Document], is_call: Callable[[Document], bool], calls: list[Document]) -> list[Document]:
    """The parts with `calls` in the places of their own calls. Any that are left over come last."""
    unplaced = calls[::-1]
    kept = []
    for part in parts:
        if not is_call(part):
            kept.append(part)
        elif unplaced:
            kept.append(unplaced.pop())
    return kept + unplaced[::-1]


def overwrite(entry: Document, fields: Document) -> None:
    """Change an entry in place, so that the request which holds it changes."""
    entry.clear()
    entry.update(fields)


def without(document: Document, *keys: str) -> Document:
    """A copy that lacks these keys."""
    return {key: value for key, value in document.items() if key not in keys}


def position(entries: list[Document], entry: Document) -> int:
    """Where this very entry stands. Another may be equal to it."""
    return next(index for index, other in enumerate(entries) if other is entry)


def tell_after_results(
    messages: list[Document], result: Document, is_result: Callable[[Document], bool], told: Document
) -> None:
    """Take out a result that is a message of its own, and put `told` after the results that stand with it."""
    index = position(messages, result)
    del messages[index]
    while index < len(messages) and is_result(messages[index]):
        index += 1
    messages.insert(index, told)
