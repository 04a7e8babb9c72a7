"""The structure of an expression's outline, as cel-python parses it. No other module knows its grammar.

An outline is an expression with a stand-in for each name and literal, and with every token padded to one width.
cel-python takes a third of a millisecond for a short expression, so all that have the same outline share one parse.
It also ends some strings in the wrong place, and takes exponential time over an unclosed one, so it sees none.
"""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

from callgate.cel.errors import CelError

MAX_DEPTH = 64
WIDTH = 3
NAME, STRING, NUMBER = "n  ", '"" ', "0  "
MINUS = "  -"
"""It touches the next token, so that the parser can take it for the sign of a number."""

_OPERATORS = {
    **{"relation_lt": "<", "relation_le": "<=", "relation_gt": ">", "relation_ge": ">="},
    **{"relation_eq": "==", "relation_ne": "!=", "relation_in": "in", "addition_add": "+", "addition_sub": "-"},
    **{"multiplication_mul": "*", "multiplication_div": "/", "multiplication_mod": "%"},
    **{"unary_not": "!", "unary_neg": "-", "conditionalor": "||", "conditionaland": "&&"},
}
_WRAPPERS = frozenset(
    {"expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary", "member"}
    | {"primary", "paren_expr"}
)
# cel-python knows neither of these, so they are blanked.
_OPTIONAL_MARK = re.compile(r"[\[{,] ++\? ++(?=[^\]}])")
_TRAILING_COMMA = re.compile(r"([^ ,\[{] ++),(?= ++[\]}])")


class Branch(NamedTuple):
    """A part of an outline. Its numbers count tokens."""

    form: str
    """As `Syntax.form`, but that every word is a `name`, every field a `select`, and `a{b: 1}` a `message`."""
    first: int
    last: int
    parts: tuple["Branch", ...] = ()
    operator: str | None = None
    name_at: int = 0
    """Where the name of a field, a function or a method is."""


class UnexpectedToken(Exception):
    """The outline is no expression. `at` counts tokens, and is None if the outline ends too soon."""

    def __init__(self, at: int | None) -> None:
        self.at = at


@lru_cache(maxsize=1024)
def structure_of(outline: str, depth: int) -> Branch:
    """The tree of an outline that stands at this depth of its expression.

    Raises:
        UnexpectedToken: It is no expression.
        CelError: It is nested too deeply.
    """
    from celpy.celparser import CELParseError

    optional = {mark.end() for mark in _OPTIONAL_MARK.finditer(outline)}
    outline = _OPTIONAL_MARK.sub(lambda mark: mark[0].replace("?", " "), outline)
    try:
        return _branch(_parser().parse(_TRAILING_COMMA.sub(r"\1 ", outline)), optional, depth)
    except CELParseError as error:
        cause: Any = error.__context__
        has_ended = hasattr(cause, "token") and cause.token.type == "$END"
        raise UnexpectedToken(None if has_ended else cause.pos_in_stream // WIDTH) from None


@cache
def _parser() -> Any:
    from celpy.celparser import CELParser
    from celpy.evaluation import TranspilerTree

    # cel-python keeps one parser for the process. With this class it still suits a host that uses cel-python too.
    return CELParser(tree_class=TranspilerTree)


def _branch(tree: Any, optional: set[int], depth: int) -> Branch:
    """`optional` holds the positions that follow a `?`. The outermost expression at each takes it."""
    if depth > MAX_DEPTH:
        raise CelError(f"the expression is nested more than {MAX_DEPTH} deep.")
    if tree.meta.start_pos in optional:
        optional.remove(tree.meta.start_pos)
        marked = _branch(tree, optional, depth)
        return Branch("?", marked.first, marked.last, (marked,))
    while tree.data in _WRAPPERS and len(tree.children) == 1:
        tree = tree.children[0]
    first, last = tree.meta.start_pos // WIDTH, (tree.meta.end_pos - 1) // WIDTH

    def branch(form: str, parts: list[Any], operator: str | None = None, name: Any = None) -> Branch:
        branches = tuple([_branch(part, optional, depth + 1) for part in parts])
        return Branch(form, first, last, branches, operator, name.start_pos // WIDTH if name else 0)

    # The name of a rule is a token, whose `==` is slow.
    shape: list[Any] = [str(tree.data), *tree.children]
    match shape:
        case ["literal", _]:
            return Branch("literal", first, last)
        case ["ident" | "dot_ident", _]:
            return Branch("name", first, last)
        case ["ident_arg" | "dot_ident_arg", name, *arguments]:
            return branch("function", _listed(arguments), name=name)
        case ["member_dot", operand, name]:
            return branch("select", [operand], name=name)
        case ["member_dot_arg", receiver, name, *arguments]:
            return branch("method", [receiver, *_listed(arguments)], name=name)
        case ["member_index", *operands]:
            return branch("operator", operands, "[]")
        case ["list_lit" | "map_lit" as rule, *items]:
            return branch(rule.removesuffix("_lit"), _listed(items))
        case ["expr", *operands]:
            return branch("operator", operands, "?:")
        case ["conditionalor" | "conditionaland" as rule, *_]:
            return branch("operator", _chain(tree), _OPERATORS[rule])
        case ["relation" | "addition" | "multiplication" | "unary", left, right]:
            return branch("operator", [*left.children, right], _OPERATORS[left.data])
    return Branch("message", first, last)


def _listed(optional_list: list[Any]) -> list[Any]:
    return optional_list[0].children if optional_list else []


def _chain(tree: Any) -> list[Any]:
    """The operands of `a || b || c`, however many, as one level."""
    operands = []
    while len(tree.children) == 2:
        tree, last = tree.children
        operands.append(last)
    return [tree, *reversed(operands)]
