"""One turn's facts, from two witnesses: the framework knows what will run, the provider whether it arrived whole."""

import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from callgate.formats import Request, capped, meaning_of, normalize, read_request
from callgate.host.tap import Tap
from callgate.model import Call, Response, ResponseError, Stop
from callgate.tools import Toolset

UNREPORTED = "unreported"
"""The stop word of a turn for which neither witness has one."""
_ALTERED = "the agent's framework changed them after you sent them"
_CUT = ("length", "filtered", "error", "interrupted")


class BlindWarning(UserWarning):
    """An adapter lacks something that it needs to judge calls in full. The text says what, and what it does instead."""


@dataclass(slots=True)
class Turn:
    """A model's turn as the framework has it."""

    calls: list[Call]
    tools: Sequence[Mapping[str, Any]]
    """In MCP's shape."""
    model: str | None = None
    text: str = ""
    stop_word: str | None = None
    output_tokens: int | None = None
    max_tokens: int | None = None
    counts_tokens: bool = True
    """Whether a response that used all the tokens that it was allowed counts as cut."""
    schemas: Callable[[], Sequence[Mapping[str, Any]]] | None = None
    """Gives `tools` in full where that is slow, for a turn whose request was not seen."""


class Evidence(NamedTuple):
    """A turn as it is judged."""

    response: Response
    held: list[Call]
    """Those of the response's calls that the framework holds, in the framework's order."""
    tools: Toolset


@dataclass(slots=True)
class _Seen:
    """An exchange that the tap copied, which may be another model's or an earlier attempt."""

    response: Response
    body: bytes
    offered: Toolset


def read_turn(turn: Turn, tap: Tap, stop_reasons: Mapping[str, Stop]) -> Evidence:
    """Join the framework's turn with the provider's response.

    A guardrail or a failed attempt may make requests of its own. So the response is the one that holds this turn's
    calls or, for a turn with none, the one whose request offered this agent's tools.
    """
    stop = meaning_of(turn.stop_word or UNREPORTED, stop_reasons)
    own = [seen for seen in _read(tap, turn, stop_reasons) if _is_of(turn, seen)]
    # A response that ended well is not the one that the framework knows to be cut.
    own = [seen for seen in own if seen.response.stop != "end" or stop not in _CUT]
    seen = max(own, key=lambda seen: _likeness(turn, seen.response), default=None) or _unseen(turn, stop)
    calls, held = _join(turn, seen)
    tools = turn.schemas() if turn.schemas and not seen.offered else turn.tools
    if seen.offered:
        # The framework would run a tool that other middleware kept out of the request.
        hidden = {call.name for call in seen.response.calls if not seen.offered.named(call.name)}
        tools = [tool for tool in tools if tool["name"] not in hidden]
    return Evidence(replace(seen.response, calls=calls, content=[]), held, _tools(tools, seen.offered))


def _read(tap: Tap, turn: Turn, stop_reasons: Mapping[str, Stop]) -> Iterator[_Seen]:
    """Newest first."""
    for exchange in reversed(tap.exchanges):
        request, body = Request(), b"".join(exchange.chunks)
        with suppress(ResponseError):
            request = read_request(exchange.request)
        with suppress(ResponseError):
            limit = request if turn.counts_tokens else None
            response = normalize(body, request=limit, stop_reasons=stop_reasons)
            yield _Seen(response, body, Toolset.of(request.tools or []))


def _is_of(turn: Turn, seen: _Seen) -> bool:
    """Whether an exchange is shown to be this turn's."""
    sent = [call for call in seen.response.calls if call.syntax != "lost"]
    if not turn.calls:
        if seen.offered and turn.tools:
            return any(seen.offered.named(tool["name"]) for tool in turn.tools)
        return not turn.tools and not sent and seen.response.text.strip() == turn.text.strip()
    # Servers reuse ids, so an id counts only beside its name, or where the framework names a built-in tool its own way.
    names = {call.id: call.name for call in turn.calls}
    if any(call.id in names and (call.name == names[call.id] or _is_built_in(call, seen)) for call in sent):
        return True
    # Frameworks rename tools and make up ids. Then the calls must agree one by one, or have had no ids to keep.
    return (
        bool(sent)
        and len(sent) >= len(turn.calls)
        and all(
            _agrees(held, call)
            if held.name == call.name and call.id.encode() in seen.body
            else held.name == call.name or _is_built_in(call, seen) or (held.id == call.id and _agrees(held, call))
            for held, call in zip(turn.calls, sent, strict=False)
        )
    )


def _agrees(held: Call, sent: Call) -> bool:
    """Whether the framework's arguments are those that were sent, or could be its repair of them."""
    if sent.args is None:
        return all(key in (sent.raw or key) for key in held.args or ())
    return held.args == sent.args or sent.syntax == "empty"


def _is_built_in(sent: Call, seen: _Seen) -> bool:
    """A provider's own tool has no schema in the request, and is judged as the framework translates it."""
    tool = seen.offered.get(sent.name, sent.namespace)
    return tool is not None and tool.schema is None


def _likeness(turn: Turn, response: Response) -> tuple[int, int, bool]:
    """Tells samples of the same request apart. Among equals the newest wins, since the others were retried."""
    pairs = list(zip(turn.calls, response.calls, strict=False))
    same_ids, agreeing = sum(held.id == sent.id for held, sent in pairs), sum(_agrees(*pair) for pair in pairs)
    return same_ids, agreeing, response.text.strip() == turn.text.strip()


def _unseen(turn: Turn, stop: Stop) -> _Seen:
    warning = (
        f"callgate did not see the response of {turn.model or 'this model'}, which was cached or came by way of "
        "neither httpx nor aiohttp. It judges the calls as the framework parsed them."
    )
    if not turn.stop_word:
        warning += (
            " The framework has no stop reason either, so a cut may not show, and a last call is rejected unless its "
            f"arguments are whole JSON text. For a test's fake model, add `stop_reasons: {{{UNREPORTED}: end}}` to "
            "the policy."
        )
    if turn.calls:
        warnings.warn(warning, BlindWarning, stacklevel=2)
    stop = capped(stop, turn.output_tokens, turn.max_tokens if turn.counts_tokens else None)
    word = turn.stop_word or UNREPORTED
    return _Seen(
        Response("openai-chat", turn.model, stop, word, [], turn.output_tokens, text=turn.text), b"", Toolset.of([])
    )


def _join(turn: Turn, seen: _Seen) -> tuple[list[Call], list[Call]]:
    """All calls to judge, in the provider's order, and the one that stands for each of the framework's."""
    held, sent = turn.calls, seen.response.calls
    places = _pair(held, [call for call in sent if call.syntax != "lost"])
    by_place: dict[int, Call] = {}
    joined = []
    for index, call in enumerate(held):
        if (place := places.get(index)) is None:
            place, call = len(sent) + index, replace(call, trailing=index == len(held) - 1)
        else:
            call = _with_evidence(call, sent[place], _is_built_in(sent[place], seen))
        joined.append(by_place.setdefault(place, call))
    # A call that the framework dropped cannot run, but it must be traced, and it may stop the rollout.
    names = {tool["name"] for tool in turn.tools}
    for place, call in enumerate(sent):
        if call.args is None or (call.trailing and seen.response.stop != "end"):
            by_place.setdefault(place, call)
        elif call.name in names and place not in by_place:
            by_place[place] = replace(call, args=None, syntax="lost")
    # The framework's own calls come first, so that it is a dropped one that gives up a shared id.
    ids: set[str] = set()
    for call in {id(call): call for call in (*joined, *by_place.values())}.values():
        while call.id in ids:
            call.id = f"{call.id}_{len(ids)}"
        ids.add(call.id)
    return [by_place[place] for place in sorted(by_place)], joined


def _with_evidence(held: Call, sent: Call, is_built_in: bool) -> Call:
    call = replace(sent, id=held.id, name=held.name)
    if sent.args is None or (sent.syntax == "empty" and not is_built_in):
        return call
    if sent.args == held.args:
        return replace(call, args=held.args)
    if is_built_in:
        return replace(call, args=held.args, raw=held.raw, syntax="object" if held.args is not None else held.syntax)
    return replace(call, args=None, syntax="malformed", problem=_ALTERED)


def _pair(held: list[Call], sent: list[Call]) -> dict[int, int]:
    """For each of the framework's calls, its place among the provider's: by id, else by name, else by order."""
    places: dict[int, int] = {}
    keys: list[Callable[[Call], object]] = [lambda call: call.id, lambda call: call.name]
    if len(held) == len(sent):
        keys.append(lambda call: None)
    for key in keys:
        taken = set(places.values())
        free: defaultdict[object, deque[int]] = defaultdict(deque)
        for place, call in enumerate(sent):
            if place not in taken:
                free[key(call)].append(place)
        for index, call in enumerate(held):
            if index not in places and (candidates := free[key(call)]):
                places[index] = candidates.popleft()
    return places


def _tools(held: Sequence[Mapping[str, Any]], offered: Toolset) -> Toolset:
    """Schemas as the model was given them, which the framework may have rewritten, with the framework's annotations."""
    own = {tool["name"]: tool for tool in held}
    sent = [{**tool, "annotations": own.get(tool["name"], {}).get("annotations")} for tool in offered.definitions]
    return Toolset.of([*sent, *(tool for name, tool in own.items() if not offered.named(name))])
