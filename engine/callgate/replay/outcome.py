"""What became of one logged decision."""

from dataclasses import dataclass

from callgate.model import Action, Decision
from callgate.trace.record import Decided


@dataclass(slots=True)
class Outcome:
    """One logged decision, and what the new policy makes of its call."""

    logged: Decided
    """The record, with the fields of the decision log."""
    decision: Decision
    """The new decision."""
    action: Action
    """The new action, as it stood before any answer to an ask."""
    doubt: str | None = None
    """Why the call cannot be replayed exactly, if it cannot."""

    @property
    def flipped(self) -> bool:
        """Whether the action differs from the logged one, in a call that was replayed exactly."""
        return self.action != self.logged.action and self.doubt is None
