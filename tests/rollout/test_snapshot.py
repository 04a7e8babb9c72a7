import json
import shutil
import time
from pathlib import Path

import pytest

from callgate import Gate, PolicyError
from tests.turns import actions, moved, rule, turn

STORED = Path(__file__).parent / "stored"


def stored():
    return json.loads((STORED / "snapshot-v1.json").read_text())


def test_a_version_1_snapshot_opens_whole_under_a_version_1_policy():
    rollout = Gate(STORED / "policy-v1.yaml").rollout(state=stored())
    assert rollout.id == "ticket-7"
    assert rollout.approve("c0").call.args == {"amount": 150.5}
    assert [message["role"] for message in rollout.verdict.reply({"c0": "paid"})] == ["assistant", "tool"]
    verdict = rollout.decide(turn(("refund", {"amount": 30}), ("refund", {"amount": 29}), "other"))
    assert [decision.rule for decision in verdict.decisions] == ["budget", None, "unknown_tool"]


def test_a_snapshot_is_plain_json_and_a_restored_rollout_gives_it_again():
    gate = Gate(STORED / "policy-v1.yaml")
    state = gate.rollout(state=stored()).snapshot()
    assert state == json.loads(json.dumps(state, allow_nan=False))
    assert gate.rollout(state=state).snapshot() == state


def test_a_snapshot_does_not_change_as_its_rollout_goes_on():
    rollout = Gate("loops").rollout()
    rollout.decide(turn("ls")).reply({"c0": "a"})
    state = rollout.snapshot()
    text = json.dumps(state)
    rollout.decide(turn("ls")).reply({"c0": "a"})
    assert json.dumps(state) == text


def test_a_snapshot_from_another_policy_keeps_its_counts():
    policy = {
        "counters": {"new": {}},
        "rules": [rule("two", when='rollout.calls["refund"] + rollout.counters.new >= 2')],
    }
    gate = Gate(policy)
    rollout = gate.rollout(state=stored())
    rollout.approve("c0")
    assert actions(rollout.decide(turn(("refund", {"amount": 1})))) == ["reject"]
    back = moved(Gate(STORED / "policy-v1.yaml"), rollout, vars={"limit": 200})
    assert [back.decide_call("refund", {"amount": n}).rule for n in (30, 29)] == ["budget", None]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "newer callgate"),
        ({"version": None}, "rollout.snapshot"),
        ({"calls": {"refund": -1}}, "damaged"),
        ({"sums": {"refunded": "1/0"}}, "damaged"),
        ({"decisions": []}, "damaged"),
        ({"verdict": {"response": 3, "decisions": [], "stop_reason": None}}, "damaged"),
    ],
)
def test_a_damaged_snapshot_is_refused(change, words):
    with pytest.raises(PolicyError, match=words):
        Gate().rollout(state=stored() | change)


@pytest.mark.parametrize("kind", ["snapshot-v2.json", "store-v1.db"])
def test_a_stored_rollout_opens_with_its_ask_its_claims_its_memory_and_its_sums(kind, tmp_path, monkeypatch):
    # The time at which they were made, since a store drops what has been idle.
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    if kind.startswith("store"):
        gate = Gate(STORED / "policy-memory.yaml", store=shutil.copy(STORED / kind, tmp_path), name="shop")
        rollout = gate.rollout(gate.pending()[0].rollout_id, context={"role": "support"})
        assert gate.rollout("other").decide_call("mail", {}).rule == "one_mail"
    else:
        state = json.loads((STORED / kind).read_text())
        rollout = Gate(STORED / "policy-memory.yaml").rollout(state=state, context={"role": "support"})
    assert rollout.approve("c0").call.args == {"order": "A", "amount": 60.5}
    claims = [rollout.claim(id, "refund", {"order": "A", "amount": 10}) for id in ("c1", "c2")]
    assert [decision.rule for decision in claims] == [None, "truncated_arguments"]
    assert len(rollout.verdict.reply({"c0": "paid", "c1": "paid"})) == 4
    verdict = rollout.decide(turn(*[("refund", {"order": "A", "amount": n}) for n in (30, 29)], "other"))
    assert [decision.rule for decision in verdict.decisions] == ["paid", None, "unknown_tool"]


@pytest.mark.parametrize("change", [{"counts": {"calls": {"a": -1}}}, {"run": 3}, {"turns": {"": {"id": "a"}}}])
def test_a_damaged_snapshot_of_version_2_is_refused(change):
    with pytest.raises(PolicyError, match="damaged"):
        Gate().rollout(state=json.loads((STORED / "snapshot-v2.json").read_text()) | change)


def test_a_snapshot_opens_with_its_shells_its_forgotten_values_and_the_gates_schema(tmp_path):
    state = json.loads((STORED / "snapshot-v2-shell.json").read_text())
    gate = Gate(STORED / "policy-shell.yaml", store=tmp_path / "store.db")
    rollout = gate.rollout(state=state)

    def rule_for(name, **args):
        return rollout.decide_call(name, args).rule

    assert rule_for("refund", order="A") == "closed"
    assert "It uses [masked]." in [ask.message for ask in gate.pending()]
    assert rollout.claim("c0", "refund", {"order": "B", "amount": 500}).rule == "schema_violation"

    # The shell is in `web`, and a line that leaves the workspace waits.
    assert rule_for("bash", command="rm -rf other") == "shell_recursive_delete"
    rollout.deny("c1")
    assert rule_for("bash", command="rm -rf other") is None
    assert [rule_for("bash", command=line) for line in ("cd ..", "rm -rf other")] == [None, None]
