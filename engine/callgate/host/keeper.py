"""An adapter's gate and options, from which each run's conversation is started or restored."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypedDict, TypeVar

from anyio import CancelScope, to_thread

from callgate.gate import Gate
from callgate.host.conversation import Conversation
from callgate.host.first_release import upgraded
from callgate.ids import new_id
from callgate.model import did_you_mean
from callgate.policy import PolicySource

T = TypeVar("T")

KEY = "callgate"
"""Under this name an adapter keeps its data in a framework's state and metadata."""
TWO_GATES = "This agent already has a gate. In place of two gates, join the policies in one, with `extends`."
TWO_VARS = "These agents share a rollout, which has one set of `vars` at a time. Put what differs in `context`."


class Options(TypedDict, total=False):
    """What an adapter passes to `Gate.rollout`. Each is a value, or a function that computes it for a run.

    The function is given one of the framework's objects, which each adapter names.
    """

    id: str | Callable[[Any], str | None]
    context: Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]
    labels: Mapping[str, object] | Callable[[Any], Mapping[str, object]]
    vars: Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]


class Keeper:
    """It holds nothing of any one run, so concurrent runs can share it. Raises TypeError for an unknown option."""

    def __init__(self, gate: Gate | PolicySource, options: Options) -> None:
        for option in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"There is no option `{option}`.{did_you_mean(option, Options.__annotations__)}")
        self.gate = gate if isinstance(gate, Gate) else Gate(gate)
        self.options = options
        is_interchangeable = self.gate is not gate and not self.gate.policy.shares_counters
        self.gate_key = (self.gate.name, self.gate.policy.version.digest) if is_interchangeable else self.gate
        """Equal for keepers whose gates can stand in for each other, as those do that were made here of one policy."""

    def start(
        self,
        host: object,
        id: str | None,
        saved: Mapping[str, Any] | None = None,
        part: str = "",
        options: dict[str, Any] | None = None,
    ) -> Conversation:
        """The conversation of the framework's object `host`, which the framework calls `id`.

        `saved` is what `Conversation.snapshot` gave. `part` tells a sub-agent from its parent, if both have that id.
        `options` take the place of what `options_for` would give.
        """
        given = self.options_for(host) if options is None else options
        rollout = self.gate.rollout(**{**given, "id": given.get("id") or id}, state=upgraded(saved) if saved else None)
        # Through a store, runs that are given one id share a rollout, in which each needs an open turn of its own.
        name = f"{id or new_id()}/{part}" if self.gate.store and given.get("id") else part
        if saved and "rulings" in saved:
            name = ""  # The first release knew only one conversation.
        return Conversation(rollout, name or None, self.gate)

    def option(self, name: str, host: object) -> Any:
        """An option as it is now for the framework's object `host`, or None."""
        given = self.options.get(name)
        return given(host) if callable(given) else given

    def options_for(self, host: object) -> dict[str, Any]:
        return {name: self.option(name, host) for name in self.options}

    async def step(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that uses the rollout. With a store it may wait, so it then runs in a thread."""
        return await to_thread.run_sync(function, *args) if self.gate.store else function(*args)

    async def last_step(self, function: Callable[..., T], *args: Any) -> T:
        """`step`, for the end of a run that may have been cancelled."""
        with CancelScope(shield=True):
            result = await self.step(function, *args)
        return result  # noqa: RET504 (to mypy, the scope may swallow an exception)

    async def run(self, running: Awaitable[T], finish: Callable[[Any], None]) -> T:
        """Wait for a claimed call, and give `finish` its result or its exception."""
        try:
            result = await running
        except Exception as error:
            await self.step(finish, error)
            raise
        await self.step(finish, result)
        return result


def mix_in(agent: T, mixin: type, keeper: Keeper | None) -> T:
    """Make an agent an instance of a subclass, for frameworks whose only hooks are methods to override."""
    if isinstance(agent, mixin):
        raise ValueError(TWO_GATES)
    own = type(agent)
    # An object can only take on a class whose first base is laid out like its own.
    agent.__class__ = type(own.__name__, (type(own.__name__, (own,), {}), mixin, own), {"_keeper": keeper})
    return agent
