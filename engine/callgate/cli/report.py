"""`callgate report`: the dashboard's figures in a terminal, or as JSON."""

import json
import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.dashboard import LogFolder
from callgate.cli.options import install_hint
from callgate.cli.output import WIDEST_COLUMN, complain, counted, say, table
from callgate.dashboard.names import abridge, distinct

if TYPE_CHECKING:
    from callgate.dashboard.figures import Figures, Ranking


def report(
    folder: LogFolder,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A filter, as in the dashboard's URL: tool=bash, from=7d. Repeatable."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Rank by this only, such as tool or label.checkpoint. Repeatable."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="The most rows in a ranking.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> int:
    """Print the headline figures and rankings of a decision log."""
    if hint := install_hint("dashboard", "duckdb"):
        complain(hint)
        return BAD_INPUT
    from callgate.dashboard.figures import Figures
    from callgate.dashboard.index import Index
    from callgate.dashboard.view import View, ViewError

    index = Index(folder)
    index.root.stat()
    try:
        view = View.parse(_pair(text) for text in where or ())
        index.refresh()
        figures = Figures(index, view)
        keys = by or ["rule", "tool", *figures.main_labels, "model", "stop", "stop_reason"]
        rankings = [figures.ranking(key, limit=min(top, sys.maxsize)) for key in keys]
    except ViewError as error:
        complain(error)
        return BAD_INPUT

    if as_json:
        print(json.dumps(_as_json(figures, rankings) | {"skipped": index.skipped()}, indent=2))
    elif figures.period is None:
        say(f"No decisions in {folder}{' match' if where else ''}.")
    else:
        _print_headlines(figures, *figures.period)
        for ranking in rankings:
            _print_ranking(ranking)
        _print_apart(figures)
    for problem in index.left_out():
        complain(problem)
    return 0


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"`{text}` is not KEY=VALUE", param_hint="--where")
    return key, value


def _as_json(figures: "Figures", rankings: "list[Ranking]") -> dict[str, Any]:
    first, last = figures.period or (None, None)
    return {
        **figures.total.as_json(),
        "rollouts": figures.rollouts,
        "stopped_rollouts": figures.stopped_rollouts,
        "shadow_calls": figures.shadow_calls,
        "first_time": first,
        "last_time": last,
        "by": {ranking.key: ranking.as_json() for ranking in rankings},
        "shadow_rules": [asdict(rule) for rule in figures.shadow_rules],
        "failed_rules": [{"rule": rule, "calls": calls} for rule, calls in figures.failed_rules],
    }


def _print_headlines(figures: "Figures", first: float, last: float) -> None:
    from callgate.dashboard.figures import percent
    from callgate.dashboard.view import OUTCOMES

    total = figures.total
    start, end = (time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(moment)) for moment in (first, last))
    say(f"{counted(total.calls, 'call')} in {counted(figures.rollouts, 'rollout')}, {start} to {end}", bold=True)
    say(", ".join(f"{getattr(total, outcome):,} {outcome}" for outcome in OUTCOMES))
    say()
    table(
        ["figure", "rate", "count"],
        [
            ["Rejection rate", percent(total.rejection_rate), f"{total.refused:,} of {counted(total.calls, 'call')}"],
            ["Turns cut off", percent(total.cut_rate), f"{total.cut_turns:,} of {counted(total.turns, 'turn')}"],
            ["Recovered", percent(total.recovery_rate), f"{total.recovered:,} of {total.retried:,} next attempts"],
        ],
        right={1},
    )


def _print_ranking(ranking: "Ranking") -> None:
    from callgate.dashboard.figures import percent

    if not ranking.rows:
        return
    cut, unit = ("cut_call_rate", "calls") if ranking.of_calls else ("cut_rate", "turns")
    rates = ("rejection_rate", cut, "recovery_rate")
    names = {value: abridge(name, WIDEST_COLUMN) for value, name in distinct(ranking.values).items()}
    rows = [[names[value], f"{n.calls:,}", *(percent(getattr(n, r)) for r in rates)] for value, n in ranking.rows]
    say()
    table([ranking.key, "calls", "rejected", f"{unit} cut off", "recovered"], rows, right=range(1, 5))
    if ranking.size > len(rows):
        say(f"and {ranking.size - len(rows):,} more (--top)")


def _print_apart(figures: "Figures") -> None:
    if figures.shadow_rules:
        say()
        rows = [[n.rule, f"{n.calls:,}", f"{n.would_block:,}", f"{n.failed:,}"] for n in figures.shadow_rules]
        table(["shadow rule", "matched", "would newly block", "failed"], rows, right={1, 2, 3})
    if figures.failed_rules:
        say()
        table(["failed rule", "calls"], [[rule, f"{calls:,}"] for rule, calls in figures.failed_rules], right={1})
