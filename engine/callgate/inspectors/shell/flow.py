"""Following every way through a script's `&&`, branches, loops and pipes, without running it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from callgate.inspectors.facts import Command
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.state import ANYWHERE, UNREACHABLE, Context, Input, State
from callgate.inspectors.shell.text import UNKNOWN, WORDS
from callgate.inspectors.shell.tree import Block, Node, Redirect, Simple, Word

Outcome = tuple[State, State]
"""The state if a command succeeds, and the state if it fails."""

_MAX_UNROLLED = 32


class Flow(ABC):
    """Collects a script's `commands`. It follows the blocks, and leaves each simple command to `Walk`."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.commands: list[Command] = []
        self.functions: dict[str, list[Node]] = {}
        self.jumped = UNREACHABLE
        """Wherever a `break`, `continue` or `return` has left from."""
        self.found: list[str] | None = None
        """What the last command printed, if it was a `find` and that is known."""
        self._unrolled = 1

    @abstractmethod
    def simple(self, command: Simple, state: State, context: Context) -> Outcome:
        """Follow one simple command."""

    @abstractmethod
    def expand(self, words: list[Word], state: State, context: Context) -> tuple[list[str], State]:
        """The arguments that the words become, and the state after their substitutions."""

    @abstractmethod
    def redirect(self, redirects: list[Redirect], state: State, context: Context) -> tuple[State, Context]:
        """Follow a block's redirections. The context has the block's new input."""

    @abstractmethod
    def note_assignment(self, name: str, state: State, context: Context) -> None:
        """Report that a variable is set outside any command, as a loop's is."""

    @abstractmethod
    def is_inside(self, directory: str) -> bool:
        """Whether a directory is in a workspace or a scratch folder."""

    def run(self, node: Node, state: State, context: Context) -> Outcome:
        """Follow a command or a block."""
        self.budget.spend(2 + len(state.variables) // 8)
        if isinstance(node, Simple):
            return self.simple(node, state, context)
        with self.budget:
            if not node.redirects:
                return self._block(node, state, context)
            state, context = self.redirect(node.redirects, state, context)
            ok, failed = self._block(node, state, context)
            # If a redirection fails, the block does not run.
            return ok, failed.either(state)

    def after(self, node: Node, state: State, context: Context) -> State:
        """`run`, where it does not matter whether the node succeeds."""
        ok, failed = self.run(node, state, context)
        return ok.either(failed)

    def fed_by(self, start: int, earlier: tuple[str, ...] = (), found: list[str] | None = None) -> Input:
        """A pipe from the commands seen since `start`."""
        self.budget.spend((len(earlier) + len(self.commands) - start) // 2)
        programs = dict.fromkeys((*earlier, *(command.program for command in self.commands[start:])))
        echoed = "\n".join(filter(None, map(_printed, self.commands[start:])))
        self.budget.spend(len(echoed) // 256)
        return Input(piped=True, programs=tuple(programs), found=found, echoed=echoed)

    def _block(self, block: Block, state: State, context: Context) -> Outcome:
        match block.kind, block.parts:
            case "chain", [first, *links]:
                return self._chain(first, links, state, context)
            case "not", [part]:
                ok, failed = self.run(part, state, context)
                return failed, ok
            case "subshell", parts:
                self._sequence(parts, state, context)
            case "pipeline", parts:
                state = self._pipeline(parts, state, context)
            case "if", parts:
                state = self._branches(parts, state, context)
            case "while", parts:
                state = self._loop(Block("sequence", parts[:1], []), parts[1], state, context)
            case "for", [Simple(words=[name, *words]), body]:
                state = self._for(name, words, body, state, context)
            case "case", [Simple(words=words), *items]:
                state = self.expand(words, state, context)[1]
                for item in items:
                    state = state.either(self.after(item, state, context))
            case "patterns", patterns:
                words = [word for pattern in patterns if isinstance(pattern, Simple) for word in pattern.words]
                state = self.expand(words, state, context)[1]
            case "function", [Simple(words=words), body]:
                for function in self.expand(words, state, context)[0]:
                    self.functions.setdefault(function, []).append(body)
                # It may be called by a later command line.
                self.run(body, state, context)
            case _, parts:
                return self._sequence(parts, state, context)
        return state, state

    def _sequence(self, parts: list[Node], state: State, context: Context) -> Outcome:
        ok = failed = state
        for part in parts:
            ok, failed = self.run(part, ok.either(failed), context)
        return ok, failed

    def _chain(self, first: Node, links: list[Node], state: State, context: Context) -> Outcome:
        ok, failed = self.run(first, state, context)
        for link in links:
            assert isinstance(link, Block)
            if link.kind == "and":
                ok, failed_here = self.run(link.parts[0], ok, context)
                failed = failed.either(failed_here)
            else:
                ok_here, failed = self.run(link.parts[0], failed if failed.directories else ok, context)
                ok = ok.either(ok_here)
        if ok.directories and failed.directories != ok.directories:
            # After `mkdir a && cd a`, a `cd ..` is meant from `a`. But no way back from outside is taken on trust.
            stopped_short = filter(self.is_inside, failed.directories - ok.intended())
            failed = failed._replace(astray=failed.astray.union(stopped_short))
        return ok, failed

    def _pipeline(self, stages: list[Node], state: State, context: Context) -> State:
        for stage in stages:
            start = len(self.commands)
            last = self.after(stage, state, context)
            if stage is not stages[-1]:
                found = self.found if isinstance(stage, Simple) else None
                context = Context(context.via, self.fed_by(start, context.input.programs, found))
        # zsh, and bash with `lastpipe`, run the last stage in the shell itself.
        return state.either(last)

    def _branches(self, parts: list[Node], state: State, context: Context) -> State:
        ends = UNREACHABLE
        for condition, body in zip(parts[::2], parts[1::2], strict=False):
            ok, failed = self.run(condition, state, context)
            ends = ends.either(self.after(body, ok if ok.directories else failed, context))
            state = failed if failed.directories else ok
        return ends.either(self.after(parts[-1], state, context) if len(parts) % 2 else state)

    def _for(self, name: Word, words: list[Word], body: Node, state: State, context: Context) -> State:
        variable = "".join(self.expand([name], state, context)[0])
        values, state = self.expand(words, state, context)
        self.note_assignment(variable, state, context)
        values = [*dict.fromkeys(value.replace(WORDS, UNKNOWN) for value in values)]
        if not values or len(values) * self._unrolled > _MAX_UNROLLED:
            values = [UNKNOWN]
        self._unrolled *= len(values)
        end = self._loop(None, body, state.forget([variable]), context, variable, values)
        self._unrolled //= len(values)
        return end

    def _loop(
        self, test: Node | None, body: Node, state: State, context: Context, name: str = "", values: Sequence[str] = ()
    ) -> State:
        """Goes round until one more turn teaches nothing new. Only that turn's commands are kept."""
        start = len(self.commands)
        while True:
            earlier, self.jumped = self.jumped, UNREACHABLE
            end = entry = self.after(test, state, context) if test else state
            for turn in [entry.assign(name, value) for value in values] or [entry]:
                end = end.either(self.after(body, turn, context))
            end = state.either(end).either(self.jumped)
            self.jumped = self.jumped.either(earlier)
            if end == state or not state.directories:
                return end
            state = end if end.directories == state.directories else end.move(ANYWHERE)
            del self.commands[start:]


def _printed(command: Command) -> str:
    """What a command prints, where the text tells."""
    if command.name in ("echo", "printf"):
        return " ".join(arg for arg in command.args if arg not in ("-e", "-n")).replace("\\n", "\n")
    return command.input if command.name in ("cat", "tee") else ""
