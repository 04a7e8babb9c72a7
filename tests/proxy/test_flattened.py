"""An agent that sends its history as text, as smolagents does."""

import json

import openai
import pytest

from tests.formats.wires import Turn
from tests.proxy.harness import until
from tests.proxy.sdks import FUNCTION, Chat
from tests.proxy.turns import AFTER_SUCCESS, MEMORY, NO_RM, ONCE, RETRY, TWICE, calling, rules

OWN = {"id": "own", "when": 'args.command != "ls" && args.command != rollout.memory.last', "action": "reject"}
AWKWARD = ["raise f'{x}: y'", "raise \"'}: \\", "raise Error:\nno", "raise\nError:\nno"]
WRITTEN = 'Action:\n{\n  "arguments": {"command": "rm a"},\n  "name": "bash"\n}'
OFFERED = [{"type": "function", "function": FUNCTION | {"name": name}} for name in ("bash", "final_answer")]


class Flat(Chat):
    """Its tool raises on a command that starts with `raise`, and quotes it."""

    def answer(self, results):
        functions = [call["function"] for call in self.history.pop()["tool_calls"]]
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.loads(function["arguments"])}}
            for (id, name, _, _), function in zip(results, functions, strict=True)
        ]
        for name, arguments in (call["function"].values() for call in calls):
            if name != "bash":
                return self._fail(f"Unknown tool {name}, should be one of: bash.")
            if (command := arguments["command"]).startswith("raise"):
                return self._fail(f"Error executing tool 'bash' with arguments {arguments}: OSError: {command}")
        self.history.append({"role": "assistant", "content": f"{self.text}\nCalling tools:\n{calls}"})
        return self.say("Observation:\n" + "\n".join(text for _, _, text, _ in results))

    def _fail(self, error):
        self.history[-1]["content"] += f"\nError:\n{error}{RETRY}"


@pytest.mark.parametrize(
    ("policy", "commands", "ran"),
    [
        (rules(TWICE), ["a", "b", "c"], ["a", "b"]),
        (rules(TWICE), ["raise", "raise", "c"], ["raise", "raise"]),
        *((rules(TWICE), [command] * 3, [command] * 2) for command in AWKWARD),
        (rules(NO_RM, ONCE), ["a", "rm b", "rm b", "c"], ["a"]),
        (rules(AFTER_SUCCESS), ["raise", "b", "c"], ["raise", "b"]),
    ],
)
@pytest.mark.parametrize("path", ["", "/r/a"])
def test_limits_and_results_span_its_requests(policy, commands, ran, path, provider, start):
    provider.script = [calling(command) for command in commands]
    assert Flat(start(policy).url + path).finish().ran == ran


def test_siblings_with_one_prompt_and_the_same_ids_remember_their_own_results(provider, start):
    url = start(rules(OWN, remember=MEMORY)).url
    siblings = [Flat(url, result=name) for name in "abc"]
    for step in range(3):
        for agent in siblings:
            provider.script = [calling(agent.result if step else "ls")]
            agent.turn()
    assert [agent.ran for agent in siblings] == [["ls", name, name] for name in "abc"]


def test_the_results_of_parallel_calls_are_told_apart_by_their_lines(provider, start):
    provider.script = [calling("ls", "ls"), calling("ok")]
    assert Flat(start(rules(OWN, remember=MEMORY)).url).finish().ran == ["ls", "ls", "ok"]


def test_calls_that_did_not_come_through_the_proxy_need_a_name(provider, start):
    provider.script = [calling("ls")]
    agent = Flat(provider.url)
    agent.turn()
    agent.connect(start(rules(ONCE)).url)
    with pytest.raises(openai.BadRequestError, match="/r/ID"):
        agent.turn()


@pytest.mark.parametrize("said", ["Calling tools:\n[{'id': 1", "Calling tools:\n[1]", "Calling tools:\n" + "[" * 9999])
def test_text_that_only_looks_like_calls_is_text(said, provider, start):
    agent = Chat(start(rules(ONCE)).url)
    agent.history.append({"role": "assistant", "content": said})
    agent.say("Observation:\nok")
    assert agent.finish().text == "Done."


@pytest.mark.parametrize("text", [WRITTEN, f"So {WRITTEN} it is.", WRITTEN.replace("bash", "b\\u0061sh")])
@pytest.mark.parametrize("stop", ["stop", "length", "abort"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_that_smolagents_would_read_from_the_text_is_refused(text, stop, stream, provider, start):
    provider.script = [Turn([], stop, text)]
    (name,) = Chat(start().url, stream, tools=OFFERED).turn()
    assert name.startswith("callgate_refused_")


@pytest.mark.parametrize(("text", "tools"), [(WRITTEN, OFFERED[:1]), ('It is {"name": "Ann"}.', OFFERED)])
def test_other_json_in_a_text_is_no_call(text, tools, provider, start):
    provider.script = [Turn([], "stop", text)]
    assert Chat(start().url, tools=tools).turn() == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_leaves_smolagents_no_call_in_the_text(stream, provider, start):
    provider.script = [calling("rm a", text=WRITTEN)]
    proxy = start(rules(NO_RM | {"action": "stop"}))
    with pytest.raises(openai.APIError, match="stopped this run"):
        Chat(proxy.url, stream, tools=OFFERED).turn()
    assert until(lambda: proxy.settings.tally.stop_reason)
