"""The decisions on one response, and the messages that answer it."""

from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any

from msgspec import Struct

from callgate.formats import write_reply
from callgate.model import Call, Decision, Response


class TurnKey(Struct, frozen=True):
    """Which turn a verdict is for."""

    conversation: str
    id: str
    new_ids: Mapping[str, str] | None


@dataclass
class Verdict:
    """What happens to each call of one response. A copy, or a pickled one, is no longer tied to its rollout."""

    response: Response
    """The facts that were judged."""
    decisions: list[Decision]
    """One for each call, in order. They change when an ask is answered."""
    stop_reason: str | None
    """The `stop_on` entry or the rule that ended the rollout."""
    turn: TurnKey = field(repr=False, compare=False)
    """Internal: which turn this is."""
    close: InitVar["Close | None"] = None
    """Internal: how `reply` reaches the rollout."""
    run_elsewhere: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    """The ids of the executes that another process has claimed or finished."""

    def __post_init__(self, close: "Close | None") -> None:
        self._close = close

    def __reduce__(self) -> tuple[Any, ...]:
        return Verdict, (self.response, self.decisions, self.stop_reason, self.turn, None, self.run_elsewhere)

    @property
    def stopped(self) -> bool:
        """Whether the rollout has ended."""
        return self.stop_reason is not None

    @property
    def to_execute(self) -> list[Call]:
        """The calls to run. One that another process is known to have run is left out."""
        return [one.call for one in self.decisions if one.action == "execute" and one.id not in self.run_elsewhere]

    @property
    def pending(self) -> list[Decision]:
        """The asks that wait for `rollout.approve` or `rollout.deny`."""
        return [decision for decision in self.decisions if decision.action == "ask"]

    def reply(self, results: Mapping[str, object] | None = None, *, only_results: bool = False) -> list[dict[str, Any]]:
        """Record the results, deny the asks that are still pending, and write the messages to send back.

        Args:
            results: By call id, what each executed call gave: text, a JSON value, an exception, the provider's
                content blocks or an MCP result. A call that another process ran needs its result too.
            only_results: Leave out the assistant's turn, because you or the provider keep it.

        Returns:
            The messages to append, in the response's own format: the assistant's turn, then one result for each call.

        Raises:
            ValueError: An executed call has no result. Nothing has changed, so call it again with one.
        """
        if self._close:
            self._close(self, results or {})
        by_decision = self.results_by_decision(results or {})
        outcomes = [
            (by_decision[decision.id], False) if decision.action == "execute" else (decision.message, True)
            for decision in self.decisions
        ]
        return write_reply(self.response, outcomes, only_results, self.turn.new_ids)

    def results_by_decision(self, results: Mapping[str, object]) -> dict[str, object]:
        """Internal: each executed call's result, given under any of its ids. Raises `ValueError` if one has none."""
        found, missing = {}, []
        for decision, received in zip(self.decisions, self.response.calls, strict=True):
            if decision.action != "execute":
                continue
            for key in decision.call.id, decision.id, received.id:
                if key in results:
                    found[decision.id] = results[key]
                    break
            else:
                missing.append(decision.call.id)
        if missing:
            raise ValueError(f"`results` needs an entry for each executed call, and lacks {missing}.")
        return found


Close = Callable[[Verdict, Mapping[str, object]], None]
"""What `reply` does to the rollout."""
