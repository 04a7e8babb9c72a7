"""Which of a rollout's new decisions cannot be trusted, because the log lacks something that they rest on.

A call is in doubt if its rules read a value that was masked, capped or never logged, a shared counter, a memory or a
success that the new policy works out in another way, or state that is itself in doubt. It is also in doubt if its tool
list is missing, or if an unchanged policy decides it otherwise.
"""

import re
from collections.abc import Callable

from callgate.policy.merge import STOPPED
from callgate.replay.needs import Needs
from callgate.replay.outcome import Outcome
from callgate.replay.results import Unknown, hidden_in
from callgate.trace.record import Decided, Result

_SCHEMA_RULE = "schema_violation"
_ARGUMENT = re.compile(r"args\.([^.\[]+)")


class Doubts:
    """Follows one rollout. `needs` tells what the new policy reads for a tool and its namespace."""

    def __init__(self, needs: Callable[[str, str | None], Needs]) -> None:
        self.turn_lacks: str | None = None
        """What the log lacks for the whole turn in hand."""
        self._needs = needs
        self._state_doubt: str | None = None
        self._has_lost_values = False
        self._changed: Unknown = {}
        self._hidden: dict[str, Unknown] = {}
        """By the name of the memory."""

    def doubt_state(self, reason: str) -> None:
        """From here on, the replayed state may not be the true one. The first reason stands."""
        self._state_doubt = self._state_doubt or reason

    def note_result(self, record: Result, changed: Unknown) -> None:
        """Take in a result. `changed` is what the new policy would have made otherwise of it."""
        self._changed |= changed
        for name, entry in (record.remembered or {}).items():
            earlier = self._hidden.get(name, {}) if "key" in entry else {}  # With no key, the latest replaces all.
            self._hidden[name] = earlier | hidden_in(record, name)

    def mark(self, outcomes: list[Outcome], policy_digest: str) -> None:
        """Set `doubt` on the outcomes of one turn."""
        unknown: Unknown = {}
        for part in *self._hidden.values(), self._changed:
            unknown |= part
        for outcome in outcomes:
            record, differs = outcome.logged, outcome.action != outcome.logged.action
            needs, lost = self._needs(record.tool, record.namespace), _lost(record)
            self._has_lost_values |= bool(lost)
            doubt = self.turn_lacks or _unlogged(outcome, needs, lost) or _unknown_state(needs, unknown)
            doubt = doubt or (self._state_doubt if needs.state else None)
            if differs and not doubt:
                doubt = self._other_cause(outcome, needs, lost, policy_digest)
            if doubt and (differs or needs.counts([*lost, *unknown, "response.text"])):
                self.doubt_state("it depends on an earlier call that cannot be replayed exactly")
            outcome.doubt = doubt
        for outcome in outcomes:
            # A stop may come from any other call of the rollout.
            if self._state_doubt and (outcome.action == "stop") != (outcome.logged.action == "stop"):
                outcome.doubt = outcome.doubt or self._state_doubt

    def _other_cause(self, outcome: Outcome, needs: Needs, lost: list[str], policy_digest: str) -> str | None:
        """What, besides the change of policy, could explain a flip."""
        rule = outcome.decision.rule
        if lost and _SCHEMA_RULE in (rule, outcome.logged.rule):
            return "its schema checks an argument that was masked or capped"
        if self._has_lost_values and rule in needs.repeat_rules:
            return "masked or capped arguments make different calls look like repeats"
        if outcome.logged.policy == policy_digest and rule != STOPPED:
            return "the same policy decides otherwise here: compare the working directory, symlinks and release"
        return None


def _unlogged(outcome: Outcome, needs: Needs, lost: list[str]) -> str | None:
    if "tool" in lost:
        return "its tool's name was masked or capped"
    if lost and (path := needs.first_read(lost)):
        return f"the policy reads `{path}`, which was {'masked' if path in (outcome.logged.masked or ()) else 'capped'}"
    if needs.raw_text and outcome.decision.call.args is not None:
        return "the policy reads `call.raw`, which is never logged"
    if needs.call_id and outcome.logged.position is None:
        return "the policy reads the `call.id` of a lone call"
    if needs.response_text and outcome.logged.position is not None:
        return "the policy reads `response.text`, which is never logged"
    return None


def _unknown_state(needs: Needs, unknown: Unknown) -> str | None:
    if unknown and (path := needs.first_read(unknown)):
        return f"the policy reads `{path}`, which {unknown[path]}"
    if needs.shared_counter:
        return f"the policy reads `{needs.shared_counter}`, which is shared, and rollouts are replayed one by one"
    return None


def _lost(record: Decided) -> list[str]:
    """The paths of the values that rules saw, and that the record holds only masked or capped."""
    if not record.masked and not record.capped:
        return []
    # Rules see no labels, and never saw the arguments of a cut call.
    unseen = ("labels", "args") if record.syntax == "truncated" else ("labels",)
    return [path for path in (*(record.masked or ()), *(record.capped or ())) if not path.startswith(unseen)]


def passed_but_lost(logged: list[Decided]) -> frozenset[tuple[str, str]]:
    """The tools and names of masked arguments that fitted their schema. `[masked]` itself may not."""
    lost = [(record.tool, path) for record in logged if record.rule != _SCHEMA_RULE for path in _lost(record)]
    return frozenset([(tool, match[1]) for tool, path in lost if (match := _ARGUMENT.match(path))] if lost else ())
