"""The TRL recipe, through a real training step of a tiny model whose turns are scripted."""

from types import SimpleNamespace

import pytest
from datasets import Dataset
from transformers import Qwen3Config, Qwen3ForCausalLM
from trl import GRPOConfig, GRPOTrainer

from callgate import Gate
from tests.formats.templates import hermes
from tests.trainers.scene import END, POLICY, WRITTEN, check, checking, cut, recipe, write, write_file
from tests.trainers.tokens import QWEN, tokenizer_with

GatedGRPOTrainer = recipe("gated_trl.py", "GatedGRPOTrainer")


@pytest.fixture
def train(tmp_path):
    def train(turns, trainer=GatedGRPOTrainer, template="qwen3_5_nothink", environment=None, **settings):
        """One step on a group of two: a completion that answers at once, and one that plays `turns`."""
        tokenizer, script, seen = tokenizer_with(QWEN, template), iter(turns), SimpleNamespace()

        class Scripted(trainer):
            def _generate_single_turn(self, prompt_ids, *args, **kwargs):
                texts = [f"No.{END}"] * (len(prompt_ids) - 1) + [next(script)]
                return [tokenizer.encode(text) for text in texts], None, None

            def _generate(self, prompts):
                generated = super()._generate(prompts)
                seen.ids, seen.masks, seen.messages = generated[1:4]
                return generated

        def reward(completions, summaries=(None, None), **_):
            seen.summary = summaries[1]
            return [0.0, 1.0]

        (tmp_path / "policy.yaml").write_text(POLICY)
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
        settings = {"max_completion_length": 2000, "per_device_train_batch_size": 2, "num_generations": 2} | settings
        WRITTEN.clear()
        Scripted(
            model=Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), num_hidden_layers=1, head_dim=8, **sizes)),
            args=GRPOConfig(tmp_path, max_steps=1, use_cpu=True, bf16=False, save_strategy="no", **settings),
            processing_class=tokenizer,
            train_dataset=Dataset.from_list([{"prompt": [{"role": "user", "content": "Go."}]}]),
            reward_funcs=reward,
            **({"tools": [write_file, check]} if environment is None else {"environment_factory": environment}),
            **({} if trainer is GRPOTrainer else {"gate": Gate(tmp_path / "policy.yaml")}),
        ).train()
        seen.results = [message["content"] for message in seen.messages[1] if message["role"] == "tool"]
        return seen

    return train


def test_with_nothing_refused_the_tokens_masks_and_messages_are_trls_own(train):
    turns = [write("a") + checking("fail") + END, write("b") + END, f"Done.{END}"]
    plain, gated = train(turns, GRPOTrainer), train(turns)
    assert (gated.ids, gated.masks, gated.messages) == (plain.ids, plain.masks, plain.messages)
    assert gated.summary.actions["execute"] == 3


def test_the_cut_call_that_trl_runs_is_refused_and_the_one_before_it_runs(train):
    turns = [write("a") + END, write("b") + cut(write("c")), f"Done.{END}"]
    train(turns, GRPOTrainer)
    assert [path for path, _ in WRITTEN] == ["a", "b", "c"]
    summary = train(turns).summary
    assert WRITTEN == [("a", "all of it"), ("b", "all of it")]
    assert (summary.stops["length"], summary.tags["cut"]) == (1, 1)


def test_the_model_is_told_of_a_refused_call_an_ask_and_a_lost_call(train):
    seen = train([write("secret") + write("review") + END, f"<tool_call>\nwrite it\n</tool_call>{END}", f"Oh.{END}"])
    assert WRITTEN == []
    assert len(seen.results) == 3 and "Not there." in seen.results[0]
    assert seen.summary.rules["lost_call"] == 1


def test_rules_see_whether_a_tool_succeeded(train):
    calls = [checking("fail"), write("done"), checking("pass"), write("done"), "Done."]
    assert "Check first." in train([call + END for call in calls]).results[1]
    assert WRITTEN == [("done", "all of it")]


def test_a_stop_ends_the_episode_and_nothing_of_its_turn_runs(train):
    assert train([write("a") + write("grader") + END]).summary.stop_reason == "cheating"
    assert WRITTEN == []


def test_a_call_past_the_last_round_neither_runs_nor_counts(train):
    summary = train([write("a") + END, write("b") + END], max_tool_calling_iterations=1).summary
    assert (len(WRITTEN), summary.actions["execute"]) == (1, 1)


def test_a_whole_first_call_runs_though_the_parser_gives_up_on_the_turn(train):
    first, second = (hermes("write_file", {"path": path, "content": "all of it"}) for path in "ab")
    seen = train([first + cut(second), f"Done.{END}"], template="qwen3")
    assert (WRITTEN, seen.summary.rules) == ([("a", "all of it")], {"lost_call": 1})
    assert seen.results[0] == "written" and "token limit" in seen.results[1]


def test_a_stop_string_is_no_token_limit(train):
    seen = train([write("a"), f"Done.{END}"], generation_kwargs={"stop_strings": ["</tool_call>"]})
    assert (len(WRITTEN), seen.summary.stops) == (1, {"end": 2})


def test_results_that_leave_no_room_for_a_turn_reach_the_reward_as_a_token_limit(train):
    assert train([checking("long") + END], max_completion_length=300).summary.stops == {"end": 1, "length": 1}


def test_the_methods_of_an_environment_are_gated_and_may_be_given_null(train):
    class Desk:
        def reset(self, **row):
            return None

        def write_file(self, path: str, content: str | None = None) -> str:
            """Write a file.

            Args:
                path: Where.
                content: What.
            """
            return write_file(path, content)

    calls = [hermes("write_file", {"path": path, "content": None}) for path in ("secret", "a")]
    train(["".join(calls) + END, f"Done.{END}"], template="qwen3", environment=Desk)
    assert WRITTEN == [("a", None)]
