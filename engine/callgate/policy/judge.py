"""Which rule wins. No other module compares actions."""

from collections.abc import Sequence

from msgspec.structs import replace

from callgate import cel
from callgate.model import Action
from callgate.policy.judgment import Amount, Effect, Judgment, Match
from callgate.policy.messages import failure_message, rule_message
from callgate.policy.rules import Counter, Rule, Stage
from callgate.policy.scope import Scope

_STRICTNESS: dict[Action, int] = {"execute": 0, "ask": 1, "reject": 2, "stop": 3}
_MAX_AMOUNT = 1e300


def judge(scope: Scope) -> Judgment:
    """Decide the call in the scope: by the default policy, then by the policy's own rules, then by its counters."""
    plan, args = scope.plan, scope.call.args
    if plan.schema is not None and args is not None and not plan.schema.accepts(args):
        scope.schema_error = plan.schema.complaint(args)

    variables = scope.variables()
    refusals = plan.first.match(*variables)
    scope.rejected = bool(refusals)
    second = plan.second_if_rejected if refusals else plan.second
    found = second.match(*variables)
    if not refusals and not found and plan.unopposed:
        return plan.unopposed

    matches = _matches(plan.first, refusals) + _matches(second, found)
    if plan.default and not any(_counts(match) and not match.rule.shadow for match in matches):
        matches.append(Match(plan.default))
    if trial := trial_scope(scope):
        matches += _trial_matches(trial, matches)

    winner = _winner(matches)
    amounts = _amounts(scope, trial) if winner is None or _action(winner) in ("execute", "ask") else ()
    effect = _effect(scope, winner, matches, amounts)
    if effect.action == "reject" and plan.reads_refused and not scope.refused:
        # Rules that read `call.refused` get a second look. They may stop the rollout, and cannot lift the reject.
        scope.refused = True
        again = judge(scope)
        if again.effect.action == "stop" or (again.effect.action, again.effect.rule) == ("reject", effect.rule):
            return again
        scope.refused = False
    stop_entry = _stop_entry(matches) if effect.action == "stop" else None
    return Judgment(effect, tuple(matches), amounts, stop_entry)


def is_stricter(one: Judgment, other: Judgment) -> bool:
    return _STRICTNESS[one.effect.action] > _STRICTNESS[other.effect.action]


def with_larger_amounts(judgment: Judgment, other: Judgment) -> Judgment:
    """A judgment that adds to each of its sums no less than another judgment of the same call would."""
    if not judgment.amounts or not other.amounts:
        return judgment
    pairs = zip(judgment.amounts, other.amounts, strict=True)
    amounts = tuple(theirs if theirs.key == own.key and theirs.number > own.number else own for own, theirs in pairs)
    return replace(judgment, amounts=amounts)


def trial_scope(scope: Scope) -> Scope | None:
    """The same call as shadow files see it, if the policy has any."""
    plan = scope.plan.trial
    if plan is None:
        return None
    call, situation = scope.call, scope.situation
    return Scope(call, plan, situation, scope.schema_error, scope.rejected, scope.refused, scope.shell_left_in)


def _matches(stage: Stage, found: Sequence[tuple[int, cel.CelError | None]]) -> list[Match]:
    return [Match(stage.rules[position], error) for position, error in found] if found else []


def _counts(match: Match) -> bool:
    """Doubt never opens the gate: an `execute` rule that fails has not matched."""
    return match.error is None or match.rule.action != "execute"


def _trial_matches(scope: Scope, enforced: list[Match]) -> list[Match]:
    plan = scope.plan
    stage = plan.second_if_rejected if scope.rejected else plan.second
    matches = _matches(stage, stage.match(*scope.variables()))
    # A shadow `default` tells what would happen were the shadow rules enforced too, so it yields to every rule.
    if plan.default and not any(_counts(match) and match.rule.id != plan.default.id for match in enforced + matches):
        matches.append(Match(plan.default))
    return matches


def _action(match: Match) -> Action:
    if match.error:
        return "reject"
    return "stop" if match.rule.stop_on else match.rule.action


def _winner(matches: list[Match]) -> Match | None:
    """The strictest match that is enforced, and among equals the first."""
    winner = None
    for match in matches:
        beats_winner = winner is None or _STRICTNESS[_action(match)] > _STRICTNESS[_action(winner)]
        if beats_winner and _counts(match) and not match.rule.shadow:
            winner = match
    return winner


def _stop_entry(matches: list[Match]) -> str | None:
    entries = (match.rule.stop_on for match in matches if not match.error and not match.rule.shadow)
    return next(filter(None, entries), None)


def _amounts(scope: Scope, trial: Scope | None) -> tuple[Amount, ...]:
    amounts = [_amount(scope, counter) for counter in scope.plan.counters]
    if trial:
        amounts += [_amount(trial, counter) for counter in trial.plan.counters]
    return tuple(amounts)


def _amount(scope: Scope, counter: Counter) -> Amount:
    try:
        number, key = counter.add.function(*scope.variables()), scope.key_of(counter)
        if type(number) not in (int, float) or not 0 <= number <= _MAX_AMOUNT:
            raise cel.CelError(f"`{counter.add.source}` must be a number, and not negative")
        # Fails if there is no room for this key.
        scope.situation.total(counter, key)
    except cel.CelError as error:
        return Amount(counter, error=error)
    return Amount(counter, key, number)


def _effect(scope: Scope, winner: Match | None, matches: list[Match], amounts: tuple[Amount, ...]) -> Effect:
    """An amount that cannot be counted rejects the call, under its counter's name."""
    shadow: tuple[str, ...] = ()
    shadow_failed: tuple[str, ...] = ()
    failure = None
    for match in matches:
        if match.rule.shadow and _counts(match):
            shadow += (match.rule.id,)
            shadow_failed += (match.rule.id,) if match.error else ()
    for amount in amounts:
        if amount.error and amount.counter.shadow:
            shadow += (amount.counter.name,)
            shadow_failed += (amount.counter.name,)
        elif amount.error:
            failure = failure or amount

    action: Action = "execute"
    tags: tuple[str, ...] = ()
    rule = message = error = None
    if failure:
        action, rule, error = "reject", failure.counter.name, str(failure.error)
        message = failure_message(rule, error)
    elif winner:
        action, rule, tags = _action(winner), winner.rule.id, winner.rule.tags
        if winner.error:
            error = str(winner.error)
            message = failure_message(rule, error)
        elif action != "execute":
            message = _own_message(scope, winner.rule) or rule_message(winner.rule, action)
    return Effect(action, scope.plan.risk, rule, tags, message, error, shadow, None, shadow_failed)


def _own_message(scope: Scope, rule: Rule) -> str | None:
    return str(rule.message.function(*scope.variables())) if rule.message else None
