"""What is known of a value at load. Declared types are trusted: generated code does not test them again."""

import dataclasses
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import reduce
from types import NoneType, UnionType
from typing import Any, Literal, Union


class Type:
    """A kind of value. Its subclasses also know what the value holds."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __repr__(self) -> str:
        return self.kind


DYN = Type("dyn")
"""Any value. It may be a Python object that CEL has no type for, so `values.plain` sees it before use."""
NULL = Type("null")
BOOL = Type("bool")
INT = Type("int")
DOUBLE = Type("double")
NUMBER = Type("number")
"""An int or a double."""
STRING = Type("string")
TIMESTAMP = Type("timestamp")
DURATION = Type("duration")
TYPE = Type("type")


class Enum(Type):
    """A string that is one of a few. `hint` may name the value that a wrong word stands for."""

    def __init__(self, values: Iterable[str], hint: Callable[[str], str | None] | None = None) -> None:
        super().__init__("string")
        self.values = tuple(values)
        self.hint = hint


class ListOf(Type):
    """A list or a tuple."""

    def __init__(self, item: Type) -> None:
        super().__init__("list")
        self.item = item


class MapOf(Type):
    """A mapping. It is read by subscript, so its `__missing__` is heard."""

    def __init__(self, value: Type) -> None:
        super().__init__("map")
        self.value = value


class Closed(MapOf):
    """A map whose keys are known at load."""

    def __init__(self, name: str, keys: Collection[str]) -> None:
        super().__init__(DYN)
        self.name = name
        self.keys = keys


class Record(Type):
    """An object read by attributes. `via` gives the dotted path of each field that is not a plain attribute."""

    def __init__(self, name: str, fields: Mapping[str, Type], via: Mapping[str, str] | None = None) -> None:
        super().__init__("record")
        self.name = name
        self.fields = fields
        self.via = via or {}


class OptionalOf(Type):
    """A value or none, as `args.?name` gives."""

    def __init__(self, held: Type) -> None:
        super().__init__("optional")
        self.held = held


class Nullable(Type):
    """A value of one type, or null."""

    def __init__(self, present: Type) -> None:
        super().__init__("dyn")
        self.present = present


LIST = ListOf(DYN)
MAP = MapOf(DYN)
OPTIONAL = OptionalOf(DYN)

_SCALARS = {str: STRING, bool: BOOL, int: INT, float: NUMBER, datetime: TIMESTAMP}
_NUMERIC = frozenset({"int", "double", "number"})


def present(type: Type) -> Type:
    """The type of a value that is not null."""
    return type.present if isinstance(type, Nullable) else type


def item_of(type: Type) -> Type:
    """The type of what a macro or `in` finds in a list, or among a map's keys."""
    type = present(type)
    return type.item if isinstance(type, ListOf) else DYN


def held_by(type: Type) -> Type:
    """The type of an optional's value."""
    return type.held if isinstance(type, OptionalOf) else DYN


def is_a(type: Type, wanted: Type) -> bool:
    """Whether every value of a type has the wanted kind."""
    return type.kind == wanted.kind or wanted is DYN or (wanted is NUMBER and type.kind in _NUMERIC)


def may_be(type: Type, wanted: Type) -> bool:
    """Whether some value of a type has the wanted kind."""
    return is_a(present(type), wanted) or is_a(wanted, present(type))


def may_equal(one: Type, other: Type) -> bool:
    if NULL in (one, other):
        return {one.kind, other.kind} <= {"null", "dyn"}
    return may_be(one, present(other)) or {present(one).kind, present(other).kind} <= _NUMERIC


def common(types: Sequence[Type]) -> Type:
    """The narrowest type that holds them all."""
    return reduce(_either, types) if types else DYN


def _either(one: Type, other: Type) -> Type:
    if one is other:
        return one
    if isinstance(one, ListOf) and isinstance(other, ListOf):
        return ListOf(_either(one.item, other.item))
    if isinstance(one, OptionalOf) and isinstance(other, OptionalOf):
        return OptionalOf(_either(one.held, other.held))
    return next((type for type in (STRING, NUMBER, MAP) if is_a(one, type) and is_a(other, type)), DYN)


def a(kind: str) -> str:
    """A kind as a sentence names it."""
    return {"null": "null", "int": "an int", "optional": "an optional", "dyn": "any value"}.get(kind, f"a {kind}")


def type_of(annotation: Any, _records: dict[type, Record] | None = None) -> Type:
    """The type for an annotation. A dataclass gives a record of its public fields."""
    records = {} if _records is None else _records
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal and all(isinstance(value, str) for value in arguments):
        return Enum(arguments)
    if origin in (list, tuple, Sequence):
        return ListOf(common([type_of(item, records) for item in arguments if item is not ...]))
    if origin in (dict, Mapping):
        return MapOf(type_of(arguments[1], records))
    if origin in (Union, UnionType):
        either = common([type_of(choice, records) for choice in arguments if choice is not NoneType])
        return Nullable(either) if NoneType in arguments else either
    if not isinstance(annotation, type) or not dataclasses.is_dataclass(annotation):
        return _SCALARS.get(annotation, DYN)
    if annotation not in records:
        # Entered before its fields are, since one of them may be of this very class.
        fields: dict[str, Type] = {}
        records[annotation] = Record(annotation.__name__.lower(), fields)
        hints = typing.get_type_hints(annotation)
        fields.update({name: type_of(hints[name], records) for name in public_fields(annotation)})
    return records[annotation]


def public_fields(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass) if not field.name.startswith("_")]
