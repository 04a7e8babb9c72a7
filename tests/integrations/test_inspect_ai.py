import asyncio

import pytest

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import BUDGET, CUT, POLICY, STATUS, records, refund
from tests.integrations.wire import Turn


@pytest.fixture
def inspect():
    return drivers.load("inspect_ai")


@pytest.fixture
def driver(inspect, provider):
    return inspect.Driver(provider, Gate(POLICY), api="chat")


def test_a_stopped_sample_names_the_rule_and_is_scored(driver, provider):
    provider.play(Turn([STATUS, refund(9000)]))
    sample = driver.run().result
    assert (sample.error, sample.limit.type, list(sample.scores)) == (None, "custom", ["includes"])
    assert "fraud" in sample.limit.reason


def test_the_tasks_own_approval_policy_still_applies(driver, provider):
    from inspect_ai.approval import ApprovalPolicy, auto_approver

    driver.approval = [ApprovalPolicy(auto_approver("reject"), "status"), ApprovalPolicy(auto_approver(), "*")]
    provider.play(Turn([STATUS, refund(5), refund(900)]))
    driver.run()
    assert driver.ran == [("refund", 5)]


def test_plain_solvers_are_gated_and_with_no_terminal_an_ask_is_rejected(inspect, driver, provider):
    from inspect_ai.solver import generate, use_tools

    driver.agent = inspect.guard([use_tools(driver.tools), generate()], POLICY)
    provider.play(Turn([STATUS, refund(200), CUT], "length"))
    driver.run()
    assert driver.names == ["status"]
    assert "no way to ask" in provider.results()[1]


def test_a_sub_agent_shares_the_rollout_and_its_stop_ends_the_sample(inspect, driver, provider):
    from inspect_ai.agent import as_tool

    helper = as_tool(inspect.react(name="helper", description="Helps.", tools=driver.tools, submit=False))
    driver.agent = inspect.guard(inspect.react(tools=[helper, *driver.tools], submit=False), POLICY)
    provider.play(Turn([("helper", '{"input": "task-1"}')]), Turn([STATUS]))
    provider.play(Turn([refund(900)]), Turn([refund(9000)]), task="task-1")
    assert (driver.run().stop_reason, driver.ran) == ("fraud", [])


def test_a_bridged_agent_is_never_given_a_refused_call(inspect, driver, provider):
    from inspect_ai.agent import agent, agent_bridge
    from openai import AsyncOpenAI

    given = []

    @agent
    def foreign():
        async def execute(state):
            async with agent_bridge(state) as bridge:
                schema = {"type": "object", "properties": {"amount": {"type": "integer", "description": "Dollars."}}}
                tools = [
                    {"type": "function", "function": {"name": "refund", "description": "Pay.", "parameters": schema}}
                ]
                messages = [{"role": "user", "content": TASK}]
                client = AsyncOpenAI(base_url=provider.url)
                for _ in range(2):
                    answer = await client.chat.completions.create(model="inspect", messages=messages, tools=tools)
                    given.extend(call.function.arguments for call in answer.choices[0].message.tool_calls or [])
                return bridge.state

        return execute

    driver.agent = inspect.guard(foreign(), POLICY)
    provider.play(Turn([refund(5)]), Turn([refund(900)]))
    assert "too_much" in driver.run().result.limit.reason
    assert given == [refund(5)[1]]


def test_a_built_in_tool_is_judged_under_inspects_name_for_it(inspect, provider):
    from inspect_ai.tool import text_editor

    driver = inspect.Driver(provider)
    rule = {"id": "etc", "tool": "text_editor", "when": "args.path.startsWith('/etc')", "action": "reject"}
    driver.agent = inspect.guard(inspect.react(tools=[text_editor()], submit=False), {"rules": [rule]})
    provider.play(Turn([("str_replace_based_edit_tool", '{"command": "view", "path": "/etc/motd"}')]))
    driver.run()
    assert "rule `etc`" in provider.results()[0]


@pytest.mark.parametrize("action", ["execute", "reject"])
def test_a_handoff_is_a_call_and_leaves_its_siblings_open(inspect, driver, provider, action):
    from inspect_ai.agent import handoff

    colleague = handoff(inspect.react(name="colleague", description="Helps.", tools=driver.tools, submit=False))
    rule = {"id": "away", "tool": "transfer_to_colleague", "action": action}
    driver.agent = inspect.guard(inspect.react(tools=[colleague, *driver.tools], submit=False), {"rules": [rule]})
    provider.play(Turn([("transfer_to_colleague", "{}"), refund(5)]), Turn([STATUS]))
    driver.run()
    assert driver.names == (["status", "refund"] if action == "execute" else ["refund", "status"])


@pytest.mark.parametrize("choice", [0, 1])
@pytest.mark.parametrize("at_once", [False, True])
def test_of_two_samples_from_one_history_only_the_chosen_one_counts(inspect, provider, tmp_path, choice, at_once):
    async def best_of_two(state, tools):
        draws = [inspect.get_model().generate(state.messages, tools) for _ in range(2)]
        outputs = await asyncio.gather(*draws) if at_once else [await draw for draw in draws]
        outputs.sort(key=lambda output: [call.arguments["amount"] for call in output.message.tool_calls or []])
        state.output = outputs[choice]
        state.messages.append(state.output.message)
        return state

    driver = inspect.Driver(provider, api="chat", stream=False)
    driver.agent = inspect.guard(
        inspect.react(tools=driver.tools, submit=False, model=best_of_two), Gate(BUDGET, log=tmp_path)
    )
    provider.play(Turn([refund(400)]), Turn([refund(401)]), *[Turn([refund(101)])] * 2)
    driver.run()
    last = {one["id"]: one for one in records(tmp_path, "decision", "answer")}
    logged = [("refund", one["args"]["amount"]) for one in last.values() if one["action"] == "execute"]
    assert driver.ran == logged == [("refund", 400 + choice)]


def test_forks_of_one_history_each_keep_their_turn(inspect, provider, tmp_path):
    from inspect_ai.solver import fork, generate, solver, use_tools

    @solver
    def forking():
        async def solve(state, _):
            return (await fork(state, [generate(), generate()]))[0]

        return solve

    driver = inspect.Driver(provider, api="chat", stream=False)
    driver.agent = inspect.guard([use_tools(driver.tools), forking()], Gate(BUDGET, log=tmp_path))
    provider.play(Turn([refund(200)]), Turn([refund(200)]))
    driver.run()
    assert (driver.ran, records(tmp_path, "answer")) == ([("refund", 200)] * 2, [])
