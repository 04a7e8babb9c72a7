"""Fuzzes lost calls and parsed turns. From the project's root: python -m fuzz.markup -runs=100000

No text makes the gate raise, and nothing that is only in the text executes. A call whose markup was cut does not
execute, whatever a parser made of it, and its loss is never silent. `whole_calls` keeps the whole calls
and nothing of a cut one.
"""

import json

from callgate import whole_calls
from callgate.formats.markup import find_attempts
from fuzz.dice import VALUES, damage_text, fuzz
from tests.formats.checks import GATE
from tests.formats.templates import CALLS, TURNS
from tests.formats.wires import FORMATS, Turn

PIECES = [*"<>{}[]()\"'`\\\n|=\0\ud800", "```", "<think>", "</think>", "<tool_call>", "</tool_call>", "[" * 2000]
TEXTS = list(TURNS.values())
OPENINGS = ["", "Let me look.\n", "<think>Hm.</think>\n\n"]
STOPS = ["stop", "length", "tool_calls", "abort", None, {"type": "stop", "matched": "</tool_call>"}, {"type": "length"}]


def damaged(dice):
    return damage_text(dice, dice.choice(OPENINGS) + dice.choice(TEXTS), PIECES)


def cut(dice):
    """Markup that ends inside an argument, the whole calls before it, and what a lenient parser makes of the rest."""
    text, position = dice.choice(TEXTS), dice.randrange(len(CALLS))
    name, args = CALLS[position]
    stump = args["path"][: dice.randrange(len(args["path"]))]
    return dice.choice(OPENINGS) + text.partition(args["path"])[0] + stump, CALLS[:position], (name, {"path": stump})


def executed(verdict):
    """The calls that execute, once the reply to them has been written and encoded."""
    json.dumps(verdict.reply({call.id: "ok" for call in verdict.to_execute}), ensure_ascii=False).encode()
    return [(call.name, call.args) for call in verdict.to_execute]


def arguments(text):
    return [attempt.body for attempt in find_attempts(text) if attempt.closed]


def damaged_response(dice):
    calls = CALLS[: dice.randrange(3)]
    body = Turn(calls, dice.choice(["end", "length"]), damaged(dice)).body(dice.choice(FORMATS))
    assert all(call in calls for call in executed(GATE.decide(body)))


def cut_response(dice):
    text, whole, _ = cut(dice)
    verdict = GATE.decide(Turn(whole, "length", text).body(dice.choice(FORMATS)))
    assert any(call.syntax == "lost" for call in verdict.response.calls), text


def damaged_parsed_turn(dice):
    calls = [
        (name, dice.choice([args, args, dice.choice(VALUES), {"path": dice.choice(VALUES)}]))
        for name, args in dice.sample(CALLS, dice.randrange(3))
    ]
    verdict = GATE.rollout().decide_calls(calls, stop=dice.choice(STOPS), text=(text := damaged(dice)))
    assert arguments(whole_calls(text)) == arguments(text), text
    assert len(executed(verdict)) <= len(calls) <= len(verdict.decisions)


def cut_parsed_turn(dice):
    text, whole, repaired = cut(dice)
    stop, calls = dice.choice(STOPS), whole + dice.choice([[], [repaired]])
    verdict = GATE.rollout().decide_calls(calls, stop=stop, text=text)
    assert all(call in whole for call in executed(verdict)), (text, stop)
    assert stop == "abort" or len(verdict.decisions) > len(whole), (text, stop)
    assert not whole or [one.name for one in find_attempts(whole_calls(text))] == [name for name, _ in whole], text


def attempt(dice):
    check = dice.choice([damaged_response, damaged_parsed_turn] * 3 + [cut_response, cut_parsed_turn])
    check(dice)
    return check.__name__


if __name__ == "__main__":
    fuzz(attempt, "callgate.formats")
