"""`callgate proxy`: the gate as a server that stands where the provider stood."""

import socket
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.options import GateName, LogFolder, StorePlace, install_hint
from callgate.cli.output import complain, say
from callgate.gate import Gate
from callgate.proxy.settings import ASK_SECONDS, Settings
from callgate.reloading import ReloadingGate
from callgate.store import default_path, open_store

LOOPBACK = "127.0.0.1"

PolicyFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A policy file, or the name of a pack. It is reloaded when it changes."),
]
ContextValues = Annotated[
    list[str] | None,
    typer.Option("--context", metavar="KEY=TEXT", help="A value that rules read as `context.KEY`. Repeatable."),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=TEXT", help="A label for every decision. Repeatable.")
]
AskTimeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="Reject a call whose ask has had no answer for this long. Keep it below the agent's own time limit.",
    ),
]


def proxy(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The provider or model server to stand in front of.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes a free one.")] = 8378,
    host: Annotated[str, typer.Option(help="The address to listen on. Whoever reaches it can use it.")] = LOOPBACK,
    policy: PolicyFile = None,
    store: StorePlace = None,
    log: LogFolder = None,
    name: GateName = None,
    context: ContextValues = None,
    label: Labels = None,
    ask_timeout: AskTimeout = ASK_SECONDS,
    grace: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="How long open turns may take to finish at shutdown. A second signal ends them.",
        ),
    ] = 120,
) -> int:
    """Gate any agent's calls, as a server.

    The server stands between the agent and its provider. Give the agent its address as the base URL.
    """
    if hint := install_hint("proxy", "aiohttp"):
        complain(hint)
        return BAD_INPUT
    from callgate.proxy.running import serve

    check_upstream(upstream, "--upstream")
    settings = open_settings(policy, store, log, name, context, label, ask_timeout)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

        def ready() -> None:
            say(f"Gating {upstream} at {address} (Ctrl+C stops)")
            sys.stdout.flush()

        serve(settings, upstream, listener, grace, ready)
    return 0


def open_settings(
    policy: str | None,
    store: str | None,
    log: Path | None,
    name: str | None,
    context: list[str] | None,
    labels: list[str] | None,
    ask_seconds: float,
) -> Settings:
    """Load the policy and open the store, from the options that `proxy` and `run` share."""
    context_values, label_values = _pairs(context, "--context"), _pairs(labels, "--label")
    opened = open_store(store or default_path())
    gates = ReloadingGate(lambda: Gate(policy, log=log, store=opened, name=name), complain)
    settings = Settings(gates, opened, complain, context_values, label_values, ask_seconds)
    settings.check_store()
    return settings


def check_upstream(url: str, source: str) -> None:
    """Raise a usage error, which never quotes the URL, unless it is a plain base URL."""
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise typer.BadParameter("expected a URL such as http://localhost:8000", param_hint=source)
    if "@" in parts.netloc or parts.query:
        raise typer.BadParameter("it may hold no password or query; the agent sends its own key", param_hint=source)


def _pairs(values: list[str] | None, option: str) -> dict[str, str]:
    pairs = [value.partition("=") for value in values or ()]
    if not all(key and equals for key, equals, _ in pairs):
        raise typer.BadParameter("expected KEY=TEXT", param_hint=option)
    return {key: text for key, _, text in pairs}
