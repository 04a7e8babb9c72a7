"""A policy's parts once they are compiled, and finding those that apply to a tool's name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from callgate import cel
from callgate.model import Action, Risk
from callgate.policy.collector import collector_paused
from callgate.policy.documents import Document
from callgate.policy.yaml_reader import Place

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Origin:
    """Where something was written, for errors and explanations."""

    document: Document
    place: Place

    @property
    def file(self) -> str:
        return self.document.name

    @property
    def line(self) -> int | None:
        return self.document.line(self.place)


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    id: str
    origin: Origin
    tools: tuple[str, ...]
    condition: cel.Expression
    """`when && !unless`, exemptions included."""
    action: Action
    message: cel.Expression | None
    tags: tuple[str, ...]
    shadow: bool
    stop_on: str | None
    """The `stop_on` entry that turns this rule's matches into stops."""
    reads_arguments: bool
    risk: Risk | None = None
    """Set on the rules that the `risk` key makes: the level that they apply to."""


class Stage:
    """Rules in order, and the one generated function that gives the position of each that matches or fails."""

    __slots__ = ("match", "rules")

    @collector_paused()
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self.rules = rules
        self.match = cel.fuse([rule.condition for rule in rules]) if rules else _no_match


def _no_match(*variables: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, slots=True)
class Counter:
    name: str
    origin: Origin
    tools: tuple[str, ...]
    add: cel.Expression
    by: cel.Expression | None
    window: float | None
    """In seconds."""
    shared: bool
    shadow: bool
    sum_name: str
    """What its sums are kept under: its name, unless it is a shadow file's trial of an enforced counter."""


@dataclass(frozen=True, slots=True)
class Memory:
    """One entry under `remember`."""

    name: str
    origin: Origin
    tools: tuple[str, ...]
    key: cel.Expression | None
    value: cel.Expression


@dataclass(frozen=True, slots=True)
class ToolFacts:
    """One entry under `tools`, merged across files."""

    selector: str
    origin: Origin
    risk: Risk | None
    tags: tuple[str, ...]
    inspectors: Mapping[str, tuple[cel.Expression, ...]]
    failed: cel.Expression | None
    sets_failed: bool
    """True for `failed: null` too, which takes away the test that a glob gave."""


def is_glob(selector: str) -> bool:
    return any(mark in selector for mark in "*?[")


def selects(selector: str, name: str) -> bool:
    return selector in (name, "*") or fnmatchcase(name, selector)


class ByTool(Generic[T]):
    """Items by their selectors. A lookup costs nothing for items that name other tools exactly."""

    def __init__(self, items: Iterable[tuple[Iterable[str], T]]) -> None:
        self._items: list[T] = []
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, (selectors, item) in enumerate(items):
            self._items.append(item)
            for selector in selectors:
                self._positions[selector].append(position)
        self._globs = [selector for selector in self._positions if is_glob(selector)]
        self.names = frozenset(self._positions).difference(self._globs)

    def find(self, names: Iterable[str]) -> list[T]:
        """The items that select a tool by any of its names, in their original order."""
        found: set[int] = set()
        for name in names:
            found.update(self._positions.get(name, ()))
            for glob in self._globs:
                if selects(glob, name):
                    found.update(self._positions[glob])
        return [self._items[position] for position in sorted(found)]
