"""`callgate mcp`: an MCP server on standard input and output, which gates another that it starts."""

import asyncio
import shutil
from pathlib import Path
from typing import Annotated

import typer

from callgate.cli import BAD_INPUT
from callgate.cli.options import GateName, LogFolder, StorePlace, install_hint
from callgate.cli.output import complain
from callgate.gate import Gate
from callgate.ids import new_id
from callgate.reloading import ReloadingGate
from callgate.store import default_path, open_store


def mcp(
    server: Annotated[list[str], typer.Argument(metavar="-- SERVER...", help="The server's command line.")],
    policy: Annotated[str, typer.Option(metavar="FILE", help="A policy file, or the name of a pack.")],
    log: LogFolder = None,
    store: StorePlace = None,
    name: GateName = None,
    id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="Go on with this rollout. [default: a new one at each start]"),
    ] = None,
) -> int:
    """Gate an MCP server's tools. Put this command in the client's configuration, in place of the server's."""
    if hint := install_hint("mcp", "fastmcp"):
        complain(hint)
        return BAD_INPUT
    if not shutil.which(server[0]):
        complain(f"cannot start the server: there is no program `{server[0]}`.")
        return BAD_INPUT
    opened = open_store(store or default_path())
    gates = ReloadingGate(lambda: Gate(policy, log=log, store=opened, name=name), complain)
    id = id or f"mcp-{Path(server[0]).stem}-{new_id()}"
    gates.current().rollout(id).summary()  # A store that cannot be used is better reported now than at the first call.

    from callgate.cli.mcp_server import serve

    asyncio.run(serve(gates, server, id))
    return 0
