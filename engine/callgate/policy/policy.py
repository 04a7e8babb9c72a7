"""A policy that is ready to decide: merged, compiled and checked."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from callgate.inspectors import INSPECTORS, InspectError
from callgate.model import PolicyError, PolicyVersion, Stop, did_you_mean
from callgate.policy import checks
from callgate.policy.collector import collector_paused
from callgate.policy.documents import Document, plain_json
from callgate.policy.merge import merge
from callgate.policy.parts import Parts
from callgate.policy.plan import Plans
from callgate.policy.variables import reads_state
from callgate.policy.version import version_of
from callgate.tools import Toolset

_MAX_TOOLSETS = 256


class Policy(Parts):
    """Immutable, apart from caches that threads may fill at once. `own_files` are guarded as the policy's files are."""

    @collector_paused()
    def __init__(
        self,
        documents: list[Document],
        stop_on: Iterable[str],
        known_stop: Callable[[str], Stop | None],
        own_files: Iterable[str] = (),
    ) -> None:
        self.documents = documents
        self.given_stop_on = tuple(sorted(stop_on))
        merged = merge(documents)
        checks.check_stop_words(merged, self.given_stop_on, known_stop)
        files = [*own_files, *(file for document in documents for file in document.files)]
        super().__init__(merged, self.given_stop_on, known_stop, files)

        deciding = {path for use in self.uses() for path in use.expression.reads}
        quoted = {path for rule in (*self.rules, self.default) if rule.message for path in rule.message.reads}
        reads = deciding | quoted
        self.quotes_memory = any(path[:2] in (("rollout",), ("rollout", "memory")) for path in quoted)
        counted = {
            path[2] for path in reads if path[:2] in (("rollout", "calls"), ("rollout", "succeeded")) and path[2:]
        }
        self.tool_names = frozenset(counted).union(*(view.tool_names for view in self.views))
        enforced_reads = self.deciding_reads(self.enforced)
        self.keeps_state = any(map(reads_state, enforced_reads))
        self.reads_repeats = any(path[:2] == ("call", "repeats") for path in reads)
        counters = [counter for view in self.views for counter in view.counters.values()]
        self.shares_counters = any(counter.shared for counter in counters)
        self.reads_time = any(path[0] == "now" for path in reads) or any(counter.window for counter in counters)
        self.reads_results = bool(self.memories) or any(tool.failed for view in self.views for tool in view.tools)
        self._context_reads = {path[1:2] for path in reads if path[0] == "context"}
        self._deciding_reads = {path[1:2] for path in enforced_reads if path[0] == "context"}
        self.response_reads = {path[1] for path in reads if path[0] == "response" and path[1:]}

        self._plans: dict[str | None, Plans] = {}
        checks.check_inspectors(self, documents[-1])
        checks.check_locks(self)
        checks.check_vars(merged, reads)

    def plans(self, tools: Toolset | None) -> Plans:
        key = None if tools is None else tools.digest
        if (plans := self._plans.get(key)) is None:
            if len(self._plans) >= _MAX_TOOLSETS:
                self._plans.clear()
            plans = self._plans[key] = Plans(self, tools, self.tool_names)
        return plans

    def cached_plans(self, digest: str) -> Plans | None:
        """The plans for the tools with this digest, if they were used lately."""
        return self._plans.get(digest)

    def checked_vars(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """A rollout's own vars as JSON. Raises `PolicyError` for one that the policy lacks or cannot use."""
        for name in overrides.keys() - self.vars.keys():
            raise PolicyError(f"vars: the policy declares no `{name}`.{did_you_mean(str(name), self.vars)}")
        vars: dict[str, Any] = plain_json(overrides, "vars")
        try:
            for kind in self.views[-1].inspector_kinds:
                INSPECTORS[kind].check(self.vars | vars)
        except InspectError as error:
            raise PolicyError(f"vars: {error}") from None
        return vars

    def read_part(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        """The entries of a context that some expression reads."""
        return _part(context, self._context_reads)

    def deciding_part(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        """The entries of a context that can change an action."""
        return _part(context, self._deciding_reads)

    @cached_property
    def version(self) -> PolicyVersion:
        return version_of(self.documents, self.merged, self.given_stop_on, self.tool_names)


def _part(context: Mapping[str, Any], reads: set[tuple[str, ...]]) -> Mapping[str, Any]:
    return context if () in reads else {key: value for key, value in context.items() if (key,) in reads}
