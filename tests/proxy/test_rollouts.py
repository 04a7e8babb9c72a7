"""Which rollout a request belongs to, what counts in it, and its asks."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx
import openai
import pytest

from callgate.formats.wire.openai_responses.relay import ResponsesRelay
from callgate.proxy.exchange import Exchange
from callgate.rollout import asks
from tests.formats.wires import chunk, framed
from tests.proxy.harness import DONE, FORMATS, PATIENCE, RESET, body_of, stream_of, until
from tests.proxy.sdks import AGENTS, FUNCTION, Chat
from tests.proxy.turns import AFTER_SUCCESS, ASK, CHAT, MEMORY, NO_RM, ONCE, TWICE, calling, chat, rules


def with_id(id, command):
    body = calling(command).body("openai-chat")
    body["choices"][0]["message"]["tool_calls"][0]["id"] = id
    return body_of(body)


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/r/session-a%20b", {}), ("", {"X-Session-Id": "session-a b"}), ("", {"x-claude-code-session-id": "a b"})],
)
def test_a_rollout_is_named_by_the_base_url_or_a_header(path, headers, provider, start):
    url = start(rules(ONCE)).url
    provider.script = [calling("ls")] * 3
    assert '"bash"' in httpx.post(url + path + CHAT, json=chat(), headers=headers).text
    assert '"bash"' not in httpx.post(f"{url}/v1/r/session-a%20b/chat/completions", json=chat()).text
    assert '"bash"' in httpx.post(f"{url}/r/other{CHAT}", json=chat()).text
    assert {head.path for head in provider.heads} == {CHAT}


@pytest.mark.parametrize("format", FORMATS)
def test_siblings_with_one_prompt_and_the_same_ids_are_separate_rollouts(format, provider, start):
    url = start(rules(TWICE)).url
    siblings = [AGENTS[format](url) for _ in range(3)]
    for turn in (calling("ls"), DONE, calling("pwd"), calling("id")):
        for agent in siblings:
            provider.script = [turn]
            if not agent.turn():
                agent.say("Go on.")
    assert [agent.ran for agent in siblings] == [["ls", "pwd"]] * 3


def test_siblings_remember_their_own_results_even_across_a_failed_request(provider, start):
    rule = {"id": "own", "when": 'args.command != "ls" && args.command != rollout.memory.last', "action": "reject"}
    url = start(rules(rule, remember=MEMORY)).url
    siblings = [Chat(url, result=name) for name in "abc"]
    for agent in siblings:
        provider.script = [calling("ls")]
        agent.turn()
    provider.script = [body_of({"error": {"message": "Busy."}}, status=503)]
    with pytest.raises(openai.InternalServerError):
        siblings[0].turn()
    for _ in range(2):
        for agent in siblings:
            provider.script = [calling(agent.result)]
            agent.turn()
    assert [agent.ran for agent in siblings] == [["ls", name, name] for name in "abc"]


@pytest.mark.parametrize(("prompt", "command"), [("Something else.", "ls"), ("Go.", "pwd")])
def test_an_id_alone_joins_no_two_conversations(prompt, command, provider, start):
    url = start(rules(ONCE)).url
    provider.script = [calling("ls")]
    first = Chat(url).finish()
    other = Chat(url, prompt=prompt)
    other.history += json.loads(json.dumps(first.history[1:3]).replace('ls\\"', f'{command}\\"'))
    with pytest.raises(openai.BadRequestError, match="/r/ID"):
        other.turn()
    assert len(provider.requests) == 2

    other.connect(start().url)
    assert other.finish().text == "Done."


def test_a_history_that_has_lost_its_start_is_found_by_a_call_with_a_random_id(provider, start):
    provider.script = [with_id("call_Zx81kQp0Lm3Vb7Ty", "ls"), calling("pwd")]
    agent = Chat(start(rules(ONCE)).url)
    agent.turn()
    agent.history[0] = {"role": "user", "content": "A summary."}
    assert agent.finish().ran == ["ls"]


def test_a_random_id_finds_its_turn_among_more_siblings_than_are_kept(provider, start, monkeypatch):
    monkeypatch.setattr("callgate.proxy.turns.MAX_TURNS", 1)
    url = start(rules(TWICE)).url
    siblings = [Chat(url), Chat(url)]
    for command in ("ls", "pwd", "id"):
        for number, agent in enumerate(siblings):
            provider.script = [with_id(f"call_Zx81kQp0Lm3Vb7{command}{number}", command)]
            agent.turn()
    assert [agent.ran for agent in siblings] == [["ls", "pwd"]] * 2


def test_a_sub_agents_turn_leaves_its_parents_results_due(provider, start):
    rule = {"id": "last", "when": 'args.command == "check" && rollout.memory.last != "parent"', "action": "reject"}
    url = start(rules(rule, remember=MEMORY)).url + "/r/a"
    parent, child = Chat(url, result="parent"), Chat(url, prompt="Help.", result="child")
    provider.script = [calling("ls"), calling("ls"), DONE, calling("check")]
    parent.turn()
    child.finish()
    assert parent.finish().ran == ["ls", "check"]


@pytest.mark.parametrize("path", ["", "/r/a"])
def test_a_side_request_from_the_same_history_leaves_the_main_results_due(path, provider, start):
    rule = {"id": "taint", "when": 'args.command == "send" && rollout.memory.last == "secret"', "action": "reject"}
    url = start(rules(rule, remember=MEMORY)).url + path
    main, side = Chat(url), Chat(url)
    provider.script = [calling("ls"), calling("cat key"), DONE, calling("send")]
    main.turn()
    side.history, main.result = [*main.history, {"role": "user", "content": "Sum it up."}], "secret"
    main.turn()
    side.turn()
    assert main.finish().ran == ["ls", "cat key"]


def test_siblings_keep_their_own_rollouts_while_the_system_prompt_changes(provider, start):
    rule = {"id": "own", "when": 'args.command == "pay" && rollout.memory.seen.login != "yes"', "action": "reject"}
    url = start(rules(rule, remember={"seen": MEMORY["last"] | {"key": "args.command"}})).url
    siblings = [Chat(url, result="yes"), Chat(url, result="no")]
    for step, command in enumerate(["login", "ls", "pay"]):
        for agent in siblings:
            agent.history[: min(step, 1)] = [{"role": "system", "content": f"Step {step}."}]
            provider.script = [calling(command)]
            agent.turn()
    assert [agent.ran for agent in siblings] == [["login", "ls", "pay"], ["login", "ls"]]


def test_a_sub_agent_that_names_its_parents_session_shares_its_rollout(provider, start):
    proxy = start(rules(ONCE))
    provider.script = [calling("ls")] * 2
    sessions = [{"X-Session-Id": "a"}, {"X-Session-Id": "b", "x-parent-session-id": "a"}]
    answers = [httpx.post(proxy.url + CHAT, json=chat(), headers=headers).text for headers in sessions]
    assert ['"bash"' in answer for answer in answers] == [True, False] and proxy.reports == []


def test_sub_agents_at_any_depth_share_the_rollout_of_the_first_session(provider, start):
    ran = []
    for parent, own in pairwise(["", "a", "b", "c", "d"]):
        provider.script = [calling(own)]
        ran += (
            Chat(start(rules(ONCE)).url, extra_headers={"X-Session-Id": own, "X-Parent-Session-Id": parent})
            .finish()
            .ran
        )
    assert ran == ["a"]


@pytest.mark.parametrize(("rule", "lines"), [(ONCE, 1), (NO_RM, 0)])
def test_unnamed_requests_are_reported_once_if_the_policy_keeps_state(rule, lines, start):
    proxy = start(rules(rule))
    Chat(proxy.url).finish(), Chat(proxy.url).finish()
    assert len(proxy.reports) == lines and all("/r/ID" in line for line in proxy.reports)


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_failure_that_only_its_words_show_is_no_success(format, provider, start):
    agent = AGENTS[format](start(rules(AFTER_SUCCESS)).url, result="Error: no such file")
    provider.script = [calling("a"), calling("b"), calling("c")]
    agent.turn()
    agent.result = "ok"
    assert agent.finish().ran == ["a", "b"]


@pytest.mark.parametrize(
    ("failed", "result", "ran"),
    [
        ("false", "Error: lost a connection", ["a"]),
        ('result.text == "no"', '{"error": "E1", "seen": 3}', ["a"]),
        ('result.text == "no"', "Error executing tool bash: no", ["a", "b"]),
        (None, "Error: it raised", ["a", "b"]),
    ],
)
def test_a_tools_own_failed_goes_before_a_guess_but_not_before_an_agents_report(failed, result, ran, provider, start):
    provider.script = [calling("a"), calling("b")]
    assert Chat(start(rules(AFTER_SUCCESS, tools={"bash": {"failed": failed}})).url, result=result).finish().ran == ran


@pytest.mark.parametrize(("mark", "ran"), [({}, ["a", "b"]), ({"is_error": False}, ["a"])])
def test_a_results_own_mark_goes_before_its_words(mark, ran, provider, start):
    agent = AGENTS["anthropic"](start(rules(AFTER_SUCCESS)).url)
    provider.script = [calling("a"), calling("b")]
    agent.turn()
    agent.history[-1]["content"] = [{"type": "tool_result", "tool_use_id": "call_0", "content": "Error: x"} | mark]
    assert agent.finish().ran == ran


@pytest.mark.parametrize(("outcome", "failed"), [({"exit_code": 0}, None), ({"exit_code": 2}, True)])
def test_a_shell_calls_exit_code_is_its_mark(outcome, failed):
    result = {"type": "shell_call_output", "call_id": "c", "output": [{"outcome": {"type": "exit"} | outcome}]}
    assert [past.failed for past in ResponsesRelay().entries(result)] == [failed]


def test_a_failed_result_is_no_success(provider, start):
    agent = AGENTS["anthropic"](start(rules(AFTER_SUCCESS)).url)
    provider.script = [calling("a"), calling("b"), calling("c")]
    agent.turn()
    agent.history[-1]["content"][0]["is_error"] = True
    assert agent.finish().ran == ["a", "b"]


@pytest.mark.parametrize("end", [RESET, framed("openai-chat", [{"error": {"message": "Overloaded."}}])])
def test_a_retry_after_a_failure_counts_nothing_twice(end, provider, start):
    rule = {"id": "first", "when": "rollout.turn > 1", "action": "reject"}
    provider.script = [stream_of("openai-chat", framed("openai-chat", [chunk({"content": "Hi"})])[:-14], end)]
    agent = Chat(start(rules(rule)).url + "/r/a", stream=True)
    with pytest.raises(Exception, match=r"Overloaded|onnection"):
        agent.turn()
    provider.script = [calling("ls")]
    assert agent.finish().ran == ["ls"]


def test_a_turn_that_reached_the_agent_counts_even_if_it_asks_again(provider, start):
    url = start(rules(ONCE)).url + "/r/a"
    provider.script = [calling("ls"), DONE, calling("ls")]
    assert [Chat(url).finish().ran for _ in range(2)] == [["ls"], []]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("approve", [True, False])
def test_an_ask_waits_for_its_answer(approve, stream, provider, start):
    proxy = start(rules(ASK))
    provider.script = [calling("ls")]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Chat(proxy.url, stream).finish)
        (ask,) = until(lambda: asks.waiting(proxy.store))
        asks.answer(proxy.store, ask.id, approve=approve, by="kim", reason="Not now.")
        assert running.result(PATIENCE).ran == ["ls"] * approve
    assert ("Not now." in json.dumps(provider.requests[1])) != approve


def test_an_ask_is_rejected_after_its_time_limit(provider, start):
    proxy = start(rules(ASK), ask_seconds=0)
    provider.script = [calling("ls")]
    assert Chat(proxy.url).finish().ran == []
    assert "Nobody approved it in time" in json.dumps(provider.requests[1])
    assert asks.waiting(proxy.store) == []


def test_an_agent_that_goes_away_takes_back_its_ask_and_its_counts(provider, start):
    proxy = start(rules(ASK | {"when": 'args.command == "push"'}, ONCE | {"unless": 'args.command == "push"'}))
    provider.script = [calling("ls", "push"), calling("ls")]
    with httpx.stream("POST", f"{proxy.url}/r/a{CHAT}", json=chat(stream=True)):
        until(lambda: asks.waiting(proxy.store))
    until(lambda: not asks.waiting(proxy.store))
    assert Chat(f"{proxy.url}/r/a").finish().ran == ["ls"]


def test_no_sibling_takes_a_turn_that_never_reached_its_agent(provider, start, monkeypatch):
    proxy = start(rules(ONCE))
    provider.script = [calling("ls"), calling("ls"), calling("pwd")]
    sibling = Chat(proxy.url)
    sibling.turn()
    with monkeypatch.context() as patch, pytest.raises(openai.APIConnectionError):
        patch.setattr(Exchange, "_is_gone", lambda _: True)
        Chat(proxy.url).turn()
    assert sibling.finish().ran == ["ls"]


def test_an_approval_is_judged_again_under_a_policy_that_has_changed(provider, start, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps(rules(ASK)))
    proxy = start(policy)
    provider.script = [calling("rm a")]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Chat(proxy.url).finish)
        (ask,) = until(lambda: asks.waiting(proxy.store))
        (tmp_path / "new").write_text(json.dumps(rules(ASK, NO_RM)))
        (tmp_path / "new").replace(policy)
        until(lambda: any("reloaded" in line for line in proxy.reports))
        asks.answer(proxy.store, ask.id, approve=True, by="kim", reason=None)
        assert running.result(PATIENCE).ran == []


def test_a_restart_loses_no_rollout_and_no_swap(provider, start):
    first = start(rules(NO_RM, ONCE))
    provider.script = [calling("rm a", "ls"), calling("pwd")]
    agent = Chat(first.url)
    agent.turn()
    first.close()
    agent.connect(start(rules(NO_RM, ONCE)).url)
    assert agent.finish().ran == ["ls"]
    assert "callgate" not in json.dumps(provider.requests)


def test_replicas_on_one_store_behave_as_one(provider, start, store):
    urls = [start(rules(NO_RM, TWICE), store=store).url for _ in range(2)]
    provider.script = [calling("rm a", "ls"), calling("pwd"), calling("id"), DONE]
    agent = Chat(urls[0])
    for url in urls * 2:
        agent.connect(url)
        agent.turn()
    assert agent.ran == ["ls", "pwd"] and "callgate" not in json.dumps(provider.requests)

    provider.script, together = [calling("ls")] * 8, threading.Barrier(8)

    def race(url):
        agent = Chat(f"{url}/r/shared")
        together.wait()
        return agent.turn().count("bash")

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(race, urls * 4)) == 2


def test_the_log_has_decisions_and_results_under_the_rollouts_name(provider, start, tmp_path):
    provider.script = [calling("rm a", "ls")]
    policy = rules(NO_RM | {"unless": 'context.role == "admin"'})
    Chat(start(policy, log=tmp_path / "log", labels={"run": "7"}, context={"role": "guest"}).url + "/r/a").finish()
    records = [json.loads(line) for file in (tmp_path / "log").glob("*.jsonl") for line in file.open()]
    decisions = [record for record in records if "action" in record]
    assert [(record["action"], record["rollout_id"], record["labels"]) for record in decisions] == [
        ("reject", "a", {"run": "7"}),
        ("execute", "a", {"run": "7"}),
    ]
    assert sum("ok" in record for record in records) == 1


LOGIN = rules(
    {"id": "own", "when": 'args.command == "pay" && rollout.memory.last.login != "ok"', "action": "reject"},
    remember={"last": {"tool": "bash", "key": "args.command", "value": "result.text"}},
)


@pytest.mark.parametrize("format", FORMATS)
def test_siblings_keep_their_rollouts_when_each_request_ends_in_a_passing_note(format, provider, start):
    url = start(LOGIN).url
    siblings = [AGENTS[format](url, result=result) for result in ("ok", "denied")]
    for step, turn in enumerate([calling("login"), DONE, calling("ls"), calling("pay")]):
        for agent in siblings:
            provider.script = [turn]
            note = len(agent.history)
            agent.say(f"This is step {step}.")
            agent.turn()
            del agent.history[note]
    assert [agent.ran for agent in siblings] == [["login", "ls", "pay"], ["login", "ls"]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_sibling_that_goes_on_after_a_text_turn_keeps_its_own_rollout(format, provider, start):
    url = start(rules(NO_RM | {"action": "stop"})).url
    talker, stopped = AGENTS[format](url), AGENTS[format](url)
    provider.script = [calling("ls"), calling("ls"), calling("rm x"), DONE, calling("id")]
    for agent in (talker, stopped, stopped, talker):
        agent.turn()
    talker.say("Go on.")
    assert talker.finish().ran == ["ls", "id"]


def test_siblings_whose_old_results_are_masked_must_be_named(provider, start):
    url = start(LOGIN).url

    def masked(result):
        agent = Chat(url, result=result)
        provider.script = [calling("login"), calling("ls")]
        agent.turn(), agent.turn()
        agent.history[2]["content"] = "[left out]"
        return agent

    alone = masked("ok")
    provider.script = [calling("pay")]
    assert alone.finish().ran == ["login", "ls", "pay"]
    for agent in [masked("denied"), masked("ok")]:
        with pytest.raises(openai.BadRequestError, match="/r/ID"):
            agent.turn()


def test_a_kept_history_is_one_conversation_until_it_branches(provider, start):
    rule = {"id": "taint", "when": 'args.command == "send" && rollout.memory.last == "secret"', "action": "reject"}
    proxy = start(rules(rule, remember=MEMORY))

    def answer(previous, output, id, command):
        provider.script = [body_of(calling(command).body("openai-responses") | {"id": id})]
        results = [{"type": "function_call_output", "call_id": "call_0", "output": output}] if previous else "Go."
        request = {"input": results, "previous_response_id": previous, "tools": [{"type": "function", **FUNCTION}]}
        return httpx.post(f"{proxy.url}/r/a/v1/responses", json=request).json()["output"][-1]["name"]

    answer(None, None, "r1", "ls"), answer("r1", "ok", "r2", "pwd"), answer("r2", "ok", "r3", "cat")
    assert len(proxy.settings.rollout("a").snapshot()["turns"]) == 1
    answer("r2", "ok", "branch", "id")
    assert answer("r3", "secret", "r4", "send") != "bash"


def test_a_retry_takes_the_place_of_an_ask_that_still_waits(provider, start):
    proxy = start(rules(ASK | {"when": 'args.command == "pay"'}))
    first, retry = Chat(f"{proxy.url}/r/a"), Chat(f"{proxy.url}/r/a")
    provider.script = [calling("ls"), calling("pay"), calling("pwd")]
    first.turn()
    retry.history = list(first.history)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.turn)
        until(lambda: asks.waiting(proxy.store))
        retry.turn()
        waiting.result(PATIENCE)
    assert (first.ran, retry.ran, asks.waiting(proxy.store)) == (["ls"], ["pwd"], [])


@pytest.mark.parametrize(
    "served",
    [
        [
            {"type": "shell_call", "call_id": "c", "action": {}, "environment": {"type": "container_reference"}},
            {"type": "shell_call_output", "call_id": "c", "output": []},
        ],
        [{"type": kind, "execution": "server", "call_id": None} for kind in ("tool_search_call", "tool_search_output")],
    ],
)
def test_a_history_whose_calls_the_provider_ran_itself_starts_a_rollout(served, provider, start):
    agent = AGENTS["openai-responses"](start(rules(ONCE)).url)
    agent.history += served
    provider.script = [calling("ls"), calling("pwd")]
    assert agent.finish().ran == ["ls"]


def test_a_stopped_rollout_is_not_compacted_by_the_provider(provider, start):
    url = start(rules(NO_RM | {"action": "stop"})).url + "/r/a"
    provider.script = [calling("rm x")]
    Chat(url).finish()
    assert httpx.post(f"{url}/v1/responses/compact", json={"input": "Go."}).status_code == 400
    assert len(provider.requests) == 1
