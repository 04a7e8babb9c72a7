"""Telling progress and waiting from a loop, by the words of a call and of its result. All of it is a guess."""

import re
from typing import Any

import re2

from callgate.ids import text_digest
from callgate.model import Call
from callgate.policy.plan import MAX_NAME_LENGTH
from callgate.tools.spelling import words_in

_WAITING = "waiting:"
_MAX_STATUS_LINE = 300


def _scanner(*patterns: str) -> Any:
    """RE2 searches a long result ten times as fast as `re`, but it has no lookahead. This one reads bytes."""
    return re2.compile("|".join(patterns).encode())


# What changes from one run to the next though nothing else has. Each pattern starts where a word does.
_TIME = r"""
    \d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?
  | (?<![:.])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?|[ ]?[AaPp][Mm])\b
"""
_DURATION = r"""
    (?:\d{1,9}[hm][ ]?){0,2}\d{1,12}(?:[.,]\d{1,12})?[ ]?
    (?:[nuµm]?s|secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?|h|hours?)\b
"""
_ID = r"""
    [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b
  | at[ ]0x[0-9a-fA-F]{6,16}\b | 0x[0-9a-fA-F]{10,16}\b
  | pytest-\d{1,9}\b | (?<=/)tmp[a-z0-9_]{8}\b
  | (?=\d{0,63}[a-f])(?=[a-f]{0,63}\d)[0-9a-f]{7,64}\b
  | [a-z]{2,12}[_-](?=[A-Za-z]{0,63}\d)(?=\d{0,63}[A-Za-z])[A-Za-z0-9]{10,64}\b
"""
# A bare number may be a count, so it needs a name that says otherwise. `last_id` and `next_id` mark a position.
_NAMED = r"""
    (?!last|next|current)
    (?:[A-Za-z]{1,20}(?:[_-](?i:id|at|ms|time|seconds)|Id|ID|At|Ms|Time)
      |(?i:id|pid|uuid|ts|time|timestamp|duration|elapsed|took|latency|uptime))
    \\?["']?[ ]?[:= ][ ]?\\?["']?(?=[A-Za-z_-]{0,40}\d)[\w.:+-]+
"""
_INCIDENTAL = re.compile(rf"\b(?=\w)(?:(?=\d)(?:{_TIME}|{_DURATION})|{_ID}|{_NAMED})", re.VERBOSE)
_POSITION = _scanner(
    r"\[[\w.+-]{1,40}/[\w.+-]{1,100} [0-9a-f]{8}\]",  # a file, as `result_text` shows it
    r"""\[\s*(?:\{\s*["']\w{0,20}id["']: ?["']?|["'])[\w-]+""",  # the first id of a listing
    r"""(?:cursor|page_?token|datetime|current_?time)["']?[:=] ?["']?[\w:-]+""",
    r"head is now at \w+|dropped refs/stash\S{0,9} \(\w+",
    r"\d[\d.:]{0,9} ?[a-z]{0,7} (?:remaining|left)\b",  # a countdown
    r"\b(?:eta|remaining|(?:retry|again) (?:in|after)):? \d[\w.:]*",
    r"\A\w{3} \w{3} +\d+ [\d:]+[ \w]{0,15}\s?\z",  # all that `date` prints
)
"""The ids, times and durations that say how far the work has come. It reads lower case."""
_LETTER = re.compile(r"[^\W\dTZ_]")

_UNDER_WAY = (
    r"(?:running|pending|queued|waiting|processing|building|starting|provisioning|deploying|in[ _-]?progress"
    r"|not[ _](?:yet|ready|done|finished))\b"
)
# These are too common in prose to count anywhere but in a status field or a table's cell.
_STAGE = (
    rf"(?:[a-z]{{1,12}}_)?(?:{_UNDER_WAY}|(?:started|submitted|scheduled|(?:pod)?initiali[sz]ing|(?:container)?creating"
    r"|validating|finali[sz]ing|uploading|downloading|working|executing|updating|deleting|stopping|terminating)\b)"
)
_STATUS_FIELD = _scanner(
    # With a space before it, `=` is an assignment in source code.
    rf"""(?:status|state|phase)(?:[\\"' ]{{0,3}}[:>]|=)[\\"' ]{{0,4}}{_STAGE}""",
    rf"\t{_STAGE}\t|  {_STAGE}  ",
    rf"still {_UNDER_WAY}",
    r'"(?:done|ready|finished)": ?false',
)
_STATUS_WORD = re.compile(rf"(?<!not )(?<!no )\b{_UNDER_WAY}".encode())
_ENDED = re.compile(rb"error|fail|exception|denied|cannot|(?:done|finished|built|completed|passed) in \d")

_SLEEP = re.compile(r"""\bsleep(?: +[-.$"\d]|\()""", re.IGNORECASE)
_LOOKING = {"get", "list", "read", "check", "poll", "status", "describe", "output", "result", "logs", "progress"}
_ACTING = {"send", "post", "create", "add", "submit", "start", "launch", "trigger", "deploy", "pay", "refund", "book"}


def result_digest(text: str) -> str:
    """The same for results that differ only in durations, times and ids. It also says if a job is under way."""
    lowered = text.lower().encode(errors="replace")
    steady, removed = _INCIDENTAL.subn("\0", text)
    if removed:
        steady += b"".join(_POSITION.findall(lowered)).decode()
    # A clock's time, or a new id, is the whole of its result.
    digest = text_digest(steady if _LETTER.search(steady) else text)
    return _WAITING + digest if _is_under_way(lowered, len(text)) else digest


def says_to_wait(digest: str) -> bool:
    """Whether the result with this digest told of a job that has yet to end."""
    return digest.startswith(_WAITING)


def _is_under_way(text: bytes, characters: int) -> bool:
    if _STATUS_FIELD.search(text):
        # A test that fails may quote a status.
        return b"assert" not in text
    return characters <= _MAX_STATUS_LINE and bool(_STATUS_WORD.search(text)) and not _ENDED.search(text)


def is_pause(call: Call) -> bool:
    """Whether the call lets time pass: a tool or an action that sleeps or waits, or a command or code with `sleep`."""
    args = call.args or {}
    if args.get("action") == "wait" or call.name in ("pause", "delay") or _words(call) & {"sleep", "wait"}:
        return True
    command = args.get("command") or args.get("cmd") or args.get("code")
    if isinstance(command, list):
        command = " ".join(map(str, command))
    return isinstance(command, str) and bool(_SLEEP.search(command))


def is_action(call: Call) -> bool:
    """Whether the tool's name says that each call does something anew, so that calling it is no way to wait."""
    words = _words(call)
    return words.isdisjoint(_LOOKING) and not words.isdisjoint(_ACTING)


def _words(call: Call) -> set[str]:
    return set(words_in(call.name[:MAX_NAME_LENGTH]))
