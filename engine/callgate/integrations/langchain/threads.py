"""Which rollout an invocation of an agent belongs to: its own, its caller's, or that of its thread's other agents."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from callgate.host import TWO_VARS, Conversation
from callgate.integrations.langchain.state import Saved
from callgate.rollout.bounded import keep_latest

MAX_THREADS = 1024
MAX_GATES = 32
"""For each thread."""


@dataclass(slots=True)
class Calling:
    """The call whose tool is running. A sub-agent with the same gate joins its rollout."""

    saved: Saved
    conversation: Conversation
    id: str
    value: Any = None
    """What the tool returned, before LangChain made text of it."""


@dataclass(slots=True)
class _Subgraph:
    """The latest rollout in the subgraphs of a thread, which parallel branches may still be running."""

    options: dict[str, Any]
    conversation: Conversation | None = None
    """None with a store, where each agent finds the rollout for itself."""
    users: list[Saved] = field(default_factory=list)
    """The invocations that have it."""

    def suits(self, options: dict[str, Any]) -> bool:
        """Whether an agent with these options can join. Raises ValueError if it must, and has other vars.

        A rollout has one set of labels. Its limits matter more, so while it is in use it keeps those it has.
        """
        self.users = [saved for saved in self.users if not saved.has_ended]
        differing = {
            name for name in ("id", "vars", "labels") if (options.get(name) or None) != (self.options.get(name) or None)
        }
        if not self.users or "id" in differing:
            return not differing
        if "vars" in differing:
            raise ValueError(TWO_VARS)
        return True


calling: ContextVar[Calling | None] = ContextVar("callgate_calling", default=None)
_subgraphs: dict[tuple[int, str], dict[object, _Subgraph]] = {}
"""By the checkpointer's identity and the thread, and then by `Keeper.gate_key`."""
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
    options = keeper.options_for(runtime)
    saved.vars, context = options.get("vars") or {}, options.get("context") or {}
    if graph and caller and _belongs_to(caller, saved, graph, options.get("id")):
        if saved.vars and saved.vars != caller.saved.vars:
            raise ValueError(TWO_VARS)
        saved.has_joined, saved.vars = True, caller.saved.vars
        return caller.conversation.beside(graph, {**(caller.conversation.context or {}), **context})
    if not graph or not thread:
        return keeper.start(runtime, thread, snapshot, graph, options)
    with _lock:
        by_gate = _subgraphs.get(place := (id(saved.checkpointer), thread), {})
        keep_latest(_subgraphs, place, by_gate, MAX_THREADS)
        latest = by_gate.get(keeper.gate_key)
        if latest and latest.conversation:
            running = latest.conversation.snapshot()
            latest, snapshot = (latest, running) if _is_later(running, snapshot) else (None, snapshot)
        if not (latest and latest.suits(options)):
            latest = _Subgraph(options)
        latest.users.append(saved)
        keep_latest(by_gate, keeper.gate_key, latest, MAX_GATES)
        if latest.conversation:
            return latest.conversation.beside(graph, context)
        if not gate.store:
            conversation = keeper.start(runtime, thread, _without_vars(snapshot), graph, options | {"context": None})
            conversation.context = context  # Not the rollout's, where the other agents would see it.
            latest.conversation = conversation
            return conversation
    return keeper.start(runtime, thread, snapshot, graph, options)


def _belongs_to(caller: Calling, saved: Saved, graph: str, id: str | None) -> bool:
    """Whether a sub-agent joins its caller's rollout. In a store, its `id` may name another."""
    gate, rollout = saved.keeper.gate, caller.conversation.rollout
    if caller.saved.keeper.gate is not gate or (gate.store and id and str(id) != rollout.id):
        return False
    # A sub-agent whose parent has lost its turn is known only to its own checkpoint.
    return bool(not saved.snapshot or rollout.decisions(graph))


def _without_vars(snapshot: dict[str, Any]) -> dict[str, Any]:
    """Or an agent would be judged with those that the agent before it was given."""
    return snapshot | {"run": snapshot["run"] | {"vars": {}}} if "run" in snapshot else snapshot


def _is_later(snapshot: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a snapshot has all that another has, because it is of the same rollout or the other is empty."""
    if "run" not in snapshot or "run" not in other:
        return not other
    run, other_run = snapshot["run"], other["run"]
    return bool(run["key"] == other_run["key"] and run.get("step", 0) >= other_run.get("step", 0))
