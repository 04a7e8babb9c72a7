"""What well-known programs delete, write and run, going by their arguments."""

import re
from collections.abc import Iterable

from callgate.inspectors.places import may_match
from callgate.inspectors.shell.finders import find_results, names_sought
from callgate.inspectors.shell.options import has, pairs, split, value_of
from callgate.inspectors.shell.text import EVERYTHING, FOUND, PIPE, UNKNOWN, is_placed, is_windows_path
from callgate.inspectors.workspace import MAX_PATH, Workspace, join, normalize

RSYNC_OPTIONS = "-e -f --exclude --exclude-from --include --filter --rsh --rsync-path"
_FORMATTER = re.compile(
    r"mkfs(\..+)?|newfs(_.+)?|mk(e2fs|dosfs|ntfs|swap)|wipefs|blkdiscard|[cs]?[fg]disk|parted|pvcreate"
)
_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|full|u?random|std(in|out|err)|tty|(fd|pts|shm|tcp|udp|mqueue)(/.*)?)")
_INTERPRETER = re.compile(r"python[0-9.]*|pypy3?|node(js)?|perl|ruby|php|lua|pwsh")
_CURL_OUTPUT = re.compile(r"-[fsSLkivg#]*o|--output(-dir)?")
_WGET_OUTPUT = re.compile(r"-[qcNv]*[OP]|--output(-document)?|--directory-prefix")
_DOWNLOADERS = frozenset(("curl", "wget", "fetch", "http", "nc", "ncat"))


def removed(program: str, args: list[str]) -> list[str]:
    """The trees that a command deletes."""
    if program in ("find", "gfind"):
        history = _found_history(args) if "-delete" in args or "rm" in args else []
        return find_results(args) + history if "-delete" in args else history
    if program == "rimraf":
        return split(args, anywhere=True)[1]
    if program == "rsync":
        options, paths = split(args, RSYNC_OPTIONS.split(), anywhere=True)
        deletes = any(option.startswith("--del") for option in options) and not has(options, "n", "--dry-run")
        return [f"{path}/{EVERYTHING}" for path in paths[1:][-1:] if deletes and ":" not in path]
    if program not in ("rm", "grm"):
        return []
    options, targets = split(args, anywhere=True)
    if has(options, "rR", "--recursive") or not is_placed("".join(options)):
        return targets
    if "--" not in args and not all(is_placed(target[:1]) for target in targets):
        # The unknown word may be `-r`.
        return [target for target in targets if is_placed(target)]
    return [target for target in targets if FOUND in target]


def _found_history(args: list[str]) -> list[str]:
    """The `.git` of each starting point, if that is what this `find` looks for."""
    if ".git" not in names_sought(args) or "-o" in args:
        return []
    return [f"{result.partition(FOUND)[0]}.git" for result in find_results(args)]


def written(program: str, args: list[str]) -> list[str]:
    """The files that a command overwrites, for the programs that are commonly pointed at a disk."""
    if program in ("dd", "dcfldd"):
        return [arg[3:] for arg in args if arg.startswith("of=")]
    if program in ("tee", "sponge", "shred", "truncate"):
        return split(args, ("-n", "-s", "-r", "--size", "--random-source"), anywhere=True)[1]
    if program in ("cp", "mv", "install", "ddrescue"):
        options, files = split(args, ("-t", "--target-directory", "-m", "-S"), anywhere=True)
        directory = value_of(options, "-t", "--target-directory")
        return [directory] if directory else files[1:] if program == "ddrescue" else files[1:][-1:]
    if program in ("curl", "wget"):
        option = _CURL_OUTPUT if program == "curl" else _WGET_OUTPUT
        return [file for flag, file in pairs(args) if option.fullmatch(flag)]
    if program == "cryptsetup" and {"luksFormat", "erase", "luksErase"}.intersection(args):
        return [arg for arg in args if "/" in arg]
    if program == "diskutil" and any(re.search("erase|zerodisk|partitiondisk", arg.lower()) for arg in args[:1]):
        return [join("/dev", args[-1])]
    if _FORMATTER.fullmatch(program):
        options, files = split(args, anywhere=True)
        lists = program.endswith(("disk", "parted")) and ({*options} in ({"-l"}, {"--list"}) or files[1:] == ["print"])
        return [] if lists else files
    return []


def linked(operands: list[str]) -> list[str]:
    """Where `ln` may put its links: at its last operand, or in it."""
    *targets, last = operands if len(operands) > 1 else [*operands, "."]
    return [last, *(f"{last}/{target.rstrip('/').rpartition('/')[2]}" for target in targets)]


def is_disk_tool(program: str) -> bool:
    """Whether a file of unknown name that this program writes is likely a device."""
    return program == "dd" or _FORMATTER.fullmatch(program) is not None


def runs_download(program: str, args: list[str], sources: Iterable[str]) -> bool:
    """Whether this is an interpreter that takes its code from a pipe, which one of `sources` fills from the network."""
    if _DOWNLOADERS.isdisjoint(sources) or not _INTERPRETER.fullmatch(program):
        return False
    options, operands = split(args)
    return operands[:1] in ([], ["-"], ["/dev/stdin"], [PIPE]) and not has(options, "cmeEpr", "--eval")


def locate(paths: list[str], directories: frozenset[str]) -> list[str]:
    """Each path from each directory that the shell may be in, with `..` left for `Workspace.follow`."""
    paths = [UNKNOWN if is_windows_path(path) else path for path in paths]
    located = [join(directory, path) for path in paths if path for directory in sorted(directories) or [UNKNOWN]]
    return list(dict.fromkeys(_with_parents(path) if len(path) <= MAX_PATH else UNKNOWN for path in located))


def ways_into(path: str, workspace: Workspace) -> set[str]:
    """Where a `cd` may end. It drops `..` with the name before it, but follows a link first under `-P`."""
    if ".." in path.partition(FOUND)[2]:
        return {UNKNOWN}
    path = _with_parents(path + "/")
    return {normalize(path), workspace.follow(path)} if ".." in path else {normalize(path)}


def _with_parents(path: str) -> str:
    """Before bash 5.2, and in other shells, `.*/` matches `../`."""
    *above, name = path.split("/")
    return "/".join([*(".." if may_match("..", part) else part for part in above), name])


def tidy(path: str) -> str:
    """A located path, normalized if the text tells where it is."""
    return normalize(path) if path.startswith("/") and is_placed(path) else path


def is_stream(path: str) -> bool:
    """Whether this names no file, but a pipe, the terminal or the like."""
    return path in ("", "-", PIPE) or (path.startswith("/dev/") and bool(_HARMLESS_DEVICE.fullmatch(normalize(path))))


def is_device(path: str, workspace: Workspace) -> bool:
    """Whether a located path may be a device that holds data, as written or through a link."""
    if not path.startswith("/") or _HARMLESS_DEVICE.fullmatch(plain := normalize(path)):
        return False
    for place in (plain, workspace.follow(path)):
        top, _, rest = place[1:].partition("/")
        if rest and may_match("dev", top) and not _HARMLESS_DEVICE.fullmatch(place):
            return True
    return False
