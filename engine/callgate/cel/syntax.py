"""Source text to a small tree: its tokens, filled into the structure that `grammar` finds for their outline."""

import json
import re
from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec

from callgate.cel import grammar, literals
from callgate.cel.errors import CelError, quote
from callgate.cel.grammar import Branch, UnexpectedToken, structure_of

_TOKEN = re.compile(
    rf"""(?:[\t\n\f\r ]++|{literals.COMMENT})*+(?:
        (?P<string>[bB]?(?:{literals.STRING}))
      | (?P<name>(?!in\b)[a-zA-Z_][a-zA-Z0-9_]*+)
      | (?P<number>{literals.NUMBER})
      | (?P<sign>in|&&|\|\||[<>=!]=|\.\?|[^`]|`(?![\w./ -]++`))
      | (?P<quoted>`[^`]++`)
      | \Z)""",
    re.VERBOSE,
)
_STAND_INS = {"string": grammar.STRING, "number": grammar.NUMBER, "name": grammar.NAME}
_SIGNS = {"-": grammar.MINUS, ".?": ".  "}
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_WORDS = {"true": True, "false": False, "null": None}

# What people write who know another language, as a pattern for the text outside strings.
_HABITS = {
    r"\band\b|(?<!&)&(?!&)": "Write `&&` for and.",
    r"\bor\b|(?<!\|)\|(?!\|)": "Write `||` for or.",
    r"\bnot\s+in\b": "Write `!(a in b)`.",
    r"\bis\b|[=!]==|<>|(?<![=!<>])=(?![=~])": "Compare with `==` or `!=`.",
    r"\bnot\b": "Write `!` for not.",
    r"\bif\b": "Write `condition ? a : b`.",
    r"=~": 'Write `text.matches("...")`.',
    r"\s(contains|startsWith|endsWith|matches)\s": "Call it as a method: `text.contains(...)`.",
    r"[“”‘’]": "Use straight quotes.",
    r"[\xa0\u2000-\u200f\ufeff]": "Take out the invisible character.",
    r"\$\{": "`${...}` is for messages only; write the expression bare.",
    r"#": "A comment starts with `//`.",
}


class Syntax(msgspec.Struct, frozen=True, gc=False):
    """An expression or a part of one, as it is written."""

    form: str
    """literal, name, select, list, map, operator, function or method; `.?` for `a.?b`, and `?` for `[?a]`'s part."""
    value: Any
    """A literal's value, or else the name or the operator."""
    parts: tuple["Syntax", ...]
    text: str


@lru_cache(maxsize=4096)
def parse(source: str) -> Syntax:
    """The tree of an expression. Raises `CelError`, with the likely fix, for text that is none."""
    tokens = _Tokens(source)
    try:
        return tokens.read(0, len(tokens.words), 0)
    except UnexpectedToken:
        raise CelError(tokens.complaint()) from None


def source_of(path: Sequence[str]) -> str:
    """An expression that reads this path: a variable, then keys."""
    source, *keys = path
    for key in keys:
        is_name = key.isascii() and key.isidentifier() and key not in (*_WORDS, "in")
        source += f".{key}" if is_name else f"[{json.dumps(key, ensure_ascii=False)}]"
    return source


class _Tokens:
    """The tokens of one expression."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.words: list[str] = []
        self._starts: list[int] = []
        self._outline: list[str] = []
        self._outermost: dict[str, list[int]] = {"&&": [], "||": [], "?": []}
        """Where each of these signs stands outside all brackets."""
        nesting = 0
        for token in _TOKEN.finditer(source):
            if (kind := token.lastgroup) is None:
                break
            word = token[kind]
            if kind in _STAND_INS:
                self._outline.append(_STAND_INS[kind])
            elif kind == "quoted":
                self._outline.append(grammar.NAME if self.words[-1:] in (["."], [".?"]) else "`  ")
            elif word in ("'", '"'):
                raise CelError(f"the string {quote(source[token.start(kind) :])} is not closed on its line.")
            else:
                self._outline.append(_SIGNS.get(word) or word.ljust(grammar.WIDTH))
                nesting += _NESTING.get(word, 0)
                if not nesting and word in self._outermost:
                    self._outermost[word].append(len(self.words))
            self.words.append(word)
            self._starts.append(token.start(kind))

    def read(self, start: int, end: int, depth: int) -> Syntax:
        """The tree of a run of tokens. Each operand of an outermost `||` or `&&` is parsed by itself.

        Rules join a few kinds of test in many ways, so their operands share far more outlines than they do.
        """
        for operator in () if self._outermost["?"] else ("||", "&&"):
            places = self._outermost[operator]
            if places and (cuts := places[bisect(places, start) : bisect(places, end - 1)]):
                runs = pairwise((start - 1, *cuts, end))
                operands = tuple([self.read(before + 1, after, depth + 1) for before, after in runs])
                return Syntax("operator", operator, operands, self._text(start, end - 1))
        return self._filled(structure_of("".join(self._outline[start:end]), depth), start)

    def _text(self, first: int, last: int) -> str:
        return self._source[self._starts[first] : self._starts[last] + len(self.words[last])]

    def _filled(self, branch: Branch, start: int) -> Syntax:
        form, first, last, branches, operator, name_at = branch
        text = self._text(start + first, start + last)
        if form == "name" or form == "literal":
            # Two tokens are a sign and its number, or a dot and its name.
            word = text if first == last else self.words[start + first] + self.words[start + last]
            if form == "literal":
                return Syntax(form, literals.read(word), (), text)
            return Syntax("literal", _WORDS[word], (), text) if word in _WORDS else Syntax(form, word, (), text)
        if form == "message":
            raise CelError(f"{quote(text)} builds a protobuf message, which is not supported. Use a map.")
        parts = tuple([self._filled(part, start) for part in branches])
        if form not in ("select", "method", "function"):
            return Syntax(form, operator, parts, text)
        name = self.words[start + name_at].strip("`")
        if name_at and self.words[start + name_at - 1] == ".?":
            # Only a field can be optional, so the mark makes any other name an unknown one.
            return Syntax(".?", name, parts, text) if form == "select" else Syntax(form, f"?{name}", parts, text)
        return Syntax(form, name, parts, text)

    def complaint(self) -> str:
        """What is wrong with tokens that are no expression, and the likely fix."""
        if not self.words:
            return "the expression is empty."
        bare = re.sub(literals.STRING_OR_COMMENT, '""', self._source)
        if re.search(r"\w\?\.[a-zA-Z_]|\?\?", bare):
            return "an optional field is written `args.?name.orValue(fallback)`."
        at = None
        try:
            structure_of("".join(self._outline), 0)
        except UnexpectedToken as unexpected:
            at = unexpected.at
        if at is None:
            unclosed = [pair[0] for pair in ("()", "[]", "{}") if bare.count(pair[0]) > bare.count(pair[1])]
            return f"a `{unclosed[0]}` is never closed." if unclosed else "the expression ends too soon."
        found = "string" if self._outline[at] == grammar.STRING else quote(self.words[at])
        fix = next((f" {fix}" for habit, fix in _HABITS.items() if re.search(habit, bare)), "")
        return f"unexpected {found} at character {self._starts[at] + 1}.{fix}"
