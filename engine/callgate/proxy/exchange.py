"""One request to a model, over HTTP: text streams on at once, and the rest is held until the gate has decided."""

import asyncio
import time
from contextlib import suppress

import aiohttp
from aiohttp import web

from callgate.formats.relay import Relay
from callgate.proxy import outcome
from callgate.proxy.errors import Refusal
from callgate.proxy.held import Held
from callgate.proxy.passing import cut, is_stream, pass_on
from callgate.proxy.settings import Settings
from callgate.proxy.upstream import Upstream, passed
from callgate.proxy.visit import Visit
from callgate.store import StoreError

_POLL_SECONDS = 0.2


class Exchange:
    """Make one for each request, and call `serve`."""

    def __init__(self, settings: Settings, relay: Relay, request: web.BaseRequest, name: str | None) -> None:
        self._settings, self._relay, self._request = settings, relay, request
        self._visit = Visit(settings, relay, name)
        self._response = web.StreamResponse()
        self._keeping_alive: asyncio.Task[None] | None = None
        self._has_news = False

    async def serve(self, upstream: Upstream, path: str, bodies: list[bytes]) -> web.StreamResponse:
        """Answer the request. Its body is taken out of `bodies`, so that nothing holds it while the response streams.

        Raises:
            Refusal, StoreError: The request failed before any of its response was sent.
        """
        visit = self._visit
        self._settings.tally.requests += 1
        try:
            bodies.append(await asyncio.to_thread(visit.open, bodies.pop(), upstream.host))
            async with await upstream.send(self._request, path, bodies.pop()) as source:
                if source.status >= 300:
                    return await pass_on(self._request, source, may_hold_calls=False)
                held = await self._read(source)
            return await self._finish(held)
        except (Refusal, StoreError) as error:
            if not self._response.prepared:
                raise
            refusal = error if isinstance(error, Refusal) else self._settings.store_failed(error)
            return await self._send(self._relay.frame(self._relay.error(refusal.status, str(refusal))))
        finally:
            self._settings.tally.stop_reason = visit.stop_reason or self._settings.tally.stop_reason
            if self._keeping_alive:
                self._keeping_alive.cancel()
            if not visit.is_delivered or visit.has_results:
                # If the store fails here, the turn goes on counting, which is the safe side.
                with suppress(StoreError):
                    await asyncio.shield(asyncio.to_thread(visit.close))

    async def _read(self, source: aiohttp.ClientResponse) -> Held:
        self._response = web.StreamResponse(status=source.status, headers=passed(source.headers))
        # A refusal of a forced call is a status, so nothing may go out before it is known.
        stream_type = self._stream_type(source)
        is_live = bool(stream_type) and not self._visit.request.forced_tool
        held = Held(self._relay, stream_type, is_live)
        if is_live:
            await self._response.prepare(self._request)
        try:
            async for piece in source.content.iter_any():
                self._has_news = True
                if passing := held.feed(piece):
                    await self._response.write(passing)
                if is_live and held.is_holding and not self._keeping_alive:
                    self._keeping_alive = asyncio.create_task(self._keep_alive())
        except aiohttp.ClientError:
            if self._is_gone():
                raise
            held.is_broken = True
        return held

    def _stream_type(self, source: aiohttp.ClientResponse) -> str | None:
        # A server may give its stream no type. aiohttp takes that for `application/octet-stream`.
        if self._visit.wants_stream and source.content_type in ("application/octet-stream", "text/plain"):
            return self._relay.stream_type
        return source.content_type if is_stream(source) else None

    async def _keep_alive(self) -> None:
        """Show the agent that a held response is alive, for as long as the provider sends or an ask waits."""
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(self._settings.keep_alive_seconds)
                # A stalled provider must look stalled, or the agent's own time limit would never end the turn.
                if self._has_news or self._visit.is_waiting:
                    self._has_news = False
                    await self._response.write(self._relay.keep_alive)

    async def _finish(self, held: Held) -> web.StreamResponse:
        visit = self._visit
        if held.is_broken and not self._response.prepared:
            raise Refusal(502, "The upstream's response broke off.")
        rest = await asyncio.to_thread(outcome.decide, visit, held)
        if rest is None:
            await self._wait_for_answers()
            rest = await asyncio.to_thread(outcome.rest, visit, held)

        if self._is_gone():
            raise ConnectionResetError
        tally = self._settings.tally
        tally.executed += len(visit.decisions) - len(visit.refusals())
        tally.refused.update(decision.rule or "" for decision in visit.refusals())
        # From here on a call may have reached the agent, even if the write then fails.
        visit.is_delivered = not held.has_failed
        if held.has_failed and held.is_broken:
            await self._response.write(rest)
            cut(self._request)
            return self._response
        return await self._send(rest)

    async def _wait_for_answers(self) -> None:
        rules = sorted({str(decision.rule) for decision in self._visit.decisions if decision.action == "ask"})
        self._settings.report(f"A call waits for approval ({', '.join(rules)}). Answer it with `callgate asks`.")
        deadline = time.monotonic() + self._settings.ask_seconds
        while self._visit.is_waiting:
            await asyncio.sleep(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0)))
            await asyncio.to_thread(self._visit.take_answers, time.monotonic() >= deadline)

    async def _send(self, rest: bytes) -> web.StreamResponse:
        if self._keeping_alive:
            self._keeping_alive.cancel()
        if not self._response.prepared:
            return web.Response(status=self._response.status, headers=self._response.headers, body=rest)
        await self._response.write_eof(rest)
        return self._response

    def _is_gone(self) -> bool:
        return self._request.transport is None or self._request.transport.is_closing()
