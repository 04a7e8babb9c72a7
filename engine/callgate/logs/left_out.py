"""What a reader did not read, in the words that every command and page uses."""

from dataclasses import dataclass
from typing import Literal

Skip = Literal["unreadable", "newer", "unknown"]

_WHY_SKIPPED: dict[Skip, str] = {
    "unreadable": "torn, or no record of a decision log",
    "newer": "in a format that needs a later callgate",
    "unknown": "of a kind that this callgate does not know",
}


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A file or folder that was not read, or some lines of a file. As text it is a sentence that says so."""

    path: str
    """The file or folder."""
    reason: str
    """Why it was left out."""
    lines: int = 0
    """How many lines, or 0 for the whole file or folder."""
    rollout: str | None = None
    """For a torn last line: the key of its rollout, if the line got that far."""

    def __str__(self) -> str:
        if not self.lines:
            return f"Left out {self.path}: {self.reason}."
        lines = "1 line" if self.lines == 1 else f"{self.lines:,} lines"
        return f"Left out {lines} of {self.path}: {self.reason}."


def skipped_lines(path: str, kind: Skip, count: int) -> LeftOut:
    """The notice for `count` lines of the file `path` that are `unreadable`, `newer` or of an `unknown` kind."""
    return LeftOut(path, _WHY_SKIPPED[kind], count)
