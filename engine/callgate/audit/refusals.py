"""Telling a tool's own result from the answer that a host or a gate gives in place of running the call."""

import re

from callgate.model import Decision

_OPENINGS = {
    "callgate": [r"This call did not run"],
    "Claude Code": [
        r"<tool_use_error>",
        r"The user doesn't want to (?:proceed with this tool use|take this action)",
        r"Claude requested permissions to",
        r"Permission to use \S+ (?:with command |has been denied)",
        r"Permission for this (?:action|tool use) (?:has been denied|was denied|was not settled)",
        r"This command requires approval",
        r"PreToolUse:\S+ hook |Blocked by hook",
        r"\[Tool call skipped: ",
    ],
    "Codex": [
        r"unsupported (?:custom tool )?call: ",
        r"failed to parse function arguments",
        r"apply_patch verification failed",
        r"exec command rejected by user|patch rejected(?: by user|: )",
        r"exec_command failed\b.*\b[Rr]ejected",
        r"approval policy is .*; reject command",
        r"user (?:rejected|cancelled) MCP tool call|MCP tool call cancelled(?: before approval|: interactive)",
        r"This action was rejected due to|The action was not executed because",
        r"(?:Command|Tool call) blocked by PreToolUse hook",
    ],
    "hud": [r"unknown tool: ", r"the arguments for this .* so it was not executed"],
}
_REFUSAL = re.compile("|".join(opening for openings in _OPENINGS.values() for opening in openings))
_FAULT = re.compile(
    # Neither a file's name, as in `error.log`, nor a field that is empty.
    r'(?:error|exception|invalid|unknown tool|not found|could not|failed)(?!\w|\.\w|": ?(?:null|false|0|""|\[\]))',
    re.IGNORECASE,
)
_LEAD = re.compile(r'\W*\w*|\{.*"')
"""What may stand before the word of a fault that opens a text, or a key or value of a JSON object."""
_PART_OF_CALL = re.compile(r"(?<!\.)json|argument|param|pars|decod|valid|tool|function|input", re.IGNORECASE)
_OPENING_CHARACTERS = 400
_COMPLAINT_CHARACTERS = 80


def is_refusal(text: str, failed: bool, decision: Decision) -> bool:
    """Whether a result with this text says that the call did not run.

    A failure alone does not: a command that ends with an error has run. It does if no tool could have taken the call.
    """
    if _REFUSAL.match(text, 0, _OPENING_CHARACTERS) or text == decision.message:
        return True
    if decision.call.args is None or decision.rule == "unknown_tool":
        return failed or _is_complaint(text[:_COMPLAINT_CHARACTERS], decision.call.name)
    return False


def _is_complaint(opening: str, tool: str) -> bool:
    """A tool's own output names faults too, as in `3 passed, 0 failed`. A host's opens with one, or blames the call."""
    fault = _FAULT.search(opening)
    if fault is None:
        return False
    is_first = bool(_LEAD.fullmatch(opening, 0, fault.start()))
    return is_first or bool(_PART_OF_CALL.search(opening)) or tool in opening
