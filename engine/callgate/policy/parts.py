"""A merged policy, compiled: every expression checked, and every part indexed by tool."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from callgate import cel
from callgate.inspectors import INSPECTORS
from callgate.model import Stop
from callgate.policy.merge import Facts, Merged, Written, in_shadow, trial_name
from callgate.policy.rules import ByTool, Counter, Memory, Origin, Rule, Stage, ToolFacts
from callgate.policy.schema import RuleEntry, listed
from callgate.policy.variables import RESULT, declare, reads_arguments

POLICY_FILES = "policy_files"
"""If a policy declares this var, the paths of its own files are added to it, so that its rules can guard them."""


class Use(NamedTuple):
    """An expression that takes part in a decision: what it belongs to, where, and for which tools."""

    subject: str
    origin: Origin
    tools: tuple[str, ...]
    expression: cel.Expression


class View:
    """Rules, and the facts that they see. Shadow files get a view of their own, so that they change no other."""

    def __init__(
        self,
        rules: list[Rule],
        default: Rule | None,
        vars: dict[str, Any],
        tools: list[ToolFacts],
        counters: list[Counter],
        memories: list[Memory],
    ) -> None:
        self.rules, self.default, self.vars, self.tools = rules, default, vars, tools
        self.counters = {counter.name: counter for counter in counters}
        self.memories = {memory.name: memory for memory in memories}
        self.inspector_kinds = frozenset(kind for tool in tools for kind, sources in tool.inspectors.items() if sources)
        self.rules_by_tool = ByTool((rule.tools, rule) for rule in rules)
        self.facts_by_tool = ByTool(([tool.selector], tool) for tool in tools)
        self.counters_by_tool = ByTool((counter.tools, counter) for counter in counters)
        self.memories_by_tool = ByTool((memory.tools, memory) for memory in memories)

    def uses(self) -> Iterator[Use]:
        for rule in self.rules:
            yield _use_of(rule)
        yield from _uses_of(self.tools, self.counters.values(), self.memories.values())

    @property
    def tool_names(self) -> frozenset[str]:
        indexes = self.rules_by_tool, self.facts_by_tool, self.counters_by_tool, self.memories_by_tool
        return frozenset(name for index in indexes for name in index.names)


def _use_of(rule: Rule) -> Use:
    origin = Origin(rule.origin.document, (*rule.origin.place, "when"))
    return Use(f"rule `{rule.id}`", origin, rule.tools, rule.condition)


def _uses_of(tools: Iterable[ToolFacts], counters: Iterable[Counter], memories: Iterable[Memory]) -> Iterator[Use]:
    for counter in counters:
        for expression in filter(None, (counter.add, counter.by)):
            yield Use(f"counter `{counter.name}`", counter.origin, counter.tools, expression)
    for memory in memories:
        for expression in filter(None, (memory.key, memory.value)):
            yield Use(f"remember `{memory.name}`", memory.origin, memory.tools, expression)
    for tool in tools:
        sources = [source for sources in tool.inspectors.values() for source in sources]
        for expression in filter(None, (*sources, tool.failed)):
            yield Use(f"tool `{tool.selector}`", tool.origin, (tool.selector,), expression)


class Parts:
    """`rules`, `vars`, `tools`, `counters` and `memories` are those of every file, in shadow or not."""

    def __init__(
        self, merged: Merged, stop_on: Iterable[str], known_stop: Callable[[str], Stop | None], files: list[str]
    ) -> None:
        self.merged = merged
        enforced_stops = (entry.value for entry in merged.stop_on if not entry.origin.document.shadow)
        self.stop_on = frozenset((*stop_on, *enforced_stops))
        self.stop_values = self.stop_on.intersection(get_args(Stop))
        self.stop_reasons = {word: stop.value for word, stop in merged.stop_reasons.items()}
        self.declarations = declare(merged.facts.vars, merged.facts.counters, merged.facts.remember, known_stop)
        self._files = files

        self.rules = tuple(self._rule(key, rule) for key, rule in merged.rules.items() if key not in merged.disabled)
        self.default_rules = tuple(rule for rule in self.rules if rule.origin.document is merged.default_policy)
        own_rules = self.rules[len(self.default_rules) :]
        self.default = self._rule("", merged.default)
        self.trial: View | None = None
        if merged.has_shadow_files:
            enforced_rules = [rule for rule in own_rules if not rule.shadow]
            self.enforced = self._enforced_view(enforced_rules)
            trial_default = self._rule("", merged.trial_default) if merged.trial_default else None
            self.trial = self._view([rule for rule in own_rules if rule.shadow], trial_default, merged.facts)
        else:
            self.enforced = self._view(list(own_rules), self.default, merged.facts)
        self.views = (self.enforced, self.trial) if self.trial else (self.enforced,)

        whole = self.views[-1]
        self.vars, self.tools = whole.vars, whole.tools
        self.counters, self.memories = tuple(whole.counters.values()), tuple(whole.memories.values())
        self.stage = lru_cache(maxsize=len(self.rules) * 2 + 256)(Stage)

    def uses(self) -> Iterator[Use]:
        """Every expression that takes part in a decision."""
        yield from map(_use_of, self.default_rules)
        for view in self.views:
            yield from view.uses()

    def deciding_reads(self, view: View) -> set[tuple[str, ...]]:
        """What is read to decide a call in this view, by the default policy too."""
        expressions = [*(rule.condition for rule in self.default_rules), *(use.expression for use in view.uses())]
        return {path for expression in expressions for path in expression.reads}

    def _enforced_view(self, rules: list[Rule]) -> View:
        """An enforced part may read a var, a counter or a memory that only a shadow file declares, and so adopt it."""
        facts, enforced = self.merged.facts, self.merged.enforced_facts
        while True:
            view = self._view(rules, self.default, enforced)
            messages = [rule.message for rule in (*self.default_rules, *rules, self.default) if rule.message]
            reads = self.deciding_reads(view).union(*(message.reads for message in messages))
            vars = {path[1] for path in reads if path[0] == "vars" and path[1:]} - enforced.vars.keys()
            counters = {path[2] for path in reads if path[:2] == ("rollout", "counters") and path[2:]}
            memories = {path[2] for path in reads if path[:2] == ("rollout", "memory") and path[2:]}
            counters, memories = counters - enforced.counters.keys(), memories - enforced.remember.keys()
            if not (vars or counters or memories):
                return view
            enforced.vars |= {name: facts.vars[name] for name in vars}
            enforced.counters |= {name: facts.counters[name] for name in counters}
            enforced.remember |= {name: facts.remember[name] for name in memories}

    def _view(self, rules: list[Rule], default: Rule | None, facts: Facts) -> View:
        vars = {name: var.value for name, var in facts.vars.items()}
        if isinstance(vars.get(POLICY_FILES), list):
            spellings = {path for file in self._files for path in (os.path.abspath(file), os.path.realpath(file))}
            vars[POLICY_FILES] = [*vars[POLICY_FILES], *sorted(spellings)]
        tools = [self._tool(selector, fields) for selector, fields in facts.tools.items()]
        counters = [self._counter(name, facts) for name in facts.counters]
        return View(rules, default, vars, tools, counters, [self._memory(name, facts) for name in facts.remember])

    def _compile(
        self,
        source: str,
        where: Written[Any],
        subject: str,
        *keys: str | int,
        template: bool = False,
        of_result: bool = False,
    ) -> cel.Expression:
        declarations = {**self.declarations, "result": RESULT} if of_result else self.declarations
        try:
            expression = (cel.template if template else cel.compile)(source, declarations)
            if of_result and any(path[0] == "response" for path in expression.reads):
                raise cel.CelError("`response` is gone by the time that a result arrives. Read `result` or `args`.")
            return expression
        except cel.CelError as error:
            commented = re.search(rf"{re.escape(source)}\s+#", where.origin.document.text)
            hint = " YAML ends a value at ` #`, unless it is in single quotes." if commented else ""
            raise where.error(f"{subject}: {error}{hint}", *keys) from None

    def _rule(self, key: str, written: Written[RuleEntry]) -> Rule:
        entry, subject = written.value, f"rule `{written.value.id}`"
        given = {key: getattr(entry, key) for key in ("when", "unless") if key in entry.model_fields_set}
        parts = {key: self._compile(source, written, subject, key) for key, source in given.items()}
        when = parts.pop("when", None)
        exemptions = [self._compile(one.value, one, subject) for one in self.merged.exempt.get(entry.id, ())]
        try:
            condition = cel.condition(when, [*parts.values(), *exemptions])
        except cel.CelError as error:
            raise written.error(f"{subject}: {error}", "when") from None

        message = self._compile(entry.message, written, subject, "message", template=True) if entry.message else None
        if reworded := self.merged.messages.get(entry.id):
            message = self._compile(reworded.value, reworded, subject, template=True)
        return Rule(
            id=entry.id,
            origin=written.origin,
            tools=tuple(entry.tool),
            condition=condition,
            action=entry.action,
            message=message,
            tags=tuple(entry.tags),
            shadow=in_shadow(written),
            stop_on=next((name for name in (entry.id, *entry.tags) if name in self.stop_on), None),
            reads_arguments=any(map(reads_arguments, condition.reads)),
            risk=self.merged.risk_rules.get(key),
        )

    def _counter(self, name: str, facts: Facts) -> Counter:
        written, subject = facts.counters[name], f"counter `{name}`"
        entry, enforced = written.value, self.merged.enforced_facts.counters.get(name)
        is_trial = enforced is not None and enforced.value is not entry
        by = self._compile(entry.by, written, subject, "by") if entry.by else None
        if by and any(path[:2] == ("rollout", "counters") for path in by.reads):
            raise written.error(f"{subject}: `by` chooses a counter's sum, so it cannot read one.", "by")
        return Counter(
            name=name,
            origin=written.origin,
            tools=tuple(entry.tool),
            add=self._compile(entry.add, written, subject, "add"),
            by=by,
            window=entry.window,
            shared=entry.shared,
            shadow=written.origin.document.shadow,
            sum_name=trial_name(name) if is_trial else name,
        )

    def _memory(self, name: str, facts: Facts) -> Memory:
        written, subject = facts.remember[name], f"remember `{name}`"
        entry = written.value
        key = self._compile(entry.key, written, subject, "key", of_result=True) if entry.key else None
        value = self._compile(entry.value, written, subject, "value", of_result=True)
        return Memory(name, written.origin, tuple(entry.tool), key, value)

    def _tool(self, selector: str, fields: dict[str, Written[Any]]) -> ToolFacts:
        subject, inspectors = f"tool `{selector}`", {}
        for kind in INSPECTORS.keys() & fields.keys():
            sources = listed(fields[kind].value) or []
            inspectors[kind] = tuple(self._compile(source, fields[kind], subject) for source in sources)
        failed = None
        if (written := fields.get("failed")) and written.value:
            try:
                failed = cel.condition(self._compile(written.value, written, subject, of_result=True), [])
            except cel.CelError as error:
                raise written.error(f"{subject}: {error}") from None
        risk, tags = fields["risk"].value if "risk" in fields else None, fields["tags"]
        return ToolFacts(selector, tags.origin, risk, tuple(tags.value), inspectors, failed, "failed" in fields)
