"""Telling the kinds of transcript apart, and dividing them into jobs that need nothing from each other."""

import os
import re
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import Literal, NamedTuple

from callgate.audit import claude_code, codex, conversations, hud, inspect_logs, pairs
from callgate.audit.file_audit import UNUSABLE, Audit
from callgate.audit.files import size_of, unread
from callgate.audit.forks import Lineage, families
from callgate.audit.lines import FOREIGN, Block, Documents, documents_in, read_blocks, read_whole
from callgate.audit.shares import Share
from callgate.formats.envelope import Document
from callgate.logs import LeftOut

JOB_BYTES = 2**21
"""About how much of a file of conversations makes one job."""

Reader = Callable[[Audit, Documents], None]

_STARTS_LONG_VALUE = re.compile(rb"\s*(?:[\[{][ \t]*[\r\n]|\[\s*[\[{])")
_HAS_OBJECT_LINES = re.compile(rb"[\]}]\s*[\r\n][\[{]")
"""JSON Lines after all, with a list of messages on each line or a torn first one."""
_BLOCKS_TO_SEARCH = 128
"""A session's first message may come after long lines of other kinds."""
_NO_TRANSCRIPT = "it holds no transcript of a known kind"


class Job(NamedTuple):
    """Work that one process does alone, on each of these files in turn."""

    files: list[str]
    work: Callable[[Audit], None]
    starts_file: bool = True


class Transcript(NamedTuple):
    """A file, and what its start says of it."""

    path: str
    work: Callable[[Audit], None]
    """Audits all of it."""
    parts: Literal["samples", "conversations", "pairs"] | None = None
    """What it can be divided by."""
    lineage: Lineage | None = None


class _Kind(NamedTuple):
    knows: Callable[[Document], bool]
    read: Reader
    parts: Literal["conversations", "pairs"] | None = None
    lineage: Callable[[Documents], Lineage] | None = None


def identify(path: str) -> Transcript:
    """Read enough of a file to tell its kind.

    Raises:
        OSError: The file cannot be read, or is no transcript.
    """
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("it is not a regular file; save it first")
    if path.endswith(".zst"):
        raise OSError("it is compressed, and not as .gz, .bz2 or .xz; unpack it first")
    if path.endswith(".eval"):
        return Transcript(path, inspect_logs.read_log, "samples")

    with closing(read_blocks(path)) as blocks:
        head = list(islice(blocks, 1))
        start = b"".join(head[0].lines).removeprefix(BOM_UTF8)
        if inspect_logs.is_json_log(start):
            return Transcript(path, inspect_logs.read_log)
        if _STARTS_LONG_VALUE.match(start):
            head += islice(blocks, 1)  # The first block may be one long line.
            if not _HAS_OBJECT_LINES.search(b"".join(line for block in head for line in block.lines)):
                return Transcript(path, _read_value)
        kind = _kind_of(documents_in(chain(head, islice(blocks, _BLOCKS_TO_SEARCH))))
    lineage = kind.lineage(_readable_documents(path)) if kind.lineage else None
    return Transcript(path, partial(_read_lines, kind.read), kind.parts, lineage)


def _kind_of(documents: Documents) -> _Kind:
    for _, document in documents:
        for kind in _KINDS:
            if kind.knows(document):
                return kind
    raise OSError(_NO_TRANSCRIPT)


def _readable_documents(path: str) -> Documents:
    """A file's job will report its faults."""
    with suppress(OSError):
        yield from documents_in(read_blocks(path))


def jobs_for(
    transcripts: list[Transcript], cores: int, advance: Callable[[int], None], left_out: list[LeftOut]
) -> Iterator[Job]:
    """One job for each file or family of sessions, or many for a file whose rollouts are independent of each other."""
    lineages = {one.path: one.lineage for one in transcripts if one.lineage}
    family_led_by = {family[0]: family for family in families(lineages)}
    total_size = sum(size_of(one.path) for one in transcripts) or 1
    for path, work, parts, lineage in transcripts:
        size = size_of(path)
        own_cores = min(round(cores * size / total_size), 1 + size // JOB_BYTES)
        if lineage:
            if path in family_led_by:
                yield Job(family_led_by[path], work)
        elif parts == "conversations" and cores > 1:
            try:
                for block in read_blocks(path, advance, JOB_BYTES):
                    yield Job([path], partial(_read_block, block), block.first_line == 1)
            except OSError as error:
                left_out.append(unread(path, error))
        elif parts in ("samples", "pairs") and own_cores > 1:
            read_part = inspect_logs.read_log if parts == "samples" else _read_share
            yield from (Job([path], partial(read_part, part=n, parts=own_cores), n == 0) for n in range(own_cores))
        else:
            yield Job([path], work)


def _read_lines(reader: Reader, audit: Audit) -> None:
    reader(audit, audit.documents(read_blocks(audit.file, audit.advance)))


def _read_block(block: Block, audit: Audit) -> None:
    _read_records(audit, audit.documents([block]))


def _read_share(audit: Audit, part: int, parts: int) -> None:
    blocks = read_blocks(audit.file, audit.advance if part == 0 else None)
    _read_records(audit, audit.documents(blocks, Share(part, parts).has))


def _read_value(audit: Audit) -> None:
    documents = read_whole(audit.file)
    audit.advance(size_of(audit.file))
    _kind_of(documents).read(audit, documents)


def _read_records(audit: Audit, documents: Documents) -> None:
    joined = pairs.Pairs(audit)
    try:
        for line, document in documents:
            try:
                if pairs.holds_pair(document):
                    joined.read(line, document)
                elif conversations.holds_conversation(document):
                    conversations.read_conversation(audit, line, document)
                else:
                    audit.skip(FOREIGN)
            except UNUSABLE as error:
                audit.skip(error)
    finally:
        joined.end()


_KINDS = [
    _Kind(claude_code.is_session_line, claude_code.read_session, lineage=claude_code.lineage),
    _Kind(codex.is_session_line, codex.read_session, lineage=codex.lineage),
    _Kind(hud.is_trace_line, hud.read_traces),
    _Kind(pairs.holds_pair, _read_records, "pairs"),
    _Kind(conversations.holds_conversation, _read_records, "conversations"),
    _Kind(conversations.is_message, conversations.read_message_lines),
]
