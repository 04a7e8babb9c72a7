"""Where the paths that a command names lead, and whether deleting one goes too far."""

import os
import re

from callgate.inspectors import paths
from callgate.inspectors.contents import has_public_name
from callgate.inspectors.facts import Path
from callgate.inspectors.places import Places, may_match
from callgate.inspectors.shell.text import EVERYTHING, FOUND, is_placed, shown
from callgate.inspectors.workspace import normalize

_UNPLACED_START = re.compile(r".*[\ud800-\ud802\ud804][^/]*/?", re.DOTALL)
_UNPLACED_NAMES = re.compile(r"\A(?:[\ud800-\ud802\ud804][^/]*/)+")
# `*`, `**`, `.*`, `*.*`, `.[!.]*`, `.??*`, and what a `find` with no test finds.
_ALL = re.compile(rf"\.?(\[[!^]\.\]|[?.]|{EVERYTHING})*+(\*[*?.]*+|(?<={FOUND}))")
_HISTORY = ("objects", "refs", "logs", "HEAD")


def describe(path: str, places: Places, *, whole_tree: bool = False) -> Path:
    """The facts about a located path. A start that only the running shell knows is taken for a workspace's folder."""
    if not path.startswith("/"):
        protected = places.names_protected(known_end(path).partition("/")[0])
        text = shown(path)
        outside = f"{os.path.normpath(_UNPLACED_NAMES.sub('start/', path))}/".startswith("../")
        name = text.rpartition("/")[2]
        return Path(text, text, text, name, outside, scratch=False, protected=protected, public=has_public_name(name))
    fact = paths.describe(path.partition(EVERYTHING)[0] if whole_tree else path, places, whole_tree=whole_tree)
    if not path.isascii():
        fact.absolute, fact.resolved = shown(fact.absolute), shown(fact.resolved)
        fact.relative, fact.name = shown(fact.relative), shown(fact.name)
    return fact


def known_end(path: str) -> str:
    """What follows the last name that only the running shell knows."""
    return _UNPLACED_START.sub("", path, count=1)


def goes_too_far(path: str, places: Places) -> bool:
    """Whether deleting this may take more than a part of the workspace, or of a scratch folder."""
    if not is_placed(path) or ".." in path.partition(FOUND)[2]:
        return True
    workspace = places.workspace
    # `rm` deletes a link itself, unless a slash follows it.
    directory, _, name = path.rpartition("/")
    real = normalize(f"{workspace.follow(directory)}/{name}")
    # These stay safe even when the workspace is `/`, as a container's working directory often is.
    if real.count("/") < 2 or f"{os.path.expanduser('~')}/".startswith(f"{real}/"):
        return True
    return any(_takes_too_much(place, places) for place in (normalize(path), real))


def is_every_file(path: Path) -> bool:
    """Whether this is a pattern for all that the workspace holds, which even a plain `rm` empties it of."""
    return not path.outside and path.relative.endswith("*") and _is_everything(path.relative)


def _takes_too_much(path: str, places: Places) -> bool:
    if (relative := places.workspace.relative(path)) is not None:
        return _is_everything(relative) or _is_history(relative)
    below = [path.removeprefix(folder)[1:] for folder in places.temporary if f"{path}/".startswith(f"{folder}/")]
    return not places.is_scratch(path) or any(map(_is_everything, below))


def _is_everything(relative: str) -> bool:
    return relative in ("", ".") or all(_ALL.fullmatch(name) for name in relative.split("/"))


def _is_history(relative: str) -> bool:
    """`.git`, or a part of it that git cannot make again. A lock, or what a failed rebase left, is neither."""
    first, _, rest = relative.partition("/")
    if not may_match(".git", first.lower()):
        return False
    return _is_everything(rest) or any(may_match(name, rest.partition("/")[0]) for name in _HISTORY)
