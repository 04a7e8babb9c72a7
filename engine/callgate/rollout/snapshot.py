"""A rollout's state as JSON, and back. This is a stored format: every version must stay readable."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from callgate.formats import load_response
from callgate.model import PolicyError
from callgate.rollout import version1
from callgate.rollout.encoding import encode
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.state import VERSION, State


def dump(state: State) -> dict[str, Any]:
    snapshot: dict[str, Any] = msgspec.json.decode(encode(state))
    return snapshot


def read(snapshot: object) -> State:
    """A state that shares nothing with the snapshot. Raises `PolicyError` for what `dump` did not write."""
    if not isinstance(snapshot, Mapping) or not isinstance(snapshot.get("version"), int):
        raise PolicyError("state: expected the mapping that `rollout.snapshot()` gave. Decode JSON text first.")
    if snapshot["version"] > VERSION:
        raise PolicyError(f"state: this snapshot has version {snapshot['version']}, from a newer callgate. Upgrade.")
    try:
        data = encode(dict(snapshot))
        state = msgspec.json.decode(data, type=State) if snapshot["version"] == VERSION else version1.read(data)
        _check(state)
        _mend(state)
    except msgspec.ValidationError as error:
        raise PolicyError(f"state: this snapshot is damaged: {error}.") from None
    except (LookupError, ValueError, TypeError, RecursionError) as error:
        problem = f"its parts do not agree ({type(error).__name__})"
        raise PolicyError(f"state: this snapshot is damaged: {problem}.") from None
    return state


def _mend(state: State) -> None:
    """Undo what a store of JSON may do: sort keys, and write 5.0 as 5."""
    for table in state.asks, state.executes, state.refusals:
        calls = sorted(table.values(), key=lambda call: (call.step, call.source.position or 0))
        table.clear()
        for call in calls:
            table[call.id] = replace(call, fingerprint=fingerprint(call.call)) if call.call else call


def _check(state: State) -> None:
    """Better now than after a call has run."""
    for turn in state.turns.values():
        if turn.response and len(load_response(turn.response).calls) != len(turn.decisions):
            raise ValueError("a turn does not fit its decisions")
    tables = {"ask": state.asks, "execute": state.executes, "reject": state.refusals, "stop": state.refusals}
    for table in tables.values():
        for id, call in table.items():
            if id != call.id or tables[call.effect.action] is not table:
                raise ValueError("a call is in the wrong table")
    if any(ask.call is None or ask.asked is None for ask in state.asks.values()):
        raise ValueError("an ask lacks its call")
