"""One tool's JSON Schema: whether arguments fit it, and what it says of an argument."""

from collections.abc import Mapping, Sequence
from typing import Any

from callgate.tools import wording
from callgate.tools.complaints import Fault, Search, summary
from callgate.tools.dialects import Node, Rewrite, validator
from callgate.tools.leaks import swallowed


class Schema:
    """A schema in any dialect. One that cannot be read raises nothing, and accepts no arguments.

    `also` is a second schema that arguments must fit. Only `accepts` and `complaint` consult it.
    """

    __slots__ = ("_also", "_is_valid", "_search", "_top", "arguments", "problem", "source", "unchecked")

    def __init__(self, written: object, also: "Schema | None" = None) -> None:
        self._also = also
        self.problem = ""
        """Why the schema cannot be read at all, if that is so."""
        try:
            rewrite = Rewrite(written)
            self._is_valid = validator(rewrite.schema).is_valid
        except (ValueError, RecursionError) as error:
            self.problem = wording.cut(str(error).partition("\n")[0], 200)
            rewrite = Rewrite({"not": {}})
            self._is_valid = validator(rewrite.schema).is_valid
        self.source: Node = rewrite.schema
        """The schema as JSON Schema 2020-12."""
        self.unchecked: Sequence[str] = rewrite.unchecked
        """The places of keywords that could not be understood, such as `properties.a.$ref`. They refuse nothing."""
        self._search = Search(rewrite)
        # pydantic gives a recursive model as a bare reference to its definition.
        self._top = self._followed(self.source)
        self.arguments: Mapping[str, Any] = self._top.get("properties", {})
        """The schema of each declared argument."""

    def accepts(self, args: Mapping[str, Any]) -> bool:
        """Whether the arguments fit, and none has swallowed another."""
        if self._also and not (self._also.accepts(args) or self._also.accepts(self._as_meant(args))):
            return False
        for value in args.values():
            if type(value) is str and "<" in value:
                return self._is_valid(args) and not self._leaks(args)
        return self._is_valid(args)

    def complaint(self, args: Mapping[str, Any]) -> str:
        """Each wrong field, with what arrived and what is wanted. It is empty if the schema accepts the arguments."""
        if self.problem:
            return f"no arguments can, since the schema cannot be read ({self.problem})"
        own = summary([*self._leaks(args), *self._search.faults(args)])
        return self._also.complaint(self._as_meant(args)) if self._also and not own else own

    def _as_meant(self, value: Any, path: tuple[str | None, ...] = ()) -> Any:
        """The value less each null that stands for an argument left out.

        OpenAI's strict mode requires every argument, so the model must send null for one that `also` makes optional.
        """
        assert self._also
        if not isinstance(value, list | dict) or not (declared := self._also.at(path)):
            return value
        if isinstance(value, list):
            return [self._as_meant(item, (*path, None)) for item in value]
        forced = _required(self.at(path)) - _required(declared)
        return {
            name: self._as_meant(inner, (*path, name))
            for name, inner in value.items()
            if inner is not None or name not in forced
        }

    def _leaks(self, args: Mapping[str, Any]) -> list[Fault]:
        absent = self.arguments.keys() - args.keys()
        return [
            Fault(wording.field([name]), f"holds call markup that has swallowed `{other}` (send each by itself)")
            for name, value in args.items()
            if absent and type(value) is str and "<" in value and (other := swallowed(name, value, absent))
        ]

    def forbids(self, argument: str) -> bool:
        """Whether the schema is closed and has no such argument."""
        closed = self._top.get("additionalProperties") is False and "patternProperties" not in self._top
        return closed and argument not in self.arguments

    def at(self, path: Sequence[str | None]) -> list[Node]:
        """Each alternative that the schema declares at this path, in which None stands for any item of an array."""
        found = self._search.branches([self.source])
        for step in path:
            inner = [node.get("items") if step is None else node.get("properties", {}).get(step) for node in found]
            found = self._search.branches([schema for schema in inner if schema is not None])
        return found

    def declares(self, path: Sequence[str]) -> bool:
        """Whether the schema declares the argument at this path."""
        return self._parent(path) is not None

    def may_omit(self, path: Sequence[str]) -> bool:
        """Whether the schema declares the argument at this path, and does not require it."""
        parent = self._parent(path)
        return parent is not None and path[-1] not in parent.get("required", ())

    def _parent(self, path: Sequence[str]) -> Node | None:
        parent, schema = None, self._top
        for key in path:
            if not isinstance(schema, dict) or key not in schema.get("properties", ()):
                return None
            parent, schema = schema, schema["properties"][key]
        return parent

    def _followed(self, node: Node) -> Node:
        if "$ref" not in node or "properties" in node:
            return node
        target = self.source["$defs"][node["$ref"].rpartition("/")[2]]
        return target if isinstance(target, dict) else node


def _required(alternatives: list[Node]) -> set[str]:
    return {name for node in alternatives for name in node.get("required", ())}
