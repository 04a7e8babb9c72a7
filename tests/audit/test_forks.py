"""Each fork is made of a sample session in the way that the real program makes one."""

import json
import os

import pytest

from tests.audit.samples import fields, sample

SESSION = sample("claude-code.jsonl")
MESSAGES = [line for line in SESSION if line["type"] in ("user", "assistant")]


def marked(line, session):
    return line | {"sessionId": session, "requestSessionId": line.get("requestSessionId", line["sessionId"])}


def unmarked(line, session):
    return line | {"sessionId": session}


def renamed(line, session):
    origin = {"sessionId": line["sessionId"], "messageUuid": line["uuid"]}
    return line | {"sessionId": session, "uuid": session + line["uuid"], "forkedFrom": origin}


def fork(lines, session, copy=marked, year=2028):
    use = {"type": "tool_use", "id": f"call_{session}", "name": "Bash", "input": {}}
    message = {"id": f"msg_{session}", "content": [use], "stop_reason": "tool_use"}
    own = {"type": "assistant", "uuid": session, "sessionId": session, "timestamp": f"{year}-01-01", "message": message}
    return [*(copy(line, session) for line in lines), own]


@pytest.fixture
def audit_folder(command, write):
    def audit_folder(**files):
        for age, (name, lines) in enumerate(files.items()):
            path = write(f"logs/{name}.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
            os.utime(path, (0, 100 - age))
        return command("audit", "logs", "--json")

    return audit_folder


@pytest.mark.parametrize("copy", [marked, unmarked, renamed])
def test_a_fork_adds_only_its_own_calls(audit, audit_folder, copy):
    child = fork(MESSAGES, "b", copy)
    outcome = audit_folder(a=fork(child, "a", copy, 2029), b=child, c=SESSION)
    names = "call_id", "action", "ran"
    own = [("call_b", "execute", False), ("call_a", "execute", False)]
    assert fields(outcome, *names) == fields(audit(SESSION), *names) + own
    assert [file for (file,) in fields(outcome, "file")] == ["logs/c.jsonl"] * 9 + ["logs/b.jsonl", "logs/a.jsonl"]
    assert "Passed over 19 turns" in outcome.err


@pytest.mark.parametrize("copy", [marked, unmarked, renamed])
def test_the_calls_of_a_parent_that_is_gone_count_once(audit_folder, copy):
    ids = fields(audit_folder(a=fork(MESSAGES, "a", copy), b=fork(MESSAGES, "b", copy)), "call_id")
    assert len(ids) == len(set(ids)) == 11


def test_a_fork_after_a_compaction_is_known_by_its_marks(audit_folder):
    assert len(fields(audit_folder(a=fork(MESSAGES[3:], "a"), b=SESSION), "call_id")) == 10


def test_sessions_that_only_did_the_same_are_both_counted(audit_folder):
    again = [line | {"sessionId": "other", "uuid": "other" + line["uuid"]} for line in MESSAGES]
    assert len(fields(audit_folder(a=SESSION, b=again), "call_id")) == 18


@pytest.mark.parametrize("copies", [True, False])
def test_a_codex_fork_adds_only_its_own_calls_even_if_they_equal_its_parents(audit_folder, copies):
    parent = sample("codex.jsonl")
    meta = {"id": "fork", "forked_from_id": parent[0]["payload"]["id"], "timestamp": "2028-01-01T00:00:00Z"}
    prompt = {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "again"}}
    first_call = next(line for line in parent if line["payload"].get("type") == "function_call")
    lines = [{"type": "session_meta", "payload": meta}, *(parent if copies else ()), prompt, first_call]
    found = fields(audit_folder(a=[line | {"timestamp": meta["timestamp"]} for line in lines], b=parent), "file")
    assert found == [("logs/b.jsonl",)] * 4 + [("logs/a.jsonl",)]


@pytest.mark.parametrize(("name", "calls"), [("claude-code.jsonl", 9), ("codex.jsonl", 4)])
def test_a_file_that_is_there_twice_counts_twice(audit_folder, name, calls):
    assert len(fields(audit_folder(a=sample(name), b=sample(name)), "call_id")) == 2 * calls


def test_responses_are_told_apart_when_a_server_gives_all_one_id(audit):
    same = [line | {"message": line["message"] | {"id": "msg_1"}} if line in MESSAGES else line for line in SESSION]
    names = "turn", "call_id", "rule", "ran"
    assert fields(audit(same), *names) == fields(audit(SESSION), *names)
