"""How `grep`, `rg`, `find` and the like pick files, and what they print of them, going by their arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile

from callgate.inspectors.places import may_match
from callgate.inspectors.shell.finders import find_starts
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.options import has, scan, split
from callgate.inspectors.shell.patterns import prints_a_line
from callgate.inspectors.shell.text import expand_braces

GREP_OPTIONS = (
    "-A -B -C -m -d -D -g -t --include --exclude --exclude-dir --glob --iglob --type --max-count --context "
    "--after-context --before-context --directories --binary-files"
)
"""Those of grep and its kin that take a value which is neither a pattern nor a file."""
RIPGREP_OPTIONS = (
    f"{GREP_OPTIONS} -E -j -M -r -T --color --colors --encoding --engine --max-columns --max-depth --max-filesize "
    "--replace --sort --sortr --threads --type-add --type-not"
)

_PRINTERS = "cat tac head tail less more bat nl strings sed awk gawk sort uniq cut paste jq yq base64 od xxd hexdump"
_PRINT_NAMES = frozenset(("-l", "--files", "--files-with-matches"))
_PRINT_NO_LINES = frozenset(("-c", "-q", "--files-without-match", "--count", "--count-matches", "--quiet", "--silent"))
# Where one of ripgrep's types holds files that may be secret, other than `*.TYPE`.
_TYPES = {"all": "*", "sh": "*.env", "tf": ".terraformrc", "yaml": "*.yml"}
_GREP_FILTERS = ("--include", "--exclude")
_ANY_FOLDER = "*/"
"""After the globs that are meant for files only, this takes every folder back in."""
_FIND_TESTS = ("-type", "-size", "-newer", "-newermt", "-mtime", "-mmin", "-ctime", "-cmin", "-mindepth", "-user")


@dataclass(frozen=True, slots=True)
class Search:
    """What a command prints of the files that it is given. By default, all of each."""

    operands: Sequence[str]
    matches: Callable[[bytes], bool] = bool
    names_only: bool = False
    depth: int = 0
    """How many levels of a folder it searches."""
    follows_links: bool = False
    skips_hidden: bool = False
    skips_ignored: bool = False
    globs: tuple[str, ...] = ()
    """As `rg --glob` takes them. They override the two fields above."""
    filters_operands: bool = False
    """`globs` also apply to the files that it is given."""
    types: tuple[str, ...] = ()
    """If there are any, a file's name must fit one of these patterns, and may then be hidden."""


_ANY_DEPTH = 1000
WHOLE_TREE = Search((), depth=_ANY_DEPTH, names_only=True)


def search_of(program: str, args: list[str], read: Sequence[str], budget: Budget) -> Search | None:
    """How a command that plainly reads `read` picks what it prints. None if it is not known to print from files."""
    if program in ("grep", "egrep", "fgrep", "rg"):
        return _grep(program, args, budget)
    if program == "find":
        return _find(args)
    if program == "ls":
        options, folders = split(args, anywhere=True)
        hides = not has(options, "aA", "--all")
        return Search(folders, names_only=True, depth=1, follows_links=True, skips_hidden=hides)
    return Search(read) if read and program in _PRINTERS.split() else None


def _grep(program: str, args: list[str], budget: Budget) -> Search | None:
    valued = f"{RIPGREP_OPTIONS if program == 'rg' else GREP_OPTIONS} -e -f --regexp --file".split()
    given, operands = scan(args, valued, anywhere=True)
    options = dict(given)
    if not _PRINT_NO_LINES.isdisjoint(options) or ("-L" in options and program != "rg"):
        return None

    def values(*names: str) -> list[str]:
        return [value for name, value in given if name in names]

    patterns = values("-e", "--regexp")
    if "--files" in options:
        patterns = [""]
    elif not patterns and not values("-f", "--file"):
        if not operands:
            return None
        patterns = [operands.pop(0)]
    search = partial(
        Search, operands, partial(prints_a_line, program, options, patterns), not _PRINT_NAMES.isdisjoint(options)
    )
    if program != "rg":
        is_recursive = has(options, "rR", "--recursive") or "recurse" in values("-d", "--directories")
        files = [glob if name == "--include" else f"!{glob}" for name, glob in given if name in _GREP_FILTERS]
        # A file that no glob fits is searched unless the first one is an `--include`.
        others = ["*"] if not files or files[0].startswith("!") else []
        globs = (*others, *files, _ANY_FOLDER, *(f"!{glob.rstrip('/')}/" for glob in values("--exclude-dir")))
        # grep tries them on an entry's own name, so one with a slash inside fits nothing.
        globs = tuple(glob for glob in globs if "/" not in glob[:-1])
        depth = _ANY_DEPTH if is_recursive else 0
        return search(depth=depth, follows_links="-R" in options, globs=globs, filters_operands=True)
    unrestricted = len(values("-u", "--unrestricted"))
    return search(
        depth=_depth(values("-d", "--max-depth")),
        follows_links=has(options, "L", "--follow"),
        skips_hidden=unrestricted < 2 and not has(options, ".", "--hidden"),
        skips_ignored=not unrestricted and {"--no-ignore", "--no-ignore-vcs"}.isdisjoint(options),
        globs=tuple(glob for text in values("-g", "--glob", "--iglob") for glob in expand_braces(text, budget)),
        types=tuple(_TYPES.get(name, f"*.{name}") for name in values("-t", "--type")),
    )


def _find(args: list[str]) -> Search | None:
    """Only a `find` whose tests must all hold. Those that do not go by name are taken to hold."""
    starts = find_starts(args)
    words = dropwhile(lambda arg: not arg.startswith(("-", "!", "(")), args)
    included, excluded, excluded_paths, depths = [], [], [], []
    for word in words:
        if word in ("-exec", "-print", "-print0"):
            break
        negated = word in ("!", "-not")
        test, value = next(words, "") if negated else word, next(words, "")
        if test == "-maxdepth":
            depths.append(value)
        elif test in ("-name", "-iname") and not negated:
            included.append(value)
        elif test in ("-name", "-iname"):
            excluded += [] if "/" in value else [f"!{value}"]
        elif test == "-path" and negated and value.endswith("*"):
            excluded_paths += _without_path(value, starts)
        elif test not in _FIND_TESTS or (test == "-type" and (value == "f") == negated):
            return None
    globs = (*(included[:1] or ["*"]), *excluded, _ANY_FOLDER, *excluded_paths)
    return Search(starts, names_only=True, depth=_depth(depths), globs=globs)


def _without_path(pattern: str, starts: list[str]) -> list[str]:
    """The glob for `! -path PATTERN`, if one does the same. `find` tries it on a path as that is printed."""
    first, _, rest = pattern.partition("/")
    tops = {start.partition("/")[0] for start in starts}
    if first == "*" and not any(may_match(rest.partition("/")[0], top) for top in tops):
        return [f"!**/{rest}"]
    return [f"!/{pattern.removeprefix('./')}"] if tops == {first} else []


def _depth(given: list[str]) -> int:
    return int(given[-1]) if given and given[-1].isdecimal() and len(given[-1]) < 4 else _ANY_DEPTH
