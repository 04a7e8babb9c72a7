import pytest

from callgate import testing
from tests.cli.samples import tool

CARD = {"type": "object", "properties": {"card_number": {"type": "string"}}}
TOOLS = [
    tool("pay", ["amount", "card"], amount="number", note="string", card=CARD),
    tool("grep", ["pattern"], pattern="string", path="string"),
]


def rule(**fields):
    return {"rules": [{"id": "r", "tool": "pay", "action": "reject"} | fields]}


def found(policy, tools=TOOLS):
    """Every finding but those about missing tests and rules."""
    findings = testing.run(policy, tools=tools).findings
    return [finding for finding in findings if finding.kind not in ("untested_rule", "unread_state")]


@pytest.mark.parametrize(
    ("policy", "kind", "words"),
    [
        (rule(tool=["pay", "grpe"]), "unknown_tool", "`grpe` matches no tool. Did you mean `grep`?"),
        (rule(tool="github_*"), "unknown_tool", "`github_*`"),
        (rule(when="rollout.succeeded.gerp == 0"), "unknown_tool", "`gerp`"),
        ({"tools": {"pya": {"risk": "high"}}}, "unknown_tool", "Did you mean `pay`?"),
        ({"counters": {"paid": {"tool": "pays"}}}, "unknown_tool", "counter `paid`"),
        (rule(when='args.note == "x"'), "optional_argument", "`has(args.note)`"),
        (rule(when='args.card.card_number == "x"'), "optional_argument", "`has(args.card.card_number)`"),
        (rule(when='has(args.card) && args.card.card_number == ""'), "optional_argument", "card_number"),
        (rule(tool="*", when="args.amount > 1"), "optional_argument", "`grep` has no `args.amount`"),
        (rule() | {"exempt": {"r": 'args.note == "x"'}}, "optional_argument", "`args.note` is optional"),
        ({"counters": {"n": {"tool": "pay", "add": "size(args.note)"}}}, "optional_argument", "counter `n`"),
        ({"tools": {"grep": {"paths": "[args.path, args.pattern]"}}}, "optional_argument", "`args.path`"),
        (rule(when="has(args.amout) && args.amout > 1"), "unknown_argument", "Did you mean `amount`?"),
        (rule() | {"tests": [{"tool": "pya", "expect": "reject"}]}, "accidental_pass", "`unknown_tool` rejects"),
        (rule() | {"tests": [{"tool": "pay", "expect": "reject"}]}, "accidental_pass", "`schema_violation` rejects"),
        ({"redact": ["card_nmber"]}, "unknown_redact", "Did you mean `card_number`?"),
        (rule(action="execute"), "needless_execute", "`default` is execute"),
        (
            rule(action="execute") | {"default": "reject", "tools": {"pay": {"risk": "high"}}, "risk": {"high": "ask"}},
            "needless_execute",
            "`exempt: {risk_high: ...}`",
        ),
        (
            {"extends": ["exfiltration"], "tools": {"pay": {"tags": ["outbound", "private", "untrustd"]}}},
            "unknown_tag",
            "no tool has the tag `untrusted`",
        ),
        (rule(when='"mony" in tool.tags') | {"tools": {"pay": {"tags": "money"}}}, "unknown_tag", "`money`?"),
        (
            {"extends": ["files"], "tests": [{"given": {"tools": {"*": {"paths": "'a'"}}}, "tool": "x", "rule": "x"}]},
            "incomplete_policy",
            "no tool declares `paths`",
        ),
    ],
)
def test_each_kind_of_mistake_is_found(policy, kind, words):
    [finding] = found(policy)
    assert (finding.kind, words in finding.message) == (kind, True), finding


@pytest.mark.parametrize(
    "policy",
    [
        rule(tool="p*", when="args.amount > 1"),
        rule(when='has(args.note) && args.note == "x"'),
        rule(when='"note" in args ? args.note == "x" : false'),
        rule(when="has(args.note)", unless='args.note == "x"'),
        rule(tool="*", when="has(args.amount) && args.amount > 1"),
        rule(tool="*", when='call.name == "pay" && args.amount > 1'),
        {"tools": {"grep": {"paths": "args.path"}}},
        {"redact": ["cardNumber"]},
        {"tests": [{"tool": "pya", "expect": "reject", "rule": "unknown_tool"}]},
        rule(when='context.user == ""') | {"redact": ["user"]},
        rule(action="execute") | {"default": "ask"},
        rule(action="execute", tags=["rewarded"]),
        rule(action="execute") | {"stop_on": ["r"]},
        {"risk": {"low": "execute"}},
    ],
)
def test_a_sound_policy_has_no_finding(policy):
    assert found(policy) == []


def test_names_are_not_judged_without_tools():
    assert found(rule(tool="anything", when="args.at_all") | {"redact": ["x"]}, tools=None) == []


@pytest.mark.parametrize(("args", "untested"), [({"amount": 900}, 0), ({"amount": 1}, 1), ({}, 1)])
def test_a_rule_is_tested_only_by_a_call_that_makes_it_match(args, untested):
    policy = rule(when="args.amount > 100") | {"tests": [{"tool": "pay", "args": args, "shadow": []}]}
    assert [finding.kind for finding in testing.run(policy).findings] == ["untested_rule"] * untested


def test_a_rule_that_matches_and_loses_is_tested():
    policy = rule(action="ask") | {"risk": {"unrated": "reject"}, "tests": [{"tool": "pay", "expect": "reject"}]}
    assert testing.run(policy).findings == []


def test_packs_and_risks_that_no_tool_has_need_no_test():
    policy = {"extends": ["loops"], "tools": {"pay": {"risk": "high"}}, "risk": {"high": "ask", "critical": "stop"}}
    assert [finding.message for finding in testing.run(policy).findings] == ["no test makes rule `risk_high` match."]


ROW = {
    "type": "object",
    "properties": {"price": {"type": "number"}, "unit": {"enum": ["kg", "each"]}, "note": {"type": "string"}},
    "required": ["price", "unit"],
}
ORDER = {
    "number": "integer",
    "title": "string",
    "state": {"anyOf": [{"type": "string", "enum": ["open", "closed"]}, {"type": "null"}]},
    "to": {"type": ["string", "array"]},
    "labels": {"type": "array", "items": {"enum": ["bug", "idea"]}},
    "rows": {"type": "array", "items": ROW},
    "main": ROW,
    "extra": {"type": "object", "properties": {"a": {}}, "additionalProperties": True},
}
SHOP = [tool("order", list(ORDER), **ORDER), tool("login", ["who"], who="string")]
MEMORY = {
    "user": {"tool": "login"},
    "orders": {"tool": "order", "key": "args.number", "value": '{"state": result.json.state, "n": size(args.rows)}'},
    "whole": {"tool": "order", "key": "args.title", "value": "result.json"},
}


def in_shop(when):
    policy = {"vars": {"states": ["opened"], "any": ["open", "x"], "n": "7"}, "remember": MEMORY}
    return found(policy | rule(tool="order", when=when), SHOP)


@pytest.mark.parametrize(
    ("when", "kind", "words"),
    [
        ('args.state == "opne"', "impossible_value", "Did you mean `open`?"),
        ('!(args.state in ["open", "merged"])', "impossible_value", 'never "merged": it is one of "open", "closed"'),
        ('args.?state.orValue("open") != "Closed"', "impossible_value", '"Closed"'),
        ("args.state in vars.states", "impossible_value", '"opened"'),
        ('"7" == args.number', "impossible_value", "it has the type number"),
        ("args.number == vars.n", "impossible_value", '"7"'),
        ('"bugs" in args.labels', "impossible_value", "`args.labels[]`"),
        ('args.rows.exists(r, r.unit == "g")', "impossible_value", "`args.rows[].unit`"),
        ("args.title > 5", "wrong_type", "`args.title > 5` always fails"),
        ('"rm" in args.title', "wrong_type", "the type string"),
        ('args.number.startsWith("1")', "wrong_type", "the type number"),
        ("args.title", "wrong_type", "the type string"),
        ("args.rows.price > 1", "wrong_type", "the type array"),
        ("args.rows.exists(r, r.prise > 5)", "unknown_field", "Did you mean `price`?"),
        ("args.rows.filter(r, r.price > 1).all(i, r, has(r.nots))", "unknown_field", "`note`"),
        ("cel.bind(row, args.rows[0], row.?prise.orValue(0) > 1)", "unknown_field", "`prise`"),
        ("args.main.prise > 5", "unknown_field", "`args.main` has no field `prise`"),
        ('args.rows.exists(r, r.note == "")', "optional_argument", "`note` is optional within `args.rows`"),
        ('rollout.calls["update_*"] > 1', "unknown_tool", 'Add a counter with `tool: "update_*"`'),
        ('rollout.memory.user.id == ""', "wrong_type", "`value: result.json`"),
        ("rollout.memory.user == 7", "impossible_value", "the type string"),
        ("rollout.memory.orders == null", "impossible_value", "empty at first"),
        ('rollout.memory.orders[args.number].stat == ""', "unknown_field", "Did you mean `state`?"),
        ('rollout.memory.orders[args.number].n == "1"', "impossible_value", "the type number"),
    ],
)
def test_a_use_that_no_value_can_satisfy_is_found(when, kind, words):
    [finding] = in_shop(when)
    assert (finding.kind, words in finding.message) == (kind, True), finding


@pytest.mark.parametrize(
    "when",
    [
        'args.state == null || args.title == null || args.state in vars.any || args.?state.orValue("") == ""',
        'args.number == 7.0 && args.number > 0.5 && string(args.number) == "7" && int(args.title) > 5',
        'type(args.to) == string ? args.to == "all" : "all" in args.to',
        'args.rows.exists(r, has(r.note) && r.note == "" && args.labels.exists(r, r == "bug"))',
        'args.extra.b == 1 && args.main.exists(key, key == "x") && "price" in args.main',
        'args.rows.map(r, r.price).exists(r, r > 1) && "%d".format([args.number]) == args.title',
        "rollout.memory.user == null || !(args.number in rollout.memory.orders)",
        "rollout.memory.orders.exists(key, key == 7) && rollout.memory.whole[args.title].any.thing == 1",
    ],
)
def test_a_use_that_can_be_satisfied_is_no_finding(when):
    assert in_shop(when) == []


@pytest.mark.parametrize(
    ("policy", "kind", "words"),
    [
        ({"tools": {"order": {"risk": "critical"}}}, "unguarded_risk", "Add `risk: {critical: ask}`"),
        ({"tools": {"o*": {"risk": "high"}}, "risk": {"medium": "ask"}}, "unguarded_risk", "`high`"),
        ({"remember": {"m": {"tool": "logon"}}}, "unknown_tool", "remember `m`"),
        ({"remember": {"m": {"tool": "order", "key": "args.rows"}}}, "wrong_type", "the type array"),
        ({"remember": {"m": {"tool": "order", "key": "args.numbr"}}}, "unknown_argument", "`number`"),
        ({"counters": {"n": {"tool": "order", "add": "args.title"}}}, "wrong_type", "counter `n`"),
        ({"counters": {"n": {"add": "call.name"}}}, "wrong_type", "`call.name` has the type string"),
        ({"counters": {"n": {"tool": "order", "by": "args.main"}}}, "wrong_type", "the type object"),
        (
            {"counters": {"n": {"tool": "order", "by": "args.number"}}}
            | rule(tool="login", when="rollout.counters.n > 1"),
            "optional_argument",
            "which `login` does not have",
        ),
    ],
)
def test_a_mistake_in_a_rating_a_counter_or_a_memory_is_found(policy, kind, words):
    [finding] = found(policy, SHOP)
    assert (finding.kind, words in finding.message) == (kind, True), finding


@pytest.mark.parametrize(
    "guard",
    [
        {"risk": {"critical": "ask"}},
        {"default": "ask"},
        rule(tool="order"),
        rule(tool="*", when='tool.risk == "critical"'),
    ],
)
def test_a_critical_tool_may_be_guarded_in_any_way(guard):
    assert found({"tools": {"order": {"risk": "critical"}}} | guard, SHOP) == []


def test_a_counter_or_a_memory_that_nothing_reads_is_found():
    findings = testing.run({"counters": {"n": {}}, "remember": {"m": {}}}).findings
    assert [finding.kind for finding in findings] == ["unread_state"] * 2


@pytest.mark.parametrize(
    ("selector", "names", "words"),
    [
        ("merge", ["mcp__github__merge"], "write `mcp__github__merge`"),
        ("delete_*", ["files_delete_all"], "write `files_delete_*`"),
        ("merge", ["merge", "github__merge"], "does not match `github__merge`"),
    ],
)
def test_a_bare_name_is_pointed_to_the_prefixed_tool(selector, names, words):
    [finding] = found(rule(tool=selector), [tool(name, []) for name in names])
    assert words in finding.message


def test_calls_are_not_counted_under_a_namespace():
    tools = [{"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "pay"}]}]
    [finding] = found(rule(when='rollout.calls["crm.pay"] > 1'), tools)
    assert "Write `pay`" in finding.message


def test_a_schema_that_cannot_be_read_is_found():
    [finding] = found({}, [{"name": "odd", "input_schema": {"type": "thing"}}])
    assert finding.kind == "unreadable_schema"


def test_a_part_of_a_schema_that_is_not_checked_is_found():
    [finding] = found({}, [tool("odd", [], size={"$ref": "#/$defs/nothing"})])
    assert (finding.kind, "`properties.size.$ref`" in finding.message) == ("unreadable_schema", True)


@pytest.mark.parametrize("reliance", [rule(when="rollout.succeeded.grep == 0"), {"remember": {"a": {"tool": "grep"}}}])
def test_a_policy_that_relies_on_a_success_is_told_to_say_how_the_tool_fails(reliance):
    [note] = testing.run(reliance).notes
    assert "`grep`" in note
    for settled in (
        {"tools": {"*": {"failed": 'result.text == "Error"'}}},
        {"tools": {"grep": {"failed": None}}},
        {"tests": [{"tool": "grep", "fails": True, "expect": "execute"}]},
    ):
        assert testing.run(reliance | settled).notes == []


BOOKING = tool(
    "pay",
    ["day", "seats"],
    day={"type": "string", "format": "date"},
    seats={"type": "array", "items": {"enum": ["aisle", "window"]}},
    force={"type": ["boolean", "null"]},
    count={"anyOf": [{"type": "integer"}, {"type": "null"}]},
)


@pytest.mark.parametrize(
    ("mistaken", "kind", "mended"),
    [
        ("timestamp(args.day) < now", "wrong_type", 'timestamp(args.day, "UTC") < now'),
        ('sets.intersects(args.seats, ["isle"])', "impossible_value", 'sets.intersects(args.seats, ["aisle"])'),
        ("args.?force.orValue(false)", "optional_argument", "args.?force.orValue(false) == true"),
        ("args.?count.orValue(1) > 9", "optional_argument", "cel.bind(n, args.?count.orValue(1), n != null && n > 9)"),
    ],
)
def test_a_use_that_the_schema_shows_to_fail_is_found_and_its_fix_is_not(mistaken, kind, mended):
    assert [finding.kind for finding in found(rule(when=mistaken), [BOOKING])] == [kind]
    assert found(rule(when=mended), [BOOKING]) == []
