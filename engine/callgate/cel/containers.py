"""Equality, membership and indexing. Python's own would take `true` for 1, and count from the end at -1."""

import operator
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

from callgate.cel import types
from callgate.cel.budget import ITEM, SCAN, Budget
from callgate.cel.errors import CelError, quote
from callgate.cel.numbers import EXACT, alike
from callgate.cel.values import NONE, PLAIN, narrow, plain, type_of_value

KEYS = (str, int, float)
"""What a map can be asked for. A double is among them because it may equal an int."""

_PLAIN_CLASSES = frozenset(PLAIN)
_SAMPLED_KEYS = 8
_GLANCE = 32
"""Work for each item that Python itself compares or copies."""


def equal(budget: Budget, left: Any, right: Any) -> bool:
    left, right = plain(left), plain(right)
    type, other = type_of_value(left), type_of_value(right)
    if type is not other:
        return {type, other} == {types.INT, types.DOUBLE} and operator.eq(*alike(left, right))
    if type is types.OPTIONAL:
        return left is right if NONE in (left, right) else equal(budget, left.value, right.value)
    if type is not types.LIST and type is not types.MAP:
        return bool(budget.weigh(left, SCAN) == right)
    if len(left) != len(right):
        return False
    budget.spend(len(left) * ITEM)
    if type is types.LIST:
        return all(equal(budget, one, another) for one, another in zip(left, right, strict=True))
    return all(has_key(budget, right, key) and equal(budget, item, right[key]) for key, item in left.items())


def is_in(budget: Budget, value: Any, container: Any) -> bool:
    value = plain(value)
    if not isinstance(container, (list, tuple)):
        return has_key(budget, container, value)
    length = len(value) if type(value) is str else 0
    # Python's own test is right for what can equal no bool and needs no rounding.
    unmistakable = type(value) is str or (type(value) is int and 1 < abs(value) < EXACT)
    if unmistakable and _PLAIN_CLASSES.issuperset(map(type, container)):
        budget.spend(len(container) * (_GLANCE + length // _GLANCE))
        return value in container
    budget.spend(len(container) * ITEM)
    return any(equal(budget, value, item) for item in container)


def has_key(budget: Budget, mapping: Mapping[Any, Any], key: Any) -> bool:
    if budget.weigh(_as_key(key), SCAN) not in mapping:
        # A map of UUIDs holds no string, yet "not there" would be the wrong answer.
        for held in islice(mapping, _SAMPLED_KEYS):
            _as_key(held)
        return False
    if key not in (0, 1):
        return True
    budget.spend(len(mapping) * _GLANCE)
    return any(held == key and isinstance(held, bool) == isinstance(key, bool) for held in mapping)


def _as_key(key: Any) -> Any:
    if not isinstance(key, KEYS):
        raise CelError("only a string, an int or a bool can be a key")
    return key


def lookup(budget: Budget, mapping: Mapping[Any, Any], key: Any) -> Any:
    if not isinstance(key, str) and not has_key(budget, mapping, key):
        raise KeyError(key)
    return mapping[key]


def item_at(items: Sequence[Any], position: int | float) -> Any:
    if not 0 <= position < len(items) or position != int(position):
        raise CelError(f"a list of {len(items)} has no item {quote(position)}")
    return items[int(position)]


def concatenate(budget: Budget, left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    budget.spend((len(left) + len(right)) * _GLANCE)
    return [*left, *right]


def build_map(*keys_and_values: Any) -> dict[Any, Any]:
    built = {}
    for key, value in zip(map(plain, keys_and_values[::2]), keys_and_values[1::2], strict=True):
        if isinstance(_as_key(key), float):
            raise CelError("a double cannot be a key")
        if key in built:
            raise CelError(f"a map repeats the key {quote(key)}")
        built[key] = value
    return built


def merge(budget: Budget, maps: Sequence[Any]) -> dict[Any, Any]:
    """One map from many, of which no two may share a key."""
    keys_and_values: list[Any] = []
    for one in maps:
        mapping = narrow(one, types.MAP, "an entry")
        budget.spend((1 + 2 * len(mapping)) * ITEM)
        keys_and_values += chain.from_iterable(mapping.items())
    return build_map(*keys_and_values)
