import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import callgate
from callgate.dashboard.approvals import Approvals
from callgate.store import open_store
from tests import needs


@pytest.fixture
def waiting(tmp_path, store, site):
    """A rollout with an ask that waits, a client, and the form that approves it."""
    rollout = callgate.Gate({"default": "ask"}, store=store).rollout("r")
    ask = rollout.decide_call("pay", {"amount": 5})
    client = site(tmp_path / "log")
    key = re.search(r'name="key" value="([^"]+)', client.get("/approvals").text)[1]
    return rollout, client, {"key": key, "ask": ask.id, "by": "on-call", "answer": "approve"}


@pytest.mark.parametrize(
    ("changes", "headers", "status"),
    [
        ({"key": ""}, {}, 403),
        ({"key": "é"}, {}, 403),
        ({}, {"Origin": "http://localhost:9000"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Authorization": ""}, 403),
        ({"answer": "maybe"}, {}, 400),
        ({"by": " "}, {}, 400),
        ({"ask": "unknown"}, {}, 409),
    ],
)
def test_an_answer_that_is_foreign_or_incomplete_changes_nothing(waiting, changes, headers, status):
    rollout, client, form = waiting
    assert client.post("/approvals", data=form | changes, headers=headers).status_code == status
    assert rollout.decision(form["ask"]).action == "ask"


def test_the_page_masks_the_labels_of_an_ask(tmp_path, store, site):
    callgate.Gate({"default": "ask"}, store=store).rollout(labels={"api_key": "hunter2"}).decide_call("pay", {})
    page = site(tmp_path / "log").get("/approvals").text
    assert "api_key [masked]" in page and "hunter2" not in page


def test_of_two_answers_at_once_one_stands_and_the_other_is_told(waiting):
    rollout, client, form = waiting
    forms = [form, form | {"answer": "deny", "by": "day-shift"}]
    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(lambda one: client.post("/approvals", data=one).status_code, forms))
    assert sorted(statuses) == [200, 409]
    decision = rollout.claim(form["ask"], "pay", {"amount": 5})
    assert (decision.action, decision.by) == [("execute", "on-call"), ("reject", "day-shift")][statuses.index(200)]


def test_a_long_command_is_shown_to_its_end_and_as_text(tmp_path, store, site):
    command = "echo <b>" + "x " * 5000 + "\u202e; the end"
    callgate.Gate({"default": "ask"}, store=store).rollout("r").decide_call("bash", {"command": command})
    page = site(tmp_path / "log").get("/approvals").text
    assert "echo &lt;b&gt;x" in page
    assert "\\u202e; the end" in page


def test_a_missing_store_is_not_made_and_a_damaged_one_is_named(tmp_path, store, site):
    client = site(tmp_path / "log")
    assert "No ask is waiting" in client.get("/approvals").text
    assert not Path(store).exists()
    Path(store).write_text("not a database, but long enough to have a header" * 10)
    assert "The store cannot be read" in client.get("/approvals").text
    assert client.get("/").status_code == 200


def test_a_stores_password_is_not_shown():
    needs.module("psycopg")
    assert Approvals(open_store("postgresql://ops:hunter2@db/gates?password=hunter2")).name == "postgresql://db/gates"


def test_an_approval_that_a_new_policy_overrules_is_no_denial(tmp_path, store, site, report):
    def rollout(policy):
        return callgate.Gate(policy, store=store, name="agent", log=tmp_path / "log").rollout("r")

    ask = rollout({"default": "ask"}).decide_call("pay", {})
    rollout({"rules": [{"id": "never", "action": "reject"}]}).approve(ask.id, by="on-call")
    shown = report(tmp_path / "log")
    assert [shown[name] for name in ("approved", "denied", "rejected")] == [1, 0, 1]
    assert "the policy had changed since the ask" in site(tmp_path / "log").get(f"/decisions/{ask.id}").text


def test_the_approvers_name_is_kept_for_the_next_ask(waiting):
    rollout, client, form = waiting
    rollout.decide_call("pay", {"amount": 6})
    assert 'value="on-call"' in client.post("/approvals", data=form).text


def limited(action):
    return {"rules": [{"id": "large", "tool": "pay", "when": "args.amount > 100", "action": action}]}


def test_an_approvals_reason_is_logged_masked_and_shown(tmp_path, store, site):
    rollout = callgate.Gate(limited("ask"), log=tmp_path / "log", store=store).rollout("r")
    ask = rollout.decide_call("pay", {"amount": 500, "pin": "918273"})
    Approvals(open_store(store)).record(ask.id, True, "on-call", "Read 918273 back by phone")
    assert rollout.decision(ask.id).action == "execute"
    client = site(tmp_path / "log")
    assert "Their reason: Read [masked] back by phone" in client.get(f"/decisions/{ask.id}").text
    assert ask.id in client.get("/decisions?q=phone").text


@pytest.mark.parametrize(("action", "outcome"), [("reject", "rejected"), ("stop", "stopped")])
@pytest.mark.parametrize("changes_first", [True, False])
def test_an_overruled_approval_is_still_an_approval(tmp_path, site, report, action, outcome, changes_first):
    rollout = callgate.Gate(limited("ask"), log=tmp_path).rollout("r")
    ask = rollout.decide_call("pay", {"amount": 500})
    if not changes_first:
        rollout.approve(ask.id, by="on-call")
    resumed = callgate.Gate(limited(action), log=tmp_path).rollout(state=rollout.snapshot())
    if changes_first:
        resumed.approve(ask.id, by="on-call")
    assert resumed.claim(ask.id, "pay", {"amount": 500}).action == action

    figures = report(tmp_path, "--where", "approver=on-call")
    assert (figures["approved"], figures["denied"], figures[outcome]) == (1, 0, 1)
    page = site(tmp_path).get(f"/decisions/{ask.id}").text
    assert "the policy had changed" in page and f"action: {action}" in page


def test_an_approver_is_warned_of_a_mask_that_may_hide_a_command(tmp_path, store, site):
    callgate.Gate({"default": "ask"}, store=store).rollout("r").decide_call("bash", {"command": "TOKEN=a;reboot"})
    page = site(tmp_path / "log").get("/approvals").text
    assert "<mark>[masked: may hide a command]</mark>" in page and "so it may hide a command" in page
