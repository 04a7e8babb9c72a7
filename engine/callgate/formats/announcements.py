"""Tools that become known during a run: those that an MCP server lists, a search finds or a message adds."""

from typing import Any

from callgate.formats.envelope import Document
from callgate.formats.objects import attribute
from callgate.formats.plain import plain
from callgate.model import Call

ANNOUNCING = frozenset({"mcp_list_tools", "tool_search_output", "additional_tools", "tool_addition"})
"""The types of item and block that hold definitions."""


def announced_by(kind: object, entry: object) -> list[Document]:
    """The definitions in an item or a block of this type, in a response or in a request's history."""
    if not isinstance(kind, str) or kind not in ANNOUNCING:
        return []
    if kind == "tool_addition":
        return _definitions([attribute(attribute(entry, "tool"), "definition")])
    tools = _definitions(attribute(entry, "tools"))
    if tools and kind == "mcp_list_tools" and (label := attribute(entry, "server_label")):
        return [{"type": "namespace", "name": label, "tools": tools}]
    return tools


def announced_in_result(call: Call, result: object) -> list[Document]:
    """The definitions that a call's result makes known: those that a tool search found, if the client ran it."""
    return _definitions(result) if call.name == "tool_search" else []


def _definitions(tools: Any) -> list[Document]:
    listed = plain(tools) if isinstance(tools, list | tuple) else ()
    return [tool for tool in listed if isinstance(tool, dict) and (tool.get("name") or tool.get("type"))]
