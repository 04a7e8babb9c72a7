"""How fast `callgate audit` reads each kind of JSON Lines, and in how much memory.

python -m benchmarks.audit [MEGABYTES]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import heading, row

SAMPLES = Path(__file__).parents[1] / "examples" / "transcripts"


def conversation(chance, result_bytes):
    """Six calls, each with its result and then a few words with the user."""
    messages = [{"role": "user", "content": "Please look into my order. " * 4}]
    for number in range(6):
        arguments = json.dumps({"order": f"W{chance.randrange(10**7)}", "fields": ["status", "items"]})
        call = {"id": f"call_{number}", "type": "function", "function": {"name": "get_order", "arguments": arguments}}
        result = json.dumps([{"item": chance.randrange(10**9), "state": "shipped"}] * (result_bytes // 45))
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            {"role": "assistant", "content": "Your order is on its way. " * 12},
            {"role": "user", "content": "And the other one? " * 5},
        ]
    return json.dumps({"messages": messages}) + "\n"


def conversations(result_bytes):
    chance = random.Random(0)
    return "".join(conversation(chance, result_bytes) for _ in range(50))


def session():
    """The sample session, with results as long as a coding agent's. `#` stands for the number of the copy."""
    text = (SAMPLES / "claude-code.jsonl").read_text().replace("(Bash completed with no output)", "x = 1\\n" * 600)
    return text.replace('"uuid":"', '"uuid":"#').replace('"id":"msg_', '"id":"msg_#')


def codex_session():
    """The sample session's calls, with output of a few lines."""
    return (SAMPLES / "codex.jsonl").read_text().replace("Output:\\n", "Output:\\n" + "x = 1\\n" * 100)


def pairs():
    """Each turn of some conversations as its provider saw it, with a dozen tools. `#` stands as in `session`."""
    schema = {"type": "object", "properties": {"order": {"type": "string", "description": "The order's number."}}}
    names = ["get_order", *(f"tool_{number}" for number in range(11))]
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in names]
    lines = []
    for number, line in enumerate(conversations(700).splitlines()):
        messages = json.loads(line)["messages"]
        messages[0]["content"] += f"I am customer #-{number}."
        for index in range(1, len(messages), 2):
            word = "tool_calls" if "tool_calls" in messages[index] else "stop"
            response = {"choices": [{"message": messages[index], "finish_reason": word}]}
            lines.append(json.dumps({"request": {"messages": messages[:index], "tools": tools}, "response": response}))
    return "\n".join(lines) + "\n"


def audit(path, *options):
    """The command's seconds from start to end, its CPU seconds, and the peak MB of its largest process."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "callgate", "audit", path, *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def main(megabytes=200):
    megabytes, short = int(megabytes), conversations(700)
    cases = [
        ("Messages, short results", short, megabytes // 4, []),
        ("Messages, short results", short, megabytes, []),
        ("The same, with --json", short, megabytes, ["--json"]),
        ("The same, under the loops pack", short, megabytes, ["--policy", "loops"]),
        ("Messages, 4 KB results", conversations(4000), megabytes, []),
        ("One Claude Code session", session(), megabytes, []),
        ("One Codex session", codex_session(), megabytes, []),
        ("Pairs, 7 KB each", pairs(), megabytes, []),
        ("Pairs, 2 KB each, half refused", (SAMPLES / "pairs.jsonl").read_text(), megabytes // 4, []),
    ]
    heading("Audit", "MB", "MB a second", "MB a CPU second", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transcripts.jsonl")
        for name, text, size, options in cases:
            with path.open("w") as file:
                file.writelines(text.replace("#", str(copy)) for copy in range(size * 10**6 // len(text)))
            seconds, cpu, peak = audit(path, *options)
            row(name, size, size / seconds, size / cpu, peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
