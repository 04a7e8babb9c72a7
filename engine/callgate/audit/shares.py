"""Dividing one file of pairs among processes, so that each gets whole conversations."""

import zlib
from collections import OrderedDict
from typing import Any, TypedDict, cast

import msgspec

from callgate.audit import pairs
from callgate.audit.file_audit import UNUSABLE
from callgate.audit.lines import as_document
from callgate.audit.records import rollout_id
from callgate.formats.envelope import Document, parse
from callgate.rollout.bounded import keep_latest

_MAX_RESPONSES = 2**15


class _Request(TypedDict, total=False):
    body: "_Request | str"
    previous_response_id: Any
    messages: list[msgspec.Raw]
    input: list[msgspec.Raw] | str
    contents: list[msgspec.Raw] | str


class _Response(TypedDict, total=False):
    body: "_Response | str"
    id: Any


class _Outline(_Request, total=False):
    """All that joins a pair to others. The rest of its line, and most of its history, is never decoded."""

    request: _Request | str
    response: _Response | list[msgspec.Raw] | str
    rollout: Any
    rollout_id: Any
    session_id: Any
    conversation_id: Any


_decode_outline = msgspec.json.Decoder(_Outline).decode


class Share:
    """The lines that fall to one of `parts` processes. Each process sees every line, and all reckon alike."""

    def __init__(self, part: int, parts: int) -> None:
        self._part, self._parts = part, parts
        self._key_of_response: OrderedDict[str, int] = OrderedDict()

    def has(self, number: int, line: bytes) -> bool:
        """Whether this line is in the share. Ask it of every line, in order."""
        try:
            key = self._key(_outline(line))
        except UNUSABLE:
            key = number
        return key % self._parts == self._part

    def _key(self, record: Document) -> int:
        """A number that is the same for all pairs that `Pairs` could join."""
        if (name := rollout_id(record)) is not None:
            return _checksum(name)
        body = pairs.request_body(record)
        previous_id = body.get("previous_response_id")
        key = self._key_of_response.pop(str(previous_id), None)
        if key is None:
            key = _checksum(pairs.opening_of(map(_decoded, pairs.messages_of(body))))
        # A request that failed is sent again.
        if "messages" not in body and (id := pairs.field_of(pairs.response_body(record), "id") or previous_id):
            keep_latest(self._key_of_response, str(id), key, _MAX_RESPONSES)
        return key


def _outline(line: bytes) -> Document:
    try:
        return cast(Document, _decode_outline(line))
    except (ValueError, RecursionError, msgspec.DecodeError):
        # Transcripts hold what strict JSON does not, such as `NaN`.
        return as_document(line) or {}


def _decoded(message: Any) -> Any:
    try:
        return parse(bytes(message)) if isinstance(message, msgspec.Raw) else message
    except ValueError:
        return {}


def _checksum(text: str) -> int:
    """`hash` differs from one process to the next."""
    return zlib.crc32(text.encode(errors="replace"))
