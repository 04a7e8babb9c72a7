"""What a file holds, where its name does not tell whether that is a secret. No text of it goes into a fact."""

import os
import re

_MAX_BYTES = 1 << 24
_PUBLIC_NAME = re.compile(
    r"([\w.-]{0,64}[._-])?(cert(ificate)?s?|crt|csr|(root)?ca|cacerts?|(ca[_-])bundle|(full)?chain|pub(lic)?([_-]?key)?)"
    r"[0-9]*\.pem|([\w.-]{0,64}[._-])?pub(lic)?\.key",
    re.IGNORECASE,
)
_PRIVATE_NAME = re.compile(r"priv|secret|(?<!pub[_-])(?<!public[_-])(?<![a-z])key[._-]", re.IGNORECASE)
_PEM_LABEL = re.compile(rb"-----BEGIN ([^\r\n-]{0,64})")
_PUBLIC_LABEL = re.compile(rb"CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL")
# A value such as `${NPM_TOKEN}` only names the secret.
_NPM_SECRET = re.compile(
    rb"""(?i)(_auth(token)?|_password|\bkey)["' \t]*=["' \t]*+(?!\$\{)\S|://[^/\s@:]*:[^$/\s@]+@"""
)


def is_public(path: str) -> bool:
    """Whether this is a `.pem`, a `.key` or an `.npmrc` that holds no secret."""
    folder, _, name = path.rpartition("/")
    if name.lower().endswith((".pem", ".key")):
        if (data := read_small(path)) is None:
            return has_public_name(name)
        labels = _PEM_LABEL.findall(data)
        return bool(labels) and all(map(_PUBLIC_LABEL.search, labels))
    if name.lower() == ".npmrc":
        if (data := read_small(path)) is None:
            # If its folder is not here either, the tools work on another machine, where the file may well exist.
            return os.path.isdir(folder) and not os.path.lexists(path)
        return not _NPM_SECRET.search(data.replace(b"\0", b""))
    return False


def has_public_name(name: str) -> bool:
    """Whether a file is named as a certificate or a public key is."""
    return _PUBLIC_NAME.fullmatch(name) is not None and not _PRIVATE_NAME.search(name)


def read_small(path: str) -> bytes | None:
    """The bytes of a plain file of up to 16 MiB. None for any other, and for one that cannot be read."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
