"""One logged rollout, decided again step by step."""

from typing import Any

import msgspec

from callgate.gate import Gate
from callgate.logs import AnyRecord
from callgate.model import Call, Decision, PolicyError, Response
from callgate.policy.results import Note
from callgate.replay.doubts import Doubts, passed_but_lost
from callgate.replay.gates import Gates
from callgate.replay.outcome import Outcome
from callgate.rollout import Rollout, Verdict
from callgate.rollout.bounded import keep_latest
from callgate.rollout.state import MAX_OPEN
from callgate.tools import Toolset
from callgate.trace.record import Answered, Decided, Result, Turn

_UNREADABLE = {"truncated": '{"', "malformed": "?", "lost": "?"}
"""Text with each kind of syntax that has no arguments. The text itself is never logged."""


class _Replayed(msgspec.Struct):
    """A logged decision, and the id of the new one for its call."""

    logged: Decided
    id: str


class RolloutReplay:
    """Give `step` the records of each of one rollout's steps, in order."""

    def __init__(self, gates: Gates) -> None:
        self.stopped_before = False
        """Whether the logged rollout has stopped."""
        self._gates = gates
        self._doubts = Doubts(gates.needs)
        self._rollout: Rollout | None = None
        self._setup: tuple[Gate, dict[str, Any] | None] | None = None
        """The gate and the vars that `_rollout` was made with."""
        self._tools: Toolset | None = None
        self._step = self._turns = 0
        self._replayed: dict[str, _Replayed] = {}
        """By the logged decision's id, and by its call's, which is all that an older release's result names."""
        self._open_turns: dict[str | None, Verdict] = {}
        """By conversation, the latest last."""
        self._edited: str | None = None
        """The new decision whose call the next lone call is an edit of."""

    @property
    def stopped_now(self) -> bool:
        """Whether the rollout has stopped under the new policy."""
        return self._rollout is not None and self._rollout.stopped

    def step(self, records: list[AnyRecord]) -> list[Outcome]:
        """Do again what one step did, and return an outcome for each of its decisions."""
        events = _events(records)
        if len(events) > 1:
            self._doubts.doubt_state("its rollout was resumed twice from one snapshot")
        elif records[0].step != self._step + 1 and not any(map(_is_ended_by_a_stop, records)):
            self._doubts.doubt_state("an earlier record of its rollout is missing")
        self._step = records[0].step

        outcomes: list[Outcome] = []
        for event in events:
            first = event[0]
            if isinstance(first, Result):
                self._record(first)
            elif isinstance(first, Answered):
                self._follow(first)
            else:
                outcomes += self._decide(first, [record for record in event if isinstance(record, Decided)])
        return outcomes

    def _decide(self, turn: Turn, logged: list[Decided]) -> list[Outcome]:
        gate = self._gates.gate(turn.policy)
        rollout = self._prepare(gate, turn, logged)
        is_lone = bool(logged) and logged[0].position is None
        turns_before = turn.turn if is_lone else turn.turn - 1
        if turns_before < self._turns and self._open_turns and not self.stopped_before:
            # A retracted turn in which nothing was let through leaves no record, but its number is used again.
            self._retract(next(reversed(self._open_turns)))
        self._turns = turn.turn
        if is_lone:
            decisions = [self._decide_alone(rollout, logged[0])]
        else:
            response = _response(turn, logged)
            verdict = rollout.decide(response, context=turn.context, conversation=turn.conversation)
            self._open_turns.pop(turn.conversation, None)
            self._open_turns[turn.conversation] = verdict
            decisions = verdict.decisions
        self.stopped_before |= turn.stop_reason is not None

        outcomes = []
        for record, decision in zip(logged, decisions, strict=True):
            outcomes.append(Outcome(record, decision, decision.action))
            replayed = _Replayed(record, decision.id)
            for id in record.id, record.call_id:
                keep_latest(self._replayed, id, replayed, 4 * MAX_OPEN)
        self._doubts.mark(outcomes, gate.policy.version.digest)
        for outcome in outcomes:
            if outcome.action == "ask" and outcome.logged.action == "execute":
                # The rest of the log is what followed from the call's running.
                self._answer(outcome.decision.id, True)
        return outcomes

    def _decide_alone(self, rollout: Rollout, record: Decided) -> Decision:
        # With no id, since masking can make two calls under one id look the same.
        edited, self._edited = self._edited, None
        name, args = record.tool, _as_given(record)
        if edited or record.namespace:
            id, where = edited or record.id, record.conversation
            return rollout.claim(id, name, args, namespace=record.namespace, context=record.context, conversation=where)
        return rollout.decide_call(name, args, context=record.context, conversation=record.conversation)

    def _prepare(self, gate: Gate, turn: Turn, logged: list[Decided]) -> Rollout:
        """The rollout, with the clock, vars and tools that this turn had."""
        self._doubts.turn_lacks = None
        if self._rollout is None or self._setup != (gate, turn.vars):
            state = self._rollout.snapshot() if self._rollout else None
            try:
                known = turn.vars and {name: value for name, value in turn.vars.items() if name in gate.policy.vars}
                self._rollout, self._setup = gate.rollout(vars=known, state=state), (gate, turn.vars)
            except PolicyError:
                self._rollout, self._setup = gate.rollout(state=state), None
                self._doubts.turn_lacks = "the policy cannot use its rollout's `vars` as they were logged"
            self._tools = self._rollout.tools
        self._rollout.clock = lambda: turn.time

        tools = self._gates.tools(turn.tools, passed_but_lost(logged)) if turn.tools else None
        if tools is not self._tools:
            self._rollout.tools = self._tools = tools
        if turn.tools and tools is None:
            self._doubts.turn_lacks = f"its tool list, tools/{turn.tools}.json, is missing or damaged"
        return self._rollout

    def _follow(self, record: Answered) -> None:
        """Do as the person or the host did."""
        replayed = self._replayed.get(record.id)
        id = replayed.id if replayed else ""
        if self._rollout:
            self._rollout.clock = lambda: record.time
        if self._rollout is None or record.withdrawn is None:
            self._answer(id, record.approved or record.action == "execute")
        elif record.withdrawn == "retracted":
            self._retract(record.conversation)
        elif record.withdrawn == "host":
            self._rollout.withdraw(id)
        elif (original := self._rollout.decision(id)) and original.action in ("execute", "ask"):
            self._edited = id

    def _retract(self, conversation: str | None) -> None:
        if self._rollout and (verdict := self._open_turns.pop(conversation, None)):
            self._rollout.retract(verdict)
            self._turns -= 1

    def _record(self, record: Result) -> None:
        if self._rollout and (replayed := self._replayed.get(record.id or record.call_id)):
            call = replayed.logged
            self._doubts.note_result(record, self._gates.changed_results(call.policy, call.tool, call.namespace))
            self._rollout.record_digest(replayed.id, record.digest, record.ok, _notes(record))

    def _answer(self, id: str, approved: bool) -> None:
        if self._rollout and (decision := self._rollout.decision(id)) and decision.action == "ask":
            (self._rollout.approve if approved else self._rollout.deny)(id)


def _notes(record: Result) -> list[Note]:
    if not record.remembered:
        return []
    return [Note(name, one.get("key"), one.get("value"), "value" not in one) for name, one in record.remembered.items()]


def _events(records: list[AnyRecord]) -> list[list[AnyRecord]]:
    """A step is one event, unless the rollout has branched. Only a turn's calls make an event together."""
    events: list[list[AnyRecord]] = []
    for record in records:
        if events and type(record) is Decided and record.position:
            events[-1].append(record)
        elif not _is_ended_by_a_stop(record):  # The new policy makes its own stops.
            events.append([record])
    return events


def _is_ended_by_a_stop(record: AnyRecord) -> bool:
    """Whether this is an ask that still waited when its rollout stopped. Such a record has a step of its own."""
    return isinstance(record, Answered) and record.action == "stop"


def _as_given(record: Decided) -> dict[str, Any] | str:
    """Arguments from which `decide_call` reads the logged syntax."""
    if record.syntax == "strict":
        return msgspec.json.encode(record.args or {}).decode()
    return "" if record.syntax == "empty" else _UNREADABLE.get(record.syntax) or record.args or {}


def _response(turn: Turn, logged: list[Decided]) -> Response:
    calls = [
        Call(
            id=record.call_id,
            name=record.tool,
            args=None if record.syntax in _UNREADABLE else record.args or {},
            raw=None,
            syntax=record.syntax,
            trailing=record.trailing,
            duplicate=record.duplicate,
            problem=record.problem or "",
            namespace=record.namespace,
            replaced=record.rule == "replaced_call",
        )
        for record in logged
    ]
    return Response(turn.format or "", turn.model, turn.stop or "end", turn.raw_stop, calls, turn.output_tokens, [])
