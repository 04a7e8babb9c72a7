"""Reading one word as bash does: quotes, escapes and expansions.

tree-sitter-bash misreads these without reporting an error (`su\\<newline>do`, two backquoted commands in a
row, substitutions in here-documents and in `${x:-...}`), so it is never shown them.
"""

import re
from abc import ABC, abstractmethod
from itertools import accumulate
from typing import Self

from callgate.inspectors.facts import InspectError
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.tree import Expansion, Node, Quoted, Simple, Word, arithmetic

_BARE = re.compile(r"""[^ \t\r\n|&;()<>\\'"$`]+""")
_IN_QUOTES = re.compile(r'[^\\"$`]+')
_IN_DOCUMENT = re.compile(r"[^\\$`]+")
_IN_BRACKETS = re.compile(r"""[^\\'"$`()}<>]+""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_PARAMETER = re.compile(r"([#!]?)([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])(\[(?:[@*]|-?[0-9]+)\])?")
_TEMPORARY_DEFAULT = re.compile(r":-(/tmp/?)\}")
_COMPUTED = re.compile(r"\[|:(?![-=?+]|[-0-9 :]*\})")
_BACKQUOTED = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.DOTALL)
_ANSI_C = re.compile(r"\$'((?:[^'\\]++|\\.)*+)'", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|(.))", re.DOTALL)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_EXTENDED_GLOB = re.compile(r"""(?<=[?*+@!])\([^()'"`$;&<>\\\s]+\)""")
_ARRAY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_CONTINUATION = re.compile(r"(\\[^\n])|\\\n")
_BETWEEN_ELEMENTS = re.compile(r"(?:[ \t\n]|\\\n|(?<=[ \t\n(])#[^\n]*)*+")

_PARENTHESIS = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"|([()])""", re.DOTALL)
_DOCUMENT_OR_COMMENT = re.compile(r"<<|[\s(;|&]#")


class WordReader(ABC):
    """A place in a text, which moves on as words are read. `Scanner` reads the scripts inside them."""

    def __init__(self, text: str, budget: Budget) -> None:
        budget.spend(len(text) // 32)
        self.text, self.at, self.budget = text, 0, budget

    @abstractmethod
    def script(self, *, in_parentheses: bool = False) -> Node:
        """The commands from here to the end of the text, or through the closing parenthesis."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past the pattern, if it matches here."""
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def skip(self, text: str) -> bool:
        """Move past this text, if it stands here."""
        if found := self.text.startswith(text, self.at):
            self.at += len(text)
        return found

    def word(self) -> Word:
        """The word that starts here. Empty if none does."""
        word: Word = []
        while True:
            self.budget.spend()
            if bare := self.take(_BARE):
                if word and isinstance(word[-1], str):
                    word[-1] += bare[0]
                else:
                    word.append(bare[0])
            mark = self.text[self.at : self.at + 1]
            if mark in " \t\r\n|&;)" or not self._special(mark, word):
                return word

    def document(self) -> Word:
        """All of the text, as the body of a here-document whose delimiter is not quoted."""
        word: Word = []
        self._interpolated(word, _IN_DOCUMENT, "$`\\")
        return word

    def arithmetic(self) -> Word | None:
        """The expression in a `((...))` that starts here. None if those are two parentheses, as in `((a); b)`."""
        start = self.at
        if self.skip("(("):
            inner = self._bracketed(")", quoted=True)
            if self.skip(")"):
                _check_parentheses(self.text[start + 2 : self.at - 2])
                return inner
        self.at = start
        return None

    def over(self, text: str) -> Self:
        """A reader of another text, which spends the same budget."""
        return type(self)(text, self.budget)

    def _special(self, mark: str, word: Word) -> bool:
        """Adds what starts with this mark to the word. False if the mark ends the word instead."""
        if mark == "\\":
            escaped = self.text[self.at + 1 : self.at + 2]
            if not escaped:
                raise InspectError("the command ends in a backslash")
            if escaped == "\r":
                raise InspectError("a backslash is followed by a carriage return. End lines with a line feed alone")
            self.at += 2
            if escaped != "\n":
                word.append(Quoted(escaped))
        elif mark == "'":
            word.append(Quoted(self._single_quoted()))
        elif self.skip('"') or self.skip('$"'):
            self._interpolated(word, _IN_QUOTES, '$`\\"')
            if not self.skip('"'):
                raise InspectError("a double quote is never closed")
        elif ansi := self.take(_ANSI_C):
            word.append(_decode(ansi[1]))
        elif mark in "$`":
            word.append(self._expansion(quoted=False))
        elif self.skip("<(") or self.skip(">("):
            word.append(Expansion(False, script=self.script(in_parentheses=True), pipe=mark))
        elif mark == "(" and len(word) == 1 and isinstance(word[0], str) and _ARRAY_NAME.fullmatch(word[0]):
            word.append(self._array())
        elif word and isinstance(word[-1], str) and self.take(_EXTENDED_GLOB):
            word[-1] = word[-1][:-1] + "*"
        else:
            return False
        return True

    def _single_quoted(self) -> str:
        start, end = self.at + 1, self.text.find("'", self.at + 1)
        if end < 0:
            raise InspectError("a single quote is never closed")
        self.at = end + 1
        return self.text[start:end]

    def _interpolated(self, word: Word, plain: re.Pattern[str], escapable: str) -> None:
        while True:
            self.budget.spend()
            word.append(Quoted(run[0] if (run := self.take(plain)) else ""))
            if self.skip("\\\n"):
                continue
            if self.skip("\\"):
                escaped = self.text[self.at : self.at + 1]
                word.append(Quoted(escaped if escaped in escapable and self.skip(escaped) else "\\"))
            elif self.text.startswith(("$", "`"), self.at):
                word.append(self._expansion(quoted=True, escapable=escapable))
            else:
                return

    def _expansion(self, *, quoted: bool, escapable: str = "$`\\") -> Expansion | Quoted:
        if not self.skip("$"):
            if not (backquoted := self.take(_BACKQUOTED)):
                raise InspectError("a backquote is never closed")
            script = re.sub(rf"\\(?:([{re.escape(escapable)}])|\n)", r"\1", backquoted[1])
            return Expansion(not quoted, script=self.over(script).script())
        if name := self.take(_NAME):
            # `$a{b,c}` reads the variables `ab` and `ac`, and a line break does not end a name.
            whole = not self.text.startswith(("{", "\\\n"), self.at)
            return Expansion(not quoted or name[0] == "@", name[0] if whole else "")
        if (inner := self.arithmetic()) is not None:
            if all(isinstance(part, str) and not re.search("[A-Za-z_]", part) for part in inner):
                return Expansion(False)
            return Expansion(False, inner=[Expansion(False, script=arithmetic(inner))])
        if self.skip("("):
            return Expansion(not quoted, script=self.script(in_parentheses=True))
        if self.skip("{"):
            return self._parameter(quoted)
        if self.text.startswith(("[", "\\\n") if quoted else ("[", "\\\n", "'"), self.at):
            raise InspectError("what follows a `$` cannot be read. Escape the `$`, or close the quote")
        return Quoted("$")

    def _parameter(self, quoted: bool) -> Expansion:
        if not (head := self.take(_PARAMETER)):
            raise InspectError("a `${` is not followed by a variable's name")
        prefix, name, index = head.groups("")
        splits = not quoted or "@" in head[0] or prefix == "!"
        if not prefix and not index and self.skip("}"):
            return Expansion(splits, name)
        if head[0] == "TMPDIR" and (default := self.take(_TEMPORARY_DEFAULT)):
            return Expansion(splits, name, default=default[1])
        start = self.at
        inner = self._bracketed("}", quoted=quoted)
        rest = self.text[start : self.at]
        if rest.replace("\\\n", "").endswith("@P}"):
            # A prompt expansion runs whatever commands the value holds.
            inner.append(Expansion(False, script=Simple(words=[[Expansion(True)]])))
        if prefix == "!" or _COMPUTED.match(rest) or rest.startswith("\\"):
            inner = [Expansion(False, script=arithmetic(inner))]
        assigns = name if rest.startswith(("=", ":=")) else ""
        return Expansion(splits or "@" in rest, inner=inner, assigns=assigns)

    def _bracketed(self, closer: str, *, quoted: bool) -> Word:
        """The inside of `${...}` or `((...))`, through its first closing bracket."""
        word: Word = []
        depth = 0
        with self.budget:
            while True:
                self.budget.spend()
                if run := self.take(_IN_BRACKETS):
                    word.append(run[0])
                mark = self.text[self.at : self.at + 1]
                if not mark:
                    raise InspectError("a `${` or `((` is never closed")
                if mark == "'" and quoted:
                    word += self._half_quoted()
                elif mark in "()}" or (mark in "<>" and quoted) or not self._special(mark, word):
                    self.at += 1
                    if mark == closer and not depth:
                        return word
                    depth += (mark == "(") - (mark == ")") if closer == ")" else 0
                    word.append(mark)

    def _half_quoted(self) -> Word:
        """In `"${x:-'...'}"`, single quotes stop no substitution, and shells differ on whether they hide a `}`."""
        text = self._single_quoted()
        if "}" in text or '"' in text:
            raise InspectError("shells differ on the quotes inside a `${...}` here")
        return self.over(text).document()

    def _array(self) -> Expansion:
        start = self.at
        self.at += 1
        inner: Word = []
        with self.budget:
            while self.take(_BETWEEN_ELEMENTS) and (element := self.word()):
                indexed = isinstance(element[0], str) and element[0].startswith("[")
                inner += [Expansion(False, script=arithmetic(element))] if indexed else element
        if not self.skip(")"):
            raise InspectError("an array is never closed")
        # In an array bash joins continued lines even within single quotes. Other shells do not, so both readings count.
        source = self.text[start : self.at]
        if (joined := _CONTINUATION.sub(r"\1", source)) != source:
            inner.append(self.over(joined)._array())
        return Expansion(False, inner=inner)


def _check_parentheses(expression: str) -> None:
    """bash tells `$((a))` from `$( (a) )` by counting, and runs the first as the second if a `case` upsets that."""
    depths = [0, *accumulate((mark == "(") - (mark == ")") for mark in _PARENTHESIS.findall(expression))]
    if min(depths) < 0 or depths[-1] or ("\n" in expression and _DOCUMENT_OR_COMMENT.search(expression)):
        raise InspectError("bash may run this `((...))` as a command. Put what it substitutes in a variable first")


def _decode(body: str) -> Quoted | Expansion:
    """The inside of `$'...'`. What depends on the locale, or ends the string early, is left unknown."""

    def character(escape: re.Match[str]) -> str:
        octal, hexadecimal, letter = escape.groups()
        if letter:
            return "\0" if letter in "cx" else _LETTERS.get(letter, escape[0])
        code = int(octal, 8) if octal else int(hexadecimal[1:], 16)
        return chr(code) if code < 128 else "\0"

    text = _ESCAPE.sub(character, body)
    return Expansion(False) if "\0" in text else Quoted(text)
