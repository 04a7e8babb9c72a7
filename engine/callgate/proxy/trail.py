"""What a request shows of the turns before it: the place and the mark of each call, and the ids that it points to."""

from collections.abc import Mapping
from zlib import crc32

import msgspec

from callgate.formats import read_call, result_text
from callgate.formats.envelope import Document
from callgate.formats.plain import json_text
from callgate.formats.relay import Relay, Use, is_the_models, text_in
from callgate.formats.wire.openai_chat.relay import ChatRelay
from callgate.ids import canonical_json, digest, text_digest
from callgate.model import Call
from callgate.proxy import stand_ins
from callgate.proxy.flattened import unflattened

_SHORTEST_RANDOM_ID = 16
_MODEL_SPOKE = "model"


class Mark(msgspec.Struct, array_like=True):
    """What an agent's history will show of a call."""

    id: str
    name: str
    arguments: str
    """A digest."""
    decision: str = ""
    """The id of the decision, if the call was let through."""

    @staticmethod
    def of(call: Call, decision: str = "") -> "Mark":
        """The mark of a call that was read from a response or a history."""
        return Mark(call.id, call.name, digest(canonical_json(call.args)), decision)

    @staticmethod
    def of_stand_in(token: str) -> "Mark":
        """The mark of a stand-in, whatever the agent has made of it."""
        return Mark(token, token, "")

    @property
    def has_random_id(self) -> bool:
        """Whether the id is unlike `call_0` and `functions.bash:0`, which some servers use in every conversation."""
        return self.id == self.name or len(self.id.replace(self.name, "")) >= _SHORTEST_RANDOM_ID


class End(msgspec.Struct):
    """Where a history ends. It is all that is kept of a request while its response streams."""

    place: str
    """That of the turn to come."""
    history: int
    """A checksum of the results, and of where the model spoke. It leaves out prompts, which agents rewrite."""
    last_message: int
    """A checksum that tells a retry from another request that goes on from the same turn."""
    thread: str | None
    """The id of a history that the provider keeps."""

    @property
    def history_with_reply(self) -> int:
        """What `history` will be, once the model's reply is part of it."""
        return _checksum(_MODEL_SPOKE, self.history)


class Trail:
    """What one request shows of the turns before it. Make it before the history's stand-ins are put back.

    Args:
        relay: The request's format.
        request: The request.
        offered: Its tools, by name.
        name: The name of its rollout, if it has one.
    """

    def __init__(self, relay: Relay, request: Document, offered: Mapping[str, object], name: str | None) -> None:
        self.name = name
        self._marks: dict[int, Mark] = {}
        self.has_own_ids = relay.agents_keep_ids
        """Whether the ids in the history are those that the server gave."""
        messages = relay.history(request)
        last_message = _checksum(json_text(messages[-1:]), 0)
        self.uses = relay.uses(messages)
        self.is_text = not self.uses
        """Whether the history has no call of its format's own, so that any of `uses` was read out of its text."""
        if self.is_text and offered:
            messages = unflattened(messages)
            self.uses = ChatRelay().uses(messages)
        self.tokens = stand_ins.find(self.uses, offered)
        """The token of each use that is a stand-in."""
        own = {relay.stand_in(token, {}).get("id") for token in self.tokens.values()}
        self.links = [link for link in relay.links(request) if link not in own]

        opening = next((message for message in messages if message.get("role", "user") == "user"), {})
        self.places = [text_digest(text_in(opening))]
        """The place of each use, and last that of the turn to come."""
        for use in self.uses:
            call = use.call and (self.tokens.get(use) or json_text([use.call.name, use.call.arguments]))
            self.places.append(text_digest(f"{self.places[-1]}{call}"))

        # These only choose among the siblings at one place, so checksums will do, and a named rollout needs none.
        histories = [] if name else _histories(messages, self.uses)
        self._lengths = {history: length for length, history in enumerate(histories, 1)}
        self.end = End(self.places[-1], histories[-1] if histories else 0, last_message, relay.thread(request))

    @property
    def is_fresh(self) -> bool:
        """Whether nothing shows that a call came before."""
        return not self.uses and not self.links

    def mark(self, index: int) -> Mark:
        """What the history shows of a call. Of one that the provider keeps, that is only its id."""
        if index not in self._marks:
            self._marks[index] = self._mark_of(self.uses[index])
        return self._marks[index]

    def shared_length(self, history: int) -> int:
        """The length of the history that has this checksum, if this one begins with it, or else 0."""
        return self._lengths.get(history, 0)

    def _mark_of(self, use: Use) -> Mark:
        if token := self.tokens.get(use):
            return Mark.of_stand_in(token)
        if use.call:
            return Mark.of(read_call(use.call.id, use.call.name, use.call.arguments))
        return Mark(use.result.id if use.result else "", "", "")


def _histories(messages: list[Document], uses: list[Use]) -> list[int]:
    """The checksum of each beginning of a history, the shortest first."""
    results: dict[int, list[str]] = {}
    for use in uses:
        if result := use.result:
            results.setdefault(id(result.message), []).append(f"{bool(result.failed)} {result_text(result.content)}")
    histories = [0]
    for message in messages:
        for text in (_MODEL_SPOKE,) if is_the_models(message) else results.get(id(message), ()):
            histories.append(_checksum(text, histories[-1]))
    return histories


def _checksum(text: str, before: int) -> int:
    return crc32(text.encode(errors="surrogatepass"), before)
