"""What a caller gave to `Gate.rollout`, and how that is laid over a state that is new, restored or stored."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from callgate.ids import new_id
from callgate.model import PolicyError, RolloutInfo
from callgate.rollout import snapshot, toolsets
from callgate.rollout.home import Home
from callgate.rollout.state import UNKNOWN, VERSION, State
from callgate.tools import Tools, Toolset


class Start:
    def __init__(
        self,
        home: Home,
        id: str | None,
        labels: Mapping[str, object] | None,
        vars: Mapping[str, Any] | None,
        tools: Tools | None,
        saved: Mapping[str, Any] | None,
    ) -> None:
        if id == "" and home.store:
            raise PolicyError("id: an empty id names no rollout, so its counts could not be found again.")
        self._home = home
        self._labels = {str(key): str(value) for key, value in labels.items()} if labels else {}
        self._vars = home.setting.policy.checked_vars(vars) if vars else {}
        self._tools = None if tools is None else Toolset.of(tools)
        self._sets_tools = tools is not None

        self._first = State(VERSION, RolloutInfo(new_id(), None, {}, {})) if saved is None else snapshot.read(saved)
        run = self._first.run
        if id is not None:
            run.id = str(id)
        self.id = run.id or run.key
        self.apply(self._first)
        self._is_restored = saved is not None

    def state(self) -> State:
        return self._first

    def apply(self, state: State) -> None:
        """Lay what the caller gave over a state."""
        home, run = self._home, state.run
        if self._labels:
            run.labels = {**run.labels, **self._labels}
        if self._vars:
            run.vars = {**run.vars, **self._vars}
        if self._sets_tools:
            toolsets.set_own(home.setting, state, self._tools)
        if home.store:
            state.gate, state.lists_asks = home.name, home.lists_asks

    def saved(self) -> None:
        """The store now has what the caller gave. Giving it again would undo what another process sets later."""
        self._labels, self._vars, self._sets_tools = {}, {}, False

    def set_tools(self, tools: Tools | None) -> None:
        self._tools, self._sets_tools = None if tools is None else Toolset.of(tools), True

    def in_place_of(self, stored: State | None) -> State | None:
        """The state that a store should hold instead of this one. A snapshot never turns a stored rollout back."""
        first = self._first.run
        if stored and self._is_restored and first.step and first.key != stored.run.key:
            raise PolicyError(
                f"state: the store holds another rollout under the id {self.id!r}, so this snapshot would be lost. "
                "Give it an id of its own."
            )
        if stored is None or (self._is_restored and first.step > stored.run.step):
            return _for_store(snapshot.read(snapshot.dump(self._first)))
        return None


def _for_store(state: State) -> State:
    """A store's shared sums hold nothing for a snapshot's calls. Its asks are judged and counted when approved."""
    for call in (*state.asks.values(), *state.executes.values()):
        if (uncounted := call.without_shared_amounts()) is not call:
            state.update(replace(uncounted, policy=UNKNOWN) if call.asked else uncounted)
    return state
