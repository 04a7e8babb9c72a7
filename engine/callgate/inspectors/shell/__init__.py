"""The shell inspector: every program that a command line may start, read as bash would read it.

text -> `scanner` (with `words` and `grammar`) -> `tree` -> `walk` (with `flow` and `launchers`) -> `commands`
"""

import re
from collections.abc import Mapping
from typing import Any

from callgate.inspectors.facts import LEFT_IN, Command, InspectError
from callgate.inspectors.shell.limits import MAX_LENGTH
from callgate.inspectors.shell.state import ANYWHERE
from callgate.inspectors.shell.text import UNKNOWN, shown
from callgate.inspectors.shell.walk import Walk
from callgate.inspectors.values import strings
from callgate.inspectors.workspace import MAX_PATH

# A list of command lines, read as an argv, would hide them all.
_PROGRAM = re.compile(r"[^\s;&|]+|/(?:[^\s;&|]| (?![-/.~]))*/[^\s;&|/]+")


def check(vars: Mapping[str, Any]) -> None:
    """Raises `InspectError` if a var that names a place or a program is unusable."""
    Walk(vars)


def read(value: object, vars: Mapping[str, Any]) -> list[Command]:
    """A string is a command line, and a list is an argv. `{"run": either, "in": folder}` also says where it starts.

    Raises:
        InspectError: The value has another shape, or cannot be read with certainty.
    """
    directory = None
    if isinstance(value, Mapping) and value.keys() == {"run", "in"}:
        if not isinstance(value["in"], str | None):
            raise InspectError("the command's folder must be a string")
        (directory,) = strings(value["in"] or ".", "command's folder", max_length=MAX_PATH, max_total=MAX_PATH)
        value = value["run"]
    words = strings(value, "command", max_length=MAX_LENGTH, max_total=MAX_LENGTH)
    if not isinstance(value, str) and words and not _PROGRAM.fullmatch(words[0]):
        raise InspectError("a list must be a program and its arguments, each in an item of its own")
    if isinstance(value, str) and directory is None and vars.get("fresh_shell") is not True:
        return _in_lasting_shell(value, vars)
    walk = Walk(vars)
    walk.line(value if isinstance(value, str) else words, walk.start, directory)
    return walk.commands


def _in_lasting_shell(line: str, vars: Mapping[str, Any]) -> list[Command]:
    """A tool does not say whether its shell lasts, so a line is also followed from where the earlier ones ended."""
    walk = Walk(vars)
    left_in = frozenset(vars.get(LEFT_IN) or walk.start)
    end = walk.line(line, walk.start)
    commands = walk.commands
    if left_in != walk.start:
        walk = Walk(vars)
        left_in = ANYWHERE if shown(UNKNOWN) in left_in else left_in
        end = walk.line(line, left_in)
        commands = _merged(commands, walk.commands)
    if commands and end != left_in:
        # After `exit` the line ends nowhere, and the tool starts a new shell.
        commands[-1].leaves_in = sorted(map(shown, end or walk.start))
    return commands


def _merged(commands: list[Command], others: list[Command]) -> list[Command]:
    """One line's commands, with the places that they reach from a second start."""
    if [command.program for command in commands] != [other.program for other in others]:
        return commands + others
    for command, other in zip(commands, others, strict=True):
        command.removes_outside |= other.removes_outside
        command.writes_device |= other.writes_device
        command.removes = list(dict.fromkeys(command.removes + other.removes))
        command.writes = list(dict.fromkeys(command.writes + other.writes))
        if other.paths_read != command.paths_read:
            command.paths_read += other.paths_read
        if other.paths_changed != command.paths_changed:
            command.paths_changed += other.paths_changed
    return commands
