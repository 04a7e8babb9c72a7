"""`callgate check`: decide recorded responses, and show each decision."""

import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from typing import Annotated, Any

import typer

from callgate.cli.options import LogFolder, ToolsFile, read_context, read_tools, shown
from callgate.cli.output import WIDEST_COLUMN, counted, safe, say, table
from callgate.formats import read_turns
from callgate.gate import Gate
from callgate.model import Decision, Response, ResponseError
from callgate.rollout import Rollout, Verdict

Row = dict[str, Any]
"""A decision as `--json` prints it."""

_MAX_TABLE_BYTES = 32 * 2**20
"""A table is laid out in memory, so the JSON of its rows has a limit."""


def check(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Responses as JSON, SSE or JSON Lines; - is standard input.")
    ],
    policy: Annotated[str | None, typer.Option(metavar="FILE", help="A policy file, or the name of a pack.")] = None,
    tools: ToolsFile = None,
    stop_on: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also stop on these stop values, rules or tags. Repeat it, or use commas."),
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", min=1, help="The request's output limit.")] = None,
    context: Annotated[str, typer.Option(metavar="JSON", help="What rules read as `context`.")] = "{}",
    explain: Annotated[
        bool, typer.Option("--explain", help="Show what each rule read, unmasked, and its result.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per decision.")] = False,
    log: LogFolder = None,
) -> int:
    """Decide the tool calls in recorded responses.

    The files, in order, are one rollout. Exits with 0 if every call executes, 1 if any does not, and 2 on bad input.

    Responses hold no results, so each executed call is taken to have succeeded.
    An ask is shown as one, and denied at the next turn.
    A file may hold 256 MiB; above 32 MiB it must be JSON Lines of responses, or one stream.
    """
    names = [name.strip() for entry in stop_on or () for name in entry.split(",")]
    gate = Gate(policy, tools=None if tools is None else read_tools(tools), stop_on=names, log=log)
    rollout = gate.rollout(context=read_context(context))
    explained = _watch(rollout) if explain else None

    actions: Counter[str] = Counter()
    turns = 0
    # Nothing is printed until all input has been read, and the rows wait on disk if they are many.
    with tempfile.SpooledTemporaryFile(_MAX_TABLE_BYTES, "w+") as lines:
        for turns, (file, verdict) in enumerate(_decide(rollout, files, max_tokens), 1):
            for decision in verdict.decisions:
                row = _row(file, turns, verdict, decision)
                lines.write(json.dumps(row if explained is None else row | {"rules": explained.pop(0)}) + "\n")
                actions[decision.action] += 1
            if not as_json and lines.tell() > _MAX_TABLE_BYTES:
                raise ResponseError("The decisions are too many for a table, whose limit is 32 MiB. Use --json.")
        lines.seek(0)
        if as_json:
            shutil.copyfileobj(lines, sys.stdout)
        else:
            (_print_explained if explain else _print_table)(list(map(json.loads, lines)))
            say(_summary(actions, turns, rollout))
    return int(actions.total() > actions["execute"])


def _watch(rollout: Rollout) -> list[list[Row]]:
    """A list that gains, for each call as it is judged, what every rule made of it."""
    from callgate.testing.explain import explain

    explained: list[list[Row]] = []
    rollout.observer = lambda scope, judgment: explained.append(list(map(asdict, explain(scope, judgment))))
    return explained


def _decide(rollout: Rollout, files: list[str], max_tokens: int | None) -> Iterator[tuple[str, Verdict]]:
    for file in files:
        decided = 0
        try:
            with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as opened:
                for turn in read_turns(opened):
                    verdict = rollout.decide(turn, max_tokens=max_tokens)
                    decided += 1
                    yield file, verdict
                    # Responses hold no results, and without any a rule about order could never be met.
                    for call in verdict.to_execute:
                        rollout.record(call.id, "")
                    del turn
                    _let_go(verdict.response)
        except ResponseError as error:
            where = f"{shown(file)}, response {decided + 1}" if decided else shown(file)
            raise ResponseError(f"{where}: {error}") from None


def _let_go(response: Response) -> None:
    """The rollout keeps its latest response, which must not fill memory while the next one is parsed."""
    response.content, response.text = [], ""
    for call in response.calls:
        call.args = call.raw = None


def _row(file: str, turn: int, verdict: Verdict, decision: Decision) -> Row:
    call, response = decision.call, verdict.response
    return {
        "file": file,
        "turn": turn,
        "tool": call.name,
        "call_id": call.id,
        "action": decision.action,
        "rule": decision.rule,
        "tags": decision.tags,
        "risk": decision.risk,
        "shadow": decision.shadow,
        "syntax": call.syntax,
        "stop": response.stop,
        "raw_stop": response.raw_stop,
        "stop_reason": verdict.stop_reason,
        "message": decision.message,
        "error": decision.error,
    }


def _print_table(rows: list[Row]) -> None:
    if rows:
        columns = slice(0 if rows[-1]["turn"] > 1 else 1, None)
        cells = ([row["turn"], row["call_id"], row["tool"], row["action"], row["rule"], _reason(row)] for row in rows)
        table(["TURN", "CALL", "TOOL", "ACTION", "RULE", "REASON"][columns], (row[columns] for row in cells))
        say()


def _reason(row: Row) -> str:
    shadow = f" (in shadow: {', '.join(row['shadow'])})" if row["shadow"] else ""
    return f"{row['message'] or ''}{shadow}".strip()


def _print_explained(rows: list[Row]) -> None:
    for row in rows:
        call = f"Turn {row['turn']}, call {safe(row['call_id'], 64)} to {safe(row['tool'], 64)}"
        say(f"{call}: {row['action']}, by {row['rule'] or 'no rule'}", bold=True)
        if row["message"]:
            say(row["message"])
        table(["RULE", "RESULT", "WHERE", "READ"], map(_explained, row["rules"]))
        say()


def _explained(rule: Row) -> list[str]:
    notes = [f"{source} = {value}" for source, value in rule["values"].items()]
    if rule["result"] == "skipped":
        notes.append("it reads arguments that the default policy refused")
    if rule["error"] and not any(rule["error"] in note for note in notes):
        notes.append(rule["error"])
    place = f"{rule['file']}:{rule['line']}"
    # A table cuts a long cell's end, and it is the end of a path that tells.
    place = place if len(place) <= WIDEST_COLUMN else "..." + place[3 - WIDEST_COLUMN :]
    return [rule["rule"], rule["result"] + (" (shadow)" if rule["shadow"] else ""), place, "; ".join(notes)]


def _summary(actions: Counter[str], turns: int, rollout: Rollout) -> str:
    text = f"{counted(actions.total(), 'call')} in {counted(turns, 'turn')}"
    text += f": {', '.join(f'{number:,} {action}' for action, number in actions.items())}." if actions else "."
    if rollout.verdict and (response := rollout.verdict.response).stop != "end":
        word = f" ({safe(response.raw_stop, 64)})" if response.raw_stop not in (None, response.stop) else ""
        text += f" The {'last ' if turns > 1 else ''}response's stop is {response.stop}{word}."
    return f"{text} The rollout stopped on {rollout.stop_reason}." if rollout.stopped else text
