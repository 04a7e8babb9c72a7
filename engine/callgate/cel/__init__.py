"""The Common Expression Language: parsed by cel-python, checked at load, and lowered once to Python functions.

text -> `syntax`, `grammar` -> `checker` -> `tree` -> `lowering` -> a function, which calls `functions` and `values`
"""

from callgate.cel.errors import CelError
from callgate.cel.expression import Expression, compile, condition, evaluate, fuse
from callgate.cel.messages import template
from callgate.cel.reads import EACH
from callgate.cel.syntax import source_of
from callgate.cel.types import (
    BOOL,
    DOUBLE,
    DYN,
    INT,
    STRING,
    TIMESTAMP,
    Closed,
    Enum,
    ListOf,
    MapOf,
    Record,
    Type,
    type_of,
)

__all__ = [
    "BOOL",
    "DOUBLE",
    "DYN",
    "EACH",
    "INT",
    "STRING",
    "TIMESTAMP",
    "CelError",
    "Closed",
    "Enum",
    "Expression",
    "ListOf",
    "MapOf",
    "Record",
    "Type",
    "compile",
    "condition",
    "evaluate",
    "fuse",
    "source_of",
    "template",
    "type_of",
]
