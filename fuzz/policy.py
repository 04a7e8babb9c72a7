"""Fuzzes what a gate is built from. Run from the project's root: python -m fuzz.policy -runs=100000

A damaged policy, pack, tool list or snapshot may raise only PolicyError. One that loads must decide without raising,
survive a snapshot, and execute no call that may be incomplete.
"""

import json
import tempfile
from pathlib import Path

import yaml

import callgate
from fuzz.dice import damage, damage_text, fields_in, fuzz
from tests.policy.test_default_policy import MAY_BE_INCOMPLETE
from tests.turns import moved, turn

STORED = Path("tests/rollout/stored")
STATEFUL = """
tools: {refund: {failed: "result.text == 'no'"}}
counters:
  daily: {tool: refund, add: args.amount, by: args.amount, window: 1h30m}
  everywhere: {shared: true}
remember:
  last: {tool: ls}
  paid: {tool: refund, key: string(args.amount), value: result.json}
rules:
  - {id: large, tool: refund, when: "args.?amount.orValue(0) > 50 && rollout.counters.daily < 500", action: ask}
  - {id: twice, tool: refund, when: "string(args.amount) in rollout.memory.paid", action: reject}
  - {id: late, when: "rollout.counters.everywhere > 9", action: stop, shadow: true}
tests:
  - {given: {vars: {a: 1}}, steps: [{tool: ls, now: "2030-01-31T09:00:00Z", fails: true, expect: execute}]}
  - {tool: refund, each: {amount: [60]}, expect: ask, answer: deny}
"""
PACKS = [path.read_text() for path in sorted(Path("policies").glob("*.yaml"))]
OWN = [(STORED / "policy-v1.yaml").read_text(), STATEFUL]
# A pack takes many times longer to load.
TEXTS = OWN * 4 * len(PACKS) + PACKS
MAPPINGS = {text: yaml.safe_load(text) for text in OWN + PACKS}
GATE = callgate.Gate(STORED / "policy-v1.yaml")
PROPERTIES = {"amount": {"type": "NUMBER", "nullable": True}, "path": {"anyOf": [{"$ref": "#/$defs/p"}], "enum": ["1"]}}
SCHEMA = {"properties": PROPERTIES, "required": ["amount"], "$defs": {"p": {"pattern": "a+", "maxLength": 3}}}
TOOLS = [
    {"name": "refund", "input_schema": SCHEMA | {"additionalProperties": False}, "annotations": {"readOnlyHint": True}},
    {"type": "function", "function": {"name": "admin_a", "parameters": SCHEMA}},
    {"functionDeclarations": [{"name": "ls"}]},
    {"toolSpec": {"name": "b", "inputSchema": {"json": {}}}},
    {"type": "mcp", "allowed_tools": {"tool_names": ["c"]}},
]
PIECES = [*"[]{}:,-?!&*|>%@`'\"#\\\n\t \0\x85é", ": ", "\n  ", "<<: ", "---\n", "&a ", "*a", "${", "1e999", '"\\ud800"']
VALUES = [
    *(None, True, False, 0, -1, 2**70, 1.5, float("nan"), float("inf"), "", "*", "[", "\ud800", "\0", "#", "args"),
    *("execute", "stop", "default", "length", "truncated_arguments", "call.paths", "rollout", "shell", "$ref"),
    *([], {}, [[]], [None], {"": {}}, {"a": {"a": 1}}, {"$ref": "#"}, {1: 2}, b"a"),
]
ORDINARY = turn(("refund", {"amount": 60}), ("admin_a", {"amount": 1, "command": "ls"}), "ls", "other")


def paused(gate):
    """The gate, and a snapshot of the present version that holds results, an ask and calls that have not run."""
    rollout = gate.rollout("r", context={"a": 1}, labels={"b": "c"}, tools=TOOLS)
    verdict = rollout.decide(turn(("refund", {"amount": 5}), "ls", "other"))
    verdict.reply({call.id: "[1]" for call in verdict.to_execute})
    rollout.decide(ORDINARY)
    return gate, rollout.snapshot()


SNAPSHOTS = [
    (GATE, json.loads((STORED / "snapshot-v1.json").read_text())),
    paused(GATE),
    paused(callgate.Gate(MAPPINGS[STATEFUL])),
]
POLICY_FIELDS = [*fields_in([MAPPINGS[text] for text in OWN]), ("extends", ["files"]), (1, "a"), (None, "a")]
TOOL_FIELDS = fields_in(TOOLS)
SNAPSHOT_FIELDS = fields_in([snapshot for _, snapshot in SNAPSHOTS])


def exercise(dice, gate, state=None):
    rollout = gate.rollout(state=state)
    for decision in rollout.pending:
        rollout.approve(decision.id)
    if verdict := rollout.verdict:
        # A call that ran before the snapshot is not in `to_execute`, and the reply needs its result too.
        verdict.reply({decision.id: "ok" for decision in verdict.decisions})
    verdict = rollout.decide(ORDINARY)
    verdict.reply({call.id: "ok" for call in verdict.to_execute})
    rollout = moved(gate, rollout)
    for response, _ in dice.sample(MAY_BE_INCOMPLETE, 2):
        verdict = rollout.decide(response)
        assert not verdict.to_execute and not verdict.pending, "a call that may be incomplete could run"


def attempt(dice):
    kind = dice.choice(["file", "mapping", "tools", "snapshot"])
    try:
        if kind == "file":
            (path := Path(SCRATCH.name, "policy.yaml")).write_bytes(
                damage_text(dice, dice.choice(TEXTS), PIECES).encode()
            )
            exercise(dice, callgate.Gate(path))
        elif kind == "mapping":
            exercise(dice, callgate.Gate(damage(dice, MAPPINGS[dice.choice(TEXTS)], POLICY_FIELDS, VALUES)))
        elif kind == "tools":
            exercise(dice, callgate.Gate(GATE.policy.documents, tools=damage(dice, TOOLS, TOOL_FIELDS, VALUES)))
        else:
            gate, snapshot = dice.choice(SNAPSHOTS)
            exercise(dice, gate, damage(dice, snapshot, SNAPSHOT_FIELDS, VALUES))
    except callgate.PolicyError:
        return f"{kind} refused"
    return f"{kind} loaded"


if __name__ == "__main__":
    SCRATCH = tempfile.TemporaryDirectory()
    fuzz(attempt, ("callgate.policy", "callgate.tools", "callgate.rollout.snapshot", "callgate.rollout.version1"))
