"""A first policy, guessed from tools' names and schemas. Only here is anything guessed, and a person reads it next."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from callgate import cel
from callgate.cli.output import safe
from callgate.model import Risk
from callgate.policy.rules import is_glob
from callgate.tools import Tool, Toolset
from callgate.tools.spelling import words_in
from callgate.tools.wording import types

# The riskiest verb in a name counts: `get_and_delete` is no read.
_VERBS: dict[Risk, str] = {
    "high": "cancel charge delete deploy destroy drop grant kill merge pay publish purge push refund remove revoke "
    "send terminate transfer truncate wipe",
    "medium": "add append apply copy create edit exec execute insert move patch post put rename replace run save set "
    "update upload write",
    "low": "browse cat count describe fetch find get glob grep list look lookup ls read search show view",
}


@dataclass(frozen=True)
class _Kind:
    """What an inspector reads: how to spot such an argument, and a value that its pack rejects."""

    pack: str
    endings: tuple[str, ...]
    purpose: str
    bad_value: str


_KINDS = {
    "shell": _Kind("shell", ("command", "cmd"), "no sudo, rm -r outside the workspace or pipe into a shell", "sudo ls"),
    "paths": _Kind(
        "files",
        ("path", "paths", "file", "files", "filename", "filepath", "dir", "directory"),
        "no path outside the workspace, and no secret file",
        "../outside.txt",
    ),
    "urls": _Kind("network", ("url", "urls"), "only http and https, to public hosts", "file:///notes.txt"),
    "sql": _Kind("sql", ("sql",), "only reads", "DROP TABLE users"),
}
# A tool that takes one of these works on another machine's files, so its paths are not the workspace's.
_REMOTE_HOLDERS = {"owner", "repo", "repository", "repo_id", "repository_id", "repo_slug", "project_id", "bucket"}
_PLAIN = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_](?:[ ./-]?\w)*+", re.ASCII)
_SAMPLES = {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": [], "object": {}, "null": None}

_HEAD = """\
# A starter policy. Risks and argument kinds are guesses from names and annotations: check each one.
# The default policy always comes first, and rejects cut, malformed and schema-breaking calls.
#
# For completion in an editor, run `callgate schema > policy.schema.json`, and start this file with
# the comment `yaml-language-server: $schema=policy.schema.json`.
"""
_MIDDLE = """
# An ask waits for `rollout.approve` or `rollout.deny`. Where nobody can answer, write reject.
risk:
  high: ask
  critical: reject

# For calls that no rule matches. With reject, only what an `execute` rule or risk allows can run.
default: execute

# To end a rollout at a cut call, where the model would otherwise try again:
# stop_on: [malformed_tool_call]

# The strictest matching rule wins: stop, reject, ask, execute.
rules:
#  - id: call_limit
#    tool: {tool}
#    when: rollout.calls[call.name] >= 20
#    action: reject
#    message: ${{call.name}} has been called 20 times, which is the limit.
"""


def starter_policy(tools: Toolset) -> str:
    """The text of a commented policy, with tests, for at least one tool."""
    arguments = {name: _inspected(tool) for name, tool in tools.items()}
    kinds = [kind for kind in _KINDS if any(kind in found for found in arguments.values())]
    risks = {entry["name"]: _risk(tools[entry["name"]], entry.get("annotations", {})) for entry in tools.definitions}
    lines = [_HEAD, *_packs(kinds), *_vars(kinds), "tools:"]
    for name, tool in tools.items():
        lines += _tool(tool, risks[name], arguments[name])
    lines.append(_MIDDLE.format(tool=_yaml(_selector(next(iter(tools))))))
    lines += ["# Run these with `callgate test`.", "tests:"]
    lines += [f"  - {_yaml(test)}" for test in _tests(tools, arguments, risks)]
    return "\n".join(lines) + "\n"


def _packs(kinds: list[str]) -> Iterator[str]:
    yield "extends:"
    yield "  - loops  # no call again and again with the same result"
    yield from (f"  - {_KINDS[kind].pack}  # {_KINDS[kind].purpose}" for kind in kinds)
    yield ""


def _vars(kinds: list[str]) -> Iterator[str]:
    yield "vars:"
    yield "  # max_repeats: 3"
    if "shell" in kinds or "paths" in kinds:
        yield "  # workspace: /srv/app  # the working directory, if not set"
    if "shell" in kinds:
        yield "  # allowed_programs: [ls, git diff]  # only an allowlist holds against a model that tries"
    if "urls" in kinds:
        yield "  # allowed_hosts: [example.com]"
    if "sql" in kinds:
        yield "  sql_dialect: postgres  # a guess: name your database's"
    yield ""


def _tool(tool: Tool, risk: tuple[Risk, str], arguments: Mapping[str, list[str]]) -> Iterator[str]:
    if summary := " ".join(tool.description.split()).partition(". ")[0]:
        yield f"  # {safe(summary, 100)}"
    yield f"  {_yaml(_selector(tool.name))}:"
    yield f"    risk: {risk[0]}  # {risk[1]}"
    for kind, names in arguments.items():
        sources = [cel.source_of(("args", name)) for name in names]
        yield f"    {kind}: {_yaml(sources if sources[1:] else sources[0])}"


def _risk(tool: Tool, stated: Mapping[str, Any]) -> tuple[Risk, str]:
    if tool.annotations["readOnlyHint"]:
        return "low", "annotated read-only"
    if "destructiveHint" in stated:
        return (
            ("high", "annotated destructive") if stated["destructiveHint"] else ("medium", "annotated not destructive")
        )
    if "shell" in _inspected(tool):
        return "medium", "it runs commands"
    for level, verbs in _VERBS.items():
        if found := [word for word in words_in(tool.name) if word in verbs.split()]:
            return level, f'"{found[0]}" is in its name'
    return "unrated", "choose low, medium, high or critical"


def _inspected(tool: Tool) -> dict[str, list[str]]:
    """The arguments that look like an inspector's business, by its kind."""
    found: dict[str, list[str]] = {}
    for name, schema in tool.schema.arguments.items() if tool.schema else ():
        ending = "".join(words_in(name)[-1:])
        if ending in ("query", "statement") and "sql" in words_in(f"{tool.name} {tool.description} {schema}"):
            ending = "sql"
        for kind, about in _KINDS.items():
            # A tool has one command line.
            if ending in about.endings and _holds_text(schema) and not (kind == "shell" and kind in found):
                found.setdefault(kind, []).append(name)
    if local := [name for name in found.pop("paths", ()) if _is_local(tool, name)]:
        found["paths"] = local
    return found


def _is_local(tool: Tool, path_argument: str) -> bool:
    """Whether a path names a file on this machine, and not one in a hosted repository or a bucket."""
    arguments = tool.schema.arguments if tool.schema else {}
    if _REMOTE_HOLDERS.isdisjoint("_".join(words_in(name)).removesuffix("_name") for name in arguments):
        return True
    return "local" in words_in(f"{path_argument} {arguments[path_argument]}")


def _holds_text(schema: object) -> bool:
    """Free text, or a list of it. An editor's `command`, chosen from an enum, is no command line."""
    if not isinstance(schema, dict) or "enum" in schema:
        return False
    named = types(schema)
    inner = [*schema.get("anyOf", ()), *([schema.get("items")] if "array" in named else [])]
    return "string" in named or any(map(_holds_text, inner))


def _tests(
    tools: Toolset, arguments: Mapping[str, Mapping[str, list[str]]], risks: Mapping[str, tuple[Risk, str]]
) -> Iterator[dict[str, Any]]:
    yield {"name": "a cut call", "tool": next(iter(tools)), "args": '{"text": "unfin', "expect": "reject"}
    # One test for each thing that the file sets up, on the first tool for which arguments can be made up.
    tests: dict[str, dict[str, Any]] = {}
    for name, tool in tools.items():
        schema = tool.schema.source if tool.schema else {}
        args = _sample(schema | {"type": "object"})
        candidates = {}
        for kind, (first, *_) in arguments[name].items():
            value = _KINDS[kind].bad_value
            as_list = value.split() if kind == "shell" else [value]
            bad_args = args | {first: as_list if "array" in types(schema["properties"][first]) else value}
            candidates[f"the {_KINDS[kind].pack} pack"] = {"args": bad_args, "expect": "reject"}
        if risks[name][0] == "high" and not arguments[name].keys() & {"urls", "sql"}:
            candidates["a high risk"] = {"args": args, "expect": "ask", "rule": "risk_high"}
        for title, test in candidates.items():
            if tool.schema is None or tool.schema.accepts(test["args"]):
                tests.setdefault(title, {"name": title, "tool": name, **test})
    yield from tests.values()


def _sample(schema: object) -> Any:
    """A small value that probably fits."""
    if not isinstance(schema, dict):
        return "x"
    if schema.get("enum"):
        return schema["enum"][0]
    kind = [*types(schema), "string"][0]
    if kind == "object":
        return {name: _sample(schema.get("properties", {}).get(name)) for name in schema.get("required", ())}
    return _SAMPLES.get(kind)


def _selector(name: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", name) if is_glob(name) else name


def _yaml(value: object) -> str:
    """On one line. PyYAML would choose its quotes by YAML 1.1, in which `1e3` is text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style="'" if value.isprintable() else '"', width=math.inf).strip()
