"""sqlglot, held to what a database would read too: no logging, bounded work, and no text that the two split apart."""

import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import groupby

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from callgate.inspectors.facts import InspectError

# Not among these: MySQL's `/*! */`, which it runs; `{# #}`, which only sqlglot skips; and nested comments
# or a lone carriage return, on which databases differ.
_BETWEEN_TOKENS = re.compile(r"(?:\s++|(?:--|#|//)[^\r\n]*+(?:\r?\n|\Z)|/\*(?!M?!)(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/)*+")
# Whether this ends a string depends on the server's settings, so a statement could hide behind it.
_ESCAPED_QUOTE = re.compile(r"""\\['"]""")
_MAX_NESTING = 30
_NODES_PER_TOKEN = 20

_parsing = ContextVar("parsing", default=False)
# sqlglot logs the SQL that it cannot parse. What the host's own calls log is left alone.
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


class Parser:
    """For one dialect. Its methods raise `InspectError`, which never quotes the SQL."""

    def __init__(self, dialect: str) -> None:
        self.name = dialect
        self._dialect = Dialect.get_or_raise(dialect)
        # By default, all that follows EXPLAIN or SHOW comes back as one string.
        self._tokenizer = type("Tokenizer", (self._dialect.tokenizer_class,), {"COMMANDS": set()})

    def statements(self, text: str) -> Iterator[list[Token]]:
        """The tokens of each statement."""
        try:
            tokens: list[Token] = self._tokenizer(self._dialect).tokenize(text)
        except Exception:
            raise InspectError("the SQL has a quote or a comment that is never closed") from None
        _check_tokens(tokens, text)
        return ([*run] for ends, run in groupby(tokens, lambda t: t.token_type is TokenType.SEMICOLON) if not ends)

    def parse(self, tokens: list[Token], text: str) -> exp.Expr:
        """One statement's tree."""
        parsing = _parsing.set(True)
        try:
            # Nodes that are built and then dropped count too, which bounds backtracking.
            (tree,) = self._dialect.parser(max_nodes=_NODES_PER_TOKEN * len(tokens)).parse(tokens, text)
        except Exception:
            # Not only ParseError: on odd input sqlglot also raises IndexError, TypeError and the like.
            tree = None
        finally:
            _parsing.reset(parsing)
        if tree is None:
            raise InspectError(f"the statement that starts on line {tokens[0].line} cannot be read as {self.name} SQL")
        return tree


parser_for = cache(Parser)


def _check_tokens(tokens: list[Token], text: str) -> None:
    end = depth = 0
    doubtful = hidden = False
    for token in tokens:
        if token.token_type is TokenType.HINT:
            continue
        if token.start > end:
            _check_gap(text, end, token.start)
        end = token.end + 1
        depth += (token.text in "([{") - (token.text in ")]}") if token.start == token.end else 0
        if depth > _MAX_NESTING:
            raise InspectError(f"the SQL is nested more than {_MAX_NESTING} levels deep")
        if end - token.start > 2:
            source = text[token.start : end]
            doubtful = doubtful or _ESCAPED_QUOTE.search(source) is not None
            hidden = hidden or ";" in source
            if token.token_type is TokenType.IDENTIFIER and re.search(r"\\|\]\]|\A[uU]&", source):
                raise InspectError("a quoted name holds an escape, which databases read in different ways")
    _check_gap(text, end, len(text))
    if doubtful and hidden:
        raise InspectError("where a string ends depends on the database's settings. Write a quote in a string as ''")


def _check_gap(text: str, start: int, end: int) -> None:
    if not _BETWEEN_TOKENS.fullmatch(text, start, end):
        raise InspectError("the SQL has a comment that a database may run, or end elsewhere. Leave it out")
