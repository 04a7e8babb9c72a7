"""A response on its way through: which of its bytes go on at once, and what follows them once it is decided."""

from functools import cached_property
from itertools import takewhile

from callgate.formats.envelope import Document, parse
from callgate.formats.framing import MAX_RESPONSE_BYTES, TOO_LARGE
from callgate.formats.plain import json_bytes
from callgate.formats.reader import WRONG_SHAPE
from callgate.formats.reading import Reading
from callgate.formats.relay import Ending, Relay, Unjudgeable
from callgate.model import Response, ResponseError
from callgate.proxy.errors import Refusal
from callgate.proxy.frames import Frame, Splitter, read_frame


class Held:
    """Feed it the response, close it, and ask for `unchanged`, `ended` or `failed`. It does no I/O.

    `stream_type` is the content type of a stream, or None for a body. Only a stream that `is_live` passes on its text.
    """

    def __init__(self, relay: Relay, stream_type: str | None, is_live: bool) -> None:
        self.is_broken = False
        """Set it if the connection broke."""
        self.response: Response | None = None
        """What the gate read, if the response was decided."""
        self.is_holding = not is_live
        self.has_call = False
        self.failure: Document | None = None
        """The provider's own error, if it sent one."""
        self.has_failed = False
        """Whether the agent gets a failure in place of a turn."""
        self._relay = relay
        self._splitter = Splitter(stream_type != "text/event-stream") if stream_type else None
        self._reading = Reading(relay.format)
        self._size = 0
        self._body = bytearray()
        self._value: object = None
        # Frames wait as bytes, which take a tenth of the memory that their events would.
        self._sent: list[bytes] = []
        self._unread: list[bytes] = []
        self._frames: list[Frame] = []
        self._is_readable = True

    def feed(self, piece: bytes) -> bytes:
        """Take the next bytes, and return those that may go on at once.

        Raises:
            Refusal: The response is past the size limit, or its text is no part of one response.
        """
        self._size += len(piece)
        if self._size > MAX_RESPONSE_BYTES:
            raise Refusal(502, TOO_LARGE)
        if not self._splitter:
            self._body += piece
            return b""
        whole = self._splitter.feed(piece)
        texts = [] if self.is_holding else list(takewhile(self._is_text, map(read_frame, whole)))
        try:
            self._reading.feed(document for frame in texts for document in frame.documents())
        except ResponseError as error:
            raise Refusal(502, str(error)) from None
        passing = whole[: len(texts)]
        self._sent += passing
        self._unread += whole[len(texts) :]
        self.is_holding = self.is_holding or bool(self._unread)
        return b"".join(passing)

    def close(self) -> None:
        """Read what was held. Raises `Unjudgeable` if it holds a call that the gate would not see."""
        if self._splitter:
            self._frames = list(map(read_frame, self._unread + self._splitter.close()))
        else:
            self._frames = self._frames_of_body(bytes(self._body))
        for index, frame in enumerate(self._frames):
            try:
                if frame.event is not None:
                    self.has_call = self._relay.has_call(frame.event) or self.has_call
                    self.failure = self.failure or self._relay.failure(frame.event)
            except WRONG_SHAPE:
                frame = self._frames[index] = Frame(frame.raw)
            if not frame.is_readable:
                self._is_readable = False
        if not self._splitter and not self._is_readable:
            raise Unjudgeable(f"It is no whole {self._relay.format} response.")

    def reading(self) -> Reading:
        """All of the response, for the gate. Call it once, after `close`. Raises `ResponseError` if it is none."""
        self._reading.feed(document for frame in self._frames for document in frame.documents())
        self._reading.broken = self.is_broken
        return self._reading

    @property
    def is_interrupted(self) -> bool:
        """Whether the response broke off, or a part of it could not be read."""
        return self.is_broken or (self.response is not None and self.response.stop == "interrupted")

    @cached_property
    def is_plain(self) -> bool:
        """Whether an agent would read the same calls from the response as the gate did. Ask once it is decided."""
        if not self.response or not self._is_readable or not self._relay.is_intact(self.response):
            return False
        try:
            return self._relay.is_plain(self._events(), self.response)
        except WRONG_SHAPE:
            return False

    def kept_ids(self) -> list[str]:
        """The ids by which later requests may point to this response."""
        return self._relay.kept_ids(self._events())

    def unchanged(self, hides_usage: bool) -> bytes:
        """The rest of the response as the provider sent it, but for frames that the gate could not read."""
        if self.has_call and self.response and not self.is_plain:
            raise Unjudgeable("It holds a call that cannot be read.")
        if not self._splitter:
            return bytes(self._body)
        frames = [frame for frame in self._frames if frame.is_readable]
        if hides_usage:
            frames = [frame for frame in frames if not (frame.event and self._relay.is_usage(frame.event))]
        return b"".join(frame.raw for frame in frames)

    def ended(self, ending: Ending, hides_usage: bool) -> bytes:
        """The rest of the response, with the calls or the note of `ending`."""
        relay = self._relay
        if isinstance(self._value, dict):
            return json_bytes(relay.body(self._value, ending))
        sent = [read_frame(raw).event for raw in self._sent]
        tail = relay.tail([event for event in sent if event], self._events(), ending)
        events = [event for event in tail if not (hides_usage and relay.is_usage(event))]
        return self._written(events) + (relay.last_frame() if self._splitter else b"")

    def failed(self) -> bytes:
        """The rest of a response that failed or broke off: its text, and the provider's error if it sent one."""
        self.has_failed = True
        if isinstance(self._value, dict):
            if not self.has_call:
                return bytes(self._body)
            return json_bytes(self.failure or self._relay.error(502, "The response broke off."))
        # What follows the first call may be a piece of it.
        events = []
        for event in self._events():
            if self._relay.has_call(event) or self._relay.failure(event):
                break
            if not self._relay.is_usage(event):
                events.append(event)
        return self._written([*events, self.failure] if self.failure else events)

    def _is_text(self, frame: Frame) -> bool:
        """Whether a frame may go on before the response is decided."""
        relay, event = self._relay, frame.event
        if event is None:
            return frame.is_filler
        try:
            return not (frame.is_error or relay.has_call(event) or relay.is_ending(event) or relay.failure(event))
        except (*WRONG_SHAPE, Unjudgeable):
            return False

    def _frames_of_body(self, body: bytes) -> list[Frame]:
        """A body is one event, or an array of them as Gemini sends without `alt=sse`, or a stream of the wrong type."""
        try:
            self._value = parse(body)
        except ValueError:
            splitter = Splitter(is_json_lines=body.lstrip().startswith(b"{"))
            frames = list(map(read_frame, splitter.feed(body) + splitter.close()))
            if not any(frame.event for frame in frames):
                return [Frame(body)]
            self._splitter = splitter
            return frames
        events = self._value if isinstance(self._value, list) else [self._value]
        return [Frame(b"", event if isinstance(event, dict) else None) for event in events]

    def _events(self) -> list[Document]:
        return [frame.event for frame in self._frames if frame.event is not None]

    def _written(self, events: list[Document]) -> bytes:
        return b"".join(map(self._relay.frame, events)) if self._splitter else json_bytes(events)
