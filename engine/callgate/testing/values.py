"""Findings about values: an expression takes an argument or a memory for something that it cannot be."""

import json
from collections.abc import Iterator
from typing import Any

from callgate import cel
from callgate.cel import tree
from callgate.model import did_you_mean
from callgate.policy import Policy
from callgate.policy.checks import selected
from callgate.policy.parts import Use
from callgate.policy.rules import Memory
from callgate.testing.demands import Demand, Path, demands, demands_as_whole
from callgate.testing.finding import Finding, Kind, at
from callgate.tools import Schema, Toolset, wording

Shape = dict[str, Any]
"""One alternative of a JSON Schema."""

_JSON_TYPES = {
    **dict.fromkeys(("int", "double", "number"), "number"),
    "string": "string",
    "bool": "boolean",
    "list": "array",
    "map": "object",
    "null": "null",
}
_PYTHON_TYPES = {int: "number", float: "number", str: "string", bool: "boolean", list: "array", dict: "object"}
_KEY = frozenset({"string", "int", "bool"})
_MAX_SHOWN = 8


def find_in_values(policy: Policy, tools: Toolset | None) -> Iterator[Finding]:
    """Each use that no value could satisfy, by the tools' schemas and by what `remember` is written to keep."""
    wanted = _wanted_kinds(policy)
    memories = {memory.name: memory for memory in policy.memories}
    for use in policy.uses():
        if use.origin.document.is_pack:
            continue
        schemas = [schema for name in selected(use.tools, tools) if (schema := tools[name].schema)] if tools else []
        kinds, given = wanted.get(use.expression), _JSON_TYPES.get(use.expression.type.kind)
        if kinds and given and given not in {_JSON_TYPES[kind] for kind in kinds}:
            problem = f"`{use.expression.source}` has the type {given}, so it always fails here."
            yield at(use.origin, "wrong_type", f"{use.subject}: {problem}")
        for demand in _demands_of(use, kinds):
            shapes = _shapes(demand.path, schemas, memories)
            for kind, problem in (*_problems(demand, shapes, policy), *_failures(demand, shapes, use)):
                yield at(use.origin, kind, f"{use.subject}: {problem}")


def _wanted_kinds(policy: Policy) -> dict[cel.Expression, frozenset[str]]:
    """What an expression as a whole must give."""
    wanted = {rule.condition: frozenset({"bool"}) for rule in policy.rules}
    for view in policy.views:
        wanted |= {counter.add: frozenset({"number"}) for counter in view.counters.values()}
        wanted |= {counter.by: _KEY | {"list"} for counter in view.counters.values() if counter.by}
        wanted |= {memory.key: _KEY for memory in view.memories.values() if memory.key}
    return wanted


def _demands_of(use: Use, wanted: frozenset[str] | None) -> Iterator[Demand]:
    node = use.expression.node
    yield from demands(node)
    if wanted and node.type.kind not in _JSON_TYPES:
        yield from demands_as_whole(node, wanted)


def _shapes(path: Path, schemas: list[Schema], memories: dict[str, Memory]) -> list[Shape]:
    """What the value at this path may be. Empty if nothing is known."""
    if path[0] == "args" and path[1:]:
        return [shape for schema in schemas for shape in schema.at(path[1:])]
    if path == ("result", "text"):
        return [{"type": "string"}]
    if path[:2] != ("rollout", "memory") or not path[2:] or (memory := memories.get(str(path[2]))) is None:
        return []
    if memory.key and not path[3:]:
        return [{"type": "object", "never_null": True}]
    within_value = path[4:] if memory.key else path[3:]
    return Schema({"properties": {"value": _shape_of(memory.value.node)}}).at(("value", *within_value))


def _shape_of(node: tree.Node) -> Shape:
    """What an expression gives, as far as its source shows."""
    if isinstance(node, tree.MapLiteral):
        pairs = list(zip(node.keys_and_values[::2], node.keys_and_values[1::2], strict=True))
        known = {str(key.value): _shape_of(value) for key, value in pairs if isinstance(key, tree.Constant)}
        return {"type": "object", "properties": known if len(known) == len(pairs) else {}}
    return {"type": _JSON_TYPES[node.type.kind]} if node.type.kind in _JSON_TYPES else {}


def _problems(demand: Demand, shapes: list[Shape], policy: Policy) -> Iterator[tuple[Kind, str]]:
    if not shapes:
        return
    subject, is_memory = _source(demand.path), demand.path[0] == "rollout"
    types = sorted({name for shape in shapes for name in _types(shape)})
    described = f"`{subject}` has the type {' or '.join(types)}"

    if demand.kinds and "any" not in types and {_JSON_TYPES.get(kind) for kind in demand.kinds}.isdisjoint(types):
        fix = " To keep a result's fields, write `value: result.json`." if is_memory and demand.field else ""
        yield "wrong_type", f"{described}, so `{demand.text}` always fails.{fix}"
    elif demand.field is not None and (known := _fields(shapes)) and demand.field not in known:
        yield "unknown_field", f"`{subject}` has no field `{demand.field}`.{did_you_mean(demand.field, known)}"

    for value in _impossible(demand, shapes, policy):
        allowed = [one for shape in shapes for one in _enum(shape) or ()]
        if value is None:
            cause = "a memory with a `key` is a map, and empty at first. Test `KEY in` it."
        elif allowed and _PYTHON_TYPES[type(value)] in types:
            hint = did_you_mean(str(value), [one for one in allowed if isinstance(one, str)])
            shown = list(dict.fromkeys(map(_shown, allowed)))
            cause = f"it is one of {', '.join(shown[:_MAX_SHOWN])}{' and more' if shown[_MAX_SHOWN:] else ''}.{hint}"
        else:
            cause = f"it has the type {' or '.join(types)}."
        yield "impossible_value", f"`{subject}` is never {_shown(value)}: {cause}"


def _failures(demand: Demand, shapes: list[Shape], use: Use) -> Iterator[tuple[Kind, str]]:
    """Uses that fail on a value which has a type that fits, or which the schema expressly allows."""
    subject = _source(demand.path)
    if demand.is_timestamp and any(shape.get("format") == "date" for shape in shapes):
        fix = f'Name its zone: `timestamp({subject}, "UTC")`.'
        yield "wrong_type", f"`{subject}` is a plain date, so `{demand.text}` always fails. {fix}"
    may_be_null = any("null" in _types(shape) for shape in shapes)
    if demand.has_fallback and demand.kinds and may_be_null and "null" not in use.expression.source:
        problem = f"`{subject}` may be null, which `orValue` does not replace, and `{demand.text}` then fails."
        yield "optional_argument", f"{problem} Test for null, or compare with `==`."


def _impossible(demand: Demand, shapes: list[Shape], policy: Policy) -> list[Any]:
    """The values that the use compares with in vain. A var's list may serve other tools too, so one fit is enough."""
    values: list[Any] = []
    if isinstance(demand.equals, tree.Constant):
        values = [demand.equals.value]
    elif demand.equals:
        values = _var(demand.equals, policy)
    elif demand.among and (constants := tree.constants_in(demand.among)) is not None:
        values = constants
    elif demand.among:
        values = [item for var in _var(demand.among, policy) if isinstance(var, list) for item in var]
        values = [] if any(_fits(value, shape) for value in values for shape in shapes) else values[:1]
    return [value for value in values if not any(_fits(value, shape) for shape in shapes)]


def _var(node: tree.Node, policy: Policy) -> list[Any]:
    """The value of the var that this node reads, as a list of one. An empty var is a blank for rollouts to fill."""
    path = tree.path_of(node) or ()
    return [policy.vars[path[1]]] if len(path) == 2 and path[0] == "vars" and policy.vars[path[1]] else []


def _fits(value: object, shape: Shape) -> bool:
    if value is None:
        # A test for null is a precaution, whatever the schema says.
        return "never_null" not in shape
    if type(value) not in _PYTHON_TYPES:
        return True
    if (allowed := _enum(shape)) is not None:
        return value in allowed
    return not _types(shape).isdisjoint(("any", _PYTHON_TYPES[type(value)]))


def _enum(shape: Shape) -> list[Any] | None:
    return [shape["const"]] if "const" in shape else shape.get("enum")


def _types(shape: Shape) -> set[str]:
    if (allowed := _enum(shape)) is not None:
        return {_PYTHON_TYPES.get(type(value), "null") for value in allowed}
    return {"number" if name == "integer" else name for name in wording.types(shape) or ["any"]}


def _fields(shapes: list[Shape]) -> set[str]:
    """The fields that an object can have, or none if it may have any."""
    objects = [shape for shape in shapes if not _types(shape).isdisjoint(("object", "any"))]
    for shape in objects:
        has_more = shape.get("additionalProperties", False) is not False
        if has_more or not shape.get("properties") or shape.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"}:
            return set()
    return {name for shape in objects for name in shape["properties"]}


def _source(path: Path) -> str:
    return "".join("[]" if step is None else f".{step}" for step in path).removeprefix(".")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
