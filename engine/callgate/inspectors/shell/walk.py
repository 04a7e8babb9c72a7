"""Following one simple command: its redirections, the programs that it starts in turn, and its mark on the shell."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from callgate.inspectors.facts import Command, InspectError
from callgate.inspectors.shell import builtins
from callgate.inspectors.shell.commands import Describer, Redirected
from callgate.inspectors.shell.effects import ways_into
from callgate.inspectors.shell.expansion import Expander
from callgate.inspectors.shell.finders import printed_paths, xargs
from callgate.inspectors.shell.flow import Flow, Outcome
from callgate.inspectors.shell.launchers import IN_THIS_SHELL, LAUNCHERS
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.options import split
from callgate.inspectors.shell.remote import REMOTE
from callgate.inspectors.shell.scanner import Scanner
from callgate.inspectors.shell.state import ANYWHERE, UNREACHABLE, Context, Input, Launch, State
from callgate.inspectors.shell.text import PIPE, UNKNOWN, WORDS, is_known, is_placed, is_windows_path, shown
from callgate.inspectors.shell.tree import Node, Redirect, Simple, Word
from callgate.inspectors.workspace import MAX_PATH, join

_STDIN = re.compile(r"(^|/)(dev/stdin|fd/0)\Z")
_OTHER_PIPE = re.compile(rf"{PIPE}|(^|/)(fd/[0-9]+|dev/(tcp|udp)/.*)\Z")
_PIPED = Input(piped=True)


class Walk(Flow):
    """Follows one command line, and is then used up."""

    def __init__(self, vars: Mapping[str, Any], budget: Budget | None = None) -> None:
        super().__init__(budget or Budget())
        self._describer = Describer(vars, self.budget)
        self._left = UNREACHABLE
        """Every directory that a `cd` has left, and so every one that `cd -` or `popd` may go back to."""
        self._assigned: set[str] = set()
        self._traps: list[tuple[Launch, Context]] = []

    @property
    def start(self) -> frozenset[str]:
        """Where a new shell starts."""
        return frozenset((self._describer.workspace.start,))

    def line(self, line: str | list[str], start: frozenset[str], directory: str | None = None) -> frozenset[str]:
        """Follow a line or an argv from `start`, or from a `directory` named from there. Returns where it ends."""
        state = State(start, {"HOME": os.path.expanduser("~"), "TMPDIR": os.environ.get("TMPDIR", "")})
        if directory:
            state = self._moved(state, self._expander(state, Context()).home(directory))
        if isinstance(line, str):
            launch = Launch(script=line)
        else:
            # Some tools hand an argv to a shell after all.
            launch = Launch([*map(self._expander(state, Context()).home, line)])
        ok, failed = self._launch(launch, state, Context())
        end = ok.either(failed)
        for trap, context in self._traps[:]:
            self._launch(trap, end.either(self.jumped), context)
        return end.intended()

    def elsewhere(self, launch: Launch, via: tuple[str, ...], input: Input) -> list[Command]:
        """Every command that another machine is told to run, and that it passes on in turn.

        Its shell may not be bash, so a script that cannot be read gives an unknown program and no error.
        """
        self._describer.is_local = False
        state = State(ANYWHERE, {})
        context = Context(via, input._replace(text=input.text or input.echoed or None))
        try:
            self._launch(launch, state, context)
        except InspectError:
            self._start([WORDS], [], Redirected(), state, context)
        commands = [each for command in self.commands for each in (command, *command.remote)]
        for command in commands:
            command.remote = []
        return commands

    def simple(self, command: Simple, state: State, context: Context) -> Outcome:
        start = len(self.commands)
        expander = self._expander(state, context)
        argv = expander.arguments(command.words)
        redirected, context = self._redirections(command.redirects, expander, context)
        for name, word in command.assignments:
            value = expander.value(word)
            if not argv:
                expander.state = expander.state.assign(name, value)
            elif argv[0] != "read" or name != "IFS":
                expander.state = expander.state.forget([name])
        env = [*expander.assigned, *(name for name, _ in command.assignments)]
        if len(self.commands) > start and any(PIPE in word for word in argv):
            context = context._replace(input=context.input._replace(programs=self.fed_by(start).programs))
        return self._start(argv, env, redirected, expander.state, context)

    def expand(self, words: list[Word], state: State, context: Context) -> tuple[list[str], State]:
        expander = self._expander(state, context)
        arguments = expander.arguments(words)
        for name in expander.assigned:
            self.note_assignment(name, state, context)
        return arguments, expander.state

    def redirect(self, redirects: list[Redirect], state: State, context: Context) -> tuple[State, Context]:
        expander = self._expander(state, context)
        redirected, inner = self._redirections(redirects, expander, context)
        if redirected.inputs or redirected.outputs or expander.assigned:
            self._start([], expander.assigned, redirected, state, context)
        return expander.state, inner

    def note_assignment(self, name: str, state: State, context: Context) -> None:
        if name:
            self._start([], [name], Redirected(), state, context)

    def is_inside(self, directory: str) -> bool:
        places = self._describer.places
        return is_placed(directory) and (
            places.workspace.relative(directory) is not None or places.is_scratch(directory)
        )

    def _expander(self, state: State, context: Context) -> Expander:
        def substitute(script: Node, state: State, pipe: str) -> State:
            with self.budget:
                return self.after(script, state, Context(context.via, _PIPED if pipe == ">" else context.input))

        return Expander(state, self.budget, self._describer.places, substitute)

    def _redirections(
        self, redirects: list[Redirect], expander: Expander, context: Context
    ) -> tuple[Redirected, Context]:
        """The files that are read and written, and the context with its new input."""
        inputs: list[str] = []
        outputs: list[str] = []
        for redirect in redirects:
            start = len(self.commands)
            if redirect.descriptor.startswith("{"):
                expander.forget(redirect.descriptor.strip("{}"))
            if redirect.operator.startswith("<<"):
                input = Input(text=expander.value(redirect.target))
            else:
                files = expander.arguments([redirect.target])
                copies = redirect.operator.endswith("&") and all(file.strip("0123456789-") == "" for file in files)
                if ">" in redirect.operator and not copies:
                    outputs += files
                elif not copies:
                    inputs += files
                piped = copies or any(_OTHER_PIPE.search(file) or _STDIN.search(file) for file in files)
                input = self.fed_by(start, context.input.programs) if piped else Input()
            if redirect.operator.startswith("<") and not redirect.descriptor.strip("0"):
                context = Context(context.via, input)
        return Redirected(inputs, outputs), context

    def _start(
        self, argv: list[str], env: list[str], redirected: Redirected, state: State, context: Context
    ) -> Outcome:
        self.budget.spend(4 + len(argv) // 2 + len(context.input.programs) // 8)
        command = self._describer.describe(argv, env, redirected, state, context)
        self.commands.append(command)
        self._assigned.update(env)
        outcome = self._builtin(command, argv, state) if argv else (state, state)
        if (name := command.name) in LAUNCHERS:
            outcome = self._launch_all(name, command, argv, state, context) or outcome
        elif name in REMOTE and (launch := REMOTE[name](argv[1:], context.input.text or context.input.echoed)):
            with self.budget:
                command.remote = Walk({}, self.budget).elsewhere(launch, (*context.via, command.program), context.input)
            command.words, command.dry_run = [], False
        # The program is judged as well, since the text does not always tell whether the function was defined.
        for body in self.functions.get(argv[0], ())[:] if argv else ():
            with self.budget:
                end = self.after(body, state, context).either(self.jumped).either(state)
            outcome = outcome[0].either(end), outcome[1].either(end)
        self.found = printed_paths(name, argv[1:])
        return outcome

    def _builtin(self, command: Command, argv: list[str], state: State) -> Outcome:
        name, *args = argv
        if name in ("cd", "pushd", "popd"):
            return self._change_directory(name, args, state)
        if name in ("exit", "break", "continue", "return"):
            self.jumped = self.jumped.either(state)
            return (UNREACHABLE, UNREACHABLE) if name == "exit" else (state, state)
        if name in builtins.SETTERS:
            names, state = builtins.assign(name, args, state)
            self._assigned.update(names)
            command.env += map(shown, names)
        return state, state

    def _change_directory(self, name: str, args: list[str], state: State) -> Outcome:
        options, targets = split(args)
        target = targets[0] if targets else state.value("HOME") or UNKNOWN
        if len(targets) > 1 or (name != "cd" and (options or target.startswith("+"))):
            moved = state.move(ANYWHERE)
        elif name == "popd" or target == "-" or (name == "pushd" and not targets):
            moved = state.move(self._left.directories or ANYWHERE)
        elif "CDPATH" in self._assigned and not target.startswith(("/", ".")):
            moved = state.move(ANYWHERE)
        else:
            moved = self._moved(state, target)
        self._left = self._left.either(State(state.directories, {}))
        # A workspace exists, but any other `cd` may fail and leave the shell where it was.
        if target.startswith("/") and moved.directories <= {*self._describer.workspace.roots}:
            return moved, moved
        if state.astray and moved.directories != ANYWHERE and name == "cd" and target != "-":
            intended = self._moved(state.move(state.intended()), target)
            moved = moved._replace(astray=moved.directories - intended.directories)
        if self._is_missing(moved.directories):
            return moved, state._replace(astray=state.astray.union(filter(self.is_inside, state.directories)))
        return moved, state._replace(astray=state.directories)

    def _is_missing(self, directories: frozenset[str]) -> bool:
        """Whether these would be in the workspace, but the disk has the workspace and none of them."""
        workspace = self._describer.workspace
        if any(workspace.relative(path) is None or os.path.isdir(path) for path in directories):
            return False
        return os.path.isdir(workspace.start)

    def _moved(self, state: State, target: str) -> State:
        if is_windows_path(target):
            return state.move(ANYWHERE)
        paths = {join(directory, target) for directory in state.directories}
        self.budget.spend(sum(map(len, paths)) // 16)
        if not all(is_placed(path) and len(path) <= MAX_PATH and path.startswith("/") for path in paths):
            return state.move(ANYWHERE)
        return state.move(frozenset(way for path in paths for way in ways_into(path, self._describer.workspace)))

    def _launch_all(
        self, name: str, command: Command, argv: list[str], state: State, context: Context
    ) -> Outcome | None:
        """Follows what a wrapper or a shell starts. Gives an outcome if that happens in this shell."""
        launches = xargs(argv[1:], context.input.found) if name == "xargs" else LAUNCHERS[name](argv[1:])
        named = self._describer.listed_words(argv)
        input = Input() if name == "xargs" and not {"-a", "--arg-file"} & {*command.flags} else context.input
        outcome = None
        for launch in launches:
            self.budget.spend(len(argv) // 2 + sum(map(len, launch.argv)) // 64)
            if name != "git" and (launch.argv or launch.script):
                command.words = []
            own_words = len(argv) - len(launch.argv)
            listed = named > own_words and argv[own_words:] == launch.argv
            inner = Context((*context.via, command.program), input, listed)
            if launch.file is not None:
                from_input = _STDIN.search(launch.file) is not None
                command.runs_input |= input.piped if from_input else _OTHER_PIPE.search(launch.file) is not None
                launch.script = input.text if from_input else None
                inner = Context(inner.via)
            if launch.typed and not self._describer.has_allowlist:
                self._type(launch, state.inherited(), inner)
                continue
            if argv[0] not in IN_THIS_SHELL:
                self._launch(launch, state.inherited().forget(launch.env), inner)
                continue
            ok, failed = self._launch(launch, state.inherited() if name in ("source", ".") else state, inner)
            if name == "trap":
                self._traps.append((launch, inner))
                ok = failed = state.either(ok).either(failed)
            outcome = ok, failed
        return outcome

    def _type(self, launch: Launch, state: State, context: Context) -> None:
        """Keys that do not read as plain shell commands are taken to be meant for another program, such as Python."""
        start = len(self.commands)
        with suppress(InspectError):
            self._launch(launch, state, context)
        self.commands[start:] = [command for command in self.commands[start:] if command.known]

    def _launch(self, launch: Launch, state: State, context: Context) -> Outcome:
        if launch.directory is not None:
            state = self._moved(state, launch.directory)
        with self.budget:
            if (script := launch.script) is None:
                if not launch.argv:
                    return state, state
                return self._start(launch.argv, launch.env, Redirected(), state, context)
            # A value pasted into a script can add commands to it. A file's name can too, which an allowlist minds.
            if UNKNOWN in script or WORDS in script or (self._describer.has_allowlist and not is_known(script)):
                return self._start([WORDS], [], Redirected(), state, context)
            return self.run(Scanner(script, self.budget).script(), state, context)
