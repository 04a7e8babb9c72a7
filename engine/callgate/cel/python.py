"""Builds a Python function from `ast` nodes. No text of an expression ever becomes a name or source code."""

import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import count
from typing import Any, cast

Expr = ast.expr
Block = list[ast.stmt]
Body = AbstractContextManager[None]

# Given as each node is made: `ast.fix_missing_locations` would take longer than compiling does.
_AT: dict[str, Any] = {"lineno": 1, "col_offset": 0}
_LOAD, _STORE, _NOT = ast.Load(), ast.Store(), ast.Not()
_SIGNS = {operator: operator() for operator in ast.cmpop.__subclasses__()}
_SINGLETONS = {value: ast.Constant(value, **_AT) for value in (None, True, False)}


# Leaves are shared. Fewer nodes set off fewer garbage collections, which cost a long policy more than compiling does.
@lru_cache(maxsize=1024)
def load(name: str) -> Expr:
    return ast.Name(name, _LOAD, **_AT)


@lru_cache(maxsize=1024)
def _store(name: str) -> ast.Name:
    return ast.Name(name, _STORE, **_AT)


def keep(name: str, value: Expr) -> Expr:
    """`(name := value)`."""
    return ast.NamedExpr(_store(name), value, **_AT)


def attribute(operand: Expr, name: str) -> Expr:
    return ast.Attribute(operand, name, _LOAD, **_AT)


def subscript(operand: Expr, key: Expr) -> Expr:
    return ast.Subscript(operand, key, _LOAD, **_AT)


def call(function: Expr, *arguments: Expr) -> Expr:
    return ast.Call(function, list(arguments), [], **_AT)


def compare(left: Expr, operator: type[ast.cmpop], right: Expr) -> Expr:
    return ast.Compare(left, [_SIGNS[operator]], [right], **_AT)


def negate(operand: Expr) -> Expr:
    return ast.UnaryOp(_NOT, operand, **_AT)


def choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return ast.IfExp(condition, then, otherwise, **_AT)


def list_of(*items: Expr) -> Expr:
    return ast.List(list(items), _LOAD, **_AT)


def tuple_of(*items: Expr) -> Expr:
    return ast.Tuple(list(items), _LOAD, **_AT)


def joined(strings: Sequence[Expr]) -> Expr:
    parts = [one if isinstance(one, ast.Constant) else ast.FormattedValue(one, -1, None, **_AT) for one in strings]
    return ast.JoinedStr(list(parts), **_AT)


class Writer:
    """Adds statements to one function. Each `with` block opens a body, and statements go there until it ends."""

    def __init__(self) -> None:
        self._body: Block = []
        self._block = self._body
        self._starting_as_none: dict[str, Expr] = {}
        self._numbers = count()
        self._names: dict[int, str] = {}
        self._globals: dict[str, Any] = {"__builtins__": {}}
        self.nesting = 0
        """Open `for` and `try` bodies. Python allows 20 in a function."""

    def fresh(self) -> str:
        """A name that the function does not use yet."""
        return f"v{next(self._numbers)}"

    def value(self, value: object) -> Expr:
        """Any object, as a constant or a global."""
        if value is None or type(value) is bool:
            return _SINGLETONS[value]
        if type(value) in (int, float, str):
            return ast.Constant(value, **_AT)  # type: ignore[arg-type]
        if id(value) not in self._names:
            self._names[id(value)] = name = self.fresh()
            self._globals[name] = value
        return load(self._names[id(value)])

    def call(self, function: Callable[..., Any], *arguments: Expr) -> Expr:
        return call(self.value(function), *arguments)

    def mark(self) -> int:
        """A place in the present body, at which `assign` can insert later."""
        return len(self._block)

    def assign(self, name: str, value: Expr, at: int | None = None) -> None:
        self._block.insert(self.mark() if at is None else at, ast.Assign([_store(name)], value, **_AT))

    def variable(self, value: Expr) -> str:
        """Assign to a fresh name, and give that."""
        self.assign(name := self.fresh(), value)
        return name

    def start_as_none(self, name: str) -> None:
        """Make a variable None when the function starts."""
        self._starting_as_none[name] = _store(name)

    def decrement(self, name: str) -> None:
        self._block.append(ast.AugAssign(_store(name), ast.Sub(), self.value(1), **_AT))

    def run(self, value: Expr) -> None:
        self._block.append(ast.Expr(value, **_AT))

    def return_(self, value: Expr) -> None:
        self._block.append(ast.Return(value, **_AT))

    def raise_(self, error: Expr) -> None:
        self._block.append(ast.Raise(error, self.value(None), **_AT))

    def break_(self) -> None:
        self._block.append(ast.Break(**_AT))

    @contextmanager
    def _inside(self, block: Block, nesting: int = 0) -> Iterator[None]:
        outer, self._block = self._block, block
        self.nesting += nesting
        yield
        self.nesting -= nesting
        self._block = outer

    def if_(self, condition: Expr) -> Body:
        self._block.append(statement := ast.If(condition, [], [], **_AT))
        return self._inside(statement.body)

    def else_(self) -> Body:
        """Follows `if_`."""
        statement = cast(ast.If, self._block[-1])
        return self._inside(statement.orelse)

    def for_(self, name: str, items: Expr) -> Body:
        self._block.append(statement := ast.For(_store(name), items, [], [], **_AT))
        return self._inside(statement.body, 1)

    def try_(self) -> Body:
        self._block.append(statement := ast.Try([], [], [], [], **_AT))
        return self._inside(statement.body, 1)

    def except_(self) -> Body:
        """Follows `try_`. In its body, `error` gives what was caught."""
        statement = cast(ast.Try, self._block[-1])
        statement.handlers.append(handler := ast.ExceptHandler(self.value(Exception), None, [], **_AT))
        return self._inside(handler.body)

    def error(self) -> Expr:
        """What was caught. Naming it with `as` would add a hidden `try` to each handler, which is slow to compile."""
        return self.call(sys.exception)

    def def_(self, name: str, changes: str) -> Body:
        """An inner function, which may assign to the outer variable `changes`."""
        self._block.append(statement := _definition(name, (), [ast.Nonlocal([changes], **_AT)]))
        return self._inside(statement.body, -self.nesting)

    def finish(self, parameters: Sequence[str]) -> Callable[..., Any]:
        """Compile what was written, as a function of these parameters."""
        if targets := list(self._starting_as_none.values()):
            self._body.insert(0, ast.Assign(targets, self.value(None), **_AT))
        module = ast.Module([_definition("expression", parameters, self._body)], [])
        exec(compile(module, "<cel>", "exec"), self._globals)
        function: Callable[..., Any] = self._globals.pop("expression")
        return function


def _definition(name: str, parameters: Sequence[str], body: Block) -> ast.FunctionDef:
    names = [ast.arg(parameter, **_AT) for parameter in parameters]
    # With no parameters named, a function takes any, so that one with no variables fits every caller.
    rest = None if names else ast.arg("unused", **_AT)
    arguments = ast.arguments(names, [], rest, [], [], None, [])
    return ast.FunctionDef(name=name, args=arguments, body=body, decorator_list=[], **_AT)
