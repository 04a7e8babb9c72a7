"""What counts as a secret: a value under a telling name, or text in the shape of a credential."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import re2

from callgate.trace.assignments import FOLLOWS_A_NAME, Name, value_of
from callgate.trace.secret_names import SecretNames
from callgate.trace.shapes import CURL_LOGIN, SHAPES
from callgate.trace.values import Span

_name_backwards = re.compile(r"[\w.-]*").match
_escaped_gap = re.compile(r"\\[nrt]|%[02-7][0-9A-Fa-f]").match
_OTHER_QUOTE = re.compile(r"&quot;|&#34;|%22|[“”]")
_LABELS = ("name", "key", "Name", "Key", "NAME", "KEY", "header", "path", "type", "variable")
_BOXES = ("selector", "element", "field", "label")
"""Under these a browser's tools describe the box that they type in: `#password`, or `Password field`."""
_words = re.compile(r"\w+").findall
_login = re.compile(r"(?!\d+:\d+\Z)[^\s:]*:.").match
_MOST_WORDS, _LONGEST_WORD = 64, 256


class Secrets:
    """The usual secrets, and those under the names in `redact`."""

    def __init__(self, redact: Collection[str]) -> None:
        self.names = SecretNames(redact)
        self.plain_keys: set[str] = set()
        """Keys already found to be neither a secret's name nor a secret."""
        self._name_pattern = rf"(?i)({self.names.pattern()}){FOLLOWS_A_NAME}"
        self._patterns = (*SHAPES, CURL_LOGIN, self._name_pattern)
        self._all_patterns = re2.Set.SearchSet(_options())
        for pattern in self._patterns:
            self._all_patterns.Add(pattern)
        self._all_patterns.Compile()

    def is_plain(self, key: str) -> bool:
        """Whether an entry under this key is no secret, whatever stands beside it."""
        return key not in self.names and key != "text" and not key.lower().endswith("value")

    def entry_name(self, entries: Mapping[Any, Any], key: object) -> str | None:
        """The name that makes an entry secret, if any: its key, or the one in `{"name": "API_KEY", "value": ...}`."""
        if not isinstance(key, str):
            return None
        names = [key]
        if key.lower().endswith("value"):
            prefix = key[: -len("value")]  # As in `ParameterKey` and `ParameterValue`.
            names += [entries.get(start + label, "") for start in {"", prefix} for label in _LABELS]
        if key in ("text", "value"):
            for box in _BOXES:
                if isinstance(description := entries.get(box), str):
                    names += [description, *_words(description[:_LONGEST_WORD])]
        return next((name for name in names if name in self.names), None)

    def item_names(self, items: Sequence[object]) -> dict[int, str]:
        """By its index, what makes an item secret: `[..., "--password", x]`, `["Authorization", x]`, or a command."""
        names = self._secret_words(items)
        for index, (before, item) in enumerate(pairwise(items), 1):
            if isinstance(before, str) and (len(items) == 2 or before.startswith("-")):
                is_login = before in ("-u", "--user") and isinstance(item, str) and _login(item)
                if is_login or ("=" not in before and " " not in before and before in self.names):
                    names[index] = before
        return names

    def _secret_words(self, items: Sequence[object]) -> dict[int, str]:
        """The items that are secret only when the list is read as a command, as in `["sshpass", "-p", x]`."""
        words = [item[:_LONGEST_WORD] if isinstance(item, str) else "_" for item in items[:_MOST_WORDS]]
        if len(words) < 2 or not (spans := self.spans(" ".join(words))):
            return {}
        ends = list(accumulate(len(word) + 1 for word in words))
        found = {bisect_right(ends, span.start) for span in spans if span.start < span.end}
        return {index: words[0] for index in found if not self.spans(words[index])}

    def spans(self, text: str, in_prose: bool = False) -> list[Span]:
        """Where the secrets lie in a text. They may overlap. `in_prose` says that it is a message, and not code."""
        data = text.encode("utf-8", "replace")
        # One pass over the text tells which patterns occur, and most texts have none.
        occurring = self._all_patterns.Match(data)
        if not occurring:
            return []
        text = data.decode()
        spans: list[Span] = []
        for index in occurring:
            pattern = self._patterns[index]
            if pattern == self._name_pattern:
                spans += self._named_values(text, in_prose)
            elif pattern != CURL_LOGIN:
                spans += _matches(pattern, text, 0)
            elif "curl" in text:
                spans += _matches(pattern, text, text.index("curl"))
        return spans

    def _named_values(self, text: str, in_prose: bool) -> Iterator[Span]:
        text = _OTHER_QUOTE.sub(_as_escaped_quote, text)
        furthest = Span(0, 0)
        for start, end in _matches(self._name_pattern, text, 0):
            if furthest.start <= start < furthest.end:
                continue  # It is masked already, and to read values within values would take quadratic time.
            name = Name(text, _start_of_name(text, start), end, in_prose)
            if self.names.has_written(name.word) and (span := value_of(name)):
                if span.end > furthest.end:
                    furthest = span
                yield span


@lru_cache(maxsize=32)
def secrets_named(redact: frozenset[str]) -> Secrets:
    """The `Secrets` for these names, which take some milliseconds to compile."""
    return Secrets(redact)


def _start_of_name(text: str, inside: int) -> int:
    """Where the name starts that reaches to `inside`. An escape before it, such as `\\n` or `%20`, is left out."""
    head = _name_backwards(text[max(inside - 64, 0) : inside][::-1])
    assert head
    start = inside - head.end()
    gap = start and _escaped_gap(text, start - 1, inside)
    return gap.end() if gap else start


def _as_escaped_quote(match: re.Match[str]) -> str:
    """Backslashes make up the length, so that every place in the text stays where it was."""
    return '"'.rjust(len(match[0]), "\\")


def _matches(pattern: str, text: str, start: int) -> Iterator[Span]:
    # RE2 reads bytes, and turning their places into those of characters takes longer than the search.
    for match in _compiled(pattern).finditer(text.encode() if text.isascii() else text, start):
        if group := match.lastindex:
            yield Span(*match.span(group))


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 << 20  # A limit, for a `redact` of hundreds of names.
    return options


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern, _options())
