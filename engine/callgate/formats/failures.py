"""The words in which agents tell a model that a tool failed, where the format has no mark or the agent sets none."""

import re

_OPENINGS = (
    # Strands.
    r"Error: \w*(?:Error|Exception) - ",
    # CrewAI, LangChain, AgentScope, smolagents and MCP's servers.
    r"(?:Error: )?Error (?:executing|invoking|calling|occurred when calling) (?:(?:MCP )?tool|request to team member)",
    r"I encountered an error(?::| while trying to use the tool)",
    # The OpenAI Agents SDK.
    r"An error occurred while (?:running the tool|parsing tool arguments)",
    # Pydantic AI and the AI SDK.
    r'\{\s*"error"\s*:\s*"(?:[^"\\]|\\.)++"\s*\}\s*\Z',
    # Codex, whose header ends at `Output:`. A command that is still running has not succeeded.
    r"(?:(?:Chunk ID|Wall time): .*\n)+Process (?:exited with code -?[1-9]|running with session ID)",
    r"Exit code: -?[1-9]\d*\nWall time: ",
    r"apply_patch verification failed",
)
_ENDINGS = (
    # LangGraph and LangChain.js.
    r"\n Please fix (?:your mistakes|the error and try again)\.\Z",
    # Gemini CLI and Qwen Code, whose notes on the process follow its output.
    r"\n(?:Exit Code: -?[1-9]\d*|Signal: \w+)\n(?:(?:Signal|Background PIDs): .*\n)*Process Group PGID: ",
    # pi, and older releases of Codex.
    r"\nCommand exited with code [1-9]\d*\Z",
    r'"metadata":\{"exit_code":-?[1-9][^{}]*\}\}\Z',
)
_OPENING, _ENDING = re.compile("|".join(_OPENINGS)), re.compile("|".join(_ENDINGS))
_LONGEST_ENDING = 2000
# Inspect, verifiers and many a loop of one's own. An `error` that is empty, false or a number reports none.
_LIKE_AN_ERROR = re.compile(
    r'(?:\w*Error|error): |\{\s*"error"\s*:\s*(?:true|"(?!(?i:none|null|ok|false|0)?")|\{\s*"|\[\s*[{"])'
)
_ANOTHER_ERROR = re.compile(r"\n\w*Error: ")


def reports_failure(text: str, *, may_guess: bool = True) -> bool:
    """Whether a result's text is an agent's report of a tool that raised, or of a command that did not exit with 0.

    With `may_guess`, so is a text that merely opens like one error, as a file or a page may too. A list of errors is
    taken for a log.
    """
    opening = text.lstrip()
    if _OPENING.match(opening) or _ENDING.search(text[-_LONGEST_ENDING:]):
        return True
    return may_guess and bool(_LIKE_AN_ERROR.match(opening)) and not _is_log(opening)


def _is_log(text: str) -> bool:
    """One error that is followed by its stack or its cause has other lines among those that name an error."""
    return "\n" in text.rstrip() and len(_ANOTHER_ERROR.findall(text)) == text.rstrip().count("\n")
