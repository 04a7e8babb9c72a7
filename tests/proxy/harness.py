"""A scripted provider and a proxy in front of it, both on loopback, in an event loop of their own."""

import asyncio
import json
import re
import socket
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from aiohttp import web

from callgate import Gate
from callgate.proxy.server import serving
from callgate.proxy.settings import Settings
from callgate.reloading import ReloadingGate
from callgate.store import open_store
from tests.formats.wires import Turn

PATIENCE = 20
ROUTES = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
    "ollama": "/api/chat",
}
FORMATS = list(ROUTES)
DONE = Turn([], "stop", "Done.")
_PLAIN_STOPS = {"anthropic": "end_turn", "openai-responses": "completed", "gemini": "STOP"}
RESET = object()
"""In `Raw.pieces`, breaks the connection."""


@dataclass
class Raw:
    """A response as bytes. A `threading.Event` among the pieces holds back the rest until it is set."""

    pieces: list
    content_type: str = "text/event-stream"
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Numbered(Turn):
    """A turn whose ids are its own, as a real provider's are, for real agents."""

    number: int = 0

    def body(self, format):
        return json.loads(self._renumbered(json.dumps(super().body(format)).encode()))

    def wire(self, format):
        return self._renumbered(super().wire(format))

    def _renumbered(self, data):
        # Agents check for fields that the SDKs do without.
        data = re.sub(rb'"type": ?"function_call"', rb'\g<0>,"status":"completed"', data)
        data = re.sub(rb'"object": ?"response"', rb'\g<0>,"created_at":1', data)
        data = re.sub(rb'"input_tokens": ?9', rb'\g<0>,"total_tokens":73', data)
        return re.sub(rb'(call|msg|rs|resp|chat)_(\d)"', rb'\1_%dx\2"' % self.number, data)


def format_of(path):
    return next((name for name, route in ROUTES.items() if path.endswith(route.removeprefix("/v1"))), "gemini")


def stream_of(format, *pieces):
    return Raw(list(pieces), "application/x-ndjson" if format == "ollama" else "text/event-stream")


def body_of(document, **fields):
    return Raw([json.dumps(document).encode()], "application/json", **fields)


def said(format, text):
    """A turn with no calls, under the format's own word for that."""
    return Turn([], _PLAIN_STOPS.get(format, "stop"), text)


class Loop:
    """Runs coroutines for tests that block."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine):
        return self.start(coroutine).result(PATIENCE)


class Provider:
    """Answers each request with the next of `script`, then with text. An entry may be a function of the request."""

    def __init__(self, loop):
        self.script, self.requests, self.heads, self.bodies = [], [], [], []
        self.abandoned = threading.Event()
        self._loop = loop
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        loop.run(self._start(listener))

    async def _start(self, listener):
        self._runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def close(self):
        self._loop.run(self._runner.cleanup())

    def choose(self, request):
        return self.script.pop(0) if self.script else DONE

    async def _answer(self, head):
        body = await head.content.read()
        request = json.loads(body) if body.startswith(b"{") else {}
        self.heads.append(head)
        self.bodies.append(body)
        self.requests.append(request)
        raw = self._raw(self.choose(request), head.path, request)
        response = web.StreamResponse(status=raw.status, headers={"Content-Type": raw.content_type, **raw.headers})
        await response.prepare(head)
        try:
            for piece in raw.pieces:
                if piece is RESET:
                    head.transport.close()
                elif isinstance(piece, threading.Event):
                    while not piece.is_set():
                        await asyncio.sleep(0.005)
                elif piece:
                    await response.write(piece)
                    await asyncio.sleep(0)
        except asyncio.CancelledError:
            self.abandoned.set()
            raise
        return response

    @staticmethod
    def _raw(answer, path, request):
        if isinstance(answer, Raw):
            return answer
        format = format_of(path)
        turn = said(format, DONE.text) if answer is DONE else answer
        if request.get("stream") or "streamGenerate" in path:
            return stream_of(format, turn.wire(format))
        return body_of(turn.body(format))


class Proxy:
    """A proxy in this process."""

    def __init__(self, loop, upstream, store, policy=None, log=None, name="test", **settings):
        self.reports = []
        self.store = open_store(store)
        gates = ReloadingGate(lambda: Gate(policy, store=self.store, log=log, name=name), self.reports.append)
        self.settings = Settings(gates, self.store, self.reports.append, **settings)
        self._loop, self._stack = loop, AsyncExitStack()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        loop.run(self._stack.enter_async_context(serving(self.settings, upstream, listener, grace=PATIENCE)))

    def close(self):
        """Returns once every request has ended."""
        self._loop.run(self._stack.aclose())


def until(condition):
    """Wait for a condition, and give its value."""
    for _ in range(PATIENCE * 200):
        if value := condition():
            return value
        threading.Event().wait(0.005)
    raise AssertionError("the condition never held")
