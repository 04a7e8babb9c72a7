"""One step of a rollout: what it works on, and the events that it gives. Steps take no lock and read no clock."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from callgate.model import Call, Decision, Response, Withdrawal
from callgate.policy import Policy
from callgate.policy.judgment import Judgment
from callgate.policy.plan import Plans
from callgate.policy.results import Note, Result
from callgate.policy.rules import Counter, Memory
from callgate.policy.scope import NO_RESPONSE, Counted, Scope, Syntaxes
from callgate.rollout import memory, sums
from callgate.rollout.counts import Counts, CountsByName
from callgate.rollout.state import Answer, OpenCall, State
from callgate.tools import Toolset

Observer = Callable[[Scope, Judgment], None]
"""Is shown each judgment, while the scope is as its rules saw it."""


class Decided(Struct, gc=False):
    """A turn, or with no response a lone call."""

    step: int
    decisions: list[Decision]
    conversation: str
    response: Response | None
    tools: Toolset | None
    context: Mapping[str, Any]


class Answered(Struct):
    """An open call has a new action."""

    step: int
    before: OpenCall
    after: OpenCall
    turn: int
    response: Response | None
    """The facts of its turn, while that is open."""
    withdrawn: Withdrawal | None = None
    given: Answer | None = None


class Finished(Struct):
    """A call has its result."""

    step: int
    call: OpenCall
    digest: str
    ok: bool
    notes: list[Note]
    result: Result | None


Event = Decided | Answered | Finished


class Setting(Struct, frozen=True):
    """What a gate gives to every step."""

    policy: Policy
    digest: str
    plans: Plans
    """For the gate's own tools."""


class Step(Struct):
    """The state that a step changes in place, and all else that it may read. It is the `Situation` of a judgment."""

    setting: Setting
    state: State
    shared: sums.Sums
    holders: sums.Holders | None
    """None with a store, which changes a rollout and the shared sums together."""
    context: Mapping[str, Any]
    time: float | None
    """None if nothing needs it."""
    observer: Observer | None
    events: list[Event]
    response: Response = NO_RESPONSE
    refused_namespaces: frozenset[str | None] = frozenset()
    with_forgotten: bool = False
    """Whether a forgotten entry of the memory reads as its last value."""
    _syntaxes: Syntaxes | None = None

    def next_number(self) -> int:
        """The place of a new event in the rollout."""
        self.state.run.step += 1
        return self.state.run.step

    def sums_of(self, shared: bool) -> sums.Sums:
        return self.shared if shared else self.state.sums

    @property
    def vars(self) -> Mapping[str, Any]:
        """The state may hold vars of another version of the policy."""
        own = self.state.run.vars
        return own and {name: value for name, value in own.items() if name in self.setting.policy.vars}

    @property
    def counts(self) -> Counts:
        return self.state.counts

    def syntaxes(self) -> Syntaxes:
        """Once for each response, so that a rule about a call's siblings stays linear in their number."""
        if self._syntaxes is None:
            calls = self.response.calls
            every, trailing = {call.syntax for call in calls}, {call.syntax for call in calls if call.trailing}
            self._syntaxes = Syntaxes(sorted(every), sorted(trailing))
        return self._syntaxes

    def follows_refusal(self, call: Call) -> bool:
        return call.namespace in self.refused_namespaces

    def repeats(self, call: Call) -> int:
        return self.state.repeats.of(call)

    def counted(self, what: Counted, in_trial: bool) -> Mapping[str, int]:
        counts = self.state.counts
        if what == "calls":
            by_name = counts.calls
        elif what == "tags":
            by_name = counts.trial_tags if in_trial else counts.tags
        else:
            by_name = counts.trial_succeeded if in_trial else counts.succeeded
        return CountsByName(by_name, self.setting.policy.tool_names)

    def total(self, counter: Counter, key: str | None) -> int | float:
        table, name, now = self.sums_of(counter.shared), sums.sum_name(counter, key), self.time or 0
        # A store's rows take no memory, so only a dict has a bound.
        if key is not None and isinstance(table, dict):
            room = sums.MAX_SHARED_KEYS if counter.shared else sums.MAX_KEYS
            # Counters in shadow can fill only their own half.
            sums.make_room(table, name, room * 2 if self.setting.policy.trial and not counter.shadow else room, now)
        return sums.total(table, name, counter.window, now)

    def remembered(self, declared: Memory) -> object:
        if declared.key is None:
            return memory.value_of(self.state.memory, declared.name, self.with_forgotten)
        usage = self.state.usage.get(declared.name, memory.Usage())
        return memory.ByKey(self.state.memory, usage, declared.name, self.with_forgotten)

    def named_memory(self) -> list[dict[str, object]]:
        """Each value under every name that could make it a secret, such as `token` for `value: result.json.token`."""
        names = {
            declared.name: [declared.name, *(str(part) for path in declared.value.reads for part in path)]
            for declared in self.setting.policy.memories
        }
        return [dict.fromkeys(names.get(entry.name, [entry.name]), entry.value) for entry in self.state.memory.values()]
