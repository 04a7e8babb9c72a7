"""The verl recipe, made from its configuration as verl's worker makes it, before a server whose turns are scripted."""

import asyncio
from pathlib import Path

import pytest
import verl
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import DictConfigWrap, ToolListWrap
from verl.tools.function_tool import FUNCTION_TOOL_REGISTRY, function_tool
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.replica import TokenOutput

from tests.formats.templates import hermes, invoke, qwen
from tests.trainers.scene import END, POLICY, RECIPES, WRITTEN, check, checking, cut, write, write_file
from tests.trainers.tokens import QWEN, tokenizer_with

function_tool(write_file)
function_tool(check)
UNGATED = {"_target_": "verl.experimental.agent_loop.tool_agent_loop.ToolAgentLoop"}


class Server:
    def __init__(self, tokenizer, turns, stop):
        self.outputs = iter(
            TokenOutput(token_ids=tokenizer.encode(turn), stop_reason="completed" if turn.endswith(END) else stop)
            for turn in turns
        )

    async def generate(self, **request):
        return next(self.outputs)


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RECIPES)
    (tmp_path / "policy.yaml").write_text(POLICY)
    [gated] = OmegaConf.load(RECIPES / "verl_agent_loops.yaml")
    gated.policy = str(tmp_path / "policy.yaml")

    async def play(turns, loop=gated, stop="length", format="qwen3_coder", parallel=4, length=4000, template=None):
        tokenizer = tokenizer_with(QWEN, template or ("qwen3" if format == "hermes" else "qwen3_5_nothink"))
        with initialize_config_dir(str(Path(verl.__file__).parent / "trainer" / "config"), version_base=None):
            config = compose("ppo_trainer")
        rollout = config.actor_rollout_ref.rollout
        rollout.prompt_length, rollout.response_length = 4000, length
        rollout.multi_turn.format, rollout.multi_turn.max_parallel_calls = format, parallel
        WRITTEN.clear()
        output = await instantiate(
            loop,
            trainer_config=DictConfigWrap(config),
            server_manager=Server(tokenizer, turns, stop),
            tokenizer=tokenizer,
            processor=None,
            hf_model_type="qwen3",
            dataset_cls=RLHFDataset,
            data_config=DictConfigWrap(config.data),
            tools=ToolListWrap(list(FUNCTION_TOOL_REGISTRY.values())),
        ).run({}, raw_prompt=[{"role": "user", "content": "Go."}])
        return tokenizer.decode(output.response_ids), output.response_mask, output.extra_fields.get("callgate")

    return lambda *args, **kwargs: asyncio.run(play(*args, **kwargs))


def test_with_nothing_refused_the_tokens_and_masks_are_verls_own(play):
    turns = [write("a") + checking("fail") + END, checking("long") + END, f"Done.{END}"]
    *gated, summary = play(turns)
    assert (*gated, None) == play(turns, UNGATED)
    assert summary["actions"] == {"execute": 3}


def test_the_cut_call_that_verl_runs_is_refused_and_the_one_before_it_runs(play):
    turns = [write("a") + cut(write("b")), f"Done.{END}"]
    play(turns, UNGATED)
    assert WRITTEN == [("a", "all of it"), ("b", "all")]
    text, _, summary = play(turns)
    assert WRITTEN == [("a", "all of it")]
    assert "did not run" in text and summary["tags"]["cut"] == 1


def test_a_call_that_the_parser_dropped_is_no_final_answer(play):
    text, _, summary = play([hermes("write_file", {"path": "a"})[:-16], f"Oh.{END}"], format="hermes")
    assert text.endswith(f"Oh.{END}") and summary["rules"] == {"lost_call": 1}


def test_a_cut_at_the_end_of_the_budget_reaches_the_reward(play):
    _, _, summary = play([cut(write("a"))], length=20)
    assert (summary["stops"], summary["tags"]["cut"]) == ({"length": 1}, 1)


def test_a_draft_does_not_run_when_the_prompt_opened_the_reasoning_and_the_limit_ended_it(play):
    turns = [f"Maybe\n{write('a')}\nBut wait", f"Hm.</think>{write('b')}{END}", f"Hm.</think>Done.{END}"]
    play(turns, UNGATED, template="qwen3_5_think")
    assert [path for path, _ in WRITTEN] == ["a", "b"]
    play(turns, template="qwen3_5_think")
    assert [path for path, _ in WRITTEN] == ["b"]


def test_an_abort_reaches_the_reward(play):
    assert play(["Let me"], stop="aborted")[2]["stops"] == {"error": 1}


def test_rules_see_whether_a_tool_succeeded(play):
    calls = [checking("fail"), write("done"), checking("pass"), write("done"), write("review"), "Done."]
    assert "Check first." in play([call + END for call in calls])[0]
    assert WRITTEN == [("done", "all of it")]


def test_a_stop_ends_the_episode_and_nothing_of_its_turn_runs(play):
    assert play([write("a") + write("grader") + END])[2]["stop_reason"] == "cheating"
    assert WRITTEN == []


def test_a_call_past_verls_limit_neither_runs_nor_counts(play):
    _, _, summary = play([write("a") + write("b") + END, f"Done.{END}"], parallel=1)
    assert (len(WRITTEN), summary["actions"]["execute"]) == (1, 1)


def test_a_whole_first_call_runs_though_the_parser_gives_up_on_the_turn(play):
    turn = f"<minimax:tool_call>\n{invoke('')}"
    text, _, summary = play([turn[: turn.index("src")], f"Done.{END}"], format="minimax")
    assert ([path for path, _ in WRITTEN], summary["rules"]) == (["a.md"], {"lost_call": 1})
    assert "token limit" in text


def test_rules_see_a_result_before_verl_shortens_it(play):
    assert "(truncated)" in play([checking("long") + END, write("report") + END, f"Done.{END}"])[0]
    assert WRITTEN == [("report", "all of it")]


def test_results_that_leave_no_room_for_a_turn_reach_the_reward_as_a_token_limit(play):
    assert play([checking("long") + END], length=200)[2]["stops"] == {"end": 1, "length": 1}


@pytest.mark.parametrize(
    "turn",
    [
        f"<think>{write('a')}</think>I had better not.",
        qwen("write_file", {"path": "a", "content": "<parameter>x</parameter> and more"}),
    ],
)
def test_a_draft_or_a_shortened_value_that_verl_runs_is_refused(play, turn):
    play([turn + END, f"Done.{END}"], UNGATED)
    assert len(WRITTEN) == 1
    play([turn + END, f"Done.{END}"])
    assert WRITTEN == []
