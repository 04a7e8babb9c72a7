"""Fuzzes requests and results. From the project's root: python -m fuzz.requests -runs=100000

A damaged request may raise only `ResponseError` or `PolicyError`, and a call executes only if it allows that tool.
Any result at all can be written back in every format, as plain JSON that encodes as UTF-8.
"""

import json
import logging
from datetime import date
from decimal import Decimal

import callgate
from callgate.formats import read_request, result_failed, result_text
from fuzz.dice import VALUES, damage, fields_in, fuzz
from fuzz.seeds import SEEDS
from tests.formats.checks import GATE, LS
from tests.formats.test_results import IMAGES, MCP_IMAGE, PNG, URL
from tests.turns import turn

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
BASH = {"name": "bash", "parameters": SCHEMA}
FUNCTION = {"type": "function", **BASH}
ANNOUNCING = [
    {"type": "tool_addition", "tool": {"name": "rm", "input_schema": SCHEMA}},
    {"type": "tool_removal", "tool": {"name": "bash"}},
    {"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "rm"}]},
]
REQUESTS = [
    {
        "messages": [{"role": "user", "content": ANNOUNCING}],
        "tools": [{"name": "bash", "input_schema": SCHEMA}, {"type": "text_editor_20250728", "name": "edit"}],
        "tool_choice": {"type": "tool", "name": "bash"},
        "max_tokens": 64,
    },
    {"messages": [], "tools": [{"type": "function", "function": BASH}], "tool_choice": "none", "extra_body": {}},
    {"body": {"functions": [BASH], "function_call": {"name": "bash"}, "options": {"num_predict": 9}}},
    {
        "input": [
            {"type": "tool_search_output", "tools": [FUNCTION | {"name": "rm"}]},
            {"type": "mcp_list_tools", "server_label": "s", "tools": [{"name": "ls", "input_schema": SCHEMA}]},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [FUNCTION]}, {"type": "shell"}, FUNCTION],
        "tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": "bash"}, {"type": "shell"}]},
        "prompt": {"id": "p"},
    },
    {
        "contents": [],
        "tools": [{"functionDeclarations": [BASH]}, {"computerUse": {"excludedPredefinedFunctions": ["a"]}}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["bash"]}},
        "generationConfig": {"maxOutputTokens": 64},
    },
    {
        "toolConfig": {"tools": [{"toolSpec": {"name": "bash", "inputSchema": {"json": SCHEMA}}}], "toolChoice": {}},
        "additionalModelRequestFields": {"tools": [{"type": "bash_20250124", "name": "sh"}]},
    },
]
REQUEST_FIELDS = fields_in(REQUESTS)
CALLS = turn(("bash", LS), ("rm", LS), ("not_offered", LS))

BLOCKS = [
    *IMAGES.values(),
    MCP_IMAGE,
    {"type": "text", "text": "a"},
    {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
    {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,YQ=="},
    {"type": "resource", "resource": {"uri": "file:///a", "blob": "YQ==", "mimeType": "audio/wav"}},
    {"type": "search_result", "source": "a", "content": []},
    {"fileData": {"fileUri": "gs://a/b", "displayName": "b"}},
    {"document": {"format": "txt", "name": "a", "source": {"bytes": b"a"}}},
    {"json": {"a": 1}},
    {"text": "a"},
]
RESULTS = [
    *([block] for block in BLOCKS),
    *BLOCKS,
    {"content": [MCP_IMAGE, {"type": "text", "text": "a"}], "structuredContent": {"a": 1}, "isError": True},
    {"stdout": "a", "stderr": "", "exit_code": 0, "screenshot": PNG},
    [{"stdout": "a", "outcome": {"type": "exit", "exit_code": 0}}, URL],
]
RESULT_FIELDS = [*fields_in(RESULTS), (1, "a"), ("\ud800", "a")]
STRANGE = [
    *VALUES,
    PNG,
    URL,
    b"\xff",
    "data:,",
    (1,),
    {1},
    {(): 1},
    10**5000,
    date.min,
    Decimal("NaN"),
    OSError("\ud800"),
]
ANSWERABLE = [seed for seeds in SEEDS.values() for seed in seeds if GATE.decide(seed).to_execute]


def request(dice):
    body = damage(dice, dice.choice(REQUESTS), REQUEST_FIELDS)
    before = repr(body)
    try:
        offered = read_request(body).toolset()
        verdict = GATE.decide(CALLS, request=body)
    except (callgate.ResponseError, callgate.PolicyError):
        return "request refused"
    assert repr(body) == before, "the request was changed"
    assert offered is None or all(offered.named(call.name) for call in verdict.to_execute), before
    assert GATE.decide(CALLS, request=json.dumps(body)).to_execute == verdict.to_execute, before
    return "request read"


def result(dice):
    value = damage(dice, dice.choice(RESULTS), RESULT_FIELDS, STRANGE) if dice.randrange(8) else dice.choice(STRANGE)
    result_text(value).encode()
    result_failed(value)
    verdict = GATE.decide(dice.choice(ANSWERABLE))
    reply = verdict.reply({call.id: value for call in verdict.to_execute})
    # boto3 takes a file as bytes.
    default = bytes.hex if verdict.response.format == "bedrock" else None
    json.dumps(reply, ensure_ascii=False, allow_nan=False, default=default).encode()
    return "result written"


if __name__ == "__main__":
    logging.getLogger("callgate").disabled = True  # It would report each damaged schema.
    fuzz(lambda dice: dice.choice([request, result])(dice), ("callgate.formats", "callgate.tools"))
