"""Words that a model or a server chose, made fit for a span, a label or a log line."""

import re

OTHER = "_OTHER"
MAX_LENGTH = 256
MAX_UNDECLARED = 100
"""A model can invent any number of tool names. Only so many become labels of metrics, and later ones are `OTHER`."""

# A server that misparses a call can put its arguments in the name, as in `bash(command="...")`.
_is_identifier = re.compile(r"[\w.:/-]{1,128}", re.ASCII).fullmatch
_undeclared: set[str] = set()


def clean(text: str) -> str:
    """Short, with no controls to reach a terminal, and no lone surrogate, which fails the export of a whole batch."""
    if len(text) <= MAX_LENGTH and text.isprintable():
        return text
    return repr(text[:MAX_LENGTH])[1:-1]


def undeclared_names(name: str) -> tuple[str, str]:
    """For a tool that nobody declared: the name to show, and the name to group by, of which there are few."""
    if name in _undeclared:
        return name, name
    if not _is_identifier(name):
        return OTHER, OTHER
    if len(_undeclared) >= MAX_UNDECLARED:
        return name, OTHER
    _undeclared.add(name)
    return name, name
