"""Reading a snapshot of version 1."""

from fractions import Fraction
from typing import Any

import msgspec
from msgspec import Struct

from callgate.formats import load_response
from callgate.ids import new_id
from callgate.model import Action, Call, Risk, RolloutInfo
from callgate.policy.judgment import Effect
from callgate.rollout.counts import ByName, Count, Counts
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.repeats import Repeats
from callgate.rollout.state import MAIN, UNKNOWN, VERSION, Asked, Charge, OpenCall, OpenTurn, Provenance, State
from callgate.rollout.sums import Addition, Entry, Exact, Sum
from callgate.tools import Toolset

_FINGERPRINT_LENGTH = 24
_ANSWERED = "This call did not run, because it was denied.", "This call did not run, because nobody approved it."


class _Decision(Struct):
    id: str
    call: dict[str, Any]
    action: Action
    risk: Risk
    rule: str | None
    tags: tuple[str, ...]
    message: str | None
    error: str | None
    shadow: tuple[str, ...]
    by: str | None


class _Ask(Struct):
    decision: str
    tags: tuple[str, ...]
    amounts: dict[str, int | float]


class _Verdict(Struct):
    response: Any
    decisions: list[str]
    stop_reason: str | None


class _Due(Struct, array_like=True):
    call_id: str
    name: str
    fingerprint: str | None


class _Snapshot(Struct):
    key: str
    id: str | None
    labels: dict[str, str]
    vars: dict[str, Any]
    tools: list[dict[str, Any]] | None
    turn: Count
    step: Count
    stop_reason: str | None
    executed: Count
    rejected: Count
    rejected_turns: Count
    calls: ByName
    succeeded: ByName
    tags: ByName
    sums: dict[str, Exact]
    last_results: list[tuple[str, str]]
    seen_results: list[str]
    streaks: ByName
    due: list[_Due]
    decisions: list[_Decision]
    pending: list[_Ask]
    recent: list[tuple[str, str]]
    """A lone call's fingerprint and id run together, and its decision."""
    verdict: _Verdict | None


def read(data: bytes) -> State:
    old = msgspec.json.decode(data, type=_Snapshot)
    state = State(
        VERSION, RolloutInfo(old.key, old.id, old.labels, old.vars, old.turn, old.step), stop_reason=old.stop_reason
    )
    state.counts = Counts(
        turn=old.turn,
        executed=old.executed,
        rejected=old.rejected,
        rejected_turns=old.rejected_turns,
        calls=old.calls,
        succeeded=old.succeeded,
        tags=old.tags,
        trial_succeeded=dict(old.succeeded),
        trial_tags=dict(old.tags),
    )
    state.repeats = Repeats(dict(old.last_results), dict.fromkeys(old.seen_results), old.streaks)
    state.sums = {name: Sum((Entry(amount),)) for name, amount in old.sums.items()}
    if old.tools is not None:
        tools = Toolset.of(old.tools)
        state.tools, state.toolsets = tools.digest, {tools.digest: tools.definitions}
    _add_calls(state, old)
    return state


def _add_calls(state: State, old: _Snapshot) -> None:
    decisions = {decision.id: decision for decision in old.decisions}
    calls = {id: msgspec.convert({"args": None, "raw": None, **one.call}, Call) for id, one in decisions.items()}
    sources = {id: Provenance(server_id=call.id, tools=state.tools) for id, call in calls.items()}
    fingerprints = {}
    if old.verdict:
        in_turn = zip(old.verdict.decisions, load_response(old.verdict.response).calls, strict=True)
        for position, (id, call) in enumerate(in_turn):
            calls[id], sources[id] = call, Provenance(MAIN, position, call.id, tools=state.tools)
        ids = tuple(old.verdict.decisions)
        state.turns[MAIN] = OpenTurn(new_id(), ids, stop_reason=old.verdict.stop_reason, response=old.verdict.response)
    for key, id in old.recent:
        fingerprints[id] = key[:_FINGERPRINT_LENGTH]
        sources[id] = Provenance(server_id=key[_FINGERPRINT_LENGTH:], tools=state.tools, circumstances=UNKNOWN)

    charges = {ask.decision: _charge(ask) for ask in old.pending}
    due = {call.call_id: call for call in old.due}
    for id in dict.fromkeys([*charges, *fingerprints, *sources]):
        one, call = decisions[id], calls[id]
        opened = OpenCall(
            id=id,
            call_id=call.id,
            name=call.name,
            namespace=None,
            syntax=call.syntax,
            fingerprint=fingerprints.get(id) or fingerprint(call),
            effect=Effect(one.action, one.risk, one.rule, one.tags, one.message, one.error, one.shadow, one.by),
            policy=UNKNOWN,
            source=sources[id],
        )
        if one.action == "ask":
            opened = msgspec.structs.replace(opened, charge=charges[id], call=call, asked=Asked(None))
            state.asked_ids[call.id] = None
        elif (one.message or "").startswith(_ANSWERED):
            opened = msgspec.structs.replace(opened, asked=Asked(None))
        elif one.action == "execute":
            awaited = due.get(call.id)
            if awaited and awaited.name == call.name:
                del due[call.id]
            elif opened.source.position is None:
                continue
            else:
                opened = msgspec.structs.replace(opened, stage="done")
        state.add(opened)

    for left in due.values():
        source = Provenance(server_id=left.call_id, tools=state.tools)
        effect = Effect("execute")
        state.add(
            OpenCall(new_id(), left.call_id, left.name, None, "object", left.fingerprint or "", effect, UNKNOWN, source)
        )


def _charge(ask: _Ask) -> Charge:
    exact = {
        name: amount if isinstance(amount, int) else str(Fraction(repr(amount))) for name, amount in ask.amounts.items()
    }
    return Charge(ask.tags, ask.tags, tuple(Addition(name, Entry(amount)) for name, amount in exact.items()))
