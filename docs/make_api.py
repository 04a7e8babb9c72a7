"""Writes the API reference from the source: `python docs/make_api.py > docs/api.md`. A test keeps the page current."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import callgate

PACKAGE = Path(callgate.__file__).parent
FIRST = ["Gate", "Rollout", "Verdict", "Decision", "Call", "Response", "Ask", "Summary", "Stream", "normalize"]
ADAPTERS = ["agentscope", "fastmcp", "hud", "inspect_ai", "langchain", "openai_agents", "pydantic_ai", "verifiers"]
MODULES: dict[str, list[str] | None] = {
    "callgate": list(dict.fromkeys([*FIRST, *callgate.__all__])),
    "callgate.testing": None,
    "callgate.replay": None,
    "callgate.cel": ["evaluate", "CelError"],
    "callgate.trace": ["dropped"],
    "callgate.trace.display": ["mask_call", "MaskedCall"],
    "callgate.integrations": None,
    **{f"callgate.integrations.{name}": None for name in ADAPTERS},
}
"""The public names of each module. None stands for its `__all__`."""


class Definition(NamedTuple):
    module: str
    node: ast.stmt
    text: str | None


@cache
def source(module: str) -> ast.Module:
    """Modules are read and not imported, since no one environment holds every framework."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8"))


def definition(module: str, name: str) -> Definition | None:
    """Where a name is defined, through any imports. None if that is outside callgate."""
    for node, text in documented(source(module).body):
        if name_of(node) == name:
            return Definition(module, node, text)
    for node in ast.walk(source(module)):
        is_own_import = isinstance(node, ast.ImportFrom) and node.module.startswith("callgate")
        if is_own_import and name in [alias.name for alias in node.names]:
            return definition(node.module, name)
    return None


def documented(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str | None]]:
    """Each statement with its docstring. An assignment's is the string below it."""
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node, ast.get_docstring(node)
        elif isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            yield node, following.value.value
        else:
            yield node, None


def name_of(node: ast.stmt) -> str:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return node.name
    if isinstance(node, ast.AnnAssign | ast.Assign):
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        return ast.unparse(target).removeprefix("self.")
    return ""


def signature(node: ast.FunctionDef, name: str) -> str:
    arguments = re.sub(r"^(self|cls),? ?", "", ast.unparse(node.args))
    result = "" if node.name == "__init__" else " -> " + ast.unparse(node.returns).strip("'")
    return f"{name}({arguments.replace('=', ' = ')}){result}"


def markdown(text: str) -> str:
    """A docstring's `Args:` and `Raises:` sections become lists."""
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"(?m)^ {4}(\**\w+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(Args|Returns|Raises):\n", r"\1:\n\n", text).replace("Args:", "Arguments:")
    return re.sub(r"(?m)^ {4}", "", text)


def class_section(node: ast.ClassDef, text: str, with_methods: bool) -> Iterator[str]:
    members = list(documented(node.body))
    constructor = next((one for one, _ in members if name_of(one) == "__init__"), None)
    if constructor and ("Args:" in text or constructor.args.kwarg):
        yield f"`{signature(constructor, node.name)}`"
    yield markdown(text)

    attributes, methods = [], []
    for member, said in [*(documented(constructor.body) if constructor else ()), *members]:
        name = name_of(member)
        if not name or name.startswith("_") or (said or "").startswith("Internal:"):
            continue
        if not said:
            # The keys of a `TypedDict` are described by their types, and by the function that takes them.
            if "TypedDict" in map(ast.unparse, node.bases):
                attributes.append(f"- `{name}` (`{ast.unparse(member.annotation)}`)")
        elif not isinstance(member, ast.FunctionDef):
            kind = f" (`{ast.unparse(member.annotation)}`)" if isinstance(member, ast.AnnAssign) else ""
            attributes.append(f"- `{name}`{kind}: {said}")
        elif "property" in map(ast.unparse, member.decorator_list):
            attributes.append(f"- `{name}` (`{ast.unparse(member.returns)}`): {said}")
        elif with_methods:
            methods += [f"#### {node.name}.{name}", f"`{signature(member, name)}`", markdown(said)]
    if attributes:
        yield "Attributes:\n\n" + "\n".join(attributes)
    yield from methods


def add_aliases(module: str, text: str, aliases: dict[str, str]) -> None:
    """Describe each type alias that `text` names in code, and those that they name in turn."""
    for name in re.findall(r"\b[A-Z]\w+", " ".join(re.findall(r"`(.+?)`", text))):
        found = definition(module, name)
        if name in aliases or name.isupper() or not found or not found.text:
            continue
        if isinstance(found.node, ast.Assign | ast.AnnAssign):
            aliases[name] = f"- `{name} = {ast.unparse(found.node.value)}`: {found.text}"
            add_aliases(found.module, aliases[name], aliases)


def page() -> str:
    parts = ["# API reference", "This page is generated from the source by `docs/make_api.py`."]
    aliases: dict[str, str] = {}
    for module, names in MODULES.items():
        parts.append(f"## {module}")
        for name in names or ast.literal_eval(definition(module, "__all__").node.value):
            home, node, text = definition(module, name)
            if not text:
                raise ValueError(f"`{module}.{name}` has no docstring.")
            section = []
            if isinstance(node, ast.ClassDef):
                # An adapter's methods are for its framework to call.
                section = [f"### {name}", *class_section(node, text, with_methods="integrations" not in module)]
            elif isinstance(node, ast.FunctionDef):
                section = [f"### {name}", f"`{signature(node, name)}`", markdown(text)]
            parts += section
            add_aliases(home, "\n".join([f"`{name}`", *section]), aliases)
    return "\n\n".join([*parts, "## Types", "\n".join(sorted(aliases.values()))]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
