"""Secrets in what the user set up, the labels and the policy, reach no outlet."""

import json

import pytest
import yaml

from callgate import Gate
from callgate.replay import Replay
from callgate.trace.masked_policy import mask_policy
from callgate.trace.secrets import secrets_named
from tests.trace.support import ROOT, logged

KEY = "sk-Zq8vLx2Tn4Wm7Kd9Zq8vLx2T"
LABELS = {"api_key": "hunter2", "url": "postgres://me:hunter2@db", "run": KEY, "badge": "7", "pass": "3", "env": "ci"}


def saved_policy(folder):
    [path] = folder.glob("policies/*.json")
    return json.loads(path.read_text())


def saved_text(tmp_path, text):
    path = tmp_path / "policy.yaml"
    path.write_text(text)
    Gate(path, log=tmp_path / "log").decide_call("bash", {})
    return saved_policy(tmp_path / "log")["files"][str(path)]


def test_labels_are_masked_in_every_outlet(sdk, events, tmp_path):
    records = []
    gate = Gate({"redact": ["badge"], "default": "ask"}, log=tmp_path, sinks=[records.append])
    rollout = gate.rollout(labels=LABELS)
    rollout.approve(rollout.decide_call("bash", {"token": "abc"}).id)

    masked = {"api_key": "[masked]", "url": "postgres://me:[masked]@db", "run": "sk-[masked]", "badge": "[masked]"}
    expected = LABELS | masked
    assert [record["labels"] for record in (*records, *logged(tmp_path), *events)] == [expected] * 6
    for span in sdk.spans:
        assert {name: span.attributes[f"callgate.label.{name}"] for name in LABELS} == expected
    assert [record["masked"] for record in records] == [["args.token", *(f"labels.{name}" for name in masked)]] * 2


def test_labels_are_masked_in_spans_when_there_is_no_log(sdk):
    Gate().rollout(labels=LABELS).decide_call("bash", {})
    assert sdk.spans[0].attributes["callgate.label.api_key"] == "[masked]"


def test_a_masked_label_puts_no_replayed_call_in_doubt(tmp_path):
    rollout = Gate(log=tmp_path).rollout(labels=LABELS)
    for _ in range(2):
        rollout.record(rollout.decide_call("bash", {}).id, "same")
    policy = {"rules": [{"id": "again", "when": "call.repeats > 0", "action": "reject"}]}
    assert [outcome.flipped for outcome in Replay(tmp_path, policy)] == [False, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vars: {api_key: hunter2, limit: 5}", 'vars: {api_key: "[masked]", limit: 5}'),
        ("# Grüße 😀\nvars:\n  pin: 1234 # The door\n", '# Grüße 😀\nvars:\n  pin: "[masked]" # The door\n'),
        ("vars:\n  secret: |\n    a\n    b\n  n: 1\n", 'vars:\n  secret: "[masked]"\n  n: 1\n'),
        ("vars: {db: {passwords: [a, b]}}", 'vars: {db: {passwords: ["[masked]", "[masked]"]}}'),
        ("vars: {a: &a hunter2, token: *a}", 'vars: {a: &a "[masked]", token: *a}'),
        ("vars: {env: [{name: DB_PASS, value: x}]}", 'vars: {env: [{name: DB_PASS, value: "[masked]"}]}'),
        ("redact: [badge]\nvars: {badge: 7}", 'redact: [badge]\nvars: {badge: "[masked]"}'),
        (f"vars: {{known: [{KEY}]}}", 'vars: {known: ["sk-[masked]"]}'),
        (f"rules: []\n# old: {KEY}\n# password: hunter2\n", "rules: []\n# old: sk-[masked]\n# password: [masked]\n"),
    ],
)
def test_the_saved_policy_differs_only_in_its_secrets(tmp_path, text, expected):
    assert saved_text(tmp_path, text) == expected
    assert yaml.safe_load(expected).keys() == yaml.safe_load(text).keys()


def test_a_secret_in_a_rule_is_in_no_saved_file(tmp_path):
    rule = {"id": "wrong", "when": 'args.password != "hunter2"', "action": "reject", "message": f"Use {KEY}."}
    Gate({"rules": [rule], "vars": {"token": "hunter2"}}, log=tmp_path).decide_call("login", {"password": "other"})
    for path in tmp_path.rglob("*.json*"):
        assert "hunter2" not in path.read_text() and KEY not in path.read_text()
    assert yaml.safe_load(saved_policy(tmp_path)["rules"]["wrong"]["text"])["when"] == 'args.password != "[masked]"'


@pytest.mark.parametrize(
    "text", ['{"description": "\\ud83d\\ude00", "vars": {"token": "hunter2"}}', "vars:\n  token: hunter2\n  a: [&x 1]"]
)
def test_json_escapes_and_anchors_let_no_secret_through(tmp_path, text):
    assert "hunter2" not in saved_text(tmp_path, text)


def test_a_tool_or_a_memory_that_is_named_like_a_secret_stays(tmp_path):
    text = """
tools: {get_token: {risk: high}}
remember:
  token: {tool: get_token, value: result.json.token}
vars: {check_password: true, max_tokens: 900}
rules:
  - {id: no_password, when: 'has(args.password) && size(args.password) < 12', action: reject}
"""
    assert saved_text(tmp_path, text) == text


def test_the_packs_are_saved_as_they_are():
    texts = [path.read_text() for path in (ROOT / "policies").glob("*.yaml")]
    assert texts and [mask_policy(text, secrets_named(frozenset())) for text in texts] == texts


def test_a_message_that_quotes_a_secret_var_of_the_policy_is_masked(tmp_path):
    rule = {"id": "wrong", "action": "reject", "message": "Expected ${vars.password}, for ${vars.user}."}
    gate = Gate({"vars": {"password": "hunter2", "user": "deploy"}, "rules": [rule]}, log=tmp_path)
    assert gate.decide_call("login", {}).message == "Expected hunter2, for deploy."
    assert logged(tmp_path)[0]["message"] == "Expected [masked], for deploy."
