"""The tree for forms that are shorthand for others: optional fields and entries, and macros that build maps or sort."""

from collections.abc import Callable, Sequence
from typing import Any

from callgate.cel import containers, lists, optionals, tree, types, values
from callgate.cel.functions import METHODS
from callgate.cel.overloads import Overload
from callgate.cel.tree import Constant, Node
from callgate.cel.types import BOOL, LIST, MAP, OPTIONAL, STRING, ListOf, OptionalOf, Record, Type

NONE = Constant(OPTIONAL, "optional.none()", values.NONE)


def held(optional: Node) -> tree.Item:
    """A name for an optional's value, which no expression can write."""
    return tree.Item(types.held_by(optional.type), optional.text, "?")


def wrapped(node: Node) -> Node:
    """The value as an optional."""
    return tree.Wrap(OptionalOf(node.type), node.text, node, values.Optional)


def as_optional(node: Node) -> Node:
    """The node, which fails unless its value is an optional."""
    name = held(node)
    return (
        tree.IfPresent(OptionalOf(name.type), node.text, node, name.name, wrapped(name), NONE)
        if node.type is types.DYN
        else node
    )


def optional_field(select: tree.Select) -> Node:
    """`a.?b`, from `a.b`."""
    if isinstance(types.present(select.operand.type), Record):
        return tree.Wrap(OptionalOf(types.present(select.type)), select.text, select, optionals.unless_null)
    type = OptionalOf(select.type)
    overload = Overload((MAP, STRING), type, optionals.field)
    return tree.Apply(type, select.text, ".?", [overload], [select.operand, Constant(STRING, "", select.field)])


def has_value(text: str, optional: Node) -> Node:
    return tree.Apply(BOOL, text, "hasValue", METHODS["hasValue"], [optional])


def list_of_present(text: str, optional_items: list[Node]) -> Node:
    """`[?a, ?b]`."""
    type = ListOf(types.common([types.held_by(item.type) for item in optional_items]))
    return _finished(type, optionals.unwrap, tree.ListLiteral(LIST, text, optional_items))


def entry(key: Node, value: Node) -> Node:
    """`{key: value}`."""
    return tree.MapLiteral(MAP, value.text, [key, value])


def optional_entry(key: Node, optional: Node) -> Node:
    """`{?key: optional}`."""
    pair = tree.ListLiteral(LIST, optional.text, [key, optional])
    return _finished(MAP, optionals.entry_if_present, pair)


def merged(maps: Node) -> Node:
    """One map from a list of them."""
    return _finished(MAP, containers.merge, maps)


def sorted_by(keyed: Node, item: Type) -> Node:
    """The items from a list of `[key, item]`."""
    return _finished(ListOf(item), lists.sort_by, keyed)


def _finished(type: Type, run: Callable[..., Any], items: Node) -> Node:
    return tree.Apply(type, items.text, "", [Overload((LIST,), type, run, metered=True)], [items])


def either(nodes: Sequence[Node]) -> Type:
    """The type of whichever is chosen. An empty list or `optional.none()` takes the type of the others."""
    telling = [node for node in nodes if not _is_empty(node)]
    same_kind = len({node.type.kind for node in nodes}) == 1
    return types.common([node.type for node in (telling if telling and same_kind else nodes)])


def _is_empty(node: Node) -> bool:
    return (isinstance(node, tree.ListLiteral) and not node.items) or (
        isinstance(node, Constant) and node.value is values.NONE
    )
