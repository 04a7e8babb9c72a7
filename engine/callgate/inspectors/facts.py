"""What the inspectors report. Rules read these fields, so their names are part of the policy format."""

from dataclasses import dataclass
from typing import Literal

Scope = Literal["public", "loopback", "private", "link_local", "reserved"]
Kind = Literal[
    "select", "show", "explain", "insert", "update", "delete", "merge",
    "create", "alter", "drop", "truncate", "grant", "transaction", "other",
]  # fmt: skip

LEFT_IN = "shell left in"
"""Under this name among the vars, a rollout hands the shell inspector the latest `Command.leaves_in`."""


class InspectError(Exception):
    """A value that cannot be read with certainty, or a var that an inspector cannot use. It never quotes the value."""


@dataclass(slots=True)
class Path:
    """One path, as written and as the file system here would follow it."""

    absolute: str
    resolved: str
    relative: str
    """`resolved`, from the workspace that holds it. Absolute when none does."""
    name: str
    outside: bool
    scratch: bool
    """It is in the temporary folder, or in one of `vars.scratch_folders`."""
    protected: bool
    """It is in one of `vars.protected_paths` or `vars.policy_files`, or is deleted or moved with one below it."""
    public: bool
    """It is a `.pem`, a `.key` or an `.npmrc` with no secret in it: by its text, or by its name if it is not here."""


@dataclass(slots=True)
class Command:
    """One program that a command line may start. Text that is only known once it runs reads `${...}`."""

    program: str
    """Without its directory. Empty when the command only assigns or redirects."""
    args: list[str]
    flags: list[str]
    """One by one and without values: `-rf --color=never` gives `-r`, `-f`, `--color`."""
    operands: list[str]
    subcommand: str
    env: list[str]
    """The names of the variables that it sets or is given."""
    via: list[str]
    """The programs that start it, outermost first."""
    piped_from: list[str]
    known: bool
    """The text tells which program this is."""
    literal: bool
    """The text tells every argument too."""
    listed: bool
    """`vars.allowed_programs` has it, or is not set."""
    runs_input: bool
    """It is a shell that takes its script from a pipe, or an interpreter that takes its code from a download."""
    removes: list[str]
    """The trees that it deletes, as absolute paths."""
    removes_outside: bool
    writes: list[str]
    writes_device: bool
    name: str
    """`program` in lower case and without `.exe`, as disks that ignore those would find it."""
    positionals: list[str]
    """`operands`, without the values of common options such as `--namespace` and `--profile`."""
    words: list[str]
    """The parts of its name, plain operands and long flags. Empty when it only starts another command."""
    dry_run: bool
    input: str
    """The text that it is fed, by a here-document or by `echo` through a pipe."""
    paths_read: list[Path]
    paths_changed: list[Path]
    remote: "list[Command]"
    """What it runs on another machine or in a container."""
    leaves_in: list[str]
    """On the last command of a line that moves: where the next call starts, if the tool keeps its shell."""


@dataclass(slots=True)
class Url:
    """One URL, as a browser reads it."""

    scheme: str
    host: str
    port: int
    path: str
    query: str
    scope: Scope
    ambiguous: bool
    """Another parser may find another host in it."""
    listed: bool
    """`vars.allowed_hosts` has its host, or is not set."""
    named: bool
    """`vars.allowed_hosts` has its host without a wildcard."""


@dataclass(slots=True)
class Statement:
    """One SQL statement."""

    kind: Kind
    read_only: bool
    """No part of it writes, locks or changes the session, leaving aside what its `functions` do."""
    tables: list[str]
    """`*` when they are not known."""
    functions: list[str]
    has_where: bool
