"""An SDK's objects as the documents they were made from. No SDK is imported: all of them are pydantic models."""

from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import Any

from callgate.formats.envelope import Document

ASSEMBLED = "_assembled_by_sdk"
"""A key that marks a body which an SDK's helper put together, perhaps from a stream that broke off."""

MAPPINGS = (dict, Mapping)
"""For `isinstance`, which finds a dict several times faster by its own class."""

# What SDK helpers derive holds repaired JSON, or all of the stream so far.
_DERIVED = frozenset({"snapshot", "parsed", "parsed_arguments", "parsed_output", "automatic_function_calling_history"})
_KEYWORDS = {"async_": "async", "from_": "from"}
_AS_THEY_ARE = frozenset({str, int, float, bool, dict, bytes, type(None)})


def is_model(value: object) -> bool:
    """Whether this is an SDK's object."""
    return hasattr(type(value), "__pydantic_fields_set__")


def as_document(source: Any) -> Document | None:
    """A body or an event as a dict, or None if it is neither."""
    kind: Any = type(source)
    if issubclass(kind, dict):
        return source  # type: ignore[no-any-return]
    if (names := _wire_names(kind)) is None:
        return dict(source) if isinstance(source, Mapping) else None
    document = _fields(source, names)
    if "chunk" in document and document.get("type") == "chunk" and isinstance(document["chunk"], dict):
        return document["chunk"]
    if "choices" in document and kind.__name__.startswith("ParsedChatCompletion"):
        document[ASSEMBLED] = True
    return document


def _fields(model: Any, names: dict[str, str]) -> Document:
    """What was sent, under its wire names. `model_dump` is slower, and warns of values that the SDK does not know."""
    given = model.__pydantic_fields_set__
    document = {}
    for name, value in model.__dict__.items():
        if (name in given or value) and name in names:
            document[names[name]] = value if type(value) in _AS_THEY_ARE else _converted(value)
    if extra := model.__pydantic_extra__:
        for name, value in extra.items():
            if name not in _DERIVED:
                document[name] = value if type(value) in _AS_THEY_ARE else _converted(value)
    return document


def _converted(value: Any) -> Any:
    # `isinstance` is slow to say no of a model, whose class has hooks for its attributes.
    kind: Any = type(value)
    if issubclass(kind, list):
        return [*map(_converted, value)]
    if (names := _wire_names(kind)) is not None:
        return _fields(value, names)
    return value.value if isinstance(value, Enum) else value


@lru_cache(maxsize=2048)
def _wire_names(kind: Any) -> dict[str, str] | None:
    """The wire name of each field that is not derived, or None if this is no SDK's class."""
    if not hasattr(kind, "__pydantic_fields_set__"):
        return None
    return {name: field.alias or name for name, field in kind.model_fields.items() if name not in _DERIVED}


def as_sent(block: Document) -> Document:
    """A block or an item as its provider takes it back, also if it was dumped from an SDK's object."""
    kept = {key: value for key, value in block.items() if value is not None and key not in _DERIVED}
    return {_KEYWORDS.get(key, key): value for key, value in kept.items()}


def attribute(holder: object, name: str) -> Any:
    """One field of a mapping or of an SDK's object, or None. Nothing else is converted."""
    if holder is None:
        return None
    return holder.get(name) if isinstance(holder, MAPPINGS) else getattr(holder, name, None)
