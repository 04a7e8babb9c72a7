import multiprocessing
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from callgate import Gate, PolicyError, StoreError
from callgate.rollout import asks
from tests.turns import actions, outcome, rule, turn

POLICY = {
    "counters": {"sent": {"tool": "mail"}, "paid": {"tool": "buy", "by": "context.user", "shared": True}},
    "rules": [
        rule("ten", tool="mail", when="rollout.calls.mail >= 10"),
        rule("budget", tool="buy", when="rollout.counters.paid >= 10"),
        rule("check", "ask", tool="pay"),
        rule("halt", "stop", tool="escape"),
        rule("probe", tool="probe", message="${rollout.calls.mail} ${rollout.counters.sent} ${rollout.executed}"),
    ],
}
pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def race(work):
    """What eight processes return, which all start `work` at once."""
    fork = multiprocessing.get_context("fork")
    barrier, results = fork.Barrier(8), fork.SimpleQueue()

    def run(n):
        barrier.wait()
        try:
            results.put(work(n))
        except Exception as error:
            results.put(error)

    processes = [fork.Process(target=run, args=[n]) for n in range(8)]
    for process in processes:
        process.start()
    found = [results.get() for _ in processes]
    for process in processes:
        process.join()
    return found


def test_eight_processes_pass_a_limit_of_ten_exactly_ten_times(store):
    gate = Gate(POLICY, store=store)
    found = race(lambda _: [gate.rollout("run").decide_call("mail", {}).action for _ in range(5)])
    assert [action for some in found for action in some].count("execute") == 10


def test_eight_processes_win_one_ask_once(store):
    gate = Gate(POLICY, store=store)
    ask = gate.rollout("run").decide(turn("pay")).pending[0]
    found = race(lambda _: gate.rollout("run").approve(ask.id).action)
    assert sorted(type(one).__name__ for one in found) == ["ValueError"] * 7 + ["str"]
    assert sorted(race(lambda _: gate.rollout("run").claim(ask.id, "pay", {}).action)) == ["ask"] * 7 + ["execute"]


def test_a_shared_budget_holds_across_rollouts_and_processes(store):
    gate = Gate(POLICY, store=store)

    def buy(n):
        return [gate.rollout(str(n), context={"user": n % 2}).decide_call("buy", {}).action for _ in range(5)]

    assert [action for some in race(buy) for action in some].count("execute") == 20


def test_threads_of_many_gates_cannot_pass_a_limit(store):
    gates = [Gate(POLICY, store=store) for _ in range(2)]
    with ThreadPoolExecutor(12) as pool:
        found = pool.map(lambda n: gates[n % 2].rollout("run").decide_call("mail", {}).action, range(60))
    assert list(found).count("execute") == 10


def test_two_processes_that_restore_one_snapshot_approve_its_ask_once(store):
    (before := Gate(POLICY).rollout()).decide(turn("pay"))
    state = before.snapshot()
    found = race(lambda _: Gate(POLICY, store=store).rollout(state=state).approve("c0").action)
    assert found.count("execute") == 1


@pytest.mark.parametrize("statements", range(4))
def test_a_process_killed_in_mid_step_leaves_the_state_whole(store, statements):
    gate = Gate(POLICY, store=store)
    gate.rollout("run").decide_call("mail", {})

    def die_while_writing():
        with gate.store.connection() as connection:
            kind, written = type(connection), []
        write_many, write = kind.run_many, kind.run

        def counted(original):
            def run(self, statement, values=()):
                if not statement.startswith("SELECT"):
                    written.append(statement)
                    if len(written) > statements:
                        os.kill(os.getpid(), signal.SIGKILL)
                return original(self, statement, values)

            return run

        kind.run_many, kind.run = counted(write_many), counted(write)
        gate.rollout("run").decide(turn("mail", "mail", "pay"))

    (process := multiprocessing.get_context("fork").Process(target=die_while_writing)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert (gate.rollout("run").decide_call("probe", {}).message, gate.pending()) == ("1 1 1", [])


def test_with_the_database_stopped_nothing_executes_and_the_error_says_why(postgres):
    rollout = Gate(POLICY, store=postgres.new_database()).rollout("run")
    verdict = rollout.decide(turn("pay"))
    postgres.stop()
    try:
        for step in lambda: rollout.approve("c0"), lambda: rollout.decide_call("mail", {}):
            with pytest.raises(StoreError, match=r"cannot be used: connection.*failed") as error:
                step()
            assert "hunter2" not in str(error.value)
        assert verdict.to_execute == []
    finally:
        postgres.start()
    assert rollout.approve("c0").action == "execute"


def test_an_answer_from_outside_is_taken_in_by_the_owner(store):
    gate = Gate(POLICY, store=store)
    rollout = gate.rollout("run", labels={"team": "a"})
    verdict = rollout.decide(turn(("pay", {"n": 1}), ("pay", {"n": 2})))
    first, second = sorted(gate.pending(), key=lambda ask: ask.call.args["n"])
    assert (first.rollout_id, first.labels, first.rule) == ("run", {"team": "a"}, "check")

    asks.answer(gate.store, first.id, approve=True, by="desk")
    asks.answer(gate.store, second.id, approve=False, reason="Too much.")
    for late in lambda: asks.answer(gate.store, first.id, approve=False), lambda: rollout.deny(first.id):
        with pytest.raises(ValueError, match="waiting"):
            late()
    assert (gate.pending(), actions(verdict)) == ([], ["ask", "ask"])
    assert (rollout.pending, actions(verdict)) == ([], ["execute", "reject"])
    assert (verdict.decisions[0].by, "Too much." in verdict.decisions[1].message) == ("desk", True)


def test_an_answer_from_outside_is_judged_by_the_owners_new_policy(store):
    Gate(POLICY, store=store).rollout("run").decide(turn("pay"), context={"role": "guest"})
    gate = Gate({"rules": [rule("guests", when='context.role == "guest"')]}, store=store)
    asks.answer(gate.store, gate.pending()[0].id, approve=True)
    assert outcome(gate.rollout("run", context={"role": "manager"}).claim("c0", "pay", {})) == ("reject", "guests")


def test_an_approval_that_the_agent_has_not_seen_lapses_with_its_turn(store):
    gate = Gate(POLICY, store=store)
    verdict = gate.rollout("run").decide(turn("pay"))
    asks.answer(gate.store, gate.pending()[0].id, approve=True)
    assert "nobody approved" in verdict.reply()[1]["content"]
    assert gate.rollout("run").summary().actions == {"reject": 1}


def test_another_process_finds_the_turn_and_replies(store):
    verdict = Gate(POLICY, store=store).rollout("run").decide(turn("ls", ("pay", {"n": 1})))
    later = pickle.loads(pickle.dumps(Gate(POLICY, store=store))).rollout("run")
    later.approve("c1")
    assert later.verdict.to_execute == [decision.call for decision in verdict.decisions]
    assert [message["content"] for message in later.verdict.reply({"c0": "a", "c1": "b"})] == [None, "a", "b"]


def test_rollouts_are_scoped_by_the_gates_name_and_found_by_their_id(store, tmp_path):
    (tmp_path / "policy.yaml").write_text("default: ask")
    rollout = Gate(POLICY, store=store).rollout()
    rollout.decide_call("escape", {})
    assert Gate({"rules": []}, store=store).rollout(rollout.id).stop_reason == "halt"
    for other in Gate(POLICY, store=store, name="other"), Gate(tmp_path / "policy.yaml", store=store):
        assert not other.rollout(rollout.id).stopped
        other.rollout(rollout.id).decide_call("pay", {})
        assert len(other.pending()) == 1


@pytest.mark.parametrize("missed", [1, 15, 40])
def test_a_process_that_is_behind_sees_what_a_new_one_does(store, missed):
    behind, ahead = (Gate(POLICY, store=store).rollout("run") for _ in range(2))
    behind.decide(turn("pay", "ls"))
    for n in range(missed):
        ahead.record(ahead.decide_call(["ls", "pay", "mail"][n % 3], {"n": n}, id=str(n % 4)).id, "ok")
    assert behind.snapshot() == ahead.snapshot() == Gate(POLICY, store=store).rollout("run").snapshot()


def test_a_gate_with_no_store_cannot_list_asks():
    with pytest.raises(PolicyError, match="store="):
        Gate(POLICY).pending()


def test_tools_that_one_process_sets_hold_in_every_other(store):
    rollout = Gate(store=store).rollout("run")
    rollout.decide_call("read", {})
    rollout.tools = [{"name": "read"}]
    other = Gate(store=store).rollout("run")
    assert (list(other.tools), other.decide_call("wipe", {}).rule) == (["read"], "unknown_tool")
    other.tools = [{"name": "list"}]
    assert rollout.decide_call("read", {}).rule == "unknown_tool"


def test_a_call_that_another_process_has_claimed_is_not_offered_again(store):
    first, second, third = (Gate(POLICY, store=store).rollout("run") for _ in range(3))
    first.decide(turn("pay", "ls"))
    second.approve("c0")
    assert second.verdict.to_execute[0].id == second.claim("c0", "pay", {}).call.id
    assert [[call.id for call in one.verdict.to_execute] for one in (first, third, second)] == [
        ["c1"],
        ["c1"],
        ["c0", "c1"],
    ]


def test_a_process_whose_policy_lacks_a_var_leaves_it_for_the_others(store):
    gate = Gate({"vars": {"locked": False}, "rules": [rule("locked", when="vars.locked")]}, store=store)
    gate.rollout("run", vars={"locked": True}).decide_call("write", {})
    Gate({"rules": []}, store=store).rollout("run").decide_call("read", {})
    assert gate.rollout("run").decide_call("write", {}).rule == "locked"


def test_an_empty_id_is_refused(tmp_path):
    with pytest.raises(PolicyError, match="empty id"):
        Gate(store=tmp_path / "store").rollout("")


def test_a_snapshot_of_another_rollout_is_not_dropped_in_silence(store):
    (other := Gate(POLICY).rollout("run")).decide_call("escape", {})
    gate = Gate(POLICY, store=store)
    gate.rollout("run").decide_call("ls", {})
    with pytest.raises(PolicyError, match="another rollout"):
        gate.rollout(state=other.snapshot()).decide_call("ls", {})


def test_an_approval_its_claim_and_a_stop_are_on_disk_before_they_are_seen(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.path.basename(file.name)))
    rollout = Gate(POLICY, store=tmp_path / "store.db").rollout("r")

    def syncs(step):
        synced.clear()
        step()
        return synced == ["store.db-wal"]

    assert not syncs(lambda: rollout.decide_call("mail", {}))
    ask = rollout.decide_call("pay", {})
    assert syncs(lambda: rollout.approve(ask.id))
    assert syncs(lambda: rollout.claim(ask.id, "pay", {}))
    assert syncs(lambda: rollout.decide_call("escape", {}))
