"""The plain data that every layer shares. It imports nothing else of callgate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

Action = Literal["execute", "ask", "reject", "stop"]
"""What happens to a call: it runs, waits for a person, gets an error, or ends the rollout."""
Stop = Literal["end", "length", "filtered", "error", "interrupted", "unknown"]
"""How a response ended, whatever word its provider used."""
Syntax = Literal["strict", "empty", "object", "text", "truncated", "malformed", "lost"]
"""How a call's arguments arrived. Those that are `truncated`, `malformed` or `lost` cannot be read."""
Risk = Literal["unrated", "low", "medium", "high", "critical"]
"""What a policy's `tools` section says of a tool."""
Withdrawal = Literal["host", "edited", "retracted"]
"""Why a call that was let through or asked about did not run: its host held it back, it was edited, or its turn
never reached the agent."""


class PolicyError(ValueError):
    """A policy, a tool list or a snapshot cannot be used. The text says where, and the likely fix."""


class ResponseError(ValueError):
    """The input cannot be read as a model's response at all."""


class StoreError(OSError):
    """The store cannot be reached or used. No decision was made, so nothing may run."""


@dataclass(slots=True)
class Call:
    """One tool call, as the model wrote it."""

    id: str
    """The server's id. It is replaced if it is missing, repeated in its response, or that of an earlier ask."""
    name: str
    """The tool's name."""
    args: dict[str, Any] | None = field(repr=False)
    """None when the arguments cannot be read. They are never repaired."""
    raw: str | None = field(repr=False)
    """The arguments as text, if any was seen."""
    syntax: Syntax
    """How the arguments arrived."""
    trailing: bool = False
    """Nothing follows it in the response, so a cut would have hit it."""
    duplicate: bool = False
    """An earlier call of the response has the same id, name and arguments."""
    problem: str = ""
    """Why `syntax` is `malformed`, in fixed words that quote no value."""
    namespace: str | None = None
    """A Responses namespace, a toolset's name or an MCP server's label."""
    replaced: bool = False
    """A fallback model took over after this call, so it must not run."""
    shared_id: str | None = None
    """The id that the server wrote, if an earlier call of the response has it too and `id` was made in its place."""


@dataclass(slots=True)
class Response:
    """The facts of one response, whatever its provider."""

    format: str
    """The wire format."""
    model: str | None
    """The model, if the response names one."""
    stop: Stop
    """How it ended."""
    raw_stop: str | None
    """The provider's own word for that."""
    calls: list[Call]
    """In order, with lost calls last."""
    output_tokens: int | None = None
    """Its length, if the provider says."""
    content: Any = field(default=None, repr=False, compare=False)
    """What the format needs to write a reply. Only `formats` looks inside."""
    text: str = field(default="", repr=False)
    """What the model said beside its calls."""
    announced: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    """The definitions of tools that this response makes known, as a tool search does."""


@dataclass(slots=True, weakref_slot=True)
class Decision:
    """What happens to one call, and why."""

    id: str
    """Unique across processes."""
    call: Call
    """The call that it is for."""
    action: Action
    """What happens. It changes when an ask is answered."""
    risk: Risk = "unrated"
    """The tool's risk."""
    rule: str | None = None
    """The id of the rule that decided, or None if none matched."""
    tags: tuple[str, ...] = ()
    """That rule's tags."""
    message: str | None = field(default=None, repr=False)
    """What the model is told. It may quote arguments."""
    error: str | None = field(default=None, repr=False)
    """Why the rule could not be evaluated. It may quote arguments."""
    shadow: tuple[str, ...] = ()
    """The shadow rules that matched."""
    by: str | None = None
    """Who answered an ask."""
    shadow_failed: tuple[str, ...] = field(default=(), repr=False)
    """Those of `shadow` that are there because they could not be evaluated."""


@dataclass(frozen=True, slots=True)
class RuleText:
    """A rule as its author wrote it, for people to read."""

    text: str
    file: str
    line: int | None


@dataclass(frozen=True, slots=True)
class PolicyVersion:
    """What a trace needs to know of a policy."""

    digest: str
    rules: Mapping[str, RuleText]
    files: Mapping[str, str]
    """The text of each file that was merged, by name."""
    stop_on: tuple[str, ...]
    redact: frozenset[str]
    tool_names: frozenset[str]
    """The tools that the policy names exactly."""
    vars: Mapping[str, Any]
    """The policy's own, which a message may quote."""


@dataclass(slots=True)
class RolloutInfo:
    """Which rollout an event belongs to, and where in it. It survives a snapshot."""

    key: str
    """Unique, also when the caller's `id` is absent or reused."""
    id: str | None
    labels: Mapping[str, str]
    vars: Mapping[str, Any]
    """Only those that override the policy's."""
    turn: int = 0
    step: int = 0
    """Rises with each turn, lone call, answer and result, so it orders a rollout's records across processes."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: the likeliest fix, or else the choices."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f" Did you mean `{names[close[0]]}`?"
    return f" Known: {', '.join(sorted(names.values())[:30])}." if names else ""
