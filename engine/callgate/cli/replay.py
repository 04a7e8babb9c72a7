"""`callgate replay`: what another policy would have made of the logged rollouts."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.output import complain, counted, safe, say, table
from callgate.logs import LeftOut, Progress
from callgate.replay import LogError, Outcome, Replay

_MAX_GROUPS = 1000
_MAX_LEFT_OUT = 20


def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the decision log.")],
    policy: Annotated[str, typer.Option(metavar="FILE", help="The policy to try: a file or a pack.")],
    stop_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help='Stop on these, in place of what the logged gates were given. "" means none. Repeatable.',
        ),
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="How many calls to list, of each kind.")] = 10,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON Lines. Each line's kind is flip, inexact, left_out or totals.")
    ] = False,
    fail_on_flip: Annotated[bool, typer.Option("--fail-on-flip", help="Exit with 1 if any decision flips.")] = False,
) -> int:
    """Decide the logged rollouts again under another policy, and show what flips."""
    names = stop_on and [name.strip() for entry in stop_on for name in entry.split(",") if name.strip()]
    findings = _Findings(show)
    try:
        with _progress_bar(sys.stderr.isatty() and not (as_json and sys.stdout.isatty())) as progress:
            again = Replay(folder, policy, stop_on=names, progress=progress)
            for outcome in again:
                if findings.add(outcome) and as_json:
                    print(json.dumps(_as_json(outcome)))
    except LogError as error:
        complain(error)
        return BAD_INPUT

    if as_json:
        for entry in again.left_out:
            print(json.dumps({"kind": "left_out", "path": entry.path, "reason": entry.reason, "lines": entry.lines}))
        print(json.dumps({"kind": "totals", **findings.totals, **again.totals}))
    else:
        findings.print(again.totals, again.left_out)
    return int(fail_on_flip and findings.totals["flipped"] > 0)


class _Findings:
    """Counts, and the first few calls of each kind."""

    def __init__(self, show: int) -> None:
        self.totals = Counter(decisions=0, flipped=0, inexact=0, other_rule=0)
        self._show = show
        self._groups: dict[str, Counter[tuple[str | None, ...]]] = {"flipped": Counter(), "inexact": Counter()}
        self._examples: dict[str, list[Outcome]] = {"flipped": [], "inexact": []}

    def add(self, outcome: Outcome) -> bool:
        """Count it, and tell whether it is one to report."""
        old, rule = outcome.logged, outcome.decision.rule
        self.totals["decisions"] += 1
        if outcome.doubt:
            self._note("inexact", outcome, (outcome.doubt,))
        elif outcome.flipped:
            self._note("flipped", outcome, (old.action, old.rule, outcome.action, rule))
        else:
            self.totals["other_rule"] += rule != old.rule
        return bool(outcome.doubt) or outcome.flipped

    def _note(self, kind: str, outcome: Outcome, cause: tuple[str | None, ...]) -> None:
        self.totals[kind] += 1
        groups, key = self._groups[kind], (outcome.logged.tool, *cause)
        if key not in groups and len(groups) >= _MAX_GROUPS:
            # The model writes tool and argument names.
            key = ("(others)", *(cause if kind == "flipped" else ["various"]))
        groups[key] += 1
        if len(self._examples[kind]) < self._show:
            self._examples[kind].append(outcome)

    def print(self, log: Counter[str], left_out: list[LeftOut]) -> None:
        totals = self.totals
        replayed = f"Replayed {counted(totals['decisions'], 'decision')} in {counted(log['rollouts'], 'rollout')}"
        say(f"{replayed}: {totals['flipped']:,} flipped.", bold=True)
        if totals["other_rule"]:
            say(f"The action is the same, but the rule is another, for {counted(totals['other_rule'], 'call')}.")
        if log["stopped_now"] != log["stopped_before"]:
            say(f"Stopped rollouts: {log['stopped_before']:,} before, {log['stopped_now']:,} now.")
        for entry in left_out[:_MAX_LEFT_OUT]:
            say(str(entry))
        if len(left_out) > _MAX_LEFT_OUT:
            say(f"... and {len(left_out) - _MAX_LEFT_OUT:,} more. --json lists them all.")
        if totals["flipped"]:
            self._print_kind("flipped", ["WAS", "BY RULE", "NOW", "BY RULE"])
        if totals["inexact"]:
            say()
            say(f"{counted(totals['inexact'], 'call')} cannot be replayed exactly, and may or may not flip.", bold=True)
            self._print_kind("inexact", ["BECAUSE"])

    def _print_kind(self, kind: str, headers: list[str]) -> None:
        say()
        table(["CALLS", "TOOL", *headers], [(f"{n:,}", *key) for key, n in self._groups[kind].most_common()], right={0})
        if examples := self._examples[kind]:
            say()
            table(["ROLLOUT", "TURN", "TOOL", "WAS", "NOW", "ARGUMENTS"], map(_as_row, examples), right={1})
            if more := self.totals[kind] - len(examples):
                say(f"... and {more:,} more. --json lists them all.")


def _as_row(outcome: Outcome) -> list[object]:
    old = outcome.logged
    args = safe(json.dumps(old.args or {}, ensure_ascii=False), 80)
    return [old.rollout_id or old.rollout, old.turn, old.tool, old.action, outcome.action, args]


def _as_json(outcome: Outcome) -> dict[str, Any]:
    old = outcome.logged
    return {
        "kind": "inexact" if outcome.doubt else "flip",
        **{field: getattr(old, field) for field in ("id", "rollout", "rollout_id", "turn", "call_id", "tool", "args")},
        "old_action": old.action,
        "old_rule": old.rule,
        "new_action": outcome.action,
        "new_rule": outcome.decision.rule,
        "doubt": outcome.doubt,
    }


@contextmanager
def _progress_bar(wanted: bool) -> Iterator[Progress | None]:
    if not wanted:
        yield None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading")

        def advance(stage: str, done: int, total: int) -> None:
            # Reading is about a fifth of the work.
            completed = done if stage == "reading" else total + 4 * done
            bar.update(task, description=stage.capitalize(), completed=completed, total=5 * total)

        yield advance
