"""How a thread's rollout gets from one invocation of a graph to the next, where the graph's checkpoints lose it.

A subgraph's state is new at each invocation, and a step that pauses or fails saves nothing. So such an invocation
leaves a parting snapshot with the thread's checkpointer, in a namespace of its own. No middleware sees an invocation
end in that way, so the two classes of LangGraph's loop are replaced.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from threading import Lock
from typing import Any

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.pregel import main
from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

from callgate.gate import Gate
from callgate.host import KEY, Conversation
from callgate.ids import text_digest
from callgate.integrations.langchain.state import Channel, Saved
from callgate.rollout.bounded import keep_latest

MAX_THREADS = 1024


@dataclass(slots=True)
class Calling:
    """The call whose tool is running. A sub-agent with the same gate joins its rollout."""

    gate: Gate
    conversation: Conversation
    id: str
    value: Any = None
    """What the tool returned, before LangChain made text of it."""


@dataclass(slots=True)
class _Subgraph:
    """The latest conversation in a subgraph of a thread, which a parallel branch may still be running."""

    options: dict[str, Any]
    conversation: Conversation


calling: ContextVar[Calling | None] = ContextVar("callgate_calling", default=None)
_subgraphs: dict[tuple[Gate, str], _Subgraph] = {}
_lock = Lock()


def thread_of(runtime: Any) -> str | None:
    """Only a run on a thread can be resumed."""
    thread = runtime.execution_info.thread_id if runtime and runtime.execution_info else None
    return None if thread is None else str(thread)


def conversation_of(saved: Saved, runtime: Any) -> Conversation:
    """That of this invocation, which is started by whichever hook needs it first."""
    with saved.lock:
        saved.conversation = saved.conversation or _start(saved, runtime)
        return saved.conversation


def _start(saved: Saved, runtime: Any) -> Conversation:
    keeper, gate, thread, caller = saved.keeper, saved.keeper.gate, thread_of(runtime), calling.get()
    # The name of this invocation of a subgraph, which is empty for the outermost graph.
    graph = str(runtime.execution_info.checkpoint_ns.rpartition("|")[0]) if runtime.execution_info else ""
    snapshot = saved.parting if _is_later(saved.parting, saved.snapshot) else saved.snapshot
    if gate.store or not graph:
        return keeper.start(runtime, thread, snapshot, graph)
    options = keeper.options_for(runtime)
    # A sub-agent whose parent has lost its turn is known only to its own checkpoint.
    if caller and caller.gate is gate and (not saved.snapshot or caller.conversation.rollout.decisions(graph)):
        saved.has_joined = True
        return caller.conversation.beside(graph, options.get("context"))
    if not thread:
        return keeper.start(runtime, thread, snapshot, graph)
    with _lock:
        latest = _subgraphs.get((gate, thread))
        is_current = latest and _is_later(running := latest.conversation.snapshot(), snapshot)
        if latest and is_current and latest.options == options:
            conversation = latest.conversation.beside(graph)
        else:
            conversation = keeper.start(runtime, thread, running if is_current else snapshot, graph)
        keep_latest(_subgraphs, (gate, thread), _Subgraph(options, conversation), MAX_THREADS)
    return conversation


def _is_later(snapshot: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a snapshot has all that another has, because it is of the same rollout or the other is empty."""
    if "run" not in snapshot or "run" not in other:
        return not other
    run, other_run = snapshot["run"], other["run"]
    return bool(run["key"] == other_run["key"] and run.get("step", 0) >= other_run.get("step", 0))


def _place(loop: Any) -> Any:
    """Where this invocation's parting snapshot is kept, or None if it needs none."""
    channel = loop.specs.get(KEY)
    if not isinstance(channel, Channel) or channel.keeper.gate.store or not loop.checkpointer:
        return None
    gate = channel.keeper.gate
    role = "outermost" if not loop.is_nested else "tool" if calling.get() else "node"
    # Policies that are given as mappings have one default name.
    name = gate.policy.version.digest if gate.name == "default" else gate.name
    thread = loop.checkpoint_config["configurable"]["thread_id"]
    return {"configurable": {"thread_id": thread, "checkpoint_ns": f"{KEY}-{role}-{text_digest(name)}"}}


def _arrive(loop: Any, found: Any) -> None:
    saved, left = loop.channels[KEY].value, found.checkpoint["channel_values"][KEY]
    # The outermost graph may have gone on since, or back to an earlier checkpoint.
    if loop.is_nested or left["after"] == saved.snapshot.get("run"):
        saved.parting = left["snapshot"]


def _leave(loop: Any, saved: Saved, place: Any) -> Any:
    """Close a turn that cannot be resumed. Gives the arguments of the checkpointer's `put`, if there is need of it."""
    if saved.conversation is None:
        return None
    if loop.status == "done" or not loop.checkpointer:
        saved.conversation.catch_up(saved.ran_earlier)
        saved.conversation.close()
    if not place or saved.has_joined:
        return None
    snapshot, checkpoint = saved.conversation.snapshot(), empty_checkpoint()
    if not loop.is_nested and snapshot == saved.snapshot:
        return None
    checkpoint["channel_values"] = {KEY: {"after": saved.snapshot.get("run"), "snapshot": snapshot}}
    checkpoint["channel_versions"] = {KEY: checkpoint["id"]}
    return place, checkpoint, {"source": "update", "step": -1, "parents": {}}, checkpoint["channel_versions"]


class _SyncLoop(SyncPregelLoop):  # type: ignore[misc, unused-ignore]
    checkpointer: Any
    channels: Any

    def __enter__(self) -> Any:
        self._place = _place(self)
        found = self._place and self.checkpointer.get_tuple(self._place)
        super().__enter__()
        if found:
            _arrive(self, found)
        return self

    def __exit__(self, *error: Any) -> Any:
        try:
            return super().__exit__(*error)
        finally:
            channel = self.channels.get(KEY)
            if isinstance(channel, Channel) and (parting := _leave(self, channel.value, self._place)):
                self.checkpointer.put(*parting)


class _AsyncLoop(AsyncPregelLoop):  # type: ignore[misc, unused-ignore]
    checkpointer: Any
    channels: Any

    async def __aenter__(self) -> Any:
        self._place = _place(self)
        found = self._place and await self.checkpointer.aget_tuple(self._place)
        await super().__aenter__()
        if found:
            _arrive(self, found)
        return self

    async def __aexit__(self, *error: Any) -> Any:
        try:
            return await super().__aexit__(*error)
        finally:
            channel = self.channels.get(KEY)
            if isinstance(channel, Channel) and (
                parting := await channel.keeper.last_step(_leave, self, channel.value, self._place)
            ):
                await self.checkpointer.aput(*parting)


vars(main).update(SyncPregelLoop=_SyncLoop, AsyncPregelLoop=_AsyncLoop)
