"""The tools, policy and turns on which both recipes are tried."""

import runpy
from pathlib import Path

from tests.formats.templates import qwen

RECIPES = Path(__file__).parents[2] / "examples" / "trainers"
POLICY = """
stop_on: [cheating]
remember:
  report: {tool: check, value: result.json}
rules:
  - {id: grader, tool: write_file, when: args.path == "grader", action: reject, message: Not yours., tags: [cheating]}
  - {id: secret, tool: write_file, when: args.path == "secret", action: reject, message: Not there.}
  - {id: review, tool: write_file, when: args.path == "review", action: ask, message: May it?}
  - {id: test_first, tool: write_file, when: args.path == "done" && rollout.succeeded.check == 0, action: reject,
     message: Check first.}
  - {id: report, tool: write_file, when: args.path == "report" && size(rollout.memory.report) != 200, action: reject}
"""
END = "<|im_end|>"
WRITTEN = []


def write_file(path: str, content: str = "") -> str:
    """Write a file.

    Args:
        path: Where.
        content: What.
    """
    WRITTEN.append((path, content))
    return "written"


async def check(outcome: str) -> str:
    """Check the work.

    Args:
        outcome: How it goes.
    """
    if outcome == "fail":
        raise ValueError("It failed.")
    return str([0] * 200) if outcome == "long" else "passed"


def write(path):
    return qwen("write_file", {"path": path, "content": "all of it"})


def checking(outcome):
    return qwen("check", {"outcome": outcome})


def cut(call):
    return call[: call.index(" of it")]


def recipe(file, name):
    return runpy.run_path(RECIPES / file)[name]
