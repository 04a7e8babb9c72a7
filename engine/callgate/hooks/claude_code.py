"""Claude Code's hook protocol."""

import os
from collections.abc import Iterator

from callgate.hooks.host import Answer, Event, Host
from callgate.hooks.transcripts import entries_with

_FAILED = "PostToolUseFailure"
_RECENT_BYTES = 1 << 18


def permission(decision: str, reason: str) -> Answer:
    """The answer to `PreToolUse`, where `decision` is `deny` or `ask`."""
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}


def _stop(message: str, notice: str) -> Answer:
    # By itself, `continue` ends the turn only after the call has run.
    return permission("deny", message) | {"continue": False, "stopReason": notice}


def _result(event: Event) -> object:
    if event.hook_event_name == _FAILED:
        return RuntimeError(event.error)
    match event.tool_name, event.tool_response:
        case "Bash" | "PowerShell", {"stdout": str(out), "stderr": str(err)}:
            return "\n".join(filter(None, (out, err)))
        case ("Read", {"file": {"content": str(text)}}) | ("WebFetch", {"result": str(text)}):
            return text
        case "Grep", {"content": str(text)}:
            return text
        case "Grep" | "Glob", {"filenames": list(names)}:
            return "\n".join(map(str, names))
        case "Agent" | "Task", {"content": list(blocks)}:
            return blocks
    return event.tool_response


def _refused(event: Event) -> Iterator[str]:
    """No event follows a call that the user refuses. One that they interrupt has run, and is marked otherwise."""
    path = event.transcript_path
    if path and event.agent_id:
        path = f"{path.removesuffix('.jsonl')}/subagents/agent-{event.agent_id}.jsonl"
    for entry in entries_with(path, "toolDenialKind", last_bytes=_RECENT_BYTES):
        match entry:
            case {"message": {"content": [{"tool_use_id": str(id)}]}} if _last_call_never_ran(path, id):
                yield id


def _last_call_never_ran(path: str | None, id: str) -> bool:
    """A server may reuse an id, so only the latest message with this one counts."""
    for entry in entries_with(path, id, last_bytes=_RECENT_BYTES):
        match entry:
            case {"permissionDecision": {"decision": "reject"}} | {"toolDenialBeforeRun": True}:
                return True
            case {"message": _}:
                break
    return False


HOST = Host(
    name="claude-code",
    title="Claude Code",
    settings=".claude/settings.json",
    moved_settings="$CLAUDE_CONFIG_DIR/settings.json",
    off_switch=(["disableAllHooks"], True),
    before="PreToolUse",
    after=("PostToolUse", _FAILED),
    project=lambda: os.environ.get("CLAUDE_PROJECT_DIR"),
    result=_result,
    refused=_refused,
    reject=lambda message: permission("deny", message),
    ask=lambda question: permission("ask", question),
    stop=_stop,
    next_step="Start Claude Code in this folder.",
)
