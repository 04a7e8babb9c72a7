"""Inspectors turn an argument's text into facts that rules can read. They judge nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from callgate.inspectors.facts import LEFT_IN, Command, InspectError, Path, Statement, Url

__all__ = ["INSPECTORS", "LEFT_IN", "Command", "InspectError", "Inspector", "Path", "Statement", "Url"]


@dataclass(frozen=True)
class Inspector:
    """Stands for a module with `read` and `check`, so that its parser is imported only by a policy that needs it."""

    module: str
    field: str
    """Where rules find the facts: `call.FIELD`."""
    fact: type

    def read(self, value: object, vars: Mapping[str, Any]) -> list[Any]:
        """The facts in what a tool's expression gave. Raises `InspectError` rather than guess."""
        facts: list[Any] = self._code.read(value, vars)
        return facts

    def check(self, vars: Mapping[str, Any]) -> None:
        """Raises `InspectError` if a var that this inspector reads is missing or unusable."""
        self._code.check(vars)

    @cached_property
    def _code(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")


INSPECTORS = {
    "shell": Inspector("shell", "commands", Command),
    "paths": Inspector("paths", "paths", Path),
    "urls": Inspector("urls", "urls", Url),
    "sql": Inspector("sql", "statements", Statement),
}
