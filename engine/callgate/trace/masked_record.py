"""Adding to a record the masked values that only the log and sinks get. Nothing here writes anything."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from callgate.model import Decision, PolicyVersion
from callgate.trace.cut_calls import arrived, unfinished
from callgate.trace.masking import Copier
from callgate.trace.quotations import Quotations, secrets_in
from callgate.trace.record import Answered, Decided, Private, Result, Turn
from callgate.trace.secrets import secrets_named


class RecordMasker:
    """Fills in the records of the gate that has this `policy`."""

    def __init__(self, policy: PolicyVersion) -> None:
        self._policy = policy
        self._secrets = secrets_named(policy.redact)

    def fill_turn(self, record: Turn, decision: Decision | None, private: Private) -> None:
        """Add the context and vars, and for a call its arguments and messages."""
        secrets = secrets_named(self._policy.redact | private.redact) if private.redact else self._secrets
        copier = Copier(secrets)
        if private.context:
            record.context = copier.copy(private.context, "context")
        if private.vars:
            record.vars = copier.copy(private.vars, "vars")
        if decision and isinstance(record, Decided):
            args = _add_call(record, decision, copier)
            record.by = decision.by and str(decision.by)
            if decision.message or decision.error or decision.call.problem or private.reason:
                # A copy that lacks nothing shows that its source holds no secret.
                copied = [args, private.context, private.vars] if copier.masked or copier.capped else []
                found = secrets_in([*copied, private.memory], secrets)
                quotations = Quotations(secrets, self._in_policy_vars | found)
                self._add_messages(record, decision, private.reason, quotations)
        if copier.masked:
            record.masked = copier.masked + (record.masked or [])
        record.capped = copier.capped or None

    def fill_result(
        self, record: Result, remembered: Mapping[str, Mapping[str, Any]], sources: Sequence[object]
    ) -> None:
        """Add what a result made the rollout remember. See `Recorder.result`."""
        copier = Copier(self._secrets)
        # An expression such as `args.card_number` takes a secret away from the name that marked it.
        quotations = Quotations(self._secrets, secrets_in(sources, self._secrets))
        record.remembered = {}
        for name, entry in remembered.items():
            path = f"remembered.{name}"
            copy = record.remembered[name] = copier.copy(entry, path)
            if name in self._secrets.names and "value" in copy:
                copy["value"] = copier.hide(f"{path}.value")
            record.remembered[name] = _without_secrets(copy, path, quotations, copier)
        record.masked, record.capped = copier.masked or None, copier.capped or None

    def _add_messages(self, record: Decided, decision: Decision, reason: str | None, quotations: Quotations) -> None:
        rule = policy = ""
        if quotations.has_secrets:
            rule, policy = self._rule_texts.get(decision.rule or "", ""), self._policy_text

        def masked(text: str | None) -> str | None:
            return quotations.mask_message(text, raw=decision.call.raw, rule=rule, policy=policy) if text else None

        record.message = masked(decision.message)
        record.error = masked(decision.error)
        record.problem = masked(decision.call.problem)
        if isinstance(record, Answered):
            record.reason = masked(reason)

    @cached_property
    def _in_policy_vars(self) -> dict[str, str]:
        return secrets_in([self._policy.vars], self._secrets)

    @cached_property
    def _rule_texts(self) -> dict[str, str]:
        """Kept, since a rule that came from no file is written out anew each time that it is read."""
        return {name: rule.text for name, rule in self._policy.rules.items()}

    @cached_property
    def _policy_text(self) -> str:
        return " ".join(" ".join([*self._policy.files.values(), *self._rule_texts.values()]).split())


def _add_call(record: Decided, decision: Decision, copier: Copier) -> dict[str, Any] | None:
    """Add the call's tool and arguments, and return the arguments as they were before masking."""
    call = decision.call
    is_cut = call.syntax == "truncated"
    args = arrived(call.raw) if is_cut and call.args is None and call.raw else call.args
    record.tool = copier.key(call.name, "tool")
    if args:
        record.args = copier.copy(args, "args")
    if call.raw is not None:
        record.size = len(call.raw)
    if is_cut:
        record.unfinished = unfinished(call.raw or "", record.args)
    return args


def _without_secrets(value: Any, path: str, quotations: Quotations, copier: Copier) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item, f"{path}.{key}", quotations, copier) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, f"{path}[{n}]", quotations, copier) for n, item in enumerate(value)]
    return copier.hide(path) if quotations.is_secret(value) else value
