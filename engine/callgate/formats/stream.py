"""Collecting a response while its caller streams it."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeVar, overload

from callgate.formats.envelope import Document
from callgate.formats.framing import MAX_RESPONSE_BYTES, TOO_LARGE, response_documents
from callgate.formats.objects import as_document
from callgate.model import ResponseError

Event = TypeVar("Event")

_FIELDS = (b"data:", b"event:", b"id:", b": ")
_LEAST_EVENT_BYTES = 128
"""What an event that is already parsed counts toward the limit, so that an endless stream is refused too."""


class Stream:
    """The events or the bytes of one response. Feed it while you stream, then give it to `decide`."""

    __slots__ = ("_bytes", "_events", "_field_starts", "_size", "broken")

    def __init__(self) -> None:
        self.broken: bool = False
        """Whether the source of `watch` raised. The response then counts as interrupted."""
        self._bytes = bytearray()
        self._events: list[Document] = []
        self._field_starts: list[int] = []
        self._size = 0

    def feed(self, event: object) -> None:
        """Take the next part of the response.

        Args:
            event: An SDK's event, a dict, or the next bytes or text from the wire, split anywhere.

        Raises:
            ResponseError: The event is of another type, or the response has grown past 256 MiB.
        """
        if type(event) is bytes:
            self._size += len(event)
            if self._size <= MAX_RESPONSE_BYTES:
                if event.startswith(_FIELDS) and b"\n" not in event:
                    self._field_starts.append(len(self._bytes))
                self._bytes += event
        elif (document := as_document(event)) is not None:
            self._size += _LEAST_EVENT_BYTES
            self._events.append(document)
        elif isinstance(event, str):
            self.feed(event.encode(errors="surrogatepass"))
        elif isinstance(event, (bytes, bytearray, memoryview)):
            self.feed(memoryview(event).tobytes())
        else:
            self.broken = True
            raise ResponseError(f"A stream's event is a dict, an SDK's object or bytes, not {type(event).__name__}.")
        if self._size > MAX_RESPONSE_BYTES:
            raise ResponseError(TOO_LARGE)

    @overload
    def watch(self, events: AsyncIterable[Event]) -> AsyncIterator[Event]: ...
    @overload
    def watch(self, events: Iterable[Event]) -> Iterator[Event]: ...
    def watch(self, events: Iterable[Event] | AsyncIterable[Event]) -> Iterator[Event] | AsyncIterator[Event]:
        """Pass on the events of a sync or async iterable, feeding each. What it raises is raised here too.

        Args:
            events: An SDK's stream, or any iterable of what `feed` takes.

        Returns:
            An iterator of the same events, which is async if `events` is.

        Raises:
            ResponseError: This `Stream` was fed before, or `feed` refuses an event.
        """
        if self._size:
            raise ResponseError("This Stream already holds a response. Make a new one for each request.")
        return self._watch_async(events) if isinstance(events, AsyncIterable) else self._watch(events)

    def _watch(self, events: Iterable[Event]) -> Iterator[Event]:
        try:
            for event in events:
                self.feed(event)
                yield event
        except Exception:
            self.broken = True
            raise

    async def _watch_async(self, events: AsyncIterable[Event]) -> AsyncIterator[Event]:
        try:
            async for event in events:
                self.feed(event)
                yield event
        except Exception:
            self.broken = True
            raise

    def documents(self) -> Iterator[Any]:
        """Internal: the documents that were fed so far."""
        if self._size > MAX_RESPONSE_BYTES:
            raise ResponseError(TOO_LARGE)
        if self._events and self._bytes:
            raise ResponseError("This Stream was fed both bytes and parsed events. Feed it one or the other.")
        return response_documents(self._wire()) if self._bytes else iter(self._events)

    def _wire(self) -> bytes:
        wire = bytes(self._bytes)
        if self._field_starts[:1] != [0] or b"\n" in wire or b"\r" in wire or wire.count(b"data:") < 2:
            return wire
        # An HTTP client's `iter_lines` gives lines without their ends.
        return b"\n".join(wire[start:end] for start, end in pairwise([*self._field_starts, len(wire)]))
