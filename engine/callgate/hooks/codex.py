"""Codex's hook protocol. It has the layout of Claude Code's, but runs the call on any answer but a plain denial."""

from pathlib import Path

from callgate.hooks.claude_code import permission
from callgate.hooks.host import Event, Host
from callgate.hooks.transcripts import entries_with

_SETTINGS = ".codex/hooks.json"


def _project() -> str:
    """A hook starts where Codex did, perhaps below the project's settings. An event's `cwd` is the model's choice."""
    start = Path.cwd()
    for folder in start, *start.parents:
        if (folder / _SETTINGS).is_file() and folder != Path.home().resolve():
            return str(folder)
        if (folder / ".git").exists():
            break
    return str(start)


def _result(event: Event) -> object:
    if event.tool_name != "Bash" or not isinstance(event.tool_response, str):
        return event.tool_response
    output = event.tool_response.rstrip("\n")
    return output if _command_succeeded(event) else RuntimeError(output)


def _command_succeeded(event: Event) -> bool:
    """Only the transcript has the exit status. Without one, failed tests must not pass for a success."""
    for entry in entries_with(event.transcript_path, event.tool_use_id):
        match entry:
            case {"payload": {"item": {"id": event.tool_use_id, "exit_code": status}}}:
                return bool(status == 0)
    return False


HOST = Host(
    name="codex",
    title="Codex",
    settings=_SETTINGS,
    moved_settings="$CODEX_HOME/hooks.json",
    before="PreToolUse",
    after=("PostToolUse",),
    project=_project,
    result=_result,
    reject=lambda message: permission("deny", message),
    ask=None,
    # `continue` or `stopReason` would void the denial.
    stop=lambda message, notice: permission("deny", f"{message} {notice}"),
    next_step="Start Codex here, trust the folder, and approve the hook in /hooks: until then Codex skips it.",
)
