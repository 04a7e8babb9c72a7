"""What the readers of one file share: the settings, the totals, and the steps that wait to be taken."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from callgate.audit.findings import Finding, Tally
from callgate.audit.forks import EarlierTurns
from callgate.audit.lines import FOREIGN, Block, Documents, documents_in
from callgate.formats.reader import WRONG_SHAPE
from callgate.gate import Gate
from callgate.model import PolicyError, ResponseError

T = TypeVar("T")

UNUSABLE = (ResponseError, PolicyError, *WRONG_SHAPE)
"""What reading a line raises if it has the wrong shape. Give it to `Audit.skip`."""

_MAX_WAITING = 256


@dataclass(frozen=True)
class Settings:
    """What holds for a whole audit."""

    gate: Gate
    """It must have no store."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """What rules read as `context`, under what a transcript itself says."""
    max_tokens: int | None = None
    """The token limit of the turns for which a transcript names none."""
    log: Path | None = None
    """The folder of the gate's log, if it has one."""
    show: int = 10
    """How many examples to keep."""

    @cached_property
    def follows_state(self) -> bool:
        """Whether results and turns without calls make any difference."""
        policy = self.gate.policy
        return bool(self.log or policy.keeps_state or policy.quotes_memory or policy.stop_on)


@dataclass(slots=True)
class Audit:
    """The audit of one file, or of a part of one."""

    settings: Settings
    file: str
    tally: Tally
    report: Callable[[Finding], None] | None
    advance: Callable[[int], None]
    """Told how many more bytes of the file have been read."""
    earlier: EarlierTurns | None
    """None unless the file is a session with relatives in this audit."""

    _waiting: list[tuple[Callable[[Any], None], object]] = field(default_factory=list)

    def documents(self, blocks: Iterable[Block], is_wanted: Callable[[int, bytes], bool] | None = None) -> Documents:
        """The objects on these lines of the file. No step waits past the end of a block, since lines may be large."""
        for block in blocks:
            yield from documents_in([block], self.skip, is_wanted)
            self.catch_up()

    def defer(self, step: Callable[[T], None], argument: T) -> None:
        """Put off a step of a rollout, keeping the order of all steps.

        A processor that reads many turns and then decides them is a fifth faster than one that alternates.
        """
        self._waiting.append((step, argument))
        if len(self._waiting) >= _MAX_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        """Take the steps that were put off. Call it once the reader is done or has failed."""
        steps = self._waiting.copy()
        self._waiting.clear()
        for step, argument in steps:
            try:
                step(argument)
            except UNUSABLE as error:
                self.skip(error)

    def is_copy(self, *marks: Hashable) -> bool:
        """Whether a turn with any of these marks was in another session. If so, it is counted as a copy."""
        if self.earlier is None or not self.earlier.is_copy(*marks):
            return False
        self.tally.copied_turns += 1
        return True

    def skip(self, reason: str | Exception) -> None:
        """Count a line that could not be used."""
        if isinstance(reason, ResponseError):
            reason = "it holds an error, or no readable response"
        elif isinstance(reason, PolicyError):
            reason = "its tool definitions cannot be read"
        elif isinstance(reason, Exception):
            reason = FOREIGN
        self.tally.skipped[self.file, reason] += 1
