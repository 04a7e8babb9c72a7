"""The proxy's port: which route a request takes, which rollout it names, health, and starting and stopping."""

import asyncio
import logging
import re
import socket
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

from aiohttp import web

from callgate.formats.plain import json_text
from callgate.formats.relay import Relay
from callgate.formats.wire.relays import RELAYS
from callgate.proxy.errors import Refusal
from callgate.proxy.exchange import Exchange
from callgate.proxy.passing import KEPT_HISTORY, check_offers_no_tools, pass_history, pass_on
from callgate.proxy.sessions import named_rollout
from callgate.proxy.settings import MAX_REQUEST_BYTES, Settings
from callgate.proxy.telemetry import callers_trace
from callgate.proxy.upstream import MAX_HEADER_BYTES, Upstream
from callgate.proxy.visit import restored
from callgate.store import StoreError

HEALTH = "/healthz"
_LONGEST_NAME = 256
# `/r/ID` ends the base URL, which may or may not hold the API's version.
_NAMED = re.compile(r"((?:/[^/]+){0,12}?)/r/([^/]+)(/.*)?")
_TOO_LARGE = f"The request is larger than the proxy's limit of {MAX_REQUEST_BYTES // 2**20} MiB."

# aiohttp logs a request that it cannot parse, with its headers.
_SILENT = logging.Logger("callgate.proxy.http")
_SILENT.disabled = True


@asynccontextmanager
async def serving(
    settings: Settings, upstream_url: str, listener: socket.socket, *, grace: float, name: str | None = None
) -> AsyncIterator[None]:
    """Serve on a bound socket. On leaving, take no new request, and give open turns `grace` seconds to finish.

    With `name`, every request belongs to the rollout of that name, whatever it says itself.
    """
    upstream = Upstream(upstream_url)
    port = _Port(settings, upstream, name)
    # A client that goes away cancels its handler, and with it the request to the provider.
    server = web.Server(
        port.handle, handler_cancellation=True, access_log=None, logger=_SILENT, max_field_size=MAX_HEADER_BYTES
    )
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        site = web.SockSite(runner, listener, backlog=socket.SOMAXCONN)
        await site.start()
        yield
        port.is_closing = True
        await site.stop()
        if port.open_requests:
            await asyncio.wait(port.open_requests, timeout=grace)
    finally:
        for request in port.open_requests:
            request.cancel()
        await runner.cleanup()
        await upstream.close()


class _Port:
    def __init__(self, settings: Settings, upstream: Upstream, name: str | None) -> None:
        self.is_closing = False
        self.open_requests: set[asyncio.Task[object]] = set()
        self._settings, self._upstream, self._name = settings, upstream, name

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if task := asyncio.current_task():
            self.open_requests.add(task)
            task.add_done_callback(self.open_requests.discard)
        path, name = request.rel_url.raw_path, None
        if named := _NAMED.fullmatch(path):
            path, name = named[1] + (named[3] or "") or "/", unquote(named[2])
        route = unquote(path).rstrip("/")
        relay = next((relay for relay in RELAYS if route.endswith(relay.routes + relay.counting_routes)), None)
        try:
            if self.is_closing:
                raise Refusal(503, "The proxy is shutting down.")
            if route == HEALTH:
                return await self._health()
            name = self._name or name or await named_rollout(request.headers, self._settings.store)
            with callers_trace(request.headers):
                return await self._answer(request, path, route, relay, name)
        except Refusal as error:
            refusal = error
        except StoreError as error:
            refusal = self._settings.store_failed(error)
        except ConnectionError:
            raise asyncio.CancelledError from None
        except Exception as error:
            # An error's text may quote the request, so only its kind and its place are shown.
            place = traceback.extract_tb(error.__traceback__)[-1]
            self._settings.report(f"A request failed with {type(error).__name__} at {place.filename}:{place.lineno}.")
            if request.writer.output_size:
                raise
            refusal = Refusal(500, "The proxy failed on this request, so none of its calls was handed over.")
        response = _json(refusal.status, (relay or Relay()).error(refusal.status, str(refusal)))
        if self.is_closing or not request.content.at_eof():
            response.force_close()
        return response

    async def _answer(
        self, request: web.BaseRequest, path: str, route: str, relay: Relay | None, name: str | None
    ) -> web.StreamResponse:
        if name and (len(name) > _LONGEST_NAME or not name.isprintable()):
            raise Refusal(400, f"A rollout's name is at most {_LONGEST_NAME} printable characters.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            # Codex takes this status as its cue to use HTTP.
            raise Refusal(426, "Calls cannot be judged over a WebSocket. Use HTTP.")
        bodies = [await _body(request)]
        if relay and request.method == "POST":
            if not route.endswith(relay.counting_routes):
                return await Exchange(self._settings, relay, request, name).serve(self._upstream, path, bodies)
            bodies.append(await asyncio.to_thread(restored, self._settings, relay, bodies.pop(), name))
        else:
            check_offers_no_tools(bodies[0])
        async with await self._upstream.send(request, path, bodies.pop()) as source:
            if source.status < 300 and KEPT_HISTORY.fullmatch(route):
                return await pass_history(request, source)
            return await pass_on(request, source, may_hold_calls=source.status < 300)

    async def _health(self) -> web.Response:
        def look() -> dict[str, object]:
            gates = self._settings.gates
            self._settings.check_store()
            digest = gates.current().policy.version.digest
            return {"status": "ok", "policy": digest, "policy_is_stale": gates.problem is not None}

        return _json(200, await asyncio.to_thread(look))


async def _body(request: web.BaseRequest) -> bytes:
    """The decoded body. `request.read` would keep it for as long as the response streams."""
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise Refusal(413, _TOO_LARGE)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    pieces, size = [], 0
    try:
        async for piece in request.content.iter_any():
            pieces.append(piece)
            size += len(piece)
            if size > MAX_REQUEST_BYTES:
                raise Refusal(413, _TOO_LARGE)
    except web.RequestPayloadError:
        raise Refusal(400, "The request's body cannot be decoded.") from None
    return b"".join(pieces)


def _json(status: int, document: object) -> web.Response:
    return web.Response(status=status, text=json_text(document), content_type="application/json")
