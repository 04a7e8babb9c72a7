"""`find`, `fd` and `xargs`: which files they stand for, and what they start for each."""

import re
from collections.abc import Iterator
from itertools import takewhile

from callgate.inspectors.shell.options import has, split, value_of
from callgate.inspectors.shell.state import Launch
from callgate.inspectors.shell.text import EVERYTHING, FOUND, ITEM, VISIBLE, WORDS

_XARGS_OPTIONS = (
    "-a -d -E -I -J -L -n -P -R -S -s -e? -i? -l? "
    "--arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"
)
_FIND_TEST = re.compile(
    r"-(i?(name|lname|path|wholename|regex)|[acm](time|min)|[ac]?newer\w*|empty|size|user|group|perm|inum|samefile|xtype)"
)
_FIND_STARTS = ("-exec", "-execdir", "-ok", "-okdir")
_LISTS_ALL = re.compile(r"ls( -[1aA]+)?|git ls-files( -z)?")
_FD_TESTS = "-e -S -o --extension --size --owner --changed-within --changed-before --newer --older --and"
_FD_OPTIONS = "-C -E -c -d -j -t --base-directory --search-path --exclude --color --max-depth --threads --type"
_FD_EXEC = re.compile(r"(-[1FHILagipqsu]*)[xX](.*)|--exec(?:-batch)?(?:=(.*))?")
_FD_PLACEHOLDER = re.compile(r"\{(/?\.?)\}")


def xargs(args: list[str], found: list[str] | None = None) -> Iterator[Launch]:
    """`found` is what `printed_paths` gives, if a `find` is the input."""
    options, argv = split(args, _XARGS_OPTIONS.split())
    exact = has(options, "0", "--null") and not has(options, "ad", "--arg-file") and "--delimiter" not in options
    items = found if found and (exact or WORDS in found) else [WORDS]
    placeholder = next((value or "{}" for name, value in options.items() if has({name: ""}, "IiJ", "--replace")), None)
    if argv and placeholder:
        for item in items:
            yield Launch([word.replace(placeholder, item.replace(WORDS, ITEM)) for word in argv])
    elif argv:
        yield Launch([*argv, *items])


def find_results(args: list[str]) -> list[str]:
    """A word for what `find` finds under each of its starting points."""
    if {"-L", "-follow", "-files0-from"}.intersection(args):
        return [ITEM]
    mark = FOUND if _selects(args) else EVERYTHING
    return [f"{start}/{mark}" for start in find_starts(args)]


def find_starts(args: list[str]) -> list[str]:
    """The folders that a `find` searches."""
    starts: list[str] = []
    for arg in args:
        if not starts and re.fullmatch(r"-[HPEXdsxf]+|-O[0-9]|--", arg):
            continue
        if arg.startswith("-") or arg in ("(", "!"):
            break
        starts.append(arg)
    return starts or ["."]


def names_sought(args: list[str]) -> list[str]:
    """The patterns of a `find`'s tests by name, less those that are negated."""
    tests = zip(["", *args], args, args[1:], strict=False)
    return [name for before, test, name in tests if test in ("-name", "-iname") and before not in ("!", "-not")]


def _selects(args: list[str]) -> bool:
    """Whether a test picks some files for the action of this `find`. A test that only spares some does not."""
    selects, depth, negated_below = False, 0, None
    for before, arg, value in zip(["", *args], args, [*args[1:], ""], strict=False):
        negated = before in ("!", "-not")
        if arg in ("-delete", *_FIND_STARTS):
            break
        if arg == "(":
            negated_below = depth if negated and negated_below is None else negated_below
            depth += 1
        elif arg == ")":
            depth -= 1
            negated_below = None if depth == negated_below else negated_below
        elif arg in ("-o", "-or") and depth == 0:
            selects = False
        elif not negated and negated_below is None and value.strip("./*"):
            selects = selects or _FIND_TEST.fullmatch(arg) is not None or (arg, value) == ("-type", "l")
    return selects


def printed_paths(program: str, args: list[str]) -> list[str] | None:
    """What a command prints, if that is only paths: those of `find` each ended by a NUL, or every file there is."""
    if program in ("ls", "git") and _LISTS_ALL.fullmatch(" ".join((program, *args))):
        return [f"./{EVERYTHING if has(split(args)[0], 'aA', '') else VISIBLE}", WORDS]
    if program != "find":
        return None
    outputs = {arg for arg in args if re.match("-(f?print|f?ls|exec|ok)", arg) or WORDS in arg}
    if outputs <= {"-print"} and not _selects(args):
        # A name with a space in it falls apart into words, which may be anything.
        return [*find_results(args), WORDS]
    return find_results(args) if outputs == {"-print0"} else None


def find(args: list[str]) -> Iterator[Launch]:
    """What `-exec` and its kin start."""
    results, rest = find_results(args), iter(args)
    mark = FOUND if _selects(args) else EVERYTHING
    for arg in rest:
        if arg in _FIND_STARTS:
            argv: list[str] = []
            for word in rest:
                if word == ";" or (word == "+" and argv[-1:] == ["{}"]):
                    break
                argv.append(word)
            for result in results:
                # The starting point itself is a result, and `-execdir` runs above it.
                directory, path = (result, f"./{mark}") if arg.endswith("dir") else (None, result)
                yield Launch([word.replace("{}", path) for word in argv], directory=directory)


def fd(args: list[str]) -> Iterator[Launch]:
    """What `--exec` and `--exec-batch` start."""
    own: list[str] = []
    commands = []
    rest = iter(args)
    for arg in rest:
        if action := _FD_EXEC.fullmatch(arg):
            flags, attached = action[1] or "-", action[2] or action[3]
            own += [flags] if flags != "-" else []
            commands.append([attached] if attached else list(takewhile(lambda word: word != ";", rest)))
        else:
            own.append(arg)
    options, operands = split(own, f"{_FD_TESTS} {_FD_OPTIONS}".split(), anywhere=True)
    pattern, *starts = operands or [""]
    starts += [options["--search-path"]] if "--search-path" in options else []
    selects = pattern.strip(".*+^$") or value_of(options, *_FD_TESTS.split()) is not None
    mark = FOUND if selects else EVERYTHING if has(options, "Hu", "--hidden") else VISIBLE
    for argv in filter(None, commands):
        argv += [] if any("{//}" in word or _FD_PLACEHOLDER.search(word) for word in argv) else ["{}"]
        for start in starts or ["."]:
            result = ITEM if has(options, "L", "--follow") else f"{start}/{mark}"
            # `{//}` is a result's folder, which may be the starting point itself.
            words = [_FD_PLACEHOLDER.sub("{}", word).replace("{//}", start).replace("{}", result) for word in argv]
            yield Launch(words, directory=value_of(options, "-C", "--base-directory"))
