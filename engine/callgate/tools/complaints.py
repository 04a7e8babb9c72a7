"""Finds each field that breaks a schema, for a message from which the model can put the call right at once.

The validator's own errors hold every failed branch of every `anyOf`, which is exponential in a recursive schema. Here
it only says whether a part fits, and the search follows the one branch that the model most likely meant.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

from callgate.tools import wording
from callgate.tools.dialects import Node, Rewrite, validator

# A part is validated once for each step that leads to it, so bounding the steps keeps the search linear.
_MAX_STEPS = 120
_MAX_FAULTS = 200
_MAX_ITEMS = 5
"""Wrong items to describe in one array, so that a long one leaves room for the other fields."""
_MAX_DESCRIBED, _MAX_NAMED = 1500, 400
"""Characters for faults in full, and then for names alone. A message shows 2,000 of a value."""


class Fault(NamedTuple):
    """One thing that is wrong."""

    field: str
    problem: str


@dataclass(frozen=True, slots=True)
class _Place:
    value: Any
    path: tuple[str | int, ...] = ()
    optional: bool = False
    steps: int = 0

    def inside(self, key: str | int, value: Any, optional: bool = False) -> "_Place":
        return _Place(value, (*self.path, key), optional, self.steps + 1)

    def again(self) -> "_Place":
        return _Place(self.value, self.path, self.optional, self.steps + 1)

    def fault(self, problem: str) -> Fault:
        return Fault(wording.field(self.path), problem)


def summary(faults: Sequence[Fault]) -> str:
    """The faults as one text. Those that there is no room to describe are still named."""
    described: list[str] = []
    named: list[str] = []
    room = _MAX_DESCRIBED
    for field, problem in dict.fromkeys(faults):
        room -= len(field) + len(problem) + 3
        if room >= 0:
            described.append(f"{field} {problem}")
        else:
            named.append(field)
    if named:
        described.append(f"also wrong: {wording.cut(', '.join(dict.fromkeys(named)), _MAX_NAMED)}")
    return "; ".join(described)


class Search:
    """Searches arguments for what breaks one schema."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._root = rewrite.schema
        self._definitions = rewrite.schema.get("$defs", {})
        self._patterns = rewrite.patterns
        self._validators: dict[tuple[int, str], Callable[[Any], bool]] = {}

    def faults(self, args: Mapping[str, Any]) -> list[Fault]:
        """What is wrong with the arguments, in their own order, with missing fields first."""
        return list(islice(self._faults(self._root, _Place(args)), _MAX_FAULTS))

    def _fits(self, schema: Node | bool, value: object, keyword: str = "") -> bool:
        """Whether the value fits the schema, or just one keyword of it."""
        if isinstance(schema, bool):
            return schema
        if (key := (id(schema), keyword)) not in self._validators:
            part = {keyword: schema[keyword]} if keyword else schema
            self._validators[key] = validator({**part, "$defs": self._definitions}).is_valid
        return self._validators[key](value)

    def _faults(self, schema: Node | bool, place: _Place) -> Iterator[Fault]:
        """At least one fault if the value does not fit, so that `_MAX_FAULTS` also bounds the search."""
        if self._fits(schema, place.value):
            return
        if isinstance(schema, bool):
            yield place.fault("is not allowed (leave it out)")
            return
        faults = self._causes(schema, place) if place.steps < _MAX_STEPS else iter(())
        yield next(faults, None) or place.fault(f"must fit {_shown(schema)}")
        yield from faults

    def _causes(self, node: Node, place: _Place) -> Iterator[Fault]:
        value = place.value
        if not self._may_hold(node, value):
            yield _wrong_kind([node], place)
            return
        for keyword, limit in wording.LIMITS.items():
            if keyword in node and not self._fits(node, value, keyword):
                bound = wording.cut(str(self._patterns.get(node[keyword], node[keyword])), 200)
                yield place.fault(f"{limit.format(bound)}, but is {wording.arrived(value)}")
        if isinstance(value, Mapping):
            yield from self._missing(node, place)
            yield from self._fields(node, place)
        elif isinstance(value, list | tuple):
            yield from self._items(node, place)
        for part in self._also(node, value):
            yield from self._faults(part, place.again())
        for keyword in ("anyOf", "oneOf"):
            if keyword in node and not self._fits(node, value, keyword):
                yield from self._choice(node[keyword], place)
        if "not" in node and self._fits(node["not"], value):
            yield place.fault(f"must not fit {_shown(node['not'])}")

    def _may_hold(self, node: Node, value: object) -> bool:
        return all(self._fits(node, value, keyword) for keyword in ("type", "enum", "const") if keyword in node)

    def _also(self, node: Node, value: object) -> Iterator[Node | bool]:
        """The other schemas that this same value must fit."""
        if "$ref" in node:
            yield self._target(node)
        yield from node.get("allOf", ())
        if "if" in node:
            yield node.get("then" if self._fits(node["if"], value) else "else", True)
        if isinstance(value, Mapping):
            yield from (schema for name, schema in node.get("dependentSchemas", {}).items() if name in value)

    def _target(self, node: Node) -> Node | bool:
        target: Node | bool = self._definitions[node["$ref"].rpartition("/")[2]]
        return target

    def _missing(self, node: Node, place: _Place) -> Iterator[Fault]:
        needs = [names for name, names in node.get("dependentRequired", {}).items() if name in place.value]
        for names in node.get("required", ()), *needs:
            for name in names:
                if name not in place.value:
                    wanted = wording.wanted(self.branches([node.get("properties", {}).get(name, True)]))
                    yield place.inside(name, None).fault(f"is missing (send {wanted})")

    def _fields(self, node: Node, place: _Place) -> Iterator[Fault]:
        properties, required = node.get("properties", {}), set(node.get("required", ()))
        patterns = node.get("patternProperties", {})
        matchers = [(validator({"pattern": pattern}).is_valid, schema) for pattern, schema in patterns.items()]
        for name, value in place.value.items():
            inner = place.inside(name, value, optional=name not in required)
            if not self._fits(node.get("propertyNames", True), name):
                yield inner.fault(f"has a name that does not fit {_shown(node['propertyNames'])}")
            schemas = [properties[name]] if name in properties else []
            schemas += [schema for matches, schema in matchers if matches(name)]
            if not schemas and node.get("additionalProperties") is False:
                absent = [other for other in properties if other not in place.value]
                meant = get_close_matches(wording.cut(name), absent, n=1)
                yield inner.fault(f"is not a known field ({f'call it `{meant[0]}`, or ' if meant else ''}leave it out)")
                continue
            for schema in schemas or [node.get("additionalProperties", True)]:
                yield from self._faults(schema, inner)

    def _items(self, node: Node, place: _Place) -> Iterator[Fault]:
        first, rest = node.get("prefixItems", ()), node.get("items", True)
        wrong = 0
        for position, item in enumerate(place.value):
            schema = first[position] if position < len(first) else rest
            if self._fits(schema, item):
                continue
            wrong += 1
            if wrong > _MAX_ITEMS:
                yield place.fault("has more wrong items after these")
                return
            yield from self._faults(schema, place.inside(position, item))

    def branches(self, schemas: Sequence[Node | bool]) -> list[Node]:
        """The alternatives that these schemas offer, with references followed and nested choices laid flat."""
        branches: list[Node] = []
        waiting, seen = list(reversed(schemas)), set()
        while waiting:
            schema = waiting.pop()
            if schema is False or id(schema) in seen:
                continue
            seen.add(id(schema))
            node = schema if isinstance(schema, dict) else {}
            if node.keys() & {"type", "enum", "const", "properties", "required"}:
                branches.append(node)
            elif "$ref" in node:
                waiting.append(self._target(node))
            elif inner := node.get("anyOf") or node.get("oneOf") or node.get("allOf", [])[:1]:
                waiting += reversed(inner)
            elif node.get("not") != {}:  # So zod writes `undefined`.
                branches.append(node)
        return branches

    def _choice(self, schemas: Sequence[Node | bool], place: _Place) -> Iterator[Fault]:
        value, branches = place.value, self.branches(schemas)
        if sum(self._fits(schema, value) for schema in schemas) > 1:
            yield place.fault("must fit exactly one of the schema's alternatives, but fits several")
        elif not (possible := [branch for branch in branches if self._may_hold(branch, value)]):
            yield _wrong_kind(branches, place)
        elif not isinstance(value, Mapping):
            yield from self._faults(possible[0], place.again())
        elif len(possible) > 1 and (tag := self._wrong_tag(possible, value)):
            tags = self.branches([branch["properties"][tag] for branch in possible])
            yield _wrong_kind(tags, place.inside(tag, value[tag]))
        else:
            yield from self._faults(min(possible, key=lambda branch: self._distance(branch, value)), place.again())

    def _wrong_tags(self, branch: Node, value: Mapping[str, Any]) -> list[str]:
        """The fields, such as `kind`, whose fixed values say that the model did not mean this branch."""
        return [
            name
            for name, schema in branch.get("properties", {}).items()
            if name in value and isinstance(schema, dict) and wording.options(schema)
            if not self._fits(schema, value[name])
        ]

    def _wrong_tag(self, branches: Sequence[Node], value: Mapping[str, Any]) -> str | None:
        """A field that rules out every branch."""
        first, *others = (self._wrong_tags(branch, value) for branch in branches)
        return next((name for name in first if all(name in tags for tags in others)), None)

    def _distance(self, branch: Node, value: Mapping[str, Any]) -> tuple[int, int, int]:
        """How unlike a branch an object is, by its own fields alone."""
        known = sum(name in value for name in branch.get("properties", ()))
        missing = sum(name not in value for name in branch.get("required", ()))
        return len(self._wrong_tags(branch, value)), -known, missing


def _wrong_kind(branches: Sequence[Node], place: _Place) -> Fault:
    fix = wording.fix(place.value, branches, place.optional)
    return place.fault(
        f"must be {wording.wanted(branches)}, but is {wording.arrived(place.value)}{fix and f' ({fix})'}"
    )


def _shown(schema: Node | bool) -> str:
    return f"the schema {wording.cut(json.dumps(schema, ensure_ascii=False), 200)}"
