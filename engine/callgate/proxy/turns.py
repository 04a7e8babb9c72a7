"""Finding the earlier turn that a request goes on from, and so its rollout and the calls that its results are for.

Each turn is filed under what the next request will show of it. With no name for the rollout, that is its place: the
opening message and all the calls before it. The siblings of an RL group share places, and servers reuse ids, so a
place may hold many turns. Each of them is taken by one conversation. Without random ids, a history that has lost its
first calls, or the results that told it from a sibling's, cannot be matched.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import msgspec

from callgate.formats.plain import json_text
from callgate.formats.relay import PastResult
from callgate.ids import text_digest
from callgate.proxy.trail import Mark, Trail
from callgate.store import Store

MAX_TURNS = 1024
"""How many turns are kept under one key."""
_MAX_FOLLOWED_BY_NAME = 32
_MAX_LOOKUPS = 64
_ROW = "turns"


class Turn(msgspec.Struct, array_like=True):
    """A turn that an agent was handed. It is stored, so it must stay readable."""

    rollout: str
    conversation: str
    place: str
    calls: list[Mark]
    history: int
    """A checksum of the latest history that led to this turn or went on from it."""
    is_followed: bool = False
    follower: int = 0
    """A checksum of the last message of the latest request that went on from it."""


_decode = msgspec.msgpack.Decoder(list[Turn]).decode


@dataclass(slots=True)
class Found:
    """The turn that a request goes on from, as it was before the request took it."""

    turn: Turn
    results: dict[str, PastResult]
    """By the id of the decision."""
    key: str
    """Where it is filed, if the request took it there."""
    taken: Turn | None = None
    """What stands there in its place."""
    is_doubtful: bool = False
    """Whether a sibling's turn, with other results behind it, fits the request just as well."""

    @property
    def is_by_place(self) -> bool:
        """Whether only the calls and results of the history showed which turn it is."""
        return self.key.startswith("place ")


class Turns:
    """The filed turns of one gate. Every method blocks, and raises `StoreError` if the store fails."""

    def __init__(self, store: Store, gate_name: str) -> None:
        self._store, self._gate_name = store, gate_name

    def file(self, turn: Turn, name: str | None, kept_ids: list[str]) -> None:
        """File a turn under its rollout's name or its place, and under the ids by which the provider keeps it."""
        # One transaction, whose locks are always taken in the same order.
        with ExitStack() as stack:
            for id in sorted(set(kept_ids)):
                stack.enter_context(self._open(f"kept {id}"))[:] = [turn]
            for key in _keys(turn, name):
                turns = stack.enter_context(self._open(key))
                turns.append(turn)
                # A named rollout needs a turn only for its results.
                followed = [other for other in turns if name and other.is_followed]
                for stale in followed[:-_MAX_FOLLOWED_BY_NAME]:
                    turns.remove(stale)

    def unfile(self, turn: Turn, name: str | None) -> None:
        """Take out a turn that never reached its agent, so that no sibling takes it for its own."""
        for key in _keys(turn, name):
            with self._open(key) as turns:
                turns[:] = [other for other in turns if other != turn]

    def kept(self, id: str) -> Turn | None:
        """The latest turn that was filed under this id."""
        turns = _turns(self._store.get(self._space(f"kept {id}"), _ROW))
        return turns[-1] if turns else None

    def follow(self, trail: Trail) -> Found | None:
        """Take the latest turn that a request shows."""
        last = trail.uses[-1].call if trail.uses else None
        # A history may hold some turns and only point to others.
        if last and last.arguments is not None:
            return self._by_calls(trail) or self._by_links(trail)
        return self._by_links(trail) or self._by_calls(trail)

    def release(self, found: Found) -> None:
        """Undo `follow` for a request that got no turn, so that its retry takes the same turn and not a sibling's."""
        if not found.taken:
            return
        with self._open(found.key) as turns:
            if found.taken in turns:
                turns[turns.index(found.taken)] = found.turn

    def _by_links(self, trail: Trail) -> Found | None:
        for id in [trail.end.thread] if trail.end.thread else trail.links[:_MAX_LOOKUPS]:
            with self._open(key := f"kept {id}") as turns:
                if turns and trail.name in (None, turns[-1].rollout):
                    return _follow(turns, -1, trail, len(trail.uses) - len(turns[-1].calls), key)
        return None

    def _by_calls(self, trail: Trail) -> Found | None:
        if trail.name:
            return self._take(f"name {trail.name}", trail, None, trail.name) if trail.uses else None
        starts = [index for index, use in enumerate(trail.uses) if use.starts_turn]
        for start in reversed(starts[-_MAX_LOOKUPS:]):
            by_id = self._by_id(trail, start)
            rollout = by_id.turn.rollout if by_id else None
            if found := self._take(f"place {trail.places[start]}", trail, start, rollout) or by_id:
                return found
        return None

    def _take(self, key: str, trail: Trail, start: int | None, rollout: str | None) -> Found | None:
        """`start` is where the turn begins among the trail's uses, or None for the last. `rollout` is its, if known."""
        with self._open(key) as turns:
            fitting = [one for one in _candidates(turns, trail, start) if rollout in (None, turns[one.index].rollout)]
            if not fitting:
                return None
            best = max(fitting)
            is_doubtful = _is_doubtful(best, fitting, turns)
            return replace(_follow(turns, best.index, trail, best.start, key), is_doubtful=is_doubtful)

    def _by_id(self, trail: Trail, start: int) -> Found | None:
        """The turn whose first call has the random id, the name and the arguments of the use at `start`."""
        mark = trail.mark(start)
        turns = _turns(self._store.get(self._space(f"call {mark.id}"), _ROW)) if mark.has_random_id else []
        same = [turn for turn in turns if (turn.calls[0].name, turn.calls[0].arguments) == (mark.name, mark.arguments)]
        if len({turn.rollout for turn in same}) != 1:
            return None
        return Found(same[-1], _results(same[-1], trail, start), "")

    @contextmanager
    def _open(self, key: str) -> Iterator[list[Turn]]:
        """The turns under a key, to change in place."""
        with self._store.transaction(self._space(key)) as rows:
            stored = rows.get(_ROW)
            yield (turns := _turns(stored))
            if turns or stored:
                rows.put(_ROW, msgspec.msgpack.encode(turns[-MAX_TURNS:]))

    def _space(self, key: str) -> str:
        # A space for each key, so that no two rollouts wait for one lock, and each expires by itself.
        return f"proxy/turns/{text_digest(json_text([self._gate_name, key]))}"


def _follow(turns: list[Turn], index: int, trail: Trail, start: int, key: str) -> Found:
    """Mark a turn as taken by this request."""
    turn, end = turns[index], trail.end
    turns[index] = msgspec.structs.replace(turn, history=end.history, is_followed=True, follower=end.last_message)
    return Found(turn, _results(turn, trail, start), key, turns[index])


def _keys(turn: Turn, name: str | None) -> list[str]:
    """The keys under which a later request's calls will look for a turn."""
    if not turn.calls:
        return []
    if name:
        return [f"name {name}"]
    # The id is for an agent that drops the start of its history, and so changes every place.
    by_id = [f"call {turn.calls[0].id}"] if turn.calls[0].has_random_id else []
    return [f"place {turn.place}", *by_id]


class _Candidate(msgspec.Struct, order=True):
    """How well a turn fits a history. The fields are in order of weight."""

    has_same_id: bool
    has_same_arguments: bool
    is_at_same_place: bool
    earlier_messages: int
    """The length of the turn's history, if this one goes on from it."""
    is_free: bool
    is_repeated: bool
    """Whether this very history has taken the turn before, as in a retry."""
    index: int
    start: int


def _candidates(turns: list[Turn], trail: Trail, given_start: int | None) -> Iterator[_Candidate]:
    for index, turn in enumerate(turns):
        start = max(len(trail.uses) - len(turn.calls), 0) if given_start is None else given_start
        mark, shared = trail.mark(start), trail.shared_length(turn.history)
        is_at_same_place = turn.place == trail.places[start]
        is_repeated = turn.is_followed and turn.history == trail.end.history
        # Some agents make up ids, so equal arguments may do. But not for a turn that another conversation has taken.
        may_differ = not trail.has_own_ids or not turn.is_followed or shared > 0
        for call in turn.calls:
            same_id, same_arguments = call.id == mark.id, call.arguments == mark.arguments
            # Some agents tidy a call's arguments. An id that any server might use must then have more to vouch for it.
            by_id = same_id and (same_arguments or call.has_random_id or (is_at_same_place and bool(trail.name)))
            if call.name == mark.name and (by_id or (same_arguments and may_differ)):
                earlier = 0 if is_repeated else shared
                fit = same_id, same_arguments, is_at_same_place, earlier, not turn.is_followed, is_repeated
                yield _Candidate(*fit, index, start)


def _is_doubtful(best: _Candidate, fitting: list[_Candidate], turns: list[Turn]) -> bool:
    """An agent that rewrites its old results may have wiped out all that told it from its siblings."""
    if best.earlier_messages or best.is_repeated:
        return False
    chosen = turns[best.index]
    rivals = [turns[one.index] for one in fitting if (one.has_same_id, one.is_free) == (best.has_same_id, best.is_free)]
    return any(rival.rollout != chosen.rollout and rival.history != chosen.history for rival in rivals)


def _results(turn: Turn, trail: Trail, start: int) -> dict[str, PastResult]:
    """The results of the turn's executed calls, whose uses begin at `start`."""
    start = max(start, 0)
    marks = {index: trail.mark(index) for index in range(start, min(start + len(turn.calls), len(trail.uses)))}
    calls = [call for call in turn.calls if call.decision]
    results: dict[str, PastResult] = {}
    # Agents change ids or arguments, but seldom both. The last key is for a call that the provider keeps.
    for fields in (("id", "name", "arguments"), ("name", "arguments"), ("id", "name"), ("id",)):
        waiting: dict[tuple[str, ...], list[int]] = {}
        for index, mark in marks.items():
            if "name" in fields or not mark.name:
                waiting.setdefault(tuple(getattr(mark, field) for field in fields), []).append(index)
        for call in calls:
            indexes = waiting.get(tuple(getattr(call, field) for field in fields))
            if indexes and call.decision not in results and (result := trail.uses[indexes[0]].result):
                del marks[indexes.pop(0)]
                # Without its message, which would keep more of the request in memory.
                results[call.decision] = msgspec.structs.replace(result, name=call.name, entry={}, message={})
    return results


def _turns(data: bytes | None) -> list[Turn]:
    return _decode(data) if data else []
