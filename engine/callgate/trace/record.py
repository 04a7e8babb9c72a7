"""The records that every outlet is handed. Encoded as JSON they are the decision log's stored format.

docs/decision-log.md describes each field. Old logs must stay readable: add fields with defaults, and change none.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from callgate.model import Action, Decision, Risk, RuleText, Stop, Syntax, Withdrawal

VERSION = 1


class Record(Struct, tag_field="kind", omit_defaults=True, gc=False):
    """What every kind of record has."""

    v: int
    time: Annotated[float, Meta(ge=-1e10, le=1e11)]
    rollout: str
    step: int


class Result(Record, tag="result"):
    """What an executed call gave."""

    call_id: str
    digest: str
    ok: bool = False
    id: str | None = None
    remembered: dict[str, dict[str, Any]] | None = None
    masked: list[str] | None = None
    capped: list[str] | None = None


class Turn(Record, tag="turn"):
    """A turn with no calls. The record of a call has these fields too."""

    turn: int
    policy: str
    rollout_id: str | None = None
    labels: Mapping[str, str] | None = None
    tools: str | None = None
    format: str | None = None
    model: str | None = None
    stop: Stop | None = None
    raw_stop: str | None = None
    output_tokens: int | None = None
    stop_reason: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    context: dict[str, Any] | None = None
    vars: dict[str, Any] | None = None
    masked: list[str] | None = None
    capped: list[str] | None = None
    gate: str | None = None
    conversation: str | None = None


class Decided(Turn, tag="decision", kw_only=True):
    """A call and its decision."""

    id: str
    position: int | None = None
    call_id: str
    tool: str
    action: Action
    rule: str | None = None
    tags: tuple[str, ...] | None = None
    risk: Risk
    failed: bool = False
    shadow: tuple[str, ...] | None = None
    message: str | None = None
    error: str | None = None
    by: str | None = None
    syntax: Syntax
    trailing: bool = False
    duplicate: bool = False
    problem: str | None = None
    size: int | None = None
    args: dict[str, Any] | None = None
    unfinished: list[str] | None = None
    namespace: str | None = None
    shadow_failed: tuple[str, ...] | None = None


class Answered(Decided, tag="answer"):
    """A decision's new action, after an answer to its ask or a withdrawal."""

    withdrawn: Withdrawal | None = None
    approved: bool = False
    reason: str | None = None


class Private(Struct):
    """What goes with the records of a turn or an answer, and reaches only the log and sinks, once it is masked."""

    decisions: Sequence[Decision]
    """One for each record, or none for a turn with no calls."""
    context: Mapping[str, Any]
    vars: Mapping[str, Any]
    memory: object
    """The rollout's. It is not recorded, but a message that quotes a secret from it is masked."""
    redact: frozenset[str] = frozenset()
    """For an answer: the names that were masked in its ask, which another policy may have made."""
    reason: str | None = None
    """For an answer: the reason that was given."""


class SavedPolicy(Struct):
    """A policy version, as it is saved beside the log."""

    v: int
    digest: str
    stop_on: tuple[str, ...]
    rules: dict[str, RuleText]
    files: dict[str, str]


class SavedTools(Struct):
    """A tool list, as it is saved beside the log."""

    v: int
    digest: str
    tools: list[dict[str, Any]]
