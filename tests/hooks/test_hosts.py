"""Each host's events, as the real programs send them, and the answers that they heed."""

import json
import os

import pytest

POLICY = """\
remember:
  last: {tool: "*", value: result.text}
rules:
  - {id: never, tool: Wipe, action: reject, message: Do not wipe.}
  - {id: check, tool: Deploy, action: ask, message: A person decides.}
  - {id: halt, tool: Escape, action: stop}
  - {id: twice, tool: Pay, when: rollout.calls.Pay + rollout.calls.Deploy >= 2, action: reject}
  - {id: show, tool: Show, action: reject, message: '${rollout.memory.last == null ? "nothing" : "<" + rollout.memory.last + ">"}'}
"""  # noqa: E501
FIELDS = {
    "claude": {"hook_event_name": "PreToolUse", "permission_mode": "default"},
    "codex": {"hook_event_name": "PreToolUse", "permission_mode": "default", "turn_id": "t", "model": "m"},
    "gemini": {"hook_event_name": "BeforeTool", "timestamp": "2027-01-04T16:21:59.340Z"},
}


@pytest.fixture
def hook(command, write):
    write("p.yaml", POLICY)

    def hook(host, tool, args=None, policy="p.yaml", **fields):
        event = {"session_id": "s", "tool_name": tool, "tool_input": args or {}} | FIELDS[host]
        event |= {} if host == "gemini" else {"tool_use_id": os.urandom(4).hex()}
        outcome = command("hook", "--policy", policy, stdin=json.dumps(event | fields))
        assert (outcome.status, outcome.err) == (0, "")
        return json.loads(outcome.out) if outcome.out else None

    return hook


def denial(answer):
    """The reason, if the answer denies."""
    match answer:
        case {"decision": "deny", "reason": reason}:
            return reason
        case {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": reason}}:
            return reason


@pytest.mark.parametrize("tool", ["Wipe", "Deploy", "Escape"])
def test_codex_gets_a_denial_and_nothing_that_would_void_it(hook, tool):
    answer = hook("codex", tool)
    assert list(answer) == ["hookSpecificOutput"]
    assert denial(answer)


def test_gemini_gets_its_own_words(hook):
    assert hook("gemini", "Read") is None
    assert hook("gemini", "Wipe") == {"decision": "deny", "reason": "Do not wipe."}
    stop = hook("gemini", "Escape")
    assert (stop["decision"], stop["continue"], "halt" in stop["stopReason"]) == ("deny", False, True)


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_an_ask_that_nobody_can_be_asked_is_denied_and_does_not_count(hook, host):
    for _ in range(3):
        assert "A person decides. This call did not run." in denial(hook(host, "Deploy"))
    assert hook(host, "Pay") is None


@pytest.mark.parametrize("host", FIELDS)
def test_equal_calls_each_count_and_a_stop_lasts(hook, host):
    assert [hook(host, "Pay") is None for _ in range(3)] == [True, True, False]
    assert hook(host, "Read") is None
    hook(host, "Escape")
    assert denial(hook(host, "Read"))


def wrapped(text):
    return f"<untrusted_context>\n{text}\n</untrusted_context>"


def shell_report(text):
    return {"llmContent": wrapped(f"Output: {text}\nProcess Group PGID: 21483"), "returnDisplay": "..."}


BLOCKS = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]


@pytest.mark.parametrize(
    ("host", "tool", "response", "remembered"),
    [
        ("claude", "Bash", {"stdout": "one\ntwo", "stderr": "", "interrupted": False}, "<one\ntwo>"),
        ("claude", "Read", {"type": "text", "file": {"filePath": "a", "content": "one\ntwo"}}, "<one\ntwo>"),
        ("claude", "Glob", {"filenames": ["one", "two"], "durationMs": 3}, "<one\ntwo>"),
        ("claude", "mcp__s__find", BLOCKS, "<one\ntwo>"),
        ("codex", "Bash", "no transcript gives its exit status\n", "nothing"),
        ("codex", "mcp__s__find", {"content": BLOCKS, "isError": False}, "<one\ntwo>"),
        ("codex", "mcp__s__find", {"content": BLOCKS, "isError": True}, "nothing"),
        ("gemini", "run_shell_command", shell_report("one\ntwo"), "<one\ntwo>"),
        ("gemini", "run_shell_command", shell_report("(empty)"), "<>"),
        ("gemini", "run_shell_command", shell_report("one\nExit Code: 3"), "nothing"),
        ("gemini", "run_shell_command", {"llmContent": "Command was cancelled by user."}, "nothing"),
        ("gemini", "read_file", {"llmContent": "one\ntwo", "returnDisplay": ""}, "<one\ntwo>"),
        ("gemini", "mcp_s_find", {"llmContent": [{"text": wrapped("one")}, {"text": wrapped("two")}]}, "<one\ntwo>"),
        ("gemini", "mcp_s_find", {"llmContent": "no", "error": {"message": "no"}}, "nothing"),
    ],
)
def test_a_result_is_the_same_text_from_every_host(hook, host, tool, response, remembered):
    id = {} if host == "gemini" else {"tool_use_id": "a"}
    hook(host, tool, {"n": 1}, **id)
    after = "AfterTool" if host == "gemini" else "PostToolUse"
    assert hook(host, tool, {"n": 1}, hook_event_name=after, tool_response=response, **id) is None
    assert denial(hook(host, "Show")).replace("\\n", "\n") == remembered


@pytest.mark.parametrize(("id", "status", "remembered"), [("a", 0, "<ok>"), ("a", 3, "nothing"), ("b", 0, "nothing")])
def test_a_codex_command_succeeds_only_if_its_transcript_says_so(hook, write, id, status, remembered):
    item = {"type": "CommandExecution", "id": id, "exit_code": status}
    lines = [{"payload": {"call_id": "a"}}, {"payload": {"item": item}}, {"payload": {"text": "a"}}]
    transcript = os.path.abspath(write("t.jsonl", "".join(json.dumps(line) + "\n" for line in lines) + '{"a"'))
    hook("codex", "Bash", tool_use_id="a")
    after = {"hook_event_name": "PostToolUse", "tool_response": "ok\n", "transcript_path": transcript}
    hook("codex", "Bash", tool_use_id="a", **after)
    assert denial(hook("codex", "Show")) == remembered


@pytest.mark.parametrize("tool", ["Deploy", "Pay"])
@pytest.mark.parametrize(
    ("marks", "counts"),
    [
        ({"permissionDecision": {"decision": "reject", "source": "user_reject"}}, False),
        ({"toolDenialBeforeRun": True}, False),
        ({"toolCallEnded": "stopped_during_run"}, True),
    ],
)
def test_a_call_that_was_refused_in_claude_code_stops_counting(hook, write, tool, marks, counts):
    result = {"type": "tool_result", "content": "No.", "is_error": True, "tool_use_id": "a"}
    entry = {"message": {"role": "user", "content": [result]}, "toolDenialKind": "user-rejected"} | marks
    transcript = os.path.abspath(write("t.jsonl", json.dumps(entry) + "\n"))
    hook("claude", tool, tool_use_id="a")
    answers = [hook("claude", "Pay", transcript_path=transcript) for _ in range(3)]
    assert [answer is None for answer in answers] == [True, not counts, False]


def test_a_refusal_does_not_uncount_a_later_call_with_the_same_id(hook, write):
    refusal = {"message": {"content": [{"tool_use_id": "a"}]}, "toolDenialKind": "x", "toolDenialBeforeRun": True}
    lines = refusal, {"message": {"content": [{"type": "tool_use", "id": "a"}]}}
    transcript = os.path.abspath(write("t.jsonl", "\n".join(map(json.dumps, lines))))
    hook("claude", "Pay", tool_use_id="a")
    assert [hook("claude", "Pay", transcript_path=transcript) is None for _ in range(2)] == [True, False]


def test_a_codex_call_cannot_choose_the_workspace_and_a_subfolder_finds_the_policy(hook, write, tmp_path, monkeypatch):
    write("app/.codex/hooks.json", {})
    write("app/.codex/policy.yaml", "extends: [coding_agent]")
    write("app/src/a.py", "")
    write("other/a.py", "")
    monkeypatch.chdir(tmp_path / "app/src")
    for folder, runs in ("other", False), ("app", True):
        answer = hook("codex", "Bash", {"command": "rm -rf build"}, ".codex/policy.yaml", cwd=str(tmp_path / folder))
        assert (answer is None) == runs


CURSOR = {"conversation_id": "c", "generation_id": "g", "cursor_version": "2.4", "session_id": "s"}
CALL = {"tool_name": "Shell", "tool_input": {"command": "ls"}}


@pytest.mark.parametrize(
    "event",
    [
        CURSOR | {"hook_event_name": "beforeShellExecution", "command": "ls"},
        CURSOR | {"hook_event_name": "beforeReadFile", "file_path": ".env"},
        CURSOR | CALL | {"hook_event_name": "preToolUse"},
        CURSOR | CALL | {"hook_event_name": "PreToolUse"},
        {"sessionId": "s", "timestamp": 1, "toolName": "bash", "toolArgs": '{"command": "ls"}'},
        CALL | {"hook_event_name": "PreToolUse", "session_id": "s", "timestamp": "2027-01-04T16:21:59Z"},
        {"agent_action_name": "pre_run_command", "tool_info": {"command_line": "ls"}},
        {"hook_event_name": "beforeShellExecution", "command": "ls"},
    ],
)
def test_an_event_from_an_unknown_host_blocks(command, event):
    assert "unknown host" in command("hook", "--policy", "loops", stdin=json.dumps(event)).complaint


@pytest.mark.parametrize(("host", "name"), [("claude", "Stop"), ("codex", "Stop"), ("gemini", "AfterAgent")])
def test_a_known_hosts_event_about_no_tool_is_left_alone(command, host, name):
    event = FIELDS[host] | {"session_id": "s", "hook_event_name": name}
    outcome = command("hook", "--policy", "loops", stdin=json.dumps(event))
    assert (outcome.status, outcome.out) == (0, "")
