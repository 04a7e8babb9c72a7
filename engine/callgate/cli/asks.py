"""`callgate asks`: list the calls that wait for a person, and answer them."""

import getpass
import json
import os
import sys
import time
from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.options import StorePlace
from callgate.cli.output import complain, counted, say
from callgate.model import StoreError
from callgate.rollout.asks import Ask, answer, waiting
from callgate.store import default_path, open_store
from callgate.trace.display import mask_call, mask_labels


def asks(
    action: Annotated[Literal["list", "approve", "deny"], typer.Argument(metavar="[list|approve|deny]")] = "list",
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="As the list shows them.")] = None,
    store: StorePlace = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="What the model is told of a denial.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who answers. [default: your user name]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per ask.")] = False,
) -> int:
    """List the calls that wait for a person's approval, or approve or deny some.

    Exits with 2 if an ask is not waiting, as when somebody else answered first.
    """
    if (action == "list") == bool(ids):
        problem = "`list` takes no ids" if ids else f"say which ask to {action}, by the id that `callgate asks` shows"
        raise typer.BadParameter(problem, param_hint="ID")
    opened = open_store(store or default_path())
    exists = opened.path is None or os.path.exists(opened.path)
    if store and not exists:
        raise StoreError(f"There is no store at {opened.path}.")

    if action == "list":
        found = list(map(_masked, waiting(opened))) if exists else []
        if as_json:
            sys.stdout.writelines(json.dumps(ask) + "\n" for ask in found)
        else:
            _print(found)
        return 0

    status = 0
    for id in ids or ():
        try:
            ask = answer(opened, id, approve=action == "approve", by=by or getpass.getuser(), reason=reason)
            say(f"{'Approved' if action == 'approve' else 'Denied'} {id}: {ask.call.name}, in {ask.rollout_id}.")
        except ValueError as error:
            complain(error)
            status = BAD_INPUT
    return status


def _masked(ask: Ask) -> dict[str, Any]:
    return {
        "id": ask.id,
        "time": ask.time,
        "gate": ask.gate,
        "rollout": ask.rollout_id,
        "labels": mask_labels(ask.labels, ask.redact),
        "tool": ask.call.name,
        "namespace": ask.call.namespace,
        "call_id": ask.call.id,
        "rule": ask.rule,
        **asdict(mask_call(ask.call.args, ask.context, ask.message, ask.redact)),
    }


def _print(found: list[dict[str, Any]]) -> None:
    """Arguments are shown whole, since the end of a long command matters as much as its start."""
    for ask in found:
        tool = ".".join(filter(None, (ask["namespace"], ask["tool"])))
        say(f"{ask['id']}  {tool}", bold=True)
        asked = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ask["time"]))
        say(f"  rollout    {ask['rollout']}, of {ask['gate']}, since {asked}")
        say(f"  rule       {ask['rule']}: {ask['message']}")
        for field, title in ("args", "arguments"), ("context", "context"):
            if ask[field] or field == "args":
                say(f"  {title:<11}{json.dumps(ask[field], ensure_ascii=False)}")
        if hidden := [*ask["masked"], *ask["capped"]]:
            say(f"  not shown  {', '.join(hidden)}", color="yellow")
        say()
    if found:
        say(f"{counted(len(found), 'ask')} waiting. Answer with `callgate asks approve ID` or `callgate asks deny ID`.")
    else:
        say("No asks are waiting.")
