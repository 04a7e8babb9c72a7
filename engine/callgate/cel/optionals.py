"""Optional values, such as `args.?force` gives: one value, or none."""

from collections.abc import Mapping, Sequence
from typing import Any

from callgate.cel import containers, types
from callgate.cel.budget import ITEM, Budget
from callgate.cel.errors import CelError
from callgate.cel.times import Duration, Timestamp
from callgate.cel.values import NONE, Optional, TypeName, narrow


def has_value(optional: Optional) -> bool:
    return optional is not NONE


def value_of(optional: Optional) -> Any:
    if optional is NONE:
        raise CelError("an optional has no value")
    return optional.value


def unless_null(value: Any) -> Optional:
    """A record's field is absent when it is null."""
    return NONE if value is None else Optional(value)


def unless_zero(value: Any) -> Optional:
    if isinstance(value, Timestamp | Duration):
        return Optional(value) if value.nanos else NONE
    return Optional(value) if value or isinstance(value, TypeName) else NONE


def field(mapping: Mapping[Any, Any], name: str) -> Optional:
    return Optional(mapping[name]) if name in mapping else NONE


def entry(budget: Budget, mapping: Mapping[Any, Any], key: Any) -> Optional:
    """`map[?key]`. What cannot be a key, such as null or a list, is absent, as in Google's evaluator."""
    is_held = isinstance(key, containers.KEYS) and containers.has_key(budget, mapping, key)
    return Optional(mapping[key]) if is_held else NONE


def item(items: Sequence[Any], position: int | float) -> Optional:
    return NONE if position < 0 or position >= len(items) else Optional(containers.item_at(items, position))


def unwrap(budget: Budget, optionals: Sequence[Any]) -> list[Any]:
    """The values of those that have one."""
    budget.spend(len(optionals) * ITEM)
    return [one.value for one in optionals if narrow(one, types.OPTIONAL, "an item") is not NONE]


def entry_if_present(budget: Budget, pair: Sequence[Any]) -> dict[Any, Any]:
    """A map of one key and its optional's value, or an empty one."""
    key, optional = pair
    return containers.build_map(key, optional.value) if unwrap(budget, [optional]) else {}
