"""Masking a message, which may quote a secret without its name, or only a part of one.

Too much masking leaks too. If `page_token` is masked and so is every `2` in the message, the reader knows its value.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from callgate.trace.masking import CUT, LOG_LIMITS, LOOKAHEAD, MASK, blanked, merged
from callgate.trace.secret_names import letters
from callgate.trace.secrets import Secrets
from callgate.trace.values import Span

_PIECE = 6  # So many characters in a row from a secret are a quotation of it.
_SHORT = 4  # A shorter secret is quoted only where it stands as a whole word or number.
_TINY = 3  # A shorter one is so common that the message or its rule must also name it.
_SURROUNDING = 8

_inside_a_word = re.compile(r"(?<=[^\W_])(?=[^\W_])|(?<=\d)(?=[.,:-]\d)|(?<=\d[.,:-])(?=\d)").match


def secrets_in(sources: Iterable[object], secrets: Secrets, limit: int = LOG_LIMITS.text) -> dict[str, str]:
    """Each secret in the `sources`, in lower case, with the name that it stands under, or "" if it has none.

    All of the sources are read, also the parts that their copies had no room for, and each text up to `limit`.
    """
    found: dict[str, str] = {}
    waiting: list[tuple[object, str | None]] = [(source, None) for source in sources if source]
    seen = set()  # A context may hold itself.
    while waiting:
        value, name = waiting.pop()
        if isinstance(value, str) and not name:
            for start, end in secrets.spans(value[: limit + LOOKAHEAD]):
                found.setdefault(_folded(value[start:end].strip("\"'")), "")
        elif isinstance(value, Mapping | list | tuple):
            if (id(value), name) not in seen:
                seen.add((id(value), name))
                waiting += _parts(value, name, secrets)
        elif name and value is not None and not isinstance(value, bool):
            found[_folded(str(value))] = name
    found.pop("", None)
    return found


def _parts(
    whole: Mapping[object, object] | Sequence[object], name: str | None, secrets: Secrets
) -> Iterator[tuple[object, str | None]]:
    """The items, or the values and keys, each with the name that makes it secret."""
    if not isinstance(whole, Mapping):
        item_names = secrets.item_names(whole)
        yield from ((item, name or item_names.get(index)) for index, item in enumerate(whole))
        return
    for key, value in whole.items():
        if not name and key in secrets.plain_keys:
            yield value, None
        else:
            yield value, name or secrets.entry_name(whole, key)
            yield key, name


class Quotations:
    """Finds again in other text what `secrets_in` has `found`. Messages are cut at `limit` characters."""

    def __init__(self, secrets: Secrets, found: dict[str, str], limit: int = LOG_LIMITS.text) -> None:
        self._secrets, self._names_by_secret, self._limit = secrets, found, limit

    @property
    def has_secrets(self) -> bool:
        """Whether any were found."""
        return bool(self._names_by_secret)

    def mask_message(self, message: str, *, raw: str | None = None, rule: str = "", policy: str = "") -> str:
        """The message with no secret in it, and without `raw`, the text of the call's arguments.

        `rule` is the text of the rule that wrote it, and `policy` that of the policy, with single spaces.
        What the message has in common with the policy stays, since a mask there would show what the secret is.
        """
        if raw and len(raw) > _PIECE:
            message = message.replace(raw, MASK)
            if (start := message.find(raw[:32])) >= 0:  # A long text is quoted only in part.
                message = message[:start] + MASK
        text = message[: self._limit + LOOKAHEAD]
        spans = self._secrets.spans(text, in_prose=True)
        if self.has_secrets:
            spans += [span for span in self._quoted(text, rule) if not _is_from_policy(text, span, policy)]
        masked = text[: self._limit]
        if spans:
            masked = blanked(masked, [span for span in spans if span.start < self._limit])
        return masked if len(message) <= self._limit else masked + CUT

    def is_secret(self, value: object) -> bool:
        """Whether a text or a number is one of the secrets, or holds one that is not short."""
        text = _folded(str(value))
        if len(text) >= _TINY and text in self._names_by_secret:
            return True
        pieces = _pieces(text)
        return any(len(one) >= _PIECE and one[:_PIECE] in pieces and one in text for one in self._names_by_secret)

    def _quoted(self, text: str, rule: str) -> list[Span]:
        text = _folded(text)
        in_text = _pieces(text)
        quoted = {piece for secret in self._names_by_secret for piece in in_text.intersection(_each_piece(secret))}
        spans = [Span(at, at + _PIECE) for at, piece in enumerate(_each_piece(text)) if piece in quoted]
        # That `password` holds `password123` is no reason to mask the name.
        runs = [run for run in merged(spans) if not self._is_in_a_name(text[run.start : run.end])]
        return runs + list(self._short_ones(text, rule))

    @cached_property
    def _names(self) -> str:
        return " ".join(map(letters, set(self._names_by_secret.values())))

    def _is_in_a_name(self, text: str) -> bool:
        return len(letters(text)) >= _PIECE and letters(text) in self._names

    def _short_ones(self, text: str, rule: str) -> Iterator[Span]:
        mentioned = letters(text + rule)
        for size in {len(secret) for secret in self._names_by_secret if len(secret) < _PIECE}:
            for start in range(len(text) - size + 1):
                name = self._names_by_secret.get(text[start : start + size])
                if name is None:
                    continue
                if size < _SHORT and (_inside_a_word(text, start) or _inside_a_word(text, start + size)):
                    continue
                if size >= _TINY or (name and letters(name) in mentioned):
                    yield Span(start, start + size)


def _is_from_policy(text: str, span: Span, policy: str) -> bool:
    """Whether the policy has this stretch too, with the words that come before it or those that come after."""
    before, after = span.start - _SURROUNDING, span.end + _SURROUNDING
    if before >= 0 and text[before : span.end] in policy:
        return True
    if after <= len(text) and text[span.start : after] in policy:
        return True
    return len(text) > span.end - span.start and text in policy


def _folded(text: str) -> str:
    """In lower case, since parsers fold what they quote. `İ` alone would grow, and so move every later place."""
    return text.replace("İ", "i").lower()


def _each_piece(text: str) -> Iterator[str]:
    return (text[at : at + _PIECE] for at in range(len(text) - _PIECE + 1))


def _pieces(text: str) -> set[str]:
    return set(_each_piece(text))
