"""The path inspector: where a path leads, and whether that is in the workspace."""

import os
import re
from collections.abc import Mapping
from typing import Any

from callgate.inspectors.contents import is_public
from callgate.inspectors.facts import Path
from callgate.inspectors.places import Places
from callgate.inspectors.values import strings
from callgate.inspectors.workspace import MAX_PATH, join, normalize

_MAX_TOTAL = 1 << 19
# One tool takes these for a name in the working directory, and another for a place far from it.
_ELSEWHERE = re.compile(
    r"""
      [a-z][a-z0-9+.-]*:[/\\] | file: | \\     # a URL, a drive, a share
    | \$(?:HOME\b|\{) | \$(?-i:[A-Z_]+)/ | %\w+%[/\\]
    | \s+(?:[/~]|\.\.)                         # for tools that strip their arguments
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ODD_PARENT = re.compile(r"\.\.\\|\\\.\.|(?:^|/)\.\.\s+$|%2e%2e|%2e\.|\.%2e|\.\.%2f|\.\.%5c", re.IGNORECASE)


def check(vars: Mapping[str, Any]) -> None:
    """Raises `InspectError` if a var that names a place is unusable."""
    Places(vars)


def read(value: object, vars: Mapping[str, Any]) -> list[Path]:
    """The facts about a path, or a list of them. Raises `InspectError` for any other value."""
    places = Places(vars)
    return [_path(text, places) for text in strings(value, "path", max_length=MAX_PATH, max_total=_MAX_TOTAL)]


def describe(written: str, places: Places, *, whole_tree: bool = False) -> Path:
    """The facts about an absolute path, which may hold `..`. With `whole_tree`, what lies below it counts too."""
    workspace = places.workspace
    absolute, resolved = normalize(written), workspace.follow(written)
    ends = {absolute, resolved}
    if ".." in written:
        # The kernel follows a link before the `..` after it. Many tools drop the pair first.
        ends.add(workspace.follow(absolute))
    outside = [end for end in ends if workspace.relative(end) is None]
    return Path(
        absolute=absolute,
        resolved=resolved,
        relative=workspace.relative(resolved) or resolved,
        name=absolute.rpartition("/")[2],
        outside=bool(outside),
        scratch=bool(outside) and all(map(places.is_scratch, outside)),
        protected=any(places.is_protected(end, whole_tree=whole_tree) for end in ends),
        public=is_public(resolved),
    )


def _path(text: str, places: Places) -> Path:
    expanded = os.path.expanduser(text)
    path = describe(join(places.workspace.start, expanded), places)
    unknown_home = expanded.startswith("~") and re.match(r"~[\w+-]+(/|$)", expanded)
    if unknown_home or _ELSEWHERE.match(text) or _ODD_PARENT.search(text):
        path.outside, path.scratch = True, False
    return path
