"""Parts of a policy that load, and probably do not do what their author meant."""

import re
from collections.abc import Iterator
from typing import get_args

from callgate import cel
from callgate.model import Risk, did_you_mean
from callgate.policy import Policy
from callgate.policy.checks import selected
from callgate.policy.rules import Origin, Rule, is_glob, selects
from callgate.testing.finding import Finding, at
from callgate.testing.suite import Suite
from callgate.testing.values import find_in_values
from callgate.tools import Schema, Toolset
from callgate.trace.secret_names import letters

Path = tuple[str, ...]

_PICKS_ITS_TOOLS = {("call", "name"), ("tool", "name"), ("tool", "tags")}
_MAX_PLACES = 5
_SEPARATOR = re.compile(r"[_./:-]+")
_TAG_TEST = re.compile(r"""["']([\w.:-]+)["']\s+in\s+tool\.tags\b""")


def find(suite: Suite) -> list[Finding]:
    """Every finding, in the order of the files' lines. The suite's cases must have run."""
    policy, tools = suite.gate.policy, suite.gate.tools
    found = [*_untested(suite), *_accidents(suite), *_needless_executes(policy, tools)]
    found += [*find_in_values(policy, tools), *_uncounted_names(policy)]
    if not suite.document.is_pack:
        found += [*_unknown_tags(policy), *_unguarded_risks(policy, tools), *_unread(policy)]
        if suite.load_error:
            problem = f"this file loads only with its tests' `given`: {suite.load_error}"
            found.append(Finding("incomplete_policy", suite.document.name, None, problem))
    if tools is not None:
        # A pack may know more tools than these, and the user cannot mend it.
        packs = {document.name for document in policy.documents if document.is_pack}
        by_tools = [*_unknown_tools(policy, tools), *_arguments(policy, tools), *_missing_keys(policy, tools)]
        found += [one for one in by_tools if one.file not in packs]
        found += [*_unknown_redactions(policy, tools), *_unreadable_schemas(suite, tools)]
    return sorted(dict.fromkeys(found), key=lambda finding: (finding.file, finding.line or 0))


def _untested(suite: Suite) -> Iterator[Finding]:
    policy, tools = suite.gate.policy, suite.gate.tools
    matched = {rule for case in suite.cases for rule in case.matched}
    if tools is None:
        levels = {"unrated", *(tool.risk for tool in policy.tools)}
    else:
        levels = {policy.plans(tools).get(name).risk for name in tools}
    for rule in policy.rules:
        # An action for a level that no tool has yet is a precaution, which no test could reach.
        reachable = rule.risk is None or rule.risk in levels
        if rule.origin.file == suite.document.name and reachable and rule.id not in matched:
            yield at(rule.origin, "untested_rule", f"no test makes rule `{rule.id}` match.")


def _accidents(suite: Suite) -> Iterator[Finding]:
    """A typo in a test's tool or arguments gets a reject too, whatever the policy says."""
    for case in suite.cases:
        for rule in ("unknown_tool", "schema_violation"):
            if rule in case.unnamed:
                problem = f"{case.name} passes because `{rule}` rejects its call. If that is meant, add `rule: {rule}`."
                yield at(case.origin, "accidental_pass", problem)


def _needless_executes(policy: Policy, tools: Toolset | None) -> Iterator[Finding]:
    for rule in policy.rules:
        # Tags reach the decision, `stop_on` can make the rule a stop, and `risk: {low: execute}` only spells it out.
        if rule.action != "execute" or rule.tags or rule.stop_on or rule.risk:
            continue
        names = rule.tools if tools is None else selected(rule.tools, tools)
        stricter = [_always_stricter(policy, tools, name) for name in names]
        if stricter and all(stricter):
            cause = f"`{stricter[0]}` always matches too, and is stricter. Use `exempt: {{{stricter[0]}: ...}}`"
        elif policy.default.action == "execute" and not policy.default.stop_on:
            cause = "`default` is execute, and any stricter match wins. Set `default: reject`, or use `unless`"
        else:
            continue
        yield at(rule.origin, "needless_execute", f"rule `{rule.id}` can change nothing: {cause}.")


def _always_stricter(policy: Policy, tools: Toolset | None, name: str) -> str | None:
    """A rule that overrules `execute` on every call to this tool, or to every tool of this glob."""
    for rule in policy.plans(tools).get(name).second.rules:
        applies = not (rule.risk and is_glob(name))
        if applies and rule.action != "execute" and not rule.shadow and _always_matches(rule, policy):
            return rule.id
    return None


def _always_matches(rule: Rule, policy: Policy) -> bool:
    try:
        return not rule.condition.reads and rule.condition.function(*[None] * len(policy.declarations)) is True
    except cel.CelError:
        return False


def _unguarded_risks(policy: Policy, tools: Toolset | None) -> Iterator[Finding]:
    """A rating stops nothing by itself, and an action for one level does not reach the levels above it."""
    if policy.default.action != "execute" or any(("tool", "risk") in use.expression.reads for use in policy.uses()):
        return
    levels: tuple[Risk, ...] = get_args(Risk)
    actions = {rule.risk: rule.action for rule in policy.rules if rule.risk}
    guarded = [levels.index(level) for level, action in actions.items() if action != "execute" and level != "unrated"]
    for tool in policy.tools:
        if tool.risk is None or tool.risk in actions or tool.origin.document.is_pack:
            continue
        is_grave = tool.risk == "critical" or any(level < levels.index(tool.risk) for level in guarded)
        names = [tool.selector] if tools is None else selected((tool.selector,), tools)
        if is_grave and not all(_always_stricter(policy, tools, name) for name in names):
            problem = f"tool `{tool.selector}` has the risk `{tool.risk}`, and nothing acts on that, so it runs."
            yield at(tool.origin, "unguarded_risk", f"{problem} Add `risk: {{{tool.risk}: ask}}`.")


def _unread(policy: Policy) -> Iterator[Finding]:
    expressions = [use.expression for use in policy.uses()]
    expressions += [rule.message for rule in (*policy.rules, policy.default) if rule.message]
    reads = {path[:3] for expression in expressions for path in expression.reads}
    parts = [
        *(("counter", "counters", counter.name, counter.origin) for counter in policy.counters),
        *(("remember", "memory", memory.name, memory.origin) for memory in policy.memories),
    ]
    for word, field, name, origin in parts:
        if reads.isdisjoint({("rollout",), ("rollout", field), ("rollout", field, name)}):
            problem = f"{word} `{name}`: no rule reads `rollout.{field}.{name}`, so it limits nothing."
            yield at(origin, "unread_state", problem)


def _counted(policy: Policy, *fields: str) -> Iterator[tuple[str, Origin, Path]]:
    """Each read of a name in these counts of `rollout`. A name that never occurs counts zero for ever."""
    for subject, origin, _, expression in policy.uses():
        for path in sorted(expression.reads):
            if len(path) == 3 and path[0] == "rollout" and path[1] in fields:
                yield subject, origin, path


def _uncounted_names(policy: Policy) -> Iterator[Finding]:
    for subject, origin, path in _counted(policy, "calls", "succeeded"):
        if is_glob(path[2]):
            problem = f"`{cel.source_of(path)}` is always 0, since it takes one tool's name and no glob."
            yield at(origin, "unknown_tool", f'{subject}: {problem} Add a counter with `tool: "{path[2]}"`.')


def _unknown_tags(policy: Policy) -> Iterator[Finding]:
    tags = {tag for tool in policy.tools for tag in tool.tags}
    uses = [(subject, origin, path[2]) for subject, origin, path in _counted(policy, "tags")]
    for subject, origin, _, expression in policy.uses():
        uses += [(subject, origin, tag) for tag in _TAG_TEST.findall(expression.source)]
    for subject, origin, tag in uses:
        if tag not in tags:
            yield at(origin, "unknown_tag", f"{subject}: no tool has the tag `{tag}`.{did_you_mean(tag, tags)}")


def _unknown_tools(policy: Policy, tools: Toolset) -> Iterator[Finding]:
    uses = [
        *((f"rule `{rule.id}`", rule.origin, rule.tools) for rule in policy.rules),
        *((f"counter `{counter.name}`", counter.origin, counter.tools) for counter in policy.counters),
        *((f"remember `{memory.name}`", memory.origin, memory.tools) for memory in policy.memories),
        *(("`tools`", tool.origin, (tool.selector,)) for tool in policy.tools),
    ]
    for subject, origin, (_, _, name) in _counted(policy, "calls", "succeeded"):
        if name in tools and (bare := tools[name].name) != name:
            yield at(origin, "unknown_tool", f"{subject}: calls are counted without their namespace. Write `{bare}`.")
        elif not is_glob(name):
            uses.append((subject, origin, (name,)))
    for subject, origin, selectors in uses:
        for selector in selectors:
            if selector != "*" and not selected((selector,), tools):
                fix = _with_prefix(selector, tools) or did_you_mean(selector, tools)
                yield at(origin, "unknown_tool", f"{subject}: `{selector}` matches no tool.{fix}")
            elif not is_glob(selector) and (missed := _missed_namesakes(selector, selectors, tools)):
                problem = f"`{selector}` does not match `{missed[0]}`, which has a server's prefix. Name that too."
                yield at(origin, "unknown_tool", f"{subject}: {problem}")


def _with_prefix(selector: str, tools: Toolset) -> str:
    """The fix for a bare name, where a host has put its server's name before each tool's."""
    for name in tools:
        for separator in _SEPARATOR.finditer(name):
            if selects(selector, name[separator.end() :]):
                return f" The tool `{name}` has a prefix, so write `{name[: separator.end()]}{selector}`."
    return ""


def _missed_namesakes(selector: str, selectors: tuple[str, ...], tools: Toolset) -> list[str]:
    namesakes = [name for name in tools if name.endswith(f"__{selector}")]
    return [name for name in namesakes if name not in selected(selectors, tools)]


def _missing_keys(policy: Policy, tools: Toolset) -> Iterator[Finding]:
    """A counter's `by` is worked out for the call being decided, which may be to a tool that it does not count."""
    keys = {counter.name: counter.by for counter in policy.counters if counter.by}
    for subject, origin, selectors, expression in policy.uses():
        if expression.reads & _PICKS_ITS_TOOLS:
            continue
        counters = [path[2] for path in sorted(expression.reads) if path[:2] == ("rollout", "counters") and path[2:]]
        for counter in filter(keys.__contains__, counters):
            needed = {path[1] for path in keys[counter].unguarded if path[0] == "args" and path[1:]}
            for name in selected(selectors, tools):
                if (schema := tools[name].schema) and (absent := sorted(needed - schema.arguments.keys())):
                    problem = f"counter `{counter}` is kept by `args.{absent[0]}`, which `{name}` does not have"
                    yield at(origin, "optional_argument", f"{subject}: {problem}, so this fails there.")
                    break


def _unreadable_schemas(suite: Suite, tools: Toolset) -> Iterator[Finding]:
    for name, tool in tools.items():
        if tool.schema and tool.schema.problem:
            problem = f"every call to `{name}` is rejected, since its schema cannot be read: {tool.schema.problem}"
            yield Finding("unreadable_schema", suite.document.name, None, problem)
        elif tool.schema and tool.schema.unchecked:
            places = ", ".join(f"`{place}`" for place in tool.schema.unchecked[:_MAX_PLACES])
            problem = f"calls to `{name}` are not checked against what cannot be understood in its schema: {places}."
            yield Finding("unreadable_schema", suite.document.name, None, problem)


def _arguments(policy: Policy, tools: Toolset) -> Iterator[Finding]:
    inspected = {id(source) for tool in policy.tools for sources in tool.inspectors.values() for source in sources}
    for subject, origin, selectors, expression in policy.uses():
        paths = sorted(path for path in expression.reads if path[0] == "args" and path[1:])
        if not paths:
            continue
        schemas = {name: schema for name in selected(selectors, tools) if (schema := tools[name].schema)}
        known = {argument for schema in schemas.values() for argument in schema.arguments}
        # An inspector passes over its one argument when the schema makes that optional.
        excused = len(paths) == 1 and id(expression) in inspected
        for path in paths:
            if known and path[1] not in known:
                problem = f"no schema of its tools has `{cel.source_of(path[:2])}`.{did_you_mean(path[1], known)}"
                yield at(origin, "unknown_argument", f"{subject}: {problem}")
            elif problem := _may_be_absent(path, schemas, expression, excused):
                yield at(origin, "optional_argument", f"{subject}: {problem}")
        for path in sorted(expression.item_reads - expression.tested):
            if path[0] == "args" and (name := _optional_in(path, schemas)):
                problem = f"`{path[-1]}` is optional within `args.{path[1]}` of `{name}`, and this fails without it."
                yield at(origin, "optional_argument", f"{subject}: {problem} Test it with `has` first.")


def _optional_in(path: Path, schemas: dict[str, Schema]) -> str | None:
    """A tool whose schema declares this field of an item, and does not require it."""
    parent = [None if step is cel.EACH else step for step in path[1:-1]]
    for name, schema in schemas.items():
        for item in schema.at(parent):
            if path[-1] in item.get("properties", ()) and path[-1] not in item.get("required", ()):
                return name
    return None


def _may_be_absent(path: Path, schemas: dict[str, Schema], expression: cel.Expression, excused: bool) -> str:
    """`has(args.a.b)` fails too when `a` is absent, so each level needs its own guard."""
    picks_its_tools = expression.reads & _PICKS_ITS_TOOLS
    for part in (path[:end] for end in range(2, len(path) + 1) if path[:end] not in expression.tested):
        source = cel.source_of(part)
        guard = f'"{part[-1]}" in {cel.source_of(part[:-1])}' if source.endswith("]") else f"has({source})"
        for name, schema in schemas.items():
            if schema.arguments and path[1] not in schema.arguments and len(part) == 2 and not picks_its_tools:
                return f"`{name}` has no `{source}`, and this fails without it. Name fewer tools, or test `{guard}`."
            if not excused and schema.may_omit(part[1:]):
                return f"`{source}` is optional in `{name}`, and this fails without it. Test `{guard}` first."
    return ""


def _unknown_redactions(policy: Policy, tools: Toolset) -> Iterator[Finding]:
    known = {name for tool in tools.values() if tool.schema for name in _property_names(tool.schema.source)}
    # The log masks a rollout's context and vars by the same names.
    known.update(policy.vars)
    known.update(key for *_, found in policy.uses() for path in found.reads if path[0] == "context" for key in path)
    folded = {letters(name) for name in known}
    for document in policy.documents:
        for n, name in enumerate(document.content.redact):
            if letters(name) not in folded:
                problem = f"`redact`: no tool has an argument `{name}`.{did_you_mean(name, known)}"
                yield at(Origin(document, ("redact", n)), "unknown_redact", problem)


def _property_names(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            yield from _property_names(inner)
