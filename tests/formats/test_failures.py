"""The words in which agents report a tool that failed."""

import pytest

from callgate.formats.failures import reports_failure

CODEX = "Chunk ID: abec01\nWall time: 0.0000 seconds\nProcess {}\nOriginal token count: 2\nOutput:\n{}\n"
GEMINI_CLI = "<untrusted_context>\nOutput: {}\nProcess Group PGID: 18457\n</untrusted_context>"
QWEN_CODE = "Directory: (root)\nExecution Error: (none)\nExit Code: {}\nSignal: (none)\nProcess Group PGID: (none)"


@pytest.mark.parametrize(
    "text",
    [
        "Error: FileNotFoundError - no such file",
        "TypeError: x is not a function\n Please fix your mistakes.",
        "error: a.py not found",
        "Error: no\n    at f (a.js:1)\nTypeError: its cause",
        "Error executing tool: no such file",
        "Error invoking tool 'bash' with kwargs {} with error:\n no",
        "An error occurred while running the tool.",
        '{"error":"Error: ENOENT"}',
        '{"error": {"code": 404}}',
        CODEX.format("exited with code 3", "oops"),
        CODEX.format("running with session ID 7", ""),
        GEMINI_CLI.format("oops\nExit Code: 3"),
        GEMINI_CLI.format("(empty)\nSignal: 9"),
        QWEN_CODE.format(3),
        "oops\n\n\nCommand exited with code 3",
    ],
)
def test_an_agents_report_of_a_failure_is_known(text):
    assert reports_failure(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Errors: 0",
        "Error: disk full\nValueError: no id\n",
        '{"error": "none", "data": 1}',
        "Error handling is in errors.py.",
        "12:00 started\nError: lost a connection",
        '{"error": null, "data": 1}',
        '{"error": ""}',
        '{"error": 0.03}',
        '{"items": [{"error": "late"}]}',
        CODEX.format("exited with code 0", "Process exited with code 1"),
        GEMINI_CLI.format("Exit Code: 3\nwas in the log"),
        QWEN_CODE.format(0),
    ],
)
def test_a_result_that_only_speaks_of_errors_is_no_failure(text):
    assert not reports_failure(text)
