"""Cutting a stream into its frames as it arrives, so that each can be passed on or held as a whole."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import pairwise

import msgspec

from callgate.formats.envelope import Document, parse
from callgate.formats.framing import KEEP_ALIVES, response_documents

_FRAME_END = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_NO_DATA = (b":", b"id:", b"retry:")


class Frame(msgspec.Struct, gc=False):
    """One server-sent event, or one line of JSON Lines."""

    raw: bytes
    event: Document | None = None
    is_filler: bool = False
    """Whether it says nothing, as a comment does."""
    is_done: bool = False
    """Whether it is `[DONE]`."""
    is_error: bool = False
    """Whether it is named `error`, which its event need not show."""

    @property
    def is_readable(self) -> bool:
        """Whether an agent's SDK can read it."""
        return self.event is not None or self.is_filler or self.is_done

    def documents(self) -> Iterable[object]:
        """What the gate is to read. It makes more of a damaged frame than an agent does."""
        if self.event is None or self.is_error:
            # After a comment it is read as one of a stream's frames, and not as a whole response.
            return response_documents(b":\n" + self.raw)
        return (self.event,)


class Splitter:
    """Gives the frames that each piece of a stream completes."""

    def __init__(self, is_json_lines: bool) -> None:
        self._is_json_lines = is_json_lines
        self._end = _LINE_END if is_json_lines else _FRAME_END
        self._rest = bytearray()
        self._is_at_start = True

    def feed(self, piece: bytes) -> list[bytes]:
        """The frames that are now whole, each with its ending."""
        # An ending may have begun in the piece before.
        searched = max(len(self._rest) - 2, 0)
        self._rest += piece
        if self._is_at_start and len(self._rest) >= len(BOM_UTF8):
            self._rest, self._is_at_start = self._rest.removeprefix(BOM_UTF8), False
        edges = [0, *(end.end() for end in self._end.finditer(self._rest, searched))]
        whole = bytes(self._rest[: edges[-1]])
        del self._rest[: edges[-1]]
        return [whole[start:end] for start, end in pairwise(edges)]

    def close(self) -> list[bytes]:
        """What is left when the stream ends, with the ending that it lacks."""
        rest = bytes(self._rest).rstrip()
        return [rest + (b"\n" if self._is_json_lines else b"\n\n")] if rest else []


def read_frame(raw: bytes) -> Frame:
    """What a frame holds, as an agent's SDK reads it."""
    data, is_error = [], False
    for line in raw.splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif line.startswith(b"event:"):
            is_error = line[6:].strip() == b"error"
        elif line and not line.startswith(_NO_DATA):
            data.append(line)
    text = b"\n".join(data).strip()
    if is_error and not text:
        return Frame(raw, {"error": "error"})
    try:
        event = parse(text)
    except ValueError:
        return Frame(raw, is_filler=not text or text in KEEP_ALIVES, is_done=text == b"[DONE]")
    return Frame(raw, event if isinstance(event, dict) else None, is_error=is_error)
