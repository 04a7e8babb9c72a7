"""The files that well-known programs plainly read and change, going by their arguments."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from callgate.inspectors.shell.effects import RSYNC_OPTIONS
from callgate.inspectors.shell.finders import names_sought
from callgate.inspectors.shell.launchers import GIT_OPTIONS
from callgate.inspectors.shell.options import has, pairs, split, value_of
from callgate.inspectors.shell.searches import GREP_OPTIONS, RIPGREP_OPTIONS
from callgate.inspectors.shell.text import UNKNOWN
from callgate.inspectors.workspace import MAX_PATH

_PATCH_HEADER = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)", re.MULTILINE)
_REMOTE = re.compile(r"[^/]{2,}:")
_UPLOAD = re.compile(r"(?:-[dF]|--[a-z-]+=)?(?:\w+=)?@([^;]+)")
_FILE_NAME = re.compile(r"\A[./]|[/*]\Z|\.[A-Za-z]\w{0,9}\Z|(\A|/)([A-Z][a-z]+file|README|LICENSE)\Z")
_VERSION = re.compile(r"[0-9]\.(x|(rc|dev|post|alpha|beta)[0-9]*)\Z")
_NAMES_ONLY = frozenset(("--stat", "--numstat", "--name-only", "--name-status", "--quiet", "--dry-run", "-l"))
_BRANCH = re.compile(r"(feat|feature|fix|bugfix|hotfix|chore|release|dependabot|renovate|origin|upstream)/")
_INTERPRETER = re.compile(r"python[0-9.]*|node|bun|deno|ruby|php")
_OPENED_SETTINGS = re.compile(
    r"""\b(?:open|read\w{0,12}|file_get_contents|Path)\(\s*["']((?:[\w./-]{0,200}/)?\.env[\w.]{0,32})["'](?!\)\.(?:exists|is_))"""
)


class Access(NamedTuple):
    """Paths as the command gives them."""

    read: Sequence[str] = ()
    changed: Sequence[str] = ()
    taken: Sequence[str] = ()
    """Those that are moved away, with all that is below them."""


@dataclass(frozen=True, slots=True)
class _Program:
    """A program whose operands are files."""

    valued: str = ""
    """Options whose value is no file."""
    inputs: str = ""
    outputs: str = ""
    script: str = ""
    """Options that give its pattern or script. Without one of them, that is the first operand."""
    in_place: str = ""
    """Options with which it changes the files that it reads."""
    changes: bool = False
    patterns: str = ""
    """Options whose value picks the files to read by name."""

    def __call__(self, args: list[str]) -> Access:
        valued = f"{self.valued} {self.inputs} {self.outputs} {self.script}".split()
        # BSD's `sed -i ''` has an empty word before its script.
        options, files = split([*filter(None, args)] if self.in_place else args, valued, anywhere=True)
        if self.script and value_of(options, *self.script.split()) is None:
            files = files[1:]
        read = [options[name] for name in self.inputs.split() if name in options]
        read += [_picked(value) for option, value in pairs(args) if option in self.patterns.split()]
        changed = [options[name] for name in self.outputs.split() if name in options]
        if self.changes or value_of(options, *self.in_place.split()) is not None:
            return Access(read, changed + files)
        return Access(read + files, changed)


def _picked(pattern: str) -> str:
    """A file that stands for those which a pattern picks, in whatever folder. A leading `!` picks none."""
    return "" if pattern.startswith("!") else pattern.rpartition("/")[2]


def accessed(program: str, args: list[str], input: str, directories: frozenset[str]) -> Access:
    """What a command reads and changes. `input` is the text that it is fed, and `directories` is where it may run."""
    if program in ("apply_patch", "applypatch"):
        paths = [path for text in (*args, input) for path in _PATCH_HEADER.findall(text)]
        return Access(changed=[os.path.expanduser(path.strip()) for path in paths])
    if program == "git":
        return _git(args, directories)
    if _INTERPRETER.fullmatch(program):
        return Access([file for code in (*args, input) for file in _OPENED_SETTINGS.findall(code)])
    return _PROGRAMS[program](args) if program in _PROGRAMS else Access()


def _copy(valued: str, args: list[str], *, moves: bool = False, links: bool = False) -> Access:
    options, files = split(args, valued.split(), anywhere=True)
    if directory := value_of(options, "-t", "--target-directory") if "-t" in valued.split() else None:
        files.append(directory)
    *sources, target = files if len(files) > 1 else [*files, "."]
    # The target may be a folder, in which each source keeps its name.
    inside = [f"{target}/{source.rstrip('/').rpartition('/')[2]}" for source in sources if not source.endswith(".")]
    changed = [] if _REMOTE.match(target) else [target, *inside]
    local = [source for source in sources if not _REMOTE.match(source)]
    return Access(read=() if moves or links else local, changed=changed, taken=local if moves else ())


def _tar(args: list[str]) -> Access:
    dashed = [f"-{args[0]}", *args[1:]] if args and args[0].isalpha() else args
    options, files = split(dashed, ("-f", "--file", "-C", "--directory", "--exclude", "-T", "-X"), anywhere=True)
    archive, directory = value_of(options, "-f", "--file") or "", value_of(options, "-C", "--directory") or "."
    if has(options, "cru", "--create"):
        return Access([os.path.join(directory, file) for file in files], [archive])
    return Access([archive], [directory] if has(options, "x", "--extract") else [])


def _zip(args: list[str]) -> Access:
    files = split(args[: args.index("-x")] if "-x" in args else args, anywhere=True)[1]
    return Access(files[1:], files[:1])


def _upload(args: list[str]) -> Access:
    """`curl` and `wget`. What they write is among `effects.written`."""
    files = [upload[1] for arg in args if (upload := _UPLOAD.match(arg))]
    files += [file for flag, file in pairs(args) if flag in ("-T", "--upload-file", "--post-file", "--body-file")]
    return Access(files)


def _jq(args: list[str]) -> Access:
    values = {position + 2 for position, arg in enumerate(args) if arg in ("--arg", "--argjson")}
    rest = [arg for position, arg in enumerate(args) if position not in values]
    return _Program("--arg --argjson --indent", script="-f --from-file")(rest)


def _ripgrep(args: list[str]) -> Access:
    return Access() if "--files" in args else replace(_GREP, valued=RIPGREP_OPTIONS)(args)


def _yq(args: list[str]) -> Access:
    rest = args[1:] if args[:1] in (["e"], ["eval"], ["ea"], ["eval-all"]) else args
    return _Program("--arg --argjson -o -p -I", script="--from-file", in_place="-i --inplace --in-place")(rest)


def _find(args: list[str]) -> Access:
    """What it hands to a reader is known by the names that it looks for."""
    started = [program for action, program in pairwise(args) if action in ("-exec", "-execdir")]
    if "-prune" in args or not any(_PROGRAMS.get(program) in (_READER, _HEAD, _GREP, _ripgrep) for program in started):
        return Access()
    return Access([_picked(name) for name in names_sought(args)])


def _openssl(args: list[str]) -> Access:
    """It prints what it is given, unless that is a certificate or it is told to write a file."""
    prints = args[:1] not in (["x509"], ["req"], ["crl"]) and {"-out", "-noout", "-pubout"}.isdisjoint(args)
    return Access([file for option, file in pairwise(args) if option == "-in" and prints])


def _after(verbs: str, args: list[str]) -> Access:
    """A client that sends away the local file which follows one of these verbs."""
    words = split(args, anywhere=True)[1]
    sent = words[2:3] if " ".join(words[:2]) in verbs.split(", ") else []
    return Access([file for file in sent if not _REMOTE.match(file)])


def _perl(args: list[str]) -> Access:
    options, files = split(args, ("-e", "-E", "-i?", "-M?", "-I?", "-0?", "-l?"))
    if "-i" in options:
        return Access(changed=files)
    return Access(files if has(options, "np", "") else ())


def _source(args: list[str]) -> Access:
    """To run a script is not to read it, but sourcing a file of settings hands over what it holds."""
    return Access([file for file in args[:1] if ".env" in file.rpartition("/")[2]])


def _git(args: list[str], directories: frozenset[str]) -> Access:
    before, words = split(args, GIT_OPTIONS)
    verb, *rest = words or [""]
    folder = before.get("-C", ".")
    if verb in ("show", "diff", "blame", "cat-file", "add", "log", "grep"):
        return Access(_shown_by_git(verb, rest))
    if verb not in ("checkout", "restore", "rm", "mv"):
        return Access()
    options, files = split(rest, ("-b", "-B", "--orphan", "-s", "--source", "--conflict"), anywhere=True)
    if "--cached" in options or (has(options, "S", "--staged") and not has(options, "W", "--worktree")):
        return Access()
    if verb == "checkout" and "--" in rest:
        files = rest[rest.index("--") + 1 :]
    elif verb == "checkout" and files:
        names_branch = value_of(options, "-b", "-B", "--orphan", "-t", "--track", "--detach") is not None
        places = [os.path.join(directory, folder) for directory in directories]
        files = files if not names_branch and _is_file(files[0], places) else files[1:]
    return Access(changed=[os.path.join(folder, file) for file in files])


def _shown_by_git(verb: str, args: list[str]) -> list[str]:
    """The files whose content git prints or stages. Only their names count, since a word may be a revision."""
    options, files = split(
        args, ("-S", "-G", "-e", "--grep", *(("-A", "-B", "-C", "-m") if verb == "grep" else ())), anywhere=True
    )
    if not _NAMES_ONLY.isdisjoint(options) or (verb == "log" and not has(options, "p", "--patch")):
        return []
    if verb == "grep" and "-e" not in options:
        files = files[1:]
    names = [_picked(file.rpartition(":")[2]) for file in files if not file.startswith((":!", ":^", ":(exclude"))]
    return [f"{UNKNOWN}/{name}" for name in names if name]


def _is_file(word: str, folders: list[str]) -> bool:
    """Whether `git checkout WORD` names a file and not a branch: it is there, or is spelt like one."""
    if len(word) > MAX_PATH or word == "-":
        return False
    if _FILE_NAME.search(word) and not _VERSION.search(word) and not _BRANCH.match(word):
        return True
    return any(os.path.lexists(os.path.join(folder, word)) for folder in folders)


_READERS = (
    "cat tac less more bat batcat rev strings wc od xxd hexdump base32 base64 cmp comm uniq fold expand zcat "
    "md5sum sha1sum sha256sum shasum sdiff colordiff diff3 pr fmt bzcat xzcat zless"
)
_READER = _Program()
_HEAD = _Program("-n -c --lines --bytes")
_GREP = _Program(
    GREP_OPTIONS,
    inputs="-f --file",
    script="-e --regexp -f --file",
    patterns="--include -g --glob --iglob",
)
_CP = "-t --target-directory -S -m -o -g"

_PROGRAMS: dict[str, Callable[[list[str]], Access]] = {
    **dict.fromkeys(_READERS.split(), _READER),
    **dict.fromkeys(("head", "tail"), _HEAD),
    **dict.fromkeys(("nl", "cut", "paste", "column"), _Program("-b -c -d -f -s? -w --delimiter")),
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "ag", "ack"), _GREP),
    **dict.fromkeys(("awk", "gawk", "mawk"), _Program("-F -v -i", inputs="-f", script="-f -e", in_place="-i")),
    **dict.fromkeys(("sed", "gsed"), _Program("-i? -l", "-f", script="-e --expression -f", in_place="-i --in-place")),
    **dict.fromkeys(("rm", "grm", "rmdir", "unlink", "gzip", "gunzip", "xz", "bzip2"), _Program(changes=True)),
    **dict.fromkeys(("touch", "mkdir", "mkfifo"), _Program("-d -r -t -m --date --reference --mode", changes=True)),
    **dict.fromkeys(("chmod", "chown", "chgrp", "vi", "vim", "nvim", "nano", "ed"), _Program("-c?", changes=True)),
    **dict.fromkeys(("cp", "install"), partial(_copy, _CP)),
    **dict.fromkeys(("curl", "wget"), _upload),
    **dict.fromkeys(("trash", "trash-put"), _Program(changes=True)),
    **dict.fromkeys(("source", "."), _source),
    "aws": partial(_after, "s3 cp, s3 mv"),
    "dd": lambda args: Access([arg.removeprefix("if=") for arg in args if arg.startswith("if=")]),
    "diff": _Program("-I -x -L -U -C --label --exclude"),
    "find": _find,
    "gh": partial(_after, "gist create"),
    "iconv": _Program("-f -t", outputs="-o --output"),
    "jq": _jq,
    "ln": partial(_copy, _CP, links=True),
    "mv": partial(_copy, _CP, moves=True),
    "openssl": _openssl,
    "patch": _Program("-p -F -z", inputs="-i --input", outputs="-o -d", changes=True),
    "perl": _perl,
    "rg": _ripgrep,
    "rsync": partial(_copy, RSYNC_OPTIONS),
    "scp": partial(_copy, "-i -F -o -P -J -S -c -l"),
    "sd": lambda args: Access(changed=split(args, ("-f", "-n"), anywhere=True)[1][2:]),
    "sort": _Program("-k -t -S -T", outputs="-o --output"),
    "sqlite3": lambda args: Access(changed=split(args, anywhere=True)[1][:1]),
    "tar": _tar,
    "unzip": _Program("-P", outputs="-d"),
    "xargs": lambda args: Access([file for option, file in pairs(args[:2]) if option in ("-a", "--arg-file")]),
    "yq": _yq,
    "zip": _zip,
}
