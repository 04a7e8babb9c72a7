"""What is known of the shell at one point in a script: where it may be, and which variables have one sure value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from callgate.inspectors.shell.text import UNKNOWN
from callgate.inspectors.workspace import MAX_PATH

ANYWHERE = frozenset((UNKNOWN,))
_MAX_DIRECTORIES = 16
_MAX_VARIABLES = 64
# The shell sets these itself, whatever was assigned.
_VOLATILE = ("_", "REPLY", "OPTARG", "OLDPWD", "RANDOM", "MAPFILE", "DIRSTACK", "FUNCNAME")


class State(NamedTuple):
    """Each method that gives a state gives a new one."""

    directories: frozenset[str]
    """Every one that the shell may be in. Empty where the script cannot get to, as after `exit`."""
    variables: Mapping[str, str]
    trusted: bool = True
    """False once an assignment may not mean what it says: after `IFS=`, `readonly` or `declare -n`."""
    astray: frozenset[str] = frozenset()
    """Those of `directories` that the shell is in only if a `cd` has failed, or the `&&` before one."""

    def intended(self) -> frozenset[str]:
        """Where the shell is if the script goes as its writer expects."""
        return self.directories - self.astray or self.directories

    def value(self, name: str) -> str | None:
        """A variable's value, or None if it is not sure."""
        if not self.trusted:
            return None
        if name == "PWD":
            return next(iter(self.directories)) if len(self.directories) == 1 else None
        return self.variables.get(name)

    def assign(self, name: str, value: str) -> "State":
        if name in ("IFS", "PWD"):
            return self.distrust()
        is_volatile = name in _VOLATILE or name.startswith("BASH")
        if is_volatile or len(value) > MAX_PATH or len(self.variables) >= _MAX_VARIABLES:
            return self.forget([name])
        return State(self.directories, {**self.variables, name: value}, self.trusted, self.astray)

    def forget(self, names: Iterable[str]) -> "State":
        gone = set(names)
        kept = {name: value for name, value in self.variables.items() if name not in gone}
        return State(self.directories, kept, self.trusted and gone.isdisjoint(("IFS", "PWD")), self.astray)

    def distrust(self) -> "State":
        """From here on, no variable's value is sure."""
        return State(self.directories, {}, trusted=False, astray=self.astray)

    def inherited(self) -> "State":
        """What another script can be relied on to see, or to leave alone."""
        return self.forget(self.variables.keys() - {"HOME", "TMPDIR"})

    def move(self, directories: frozenset[str]) -> "State":
        return State(directories if len(directories) <= _MAX_DIRECTORIES else ANYWHERE, self.variables, self.trusted)

    def either(self, other: "State") -> "State":
        """What holds whichever of two ways the script took."""
        if other is self or not other.directories:
            return self
        if not self.directories:
            return other
        shared = {name: value for name, value in self.variables.items() if other.variables.get(name) == value}
        merged = State(self.directories, shared, self.trusted and other.trusted)
        merged = merged.move(ANYWHERE if UNKNOWN in (both := self.directories | other.directories) else both)
        if not self.astray and not other.astray:
            return merged
        intended = (self.directories - self.astray) | (other.directories - other.astray)
        return merged._replace(astray=merged.directories - intended)


UNREACHABLE = State(frozenset(), {})


class Input(NamedTuple):
    """What a command's standard input holds."""

    piped: bool = False
    programs: tuple[str, ...] = ()
    """Those that feed the pipe."""
    text: str | None = None
    """A here-document or here-string."""
    found: list[str] | None = None
    """What a `find` just before prints, if that is known."""
    echoed: str = ""
    """The text that `echo` or `cat` puts in the pipe."""


class Context(NamedTuple):
    """What a command inherits from those around it."""

    via: tuple[str, ...] = ()
    input: Input = Input()
    listed: bool = False
    """An entry of `allowed_programs` names it along with its wrapper, as `uv run pytest` does."""


@dataclass(slots=True)
class Launch:
    """One of: a program's words, a script's text, or the file that a shell reads its script from."""

    argv: list[str] = field(default_factory=list)
    script: str | None = None
    file: str | None = None
    directory: str | None = None
    env: list[str] = field(default_factory=list)
    typed: bool = False
    """The script is typed into a terminal, where some program other than a shell may be reading."""
