"""What one evaluation of one expression may spend.

Steps alone bound nothing: a single step can scan or copy megabytes. So work on text and lists is counted
too, in units that take about a nanosecond and hold at most a quarter of a byte.
"""

from typing import NoReturn, TypeVar

from callgate.cel.errors import LimitError

T = TypeVar("T")

MAX_STEPS = 1_000_000
MAX_WORK = 1_000_000_000
"""Enough to search 500 million characters in macros, to build 60 million, or to compare 4 million items."""

SCAN = 2
"""Work for each character searched or compared."""
NEEDLE = 64
"""Work for each character searched for, which Python may compare many times over."""
COPY = 16
"""Work for each character of a new string."""
ITEM = 256
"""Work for each item of a list or map that is built or visited."""


class Budget:
    """The work that is left. Generated code counts steps itself."""

    # A class attribute, since an `__init__` would cost more than most expressions do.
    work = MAX_WORK

    def spend(self, work: int) -> None:
        self.work -= work
        if self.work < 0:
            raise LimitError("the values are too large for this expression")

    def weigh(self, value: T, work_per_character: int) -> T:
        """Pay for a pass over a string, and hand it on."""
        if isinstance(value, str):
            self.spend(len(value) * work_per_character)
        return value


def out_of_steps() -> NoReturn:
    raise LimitError(f"the expression takes more than {MAX_STEPS:,} steps")
