"""How many calls a rollout has made, for its rules and for its summary."""

import collections
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate.model import Action, Stop
from callgate.policy.plan import MAX_NAME_LENGTH

MAX_NAMES = 4096

Count = Annotated[int, Meta(ge=0)]
ByName = dict[str, Count]


class Counts(Struct, omit_defaults=True):
    turn: Count = 0
    executed: Count = 0
    rejected: Count = 0
    """Stopped calls too."""
    stopped: Count = 0
    rejected_turns: Count = 0
    rejected_in_a_row: Count = 0
    calls: ByName = {}
    succeeded: ByName = {}
    tags: ByName = {}
    """By the tags of tools."""
    trial_succeeded: ByName = {}
    trial_tags: ByName = {}
    """These two are counted by what shadow files say of a tool."""
    rules: ByName = {}
    rule_tags: ByName = {}
    stops: dict[Stop, Count] = {}


def add(counts: dict[Any, int], name: str, change: int) -> None:
    if (count := counts.get(name, 0) + change) > 0:
        counts[name] = count
    else:
        counts.pop(name, None)


def has_room(counts: ByName, name: str, declared: frozenset[str]) -> bool:
    """The model writes tool names, so only so many are counted beyond those that the policy names."""
    return name in counts or name in declared or (len(counts) < MAX_NAMES and len(name) <= MAX_NAME_LENGTH)


class CountsByName(Mapping[str, int]):
    """Counts as expressions see them: 0 for any name that has none."""

    def __init__(self, counts: ByName, declared: frozenset[str]) -> None:
        self._counts, self._declared = counts, declared

    def __getitem__(self, name: str) -> int:
        if not has_room(self._counts, name, self._declared):
            # Zero could be false, and would let a limit be passed.
            raise LookupError("this rollout has called too many different tools to count this one")
        return self._counts.get(name, 0)

    def __contains__(self, name: object) -> bool:
        return name in self._counts

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)


@dataclass(frozen=True, slots=True)
class Summary:
    """A rollout's totals. Each decision counts once, as it stands now, and a key that is absent reads 0."""

    turns: int
    """How many turns were decided."""
    actions: collections.Counter[Action]
    """Decisions by action."""
    rules: collections.Counter[str]
    """Decisions by the rule that made them."""
    tags: collections.Counter[str]
    """Decisions by that rule's tags."""
    stops: collections.Counter[Stop]
    """Turns by how their response ended, with or without calls."""
    stop_reason: str | None
    """What ended the rollout, if it has ended."""

    def as_json(self) -> dict[str, Any]:
        """Put the summary in a form that a framework's metadata can hold.

        Returns:
            The same fields, as plain JSON values.
        """
        totals = {name: dict(getattr(self, name)) for name in ("actions", "rules", "tags", "stops")}
        return {"turns": self.turns, **totals, "stop_reason": self.stop_reason}


def summarize(counts: Counts, asks: int, stop_reason: str | None) -> Summary:
    actions: dict[Action, int] = {
        "execute": counts.executed,
        "ask": asks,
        "reject": counts.rejected - counts.stopped,
        "stop": counts.stopped,
    }
    return Summary(
        turns=counts.turn,
        actions=collections.Counter({action: count for action, count in actions.items() if count}),
        rules=collections.Counter(counts.rules),
        tags=collections.Counter(counts.rule_tags),
        stops=collections.Counter(counts.stops),
        stop_reason=stop_reason,
    )
