"""One record for each decision, handed to each outlet that listens. No outlet's failure gets past this file."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec import Struct

from callgate.model import Decision, PolicyVersion, Response, RolloutInfo, Withdrawal
from callgate.tools import Toolset
from callgate.trace.drops import Outlet, note_drop
from callgate.trace.events import emit_to_logging, emit_to_structlog
from callgate.trace.listeners import EVENTS, METRICS, SPANS, STRUCTLOG, listeners
from callgate.trace.names import clean, undeclared_names
from callgate.trace.record import VERSION, Answered, Decided, Private, Result, Turn
from callgate.trace.sinks import Sink

if TYPE_CHECKING:
    from callgate.trace.labels import MaskedLabels, Pairs
    from callgate.trace.otel import Instruments, Spans
    from callgate.trace.recorder import Recorder

D = TypeVar("D", bound=Decided)


class Moment(Struct, frozen=True):
    """Where and when a call was judged, and by what."""

    run: RolloutInfo
    time: float
    policy: str
    conversation: str
    tools: Toolset | None
    context: Mapping[str, Any]


class Given(Protocol):
    """What a person said to an ask."""

    @property
    def approve(self) -> bool: ...
    @property
    def by(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...


class Tracer:
    """The outlets of one gate. Each is imported and set up when it is first wanted.

    `gate` is the gate's name. `log`, `silent` and `sinks` are as given to `Gate`.
    """

    def __init__(
        self,
        policy: PolicyVersion,
        gate: str | None = None,
        log: str | os.PathLike[str] | None = None,
        silent: bool = False,
        sinks: Sequence[Sink] = (),
    ) -> None:
        folder = None if silent else log or os.environ.get("CALLGATE_LOG")
        self.log = os.path.abspath(os.path.expanduser(folder)) if folder else None
        """The folder of the decision log."""
        self._sinks = () if silent else sinks
        self.recording = bool(self.log or self._sinks)
        """Whether anyone wants whole records, with their masked values."""
        self.listening: Callable[[], int] = (lambda: self.recording) if silent or self.recording else listeners
        """Whether anyone wants records just now."""
        self._policy, self._gate = policy, gate and clean(gate)

    def decided(
        self,
        moment: Moment,
        response: Response | None,
        decisions: Sequence[Decision],
        seconds: float,
        stop_reason: str | None,
        memory: object = None,
    ) -> None:
        """Emit a turn that took `seconds` to judge, or with no `response` a lone call. `memory` is as in `Private`."""
        run = moment.run
        records: list[Turn] = []
        for position, decision in enumerate(decisions):
            records.append(_record_of(Decided, moment, decision, position if response else None))
        if not records:
            records.append(Turn(VERSION, moment.time, run.key, run.step, run.turn, moment.policy))
        for record in records:
            record.stop_reason = stop_reason
        self._emit(records, moment, response, seconds, Private(decisions, moment.context, run.vars, memory))

    def answered(
        self,
        moment: Moment,
        response: Response | None,
        decision: Decision,
        position: int | None,
        withdrawn: Withdrawal | None,
        redact: frozenset[str],
        memory: object = None,
        given: Given | None = None,
    ) -> None:
        """Emit a decision's new action. `redact` and `memory` are as in `Private`.

        `given` is the answer that led to it, if one did. A changed policy may have overruled an approval.
        """
        record = _record_of(Answered, moment, decision, position)
        record.withdrawn = withdrawn
        if given:
            record.approved, decision = given.approve, replace(decision, by=given.by)
        private = Private([decision], moment.context, moment.run.vars, memory, redact, given.reason if given else None)
        self._emit([record], moment, response, 0, private)

    def result(
        self,
        run: RolloutInfo,
        now: float,
        decision_id: str,
        call_id: str,
        digest: str,
        ok: bool,
        remembered: Mapping[str, Mapping[str, Any]],
        sources: Sequence[object],
    ) -> None:
        """Record a result, and what was remembered of it. `sources` are the values that this came from."""
        record = Result(VERSION, now, run.key, run.step, clean(call_id), digest, ok, decision_id)
        try:
            self._recorder.result(record, remembered, sources)
        except Exception as error:
            self._drop_recorded(error, 1)

    def _emit(
        self, records: list[Turn], moment: Moment, response: Response | None, seconds: float, private: Private
    ) -> None:
        outlets, run, tools = listeners(), moment.run, moment.tools
        for record in records:
            record.rollout_id, record.gate = run.id and clean(run.id), self._gate
            if run.labels:
                self._add_labels(record, run, private.redact)
            if moment.conversation:
                record.conversation = clean(moment.conversation)
            if tools is not None:
                record.tools = tools.digest
            if response:
                _add_response(record, response)
            if outlets:
                self._publish(outlets, record, tools, seconds)
        if self.recording:
            # Last, because it adds to the records what no other outlet may see.
            try:
                self._recorder.turn(records, private, tools)
            except Exception as error:
                self._drop_recorded(error, len(records))

    def _add_labels(self, record: Turn, run: RolloutInfo, also_redact: frozenset[str]) -> None:
        redact = self._policy.redact | also_redact if also_redact else self._policy.redact
        try:
            record.labels, record.masked = self._masked_labels(tuple(run.labels.items()), redact)
        except Exception:  # RE2 refuses a `redact` of very many names.
            record.masked = ["labels"]

    def _publish(self, outlets: int, record: Turn, tools: Toolset | None, seconds: float) -> None:
        tool = None
        if isinstance(record, Decided):
            tool = record.tool
            if tool not in self._policy.tool_names and (tools is None or tool not in tools):
                record.tool, tool = undeclared_names(tool)
        # A turn with no calls is no decision, so it has a span only if it ends the rollout.
        if outlets & SPANS and (tool is not None or record.stop_reason):
            try:
                self._spans.emit(record, tool, seconds, self.recording or bool(outlets & EVENTS))
            except Exception as error:
                self._drop("spans", error)
        if outlets & METRICS:
            try:
                self._instruments.measure(record, tool, seconds)
            except Exception as error:
                self._drop("metrics", error)
        if outlets & EVENTS:
            try:
                (emit_to_structlog if outlets & STRUCTLOG else emit_to_logging)(record)
            except Exception as error:
                self._drop("events", error)

    def _drop_recorded(self, error: Exception, records: int) -> None:
        """The records could not be masked, so the log and every sink lose them."""
        if self.log:
            self._drop("log", error, records)
        if self._sinks:
            self._drop("sinks", error, records * len(self._sinks))

    def _drop(self, outlet: Outlet, error: Exception, records: int = 1) -> None:
        note_drop(outlet, error, records, self.log)
        if listeners() & METRICS:
            with suppress(Exception):
                self._instruments.count_drop(outlet, records)

    @cached_property
    def _masked_labels(self) -> "Callable[[Pairs, frozenset[str]], MaskedLabels]":
        from callgate.trace.labels import masked_labels

        return masked_labels

    @cached_property
    def _recorder(self) -> "Recorder":
        from callgate.trace.recorder import Recorder

        return Recorder(self._policy, self.log, self._sinks, self._drop)

    @cached_property
    def _spans(self) -> "Spans":
        from callgate.trace.otel import Spans

        return Spans()

    @cached_property
    def _instruments(self) -> "Instruments":
        from callgate.trace.otel import instruments

        return instruments()


def _record_of(kind: type[D], moment: Moment, decision: Decision, position: int | None) -> D:
    call, run = decision.call, moment.run
    record = kind(
        VERSION,
        moment.time,
        run.key,
        run.step,
        run.turn,
        moment.policy,
        id=decision.id,
        call_id=clean(call.id),
        tool=clean(call.name),
        action=decision.action,
        risk=decision.risk,
        syntax=call.syntax,
    )
    record.position, record.trailing, record.duplicate = position, call.trailing, call.duplicate
    record.namespace = call.namespace and clean(call.namespace)
    record.shadow, record.shadow_failed = decision.shadow or None, decision.shadow_failed or None
    if decision.rule:
        record.rule, record.tags, record.failed = decision.rule, decision.tags or None, decision.error is not None
    return record


def _add_response(record: Turn, response: Response) -> None:
    record.format, record.stop, record.output_tokens = response.format, response.stop, response.output_tokens
    record.model = response.model and clean(response.model)
    record.raw_stop = response.raw_stop and clean(response.raw_stop)
