"""Running one test of a policy through a real rollout."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from callgate.formats import split_turns
from callgate.gate import Gate
from callgate.model import Decision, ResponseError
from callgate.policy.rules import Origin
from callgate.policy.schema import Step, TestEntry
from callgate.rollout import Rollout


@dataclass(slots=True)
class Case:
    """One entry under `tests`, or one value of its `each`."""

    name: str
    """The test's name or number, with its values of `each`."""
    origin: Origin = field(repr=False)
    """Internal: where the test is written."""
    test: TestEntry = field(repr=False)
    """Internal: the test as it is written."""
    gate: Gate = field(repr=False)
    """Internal: the policy, with the test's `given`."""
    matched: set[str] = field(default_factory=set, repr=False)
    """Internal: the ids of the rules that matched when it ran, winners or not."""
    unnamed: set[str | None] = field(default_factory=set, repr=False)
    """Internal: the rules that decided a step which has an `expect` and does not say by which rule."""

    def __str__(self) -> str:
        return self.name

    def run(self) -> None:
        """Run the test in a new rollout.

        Raises:
            AssertionError: A step is not decided as expected.
            PolicyError: A step's `response` cannot be read.
        """
        __tracebackhide__ = True
        rollout = self.gate.with_fresh_counters().rollout(context=self.test.context)
        rollout.observer = lambda _, judgment: self.matched.update(
            match.rule.id for match in judgment.matches if not match.error
        )
        _set_clock(rollout, self.test)
        for n, step in enumerate(self.test.steps or [self.test]):
            origin = Origin(self.origin.document, (*self.origin.place, "steps", n)) if self.test.steps else self.origin
            _set_clock(rollout, step)
            decisions = _play(rollout, step, origin)
            if problem := next(_differences(step, decisions), None):
                name = f"{self.name}, step {n + 1}" if self.test.steps else self.name
                raise AssertionError(str(origin.document.error(origin.place, f"{name}: {problem}")))
            if step.expect and "rule" not in step.model_fields_set:
                self.unnamed.update(decision.rule for decision in decisions)


def _set_clock(rollout: Rollout, step: Step) -> None:
    if now := step.now:
        rollout.clock = now.timestamp


def _play(rollout: Rollout, step: Step, origin: Origin) -> list[Decision]:
    """Decide a step, answer its asks and record its results. Returns the decisions as they stood before any answer."""
    seen: list[Decision] = []
    for decisions in _turns(rollout, step, origin):
        seen += map(copy, decisions)
        for decision in decisions:
            if decision.action == "ask" and step.answer:
                (rollout.approve if step.answer == "approve" else rollout.deny)(decision.id)
            if decision.action == "execute":
                rollout.record(decision.id, RuntimeError(step.result) if step.fails else step.result)
    return seen


def _turns(rollout: Rollout, step: Step, origin: Origin) -> Iterator[list[Decision]]:
    if step.tool is not None:
        yield [rollout.decide_call(step.tool, step.args, context=step.context)]
        return
    assert step.response is not None
    document = origin.document
    try:
        folder = document.path.parent if document.path else Path()
        turns = (
            split_turns((folder / step.response).read_bytes()) if isinstance(step.response, str) else [step.response]
        )
        for turn in turns:
            yield rollout.decide(turn, max_tokens=step.max_tokens, context=step.context).decisions
    except OSError as error:
        problem = f"`response`: cannot read {step.response!r}, beside this file: {error.strerror}."
        raise document.error((*origin.place, "response"), problem) from None
    except ResponseError as error:
        raise document.error((*origin.place, "response"), f"`response`: {error}") from None


def _differences(step: Step, decisions: list[Decision]) -> Iterator[str]:
    got = "; ".join(map(_described, decisions)) or "no calls"
    if step.expect is not None and not _fits(step.expect, [decision.action for decision in decisions]):
        yield f"expected {_listed(step.expect)}, got {got}"
    if "rule" in step.model_fields_set and not _fits(step.rule, [decision.rule for decision in decisions]):
        yield f"expected {_listed(step.rule)} to decide, got {got}"
    shadow = sorted({rule for decision in decisions for rule in decision.shadow})
    if step.shadow is not None and set(step.shadow) != set(shadow):
        yield f"expected the shadow matches [{_listed(step.shadow)}], got [{_listed(shadow)}]"
    if step.answer and all(decision.action != "ask" for decision in decisions):
        yield f"expected an ask to {step.answer}, got {got}"


def _fits(expected: str | Sequence[str | None] | None, found: Sequence[str | None]) -> bool:
    """A list has an entry for each call. One value stands for all of them, and there must be some."""
    return expected == found if isinstance(expected, list) else set(found) == {expected}


def _listed(expected: str | Sequence[str | None] | None) -> str:
    return ", ".join(str(one or "no rule") for one in (expected if isinstance(expected, list) else [expected]))


def _described(decision: Decision) -> str:
    why = decision.error or decision.message
    return f"{decision.action} by {decision.rule or 'no rule'}{f' ({why})' if why else ''}"
