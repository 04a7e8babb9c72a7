import json

import pytest

from callgate import Gate, PolicyError
from callgate.rollout import memory, sums
from tests.turns import moved, rule, turn

REMEMBER = {
    "tools": {"*": {"failed": 'result.text.startsWith("Error")'}},
    "remember": {
        "user": {"tool": "login"},
        "orders": {"tool": "get", "key": "args.id", "value": "result.json.status"},
    },
}


def probe(expression, **policy):
    return Gate({**policy, "rules": [rule("probe", tool="probe", message=f"${{{expression}}}")]})


def run(rollout, name, args=None, result="ok", **options):
    decision = rollout.decide_call(name, args or {}, **options)
    rollout.record(decision.id, result)
    return decision


@pytest.mark.parametrize(
    "result",
    [
        '{"status": "open"}',
        {"status": "open"},
        [{"type": "text", "text": '{"status": "open"}'}],
        {"content": [{"type": "text", "text": '{"status": "open"}'}], "isError": False},
    ],
)
def test_a_result_reads_the_same_in_every_shape_and_process(result):
    gate = probe("rollout.memory.orders[7]", **REMEMBER)
    rollout = gate.rollout()
    rollout.decide(turn(("get", {"id": 7})))
    (rollout := moved(gate, rollout)).record("c0", result)
    assert run(moved(gate, rollout), "probe").message == "open"


@pytest.mark.parametrize("failure", ["Error: no", RuntimeError("no"), {"content": [], "isError": True}])
def test_only_a_success_is_remembered_or_counted(failure):
    rollout = probe("rollout.memory.user + string(rollout.succeeded.login)", **REMEMBER).rollout()
    for result in "first", "second", failure:
        run(rollout, "login", result=result)
    assert run(rollout, "probe").message == "second2"


def test_a_value_that_fails_forgets_its_entry_and_no_other():
    rollout = probe("rollout.memory.orders.map(id, id).join()", **REMEMBER).rollout()
    for id, result in ("a", {"status": 1}), ("b", {"status": 2}), ("a", "no JSON"), (None, {"status": 3}):
        run(rollout, "get", {"id": id}, result)
    assert run(rollout, "probe").message == "b"


@pytest.mark.parametrize(
    "bad",
    [
        'rollout.memory.last == "blocked"',
        '"a" in rollout.memory.orders && rollout.memory.orders.a == "blocked"',
        'rollout.memory.orders.exists(id, rollout.memory.orders[id] == "blocked")',
    ],
)
@pytest.mark.parametrize("action", ["ask", "reject", "stop"])
def test_an_unreadable_result_does_not_clear_a_value_that_refuses_calls(bad, action):
    remember = {**REMEMBER["remember"], "last": {"tool": "get", "value": "result.json.status"}}
    gate = Gate({"remember": remember, "rules": [rule("blocked", tool="pay", when=bad, action=action)]})
    rollout = gate.rollout()
    for result in {"status": "blocked"}, "<html>", "<html>":
        run(rollout, "get", {"id": "a"}, result)
    decision = run(moved(gate, rollout), "pay")
    assert (decision.action, decision.rule, decision.error) == (action, "blocked", None)

    run(rollout, "get", {"id": "a"}, {"status": "open"})
    assert run(rollout, "pay").action == "execute"


def test_a_forgotten_value_lets_nothing_through_and_holds_no_other_call_back():
    rules = [
        rule("look_first", tool="pay", when="size(rollout.memory.orders) != 1"),
        rule("blocked", tool="mail", when='"a" in rollout.memory.orders && rollout.memory.orders.a == "blocked"'),
    ]
    rollout = Gate({**REMEMBER, "rules": rules}).rollout()
    for result in {"status": "open"}, "<html>":
        run(rollout, "get", {"id": "a"}, result)
    assert [run(rollout, name).rule for name in ("pay", "mail")] == ["look_first", None]


@pytest.mark.parametrize("read", ["rollout.memory.user != null", '"a" in rollout.memory.orders'])
def test_a_value_that_is_too_large_to_keep_does_not_read_as_absent(read):
    gate = Gate({**REMEMBER, "rules": [rule("tainted", tool="post", when=read)]})
    rollout = gate.rollout()
    run(rollout, "login", result="x" * 2**21)
    run(rollout, "get", {"id": "a"}, {"status": "x" * 2**21})
    assert "too large to keep" in run(moved(gate, rollout), "post").error


def test_half_a_character_does_not_make_a_result_unreadable():
    rollout = probe("rollout.memory.orders.a", **REMEMBER).rollout()
    run(rollout, "get", {"id": "a"}, '{"status": "open", "note": "cut \\ud83d"}')
    assert run(rollout, "probe").message == "open"


def test_a_full_memory_never_says_that_a_key_is_absent(monkeypatch):
    monkeypatch.setattr(memory, "MAX_KEYS", 3)
    rules = [rule("seen", tool="ship", when="args.id in rollout.memory.orders")]
    rollout = Gate({**REMEMBER, "rules": rules}).rollout()
    run(rollout, "login")
    for id in "abc":
        run(rollout, "get", {"id": id}, {"status": "x"})
    assert run(rollout, "ship", {"id": "z"}).action == "execute"
    run(rollout, "get", {"id": "d"}, {"status": "x"})
    assert "is full" in run(rollout, "ship", {"id": "a"}).error
    assert len(rollout.snapshot()["memory"]) == 4


def limited(**counter):
    return {"counters": {"n": {"tool": "pay", **counter}}, "rules": [rule("once", when="rollout.counters.n >= 1")]}


def test_each_key_has_its_own_sum_however_it_is_written():
    rollout = Gate(limited(by="args.id")).rollout()
    found = [run(rollout, "pay", {"id": id}).action for id in (7, "7", 7.0, 8, [7, 8], None)]
    assert found == ["execute", "reject", "reject", "execute", "execute", "reject"]
    assert run(rollout, "other", {"id": 8}).rule == "once"


def test_a_live_key_is_never_dropped_for_room_and_a_dead_one_is(monkeypatch):
    monkeypatch.setattr(sums, "MAX_KEYS", 2)
    rollout = Gate(limited(by="args.id", window="1h")).rollout()
    rollout.clock = lambda: 0
    decisions = [run(rollout, "pay", {"id": id}) for id in "abca"]
    assert [(one.action, bool(one.error)) for one in decisions[2:]] == [("reject", True), ("reject", False)]
    rollout.clock = lambda: 3600
    assert run(rollout, "pay", {"id": "c"}).action == "execute"


@pytest.mark.parametrize("amounts", [(10, 60.5), (60.5, 10), (1, 2, 300)])
def test_a_denied_call_gives_back_all_that_it_added_beside_others_of_its_turn(amounts):
    rules = [rule("check", "ask", tool="pay"), rule("probe", tool="probe", message="${rollout.counters.n}")]
    rollout = Gate({"counters": {"n": {"tool": "pay", "add": "args.n", "window": "1h"}}, "rules": rules}).rollout()
    verdict = rollout.decide(turn(*[("pay", {"n": amount}) for amount in amounts]))
    rollout.deny(verdict.decisions[-1].id)
    assert float(run(rollout, "probe").message) == sum(amounts[:-1])


def test_a_busy_window_stays_small_and_never_undercounts():
    gate = probe("rollout.counters.n", counters={"n": {"tool": "pay", "window": "1000s"}})
    rollout = gate.rollout()
    for second in range(2500):
        rollout.clock = lambda second=second: second
        run(rollout, "pay")
    assert 1000 <= int(run(rollout, "probe").message) <= 1010
    assert len(json.dumps(rollout.snapshot()["sums"])) < 4000


@pytest.mark.parametrize(
    ("answered_at", "action", "later"),
    [(50, "execute", ["reject", "execute"]), (100, "reject", ["execute", "execute"])],
)
def test_an_approval_counts_from_its_own_time_and_a_late_one_is_judged_again(answered_at, action, later):
    policy = {"counters": {"n": {"tool": "pay", "window": "1m"}}}
    policy["rules"] = [rule("check", "ask", when="has(args.ask)"), rule("one", when="rollout.counters.n >= 1")]
    rollout = Gate(policy).rollout()

    def pay_at(second, **args):
        rollout.clock = lambda: second
        return rollout.decide_call("pay", args)

    ask = pay_at(0, ask=True)
    other = pay_at(answered_at)
    assert (rollout.approve(ask.id).action, other.action != action) == (action, True)
    rollout.withdraw(other.id)
    assert [pay_at(second).action for second in (109, 200)] == later


def test_a_shared_counter_spans_the_rollouts_of_one_gate():
    gate = Gate(limited(shared=True))
    gates = gate, gate, gate.with_stop_on(["length"]), Gate(limited(shared=True))
    assert [run(one.rollout(), "pay").action for one in gates] == ["execute", "reject", "reject", "execute"]


def test_rules_read_what_the_model_said():
    body = turn("probe")
    body["choices"][0]["message"]["content"] = "One moment."
    assert probe("response.text").decide(body).decisions[0].message == "One moment."


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (limited(window=24), "with its unit"),
        (limited(window="0s"), "greater than 0"),
        (limited(by="rollout.counters.n"), "cannot read one"),
        ({"remember": {"a": {"value": "result.txt"}}}, "Did you mean `text`"),
        ({"remember": {"user": {}}, "rules": [rule("r", when="rollout.memory.usr == null")]}, "Did you mean `user`"),
        ({"rules": [rule("r", when='result.text == ""')]}, "result"),
        ({"remember": {"said": {"value": "response.text"}}}, "`response` is gone"),
        ({"tools": {"a": {"failed": "result.text"}}}, "bool"),
    ],
)
def test_a_mistake_is_refused_at_load(policy, words):
    with pytest.raises(PolicyError, match=words):
        Gate(policy)


def test_a_counter_adds_the_last_value_of_a_forgotten_entry():
    price = "rollout.memory.prices[?args.id].orValue(0)"
    policy = {
        "remember": {"prices": {"tool": "quote", "key": "args.id", "value": "result.json.price"}},
        "counters": {"spent": {"tool": "buy", "add": price}},
        "rules": [rule("budget", tool="buy", when=f"rollout.counters.spent + {price} > 100")],
    }
    rollout = Gate(policy).rollout()
    for result in {"price": 60}, "Try again later.":
        run(rollout, "quote", {"id": 1}, result)
    assert [run(rollout, "buy", {"id": 1}).action for _ in range(2)] == ["execute", "reject"]
