"""The samples' calls each made a file with the call's own name, so what ran is known from outside the transcript."""

import gzip

import pytest

from tests.audit.samples import SAMPLES, fields, sample

RAN = {"good", "closed", "first", "second", "fails", "hidden", "last"}


def outcomes(outcome):
    """The calls that ran, and those of them that would have been refused."""
    ran = {id.removeprefix("call_"): action for id, action, ran in fields(outcome, "call_id", "action", "ran") if ran}
    return set(ran), {name for name, action in ran.items() if action != "execute"}


@pytest.mark.parametrize(
    ("name", "ran", "cut"),
    [
        ("claude-code.jsonl", RAN, {"closed", "second", "hidden"}),
        ("pairs.jsonl", RAN, {"closed", "second", "hidden"}),
        ("hud.jsonl", RAN, {"closed", "second"}),  # A trace does not hold the token limit.
        ("codex.jsonl", {"good", "fails", "closed"}, {"closed"}),
        ("with-subagent.jsonl", {"agent", "good", "closed"}, {"closed"}),
    ],
)
def test_exactly_the_cut_calls_that_ran_are_found(command, name, ran, cut):
    outcome = command("audit", SAMPLES / name, "--json")
    assert outcomes(outcome) == (ran, cut)
    assert "Left out" not in outcome.err


def test_a_given_token_limit_shows_the_cut_that_hud_keeps_no_sign_of(command):
    plain, limited = (command("audit", SAMPLES / "hud.jsonl", "--json", *more) for more in ([], ["--max-tokens", 64]))
    assert "A cut under a normal stop could not be seen in 6 turns (5 with calls)" in plain.err
    assert outcomes(limited) == (RAN, {"closed", "second", "hidden"})
    assert "could not be seen" not in limited.err


def test_a_transcripts_own_token_limit_goes_before_the_option(command):
    outcome = command("audit", SAMPLES / "pairs.jsonl", "--json", "--max-tokens", 2)
    assert outcomes(outcome) == (RAN, {"closed", "second", "hidden"})


def test_a_subagent_is_read_once_and_counts_toward_its_session(command, write):
    write("logs/s.jsonl", (SAMPLES / "with-subagent.jsonl").read_bytes())
    child = write("logs/s/subagents/agent-1.jsonl", next(SAMPLES.glob("*/subagents/*")).read_bytes())
    policy = write("p.json", {"rules": [{"id": "late", "when": "rollout.calls.Agent > 0", "action": "reject"}]})
    found = fields(command("audit", "logs", "--json", "--policy", policy), "file", "call_id", "action")
    assert found[1:] == [
        ("logs/s.jsonl", "call_agent", "execute"),
        (child, "call_good", "reject"),
        (child, "call_closed", "reject"),
    ]


def test_a_null_stop_reason_in_a_session_is_no_cut(audit):
    lines = [line for line in sample("claude-code.jsonl") if line["type"] in ("user", "assistant")][:3]
    lines[1]["message"]["stop_reason"] = None
    outcome = audit(lines)
    assert fields(outcome, "action", "stop", "ran") == [("execute", None, True)]
    assert "could not be seen in 1 turn" in outcome.err


@pytest.mark.parametrize(
    ("sign", "text", "ran"),
    [
        ({"toolCallEnded": "stopped_during_run"}, "The user doesn't want to proceed with this tool use.", True),
        ({"toolDenialBeforeRun": True}, "Interrupted.", False),
    ],
)
def test_a_call_that_the_user_interrupted_ran_only_if_it_had_begun(audit, sign, text, ran):
    lines = [line for line in sample("claude-code.jsonl") if line["type"] in ("user", "assistant")][:3]
    lines[2] |= sign
    lines[2]["message"]["content"][0] |= {"is_error": True, "content": text}
    assert fields(audit(lines), "ran") == [(ran,)]


def test_a_result_between_the_blocks_of_a_response_does_not_split_it(audit):
    lines = [line for line in sample("claude-code.jsonl") if line["type"] in ("user", "assistant")]
    first, second, first_result, second_result = lines[7:11]
    found = fields(audit([first, first_result, second, second_result, first]), "turn", "action", "ran")
    assert found == [(1, "execute", True), (1, "reject", True)]


def test_rules_see_a_sessions_folder_as_they_do_in_the_hook(audit):
    policy = {"rules": [{"id": "here", "when": 'context.cwd == "/project"', "action": "ask"}]}
    for name in "claude-code.jsonl", "codex.jsonl":
        assert fields(audit(sample(name), policy=policy), "action", "rule")[0] == ("ask", "here")


def test_codex_shows_a_cut_by_its_error_when_the_item_has_no_status(audit):
    lines = sample("codex.jsonl")
    for line in lines:
        line["payload"].pop("status", None)
    assert outcomes(audit(lines))[1] == {"closed"}


def test_a_command_that_failed_in_codex_is_no_success(audit):
    rule = {"id": "two", "when": "rollout.succeeded.exec_command > 1", "action": "reject"}
    assert ("two",) not in fields(audit(sample("codex.jsonl"), policy={"rules": [rule]}), "rule")


def test_a_hud_trace_is_read_without_the_providers_bodies(audit):
    steps = [span["attributes"]["hud.payload"] | {"raw": None} for span in sample("hud.jsonl")]
    assert outcomes(audit([{"steps": steps}])) == (RAN, {"closed", "second"})


def test_a_compressed_session_keeps_its_subagents(command, write):
    write("logs/s.jsonl.gz", gzip.compress((SAMPLES / "with-subagent.jsonl").read_bytes()))
    write("logs/s/subagents/agent-1.jsonl.gz", gzip.compress(next(SAMPLES.glob("*/subagents/*")).read_bytes()))
    assert "of 1 rollout, from 2 files" in command("audit", "logs").out


def test_subagents_side_by_side_in_printed_output_keep_their_responses_whole(audit):
    def line(agent, id):
        message = {"id": agent, "content": [{"type": "tool_use", "id": id, "name": "Read", "input": {}}]}
        return {"type": "assistant", "uuid": id, "session_id": "s", "parent_tool_use_id": agent, "message": message}

    found = fields(audit([line("one", "a"), line("two", "b"), line("one", "c")]), "rollout", "call_id", "turn")
    assert found == [("s", "a", 1), ("s", "c", 1), ("s", "b", 2)]


def test_an_exit_code_in_codexs_json_output_is_a_failure(audit):
    lines = sample("codex.jsonl")
    for line in lines:
        if line["payload"].get("type") == "function_call_output":
            line["payload"]["output"] = '{"output":"","metadata":{"exit_code":1,"duration_seconds":0.1}}'
    rule = {"id": "one", "when": "rollout.succeeded.exec_command > 0", "action": "reject"}
    assert ("one",) not in fields(audit(lines, policy={"rules": [rule]}), "rule")
