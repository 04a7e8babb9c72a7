"""The decisions and verdicts that a caller holds, kept up to date as the state changes."""

from weakref import WeakValueDictionary

from callgate.model import Call, Decision
from callgate.policy.judgment import Effect
from callgate.rollout.bounded import keep_latest
from callgate.rollout.calls import copy_of, decision_of
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.state import MAX_OPEN, OpenCall, State
from callgate.rollout.step import Answered, Decided, Finished, Step
from callgate.rollout.verdict import Verdict


class Held:
    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """The latest of each conversation."""
        self._run_here: dict[str, None] = {}
        self._asks: WeakValueDictionary[str, Decision] | None = None

    def add_verdict(self, verdict: Verdict) -> None:
        keep_latest(self.verdicts, verdict.turn.conversation, verdict, MAX_OPEN)

    def follow(self, step: Step) -> None:
        """Take in a step's events. A new ask is held at once, since a sink may answer it before the caller has it."""
        for event in step.events:
            if type(event) is Answered:
                self.update(event.after)
            elif type(event) is Finished:
                self.note_run(event.call)
            elif step.state.asks and type(event) is Decided:
                for decision in event.decisions:
                    if ask := step.state.asks.get(decision.id):
                        self._hold(ask, decision)

    def note_run(self, call: OpenCall) -> None:
        """This caller has claimed the call, or given its result."""
        if call.source.position is not None:
            keep_latest(self._run_here, call.id, None, MAX_OPEN)

    def get(self, call: OpenCall) -> Decision | None:
        in_turn = self._at_place_of(call)
        if in_turn and in_turn.id == call.id:
            return in_turn
        return self._asks.get(call.id) if self._asks else None

    def _at_place_of(self, call: OpenCall) -> Decision | None:
        """The decision that stands at this call's position in its conversation's verdict."""
        verdict, position = self.verdicts.get(call.source.conversation), call.source.position
        if verdict is None or position is None or position >= len(verdict.decisions):
            return None
        return verdict.decisions[position]

    def decision(self, call: OpenCall, fresh: Decision | None = None) -> Decision:
        """The decision that the caller holds for this call. If there is none, the caller gets `fresh` or a new one."""
        held = self.get(call)
        if held is None:
            held = fresh or decision_of(call)
        elif fresh and not call.refused and self.edited_call(call):
            held.call = fresh.call
        self.update(call)
        self._hold(call, held)
        return held

    def update(self, call: OpenCall) -> None:
        if (held := self.get(call)) is None:
            return
        if held.action == "ask" and call.call and call.effect.action == "execute" and self.edited_call(call):
            # The approval came from elsewhere, and is for the arguments that were shown there.
            held.call = copy_of(call.call, call.call_id)
        for name in Effect.__struct_fields__:
            setattr(held, name, getattr(call.effect, name))

    def edited_call(self, call: OpenCall) -> Call | None:
        """The caller's own copy of this call, if its name or arguments have been changed in place."""
        held = self.get(call)
        try:
            return held.call if held and fingerprint(held.call) != call.fingerprint else None
        except (TypeError, ValueError, RecursionError):
            return held.call if held else None  # They are no longer JSON.

    def _hold(self, call: OpenCall, decision: Decision) -> None:
        if call.asked:
            self._asks = WeakValueDictionary() if self._asks is None else self._asks
            self._asks[call.id] = decision
        earlier = self._at_place_of(call)
        if earlier is None or earlier.id not in call.source.former_ids:
            return
        # The reply must still tell of a first run, if a second one does not happen.
        if decision.action == "execute" or earlier.action != "execute":
            decisions = self.verdicts[call.source.conversation].decisions
            decisions[decisions.index(earlier)] = decision

    def refresh(self, state: State) -> None:
        """Take in whatever another process has done."""
        ids = list(self._asks or ())
        for conversation, verdict in self.verdicts.items():
            turn = state.turns.get(conversation)
            is_open = turn and turn.id == verdict.turn.id
            ids += turn.decisions if turn and is_open else [decision.id for decision in verdict.decisions]
        for id in ids:
            if call := state.get(id):
                self.decision(call)
        for verdict in self.verdicts.values():
            self.mark_run_elsewhere(verdict, state)

    def mark_run_elsewhere(self, verdict: Verdict, state: State) -> None:
        """An execute that is no longer open has run, or has been passed over by a later turn."""
        others = [decision.id for decision in verdict.decisions if decision.id not in self._run_here]
        verdict.run_elsewhere = frozenset(
            id for id in others if (call := state.get(id)) is None or call.stage != "decided"
        )
