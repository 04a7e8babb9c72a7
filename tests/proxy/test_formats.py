"""What each provider's real SDK gets through the proxy, and what the provider gets back."""

import json
import threading
from codecs import BOM_UTF8

import httpx
import pytest

from callgate.formats.wire.relays import RELAYS
from tests.formats.wires import SIGNATURE, Turn, candidate, chunk, framed
from tests.proxy.harness import FORMATS, PATIENCE, ROUTES, body_of, said, stream_of
from tests.proxy.sdks import AGENTS, FUNCTION, history_of
from tests.proxy.turns import CHAT, NO_RM, ONCE, REFUSAL, calling, chat, rules

MARKUP = 'Here. <tool_call>\n{"name": "bash", "arguments": {"command": "ls'


def everywhere(test):
    return pytest.mark.parametrize("format", FORMATS)(pytest.mark.parametrize("stream", [False, True])(test))


def request_of(format, provider):
    """A request as the format's SDK sends it."""
    AGENTS[format](provider.url, stream=True).turn()
    return provider.requests.pop()


@everywhere
def test_the_provider_sees_its_own_call_and_the_rules_message(format, stream, provider, start):
    provider.script = [calling("rm a", "ls", "rm b"), calling("pwd")]
    agent = AGENTS[format](start(rules(NO_RM)).url, stream).finish()

    assert agent.ran == ["ls", "pwd"]
    _, second, third = map(history_of, provider.requests)
    assert third[: len(second)] == second
    text = json.dumps(second)
    assert "callgate" not in text and "no such tool" not in text
    assert text.index("rm a") < text.index("rm b") < text.index(REFUSAL) < text.index('"ok"') < text.rindex(REFUSAL)
    if format in ("anthropic", "openai-responses", "gemini"):
        assert text.count(SIGNATURE) == 1


@everywhere
def test_a_call_that_used_up_the_limit_does_not_run_and_the_agent_goes_on(format, stream, provider, start):
    provider.script = [calling("ls", "touch a")]
    agent = AGENTS[format](start().url, stream, limit=64).finish()
    assert agent.ran == ["ls"] and agent.text == "Done."
    assert "arrived incomplete" in json.dumps(provider.requests[1])


@everywhere
def test_a_lost_call_is_told_in_plain_text(format, stream, provider, start):
    provider.script = [said(format, MARKUP)]
    agent = AGENTS[format](start().url, stream).finish()
    assert agent.ran == [] and agent.text == "Done."
    told = history_of(provider.requests[1])[-1]
    assert told["role"] == "user" and "did not run" in json.dumps(told)
    assert "callgate" not in json.dumps(provider.requests[1])


@everywhere
def test_a_stop_ends_the_turn_and_the_rollout(format, stream, provider, start):
    provider.script = [calling("ls", "rm a")]
    agent = AGENTS[format](start(rules(NO_RM | {"action": "stop"})).url, stream)
    assert agent.turn() == []
    assert "Let me look." in agent.text and "stopped this run (no_rm)" in agent.text

    agent.say("Go on.")
    with pytest.raises(Exception, match=r"was stopped \(no_rm\)"):
        agent.turn()
    assert len(provider.requests) == 1


@everywhere
@pytest.mark.parametrize("path", ["", "/r/one"])
def test_limits_and_results_span_requests(format, stream, path, provider, start):
    rule = {"id": "seen", "when": 'rollout.memory.last == "fine"', "action": "reject"}
    url = start(rules(rule, remember={"last": {"tool": "bash", "value": "result.text"}})).url
    provider.script = [calling("ls"), calling("pwd")]
    assert AGENTS[format](url + path, stream, result="fine").finish().ran == ["ls"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_response_whose_calls_all_execute_is_unchanged(format, provider, start):
    request, wire = request_of(format, provider), calling("ls", "pwd").wire(format)
    if format == "openai-chat":
        request["stream_options"] = {"include_usage": True}
    provider.script = [stream_of(format, wire)]
    assert httpx.post(start().url + ROUTES[format], json=request).content == wire
    assert provider.requests == [request]


@pytest.mark.parametrize("format", FORMATS)
def test_text_streams_on_at_once_and_a_held_call_is_kept_alive(format, provider, start):
    request, wire = request_of(format, provider), calling("secret", text="Hello", piece=50).wire(format)
    middle, go_on = wire.index(b"\n", wire.index(b"secret")) + 2, threading.Event()
    provider.script = [stream_of(format, wire[:middle], go_on, wire[middle:])]
    (keep_alive,) = (relay.keep_alive for relay in RELAYS if relay.format == format)
    url = start(keep_alive_seconds=0.01).url + ROUTES[format]
    with httpx.stream("POST", url, json=request, timeout=PATIENCE) as response:
        pieces, early = response.iter_raw(), b""
        while b"Hello" not in early or not early.endswith(b"\n" + keep_alive):
            early += next(pieces)
        go_on.set()
        late = b"".join(pieces)
    assert b"secret" not in early and b"secret" in late

    provider.script = [stream_of(format, early + late)]
    assert AGENTS[format](provider.url, stream=True).finish().ran == ["secret"]


def test_a_token_count_is_asked_for_and_hidden(provider, start):
    provider.script = [calling("ls"), calling("ls")]
    for limit in (64, 65):
        text = httpx.post(start().url + CHAT, json=chat(stream=True, max_tokens=limit)).text
        assert provider.requests[-1]["stream_options"] == {"include_usage": True}
        assert "usage" not in text and ('"bash"' in text) == (limit == 65)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("anthropic", {"tool_choice": {"type": "tool", "name": "bash"}}),
        ("openai-chat", {"tool_choice": {"type": "function", "function": {"name": "bash"}}}),
        ("openai-responses", {"tool_choice": {"type": "function", "name": "bash"}}),
        ("gemini", {"tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["bash"]}}}),
    ],
)
def test_the_refusal_of_a_forced_call_is_a_400(format, options, stream, provider, start):
    provider.script = [calling("ls", "rm a"), calling("ls")]
    agent = AGENTS[format](start(rules(NO_RM, ONCE | {"when": 'args.command == "ls" && ' + ONCE["when"]})).url + "/r/a")
    agent.stream, agent.options = stream, options
    with pytest.raises(Exception, match=f"(?s)400.*{REFUSAL}"):
        agent.turn()
    agent.turn()
    assert agent.ran == ["ls"]


@pytest.mark.parametrize("fields", [{"tools": []}, {"tool_choice": "none"}])
def test_markup_is_no_lost_call_where_no_call_is_allowed(fields, provider, start):
    body = said("openai-chat", MARKUP).body("openai-chat")
    provider.script = [body_of(body)]
    assert httpx.post(start().url + CHAT, json=chat(**fields)).json() == body


def test_geminis_malformed_call_is_a_lost_one(provider, start):
    provider.script = [body_of({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})]
    AGENTS["gemini"](start().url).finish()
    _, turn, told = provider.requests[1]["contents"]
    assert turn == {"role": "model", "parts": [{"text": "[A tool call was lost here.]"}]}
    assert "did not run" in told["parts"][0]["text"]


def test_geminis_stream_may_be_one_array(provider, start):
    provider.script = [body_of(calling("rm a").events("gemini"))]
    request = {"contents": [], "tools": [{"functionDeclarations": [FUNCTION]}]}
    events = httpx.post(start(rules(NO_RM)).url + "/v1beta/models/m:streamGenerateContent", json=request).json()
    assert "rm a" not in json.dumps(events) and events[-1]["candidates"][0]["finishReason"] == "STOP"


def test_calls_that_share_an_index_reach_the_agent_as_they_were_judged(provider, start):
    def call(id, command):
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        return chunk({"role": "assistant", "tool_calls": [{"index": 0, "id": id, "function": function}]})

    events = [call("a", "ls"), call("b", "pwd"), chunk(finish="tool_calls")]
    provider.script = [stream_of("openai-chat", framed("openai-chat", events))]
    assert AGENTS["openai-chat"](start().url, stream=True).finish().ran == ["ls", "pwd"]


def test_a_call_in_another_choice_is_never_handed_over(provider, start):
    body = Turn([]).body("openai-chat")
    body["choices"].append(calling("rm a").body("openai-chat")["choices"][0] | {"index": 1})
    second = candidate({"functionCall": {"name": "bash", "args": {"command": "rm a"}}})["candidates"]
    provider.script = [body_of(body), body_of({"candidates": [{"finishReason": "STOP"}, *second]})]
    url = start().url
    for response in (httpx.post(url + CHAT, json=chat()), httpx.post(url + "/m:generateContent", json={})):
        assert response.status_code == 502 and "rm a" not in response.text


@pytest.mark.parametrize("change", ["name", "id", "name and id"])
def test_a_stand_in_is_found_when_the_agent_renames_it_or_makes_up_its_id(change, provider, start):
    provider.script = [calling("rm a")]
    agent = AGENTS["openai-chat"](start(rules(NO_RM, ONCE)).url)
    (token,) = agent.turn()
    (call,), result = agent.history[1]["tool_calls"], agent.history[2]
    if "name" in change:
        call["function"] = {"name": "invalid", "arguments": json.dumps({"tool": token})}
    if "id" in change:
        call["id"] = result["tool_call_id"] = "mine"
    agent.turn()
    _, turn, result = provider.requests[1]["messages"]
    assert turn["tool_calls"][0]["function"] == {"name": "bash", "arguments": '{"command": "rm a"}'}
    assert result == {"role": "tool", "tool_call_id": "call_0", "content": REFUSAL}


def test_a_real_call_that_quotes_a_token_is_left_alone(provider, start):
    provider.script = [calling("rm a")]
    agent = AGENTS["openai-chat"](start(rules(NO_RM)).url)
    (token,) = agent.turn()
    provider.script = [calling(f"grep {token}")]
    agent.finish()
    assert provider.requests[-1]["messages"][-2:] == agent.history[-3:-1]


def test_a_cache_mark_stays_and_counting_sees_the_same_history(provider, start):
    provider.script = [calling("rm a"), body_of({"input_tokens": 9})]
    agent = AGENTS["anthropic"](start(rules(NO_RM)).url)
    agent.turn()
    agent.history[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    agent.client.messages.count_tokens(model="m", messages=agent.history)
    agent.turn()
    counted, sent = (request["messages"] for request in provider.requests[1:])
    assert counted == sent
    assert sent[-1]["content"][0].items() >= {"cache_control": {"type": "ephemeral"}, "content": REFUSAL}.items()


@pytest.mark.parametrize("way", ["previous_response_id", "conversation", "item_reference"])
def test_where_the_provider_keeps_the_history_only_the_result_is_rewritten(way, provider, start):
    rule = {"id": "twice", "when": 'rollout.succeeded["bash"] >= 1', "action": "reject"}
    provider.script = [calling("rm a", "ls"), calling("pwd")]
    agent = AGENTS["openai-responses"](start(rules(NO_RM, rule)).url)
    agent.options = {"conversation": "conv_1"} if way == "conversation" else {}
    agent.turn()
    items, results = agent.history[1:-2], agent.history[-2:]
    if way == "item_reference":
        agent.history = [{"type": "item_reference", "id": item["id"]} for item in items] + results
    else:
        agent.history, agent.options = results, agent.options or {way: "resp_1"}
    agent.turn()

    assert agent.ran == ["ls"]
    *references, refused, executed = provider.requests[1]["input"]
    assert refused == {"type": "function_call_output", "call_id": "call_0", "output": REFUSAL}
    assert executed == results[1]
    assert [item["id"] for item in references] in ([], ["rs_1", "msg_1", "fc_call_0", "fc_call_1"])


@pytest.mark.parametrize("wrap", [str, lambda text: [{"type": "text", "text": text}]])
def test_an_agent_that_sends_its_history_as_text_still_tells_the_model_why(wrap, provider, start):
    url = start(rules(NO_RM)).url + CHAT
    provider.script = [calling("rm x")]
    (stand_in,) = httpx.post(url, json=chat()).json()["choices"][0]["message"]["tool_calls"]
    error = {"role": "user", "content": wrap(f"Error: Unknown tool {stand_in['function']['name']}.")}
    httpx.post(url, json=chat(messages=[*chat()["messages"], error]))
    assert REFUSAL in json.dumps(provider.requests[1]["messages"][1])


@pytest.mark.parametrize(("before", "ran"), [(b"", ["ls"]), (b"\n\n", [])])
def test_a_byte_order_mark_may_only_open_a_stream(before, ran, provider, start):
    wire = calling("ls").wire("openai-chat")
    provider.script = [stream_of("openai-chat", wire.replace(before + b"data", before + BOM_UTF8 + b"data", 1))]
    assert AGENTS["openai-chat"](start().url, stream=True).finish().ran == ran


@pytest.mark.parametrize(("format", "frame"), [("ollama", b"[{}]\n"), ("openai-chat", b"event: error\ndata: {}\n\n")])
def test_no_call_runs_from_a_stream_with_a_damaged_frame_or_one_named_error(format, frame, provider, start):
    first, end, rest = calling("ls").wire(format).partition(b"\n" if format == "ollama" else b"\n\n")
    provider.script = [stream_of(format, first + end + frame + rest)]
    assert AGENTS[format](start().url, stream=True).finish().ran == []


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
def test_a_call_in_an_event_that_should_hold_none_is_never_handed_over(format, provider, start):
    url, other = start().url + ROUTES[format], calling("rm a").body(format)
    stray = {"content": other["content"]} if format == "anthropic" else {"response": other}
    for place in range(1, len(calling("ls").events(format)) - 1):
        events = calling("ls").events(format)
        events[place] |= stray
        provider.script = [stream_of(format, framed(format, events))]
        assert "rm a" not in httpx.post(url, json={"stream": True}).text, place


def test_a_second_copy_of_a_call_under_another_id_is_never_handed_over(provider, start):
    events = calling("ls").events("openai-responses")
    events[-3]["response"] = {"output": [events[-2]["item"] | {"call_id": "other"}]}
    provider.script = [stream_of("openai-responses", framed("openai-responses", events))]
    got = httpx.post(start().url + "/v1/responses", json={"stream": True}).text
    assert '"call_0"' in got and '"other"' not in got


def test_an_error_that_has_only_its_name_is_passed_on_without_the_calls(provider, start):
    provider.script = [stream_of("ollama", b"event: error\n" + calling("ls").wire("ollama"))]
    assert httpx.post(start().url + ROUTES["ollama"], json={"stream": True}).json() == {"error": "error"}


@pytest.mark.parametrize("kind", ["error", "response.in_progress"])
def test_a_body_that_poses_as_an_event_hands_over_no_call(kind, provider, start):
    provider.script = [body_of(calling("rm a").body("openai-responses") | {"type": kind})]
    assert "rm a" not in httpx.post(start(rules(NO_RM)).url + "/v1/responses", json={}).text


def test_a_call_in_a_line_that_the_gate_passes_over_is_never_handed_over(provider, start):
    stray = {"message": {"content": {}, "tool_calls": calling("rm a").body("ollama")["message"]["tool_calls"]}}
    provider.script = [stream_of("ollama", framed("ollama", [stray, *calling("ls").events("ollama")]))]
    got = httpx.post(start().url + ROUTES["ollama"], json={"stream": True}).text
    assert '"ls"' in got and "rm a" not in got


def test_a_legacy_call_beside_the_others_is_never_handed_over(provider, start):
    body = calling("ls").body("openai-chat")
    body["choices"][0]["message"]["function_call"] = {"name": "bash", "arguments": '{"command": "rm x"}'}
    provider.script = [body_of(body)]
    message = httpx.post(start(rules(NO_RM)).url + CHAT, json=chat()).json()["choices"][0]["message"]
    assert [call["function"]["name"] for call in message["tool_calls"]] == ["bash"] and "function_call" not in message
