"""`callgate run`: one command as one rollout, behind a proxy that lives as long as it does."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import urlsplit

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.options import GateName, LogFolder, StorePlace, install_hint
from callgate.cli.output import complain, counted
from callgate.cli.proxy import (
    LOOPBACK,
    AskTimeout,
    ContextValues,
    Labels,
    PolicyFile,
    check_upstream,
    open_settings,
)
from callgate.proxy.agents import Ungated, point_at_proxy
from callgate.proxy.settings import ASK_SECONDS, Tally

_NOT_FOUND, _NOT_STARTED = 127, 126


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The agent, with its arguments.")],
    policy: PolicyFile = None,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The model server. By default, wherever the command would have gone."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="The rollout's id. Give an earlier run's to go on with it.")] = None,
    store: StorePlace = None,
    log: LogFolder = None,
    name: GateName = None,
    context: ContextValues = None,
    label: Labels = None,
    ask_timeout: AskTimeout = ASK_SECONDS,
) -> int:
    """Run an agent with its calls gated.

    All that the command does is one rollout. callgate exits with the command's status.
    """
    if hint := install_hint("proxy", "aiohttp"):
        complain(hint)
        return BAD_INPUT
    from callgate.proxy.running import run_command

    if upstream is not None:
        check_upstream(upstream, "--upstream")
    settings = open_settings(policy, store, log, name, context, label, ask_timeout)
    id = id or f"run-{token_hex(6)}"

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="callgate-")))
        listeners: dict[str, socket.socket] = {}

        def via(url: str) -> str:
            check_upstream(url, "a provider's base URL")
            parts = urlsplit(url)
            if (origin := f"{parts.scheme}://{parts.netloc}") not in listeners:
                listeners[origin] = stack.enter_context(socket.create_server((LOOPBACK, 0)))
            return f"http://{LOOPBACK}:{listeners[origin].getsockname()[1]}{parts.path.rstrip('/')}"

        try:
            pointed, environment = point_at_proxy(command, os.environ, upstream, via, scratch)
        except Ungated as error:
            complain(error)
            return BAD_INPUT
        try:
            status = run_command(settings, listeners, id, pointed, environment)
        except OSError as error:
            complain(f"{command[0]}: {error.strerror}.")
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_STARTED
    complain(_summary(settings.tally, id))
    return status


def _summary(tally: Tally, id: str) -> str:
    if not tally.requests:
        return "No model request came through the proxy, so nothing was gated. Check that the command reads a base URL."
    rules = ", ".join(f"{rule} {count}" if count > 1 else rule for rule, count in tally.refused.most_common())
    refused = f"{tally.refused.total():,} refused" + (f" ({rules})" if rules else "")
    stopped = f" It was stopped ({tally.stop_reason})." if tally.stop_reason else ""
    return f"{counted(tally.executed, 'call')} let through, {refused}, in rollout {id}.{stopped}"
