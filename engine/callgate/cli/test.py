"""`callgate test`: run a policy's tests, and show its likely mistakes."""

from typing import Annotated

import typer

from callgate import testing
from callgate.cli.options import ToolsFile, read_tools
from callgate.cli.output import counted, say


def test(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A policy file, or the name of a pack.")],
    tools: ToolsFile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on findings too.")] = False,
) -> int:
    """Run a policy's tests, and look for likely mistakes.

    Exits with 0 if every test passes, 1 if any fails, and 2 on bad input.
    """
    report = testing.run(policy, tools=None if tools is None else read_tools(tools))
    for failure in report.failures:
        say(f"FAILED {failure}", color="red")
    for finding in report.findings:
        say(finding, color="yellow")
    for note in report.notes:
        say(f"Note: {note}")
    if report.failures or report.findings or report.notes:
        say()
    totals = f"{counted(report.passed, 'test')} passed, {len(report.failures):,} failed"
    say(f"{totals}, {counted(len(report.findings), 'finding')}.", bold=True)
    if tools is None:
        say("With --tools FILE, tool names and arguments are checked too.")
    return int(bool(report.failures or (strict and report.findings)))
