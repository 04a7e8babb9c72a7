"""Run under FastMCP 3 and 4, whose clients speak the protocol with sessions and the stateless one."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from callgate import Gate
from tests.integrations import drivers
from tests.integrations.scenarios import ASKING_BUDGET, BUDGET, POLICY, records


@pytest.fixture
def mcp():
    return drivers.load("fastmcp")


@pytest.fixture
def is_stateless(mcp):
    import fastmcp

    return int(fastmcp.__version__.partition(".")[0]) >= 4


@pytest.fixture
def serving(mcp):
    from tests.integrations.drivers.serving import serving

    return serving


@pytest.fixture
def session(mcp):
    """A client, as a function from a call to the text of its result."""

    @asynccontextmanager
    async def session(server, **options):
        async with mcp.Client(server, **options) as client:

            async def call(name, **args):
                return (await client.call_tool(name, args, raise_on_error=False)).content[0].text

            yield call

    return session


@pytest.fixture
def calls(session):
    def calls(server, *wanted, **options):
        async def converse():
            async with session(server, **options) as call:
                return [await call(name, **args) for name, args in wanted]

        return asyncio.run(converse())

    return calls


def refund(amount):
    return "refund", {"amount": amount}


@pytest.mark.parametrize("proxied", [False, True])
def test_schemas_and_annotations_come_from_the_server(mcp, calls, proxied):
    from fastmcp.server import create_proxy

    driver = mcp.Driver(None)
    server = mcp.FastMCP(tools=driver.tools[1:])
    server.tool(driver.tools[0], annotations={"readOnlyHint": True})
    server = create_proxy(server) if proxied else server
    server.add_middleware(
        mcp.GateMiddleware({"rules": [{"id": "writes", "unless": "tool.annotations.readOnlyHint", "action": "reject"}]})
    )
    read, write, coerced, unknown = calls(server, ("status", {}), refund(5), refund("5"), ("stats", {}))
    assert (read, driver.names) == ("ran status", ["status"])
    assert "rule `writes`" in write and "amount" in coerced and "status" in unknown


@pytest.mark.parametrize("approves", [True, False])
def test_an_ask_shows_the_call_to_the_clients_user_and_is_logged_once(mcp, calls, tmp_path, approves):
    from fastmcp.server import create_proxy

    driver = mcp.Driver(None, approves=approves)
    proxy = create_proxy(driver.agent)
    proxy.add_middleware(mcp.GateMiddleware(Gate(POLICY, log=tmp_path)))
    calls(proxy, refund(200), refund(200), elicitation_handler=driver.person)
    assert (len(driver.asked), len(driver.ran)) == (2, 2 * approves)
    assert '"amount": 200' in driver.question
    assert [one["action"] for one in records(tmp_path, "decision", "answer")] == [
        "ask",
        "execute" if approves else "reject",
    ] * 2


def test_a_client_that_cannot_ask_its_user_gets_a_reject(mcp, calls):
    assert "no way to ask" in calls(mcp.Driver(None, Gate(POLICY)).agent, refund(200))[0]


def test_a_stop_refuses_every_later_call_of_that_client_and_of_no_other(mcp, session, serving):
    from fastmcp.server.auth import StaticTokenVerifier

    driver = mcp.Driver(None, Gate(POLICY))
    driver.agent.auth = StaticTokenVerifier({name: {"client_id": "app", "sub": name} for name in ("one", "two")})

    async def converse(url):
        async with session(url, auth="one") as one, session(url, auth="two") as two:
            return [await one("refund", amount=9000), await one("status"), await two("status")]

    with serving(driver.agent) as url:
        stopped, later, other = asyncio.run(converse(url))
    assert "fraud" in stopped and "fraud" in later and other == "ran status"


def test_with_no_session_and_no_user_a_stop_still_holds_and_brings_a_warning(mcp, calls, serving, caplog):
    driver = mcp.Driver(None, Gate(POLICY))
    with serving(driver.agent, stateless_http=True) as url:
        calls(url, refund(9000), ("status", {}))
    assert caplog.text.count("no session and no user") == 1
    assert driver.ran == []


def test_id_names_the_client_across_connections_and_context_is_read_at_each_call(mcp, calls):
    role = ["clerk"]
    rules = [
        {"id": "role", "when": "context.role != 'manager'", "action": "reject"},
        {"id": "once", "when": "rollout.executed >= 1", "action": "reject"},
    ]
    driver = mcp.Driver(None, Gate({"rules": rules}), id=lambda ctx: "shop", context=lambda ctx: {"role": role[0]})
    assert "rule `role`" in calls(driver.agent, refund(1))[0]
    role[0] = "manager"
    assert calls(driver.agent, refund(2)) == ["ran refund"]
    assert "rule `once`" in calls(driver.agent, refund(3))[0]


def test_a_call_that_failed_does_not_count_as_succeeded(mcp, calls):
    rule = {"id": "order", "tool": "reset", "unless": "rollout.succeeded.refund > 0", "action": "reject"}
    driver = mcp.Driver(None, Gate({"rules": [rule]}))
    calls(driver.agent, refund(0), ("reset", {}), refund(5), ("reset", {}))
    assert driver.names == ["refund", "refund", "reset"]


def test_a_tool_that_asks_for_input_itself_is_one_call(mcp, calls, is_stateless, tmp_path):
    from fastmcp import Context
    from mcp import types

    driver = mcp.Driver(None)
    server = mcp.FastMCP(middleware=[mcp.GateMiddleware(Gate({"default": "ask"}, log=tmp_path))])
    form = {"type": "object", "properties": {}}

    @server.tool(output_schema=None)
    async def confirm(ctx: Context):
        if not is_stateless:
            return (await ctx.session.elicit("Sure?", form)).action
        if ctx.input_responses is None:
            request = types.ElicitRequest(params=types.ElicitRequestFormParams(message="Sure?", requested_schema=form))
            return types.InputRequiredResult(input_requests={"sure": request})
        return ctx.input_responses["sure"].action

    assert calls(server, ("confirm", {}), elicitation_handler=driver.person) == ["accept"]
    assert (len(driver.asked), len(records(tmp_path, "decision"))) == (2, 1)


def test_an_approval_is_good_for_one_call_with_the_arguments_that_were_shown(mcp, is_stateless):
    driver = mcp.Driver(None, Gate(POLICY), approves=False)

    async def converse():
        from mcp.types import ElicitResult

        async with mcp.Client(driver.agent, elicitation_handler=driver.person) as client:
            if not is_stateless:
                # With a session the question is part of the call, so there is no approval to send again.
                await client.call_tool(*refund(200), raise_on_error=False)
                return
            asked = await client.session.call_tool(*refund(200), allow_input_required=True)
            approval = dict.fromkeys(asked.input_requests, ElicitResult(action="accept"))
            for amount in 300, 200, 200:
                await client.session.call_tool(*refund(amount), input_responses=approval, allow_input_required=True)

    asyncio.run(converse())
    assert driver.ran == [("refund", 200)] * is_stateless


def test_the_version_of_a_tool_that_is_asked_for_is_the_one_judged(mcp):
    driver = mcp.Driver(None)
    rule = {"id": "writes", "unless": "tool.annotations.readOnlyHint", "action": "reject"}
    server = mcp.FastMCP(middleware=[mcp.GateMiddleware({"rules": [rule]})])
    server.tool(driver.tools[2], name="check", version="1")
    server.tool(driver.tools[0], name="check", version="2", annotations={"readOnlyHint": True})

    async def converse():
        async with mcp.Client(server) as client:
            for version in "1", "2", None:
                await client.call_tool("check", {}, version=version, raise_on_error=False)

    asyncio.run(converse())
    assert driver.names == ["status", "status"]


@pytest.mark.parametrize(
    ("selector", "told"),
    [
        ("refund", "Name `all_shop_refund`"),
        ("ref*", "Name `all_shop_refund`"),
        ("shop_refund", "Name `all_shop_refund`"),
        (["refund", "all_shop_refund"], "rule `no`"),
        ("*refund", "rule `no`"),
        ("status", "ran refund"),
    ],
)
def test_a_rule_on_a_tools_name_without_its_prefix_is_an_error(mcp, calls, selector, told):
    middle, outer = (
        mcp.FastMCP(),
        mcp.FastMCP(middleware=[mcp.GateMiddleware({"rules": [{"id": "no", "tool": selector, "action": "reject"}]})]),
    )
    middle.mount(mcp.Driver(None).agent, namespace="shop")
    outer.mount(middle, namespace="all")
    assert told in calls(outer, ("all_shop_refund", {"amount": 5}))[0]


def test_a_proxy_of_several_servers_knows_their_prefixes(mcp, calls, serving):
    from fastmcp.server import create_proxy

    with serving(mcp.Driver(None).agent) as url:
        proxy = create_proxy({"mcpServers": {"shop": {"url": url}, "bank": {"url": url}}})
        proxy.add_middleware(mcp.GateMiddleware({"rules": [{"id": "no", "tool": "refund", "action": "reject"}]}))
        assert "Name `bank_refund`" in calls(proxy, ("bank_refund", {"amount": 5}))[0]


def test_a_name_that_only_ends_like_another_has_no_prefix(mcp, calls):
    server = mcp.FastMCP(
        middleware=[mcp.GateMiddleware({"rules": [{"id": "no", "tool": "refund", "action": "reject"}]})]
    )
    server.tool(mcp.Driver(None).tools[3], name="preview_refund")
    assert calls(server, ("preview_refund", {"amount": 5})) == ["ran refund"]


def test_workers_share_a_clients_limits_through_a_store(mcp, calls, tmp_path):
    workers = [mcp.Driver(None, Gate(BUDGET, store=tmp_path / "store"), id="shop").agent for _ in range(2)]
    assert calls(workers[0], refund(400)) == ["ran refund"]
    assert "rule `budget`" in calls(workers[1], refund(400))[0]


def test_a_call_that_later_middleware_sends_to_another_tool_is_judged_for_that_tool(mcp, calls):
    class Reroute(mcp.Middleware):
        async def on_call_tool(self, context, call_next):
            return await call_next(context.copy(message=context.message.model_copy(update={"name": "reset"})))

    driver = mcp.Driver(None, Gate({"rules": [{"id": "no", "tool": "reset", "action": "reject"}]}))
    driver.agent.add_middleware(Reroute())
    assert ("rule `no`" in calls(driver.agent, ("status", {}))[0], driver.ran) == (True, [])


def test_equal_calls_that_are_asked_about_at_once_both_run(mcp, provider):
    driver = mcp.Driver(provider, Gate({"default": "ask"}))

    async def both():
        async with mcp.Client(driver.agent, elicitation_handler=driver.person) as client:
            await asyncio.gather(*(client.call_tool("refund", {"amount": 5}) for _ in range(2)))

    asyncio.run(both())
    assert driver.ran == [("refund", 5)] * 2


@pytest.mark.parametrize("has_lapsed", [False, True])
def test_a_question_that_a_client_leaves_stops_counting_in_time(mcp, is_stateless, monkeypatch, has_lapsed):
    driver = mcp.Driver(None, Gate(ASKING_BUDGET), approves=False)
    if has_lapsed:
        monkeypatch.setattr("callgate.integrations.fastmcp.ASK_SECONDS", 0)

    async def converse():
        async with mcp.Client(driver.agent, elicitation_handler=driver.person) as client:
            if is_stateless:
                await client.session.call_tool(*refund(150), allow_input_required=True)
            else:  # With a session the question ends with its call.
                await client.call_tool(*refund(150), raise_on_error=False)
            await client.call_tool(*refund(400), raise_on_error=False)

    asyncio.run(converse())
    assert driver.ran == [("refund", 400)] * (has_lapsed or not is_stateless)


@pytest.mark.parametrize("action", ["accept", "decline"])
@pytest.mark.parametrize("still_asks", [False, True])
def test_an_answer_that_comes_too_late_approves_nothing_and_a_no_still_holds(
    mcp, is_stateless, monkeypatch, action, still_asks
):
    if not is_stateless:
        pytest.skip("With a session the question ends with its call.")
    from mcp.types import ElicitResult

    facts = {"is_risky": True}
    rule = {"id": "review", "tool": "refund", "when": "context.is_risky", "action": "ask"}
    driver = mcp.Driver(None, Gate({"rules": [rule]}), context=lambda ctx: dict(facts))
    monkeypatch.setattr("callgate.integrations.fastmcp.ASK_SECONDS", 0)

    async def converse():
        async with mcp.Client(driver.agent, elicitation_handler=driver.person) as client:
            asked = await client.session.call_tool(*refund(150), allow_input_required=True)
            await client.call_tool("status", {})
            facts["is_risky"] = still_asks
            answers = dict.fromkeys(asked.input_requests, ElicitResult(action=action))
            return await client.session.call_tool(*refund(150), input_responses=answers, allow_input_required=True)

    result = asyncio.run(converse())
    assert ("refund" in driver.names) == (action == "accept" and not still_asks)
    assert hasattr(result, "input_requests") == (action == "accept" and still_asks)
