"""Lowers what takes statements: `?:`, `&&`, `||`, optionals and the macros."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from callgate.cel import python as py
from callgate.cel import tree, values
from callgate.cel.budget import out_of_steps
from callgate.cel.errors import postpone
from callgate.cel.python import Expr, load
from callgate.cel.types import BOOL, OPTIONAL, Type


class Lowerer(Protocol):
    """What these forms need of `lowering.Lowering`, which lowers their parts."""

    out: py.Writer
    items: dict[str, str]

    def value(self, node: tree.Node) -> Expr: ...
    def value_as(self, node: tree.Node, wanted: Type) -> Expr: ...
    def collection(self, node: tree.Node) -> Expr: ...
    def steps(self) -> str: ...


class _Vote:
    """One decisive operand settles the result, even after another has failed. Failing that, the first error stands."""

    def __init__(self, lowering: Lowerer, decisive: bool) -> None:
        self._lowering, out = lowering, lowering.out
        self._result = out.variable(out.value(not decisive))
        self._failure = out.variable(out.value(None))
        self.unsettled = py.negate(load(self._result)) if decisive else load(self._result)

    def cast(self, operand: tree.Node) -> None:
        out = self._lowering.out
        with out.try_():
            out.assign(self._result, self._lowering.value_as(operand, BOOL))
        with out.except_():
            out.assign(self._failure, out.call(postpone, load(self._failure), out.error()))

    def close(self) -> Expr:
        out = self._lowering.out
        with out.if_(py.compare(load(self._failure), ast.IsNot, out.value(None))), out.if_(self.unsettled):
            out.raise_(load(self._failure))
        return load(self._result)


def choice(lowering: Lowerer, node: tree.Choice) -> Expr:
    out, result = lowering.out, lowering.out.fresh()
    with out.if_(lowering.value_as(node.condition, BOOL)):
        out.assign(result, lowering.value(node.then))
    with out.else_():
        out.assign(result, lowering.value(node.otherwise))
    return load(result)


def logic(lowering: Lowerer, node: tree.Logic) -> Expr:
    vote = _Vote(lowering, node.decisive)
    vote.cast(node.operands[0])
    for operand in node.operands[1:]:
        with lowering.out.if_(vote.unsettled):
            vote.cast(operand)
    return vote.close()


def macro(lowering: Lowerer, node: tree.Macro) -> Expr:
    out = lowering.out
    if node.name in ("all", "exists"):
        vote = _Vote(lowering, node.name == "exists")
        with _each(lowering, node):
            vote.cast(node.test)
            with out.if_(py.negate(vote.unsettled)):
                out.break_()
        return vote.close()
    found = load(out.variable(py.list_of()))
    with _each(lowering, node), out.if_(lowering.value_as(node.test, BOOL)):
        out.run(py.call(py.attribute(found, "append"), lowering.value(node.result)))
    return py.compare(out.call(len, found), ast.Eq, out.value(1)) if node.name == "exists_one" else found


def bind(lowering: Lowerer, node: tree.Bind) -> Expr:
    """An error takes the value's place, since it counts only if the variable is used."""
    out, name = lowering.out, lowering.out.fresh()
    with out.try_():
        out.assign(name, lowering.value(node.value))
    with out.except_():
        out.assign(name, out.call(postpone, out.value(None), out.error()))
    with _naming(lowering, {node.variable: name}):
        return lowering.value(node.body)


def if_present(lowering: Lowerer, node: tree.IfPresent) -> Expr:
    out, result = lowering.out, lowering.out.fresh()
    optional = load(out.variable(lowering.value_as(node.optional, OPTIONAL)))
    with out.if_(py.compare(optional, ast.Is, out.value(values.NONE))):
        out.assign(result, lowering.value(node.otherwise))
    with out.else_(), _naming(lowering, {node.variable: out.variable(py.attribute(optional, "value"))}):
        out.assign(result, lowering.value(node.then))
    return load(result)


@contextmanager
def _each(lowering: Lowerer, node: tree.Macro) -> Iterator[None]:
    out, item = lowering.out, lowering.out.fresh()
    collection = lowering.collection(node.collection)
    with out.for_(item, out.call(values.entries, collection) if node.key else collection):
        out.decrement(lowering.steps())
        with out.if_(py.compare(load(lowering.steps()), ast.Lt, out.value(0))):
            out.run(out.call(out_of_steps))
        names = {node.variable: item}
        if node.key:
            key, value = (out.variable(py.subscript(load(item), out.value(part))) for part in (0, 1))
            names = {node.key: key, node.variable: value}
        with _naming(lowering, names):
            yield


@contextmanager
def _naming(lowering: Lowerer, names: dict[str, str]) -> Iterator[None]:
    outer = lowering.items
    lowering.items = {**outer, **names}
    yield
    lowering.items = outer
