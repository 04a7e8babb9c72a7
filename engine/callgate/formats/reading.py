"""Finding the format of a response's documents, and feeding them to its reader."""

import re
from collections.abc import Iterable
from typing import Any

from callgate.formats.framing import DONE, Gap
from callgate.formats.reader import WRONG_SHAPE, Reader
from callgate.formats.wire import FORMATS
from callgate.formats.wrappers import unwrapped
from callgate.model import ResponseError, did_you_mean

_READERS = tuple(FORMATS.values())


class Reading:
    """One response, read as its documents arrive. `normalize` takes it once the last is fed.

    Unlike a `Stream`, it keeps no event, so it must be told at once which format and which choice to read.

    Raises:
        ResponseError: There is no such format.
    """

    __slots__ = ("_candidates", "_choice", "_is_wrapped", "_reader", "_unknown", "broken")

    def __init__(self, format: str | None = None, choice: int = 0) -> None:
        if format is not None and format not in FORMATS:
            raise ResponseError(f"There is no format `{format}`.{did_you_mean(format, FORMATS)}")
        self.broken = False
        """Set it if the connection broke. The response then counts as interrupted."""
        self._candidates = _READERS if format is None else (FORMATS[format],)
        self._choice = choice
        self._reader: Reader | None = None
        self._is_wrapped = False
        self._unknown: tuple[object, ...] = ()
        """Of the documents before the first that a format knew: the first, and then the last that was no object."""

    def feed(self, documents: Iterable[Any]) -> None:
        """Read the next documents, as `framing.documents` gives them. None of them is changed.

        Raises:
            ResponseError: They are an error in place of a response, hold a second response, or are past a limit.
        """
        reader = self._reader
        for document in documents:
            if self._is_wrapped:
                document = unwrapped(document)
            is_first = reader is None
            if reader is None:
                kind = recognise(document, self._candidates)
                if kind is None and not self._is_wrapped and (carried := unwrapped(document)) is not document:
                    document, kind, self._is_wrapped = carried, recognise(carried, self._candidates), True
                if kind is None:
                    self._pass_over(document)
                    continue
                reader = self._reader = kind(self._choice)
                if self._unknown:
                    reader.has_gap = not isinstance(self._unknown[-1], dict)
            try:
                if document is DONE:
                    reader.done()
                    continue
                if document.get("error"):
                    reader.saw("error")
                reader.feed(document)
            except WRONG_SHAPE:
                if is_first and reader.is_whole(document):
                    raise ResponseError(f"This {reader.format} body has a field of the wrong type.") from None
                reader.has_gap = True

    def reader(self) -> Reader:
        """The reader that was fed.

        Raises:
            ResponseError: No document was in a known format.
        """
        if self._reader is None:
            raise ResponseError(self._why_unread())
        if self.broken:
            self._reader.saw("interrupted")
        return self._reader

    def _pass_over(self, document: object) -> None:
        if isinstance(document, dict):
            _refuse_error(document)
        if not self._unknown or not isinstance(document, dict):
            self._unknown = (*self._unknown[:1], document)

    def _why_unread(self) -> str:
        if not self._unknown:
            return "The response is empty."
        first = self._unknown[0]
        if isinstance(first, Gap):
            return f"The input is not JSON, JSON Lines or server-sent events: {first.why}."
        said = f"The input is not a response in a known format ({', '.join(one.format for one in self._candidates)})."
        is_message = isinstance(first, dict) and "role" in first
        return f"{said} Pass the whole response: a message alone has no stop reason." if is_message else said


def recognise(document: object, readers: tuple[type[Reader], ...] = _READERS) -> type[Reader] | None:
    """The first of these formats that knows the document."""
    if isinstance(document, dict):
        for reader in readers:
            if reader.recognises(document):
                return reader
    return None


def _refuse_error(document: dict[str, Any]) -> None:
    is_error = "error" in (document.get("type"), document.get("object"))
    if error := document.get("error") or (is_error and document):
        message = error.get("message") if isinstance(error, dict) else error
        # A server that fails to parse a call quotes it, and arguments must not reach a log.
        said = repr(re.split(r"[{\[<]|raw=", message[:300])[0].strip()) if isinstance(message, str) else "no message"
        raise ResponseError(f"The provider sent an error in place of a response: {said}")
