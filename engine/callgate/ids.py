"""New ids, and digests that tell equal values from unequal ones."""

import os
import string
from hashlib import blake2b
from itertools import count

import msgspec

_ALPHABET = string.ascii_letters + string.digits
_AS_LETTERS = bytes(ord(_ALPHABET[byte % len(_ALPHABET)]) for byte in range(256))
_new_hash = blake2b(digest_size=12).copy

canonical_json = msgspec.json.Encoder(order="sorted").encode
"""The same bytes for equal values, in whatever order their keys are."""

_prefix: str
_serial: "count[int]"


def _seed() -> None:
    # A random prefix and a count: a twentieth of the cost of a UUID.
    global _prefix, _serial
    _prefix, _serial = os.urandom(8).hex(), count(1)


_seed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_seed)


def new_id() -> str:
    """An id that is unique across processes. It can be guessed from another, so it is no secret."""
    return f"{_prefix}-{next(_serial)}"


def new_call_id() -> str:
    """A call's id that every provider accepts: nine letters and digits, since Mistral takes nothing else."""
    return os.urandom(9).translate(_AS_LETTERS).decode()


def digest(data: bytes) -> str:
    """24 hex digits. Snapshots, stores and logs hold them, so they must stay the same."""
    hash = _new_hash()
    hash.update(data)
    return hash.hexdigest()


def text_digest(text: str) -> str:
    return digest(text.encode(errors="surrogatepass"))
