import asyncio

import pytest

from callgate import Gate
from tests.formats.templates import glm, hermes, qwen
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import CUT, EMPTY, POLICY, STATUS, records, refund
from tests.integrations.wire import Turn

pytestmark = pytest.mark.filterwarnings("error::callgate.integrations.BlindWarning")


@pytest.fixture
def verifiers():
    return drivers.load("verifiers")


@pytest.fixture
def driver(verifiers, provider, tmp_path):
    return verifiers.Driver(provider, Gate(POLICY, log=tmp_path))


@pytest.mark.parametrize(("cut", "rule"), [(CUT, "truncated_arguments"), (EMPTY, "unverifiable_arguments")])
def test_a_cut_call_is_denied_and_its_sibling_runs(driver, provider, tmp_path, cut, rule):
    provider.play(Turn([STATUS, cut], "length"))
    driver.run()
    assert (driver.names, [one.get("rule") for one in records(tmp_path, "decision")]) == (["status"], [None, rule])
    assert "incomplete" in provider.results()[1]


def test_without_the_gate_a_call_that_was_cut_before_its_arguments_runs(verifiers, provider):
    driver = verifiers.Driver(provider)
    provider.play(Turn([EMPTY], "length"))
    driver.run()
    assert driver.names == ["reset"]


def test_the_model_reads_why_a_call_did_not_run(driver, provider):
    provider.play(Turn([refund(5), refund(200), refund(900), ("refund", '{"amount": "5"}')]))
    driver.run()
    ran, asked, rejected, coerced = provider.results()
    assert (driver.ran, ran, rejected) == ([("refund", 5)], "ran refund", "Refunds end at 500.")
    assert "no way to ask" in asked and "schema" in coerced


def test_a_stop_ends_the_rollout_and_keeps_the_turn_in_the_trace(driver, provider):
    provider.play(Turn([STATUS, refund(9000)]))
    ending = driver.run()
    assert (driver.ran, ending.stop_reason) == ([], "fraud")
    assert (ending.result.stop_condition, ending.result.num_turns) == ("callgate", 1)


def test_a_harness_that_cannot_deny_a_call_is_stopped_at_a_refusal(driver, provider):
    driver.agent.harness.SUPPORTS_TOOL_INTERCEPTION = False
    provider.play(Turn([STATUS, refund(900)]))
    ending = driver.run()
    assert (ending.result.stop_condition, driver.ran) == ("callgate", [])
    assert ending.report["summary"]["actions"] == {"reject": 2}


def test_concurrent_traces_have_their_own_rollouts_and_responses(driver, provider, tmp_path):
    tasks = [f"task-{number}" for number in range(1, 5)]
    for number, task in enumerate(tasks):
        provider.play(Turn([EMPTY], "length" if number % 2 else "end"), task=task)
    driver.run_together(tasks)
    assert ["ran reset" in provider.results(task) for task in tasks] == [True, False] * 2
    assert len({one["rollout"] for one in records(tmp_path, "decision")}) == 4


@pytest.mark.parametrize("twist", ["stops at the response", "stops at the refund", "replaces the response"])
def test_calls_that_the_tasks_own_hook_held_back_do_not_count_as_executed(verifiers, provider, twist):
    driver = verifiers.Driver(provider, Gate(POLICY), twist=twist)
    provider.play(Turn([STATUS, refund(5)]))
    assert (driver.run().report["summary"]["actions"], driver.ran) == ({"reject": 2}, [])


def test_a_rollout_that_got_no_response_has_a_report_too(verifiers, provider):
    async def script(post):
        await post(CHAT, messages=[ASK])

    provider.play(Turn([], status=400))
    assert verifiers.HandDriver(provider, Gate()).play(script).report["summary"]["turns"] == 0


def test_a_task_with_a_gate_fails_in_a_session_that_has_none(driver, provider, monkeypatch):
    from verifiers.v1 import rollout, session

    monkeypatch.setattr(rollout, "RolloutSession", session.RolloutSession)
    provider.play(Turn([STATUS]))
    with pytest.raises(RuntimeError, match="has a gate"):
        driver.run()
    assert driver.ran == []


CHAT, ASK = "/v1/chat/completions", {"role": "user", "content": TASK}
AFTER_STATUS = {
    "rules": [{"id": "order", "tool": "refund", "when": "rollout.succeeded.status == 0", "action": "reject"}]
}


async def action(post, id, name=None, arguments=None):
    return (await post("/tool", tool_call_id=id, name=name, arguments=arguments)).json()["action"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_call_is_mended_in_a_responses_history(verifiers, provider, stream):
    tools = [{"type": "function", **tool["function"]} for tool in verifiers.TOOLS]

    async def script(post):
        await post("/v1/responses", input=[ASK], tools=tools, stream=stream)
        assert await action(post, "a") == "deny"
        call = {"type": "function_call", "call_id": "a", "name": CUT[0], "arguments": CUT[1]}
        result = {"type": "function_call_output", "call_id": "a", "output": "Denied."}
        await post("/v1/responses", input=[ASK, call, result], tools=tools, stream=stream)

    provider.play(Turn([CUT], "length", ids=["a"]))
    trace = verifiers.HandDriver(provider, Gate()).play(script).result
    assert "incomplete" in provider.results()[0]
    assert trace.messages[1].tool_calls[0].arguments == CUT[1]


@pytest.mark.parametrize(("is_error", "expected"), [(False, "allow"), (True, "deny")])
def test_a_result_that_anthropics_format_marks_as_an_error_is_no_success(verifiers, provider, is_error, expected):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("status", "refund")]

    async def script(post):
        await post("/v1/messages", messages=[ASK], tools=tools, stream=True)
        assert await action(post, "a") == "allow"
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "status", "input": {}}]}
        result = {"type": "tool_result", "tool_use_id": "a", "content": "Hm.", "is_error": is_error}
        await post("/v1/messages", messages=[ASK, call, {"role": "user", "content": [result]}], tools=tools)
        assert await action(post, "b") == expected

    provider.play(Turn([STATUS], ids=["a"]), Turn([refund(5)], ids=["b"]))
    verifiers.HandDriver(provider, Gate(AFTER_STATUS)).play(script)


@pytest.mark.parametrize("failure", ["Error executing tool status: down", "error: command timed out"])
def test_a_failure_that_verifiers_turned_into_text_is_no_success(verifiers, provider, failure):
    driver = verifiers.Driver(provider, Gate(AFTER_STATUS))
    driver.agent.harness.tools["status"] = lambda: failure
    provider.play(Turn([STATUS]), Turn([refund(5)]))
    assert (driver.run().report["summary"]["rules"], driver.ran) == ({"order": 1}, [])


@pytest.mark.parametrize("stored", [False, True])
def test_sub_agents_with_one_prompt_and_the_same_ids_keep_their_own_decisions(verifiers, provider, stored, tmp_path):
    async def script(post):
        twins = await asyncio.gather(*(post(CHAT, messages=[ASK], tools=verifiers.TOOLS) for _ in range(2)))
        assert await action(post, "call_0", "refund", {"amount": 5}) == "deny"
        assert await action(post, "call_0", "status", {}) == "allow"
        turns = [twin.json()["choices"][0]["message"] for twin in twins]
        for turn in sorted(turns, key=lambda turn: turn["tool_calls"][0]["function"]["name"]):
            result = {"role": "tool", "tool_call_id": "call_0", "content": ""}
            await post(CHAT, messages=[ASK, turn, result], tools=verifiers.TOOLS)
        assert [await action(post, id) for id in ("early", "late")] == ["deny", "allow"]

    first = [Turn([call], ids=["call_0"]) for call in (("status", "{}"), refund(5))]
    provider.play(*first, Turn([refund(6)], ids=["early"]), Turn([refund(7)], ids=["late"]))
    gate = Gate(AFTER_STATUS, name="twins", store=tmp_path / "store" if stored else None)
    assert verifiers.HandDriver(provider, gate).play(script).report["summary"]["actions"] == {"execute": 2, "reject": 2}


def test_each_call_that_a_script_makes_is_decided_though_the_request_lists_no_such_tool(verifiers, provider):
    async def script(post):
        await post(CHAT, messages=[ASK], tools=verifiers.TOOLS)
        assert [await action(post, "inner", "shell", {"line": "ls"}) for _ in range(2)] == ["allow", "deny"]
        assert await action(post, "other", "refund", {"amount": 9000}) == "stop"

    provider.play(Turn([STATUS]))
    once = {"id": "once", "tool": "shell", "when": "rollout.calls.shell >= 1", "action": "reject"}
    gate = Gate({"extends": [str(POLICY)], "rules": [once]})
    assert verifiers.HandDriver(provider, gate).play(script).stop_reason == "fraud"


def test_a_harness_may_turn_down_an_invalid_call_without_asking(verifiers, provider):
    async def script(post):
        turn = (await post(CHAT, messages=[ASK], tools=verifiers.TOOLS)).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": "a", "content": "No such tool."}
        assert (await post(CHAT, messages=[ASK, turn, result], tools=verifiers.TOOLS)).is_success

    provider.play(Turn([("nothing", "{}")], ids=["a"]))
    verifiers.HandDriver(provider, Gate()).play(script)
    assert "there is no tool named" in provider.results()[0]


def test_no_call_runs_under_an_id_that_a_refused_call_shares(driver, provider):
    provider.play(Turn([refund(5), refund(900), STATUS], ids=["a", "a", "b"]))
    assert (driver.run().report["summary"]["actions"], driver.names) == ({"execute": 1, "reject": 2}, ["status"])


RENDERERS = {"Qwen3": (hermes, "<|im_end|>"), "Qwen35": (qwen, "<|im_end|>"), "GLM45": (glm, "<|observation|>")}


@pytest.fixture(params=RENDERERS)
def train(request, verifiers, provider, tmp_path):
    def train(calls, finish_reason, cut_at=None, gate=POLICY):
        """One completion under the train client. Gives what ran, and the summary."""
        write, end = RENDERERS[request.param]
        text = "<think>Hm.</think>" + "".join(write(*call) for call in calls)
        text = text[: text.rindex(cut_at)] if cut_at else text + end
        driver = verifiers.TrainDriver(provider, gate and Gate(gate), tmp_path, request.param, [(text, finish_reason)])
        return driver.ran, driver.run().report.get("summary")

    return train


SOME, ALL = ("reset", {"scope": "some"}), ("reset", {"scope": "all but the notes"})


def test_in_training_a_refusal_reaches_the_model_after_the_tokens_that_it_sampled(train, provider):
    ran, summary = train([SOME, ("refund", {"amount": 900})], "stop")
    assert (ran, summary["actions"]) == ([("reset", "some")], {"execute": 1, "reject": 1})
    assert provider.prompts[1].startswith(provider.prompts[0] + "<think>Hm.</think>")
    assert "Refunds end at 500." in provider.prompts[1]


def test_in_training_the_call_before_a_cut_runs_and_the_cut_reaches_the_reward(train):
    ran, summary = train([SOME, ALL], "length", cut_at=" but")
    assert (ran, summary["tags"]["cut"], summary["stops"]["length"]) == ([("reset", "some")], 1, 1)


def test_in_training_a_draft_does_not_run_if_the_reasoning_is_cut(verifiers, provider, tmp_path):
    completions = [(f"Maybe\n{qwen(*SOME)}\nBut wait", "length")]
    for gate, ran in [(None, [("reset", "some")]), (Gate(POLICY), [])]:
        driver = verifiers.TrainDriver(provider, gate, tmp_path, "Qwen35", completions)
        driver.run()
        assert driver.ran == ran


def test_in_training_an_abort_runs_nothing_and_reaches_the_reward(train):
    assert train([SOME, ALL], "abort", cut_at=" but", gate=None)[0] == [("reset", "some")]
    ran, summary = train([SOME, ALL], "abort", cut_at=" but")
    assert (ran, summary["stops"]["error"]) == ([], 1)


def test_in_training_a_call_that_the_client_drops_is_no_clean_answer(train):
    assert train([("nothing", {"a": "b"})], "stop")[1]["rules"] == {"unknown_tool": 1}
    assert train([ALL], "stop", cut_at=" but")[1]["tags"]["malformed_tool_call"] == 1
