"""The JSON documents in a transcript's file, a bounded part at a time."""

import bz2
import gzip
import io
import json
import lzma
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from callgate.formats.envelope import Document, parse

MAX_DOCUMENT_BYTES = 256 * 2**20
"""The most that a line may have, or a file that is one JSON value."""
FOREIGN = "torn, or no part of a transcript"
UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_BLOCK_BYTES = 2**17

Documents = Iterable[tuple[int, Document]]
"""Each comes with the number of its line."""


class Block(NamedTuple):
    """Lines that follow each other in a file."""

    first_line: int
    lines: list[bytes]


def read_blocks(path: str, advance: Callable[[int], None] | None = None, size: int = _BLOCK_BYTES) -> Generator[Block]:
    """The file's lines, about `size` bytes at a time. `advance` is told how many bytes of the file each block took.

    Raises:
        OSError: The file cannot be read, or a line is past the limit. What came before that has been given.
    """
    with open(path, "rb", buffering=_BLOCK_BYTES) as stored:
        unpack = UNPACKERS.get(os.path.splitext(path)[1].lower())
        first_line, position, filled = 1, 0, 0
        lines: list[bytes] = []
        fault = None
        try:
            for line in _lines(unpack(stored) if unpack else stored):
                if len(line) > MAX_DOCUMENT_BYTES:
                    fault = "it goes on without a line feed for more than the limit of 256 MiB"
                    break
                # Some programs end a line with a lone carriage return.
                lines += line.splitlines(keepends=True) if line.find(b"\r", 0, -2) >= 0 else [line]
                filled += len(line)
                if filled >= size:
                    yield Block(first_line, lines)
                    first_line, lines, filled = first_line + len(lines), [], 0
                    if advance:
                        advance(stored.tell() - position)
                        position = stored.tell()
        except (EOFError, zlib.error, lzma.LZMAError):
            fault = "its end is damaged, or not written yet"
    yield Block(first_line, lines)
    if advance:
        advance(os.path.getsize(path) - position)
    if fault:
        raise OSError(fault)


def _lines(file: Any) -> Iterator[bytes]:
    """The lines of a buffered file, as UTF-8. Windows PowerShell writes UTF-16."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    if encoding.startswith("utf-8"):
        yield from iter(partial(file.readline, MAX_DOCUMENT_BYTES + 1), b"")
        return
    with io.TextIOWrapper(file, encoding, "replace") as text:
        yield from map(str.encode, iter(partial(text.readline, MAX_DOCUMENT_BYTES + 1), ""))


def documents_in(
    blocks: Iterable[Block],
    skip: Callable[[str], None] | None = None,
    is_wanted: Callable[[int, bytes], bool] | None = None,
) -> Iterator[tuple[int, Document]]:
    """The object on each line, or on each that `is_wanted`. `skip` is told of those that hold something else."""
    for block in blocks:
        for number, line in enumerate(block.lines, block.first_line):
            if is_wanted and not is_wanted(number, line):
                continue
            if document := as_document(line):
                yield number, document
            elif skip and line.removeprefix(BOM_UTF8).strip():
                skip(FOREIGN)


def as_document(line: bytes) -> Document | None:
    """The object on a line, or None."""
    try:
        # Files that were joined with `cat` have a byte order mark at the start of each.
        return _as_object(parse(line.removeprefix(BOM_UTF8)))
    except (ValueError, RecursionError):
        return None


def read_whole(path: str) -> list[tuple[int, Document]]:
    """The objects in a file that is one JSON value, numbered from 1.

    Raises:
        OSError: The file cannot be read, is past the limit, or is not one JSON value.
    """
    data = bytearray()
    for block in read_blocks(path):
        data += b"".join(block.lines)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise OSError("it is one JSON value of more than 256 MiB; write it as JSON Lines")
    try:
        value = parse(bytes(data).removeprefix(BOM_UTF8))
    except (ValueError, RecursionError):
        raise OSError("it is torn, or not JSON") from None
    values = value if isinstance(value, list) and not _as_object(value) else [value]
    return [(number, _as_object(one) or {}) for number, one in enumerate(values, 1)]


def _as_object(value: object) -> Document | None:
    """A bare list of messages is taken as an object with `messages`."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
        return {"messages": value}
    return None
