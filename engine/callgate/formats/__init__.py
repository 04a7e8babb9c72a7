"""Requests and responses in every provider's format: their facts, and the reply. No judgement."""

from callgate.formats.announcements import announced_in_result
from callgate.formats.files import read_turns
from callgate.formats.reply import dump_response, load_response, refuses_repeated_ids, write_reply
from callgate.formats.request import Request, RequestSource, read_request
from callgate.formats.results import result_failed, result_text
from callgate.formats.sources import Source, normalize, split_turns
from callgate.formats.stops import capped, known_stop, meaning_of
from callgate.formats.stream import Stream
from callgate.formats.syntax import lost_call, read_call
from callgate.formats.wire import FORMATS, Format

__all__ = [
    "FORMATS",
    "Format",
    "Request",
    "RequestSource",
    "Source",
    "Stream",
    "announced_in_result",
    "capped",
    "dump_response",
    "known_stop",
    "load_response",
    "lost_call",
    "meaning_of",
    "normalize",
    "read_call",
    "read_request",
    "read_turns",
    "refuses_repeated_ids",
    "result_failed",
    "result_text",
    "split_turns",
    "write_reply",
]
