"""A policy as traces know it: a digest, and each rule's text for people to read."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any

import msgspec
import yaml

from callgate.model import PolicyVersion, RuleText
from callgate.policy.documents import Document
from callgate.policy.merge import DEFAULT, Merged, Written


def version_of(
    documents: list[Document], merged: Merged, stop_on: tuple[str, ...], tool_names: frozenset[str]
) -> PolicyVersion:
    # The digest covers what decides, so comments, layout, file names and tests leave it as it is.
    meaning = [
        (document.content.model_dump(exclude_unset=True, exclude={"tests", "extends"}), document.shadow)
        for document in documents
    ]
    return PolicyVersion(
        digest=blake2b(msgspec.json.encode([meaning, stop_on]), digest_size=6).hexdigest(),
        rules=_RuleTexts(merged),
        files={document.name: document.text for document in documents},
        stop_on=stop_on,
        redact=frozenset(merged.redact),
        tool_names=tool_names,
        vars={name: var.value for name, var in merged.facts.vars.items()},
    )


class _RuleTexts(Mapping[str, RuleText]):
    """Written out on demand, since most gates never show one."""

    def __init__(self, merged: Merged) -> None:
        self._merged = merged
        self._entries: dict[str, Written[Any]] = {
            **merged.rules,
            DEFAULT: merged.trial_default or merged.default,
            **merged.facts.counters,
        }

    def __getitem__(self, id: str) -> RuleText:
        written = self._entries[id]
        fields = written.value.model_dump(exclude_unset=True)
        if id in self._merged.messages:
            fields["message"] = self._merged.messages[id].value
        if id in self._merged.exempt:
            fields["exempt"] = [exemption.value for exemption in self._merged.exempt[id]]
        text = yaml.dump(fields, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=100)
        return RuleText(text, written.origin.file, written.origin.line)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
