"""One likely mistake in a policy, and where it is."""

from dataclasses import dataclass
from typing import Literal

from callgate.policy.rules import Origin

Kind = Literal[
    "untested_rule",  # No test makes a rule of the top file match.
    "accidental_pass",  # A test that names no rule passes because its call has an unknown tool or breaks the schema.
    "needless_execute",  # An `execute` rule can change nothing.
    "unknown_tag",  # A rule looks for a tag that no tool has.
    "unknown_tool",  # A name or a glob matches no tool, or misses one because of a server's prefix.
    "unknown_argument",  # An expression reads an argument that none of its tools has.
    "optional_argument",  # An expression reads, with no guard, an argument that may be absent.
    "unknown_field",  # An expression reads a field that an argument or a remembered map does not have.
    "impossible_value",  # A value is compared with one that its type or its `enum` rules out.
    "wrong_type",  # A use always fails, as `args.title > 5` does for a string.
    "unguarded_risk",  # A tool is critical, or riskier than a level that has an action, and no rule acts on it.
    "unread_state",  # No rule reads a counter or a memory.
    "unreadable_schema",  # A tool's schema, or a part of it, cannot be understood.
    "unknown_redact",  # A name in `redact` is no argument, var or context key.
    "incomplete_policy",  # The file loads only with its tests' `given`.
]


@dataclass(frozen=True, slots=True)
class Finding:
    """A part of a policy that loads, and probably does not do what its author meant."""

    kind: Kind
    """Which kind of mistake it is."""
    file: str
    """The policy file that holds it."""
    line: int | None
    """None if it concerns the whole file, or the tools."""
    message: str
    """What is wrong, and the likely fix."""

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message} [{self.kind}]"


def at(origin: Origin, kind: Kind, message: str) -> Finding:
    """A finding at the place where something was written."""
    return Finding(kind, origin.file, origin.line, message)
