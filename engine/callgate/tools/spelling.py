"""Keys in camel case, as Google and AWS spell them on the wire. Their SDKs and other providers use snake case."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any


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
