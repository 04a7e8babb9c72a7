import json

import pytest

from callgate.audit.shares import Share
from tests.audit.samples import USER, answer, call, fields, pair, sample

DONE = {"role": "assistant", "content": "Done."}
ONCE = {"rules": [{"id": "once", "when": "rollout.calls.refund > 0", "action": "reject"}]}


def test_conversations_that_reuse_ids_stay_apart(audit):
    other, first, second = {"role": "user", "content": "another"}, call("a", args={"n": 1}), call("a", args={"n": 2})
    pairs = [pair([USER], first), pair([USER], second), pair([other], first)]
    found = audit([*pairs, pair([USER, second, answer("a")], call("b"))], policy=ONCE)
    assert sorted(fields(found, "line", "rollout", "action", "ran")) == [
        (1, "runs.jsonl:1", "execute", False),
        (2, "runs.jsonl:2", "execute", True),
        (3, "runs.jsonl:3", "execute", False),
        (4, "runs.jsonl:2", "reject", False),
    ]


def test_a_conversation_goes_on_over_text_an_error_and_ids_that_the_client_made(audit):
    history = [USER, call("mine"), answer("mine")]
    failed = pair(history, None) | {"response": {"error": {"message": "overloaded"}}}
    pairs = [pair([USER], call("a")), failed, pair(history, DONE, "stop"), pair([*history, DONE, USER], call("b"))]
    outcome = audit(pairs, policy=ONCE)
    assert fields(outcome, "turn", "action", "ran") == [(1, "execute", True), (3, "reject", False)]
    assert "Left out 1 line of runs.jsonl: it holds an error" in outcome.err


def test_a_history_that_the_provider_keeps_is_followed(audit):
    item = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}
    response = {"object": "response", "id": "r1", "status": "completed", "output": [item]}
    later = {"previous_response_id": "r1", "input": [{"type": "function_call_output", "call_id": "a", "output": "ok"}]}
    pairs = [
        {"request": {"input": "go"}, "response": response},
        {"request": later, "response": response | {"id": "r2"}},
    ]
    assert fields(audit(pairs, policy=ONCE), "action", "ran") == [("execute", True), ("reject", False)]


def by_history(n):
    user = {"role": "user", "content": f"task {n}"}
    marked = {"role": "user", "content": [{"type": "text", "text": f"task {n}", "cache_control": {}}]}
    return pair([marked], call("a")), pair([user, call("a"), answer("a")], call("b"), cost=float("nan"))


def by_name(n):
    first, second = pair([USER], call("a"), session_id=n), pair([call("a"), answer("a")], call("b"), session_id=n)
    return first, second | {"request": json.dumps(second["request"])}


def by_response(n):
    item = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}
    response = {"object": "response", "id": f"r{n}", "status": "completed", "output": [item]}
    result = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    first = {"request": {"body": {"input": f"task {n}"}}, "response": {"body": response}}
    return first, {"request": {"previous_response_id": f"r{n}", "input": [result]}, "response": response | {"id": "x"}}


@pytest.mark.parametrize("joined", [by_history, by_name, by_response])
def test_several_processes_divide_one_file_by_whole_conversations(audit, joined):
    firsts, seconds = zip(*map(joined, range(24)), strict=True)
    records = [record | {"note": "x" * 100_000} for record in (*firsts, {"other": 1}, *seconds)]
    alone, together = (audit(records, "--jobs", jobs, policy=ONCE) for jobs in (1, 3))
    assert sorted(fields(alone, "action", "ran")) == [("execute", True)] * 24 + [("reject", False)] * 24
    assert sorted(alone.out.splitlines()) == sorted(together.out.splitlines()) and alone.err == together.err

    lines = [json.dumps(record).encode() for record in records]
    assert all(any(map(Share(part, 3).has, [0] * 24, lines)) for part in range(3))


def test_a_cut_call_that_ran_is_found_among_more_conversations_than_are_followed(audit):
    others = [pair([{"role": "user", "content": f"task {n}"}], DONE, "stop") for n in range(4200)]
    late = pair([*others[0]["request"]["messages"], DONE, USER], DONE, "stop")
    pairs = [pair([USER], call("a"), "length"), *others, pair([USER, call("a"), answer("a")], DONE, "stop"), late]
    outcome = audit(pairs, "--jobs", 1)
    assert fields(outcome, "action", "ran") == [("reject", True)]
    assert "first turns of 1 rollout are missing or too far back" in outcome.err


def test_a_logged_stream_that_just_ends_was_cut(audit):
    chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": call("a")}]}
    record = {"request": json.dumps({"messages": [USER]}), "response": f"data: {json.dumps(chunk)}\n\n"}
    assert fields(audit([record]), "rule") == [("interrupted_response",)]


def test_a_log_that_starts_midway_says_so(audit):
    outcome = audit([pair([USER, call("a"), answer("a")], call("b"))], policy=ONCE)
    assert fields(outcome, "call_id") == [("b",)]
    assert "first turns of 1 rollout are missing" in outcome.err


def test_words_that_the_client_put_in_the_models_mouth_hide_no_result(audit):
    history = [USER, call("a"), answer("a"), {"role": "assistant", "content": "Next,"}]
    assert fields(audit([pair([USER], call("a")), pair(history, call("b"))]), "turn", "ran") == [(1, True), (2, False)]


def test_a_body_kept_as_text_with_no_stop_reason_is_no_cut(audit):
    stored = pair([USER], call("a"), None)
    assert fields(audit([stored | {"response": json.dumps(stored["response"])}]), "stop") == [(None,)]


def test_a_servers_placeholder_is_not_taken_for_a_time(audit):
    policy = {"rules": [{"id": "old", "when": "now.getFullYear() < 2000", "action": "reject"}]}
    assert fields(audit(sample("pairs.jsonl")[:1], policy=policy), "action") == [("execute",)]
