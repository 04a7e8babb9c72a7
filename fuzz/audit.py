"""Fuzzes the transcript readers. From the project's root: python -m fuzz.audit -runs=100000

No transcript makes an audit raise. Its totals agree with its findings, no call of a failed response would execute, and
a file from which nothing was read is either counted or named as left out. Each line falls to one process's share.
"""

import gzip
import io
import json
import tempfile
from pathlib import Path

import callgate
from callgate.audit import Settings, audit_files
from callgate.audit.shares import Share
from fuzz.dice import damage, damage_bytes, fields_in, fuzz
from fuzz.seeds import FRAGMENTS, TURNS
from tests.audit.samples import USER, sample
from tests.formats.checks import GATE
from tests.formats.wires import FORMATS

STATEFUL = callgate.Gate(
    {
        "extends": ["loops"],
        "counters": {"recent": {"window": "1h"}},
        "remember": {"last": {}},
        "rules": [{"id": "many", "when": "rollout.counters.recent > 1", "action": "ask"}],
    }
)


def history(format):
    verdict = GATE.decide(TURNS[1].body(format))
    return [USER, *verdict.reply({call.id: "ok" for call in verdict.to_execute})]


TRANSCRIPTS = [
    *map(sample, ["claude-code.jsonl", "codex.jsonl", "hud.jsonl", "pairs.jsonl", "with-subagent.jsonl"] * 3),
    *map(history, FORMATS),
    *([{"id": format, "messages": history(format), "timestamp": 1, "context": {}}] for format in FORMATS),
    *([{"request": {"messages": [USER]}, "response": TURNS[1].events(format)}] for format in FORMATS),
    sample("inspect.json"),
]
FIELDS = list(map(fields_in, TRANSCRIPTS))


def written(dice):
    """A file with some lines of a transcript, of which one or two are damaged."""
    number = dice.randrange(len(TRANSCRIPTS))
    transcript = TRANSCRIPTS[number]
    start = dice.randrange(len(transcript))
    documents = transcript[: min(start, 1)] + transcript[start : start + 6]
    at = dice.randrange(len(documents))
    documents[at : at + 2] = damage(dice, documents[at : at + 2], FIELDS[number])
    data = "".join(json.dumps(document) + "\n" for document in documents).encode()
    name = "a.json" if transcript is TRANSCRIPTS[-1] else dice.choice(["a.jsonl"] * 9 + ["a.jsonl.gz"])
    if name.endswith(".gz"):
        data = gzip.compress(data, 1, mtime=0)
    (path := Path(SCRATCH.name, name)).write_bytes(data if dice.randrange(8) else damage_bytes(dice, data, FRAGMENTS))
    return path


def attempt(dice):
    output, gate = io.BytesIO(), dice.choice([GATE, STATEFUL])
    paths = [written(dice)]
    shares = Share(0, 2), Share(1, 2)
    for number, line in enumerate(paths[0].read_bytes().splitlines()):
        assert sum(share.has(number, line) for share in shares) == 1
    if not dice.randrange(8):
        # A session and one that goes on from it are relatives.
        paths.append(paths[0].with_name(f"copy-{paths[0].name}"))
        paths[1].write_bytes(paths[0].read_bytes() + dice.choice([b"", b"\n", b"\n"]))
    settings = Settings(gate, max_tokens=dice.choice([None, 64]), show=3)
    tally = audit_files(map(str, paths), settings, cores=1, output=output)
    findings = list(map(json.loads, output.getvalue().splitlines()))
    executed = [finding for finding in findings if finding["action"] == "execute"]
    assert tally.calls == len(findings) == len(executed) + tally.groups.total()
    assert all(finding["stop"] in (None, "end", "length", "unknown") for finding in executed)
    assert tally.files or tally.left_out(), "a file was passed over in silence"
    return "calls" if findings else "left out" if tally.left_out() else "no calls"


if __name__ == "__main__":
    SCRATCH = tempfile.TemporaryDirectory()
    fuzz(attempt, "callgate.audit")
