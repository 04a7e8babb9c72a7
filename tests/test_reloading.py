"""A gate that follows its policy's files."""

import sys

import pytest

from callgate import Gate, PolicyError
from callgate.policy import load_documents
from callgate.reloading import ReloadingGate, load_whole

REJECT = "rules: [{id: never, action: reject}]"
HALF, REST = "rules:\n- {id: a, tool: a, action: reject}\n", "- {id: b, action: reject}"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has a file open")


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "base.yaml").write_text("rules: []")
    (tmp_path / "policy.yaml").write_text("extends: [base.yaml]")
    return tmp_path / "policy.yaml"


def action(gates):
    return gates.current().decide_call("ls", {}).action


def test_an_edit_to_a_file_that_the_policy_extends_takes_effect(policy):
    lines = []
    gates = ReloadingGate(lambda: Gate(policy), lines.append)
    assert gates.current() is gates.current() and lines == []
    policy.with_name("base.yaml").write_text(REJECT)
    assert action(gates) == "reject" and len(lines) == 1


@pytest.mark.parametrize("text", [None, "", "rules: [{id: a, when: 'nonsense', action: reject}]"])
def test_a_broken_policy_keeps_the_last_good_one_and_says_so_once(policy, text):
    lines = []
    policy.write_text(REJECT)
    gates = ReloadingGate(lambda: Gate(policy), lines.append)
    policy.unlink() if text is None else policy.write_text(text)
    assert [action(gates), action(gates)] == ["reject", "reject"]
    assert len(lines) == 1 and "policy.yaml" in gates.problem and gates.problem in lines[0]
    policy.write_text("rules: []")
    assert action(gates) == "execute" and gates.problem is None


def test_a_link_that_is_pointed_elsewhere_is_a_change(policy):
    link = policy.with_name("link.yaml")
    link.symlink_to(policy)
    gates = ReloadingGate(lambda: Gate(link), print)
    assert action(gates) == "execute"
    policy.with_name("next.yaml").write_text(REJECT)
    link.unlink()
    link.symlink_to(policy.with_name("next.yaml"))
    assert action(gates) == "reject"


def test_a_policy_that_is_broken_from_the_start_raises(policy):
    policy.write_text("[")
    with pytest.raises(PolicyError):
        ReloadingGate(lambda: Gate(policy), print)


def test_a_policy_that_is_finished_while_it_loads_is_read_again(policy):
    policy.write_text(HALF)
    unwritten = [REST]

    def build():
        gate = Gate(policy)
        if unwritten:
            policy.write_text(HALF + unwritten.pop())
        return gate

    assert action(ReloadingGate(build, print)) == "reject"


@linux_only
def test_a_file_that_its_writer_still_has_open_leaves_the_last_good_policy(policy):
    policy.write_text(REJECT)
    gates = ReloadingGate(lambda: Gate(policy), print)
    with policy.open("w") as file:
        print(HALF, file=file, flush=True)
        assert action(gates) == "reject" and "policy.yaml is still being written" in gates.problem
        file.write(REST.replace("reject", "ask"))
    with policy.open():
        assert action(gates) == "ask" and gates.problem is None


@linux_only
def test_the_first_gate_waits_for_the_writer(policy):
    with policy.open("w") as file:
        print(HALF, file=file, flush=True)
        assert action(ReloadingGate(lambda: Gate(policy), lambda _: (file.write(REST), file.close()))) == "reject"


def test_a_writer_that_never_closes_its_file_is_done_after_a_while(policy, monkeypatch):
    monkeypatch.setattr("callgate.reloading._WRITER_SECONDS", 0)
    with policy.open("w") as file:
        print(REJECT, file=file, flush=True)
        assert action(ReloadingGate(lambda: Gate(policy), print)) == "reject"


@linux_only
def test_a_load_for_one_call_waits_for_the_writer(policy):
    loads = []
    with policy.open("w") as file:
        print(HALF, file=file, flush=True)

        def load():
            if len(loads) == 4:
                file.write(REST)
                file.close()
            loads.append(load_documents(policy))
            return loads[-1]

        assert load_whole(load) is loads[-1] and len(loads) > 4
