"""Where a shell that lasts from call to call may be.

Nothing says whether two tools, or a sub-agent and its parent, share a shell. So a line may start where the latest of
its own tool and conversation ended, or where the latest of any did.
"""

from callgate.model import Action
from callgate.policy.scope import NEW_SHELL
from callgate.rollout.bounded import keep_latest
from callgate.rollout.state import MAX_OPEN, Move, State


def shell_of(conversation: str, tool: str) -> str:
    return f"{tool} in {conversation}"


def places(state: State, shell: str) -> tuple[str, ...]:
    """The folders in which this shell's next line may start."""
    return _union(state.shell_left_in, state.shells.get(shell, (NEW_SHELL,)))


def has_moved(state: State, asked: Move) -> bool:
    """Whether another line has moved the shell since this one was asked about."""
    return places(state, asked.shell) != _union(asked.start, asked.end)


def make(state: State, move: Move) -> None:
    """The line runs now, from where it was judged."""
    if move.end:
        _put(state, move.shell, move.end)


def allow_for(state: State, move: Move) -> None:
    """The line may run, or may have run before or after others."""
    if move.end:
        _put(state, move.shell, _union(places(state, move.shell), move.end))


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
        _put(state, move.shell, _union(places(state, move.shell), move.start))


def _put(state: State, shell: str, folders: tuple[str, ...]) -> None:
    state.shell_left_in = folders
    keep_latest(state.shells, shell, folders, MAX_OPEN)


def _union(some: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*some, *others}))
