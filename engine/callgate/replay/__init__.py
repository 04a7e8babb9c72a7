"""Deciding logged rollouts again under another policy, to see what it would change."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from callgate.logs import LeftOut, LogError, LogReader, Progress
from callgate.policy import PolicySource
from callgate.replay.gates import Gates
from callgate.replay.outcome import Outcome
from callgate.replay.rollout import RolloutReplay

__all__ = ["LeftOut", "LogError", "Outcome", "Replay"]


class Replay:
    """A log decided again. Iterate over it for an `Outcome` for each logged decision. Nothing is emitted or written.

    Args:
        log: A log's folder, or one of its files.
        policy: The policy to try, as `Gate` takes it.
        stop_on: Takes the place of the `stop_on` that each logged gate was given.
        progress: Called now and then with the stage (`reading` or `replaying`), the bytes done and the bytes in all.

    Raises:
        LogError: There is no log to read, or, while you iterate, it is of a later version or holds no record.
        PolicyError: The policy is not valid.
    """

    def __init__(
        self,
        log: str | os.PathLike[str],
        policy: PolicySource = None,
        *,
        stop_on: Iterable[str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._reader = LogReader(log)
        self._gates = Gates(self._reader, policy, stop_on)
        self._progress = progress
        self.totals: Counter[str] = Counter()
        """Once iterated: `rollouts`, `stopped_before`, `stopped_now` and `unreadable_lines`."""

    @property
    def left_out(self) -> list[LeftOut]:
        """Once iterated: the files, folders and lines that could not be read."""
        return self._reader.left_out

    def __iter__(self) -> Iterator[Outcome]:
        totals = self.totals = Counter(rollouts=0, stopped_before=0, stopped_now=0)
        for steps in self._reader.rollouts(self._progress):
            rollout = RolloutReplay(self._gates)
            for records in steps:
                yield from rollout.step(records)
            totals["rollouts"] += 1
            totals["stopped_before"] += rollout.stopped_before
            totals["stopped_now"] += rollout.stopped_now
        totals["unreadable_lines"] = sum(entry.lines for entry in self.left_out)
