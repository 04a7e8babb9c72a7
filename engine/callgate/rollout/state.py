"""All of a rollout, as plain records. It is a stored format, in snapshots and stores: add fields with defaults."""

from itertools import islice
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from callgate.model import Call, Response, RolloutInfo, Syntax
from callgate.policy.judgment import Effect
from callgate.rollout.counts import Counts
from callgate.rollout.memory import Remembered, Usage
from callgate.rollout.repeats import Repeats
from callgate.rollout.sums import Addition, Sum

VERSION = 2

MAX_OPEN = 1024
"""How many executes stay open: as many as one response can have calls."""
MAX_REFUSALS = 256
"""How many are kept besides those of open turns."""
_SLACK = 16
"""Finding the oldest takes a scan, so they go this many at a time."""
_MAX_UNDER_ONE_ID = 64

MAIN = ""
"""The conversation of a caller who names none."""

UNKNOWN = "version 1"
"""Stands for a decision's policy or circumstances where they were not kept. Such an ask is judged again."""

Definition = dict[str, Any]


class Answer(Struct, frozen=True, omit_defaults=True):
    approve: bool
    by: str | None = None
    reason: str | None = None


class Move(Struct, frozen=True):
    """The folders in which a shell may be, before a command line and after it."""

    shell: str
    start: tuple[str, ...]
    end: tuple[str, ...]
    """Empty if the line does not move."""


class Charge(Struct, frozen=True, omit_defaults=True):
    """What a call changes in the rollout if it runs, besides its count by name."""

    tags: tuple[str, ...] = ()
    trial_tags: tuple[str, ...] = ()
    additions: tuple[Addition, ...] = ()
    moves: tuple[Move, ...] = ()


class Asked(Struct, frozen=True, omit_defaults=True):
    """What is kept of a call that was asked about."""

    context: dict[str, Any] | None
    """None if it is not known."""
    time: float = 0
    redact: tuple[str, ...] = ()
    answer: Answer | None = None
    """One from outside, which the rollout's owner has yet to take in."""
    masked_message: str | None = None
    """If the message quotes a secret from the vars or the memory. Whoever shows it later may have neither."""


class Provenance(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a call came from. An edit of the call, or a second run, is judged as coming from there too."""

    conversation: str = MAIN
    position: int | None = None
    """In that conversation's open turn."""
    server_id: str | None = None
    former_ids: tuple[str, ...] = ()
    """Those of the decisions whose place it took."""
    context: dict[str, Any] | None = None
    """What was laid over the rollout's context."""
    tools: str | None = None
    """The digest of its tools, unless they are the gate's."""
    circumstances: str | None = None
    """A digest of all else that a lone call was judged by. The same call in the same circumstances is a repeat."""
    from_claim: bool = False
    shared_id: str | None = None
    """The id that it shares with an earlier call of its response."""


class OpenCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """A decision that something may still happen to."""

    id: str
    call_id: str
    name: str
    namespace: str | None
    syntax: Syntax
    fingerprint: str
    effect: Effect
    policy: str
    source: Provenance
    charge: Charge | None = None
    call: Call | None = None
    """A private copy, kept only while an answer or a result needs the arguments."""
    asked: Asked | None = None
    step: int = 0
    """When it was decided. A store of JSON may not keep the order of keys."""
    stage: Literal["decided", "claimed", "done"] = "decided"

    @property
    def refused(self) -> bool:
        return self.effect.action in ("reject", "stop")

    @property
    def unspent(self) -> bool:
        """It may still run."""
        return self.stage == "decided" and not self.refused

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.charge.moves if self.charge else ()

    def without_shared_amounts(self) -> "OpenCall":
        """This very call, if it adds to no shared sum."""
        if not self.charge or not any(addition.shared for addition in self.charge.additions):
            return self
        own = tuple(addition for addition in self.charge.additions if not addition.shared)
        return replace(self, charge=replace(self.charge, additions=own))

    def without_arguments(self) -> Call:
        return Call(self.call_id, self.name, None, None, self.syntax, namespace=self.namespace)


class OpenTurn(Struct, frozen=True, omit_defaults=True):
    id: str
    decisions: tuple[str, ...]
    facts: Response | None = None
    """As much of its response as the policy reads, for judging an edit."""
    stop_reason: str | None = None
    context: dict[str, Any] | None = None
    tools: str | None = None
    new_ids: dict[str, str] | None = None
    """For the reply, where the provider refuses an id that an earlier turn had."""
    response: dict[str, Any] | None = None
    """Only from an ask until the reply."""


class State(Struct, omit_defaults=True):
    """Each dict below `usage` is a table of frozen values, which a store writes row by row."""

    version: int
    run: RolloutInfo
    gate: str = ""
    lists_asks: bool = True
    """False where the host asks its own user."""
    stop_reason: str | None = None
    latest: str = MAIN
    """The conversation of the latest turn."""
    tools: str | None = None
    """The digest of the rollout's own tools."""
    counts: Counts = field(default_factory=Counts)
    repeats: Repeats = field(default_factory=Repeats)
    usage: dict[str, Usage] = {}
    """How much of `memory` each name takes."""

    asks: dict[str, OpenCall] = {}
    executes: dict[str, OpenCall] = {}
    refusals: dict[str, OpenCall] = {}
    ids: dict[str, tuple[str, ...]] = {}
    """By a server's id or a former decision's: the open calls that it may mean, oldest first."""
    turns: dict[str, OpenTurn] = {}
    """By conversation."""
    asked_ids: dict[str, None] = {}
    sent_ids: dict[str, None] = {}
    """The call ids that asks have had, and those that a provider will not take again."""
    toolsets: dict[str, list[Definition]] = {}
    announced: dict[str, Definition] = {}
    sums: dict[str, Sum] = {}
    memory: dict[str, Remembered] = {}
    shells: dict[str, tuple[str, ...]] = {}
    """The folders in which each lasting shell may be, once a line has moved it."""

    def get(self, decision_id: str) -> OpenCall | None:
        return self.executes.get(decision_id) or self.asks.get(decision_id) or self.refusals.get(decision_id)

    def find(self, id: str) -> list[OpenCall]:
        """The open calls that an id of any kind may mean, oldest first."""
        return [call for decision_id in (id, *self.ids.get(id, ())) if (call := self.get(decision_id))]

    def turn_of(self, call: OpenCall) -> OpenTurn | None:
        return None if call.source.position is None else self.turns.get(call.source.conversation)

    def facts(self, call: OpenCall) -> Response | None:
        turn = self.turn_of(call)
        return turn.facts if turn else None

    def add(self, call: OpenCall) -> None:
        self._table(call)[call.id] = call
        if call.source.server_id:
            self._link(call.source.server_id, call)
        if call.source.shared_id:
            self._link(call.source.shared_id, call)
        for id in call.source.former_ids:
            self._link(id, call)

    def drop_oldest(self) -> None:
        """Keep the open calls within their bounds."""
        if len(self.executes) > MAX_OPEN + _SLACK:
            for call in list(islice(self.executes.values(), len(self.executes) - MAX_OPEN)):
                self.remove(call)
        if len(self.refusals) > MAX_REFUSALS + _SLACK:
            in_turns = {id for turn in self.turns.values() for id in turn.decisions}
            for call in [call for call in self.refusals.values() if call.id not in in_turns][:-MAX_REFUSALS]:
                self.remove(call)

    def update(self, call: OpenCall) -> None:
        """Put a call in place of itself, with the same action."""
        self._table(call)[call.id] = call

    def remove(self, call: OpenCall) -> None:
        self._table(call).pop(call.id, None)
        if call.source.server_id:
            self.unlink(call.source.server_id, call)
        if call.source.shared_id:
            self.unlink(call.source.shared_id, call)
        for id in call.source.former_ids:
            self.unlink(id, call)

    def _link(self, id: str, call: OpenCall) -> None:
        self.ids[id] = (*self.ids.get(id, ())[-_MAX_UNDER_ONE_ID:], call.id)

    def unlink(self, id: str, call: OpenCall) -> None:
        """From now on, this id does not mean this call."""
        linked = self.ids.get(id, ())
        if linked == (call.id,):
            del self.ids[id]
        elif call.id in linked:
            self.ids[id] = tuple(other for other in linked if other != call.id)

    def _table(self, call: OpenCall) -> dict[str, OpenCall]:
        action = call.effect.action
        return self.executes if action == "execute" else self.asks if action == "ask" else self.refusals


def of_one_conversation(calls: list[OpenCall], conversation: str | None) -> list[OpenCall]:
    """A sub-agent's server may reuse its parent's ids. With no conversation named, the main one's calls come first."""
    named = [call for call in calls if call.source.conversation == (MAIN if conversation is None else conversation)]
    return named or (calls if conversation is None else [])


TABLES = State.__struct_fields__[State.__struct_fields__.index("usage") + 1 :]
