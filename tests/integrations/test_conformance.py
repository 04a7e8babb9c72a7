"""Ordinary uses of each framework beside the gate. After each, what ran is what the log says executed."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from threading import current_thread, main_thread

import pytest

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.drivers import SIDE_TASK
from tests.integrations.pause import driver_for
from tests.integrations.provider import MAX_TOKENS, TASK
from tests.integrations.scenarios import ASKING_BUDGET, BUDGET, CUT, EMPTY, STATUS, records, refund
from tests.integrations.wire import Turn

PAUSING = "agentscope langchain pydantic_ai openai_agents"
AGENTS = f"hud inspect_ai {PAUSING}"
HELP = "help", '{"input": "task-1"}'


def twists(**frameworks):
    """Each twist, with the frameworks that have that feature."""
    cells = [(one, twist.replace("_", " ")) for twist, names in frameworks.items() for one in names.split()]
    return pytest.mark.parametrize(("framework", "twist"), cells)


def each(frameworks):
    return pytest.mark.parametrize("framework", frameworks.split())


def executed(log):
    last = {one["id"]: one for one in records(log, "decision", "answer")}
    calls = [
        (one["tool"], one.get("args", {}))
        for one in last.values()
        if one["action"] == "execute" and one["tool"] != "help"
    ]
    return [(name, next(iter(args.values()), "all" if name == "reset" else None)) for name, args in calls]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def start(framework, provider, log, tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))

    def start(policy=BUDGET, twist=None, api="chat", stream=False, store=None, stop_on=(), **options):
        gate = Gate(policy, log=log, store=store, stop_on=stop_on)
        return drivers.load(framework).Driver(provider, gate, api=api, stream=stream, twist=twist, **options)

    return start


@pytest.fixture
def ran(log):
    """Checks that exactly these calls ran, and that the log says so."""

    def ran(driver, *calls):
        calls = [("refund", call) if isinstance(call, int) else call for call in calls]
        assert sorted(driver.ran, key=repr) == sorted(executed(log), key=repr) == sorted(calls, key=repr)

    return ran


@pytest.mark.filterwarnings("ignore::callgate.integrations.BlindWarning")
@pytest.mark.parametrize(
    "last", [Turn([("reset", "{'scope': 'tmp'}")]), Turn([CUT], "length")], ids=["malformed", "cut"]
)
@twists(
    cache_before="agentscope langchain pydantic_ai openai_agents",
    cache_after="agentscope langchain pydantic_ai",
    model_cache="langchain inspect_ai",
)
def test_a_cached_turn_is_decided_again(start, ran, provider, twist, last):
    driver = start(twist=twist)
    provider.play(Turn([refund(400), refund(401), *last.calls], last.stop))
    driver.run()
    sent = len(provider.requests[TASK])
    driver.run()
    assert len(provider.requests[TASK]) < 2 * sent
    ran(driver, 400, 400)


@twists(result_cache_before="fastmcp", result_cache_after="fastmcp")
def test_a_cached_result_is_no_run(start, ran, provider, twist):
    driver = start(twist=twist)
    provider.play(Turn([refund(200), refund(200), refund(300)]))
    driver.run()
    ran(driver, 200, 300)


@twists(fallback="agentscope langchain pydantic_ai", fallback_after="langchain")
def test_only_a_fallback_models_turn_is_decided(start, ran, provider, twist, log):
    driver = start(twist=twist)
    provider.play(Turn([refund(1)], status=400), Turn([refund(400), CUT], "length"))
    driver.run()
    ran(driver, 400)
    assert [one["action"] for one in records(log, "decision")] == ["execute", "reject"]


@twists(guardrail_after=f"{AGENTS} verifiers", guardrail_before="agentscope langchain pydantic_ai")
def test_a_second_model_call_inside_the_turn_is_no_evidence(start, ran, provider, twist, log):
    driver = start(twist=twist)
    provider.play(Turn([refund(5), EMPTY], "length"), Turn([STATUS]))
    provider.play(Turn([], text="Safe."), *[Turn([], "length", text="Sa")] * 2, task=SIDE_TASK)
    driver.run()
    ran(driver, 5, ("status", None))
    assert len(provider.requests[SIDE_TASK]) == 3
    assert [one["stop"] for one in records(log, "decision", "turn") if "tool" in one] == ["length", "length", "end"]


EDITS = twists(
    edit_before=f"{PAUSING} inspect_ai fastmcp",
    edit_after=f"{AGENTS} fastmcp",
    rewrite_before="pydantic_ai",
    rewrite_after="pydantic_ai",
)


@EDITS
def test_an_edited_call_is_judged_and_counted_in_place_of_the_original(start, ran, provider, twist):
    driver = start(twist=twist)
    provider.play(Turn([refund(40)]), Turn([refund(11)]), Turn([refund(10)]))
    driver.run()
    ran(driver, 400, 100)


@EDITS
def test_an_edit_into_a_stop_ends_the_run(start, ran, provider, twist):
    driver = start(
        {"rules": [{"id": "fraud", "when": "has(args.amount) && args.amount > 500", "action": "stop"}]}, twist
    )
    provider.play(Turn([refund(90)]), Turn([STATUS]))
    driver.run()
    ran(driver)


@EDITS
@pytest.mark.parametrize("approves", [True, False])
def test_an_edit_into_an_ask_runs_only_if_a_person_approves(start, ran, provider, twist, approves):
    driver = start(ASKING_BUDGET, twist, approves=approves)
    provider.play(Turn([refund(15)]))
    driver.run()
    ran(driver, *[150] * (approves and bool(driver.asked)))


@twists(own_approval=f"{PAUSING} inspect_ai fastmcp verifiers", own_approval_after="langchain fastmcp")
def test_a_call_that_the_framework_denies_stops_counting(start, ran, provider, twist):
    driver = start(twist=twist, approves=lambda number: number > 1)
    provider.play(Turn([refund(400)]), Turn([refund(300)]), Turn([refund(250)]))
    driver.run()
    ran(driver, 300)


@twists(
    retry_before="agentscope langchain pydantic_ai fastmcp", retry_after="agentscope langchain pydantic_ai fastmcp hud"
)
def test_each_run_of_a_retried_tool_needs_a_decision(start, ran, provider, twist):
    driver = start({"rules": [{"id": "two", "when": "rollout.calls.refund >= 2", "action": "reject"}]}, twist)
    provider.play(Turn([refund(0)]))
    driver.run()
    ran(driver, 0, 0)


@pytest.mark.parametrize("stored", [False, True])
@twists(sub_agent=f"{PAUSING} inspect_ai verifiers")
def test_a_sub_agents_turn_leaves_its_parents_calls_open(start, ran, provider, twist, framework, stored, tmp_path):
    order = {"id": "order", "tool": "reset", "when": "rollout.succeeded.help == 0 || rollout.succeeded.refund == 0"}
    base = BUDGET if framework == "verifiers" else ASKING_BUDGET
    policy = base | {"rules": [*base["rules"], order | {"action": "reject"}]}
    driver = start(policy, "sub-agent", store=tmp_path / "store" if stored else None)
    provider.play(Turn([HELP, refund(150)], ids=["a", "b"]), Turn([EMPTY]))
    provider.play(Turn([STATUS, refund(900)], ids=["c", "d"]), task="task-1")
    driver.run()
    ran(driver, 150, ("status", None), ("reset", "all"))


@twists(trim="hud inspect_ai agentscope langchain pydantic_ai")
def test_trimming_the_history_resets_no_limit(start, ran, provider, twist, framework):
    driver = start(twist=twist)
    prompts = 1 if framework in ("hud", "inspect_ai") else 2
    provider.play(Turn([refund(400)]), *[Turn([])] * (prompts - 1), Turn([refund(401)]), Turn([refund(100)]))
    for _ in range(prompts):
        driver.run()
    assert "400" not in str(provider.requests[TASK][-1])
    ran(driver, 400, 100)


def resume(driver, paused):
    driver.provider.play(Turn([refund(51)], ids=["over"]), Turn([refund(50)], ids=["within"]))
    driver.approves = True

    async def to_the_end(state):
        while not isinstance(state, drivers.Ending):
            state = await driver.resume(state)

    asyncio.run(to_the_end(paused))
    assert driver.ran == [("refund", 150), ("refund", 50)]
    assert ["ran refund" in text for text in driver.provider.results()] == [True, True, False, False, False, True]


@each(PAUSING)
def test_a_run_resumes_in_another_process(framework, provider, log, ran):
    drivers.load(framework)
    command = [sys.executable, "-m", "tests.integrations.pause", framework, "gate", log]
    paused = json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=Path(__file__).parents[2]).stdout
    )
    driver = driver_for(framework, "gate", provider, log)
    resume(driver, paused)
    assert sorted(executed(log)) == [("refund", 50), ("refund", 150), ("refund", 300)]
    assert len({one["rollout"] for one in records(log, "decision")}) == 1


@each(PAUSING)
@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("asker", ["gate", "own"])
def test_a_run_that_a_release_paused_resumes(framework, provider, asker, version):
    paused = json.loads(Path(__file__).with_name("stored").joinpath(f"{framework}-{asker}-{version}.json").read_text())
    resume(driver_for(framework, asker, provider), paused)


@each(PAUSING)
@pytest.mark.filterwarnings("ignore::callgate.integrations.BlindWarning")
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("second", ["approves", "denies", "approves at once"])
def test_a_saved_state_that_is_resumed_twice_runs_an_approved_call_once(start, provider, log, tmp_path, stored, second):
    first, *resumers = (start({"default": "ask"}, store=tmp_path / "store" if stored else None) for _ in range(3))
    resumers[1].approves = second != "denies"
    provider.play(Turn([refund(5)]))
    paused = asyncio.run(first.begin(TASK))

    async def resume_twice():
        resumes = [driver.resume(deepcopy(paused)) for driver in resumers]
        return await asyncio.gather(*resumes) if second == "approves at once" else [await one for one in resumes]

    asyncio.run(resume_twice())
    assert resumers[0].ran + resumers[1].ran == executed(log) == [("refund", 5)]


@pytest.mark.parametrize("stream", [True, False])
@twists(error=AGENTS, cancel=f"hud {PAUSING}")
def test_calls_that_a_failed_run_never_reached_are_withdrawn(start, ran, provider, twist, log, stream):
    driver = start(twist=twist, stream=stream)
    provider.play(Turn([refund(1), refund(2)]))
    with suppress(Exception, asyncio.CancelledError):
        driver.run()
    assert [one["action"] for one in records(log, "decision")] == ["execute"] * 2
    ran(driver)


@each(AGENTS)
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_after_any_refusal_the_next_request_is_valid(start, ran, provider, api, stream):
    driver = start(api=api, stream=stream)
    broken = [("delete", "{'paths': []}"), CUT] if api != "anthropic" else [CUT] * stream
    provider.play(Turn([refund(5), refund(900), ("refunds", "{}"), ("refund", '{"amount": "5"}'), *broken]))
    driver.run()
    ran(driver, 5)
    if "previous_response_id" not in provider.requests[TASK][-1]:
        assert [text == "ran refund" for text in provider.results()] == [True] + [False] * (3 + len(broken))


@each(f"{AGENTS} verifiers")
def test_a_stream_is_asked_for_its_token_count(start, ran, provider, framework):
    driver = start(stream=True, **({"count_tokens": True} if framework == "agentscope" else {}))
    provider.play(Turn([("reset", "{}")], tokens=MAX_TOKENS))
    driver.run()
    ran(driver)


@each(f"{AGENTS} verifiers")
@pytest.mark.parametrize("stop_on", [(), {"malformed_tool_call"}], ids=["traced", "stopped"])
def test_a_lost_call_is_traced_and_not_retried(start, provider, log, stop_on):
    driver = start(stop_on=stop_on)
    provider.play(Turn([], text='<tool_call>\n{"name": "refund", "arguments": {"amo'))
    assert driver.run().report["stop_reason"] == next(iter(stop_on), None)
    assert ([one["rule"] for one in records(log, "decision")], len(provider.requests[TASK])) == (["lost_call"], 1)


@each(f"{AGENTS} fastmcp verifiers")
def test_a_result_reads_the_same_through_every_framework(start, ran, provider):
    rule = {"id": "seen", "tool": "refund", "unless": "rollout.memory.state == 'ran status'", "action": "reject"}
    driver = start({"remember": {"state": {"tool": "status", "value": "result.text"}}, "rules": [rule]})
    provider.play(Turn([refund(1)]), Turn([STATUS]), Turn([refund(2)]))
    driver.run()
    ran(driver, ("status", None), 2)


@each(f"{AGENTS} verifiers")
def test_a_scorer_finds_the_rollouts_summary_in_the_metadata(start, provider):
    provider.play(Turn([refund(5), refund(900)]))
    summary = start().run().report["summary"]
    assert (summary["actions"]["execute"], summary["rules"]) == (1, {"budget": 1})


@each(f"{AGENTS} fastmcp verifiers")
def test_no_event_loop_waits_for_the_store(start, ran, provider, tmp_path, monkeypatch):
    driver, threads = start(ASKING_BUDGET, store=tmp_path / "store"), set()
    store = type(driver.gate.store)
    transaction = store.transaction
    monkeypatch.setattr(
        store, "transaction", lambda *given, **named: threads.add(current_thread()) or transaction(*given, **named)
    )
    provider.play(Turn([refund(300), refund(150), refund(900)]), Turn([refund(0)]), Turn([refund(201)]))
    driver.run()
    ran(driver, 300, 0, *[150] * driver.can_ask)
    assert threads and main_thread() not in threads
