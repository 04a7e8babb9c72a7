import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import callgate
from tests.hooks.residents import residents, wait_until

POLICY = "rules: [{id: twice, tool: Pay, when: rollout.calls.Pay >= 2, action: reject}]"


def event(tool, args=None, **fields):
    return json.dumps({"session_id": "s", "tool_name": tool, "tool_input": args or {}} | fields)


def line(*options, python=()):
    # Long enough that a busy machine does not look like a process that hangs.
    return [sys.executable, *python, "-m", "callgate", "hook", "--policy", "p.yaml", "--timeout", "120", *options]


def run(stdin, *options, python=(), cwd=None, **env):
    env = os.environ | {name: str(value) for name, value in env.items()}
    return subprocess.run(line(*options, python=python), input=stdin, capture_output=True, text=True, cwd=cwd, env=env)


def hook(tool, args=None, *options, **more):
    done = run(event(tool, args), *options, **more)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] if done.stdout else None


@pytest.fixture(autouse=True)
def policy(write):
    write("p.yaml", POLICY)


def test_calls_that_race_start_one_private_process_and_cannot_pass_a_limit(tmp_path, state):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(hook, ["Pay"] * 6))
    assert (answers.count(None), answers.count("deny")) == (2, 4)
    wait_until(lambda: len(residents(tmp_path)) == 1)
    assert [folder.stat().st_mode & 0o777 for folder in (state, state / "resident")] == [0o700, 0o700]


def test_nothing_slow_is_imported_before_the_hand_over():
    hook("Read")
    done = run(event("Read"), python=["-X", "importtime"])
    names = [entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()]
    ours = set(names[names.index("runpy") + 1 :])
    assert done.returncode == 0
    assert {"callgate.hooks.handover"} <= ours
    assert ours <= {"callgate", "callgate.hooks", "callgate.hooks.handover", "_socket"}


def test_it_answers_as_the_plain_hook_does_and_shares_its_counts(tmp_path):
    def outcome(stdin, *options, **env):
        done = run(stdin, *options, **env)
        return done.returncode, done.stdout, done.stderr

    assert hook("Pay", CALLGATE_HOOK_IDLE=0) is None
    assert not residents(tmp_path)
    assert hook("Pay") is None
    for case in [event("Pay", {"text": "é\ud83d" * 300_000})], ["{"], [event("Read"), "--polcy"]:
        assert outcome(*case) == outcome(*case, CALLGATE_HOOK_IDLE=0) != (0, "", "")


def test_it_notices_a_new_policy_tools_file_and_store(write, state):
    write("p.yaml", "extends: [base.yaml]")
    write("base.yaml", POLICY)
    assert [hook("Pay") for _ in range(3)] == [None, None, "deny"]
    write("base.yaml", POLICY.replace("2", "3"))
    assert [hook("Pay") for _ in range(2)] == [None, "deny"]

    (state / "store.db").unlink()
    assert hook("Pay") is None
    assert (state / "store.db").exists()

    for name, answer in ("Read", None), ("Edit", "deny"):
        write("tools.json", [{"name": name, "input_schema": {"type": "object"}}])
        assert hook("Read", {}, "--tools", "tools.json") == answer

    write("base.yaml", "rulez: []")
    done = run(event("Read"))
    assert (done.returncode, "unknown key `rulez`" in done.stderr) == (2, True)


def test_projects_never_see_each_others_folder_or_environment(write, tmp_path):
    for name in "a", "b":
        write(f"{name}/app/p.yaml", "extends: [coding_agent]")

    def answers(name, **more):
        folder = tmp_path / name
        env = {"cwd": folder / "app", "CLAUDE_PROJECT_DIR": folder / "app", "HOME": folder / "home", **more}
        places = [f"{other}/{place}" for other in "ab" for place in ("app", "tmp", "home/.claude/plans")]
        return [hook("Write", {"file_path": str(tmp_path / place / "x"), "content": ""}, **env) for place in places]

    assert answers("a", TMPDIR=tmp_path / "a/tmp", CALLGATE_LOG="log") == [None] * 3 + ["ask"] * 3
    assert answers("b") == ["ask"] * 3 + [None, "ask", None]
    assert len(residents(tmp_path)) == 1
    (log,) = tmp_path.rglob("*.jsonl")
    assert (log.parent, log.read_text().count("\n")) == (tmp_path / "a/app/log", 6)


def test_a_new_version_takes_over(tmp_path):
    copy = tmp_path / "site" / "callgate"
    shutil.copytree(Path(callgate.__file__).parent, copy)
    assert hook("Read", PYTHONPATH=copy.parent) is None
    (old,) = residents(tmp_path)
    with (copy / "hooks" / "answers.py").open("a") as file:
        file.write("\ndecide = lambda rollout, host, event: host.reject('new')\n")
    assert [hook("Read", PYTHONPATH=copy.parent) for _ in range(2)] == ["deny", "deny"]
    wait_until(lambda: old not in residents(tmp_path))
    assert len(residents(tmp_path)) == 1


def test_it_goes_away_when_idle(tmp_path, state):
    hook("Read", CALLGATE_HOOK_IDLE=0.2)
    wait_until(lambda: not residents(tmp_path))
    assert not list((state / "resident").iterdir())


def test_it_goes_away_when_its_folder_is_deleted(tmp_path, state):
    hook("Read", CALLGATE_HOOK_IDLE=600)
    shutil.rmtree(state / "resident")
    wait_until(lambda: not residents(tmp_path))


def test_after_it_is_killed_another_starts_with_the_counts(tmp_path):
    hook("Pay")
    os.kill(*residents(tmp_path), signal.SIGKILL)
    wait_until(lambda: not residents(tmp_path))
    assert [hook("Pay"), hook("Pay"), len(residents(tmp_path))] == [None, "deny", 1]


def test_while_it_hangs_the_call_is_judged_without_it_and_counted_once(tmp_path):
    hook("Read")
    (hung,) = residents(tmp_path)
    os.kill(hung, signal.SIGSTOP)
    assert hook("Pay", {}, "--timeout", "16") is None
    os.kill(hung, signal.SIGCONT)
    wait_until(lambda: hung not in residents(tmp_path))
    assert [hook("Pay"), hook("Pay")] == [None, "deny"]


@pytest.mark.parametrize("fault", ["kill", "hang"])
def test_a_call_that_it_took_and_never_answered_is_blocked(tmp_path, fault):
    hook("Pay")
    (pid,) = residents(tmp_path)
    os.mkfifo("slow.json")
    command = line("--tools", "slow.json", "--timeout=3" if fault == "hang" else "--timeout=120")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdin.write(event("Pay"))
        process.stdin.close()
        with open("slow.json", "w"):  # This returns once the request is reading the file.
            if fault == "kill":
                os.kill(pid, signal.SIGKILL)
            assert process.wait(60) == 2
            assert re.search("ended before it answered|no decision within 3 ", process.stderr.read())
            wait_until(lambda: pid not in residents(tmp_path))
    assert [hook("Pay"), hook("Pay")] == [None, "deny"]


def test_each_call_uses_the_store_that_its_environment_names(store):
    answers = [hook("Pay", **env) for env in ({"CALLGATE_STORE": store}, {}) * 3]
    assert answers == [None] * 4 + ["deny"] * 2


def test_a_folder_that_others_can_reach_is_not_used(tmp_path, state):
    (state / "resident").mkdir(parents=True)
    (state / "resident").chmod(0o777)
    assert hook("Read") is None
    assert not residents(tmp_path)


def test_a_long_state_folder_serves(tmp_path):
    assert hook("Read", XDG_STATE_HOME=tmp_path / ("long" * 40)) is None
    assert len(residents(tmp_path)) == 1


def test_an_event_that_never_ends_blocks():
    with subprocess.Popen(line("--timeout", "0.1"), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 2
        assert b"no decision within" in process.stderr.read()
