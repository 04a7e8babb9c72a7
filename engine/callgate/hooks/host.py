"""What the hook needs to know of a host, and the event that all hosts' events are read into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

Answer = dict[str, Any]
"""What the hook prints, as JSON."""


class Event(msgspec.Struct):
    """A call that is about to run, or one that has run. The hosts agree on these names."""

    session_id: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
    tool_name: str
    tool_input: dict[str, Any]
    hook_event_name: str = "PreToolUse"
    tool_use_id: str | None = None
    cwd: str | None = None
    permission_mode: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    transcript_path: str | None = None
    tool_response: Any = None
    error: Any = None


@dataclass(frozen=True, kw_only=True)
class Host:
    """One agent's protocol. No host has an answer for execute: `allow` would skip its own permission checks."""

    name: str
    """As `callgate init --host` takes it."""
    title: str
    settings: str
    """The file that holds its hooks, from the project's folder."""
    moved_settings: str
    """The user's own file, when the variable that this starts with has moved it from the home folder."""
    off_switch: tuple[list[str], bool] | None = None
    """The keys of a setting in that file, and the value with which it turns every hook off."""
    before: str
    """The event before a call."""
    after: tuple[str, ...]
    """The events that bring a result."""
    project: Callable[[], str | None]
    """The project's folder, if the hook's own folder or environment shows it."""
    result: Callable[[Event], object]
    """What the tool gave, without the host's wrapping. A failure is an exception."""
    refused: Callable[[Event], Iterable[str]] = lambda event: ()
    """The ids of recent calls that the host or its user kept from running, if the host keeps a record of that."""
    reject: Callable[[str], Answer]
    """Takes the message for the model."""
    ask: Callable[[str], Answer] | None
    """Takes the question. None if the host cannot be relied on to put it to a person."""
    stop: Callable[[str, str], Answer]
    """Takes the message for the model, and one for the user."""
    has_call_ids: bool = True
    next_step: str
    """What a user must still do, once the hook is in the settings."""
