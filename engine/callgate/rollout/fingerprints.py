"""Digests of calls and of other values, which are equal whatever the order of their keys."""

from callgate.formats.plain import plain
from callgate.ids import canonical_json, digest
from callgate.model import Call
from callgate.tools import full_name


def value_digest(value: object) -> str:
    """For a value of any type."""
    return digest(canonical_json(plain(value)))


def fingerprint(call: Call) -> str:
    """Equal for the same name and arguments. `1`, `1.0` and `true` all differ."""
    name = full_name(call.name, call.namespace) if call.namespace else call.name
    arguments = canonical_json(call.args) if call.args is not None else ascii((call.syntax, call.raw)).encode()
    return digest(ascii(name).encode() + arguments)
