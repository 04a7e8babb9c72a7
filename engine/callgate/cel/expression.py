"""Compiled expressions: one alone, a rule's condition, or many conditions in one function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from callgate.cel import python as py
from callgate.cel import tree
from callgate.cel.budget import Budget
from callgate.cel.checker import Checker, require_bool
from callgate.cel.display import as_literal
from callgate.cel.errors import CelError, as_cel_error
from callgate.cel.functions import OPERATORS
from callgate.cel.lowering import Lowering
from callgate.cel.syntax import parse, source_of
from callgate.cel.tree import Node, Path
from callgate.cel.types import BOOL, DYN, Type
from callgate.cel.values import export

Match = tuple[int, CelError | None]
"""The position of a condition that holds or fails, and its error if it fails."""

# The tree of a longer function lives long enough to set off full garbage collections, again and again.
_MAX_FUSED = 32


@dataclass(eq=False, repr=False)
class Expression:
    """An expression that has been checked: what it reads, and the function that evaluates it."""

    source: str
    node: Node
    variables: tuple[str, ...] = ()
    """The names of what `function` takes, in order."""
    paths: Mapping[Path, Node] = field(default_factory=dict)
    """Each path that is read, with an expression that reads just that."""
    tested: frozenset[Path] = frozenset()
    """The paths whose presence `has`, `in` or `.?` asks about."""
    item_reads: frozenset[Path] = frozenset()
    """Fields read from the items of something in `reads`: `args.rows.all(r, r.id)` gives `args`, `rows`, EACH, `id`."""

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"

    @property
    def type(self) -> Type:
        return self.node.type

    @property
    def reads(self) -> frozenset[Path]:
        """Each variable read, with as many keys and fields as are constant."""
        return frozenset(self.paths)

    @property
    def unguarded(self) -> frozenset[Path]:
        """The reads of which no part is tested with `has`, `in` or `.?`."""
        return frozenset(path for path in self.paths if not any(path[: len(test)] == test for test in self.tested))

    @cached_property
    def function(self) -> Callable[..., Any]:
        """Takes the variables in the order declared, and raises only CelError. It is built at first use."""
        return _function_of(self.node, self.variables)

    def explain(self, *variables: Any) -> dict[str, str]:
        """Each path read, as it would be written, with its value as text or why it has none."""
        explained = {}
        for source, read in self._readers.items():
            try:
                explained[source] = as_literal(read(*variables))
            except Exception as error:
                explained[source] = f"({as_cel_error(error)})"
        return explained

    @cached_property
    def _readers(self) -> dict[str, Callable[..., Any]]:
        return {source_of(path): _function_of(node, self.variables) for path, node in self.paths.items()}


def _function_of(node: Node, variables: Sequence[str]) -> Callable[..., Any]:
    lowering = Lowering(variables)
    out = lowering.out
    with out.try_():
        out.return_(lowering.expression(node, DYN))
    with out.except_():
        out.raise_(out.call(as_cel_error, out.error()))
    return lowering.finish()


def compile(source: str, declarations: Mapping[str, Type]) -> Expression:
    """Parse and check an expression. The CelError for a mistake gives the likely fix."""
    checker = Checker(declarations)
    node = checker.check(parse(source))
    reads = checker.reads
    return Expression(
        source, node, tuple(declarations), reads.paths, frozenset(reads.tested), frozenset(reads.item_paths)
    )


def evaluate(source: str, variables: Mapping[str, Any] | None = None) -> Any:
    """Evaluate one expression, as when you try it out for a rule. Nothing is checked beforehand.

    Args:
        source: The expression.
        variables: What it may read, by name, as plain Python values.

    Returns:
        Its value in Python's own classes. A timestamp is a `datetime`, and a duration a `timedelta`.

    Raises:
        CelError: The text is no expression, or evaluation reaches a mistake or a limit.
    """
    variables = variables or {}
    node = Checker(dict.fromkeys(variables, DYN), strict=False).check(parse(source))
    value = _function_of(node, list(variables))(*variables.values())
    try:
        return export(value, Budget())
    except Exception as error:
        raise as_cel_error(error) from None


def condition(when: Expression | None, unless: Sequence[Expression]) -> Expression:
    """`when && !unless`, for each `unless`. With neither, it always holds."""
    parts = [when, *unless] if when else list(unless)
    for part in parts:
        require_bool(part.node)
    if not unless:
        return when or Expression("true", tree.TRUE)
    operands: list[Node] = [tree.Apply(BOOL, one.source, "!", OPERATORS["!"], [one.node]) for one in unless]
    source = " && ".join(([f"({when.source})"] if when else []) + [f"!({one.source})" for one in unless])
    return Expression(
        source,
        tree.Logic(BOOL, source, False, [when.node, *operands] if when else operands),
        parts[0].variables,
        {path: node for part in parts for path, node in part.paths.items()},
        frozenset().union(*(part.tested for part in parts)),
        frozenset().union(*(part.item_reads for part in parts)),
    )


def fuse(conditions: Sequence[Expression]) -> Callable[..., Sequence[Match]]:
    """One function that gives the position of each condition that holds or fails, with the error if it fails."""
    starts = range(0, len(conditions) or 1, _MAX_FUSED)
    parts = [_fused(conditions[start : start + _MAX_FUSED], start) for start in starts]
    return parts[0] if len(parts) == 1 else lambda *values: [match for part in parts for match in part(*values)]


def _fused(conditions: Sequence[Expression], start: int) -> Callable[..., Sequence[Match]]:
    lowering = Lowering(next((one.variables for one in conditions if one.variables), ()))
    out = lowering.out
    found = out.variable(py.tuple_of())

    def report(position: int, *error: py.Expr) -> None:
        out.assign(found, out.call(_add_match, py.load(found), out.value(position), *error))

    for position, one in enumerate(conditions, start):
        with out.try_(), out.if_(lowering.expression(one.node, BOOL)):
            report(position)
        with out.except_():
            report(position, out.error())
    out.return_(py.load(found))
    return lowering.finish()


def _add_match(found: list[Match], position: int, error: Exception | None = None) -> list[Match]:
    """`found` starts as `()`, so that a call that matches nothing builds no list."""
    found = found or []
    found.append((position, None if error is None else as_cel_error(error)))
    return found
