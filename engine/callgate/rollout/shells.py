"""Where a shell that lasts from call to call may be.

Nothing says whether two tools, or a sub-agent and its parent, share a shell. So each line is followed in two: one that
all share, and one for its tool in its conversation.
"""

from collections.abc import Iterable

from callgate.model import Action
from callgate.policy.scope import NEW_SHELL
from callgate.rollout.bounded import keep_latest
from callgate.rollout.state import MAX_OPEN, Move, State

_COMMON = "common"


def starts(state: State, conversation: str, tool: str) -> dict[str, tuple[str, ...]]:
    """For each shell that a line may run in, the folders in which that may be."""
    return {shell: _places(state, shell) for shell in (_COMMON, f"{tool} in {conversation}")}


def has_moved(state: State, asked: Move) -> bool:
    """Whether another line has moved the shell since this one was asked about."""
    return _places(state, asked.shell) != union(asked.start, asked.end)


def make(state: State, move: Move) -> None:
    """The line runs now, from where it was judged."""
    if move.end:
        _put(state, move.shell, move.end)


def allow_for(state: State, move: Move) -> None:
    """The line may run, or may have run before or after others."""
    if move.end:
        _put(state, move.shell, union(_places(state, move.shell), move.end))


def change(state: State, move: Move, before: Action, after: Action) -> None:
    """A line that was let through or asked about has another action."""
    if before == after or not move.end:
        return
    if before == "ask" and not has_moved(state, move):
        _put(state, move.shell, move.end if after == "execute" else move.start)
    elif after == "execute":
        allow_for(state, move)
    elif before == "execute":
        # A later line may have ended in the same place, so none is taken away.
        _put(state, move.shell, union(_places(state, move.shell), move.start))


def union(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({folder for group in groups for folder in group}))


def _places(state: State, shell: str) -> tuple[str, ...]:
    return state.shells.get(shell, (NEW_SHELL,))


def _put(state: State, shell: str, folders: tuple[str, ...]) -> None:
    keep_latest(state.shells, shell, folders, MAX_OPEN)
