import pytest

from callgate.formats.markup import find_attempts, find_drafts, whole_calls
from tests.formats.templates import CALLS, TURNS, hermes, qwen

each_template = pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
BOTH = [("write_file", True), ("list_dir", True)]


def found(text, **options):
    return [(attempt.name, attempt.closed) for attempt in find_attempts(text, **options)]


@each_template
@pytest.mark.parametrize("before", ["", "Sure. ", "It's a ` sign.\n", "```sh\nls\n```\n", "<think>Hm.</think>"])
def test_each_call_of_a_turn_is_found(turn, before):
    assert found(before + turn) == BOTH


@each_template
def test_a_call_that_is_cut_is_never_closed(turn):
    first, second = turn.index("<b>") + 3, turn.index("src") + 3
    for end in range(turn.index("write_file"), second + 1):
        attempts = found(turn[:end])
        if end <= first:
            assert [closed for _, closed in attempts] == [False], turn[:end]
        elif end >= turn.index("list_dir") + len("list_dir("):
            assert [closed for _, closed in attempts] == [True, False], turn[:end]


@each_template
@pytest.mark.parametrize("quoted", ["So:\n````xml\n{}\n````\nSee?", "~~~~\n{}"])
def test_markup_in_code_counts_only_when_asked_for(turn, quoted):
    assert found(quoted.format(turn)) == []
    assert found(quoted.format(turn), quoted=True) == BOTH


@each_template
@pytest.mark.parametrize(
    "reasoning",
    ["<think>{}</think>", "{}</think>", "[THINK]{}[/THINK]", "<|channel|>analysis<|message|>{}<|end|>"],
)
def test_markup_in_reasoning_is_a_draft_once_an_answer_follows(turn, reasoning):
    text = reasoning.format(turn) + "No need."
    assert found(text) == []
    assert [draft.name for draft in find_drafts(text)] == [name for name, _ in CALLS]


def test_the_end_of_reasoning_inside_an_argument_ends_nothing():
    assert found(hermes("a", {"text": "x</think>y"}) + hermes("b", {})) == [("a", True), ("b", True)]


@pytest.mark.parametrize("end", ["\n", "<|im_end|>"])
def test_markup_in_reasoning_counts_when_nothing_else_was_said(end):
    assert found(f"<think>{TURNS['qwen']}</think>{end}") == BOTH


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Qwen wraps a call in <tool_call> tags.",
        "The tag is <tool_call>",
        "<tool_call> is the tag that Qwen uses.",
        "<tool_call> and </tool_call> go around a call.",
        "Use <tool_call></tool_call>, as in <tool_call>...</tool_call> or <tool_call>{...}</tool_call>.",
        "GLM writes <tool_call>name</tool_call> for a call with no arguments.",
        'It writes `<tool_call>{"name": "a"}</tool_call>` or ``<function=a>{"`": 1}``.',
        'Like this:\n\n    <tool_call>{"name": "a", "arguments": {}}</tool_call>\n\nSee?',
        "Mistral has [TOOL_CALLS] and [ARGS], and Llama has <|python_tag|> or <function=name> instead.",
        "Harmony sends it to=functions.name on a channel.",
        '<invoke name="pay" partnerLink="bank"/>',
        '{"name": "Ada", "age": 36}',
        "[Point(x=1), Point(x=2)]",
        "[see(below)](a.md)",
        '{"name": "add", "parameters": {"type": "object"}}',
    ],
)
def test_text_that_mentions_a_tag_attempts_nothing(text):
    assert found(text) == []


@pytest.mark.parametrize(
    ("text", "attempts"),
    [
        ("Let me look.\n<tool_call>", [("", False)]),
        ('<tool_call>\n{"name": "a", "arguments": {}}\n', [("a", True)]),
        ('<tool_call>{"arguments": {"name": "b"}, "name": "a"}</tool_call>', [("a", True)]),
        ('<tool_call>{"name": "a", "arguments": {}</tool_call>' + hermes("b", {}), [("a", False), ("b", True)]),
        ('<tool_call>{name: "a"}</tool_call>', [("", True)]),
        ('<function_call> {"name": "a", "arguments": "{}"}', [("a", True)]),
        ('<TOOLCALL>[{"name": "a"}]', [("a", True)]),
        ('<tools>{"name": "a", "arguments": {}}', [("a", True)]),
        ('<invoke name="a"></invoke>', [("a", True)]),
        ("```tool_code\ndefault_api.a()", [("a", True)]),
        ("<tool_call>a</tool_call>", [("a", True)]),
        ('<tool_call>\na(path="b")\n</tool_call>', [("a", True)]),
        ("<tool_call>\nlist the files\n</tool_call>", [("", True)]),
        ('{"name": "a", "parameters": {"path": "b', [("a", False)]),
        ('assistantcommentary to=functions.a json{"path": "b"}', [("a", True)]),
        (hermes("a", {"text": hermes("b", {})}), [("a", True)]),
        (qwen("a", {"text": qwen("b", {"c": "d"})}), [("a", True)]),
        ("<function=a>\n<parameter=text>\n" + qwen("b", {"c": "d"}), [("a", False)]),
        (qwen("a", {"text": 'usage: ls <parameter>, or <parameter name="b"/>'}), [("a", True)]),
        (qwen("a", {"text": "```"}) + qwen("b", {}), [("a", True), ("b", True)]),
    ],
)
def test_odd_attempts_are_found(text, attempts):
    assert found(text) == attempts


@each_template
def test_whole_calls_leaves_out_the_call_that_was_cut_and_completes_no_argument(turn):
    first = find_attempts(turn)[0]
    for end in range(first.end):
        assert whole_calls(turn[:end]) == turn[:end]
    for end in range(turn.index("list_dir") + len("list_dir("), turn.index("src") + 3):
        kept = whole_calls(turn[:end])
        assert [attempt.body for attempt in find_attempts(kept)] == [first.body]
        assert whole_calls(kept) == kept


@pytest.mark.parametrize(
    "text",
    [
        "No call.",
        TURNS["hermes"] + "<|im_end|>",
        TURNS["claude"] + " And so on",
        TURNS["mistral list"] + "</s>",
        'Write it as <tool_call>{"name": "a", "arguments": {}} and close it.',
    ],
)
def test_whole_calls_changes_no_text_in_which_no_call_is_left_open(text):
    assert whole_calls(text) == text


def test_whole_calls_puts_back_the_tag_that_was_the_stop_string():
    assert whole_calls(hermes("a", {}).removesuffix("</tool_call>")) == hermes("a", {})


def test_whole_calls_refuses_token_ids():
    with pytest.raises(TypeError, match="decoded completion"):
        whole_calls([151657])
