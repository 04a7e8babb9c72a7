"""Which rollout an invocation of an agent belongs to: its own, its caller's, or that of its thread's other agents."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from callgate.gate import Gate
from callgate.host import Conversation
from callgate.integrations.langchain.state import Saved
from callgate.rollout.bounded import keep_latest

MAX_THREADS = 1024
MAX_GATES = 32
"""For each thread."""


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
    """The latest rollout in the subgraphs of a thread, which parallel branches may still be running."""

    options: dict[str, Any]
    conversation: Conversation
    users: list[Saved] = field(default_factory=list)
    """The invocations that have it."""

    def suits(self, options: dict[str, Any]) -> bool:
        """A rollout has one set of labels. Its limits matter more, so while it is in use it keeps those it has."""
        self.users = [saved for saved in self.users if not saved.has_ended]
        names = ("id", "vars") if self.users else ("id", "vars", "labels")
        return all(options.get(name) == self.options.get(name) for name in names)


calling: ContextVar[Calling | None] = ContextVar("callgate_calling", default=None)
_subgraphs: dict[tuple[int, str], dict[Gate, _Subgraph]] = {}
"""By the checkpointer's identity and the thread."""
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


def forget(checkpointer: object, thread: str) -> None:
    """The outermost graph has ended. From now on the checkpointer alone knows the thread, which may be deleted."""
    with _lock:
        _subgraphs.pop((id(checkpointer), thread), None)


def _start(saved: Saved, runtime: Any) -> Conversation:
    keeper, gate, thread, caller = saved.keeper, saved.keeper.gate, thread_of(runtime), calling.get()
    # The name of this invocation of a subgraph, which is empty for the outermost graph.
    graph = str(runtime.execution_info.checkpoint_ns.rpartition("|")[0]) if runtime.execution_info else ""
    snapshot = saved.parting if _is_later(saved.parting, saved.snapshot) else saved.snapshot
    if gate.store or not graph:
        return keeper.start(runtime, thread, snapshot, graph)
    options = keeper.options_for(runtime)
    context = options.get("context") or {}
    # A sub-agent whose parent has lost its turn is known only to its own checkpoint.
    if caller and caller.gate is gate and (not saved.snapshot or caller.conversation.rollout.decisions(graph)):
        saved.has_joined = True
        return caller.conversation.beside(graph, {**(caller.conversation.context or {}), **context})
    if not thread:
        return keeper.start(runtime, thread, snapshot, graph)
    with _lock:
        by_gate = _subgraphs.get(place := (id(saved.checkpointer), thread), {})
        keep_latest(_subgraphs, place, by_gate, MAX_THREADS)
        latest = by_gate.get(gate)
        is_current = latest and _is_later(running := latest.conversation.snapshot(), snapshot)
        if latest and is_current and latest.suits(options):
            conversation = latest.conversation.beside(graph)
        else:
            conversation = keeper.start(runtime, thread, running if is_current else snapshot, graph, context=None)
            latest = _Subgraph(options, conversation)
        conversation.context = context  # Not the rollout's, where the other agents would see it.
        latest.users.append(saved)
        keep_latest(by_gate, gate, latest, MAX_GATES)
    return conversation


def _is_later(snapshot: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a snapshot has all that another has, because it is of the same rollout or the other is empty."""
    if "run" not in snapshot or "run" not in other:
        return not other
    run, other_run = snapshot["run"], other["run"]
    return bool(run["key"] == other_run["key"] and run.get("step", 0) >= other_run.get("step", 0))
