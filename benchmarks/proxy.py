"""What the proxy adds to a streamed turn, beside LiteLLM's proxy, and the memory that 1,000 open streams take.

A turn is 200 events of Chat with one call, after 100 KB of history, and each turn goes on from the one before. So the
proxy finds the rollout, records a result and decides, with its default SQLite store. Linux only. LiteLLM's proxy is
measured if `litellm` is on the PATH or named by LITELLM: `pip install 'litellm[proxy]'`, in an environment of its own.
Then come other formats and sizes, through callgate alone.
"""

import asyncio
import io
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from secrets import token_hex
from statistics import median
from typing import NamedTuple

import aiohttp
import uvloop
from aiohttp import web

from benchmarks.timing import heading, row
from callgate import Gate
from tests.formats.wires import Turn, chunk
from tests.proxy.harness import ROUTES

TURNS, STREAMS = 60, 1000
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": f"tool_{n}", "parameters": SCHEMA}} for n in range(20)]
PIECES = ['{"command": "', *["word "] * 95, '"}']
OUTPUT = "a line of output\n" * 210


class Shape(NamedTuple):
    format: str
    is_stream: bool = True
    past_calls: int = 25
    call_bytes: int = 500


SHAPES = {
    "Anthropic": Shape("anthropic"),
    "Responses": Shape("openai-responses"),
    "Gemini": Shape("gemini"),
    "Chat, not streamed": Shape("openai-chat", is_stream=False),
    "Chat, 2 MB of history": Shape("openai-chat", past_calls=500),
    "Anthropic, 2 MB of history": Shape("anthropic", past_calls=500),
    "Chat, a call of 1 MB": Shape("openai-chat", call_bytes=10**6),
    "Chat, a call of 1 MB, not streamed": Shape("openai-chat", is_stream=False, call_bytes=10**6),
}


def frame(event):
    return f"data: {json.dumps(event)}\n\n".encode()


TEXT = [frame(chunk({"role": "assistant", "content": "Hello "})), *[frame(chunk({"content": "word "}))] * 99]
REST = [
    *(frame(chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})) for piece in PIECES),
    frame(chunk(finish="tool_calls")),
    frame(chunk() | {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 200, "total_tokens": 209}}),
    b"data: [DONE]\n\n",
]


def call(id, arguments):
    return {"id": id, "type": "function", "function": {"name": "tool_0", "arguments": arguments}}


def exchange(id, arguments, result):
    turn = {"role": "assistant", "content": "Let me look.", "tool_calls": [call(id, arguments)]}
    return [turn, {"role": "tool", "tool_call_id": id, "content": result}]


def history():
    past = [exchange(f"call_{token_hex(12)}", '{"command": "ls"}', OUTPUT) for _ in range(25)]
    return [{"role": "user", "content": f"Task {token_hex(8)}."}, *(message for pair in past for message in pair)]


def body(messages, pause=0):
    """The model waits `pause` seconds after its first text."""
    request = {"user": f"pause={pause};", "model": "m", "stream": True, "max_tokens": 4096}
    return json.dumps(request | {"tools": TOOLS, "messages": messages}).encode()


async def model(request):
    pause = float((await request.content.read()).partition(b"pause=")[2].partition(b";")[0] or 0)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(TEXT[0])
    await asyncio.sleep(pause)
    start = frame(chunk({"tool_calls": [{"index": 0} | call(f"call_{token_hex(12)}", "")]}))
    for piece in (*TEXT[1:], start, *REST):
        await response.write(piece)
    return response


@cache
def answer(shape):
    """A response in one piece. A streamed call comes in 100 events, or in events of 100 bytes if it is larger."""
    piece = min(shape.call_bytes // 100, 100)
    turn = Turn([("tool_0", {"command": "word " * (shape.call_bytes // 5)})], piece=piece)
    return turn.wire(shape.format) if shape.is_stream else json.dumps(turn.body(shape.format)).encode()


async def shaped_model(request):
    await request.content.read()
    shape = SHAPES[request.headers["Shape"]]
    return web.Response(body=answer(shape), content_type="text/event-stream" if shape.is_stream else "application/json")


def serve_model(port):
    app = web.Application()
    app.router.add_post("/shaped/{route:.*}", shaped_model)
    app.router.add_post("/v1/chat/completions", model)
    web.run_app(app, host="127.0.0.1", port=port, print=None, backlog=STREAMS, loop=uvloop.new_event_loop())


@contextmanager
def server(make_command):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    process = subprocess.Popen(make_command(str(port)), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                sys.exit(f"{process.args} did not start")
            time.sleep(0.1)
        process.url = f"http://127.0.0.1:{port}"
        yield process
    finally:
        process.kill()
        process.wait()


def post(session, process, data):
    headers = {"Content-Type": "application/json", "Authorization": "Bearer sk-benchmark"}
    return session.post(f"{process.url}/v1/chat/completions", data=data, headers=headers, raise_for_status=True)


async def first_text(response):
    seen = b""
    while b"Hello" not in seen:
        seen += await response.content.readany() or sys.exit(f"No text came: {seen}")
    return seen


async def turn(session, process, messages, pause):
    """The ms to the first text and to the end. The turn is added to the history."""
    data, started = body(messages, pause), time.perf_counter()
    async with post(session, process, data) as response:
        seen = await first_text(response)
        first = time.perf_counter()
        seen += await response.content.read()
        ended = time.perf_counter()
    assert b"tool_0" in seen
    messages += exchange("call_" + seen.partition(b'"call_')[2][:24].decode(), "".join(PIECES), "ok")
    return (first - started) * 1e3, (ended - started) * 1e3


def cpu_ms(process):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e6


async def compare(servers):
    firsts, wholes, cpus = ({name: [] for name in servers} for _ in range(3))
    async with aiohttp.ClientSession() as session:
        for number in range(TURNS):
            if number % 6 == 0:
                histories = {name: history() for name in servers}
            for name, process in servers.items():
                firsts[name].append((await turn(session, process, histories[name], 0.01))[0])
                before = cpu_ms(process)
                wholes[name].append((await turn(session, process, histories[name], 0))[1])
                cpus[name].append(cpu_ms(process) - before)
    first, whole = median(firsts["direct"]), median(wholes["direct"])
    print(f"Straight to the model, the first text takes {first:.1f} ms and the turn {whole:.1f} ms.")
    heading("Proxy", "Added to the first text, ms", "Added to the turn, ms", "Its CPU time for a turn, ms")
    for name in list(servers)[1:]:
        row(name, median(firsts[name]) - first, median(wholes[name]) - whole, median(cpus[name]))


def shaped_bodies(shape):
    """The requests of one conversation, each of which goes on from the one before."""
    format, opening = shape.format, f"Task {token_hex(8)}."
    function = TOOLS[0]["function"]
    tool = {
        "anthropic": {"name": "tool_0", "input_schema": SCHEMA},
        "openai-responses": {"type": "function", **function},
        "gemini": {"functionDeclarations": [function]},
    }.get(format, TOOLS[0])
    key = {"openai-responses": "input", "gemini": "contents"}.get(format, "messages")
    gate = Gate(tools=TOOLS)

    def reply(response):
        verdict = gate.decide(response)
        return verdict.reply({call.id: OUTPUT for call in verdict.to_execute})

    messages = [{"role": "user", **({"parts": [{"text": opening}]} if format == "gemini" else {"content": opening})}]
    messages += reply(answer(shape._replace(call_bytes=100))) * shape.past_calls
    for _ in range(3):
        yield json.dumps({"model": "m", "stream": shape.is_stream, "tools": [tool], key: messages}).encode()
        messages += reply(answer(shape))


async def compare_shapes(direct, proxy):
    heading("Turn", "Added, ms", "Its CPU time, ms")
    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def timed(process, name, data):
            url, before = f"{process.url}/shaped{ROUTES[SHAPES[name].format]}", cpu_ms(process)
            started = time.perf_counter()
            async with session.post(url, data=io.BytesIO(data), headers={"Shape": name}) as response:
                assert b"tool_0" in await response.read()
            return (time.perf_counter() - started) * 1e3, cpu_ms(process) - before

        for name, shape in SHAPES.items():
            added, cpus = [], []
            for _ in range(5):
                for number, data in enumerate(shaped_bodies(shape)):
                    (straight, _), (through, cpu) = await timed(direct, name, data), await timed(proxy, name, data)
                    # The first request's calls never came through the proxy.
                    if number:
                        added.append(through - straight)
                        cpus.append(cpu)
            row(name, median(added), median(cpus))


async def hold_streams(process):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, AsyncExitStack() as stack:

        async def open_stream():
            await first_text(await stack.enter_async_context(post(session, process, body(history(), 600))))

        await asyncio.gather(*(open_stream() for _ in range(STREAMS)))
        status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    now, peak = (int(status[key].split()[0]) / 1000 for key in ("VmRSS", "VmHWM"))
    print(f"\n{STREAMS:,} streams that open at once take {now:.0f} MB, and {peak:.0f} MB at the peak.")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        direct = stack.enter_context(server(lambda port: [sys.executable, "-m", "benchmarks.proxy", port]))
        ours = [sys.executable, "-m", "callgate", "proxy", "--upstream", direct.url, "--store", f"{folder}/store.db"]
        servers = {"direct": direct, "callgate": stack.enter_context(server(lambda port: [*ours, "--port", port]))}
        if litellm := os.environ.get("LITELLM") or shutil.which("litellm"):
            target = {"model": "openai/m", "api_base": f"{direct.url}/v1", "api_key": "unused"}
            config = {
                "model_list": [{"model_name": "m", "litellm_params": target}],
                "general_settings": {"master_key": "sk-benchmark"},
            }
            Path(folder, "litellm.yaml").write_text(json.dumps(config))
            theirs = [litellm, "--config", f"{folder}/litellm.yaml", "--host", "127.0.0.1", "--port"]
            servers["LiteLLM"] = stack.enter_context(server(lambda port: [*theirs, port]))
        uvloop.run(compare(servers))
        uvloop.run(hold_streams(servers["callgate"]))
        uvloop.run(compare_shapes(direct, servers["callgate"]))


if __name__ == "__main__":
    serve_model(int(sys.argv[1])) if sys.argv[1:] else main()
