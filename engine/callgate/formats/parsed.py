"""A turn that a trainer parsed itself, as a `Response`.

Parsers close a call that was cut, or drop it, and the calls that they return show neither. So each call is paired
with the markup that it came from, which does.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from callgate.formats.envelope import Document
from callgate.formats.markup import Attempt, ends_in_reasoning, find_attempts, find_drafts, is_finished, read_prose
from callgate.formats.plain import json_text
from callgate.formats.request import Request
from callgate.formats.sources import normalize
from callgate.formats.stops import TOOL_USE_WORDS, as_count, may_cut_a_call
from callgate.formats.syntax import lost_call, read_call
from callgate.model import Call, Response, ResponseError, Stop
from callgate.tools import Toolset


class NamedCall(Protocol):
    """A call as an object, such as verl's `FunctionCall` or the `ParsedToolCall` of `renderers`."""

    @property
    def name(self) -> str | None: ...

    @property
    def arguments(self) -> object: ...


ParsedCall = tuple[str, object] | Mapping[str, Any] | NamedCall
"""A pair of name and arguments, or a mapping or object that has both, directly or under `function`."""

FinishReason = str | Mapping[str, Any] | Enum | None
"""vLLM's word or enum, SGLang's mapping, or None if the trainer does not keep it."""

_ABSENT = object()
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
"""The usual word, then Llama's, LangChain's and Anthropic's."""
_CALL_KEYS = frozenset({"name", "id", "tool_call_id", "type", "index", "status"})
_TEXT_IS_READ_HERE = Request(allows_calls=False)
"""Keeps `normalize` from looking for lost calls in the text a second time."""
_WHOLE_STATUSES = (None, "ok", "unknown_tool")
"""What `renderers` says of a call whose arguments it could read. Other parsers say nothing."""
_USUAL_STOP_STRING = "</tool_call>"
_WORDS_FOR_FALSE = ("false", "0", "no")
_NEVER_CLOSED = "a bracket, a quote or a tag is never closed"


@dataclass(slots=True)
class _Written:
    """An attempt, and what its markup shows of the arguments."""

    attempt: Attempt
    readings: list[dict[str, Any]]
    """What the arguments may be, if they are JSON."""
    values: set[str]
    """The bare text of each argument, if they are tags."""
    is_draft: bool
    """Whether it stands in reasoning that an answer follows."""


@dataclass(slots=True)
class _Ending:
    """How a completion ended, as far as that bears on a call that is left open."""

    stop_tag: str | None
    """The closing tag that the engine took off the text, since it was a stop string."""
    problem: str
    """Why an open call is the model's own mistake. Empty if it may have been cut."""


def read_parsed_turn(
    calls: Iterable[ParsedCall] | None,
    *,
    stop: FinishReason,
    text: str | None = None,
    output_tokens: int | None = None,
    max_tokens: int | None = None,
    stop_reasons: Mapping[str, Stop] | None = None,
    tools: Callable[[], Toolset | None] = lambda: None,
) -> Response:
    """The facts of a turn whose calls are already parsed. Its reply is written as Chat messages.

    Args:
        calls: What the parser returned. Arguments are a mapping or JSON text.
        stop: The engine's finish reason.
        text: The completion, decoded with its special tokens.
        output_tokens: How many tokens the completion has.
        max_tokens: How many it was allowed. A completion that used them all counts as cut.
        stop_reasons: What a policy says of finish reasons that callgate does not know.
        tools: Gives the rollout's tools. It is called only if the text alone leaves a doubt.

    Returns:
        A response with the calls in their order, and then a lost call if the text attempts more than those.

    Raises:
        ResponseError: An argument is not of the kind described here.
    """
    if isinstance(calls, str | bytes | Mapping) or not isinstance(calls, Iterable | None):
        raise ResponseError(f"`calls` must be a list of the parser's calls, not {type(calls).__name__}.")
    if not isinstance(text, str | None):
        raise ResponseError(f"`text` must be the decoded completion, not {type(text).__name__}.")
    if output_tokens is not None and as_count(output_tokens) is None:
        raise ResponseError(f"`output_tokens` must be the number of tokens, not {type(output_tokens).__name__}.")
    parsed, text = list(calls or ()), text or ""
    word, stop_string = _read_finish_reason(stop)
    drafts, attempts = find_drafts(text), find_attempts(text)
    if len(drafts) + len(attempts) < len(parsed):
        # This parser takes calls out of quoted code and sentences too.
        attempts = max(attempts, find_attempts(text, quoted=True), key=len)

    body = {
        "choices": [{"message": _chat_message(parsed, text, attempts), "finish_reason": word}],
        "usage": {"completion_tokens": output_tokens},
    }
    response = normalize(
        body, request=_TEXT_IS_READ_HERE, format="openai-chat", max_tokens=max_tokens, stop_reasons=stop_reasons
    )
    delivered = response.calls[: len(parsed)]

    ending = _Ending(None, _NEVER_CLOSED if response.stop == "end" and is_finished(text) else "")
    if delivered and attempts and attempts[-1].lacks and _has_stopped_normally(response):
        is_counted = output_tokens is not None and max_tokens is not None
        if stop_string is not None:
            ending.stop_tag = stop_string.strip()
        elif _USUAL_STOP_STRING not in text and (is_counted or not _has_room_for_more(delivered[-1], tools())):
            ending.stop_tag = _USUAL_STOP_STRING

    written = [_read(draft, is_draft=True) for draft in drafts] + [_read(one, is_draft=False) for one in attempts]
    lost = [attempt for attempt in _compare(delivered, written, ending) if _is_meant_as_call(attempt, tools)]
    # A model that is cut off while it thinks has not yet settled on any call that it wrote there.
    is_still_thinking = bool(delivered) and not _has_ended_its_turn(response, text) and ends_in_reasoning(text)
    is_in_tags = any(attempt.notation == "tags" for attempt in attempts)
    for call, source in zip(delivered, parsed, strict=True):
        # Between tags a string has no quotes, and `renderers` calls it invalid JSON unless it knows the type.
        if (status := _field(source, "status")) != "invalid_json" or not is_in_tags:
            _take_status(call, status, ending)
        if is_still_thinking or (call.trailing and call.args is not None and _may_be_cut(response, stop_string)):
            _refuse(call, "")
    # After an abort, markup shows only where the engine broke off, which is no fault of the model's.
    if lost and response.stop != "error":
        response.calls = [*delivered, lost_call(lost[-1].name, "it could not be parsed")]
    return response


def _field(source: object, name: str, default: object = None) -> Any:
    return source.get(name, default) if isinstance(source, Mapping) else getattr(source, name, default)


def _chat_message(calls: list[ParsedCall], text: str, attempts: list[Attempt]) -> Document:
    """The text is left out where its calls cannot be found in it, since a reply would hold them twice."""
    prose = read_prose(text if attempts or not calls else "", attempts[0] if attempts else None)
    message = {"role": "assistant", "content": prose.said or None, "tool_calls": [_chat_call(call) for call in calls]}
    return message | {"reasoning_content": prose.thought} if prose.thought else message


def _chat_call(call: object) -> Document:
    if isinstance(call, tuple | list) and len(call) == 2 and isinstance(call[0], str | None):
        name, arguments = call
    else:
        function = _field(call, "function") or call
        name, arguments = _field(function, "name", _ABSENT), _arguments(function)
    if name is _ABSENT:
        raise ResponseError(
            f"A call must be a pair of name and arguments, or have `name` and `arguments`. "
            f"This {type(call).__name__} is neither."
        )
    id = _field(call, "id") or _field(call, "tool_call_id")
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _arguments(function: object) -> object:
    for key in _ARGUMENT_KEYS:
        if (arguments := _field(function, key, _ABSENT)) is not _ABSENT:
            return arguments
    # A model may put them beside the name or under a key of its own. A list is no object, so that call is malformed.
    has_strays = isinstance(function, Mapping) and not _CALL_KEYS.issuperset(function)
    return [function] if has_strays else None


def _read_finish_reason(stop: object) -> tuple[str | None, str | None]:
    """The stop word, and the stop string that fired if the engine names one."""
    if isinstance(stop, Enum):
        return stop.name.lower(), None
    if isinstance(stop, str | None):
        return stop, None
    if isinstance(stop, Mapping) and isinstance(stop.get("type"), str):
        matched = stop.get("matched")
        return stop["type"], matched if isinstance(matched, str) else None
    raise ResponseError("`stop` must be the engine's finish reason: a word, or a mapping with the word under `type`.")


def _has_stopped_normally(response: Response) -> bool:
    """Some trainers claim a stop for tool use whenever a call parses, even at the token limit."""
    return response.stop == "end" and (response.raw_stop or "").lower() not in TOOL_USE_WORDS


def _has_ended_its_turn(response: Response, text: str) -> bool:
    return _has_stopped_normally(response) or (response.stop != "length" and is_finished(text))


def _is_meant_as_call(attempt: Attempt, tools: Callable[[], Toolset | None]) -> bool:
    """An answer in JSON and an example in a sentence name no tool of the rollout."""
    return not attempt.is_doubtful or (known := tools()) is None or bool(known.named(attempt.name))


def _has_room_for_more(call: Call, tools: Toolset | None) -> bool:
    """Whether the tool is known to take an argument that the call does not have, which a hidden cut may have taken."""
    tool = tools.get(call.name) if tools else None
    return bool(tool and tool.schema and tool.schema.arguments.keys() - (call.args or {}).keys())


def _may_be_cut(response: Response, stop_string: str | None) -> bool:
    """Whether the last call may be partial though its stop shows no cut, so that no rule would refuse it."""
    if response.stop == "end":
        return may_cut_a_call(stop_string)
    return response.stop == "unknown"


def _take_status(call: Call, status: object, ending: _Ending) -> None:
    if status == "unclosed_block":
        _refuse(call, ending.problem)
    elif status not in _WHOLE_STATUSES and call.syntax != "truncated":
        _refuse(call, "the call does not have the form that was asked for")


def _refuse(call: Call, problem: str) -> None:
    """Mark a call as malformed, or as truncated if there is no other problem."""
    call.args, call.syntax, call.problem = None, "malformed" if problem else "truncated", problem


def _compare(calls: list[Call], written: list[_Written], ending: _Ending) -> list[Attempt]:
    """Mark each call with what its markup shows, and return the attempts from which no call came, less the drafts."""
    unpaired: list[_Written] = []
    position = 0
    is_in_step = True
    for index, call in enumerate(calls):
        # Each later call needs an attempt too, so only the surplus can be passed over.
        surplus = max(len(written) - position - (len(calls) - index), 0)
        candidates = written[position : position + surplus + 1]
        if not candidates:
            # After markup that misled the parser, a further call may be a piece of an argument.
            if not is_in_step:
                _refuse(call, "the call stands inside another")
            continue
        passed_over = _choose(call, candidates)
        unpaired += candidates[:passed_over]
        position += passed_over + 1
        # Only the last attempt can have been cut. The model went on from any other.
        _mark(call, candidates[passed_over], ending if position == len(written) else _Ending(None, _NEVER_CLOSED))
        is_in_step = is_in_step and call.args is not None
    return [one.attempt for one in unpaired + written[position:] if not one.is_draft]


def _choose(call: Call, candidates: Sequence[_Written]) -> int:
    """Which attempt a call came from. In doubt it is one that was cut, so that a stump never passes for its twin."""
    if len(candidates) == 1:
        return 0

    def likelihood(index: int) -> tuple[bool, ...]:
        written = candidates[index]
        attempt = written.attempt
        is_namesake = attempt.name in (call.name, "")
        agrees = is_namesake and attempt.closed and _agrees(call, written)
        is_stump = is_namesake and not attempt.closed and attempt.name != ""
        return agrees, not written.is_draft, is_stump, is_namesake

    return max(range(len(candidates)), key=likelihood)


def _mark(call: Call, written: _Written, ending: _Ending) -> None:
    attempt = written.attempt
    if written.is_draft:
        _refuse(call, "the call stands inside your reasoning")
    elif not attempt.closed and attempt.lacks != ending.stop_tag:
        _refuse(call, ending.problem)
    elif _agrees(call, written):
        call.trailing = False
    elif call.args is not None and _is_misread(call.args, written):
        _refuse(call, "the call was not parsed as it was written")


def _read(attempt: Attempt, *, is_draft: bool) -> _Written:
    return _Written(attempt, _readings(attempt), set(map(_bare, attempt.values)), is_draft)


def _readings(attempt: Attempt) -> list[dict[str, Any]]:
    """Some templates write the arguments alone, and others put them in an object beside the name."""
    whole = read_call("", "", attempt.body).args if attempt.notation == "json" and attempt.closed else None
    if whole is None:
        return []
    if attempt.name not in (whole.get("name"), whole.get("tool_name")):
        return [whole]
    inner = read_call("", "", whole.get("arguments") or whole.get("parameters") or whole.get("args")).args
    return [whole] if inner is None else [whole, inner]


def _agrees(call: Call, written: _Written) -> bool:
    """Whether the markup shows that the parser's arguments are all there, and each of them to its end."""
    attempt = written.attempt
    if call.args is None:
        return False
    if attempt.notation == "json":
        return call.args in written.readings
    if attempt.notation == "code":
        has_arguments = bool(attempt.body[1:-1].strip())
        return has_arguments == bool(call.args) and not (has_arguments and _is_misread(call.args, written))
    strings = [value for value in call.args.values() if isinstance(value, str)]
    has_each_string = all(_bare(string) in written.values for string in strings)
    return len(call.args) == len(attempt.values) and has_each_string and not _makes_up_false(call.args, attempt)


def _bare(value: str) -> str:
    """Parsers differ in how much of the space and the quotes around a value they keep."""
    return value.strip().strip("\"'")


def _is_misread(args: dict[str, Any], written: _Written) -> bool:
    """Whether a parser that disagrees with the markup lost something. Otherwise it only converted a value."""
    attempt = written.attempt
    values = list(written.readings[-1].values() if written.readings else attempt.values)
    if not args or len(args) < sum(value is not None for value in values):
        return True
    parsed = [value for value in args.values() if attempt.notation != "code" or isinstance(value, str)]
    return any(map(_is_shortened, parsed, values)) or attempt.holds_closing_tag or _makes_up_false(args, attempt)


def _is_shortened(parsed: object, written: object) -> bool:
    """A parser may end a value at a bracket, a fence or a marker inside it, and then close what is left."""
    if isinstance(parsed, str) and isinstance(written, str):
        part, whole = _bare(parsed), _bare(written)
    elif isinstance(parsed, list | dict) and isinstance(written, list | dict):
        part, whole = json_text(parsed).rstrip('"]}'), json_text(written).rstrip('"]}')
    else:
        return False
    return part != whole and whole.startswith(part)


def _makes_up_false(args: dict[str, Any], attempt: Attempt) -> bool:
    """verl reads any word but `true` as false, so that `dry_run` would be off where the model wrote `yes`."""
    falses = sum(value is False for value in args.values())
    if not falses or attempt.notation != "tags":
        return False
    return falses > sum(_bare(value).lower() in _WORDS_FOR_FALSE for value in attempt.values)
