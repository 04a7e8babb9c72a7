import gc
import gzip
import io
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import callgate
from callgate.audit import Settings, audit_files
from tests.audit.samples import SAMPLES, answer, call, conversation, fields

RECORD = conversation(call("a", args={"to": "\x1b[2J", "password": "hunter2x"}, finish_reason="length"), answer("a"))
LINE = json.dumps(RECORD) + "\n"


def test_the_summary_puts_what_ran_first_and_shows_no_secret(command, write):
    path = write("runs.jsonl", json.dumps(conversation(call("a", args="{"))) + "\n" + LINE)
    outcome = command("audit", path, "--show", 1, "--fail-if-ran")
    assert outcome.status == 1
    assert "2 calls would have been refused, and 1 of those ran." in outcome.out
    assert "Ran, reject by trailing_call: refund" in outcome.out and "... and 1 more" in outcome.out
    assert "\x1b" not in outcome.out and "hunter2x" not in outcome.out + command("audit", path, "--json").out


def test_torn_and_foreign_lines_are_counted_and_skipped(command, write):
    others = [LINE[40:], '{"other": 1}\n', "[1]\n", '{"messages": [1]}\n', "[" * 5000 + "\n", "\n"]
    outcome = command("audit", write("runs.jsonl", "".join(others) + LINE + LINE[:40]), "--json")
    assert fields(outcome, "line") == [(7,)]
    assert "Left out 6 lines of runs.jsonl" in outcome.err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\ufeff" + (LINE * 2).replace("\n", "\r\n")),
        ("a.jsonl", ("\ufeff" + LINE) * 2),
        ("a.jsonl", (LINE * 2).replace("\n", "\r")),
        ("a.json", json.dumps([RECORD] * 2, indent=2).replace("\n", "\r")),
        ("a.jsonl", (LINE * 2).encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(LINE.encode() * 2)),
        ("a.jsonl.gz", gzip.compress(LINE.encode() * 2)[:-8]),
        ("a.json", json.dumps([RECORD] * 2)),
        ("a.json", json.dumps([RECORD] * 2, indent=2)),
    ],
    ids=[
        "windows",
        "joined",
        "returns",
        "indented with returns",
        "utf-16",
        "packed",
        "still being packed",
        "array",
        "indented",
    ],
)
def test_a_file_is_read_however_it_was_saved(command, write, name, content):
    write(f"logs/week/{name}", content)
    assert fields(command("audit", "logs", "--json"), "rule", "ran") == [("trailing_call", True)] * 2


def test_input_with_no_transcript_is_an_error(command, write):
    assert "missing: No such file" in command("audit", "missing").complaint
    assert "notes.json: it holds no transcript" in command("audit", write("notes.json", {"a": 1})).complaint


def test_several_processes_give_what_one_gives(command, write):
    long = json.dumps(conversation(call("a", finish_reason="length"), answer("a", "x" * 100_000))) + "\n"
    paths = write("runs.jsonl", long * 50), SAMPLES / "codex.jsonl"
    alone, together = (command("audit", *paths, "--json", "--jobs", jobs) for jobs in (1, 2))
    assert alone == together
    assert fields(alone, "line")[:50] == [(line,) for line in range(1, 51)]


def test_the_log_has_the_transcripts_time_and_replays_without_a_flip(command):
    command("audit", SAMPLES / "claude-code.jsonl", "--log", "log", "--policy", "loops")
    first = json.loads(next(Path("log").glob("*.jsonl")).read_text().splitlines()[0])
    assert int(first["time"]) == 1799079212
    assert "9 decisions in 1 rollout: 0 flipped" in command("replay", "log", "--policy", "loops").out


def logged():
    records = [json.loads(line) for path in Path("log").glob("*.jsonl") for line in path.read_text().splitlines()]
    return Counter(record.get("labels", {}).get("transcript", record["kind"]) for record in records)


def test_a_second_audit_replaces_its_own_files_records_and_no_others(command, write):
    ran = json.dumps(conversation(call("a"), answer("a"))) + "\n"
    write("a.jsonl", ran * 2), write("b.jsonl", ran)
    command("audit", "a.jsonl", "b.jsonl", "--log", "log")
    assert logged() == {"a.jsonl": 2, "b.jsonl": 1, "result": 3}
    callgate.Gate(log="log").rollout(labels={"transcript": "a.jsonl"}).decide_call("live", {})

    write("a.jsonl", ran * 3)
    assert "Replaced 4 records" in command("audit", "./a.jsonl", "--log", "log").out
    assert logged() == {"./a.jsonl": 3, "b.jsonl": 1, "result": 4, "a.jsonl": 1}


@pytest.mark.parametrize("content", ["gone", json.dumps([RECORD], indent=2)[:-9], '{"messages": [1]}'])
def test_a_transcript_that_can_no_longer_be_read_keeps_its_records(command, write, content):
    command("audit", write("a.jsonl", LINE), "--log", "log")
    command("audit", write("a.jsonl", content), "--log", "log")
    assert logged() == {"a.jsonl": 1}


def test_an_interrupted_audit_loses_no_record_and_the_next_leaves_one_of_each(command, write):
    def interrupt(done, size):
        raise KeyboardInterrupt

    command("audit", write("a.jsonl", LINE), write("b/a.jsonl", LINE), "--log", "log")
    with pytest.raises(KeyboardInterrupt):
        audit_files(["a.jsonl", "b"], Settings(callgate.Gate(log="log"), log=Path("log")), progress=interrupt)
    assert logged() == {"a.jsonl": 2, "b/a.jsonl": 1}
    command("audit", "a.jsonl", "--log", "log")
    assert logged() == {"a.jsonl": 1, "b/a.jsonl": 1}


def test_a_gates_result_that_was_joined_to_an_audits_file_stays(command, write):
    command("audit", write("a.jsonl", LINE), "--log", "log")
    with next(Path("log").glob("*.jsonl")).open("a") as joined:
        joined.write(json.dumps({"kind": "result", "rollout": "live"}) + "\n")
    command("audit", "a.jsonl", "--log", "log")
    assert logged() == {"a.jsonl": 1, "result": 1}


def test_no_worker_outlives_a_command_that_is_killed(write):
    path = write("runs.jsonl", LINE * 5000)
    arguments = [sys.executable, "-m", "callgate", "audit", path, "--json", "--jobs", "2"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        # The pipe stays open for as long as any worker lives.
        process.communicate(timeout=60)
    assert process.returncode != 0


def test_a_log_that_cannot_be_written_is_an_error(command, write):
    outcome = command("audit", write("runs.jsonl", LINE), "--log", write("taken", ""))
    assert outcome.status == 2 and "taken" in outcome.err


@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex.jsonl", "hud.jsonl", "pairs.jsonl"])
def test_a_rollout_that_has_ended_does_not_wait_for_the_garbage_collector(name):
    """The collector counts objects, however large they are, so memory would grow with the file."""
    settings = Settings(callgate.Gate("loops"))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        audit_files([str(SAMPLES / name)], settings, output=io.BytesIO())
        gc.collect()
        assert not any(isinstance(one, callgate.Rollout | callgate.Response) for one in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
