"""Schemas as they are really written, rewritten as JSON Schema 2020-12. No other module knows a dialect.

Older drafts, OpenAPI as Gemini speaks it, Ollama's types and common slips all mean something plain. A keyword that
cannot be understood is left out and noted, so that the rest is still checked.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import msgspec

from callgate.tools.patterns import readings
from callgate.tools.spelling import camel_case

Node = dict[str, Any]
"""A schema, or a part of one, as a JSON object."""

_MAX_DEPTH = 100

_ONE_SCHEMA = {
    *("items", "unevaluatedItems", "contains", "propertyNames", "not"),
    *("additionalProperties", "unevaluatedProperties", "if", "then", "else"),
}
_LISTED_SCHEMAS = {"prefixItems", "anyOf", "oneOf", "allOf"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_SIZES = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_CAMEL_CASED = {*_ONE_SCHEMA, *_LISTED_SCHEMAS, *_NAMED_SCHEMAS, *_SIZES, "additionalItems"}
# Gemini writes sizes as text, and people who type a schema quote other numbers and flags too.
_NEVER_TEXT = {
    *_SIZES,
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("additionalProperties", "uniqueItems", "nullable"),
}
_REFERENCES = ("$ref", "ref", "$dynamicRef", "$recursiveRef")
_DEFINITIONS = ("$defs", "defs", "definitions")
_IDS, _ANCHORS = ("$id", "id"), ("$anchor", "$dynamicAnchor")
# These only serve references, which are all followed here.
_DROPPED = {*_DEFINITIONS, *_IDS, *_ANCHORS, "$schema", "$vocabulary", "$recursiveAnchor", "contentSchema"}
_PYTHON_TYPES = {
    **{"str": "string", "int": "integer", "float": "number", "bool": "boolean"},
    **{"list": "array", "tuple": "array", "dict": "object", "none": "null"},
}
_NUMBERED_TYPES = dict(enumerate(("any", "string", "number", "integer", "boolean", "array", "object", "null")))
"""As Google's generated REST clients send them."""
_ANY_TYPE = {"any", "type_unspecified", ""}


class UnreadableError(ValueError):
    """Nothing can be checked against this schema."""


def validator(schema: Node) -> jsonschema_rs.Draft202012Validator:
    """The validator of a rewritten schema. `format` only describes a value, and no schema makes us fetch another."""
    return jsonschema_rs.Draft202012Validator(schema, offline=True, validate_formats=False)


def _compiles(schema: Node) -> bool:
    try:
        validator(schema)
    except ValueError:
        return False
    return True


class Rewrite:
    """One schema, rewritten so that each `$ref` in it is `#/$defs/N`.

    Raises:
        UnreadableError: It is no object, is nested too deeply, or its own `type`, `properties` or `$ref` is not valid.
    """

    def __init__(self, written: object) -> None:
        if not isinstance(written, dict):
            raise UnreadableError("it is not a JSON object")
        self._written = written
        self._targets: list[Node | bool] = []
        self._numbers: dict[int, int] = {}
        self.unchecked: list[str] = []
        """Each keyword that was left out, by its place."""
        self.patterns: dict[str, str] = {}
        """Each pattern as its author wrote it, by its rewritten form."""

        self.schema = self._node({**written, "nullable": None}, ())
        if lost := [keyword for keyword in ("type", "properties", "$ref") if keyword in self.unchecked]:
            raise UnreadableError(f"its `{lost[0]}` is not valid")
        # The list grows while it is read, as one definition refers to the next.
        for number, target in enumerate(self._targets):
            self.schema.setdefault("$defs", {})[str(number)] = self._schema(target, ("$ref",))

    def _schema(self, written: object, place: tuple[str, ...]) -> Node | bool:
        if isinstance(written, dict):
            return self._node(written, place)
        if isinstance(written, bool):
            return written
        self.unchecked.append(".".join(place))
        return True

    def _node(self, written: Node, place: tuple[str, ...]) -> Node:
        if len(place) > 2 * _MAX_DEPTH:
            raise UnreadableError(f"it is nested more than {_MAX_DEPTH} levels deep")
        keywords = _keywords(written)
        _update_draft(keywords)
        _read_required(keywords)
        _read_type(keywords)
        nullable = keywords.pop("nullable", False) is True
        node: Node = {}
        for keyword, value in keywords.items():
            try:
                node[keyword] = self._value(keyword, value, (*place, keyword))
            except LookupError:
                self.unchecked.append(".".join((*place, keyword)))
        return _or_null(node) if nullable else node

    def _value(self, keyword: str, value: Any, place: tuple[str, ...]) -> object:
        """What the keyword holds, rewritten. Raises LookupError if it has no meaning."""
        if keyword in _ONE_SCHEMA:
            if isinstance(value, dict | bool):
                return self._schema(value, place)
        elif keyword in _LISTED_SCHEMAS:
            if isinstance(value, list) and value:
                return [self._schema(item, (*place, str(position))) for position, item in enumerate(value)]
        elif keyword in _NAMED_SCHEMAS:
            if isinstance(value, dict):
                return dict(self._named(keyword, name, inner, place) for name, inner in value.items())
        elif keyword == "$ref":
            return self._reference(str(value))
        elif keyword == "pattern":
            return self._pattern(value)
        elif _compiles({keyword: value}):
            return value
        raise LookupError(keyword)

    def _named(self, keyword: str, name: str, written: object, place: tuple[str, ...]) -> tuple[str, Node | bool]:
        try:
            key = self._pattern(name) if keyword == "patternProperties" else name
        except LookupError:
            # Any name may be one that the pattern allows.
            self.unchecked.append(".".join((*place, name)))
            return "", True
        return key, self._schema(written, (*place, name))

    def _pattern(self, written: object) -> str:
        if isinstance(written, str):
            for pattern in readings(written):
                if _compiles({"pattern": pattern}):
                    self.patterns[pattern] = written
                    return pattern
        raise LookupError(written)

    def _reference(self, reference: str) -> str:
        target = _pointed_at(self._written, reference)
        if target is None:
            target = self._by_name[reference]
        if id(target) not in self._numbers:
            self._numbers[id(target)] = len(self._targets)
            self._targets.append(target)
        return f"#/$defs/{self._numbers[id(target)]}"

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return dict(_named_parts(self._written))


def _pointed_at(root: Node, reference: str) -> Node | bool | None:
    address, _, pointer = reference.partition("#")
    if address not in ("", root.get("$id")) or pointer[:1] not in ("", "/"):
        return None
    target: Any = root
    try:
        for step in unquote(pointer).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return target if isinstance(target, dict | bool) else None


def _named_parts(root: Node) -> Iterator[tuple[str, Node]]:
    """Parts that have an id or an anchor, and definitions that were pasted in with the model that refers to them."""
    parts: list[Any] = [root]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            parts += part.values()
            yield from ((part[key], part) for key in _IDS if isinstance(part.get(key), str))
            yield from ((f"#{part[key]}", part) for key in _ANCHORS if isinstance(part.get(key), str))
            for group in (part[key] for key in _DEFINITIONS if isinstance(part.get(key), dict)):
                for name, inner in group.items():
                    if isinstance(inner, dict):
                        yield from ((f"#/{key}/{name}", inner) for key in _DEFINITIONS)


def _keywords(written: Node) -> Node:
    """The keywords that are set, each under its standard name."""
    keywords = {}
    for key, value in written.items():
        # An SDK's dump spells out the fields that were not set.
        if key in _DROPPED or (value is None and key not in ("const", "default")):
            continue
        keyword = "$ref" if key in _REFERENCES else camel_case(key) if camel_case(key) in _CAMEL_CASED else key
        if keyword in _NEVER_TEXT and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                value = msgspec.json.decode(value)
        keywords[keyword] = value
    if keywords.get("properties") == []:  # PHP and Lua write an empty object so.
        keywords["properties"] = {}
    return keywords


def _update_draft(keywords: Node) -> None:
    further_items = keywords.pop("additionalItems", True)
    if isinstance(keywords.get("items"), list):
        keywords["prefixItems"], keywords["items"] = keywords["items"] or [True], further_items
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive) and bound in keywords:
            keywords[exclusive] = keywords.pop(bound)
    if isinstance(keywords.get("dependencies"), dict):
        for name, need in keywords.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(need, list) else "dependentSchemas"
            others = keywords.get(keyword)
            keywords[keyword] = {**others, name: need} if isinstance(others, dict) else {name: need}


def _read_required(keywords: Node) -> None:
    """Draft 3, and many who write by hand, put `required: true` on the property itself."""
    listed, properties = keywords.pop("required", []), keywords.get("properties")
    names = [name for name in (listed if isinstance(listed, list) else [listed]) if isinstance(name, str)]
    if isinstance(properties, dict):
        names += [
            name for name, inner in properties.items() if isinstance(inner, dict) and inner.get("required") is True
        ]
    if names:
        keywords["required"] = list(dict.fromkeys(names))


def _read_type(keywords: Node) -> None:
    """Gemini writes `STRING`, and Ollama writes `int | str` as `integer, string`."""
    written = keywords.get("type")
    if type(written) is int:
        written = _NUMBERED_TYPES.get(written)
    words = re.split(r"[,|]", written) if isinstance(written, str) else written
    if not isinstance(words, list):
        return
    words = [str(word).strip().lower() for word in words]
    types = list(dict.fromkeys(_PYTHON_TYPES.get(word, word) for word in words))
    keywords["type"] = types[0] if len(types) == 1 else types
    if _ANY_TYPE.intersection(types):
        del keywords["type"]
    if isinstance(options := keywords.get("enum"), list):
        if "string" not in types and "type" in keywords:  # Gemini's `enum` holds only strings, whatever the type.
            options = list(map(_unquoted, options))
        # OpenAI's guide makes an enum optional by adding null to its type alone.
        keywords["enum"] = [*options, None] if "null" in types and None not in options else options


def _unquoted(option: object) -> object:
    """The number or the boolean that a text spells, or else the option as it is."""
    if isinstance(option, str):
        with suppress(ValueError):
            return msgspec.json.decode(option.lower(), type=int | float | bool)
    return option


def _or_null(node: Node) -> Node:
    """Where `type` is all that refuses null, widening it keeps `properties` where they were."""
    if isinstance(node.get("type"), str) and not node.keys() & {"enum", "const", "anyOf", "oneOf", "allOf", "$ref"}:
        return {**node, "type": list(dict.fromkeys([node["type"], "null"]))}
    return {"anyOf": [node, {"type": "null"}]}
