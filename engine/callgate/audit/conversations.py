"""Stored conversations: one on each line under `messages`, or a whole file with one message on each line.

`messages`, `tools` and `tool_calls` may be JSON text, as in a data set's columns.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from callgate.audit.events import Result, Turn
from callgate.audit.file_audit import Audit
from callgate.audit.history import is_model_item, is_output_item, read_history, text_turn
from callgate.audit.judging import AuditedRollout
from callgate.audit.lines import FOREIGN, Documents
from callgate.audit.records import ID_KEYS, context_of, from_column, rollout_id
from callgate.formats import Request, known_stop, read_request
from callgate.formats.envelope import Document, RepeatedKeys
from callgate.formats.markup import find_attempts
from callgate.formats.plain import text_of
from callgate.tools import Toolset


def holds_conversation(document: Document) -> bool:
    """Whether this line is a whole conversation."""
    messages = document.get("messages")
    return isinstance(messages, list) or (isinstance(messages, str) and messages.startswith("[{"))


def is_message(document: Document) -> bool:
    """Whether this line is one message. A program's own log line may have a `role` too, and says nothing."""
    if isinstance(document.get("role"), str):
        return not document.keys().isdisjoint(("content", "parts", "tool_calls", "tool_call_id", "function_call"))
    return is_model_item(document) or is_output_item(document)


def read_conversation(audit: Audit, line: int, record: Document) -> None:
    """Audit the conversation on one line, as a rollout of its own.

    Raises:
        PolicyError: Its tools cannot be read.
    """
    messages = record["messages"] = from_column(record["messages"])
    if messages is None or not set(map(type, messages)) <= {dict, RepeatedKeys}:
        audit.skip(FOREIGN)
        return
    word = text_of(record.get("finish_reason") or record.get("stop_reason"))
    # Beside the messages, a stop reason can only be that of the last one.
    if word and known_stop(word) and messages and messages[-1].get("role") == "assistant":
        last = messages[-1]
        last["finish_reason"] = last.get("finish_reason") or last.get("stop_reason") or word

    id = rollout_id(record, (*ID_KEYS, "id")) or f"{os.path.basename(audit.file)}:{line}"
    rollout = AuditedRollout(audit, id, context_of(record))
    rollout.set_clock(record.get("timestamp"))
    _feed(audit, rollout, messages, _request(record), line)


def read_message_lines(audit: Audit, documents: Documents) -> None:
    """Audit a file that is one conversation."""

    def messages() -> Iterator[Document]:
        for _, document in documents:
            if is_message(document):
                yield document
            else:
                audit.skip(FOREIGN)

    _feed(audit, AuditedRollout(audit, os.path.basename(audit.file)), messages(), None, None)


def _request(record: Document) -> Request | None:
    if "tools" in record:
        record["tools"] = from_column(record["tools"])
    # Tools that the history announces are only additions to a list.
    request = read_request(record if record.get("tools") else {**record, "messages": None})
    if request.tools:
        return replace(request, tools=Toolset.of(request.tools))
    # A record that lists no tools does not say that there were none.
    return Request(max_tokens=request.max_tokens) if request.max_tokens else None


def _feed(
    audit: Audit, rollout: AuditedRollout, messages: Iterable[Document], request: Request | None, line: int | None
) -> None:
    """Whether markup in a text is a lost call depends on what follows it, so such a turn waits for that."""
    marked: Turn | None = None
    try:
        for event in read_history(messages, request, line):
            if marked:
                if isinstance(event, Result):
                    audit.tally.unparsed_turns += 1
                    marked.request = Request(allows_calls=False)
                rollout.take(marked)
                marked = None
            if not isinstance(event, str):
                rollout.take(event)
            elif find_attempts(event):
                marked = text_turn(event, request, line)
            elif audit.settings.follows_state:
                rollout.take(text_turn(event, request, line))
            else:
                rollout.take_text()
    finally:
        if marked:
            rollout.take(marked)
        rollout.end()
