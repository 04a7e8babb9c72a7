"""The values that expressions see while one call is judged. Whatever is dear is worked out when it is first read."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

import msgspec
from msgspec.structs import astuple

from callgate import cel
from callgate.inspectors import INSPECTORS, LEFT_IN, InspectError
from callgate.inspectors.workspace import Workspace
from callgate.model import Call, Response
from callgate.policy.plan import Plan
from callgate.policy.rules import Counter, Memory
from callgate.policy.variables import Variables

NO_RESPONSE = Response("", None, "end", None, [])
"""What a call that came with no response is judged in."""

NEW_SHELL = ""
"""Among the places where a shell may be, stands for the one where a new shell starts."""

Counted = Literal["calls", "succeeded", "tags"]


class Syntaxes(msgspec.Struct, frozen=True):
    """The distinct syntaxes of a response's calls."""

    every: list[str]
    trailing: list[str]


class Situation(Protocol):
    """All that a call is judged in, apart from the policy: its response, the caller's values and the rollout so far."""

    response: Response
    context: Mapping[str, Any]
    time: float | None

    @property
    def vars(self) -> Mapping[str, Any]:
        """Only those that override the policy's."""

    @property
    def counts(self) -> object:
        """Has the whole numbers of `rollout`, such as `turn`."""

    def syntaxes(self) -> Syntaxes: ...
    def follows_refusal(self, call: Call) -> bool: ...
    def repeats(self, call: Call) -> int: ...
    def counted(self, what: Counted, in_trial: bool) -> Mapping[str, int]: ...
    def total(self, counter: Counter, key: str | None) -> int | float: ...
    def remembered(self, memory: Memory) -> object: ...


class Scope(msgspec.Struct):
    """The value of `call`, `response` and `rollout` at once."""

    call: Call
    plan: Plan
    situation: Situation
    schema_error: str = ""
    rejected: bool = False
    refused: bool = False
    shell_left_in: tuple[str, ...] = (NEW_SHELL,)
    """Where the call's command line may start."""
    _repeats: int | None = None
    _inspected: dict[str, list[Any] | Exception] | None = None

    def variables(self) -> tuple[Any, ...]:
        """The arguments of a compiled expression."""
        situation, vars = self.situation, self.plan.view.vars
        values: Variables[Any] = Variables(
            args=self.call.args or {},
            call=self,
            tool=self.plan,
            response=self,
            vars={**vars, **situation.vars} if situation.vars else vars,
            context=situation.context,
            now=None if situation.time is None else datetime.fromtimestamp(situation.time, UTC),
            rollout=self,
        )
        return astuple(values)

    # Fields of `call`

    @property
    def namespace(self) -> str:
        return self.call.namespace or ""

    @property
    def follows_refusal(self) -> bool:
        return self.situation.follows_refusal(self.call)

    @property
    def repeats(self) -> int:
        if self._repeats is None:
            self._repeats = self.situation.repeats(self.call)
        return self._repeats

    @property
    def commands(self) -> list[Any]:
        return self._inspect("shell")

    @property
    def command_error(self) -> str:
        try:
            self._inspect("shell")
        except InspectError as error:
            return str(error)
        return ""

    @property
    def paths(self) -> list[Any]:
        return self._inspect("paths")

    @property
    def urls(self) -> list[Any]:
        return self._inspect("urls")

    @property
    def statements(self) -> list[Any]:
        return self._inspect("sql")

    def leaves_shell_in(self) -> tuple[str, ...]:
        """Where this call's command line ends, if it moves. A later call needs that, even if no rule reads this one."""
        try:
            return tuple(sorted({place for command in self.commands for place in command.leaves_in}))
        except Exception:
            return ()

    def _inspect(self, kind: str) -> list[Any]:
        if self._inspected is None:
            self._inspected = {}
        if kind not in self._inspected:
            vars = {**self.plan.view.vars, **self.situation.vars}
            try:
                if kind == "shell" and self.shell_left_in != (NEW_SHELL,):
                    vars[LEFT_IN] = [place or Workspace(vars).start for place in self.shell_left_in]
                values = self.plan.inspected_values(kind, self.call.args or {}, self.variables())
                self._inspected[kind] = [fact for value in values for fact in INSPECTORS[kind].read(value, vars)]
            except Exception as error:
                # Kept, so that each further rule fails without parsing again.
                self._inspected[kind] = error
        if isinstance(facts := self._inspected[kind], Exception):
            raise facts
        return facts

    # Fields of `response`

    @property
    def model(self) -> str:
        return self.situation.response.model or ""

    @property
    def raw_stop(self) -> str:
        return self.situation.response.raw_stop or ""

    @property
    def syntaxes(self) -> list[str]:
        return self.situation.syntaxes().every

    @property
    def trailing_syntaxes(self) -> list[str]:
        return self.situation.syntaxes().trailing

    # Fields of `rollout`

    @property
    def counted_calls(self) -> Mapping[str, int]:
        return self.situation.counted("calls", self.plan.in_trial)

    @property
    def succeeded(self) -> Mapping[str, int]:
        return self.situation.counted("succeeded", self.plan.in_trial)

    @property
    def tags(self) -> Mapping[str, int]:
        return self.situation.counted("tags", self.plan.in_trial)

    @property
    def counters(self) -> Mapping[str, object]:
        counters = self.plan.view.counters
        return _OnDemand(counters, lambda name: self.situation.total(counters[name], self.key_of(counters[name])))

    @property
    def memory(self) -> Mapping[str, object]:
        memories = self.plan.view.memories
        return _OnDemand(memories, lambda name: self.situation.remembered(memories[name]))

    def key_of(self, counter: Counter) -> str | None:
        """This call's key in a counter with `by`. A model must not get a fresh sum by writing 7 as "7" or as 7.0."""
        if counter.by is None:
            return None
        value = counter.by.function(*self.variables())
        parts = list(value) if isinstance(value, list | tuple) else [value]
        if not parts or not all(isinstance(part, str | int | float) for part in parts):
            raise cel.CelError(f"`{counter.by.source}` must be a string, a number, a bool or a list of them")
        return ascii([str(int(part)) if isinstance(part, float) and part.is_integer() else str(part) for part in parts])


class _OnDemand(Mapping[str, object]):
    """A map whose values are worked out when they are read."""

    def __init__(self, names: Collection[str], read: Callable[[str], object]) -> None:
        self._names, self._read = names, read

    def __getitem__(self, name: str) -> object:
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
