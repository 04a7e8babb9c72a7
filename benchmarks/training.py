"""What a trainer pays for a turn that it parsed itself."""

import callgate
from benchmarks.timing import heading, race, row
from tests.formats.templates import hermes, qwen

GATE = callgate.Gate()
ARGS = {"path": "src/add.py", "content": "def add(a, b):\n    return a + b\n"}
TURNS = {
    "One call": ("", [("write_file", ARGS)]),
    "One call after 40 KB of reasoning": ("So `a` is next. " * 2500, [("write_file", ARGS)]),
    "One call of 1 MB": ("", [("write_file", ARGS | {"content": ARGS["content"] * 32_000})]),
    "100 calls": ("", [("write_file", ARGS)] * 100),
}


def steps(write, reasoning, calls):
    text = f"<think>{reasoning}</think>{''.join(write(*call) for call in calls)}<|im_end|>"
    assert len(GATE.decide_calls(calls, stop="stop", text=text).to_execute) == len(calls)
    return {
        "without text": lambda: GATE.decide_calls(calls, stop="stop"),
        "with text": lambda: GATE.decide_calls(calls, stop="stop", text=text),
        "whole_calls": lambda: callgate.whole_calls(text),
    }


if __name__ == "__main__":
    heading("Turn, µs", "Template", "`decide_calls`", "With `text`", "`whole_calls`")
    for name, turn in TURNS.items():
        for write in (hermes, qwen):
            row(name, write.__name__.title(), *race(steps(write, *turn), 0.3).values())
