import pytest

from callgate import Gate

POLICY = {"redact": ["card"], "rules": [{"id": "check", "action": "ask", "message": "Charge ${args.card}?"}]}


@pytest.fixture
def rollout(store):
    return Gate(POLICY, store=store).rollout("ticket-7", labels={"card": "4111", "env": "ci"})


def test_the_list_masks_secrets_says_so_and_keeps_text_from_the_terminal(command, store, rollout):
    ask = rollout.decide_call("pay\x1b[2J", {"card": "4111111111111111", "note": "a" * 500 + "\x9bend"})
    out = command("asks", "--store", store).out
    assert all(part in out for part in (ask.id, "ticket-7", "a" * 500, "not shown  args.card, message"))
    assert not any(part in out for part in ("4111", "\x1b", "\x9b"))
    [listed] = command("asks", "--store", store, "--json").objects
    assert (listed["id"], listed["masked"]) == (ask.id, ["args.card", "message"])
    assert listed["labels"] == {"card": "[masked]", "env": "ci"}


def test_an_ask_is_answered_once(command, store, rollout):
    first, second = (rollout.decide_call("pay", {"card": n}) for n in "ab")
    assert command("asks", "approve", first.id, "--store", store, "--by", "desk").status == 0
    assert command("asks", "deny", second.id, "--store", store, "--reason", "Not today.").status == 0
    assert "may have been answered" in command("asks", "deny", first.id, "--store", store).complaint
    assert (rollout.pending, first.action, first.by, second.action) == ([], "execute", "desk", "reject")
    assert "Not today." in second.message


@pytest.mark.parametrize("words", [["approve"], ["list", "id"], ["aprove", "id"], ["--store", "absent.db"]])
def test_a_bad_command_line_is_refused(command, write, words):
    assert command("asks", *words).complaint
