"""The URL inspector: which host a URL reaches, however it is spelt. It looks up no names."""

import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import ada_url

from callgate.inspectors.facts import InspectError, Scope, Url
from callgate.inspectors.values import listed_var, strings

_MAX_LENGTH = 1 << 16
_MAX_TOTAL = 1 << 19
_MAX_AUTHORITY = 1024
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}

_AUTHORITY = re.compile(r"[^:/?#]*:[/\\]*([^/?#]*)")
# What every parser splits alike. Older IDNA turns the last four letters into other ones.
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://(?P<host>[^/?#@\\%\s\x00-\x1fßẞς\u200c\u200d]+)(?:[/?#]|\Z)")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f]|^[^?#]*\\")

# A table, because what `ipaddress` calls private changes between patch releases of Python.
_RANGES: dict[Scope, str] = {
    "loopback": "127.0.0.0/8 0.0.0.0/8 ::/127",
    "link_local": "169.254.0.0/16 fe80::/10",
    # The last is Azure's host agent, which has a public address.
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10 168.63.129.16/32",
    "reserved": "192.0.0.0/24 192.0.2.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 "
    "::/3 2001::/23 2001:db8::/32 3fff::/20 4000::/2 8000::/1",
}
_NETWORKS = [(ip_network(block), scope) for scope, blocks in _RANGES.items() for block in blocks.split()]
# Mapped, compatible, translated and NAT64 addresses end in the IPv4 address that they reach.
_CARRIERS = [ip_network(block) for block in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")]

_NAMES: dict[Scope, str] = {
    "loopback": "localhost localhost4 localhost6 localhost.localdomain ip6-localhost ip6-loopback "
    "localtest.me lvh.me vcap.me localhost.direct",
    "link_local": "local metadata.google.internal metadata.goog",
    "private": "internal intranet localdomain lan home corp private home.arpa svc",
}
_SUFFIXES = [(tuple(f".{name}" for name in names.split()), scope) for scope, names in _NAMES.items()]
# These answer with whatever address is written in the name.
_ECHOING = (".nip.io", ".sslip.io", ".xip.io", ".traefik.me")


def check(vars: Mapping[str, Any]) -> None:
    """Raises `InspectError` if an entry of `allowed_hosts` is no host."""
    _allowed_hosts(listed_var(vars, "allowed_hosts"))


def read(value: object, vars: Mapping[str, Any]) -> list[Url]:
    """The facts about a URL, or a list of them. Raises `InspectError` for any other value."""
    allowed = _allowed_hosts(listed_var(vars, "allowed_hosts"))
    return [_url(text, allowed) for text in strings(value, "URL", max_length=_MAX_LENGTH, max_total=_MAX_TOTAL)]


def _url(text: str, allowed: frozenset[str] | None) -> Url:
    text = text.strip(" \t\r\n")
    # Encoding an international name takes time that grows with the square of its length.
    if (authority := _AUTHORITY.match(re.sub("[\t\r\n]", "", text))) and len(authority[1]) > _MAX_AUTHORITY:
        raise InspectError("the URL's host is too long")
    try:
        parts = ada_url.parse_url(text, attributes=("protocol", "hostname", "port", "pathname", "search"))
    except ValueError:
        raise InspectError("the URL is not valid. Write it whole, as in https://example.com/page") from None
    scheme, host = parts["protocol"][:-1], parts["hostname"].lower().rstrip(".")
    port = int(parts["port"] or _PORTS.get(scheme, 0))
    plain = _PLAIN.match(text)
    ambiguous = bool(host) and (not plain or _UNSAFE.search(text) is not None or _odd_address(plain["host"], host))
    listed = allowed is None or not allowed.isdisjoint(_spellings(host, port))
    named = allowed is not None and not allowed.isdisjoint((host, f"{host}:{port}"))
    return Url(scheme, host, port, parts["pathname"], parts["search"][1:], _scope(host), ambiguous, listed, named)


def _odd_address(written: str, host: str) -> bool:
    """Whether an IPv4 address is not in dotted decimal: `010.0.0.1` is 8.0.0.1 to some and 10.0.0.1 to others."""
    return host.rpartition(".")[2].isdigit() and written.partition(":")[0] != host


@lru_cache(maxsize=1024)
def _scope(host: str) -> Scope:
    if host.startswith("[") or host.rpartition(".")[2].isdigit():
        try:
            return _address_scope(ip_address(host.strip("[]")))
        except ValueError:
            return "reserved"
    for suffixes, scope in _SUFFIXES:
        if f".{host}".endswith(suffixes):
            return scope
    if not host or host.endswith(_ECHOING):
        return "reserved"
    # A name without a dot is found through the local search domain or the hosts file.
    return "public" if "." in host else "private"


def _address_scope(address: IPv4Address | IPv6Address) -> Scope:
    if isinstance(address, IPv6Address):
        carried = any(address in carrier for carrier in _CARRIERS)
        address = IPv4Address(address.packed[-4:]) if carried else address.sixtofour or address
    return next((scope for network, scope in _NETWORKS if address in network), "public")


def _spellings(host: str, port: int) -> list[str]:
    """Every entry of `allowed_hosts` that would admit this host."""
    labels = host.split(".")
    names = [host, "*", *("*." + ".".join(labels[start:]) for start in range(1, len(labels)))]
    return [*names, *(f"{name}:{port}" for name in names)]


@lru_cache(maxsize=256)
def _allowed_hosts(entries: tuple[str, ...] | None) -> frozenset[str] | None:
    return None if entries is None else frozenset(map(_allowed_host, entries))


def _allowed_host(entry: str) -> str:
    """An entry in the spelling that hosts are compared in."""
    if entry == "*":
        return entry
    if parts := re.fullmatch(r"(\*\.)?([^.*/:@?#\\\s\[][^*/:@?#\\\s]*|\[[0-9a-fA-F:.]+\])(:[1-9][0-9]*)?", entry):
        wildcard, name, port = parts.groups("")
        if ada_url.check_url(f"http://{name}{port}"):
            return f"{wildcard}{ada_url.URL(f'http://{name}').hostname.rstrip('.')}{port}"
    raise InspectError(
        f"`allowed_hosts`: `{entry}` is not a host. Write `example.com`, `*.example.com` or `example.com:8443`."
    )
