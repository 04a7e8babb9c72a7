"""Finding a policy's files through `extends`, and validating each by itself."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from callgate.model import PolicyError, did_you_mean
from callgate.policy.schema import (
    CounterEntry,
    PolicyFile,
    RememberEntry,
    RuleEntry,
    Section,
    Step,
    TestEntry,
    ToolEntry,
)
from callgate.policy.yaml_reader import MAX_TEXT, Place, read_yaml

MAX_EXTENDS_DEPTH = 32
_PACKS = Path(str(files("callgate.policies"))).resolve()
_SECTIONS: dict[object, type[Section]] = {
    "rules": RuleEntry,
    "tools": ToolEntry,
    "counters": CounterEntry,
    "remember": RememberEntry,
    "tests": TestEntry,
}


@dataclass(frozen=True, slots=True)
class Document:
    """One valid file or mapping."""

    name: str
    text: str
    content: PolicyFile
    lines: Mapping[Place, int]
    path: Path | None = None
    shadow: bool = False
    """Set by its own `shadow` key, or by that of a file that extends it."""

    @property
    def files(self) -> list[str]:
        """Its path as it was given and with links followed. A mapping has none."""
        if self.path is None:
            return []
        return [str(self.path)] if self.is_pack else [self.name, str(self.path)]

    @property
    def is_pack(self) -> bool:
        return self.path is not None and self.name == f"callgate/{self.path.name}" and self.path.parent == _PACKS

    def line(self, place: Place) -> int | None:
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), None)

    def error(self, place: Place, problem: str) -> PolicyError:
        line = self.line(place)
        return PolicyError(f"{self.name}:{line}: {problem}" if line else f"{self.name}: {problem}")


PolicySource = str | os.PathLike[str] | Mapping[str, Any] | list[Document] | None
"""A file's path, a pack's name, a mapping, None for the default policy alone, or files that are already loaded."""


@cache
def pack_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _PACKS.glob("*.yaml")))


def load_documents(source: PolicySource) -> list[Document]:
    """The default policy, then every file that `source` extends, then `source`: the order of merging."""
    default = _pack("default")
    if source is None:
        return [default]
    if isinstance(source, list) and source and all(isinstance(one, Document) for one in source):
        return source
    if not isinstance(source, str | os.PathLike | Mapping):
        raise PolicyError(f"policy: expected a path, a pack's name or a mapping, not a {type(source).__name__}.")
    top = from_mapping(source) if isinstance(source, Mapping) else _open(source, Path())
    found: dict[Path | None, Document] = {default.path: default}
    seen: set[tuple[Path | None, bool | None]] = set()

    def visit(document: Document, chain: tuple[Document, ...], shadow: bool | None) -> None:
        if shadow is None and "shadow" in document.content.model_fields_set:
            shadow = document.content.shadow
        if (document.path, shadow) in seen:
            return
        chain = (*chain, document)
        for position, name in enumerate(document.content.extends):
            visit(_extended(chain, position, name), chain, shadow)
        seen.add((document.path, shadow))
        # A file reached twice counts once, and is enforced if either route enforces it.
        earlier = found.get(document.path)
        if earlier and earlier.shadow and not shadow:
            # It takes the place that the enforced route gives it, since a shadow file may not change the order.
            del found[document.path]
        found[document.path] = replace(document, shadow=bool(shadow) and (earlier is None or earlier.shadow))

    visit(top, (), None)
    return list(found.values())


def from_mapping(data: Mapping[str, Any], name: str = "policy") -> Document:
    plain = plain_json(data, name)
    return _validated(name, json.dumps(plain, indent=2, ensure_ascii=False), plain, {})


def plain_json(value: object, where: str) -> Any:
    """A private copy made of JSON values alone: sets and tuples become lists, paths become text."""

    def convert(item: object) -> object:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError(f"a {type(item).__name__} is not a JSON value")

    try:
        # msgspec's own encoder would write infinity as null.
        text = json.dumps(msgspec.to_builtins(value, enc_hook=convert, str_keys=True), allow_nan=False)
        return msgspec.json.decode(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise PolicyError(f"{where}: {error}.") from None


class _NotFound(PolicyError):
    pass


def _extended(chain: tuple[Document, ...], position: int, name: str) -> Document:
    parent, place = chain[-1], ("extends", position)
    try:
        document = _open(name, Path(parent.name).parent if parent.path else Path())
    except _NotFound as error:
        raise parent.error(place, f"`extends`: {error}") from None
    if any(document.path == link.path for link in chain):
        cycle = " -> ".join(link.name for link in (*chain, document))
        raise parent.error(place, f"`extends` goes in a cycle: {cycle}. Remove one of these links.")
    if len(chain) > MAX_EXTENDS_DEPTH:
        raise parent.error(place, f"`extends` is nested more than {MAX_EXTENDS_DEPTH} files deep.")
    return document


def _open(source: str | os.PathLike[str], folder: Path) -> Document:
    if isinstance(source, str) and source in pack_names():
        return _pack(source)
    name = os.path.normpath(folder / os.path.expanduser(source))
    try:
        return _read(Path(name), name)
    except PolicyError:
        raise
    except (OSError, ValueError) as error:
        if isinstance(source, str) and source.replace("-", "_").isidentifier():
            raise _NotFound(f"there is no pack or file `{source}`.{did_you_mean(source, pack_names())}") from None
        raise _NotFound(f"cannot read the policy {name[:200]!r}: {getattr(error, 'strerror', error)}.") from None


@cache
def _pack(name: str) -> Document:
    return _read(_PACKS / f"{name}.yaml", f"callgate/{name}.yaml")


def _read(path: Path, name: str) -> Document:
    with path.open("rb") as file:
        data = file.read(MAX_TEXT + 1)
    if len(data) > MAX_TEXT:
        raise PolicyError(f"{name}: a policy file may hold 16 MiB at most.")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    content, lines = read_yaml(text, name)
    if content is None:
        # A file caught half written must not pass for a policy that allows everything.
        raise PolicyError(f"{name}: this file is empty. For the default policy alone, write `rules: []`.")
    return replace(_validated(name, text, content, lines), path=path.resolve())


def _validated(name: str, text: str, data: object, lines: Mapping[Place, int]) -> Document:
    try:
        return Document(name, text, PolicyFile.model_validate(data), lines)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the thing to fix.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        place = tuple(step for step in first["loc"] if step != "[key]")
        problem = _subject(data, place) + _problem(first, place)
        raise Document(name, text, PolicyFile(), lines).error(place, problem) from None


def _subject(data: Any, place: Place) -> str:
    if len(place) < 2 or place[0] not in _SECTIONS:
        return ""
    kind = str(place[0]).removesuffix("s")
    if isinstance(place[1], str):
        return f"{kind} `{place[1]}`: "
    entry = data[place[0]][place[1]]
    named = isinstance(entry, dict) and (entry.get("id") or entry.get("name"))
    return f"{kind} `{named}`: " if named else f"{kind} {place[1] + 1}: "


def _problem(found: Mapping[str, Any], place: Place) -> str:
    if not place:
        return "a policy is a mapping, with keys such as `rules` and `extends`."
    section = PolicyFile if len(place) == 1 else Step if place[2:3] == ("steps",) else _SECTIONS.get(place[0])
    inner = [step for step in (place[2:] if place[0] in _SECTIONS else place) if isinstance(step, str)]
    key, value = inner[0] if inner and place[0] in _SECTIONS else place[0], found["input"]
    if found["type"] == "extra_forbidden" and section:
        return f"unknown key `{place[-1]}`.{did_you_mean(str(place[-1]), section.model_fields)}"
    if found["type"] == "missing":
        return f"`{key}` is missing."
    if value is None:
        return f"`{key}` has no value. Give it one, or remove it."
    if key == "version":
        return "this release reads policy files of `version: 1`. Upgrade callgate."
    if found["type"] == "literal_error":
        choices = [choice.strip("' ") for choice in found["ctx"]["expected"].replace(" or ", ",").split(",")]
        return f"`{key}` cannot be `{value}`.{did_you_mean(str(value), choices)}"
    if found["type"] == "string_type" and isinstance(value, list | dict):
        return f"`{key}` must be text, and YAML read a {type(value).__name__}. Put single quotes around it."
    if found["type"] == "value_error":
        return f"`{key}`: {found['ctx']['error']}."
    if found["type"] == "model_type":
        return "expected a mapping of keys to values."
    return f"`{key}`: {found['msg'].lower()}."
