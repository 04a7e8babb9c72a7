import asyncio
import gc
import multiprocessing
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from callgate import Gate, PolicyError
from tests.turns import actions, moved, outcomes, rule, turn

BUSY = {
    "extends": ["loops", "shell"],
    "tools": {"bash": {"shell": "args.command"}},
    "counters": {"spent": {"tool": "pay", "add": "args.amount"}},
    "rules": [rule("budget", tool="pay", when="rollout.counters.spent + args.amount > context.limit")],
}


@pytest.fixture
def _eager_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def episode(gate, seed):
    """The outcomes of a seeded rollout, a turn at a time."""
    dice = random.Random(seed)
    rollout = gate.rollout(context={"limit": dice.randrange(100)})
    for _ in range(4):
        calls = [("pay", {"amount": dice.randrange(60)}), ("bash", {"command": dice.choice(["ls", "sudo ls"])})]
        verdict = rollout.decide(
            turn(*calls, ("ls", dice.choice(["{}", '{"a'])), finish=dice.choice(["stop", "length"]))
        )
        yield outcomes(verdict)
        verdict.reply({call.id: "ok" for call in verdict.to_execute})


@pytest.mark.usefixtures("_eager_threads")
def test_sixteen_threads_decide_as_one_does():
    alone, shared = Gate(BUSY), Gate(BUSY)
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda seed: list(episode(shared, seed)), range(400)))
    assert together == [list(episode(alone, seed)) for seed in range(400)]


def test_five_thousand_asyncio_rollouts_decide_as_they_do_alone():
    gate = Gate({**BUSY, "extends": "loops"})

    async def interleaved(seed):
        return [await asyncio.sleep(0, one) for one in episode(gate, seed)]

    async def together():
        return await asyncio.gather(*map(interleaved, range(5000)))

    assert asyncio.run(together()) == [list(episode(gate, seed)) for seed in range(5000)]


@pytest.mark.usefixtures("_eager_threads")
def test_threads_that_race_on_one_rollout_cannot_pass_a_limit():
    gate = Gate(BUSY)
    with ThreadPoolExecutor(16) as pool:
        for _ in range(20):
            rollout = gate.rollout(context={"limit": 50})
            decisions = pool.map(rollout.decide_call, ["pay"] * 100, [{"amount": 1, "n": n} for n in range(100)])
            assert [decision.action for decision in decisions].count("execute") == 50


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_makes_ids_of_its_own():
    gate, fork = Gate(), multiprocessing.get_context("fork")
    ids = fork.SimpleQueue()
    child = fork.Process(target=lambda: ids.put(gate.decide_call("ls", {}).id))
    child.start()
    child.join()
    assert ids.get() != gate.decide_call("ls", {}).id


def test_a_pickled_gate_carries_its_files_tools_and_stop_on(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("rules: [{id: closed, tool: rm, action: reject}]")
    pickled = pickle.dumps(Gate(path, tools=[{"name": "rm"}], stop_on={"length"}))
    path.unlink()
    gate = pickle.loads(pickled)
    assert outcomes(gate.decide(turn("rm", "ls"))) == [("reject", "closed"), ("reject", "unknown_tool")]
    assert gate.decide(turn(finish="length")).stopped


def test_a_gate_does_not_change_with_what_it_was_built_from():
    policy = {"vars": {"closed": ["rm"]}, "rules": [rule("closed", when="call.name in vars.closed")]}
    gate = Gate(policy)
    policy["vars"]["closed"].clear()
    assert gate.decide_call("rm", {}).action == "reject"


def test_a_policy_that_keeps_state_needs_a_rollout():
    with pytest.raises(PolicyError, match=r"gate\.rollout\(\)"):
        Gate("loops").decide(turn("ls"))
    with pytest.raises(PolicyError, match=r"gate\.rollout\(\)"):
        Gate("exfiltration").decide_call("ls", {})


def test_a_rollouts_own_tools_and_vars_override_the_gates_and_survive_a_snapshot():
    gate = Gate({"vars": {"limit": 1}, "rules": [rule("big", when="args.n > vars.limit")]}, tools=[{"name": "a"}])
    calls = turn(("a", {"n": 0}), ("b", {"n": 5}))
    rollout = gate.rollout(tools=[{"name": "b"}], vars={"limit": 9})
    assert actions(moved(gate, rollout).decide(calls)) == ["reject", "execute"]
    assert actions(gate.decide(calls)) == ["execute", "reject"]
    rollout.tools = None
    assert actions(rollout.decide(calls)) == ["execute", "reject"]


def test_a_misspelt_var_is_refused():
    with pytest.raises(PolicyError, match="Did you mean `max_repeats`"):
        Gate("loops").rollout(vars={"max_repeat": 1})


def test_a_turns_context_is_laid_over_the_rollouts_for_that_turn_alone():
    rollout = Gate({"rules": [rule("say", message="${context.a}${context.b}")]}).rollout(context={"a": 1, "b": 2})
    assert rollout.decide(turn("ls"), context={"b": 3}).decisions[0].message == "13"
    assert rollout.decide_call("ls", {}).message == "12"


def test_with_nothing_configured_it_prints_nothing_and_imports_no_sdk_or_parser():
    heavy = {"anthropic", "openai", "boto3", "sqlglot", "tree_sitter", "duckdb", "typer"}
    script = f"import callgate, sys; callgate.Gate().decide_call('a', '{{'); sys.exit(len({heavy} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("was_on", [True, False])
def test_loading_leaves_the_garbage_collector_as_it_was(was_on):
    (gc.enable if was_on else gc.disable)()
    try:
        Gate("loops").rollout().decide_call("ls", {})
        with pytest.raises(PolicyError):
            Gate({"rules": [{"id": "a", "when": "(", "action": "reject"}]})
        assert gc.isenabled() is was_on
    finally:
        gc.enable()
