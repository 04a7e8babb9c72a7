import json

import pytest

from tests.audit.samples import USER, answer, call, conversation, fields

USE = {"type": "tool_use", "id": "a", "name": "refund", "input": {"amount": 1}}
SHAPES = {
    "chat": [call("a"), answer("a")],
    "chat without ids": [call(None), {"role": "tool", "content": "ok"}],
    "chat with other roles": [call("a", role="AI"), answer("a", role="observation")],
    "anthropic": [
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]},
    ],
    "responses": [
        {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "refund", "response": {"output": "ok"}}}]},
    ],
    "bedrock": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "refund", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "ok"}]}}]},
    ],
}
BUDGET = {
    "counters": {"paid": {"tool": "refund", "add": "args.amount"}},
    "rules": [{"id": "budget", "when": "rollout.counters.paid + args.amount > 500", "action": "reject"}],
}
MARKUP = {"role": "assistant", "content": '<tool_call>\n{"name": "refund", "arguments": {"amount": 1}}\n</tool_call>'}


def refunds(*amounts):
    return [
        one for n, amount in enumerate(amounts) for one in (call(f"c{n}", args={"amount": amount}), answer(f"c{n}"))
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_missing_stop_reason_is_no_sign_of_a_cut(audit, shape):
    for documents in [conversation(*SHAPES[shape])], [[USER, *SHAPES[shape]]], [USER, *SHAPES[shape]]:
        outcome = audit(documents)
        assert fields(outcome, "tool", "action", "stop", "ran") == [("refund", "execute", None, True)]
        assert "could not be seen in 1 turn (1 with calls)" in outcome.err


@pytest.mark.parametrize(
    "record",
    [
        conversation(call("a", finish_reason="length")),
        conversation({"role": "assistant", "content": [USE], "stop_reason": "max_tokens"}),
        conversation({"role": "assistant", "content": [USE], "usage": {"output_tokens": 64}}, max_tokens=64),
        conversation(call("a"), finish_reason="length"),
    ],
)
def test_a_kept_sign_of_a_cut_is_used(audit, record):
    assert fields(audit([record]), "action", "stop", "ran") == [("reject", "length", False)]


@pytest.mark.parametrize(
    ("result", "ran"),
    [
        ("Refunded.", True),
        ("Error: bad JSON", False),
        ("3 passed, 0 failed", True),
        ('{"ok": true, "error": null}', True),
        ("Wrote 9 bytes to error.log", True),
        ("Sent the notice of the failed payment.", True),
        ("JSONDecodeError: line 1", False),
        ("The arguments are invalid.", False),
        ('{"ok": false, "error": "Unterminated string"}', False),
        ("Calling refund failed.", False),
        ("This call did not run: it was cut.", False),
    ],
)
def test_a_cut_call_ran_unless_its_answer_is_a_complaint(audit, result, ran):
    found = audit([conversation(call("a", args='{"amount": 1'), answer("a", result))])
    assert fields(found, "rule", "ran") == [("truncated_arguments", ran)]


def test_a_result_finds_its_call_when_ids_are_reused_or_it_comes_late(audit):
    found = audit([conversation(call("a"), call("a"), answer("a"), call("b"), call("c"), answer("b"), answer("c"))])
    assert fields(found, "turn", "ran") == [(1, False), (2, True), (3, True), (4, True)]


def test_calls_that_share_an_id_are_answered_in_order(audit):
    both = call("a") | {"tool_calls": [*call("a")["tool_calls"], *call("a", args={"n": 2})["tool_calls"]]}
    assert fields(audit([conversation(both, answer("a"), answer("a"))]), "ran") == [(True,), (True,)]


def test_the_summary_does_not_take_a_later_calls_result_for_a_refused_one(command, write):
    record = conversation(call("a"), answer("a"), call("a", finish_reason="length"), call("a"), answer("a"))
    assert "1 call would have been refused, and 0 of those ran" in command("audit", write("a.json", record)).out


def test_markup_is_a_lost_call_unless_the_host_answered_it(audit):
    outcome = audit([conversation(MARKUP, id="lost"), conversation(MARKUP, answer(None), id="parsed")])
    assert fields(outcome, "rollout", "rule", "ran") == [("lost", "lost_call", False)]
    assert "1 turn are stored only as text" in outcome.err


def test_a_records_own_tools_go_before_the_option(audit, write):
    own = [{"name": "refund", "input_schema": {"type": "object"}}]
    records = [conversation(call("a"), tools=tools) for tools in (own, json.dumps(own), None, [])]
    found = fields(audit(records, "--tools", write("tools.json", [{"name": "other"}])), "rule")
    assert found == [(None,), (None,), ("unknown_tool",), ("unknown_tool",)]


def test_a_refused_call_that_ran_uses_up_no_budget(audit):
    outcome = audit([conversation(*refunds(400, 200, 50, 100))] * 2, policy=BUDGET)
    once = [("execute", False), ("reject", False), ("execute", True), ("reject", True)]
    assert fields(outcome, "action", "diverged") == once * 2
    assert "2 came after a refused call that ran" in outcome.err


def test_a_call_that_its_host_held_back_uses_up_no_budget(audit):
    held = call("x", args={"amount": 400}), answer("x", "unknown tool: 'refund'")
    found = audit([conversation(*held, *refunds(400))], policy=BUDGET)
    assert fields(found, "action", "ran") == [("execute", False), ("execute", True)]


def test_an_ask_that_ran_counts_as_approved(audit):
    policy = BUDGET | {"rules": [*BUDGET["rules"], {"id": "large", "when": "args.amount > 300", "action": "ask"}]}
    outcome = audit([conversation(*refunds(400, 200))], policy=policy)
    assert fields(outcome, "action", "ran") == [("ask", True), ("reject", True)]
    assert "1 call would have waited for approval, and 1 of those ran" in outcome.err


@pytest.mark.parametrize(
    ("text", "mark", "action"),
    [("mia", None, "execute"), ("Error: no such user", None, "reject"), ("Error: a log's line", False, "execute")],
)
def test_a_result_with_no_mark_fails_by_its_words(audit, text, mark, action):
    rule = {"id": "first", "tool": "refund", "when": "rollout.succeeded.find_user == 0", "action": "reject"}
    record = conversation(call("a", "find_user"), answer("a", text, is_error=mark), call("b"))
    assert fields(audit([record], policy={"rules": [rule]}), "action", "ran") == [("execute", True), (action, False)]


@pytest.mark.parametrize(("failed", "action"), [(False, "execute"), (True, "reject")])
def test_only_a_success_is_remembered(audit, failed, action):
    rule = {"id": "who", "tool": "refund", "when": 'rollout.memory.user != "mia"', "action": "reject"}
    policy = {"remember": {"user": {"tool": "find_user", "value": "result.text"}}, "rules": [rule]}
    record = conversation(call("a", "find_user"), answer("a", "mia", is_error=failed), call("b"))
    assert fields(audit([record], policy=policy), "action")[1] == (action,)


def test_a_shared_window_runs_on_the_transcripts_time(audit):
    policy = BUDGET | {"counters": {"paid": BUDGET["counters"]["paid"] | {"shared": True, "window": "1h"}}}
    records = [conversation(*refunds(400), timestamp=f"2026-03-01T{time}Z") for time in ("10:00", "10:30", "12:00")]
    assert fields(audit(records, policy=policy), "action") == [("execute",), ("reject",), ("execute",)]


CUT = call("a", args='{"to": ')
USES = [{"type": "tool_use", "id": id, "name": "refund", "input": {}} for id in "ab"]


@pytest.mark.parametrize(
    "lines",
    [
        [{"messages": json.dumps([USER, CUT, answer("a")])}],
        [conversation({**CUT, "tool_calls": json.dumps(CUT["tool_calls"])}, answer("a"))],
        [conversation({"role": "assistant", "tool_calls": 7}, CUT, answer("a"))],
        [USER, {"role": "user", "content": [{"toolResult": 3}]}, CUT, answer("a")],
        [{"role": "worker", "event": "started"}, conversation(CUT, answer("a"))],
        [conversation(CUT, answer("a", "Saved, with 0 errors"))],
    ],
)
def test_a_cut_call_that_ran_is_found_however_it_was_stored_and_whatever_came_before(audit, lines):
    assert fields(audit(lines), "rule", "ran") == [("truncated_arguments", True)]


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"id": "a", "name": "refund", "args": {"n": 1}}]},
        {"tool_calls": [{"id": "a", "function": "refund", "arguments": {"n": 1}}]},
        {"content": [{"type": "tool-call", "toolCallId": "a", "toolName": "refund", "input": {"n": 1}}]},
    ],
)
@pytest.mark.parametrize("kind", ["text", "execution-denied"])
def test_calls_are_read_as_frameworks_store_them(audit, message, kind):
    result = {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "a", "output": {"type": kind}}]}
    policy = {"rules": [{"id": "one", "tool": "refund", "when": "args.n == 1", "action": "ask"}]}
    outcome = audit([conversation({"role": "assistant", **message}, result)], policy=policy)
    assert fields(outcome, "action", "ran") == [("ask", kind == "text")]


def test_a_tool_message_may_hold_several_results(audit):
    results = [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in "ab"]
    stored = conversation({"role": "assistant", "content": USES}, {"role": "tool", "content": results})
    assert fields(audit([stored]), "ran") == [(True,), (True,)]


@pytest.mark.parametrize(
    "text",
    [
        "The user doesn't want to take this action right now. STOP",
        "Permission to use Bash with command cat <<EOF\na\nEOF has been denied.",
        "Permission for this action was denied by the Claude Code auto mode classifier.",
        "[Tool call skipped: the turn paused before this call ran.]",
        "user rejected MCP tool call",
        "This action was rejected due to unacceptable risk.",
        "approval policy is Never; reject command",
    ],
)
def test_a_hosts_refusal_is_no_run(audit, text):
    assert fields(audit([conversation(call("a"), answer("a", text))]), "ran") == [(False,)]


def test_a_tools_name_shows_no_secret_and_no_control(audit):
    outcome = audit([conversation(call("a", '\x9b\u202ew{"password": "hunter2"}'))])
    assert outcome.out.isascii()
    assert fields(outcome, "tool") == [('\x9b\u202ew{"password": "[masked]"}',)]


@pytest.mark.parametrize("source", ["vars.api_key", "context.api_key", "rollout.memory.last", "args.api_key"])
def test_a_message_shows_no_secret_that_it_quotes(audit, source):
    secrets = {name: f"Zq1{name}aaaabbbb" for name in ("vars", "context", "rollout", "args")}
    policy = {
        "vars": {"api_key": secrets["vars"]},
        "remember": {"last": {"tool": "login", "value": "result.json.token"}},
        "rules": [{"id": "no", "tool": "refund", "action": "reject", "message": f"use ${{{source}}}"}],
    }
    login = call("a", "login"), answer("a", json.dumps({"token": secrets["rollout"]}))
    record = conversation(*login, call("b", args={"api_key": secrets["args"]}), context={"api_key": secrets["context"]})
    outcome = audit([record], policy=policy)
    assert outcome.objects[1]["message"] == "use [masked]" and "Zq1" not in outcome.out


@pytest.mark.parametrize("key", ["completion_tokens", "output_tokens"])
def test_a_hidden_cut_is_found_by_either_name_for_its_tokens(audit, key):
    turns = [call("a", args={"n": used}, finish_reason="tool_calls", usage={key: used}) for used in (63, 64)]
    assert fields(audit([conversation(*turns)], "--max-tokens", 64), "rule") == [(None,), ("trailing_call",)]


@pytest.mark.parametrize(("text", "action"), [("Error: a log's line", "execute"), ("Error executing tool x", "reject")])
def test_a_tools_own_failed_goes_before_a_guess_but_not_before_an_agents_report(audit, text, action):
    rule = {"id": "first", "tool": "refund", "when": "rollout.succeeded.read == 0", "action": "reject"}
    policy = {"tools": {"read": {"failed": "false"}}, "rules": [rule]}
    record = conversation(call("a", "read"), answer("a", text), call("b"))
    assert fields(audit([record], policy=policy), "action", "ran") == [("execute", True), (action, False)]
