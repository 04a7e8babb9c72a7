from tests.cli.samples import tool

POLICY = """\
rules:
  - {id: big, tool: pay, when: args.amount > 100, action: reject}
tests:
  - {tool: pay, args: {amount: 900}, expect: reject}
"""


def test_passing_tests_exit_with_0(command, write):
    write("t.json", [tool("pay", ["amount"], amount="number")])
    outcome = command("test", write("p.yaml", POLICY), "--tools", "t.json", "--strict")
    assert (outcome.status, outcome.out) == (0, "1 test passed, 0 failed, 0 findings.\n")


def test_a_failure_exits_with_1_and_says_where_and_what(command, write):
    outcome = command("test", write("p.yaml", POLICY + "  - {tool: pay, args: {amount: 5}, expect: ask}"))
    assert outcome.status == 1
    assert "FAILED p.yaml:5: test 2: expected ask, got execute by no rule\n" in outcome.out


def test_findings_fail_only_when_strict(command, write):
    arguments = "test", write("p.yaml", POLICY), "--tools", write("t.json", [tool("pay", amount="number")])
    outcome = command(*arguments)
    assert "p.yaml:2: rule `big`: `args.amount` is optional in `pay`" in outcome.out
    assert (outcome.status, command(*arguments, "--strict").status) == (0, 1)


def test_a_note_is_shown_and_never_fails(command, write):
    outcome = command(
        "test", write("p.yaml", POLICY.replace("args.amount > 100", "rollout.succeeded.sign_in == 0")), "--strict"
    )
    assert (outcome.status, "Note: The policy relies on the success of `sign_in`" in outcome.out) == (0, True)


def test_a_policy_that_does_not_load_is_bad_input(command, write):
    assert "p.yaml:2" in command("test", write("p.yaml", POLICY.replace("args.", "arg."))).complaint


def test_tests_leave_no_trace_in_the_decision_log(command, write, monkeypatch, tmp_path):
    monkeypatch.setenv("CALLGATE_LOG", str(tmp_path / "log"))
    assert command("test", write("p.yaml", POLICY)).status == 0
    assert not (tmp_path / "log").exists()
