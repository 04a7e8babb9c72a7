"""The new policy, set up as each logged gate was: with the same `stop_on` and the same tools."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from callgate.gate import Gate
from callgate.logs import LogReader
from callgate.model import PolicyError
from callgate.policy import PolicySource
from callgate.replay.needs import Needs
from callgate.replay.results import ResultTerms, Unknown
from callgate.tools import Toolset, full_name
from callgate.tools.shapes import GATE_SCHEMA
from callgate.trace.record import SavedPolicy, SavedTools


class Gates:
    """`gate`, `tools`, `needs` and `changed_results` are the methods of those names, with their answers kept."""

    def __init__(self, reader: LogReader, policy: PolicySource, stop_on: Iterable[str] | None) -> None:
        self._reader = reader
        self._new = Gate(policy, stop_on=stop_on or (), silent=True)
        self._inherits = stop_on is None
        self.gate = lru_cache(maxsize=64)(self._gate)
        self.tools = lru_cache(maxsize=256)(self._tools)
        self.needs = lru_cache(maxsize=4096)(self._needs)
        self.changed_results = lru_cache(maxsize=4096)(self._changed_results)
        self._terms = lru_cache(maxsize=64)(self._logged_terms)
        self._new_terms = ResultTerms(self._new.policy.version.files)

    def _gate(self, logged_policy: str) -> Gate:
        """The new gate, with the `stop_on` of the one whose policy had this digest."""
        gate, saved = self._new, self._reader.saved(SavedPolicy, logged_policy)
        for entry in saved.stop_on if saved and self._inherits else ():
            with suppress(PolicyError):  # It names a rule that the new policy has dropped.
                gate = gate.with_stop_on([entry])
        return gate

    def _tools(self, digest: str, unchecked: frozenset[tuple[str, str]]) -> Toolset | None:
        """A saved tool list, in which the schemas accept anything for the `unchecked` pairs of tool and argument."""
        if (saved := self._reader.saved(SavedTools, digest)) is None:
            return None
        for definition in saved.tools:
            name = full_name(definition["name"], definition.get("namespace"))
            for key in "inputSchema", GATE_SCHEMA:
                properties = definition.get(key, {}).get("properties", {})
                properties |= {argument: {} for argument in properties if (name, argument) in unchecked}
        return Toolset.of(saved.tools)

    def _needs(self, tool: str, namespace: str | None) -> Needs:
        return Needs(self._new.policy, tool, namespace)

    def _changed_results(self, logged_policy: str, tool: str, namespace: str | None) -> Unknown:
        """What the new policy would make otherwise of this tool's results."""
        if logged_policy == self._new.policy.version.digest:
            return {}
        return self._terms(logged_policy).changed_in(self._new_terms, (tool, full_name(tool, namespace)))

    def _logged_terms(self, logged_policy: str) -> ResultTerms:
        saved = self._reader.saved(SavedPolicy, logged_policy)
        return ResultTerms(saved.files if saved else {})
