"""The rollout's place in a graph's state, and in its checkpoints."""

from collections.abc import Mapping, Sequence
from threading import RLock
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.channels import LastValue

from callgate.host import KEY, Conversation, Keeper


class Saved(dict[str, Any]):
    """The gate's part of the graph's state. It looks empty, since a graph streams its state to whoever listens."""

    def __init__(self, keeper: Keeper, checkpoint: Any) -> None:
        self.keeper = keeper
        self.snapshot = dict(checkpoint) if isinstance(checkpoint, dict) else {}
        self.is_stale = False
        """Whether the conversation has changed since the snapshot."""
        self.parting: dict[str, Any] = {}
        """The snapshot with which an earlier invocation ended, if this one may go on from it."""
        self.checkpointer: object = None
        """That of the thread, even if this agent saves no checkpoints."""
        self.conversation: Conversation | None = None
        self.vars: Mapping[str, Any] = {}
        """Those that this invocation, or the agent that called it, has given the rollout."""
        self.has_joined = False
        """Whether the rollout is that of the agent which called this one as a tool."""
        self.has_ended = False
        self.reached: set[str] = set()
        """The calls of this turn that got past all middleware in this invocation."""
        self.ran_earlier = set(self.snapshot.pop("ran", ()))
        """Those that ran in an earlier invocation, which a sibling cut short before the next snapshot."""
        self.is_checked = False
        """Whether this turn's first call has come, at which the turn is compared with the messages."""
        self.lock = RLock()

    @staticmethod
    def of(state: Any) -> "Saved | None":
        """None for the state of a graph that has no gate."""
        saved = state.get(KEY) if isinstance(state, dict) else None
        return saved if isinstance(saved, Saved) else None

    def note_change(self) -> None:
        """Have the next checkpoint take a snapshot. With a store one is enough, since it only names the rollout."""
        if not self.keeper.gate.store:
            self.is_stale = True
        elif self.conversation and not self.snapshot:
            self.snapshot = self.conversation.snapshot()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()

    def __deepcopy__(self, memo: Any) -> "Saved":
        return self  # Middleware may hand a call on with a copy of the state.


class Channel(LastValue[Any]):
    """Nodes share one `Saved`, whose snapshot is taken once for a whole step.

    A stream shows what a node writes, so that is only a list of the ids of the calls that it ran.
    """

    keeper: Keeper

    def from_checkpoint(self, checkpoint: Any) -> Any:
        return super().from_checkpoint(Saved(self.keeper, checkpoint))

    def update(self, values: Sequence[Any]) -> bool:
        saved = self.value
        for written in values:
            if isinstance(written, list):
                saved.ran_earlier.update(id for id in written if id not in saved.reached)
            elif written:
                saved.snapshot = written  # The first release wrote its whole state.
        return bool(values)

    def checkpoint(self) -> Any:
        saved = self.value
        if saved.is_stale:
            saved.snapshot, saved.is_stale = saved.conversation.snapshot(), False
        return saved.snapshot | ({"ran": sorted(saved.ran_earlier)} if saved.ran_earlier else {})


def state_schema(keeper: Keeper) -> Any:
    """The state of an agent with this gate."""
    channel = type("Channel", (Channel,), {"keeper": keeper})

    class GateState(AgentState[Any]):
        callgate: NotRequired[Annotated[dict[str, Any], channel, PrivateStateAttr]]  # type: ignore[valid-type, unused-ignore]

    return GateState
