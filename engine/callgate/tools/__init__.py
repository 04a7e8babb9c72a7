"""The tools that a model was offered, and whether arguments fit their schemas."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import msgspec

from callgate.ids import canonical_json
from callgate.model import PolicyError
from callgate.tools.schemas import Schema
from callgate.tools.shapes import GATE_SCHEMA, as_json, read_definitions

__all__ = ["ANNOTATIONS", "Schema", "SdkObject", "Tool", "ToolDefinition", "Tools", "Toolset", "full_name"]

ANNOTATIONS: Mapping[str, bool | str] = {
    "title": "",
    "readOnlyHint": False,
    "destructiveHint": True,
    "idempotentHint": False,
    "openWorldHint": True,
}
"""MCP's annotations, with the defaults that its specification gives them."""


class SdkObject(Protocol):
    """A tool, a body or an event as an SDK gives it: a pydantic model."""

    def model_dump(self) -> object: ...


class ProtobufObject(Protocol):
    """A tool as Google's protobuf clients give it."""

    def to_dict(self) -> object: ...


class BareFunction(Protocol):
    """A Python function in place of a definition, as Gemini's and Ollama's SDKs take it."""

    __name__: str

    def __call__(self, *args: Any, **kwargs: Any) -> object: ...


ToolDefinition: TypeAlias = Mapping[str, Any] | SdkObject | ProtobufObject | BareFunction
"""One tool in any provider's or MCP's shape: plain data, an SDK's object, or a bare function."""
Tools: TypeAlias = Iterable[ToolDefinition] | Mapping[str, Any] | SdkObject | ProtobufObject
"""The list of tools that is sent to a provider, something that holds one (such as MCP's listing), or a `Toolset`."""


def full_name(name: str, namespace: str | None) -> str:
    """A tool's name behind its namespace, if it has one: `crm.search`."""
    return f"{namespace}.{name}" if namespace else name


@lru_cache(maxsize=1024)
def _warn_of_unchecked(tool: str, places: str) -> None:
    """The cache makes it say each thing once. A server may have written the names, so they are escaped."""
    logging.getLogger("callgate").warning(
        "callgate cannot understand these parts of the schema of %.80r, so it does not check them: %.300r", tool, places
    )


class Tool:
    """One definition, read from MCP's shape."""

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self._definition = definition
        self.name: str = definition["name"]
        self.namespace: str | None = definition.get("namespace")
        self.description: str = definition.get("description", "")
        given = definition.get("annotations", {})
        self.annotations = {
            key: given[key] if type(given.get(key)) is type(default) else default
            for key, default in ANNOTATIONS.items()
        }

    @cached_property
    def schema(self) -> Schema | None:
        """The schema of its arguments, if it has one. It is compiled at first use."""
        schema = None
        for key in GATE_SCHEMA, "inputSchema":
            if key in self._definition:
                schema = Schema(self._definition[key], also=schema)
                if schema.unchecked:
                    _warn_of_unchecked(full_name(self.name, self.namespace), ", ".join(schema.unchecked))
        return schema


class Toolset(Mapping[str, Tool]):
    """Tools by their full names. Build one with `Toolset.of`."""

    def __init__(self, definitions: list[dict[str, Any]]) -> None:
        self._definitions: dict[str, dict[str, Any]] = {}
        for definition in definitions:
            if self._definitions.setdefault(name := _key(definition), definition) != definition:
                raise PolicyError(f"tools: `{name}` is defined twice, in different ways. Keep one definition.")
        self.definitions = list(self._definitions.values())
        self.digest = blake2b(canonical_json(self.definitions), digest_size=8).hexdigest()
        self._tools = {name: Tool(definition) for name, definition in self._definitions.items()}
        self._latest_completion: tuple[str, Toolset] | None = None
        self._named: dict[str, list[Tool]] = {}
        for key, tool in self._tools.items():
            for name in {key, tool.name}:
                self._named.setdefault(name, []).append(tool)

    @staticmethod
    def of(tools: object) -> "Toolset":
        """Read the list that was sent to a provider. Equal lists share one set of validators.

        Raises:
            PolicyError: An entry is no tool, or one name has two definitions. An odd schema raises nothing.
        """
        return tools if isinstance(tools, Toolset) else _toolset(as_json(tools))

    def get(self, name: str, namespace: str | None = None) -> Tool | None:  # type: ignore[override]
        """The tool that a call with this name and namespace is for, or None.

        A tool that was listed with no namespace serves any. A call with none finds the only tool of its name.
        """
        if tool := self._tools.get(full_name(name, namespace)) or self._tools.get(name):
            return tool
        namesakes = self.named(name)
        return namesakes[0] if len(namesakes) == 1 and not namespace else None

    def named(self, name: str) -> Sequence[Tool]:
        """Every tool that has this name, in any namespace, or has it as its full name."""
        return self._named.get(name, ())

    def extended(self, definitions: Iterable[Mapping[str, Any]]) -> "Toolset":
        """These tools and those that a run announced, in any shape that `of` reads.

        An announcement never replaces a schema that the caller gave, and of two for one name the later wins. One
        that is no tool is passed over, since a server wrote it.
        """
        merged = dict(self._definitions)
        for entry in definitions:
            with suppress(PolicyError):
                for announced in read_definitions(msgspec.json.decode(as_json(entry))):
                    merged[_key(announced)] = _completed(self._definitions.get(_key(announced), {}), announced)
        return self if merged == self._definitions else Toolset.of(merged.values())

    def completed_by(self, known: "Toolset") -> "Toolset":
        """A request's tools, each with the annotations and the schema that `known` has for it.

        No request carries annotations, and a bare function carries no schema. Where both have a schema, a call must
        fit both, since what is sent to a provider often lacks the keywords that the provider does not take.
        """
        # A run sends the same tools in every request, and `of` gives the same object for them.
        latest = self._latest_completion
        if latest is None or latest[0] != known.digest:
            completed = Toolset.of([known._laid_under(definition) for definition in self.definitions])
            latest = self._latest_completion = known.digest, completed
        return latest[1]

    def _laid_under(self, definition: dict[str, Any]) -> dict[str, Any]:
        """A request's definition, with what these tools add to it."""
        tool = self.get(definition["name"], definition.get("namespace"))
        own = self._definitions[full_name(tool.name, tool.namespace)] if tool else {}
        # What a run announced is added anew, so that a later announcement can replace it.
        keys = own.keys() & {"annotations", "inputSchema"} - set(own.get("announced", ()))
        completed = {key: own[key] for key in sorted(keys)} | definition
        if "inputSchema" in keys and canonical_json(own["inputSchema"]) != canonical_json(completed["inputSchema"]):
            completed[GATE_SCHEMA] = own["inputSchema"]
        return completed

    def closest(self, name: str, count: int) -> list[str]:
        """Every name if there are no more than `count`, else those most like this one."""
        if len(self) <= count:
            return list(self)
        wanted = _letter_pairs(name)
        likeness = {other: len(wanted & pairs) / (len(wanted) + len(pairs)) for other, pairs in self._pairs.items()}
        return sorted(likeness, key=likeness.__getitem__, reverse=True)[:count]

    @cached_property
    def _pairs(self) -> dict[str, set[str]]:
        return {name: _letter_pairs(name) for name in self}

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def __reduce__(self) -> tuple[Any, ...]:
        # Validators do not pickle; their sources do.
        return Toolset.of, (self.definitions,)


def _key(definition: Mapping[str, Any]) -> str:
    return full_name(definition["name"], definition.get("namespace"))


def _completed(known: dict[str, Any], announced: dict[str, Any]) -> dict[str, Any]:
    """A definition with what an announcement adds. It lists those keys under `announced`, for the next to replace."""
    own = {key: value for key, value in known.items() if key not in ("announced", *known.get("announced", ()))}
    if "inputSchema" in own:
        return known
    return {**announced, **own, "announced": sorted(announced.keys() - own.keys() - {"announced"})}


def _letter_pairs(name: str) -> set[str]:
    return set(map("".join, pairwise(f" {name.lower()} ")))


@lru_cache(maxsize=256)
def _toolset(encoded: bytes) -> Toolset:
    return Toolset(read_definitions(msgspec.json.decode(encoded)))
