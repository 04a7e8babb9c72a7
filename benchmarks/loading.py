"""Loading 1,000 rules from a YAML file, and the first decision, which compiles the rules of its tool."""

import random
import tempfile
import time
from pathlib import Path

import yaml

import callgate
from benchmarks.timing import heading, row

NAMES = ["amount", "path", "command", "user_id", "order", "query", "url", "target_region", "count", "branch_name"]
TESTS = [
    *("args.{name} > {number}", "args.{name}.contains({text})", "!args.{name}.endsWith({text})"),
    *("args.{name} in [{text}, 'a', 'b']", "context.{name} != {text}", "args.{name}.matches('^a[0-9]+{number}$')"),
    *("has(args.{name})", "size(args.{name}) > {number}", "args.?{name}.orValue(false)"),
    "args.rows.exists(row, row.{name} == {text})",
]
dice = random.Random(7)


def filled(form):
    text = "".join(dice.choices("abcdefgh/-", k=dice.randint(3, 14)))
    return form.format(name=dice.choice(NAMES), number=dice.randrange(10_000), text=repr(text))


def alike():
    return filled(TESTS[1])


def varied():
    return dice.choice([" && ", " || "]).join(map(filled, dice.choices(TESTS, k=dice.choice([1, 2, 2, 3]))))


def measure(path, condition, tools):
    """The ms to load, and then to decide. Each run has new text, so no cache holds it."""
    rules = [{"id": f"r{n}", "tool": f"t{n % tools}", "when": condition(), "action": "reject"} for n in range(1000)]
    path.write_text(yaml.dump({"rules": rules}, Dumper=yaml.CSafeDumper))
    started = time.process_time()
    gate = callgate.Gate(path)
    loaded = time.process_time()
    gate.decide_call("t0", {})
    return (loaded - started) * 1000, (time.process_time() - loaded) * 1000


if __name__ == "__main__":
    heading("1,000 rules", "Load, ms", "First decision, ms")
    with tempfile.TemporaryDirectory() as folder:
        for condition in alike, varied:
            for tools, spread in (1, "on one tool"), (100, "over 100 tools"):
                runs = [measure(Path(folder, "policy.yaml"), condition, tools) for _ in range(4)]
                row(f"{condition.__name__.title()}, {spread}", *map(min, zip(*runs, strict=True)))
