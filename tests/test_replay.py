import json
import random
import tracemalloc
from pathlib import Path

import pytest

from callgate import Gate
from callgate.cli import main
from callgate.replay import Replay
from tests.trace.support import NO_SUDO, logged
from tests.turns import moved, rule, turn

STORED = Path(__file__).parent / "trace" / "stored"

REFUNDS = {
    "vars": {"limit": 100},
    "counters": {"refunded": {"tool": "refund", "add": "args.amount"}},
    "rules": [rule("limit", tool="refund", when="rollout.counters.refunded + args.amount > vars.limit")],
}
BUSY = {
    **REFUNDS,
    "extends": ["loops", "exfiltration"],
    "tools": {"fetch": {"tags": ["untrusted", "outbound"]}, "read": {"tags": ["private"]}},
    "rules": [
        *REFUNDS["rules"],
        NO_SUDO,
        rule("untested", tool="deploy", when="rollout.succeeded.bash == 0"),
        rule("guest", "ask", tool="deploy", when='context.role == "guest"'),
        rule("night", tool="read", when="now.getHours() < 6"),
        rule("wipe", "stop", tool="bash", when='args.command == "wipe"'),
        rule("parsed", tool="fetch", when='call.syntax == "object" && rollout.turn > 4'),
    ],
}
SCHEMAS = {"refund": {"required": ["amount"]}, "bash": {}, "deploy": {}, "read": {}, "fetch": {}}
TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]


def refund(amount, **more):
    return "refund", {"amount": amount, **more}


def flips(folder, policy, **options):
    return [
        (one.logged.turn, one.logged.tool, one.logged.action, one.action, one.decision.rule)
        for one in Replay(folder, policy, **options)
        if one.flipped
    ]


def doubts(folder, policy):
    return [outcome.doubt for outcome in Replay(folder, policy)]


def play(gate, chance):
    """One rollout that does everything a caller can do, at random."""
    calls = [
        *(refund(30), refund(45.5), ("refund", {}), ("bash", {"command": "ls"}), ("bash", {"command": "sudo ls"})),
        *(("bash", {}), ("deploy", ""), ("read", {}), ("fetch", {}), ("invented", {}), ("read", '{"a'), ("read", "[]")),
    ]
    context = {"role": chance.choice(["guest", "staff"])}
    rollout = gate.rollout(context=context, vars=chance.choice([None, {"limit": 60}]))
    for _ in range(chance.randint(1, 25)):
        rollout.clock = lambda: chance.uniform(0, 86400)
        picked = [("bash", {"command": "wipe"})] if chance.random() < 0.03 else chance.choices(calls, k=3)
        if chance.random() < 0.4:
            decisions = [rollout.decide_call(*picked[0], id=chance.choice([None, "a", "b"]))]
        else:
            finish = chance.choices(["tool_calls", "length", "content_filter", "error"], [30, 3, 1, 1])[0]
            decisions = rollout.decide(turn(*picked[: chance.randint(0, 3)], finish=finish)).decisions
        ran = [decision.call.id for decision in decisions]
        if chance.random() < 0.2:
            rollout = moved(gate, rollout, context=context, vars=chance.choice([None, {"limit": 200}]))
        if chance.random() < 0.1:
            rollout.tools = chance.choice([None, TOOLS[:3]])
        for ask in rollout.pending:
            chance.choice([rollout.approve, rollout.deny, str])(ask.call.id)
        for call_id in ran:
            rollout.record(call_id, chance.choice(["same", "same", "other", OSError()]))


def test_an_unchanged_policy_decides_every_call_as_before(tmp_path):
    gate = Gate(BUSY, tools=TOOLS, stop_on={"error"}, log=tmp_path)
    for seed in range(300):
        play(gate, random.Random(seed))
    outcomes = list(replay := Replay(tmp_path, BUSY))
    assert len(outcomes) == sum(record["kind"] == "decision" for record in logged(tmp_path)) > 3000
    assert {outcome.logged.rule for outcome in outcomes} >= {one["id"] for one in BUSY["rules"]}
    assert [o for o in outcomes if o.doubt or (o.action, o.decision.rule) != (o.logged.action, o.logged.rule)] == []
    assert replay.totals["stopped_now"] == replay.totals["stopped_before"] > 0


def test_a_changed_policy_flips_exactly_the_calls_that_its_state_leads_to(tmp_path):
    gate = Gate(REFUNDS, log=tmp_path)
    one, other = gate.rollout("same"), gate.rollout("same")
    for amount in 40, 40, 40, 10:
        one.decide(turn(refund(amount)))
        other.decide(turn(refund(1)))
    assert flips(tmp_path, REFUNDS | {"vars": {"limit": 50}}) == [(2, "refund", "execute", "reject", "limit")]
    assert flips(tmp_path, REFUNDS | {"vars": {"limit": 120}}) == [
        (3, "refund", "reject", "execute", None),
        (4, "refund", "execute", "reject", "limit"),
    ]


def test_a_new_stop_flips_the_rest_of_the_rollout(tmp_path):
    rollout = Gate(log=tmp_path).rollout()
    for body in turn("read"), turn("read", ("write", "{"), finish="length"), turn("read"):
        rollout.decide(body)
    assert flips(tmp_path, None, stop_on=["malformed_tool_call"]) == [
        (2, "read", "execute", "stop", "rollout_stopped"),
        (2, "write", "reject", "stop", "truncated_arguments"),
        (3, "read", "execute", "stop", "rollout_stopped"),
    ]


def test_stop_on_and_vars_carry_over_unless_the_new_policy_has_dropped_them(tmp_path):
    gate = Gate(REFUNDS, stop_on={"limit", "length"}, log=tmp_path)
    gate.rollout(vars={"limit": 1}).decide(turn(refund(5)))
    gate.rollout().decide(turn("read", finish="length"))
    assert flips(tmp_path, None) == [(1, "refund", "stop", "execute", None)]
    assert [now for *_, now, _ in flips(tmp_path, REFUNDS, stop_on=[])] == ["reject", "reject"]


def test_a_new_ask_is_taken_as_approved_since_the_call_ran(tmp_path):
    rollout = Gate(log=tmp_path).rollout()
    for name in "test", "deploy":
        rollout.decide(turn(name)).reply({"c0": "ok"})
    rules = [rule("check", "ask", tool="test"), rule("order", tool="deploy", when="rollout.succeeded.test == 0")]
    assert flips(tmp_path, {"rules": rules}) == [(1, "test", "execute", "ask", "check")]


def test_a_stop_word_that_the_new_policy_adds_is_applied(tmp_path):
    Gate(log=tmp_path).decide(turn(("read", {"a": 1}), finish="OUT_OF_ROOM"))
    assert flips(tmp_path, {"stop_reasons": {"OUT_OF_ROOM": "length"}}) == [
        (1, "read", "execute", "reject", "trailing_call")
    ]


def test_a_masked_value_that_no_rule_reads_leaves_the_call_exact(tmp_path):
    schema = {"properties": {"pin": {"type": "integer"}, "note": {"maxLength": 5000, "pattern": "^x*$"}}}
    gate = Gate(tools=[{"name": "refund", "input_schema": schema}], log=tmp_path)
    gate.decide(turn(refund(500, pin=1234, note="x" * 5000)))
    assert flips(tmp_path, REFUNDS) == [(1, "refund", "execute", "reject", "limit")]


def test_a_masked_value_fits_both_the_gates_schema_and_the_requests(tmp_path):
    def tools(**pin):
        return [{"name": "unlock", "input_schema": {"properties": {"pin": {"type": "integer", **pin}}}}]

    request = {"model": "m", "max_tokens": 900, "messages": [], "tools": tools()}
    Gate(tools=tools(minimum=1000), log=tmp_path).decide(turn(("unlock", {"pin": 1234})), request=request)
    assert [(outcome.action, outcome.doubt) for outcome in Replay(tmp_path)] == [("execute", None)]


@pytest.mark.parametrize(
    ("policy", "args", "doubt"),
    [
        ({"rules": [rule("r", when='args.password == "a"')]}, {"password": "a"}, "`args.password`, which was masked"),
        ({"rules": [rule("r", when="args.l.exists(x, x.pin == 1)")]}, {"l": [{"pin": 1}]}, "`args.l[0].pin`, which"),
        ({"rules": [rule("r", when='args.a.endsWith("!")')]}, {"a": "x" * 5000 + "!"}, "`args.a`, which was capped"),
        ({"rules": [rule("r", when='context.token == "t"')]}, {}, "`context.token`, which was masked"),
        ({"rules": [rule("r", when='call.raw.contains("a")')]}, {"a": 1}, "`call.raw`, which is never logged"),
        ({"extends": ["shell"], "tools": {"t": {"shell": "args.a"}}}, {"a": "#" * 5000 + "\nsudo ls"}, "`args.a`"),
    ],
)
def test_a_call_whose_rules_read_what_the_log_lacks_is_inexact_and_no_flip(tmp_path, policy, args, doubt):
    [decision] = Gate(policy, log=tmp_path).decide(turn(("t", args)), context={"token": "t"}).decisions
    [outcome] = Replay(tmp_path, policy)
    assert decision.action == "reject" and not outcome.flipped and doubt in outcome.doubt


def test_doubt_spreads_to_later_calls_that_read_the_state(tmp_path):
    policy = REFUNDS | {"redact": ["amount"], "rules": [rule("r", tool="close", when="rollout.counters.refunded > 1")]}
    rollout = Gate(policy, log=tmp_path).rollout()
    for call in refund(5), "read", "close":
        rollout.decide(turn(call))
    masked, unaffected, later = doubts(tmp_path, policy)
    assert "args.amount" in masked and unaffected is None and "earlier call" in later


def test_calls_that_differ_only_in_a_masked_value_do_not_flip_to_repeats(tmp_path):
    rollout = Gate(log=tmp_path).rollout()
    for n in range(4):
        rollout.decide(turn(("login", {"password": str(n)}))).reply({"c0": "no"})
    assert flips(tmp_path, "loops") == [] and "repeats" in doubts(tmp_path, "loops")[3]


def test_a_rollout_that_lacks_its_start_is_inexact_only_where_state_is_read(tmp_path):
    rollout = Gate(REFUNDS).rollout()
    rollout.decide(turn(refund(90)))
    moved(Gate(REFUNDS, log=tmp_path), rollout).decide(turn(refund(90), "read"))
    assert doubts(tmp_path, REFUNDS) == ["an earlier record of its rollout is missing", None]


def test_branches_from_one_snapshot_do_not_pass_for_one_rollout(tmp_path):
    gate = Gate(REFUNDS, stop_on={"length"}, log=tmp_path)
    trunk = gate.rollout()
    for finish in "length", "stop", "stop":
        moved(gate, trunk).decide(turn(refund(60), "read", finish=finish))
    assert len(doubts(tmp_path, REFUNDS)) == 6 and flips(tmp_path, REFUNDS) == []


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text('{"tools": 1}')])
def test_a_missing_or_damaged_tool_list_is_named(tmp_path, damage):
    Gate(tools=TOOLS, log=tmp_path).decide(turn("invented"))
    for path in tmp_path.glob("*/*.json"):
        damage(path)
    [doubt] = doubts(tmp_path, None)
    assert "tool list" in doubt


def test_another_working_directory_is_no_flip_of_an_unchanged_policy(tmp_path, monkeypatch):
    policy = {"extends": ["files"], "tools": {"read": {"paths": "args.path"}}}
    monkeypatch.chdir(tmp_path)
    assert Gate(policy, log="log").decide_call("read", {"path": str(tmp_path / "a.txt")}).action == "execute"
    monkeypatch.chdir(tmp_path / "log")
    [doubt] = doubts(".", policy)
    assert "working directory" in doubt


def test_copied_reordered_and_resaved_files_replay_alike(tmp_path):
    rollout = Gate(REFUNDS, log=tmp_path).rollout()
    for _ in range(4):
        rollout.decide(turn(refund(20), "read"))
    [path] = tmp_path.glob("*.jsonl")
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([*lines[4:], b'{"kind":"new","v":1}', lines[0][:50]]))
    (tmp_path / "other host").mkdir()
    (tmp_path / "other host" / "z.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines[:6]))

    outcomes = list(replay := Replay(tmp_path, REFUNDS | {"vars": {"limit": 60}}))
    assert [(outcome.flipped, outcome.doubt) for outcome in outcomes] == [(n == 6, None) for n in range(8)]
    assert [(entry.path, entry.lines) for entry in replay.left_out] == [(str(path), 1), (str(path), 1)]


def test_memory_does_not_grow_with_the_number_of_open_rollouts(tmp_path):
    def peak(count):
        gate = Gate(REFUNDS, log=tmp_path / str(count))
        for rollout in [gate.rollout() for _ in range(count)] * 2:
            rollout.decide_call("read", {"text": "x" * 2000})
        replay = Replay(tmp_path / str(count), REFUNDS)
        tracemalloc.start()
        try:
            assert sum(1 for _ in replay) == 2 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) < 1.3 * peak(750)


def test_a_log_of_version_1_still_opens():
    """The stored files were written by the first release. Never write them again."""
    policy = STORED / "policy.yaml"
    outcomes = list(Replay(STORED / "v1", policy))
    assert [(outcome.logged.tool, outcome.action, outcome.decision.rule) for outcome in outcomes] == [
        ("refund", "execute", None),
        ("refund", "reject", "limit"),
        ("deploy", "ask", "risk_high"),
        ("refund", "reject", "limit"),
        ("write", "reject", "malformed_arguments"),
        ("write", "execute", None),
        ("write", "stop", "truncated_arguments"),
    ]
    assert not any(outcome.flipped or outcome.doubt for outcome in outcomes)


@pytest.fixture
def run(tmp_path, capsys):
    rollout = Gate(log=tmp_path / "log").rollout("task-\x1b[2J")
    rollout.decide(turn(refund(70), refund(70), ("login", {"password": "x"})))
    rules = [*REFUNDS["rules"], rule("weak", tool="login", when="size(args.password) < 8")]
    (tmp_path / "new.json").write_text(json.dumps(REFUNDS | {"rules": rules}))

    def run(*options, folder="log"):
        status = main(["replay", str(tmp_path / folder), "--policy", str(tmp_path / "new.json"), *options])
        return status, *capsys.readouterr()

    return run


def test_the_command_shows_what_flips_and_what_it_cannot_replay(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLGATE_LOG", str(tmp_path / "log"))
    status, out, err = run()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (status, err, lines[0]) == (0, "", "Replayed 3 decisions in 1 rollout: 1 flipped.")
    assert "1 refund execute - reject limit" in lines
    assert r'task-\x1b[2J 1 refund execute reject {"amount": 70}' in lines
    assert "1 login the policy reads `args.password`, which was masked" in lines
    assert len(logged(tmp_path / "log")) == 3


def test_the_command_prints_json_and_can_fail_on_a_flip(run):
    status, out, _ = run("--json", "--fail-on-flip")
    flip, inexact, totals = map(json.loads, out.splitlines())
    assert (status, flip["kind"], flip["call_id"], flip["new_rule"]) == (1, "flip", "c1", "limit")
    assert (inexact["kind"], totals["decisions"], totals["flipped"], totals["inexact"]) == ("inexact", 3, 1, 1)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "no *.jsonl file"),
        ('{"v": 2, "kind": "decision"}', "Upgrade callgate"),
        ('{"choices": []}\nplain text', "no record of a decision log"),
    ],
)
def test_the_command_refuses_what_is_no_log_in_one_line(run, tmp_path, content, problem):
    (tmp_path / "other").mkdir()
    if content:
        (tmp_path / "other" / "a.jsonl").write_text(content)
    status, out, err = run(folder="other")
    assert (status, out, err.count("\n")) == (2, "", 1) and problem in err


def test_progress_is_reported_for_both_stages(tmp_path):
    Gate(log=tmp_path).decide(turn("read"))
    reports = []
    list(Replay(tmp_path, progress=lambda *report: reports.append(report)))
    size = next(tmp_path.glob("*.jsonl")).stat().st_size
    assert [stage for stage, _, _ in reports] == ["reading", "replaying"]
    assert all(size - 1 <= done <= total <= size + 1 for _, done, total in reports)


ORDERS = {
    "remember": {
        "user": {"tool": "login", "value": "result.json"},
        "orders": {"tool": "get", "key": "args.id", "value": "result.json"},
    },
    "rules": [
        rule("guest", tool="pay", when='rollout.memory.user.role == "guest"'),
        rule("shipped", tool="cancel", when='rollout.memory.orders[args.id].status == "shipped"'),
    ],
}


def log_orders(folder, order):
    rollout = Gate(ORDERS, log=folder).rollout()
    rollout.record(rollout.decide_call("login", {}).id, {"role": "staff", "token": "abc"})
    rollout.record(rollout.decide_call("get", {"id": "A"}).id, order)
    assert [rollout.decide_call(tool, {"id": "A"}).action for tool in ("pay", "cancel")] == ["execute", "execute"]


def test_a_new_rule_reads_what_was_remembered(tmp_path):
    log_orders(tmp_path, {"status": "paid"})
    new = ORDERS | {"rules": [rule("paid", tool="cancel", when='rollout.memory.orders[args.id].status == "paid"')]}
    assert flips(tmp_path, new) == [(0, "cancel", "execute", "reject", "paid")]
    assert doubts(tmp_path, ORDERS) == [None] * 4


def test_replay_cannot_tell_where_masking_hides_what_was_remembered(tmp_path):
    log_orders(tmp_path, {"status": "paid", "pin": "1234"})
    new = ORDERS | {"rules": [rule("old", tool="pay", when='rollout.memory.user.token == "abc"'), ORDERS["rules"][1]]}
    assert doubts(tmp_path, new)[2:] == [
        "the policy reads `rollout.memory.user.token`, which was masked",
        "the policy reads `rollout.memory.orders`, which was masked",
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"remember": ORDERS["remember"] | {"orders": {"tool": "get", "key": "args.id", "value": "{}"}}}, "remember"),
        ({"tools": {"g*": {"failed": 'result.text.contains("paid")'}}}, "`failed`"),
    ],
)
def test_replay_cannot_tell_what_another_policy_would_make_of_a_result(tmp_path, change, cause):
    log_orders(tmp_path, {"status": "paid"})
    *others, cancel = doubts(tmp_path, ORDERS | change)
    assert others == [None] * 3 and cause in cancel


def test_replay_cannot_tell_a_responses_text_or_a_shared_counter(tmp_path):
    Gate(log=tmp_path).decide(turn("read", "say", refund(5)))
    counters = {"refunded": {"tool": "refund", "add": "args.amount", "shared": True}}
    rules = [*REFUNDS["rules"], rule("silent", tool="say", when='response.text == ""')]
    read, say, paid = doubts(tmp_path, REFUNDS | {"counters": counters, "rules": rules})
    assert read is None and "`response.text`" in say and "is shared" in paid


def test_edits_withdrawals_retractions_and_conversations_replay_exactly(tmp_path):
    policy = REFUNDS | {
        "rules": [
            *REFUNDS["rules"],
            rule("big", "ask", tool="refund", when="args.amount > 40"),
            rule("even", tool="read", when="rollout.turn % 2 == 0"),
            rule("prod", tool="read", when='call.namespace == "prod"'),
        ]
    }
    gate = Gate(policy, log=tmp_path)
    for seed in range(60):
        chance, rollout = random.Random(seed), gate.rollout()
        for _ in range(8):
            calls = chance.choices([refund(20), refund(45), "read", ("read", "[]")], k=chance.randint(0, 2))
            verdict = rollout.decide(turn(*calls, finish="tool_calls"), conversation=chance.choice([None, "sub"]))
            if chance.random() < 0.25:
                rollout.retract(verdict)
                continue
            for decision in verdict.decisions:
                way = chance.choice(["withdraw", "edit", "claim", "another", "nothing"])
                if way == "withdraw":
                    rollout.withdraw(decision.id)
                elif way == "edit":
                    rollout.claim(decision.id, decision.call.name, {"amount": 7})
                elif way == "claim":
                    rollout.claim(decision.id, decision.call.name, decision.call.args)
                elif way == "another":
                    rollout.claim("unknown", "read", {}, namespace="prod")
    assert {record.get("withdrawn") for record in logged(tmp_path)} == {None, "host", "edited", "retracted"}
    outcomes = list(Replay(tmp_path, policy))
    assert {outcome.logged.rule for outcome in outcomes} >= {"limit", "big", "even", "lost_call"}
    assert [o for o in outcomes if o.doubt or (o.action, o.decision.rule) != (o.logged.action, o.logged.rule)] == []


def test_an_approval_that_was_overruled_is_replayed_as_an_approval(tmp_path):
    once = {"id": "once", "tool": "ship", "when": 'rollout.calls["pay"] == 0', "action": "reject"}
    asking, refusing = ({"rules": [{"id": "p", "tool": "pay", "action": action}, once]} for action in ("ask", "reject"))
    rollout = Gate(asking, log=tmp_path).rollout()
    ask = rollout.decide_call("pay", {})
    rollout = Gate(refusing, log=tmp_path).rollout(state=rollout.snapshot())
    assert rollout.approve(ask.id).action == "reject"
    assert rollout.decide_call("ship", {}).action == "reject"
    assert [outcome.action for outcome in Replay(tmp_path, asking)] == ["ask", "execute"]


@pytest.mark.parametrize(
    ("result", "flipped"), [("status: running, N%", []), ("status: running", []), ("3 failed in N.5s", [4, 5])]
)
def test_a_log_from_a_policy_with_no_loop_rule_tells_waiting_from_a_loop(result, flipped, tmp_path):
    rollout = Gate(log=tmp_path).rollout()
    for number in range(5):
        rollout.decide(turn("get_job")).reply({"c0": result.replace("N", str(number))})
    assert [flip[0] for flip in flips(tmp_path, "loops")] == flipped
