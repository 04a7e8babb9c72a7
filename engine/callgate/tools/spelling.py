"""Camel case and snake case. Google and AWS use the first on the wire, and their SDKs and other providers the other."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")


def camel(fields: Mapping[str, Any]) -> dict[str, Any]:
    """One level with its keys in camel case, and without the nulls of a dumped SDK object."""
    spelled = {}
    for key, value in fields.items():
        if value is not None:
            spelled[camel_case(key) if "_" in key else key] = value
    return spelled


@lru_cache(maxsize=256)
def camel_case(key: str) -> str:
    """`input_schema` as `inputSchema`."""
    return re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key)


@lru_cache(maxsize=256)
def snake_case(key: str) -> str:
    """`inputSchema` as `input_schema`."""
    return "_".join(words_in(key))


def words_in(name: str) -> list[str]:
    """The words of a name in any case, in lower case and without digits: `listDBUsers_2` has list, db and users."""
    return [word.lower() for word in _WORD.findall(name)]
