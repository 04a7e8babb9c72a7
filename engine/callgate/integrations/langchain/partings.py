"""How a thread's rollout gets from one invocation of a graph to the next, where the graph's checkpoints lose it.

A step that pauses or fails saves nothing, and a subgraph's state is new at each invocation. So such an invocation
leaves a parting snapshot with the thread's checkpointer. The outermost graph's is a pending write on its last
checkpoint, which belongs to no task. A subgraph's is a checkpoint in a namespace of its own, beside those that
LangGraph makes for the subgraph. No middleware sees an invocation end, so the classes of LangGraph's loop are replaced.
"""

from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.pregel import main
from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

from callgate.host import KEY
from callgate.ids import text_digest
from callgate.integrations.langchain.state import Channel, Saved
from callgate.integrations.langchain.threads import calling, forget

_WRITE = f"{KEY}-parting"


def install() -> None:
    """Have every graph run in the loops below."""
    vars(main).update(SyncPregelLoop=_SyncLoop, AsyncPregelLoop=_AsyncLoop)


class _Parting:
    """The parting snapshots of one invocation of a gated agent. The loops do the reading and writing."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.saved: Saved = loop.channels[KEY].value
        gate, config = self.saved.keeper.gate, loop.checkpoint_config["configurable"]
        self.saver: Any = loop.checkpointer or (config.get(CONFIG_KEY_CHECKPOINTER) if loop.is_nested else None)
        self.saved.checkpointer = self.saver
        self.is_needed = bool(self.saver and "thread_id" in config and not gate.store)
        self.to_read: Any = None
        """The config of a checkpoint that may hold the snapshot from which to go on."""
        if self.is_needed and loop.is_nested:
            # Policies that are given as mappings have one default name.
            name = text_digest(gate.policy.version.digest if gate.name == "default" else gate.name)
            namespace = f"{KEY}-{'tool' if calling.get() else 'node'}-{name}"
            self._place = {"configurable": {"thread_id": config["thread_id"], "checkpoint_ns": namespace}}
            self.to_read = self._place
        elif self.is_needed:
            self._take_write(loop.checkpoint_pending_writes, loop.checkpoint_metadata, loop.prev_checkpoint_config)

    def take(self, found: Any) -> None:
        """Take what the checkpointer has under `to_read`."""
        self.to_read = None
        if found and self.loop.is_nested:
            self.saved.parting = found.checkpoint["channel_values"][KEY]
        elif found:
            self._take_write(found.pending_writes or (), found.metadata, found.parent_config)

    def _take_write(self, writes: Iterable[Any], metadata: Any, parent: Any) -> None:
        if left := [snapshot for _, channel, snapshot in writes if channel == _WRITE]:
            self.saved.parting = max(left, key=lambda snapshot: snapshot["run"].get("step", 0))
        elif metadata.get("source") in ("update", "fork"):
            self.to_read = parent  # `update_state` copies a checkpoint without its writes.

    def leave(self) -> tuple[str, tuple[Any, ...]] | None:
        """Close a turn that cannot be resumed. Gives the checkpointer's method to call, if any, and its arguments."""
        loop, saved = self.loop, self.saved
        saved.has_ended = True
        if saved.conversation and (loop.status == "done" or not loop.checkpointer):
            saved.conversation.catch_up(saved.ran_earlier)
            saved.conversation.close()
        if not self.is_needed or saved.has_joined or (loop.is_nested and not saved.conversation):
            return None
        snapshot = saved.conversation.snapshot() if saved.conversation else saved.parting
        if loop.is_nested:
            checkpoint = empty_checkpoint()
            checkpoint["channel_values"], checkpoint["channel_versions"] = {KEY: snapshot}, {KEY: checkpoint["id"]}
            metadata = {"source": "update", "step": -1, "parents": {}}
            return "put", (self._place, checkpoint, metadata, checkpoint["channel_versions"])
        if not snapshot or snapshot == saved.snapshot:
            return None
        last = {"checkpoint_ns": "", **loop.checkpoint_config["configurable"], "checkpoint_id": loop.checkpoint["id"]}
        return "put_writes", ({"configurable": last}, [(_WRITE, snapshot)], str(uuid4()))


def _parting_of(loop: Any) -> _Parting | None:
    return _Parting(loop) if isinstance(loop.channels.get(KEY), Channel) else None


def _end_thread(loop: Any) -> None:
    if loop.checkpointer and not loop.is_nested:
        forget(loop.checkpointer, loop.checkpoint_config["configurable"].get("thread_id"))


class _SyncLoop(SyncPregelLoop):  # type: ignore[misc, unused-ignore]
    def _first(self, **given: Any) -> Any:
        self._parting = _parting_of(self)  # Only until this step does the loop hold the checkpoint as it was loaded.
        return super()._first(**given)

    def __enter__(self) -> Any:
        super().__enter__()
        while self._parting and self._parting.to_read:
            self._parting.take(self._parting.saver.get_tuple(self._parting.to_read))
        return self

    def __exit__(self, *error: Any) -> Any:
        try:
            return super().__exit__(*error)
        finally:
            _end_thread(self)
            if self._parting and (left := self._parting.leave()):
                method, arguments = left
                getattr(self._parting.saver, method)(*arguments)


class _AsyncLoop(AsyncPregelLoop):  # type: ignore[misc, unused-ignore]
    def _first(self, **given: Any) -> Any:
        self._parting = _parting_of(self)
        return super()._first(**given)

    async def __aenter__(self) -> Any:
        await super().__aenter__()
        while self._parting and self._parting.to_read:
            self._parting.take(await self._parting.saver.aget_tuple(self._parting.to_read))
        return self

    async def __aexit__(self, *error: Any) -> Any:
        try:
            return await super().__aexit__(*error)
        finally:
            _end_thread(self)
            if self._parting and (left := await self._parting.saved.keeper.last_step(self._parting.leave)):
                method, arguments = left
                await getattr(self._parting.saver, f"a{method}")(*arguments)
