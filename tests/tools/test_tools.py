import pytest
from google.genai import types

from callgate import Gate, PolicyError
from callgate.tools import Toolset
from tests.turns import actions, moved, rule, turn

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
OPENAPI = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}, "required": ["n"]}


def fits(schema, value):
    tools = [{"name": "f", "input_schema": {"type": "object", "properties": {"x": schema}}}]
    return Gate(tools=tools).decide_call("f", {"x": value}).action == "execute"


@pytest.mark.parametrize(
    "tools",
    [
        [{"name": "f", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
        [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
        [{"type": "function", "name": "f", "parameters": SCHEMA}, {"type": "web_search"}],
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "f", "inputSchema": SCHEMA}]}},
        {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}, {"cachePoint": {"type": "default"}}]},
        [{"functionDeclarations": [{"name": "f", "parameters": OPENAPI}]}, {"googleSearch": {}}],
        [{"function_declarations": [{"name": "f", "parameters_json_schema": SCHEMA}]}],
        [types.Tool(function_declarations=[types.FunctionDeclaration(name="f", parameters=OPENAPI)])],
    ],
)
def test_tools_are_read_in_every_shape(tools):
    verdict = Gate(tools=tools).decide(turn(("f", {"n": 1}), ("f", {"n": "1"}), ("f", ""), ("F", {"n": 1})))
    assert [decision.rule for decision in verdict.decisions] == [None, *["schema_violation"] * 2, "unknown_tool"]


def test_built_in_tools_are_known_by_the_names_of_their_calls():
    tools = [{"type": "shell"}, {"type": "computer_use_preview"}, {"type": "mcp", "allowed_tools": ["roll"]}]
    assert actions(Gate(tools=tools).decide(turn("shell", "computer", "roll", "ls"))) == [*["execute"] * 3, "reject"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "STRING", "nullable": True}, None, 1),
        ({"type": "STRING", "enum": ["a"], "nullable": True}, None, "b"),
        ({"type": "INTEGER", "enum": ["1"]}, 1, 2),
        ({"type": "ARRAY", "items": {"type": "STRING"}, "max_items": "1"}, ["a"], ["a", "b"]),
        ({"any_of": [{"type": "STRING"}, {"type": "BOOLEAN"}]}, True, 1),
        ({"type": "array", "items": [{"type": "string"}]}, ["a"], [1]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "string", "format": "date"}, "soon", 1),
        ({"properties": {"type": {"const": "OBJECT"}, "nullable": {}}}, {"type": "OBJECT"}, {"type": "object"}),
        ({"type": "number", "maximum": "1.5"}, 1.5, 2),
        ({"properties": {"a": {}}, "additionalProperties": "false"}, {"a": 1}, {"b": 1}),
        ({"type": "integer, string"}, "a", []),
        ({"type": "dict", "properties": {"a": {"type": "float"}, "b": {"type": "any"}}}, {"a": 1, "b": 1}, {"a": ""}),
        ({"type": ["string", "null"], "enum": ["F", "C"]}, None, "K"),
        ({"type": "string", "required": True}, "a", 1),
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        ({"type": "object", "properties": [], "required": ["a", "a"]}, {"a": 1}, {}),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"items": [{"type": "string"}, {"$ref": "#/properties/x/items/0"}]}, ["a", "b"], ["a", 1]),
        ({"$defs": {"N": {"type": "integer"}}, "items": {"$ref": "#/$defs/N"}}, [1], ["a"]),
        ({"$id": "Tree", "type": "array", "items": {"$ref": "Tree"}}, [[], [[]]], [[1]]),
        ({"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}}, {"a": 1}, 1),
        ({"type": "string", "pattern": "(", "examples": {}, "minimum": "low"}, "a", 1),
        ({"type": "file", "maxLength": 1}, "a", "ab"),
    ],
)
def test_each_dialect_of_schema_means_what_its_author_meant(schema, good, bad):
    assert fits(schema, good)
    assert not fits(schema, bad)


def test_defaults_are_not_filled_in():
    gate = Gate(tools=[{"name": "f", "input_schema": {"properties": {"n": {"default": 1}}}}])
    assert gate.decide_call("f", {}).call.args == {}


def test_annotations_have_the_defaults_of_the_specification():
    tools = [
        {"name": "plain"},
        {"name": "safe", "annotations": {"destructiveHint": False}},
        {"name": "odd", "annotations": {"destructiveHint": 0}},
    ]
    gate = Gate({"rules": [rule("harm", when="tool.annotations.destructiveHint")]}, tools=tools)
    assert actions(gate.decide(turn("plain", "safe", "odd"))) == ["reject", "execute", "reject"]


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ('[{"name": "f"}]', "json.load"),
        (["f"], r"tools\[0\]: expected a tool definition"),
        ([{"description": "f"}], "no `name`"),
        ([{"name": "f"}, {"name": "f", "input_schema": SCHEMA}], "defined twice"),
        ([object()], "not a tool definition"),
    ],
)
def test_a_bad_list_of_tools_is_refused_with_its_cause(tools, words):
    with pytest.raises(PolicyError, match=words):
        Gate(tools=tools)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "a-é.c", "a b"),
        (r"^[.-\w]+$", "a-é.c", "a/b"),
        (r"^[\w\-]+$", "a-b", "a\\b"),
        (r"\A\w+\Z", "Zoë", "a—b"),
        (r"^[^\w]$", "é", "e"),
        (r"^\w{1,5000}$", "a", "-"),
        (r"^(?P<n>a)(?P=n)$", "aa", "ab"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"^{\d{2}}$", "{12}", "12"),
        (r"^\<\p{Lu}\>$", "<É>", "<é>"),
        (r"^[[:alpha:]_]+$", "a_b", "1"),
        (r"(?i)^(?!x)[a-z]$", "A", "X"),
        (r"^\\w$", "\\w", "a"),
        (r"^[^]$", "\n", "ab"),
    ],
)
def test_a_pattern_may_be_pythons_rusts_or_javascripts(pattern, good, bad):
    assert fits({"pattern": pattern}, good)
    assert not fits({"pattern": pattern}, bad)


@pytest.mark.parametrize("schema", ["text", [], {"type": "thing"}, {"$ref": "other.json"}, {"properties": ["a"]}])
def test_a_schema_that_cannot_be_read_fails_closed_and_costs_other_tools_nothing(schema):
    gate = Gate(tools=[{"name": "odd", "input_schema": schema}, {"name": "f", "input_schema": SCHEMA}])
    verdict = gate.decide(turn("odd", ("f", {"n": 1})))
    assert actions(verdict) == ["reject", "execute"]
    assert "the schema cannot be read" in verdict.decisions[0].message


def test_what_could_not_be_checked_is_listed():
    tools = Toolset.of([{"name": "f", "input_schema": {"properties": {"a": {"$ref": "#/Gone"}, "b": "string"}}}])
    assert tools["f"].schema.unchecked == ["properties.a.$ref", "properties.b"]


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "tools": [{"type": "function", "name": tool} for tool in tools]}


def test_a_call_finds_its_tool_by_name_and_namespace():
    tools = Toolset.of([namespace("crm", "search", "add"), namespace("wiki", "search"), {"name": "ls"}])
    assert list(tools) == ["crm.search", "crm.add", "wiki.search", "ls"]
    assert tools.get("search", "wiki").namespace == "wiki"
    assert tools.get("add").namespace == "crm"
    assert tools.get("ls", "crm").name == "ls"
    assert tools.get("search") is tools.get("add", "wiki") is None
    assert list(Toolset.of(tools.definitions)) == list(tools)


def test_toolsets_and_mcp_servers_are_namespaces():
    browser = {"type": "browser_toolset_20260801", "configs": {"javascript_exec": {"enabled": False}}}
    tools = Toolset.of([browser, {"type": "mcp", "server_label": "dice", "allowed_tools": ["roll"]}])
    assert {"browser.navigate", "dice.roll"} <= set(tools)
    assert "browser.javascript_exec" not in tools


def test_geminis_computer_use_calls_are_known_unless_excluded_or_redefined():
    computer = types.ComputerUse(environment="ENVIRONMENT_BROWSER", excluded_predefined_functions=["drag_and_drop"])
    own = types.FunctionDeclaration(name="search", parameters=OPENAPI)
    gate = Gate(tools=[types.Tool(computer_use=computer, function_declarations=[own])])
    verdict = gate.decide(turn("click_at", "take_screenshot", "drag_and_drop", "search"))
    assert [decision.rule for decision in verdict.decisions] == [None, None, "unknown_tool", "schema_violation"]


def test_announced_tools_are_added_and_never_loosen_a_schema():
    server = {"type": "mcp", "server_label": "dice", "allowed_tools": ["roll"]}
    tools = Toolset.of([{"name": "f", "input_schema": SCHEMA}, server])
    listing = {"type": "mcp_list_tools", "server_label": "dice", "tools": [{"name": "roll", "input_schema": SCHEMA}]}
    extended = tools.extended([listing, {"name": "f", "input_schema": {}}, {"name": 1}, {"name": "g"}])
    assert list(extended) == ["f", "dice.roll", "g"]
    assert not extended.get("f").schema.accepts({})
    assert not extended.get("roll", "dice").schema.accepts({})
    assert extended.extended([listing]) is extended


def test_a_dot_takes_a_newline_only_under_its_flag():
    assert (fits({"pattern": "(?s)^a.b$"}, "a\nb"), fits({"pattern": "^a.b$"}, "a\nb")) == (True, False)


@pytest.mark.parametrize(
    ("kind", "option", "value", "other"), [("NUMBER", "1.5", 1.5, 2), ("BOOLEAN", "true", True, False)]
)
def test_an_enum_of_strings_serves_any_type(kind, option, value, other):
    assert [fits({"type": kind, "enum": [option]}, one) for one in (value, other)] == [True, False]


def test_a_server_that_lists_its_tools_again_replaces_their_schemas():
    def listing(schema):
        tools = [{"name": "f", "input_schema": schema}]
        return {"type": "mcp_list_tools", "id": "l", "server_label": "crm", "tools": tools}

    asked = {"type": "mcp_approval_request", "id": "a", "server_label": "crm", "name": "f", "arguments": "{}"}
    gate = Gate(tools=[{"type": "mcp", "server_label": "crm", "allowed_tools": ["f"]}])
    rollout, rules = gate.rollout(), []
    for schema in {"type": "object"}, SCHEMA, {"type": "object"}:
        rules.append(
            rollout.decide({"object": "response", "status": "completed", "output": [listing(schema), asked]})
            .decisions[0]
            .rule
        )
        rollout = gate.rollout(state=rollout.snapshot())
    assert rules == [None, "schema_violation", None]


def test_a_bare_function_takes_the_schema_and_annotations_that_are_known_for_it():
    known = Toolset.of([{"name": "fits", "input_schema": SCHEMA, "annotations": {"readOnlyHint": True}}, {"name": "g"}])
    [tool] = Toolset.of([fits]).completed_by(known).values()
    assert (tool.schema.accepts({}), tool.annotations["readOnlyHint"]) == (False, True)


def test_geminis_types_may_be_numbers():
    declared = {"name": "f", "parameters": {"type": 6, "properties": {"count": {"type": 3}}}}
    gate = Gate(tools=[{"functionDeclarations": [declared]}])
    assert [gate.rollout().decide_call("f", {"count": count}).action for count in (1, "a")] == ["execute", "reject"]


def paying(**bounds):
    amount = {"type": "integer", **bounds}
    return [{"name": "pay", "input_schema": {"type": "object", "properties": {"amount": amount}}}]


@pytest.mark.parametrize(("amount", "told"), [(50, None), (500, "at most 100"), (1, "at least 10")])
def test_a_call_must_fit_both_the_gates_schema_and_the_requests(amount, told):
    gate = Gate(tools=paying(maximum=100))
    [decision] = gate.decide(turn(("pay", {"amount": amount})), request={"tools": paying(minimum=10)}).decisions
    assert decision.rule == (told and "schema_violation")
    assert told is None or told in decision.message


def test_the_gates_schema_still_holds_for_a_call_that_is_edited_after_a_snapshot():
    gate = Gate(tools=paying(maximum=100))
    rollout = gate.rollout()
    rollout.decide(turn(("pay", {"amount": 50})), request={"tools": paying()})
    assert moved(gate, rollout).claim("c0", "pay", {"amount": 500}).rule == "schema_violation"


def test_one_request_is_completed_by_each_gates_own_tools():
    body, request = turn(("pay", {"amount": 50})), {"tools": paying()}
    gates = [Gate(tools=paying(maximum=most)) for most in (100, 10, 100)]
    assert [bool(gate.decide(body, request=request).to_execute) for gate in gates] == [True, False, True]


def test_a_part_of_a_schema_that_is_not_checked_is_reported_once(caplog):
    tool = {"name": "odd\x1b", "input_schema": {"type": "object", "properties": {"a": {"$ref": "#/nothing"}}}}
    for others in [], paying():
        assert Gate(tools=[tool, *others]).decide_call("odd\x1b", {"a": 1}).action == "execute"
    [record] = caplog.records
    assert record.getMessage().endswith("of 'odd\\x1b', so it does not check them: 'properties.a.$ref'")


def ordering(strict):
    """One tool as it is written, or as OpenAI's strict mode needs it."""

    def entry(needed, optional):
        if not strict:
            return {"type": "object", "properties": needed | optional, "required": list(needed)}
        nullable = {name: {"type": [inner["type"], "null"]} for name, inner in optional.items()}
        return {"type": "object", "properties": needed | nullable, "required": [*needed, *optional]}

    count = {"type": "integer", "maximum": 9}
    needed = {"items": {"type": "array", "items": entry({}, {"count": count})}, "note": {"type": ["string", "null"]}}
    return [{"name": "order", "parameters": entry(needed, {"limit": count})}]


@pytest.mark.parametrize(("count", "told"), [(None, None), (3, None), (10, "`items[0].count` must be at most 9")])
def test_a_null_that_strict_mode_forces_counts_as_an_argument_left_out(count, told):
    body = turn(("order", {"items": [{"count": count}], "note": None, "limit": None}))
    [decision] = Gate(tools=ordering(False)).decide(body, request={"tools": ordering(True)}).decisions
    assert decision.rule == (told and "schema_violation")
    assert told is None or (told in decision.message and "limit" not in decision.message)


def test_a_null_that_the_request_does_not_force_must_fit_the_gates_schema():
    request = {"tools": [{"name": "pay", "parameters": {"type": "object"}}]}
    assert not Gate(tools=paying()).decide(turn(("pay", {"amount": None})), request=request).to_execute
