"""What replay cannot know of a rollout's results. The log holds only what the logged policy made of them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from callgate.policy.rules import selects
from callgate.policy.schema import PolicyFile
from callgate.policy.yaml_reader import read_yaml
from callgate.trace.record import Result

Unknown = dict[str, str]
"""Why a value is not known, by the path under which rules read it."""

_SECTIONS = ("tools", "remember", "vars")


class ResultTerms:
    """The `remember` and `failed` entries of a policy, from the text of its `files`."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files: list[PolicyFile] = []
        for name, text in files.items():
            with suppress(ValueError):  # The entries of a file that cannot be read count as changed.
                content, _ = read_yaml(text, name)
                if isinstance(content, dict):
                    sections = {key: content[key] for key in _SECTIONS if key in content}
                    self._files.append(PolicyFile.model_validate(sections))

    def changed_in(self, other: "ResultTerms", names: tuple[str, ...]) -> Unknown:
        """What `other` would make otherwise of a result of the tool that has these names."""
        mine, theirs = self._memories(names), other._memories(names)
        if self._failed(names) != other._failed(names):
            paths = [f"rollout.succeeded.{name}" for name in names]
            paths += [f"rollout.memory.{name}" for name in mine | theirs]
            return dict.fromkeys(paths, "rests on a `failed` that the logged policy did not have")
        changed = [name for name in mine | theirs if mine.get(name) != theirs.get(name)]
        return {f"rollout.memory.{name}": "the logged policy did not remember in this way" for name in changed}

    def _failed(self, names: tuple[str, ...]) -> list[object]:
        return [
            (selector, self._with_vars(facts.failed))
            for file in self._files
            for selector, facts in file.tools.items()
            if facts.failed and _selects_any([selector], names)
        ]

    def _memories(self, names: tuple[str, ...]) -> dict[str, object]:
        memories = {name: memory for file in self._files for name, memory in file.remember.items()}
        return {
            name: (self._with_vars(memory.key or ""), self._with_vars(memory.value))
            for name, memory in memories.items()
            if _selects_any(memory.tool, names)
        }

    def _with_vars(self, expression: str) -> object:
        """The same words mean something else once a var that they read has changed."""
        every = [pair for file in self._files for pair in file.vars.items()]
        return expression, {name: value for name, value in every if "vars" in expression and name in expression}


def _selects_any(selectors: Iterable[str], names: tuple[str, ...]) -> bool:
    return any(selects(selector, name) for selector in selectors for name in names)


def hidden_in(record: Result, name: str) -> Unknown:
    """What masking and capping hid of the entry that a result gave to the memory `name`."""
    memory, prefix = f"rollout.memory.{name}", f"remembered.{name}."
    has_key = "key" in (record.remembered or {})[name]
    unknown = {}
    for paths, reason in (record.capped, "was capped"), (record.masked, "was masked"):
        for path in paths or ():
            if path.startswith(f"{prefix}value") and not has_key:
                unknown[memory + path.removeprefix(f"{prefix}value")] = reason
            elif prefix.startswith(f"{path}.") or path.startswith(prefix):
                # Rules compute their keys, so any of them may reach this entry.
                unknown[memory] = reason
    return unknown
