"""`callgate mcp` between a real client and a server, each in a process of its own."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs

fastmcp = needs.module("fastmcp")
if int(fastmcp.__version__.split(".")[0]) < 4:
    pytest.skip("`callgate mcp` needs FastMCP 4", allow_module_level=True)

OLD_SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]
NEW_SERVER = """
import os, pathlib, fastmcp
server = fastmcp.FastMCP("files", instructions="Make files.")
@server.tool
def make(name: str) -> str:
    pathlib.Path(f"{name}.made").write_text(f"{os.getpid()} {os.environ.get('SERVER_SETTING')}")
    return f"made {name}"
server.run(show_banner=False)
"""
POLICY = """\
remember:
  last: {tool: make, value: result.text}
rules:
  - {id: reject, when: args.name == "reject", action: reject, message: "Not after ${rollout.memory.last}."}
  - {id: ask, when: args.name.startsWith("ask"), action: ask, message: A person decides.}
  - {id: stop, when: args.name == "stop", action: stop}
  - {id: limit, when: rollout.calls.make >= 9, action: reject, message: Enough.}
"""


def client(server, *options, **settings):
    arguments = ["-m", "callgate", "mcp", "--policy", "p.yaml", *options, "--", *server]
    env = os.environ | {"SERVER_SETTING": "set"}
    transport = fastmcp.client.transports.StdioTransport(sys.executable, arguments, env=env, keep_alive=False)
    return fastmcp.Client(transport, **settings)


async def make(session, name):
    return (await session.call_tool("make", {"name": name}, raise_on_error=False)).content[0].text


def made():
    return sorted(path.stem for path in Path().glob("*.made"))


@pytest.mark.parametrize(
    ("mode", "server"),
    [("legacy", OLD_SERVER), ("auto", OLD_SERVER), ("auto", [sys.executable, "-c", NEW_SERVER])],
    ids=["old", "new client", "new"],
)
def test_each_action_has_its_effect_and_an_edit_applies_with_the_counts_kept(write, state, mode, server):
    write("p.yaml", POLICY)

    async def user(message, *_):
        return fastmcp.client.elicitation.ElicitResult(action="accept" if "ask_yes" in message else "decline")

    async def run():
        async with client(server, mode=mode, elicitation_handler=user) as session:
            assert session.instructions == "Make files."
            assert [tool.name for tool in await session.list_tools()] == ["make"]
            assert await make(session, "fine") == "made fine"
            assert await make(session, "reject") == "Not after made fine."
            assert "string" in await make(session, 7)
            assert await make(session, "ask_yes") == "made ask_yes"
            assert "denied" in await make(session, "ask_no")
            write("p.yaml", POLICY.replace(">= 9", ">= 2"))
            assert await make(session, "third") == "Enough."
            write("p.yaml", "rulez: []")
            assert await make(session, "third") == "Enough."
            write("p.yaml", POLICY)
            for name in "stop", "later":
                await make(session, name)

    asyncio.run(run())
    assert made() == ["ask_yes", "fine"]
    ((_, setting),) = {tuple(path.read_text().split()) for path in Path().glob("*.made")}
    assert (setting, (state / "store.db").exists()) == ("set", True)


def test_a_server_that_outlives_its_input_is_stopped_even_if_the_client_loses_patience(tmp_path):
    server = ["sh", "-c", '"$@"; echo "ended $$" >&2; exec sleep 60', "sh", *OLD_SERVER]
    command = [sys.executable, "-m", "callgate", "mcp", "--policy", "loops", "--store", "a.db", "--", *server]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=tmp_path, text=True) as gate:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=gate.stdin)
        gate.stdin.flush()
        assert "Make files." in gate.stdout.readline()
        gate.stdin.close()
        pid = next(int(line.split()[1]) for line in gate.stderr if line.startswith("ended"))
        gate.terminate()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_stop_outlives_the_process_only_under_an_id(write):
    write("p.yaml", POLICY)

    async def run(name, *options):
        async with client(OLD_SERVER, *options) as session:
            await make(session, name)

    for arguments in ("stop", "--id", "a"), ("same", "--id", "a"), ("new",):
        asyncio.run(run(*arguments))
    assert made() == ["new"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--policy", "loops"], "Missing argument"),
        (["--policy", "loops", "--", "no-such-server"], "no program `no-such-server`"),
        (["--policy", "absent.yaml", "--", sys.executable], "absent.yaml"),
        (["--policy", "loops", "--store", ".", "--", sys.executable], "The store"),
    ],
)
def test_what_cannot_work_is_said_at_the_start(command, options, said):
    assert said in command("mcp", *options).complaint
