"""A policy's text with its secrets masked, for the copy that is saved beside the log.

Text alone would mislead: `tools: {get_token: {risk: high}}` holds no secret. So the YAML is parsed, and a key makes its
value secret only in the sections that hold data. The result is YAML too, since replay reads it.
"""

import json
import re
from collections.abc import Iterator

import yaml

from callgate.trace.masking import MASK, blanked
from callgate.trace.secrets import Secrets

_DATA_SECTIONS = ("vars", "tests")
_NO_SECRET = ("", "~", "null", "true", "false")
_COMMENT = re.compile(r"#.*")
_ANCHOR = re.compile(r"(?:&\S+\s+)?")


def mask_policy(text: str, secrets: Secrets) -> str:
    """The text of a policy file or of one rule, in which only the values and comments that hold a secret differ."""
    try:
        root = yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError:  # PyYAML refuses a little that a policy may hold, such as two anchors of one name.
        return blanked(text, secrets.spans(text))

    def mask_prose(prose: str) -> str:
        return blanked(prose, secrets.spans(prose, in_prose=True))

    def mask_comments(between: str) -> str:
        return _COMMENT.sub(lambda comment: mask_prose(comment[0]), between)

    named = set(_named_secrets(root, secrets))
    parts, end = [], 0
    for scalar in sorted(_scalars(root), key=lambda node: node.start_mark.index):
        parts.append(mask_comments(text[end : scalar.start_mark.index]))
        end = scalar.end_mark.index
        written = text[scalar.start_mark.index : end]
        value = MASK if scalar in named else mask_prose(scalar.value)
        parts.append(written if value == scalar.value else _rewritten(written, value))
    return "".join(parts) + mask_comments(text[end:])


def _named_secrets(root: yaml.Node | None, secrets: Secrets) -> Iterator[yaml.Node]:
    """The scalars that stand under a secret's name in a section of data."""
    sections = root.value if isinstance(root, yaml.MappingNode) else ()
    for node in _nodes(*(section for key, section in sections if key.value in _DATA_SECTIONS)):
        secret_values = []
        if isinstance(node, yaml.MappingNode):
            entries = {key.value: value.value for key, value in node.value}
            secret_values = [value for key, value in node.value if secrets.entry_name(entries, key.value)]
        elif isinstance(node, yaml.SequenceNode):
            secret_values = [node.value[index] for index in secrets.item_names([item.value for item in node.value])]
        yield from (scalar for scalar in _scalars(*secret_values) if scalar.value.lower() not in _NO_SECRET)


def _scalars(*roots: yaml.Node | None) -> Iterator[yaml.ScalarNode]:
    return (node for node in _nodes(*roots) if isinstance(node, yaml.ScalarNode))


def _nodes(*roots: yaml.Node | None) -> Iterator[yaml.Node]:
    """Each node once, however many aliases lead to it."""
    waiting, seen = list(roots), set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        yield node
        if isinstance(node, yaml.MappingNode):
            waiting += [part for entry in node.value for part in entry]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value


def _rewritten(written: str, value: str) -> str:
    """A scalar with another value. Its anchor stays, and so do the line ends that close a block of text."""
    anchor = _ANCHOR.match(written)
    assert anchor
    return anchor[0] + json.dumps(value, ensure_ascii=False) + written[len(written.rstrip()) :]
