import json
from enum import IntEnum
from types import SimpleNamespace

import pytest

from callgate import Gate, ResponseError
from callgate.formats.parsed import read_parsed_turn
from callgate.tools import Toolset
from tests.formats.templates import CALLS, TURNS, as_object, glm, harmony, hermes, kimi, qwen

each_template = pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
each_stop = pytest.mark.parametrize("stop", ["length", "stop", "tool_use", None])
GATE = Gate()
ARGS = {"path": "a"}
FIRST = CALLS[0]


def fates(calls, **turn):
    """For each decision, `execute` or the rule that refused the call."""
    return [decision.rule or decision.action for decision in GATE.decide_calls(calls, **turn).decisions]


@pytest.mark.parametrize(
    "call",
    [
        ("read", ARGS),
        ["read", json.dumps(ARGS)],
        {"name": "read", "arguments": ARGS},
        {"name": "read", "parameters": ARGS},
        {"type": "function", "function": {"name": "read", "arguments": ARGS}},
        SimpleNamespace(name="read", arguments=json.dumps(ARGS), tool_call_id=None),
        SimpleNamespace(name="read", arguments=ARGS, status="ok", raw="", id=None),
        SimpleNamespace(id="1", function=SimpleNamespace(name="read", arguments=json.dumps(ARGS))),
    ],
)
def test_a_call_is_taken_as_its_parser_gives_it(call):
    [read] = read_parsed_turn([call], stop="stop").calls
    assert (read.name, read.args) == ("read", ARGS)


@pytest.mark.parametrize(
    ("stop", "meaning", "fate"),
    [
        ("stop", "end", "execute"),
        ("length", "length", "trailing_call"),
        ("abort", "error", "failed_response"),
        (IntEnum("FinishReason", ["LENGTH"]).LENGTH, "length", "trailing_call"),
        ({"type": "stop", "matched": 151645}, "end", "execute"),
        ({"type": "stop", "matched": "</tool_call>"}, "end", "execute"),
        ({"type": "stop", "matched": "\n\n"}, "end", "truncated_arguments"),
        ({"type": "length", "length": 64}, "length", "trailing_call"),
        ({"type": "abort", "message": "Aborted"}, "error", "failed_response"),
        (None, "unknown", "truncated_arguments"),
    ],
)
def test_without_the_text_the_finish_reason_decides_the_last_call(stop, meaning, fate):
    calls = [("read", json.dumps(ARGS))]
    assert read_parsed_turn(calls, stop=stop).stop == meaning
    assert fates(calls, stop=stop) == [fate]


def test_a_completion_that_used_every_token_was_cut():
    assert fates(CALLS, stop="stop", output_tokens=64, max_tokens=64) == ["execute", "unverifiable_arguments"]


@each_template
@each_stop
def test_calls_that_the_text_shows_to_be_whole_execute(turn, stop):
    assert fates(CALLS, stop=stop, text=turn) == ["execute", "execute"]


@each_template
@each_stop
def test_a_stump_is_caught_whether_the_parser_closed_it_or_dropped_it(turn, stop):
    text = turn[: turn.index("src") + 2]
    assert fates([FIRST, ("list_dir", {"path": "sr"})], stop=stop, text=text) == ["execute", "truncated_arguments"]
    assert fates([FIRST], stop=stop, text=text) == ["execute", "lost_call"]


def test_a_stump_does_not_pass_for_an_earlier_call_that_was_dropped():
    text = '<tool_call>{"name": "rm", "arguments": {path: 1}}</tool_call>' + hermes("rm", {"path": "/tmp/a"})[:-20]
    assert fates([("rm", {"path": "/"})], stop="stop", text=text) == ["truncated_arguments", "lost_call"]


@pytest.mark.parametrize("write", [hermes, qwen, glm])
def test_a_whole_call_may_lack_the_tag_that_was_the_stop_string(write):
    assert fates([FIRST], stop="stop", text=write(*FIRST).removesuffix("</tool_call>")) == ["execute"]


@pytest.mark.parametrize("stop", ["length", "tool_use", None, {"type": "stop", "matched": "<arg_key>"}])
def test_a_call_that_ends_between_two_arguments_needs_a_stop_at_its_closing_tag(stop):
    text = glm("read", ARGS).removesuffix("</tool_call>")
    assert fates([("read", ARGS)], stop=stop, text=text) == ["truncated_arguments"]


def test_a_call_that_the_parser_ended_inside_an_argument_does_not_run_and_nor_does_the_rest():
    text = qwen("write", {"text": "Examples:" + qwen("ls", ARGS) + qwen("rm", ARGS)})
    assert fates([("write", {"text": "Examples:"}), ("rm", ARGS)], stop="stop", text=text) == [
        "malformed_arguments",
        "malformed_arguments",
    ]


def test_arguments_that_the_parser_threw_away_are_not_taken_for_none():
    text = kimi("clean", {"dry_run": True}).replace("true", "True")
    assert fates([("clean", "{}")], stop="stop", text=text) == ["malformed_arguments"]


@pytest.mark.parametrize(
    ("status", "fate"), [("unclosed_block", "truncated_arguments"), ("invalid_json", "malformed_arguments")]
)
def test_the_status_that_a_parser_gives_counts(status, fate):
    assert fates([SimpleNamespace(name="read", arguments=ARGS, status=status)], stop="stop") == [fate]


def test_a_string_between_tags_need_not_be_json():
    call = SimpleNamespace(name="read", arguments=ARGS, status="invalid_json")
    assert fates([call], stop="stop", text=qwen("read", ARGS)) == ["execute"]


def test_a_call_drafted_in_reasoning_is_not_lost():
    text = f"<think>{hermes('rm', ARGS)[:-20]}</think>{hermes(*FIRST)}"
    assert fates([FIRST], stop="stop", text=text) == ["execute"]


def test_a_stump_that_the_parser_took_out_of_a_code_block_does_not_run():
    assert fates([("rm", {"path": "/"})], stop="stop", text="```\n<function=rm>\n<parameter=path>\n/") == [
        "truncated_arguments"
    ]


def test_an_answer_with_no_calls_has_no_decisions():
    assert fates(None, stop="length", text="The answer is rather lo") == []


def test_the_reply_is_chat_messages_that_hold_each_call_once():
    verdict = GATE.decide(read_parsed_turn([FIRST], stop="length", text="Sure.\n" + TURNS["qwen"][:-50]))
    turn, result, notice = verdict.reply({call.id: "ok" for call in verdict.to_execute})
    assert turn["content"] == "Sure."
    assert [call["function"]["name"] for call in turn["tool_calls"]] == ["write_file"]
    assert (result["role"], result["content"]) == ("tool", "ok")
    assert notice["content"] == verdict.decisions[1].message


@pytest.mark.parametrize(
    ("calls", "turn", "cause"),
    [
        ({"role": "assistant", "tool_calls": []}, {"stop": "stop"}, "`calls`"),
        (("read", ARGS), {"stop": "stop"}, "pair"),
        ([151657, 198], {"stop": "stop"}, "pair"),
        ([], {"stop": 151645}, "`stop`"),
        ([], {"stop": "stop", "text": [151657]}, "`text`"),
    ],
)
def test_input_of_another_kind_is_an_error_that_names_it(calls, turn, cause):
    with pytest.raises(ResponseError, match=cause):
        read_parsed_turn(calls, **turn)


def test_a_stump_that_an_abort_left_is_not_held_against_the_model():
    assert fates([], stop="abort", text=hermes(*FIRST)[:40]) == []


@pytest.mark.parametrize(
    ("fields", "args"),
    [({"input": {"n": 1}}, {"n": 1}), ({"id": "c"}, {}), ({"argument": {"n": 1}}, None), ({"n": 1}, None)],
)
def test_arguments_under_an_unknown_key_are_not_taken_for_none(fields, args):
    assert read_parsed_turn([{"name": "f", **fields}], stop="stop").calls[0].args == args


def test_a_count_may_be_a_tensor_but_not_the_tokens_themselves():
    class Scalar:
        def item(self):
            return 3

    assert read_parsed_turn([], stop="stop", output_tokens=Scalar(), max_tokens=Scalar()).stop == "length"
    with pytest.raises(ResponseError, match="number of tokens"):
        read_parsed_turn([], stop="stop", output_tokens=[1, 2, 3], max_tokens=3)


@pytest.mark.parametrize(
    ("takes", "turn", "runs"),
    [
        (["path"], {}, True),
        (["path", "dry_run"], {}, False),
        (["path", "dry_run"], {"output_tokens": 9, "max_tokens": 64}, True),
        (["path", "dry_run"], {"stop": {"type": "stop", "matched": "</tool_call>"}}, True),
    ],
)
def test_a_bare_normal_stop_ends_a_call_only_if_no_argument_could_follow(takes, turn, runs):
    tools = Toolset.of([{"name": "rm", "inputSchema": {"properties": {name: {} for name in takes}}}])
    turn = {"stop": "stop", "text": glm("rm", ARGS).removesuffix("</tool_call>")} | turn
    [call] = read_parsed_turn([("rm", ARGS)], tools=lambda: tools, **turn).calls
    assert (call.args is not None) == runs


def test_a_tag_that_closed_an_earlier_call_was_no_stop_string():
    text = glm(*FIRST) + glm("read", ARGS).removesuffix("</tool_call>")
    assert fates([FIRST, ("read", ARGS)], stop="stop", text=text) == ["execute", "truncated_arguments"]


@pytest.mark.parametrize(
    "text",
    [
        hermes("read", ARGS).replace("}}", "}") + "<|im_end|>",
        qwen("read", ARGS).replace("</parameter>", ""),
        glm("read", ARGS).replace("</tool_call>", "<|observation|>"),
    ],
)
def test_a_call_that_the_model_left_open_is_its_own_mistake_and_no_cut(text):
    rollout = GATE.rollout()
    rollout.decide_calls([("read", ARGS)], stop="stop", text=text)
    assert rollout.summary().tags == {"malformed_tool_call": 1, "invalid_call": 1}


def test_a_value_that_the_parser_ended_at_a_closing_tag_inside_it_does_not_run():
    whole = "<parameter>a</parameter> and b"
    text = qwen("write", {"text": whole})
    assert fates([("write", {"text": "<parameter>a"})], stop="stop", text=text) == ["malformed_arguments"]
    assert fates([("write", {"text": whole})], stop="length", text=text) == ["execute"]


@pytest.mark.parametrize(("word", "fate"), [("yes", "malformed_arguments"), ("False", "execute")])
def test_a_false_that_the_parser_made_of_another_word_does_not_run(word, fate):
    text = qwen("clean", {"force": "false", "dry_run": word})
    assert fates([("clean", {"force": False, "dry_run": False})], stop="stop", text=text) == [fate]


@pytest.mark.parametrize(
    ("answer", "calls", "expected"),
    [
        ("I had better not.", [], ["malformed_arguments"]),
        (hermes("rm", ARGS), [("rm", ARGS)], ["malformed_arguments", "execute"]),
        (hermes("rm", ARGS).replace('"a"', "a"), [], ["malformed_arguments", "lost_call"]),
    ],
)
def test_a_draft_that_the_parser_took_out_of_reasoning_does_not_run(answer, calls, expected):
    text = f"<think>{hermes('rm', ARGS)}</think>{answer}"
    assert fates([("rm", ARGS), *calls], stop="stop", text=text) == expected


def test_a_call_runs_though_it_was_drafted_first():
    assert fates([FIRST], stop="stop", text=f"<think>{hermes(*FIRST)}</think>{hermes(*FIRST)}") == ["execute"]


@pytest.mark.parametrize(
    ("text", "calls", "said"),
    [
        ("<think>Hm.</think>\n\nDone.<|im_end|>", [], "Done."),
        ("Hm.</think>" + hermes(*FIRST), [FIRST], ""),
        ("<think>Hm.", [], ""),
        ("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant" + TURNS["harmony"], CALLS, ""),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>No.<|return|>",
            [],
            "No.",
        ),
    ],
)
def test_what_the_model_said_holds_no_reasoning_and_no_token_of_the_template(text, calls, said):
    verdict = GATE.decide_calls(calls, stop="stop", text=text)
    turn, *_ = verdict.reply({call.id: "ok" for call in verdict.to_execute})
    assert (verdict.response.text, turn["reasoning_content"]) == (said, "Hm.")


@pytest.mark.parametrize("rest", ["", "\nBut wait, that wou", "\nNo.</think>\n\n"])
@pytest.mark.parametrize("stop", ["length", {"type": "length"}])
def test_a_draft_does_not_run_if_the_turn_was_cut_before_any_answer(rest, stop):
    text = f"<think>Maybe\n{hermes('rm', ARGS)}{rest}"
    assert fates([("rm", ARGS)], stop=stop, text=text) == ["truncated_arguments"]


@pytest.mark.parametrize("stop", ["stop", "tool_use", None])
def test_a_call_runs_if_the_model_ended_its_turn_there_and_forgot_to_close_its_reasoning(stop):
    assert fates([FIRST], stop=stop, text=f"<think>So:\n{hermes(*FIRST)}<|im_end|>") == ["execute"]


@pytest.mark.parametrize("write", [hermes, qwen, glm, kimi, harmony, as_object])
def test_the_end_of_reasoning_inside_an_argument_hides_no_cut_and_refuses_no_call(write):
    call = ("write", {"text": "Strip </think> from it"})
    text = write(*call)
    assert fates([call], stop="stop", text=text) == ["execute"]
    assert fates([], stop="length", text=text[: text.index(" it")]) == ["lost_call"]


def test_a_call_inside_an_argument_that_was_cut_does_not_run():
    text = "Sure.\n" + qwen("write", {"text": f"<think>Hm.</think>{hermes('rm', ARGS)} and more"})
    assert fates([("rm", ARGS)], stop="length", text=text[: text.index("more")]) == ["truncated_arguments"]


@pytest.mark.parametrize(
    ("written", "parsed"),
    [
        ({"text": "a; b"}, {"text": "a"}),
        ({"text": "a}", "dry_run": True}, {"text": "a}"}),
        ({"edits": [{"new": "a```b"}]}, {"edits": [{"new": "a"}]}),
        ({"paths": ["a", "b"]}, {"paths": ["a"]}),
    ],
)
@pytest.mark.parametrize("write", [hermes, kimi])
def test_a_whole_call_of_which_the_parser_kept_only_a_part_does_not_run(write, written, parsed):
    assert fates([("write", parsed)], stop="stop", text=write("write", written)) == ["malformed_arguments"]


@pytest.mark.parametrize(
    ("parsed", "fate"),
    [
        ({"n": 1, "code": "f(x), g(y)", "end": "a\n"}, "execute"),
        ({"n": 1, "code": "'f(x"}, "malformed_arguments"),
        ({"code": "f(x), g(y)"}, "malformed_arguments"),
    ],
)
def test_a_call_in_python_runs_only_with_each_string_whole(parsed, fate):
    text = "<|python_start|>[run(n=1, code='f(x), g(y)', end='a\\n')]<|python_end|>"
    assert fates([("run", parsed)], stop="stop", text=text) == [fate]


def test_a_value_that_the_parser_only_converted_runs():
    text = hermes("write", {"n": "10", "x": 1.0, "paths": '["a"]', "mode": None})
    assert fates([("write", {"n": 10, "x": 1, "paths": ["a"]})], stop="stop", text=text) == ["execute"]


@pytest.mark.parametrize(
    "text",
    [
        f"{as_object('read', ARGS)}\n{as_object('rm', {'path': 'src'})}",
        "[read(path='a'), rm(path='src')]",
    ],
)
def test_calls_with_no_tag_are_seen_to_be_whole_or_cut(text):
    whole = [("read", ARGS), ("rm", {"path": "src"})]
    assert fates(whole, stop=None, text=text) == ["execute", "execute"]
    assert fates(whole[:1], stop="length", text=text[: text.index("src")]) == ["execute", "lost_call"]


@pytest.mark.parametrize(
    "answer", ['{{"name": "{}", "parameters": {{"a": 1}}}}', "[{}(a=1)]", 'Write <tool_call>{{"name": "{}"}} there.']
)
def test_an_answer_that_looks_like_a_call_is_lost_only_if_it_names_a_tool(answer):
    gate = Gate(tools=[{"name": "read", "inputSchema": {}}])
    assert not gate.decide_calls([], stop="stop", text=answer.format("point")).decisions
    assert gate.decide_calls([], stop="stop", text=answer.format("read")).decisions[0].rule == "lost_call"


def test_a_call_with_no_arguments_runs_though_it_follows_a_space():
    text = "Let me look. " + glm("ls", {}) + glm("read", ARGS)
    assert fates([("ls", {}), ("read", ARGS)], stop="stop", text=text) == ["execute", "execute"]


@pytest.mark.parametrize(("write", "tag"), [(qwen, "<parameter=path>"), (glm, "<arg_value>")])
@pytest.mark.parametrize("sentence", ["Open it with {} first.", "It is `{}`."])
def test_a_value_may_mention_the_tag_that_opens_a_value(write, tag, sentence):
    call = ("write", {"text": sentence.format(tag), "path": "a"})
    assert fates([call], stop="stop", text=write(*call)) == ["execute"]


def test_a_call_in_python_may_hold_the_tags_of_another_template():
    text = "<|python_start|>[write(text='</function>')]<|python_end|><|eot|>"
    assert fates([("write", {"text": "</function>"})], stop="stop", text=text) == ["execute"]
