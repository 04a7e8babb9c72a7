"""Where a lasting shell may be, when lines are asked about, run out of order or go to different shells."""

import pytest

from callgate import Gate
from tests.turns import moved, rule, turn

VARS = {"workspace": "/srv/app"}
TOOLS = {"bash": {"shell": "args.command"}, "terminal": {"shell": "args.command"}}
GATE = Gate({"extends": ["shell", "files", "destructive"], "vars": VARS, "tools": TOOLS})
ASKED = "git reset --hard"


def run(rollout, line, tool="bash", **options):
    return rollout.decide_call(tool, {"command": line}, **options)


def may_delete(rollout, **options):
    return run(rollout, "rm -rf other", **options).action == "execute"


def test_an_approval_does_not_undo_a_later_move_of_its_turn():
    rollout = GATE.rollout()
    verdict = rollout.decide(turn(("bash", {"command": f"{ASKED}; cd /srv/app/web"}), ("bash", {"command": "cd /srv"})))
    assert rollout.approve(verdict.pending[0].id).action == "execute"
    assert not may_delete(rollout)


def test_a_denied_move_leaves_the_shell_where_it_started():
    rollout = GATE.rollout()
    rollout.deny(run(rollout, f"{ASKED}; cd web/src").id)
    run(rollout, "cd ..")
    assert not may_delete(rollout)


def test_a_withdrawn_move_leaves_the_shell_where_it_started():
    rollout = GATE.rollout()
    rollout.withdraw(run(rollout, "cd web/src").id)
    run(rollout, "cd ..")
    assert not may_delete(rollout)


@pytest.mark.parametrize(("answer", "expected"), [("deny", True), ("approve", False)])
def test_a_move_out_that_is_asked_about_counts_only_if_it_is_approved(answer, expected):
    rollout = GATE.rollout()
    ask = run(rollout, f"{ASKED}; cd ..")
    getattr(rollout := moved(GATE, rollout), answer)(ask.id)
    assert may_delete(rollout) == expected


def test_an_approved_way_back_brings_the_shell_back():
    rollout = GATE.rollout()
    run(rollout, "cd ..")
    rollout.approve(run(rollout, f"cd /srv/app && {ASKED}").id)
    assert may_delete(rollout)


def test_an_ask_is_judged_again_if_the_shell_has_moved_while_it_waited():
    rollout = GATE.rollout()
    ask = run(rollout, f"{ASKED}; rm -rf other")
    run(rollout, "cd ..")
    assert rollout.approve(ask.id).rule == "shell_recursive_delete"


def test_a_late_approval_moves_the_shell_from_where_it_is_by_then():
    rollout = GATE.rollout()
    run(rollout, "cd web")
    ask = run(rollout, f"{ASKED}; cd ..")
    run(rollout, "cd /srv/app")
    assert rollout.approve(ask.id).action == "execute"
    assert not may_delete(rollout)


@pytest.mark.parametrize(("lines", "expected"), [(["cd /srv/app", "cd .."], False), (["cd ..", "cd /srv/app"], True)])
def test_a_line_that_ran_in_another_copy_does_not_move_the_shell_again(lines, expected):
    rollout = GATE.rollout()
    run(rollout, "cd web")
    for decision in [run(rollout, line) for line in lines][::-1]:
        rollout.spend(decision.id)
    assert may_delete(rollout) == expected


@pytest.mark.parametrize("other", [{"tool": "terminal"}, {"conversation": "research"}])
def test_another_tool_or_conversation_may_have_the_same_shell_or_its_own(other, tmp_path):
    rollout = Gate(GATE.policy.documents, store=tmp_path / "store.db").rollout()
    run(rollout, "cd ..")
    assert not may_delete(rollout, **other)
    run(rollout, "cd /srv/app", **other)
    assert may_delete(rollout, **other)
    assert not may_delete(rollout)
    run(rollout, "cd /srv/app")
    assert may_delete(rollout)


def test_a_move_counts_though_no_rule_read_its_line():
    outside = rule("outside", when='args.command.contains("rm") && call.commands.exists(c, c.removes_outside)')
    rollout = Gate({"vars": VARS, "tools": TOOLS, "rules": [outside]}).rollout()
    assert may_delete(rollout)
    run(rollout, "cd ..")
    assert not may_delete(rollout)


def test_many_unanswered_moves_keep_the_state_small():
    rollout = GATE.rollout()
    for number in range(30):
        run(rollout, f"{ASKED}; cd part{number}")
    assert max(map(len, rollout.snapshot()["shells"].values())) < 100


@pytest.mark.parametrize(
    "lines",
    [
        [("", "cd web"), ("helper", "cd api"), ("helper", "cd .."), ("", "cd ..")],
        [("", "cd web && make"), ("helper", "cd api && make")] * 30,
    ],
)
def test_moves_that_stay_inside_with_one_shell_and_with_two_refuse_nothing(lines):
    rollout = GATE.rollout()
    for conversation, line in lines:
        run(rollout, line, conversation=conversation)
    assert may_delete(rollout)
