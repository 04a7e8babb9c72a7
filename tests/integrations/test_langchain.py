import asyncio
import json
from collections import OrderedDict
from contextlib import nullcontext, suppress
from copy import deepcopy
from pathlib import Path
from threading import Barrier, BrokenBarrierError

import pytest
from pydantic import BaseModel

from callgate import Gate
from callgate.integrations import BlindWarning
from tests.integrations import drivers
from tests.integrations.provider import TASK
from tests.integrations.scenarios import ASKING_BUDGET, BUDGET, CUT, POLICY, STATUS, records, refund
from tests.integrations.wire import Turn

PROMPT = {"messages": [("user", TASK)]}
THREAD = {"configurable": {"thread_id": "one"}}


@pytest.fixture
def chain():
    return drivers.load("langchain")


@pytest.fixture
def driver(chain, provider):
    return chain.Driver(provider, api="chat")


@pytest.fixture
def new_process(monkeypatch):
    """Forgets all that is not with the checkpointer."""

    def new_process():
        monkeypatch.setattr("callgate.integrations.langchain.threads._subgraphs", {})
        monkeypatch.setattr("callgate.host.spent._ids", OrderedDict())

    return new_process


@pytest.mark.parametrize("mode", ["messages", "values"])
def test_a_synchronous_agent_is_gated_too(chain, driver, provider, mode):
    provider.play(Turn([STATUS, CUT], "length"))
    list(
        chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware()]).stream(
            PROMPT, stream_mode=mode
        )
    )
    assert driver.names == ["status"]
    assert "arrived incomplete" in provider.results()[1]


def test_the_responses_api_is_gated(chain, provider):
    driver = chain.Driver(provider, Gate(POLICY), api="responses", stream=False)
    provider.play(Turn([STATUS, refund(900), ("reset", "")], "length"))
    driver.run()
    assert driver.names == ["status"]


def test_with_no_thread_to_resume_an_ask_is_rejected(chain, driver, provider):
    provider.play(Turn([refund(200)]))
    result = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(POLICY)]).invoke(PROMPT)
    assert (driver.ran, list(result)) == ([], ["messages"])
    assert "no way to ask" in provider.results()[0]


@pytest.mark.parametrize("order", [1, -1], ids=["gate first", "gate last"])
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_langchains_own_approval_still_applies_and_cannot_undo_a_reject(chain, driver, provider, order, answer):
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    middleware = [chain.GateMiddleware(POLICY), HumanInTheLoopMiddleware({"refund": True})][::order]
    agent = chain.create_agent(driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(5), refund(900)]))
    agent.invoke(PROMPT, THREAD)
    assert driver.ran == []
    agent.invoke(chain.Command(resume={"decisions": [{"type": answer}] * 2}), THREAD)
    assert driver.ran == [("refund", 5)] * (answer == "approve")
    assert len(provider.results()) == 2


def test_a_cut_structured_output_is_withdrawn_and_asked_for_again(chain, driver, provider):
    from langchain.agents.structured_output import ToolStrategy

    class Files(BaseModel):
        paths: list[str]

    agent = chain.create_agent(driver.model, response_format=ToolStrategy(Files), middleware=[chain.GateMiddleware()])
    provider.play(Turn([("Files", CUT[1])], "length"), Turn([("Files", '{"paths": ["build", "src"]}')]))
    last = [value for mode, value in agent.stream(PROMPT, stream_mode=["messages", "values"]) if mode == "values"][-1]
    assert last["structured_response"].paths == ["build", "src"]
    assert "arrived incomplete" in provider.results()[0]


def test_a_rejected_return_direct_tool_does_not_end_the_run(chain, driver, provider):
    from langchain_core.tools import tool

    tools = [tool(driver.tools[3], return_direct=True)]
    provider.play(Turn([refund(900)]), Turn([refund(5)]))
    chain.create_agent(driver.model, tools, middleware=[chain.GateMiddleware(POLICY)]).invoke(PROMPT)
    assert driver.ran == [("refund", 5)]


@pytest.mark.parametrize(("policy", "ran"), [(None, []), ({"stop_reasons": {"unreported": "end"}}, [("refund", 5)])])
def test_a_model_that_sends_nothing_over_http_brings_a_warning(chain, driver, policy, ran):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    calls = [{"id": "one", "name": "refund", "args": {"amount": 5}}]
    model = Fake(messages=iter([AIMessage("", tool_calls=calls), AIMessage("Done.")]))
    with pytest.warns(BlindWarning, match="unreported: end"):
        chain.create_agent(model, driver.tools, middleware=[chain.GateMiddleware(policy)]).invoke(PROMPT)
    assert driver.ran == ran


def test_a_tool_node_of_ones_own_is_refused(chain, driver):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    graph = StateGraph(MessagesState).add_node(
        "tools", ToolNode(driver.tools, wrap_tool_call=chain.GateMiddleware().wrap_tool_call)
    )
    turn = AIMessage("", tool_calls=[{"id": "a", "name": "status", "args": {}}])
    with pytest.raises(TypeError, match="only in `create_agent`"):
        graph.add_edge(START, "tools").compile().invoke({"messages": [turn]})
    assert driver.ran == []


@pytest.mark.parametrize("order", [1, -1], ids=["gate first", "gate last"])
def test_a_persons_edit_is_counted_though_each_step_is_restored_from_its_checkpoint(chain, driver, provider, order):
    middleware = [chain.GateMiddleware(BUDGET), chain.HumanInTheLoopMiddleware({"refund": True})][::order]
    agent = chain.create_agent(
        driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver(), interrupt_after=["tools"]
    )
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 400}}}
    provider.play(Turn([refund(1)]), Turn([refund(2)]))
    for given in PROMPT, *[chain.Command(resume={"decisions": [edit]}), None] * 2:
        agent.invoke(given, THREAD)
    assert driver.ran == [("refund", 400)]
    assert "rule `budget`" in provider.results()[1]


def test_a_tool_that_interrupts_is_one_call(chain, driver, provider):
    from langgraph.types import interrupt

    def refund(amount: int) -> str:
        """Pay, once a person agrees."""
        return interrupt("Sure?")

    agent = chain.create_agent(
        driver.model, [refund], middleware=[chain.GateMiddleware(BUDGET)], checkpointer=chain.InMemorySaver()
    )
    provider.play(Turn([("refund", '{"amount": 400}')]))
    agent.invoke(PROMPT, THREAD)
    agent.invoke(chain.Command(resume="paid"), THREAD)
    assert provider.results() == ["paid"]


def test_a_call_that_ran_counts_whatever_follows_it_and_the_stream_shows_no_state(chain, driver, provider):
    from langchain.agents.middleware import ModelCallLimitMiddleware

    middleware = [ModelCallLimitMiddleware(run_limit=1), chain.GateMiddleware(BUDGET)]
    agent = chain.create_agent(driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(400)]), Turn([refund(401)]))
    streamed = [part for _ in range(2) for part in agent.stream(PROMPT, THREAD, stream_mode=["updates", "values"])]
    assert (driver.ran, "paid" in str(streamed)) == ([("refund", 400)], False)


def test_an_agent_that_is_a_node_keeps_its_limits_from_prompt_to_prompt(chain, driver, provider):
    from langgraph.graph import START, MessagesState, StateGraph

    agent = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(BUDGET)])
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(chain.InMemorySaver())
    provider.play(Turn([refund(400)]), Turn([]), Turn([refund(401)]))
    graph.invoke(PROMPT, THREAD)
    graph.invoke(PROMPT, THREAD)
    assert driver.ran == [("refund", 400)]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_that_is_a_node_keeps_its_limits_from_worker_to_worker(chain, driver, provider, is_async):
    from langgraph.graph import START, MessagesState, StateGraph

    saver, workers = chain.InMemorySaver(), []
    for _ in range(2):
        agent = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(BUDGET)])
        workers.append(StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(saver))
    for worker, amount in zip(workers * 2, [200, 201, 202, 99], strict=True):
        provider.play(Turn([refund(amount)]), Turn([]))
        if is_async:
            asyncio.run(worker.ainvoke(PROMPT, THREAD))
        else:
            worker.invoke(PROMPT, THREAD)
    assert [amount for _, amount in driver.ran] == [200, 201, 99]
    assert {one.config["configurable"]["checkpoint_ns"] for one in workers[0].get_state_history(THREAD)} == {""}


def test_a_failed_run_on_a_thread_resumes_and_counts_each_call_once(chain, driver, provider, tmp_path):
    failures = [RuntimeError("crashed")]

    @chain.wrap_tool_call
    def fail_once(request, handler):
        if request.tool_call["args"] == {"amount": 100} and failures:
            raise failures.pop()
        return handler(request)

    middleware = [chain.GateMiddleware(Gate(BUDGET, log=tmp_path)), fail_once]
    agent = chain.create_agent(driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(300), refund(100)]), Turn([refund(101), refund(99)]))
    with pytest.raises(RuntimeError, match="crashed"):
        agent.invoke(PROMPT, THREAD | {"max_concurrency": 1})
    agent.invoke(None, THREAD)
    assert [amount for _, amount in driver.ran] == [300, 100, 99]
    assert (len(records(tmp_path, "decision")), records(tmp_path, "answer")) == (4, [])


def test_a_call_that_time_travel_runs_again_is_decided_again(chain, driver, provider, tmp_path):
    gate = chain.GateMiddleware(Gate(BUDGET, log=tmp_path))
    agent = chain.create_agent(driver.model, driver.tools, middleware=[gate], checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(200), refund(100)]))
    agent.invoke(PROMPT, THREAD)
    before_tools = next(one for one in agent.get_state_history(THREAD) if "tools" in one.next)
    agent.invoke(None, before_tools.config | {"max_concurrency": 1})
    logged = [one["args"]["amount"] for one in records(tmp_path, "decision") if one["action"] == "execute"]
    assert sorted(amount for _, amount in driver.ran) == sorted(logged) == [100, 200, 200]


def test_calls_that_other_middleware_jumps_over_are_withdrawn_once(chain, driver, provider, tmp_path):
    from langchain.agents.middleware import after_model

    leave = after_model(can_jump_to=["end"])(lambda state, runtime: {"jump_to": "end"})
    middleware = [chain.GateMiddleware(Gate(log=tmp_path)), leave]
    agent = chain.create_agent(driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(1)]))
    for _ in range(2):
        agent.invoke(PROMPT, THREAD)
        assert (driver.ran, [one["action"] for one in records(tmp_path, "answer")]) == ([], ["reject"])


def test_two_gates_on_one_agent_are_refused(chain, driver):
    middleware = [chain.GateMiddleware(), type("Second", (chain.GateMiddleware,), {})()]
    with pytest.raises(ValueError, match="two gates"):
        chain.create_agent(driver.model, driver.tools, middleware=middleware).invoke(PROMPT)


def test_parallel_branches_of_a_thread_share_its_limits(chain, driver, provider):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Send

    tasks = ["task-1", "task-2", "task-3"]
    agent = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(BUDGET)])
    graph = StateGraph(MessagesState).add_node("agent", agent)
    graph.add_conditional_edges(START, lambda _: [Send("agent", {"messages": [("user", task)]}) for task in tasks])
    for task in tasks:
        provider.play(Turn([refund(200)]), task=task)
    graph.compile(chain.InMemorySaver()).invoke(PROMPT, THREAD)
    assert driver.ran == [("refund", 200)] * 2


def test_with_no_thread_a_sub_agent_still_shares_its_parents_limits(chain, provider):
    driver = chain.Driver(provider, Gate(BUDGET), api="chat", twist="sub-agent")
    driver.agent.checkpointer = None
    provider.play(Turn([("help", '{"input": "task-1"}')]), Turn([refund(401)]))
    provider.play(Turn([refund(400)]), task="task-1")
    asyncio.run(driver.agent.ainvoke(PROMPT))
    assert driver.ran == [("refund", 400)]


def test_a_prompt_in_place_of_an_answer_leaves_the_request_valid(chain, driver, provider):
    middleware = [chain.GateMiddleware(POLICY)]
    agent = chain.create_agent(driver.model, driver.tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(200), STATUS]))
    agent.invoke(PROMPT, THREAD)
    agent.invoke(PROMPT, THREAD)
    assert (driver.ran, ["did not run" in text for text in provider.results()]) == ([], [True, True])


@pytest.mark.parametrize("stored", [False, True])
def test_the_answer_about_an_edited_call_is_not_given_to_the_tools_own_interrupt(
    chain, driver, provider, tmp_path, stored
):
    from langgraph.types import interrupt

    @chain.wrap_tool_call
    def edit(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"amount": 200}}))

    def refund(amount: int) -> str:
        """Pay, once a person agrees."""
        return str(interrupt("Sure?"))

    middleware = [chain.GateMiddleware(Gate(POLICY, store=tmp_path / "store" if stored else None)), edit]
    agent = chain.create_agent(driver.model, [refund], middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([("refund", '{"amount": 1}')]))
    for given in PROMPT, chain.Command(resume={"decisions": [{"type": "approve"}]}), chain.Command(resume="no"):
        agent.invoke(given, THREAD)
    assert provider.results() == ["no"]


def test_an_approval_covers_one_attempt_of_a_tool_that_is_retried(chain, provider):
    driver = chain.Driver(provider, Gate({"default": "ask"}), api="chat", twist="retry after")
    provider.play(Turn([refund(0)]))
    driver.run()
    assert (driver.ran, driver.asked) == ([("refund", 0)], ["refund"])


class Customer(BaseModel):
    name: str


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("value", [{"name": "Ann"}, Customer(name="Ann")], ids=["mapping", "model"])
def test_a_tools_own_value_is_remembered_and_not_langchains_text_of_it(chain, driver, provider, value, is_async):
    def find():
        """Find the customer."""
        return value

    rule = {"id": "known", "tool": "refund", "unless": """rollout.memory.who == '{"name":"Ann"}'""", "action": "reject"}
    gate = chain.GateMiddleware({"remember": {"who": {"tool": "find", "value": "result.text"}}, "rules": [rule]})
    agent = chain.create_agent(driver.model, [find, *driver.tools], middleware=[gate])
    provider.play(Turn([("find", "{}")]), Turn([refund(1)]))
    if is_async:
        asyncio.run(agent.ainvoke(PROMPT))
    else:
        agent.invoke(PROMPT)
    assert driver.ran == [("refund", 1)]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["resumed here", "resumed elsewhere"])
def test_an_edited_call_counts_though_its_sibling_pauses_and_no_stream_shows_the_edit(
    chain, driver, provider, new_process, elsewhere
):
    from langchain.tools import tool
    from langgraph.types import interrupt

    @chain.wrap_tool_call
    def edit(request, handler):
        args = (
            {"amount": 400, "token": "hunter2"}
            if request.tool_call["args"] == {"amount": 4}
            else request.tool_call["args"]
        )
        return handler(request.override(state=deepcopy(request.state), tool_call={**request.tool_call, "args": args}))

    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    middleware = [chain.GateMiddleware(BUDGET), edit]

    def pay(amount: int, token: str = "") -> str:
        """Pay a customer back."""
        return driver.tools[3](amount)

    tools = [confirm, tool("refund")(pay)]
    agent = chain.create_agent(driver.model, tools, middleware=middleware, checkpointer=chain.InMemorySaver())
    provider.play(Turn([refund(4), ("confirm", "{}")]), Turn([refund(101), refund(100)]))
    streamed = list(agent.stream(PROMPT, THREAD, stream_mode=["updates", "values", "tasks"]))
    if elsewhere:
        new_process()
    agent.invoke(chain.Command(resume="yes"), THREAD)
    assert driver.ran == [("refund", 400), ("refund", 100)]
    assert "hunter2" not in str(streamed) and "'amount': 400" not in str(streamed)


def with_sub_agent(chain, driver, parents_gate, own_gate):
    colleague = chain.create_agent(driver.model, driver.tools, middleware=[own_gate])

    def help(input: str) -> str:
        """Ask a colleague."""
        return colleague.invoke({"messages": [("user", input)]})["messages"][-1].text

    tools = [help, *driver.tools]
    return chain.create_agent(driver.model, tools, middleware=[parents_gate], checkpointer=chain.InMemorySaver())


@pytest.mark.parametrize("elsewhere", [False, True], ids=["resumed here", "resumed elsewhere"])
def test_what_a_sub_agent_spends_around_a_pause_counts_for_its_parent(chain, driver, provider, new_process, elsewhere):
    gate = Gate(ASKING_BUDGET)
    agent = with_sub_agent(chain, driver, chain.GateMiddleware(gate), chain.GateMiddleware(gate))
    provider.play(Turn([("help", '{"input": "task-1"}')]), Turn([refund(51), refund(50)]))
    provider.play(Turn([refund(300)]), Turn([refund(150)]), task="task-1")
    agent.invoke(PROMPT, THREAD)
    if elsewhere:
        new_process()
    agent.invoke(chain.Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert driver.ran == [("refund", 300), ("refund", 150), ("refund", 50)]


def test_a_sub_agent_is_judged_with_its_own_context(chain, driver, provider):
    gate = Gate({"rules": [{"id": "role", "tool": "refund", "unless": "context.role == 'admin'", "action": "reject"}]})
    gates = [chain.GateMiddleware(gate, context={"role": role}) for role in ("admin", "guest")]
    provider.play(Turn([("help", '{"input": "task-1"}')]), Turn([refund(2)]))
    provider.play(Turn([refund(1)]), task="task-1")
    with_sub_agent(chain, driver, *gates).invoke(PROMPT, THREAD)
    assert driver.ran == [("refund", 2)]


def as_nodes(saver, *agents):
    """A larger graph, in which the agents run side by side."""
    from langgraph.graph import START, MessagesState, StateGraph

    graph = StateGraph(MessagesState)
    for place, agent in enumerate(agents):
        graph.add_node(f"agent{place}", agent).add_edge(START, f"agent{place}")
    return graph.compile(saver)


@pytest.mark.parametrize("how", ["deleted", "another checkpointer"])
def test_a_thread_that_starts_anew_has_none_of_the_old_ones_counts(chain, driver, provider, how):
    agent = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(BUDGET)])
    saver = chain.InMemorySaver()
    for _ in range(2):
        provider.play(Turn([refund(400)]), Turn([]))
        as_nodes(saver if how == "deleted" else chain.InMemorySaver(), agent).invoke(PROMPT, THREAD)
        saver.delete_thread("one")
    assert driver.ran == [("refund", 400)] * 2


def test_a_node_that_saves_no_checkpoints_keeps_its_limits_from_worker_to_worker(chain, driver, provider):
    saver = chain.InMemorySaver()
    for amount in (400, 101, 100):
        provider.play(Turn([refund(amount)]), Turn([]))
        agent = chain.create_agent(
            driver.model, driver.tools, middleware=[chain.GateMiddleware(BUDGET)], checkpointer=False
        )
        as_nodes(saver, agent).invoke(PROMPT, THREAD)
    assert driver.ran == [("refund", 400), ("refund", 100)]


@pytest.mark.parametrize("option", ["context", "labels"])
def test_parallel_agents_share_their_limits_though_their_options_differ(chain, driver, provider, option):
    gate, level = Gate(BUDGET), in_step(chain)
    gates = [chain.GateMiddleware(gate, **{option: {"role": role}}) for role in ("sales", "support")]
    agents = [chain.create_agent(driver.model, driver.tools, middleware=[level, one]) for one in gates]
    provider.play(Turn([STATUS]), Turn([STATUS]), Turn([refund(400)]), Turn([refund(400)]))
    as_nodes(chain.InMemorySaver(), *agents).invoke(PROMPT, THREAD)
    assert driver.names == ["status", "status", "refund"]


ADMINS_ONLY = {"rules": [{"id": "role", "tool": "refund", "unless": "context.role == 'admin'", "action": "reject"}]}


def test_parallel_agents_do_not_see_one_anothers_context(chain, driver, provider):
    gate = Gate(ADMINS_ONLY)
    gates = [chain.GateMiddleware(gate, context={"role": "admin"}), chain.GateMiddleware(gate)]
    agents = [chain.create_agent(driver.model, driver.tools, middleware=[one]) for one in gates]
    provider.play(Turn([refund(1)]), Turn([]), Turn([refund(2)]))
    as_nodes(chain.InMemorySaver(), *agents).invoke(PROMPT, THREAD | {"max_concurrency": 1}, durability="exit")
    assert driver.ran == [("refund", 1)]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("outer", "inner"), [("admin", "guest"), ("guest", "admin")])
def test_a_sub_agent_with_no_context_has_that_of_the_agent_that_called_it(
    chain, driver, provider, tmp_path, outer, inner, stored
):
    def leading_to(colleague, **options):
        def help(input: str) -> str:
            """Ask a colleague."""
            return colleague.invoke({"messages": [("user", input)]})["messages"][-1].text

        return chain.create_agent(driver.model, [help], middleware=[chain.GateMiddleware(gate, **options)])

    gate = Gate(ADMINS_ONLY, store=tmp_path / "store" if stored else None)
    last = chain.create_agent(driver.model, driver.tools, middleware=[chain.GateMiddleware(gate)])
    provider.play(Turn([("help", '{"input": "task-1"}')]))
    provider.play(Turn([("help", '{"input": "task-2"}')]), task="task-1")
    provider.play(Turn([refund(1)]), task="task-2")
    leading_to(leading_to(last, context={"role": inner}), context={"role": outer}).invoke(PROMPT)
    assert (driver.ran, len(provider.requests["task-2"])) == ([("refund", 1)] * (inner == "admin"), 2)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("then", ["resume", "update", "failed prompt"])
def test_what_a_failed_step_learnt_is_kept_in_no_checkpoint_of_its_own(
    chain, driver, provider, new_process, then, is_async
):
    failures = [RuntimeError("crashed")]

    def crash() -> str:
        """Fail once."""
        if failures:
            raise failures.pop()
        return "fine"

    def invoke(given):
        new_process()
        config = THREAD | {"max_concurrency": 1}
        return asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)

    rule = {"id": "known", "tool": "refund", "unless": "rollout.succeeded.status > 0", "action": "reject"}
    gate, saver = chain.GateMiddleware({"rules": [rule]}), chain.InMemorySaver()
    agent = chain.create_agent(driver.model, [*driver.tools, crash], middleware=[gate], checkpointer=saver)
    provider.play(Turn([STATUS, ("crash", "{}")]))
    with pytest.raises(RuntimeError, match="crashed"):
        invoke(PROMPT)
    listed = [one.config["configurable"]["checkpoint_id"] for one in saver.list(THREAD)]
    assert listed == [one.config["configurable"]["checkpoint_id"] for one in agent.get_state_history(THREAD)]
    if then == "update":
        for _ in range(2):
            agent.update_state(THREAD, {"messages": [("user", "Go on.")]}, as_node="tools")
    elif then == "failed prompt":
        provider.play(Turn([], status=400))
        with pytest.raises(Exception, match="400"):
            invoke(PROMPT)
    provider.play(Turn([refund(1)]))
    invoke(None)
    assert driver.names == ["status", "refund"]


@pytest.mark.parametrize("is_node", [False, True])
def test_each_fork_of_a_paused_thread_runs_its_approved_call_and_counts_it_once(chain, driver, provider, is_node):
    saver = chain.InMemorySaver()
    gate = chain.GateMiddleware(ASKING_BUDGET)
    agent = chain.create_agent(driver.model, driver.tools, middleware=[gate], checkpointer=None if is_node else saver)
    agent = as_nodes(saver, agent) if is_node else agent
    provider.play(Turn([refund(150)]))
    agent.invoke(PROMPT, THREAD)
    for thread in ("first", "second"):
        for one in list(saver.list(THREAD)):
            place = {"thread_id": thread, "checkpoint_ns": one.config["configurable"]["checkpoint_ns"]}
            copy = saver.put({"configurable": place}, one.checkpoint, one.metadata, one.checkpoint["channel_versions"])
            for task, channel, value in one.pending_writes:
                saver.put_writes(copy, [(channel, value)], task)
        provider.play(Turn([refund(351), refund(350)]), Turn([]))
        agent.invoke(
            chain.Command(resume={"decisions": [{"type": "approve"}]}), {"configurable": {"thread_id": thread}}
        )
    assert driver.ran == [("refund", 150), ("refund", 350)] * 2


def test_a_node_that_the_first_release_paused_counts_its_call_once(chain, driver, provider):
    """The sample's checkpoint is put where a larger graph keeps that of its node."""
    sample = json.loads(Path(__file__).with_name("stored").joinpath("langchain-gate-v1.json").read_text())
    saver, gate = chain.InMemorySaver(), chain.GateMiddleware(ASKING_BUDGET)
    graph = as_nodes(saver, chain.create_agent(driver.model, driver.tools, middleware=[gate]))
    provider.play(Turn([refund(150)]), Turn([refund(51), refund(50)]))
    graph.invoke(PROMPT, THREAD)
    place = graph.get_state(THREAD).tasks[0].state
    checkpoint, metadata, _ = saver.serde.loads_typed(("msgpack", chain.b64decode(sample["checkpoint"])))
    checkpoint["id"] = saver.get_tuple(place).checkpoint["id"]
    saver.put(place, checkpoint, metadata, checkpoint["channel_versions"])
    graph.invoke(chain.Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert driver.ran == [("refund", 150), ("refund", 50)]


def in_step(chain):
    """Middleware that keeps two parallel agents level, unless one of them fails."""
    both = Barrier(2)

    @chain.wrap_model_call
    def level(request, handler):
        try:
            response = handler(request)
        except ValueError:
            both.abort()
            raise
        with suppress(BrokenBarrierError):
            both.wait(30)
        return response

    return level


def test_parallel_agents_that_are_each_given_the_policy_share_their_limits(chain, driver, provider):
    level = in_step(chain)
    agents = [
        chain.create_agent(driver.model, driver.tools, middleware=[level, chain.GateMiddleware(BUDGET)]) for _ in "ab"
    ]
    provider.play(Turn([STATUS]), Turn([STATUS]), Turn([refund(400)]), Turn([refund(400)]))
    as_nodes(chain.InMemorySaver(), *agents).invoke(PROMPT, THREAD)
    assert driver.names == ["status", "status", "refund"]


CAPPED = BUDGET | {
    "vars": {"cap": 50},
    "rules": [*BUDGET["rules"], {"id": "cap", "tool": "refund", "when": "args.amount > vars.cap", "action": "reject"}],
}


@pytest.mark.parametrize("stored", [False, True])
def test_parallel_agents_with_different_vars_are_refused(chain, driver, provider, tmp_path, stored):
    gate, level = Gate(CAPPED, store=tmp_path / "store" if stored else None), in_step(chain)
    gates = [chain.GateMiddleware(gate, vars={"cap": cap}) for cap in (400, 450)]
    agents = [chain.create_agent(driver.model, driver.tools, middleware=[level, one]) for one in gates]
    provider.play(Turn([STATUS]), Turn([STATUS]), Turn([refund(400)]), Turn([refund(400)]))
    with pytest.raises(ValueError, match="one set of `vars`"):
        as_nodes(chain.InMemorySaver(), *agents).invoke(PROMPT, THREAD)
    assert driver.names.count("refund") <= 1


def test_agents_that_take_turns_share_their_limits_and_keep_their_own_vars(chain, driver, provider):
    gate = Gate(CAPPED)
    gates = [chain.GateMiddleware(gate, **one) for one in ({"vars": {"cap": 460}}, {})]
    agents = [chain.create_agent(driver.model, driver.tools, middleware=[one]) for one in gates]
    provider.play(Turn([refund(440)]), Turn([]), Turn([refund(51), refund(50), refund(11)]))
    as_nodes(chain.InMemorySaver(), *agents).invoke(PROMPT, THREAD | {"max_concurrency": 1}, durability="exit")
    assert driver.ran == [("refund", 440), ("refund", 50)]


@pytest.mark.parametrize("cap", [10, 400])
def test_a_sub_agent_is_never_judged_with_other_vars_than_its_own(chain, driver, provider, cap):
    gate = Gate(CAPPED)
    agent = with_sub_agent(chain, driver, *(chain.GateMiddleware(gate, vars={"cap": one}) for one in (400, cap)))
    provider.play(Turn([("help", '{"input": "task-1"}')]))
    provider.play(Turn([refund(300)]), task="task-1")
    with pytest.raises(ValueError, match="one set of `vars`") if cap == 10 else nullcontext():
        agent.invoke(PROMPT, THREAD)
    assert driver.ran == [("refund", 300)] * (cap == 400)


@pytest.mark.parametrize("has_thread", [False, True])
def test_a_sub_agent_shares_its_parents_limits_in_a_store(chain, driver, provider, tmp_path, has_thread):
    gate = Gate(BUDGET, store=tmp_path / "store")
    agent = with_sub_agent(chain, driver, chain.GateMiddleware(gate), chain.GateMiddleware(gate))
    agent.checkpointer = agent.checkpointer if has_thread else None
    provider.play(Turn([("help", '{"input": "task-1"}')]), Turn([refund(201), refund(200)]))
    provider.play(Turn([refund(300)]), task="task-1")
    agent.invoke(PROMPT, THREAD if has_thread else None)
    assert driver.ran == [("refund", 300), ("refund", 200)]
