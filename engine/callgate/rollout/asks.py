"""The asks that wait in a store, as a person outside the rollout sees and answers them. This needs no policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from msgspec.structs import replace

from callgate.model import Decision
from callgate.rollout.calls import context_of, decision_of
from callgate.rollout.state import Answer, OpenCall, State
from callgate.rollout.stored import Row, StoredState, decode, read_head
from callgate.store import Store


@dataclass(slots=True, kw_only=True)
class Ask(Decision):
    """A decision that waits for an answer, and where it waits.

    Its arguments are not masked. A secret that its message quotes from the vars or the memory is.
    """

    gate: str
    """The gate's name."""
    rollout_id: str
    """For `gate.rollout`."""
    rollout_key: str
    """The `rollout` of its records in the decision log."""
    time: float
    """When it was asked, in seconds since the epoch."""
    labels: Mapping[str, str]
    """Its rollout's labels."""
    context: Mapping[str, Any] = field(repr=False)
    """What it was judged with. Secrets that no rule reads are masked."""
    redact: frozenset[str] = field(repr=False)
    """The names that its policy masks."""


def waiting(store: Store) -> list[Ask]:
    """Every gate's asks that wait, oldest first."""
    return sorted((ask for _, ask in _waiting(store)), key=lambda ask: ask.time)


def answer(store: Store, ask_id: str, *, approve: bool, by: str | None = None, reason: str | None = None) -> Ask:
    """Record an answer. The rollout's owner acts on it, and first judges the call again if the policy has changed.

    Raises:
        ValueError: No such ask waits, perhaps because somebody answered first.
    """
    for space, ask in _waiting(store, ask_id):
        with StoredState(store, space).open(lambda stored: None) as state:
            call = state.asks.get(ask_id)
            if call and call.asked and call.asked.answer is None:
                state.update(replace(call, asked=replace(call.asked, answer=Answer(approve, by, reason))))
                return ask
    raise ValueError(f"No ask {ask_id!r} is waiting. It may have been answered, or its agent may have gone on.")


def _waiting(store: Store, only: str | None = None) -> list[tuple[str, Ask]]:
    found = []
    heads: dict[str, State | None] = {}
    for space, data in store.listed():
        call = decode(data, Row[OpenCall]).value
        if only in (None, call.id):
            if space not in heads:
                heads[space] = read_head(store, space)
            if (state := heads[space]) and state.lists_asks:
                found.append((space, _ask(state, call)))
    return found


def _ask(state: State, call: OpenCall) -> Ask:
    assert call.asked
    decision = decision_of(call)
    decision.message = call.asked.masked_message or decision.message
    return Ask(
        **{one.name: getattr(decision, one.name) for one in fields(Decision)},
        gate=state.gate,
        rollout_id=state.run.id or state.run.key,
        rollout_key=state.run.key,
        time=call.asked.time,
        labels=state.run.labels,
        context=context_of(call, to_show=True),
        redact=frozenset(call.asked.redact),
    )
