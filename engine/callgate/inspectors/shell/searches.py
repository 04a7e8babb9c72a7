"""Files that a command prints without naming them: those in a folder that it searches, or that a pattern picks.

`grep -r` is everyday work, and most projects hold a `.env`. So a file counts only if the search matches a line of it.
Only the kinds of file that may be secret are looked at. The `files` pack says which of those are.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from callgate.inspectors.contents import read_small
from callgate.inspectors.places import is_pattern, may_match
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.options import has, pairs, split
from callgate.inspectors.shell.patterns import prints_a_line
from callgate.inspectors.shell.text import EVERYTHING

GREP_OPTIONS = (
    "-A -B -C -m -d -D -g -t -T --include --exclude --exclude-dir --glob --iglob --type --max-count --context "
    "-j -M --after-context --before-context --max-depth --type-not --sort"
)
"""Those of grep and ripgrep that take a value which is neither a pattern nor a file."""

_PRINTERS = ("cat", "head", "tail", "less", "more", "bat", "nl", "strings")
_PRINT_NO_LINES = frozenset(
    ("-l", "-c", "-q", "--files", "--files-with-matches", "--files-without-match", "--count", "--quiet", "--silent")
)
_MAY_BE_SECRET = re.compile(r"\A(\.|id_)|\.(env|pem|key|p8|ppk|tfstate|tfstate\.backup)\Z", re.IGNORECASE)
_SECRET_FOLDERS = ("/.aws", "/.docker", "/.gnupg", "/.kube", "/.ssh")
# Nobody keeps a secret of their own in these, and they would use up the bound below.
_INSTALLED = (".git", ".venv", "venv", "node_modules", "site-packages", "__pycache__")
_MAX_ENTRIES = 5000
_MAX_GLOB = 1000


@dataclass(frozen=True, slots=True)
class Search:
    """What a command prints of the files that it is given. By default, all of each."""

    operands: list[str]
    matches: Callable[[bytes], bool] = bool
    recursive: bool = False
    follows_links: bool = False
    skips_hidden: bool = False
    skips_ignored: bool = False
    included: Sequence[str] = ()
    excluded: Sequence[str] = ()
    excluded_folders: Sequence[str] = ()


def search_of(program: str, args: list[str]) -> Search | None:
    """How a command picks what it prints. None if it prints no lines of files, or is not known to."""
    if program in _PRINTERS:
        return Search(args)
    if program not in ("grep", "egrep", "fgrep", "rg"):
        return None
    options, operands = split(args, [*GREP_OPTIONS.split(), "-e", "-f", "--regexp", "--file"], anywhere=True)
    if not _PRINT_NO_LINES.isdisjoint(options) or ("-L" in options and program != "rg"):
        return None

    def values(*names: str) -> list[str]:
        """Those of an option that may be given several times."""
        repeated = [value for name, value in pairs(args) if name in names]
        return [*repeated, *(options[name] for name in names if name in options)]

    patterns = values("-e", "--regexp")
    if not patterns and not values("-f", "--file"):
        patterns, operands = operands[:1], operands[1:]
    matches = partial(prints_a_line, program, options, patterns)
    if program != "rg":
        return Search(
            operands,
            matches,
            recursive=has(options, "rR", "--recursive") or "recurse" in values("-d", "--directories"),
            follows_links="-R" in options,
            included=values("--include"),
            excluded=values("--exclude"),
            excluded_folders=values("--exclude-dir"),
        )
    if values("-t", "--type"):
        return None
    unrestricted = sum(arg.count("u") for arg in args if re.fullmatch(r"-[A-Za-z.]+|--unrestricted", arg))
    globs = values("-g", "--glob", "--iglob")
    excluded = [_last_name(glob[1:]) for glob in globs if glob.startswith("!")]
    return Search(
        operands,
        matches,
        recursive=True,
        follows_links=has(options, "L", "--follow"),
        skips_hidden=unrestricted < 2 and not has(options, ".", "--hidden"),
        skips_ignored=not unrestricted and {"--no-ignore", "--no-ignore-vcs"}.isdisjoint(options),
        included=[_last_name(glob) for glob in globs if not glob.startswith("!")],
        excluded=excluded,
        excluded_folders=excluded,
    )


def printed(search: Search, path: str, budget: Budget) -> list[str]:
    """The files that may be secret, and of which a search prints a part when it is given this absolute path."""
    folder, _, name = path.rpartition("/")
    files: list[str] = []
    folders = [path] if search.recursive else []
    if name == EVERYTHING:
        folders = [folder or "/"]
    elif is_pattern(name):
        picked = [entry.path for entry in _listing(folder or "/", budget) if may_match(entry.name, name)]
        files = [file for file in picked if _is_wanted(search, *os.path.split(file))]
        folders = picked if search.recursive else []
    found = list(_below(search, folders, budget))
    budget.spend(len(files) + len(found))
    files += [file for file in found if not (search.skips_ignored and _is_ignored(file))]
    return [file for file in files if (data := read_small(file)) and search.matches(data)]


def _below(search: Search, folders: list[str], budget: Budget) -> Iterator[str]:
    """The nearest first, since only so many are looked at."""
    pending, seen = deque(folders), 0
    while pending and seen < _MAX_ENTRIES:
        entries = _listing(folder := pending.popleft(), budget)
        seen += len(entries)
        for entry in entries:
            if (entry.is_symlink() and not search.follows_links) or (search.skips_hidden and entry.name[0] == "."):
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                if entry.name not in _INSTALLED and not _fits(entry.name, search.excluded_folders):
                    pending.append(entry.path)
            elif _is_wanted(search, folder, entry.name):
                yield entry.path


def _listing(folder: str, budget: Budget) -> list[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except (OSError, ValueError):
        return []
    budget.spend(min(len(entries), _MAX_ENTRIES) // 4)
    return entries


def _is_wanted(search: Search, folder: str, name: str) -> bool:
    if not _MAY_BE_SECRET.search(name) and not folder.endswith(_SECRET_FOLDERS):
        return False
    return (not search.included or _fits(name, search.included)) and not _fits(name, search.excluded)


def _is_ignored(file: str) -> bool:
    """Whether a `.gitignore` in its repository names the file, or a folder that it is in."""
    is_named = False
    for folder in Path(file).parents:
        lines = (read_small(f"{folder}/.gitignore") or b"").decode(errors="replace").splitlines()
        globs = [_last_name(line.strip()) for line in lines if not line.startswith(("#", "!"))]
        is_named = is_named or any(_fits(name, globs) for name in Path(file).relative_to(folder).parts)
        if os.path.exists(folder / ".git"):
            return is_named
    return False


def _last_name(glob: str) -> str:
    """`build` for `**/build/**`."""
    return re.sub(r"(/\*{0,2})+\Z", "", glob[-_MAX_GLOB:]).rpartition("/")[2]


def _fits(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs if len(glob) <= _MAX_GLOB)
