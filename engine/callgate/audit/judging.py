"""Putting a transcript's turns and results through a rollout. Every reader speaks to the gate through this module.

The rollout is kept as the gate would have kept it. A refused call counts toward no limit and its result is not
remembered, even though it ran: otherwise one refusal would use up a budget, or satisfy a rule about order. An ask
that ran counts as approved, and a call that its host refused is withdrawn.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import msgspec

from callgate.audit.events import Result, Turn, seconds_of
from callgate.audit.file_audit import UNUSABLE, Audit
from callgate.audit.findings import Finding
from callgate.audit.log import labels_for
from callgate.audit.refusals import is_refusal
from callgate.formats import normalize, result_text
from callgate.formats.failures import reports_failure
from callgate.formats.plain import encodable
from callgate.model import Decision, Response, Stop
from callgate.policy.judgment import Judgment
from callgate.policy.scope import Scope
from callgate.rollout.step import Step
from callgate.trace.cut_calls import arrived
from callgate.trace.display import mask_call, mask_message

_BY = "transcript"
"""Who the decision log says answered an ask, or held a call back."""
_NO_SIGN = ("end", "unknown", "interrupted")
"""What formats make of a body that has no stop word."""
_MAX_OPEN_CALLS = 2048


class _ReadTurn(msgspec.Struct):
    """A turn with its facts."""

    turn: Turn
    number: int
    response: Response
    stop: Stop | None
    """None if the transcript does not say. The response then counts as having ended normally."""


class _Open(msgspec.Struct, eq=False):
    """A call whose finding has not been handed over yet."""

    finding: Finding
    decision: Decision
    message: str | None
    """The decision's first, which an answer replaces. Only a report shows it."""
    key: tuple[str, str]
    is_answered: bool


class AuditedRollout:
    """One rollout of a transcript. Give it turns and results in the order in which they happened, then `end` it."""

    def __init__(self, audit: Audit, id: object, context: Mapping[str, Any] | None = None) -> None:
        settings, policy = audit.settings, audit.settings.gate.policy
        self._follows_state = settings.follows_state
        self._follows_executes = self._follows_state or audit.report is not None
        self._audit, self._policy, self._id = audit, policy, encodable(str(id))
        self._rollout = settings.gate.rollout(
            self._id,
            context={**settings.context, **context} if context else settings.context,
            labels=labels_for(audit.file) if settings.log else None,
        )
        self._quotable: list[object] = []
        """What the latest turn's messages may quote, besides each call's arguments."""
        if audit.report:
            self._rollout.observer = self._note_quotable
        self._needs_time, self._is_timed = bool(settings.log or policy.reads_time), False
        self._turns = self._undecided_turns = 0
        self._has_diverged = False
        self._open: deque[_Open] = deque()
        self._by_id: dict[tuple[str, str], _Open] = {}
        self._last_turn: dict[str, list[_Open]] = {}

    def take(self, event: Turn | Result) -> None:
        """Take a turn or a result. A turn that cannot be read is counted and skipped."""
        if isinstance(event, Result):
            self._audit.defer(self._note_result, event)
            return
        try:
            self.take_turn(event)
        except UNUSABLE as error:
            self._audit.skip(error)

    def take_turn(self, turn: Turn) -> Response:
        """Take a turn, and return its facts.

        Raises:
            ResponseError: It is no response.
        """
        request = turn.request
        limit = (request and request.max_tokens) or self._audit.settings.max_tokens
        response = normalize(
            turn.source, request=request, max_tokens=limit, format=turn.format, stop_reasons=self._policy.stop_reasons
        )
        stop: Stop | None = response.stop
        # A stream that lacks its end was cut. A stored body that lacks a stop reason only did not keep it.
        if not response.raw_stop and stop in _NO_SIGN and isinstance(turn.source, dict):
            response.stop = "end"
            if limit:
                response = normalize(response, max_tokens=limit)
            stop = None if response.stop == "end" else response.stop
        self._count(stop, bool(response.calls), is_measured=limit is not None and response.output_tokens is not None)
        if response.calls or response.announced or self._follows_state:
            self._undecided_turns += 1
            self._audit.defer(self._decide, _ReadTurn(turn, self._turns, response, stop))
        return response

    def take_text(self) -> None:
        """Count a turn of plain text that kept no stop reason. That is enough unless the audit `follows_state`."""
        self._count(None, has_calls=False, is_measured=False)

    def end(self) -> None:
        """Report the calls that are still open. They have no result, so they did not run."""
        self._audit.defer(self._end, None)

    def awaits_refused_call(self) -> bool:
        """Whether a result may yet show that a call ran which was not let through."""
        if self._undecided_turns:
            return True
        return any(one.finding.action != "execute" and not one.is_answered for one in self._open)

    def _decide(self, read: _ReadTurn) -> None:
        turn, response = read.turn, read.response
        self._undecided_turns -= 1
        if self._needs_time:
            self.set_clock(turn.time)
            if self._policy.reads_time and not self._is_timed:
                self._audit.tally.untimed_turns += 1
        tools = turn.request.toolset() if turn.request else None
        decisions = self._rollout.decide_past(response, tools, turn.context, turn.conversation)
        self._audit.tally.calls += len(decisions)

        if self._open:
            self._report(keep=_MAX_OPEN_CALLS)
        # An execute's result is of interest only to a report, to a rule, or beside a call that was not let through.
        is_followed = self._follows_executes or bool(self._open)
        for decision in decisions:
            is_followed = is_followed or decision.action != "execute"
        if is_followed:
            self._follow(read, decisions)

    def _end(self, _: None) -> None:
        self._report(keep=0)
        # It refers back to this object, and without that cycle both are freed at once.
        self._rollout.observer = None

    def _note_quotable(self, scope: Scope, judgment: Judgment) -> None:
        if judgment.effect.message:
            step = cast(Step, scope.situation)
            memory = step.named_memory() if self._policy.quotes_memory else None
            self._quotable = [self._policy.version.vars, step.context, memory]

    def _count(self, stop: Stop | None, has_calls: bool, is_measured: bool) -> None:
        tally = self._audit.tally
        if not self._turns:
            tally.rollouts += 1
        self._turns += 1
        tally.turns += 1
        if stop is None:
            tally.blind_turns += 1
            tally.blind_turns_with_calls += has_calls
        elif stop == "end" and not is_measured:
            tally.unmeasured_turns += 1
            tally.unmeasured_turns_with_calls += has_calls

    def _follow(self, read: _ReadTurn, decisions: Sequence[Decision]) -> None:
        """Wait for the results of a turn's calls."""
        turn = read.turn
        opened = self._last_turn[turn.conversation] = []
        file = encodable(turn.file or self._audit.file)
        # An ask's call has another id if the server used its own before, so ids are taken from the response.
        for call, decision in zip(read.response.calls, decisions, strict=True):
            finding = Finding(
                file=file,
                line=turn.line,
                rollout=self._id,
                turn=read.number,
                tool=_masked_name(call.name, self._policy.version.redact),
                call_id=call.id,
                action=decision.action,
                rule=decision.rule,
                tags=decision.tags,
                risk=decision.risk,
                stop=read.stop,
                ran=False,
                diverged=self._has_diverged,
            )
            key = turn.conversation, call.id
            message = decision.message if self._audit.report else None
            message = message and mask_message(message, [*self._quotable, call.args], self._policy.version.redact)
            self._by_id[key] = _Open(finding, decision, message, key, is_answered=call.syntax == "lost")
            opened.append(self._by_id[key])
        self._open += opened

    def _note_result(self, result: Result) -> None:
        """One that belongs to no open call is ignored."""
        if not self._open or (opened := self._answered_by(result)) is None:
            return
        opened.is_answered = True
        decision, finding = opened.decision, opened.finding
        finding.ran = _ran(result, decision)
        if finding.action in ("reject", "stop"):
            self._has_diverged = self._has_diverged or (finding.ran and self._policy.keeps_state)
        elif self._follows_state:
            self.set_clock(result.time)
            self._tell_rollout(decision, result, finding.ran)

    def _answered_by(self, result: Result) -> _Open | None:
        id = result.call_id
        named = self._by_id.get((result.conversation, id)) if isinstance(id, str) else None
        if named and not named.is_answered:
            return named
        if id and isinstance(id, str) and not named:
            return None
        # A server that leaves ids out, or repeats one within a turn, is answered in order.
        return next((one for one in self._last_turn.get(result.conversation, ()) if not one.is_answered), None)

    def _tell_rollout(self, decision: Decision, result: Result, ran: bool) -> None:
        if not ran:
            self._rollout.withdraw(decision.id, by=_BY, reason="Its host did not run it.")
            return
        if decision.action == "ask":
            # Nobody can be asked now, and the rest of the transcript is what followed a yes.
            self._rollout.approve(decision.id, by=_BY)
        failed = result.failed
        if failed is None:
            plan = self._policy.plans(None).get(decision.call.name, decision.call.namespace)
            failed = reports_failure(result_text(result.value), may_guess=plan.failed is None)
        self._rollout.record(decision.id, _as_failure(result.value) if failed else result.value)

    def _report(self, keep: int) -> None:
        """Hand over findings in their order, as far as they are settled or there are more than `keep`."""
        audit, calls = self._audit, self._open
        while calls and (calls[0].is_answered or len(calls) > keep):
            one = calls.popleft()
            if self._by_id.get(one.key) is one:
                del self._by_id[one.key]
            if one.finding.action != "execute":
                is_example = audit.tally.add(one.finding)
                # Masking is slow, so it is done only for what will be shown.
                if is_example or audit.report:
                    self._describe(one)
            if audit.report:
                audit.report(one.finding)

    def _describe(self, one: _Open) -> None:
        finding, call, message = one.finding, one.decision.call, one.message
        args = arrived(call.raw) if call.args is None and call.raw else call.args
        masked = mask_call(args, None, message, self._policy.version.redact)
        finding.args = None if args is None else masked.args
        finding.message = masked.message and encodable(masked.message)

    def set_clock(self, stamp: object) -> None:
        """Go on at this time, given as `Turn.time` is. Rules and the decision log then see it as the present."""
        if self._needs_time and (seconds := seconds_of(stamp)) is not None:
            self._rollout.clock, self._is_timed = lambda: seconds, True


@lru_cache(maxsize=256)
def _masked_name(name: str, redact: frozenset[str]) -> str:
    """A server's parser may leave a call's arguments in its name."""
    return str(mask_call({"tool": name}, redact=redact).args["tool"])


def _ran(result: Result, decision: Decision) -> bool:
    if result.ran is not None:
        return result.ran
    text = result.value if isinstance(result.value, str) else result_text(result.value)
    return not is_refusal(text, bool(result.failed), decision)


def _as_failure(value: object) -> object:
    return {"content": [{"type": "text", "text": result_text(value)}], "isError": True}
