"""Copies of values that are fit to store or show: secrets masked, size capped, and each loss listed."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, NamedTuple

from callgate.trace.names import MAX_LENGTH
from callgate.trace.secrets import Secrets
from callgate.trace.values import Span

MASK, CUT = "[masked]", "[cut]"
MAX_DEPTH = 32
LOOKAHEAD = 512
"""How far to read past a cut, so that a secret that lies across it is still known by its shape."""

_OVERHEAD = 16
_SMALL = 256
"""Past the total, up to 256 arguments still keep 256 characters each, so a `path` after a long `content` is kept."""

Mark = Callable[[str], str]


class Limits(NamedTuple):
    """How much a copy keeps."""

    text: int
    """Characters in one text."""
    total: int
    """Characters in one of `args`, `context` and `vars`. Each value counts for `_OVERHEAD` more than its text."""
    paths: int
    """Paths that are listed in full. Later ones are listed by their first part."""


LOG_LIMITS = Limits(text=4096, total=32_768, paths=32)


class Copier:
    """Makes the copies for one record, and lists the paths of what they lack. `mark` is as for `blanked`."""

    __slots__ = ("_limits", "_mark", "_room", "_secrets", "capped", "masked")

    def __init__(self, secrets: Secrets, limits: Limits = LOG_LIMITS, mark: Mark | None = None) -> None:
        self._secrets, self._limits, self._mark = secrets, limits, mark
        self.masked: list[str] = []
        self.capped: list[str] = []

    def copy(self, values: Mapping[str, Any], path: str) -> dict[str, Any]:
        """A copy of `values`, which are listed under `path`. It holds only what JSON can."""
        self._room = self._limits.total
        return self._mapping(values, path, 1)

    def key(self, key: object, path: str) -> str:
        """A copy of a key or a tool's name. A model can put anything there."""
        plain = self._secrets.plain_keys
        if key in plain:
            return key
        if not isinstance(key, str):
            self._note(self.capped, path)
        text = self._text(str(key), path, MAX_LENGTH)
        if text == key and self._secrets.is_plain(text):
            if len(plain) > 4096:
                plain.clear()
            plain.add(text)
        return text

    def hide(self, path: str) -> str:
        """List `path` as masked, and return what stands in its place."""
        self._note(self.masked, path)
        return MASK

    def _mapping(self, values: Mapping[Any, Any], path: str, depth: int) -> dict[str, Any]:
        secrets = self._secrets
        copy: dict[str, Any] = {}
        for key, value in values.items():
            if self._room < _SMALL:
                if depth > 1 or len(copy) >= _SMALL:
                    self._note(self.capped, path)
                    break
                self._room = 2 * _SMALL
            name = key if key in secrets.plain_keys else self.key(key, path)
            self._room -= len(name) + _OVERHEAD
            if key not in secrets.plain_keys and secrets.entry_name(values, key):
                copy[name] = self.hide(f"{path}.{name}")
            else:
                copy[name] = self._value(value, f"{path}.{name}", depth)
        return copy

    def _list(self, items: list[Any] | tuple[Any, ...], path: str, depth: int) -> list[Any]:
        copy = []
        # Each item takes some room, so those past this many are never copied.
        secret_items = self._secrets.item_names(items[: max(self._room // _OVERHEAD, 0) + 3])
        for index, item in enumerate(items):
            if self._room < 0:
                self._note(self.capped, path)
                break
            self._room -= _OVERHEAD
            if index in secret_items:
                copy.append(self.hide(f"{path}[{index}]"))
            else:
                copy.append(self._value(item, f"{path}[{index}]", depth))
        return copy

    def _value(self, value: object, path: str, depth: int) -> Any:
        if isinstance(value, str):
            text = self._text(value, path, self._limits.text if self._room > 2 * _SMALL else _SMALL)
            self._room -= len(text)
            return text
        if value is None or type(value) in (int, bool) or (type(value) is float and isfinite(value)):
            return value
        if depth < MAX_DEPTH:
            if isinstance(value, list | tuple):
                return self._list(value, path, depth + 1)
            if isinstance(value, Mapping):
                return self._mapping(value, path, depth + 1)
        # A context may hold any object, and its `repr` may hold anything.
        self._note(self.capped, path)
        return f"[{type(value).__name__}]"

    def _text(self, text: str, path: str, limit: int) -> str:
        too_long = len(text) > limit
        if too_long or type(text) is not str:
            text = str.__str__(text[: limit + LOOKAHEAD])  # A plain `str`, whatever a subclass makes of `str()`.
        spans = self._secrets.spans(text)
        if too_long:
            self._note(self.capped, path)
            text, spans = text[:limit], [span for span in spans if span.start < limit]
        if spans:
            self._note(self.masked, path)
            text = blanked(text, spans, self._mark)
        return text + CUT if too_long else text

    def _note(self, paths: list[str], path: str) -> None:
        if len(paths) >= self._limits.paths:
            path = path.partition(".")[0]
        if path not in paths:
            paths.append(path)


def blanked(text: str, spans: Iterable[Span], mark: Mark | None = None) -> str:
    """The text with `[masked]`, or what `mark` makes of it, in place of each span. Spans that touch share one."""
    parts: list[str] = []
    kept_from = 0
    for start, end in merged(spans):
        parts += [text[kept_from:start], mark(text[start:end]) if mark else MASK]
        kept_from = end
    return "".join(parts) + text[kept_from:]


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap or touch made one."""
    runs: list[Span] = []
    for span in sorted(spans):
        if runs and span.start <= runs[-1].end:
            runs[-1] = Span(runs[-1].start, max(runs[-1].end, span.end))
        else:
            runs.append(span)
    return runs
