"""What a policy reads when it judges one tool, and so whether a record that lacks something is enough for it."""

from collections.abc import Iterable

from callgate.policy import Policy
from callgate.policy.variables import INSPECTED, reads_state


class Needs:
    """What the enforced rules, the counters and the inspectors of `policy` read for one tool."""

    def __init__(self, policy: Policy, tool: str, namespace: str | None) -> None:
        plan = policy.plans(None).get(tool, namespace)
        rules = [rule for rule in (*plan.first.rules, *plan.second.rules) if not rule.shadow]
        counted = {path for one in plan.counters for part in (one.add, one.by) if part for path in part.reads}
        reads = counted.union(*(rule.condition.reads for rule in rules))
        inspected = {path for sources in plan.inspectors.values() for one in sources for path in one.reads}
        if any(path[0] == "call" and path[1:] and path[1] in INSPECTED for path in reads):
            reads |= {*inspected, ("vars",)}

        self._paths = {".".join(map(str, path)) for path in reads}
        self._counted = {".".join(map(str, path)) for path in counted}
        self.raw_text = "call.raw" in self._paths
        self.call_id = "call.id" in self._paths
        self.response_text = self.first_read(["response.text"]) is not None
        shared = [f"rollout.counters.{name}" for name, counter in plan.view.counters.items() if counter.shared]
        self.shared_counter = self.first_read(shared)
        self.state = any(map(reads_state, reads))
        self.repeat_rules = {rule.id for rule in rules if ("call", "repeats") in rule.condition.reads}

    def first_read(self, lost: Iterable[str]) -> str | None:
        """The first of the `lost` paths that is read, whole or in part."""
        return _first_overlap(lost, self._paths)

    def counts(self, lost: Iterable[str]) -> bool:
        """Whether a counter reads any of the `lost` paths."""
        return _first_overlap(lost, self._counted) is not None


def _first_overlap(lost: Iterable[str], reads: set[str]) -> str | None:
    for path in lost:
        dotted = path.replace("[", ".").replace("]", "") + "."
        if any(dotted.startswith(f"{read}.") or read.startswith(dotted) for read in reads):
            return path
    return None
