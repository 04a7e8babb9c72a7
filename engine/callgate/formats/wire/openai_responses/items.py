"""The kinds of call in OpenAI's Responses API: who runs each, and where its arguments are."""

from copy import copy

from callgate.formats.envelope import Document
from callgate.formats.objects import as_sent
from callgate.formats.plain import text_of
from callgate.formats.reader import Draft
from callgate.model import Call

APPROVAL = "mcp_approval_request"
TEXT_FIELDS = {"function_call": "arguments", "custom_tool_call": "input", APPROVAL: "arguments"}
"""Calls that have a name of their own, and the field that holds their text."""
_BUILT_IN_FIELDS = {
    "shell_call": "action",
    "local_shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
_CHECKS = "pending_safety_checks"
_BOOKKEEPING = frozenset({"type", "id", "call_id", "status", "execution", "caller", "created_by"})


def is_for_client(item: Document) -> bool:
    """Whether this is a call that the server leaves to its client to run."""
    kind = text_of(item.get("type"))
    if kind in TEXT_FIELDS:
        return True
    if item.get("execution") or kind == "tool_search_call":
        return item.get("execution") == "client" and kind.endswith("_call")
    environment = item.get("environment")
    return kind in _BUILT_IN_FIELDS and not (isinstance(environment, dict) and environment.get("type") != "local")


def served(items: list[Document]) -> set[str]:
    """The ids of calls that the server ran itself, and whose output is in the response."""
    ids = set()
    for item in items:
        if "call_id" in item and text_of(item.get("type")).endswith("_output") and (id := text_of(item["call_id"])):
            ids.add(id)
    return ids


def is_dangling(item: Document, served: set[str]) -> bool:
    """Whether this is a server's call that a cut left without its output."""
    if not text_of(item.get("type")).endswith("_call"):
        return False
    if item.get("call_id"):
        return text_of(item["call_id"]) not in served
    return item.get("status") not in (None, "completed", "failed")


def call_id(item: Document) -> str:
    """The id that the call's answer must give."""
    return text_of(item.get("id") if item.get("type") == APPROVAL else item.get("call_id"))


def call_name(item: Document) -> object:
    """The tool's name. A built-in tool is named after its type, as `shell` for `shell_call`."""
    return item.get("name") if item["type"] in TEXT_FIELDS else item["type"].removesuffix("_call")


def built_in_arguments(item: Document) -> object:
    """The arguments of a call that has no text. A computer's safety checks are among them, for rules to read."""
    if field := _BUILT_IN_FIELDS.get(item["type"]):
        arguments = {"actions": item["actions"]} if item.get("actions") else item.get(field)
        if (checks := item.get(_CHECKS)) and isinstance(arguments, dict):
            # The copy keeps the class, by which a repeated key is known.
            arguments = copy(arguments)
            arguments[_CHECKS] = checks
        return arguments
    return {key: value for key, value in item.items() if key not in _BOOKKEEPING and value is not None}


def as_input(item: Document) -> Document:
    """An item of the output, without what the API does not take back."""
    item = as_sent(item)
    item.pop("created_by", None)
    if isinstance(content := item.get("content"), list):
        item["content"] = [as_sent(part) if isinstance(part, dict) else part for part in content]
    return item


def replayed(draft: Draft, call: Call, name: str) -> Document:
    """A call as the API takes it back, under this legal name."""
    item = as_input(draft.source)
    kind = item.setdefault("type", "function_call")
    if call.id != draft.id:
        item.pop("id", None)
    item["id" if kind == APPROVAL else "call_id"] = call.id
    if kind in TEXT_FIELDS:
        item |= {"name": name, TEXT_FIELDS[kind]: draft.safe_text(call)}
    if "status" in item and call.args is None:
        item["status"] = "completed"
    return item
