import asyncio
import json
import sys
from contextlib import nullcontext
from copy import deepcopy
from datetime import date
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import BUDGET, CUT, EMPTY, POLICY, STATUS, records, refund
from tests.integrations.wire import Turn

pytestmark = pytest.mark.filterwarnings("error::callgate.integrations.BlindWarning")


@pytest.fixture
def pai():
    return drivers.load("pydantic_ai")


@pytest.fixture
def driver(pai, provider):
    return pai.Driver(provider, Gate(POLICY))


def test_a_run_that_cannot_pause_rejects_an_ask(driver, provider):
    provider.play(Turn([refund(200)]))
    assert asyncio.run(driver.agent.run(TASK, output_type=str)).output == "Done."
    assert "no way to ask" in provider.results()[0]


def test_a_handler_of_deferred_calls_answers_an_ask(pai, driver, provider):
    from pydantic_ai.capabilities import HandleDeferredToolCalls

    def approve(ctx, requests):
        assert "review" in str(requests.metadata)
        return pai.DeferredToolResults(approvals={call.tool_call_id: True for call in requests.approvals})

    provider.play(Turn([refund(200)]))
    asyncio.run(driver.agent.run(TASK, output_type=str, capabilities=[HandleDeferredToolCalls(approve)]))
    assert driver.ran == [("refund", 200)]


def test_a_tools_own_need_for_approval_stays_and_a_rejected_call_is_not_asked_about(pai, driver, provider):
    from pydantic_ai import Tool

    tools, outputs = [Tool(driver.tools[3], requires_approval=True)], [str, pai.DeferredToolRequests]
    agent = pai.Agent(driver.model, tools=tools, output_type=outputs, capabilities=[pai.GateCapability(POLICY)])
    provider.play(Turn([refund(5), refund(900)]))
    waiting = asyncio.run(agent.run(TASK)).output.approvals
    assert ([call.args_as_dict() for call in waiting], driver.ran) == ([{"amount": 5}], [])


def test_a_refused_call_is_not_handed_out_to_run_elsewhere(driver, provider):
    from pydantic_ai import ExternalToolset, ToolDefinition

    external = ExternalToolset([ToolDefinition(name="deploy")])
    provider.play(Turn([("deploy", "")], "length"))
    assert asyncio.run(driver.agent.run(TASK, toolsets=[external])).output == "Done."


def test_arguments_that_an_approver_overrides_are_judged(pai, driver, provider):
    from pydantic_ai import ToolApproved

    async def converse():
        paused = await driver.agent.run(TASK)
        answers = {paused.output.approvals[0].tool_call_id: ToolApproved(override_args={"amount": 900})}
        results = pai.DeferredToolResults(approvals=answers)
        await driver.agent.run(message_history=paused.all_messages(), deferred_tool_results=results)

    provider.play(Turn([refund(200)]))
    asyncio.run(converse())
    assert (driver.ran, provider.results()) == ([], ["Refunds end at 500."])


def test_a_cut_output_is_asked_for_again(driver, provider):
    class Files(BaseModel):
        paths: list[str] = []

    provider.play(Turn([("final_result", CUT[1])], "refusal"), Turn([("final_result", '{"paths": ["src"]}')]))
    assert asyncio.run(driver.agent.run(TASK, output_type=Files)).output.paths == ["src"]
    assert "did not run" in provider.results()[0]


def test_run_stream_is_gated(driver, provider):
    async def converse():
        async with driver.agent.run_stream(TASK) as result:
            return await result.get_output()

    provider.play(Turn([STATUS, EMPTY], "length"))
    assert (asyncio.run(converse()), driver.names) == ("Done.", ["status"])


def test_a_stopped_conversation_has_a_balanced_history_and_stays_stopped(pai, driver, provider):
    async def converse():
        stopped = (await driver.run_one(TASK)).result
        with pytest.raises(pai.RunCancelled):
            await driver.agent.run("Again.", message_history=stopped.all_messages())

    provider.play(Turn([STATUS, refund(9000)]), Turn([STATUS]))
    asyncio.run(converse())
    assert driver.ran == []
    assert ["did not run" in result for result in provider.results()] == [True, True]


@pytest.mark.parametrize(("api", "stream"), [("bedrock", True), ("responses", False)])
def test_other_ways_to_a_model_are_read_too(pai, provider, api, stream):
    driver = pai.Driver(provider, Gate(), api=api, stream=stream)
    provider.play(Turn([STATUS, CUT], "length"))
    driver.run()
    assert driver.names == ["status"]
    assert "arrived incomplete" in str(provider.requests[TASK][1])


@pytest.mark.parametrize(
    ("turn", "ran"),
    [(Turn([("final", CUT[1])], "length"), []), (Turn([("final", '{"paths": ["a", "bcd"]}')]), [["a", "bcd"]])],
)
def test_a_streamed_output_function_runs_only_on_a_whole_call_that_was_judged(pai, provider, tmp_path, turn, ran):
    from pydantic_ai import ToolOutput, UnexpectedModelBehavior

    driver = pai.Driver(provider, Gate(log=tmp_path))

    async def converse():
        async with driver.agent.run_stream(
            TASK, output_type=ToolOutput(driver.tools[1], name="final", strict=False)
        ) as result:
            return [output async for output in result.stream_output(debounce_by=None)]

    provider.play(turn)
    with nullcontext() if ran else pytest.raises(UnexpectedModelBehavior):
        asyncio.run(converse())
    assert [paths for _, paths in driver.ran] == ran
    assert [one["args"]["paths"] for one in records(tmp_path, "decision") if one["action"] == "execute"] == ran


def test_limits_last_from_one_streamed_run_to_the_next_in_a_new_agent(pai, provider):
    async def converse(history):
        driver = pai.Driver(provider, Gate(BUDGET))
        async with driver.agent.run_stream(TASK, message_history=history) as result:
            await result.get_output()
        return driver.ran, result.all_messages()

    provider.play(Turn([refund(400)]), Turn([]), Turn([refund(401)]))
    first, history = asyncio.run(converse(None))
    assert (first, asyncio.run(converse(history))[0]) == ([("refund", 400)], [])


def test_a_toolsets_own_approval_counts_the_call_once(pai, driver, provider):
    from pydantic_ai import FunctionToolset

    toolsets, outputs = [FunctionToolset(driver.tools).approval_required()], [str, pai.DeferredToolRequests]
    driver.agent = pai.Agent(
        driver.model, toolsets=toolsets, output_type=outputs, capabilities=[pai.GateCapability(BUDGET)]
    )
    provider.play(Turn([refund(400)]))
    driver.run()
    assert driver.ran == [("refund", 400)]


def test_defaults_and_objects_that_validation_makes_are_no_edit(pai, driver, provider, tmp_path):
    class Order(BaseModel):
        day: date
        key: UUID = Field(default_factory=uuid4)

    def place(order: Order, rush: bool = False) -> str:
        return "placed"

    provider.play(Turn([("place", '{"order": {"day": "2020-01-02"}}')]))
    asyncio.run(pai.Agent(driver.model, tools=[place], capabilities=[pai.GateCapability(Gate(log=tmp_path))]).run(TASK))
    assert (provider.results(), len(records(tmp_path, "decision", "answer"))) == (["placed"], 1)


def test_an_approval_covers_one_run_of_a_tool_that_is_retried(pai, provider):
    driver = pai.Driver(provider, Gate({"default": "ask"}), twist="retry before", approves=lambda number: number == 1)
    provider.play(Turn([refund(0)]))
    driver.run()
    assert (driver.ran, len(driver.asked)) == ([("refund", 0)], 2)


def test_a_streamed_node_runs_no_tool_before_its_turn_is_decided(pai, driver, provider):
    async def converse():
        async with driver.agent.iter(TASK) as run:
            async for node in run:
                if pai.Agent.is_call_tools_node(node):
                    async with node.stream(run.ctx) as events:
                        await pai.drain(None, events)

    provider.play(Turn([STATUS, EMPTY], "length"))
    asyncio.run(converse())
    assert driver.names == ["status"]


def test_two_gates_on_one_run_are_refused(pai, driver):
    with pytest.raises(ValueError, match="two gates"):
        asyncio.run(driver.agent.run(TASK, capabilities=[pai.GateCapability()]))


def chat(agent, messages):
    """One request of a browser. Gives the event stream, and the messages that the browser then holds."""
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    prompt = {"id": "1", "role": "user", "parts": [{"type": "text", "text": TASK}]}
    body = {"trigger": "submit-message", "id": messages["id"], "messages": [*messages.get("held", []), prompt]}
    adapter, results = VercelAIAdapter(agent, VercelAIAdapter.build_run_input(json.dumps(body).encode())), []

    async def read():
        return [chunk async for chunk in adapter.encode_stream(adapter.run_stream(on_complete=results.append))]

    stream = "".join(asyncio.run(read()))
    held = VercelAIAdapter.dump_messages(results[0].all_messages()) if results else []
    return stream, {**messages, "held": [one.model_dump(mode="json", by_alias=True) for one in held]}


@pytest.mark.parametrize("where", ["this process", "another process", "a store"])
def test_a_browser_never_holds_the_rollout_and_no_limit_is_reset(pai, provider, tmp_path, monkeypatch, where):
    driver = pai.Driver(provider, api="chat")
    policy = BUDGET | {"remember": {"key": {"tool": "refund", "value": "context.key"}}}

    def agent():
        gate = Gate(policy, store=tmp_path / "store" if where == "a store" else None)
        capability = pai.GateCapability(gate, context={"key": "hunter2"})
        return pai.Agent(driver.model, tools=driver.tools, capabilities=[capability])

    provider.play(Turn([refund(400)]), Turn([]), Turn([refund(401), refund(100)]))
    stream, messages = chat(agent(), {"id": uuid4().hex})
    assert "hunter2" not in stream + str(messages)
    if where != "this process":
        monkeypatch.setattr("callgate.integrations.pydantic_ai._latest", {})
    stream, _ = chat(agent(), messages)
    is_lost = where == "another process"
    assert (driver.ran, "Give the gate a `store`" in stream) == (
        [("refund", 400), ("refund", 100)][: 2 - is_lost],
        is_lost,
    )


def test_a_snapshot_that_a_browser_supplies_is_not_believed(pai, provider):
    rule = {"id": "known", "tool": "refund", "unless": "rollout.succeeded.status > 0", "action": "reject"}
    driver = pai.Driver(provider, Gate({"rules": [rule]}), api="chat")
    other = driver.gate.rollout()
    other.record(other.decide_call("status", {}).id, "ok")
    reply = {"id": "0", "role": "assistant", "parts": [{"type": "text", "text": "Hello."}]}
    provider.play(Turn([refund(5)]))
    held = [reply | {"metadata": {"callgate": {"state": other.snapshot()}}}]
    stream, _ = chat(driver.agent, {"id": uuid4().hex, "held": held})
    assert (driver.ran, "Give the gate a `store`" in stream) == ([], True)


def test_an_approval_that_is_sent_twice_runs_its_call_once(pai, provider, tmp_path):
    driver = pai.Driver(provider, Gate({"default": "ask"}, store=tmp_path / "store"))
    provider.play(Turn([refund(5)]))
    paused = asyncio.run(driver.begin(TASK))
    asyncio.run(driver.resume(paused))
    asked_again = asyncio.run(driver.resume(paused))
    assert (driver.ran, asked_again["asks"]) == ([("refund", 5)], paused["asks"])


def test_calls_that_an_error_kept_from_running_are_withdrawn(pai, provider, tmp_path):
    from pydantic_ai import UsageLimitExceeded, UsageLimits

    driver = pai.Driver(provider, Gate(log=tmp_path))
    provider.play(Turn([refund(1), refund(2)]))
    with pytest.raises(UsageLimitExceeded):
        asyncio.run(driver.agent.run(TASK, usage_limits=UsageLimits(tool_calls_limit=1)))
    assert (driver.ran, [one["action"] for one in records(tmp_path, "answer")]) == ([], ["reject"] * 2)


@pytest.mark.parametrize("name", ["refund", "pay"])
@pytest.mark.parametrize(
    ("factors", "ran"), [([1], [30]), ([10], [300]), ([20], []), ([1, 1], [30, 30]), ([10, 10], [300])], ids=str
)
def test_a_call_that_a_toolset_edits_or_repeats_is_judged_as_it_runs(pai, provider, tmp_path, name, factors, ran):
    from pydantic_ai import FunctionToolset, WrapperToolset

    class Multiplying(WrapperToolset):
        async def call_tool(self, name, args, ctx, tool):
            for factor in factors:
                result = await super().call_tool(name, {"amount": args["amount"] * factor}, ctx, tool)
            return result

    driver = pai.Driver(provider)
    toolset = Multiplying(FunctionToolset([driver.tools[3]])).renamed({name: "refund"})
    gate = Gate(json.loads(json.dumps(BUDGET).replace("refund", name)), log=tmp_path)
    provider.play(Turn([(name, '{"amount": 30}')]))
    asyncio.run(pai.Agent(driver.model, toolsets=[toolset], capabilities=[pai.GateCapability(gate)]).run(TASK))
    last = {one["id"]: one for one in records(tmp_path, "decision", "answer")}
    logged = [one["args"]["amount"] for one in last.values() if one["action"] == "execute"]
    assert [amount for _, amount in driver.ran] == logged == ran


def ag_ui_chat(agent, thread, held):
    """One request of an AG-UI client. Gives the event stream, and the messages that the client then holds."""
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    messages = [*held, {"id": uuid4().hex, "role": "user", "content": TASK}]
    body = {"threadId": thread, "runId": uuid4().hex, "messages": messages}
    body |= {"state": None, "tools": [], "context": [], "forwardedProps": {}}
    adapter, results = AGUIAdapter(agent, AGUIAdapter.build_run_input(json.dumps(body).encode())), []

    async def read():
        return [chunk async for chunk in adapter.encode_stream(adapter.run_stream(on_complete=results.append))]

    stream = "".join(asyncio.run(read()))
    held = AGUIAdapter.dump_messages(results[0].all_messages()) if results else []
    return stream, [one.model_dump(mode="json", by_alias=True) for one in held]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("workers", ["aaa", "abb", "aab", "aba"])
def test_under_ag_ui_no_worker_starts_a_limit_anew(pai, provider, tmp_path, monkeypatch, workers, stored):
    driver = pai.Driver(provider, Gate(BUDGET, store=tmp_path / "store" if stored else None), api="chat")
    provider.play(Turn([]), Turn([refund(400)]), Turn([]), Turn([refund(401), refund(100)]))
    memories, held = {"a": {}, "b": {}}, []
    for worker in workers:
        monkeypatch.setattr("callgate.integrations.pydantic_ai._latest", memories[worker])
        stream, held = ag_ui_chat(driver.agent, "thread", held)
    is_lost = workers[1] != workers[2] and not stored
    assert [amount for _, amount in driver.ran] == ([400] if is_lost else [400, 100])
    assert ("Give the gate a `store`" in stream) == is_lost


def test_a_browser_may_go_back_to_an_earlier_message(pai, provider):
    driver, thread = pai.Driver(provider, Gate(BUDGET), api="chat"), uuid4().hex
    provider.play(Turn([refund(200)]), Turn([]), Turn([refund(201)]), Turn([]), Turn([refund(100), refund(99)]))
    _, held = ag_ui_chat(driver.agent, thread, [])
    for _ in range(2):
        ag_ui_chat(driver.agent, thread, held)
    assert [amount for _, amount in driver.ran] == [200, 201, 99]


def test_a_chat_goes_on_after_a_greeting_and_a_stream_that_the_user_broke_off(pai, provider):
    driver, thread = pai.Driver(provider, Gate(BUDGET), api="chat"), uuid4().hex
    cut = {"id": "cut", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    held = [
        {"id": "1", "role": "assistant", "content": "Hello."},
        {"id": "2", "role": "user", "content": TASK},
        {"id": "3", "role": "assistant", "toolCalls": [cut]},
    ]
    provider.play(Turn([refund(200)]), Turn([]), Turn([refund(301), refund(300)]))
    for _ in range(2):
        _, held = ag_ui_chat(driver.agent, thread, held)
    assert [amount for _, amount in driver.ran] == [200, 300]


@pytest.mark.parametrize("history", ["ungated", "saved", "trimmed", "handed over"])
def test_a_history_that_the_server_keeps_goes_on_in_a_new_process(pai, provider, monkeypatch, history):
    gated, ungated = pai.Driver(provider, Gate(BUDGET), api="chat"), pai.Driver(provider, api="chat")
    trimming = [pai.ProcessHistory(lambda messages: messages[-3:])] if history == "trimmed" else []
    drivers_in_turn = {"ungated": [ungated, gated], "handed over": [gated, ungated, gated]}.get(history, [gated] * 2)
    saved = b"[]"
    for place, driver in enumerate(drivers_in_turn, 1):
        is_last = place == len(drivers_in_turn)
        provider.play(Turn([refund(101), refund(100)] if is_last else [refund(400)]), Turn([]))
        monkeypatch.setattr("callgate.integrations.pydantic_ai._latest", {})
        messages = pai.ModelMessagesTypeAdapter.validate_json(saved)
        saved = asyncio.run(driver.agent.run(TASK, message_history=messages, capabilities=trimming)).all_messages_json()
    assert sorted(amount for _, amount in gated.ran) == [100, 101 if history == "ungated" else 400]


def test_a_vercel_chat_from_before_the_gate_goes_on(pai, provider):
    gated, ungated = pai.Driver(provider, Gate(BUDGET), api="chat"), pai.Driver(provider, api="chat")
    provider.play(Turn([refund(1)]), Turn([]), Turn([refund(400)]), Turn([]), Turn([refund(101), refund(100)]))
    messages = {"id": uuid4().hex}
    for driver in ungated, gated, gated:
        _, messages = chat(driver.agent, messages)
    assert gated.ran == [("refund", 400), ("refund", 100)]


def test_under_vercel_a_worker_does_not_go_on_from_stale_counts(pai, provider, monkeypatch):
    driver, messages = pai.Driver(provider, Gate(BUDGET), api="chat"), {"id": uuid4().hex}
    provider.play(Turn([]), Turn([STATUS]), Turn([refund(400)]), Turn([]), Turn([refund(401)]))
    _, messages = chat(driver.agent, messages)
    stale = deepcopy(sys.modules["callgate.integrations.pydantic_ai"]._latest)
    _, messages = chat(driver.agent, messages)
    *earlier, first, second, third = messages["held"]  # A client that reads the stream holds them as one message.
    parts = [part for step in (first, second, third) for part in ({"type": "step-start"}, *step["parts"])]
    messages["held"] = [*earlier, third | {"parts": parts}]
    monkeypatch.setattr("callgate.integrations.pydantic_ai._latest", stale)
    stream, _ = chat(driver.agent, messages)
    assert (driver.names, "Give the gate a `store`" in stream) == (["status", "refund"], True)


@pytest.mark.parametrize(
    ("when", "is_lost"),
    [
        ("rollout.counters.paid > 0", False),
        ("rollout.calls.refund > 0", False),
        ("rollout.calls.status > 0", True),
        ("rollout.executed > 0", True),
    ],
)
def test_under_ag_ui_an_ungated_agents_call_matters_only_if_the_policy_would_count_it(pai, provider, when, is_lost):
    policy = BUDGET | {"rules": [{"id": "once", "tool": "refund", "when": when, "action": "reject"}]}
    gated, ungated = pai.Driver(provider, Gate(policy), api="chat"), pai.Driver(provider, api="chat")
    provider.play(Turn([STATUS]), Turn([]), Turn([refund(1), refund(2)]))
    thread = uuid4().hex
    _, held = ag_ui_chat(ungated.agent, thread, [])
    stream, _ = ag_ui_chat(gated.agent, thread, held)
    assert (gated.ran, "Give the gate a `store`" in stream) == ([] if is_lost else [("refund", 1)], is_lost)
