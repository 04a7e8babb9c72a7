"""What a policy takes on trust about its tools. Only its author can tell whether that is a mistake."""

from collections.abc import Iterator

from callgate.policy.rules import selects
from callgate.testing.suite import Suite


def notes(suite: Suite) -> Iterator[str]:
    """A line for the tools whose success the policy relies on, with no word on how they fail."""
    policy = suite.gate.policy
    reads = {path for use in policy.uses() for path in use.expression.reads}
    relied_on = {path[2] for path in reads if len(path) == 3 and path[:2] == ("rollout", "succeeded")}
    relied_on.update(selector for memory in policy.memories for selector in memory.tools)

    # A test in which a tool `fails` shows that its errors are raised.
    steps = [step for case in suite.cases for step in case.test.steps or [case.test]]
    settled = [step.tool for step in steps if step.fails and step.tool]
    settled += [tool.selector for tool in policy.tools if tool.sets_failed]
    unsettled = [name for name in sorted(relied_on) if not any(_overlap(name, other) for other in settled)]
    if unsettled:
        names = ", ".join(f"`{name}`" for name in unsettled)
        yield (
            f"The policy relies on the success of {names}, and an error that comes back as text counts as one. "
            "Say what an error looks like with `failed` under `tools`, or write `failed: null` if all are raised."
        )


def _overlap(selector: str, other: str) -> bool:
    return selects(selector, other) or selects(other, selector)
