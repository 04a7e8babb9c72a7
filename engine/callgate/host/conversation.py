"""One agent's turns in a rollout, under the framework's call ids. All that must last is in the rollout itself."""

from collections.abc import Iterable, Mapping
from copy import copy
from threading import RLock
from typing import Any

from callgate.formats import result_failed, result_text
from callgate.gate import Gate
from callgate.host import spent
from callgate.host.evidence import Evidence, Turn, read_turn
from callgate.host.tap import Tap
from callgate.model import Decision, Response
from callgate.rollout import Rollout, contexts
from callgate.tools import Toolset

NO_APPROVER = "It needs a person's approval, and this run has no way to ask for one."
_APPROVAL_USED = "The approval was for an earlier run of this call."
_NOT_RUN = "The framework did not run it."


class Conversation:
    """A turn is decided, each call is claimed and its result recorded, and then the turn is closed.

    Any method may wait for the gate's store, so async code calls it through `Keeper.step`.
    """

    def __init__(self, rollout: Rollout, name: str | None, gate: Gate) -> None:
        self.rollout, self.name, self._gate = rollout, name, gate
        self.decisions = rollout.decisions(name)
        """Those of the latest turn, by the framework's call id."""
        self.stop_reason = rollout.stop_reason
        """As of this conversation's latest step."""
        self.tools: Toolset | None = None
        self.context: Mapping[str, Any] | None = None
        """An agent's own context, which is laid over that of a rollout that it has joined."""
        self.lock = RLock()
        """Sub-agents share the rollout but not its tools, which must stay as they were set for a whole step."""
        self._ending: dict[str, str | None] = {}
        self.catch_up()

    def beside(self, name: str, context: Mapping[str, Any] | None = None) -> "Conversation":
        """Another conversation in the same rollout, for a sub-agent."""
        other = copy(self)
        other.name, other.decisions, other.tools = name, self.rollout.decisions(name), None
        other.context = context
        other.catch_up()
        return other

    def latest_context(self) -> dict[str, Any]:
        """What the policy reads of the `context` with which the latest turn was decided, in whichever process."""
        turn = self.snapshot().get("turns", {}).get(self.name or "", {})
        return contexts.revive(turn.get("context"))

    def decide(self, turn: Turn, tap: Tap) -> dict[str, Decision]:
        """Close the last turn and decide this one. Gives a decision for each of the framework's calls, in order.

        Each stands under the call's id, or under a new one where the response repeats an id.
        """
        return self.decide_evidence(read_turn(turn, tap, self._gate.policy.stop_reasons))

    def decide_evidence(self, evidence: Evidence) -> dict[str, Decision]:
        """`decide`, for a turn that has been joined with its response."""
        self.decide_response(evidence.response, evidence.tools)
        return {call.id: self.decisions[call.id] for call in evidence.held}

    def decide_response(self, response: Response, tools: Toolset) -> None:
        """`decide`, for a turn whose facts are already read."""
        self.close()
        self.tools = tools
        with self.lock:
            self.rollout.tools = self.tools
            verdict = self.rollout.decide(response, context=self.context, conversation=self.name)
        self.stop_reason, self._ending = verdict.stop_reason, {"stop": response.stop, "raw_stop": response.raw_stop}
        self.decisions = {call.id: one for call, one in zip(response.calls, verdict.decisions, strict=True)}

    def claim(
        self, id: str, name: str, args: Any, approved: bool | None = None, tool: Mapping[str, Any] | None = None
    ) -> Decision:
        """The decision on a call that is about to run with these arguments. Only an execute may run.

        An ask is approved or denied as `approved` says, or with None left open. `tool` is the tool's definition, for
        a call that has to be judged after a pause, or that the model did not make.
        """
        with self.lock:
            if tool and not self.knows(name):
                self.tools = self.tools.extended([tool]) if self.tools else Toolset.of([tool])
                self.rollout.tools = self.tools
            # An approval is for a call that is still open, or for a person's edit of it. It covers no second run.
            approval_of = self.decisions[id].id if approved and self._is_unclaimed(id) else None
            decision = self._claim(id, name, args)
            if decision.action == "ask" and approved is not None:
                self.answer(id, approval_of is not None, reason=_APPROVAL_USED if approved else NO_APPROVER)
                decision = self._claim(id, name, args)
            if decision.action == "execute" and not self._gate.store:
                are_first = [spent.add(self.rollout.id, one) for one in {decision.id, approval_of or decision.id}]
                if not all(are_first):  # Another resume of the same saved state got here first.
                    return self.claim(id, name, args, approved)
            return decision

    def _claim(self, id: str, name: str, args: Any) -> Decision:
        planned = self.decisions.get(id)
        decision = self.decisions[id] = self.rollout.claim(
            planned.id if planned else id, name, args, context=self.context, conversation=self.name
        )
        if decision.action == "stop":
            self.stop_reason = self.rollout.stop_reason
        return decision

    def _is_unclaimed(self, id: str) -> bool:
        planned = self.decisions.get(id)
        return planned is not None and any(one.id == planned.id for one in self.rollout.unclaimed(self.name))

    def knows(self, tool_name: str) -> bool:
        """Whether it has this tool's definition."""
        return bool(self.tools and self.tools.get(tool_name))

    def catch_up(self, ran: Iterable[str] = ()) -> None:
        """Count the calls that have run since the rollout was saved: those in `ran`, and any that this process ran."""
        if self._gate.store or not self.decisions:
            return
        known = {self.decisions[id].id for id in ran if id in self.decisions}
        for decision in self.rollout.unclaimed(self.name):
            if decision.id in known or spent.has(self.rollout.id, decision.id):
                self.rollout.spend(decision.id)

    def release(self, id: str) -> None:
        """A claimed call has paused before its end, and will be claimed again."""
        self.rollout.release(self.decisions[id].id)
        spent.remove(self.rollout.id, self.decisions[id].id)

    def answer(self, id: str, approved: bool, by: str | None = None, reason: str | None = None) -> None:
        """Answer an ask. Nothing happens to another call, or to an ask that was answered from outside meanwhile."""
        with self.lock:
            asked = self.rollout.decision(self.decisions[id].id) if self.action(id) == "ask" else None
            if asked and asked.action == "ask":
                self.rollout.tools = self.tools  # Under a policy that has changed, the call is judged again.
                asked = self.rollout.approve(asked.id, by) if approved else self.rollout.deny(asked.id, by, reason)
            if asked:
                self.decisions[id] = asked

    def action(self, id: str) -> str | None:
        """What was decided for a call, if anything."""
        return decision.action if (decision := self.decisions.get(id)) else None

    def refusal(self, id: str) -> str | None:
        """What the model is told of a call that was refused, and None for any other."""
        return self.decisions[id].message or "" if self.action(id) in ("reject", "stop") else None

    def record(self, id: str, result: object, failed: bool = False) -> None:
        """Take the result of a call that ran."""
        if self.action(id) == "execute":
            self.rollout.record(self.decisions[id].id, Exception(result_text(result)) if failed else result)

    def withdraw(self, id: str) -> None:
        """The framework has denied a call. Nothing happens if it was claimed or refused."""
        if self.action(id) == "execute" and self._is_unclaimed(id):
            self.decisions[id] = self.rollout.withdraw(self.decisions[id].id, reason=_NOT_RUN) or self.decisions[id]

    def close(self, results: Mapping[str, object] | None = None) -> None:
        """End the turn. A call that nobody claimed stops counting, since the framework denied or dropped it.

        Unless `results`, by call id, has a success for it: then it ran where no claim stands, as an external tool does.
        """
        self.catch_up()
        unclaimed = {decision.id for decision in self.rollout.unclaimed(self.name)}
        for id, decision in self.decisions.items():
            if decision.id not in unclaimed and decision.action != "ask":
                if results and id in results:
                    self.record(id, results[id])  # It was handed out, or else this changes nothing.
            elif results and id in results and decision.action == "execute" and not result_failed(results[id]):
                self.record(id, results[id])
            else:
                self.rollout.withdraw(decision.id, reason=_NOT_RUN)

    def report(self) -> dict[str, Any]:
        """For the framework's metadata: how the latest response ended, why the rollout did, and its totals."""
        return {**self._ending, "stop_reason": self.rollout.stop_reason, "summary": self.rollout.summary().as_json()}

    def snapshot(self) -> dict[str, Any]:
        """The rollout's snapshot, less what is large and never read here: the tools, and a paused turn's response."""
        snapshot: dict[str, Any] = self.rollout.snapshot() | {"toolsets": {}}
        for turn in snapshot.get("turns", {}).values():
            turn.pop("response", None)
        return snapshot
