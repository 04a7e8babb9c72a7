"""What each rule made of one call, and the values that it read. For use inside a rollout's `observer`."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from callgate import cel
from callgate.inspectors import INSPECTORS
from callgate.policy.judge import trial_scope
from callgate.policy.judgment import Judgment, Match
from callgate.policy.rules import Counter, Rule
from callgate.policy.scope import Scope

Result = Literal["matched", "no match", "failed", "skipped", "counted"]


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What one rule or counter made of a call."""

    rule: str
    file: str
    line: int | None
    result: Result
    shadow: bool
    values: dict[str, str]
    """By the expression that reads it: each value as CEL would write it, or why there is none."""
    error: str | None


def explain(scope: Scope, judgment: Judgment) -> Iterator[Evaluation]:
    """Every rule and counter that applies to the call's tool."""
    trial = trial_scope(scope)
    matches = {match.rule: match for match in judgment.matches}
    amounts = {id(amount.counter): amount for amount in judgment.amounts}
    for one in filter(None, (scope, trial)):
        plan = one.plan
        judged = plan.second_if_rejected.rules if one.rejected else plan.second.rules
        for rule in (*plan.first.rules, *plan.second.rules) if one is scope else plan.second.rules:
            if rule in judged or rule in plan.first.rules:
                yield _of_rule(rule, matches.get(rule), one)
            else:
                yield _evaluation(rule, "skipped", {})
        if plan.default and plan.default in matches:
            yield _evaluation(plan.default, "matched", {})
        for counter in plan.counters:
            if amount := amounts.get(id(counter)):
                values = _values(counter.add, one) | (_values(counter.by, one) if counter.by else {})
                if amount.error:
                    yield _evaluation(counter, "failed", values, str(amount.error))
                elif judgment.effect.action in ("execute", "ask"):
                    yield _evaluation(counter, "counted", values)


def _of_rule(rule: Rule, match: Match | None, scope: Scope) -> Evaluation:
    values = _values(rule.condition, scope) | ({"tool.risk": f'"{scope.plan.risk}"'} if rule.risk else {})
    if match and match.error:
        return _evaluation(rule, "failed", values, str(match.error))
    return _evaluation(rule, "matched" if match else "no match", values)


def _values(expression: cel.Expression, scope: Scope) -> dict[str, str]:
    values = expression.explain(*scope.variables())
    named = set(re.findall(r"\.(\w+)", expression.source))
    for inspector in INSPECTORS.values():
        # A fact has a dozen fields. Show the first, which tells the facts apart, and those that the expression names.
        if values.get(source := f"call.{inspector.field}", "").startswith("["):
            facts = (enumerate(asdict(fact).items()) for fact in getattr(scope, inspector.field))
            shown = [{key: value for n, (key, value) in fact if n == 0 or key in named} for fact in facts]
            values[source] = json.dumps(shown, ensure_ascii=False)
    return values


def _evaluation(part: Rule | Counter, result: Result, values: dict[str, str], error: str | None = None) -> Evaluation:
    name = part.id if isinstance(part, Rule) else part.name
    return Evaluation(name, part.origin.file, part.origin.line, result, part.shadow, values, error)
