"""Which names say that their value is a secret, in any case, punctuation and alphabet."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import quote, unquote

_ENDINGS = (
    *("password", "passwords", "passwd", "pass_phrase", "passcode", "secret", "secrets", "token"),
    *("credential", "credentials", "authorization", "cookie", "cookies", "api_key", "api_keys", "access_key"),
    *("secret_key", "private_key", "signing_key", "encryption_key", "account_key", "master_key", "requirepass"),
    *("client_key_data", "auth_key", "app_key", "license_key", "preshared_key", "subscription_key"),
    *("client_assertion", "seed_phrase", "storepass", "keypass", "dbpass", "pgpass"),
    *("mnemonic", "secret_id", "jsessionid", "phpsessid", "github_pat", "gitlab_pat", "gh_pat", "refresh_tokens"),
    *("access_tokens", "api_tokens", "auth_tokens"),
)
SHORT_NAMES = (
    *("pass", "pwd", "pw", "auth", "bearer", "jwt", "otp", "pin", "psk", "creds"),
    *("cvv", "cvv2", "cvc", "ssn", "dsn"),
)
"""These count only as a whole word: `DB_PASS` is a secret, and `bypass` is not."""

_QUALIFIERS = (
    *("value", "string", "str", "hash", "hex", "base", "b", "raw", "plain", "confirm", "confirmation", "old", "new"),
    *("prod", "production", "live", "staging", "dev", "test"),
    *("admin", "root", "db", "github", "gitlab", "slack", "stripe", "openai", "aws"),
)
"""These and numbers may follow a name: `API_KEY_PROD` and `password2` are secrets, and `token_count` is not."""

_a_services_key = re.compile(
    r"[A-Z\d_]+(?<!PRIMARY|FOREIGN)(?<!PUBLIC|OBJECT)(?<!PARTITION)(?<!SORT)(?<!CACHE)_KEY"
).fullmatch
"""An environment variable such as `STRIPE_KEY`."""

_LONGEST = 128
_LONGEST_WRITTEN = 12 * _LONGEST  # A URL spells one letter in up to twelve characters.
_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")
_BETWEEN_WORDS = r"[ _.\[-]{0,2}"


class SecretNames:
    """The usual names of secrets, and those in a policy's `redact`."""

    def __init__(self, redact: Collection[str]) -> None:
        self._endings = tuple(map(letters, _ENDINGS))
        self._redacted = frozenset(filter(None, map(letters, redact)))
        self._written = [unicodedata.normalize("NFC", name).lower() for name in redact if letters(name)]
        self._is_secret = lru_cache(maxsize=1024)(self._ends_in_a_secret)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._is_secret(name[-_LONGEST:])

    def is_redacted(self, name: str) -> bool:
        """Whether the name ends in one that the policy's `redact` lists."""
        return not self._redacted.isdisjoint(_tails(_words(name)))

    def has_written(self, name: str) -> bool:
        """The same as `in`, for a name in text, where JSON or a URL may have escaped its letters."""
        return _unescaped(name[-_LONGEST_WRITTEN:]) in self

    def pattern(self) -> str:
        """For RE2, without regard to case: the end of every such name, and of some that are not."""
        endings = [name.replace("_", _BETWEEN_WORDS) for name in _ENDINGS]
        redacted = [_BETWEEN_WORDS.join(map(_spellings, filter(_is_written, name))) for name in self._written]
        # The longest goes first, so that `secret key` is not taken for `secret`.
        names = "|".join(sorted([*endings, *redacted], key=len, reverse=True))
        return rf"(?:{names})(?:[_.-]?(?:{'|'.join(_QUALIFIERS)}|\d+)){{0,2}}_*|_key|{'|'.join(SHORT_NAMES)}"

    def _ends_in_a_secret(self, name: str) -> bool:
        words = _words(name)
        if _a_services_key(name) or not _tails(words).isdisjoint(SHORT_NAMES):
            return True
        while words:
            if "".join(words).endswith(self._endings) or not self._redacted.isdisjoint(_tails(words)):
                return True
            last = words.pop()
            if last not in _QUALIFIERS and not last.isdigit():
                break
        return False


@lru_cache(maxsize=1024)
def _unescaped(name: str) -> str:
    return unquote(_ESCAPE.sub(lambda match: chr(int(match[1], 16)), name))


def letters(name: str) -> str:
    """What is compared of a name, so that `card_number` and `cardNumber` are one."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).lower()))


def _words(name: str) -> list[str]:
    """`myDBPass_2` is `my`, `db`, `pass` and `2`."""
    name = unicodedata.normalize("NFC", name)
    spaced = []
    for before, char, after in zip(f" {name}", name, f"{name[1:]} ", strict=False):
        starts_a_hump = char.isupper() and (not before.isupper() or after.islower())
        # A script with no capitals may have no spaces either, so any of its letters may start a word.
        has_no_case = char.isalpha() and char.lower() == char.upper()
        if starts_a_hump or has_no_case or char.isdigit() != before.isdigit() or not before.isalnum():
            spaced.append(" ")
        spaced.append(char)
    return list(filter(None, map(letters, "".join(spaced).split())))


def _tails(words: list[str]) -> set[str]:
    return {"".join(words[start:]) for start in range(len(words))}


def _is_written(char: str) -> bool:
    """A letter, a digit, or a mark such as Devanagari puts on a letter."""
    return char.isalnum() or unicodedata.category(char).startswith("M")


def _spellings(letter: str) -> str:
    if letter.isascii():
        return letter
    forms = [letter, unicodedata.normalize("NFD", letter)]
    for cased in {letter, letter.upper()[0]}:
        forms += [rf"\\+u{ord(cased):04x}", quote(cased)]
    return f"(?:{'|'.join(dict.fromkeys(forms))})"
