"""What a request shows of the turns before it: the place and the mark of each call, and the ids that it points to."""

from collections.abc import Mapping
from zlib import crc32

import msgspec

from callgate.formats import read_call, result_text
from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of
from callgate.formats.relay import PastResult, Relay, Use
from callgate.ids import text_digest
from callgate.model import Call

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
        return Mark(call.id, call.name, text_digest(msgspec.json.encode(call.args, order="sorted").decode()), decision)

    @staticmethod
    def of_stand_in(token: str) -> "Mark":
        """The mark of a stand-in, whatever the agent has made of it."""
        return Mark(token, token, "")

    @property
    def has_random_id(self) -> bool:
        """Whether the id is unlike `call_0` and `functions.bash:0`, which some servers use in every conversation."""
        return self.id == self.name or len(self.id.replace(self.name, "")) >= _SHORTEST_RANDOM_ID


class Trail:
    """What one request shows of the turns before it. Make it before the history's stand-ins are put back."""

    def __init__(
        self, relay: Relay, request: Document, uses: list[Use], tokens: Mapping[Use, str], name: str | None
    ) -> None:
        self.name = name
        self.links = [link for link in relay.links(request) if link.removeprefix("fc_") not in tokens.values()]
        self.thread = relay.thread(request)
        self.relay, self.uses, self._tokens = relay, uses, tokens
        messages = relay.history(request)

        self.places = [text_digest(_opening(messages))]
        """The place of each use, and last that of the turn to come."""
        for use in uses:
            call = use.call and (tokens.get(use) or json_text([use.call.name, use.call.arguments]))
            self.places.append(text_digest(f"{self.places[-1]}{call}"))

        self.last_message = _checksum(json_text(messages[-1:]), 0)
        """Tells a retry from another request that goes on from the same turn."""

        # The rest only chooses among the siblings at one place, so checksums will do, and a named rollout needs none.
        self.history = 0
        """A checksum of the results, and of where the model spoke. It leaves out prompts, which agents rewrite."""
        self._lengths: dict[int, int] = {} if name else {self.history: 1}
        for message in () if name else messages:
            results = (past for past in relay.entries(message) if isinstance(past, PastResult))
            said = [f"{result.failed} {result_text(result.content)}" for result in results]
            for text in [_MODEL_SPOKE] if is_the_models(message) else said:
                self.history = _checksum(text, self.history)
                self._lengths[self.history] = len(self._lengths) + 1

    @property
    def history_with_reply(self) -> int:
        """What `history` will be, once the model's reply is part of it."""
        return _checksum(_MODEL_SPOKE, self.history)

    @property
    def is_fresh(self) -> bool:
        """Whether nothing shows that a call came before."""
        return not self.uses and not self.links

    def mark(self, index: int) -> Mark:
        """What the history shows of a call. Of one that the provider keeps, that is only its id."""
        use = self.uses[index]
        if token := self._tokens.get(use):
            return Mark.of_stand_in(token)
        if use.call:
            return Mark.of(read_call(use.call.id, use.call.name, use.call.arguments))
        return Mark(use.result.id if use.result else "", "", "")

    def shared_length(self, history: int) -> int:
        """The length of the history that has this checksum, if this one begins with it, or else 0."""
        return self._lengths.get(history, 0)


def is_the_models(message: Document) -> bool:
    """Whether the model wrote this message of a history."""
    return message.get("role") in ("assistant", "model")


def _checksum(text: str, before: int) -> int:
    return crc32(text.encode(errors="surrogatepass"), before)


def _opening(messages: list[Document]) -> str:
    """The user's first words. An agent may send them as text in one request, and as blocks in the next."""
    first = next((message for message in messages if message.get("role", "user") == "user"), {})
    content = first.get("content") or first.get("parts")
    return "".join(text_of(block.get("text")) for block in content) if isinstance(content, list) else text_of(content)
