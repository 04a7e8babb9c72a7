"""`callgate hook`: one event of a coding agent in, and its answer out.

A host runs a call unless it is told not to, or the hook exits with 2. So every failure here must end in 2.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from callgate.cli.options import GateName, LogFolder, StorePlace, ToolsFile, read_tools
from callgate.cli.output import complain
from callgate.cli.sessions import old_session_file, project_of, read_old_session
from callgate.hooks.answers import decide, record
from callgate.hooks.events import read_event
from callgate.hooks.gates import Gates
from callgate.hooks.handover import BLOCK, TIMEOUT_SECONDS
from callgate.policy import load_documents
from callgate.reloading import load_whole
from callgate.store import default_path

_GATES = Gates()


def hook(
    policy: Annotated[str, typer.Option(metavar="FILE", help="A policy file, or the name of a pack.")],
    tools: ToolsFile = None,
    log: LogFolder = None,
    store: StorePlace = None,
    name: GateName = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Short for --store DIR/store.db.")] = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            max=3600,
            help="Block the call if deciding takes longer. "
            "Keep it below the host's own timeout, after which the host runs the call.",
        ),
    ] = TIMEOUT_SECONDS,
) -> None:
    """Decide a tool call of Claude Code, Codex or Gemini CLI, as its hook.

    Reads the event on standard input. Any failure exits with 2, which blocks the call.
    `callgate init --host NAME` sets it up.
    """
    with _deadline(timeout), ExitStack() as stack:
        if (found := read_event(sys.stdin.buffer.read())) is None:
            return
        host, event = found
        # A hook may start wherever the agent last went with `cd`, which must move neither the policy nor the workspace.
        project = host.project()
        stack.enter_context(chdir(project or os.curdir))
        documents = load_whole(lambda: load_documents(policy))
        toolset = None if tools is None else read_tools(tools)
        address = store or (state / default_path().name if state else default_path())
        gate = stack.enter_context(_GATES.use(documents, toolset, log, address, name))
        old_file = old_session_file(state, event.session_id, documents[-1].path)
        old = read_old_session(old_file)

        if not project and gate.store:
            started_in = event.cwd if event.cwd and os.path.isdir(event.cwd) else os.getcwd()
            os.chdir(project_of(gate.store, event.session_id, (old and old.project) or started_in))
        # The host says where each call starts, so no earlier `cd` needs to be followed.
        told = {"cwd": event.cwd, "fresh_shell": True} if event.cwd else {}
        vars = {name: value for name, value in told.items() if name in gate.policy.vars} or None
        rollout = gate.rollout(event.session_id, vars=vars, state=old.rollout if old else None)
        if event.hook_event_name != host.before:
            record(rollout, host, event)
            return
        answer = decide(rollout, host, event)
        if old:
            old_file.unlink(missing_ok=True)
    if answer:
        print(json.dumps(answer))


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Give up before the host does: when its own time runs out, it lets the call run."""

    def give_up() -> None:
        try:
            complain(f"no decision within {seconds:g} seconds.")
        finally:
            os._exit(BLOCK)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
