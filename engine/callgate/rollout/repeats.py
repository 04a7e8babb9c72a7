"""How often a call has run with the same arguments and the same result, other than to wait for something."""

from msgspec import Struct

from callgate.model import Call
from callgate.rollout.bounded import keep_latest
from callgate.rollout.counts import Count
from callgate.rollout.fingerprints import fingerprint
from callgate.rollout.progress import is_action, is_pause, says_to_wait

MAX_RECENT = 64
"""How many distinct calls, and how many distinct results, count as seen lately."""


class Repeats(Struct, omit_defaults=True):
    """Calls are known by their fingerprints, and results by their digests."""

    last_results: dict[str, str] = {}
    seen_results: dict[str, None] = {}
    streaks: dict[str, Count] = {}
    before_pause: dict[str, Count] = {}
    """The streaks as they stood when the agent last slept."""
    copies: dict[str, Count] = {}
    """The calls let through so far in the turn that is being decided. They have no results yet."""

    def of(self, call: Call) -> int:
        """The value of `call.repeats`."""
        key = fingerprint(call)
        result = self.last_results.get(key, "")
        runs, copies = self.streaks.get(key + result, 0), self.copies.get(key, 0)
        if not runs or is_action(call):
            return runs + copies
        if says_to_wait(result) or is_pause(call):
            return copies
        return runs - self.before_pause.get(key + result, 0) + copies

    def note_call(self, call: str) -> None:
        """A new call is progress at once, so that a test in the same turn as an edit is no repeat."""
        if call not in self.last_results:
            self._start_again()
        keep_latest(self.last_results, call, self.last_results.get(call, ""), MAX_RECENT)

    def note_allowed(self, call: Call, key: str, in_turn: bool) -> None:
        """Take a call that will run, or was asked about. `key` is its fingerprint."""
        if in_turn:
            self.copies[key] = self.copies.get(key, 0) + 1
        if self.streaks and is_pause(call):
            self.before_pause = dict(self.streaks)

    def end_turn(self) -> None:
        """From here on, the turn's calls count by their results."""
        self.copies.clear()

    def note_result(self, call: str, result: str) -> None:
        """A new result is progress too."""
        pair = call + result
        if pair not in self.seen_results:
            self._start_again()
        self.streaks[pair] = self.streaks.get(pair, 0) + 1
        keep_latest(self.seen_results, pair, None, MAX_RECENT)
        keep_latest(self.last_results, call, result, MAX_RECENT)

    def _start_again(self) -> None:
        self.streaks.clear()
        self.before_pause.clear()
        self.copies.clear()
