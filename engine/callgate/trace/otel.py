"""Records as OpenTelemetry spans and metrics. The names of attributes and instruments stand here alone."""

from functools import lru_cache
from time import time_ns
from typing import Any

from opentelemetry import metrics, trace

from callgate.trace.names import OTHER, clean
from callgate.trace.record import Answered, Decided, Turn

MAX_SERIES = 1500
"""Past 2,000 series the SDK drops every label of a new one. Past this many we give up only the tool's name."""

_SECONDS = (1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 1.0)


class Spans:
    """The spans of one gate."""

    def __init__(self) -> None:
        self._start = trace.get_tracer("callgate").start_span

    def emit(self, record: Turn, tool: str | None, seconds: float, note_ids: bool) -> None:
        """Emit the record's span under the current one, and with `note_ids` put its ids on the record.

        `tool` is the name to group by, or None for a turn with no calls.
        """
        attributes = _attributes(record)
        name = "callgate.turn" if tool is None else "callgate.decide " + tool
        span = self._start(name, attributes=attributes, start_time=time_ns() - int(seconds * 1e9))
        if "error.type" in attributes:
            span.set_status(trace.StatusCode.ERROR, "The rule could not be evaluated.")
        span.end()
        if note_ids and (ids := span.get_span_context()).is_valid:
            record.trace_id, record.span_id = ids.trace_id.to_bytes(16).hex(), ids.span_id.to_bytes(8).hex()


def _attributes(record: Turn) -> dict[str, Any]:
    found: dict[str, Any] = {
        # Without this, Phoenix shows a rejected call as a tool that ran.
        "openinference.span.kind": "GUARDRAIL",
        "security_rule.version": record.policy,
        "callgate.turn": record.turn,
    }
    if isinstance(record, Decided):
        found["gen_ai.tool.name"] = record.tool
        found["gen_ai.tool.call.id"] = record.call_id
        found["callgate.decision.id"] = record.id
        found["callgate.action"] = record.action
        found["callgate.risk"] = record.risk
        if record.rule:
            found["security_rule.name"] = record.rule
        if record.tags:
            found["callgate.tags"] = record.tags
        if record.shadow:
            found["callgate.shadow"] = record.shadow
        if record.failed:
            found["error.type"] = "rule_failed"
    if record.stop:
        found["callgate.stop"] = record.stop
    if record.raw_stop:
        found["gen_ai.response.finish_reasons"] = (record.raw_stop,)
    if record.model:
        found["gen_ai.response.model"] = record.model
    if record.stop_reason:
        found["callgate.stop_reason"] = record.stop_reason
    if record.rollout_id:
        found["gen_ai.conversation.id"] = record.rollout_id
    if record.labels:
        for key, value in record.labels.items():
            found["callgate.label." + clean(key)] = clean(value)
    return found


class Instruments:
    """The counters and the histogram of one provider."""

    def __init__(self, provider: metrics.MeterProvider) -> None:
        meter = provider.get_meter("callgate")
        self._decisions = meter.create_counter("callgate.decisions", "{decision}", "Decisions, and answers to asks.")
        self._failures = meter.create_counter("callgate.rule.failures", "{call}", "Calls rejected by a failed rule.")
        self._shadow = meter.create_counter("callgate.shadow.matches", "{match}", "Matches of shadow rules.")
        self._dropped = meter.create_counter("callgate.records.dropped", "{record}", "Records that a sink lost.")
        self._duration = meter.create_histogram(
            "callgate.turn.duration", "s", "Time to judge a turn.", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._series: dict[tuple[str | None, ...], dict[str, str]] = {}
        for outlet in ("spans", "events", "log", "sinks"):
            self.count_drop(outlet, 0)  # Prometheus sees no increase in a series' first sample.

    def measure(self, record: Turn, tool: str | None, seconds: float) -> None:
        """Count the record and time its turn. The arguments are as for `Spans.emit`."""
        if isinstance(record, Decided):
            self._count(record, tool)
            if record.position or type(record) is Answered:
                return  # A turn is timed once, with its first call.
        self._duration.record(seconds, {"stop": record.stop or "none"})

    def _count(self, record: Decided, tool: str | None) -> None:
        key = record.action, record.rule, tool, record.risk
        if (labels := self._series.get(key)) is None:
            labels = {"action": record.action, "rule": record.rule or "none", "tool": OTHER, "risk": record.risk}
            if len(self._series) < MAX_SERIES:
                labels["tool"] = tool or OTHER
                self._series[key] = labels
        self._decisions.add(1, labels)
        if record.failed:
            self._failures.add(1, {"rule": labels["rule"]})
        if record.shadow and type(record) is Decided:
            for rule in record.shadow:
                self._shadow.add(1, {"rule": rule})

    def count_drop(self, outlet: str, records: int) -> None:
        """Count the records that an outlet lost."""
        self._dropped.add(records, {"sink": outlet})


_instruments = lru_cache(maxsize=1)(Instruments)


def instruments() -> Instruments:
    """Those of the current provider. All gates share them, so `MAX_SERIES` holds for the whole process."""
    return _instruments(metrics.get_meter_provider())
