"""An expression after checking: every name resolved, every macro recognised, and a type on every node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callgate.cel.errors import quote
from callgate.cel.overloads import Overload
from callgate.cel.types import BOOL, Type

Path = tuple[str, ...]
"""A variable and the constant keys or fields read from it, such as `("args", "amount")`."""


@dataclass(slots=True, eq=False, repr=False)
class Node:
    type: Type
    text: str
    """The source, for errors."""

    @property
    def subject(self) -> str:
        return quote(self.text)


@dataclass(slots=True, eq=False, repr=False)
class Constant(Node):
    value: Any


@dataclass(slots=True, eq=False, repr=False)
class Failure(Node):
    """A mistake that counts only if evaluation reaches it. Only unchecked expressions have these."""

    message: str


@dataclass(slots=True, eq=False, repr=False)
class Variable(Node):
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Item(Node):
    """A macro's variable."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Bound(Item):
    """The variable of a `cel.bind`. If its value failed, so does each use of it."""


@dataclass(slots=True, eq=False, repr=False)
class Select(Node):
    operand: Node
    field: str


@dataclass(slots=True, eq=False, repr=False)
class Has(Node):
    operand: Node
    field: str


@dataclass(slots=True, eq=False, repr=False)
class ListLiteral(Node):
    items: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class MapLiteral(Node):
    keys_and_values: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Apply(Node):
    name: str
    overloads: list[Overload]
    """Those that the arguments' types allow."""
    arguments: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Equal(Node):
    left: Node
    right: Node
    negated: bool


@dataclass(slots=True, eq=False, repr=False)
class In(Node):
    value: Node
    container: Node


@dataclass(slots=True, eq=False, repr=False)
class Logic(Node):
    decisive: bool
    """The value that settles the result: true for `||`, false for `&&`."""
    operands: list[Node]


@dataclass(slots=True, eq=False, repr=False)
class Choice(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(slots=True, eq=False, repr=False)
class Macro(Node):
    name: str
    collection: Node
    variable: str
    test: Node
    result: Node
    """What is collected for each item that passes the test."""
    key: str | None = None
    """With two variables, the first: a position or a key. `variable` is then the item or the value."""


@dataclass(slots=True, eq=False, repr=False)
class Bind(Node):
    variable: str
    value: Node
    body: Node


@dataclass(slots=True, eq=False, repr=False)
class Wrap(Node):
    """Makes an optional of a value as it is, so that a record stays one."""

    value: Node
    make: Callable[[Any], object]


@dataclass(slots=True, eq=False, repr=False)
class IfPresent(Node):
    """`then`, with the optional's value as `variable`, or `otherwise` if it has none."""

    optional: Node
    variable: str
    then: Node
    otherwise: Node


TRUE = Constant(BOOL, "true", True)


def constants_in(node: Node) -> list[Any] | None:
    """The values of a list that is written out in constants."""
    if not isinstance(node, ListLiteral):
        return None
    constants = [item.value for item in node.items if isinstance(item, Constant)]
    return constants if len(constants) == len(node.items) else None


def path_of(node: Node) -> Path | None:
    """The path that the node reads, if it is nothing but a variable and fields."""
    if isinstance(node, Variable):
        return (node.name,)
    if isinstance(node, Select) and (path := path_of(node.operand)):
        return (*path, node.field)
    return None
