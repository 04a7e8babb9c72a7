"""How simple commands nest, by tree-sitter-bash.

It parses an outline such as `c && c | c`, in which each `c` stands for one simple command.
Few outlines occur, so most are parsed once.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import tree_sitter
import tree_sitter_bash

from callgate.inspectors.facts import InspectError
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.tree import Block, BlockKind, Node, Simple

COMMAND, FUNCTION, FOR, CASE, END_OF_PATTERNS = "c", "c()", "for c in x\n", "case c in", " )"
CLOSERS = frozenset((")", "}", "fi", "done", "esac"))
"""Each comes with a command that holds only the redirections after it."""

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_MAX_CACHED_LENGTH = 256
_INVALID = "the command is not valid bash"

_KINDS: dict[str, BlockKind] = {
    "program": "sequence",
    "compound_statement": "sequence",
    "do_group": "sequence",
    "case_item": "sequence",
    "subshell": "subshell",
    "pipeline": "pipeline",
    "negated_command": "not",
    "while_statement": "while",
    "for_statement": "for",
    "case_statement": "case",
    "function_definition": "function",
}


class _Shape(NamedTuple):
    """A block without its commands. None stands for the next command."""

    kind: BlockKind
    parts: "list[_Shape | None]"
    closed: bool = False


def assemble(outline: str, commands: list[Simple]) -> Node:
    """The tree of an outline, with its commands in their places. Raises `InspectError` if bash would refuse it."""
    shape = (_cached_shape if len(outline) <= _MAX_CACHED_LENGTH else _shape)(outline)
    unused = iter(commands)
    with suppress(StopIteration):
        tree = _fill(shape, unused)
        if next(unused, None) is None:
            return tree
    # The parser let through what bash would not, such as `;;` outside a `case`, and counts the commands otherwise.
    raise InspectError(_INVALID)


def _fill(shape: _Shape | None, commands: Iterator[Simple]) -> Node:
    if shape is None:
        return next(commands)
    parts = [_fill(part, commands) for part in shape.parts]
    return Block(shape.kind, parts, next(commands).redirects if shape.closed else [])


def _shape(outline: str) -> _Shape | None:
    # A parser of its own, since one cannot be shared between threads.
    root = tree_sitter.Parser(_BASH).parse(outline.encode() + b"\n").root_node
    if root.has_error:
        raise InspectError(_INVALID)
    shape = _convert(root, Budget())
    return shape.parts[0] if shape and len(shape.parts) == 1 else shape


_cached_shape = lru_cache(maxsize=1024)(_shape)


def _convert(node: tree_sitter.Node, nesting: Budget) -> _Shape | None:
    if node.text == b"c":
        return None
    with nesting:
        if node.type == "list":
            return _chain(node, nesting)
        children = node.children
        if node.type == "if_statement":
            return _Shape("if", _branches(children, nesting), closed=True)
        if node.type not in _KINDS:
            raise InspectError(_INVALID)
        kind = _KINDS[node.type]
        if node.type == "case_item":
            end = next(position for position, child in enumerate(children) if child.type == ")")
            patterns = _Shape("patterns", _parts(children[:end], nesting))
            return _Shape(kind, [patterns, *_parts(children[end:], nesting)])
        if kind in ("while", "for"):
            # The redirections after `done` belong to the whole loop.
            head, body = _parts(children[:-1], nesting), _parts(children[-1].children, nesting)
            head = [_Shape("sequence", head)] if kind == "while" else head
            return _Shape(kind, [*head, _Shape("sequence", body)], closed=True)
        return _Shape(kind, _parts(children, nesting), closed=bool(children) and children[-1].type in CLOSERS)


def _parts(nodes: list[tree_sitter.Node], nesting: Budget) -> list[_Shape | None]:
    parts: list[_Shape | None] = []
    for node in nodes:
        if node.type == "&":
            parts.append(_Shape("subshell", [parts.pop()]))
        elif node.is_named and node.text != b"x":
            parts.append(_convert(node, nesting))
    return parts


def _chain(node: tree_sitter.Node, nesting: Budget) -> _Shape:
    """`a && b || c`, which the parser nests to the left, as one flat list."""
    links: list[_Shape | None] = []
    while node.type == "list":
        node, operator, last = node.children
        links.append(_Shape("and" if operator.type == "&&" else "or", [_convert(last, nesting)]))
    return _Shape("chain", [_convert(node, nesting), *reversed(links)])


def _branches(nodes: list[tree_sitter.Node], nesting: Budget) -> list[_Shape | None]:
    groups: list[list[tree_sitter.Node]] = []
    for clause in nodes:
        for node in clause.children if clause.type in ("elif_clause", "else_clause") else [clause]:
            if node.type in ("if", "then", "elif", "else"):
                groups.append([])
            groups[-1].append(node)
    return [_Shape("sequence", _parts(group, nesting)) for group in groups]
