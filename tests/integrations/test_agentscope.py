import asyncio

import pytest
from pydantic import BaseModel

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.provider import MAX_TOKENS, TASK
from tests.integrations.scenarios import CUT, EMPTY, POLICY, STATUS, refund
from tests.integrations.wire import Turn


class Customer(BaseModel):
    name: str


@pytest.fixture
def scope():
    return drivers.load("agentscope")


@pytest.mark.parametrize(("api", "words"), [("anthropic", ["max_tokens", "end_turn"]), ("chat", ["length", "stop"])])
def test_the_reply_holds_each_turns_raw_and_normalized_stop_reason(scope, provider, api, words):
    provider.play(Turn([STATUS, CUT], "length"))
    report = scope.Driver(provider, Gate(), api=api).run().result.metadata["callgate"]
    assert [(turn["raw_stop"], turn["stop"]) for turn in report["turns"]] == [(words[0], "length"), (words[1], "end")]
    assert (report["raw_stop"], report["stop"]) == (words[1], "end")


def test_an_agent_without_the_gate_is_unchanged_though_it_shares_the_model(scope, provider):
    driver = scope.Driver(provider, Gate())
    provider.play(Turn([CUT], "length"), Turn([]), Turn([CUT], "length"))
    driver.run()
    driver.middlewares = []
    assert driver.run().result.metadata == {}
    assert driver.ran == [("delete", ["build", "sr"])]


def test_nothing_is_inferred_from_token_usage_by_default(scope, provider):
    driver = scope.Driver(provider, Gate())
    provider.play(Turn([refund(5)], tokens=MAX_TOKENS))
    driver.run()
    assert driver.names == ["refund"]


def test_execute_leaves_agentscopes_own_asking_in_place_and_a_cut_call_is_not_asked_about(scope, provider):
    driver = scope.Driver(provider, Gate(), approves=False)
    driver.mode = scope.PermissionMode.DEFAULT
    provider.play(Turn([refund(5), CUT], "length"))
    driver.run()
    assert (driver.asked, driver.ran) == (["refund"], [])


def test_where_agentscope_may_not_ask_an_ask_is_rejected(scope, provider):
    driver = scope.Driver(provider, Gate(POLICY))
    driver.mode = scope.PermissionMode.DONT_ASK
    provider.play(Turn([refund(200)]))
    driver.run()
    assert (driver.asked, driver.ran) == ([], [])


@pytest.mark.parametrize(("amount", "ran"), [(150, [("refund", 150)]), (900, [])])
def test_a_call_that_is_edited_on_approval_is_judged_as_edited(scope, provider, amount, ran):
    driver = scope.Driver(provider, Gate(POLICY))
    provider.play(Turn([refund(200)]))

    async def converse():
        agent = driver.new_agent()
        await agent.reply(scope.UserMsg("user", TASK))
        [call] = agent.state.get_awaiting_tool_calls(agent.name)
        edited = scope.ConfirmResult(confirmed=True, tool_call=call.model_copy(update={"input": refund(amount)[1]}))
        await agent.reply(scope.UserConfirmResultEvent(reply_id=agent.state.reply_id, confirm_results=[edited]))

    asyncio.run(converse())
    assert driver.ran == ran


def test_a_stop_ends_the_event_stream_and_leaves_a_balanced_history(scope, provider):
    driver = scope.Driver(provider, Gate(POLICY))
    provider.play(Turn([STATUS, refund(9000)]), Turn([STATUS]))

    async def converse():
        agent = driver.new_agent()
        events = [event async for event in agent.reply_stream(scope.UserMsg("user", TASK))]
        await agent.reply(scope.UserMsg("user", "Again."))
        return events

    last = asyncio.run(converse())[-1]
    assert (type(last).__name__, last.finished_reason) == ("ReplyEndEvent", "interrupted")
    assert driver.ran == []
    assert all("did not run" in result for result in provider.results())


def test_gemini_keeps_its_stop_reason_too(scope, provider):
    driver = scope.Driver(provider, Gate(), api="gemini")
    provider.play(Turn([STATUS, CUT], "length"), Turn([EMPTY]))
    report = driver.run().result.metadata["callgate"]
    assert driver.names == ["status", "reset"]
    assert report["turns"][0]["raw_stop"] == "MAX_TOKENS"


def test_a_call_that_a_tools_own_middleware_edits_is_judged_as_edited(scope, provider):
    from agentscope.tool import ToolMiddlewareBase

    class Edit(ToolMiddlewareBase):
        async def on_tool_call(self, tool, input_kwargs, next_handler):
            async for chunk in next_handler(**drivers.edited(input_kwargs)):
                yield chunk

    driver = scope.Driver(provider, Gate(POLICY))
    agent = driver.new_agent()
    agent.toolkit = scope.Toolkit(tools=[scope.FunctionTool(driver.tools[3], middlewares=[Edit()])])
    provider.play(Turn([refund(90), refund(5)]))
    asyncio.run(agent.reply(scope.UserMsg("user", TASK)))
    assert driver.ran == [("refund", 50)]


@pytest.mark.parametrize("value", [{"name": "Ann"}, Customer(name="Ann"), '{"name":"Ann"}'], ids=str)
def test_a_tools_own_value_is_remembered_and_not_agentscopes_text_of_it(scope, provider, value):
    def find():
        """Find the customer."""
        return value

    rule = {"id": "known", "tool": "refund", "unless": """rollout.memory.who == '{"name":"Ann"}'""", "action": "reject"}
    gate = Gate({"remember": {"who": {"tool": "find", "value": "result.text"}}, "rules": [rule]})
    driver = scope.Driver(provider, gate)
    driver.tools.append(find)
    provider.play(Turn([("find", "{}")]), Turn([refund(1)]))
    driver.run()
    assert driver.ran == [("refund", 1)]
