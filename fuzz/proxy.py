"""Fuzzes the proxy's rewriting, without its HTTP. From the project's root: python -m fuzz.proxy -runs=100000

Whatever the provider sends, the client gets no call that the gate did not execute. The history that comes back reaches
the provider with the model's own calls in place of the stand-ins. No response or history makes the proxy fail.
"""

import json
import tempfile
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

import callgate
from callgate.formats.wire.relays import RELAYS
from callgate.proxy import outcome
from callgate.proxy.errors import Refusal
from callgate.proxy.held import Held
from callgate.proxy.settings import Settings
from callgate.proxy.stand_ins import PREFIX
from callgate.proxy.visit import Visit
from callgate.reloading import ReloadingGate
from callgate.store import open_store
from fuzz.clients import calls_in
from fuzz.dice import damage, damage_bytes, damage_text, fields_in, fuzz
from fuzz.seeds import FIELDS, FRAGMENTS
from tests.formats.checks import CUT, GATE, LS
from tests.formats.wires import Turn
from tests.proxy.turns import NO_RM, RETRY, rules

RELAY_OF = {relay.format: relay for relay in RELAYS}
BASH = {"name": "bash", "parameters": {"type": "object", "required": ["command"]}}
TOOLS = {
    "anthropic": {"name": "bash", "input_schema": BASH["parameters"]},
    "openai-responses": {"type": "function", **BASH},
    "gemini": {"functionDeclarations": [BASH]},
}
HISTORY_KEYS = {"openai-responses": "input", "gemini": "contents"}
ARGUMENTS = [LS, {"command": "echo é\n\n"}, {"command": "rm a"}, CUT]
TEXTS = ["Hi", "Hi", '<tool_call>{"name": "bash", "arguments": {"command": "l']
LITERALS = ["None", "{1}", "b'x'", "(1,)", "1j", "...", "1e999", "[", "'", "\0", "\ud83d"]
WITNESS = callgate.Gate(rules(NO_RM))
NUMBERS = count()


def opening(format):
    """A request that begins a rollout of its own."""
    text = f"Task {next(NUMBERS)}."
    message = {"role": "user", **({"parts": [{"text": text}]} if format == "gemini" else {"content": text})}
    tool = TOOLS.get(format, {"type": "function", "function": BASH})
    return {"model": "m", "tools": [tool], HISTORY_KEYS.get(format, "messages"): [message]}


def exchange(format, request, pieces, is_stream=False):
    """What the client gets, and what the provider got, if anything."""
    relay, got, sent = RELAY_OF[format], b"", b""
    visit = Visit(SETTINGS, relay, None)
    held = Held(relay, relay.stream_type if is_stream else None, is_live=is_stream)
    with suppress(Refusal):
        sent = visit.open(json.dumps(request).encode(), "localhost")
        for piece in pieces:
            got += held.feed(piece)
        got += outcome.decide(visit, held)
        visit.is_delivered = not held.has_failed
    visit.close()
    return got, sent


def framed(format, events):
    line = "{}\n" if format == "ollama" else "data: {}\n\n"
    return "".join(line.format(json.dumps(event)) for event in events).encode()


def attempt(dice):
    format, is_stream = dice.choice(list(RELAY_OF)), dice.randrange(3) > 0
    calls = [("bash", dice.choice(ARGUMENTS)) for _ in range(dice.randint(1, 3))]
    turn = Turn(calls, dice.choice(["end", "end", "length"]), dice.choice(TEXTS), piece=dice.randint(12, 60))
    events = turn.events(format) if is_stream else [turn.body(format)]
    harm = dice.choice(["events"] * 5 + ["bytes", "bytes", "history", "history", "nothing"])
    if harm == "events":
        events = damage(dice, events, FIELDS[format] + fields_in(events))
    wire = framed(format, events) if is_stream else "\n".join(map(json.dumps, events)).encode()
    if harm == "bytes":
        wire = damage_bytes(dice, wire, FRAGMENTS)

    request = opening(format)
    edges = sorted([0, len(wire), *(dice.randint(0, len(wire)) for _ in range(2))])
    got, _ = exchange(format, request, [wire[start:end] for start, end in pairwise(edges)], is_stream)
    try:
        executed = [call.args for call in WITNESS.decide(wire, request=request, format=format).to_execute]
    except callgate.ResponseError:
        executed = []
    runnable = [args for name, args in calls_in(format, got) if name == "bash" and isinstance(args, dict)]
    assert all(runnable.count(args) <= executed.count(args) for args in runnable), (format, wire, got)
    if harm in ("history", "nothing"):
        assert runnable == executed, (format, wire, got)
        send_back(dice, format, request, got, calls, is_damaged=harm == "history")
    return harm


def flattened(dice, verdict):
    """The turn as smolagents would send it back, but damaged."""
    calls = [decision.call for decision in verdict.decisions]
    listed = [{"id": call.id, "function": {"name": call.name, "arguments": call.args}} for call in calls]
    error = f"Error executing tool 'bash' with arguments {LS}: OSError"
    texts = {"assistant": f"Calling tools:\n{listed}", "user": f"Observation:\nok\nError:\n{error}{RETRY}"}
    return [{"role": role, "content": damage_text(dice, text, LITERALS)} for role, text in texts.items()]


def send_back(dice, format, request, got, calls, is_damaged):
    """Answer the turn as an agent would, which takes each stand-in for a tool that it lacks."""
    verdict = GATE.decide(got, request=request)
    key = HISTORY_KEYS.get(format, "messages")
    history = request[key] + verdict.reply({call.id: "ok" for call in verdict.to_execute})
    if is_damaged and not dice.randrange(4):
        exchange(format, request | {key: request[key] + flattened(dice, verdict)}, [])
        return
    if is_damaged:
        exchange(format, request | {key: damage(dice, history, fields_in(history))}, [])
        return
    _, sent = exchange(format, request | {key: history}, [])
    assert sent and PREFIX.encode() not in sent, (got, sent)
    assert sent.count(b"rm a") >= calls.count(("bash", {"command": "rm a"})), (got, sent)


if __name__ == "__main__":
    SCRATCH = tempfile.TemporaryDirectory()
    STORE = open_store(Path(SCRATCH.name, "store.db"))
    GATES = ReloadingGate(lambda: callgate.Gate(rules(NO_RM), store=STORE, name="fuzz"), print)
    SETTINGS = Settings(GATES, STORE, print)
    # The readers have a fuzzer of their own, and tracing them too would take most of the time.
    fuzz(attempt, ("callgate.proxy", "callgate.formats.relay", *(type(relay).__module__ for relay in RELAYS)))
