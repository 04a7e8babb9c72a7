"""Turns a checked expression into Python.

Lowering a node gives a Python expression for its value, and may first write statements. Whatever can go wrong is
an ordinary exception. Where Python's own operator means the same for the types at hand, it is used in line.
"""

import ast
import operator
from collections.abc import Callable, Iterable
from itertools import permutations
from typing import Any

from callgate.cel import containers, control, numbers, strings, tree, types, values
from callgate.cel import python as py
from callgate.cel.budget import MAX_STEPS, SCAN, Budget
from callgate.cel.errors import CelError, unless_failed
from callgate.cel.overloads import dispatcher
from callgate.cel.python import Expr, load
from callgate.cel.tree import Constant, Node, Path
from callgate.cel.types import BOOL, DYN, INT, LIST, MAP, NULL, NUMBER, STRING, Record, Type

_ORDERINGS: dict[str, type[ast.cmpop]] = {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE}
_MAX_NESTING = 14
# What comes from outside under these kinds is not plain yet: a timestamp is a datetime, a record any object.
_FOREIGN = ("dyn", "timestamp", "record")


class Lowering:
    """Writes one function, which may hold many expressions."""

    def __init__(self, variables: Iterable[str]) -> None:
        self.out = py.Writer()
        self.items: dict[str, str] = {}
        """Python's name for each macro variable in scope."""
        self._variables = {name: self.out.fresh() for name in variables}
        self._shared: dict[tuple[Path, str, Type], tuple[str, Expr]] | None = {}
        """For each path that was read, the variable that keeps its value, and the expression that sets it."""
        self._budget: str | None = None
        self._steps: str | None = None

    def finish(self) -> Callable[..., Any]:
        """The function, which takes the variables in order."""
        return self.out.finish(list(self._variables.values()))

    def expression(self, node: Node, wanted: Type) -> Expr:
        """A whole expression, with its own budget and count of steps if it needs them."""
        start = self.out.mark()
        value = self.value_as(node, wanted)
        if self._budget:
            self.out.assign(self._budget, self.out.call(Budget), at=start)
        if self._steps:
            self.out.assign(self._steps, self.out.value(MAX_STEPS), at=start)
        self._budget = self._steps = None
        return value

    def budget(self) -> Expr:
        """The present expression's `Budget`, which is made only if this is called."""
        self._budget = self._budget or self.out.fresh()
        return load(self._budget)

    def steps(self) -> str:
        """The variable that counts down the present expression's steps."""
        self._steps = self._steps or self.out.fresh()
        return self._steps

    def value(self, node: Node) -> Expr:
        """The node's value, which may not be plain yet."""
        out = self.out
        match node:
            case Constant():
                return out.value(node.value)
            case tree.Variable():
                return load(self._variables[node.name])
            case tree.Bound():
                return out.call(unless_failed, load(self.items[node.name]))
            case tree.Item():
                return load(self.items[node.name])
            case tree.Select():
                return self._select(node.operand, node.field)
            case tree.Apply():
                return self._apply(node) if len(node.overloads) == 1 else self._dispatch(node)
            case tree.Equal():
                return py.negate(self._equal(node)) if node.negated else self._equal(node)
            case tree.In():
                return self._in(node)
            case tree.Has() if isinstance(types.present(node.operand.type), Record):
                return py.compare(self._select(node.operand, node.field), ast.IsNot, out.value(None))
            case tree.Has():
                return py.compare(out.value(node.field), ast.In, self.value_as(node.operand, MAP))
            case tree.ListLiteral():
                return py.list_of(*map(self.value, node.items))
            case tree.MapLiteral():
                return out.call(containers.build_map, *map(self.value, node.keys_and_values))
            case tree.Failure():
                out.raise_(out.call(CelError, out.value(node.message)))
                return out.value(CelError)  # Never reached.
            case tree.Choice():
                return control.choice(self, node)
            case tree.Wrap():
                return out.call(node.make, self.value(node.value))
            case tree.IfPresent():
                return control.if_present(self, node)
            case _ if out.nesting > _MAX_NESTING:
                return self._in_inner_function(node)
            case tree.Logic():
                return control.logic(self, node)
            case tree.Bind():
                return control.bind(self, node)
        assert isinstance(node, tree.Macro)
        return control.macro(self, node)

    def value_as(self, node: Node, wanted: Type) -> Expr:
        """The node's value, plain and of the wanted kind."""
        if node.type.kind not in _FOREIGN and types.is_a(node.type, wanted):
            return self.value(node)
        path = tree.path_of(node)
        if path is None or self._shared is None:
            return self._narrowed(node, wanted)
        # Read at first need and then kept. A read that fails keeps nothing, so it fails each rule in turn.
        key = path, node.text, wanted
        is_first = key not in self._shared
        if is_first:
            name = self.out.fresh()
            self._shared[key] = name, py.keep(name, self._narrowed(node, wanted))
        name, read = self._shared[key]
        if is_first and not self.items:
            return read
        self.out.start_as_none(name)
        return py.choose(py.compare(load(name), ast.Is, self.out.value(None)), read, load(name))

    def _narrowed(self, node: Node, wanted: Type) -> Expr:
        return self._guarded(self.value(node), values.classes_of(wanted), values.narrow, wanted, node.subject)

    def collection(self, node: Node) -> Expr:
        """The node's value as a plain list or map."""
        if node.type.kind in ("list", "map"):
            return self.value(node)
        return self._guarded(self.value(node), values.classes_of(LIST, MAP), values.collection, node.subject)

    def _guarded(self, value: Expr, classes: frozenset[type], convert: Callable[..., Any], *details: object) -> Expr:
        """Test the value's class in line, and call `convert` only for another."""
        out, name = self.out, self.out.fresh()
        actual = out.call(type, py.keep(name, value))
        if len(classes) == 1:
            expected = py.compare(actual, ast.Is, out.value(*classes))
        else:
            expected = py.compare(actual, ast.In, out.value(classes))
        return py.choose(expected, load(name), out.call(convert, load(name), *map(out.value, details)))

    def _weighed(self, node: Node, value: Expr, work: int) -> Expr:
        """Outside a macro a string is passed over once, which needs no counting."""
        if not work or not self.items or isinstance(node, Constant) or not types.may_be(node.type, STRING):
            return value
        return py.call(py.attribute(self.budget(), "weigh"), value, self.out.value(work))

    def _in_inner_function(self, node: Node) -> Expr:
        """Python allows only so many nested blocks, but counts afresh in each function."""
        shared, self._shared, name = self._shared, None, self.out.fresh()
        with self.out.def_(name, self.steps()):
            self.out.return_(self.value(node))
        self._shared = shared
        return py.call(load(name))

    def _select(self, operand: Node, field: str) -> Expr:
        record = types.present(operand.type)
        if not isinstance(record, Record):
            return py.subscript(self.value_as(operand, MAP), self.out.value(field))
        value = self.value(operand)
        if record is not operand.type:
            value = self.out.call(values.not_null, value, self.out.value(operand.subject))
        for name in record.via.get(field, field).split("."):
            value = py.attribute(value, name)
        return value

    def _dispatch(self, node: tree.Apply) -> Expr:
        work = map(max, *(overload.work for overload in node.overloads))
        arguments = list(map(self._weighed, node.arguments, map(self.value, node.arguments), work))
        budget = self.budget() if any(overload.metered for overload in node.overloads) else self.out.value(None)
        return self.out.call(dispatcher(node.name, node.overloads), budget, *arguments)

    def _apply(self, node: tree.Apply) -> Expr:
        out, overload, last = self.out, node.overloads[0], node.arguments[-1]
        arguments = map(self.value_as, node.arguments, overload.parameters)
        first, *rest = map(self._weighed, node.arguments, arguments, overload.work)
        if overload.run is operator.not_:
            return py.negate(first)
        if overload.run is operator.contains:
            return py.compare(rest[0], ast.In, first)
        if overload.run in (str.startswith, str.endswith):
            return py.call(py.attribute(first, overload.run.__name__), *rest)
        if overload.run is strings.matches and isinstance(last, Constant):
            return out.call(strings.search, first, out.value(strings.pattern(last.value)))
        if node.name in _ORDERINGS and overload.parameters[0] is NUMBER and _compare_exactly(*node.arguments):
            left, right = map(self._ordered, node.arguments, (first, *rest))
            return py.compare(left, _ORDERINGS[node.name], right)
        return out.call(overload.run, *([self.budget()] if overload.metered else []), first, *rest)

    def _ordered(self, node: Node, number: Expr) -> Expr:
        if node.type is INT or _is_small(node):
            return number
        return self._guarded(number, values.classes_of(INT), numbers.ordered)

    def _equal(self, node: tree.Equal) -> Expr:
        """Python's `==` is right for a string and any plain value, and its `is` for a bool or null."""
        left, right = node.left, node.right
        if left.type is INT and right.type is INT:
            return py.compare(self.value(left), ast.Eq, self.value(right))
        # A constant goes first: comparing with it takes no longer than it is.
        for one, other in permutations((left, right) if isinstance(left, Constant) else (right, left)):
            if types.is_a(one.type, STRING):
                return py.compare(self.value_as(other, DYN), ast.Eq, self._weighed(one, self.value(one), SCAN))
            if one.type in (BOOL, NULL) and types.may_equal(one.type, other.type):
                return py.compare(self.value_as(other, DYN), ast.Is, self.value(one))
        return self.out.call(containers.equal, self.budget(), self.value(left), self.value(right))

    def _in(self, node: tree.In) -> Expr:
        value, container = node.value, node.container
        if container.type.kind == "list" and types.is_a(types.item_of(container.type), STRING):
            words = tree.constants_in(container)
            if words is not None and types.is_a(value.type, STRING):
                return py.compare(self.value(value), ast.In, self.out.value(frozenset(words)))
            if words is not None:
                return py.compare(self.value_as(value, DYN), ast.In, self.out.value(tuple(words)))
            if not self.items:
                return py.compare(self.value_as(value, DYN), ast.In, self.value(container))
        return self.out.call(containers.is_in, self.budget(), self.value(value), self.collection(container))


def _is_small(node: Node) -> bool:
    return isinstance(node, Constant) and abs(node.value) < numbers.EXACT


def _compare_exactly(left: Node, right: Node) -> bool:
    """Whether Python's exact comparison of two numbers agrees with CEL's, which rounds an int to meet a double."""
    return _is_small(left) or _is_small(right) or (left.type is INT and right.type is INT)
