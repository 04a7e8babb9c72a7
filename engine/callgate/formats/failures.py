"""The words in which agents tell a model that a tool failed, where the format has no mark or the agent sets none."""

import re

_OPENINGS = (
    # Strands, Inspect, LangGraph, LangChain.js and verifiers.
    r"(?:\w*Error|error): ",
    # CrewAI, LangChain, AgentScope and MCP's servers.
    r"Error (?:executing|invoking|calling|occurred when calling) (?:MCP )?tool",
    r"I encountered an error(?::| while trying to use the tool)",
    # The OpenAI Agents SDK.
    r"An error occurred while (?:running the tool|parsing tool arguments)",
    # Pydantic AI and the AI SDK. An `error` that is empty, false or a number reports none.
    r'\{\s*"error"\s*:\s*(?:true|"[^"]|\{\s*"|\[\s*[{"])',
    # Codex, whose header ends at `Output:`. A command that is still running has not succeeded.
    r"(?:(?:Chunk ID|Wall time): .*\n)+Process (?:exited with code -?[1-9]|running with session ID)",
    r"Exit code: -?[1-9]\d*\nWall time: ",
    r"apply_patch verification failed",
)
_ENDINGS = (
    # Gemini CLI and Qwen Code, whose notes on the process follow its output.
    r"\n(?:Exit Code: -?[1-9]\d*|Signal: \w+)\n(?:(?:Signal|Background PIDs): .*\n)*Process Group PGID: ",
    # pi, and older releases of Codex.
    r"\nCommand exited with code [1-9]\d*\Z",
    r'"metadata":\{"exit_code":-?[1-9][^{}]*\}\}\Z',
)
_OPENING, _ENDING = re.compile("|".join(_OPENINGS)), re.compile("|".join(_ENDINGS))
_LONGEST_ENDING = 2000


def reports_failure(text: str) -> bool:
    """Whether a result's text is an agent's report of a tool that raised, or of a command that did not exit with 0."""
    return bool(_OPENING.match(text.lstrip()) or _ENDING.search(text[-_LONGEST_ENDING:]))
