"""A tool may keep its shell between calls, so a `cd` in one call moves the next."""

import json

import pytest

import callgate
from tests.turns import turn

WORKSPACE = {"workspace": "/srv/app"}
POLICY = {"extends": ["shell", "files", "destructive"], "vars": WORKSPACE, "tools": {"bash": {"shell": "args.command"}}}
GATE = callgate.Gate(POLICY)


def last_outcome(rollout, *lines):
    decisions = [rollout.decide_call("bash", {"command": line}) for line in lines]
    return decisions[-1].rule or decisions[-1].action


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["cd ..", "rm -rf other"], "shell_recursive_delete"),
        (["cd .. && ls", "pwd", "rm -rf other"], "shell_recursive_delete"),
        (["pushd ~", "rm -rf other"], "shell_recursive_delete"),
        (['cd "$somewhere"', "rm -rf other"], "shell_recursive_delete"),
        (["cd .git", "rm -rf objects"], "shell_recursive_delete"),
        (["cd /etc", "cat hosts"], "path_outside_workspace"),
        (['cd "$somewhere"', "cat ../other/a"], "path_outside_workspace"),
        (["cd /tmp", "rm -rf ../etc"], "shell_recursive_delete"),
        (["cd ..", "cd /srv/app && git reset --hard", "rm -rf other"], "shell_recursive_delete"),
        (["cd ..", "cd /srv/app && sudo id", "rm -rf other"], "shell_recursive_delete"),
        (["cd ..", "cd /srv/app && rm -rf build"], "execute"),
        (["cd ..", "cd app", "rm -rf build"], "execute"),
        (["cd ..", "exit", "rm -rf build"], "execute"),
        (["cd web", "cd ..", "rm -rf build"], "execute"),
        (["cd web && make"] * 50 + ["rm -rf build"], "execute"),
        (["cd /tmp && ls", "rm -rf build; cat a > b"], "execute"),
        (['cd "$(mktemp -d)"', "rm -rf build"], "execute"),
        (["(cd .. && ls)", "bash -c 'cd ..'", "rm -rf build"], "execute"),
        (["cd .. && sudo id", "rm -rf build"], "execute"),
        (["mkdir -p build && cd build && cmake ..", "cd ..", "cat a; rm -rf build"], "execute"),
        (["mkdir b && cd b && make; cd ..; cat a", "rm -rf build"], "execute"),
        (["cd /tmp && git clone a b && cd b", "cd ..", "cat a"], "execute"),
        ([f"cd p{number} && make && cd .." for number in range(20)] + ["rm -rf build"], "execute"),
        (["cd ../other && make && cd /srv/app", "rm -rf build"], "shell_recursive_delete"),
        (["mkdir b && cd b; cd ..; rm -rf other"], "shell_recursive_delete"),
    ],
)
def test_a_line_is_also_judged_from_where_the_earlier_ones_ended(lines, expected):
    assert last_outcome(GATE.rollout(), *lines) == expected


@pytest.mark.parametrize(("folder", "expected"), [("web", "execute"), ("missing", "shell_recursive_delete")])
def test_a_cd_to_a_missing_folder_is_no_way_back(tmp_path, folder, expected):
    (tmp_path / "web").mkdir()
    rollout = GATE.rollout(vars={"workspace": str(tmp_path)})
    assert last_outcome(rollout, "cd /srv", f"cd {tmp_path}/{folder}", "rm -rf build") == expected


@pytest.mark.parametrize("lines", [["cd /etc"], ["cd .ssh"], ["cd web", "cd -"]])
def test_a_refusal_that_an_earlier_cd_causes_tells_a_way_out_that_works(lines):
    rollout = GATE.rollout()
    last_outcome(rollout, *lines)
    assert "start this one with `cd`" in rollout.decide_call("bash", {"command": "rm -rf build"}).message
    assert last_outcome(rollout, "cd /srv/app && rm -rf build", "rm -rf build") == "execute"


def test_a_cd_moves_the_later_calls_of_its_own_turn():
    verdict = GATE.decide(turn(("bash", {"command": "cd .."}), ("bash", {"command": "rm -rf other"})))
    assert [decision.action for decision in verdict.decisions] == ["execute", "reject"]


def test_the_place_survives_a_snapshot_and_a_store(tmp_path):
    rollout = GATE.rollout()
    last_outcome(rollout, "cd ..")
    resumed = GATE.rollout(state=json.loads(json.dumps(rollout.snapshot())))
    assert last_outcome(resumed, "rm -rf other") == "shell_recursive_delete"

    for line, expected in ("cd ..", "execute"), ("rm -rf other", "shell_recursive_delete"):
        gate = callgate.Gate(POLICY, store=tmp_path / "store.db", name="shell")
        assert last_outcome(gate.rollout("one"), line) == expected


def test_a_new_shell_for_each_call_forgets_the_cd():
    assert last_outcome(GATE.rollout(vars={"fresh_shell": True}), "cd ..", "rm -rf build") == "execute"
    rollout = callgate.Gate("coding_agent").rollout(vars=WORKSPACE)
    assert {rollout.decide_call("exec_command", {"cmd": line}).action for line in ("cd ..", "rm -rf a")} == {"execute"}


def test_a_command_is_listed_once_however_many_starts_it_has():
    one_only = {"id": "one_only", "when": "size(call.commands) != 1", "action": "reject"}
    assert last_outcome(callgate.Gate(POLICY | {"rules": [one_only]}).rollout(), "cd web", "cat a") == "execute"


def test_a_way_back_that_never_ran_leaves_the_shell_where_it_was():
    rollout = GATE.rollout()
    last_outcome(rollout, "cd ..")
    rollout.withdraw(rollout.decide_call("bash", {"command": "cd /srv/app"}).id)
    assert last_outcome(rollout, "rm -rf other") == "shell_recursive_delete"


def test_a_line_that_is_approved_late_moves_the_shell_then():
    rollout = GATE.rollout()
    ask = rollout.decide_call("bash", {"command": "git reset --hard; cd .."})
    assert last_outcome(rollout, "cd /srv/app", "rm -rf build") == "execute"
    rollout.approve(ask.id)
    assert last_outcome(rollout, "rm -rf other") == "shell_recursive_delete"
