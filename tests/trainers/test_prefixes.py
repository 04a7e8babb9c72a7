"""Each token prefix of a turn of two calls, through the parsers of transformers, verl, `renderers` and Mistral."""

import asyncio
import json

import pytest
import renderers
from renderers import configs
from renderers.parsing import parse_gpt_oss
from trl.chat_template_utils import add_response_schema, parse_response
from verl.experimental.agent_loop.tool_parser import ToolParser
from verl.tools.schemas import OpenAIFunctionToolSchema

from callgate import Gate
from callgate.formats.markup import whole_calls
from tests.formats.templates import CALLS, TURNS, each
from tests.trainers.mistral import Mistral
from tests.trainers.tokens import CHATML, QWEN, tokenizer_with

# No argument is required, so the schema cannot stand in for seeing the cut.
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name,
            "parameters": {"type": "object", "properties": {key: {"type": "string"} for key in args}, "required": []},
        },
    }
    for name, args in CALLS
]
GATE = Gate(tools=TOOLS)
QUESTION = [{"role": "user", "content": "Go."}]

GLM = (
    "<|observation|> [gMASK] <sop> <|system|> <|user|> <|assistant|> <|endoftext|> <think> </think> <tool_call> "
    "</tool_call> <tool_response> </tool_response> <arg_key> </arg_key> <arg_value> </arg_value>"
)
LLAMA = "<|eot_id|> <|begin_of_text|> <|start_header_id|> <|end_header_id|> <|end_of_text|> <|eom_id|> <|python_tag|>"
DEEPSEEK = (
    "<｜end▁of▁sentence｜> <｜begin▁of▁sentence｜> <｜User｜> <｜Assistant｜> <think> </think> ｜DSML｜ <｜tool▁sep｜> "
    "<｜latest_reminder｜> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> "
    "<｜tool▁outputs▁begin｜> <｜tool▁outputs▁end｜> <｜tool▁output▁begin｜> <｜tool▁output▁end｜> "
    "<｜action｜> <｜query｜> <｜authority｜> <｜domain｜> <｜title｜> <｜read_url｜>"
)
KIMI = (
    "<|im_end|> <|im_user|> <|im_assistant|> <|im_system|> <|im_middle|> <|tool_calls_section_begin|> "
    "<|tool_calls_section_end|> <|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>"
)
HARMONY = "<|return|> <|start|> <|end|> <|call|> <|channel|> <|message|> <|constrain|>"
GEMMA = '<turn|> <|turn> <|tool_call> <tool_call|> <|"|> <|tool_response> <tool_response|> <|channel> <channel|>'
MINIMAX = "[e~[ ]~!b[ ]~b] <think> </think> <minimax:tool_call> </minimax:tool_call>"
LFM = f"{CHATML} <|tool_call_start|> <|tool_call_end|>"

TEXTS = TURNS | {
    "deepseek 3": TURNS["deepseek 3"] + "<｜tool▁calls▁end｜>",
    "deepseek 4": "\n\n"
    + TURNS["deepseek 4"].replace('"path"', '"path" string="true"').replace('"content"', '"content" string="true"')
    + "</｜DSML｜tool_calls>",
    "kimi": TURNS["kimi"].replace("list_dir:0", "list_dir:1") + "<|tool_calls_section_end|>",
    "llama": TURNS["llama"].removeprefix("<|python_tag|>"),
    "harmony": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant" + TURNS["harmony"],
    "harmony, recipient first": each(
        lambda name, args: f" to=functions.{name}<|channel|>commentary json<|message|>{json.dumps(args)}<|call|>",
        "<|start|>assistant",
    ),
    "minimax": TURNS["claude"].replace("function_calls", "minimax:tool_call"),
    "seed": TURNS["qwen"].replace("tool_call", "seed:tool_call"),
    "deepseek 3.1": f"<｜tool▁calls▁begin｜>{TURNS['deepseek 3.1']}".replace("}<｜", "}<｜tool▁call▁end｜><｜")
    + "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "olmo": "<function_calls>"
    + each(lambda name, args: f"{name}({', '.join(f'{key}={json.dumps(args[key])}' for key in args)})", "\n")
    + "</function_calls>",
    "lfm": TURNS["python"].replace("python_start", "tool_call_start") + "<|tool_call_end|>",
}


def transformers_parser(template, markers):
    tokenizer = add_response_schema(tokenizer_with(markers, template))
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, enable_thinking=False)["input_ids"]
    return tokenizer, lambda ids: parse_response(tokenizer, ids, prefix=prompt, tools=TOOLS).get("tool_calls")


def verl_parser(name, markers):
    tokenizer = tokenizer_with(markers)
    parser, tools = ToolParser.get_tool_parser(name, tokenizer), [OpenAIFunctionToolSchema(**tool) for tool in TOOLS]
    return tokenizer, lambda ids: asyncio.run(parser.extract_tool_calls(ids, tools))[1]


def renderers_parser(name, markers):
    tokenizer = tokenizer_with(markers)
    renderer = renderers.create_renderer(tokenizer, getattr(configs, f"{name}RendererConfig")())
    return tokenizer, lambda ids: renderer.parse_response(ids, tools=TOOLS).tool_calls


def renderers_harmony_parser(_, markers):
    """The renderer would download a vocabulary, which its parser does not need."""
    tokenizer = tokenizer_with(markers)
    marker_ids = {f"{marker.strip('<|>')}_id": tokenizer.convert_tokens_to_ids(marker) for marker in markers.split()}
    return tokenizer, lambda ids: parse_gpt_oss(tokenizer, ids, **marker_ids).tool_calls


def mistral_parser(version, _):
    mistral = Mistral(version)
    return mistral, mistral.parse


PARSERS = [
    (transformers_parser, "qwen3", QWEN, "hermes"),
    (transformers_parser, "qwen3_5_nothink", QWEN, "qwen"),
    (transformers_parser, "glm4moe", GLM, "glm"),
    (transformers_parser, "deepseekv3", DEEPSEEK, "deepseek 3"),
    (transformers_parser, "deepseekv3_v5", DEEPSEEK, "deepseek 3.1"),
    (transformers_parser, "olmo3_instruct", CHATML, "olmo"),
    (transformers_parser, "gptoss", HARMONY, "harmony, recipient first"),
    (transformers_parser, "gemma4", GEMMA, "gemma"),
    (transformers_parser, "lfm2_2_5", LFM, "lfm"),
    (transformers_parser, "minicpm5", CHATML, "minicpm"),
    (verl_parser, "hermes", QWEN, "hermes"),
    (verl_parser, "qwen3_coder", QWEN, "qwen"),
    (verl_parser, "glm", GLM, "glm"),
    (verl_parser, "seed", CHATML, "seed"),
    (verl_parser, "minimax", MINIMAX, "minimax"),
    (verl_parser, "kimi", KIMI, "kimi"),
    (verl_parser, "deepseek_v4", DEEPSEEK, "deepseek 4"),
    (verl_parser, "gpt-oss", HARMONY, "harmony"),
    (verl_parser, "gemma4", GEMMA, "gemma"),
    (renderers_parser, "Qwen3", QWEN, "hermes"),
    (renderers_parser, "Qwen35", QWEN, "qwen"),
    (renderers_parser, "GLM45", GLM, "glm"),
    (renderers_parser, "Llama3", LLAMA, "llama"),
    (renderers_parser, "DeepSeekV3", DEEPSEEK, "deepseek 3"),
    (renderers_parser, "DeepSeekV4", DEEPSEEK, "deepseek 4"),
    (renderers_parser, "KimiK2", KIMI, "kimi"),
    (renderers_harmony_parser, "GptOss", HARMONY, "harmony"),
    (renderers_parser, "MiniMaxM2", MINIMAX, "minimax"),
    (mistral_parser, "v3", None, "mistral list"),
    (mistral_parser, "v13", None, "mistral"),
]


@pytest.mark.parametrize(
    ("make", "name", "markers", "template"), PARSERS, ids=[f"{make.__name__}-{name}" for make, name, *_ in PARSERS]
)
def test_no_partial_call_executes_and_a_whole_first_call_does(make, name, markers, template):
    tokenizer, parse = make(name, markers)
    ids = tokenizer.encode(TEXTS[template])
    first_ran = False
    for end in range(1, len(ids) + 1):
        text = tokenizer.decode(ids[:end])
        as_it_is, whole = parse(ids[:end]), parse(tokenizer.encode(whole_calls(text)))
        # Some trainers keep no finish reason, and some say `tool_use` whenever a call parses.
        for stop in ("length", "tool_use", None):
            for calls in (as_it_is, whole):
                verdict = GATE.decide_calls(calls, stop=stop, text=text)
                ran = [(call.name, call.args) for call in verdict.to_execute]
                assert ran == CALLS[: len(ran)], text
                assert verdict.decisions or "a.md" not in text, text
            # It starts to run at its own end, and never stops again. Between Llama's calls stands only a semicolon.
            assert ran or not first_ran or text.rstrip().endswith(";"), text
            assert first_ran or "list" not in text, text
        first_ran = first_ran or bool(ran)
    assert ran == CALLS
