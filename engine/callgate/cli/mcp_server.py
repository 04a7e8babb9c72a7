"""What `callgate mcp` runs: FastMCP's proxy, with the gate as its middleware. Only that command imports this."""

import asyncio
import os
import signal
from typing import Any

from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.server.middleware import Middleware
from fastmcp.server.providers.proxy import FastMCPProxy

from callgate.integrations.fastmcp import GateMiddleware
from callgate.reloading import ReloadingGate


class _Reload(Middleware):
    """Gives the middleware after it the policy that is on disk now."""

    def __init__(self, gates: ReloadingGate, gated: GateMiddleware) -> None:
        self._gates, self._gated = gates, gated

    async def on_call_tool(self, context: Any, call_next: Any) -> Any:
        self._gated.gate = await asyncio.to_thread(self._gates.current)
        return await call_next(context)


async def serve(gates: ReloadingGate, command: list[str], rollout_id: str) -> None:
    """Start the server with this command line, and stand in its place until the client closes standard input."""
    # The client set this environment for the server, and by default only a few variables would be passed on.
    transport = StdioTransport(command[0], command[1:], env=dict(os.environ))
    proxy = _proxy(transport)
    gated = GateMiddleware(gates.current(), id=rollout_id)
    proxy.add_middleware(_Reload(gates, gated))
    proxy.add_middleware(gated)
    try:
        # The banner would also look for a newer FastMCP on the network.
        await proxy.run_stdio_async(show_banner=False, log_level="WARNING")
    finally:
        # A client waits as long for this process to end as this one waits for the server, which it must still stop.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        await transport.close()


def _proxy(transport: Any) -> Any:
    in_the_clients_protocol = create_proxy(transport).client_factory

    def connection() -> Any:
        # A client that has the stateless protocol will use it with us, though most servers have only the handshake.
        client: Any = in_the_clients_protocol()
        if client.mode != "legacy":
            client.mode = "auto"
        return client

    return FastMCPProxy(client_factory=connection, identity="upstream", provider_error_strategy="raise")
