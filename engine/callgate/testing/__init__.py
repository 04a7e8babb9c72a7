"""A policy's own tests, and its likely mistakes, for pytest and for `callgate test`.

@pytest.mark.parametrize("case", callgate.testing.cases("policy.yaml", tools=TOOLS), ids=str)
def test_policy(case):
    case.run()
"""

from dataclasses import dataclass

from callgate.policy import PolicySource
from callgate.testing.case import Case
from callgate.testing.finding import Finding
from callgate.testing.mistakes import find
from callgate.testing.notes import notes
from callgate.testing.suite import Suite
from callgate.tools import Tools

__all__ = ["Case", "Finding", "Report", "cases", "run"]


@dataclass(frozen=True, slots=True)
class Report:
    """What `run` found."""

    passed: int
    """How many tests passed."""
    failures: list[str]
    """For each test that failed: its place, what was expected and what was decided."""
    findings: list[Finding]
    """The policy's likely mistakes, in the order of its files' lines."""
    notes: list[str]
    """What may be a mistake or not, depending on how the tools behave. `--strict` does not fail on these."""


def cases(policy: PolicySource, *, tools: Tools | None = None) -> list[Case]:
    """The tests in a policy's `tests` section, for a test runner to run one by one.

    Args:
        policy: A path, a pack's name or a mapping, as for `Gate`.
        tools: The tools' definitions, as for `Gate`.

    Returns:
        One case for each test, and for each value of its `each`.

    Raises:
        PolicyError: The policy, the tools or a test cannot be used.
    """
    return Suite(policy, tools).cases


def run(policy: PolicySource, *, tools: Tools | None = None) -> Report:
    """Run a policy's tests, and look for likely mistakes.

    Args:
        policy: A path, a pack's name or a mapping, as for `Gate`.
        tools: The tools' definitions, as for `Gate`. Most kinds of mistake show only when they are given.

    Returns:
        The tests' outcomes, and the findings.

    Raises:
        PolicyError: The policy, the tools or a test cannot be used.
    """
    suite = Suite(policy, tools)
    failures = []
    for case in suite.cases:
        try:
            case.run()
        except AssertionError as failure:
            failures.append(str(failure))
    return Report(len(suite.cases) - len(failures), failures, find(suite), list(notes(suite)))
