"""Tool definitions in each provider's shape, rewritten in one: MCP's, with a `namespace` where there is one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from callgate.model import PolicyError
from callgate.tools.built_in import built_in
from callgate.tools.spelling import camel, camel_case

GATE_SCHEMA = "gateSchema"
"""Where a request's tool keeps the schema that the gate has for it, if that differs. A call must fit both."""

# Keys that hold more definitions, and keys that wrap one.
_GROUPS = ("tools", "toolConfig", "functionDeclarations", "functions", "result")
_WRAPPERS = ("function", "custom", "toolSpec")
_SCHEMAS = ("inputSchema", "parametersJsonSchema", "parameters")

# Entries with neither a name nor a type that are no mistake: Gemini's own tools, and Bedrock's markers.
_NOT_CALLED = frozenset(
    {
        *("cachePoint", "systemTool", "codeExecution", "computerUse", "enterpriseWebSearch", "exaAiSearch"),
        *("fileSearch", "googleMaps", "googleSearch", "googleSearchRetrieval", "mcpServers", "parallelAiSearch"),
        *("retrieval", "urlContext"),
    }
)


def as_json(tools: object) -> bytes:
    """Plain data, SDK objects and functions alike, as JSON."""
    if isinstance(tools, str | bytes):
        raise PolicyError("tools: expected the list of tool definitions, not text. Load it with `json.load` first.")
    try:
        return msgspec.json.encode(tools, enc_hook=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise PolicyError(f"tools: {error}. Pass the list that you send to the provider.") from None


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    if callable(value) and hasattr(value, "__name__"):
        # Gemini's and Ollama's SDKs take bare functions, and work out the schema themselves.
        return {"name": value.__name__}
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a tool definition")


def read_definitions(tools: object) -> list[dict[str, Any]]:
    """Each tool in some JSON. A function of the user's own takes the place of a built-in tool of the same name."""
    own: list[dict[str, Any]] = []
    built: list[dict[str, Any]] = []
    for fields, where in _entries(tools, "tools", None):
        if "name" in fields:
            own.append(_definition(fields, where))
        elif isinstance(kind := fields.get("type"), str) and kind not in _WRAPPERS:
            built += (_definition(one, where) for one in built_in(kind, fields))
        elif not fields.keys() & _NOT_CALLED:
            raise PolicyError(f"{where}: this tool has no `name`. Its keys: {', '.join(list(fields)[:10]) or 'none'}.")
    taken = {(one["name"], one.get("namespace")) for one in own}
    return own + [one for one in built if (one["name"], one.get("namespace")) not in taken]


def _entries(entry: object, where: str, namespace: object) -> Iterator[tuple[dict[str, Any], str]]:
    """The fields and the place of each entry that holds no others."""
    if isinstance(entry, list):
        for position, item in enumerate(entry):
            yield from _entries(item, f"{where}[{position}]", namespace)
        return
    if not isinstance(entry, dict):
        raise PolicyError(f'{where}: expected a tool definition such as {{"name": ..., "input_schema": ...}}.')

    fields = camel(entry)
    if isinstance(fields.get("computerUse"), dict):
        yield {**camel(fields["computerUse"]), "type": "computer_use"}, where
    if inner := [key for key in (*_GROUPS, *_WRAPPERS) if isinstance(fields.get(key), list | dict)]:
        label = fields.get("name") if fields.get("type") == "namespace" else fields.get("serverLabel")
        label = label or fields.get("mcpServerName") or fields.get("namespace")
        yield from _entries(fields[inner[0]], f"{where}.{inner[0]}", label or namespace)
    else:
        yield ({"namespace": namespace, **fields} if namespace else fields), where


def _definition(fields: dict[str, Any], where: str) -> dict[str, Any]:
    if not isinstance(fields["name"], str) or not fields["name"]:
        raise PolicyError(f"{where}: a tool's `name` must be text, and not empty.")
    definition: dict[str, Any] = {"name": fields["name"]}
    for key in ("namespace", "description"):
        if isinstance(fields.get(key), str):
            definition[key] = fields[key]
    if schemas := [fields[key] for key in _SCHEMAS if key in fields]:
        bedrock = isinstance(schemas[0], dict) and list(schemas[0]) == ["json"]
        definition["inputSchema"] = schemas[0]["json"] if bedrock else schemas[0]
    if isinstance(fields.get("annotations"), dict):
        definition["annotations"] = {camel_case(key): value for key, value in fields["annotations"].items()}
    if GATE_SCHEMA in fields:
        definition[GATE_SCHEMA] = fields[GATE_SCHEMA]
    if isinstance(fields.get("announced"), list):
        definition["announced"] = fields["announced"]
    return definition
