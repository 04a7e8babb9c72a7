import asyncio

import pytest

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import ASKING_BUDGET, BUDGET, POLICY, STATUS, records, refund
from tests.integrations.wire import Turn

pytestmark = pytest.mark.filterwarnings("error::callgate.integrations.BlindWarning")

TRANSFER = ("transfer_to_helper", "{}")


@pytest.fixture
def sdk():
    return drivers.load("openai_agents")


@pytest.fixture
def driver(sdk, provider):
    return sdk.Driver(provider, api="chat", stream=False)


@pytest.mark.parametrize("saves_state", [True, False])
@pytest.mark.parametrize("approves", [True, False])
def test_an_answer_is_logged_once_wherever_the_run_resumes(sdk, provider, tmp_path, saves_state, approves):
    driver = sdk.Driver(provider, Gate(POLICY, log=tmp_path), api="responses", stream=False, approves=approves)
    driver.saves_state = saves_state
    provider.play(Turn([refund(200), refund(5), refund(900)]))
    driver.run()
    assert driver.asked == ["refund"]
    assert driver.ran == [("refund", 5), ("refund", 200)][: 1 + approves]
    assert [one["action"] for one in records(tmp_path, "answer")] == ["execute" if approves else "reject"]
    assert len({one["rollout"] for one in records(tmp_path, "decision", "turn")}) == 1
    assert "callgate" not in str(provider.requests[TASK])


@pytest.mark.parametrize("saves_state", [True, False])
def test_an_ask_that_is_resumed_with_no_answer_still_waits(sdk, driver, provider, saves_state):
    async def converse():
        state = (await sdk.Runner.run(sdk.guard(driver.agent, POLICY), TASK)).to_state()
        if saves_state:
            state = await sdk.RunState.from_string(driver.agent, state.to_string())
        return await sdk.Runner.run(driver.agent, state)

    provider.play(Turn([refund(200)]))
    assert (len(asyncio.run(converse()).interruptions), driver.ran) == (1, [])


def test_a_tools_own_need_for_approval_stays_and_always_approve_cannot_undo_a_reject(sdk, driver, provider):
    async def converse():
        state = (await sdk.Runner.run(driver.agent, TASK)).to_state()
        [ask] = state.get_interruptions()
        state.approve(ask, always_approve=True)
        await sdk.Runner.run(driver.agent, state)

    driver.agent.tools[3].needs_approval = True
    sdk.guard(driver.agent, POLICY)
    provider.play(Turn([refund(5), refund(900)]), Turn([refund(901)]))
    asyncio.run(converse())
    assert driver.ran == [("refund", 5)]


def test_the_gate_follows_a_handoff_that_was_added_later(sdk, driver, provider):
    helper = driver.agent
    driver.agent = sdk.guard(sdk.Agent("triage", model=driver.model), POLICY)
    driver.agent.handoffs.append(helper)
    provider.play(Turn([TRANSFER]), Turn([refund(900), refund(200)]))
    assert driver.run().result.last_agent is helper
    assert (driver.asked, driver.ran) == (["refund"], [("refund", 200)])


@pytest.mark.parametrize("action", ["reject", "ask"])
def test_a_refused_handoff_gets_an_error_result(sdk, driver, provider, action):
    triage = driver.agent = sdk.guard(
        sdk.Agent("triage", model=driver.model, handoffs=[driver.agent]), {"default": action}
    )
    provider.play(Turn([TRANSFER]))
    assert driver.run().result.last_agent is triage
    assert "did not run" in provider.results()[0]


def test_an_agent_that_is_used_as_a_tool_is_gated(sdk, driver, provider):
    driver.agent = sdk.guard(
        sdk.Agent("boss", model=driver.model, tools=[driver.agent.as_tool("help", "Help.")]), POLICY
    )
    provider.play(Turn([("help", '{"input": "task-1"}')]))
    provider.play(Turn([refund(900), refund(5)]), task="task-1")
    driver.run()
    assert driver.ran == [("refund", 5)]


@pytest.mark.parametrize("saves_state", [True, False])
def test_an_agent_that_is_used_as_a_tool_shares_the_limits_across_a_pause(sdk, driver, provider, saves_state):
    rules = [
        {"id": "first", "tool": "refund", "when": "args.amount == 1", "action": "ask"},
        {"id": "two", "tool": "refund", "when": "rollout.calls.refund >= 2", "action": "reject"},
    ]
    tools = [driver.agent.as_tool("help", "Help."), *driver.agent.tools]
    driver.agent, driver.saves_state = (
        sdk.guard(sdk.Agent("boss", model=driver.model, tools=tools), {"rules": rules}),
        saves_state,
    )
    provider.play(Turn([refund(5)]), Turn([("help", '{"input": "task-1"}')]), Turn([refund(7)]))
    provider.play(Turn([refund(1)], ids=["inner_1"]), Turn([refund(6)], ids=["inner_2"]), task="task-1")
    driver.run()
    assert (driver.asked, driver.ran) == (["refund"], [("refund", 5), ("refund", 1)])


def test_a_stop_inside_an_agent_that_is_used_as_a_tool_ends_the_whole_run(sdk, driver, provider):
    driver.agent = sdk.guard(
        sdk.Agent("boss", model=driver.model, tools=[driver.agent.as_tool("help", "Help.")]), POLICY
    )
    provider.play(Turn([("help", '{"input": "task-1"}')]), Turn([("help", '{"input": "task-2"}')]))
    provider.play(Turn([refund(9000)]), task="task-1")
    provider.play(Turn([refund(5)]), task="task-2")
    assert (driver.run().stop_reason, driver.ran) == ("fraud", [])


def test_the_agents_own_hooks_still_run_and_a_clone_is_gated(sdk, driver, provider):
    from agents import AgentHooks

    seen = []

    class Own(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("model")

        async def on_tool_start(self, context, agent, tool):
            seen.append(tool.name)

    driver.agent = sdk.guard(driver.agent, POLICY).clone(hooks=Own())
    provider.play(Turn([STATUS, refund(900)]))
    driver.run()
    assert seen == ["model", "status", "model"]


@pytest.mark.parametrize(
    "call", [("shell", '{"commands": ["ls"]}'), ("note", "Hello."), ("shop.refund", '{"amount": 5}')], ids=str
)
@pytest.mark.parametrize("action", ["execute", "ask", "reject"])
def test_built_in_custom_and_namespaced_tools_are_gated(sdk, provider, tmp_path, call, action):
    from agents import CustomTool, ShellTool, tool_namespace

    driver = sdk.Driver(provider, api="responses", stream=False)

    def execute(*given):
        driver.ran.append(given)
        return "ok"

    shop = tool_namespace(name="shop", description="The shop.", tools=driver.agent.tools[3:])
    driver.agent.tools = [ShellTool(executor=execute), CustomTool("note", "Take a note.", execute), *shop]
    sdk.guard(driver.agent, Gate({"default": action}, log=tmp_path))
    provider.play(Turn([call]))
    driver.run()
    assert (len(driver.ran), len(driver.asked)) == (action != "reject", action == "ask")
    assert [one["action"] for one in records(tmp_path, "decision", "answer")] == [action, "execute"][
        : 1 + (action == "ask")
    ]
    assert provider.requests[TASK][1]["input"][-1]["type"].endswith("_output")
    assert "callgate" not in str(provider.requests[TASK])


def test_the_tools_of_an_mcp_server_are_gated_with_their_annotations(sdk, driver, provider):
    from agents.mcp import MCPServerStreamableHttp
    from fastmcp import FastMCP

    from tests.integrations.drivers.serving import serving

    server = FastMCP(tools=driver.tools[1:])
    server.tool(driver.tools[0], annotations={"readOnlyHint": True})
    policy = {"rules": [{"id": "writes", "unless": "tool.annotations.readOnlyHint", "action": "reject"}]}

    async def converse(url):
        async with MCPServerStreamableHttp({"url": url}) as tools:
            await sdk.Runner.run(sdk.guard(sdk.Agent("helper", model=driver.model, mcp_servers=[tools]), policy), TASK)

    provider.play(Turn([STATUS, refund(5)]))
    with serving(server) as url:
        asyncio.run(converse(url))
    assert driver.names == ["status"]


def test_a_realtime_agent_is_refused(sdk):
    from agents.realtime import RealtimeAgent

    with pytest.raises(TypeError, match="RealtimeAgent cannot be gated"):
        sdk.guard(RealtimeAgent("voice"))


@pytest.mark.parametrize("cloned", [True, False])
def test_a_sandbox_agent_that_is_given_new_hooks_keeps_its_gate(sdk, driver, provider, cloned):
    from agents.sandbox import SandboxAgent, SandboxRunConfig
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

    agent = sdk.guard(SandboxAgent("helper", model=driver.model, tools=driver.agent.tools, capabilities=[]), POLICY)
    if cloned:
        agent = agent.clone(hooks=sdk.AgentHooks())
    else:
        agent.hooks = sdk.AgentHooks()
    provider.play(Turn([refund(5), refund(900), ("reset", "")], "length"))
    config = sdk.RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
    asyncio.run(sdk.Runner.run(agent, TASK, run_config=config))
    assert driver.ran == [("refund", 5)]


def test_a_shared_specialist_takes_the_gate_of_the_run_that_reaches_it(sdk, driver, provider):
    policy = {"rules": [{"id": "role", "tool": "refund", "when": "context.role != 'admin'", "action": "reject"}]}
    for amount, role in enumerate(["admin", "guest"], 1):
        triage = sdk.guard(
            sdk.Agent("triage", model=driver.model, handoffs=[driver.agent]), policy, context={"role": role}
        )
        provider.play(Turn([TRANSFER]), Turn([refund(amount)]))
        asyncio.run(sdk.Runner.run(triage, TASK))
    assert driver.ran == [("refund", 1)]


def test_a_chat_that_goes_on_with_the_last_agent_is_gated(sdk, driver, provider):
    triage = sdk.guard(sdk.Agent("triage", model=driver.model, handoffs=[driver.agent]), POLICY)
    provider.play(Turn([TRANSFER]), Turn([]), Turn([refund(900), refund(5)]))
    result = asyncio.run(sdk.Runner.run(triage, TASK))
    asyncio.run(sdk.Runner.run(result.last_agent, result.to_input_list()))
    assert driver.ran == [("refund", 5)]

    sdk.guard(sdk.Agent("other", model=driver.model, handoffs=[driver.agent]))
    with pytest.raises(ValueError, match="different gates"):
        asyncio.run(sdk.Runner.run(result.last_agent, TASK))


def test_an_mcp_error_is_no_success(sdk, driver, provider):
    from agents.mcp import MCPServerStreamableHttp
    from fastmcp import FastMCP

    from tests.integrations.drivers.serving import serving

    policy = {"rules": [{"id": "order", "tool": "status", "when": "rollout.succeeded.refund == 0", "action": "reject"}]}

    async def converse(url):
        async with MCPServerStreamableHttp({"url": url}) as tools:
            await sdk.Runner.run(sdk.guard(sdk.Agent("helper", model=driver.model, mcp_servers=[tools]), policy), TASK)

    provider.play(Turn([refund(0)]), Turn([STATUS]), Turn([refund(5)]), Turn([STATUS]))
    with serving(FastMCP(tools=driver.tools)) as url:
        asyncio.run(converse(url))
    assert driver.names == ["refund", "refund", "status"]


def test_an_ask_is_found_again_in_a_store_under_a_given_id(sdk, provider, tmp_path):
    driver = sdk.Driver(provider, Gate(ASKING_BUDGET, store=tmp_path / "store"), api="chat", stream=False, id="user")
    provider.play(Turn([refund(300)]), Turn([refund(150)]))
    driver.run()
    assert (driver.ran, driver.gate.pending()) == ([("refund", 300), ("refund", 150)], [])


def test_agents_that_are_guarded_with_one_gate_share_a_rollout(sdk, driver, provider):
    gate = Gate(BUDGET)
    helper = sdk.guard(driver.agent, gate)
    driver.agent = sdk.guard(sdk.Agent("triage", model=driver.model, tools=helper.tools, handoffs=[helper]), gate)
    provider.play(Turn([refund(400)]), Turn([TRANSFER]), Turn([refund(401)]))
    driver.run()
    assert driver.ran == [("refund", 400)]


def test_an_agent_that_joins_a_rollout_keeps_its_own_context(sdk, driver, provider):
    gate = Gate({"rules": [{"id": "role", "tool": "refund", "when": "context.role != 'admin'", "action": "reject"}]})
    helper = sdk.guard(driver.agent, gate, context={"role": "guest"})
    driver.agent = sdk.guard(
        sdk.Agent("triage", model=driver.model, handoffs=[helper]), gate, context={"role": "admin"}
    )
    provider.play(Turn([TRANSFER]), Turn([refund(5)]))
    driver.run()
    assert driver.ran == []


@pytest.mark.parametrize("stream", [False, True])
def test_calls_that_a_tripwire_cuts_off_are_withdrawn(sdk, provider, tmp_path, stream):
    from agents import ToolGuardrailFunctionOutput, ToolInputGuardrailTripwireTriggered, tool_input_guardrail

    driver = sdk.Driver(provider, Gate(log=tmp_path), api="chat", stream=stream)
    trip = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.raise_exception())
    driver.agent.tools[3].tool_input_guardrails = [trip]
    provider.play(Turn([STATUS]), Turn([refund(1), refund(2)]))
    with pytest.raises(ToolInputGuardrailTripwireTriggered):
        driver.run()
    withdrawn = [(one["tool"], one["action"]) for one in records(tmp_path, "answer")]
    assert (driver.names, withdrawn) == (["status"], [("refund", "reject")] * 2)


ROLES = {
    "rules": [
        {"id": "role", "tool": "refund", "unless": "context.role == 'admin'", "action": "reject"},
        {"id": "review", "tool": "status", "action": "ask"},
    ]
}


@pytest.mark.parametrize(("outer", "inner"), [("admin", "guest"), ("guest", "admin")])
@pytest.mark.parametrize("links", ["tool tool", "tool handoff", "handoff tool", "handoff handoff"])
@pytest.mark.parametrize("stored", [False, True])
def test_an_agent_with_no_context_has_that_of_the_agent_that_led_to_it_across_a_pause(
    sdk, driver, provider, tmp_path, outer, inner, links, stored
):
    gate, (first, second) = Gate(ROLES, store=tmp_path / "store" if stored else None), links.split()
    for name, link, role in ("middle", second, inner), ("boss", first, outer):
        tool = driver.agent.as_tool(f"ask_{driver.agent.name}", "Help.")
        to = {"tools": [tool]} if link == "tool" else {"handoffs": [driver.agent]}
        driver.agent = sdk.guard(sdk.Agent(name, model=driver.model, **to), gate, context={"role": role})
    task = TASK
    for link, name, next_task in (first, "middle", "task-1"), (second, "helper", "task-2"):
        call = (f"ask_{name}", f'{{"input": "{next_task}"}}') if link == "tool" else (f"transfer_to_{name}", "{}")
        provider.play(Turn([call], ids=[name]), task=task)
        task = next_task if link == "tool" else task
    provider.play(Turn([refund(1)], ids=["a"]), Turn([STATUS], ids=["b"]), Turn([refund(2)], ids=["c"]), task=task)
    driver.run()
    assert driver.names == (["refund", "status", "refund"] if inner == "admin" else ["status"])


@pytest.mark.parametrize("context", [{}, {"context": {"role": "guest"}}], ids=str)
def test_the_first_agent_has_its_own_context_again_when_it_is_handed_back_to(sdk, driver, provider, context):
    gate = Gate(ROLES)
    admin = sdk.guard(sdk.Agent("admin", model=driver.model), gate, context={"role": "admin"})
    driver.agent.handoffs.append(admin)
    sdk.guard(driver.agent, gate, **context)
    admin.handoffs.append(driver.agent)
    provider.play(Turn([("transfer_to_admin", "{}")]), Turn([TRANSFER]), Turn([refund(1)]))
    assert (driver.run().result.last_agent, driver.ran) == (driver.agent, [])


def test_a_guarded_agent_that_is_used_as_a_tool_keeps_its_own_context_across_a_pause(sdk, driver, provider):
    gate = Gate(ROLES)
    tool = sdk.guard(driver.agent, gate, context={"role": "guest"}).as_tool("help", "Help.")
    driver.agent = sdk.guard(sdk.Agent("boss", model=driver.model, tools=[tool]), gate, context={"role": "admin"})
    provider.play(Turn([("help", '{"input": "task-1"}')]))
    provider.play(Turn([STATUS], ids=["a"]), Turn([refund(1)], ids=["b"]), task="task-1")
    driver.run()
    assert (driver.names, len(provider.requests["task-1"])) == (["status"], 3)
