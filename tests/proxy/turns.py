"""Turns, policies and requests that the proxy's tests share."""

from tests.formats.wires import Turn
from tests.proxy.sdks import FUNCTION

REFUSAL = "Nothing is removed here."
NO_RM = {"id": "no_rm", "when": 'args.command.startsWith("rm")', "action": "reject", "message": REFUSAL}
ONCE = {"id": "once", "when": 'rollout.calls["bash"] >= 1', "action": "reject", "message": "Only once."}
TWICE = ONCE | {"when": 'rollout.calls["bash"] >= 2'}
AFTER_SUCCESS = {"id": "after", "when": 'rollout.succeeded["bash"] > 0', "action": "reject"}
MEMORY = {"last": {"tool": "bash", "value": "result.text"}}
ASK = {"id": "careful", "action": "ask", "message": "Sure?"}
RETRY = (
    "\nNow let's retry: take care not to repeat previous errors! "
    "If you have retried several times, try a completely different approach.\n"
)
"""How smolagents ends an error."""
CHAT = "/v1/chat/completions"


def calling(*commands, **fields):
    return Turn([("bash", {"command": command}) for command in commands], **fields)


def rules(*entries, **fields):
    return {"rules": list(entries), **fields}


def chat(**fields):
    tools = [{"type": "function", "function": FUNCTION}]
    return {"model": "m", "messages": [{"role": "user", "content": "Go."}], "tools": tools} | fields
