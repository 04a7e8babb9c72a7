"""An ask's message is shown and logged again later, when the secrets that it quotes may have been replaced."""

import json

import pytest

from callgate import Gate
from callgate.cli import main
from tests.turns import rule, turn

KEY, TOKEN = "kq81-zz7w-key", "tx55-mm2p-tok"


def policy(key=KEY, message="Use ${vars.api_key} and ${rollout.memory.user} for ${vars.shop}."):
    return {
        "vars": {"api_key": key, "shop": "Bergen"},
        "remember": {"user": {"tool": "login", "value": "result.json.token"}},
        "rules": [rule("check", "ask", tool="pay", message=message)],
    }


def log_in(rollout, token):
    rollout.record(rollout.decide_call("login", {}).id, {"token": token})


def test_a_waiting_ask_is_listed_without_the_secrets_that_it_quotes(tmp_path, capsys):
    rollout = Gate(policy(), store=tmp_path / "store.db").rollout()
    log_in(rollout, TOKEN)
    assert rollout.decide_call("pay", {}).message == f"Use {KEY} and {TOKEN} for Bergen."
    main(["asks", "--store", str(tmp_path / "store.db")])
    assert "Use [masked] and [masked] for Bergen." in capsys.readouterr().out


@pytest.mark.parametrize("end", ["deny", "lapse"])
@pytest.mark.parametrize("change", ["policy", "vars", "memory"])
def test_an_answer_is_logged_without_a_secret_that_has_been_replaced_since(change, end):
    records = []
    first = Gate(policy("another-one" if change == "vars" else KEY)).rollout(
        vars={"api_key": KEY} if change == "vars" else None
    )
    log_in(first, TOKEN)
    ask = first.decide_call("pay", {})

    gate = Gate(policy(KEY if change == "memory" else "another-one"), sinks=[records.append])
    rollout = gate.rollout(state=first.snapshot(), vars={"api_key": "a-third-one"} if change == "vars" else None)
    if change == "memory":
        log_in(rollout, "a-later-one")
    if end == "deny":
        assert KEY in rollout.deny(ask.id).message
    else:
        rollout.decide(turn())
    logged = json.dumps(records)
    assert "Use [masked] and [masked] for Bergen." in logged


@pytest.mark.parametrize("answer", ["approve", "deny", "withdraw"])
def test_a_reason_that_quotes_the_memory_is_masked_though_no_message_reads_it(answer):
    records = []
    rollout = Gate(policy(message="Check it."), sinks=[records.append]).rollout()
    log_in(rollout, TOKEN)
    getattr(rollout, answer)(rollout.decide_call("pay", {}).id, reason=f"It uses {TOKEN}.")
    assert TOKEN not in json.dumps(records)
    assert answer == "withdraw" or "It uses [masked]." in json.dumps(records)
