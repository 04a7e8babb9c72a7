import json

import pytest

from callgate import Gate
from tests.turns import rule, turn

LOOP = ["execute"] * 3 + ["reject"] * 2
NO_LOOP = ["execute"] * 5
GUARDED = {"extends": "loops", "rules": [rule("never", tool="wipe")]}


def actions(result, call="look", between=None, gate=None):
    """Of five turns with one call, each taken up from a snapshot. `N` in the result is the turn's number."""
    gate, state, seen = gate or Gate("loops"), None, []
    for n in range(1, 6):
        rollout = gate.rollout(state=state)
        verdict = rollout.decide(turn(call))
        seen.append(verdict.decisions[0].action)
        verdict.reply({"c0": json.loads(json.dumps(result).replace("N", str(n)))} if seen[-1] == "execute" else {})
        if between:
            verdict = rollout.decide(turn(between))
            assert verdict.decisions[0].action == "execute"
            verdict.reply({"c0": ""})
        state = json.loads(json.dumps(rollout.snapshot()))
    return seen


@pytest.mark.parametrize(
    "result",
    [
        "1 failed in 0.4Ns",
        "real 0mN.204s",
        "Done in N2 ms",
        "[2030-01-31T09:00:0N.5Z] no such file",
        "Thu Jan 31 09:0N:00 UTC 2030: refused",
        "Error 500, request req_011CRxYz8aN77",
        "no match (trace 3f2a9cN1-0b1d-4c6e-8a7f-5d4e3c2b1a09)",
        "<Thing object at 0x7f3a2bN0>",
        "crashed, see a3f9cN2e",
        "killed pid 412N",
        {"ok": False, "duration_ms": "N", "requestId": "rN", "created_at": "189608040N"},
        "Error: the server is not running",
        "running 3 tests: 1 failed",
        "running 3 tests\nok. 3 passed; finished in 0.0Ns",
        "no file /tmp/pytest-of-me/pytest-N/a or /tmp/tmpab_cdefN",
        "assert {'status': 'running'} == {}",
        "def submit(job):\n" * 20 + 'job.status = "pending"',
    ],
)
def test_a_result_that_differs_only_in_a_duration_a_time_or_an_id_is_the_same(result):
    assert actions(result) == LOOP


@pytest.mark.parametrize(
    "result",
    [
        "N failed in 0.40s",
        "N0% at 09:00:00",
        "a.py:1N:20: undefined name",
        "copied 160000000N bytes",
        "loss 0.4N",
        "wrote part_0000N.csv",
        {"last_id": "N", "rows": 100},
        {"items": [{"id": "N"}], "has_more": True},
        {"items": [], "next_cursor": "a3f9cN2e"},
        {"blockNumber": "0x121eacN"},
        {"timezone": "UTC", "datetime": "2030-01-31T09:00:0N"},
        "Thu Jan 31 09:0N:00 UTC 2030\n",
        "HEAD is now at a3f9cN2 wip",
        "Copying, N0 seconds remaining",
        "Too many requests. Retry in N0s",
        "2030-01-31T09:00:0NZ",
        "3f2a9cN1-0b1d-4c6e-8a7f-5d4e3c2b1a09",
        [{"type": "text", "text": "screen"}, {"type": "image", "mimeType": "image/png", "data": "AAAN"}],
    ],
)
def test_progress_is_no_loop(result):
    assert actions(result) == NO_LOOP


@pytest.mark.parametrize(
    "result",
    [
        "running",
        "Job 7 is in progress.",
        "Задача 7: running. " + "Подождите ещё немного. " * 9,
        {"state": "QUEUED", "error": None},
        {"done": False},
        {"status": "validating"},
        {"StackStatus": "CREATE_IN_PROGRESS"},
        "web-1   0/1   ContainerCreating   0   Ns",
        "build\tpending\tNs\nlint\tfail\t2s",
    ],
)
def test_waiting_for_a_job_is_no_loop(result):
    assert actions(result, "get_deploy") == NO_LOOP


@pytest.mark.parametrize(
    "pause",
    [
        ("sleep", {"seconds": 5}),
        ("pause", {}),
        ("computer", {"action": "wait"}),
        ("python", {"code": "time.sleep(5)"}),
        *(("bash", {"command": line}) for line in ("sleep 30", "sleep .5", "sleep $DELAY", "Start-Sleep -Seconds 5")),
    ],
)
def test_looking_again_after_a_sleep_is_no_loop(pause):
    assert actions("connection refused", "deploy_logs", between=pause) == NO_LOOP


def test_doing_a_thing_again_is_no_way_to_wait():
    assert actions({"status": "queued", "id": "N"}, "send_mail") == LOOP
    assert actions("sent", "sendMail", between="sleep")[-1] == "reject"


def test_copies_in_one_turn_count_unless_a_new_call_comes_between():
    assert [one.action for one in Gate("loops").rollout().decide(turn(*["send"] * 5)).decisions] == LOOP
    calls = [call for n in range(5) for call in (("edit", {"n": n}), "test")]
    assert {one.action for one in Gate("loops").rollout().decide(turn(*calls)).decisions} == {"execute"}


def test_calls_whose_results_never_come_are_no_copies():
    rollout = Gate("loops").rollout()
    assert [rollout.decide(turn("look")).decisions[0].action for _ in range(5)] == NO_LOOP
    assert [rollout.decide_call("look", {}).action for _ in range(5)] == NO_LOOP


@pytest.mark.parametrize("lone", [False, True])
@pytest.mark.parametrize(("last", "outcome"), [("wipe", ("stop", "stuck")), ("look", ("execute", None))])
def test_after_many_refusals_one_more_is_stuck_and_a_good_call_still_runs(lone, last, outcome):
    rollout = Gate(GUARDED).rollout()
    calls = [*(("wipe", {"n": n}) for n in range(10)), (last, {})]
    decisions = [rollout.decide_call(*call) if lone else rollout.decide(turn(call)).decisions[0] for call in calls]
    assert [(one.action, one.rule) for one in decisions] == [("reject", "never")] * 10 + [outcome]


def test_one_turn_of_many_refusals_is_not_stuck():
    assert {one.action for one in Gate(GUARDED).rollout().decide(turn(*["wipe"] * 40)).decisions} == {"reject"}


@pytest.mark.parametrize(
    "policy",
    [
        {"rules": [rule("r", when="!call.refused")]},
        {"default": "reject", "rules": [rule("r", "execute", when="call.refused")]},
    ],
)
def test_reading_that_a_call_is_refused_cannot_lift_the_refusal(policy):
    assert Gate(policy).rollout().decide_call("wipe", {}).action == "reject"
