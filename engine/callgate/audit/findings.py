"""What an audit finds: a record for each call, and totals whose size does not depend on the input's."""

from bisect import bisect
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, get_args

import msgspec

from callgate.logs import LeftOut
from callgate.model import Action, Risk, Stop

_RISKS = get_args(Risk)


class Finding(msgspec.Struct, omit_defaults=True):
    """One call of a transcript: what the gate would have done, and what happened."""

    file: str
    line: int | None
    rollout: str
    turn: int
    """Counted from 1, over the model's turns with and without calls."""
    tool: str
    call_id: str
    action: Action
    rule: str | None
    tags: tuple[str, ...]
    risk: Risk
    stop: Stop | None
    """None if the transcript does not say how the response ended."""
    ran: bool
    """The transcript holds a result, which is not the host's own refusal."""
    diverged: bool
    """The policy keeps state, and a refused call ran in an earlier turn. A gated run would have differed by now."""
    args: dict[str, Any] | None = None
    message: str | None = None
    """These two are masked as in the log, and left out for an execute. A cut call has what arrived whole."""


class Group(NamedTuple):
    """Calls that were not let through, for one reason."""

    action: Action
    rule: str | None
    ran: bool


@dataclass(slots=True)
class Tally:
    """The totals of an audit, or of a part of one. It keeps up to `show` examples for each group."""

    show: int
    files: int = 0
    rollouts: int = 0
    turns: int = 0
    calls: int = 0
    blind_turns: int = 0
    """Turns that kept no stop reason, so that a cut could not be seen."""
    blind_turns_with_calls: int = 0
    unmeasured_turns: int = 0
    """Turns that claim a normal stop, which cannot be checked for lack of a token limit or a count of tokens."""
    unmeasured_turns_with_calls: int = 0
    copied_turns: int = 0
    """Turns of a session that another one had first. They are in no other total."""
    unparsed_turns: int = 0
    """Turns whose calls the host ran from their text, and stored as nothing else."""
    untimed_turns: int = 0
    """Turns with no time, under a policy that reads it."""
    partial_rollouts: int = 0
    """Rollouts whose first turns are missing, if the policy keeps state or the audit may have lost track of them."""
    diverged: int = 0
    """Calls that were not let through, and have `Finding.diverged`."""
    lost_records: int = 0
    """Records that could not be written to the decision log."""
    replaced_records: int = 0
    """Records of an earlier audit of the same files, which were taken out of the decision log."""
    audited: set[str] = field(default_factory=set)
    """The files in which turns were found."""
    groups: Counter[Group] = field(default_factory=Counter)
    examples: dict[Group, list[Finding]] = field(default_factory=dict)
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Lines, by file and reason."""
    unread: list[LeftOut] = field(default_factory=list)

    def add(self, finding: Finding) -> bool:
        """Count a call that was not let through, and say whether it is now among the examples."""
        group = Group(finding.action, finding.rule, finding.ran)
        self.groups[group] += 1
        self.diverged += finding.diverged
        return self._keep(group, finding)

    def merge(self, other: "Tally") -> None:
        """Add the totals of a later part."""
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.audited |= other.audited
        self.groups.update(other.groups)
        self.skipped.update(other.skipped)
        self.unread += other.unread
        for group, findings in other.examples.items():
            for finding in findings:
                self._keep(group, finding)

    def _keep(self, group: Group, finding: Finding) -> bool:
        kept = self.examples.setdefault(group, [])
        place = bisect(kept, _worst_first(finding), key=_worst_first)
        kept.insert(place, finding)
        del kept[self.show :]
        return place < self.show

    def count(self, *actions: Action, ran: bool | None = None) -> int:
        """How many calls got one of these actions. With `ran`, only those that ran, or only those that did not."""
        return sum(n for group, n in self.groups.items() if group.action in actions and ran in (None, group.ran))

    def worst(self) -> list[Finding]:
        """Up to `show` examples. Those that ran come first, and each rule gets one before any gets a second."""
        ranked: list[Finding] = []
        for ran in True, False:
            for tier in zip_longest(*(kept for group, kept in self.examples.items() if group.ran == ran)):
                ranked += sorted((finding for finding in tier if finding), key=_worst_first)
        return ranked[: self.show]

    def left_out(self) -> list[LeftOut]:
        """The files that were not read, and then the lines."""
        # Each part of a file reports the same fault.
        files = list(dict.fromkeys(self.unread))
        return files + [LeftOut(path, reason, lines) for (path, reason), lines in self.skipped.items()]


_SUMS = [name for name, kind in Tally.__annotations__.items() if kind is int and name != "show"]


def _worst_first(finding: Finding) -> tuple[bool, int, bool, str, int]:
    return finding.action == "ask", -_RISKS.index(finding.risk), finding.diverged, finding.file, finding.line or 0
