"""`callgate audit`: which calls in stored transcripts would have been refused, and which of those ran."""

import gc
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from callgate.audit import Finding, Settings, Tally, audit_files
from callgate.cli import BAD_INPUT
from callgate.cli.options import read_context, read_tools
from callgate.cli.output import complain, counted, safe, say, table
from callgate.gate import Gate

_MAX_LEFT_OUT = 20


def audit(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Transcripts, or folders that hold them.")],
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file or a pack. Without one, the default policy decides.")
    ] = None,
    tools: Annotated[
        str | None, typer.Option(metavar="FILE", help="Tool definitions, for transcripts that hold none.")
    ] = None,
    context: Annotated[str, typer.Option(metavar="JSON", help="What rules read as `context`.")] = "{}",
    max_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The token limit, for transcripts that hold none.")
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write to the decision log in DIR, replacing earlier audits of these files."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each call as a line of JSON. The summary goes to standard error.")
    ] = False,
    show: Annotated[int, typer.Option(min=0, metavar="N", help="How many examples to list.")] = 10,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="How many processes to use. A session takes one, as does a policy with a shared counter. "
            "[default: one for each core]",
        ),
    ] = None,
    fail_if_ran: Annotated[
        bool, typer.Option("--fail-if-ran", help="Exit with 1 if a call ran that would have been refused.")
    ] = False,
) -> int:
    """Decide stored transcripts, and show which calls would have been refused, and which of those ran.

    In a folder it reads .jsonl, .ndjson, .json and .eval files, and JSON that is compressed as .gz, .bz2 or .xz.
    It exits with 2 if no transcript is found.
    """
    gate = Gate(policy, tools=None if tools is None else read_tools(tools), log=log, silent=log is None)
    settings = Settings(gate, read_context(context), max_tokens, log, show)
    gc.freeze()  # Modules and rules last as long as the command, so no collection need go over them again.
    with _progress_bar(sys.stderr.isatty() and not (as_json and sys.stdout.isatty())) as progress:
        output = sys.stdout.buffer if as_json else None
        tally = audit_files(paths, settings, cores=jobs, output=output, progress=progress)
    sys.stdout.flush()

    if not tally.turns:
        first = next(iter(tally.left_out()), None)
        complain(f"Found no turn of a model in {', '.join(paths)}. {first or ''}".rstrip())
        return BAD_INPUT
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        _print_summary(tally, with_examples=not as_json)
    if tally.lost_records:
        complain(f"{counted(tally.lost_records, 'record')} could not be written to the decision log in {log}.")
        return BAD_INPUT
    return int(fail_if_ran and tally.count("reject", "stop", ran=True) > 0)


def _print_summary(tally: Tally, with_examples: bool) -> None:
    sizes = [counted(tally.calls, "call"), counted(tally.turns, "turn"), counted(tally.rollouts, "rollout")]
    say("Audited {} in {} of {}, from {}.".format(*sizes, counted(tally.files, "file")))
    if refused := tally.count("reject", "stop"):
        ran = tally.count("reject", "stop", ran=True)
        say(f"{counted(refused, 'call')} would have been refused, and {ran:,} of those ran.", bold=True)
    else:
        say("No call would have been refused.", bold=True)
    if asks := tally.count("ask"):
        ran = tally.count("ask", ran=True)
        say(f"{counted(asks, 'call')} would have waited for approval, and {ran:,} of those ran.", bold=True)

    if tally.groups:
        say()
        table(["CALLS", "RAN", "ACTION", "RULE"], _by_rule(tally), right={0, 1})
    if with_examples and (examples := tally.worst()):
        say()
        for finding in examples:
            _print_example(finding)
        if more := tally.groups.total() - len(examples):
            say(f"... and {more:,} more. --json lists them all.")
    if notes := list(_notes(tally)):
        say()
        for note in notes:
            say(note)


def _by_rule(tally: Tally) -> list[list[object]]:
    calls: Counter[tuple[str, str | None]] = Counter()
    ran: Counter[tuple[str, str | None]] = Counter()
    for group, count in tally.groups.items():
        calls[group.action, group.rule] += count
        if group.ran:
            ran[group.action, group.rule] += count
    keys = sorted(calls, key=lambda key: (-ran[key], -calls[key]))
    return [[f"{calls[key]:,}", f"{ran[key]:,}", *key] for key in keys]


def _print_example(finding: Finding) -> None:
    args = json.dumps(finding.args, ensure_ascii=False) if finding.args else ""
    outcome = "Ran" if finding.ran else "Did not run"
    call = f"{safe(finding.tool or '(no name)', 48)} {safe(args, 80)}".rstrip()
    say(f"{outcome}, {finding.action} by {finding.rule}: {call}")
    place = finding.file if finding.line is None else f"{finding.file}:{finding.line}"
    say(f"    {place}, rollout {safe(finding.rollout, 80)}, turn {finding.turn}")


def _notes(tally: Tally) -> Iterator[str]:
    """What the figures cannot show."""
    if tally.blind_turns:
        yield (
            f"A cut could not be seen in {counted(tally.blind_turns, 'turn')} "
            f"({tally.blind_turns_with_calls:,} with calls), for lack of a stop reason."
        )
    if tally.unmeasured_turns:
        yield (
            f"A cut under a normal stop could not be seen in {counted(tally.unmeasured_turns, 'turn')} "
            f"({tally.unmeasured_turns_with_calls:,} with calls), for lack of a token limit or count. "
            "--max-tokens gives the limit."
        )
    if tally.copied_turns:
        yield f"Passed over {counted(tally.copied_turns, 'turn')} that one session copied from another."
    if tally.replaced_records:
        yield f"Replaced {counted(tally.replaced_records, 'record')} of an earlier audit of these files in the log."
    if tally.diverged:
        yield (
            f"Of the calls above, {tally.diverged:,} came after a refused call that ran. "
            "A gated run would have gone another way by then."
        )
    if tally.unparsed_turns:
        yield f"The calls of {counted(tally.unparsed_turns, 'turn')} are stored only as text, and were not judged."
    if tally.untimed_turns:
        yield f"The policy reads the time, and the present stood in for it in {counted(tally.untimed_turns, 'turn')}."
    if tally.partial_rollouts:
        yield (
            f"The first turns of {counted(tally.partial_rollouts, 'rollout')} are missing or too far back, "
            "so a policy's counts start too low there."
        )
    left_out = tally.left_out()
    yield from map(str, left_out[:_MAX_LEFT_OUT])
    if len(left_out) > _MAX_LEFT_OUT:
        yield f"... and {len(left_out) - _MAX_LEFT_OUT:,} more such notices."


@contextmanager
def _progress_bar(wanted: bool) -> Iterator[Callable[[int, int], None] | None]:
    if not wanted:
        yield None
        return
    from rich import console, progress

    columns = *progress.Progress.get_default_columns(), progress.DownloadColumn()
    # It has no thread of its own, since the workers may be forked.
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False
    ) as bar:
        task, drawn = bar.add_task("Auditing", total=None), 0.0

        def advance(done: int, total: int) -> None:
            nonlocal drawn
            if bar.get_time() - drawn > 0.1:
                drawn = bar.get_time()
                bar.update(task, completed=min(done, total), total=total, refresh=True)

        yield advance
