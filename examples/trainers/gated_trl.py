"""TRL's GRPO trainer with a gate before its tools, for text models. It overrides private methods of TRL 1.21."""

from contextlib import contextmanager
from functools import cache
from inspect import iscoroutinefunction

from accelerate.utils import gather_object
from transformers.utils import get_json_schema
from trl import GRPOTrainer
from trl.chat_template_utils import parse_response

import callgate

# Reading a docstring is slow, and TRL uses the same tools and environments for every batch.
schema_of = cache(get_json_schema)


@contextmanager
def guarded(rollout, decision):
    """Raises for a refused call, since TRL shows the model an exception's text, and records a tool's failure."""
    if decision.action != "execute":
        raise PermissionError(decision.message)
    try:
        yield
    except Exception as error:
        rollout.record(decision.id, error)
        raise


class GatedGRPOTrainer(GRPOTrainer):
    """Takes `gate` beside TRL's own arguments. Reward functions get `summaries`, one for each completion."""

    def __init__(self, *args, gate, **kwargs):
        super().__init__(*args, **kwargs)
        self.gate = gate
        # TRL's loop is run for one round of calls at a time, so that each turn is decided before the next.
        self.max_rounds, self.max_tool_calling_iterations = self.max_tool_calling_iterations, 1
        self.rollouts = []
        settings = self.args.generation_kwargs or {}
        stop_strings = settings.get("stop") or settings.get("stop_strings") or []
        self.stop_strings = [stop_strings] if isinstance(stop_strings, str) else stop_strings

    def _tool_call_loop(self, prompts, prompt_ids, completion_ids, completions, logprobs, sampling_mask, images):
        tools = [plain | awaited for plain, awaited in zip(self._sync_tool_dicts, self._async_tool_dicts, strict=True)]
        schemas = [list(map(schema_of, own.values())) for own in tools]
        self.rollouts = [self.gate.rollout(tools=own, labels={"step": self.state.global_step}) for own in schemas]
        masks = [[1] * len(ids) for ids in completion_ids]
        turns = dict(enumerate(completion_ids))
        rounds = call_count = failure_count = 0

        # Generation can span processes, so all of them stay in the loop until none has a turn left.
        while any(gather_object([bool(turns)])):
            # TRL reads the calls to run from a completion's first message, and the turn from its last.
            batch = [[{}, messages[-1]] for messages in completions]
            for index, ids in turns.items():
                message, prefix = completions[index][-1], prompt_ids[index] + completion_ids[index][: -len(ids)]
                verdict = self._decide(self.rollouts[index], message, ids, prefix, schemas[index])
                decisions = self._to_answer(self.rollouts[index], verdict, rounds < self.max_rounds)
                batch[index][0] = {"tool_calls": self._prepare(index, decisions, tools[index])}
            outcome = super()._tool_call_loop(
                prompts, prompt_ids, completion_ids, batch, logprobs, sampling_mask, images
            )
            round_masks, batch, completion_ids, logprobs, sampling_mask, calls, failures, tool_images = outcome
            if any(tool_images):
                raise NotImplementedError("This recipe does not carry a tool's images from one turn to the next.")
            rounds, call_count, failure_count = rounds + 1, call_count + calls, failure_count + failures

            turns = {}
            for index, (given, _, *new_messages) in enumerate(batch):
                added = round_masks[index][len(masks[index]) :]
                masks[index] += added
                completions[index] += new_messages
                if generated := sum(added):
                    turns[index] = completion_ids[index][-generated:]
                elif given.get("tool_calls"):
                    # The results left no room for another turn, so the token limit has ended the episode.
                    self.rollouts[index].decide_calls([], stop="length")
        return masks, completions, completion_ids, logprobs, sampling_mask, call_count, failure_count, tool_images

    def _decide(self, rollout, message, ids, prefix, schemas):
        text = self._tokenizer.decode(ids)
        if (whole := callgate.whole_calls(text)) != text:
            whole_ids = self._tokenizer.encode(whole, add_special_tokens=False)
            parsed = parse_response(self._tokenizer, whole_ids, prefix=prefix, tools=schemas)
            if len(parsed.get("tool_calls") or []) > len(message.get("tool_calls") or []):
                message.update(parsed)
        return rollout.decide_calls(message.get("tool_calls"), stop=self._finish_reason(ids, text), text=text)

    def _finish_reason(self, ids, text):
        """TRL does not keep it. The token that completes a stop string may hold a little more."""
        if ids[-1] in self.eos_token_ids:
            return "stop"
        last_token = self._tokenizer.decode(ids[-1:])
        for stop_string in self.stop_strings:
            if stop_string in text[-len(stop_string) - len(last_token) :]:
                return {"type": "stop", "matched": stop_string}
        return "length"

    def _to_answer(self, rollout, verdict, may_go_on):
        """The decisions that the model must be told of. There are none if the episode ends here."""
        for ask in verdict.pending:
            rollout.deny(ask.id)
        if may_go_on and not verdict.stopped:
            return verdict.decisions
        for decision in verdict.decisions:
            if decision.action == "execute":
                rollout.withdraw(decision.id, reason="The episode had no turns left.")
        return []

    def _prepare(self, index, decisions, tools):
        """Give TRL calls whose one argument is their decision, and tools that obey it."""
        rollout = self.rollouts[index]

        def obey(decision):
            with guarded(rollout, decision):
                result = tools[decision.call.name](**decision.call.args)
            rollout.record(decision.id, result)
            return result

        async def obey_and_await(decision):
            with guarded(rollout, decision):
                result = await tools[decision.call.name](**decision.call.args)
            rollout.record(decision.id, result)
            return result

        names = [decision.call.name for decision in decisions]
        self._sync_tool_dicts[index] = {name: obey for name in names if not iscoroutinefunction(tools.get(name))}
        self._async_tool_dicts[index] = dict.fromkeys(names, obey_and_await)
        return [
            {"type": "function", "function": {"name": decision.call.name, "arguments": {"decision": decision}}}
            for decision in decisions
        ]

    def _calculate_rewards(self, inputs, *args):
        rows = [row | {"summaries": rollout.summary()} for row, rollout in zip(inputs, self.rollouts, strict=True)]
        return super()._calculate_rewards(rows, *args)
