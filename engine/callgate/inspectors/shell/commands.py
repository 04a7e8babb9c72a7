"""The facts about one program that is about to start."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from callgate.inspectors.facts import Command, Path
from callgate.inspectors.places import Places
from callgate.inspectors.shell import effects, searches, targets, verbs
from callgate.inspectors.shell.access import accessed
from callgate.inspectors.shell.disk import Disk
from callgate.inspectors.shell.launchers import GIT_OPTIONS, LAUNCHERS
from callgate.inspectors.shell.limits import Budget
from callgate.inspectors.shell.options import Options, split
from callgate.inspectors.shell.state import Context, State
from callgate.inspectors.shell.text import EVERYTHING, UNKNOWN, WORDS, is_known, is_placed, is_windows_path, shown
from callgate.inspectors.values import listed_var
from callgate.inspectors.workspace import join

# `[` and `[[` are programs. After a name, a `[` may open a subscript that runs on through the next words.
_PATTERN = re.compile(r"[*?]|\A(?!\[\[?\Z).*\[|\A=", re.DOTALL)
# As in `npx prisma@latest`.
_VERSION = re.compile(r"(?<=\w)@[\w.^~-]{1,64}\Z")
_GIT_VALUED = {"push": ("-o", "--push-option"), "clean": ("-e", "--exclude")}
_PASS_NAMES_ON = ("xargs", "sort", "uniq", "head", "tail", "read")


class Redirected(NamedTuple):
    """The files that a command's redirections name."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()


class Describer:
    """Makes the facts for each program of one command line."""

    def __init__(self, vars: Mapping[str, Any], budget: Budget) -> None:
        self.places = Places(vars)
        self.workspace = self.places.workspace
        self._budget = budget
        self._allowed = _by_program(listed_var(vars, "allowed_programs"))
        self.has_allowlist = self._allowed is not None
        self.is_local = True
        """False for a line that runs on another machine, whose files are not these."""
        self.links: set[str] = set()
        """Links that the command line itself makes, so that the disk cannot tell where they lead."""
        self._disk = Disk(budget)
        self._listed: Callable[[], list[str]] | None = None
        """Finds the files whose names a command has just printed. The next one's unknown words stand for them."""

    def listed_words(self, argv: list[str]) -> int:
        """How many of these words the longest matching entry of `allowed_programs` names."""
        entries = self._allowed.get(argv[0], ()) if self._allowed and argv else ()
        return max((len(entry) for entry in entries if argv[: len(entry)] == entry), default=0)

    def describe(
        self, argv: list[str], env: list[str], redirected: Redirected, state: State, context: Context
    ) -> Command:
        """The facts about a program that starts with these words, and with these variables set for it."""
        path, *args = argv or [""]
        program = path.rpartition("/")[2]
        bare = _VERSION.sub("", program)
        name = bare.rpartition("\\")[2].lower().removesuffix(".exe")
        options, operands = _split(name, args)
        flags = [*options]
        literal = is_known("".join(argv))
        known = is_known(program) and WORDS not in path and not _PATTERN.search(program)
        listed = not self.has_allowlist or not argv or context.listed or self.listed_words(argv) > 0
        if self.has_allowlist and name in LAUNCHERS and name != "git" and WORDS in "".join(args):
            # The unknown words could name another program for it to start.
            listed = False

        trees = effects.removed(name, args)
        removes = self._locate(trees, state.directories)
        files = effects.written(name, args)
        writes = self._locate([*files, *redirected.outputs], state.directories)
        input = context.input.text or context.input.echoed
        self._budget.spend(len(input) // 256)
        access = accessed(name, args, input, state.intended())
        changed = self._paths([*access.changed, *files, *redirected.outputs], state)
        changed += self._paths([*access.taken, *trees], state, whole_tree=True)
        printed = self._printed(name, args, access.read, state, context) if self.is_local else []
        read = self._paths([*access.read, *redirected.inputs, *printed], state)
        if name == "ln" and operands:
            self.links.update(map(effects.tidy, self._locate(effects.linked(operands), state.directories)))
        runs_input = effects.runs_download(name, args, context.input.programs)
        if not literal:
            args, flags, operands = ([*map(shown, words)] for words in (args, flags, operands))
        telling = verbs.without_names(name, args)
        return Command(
            program=shown(program),
            args=args,
            flags=flags,
            operands=operands,
            subcommand=operands[0] if operands else "",
            env=[*map(shown, env)],
            via=[*context.via],
            piped_from=[*context.input.programs],
            known=known,
            literal=literal,
            listed=listed,
            runs_input=runs_input,
            removes=[shown(effects.tidy(path)) for path in removes],
            removes_outside=any(map(self._is_outside, removes))
            or (name == "rm" and any(map(targets.is_every_file, changed))),
            writes=[shown(effects.tidy(path)) for path in writes],
            writes_device=any(effects.is_device(path, self.workspace) for path in writes)
            or (bool(files) and effects.is_disk_tool(name) and not is_placed("".join(files))),
            name=shown(name),
            positionals=[arg for arg in telling if not arg.startswith(("-", "+"))],
            words=verbs.words(bare, telling),
            dry_run=verbs.is_dry_run(name, args, options),
            input=shown(input),
            paths_read=read,
            paths_changed=changed,
            remote=[],
            leaves_in=[],
        )

    def _paths(self, written: list[str], state: State, *, whole_tree: bool = False) -> list[Path]:
        facts: list[Path] = []
        for text in dict.fromkeys(written):
            if is_windows_path(text):
                text = shown(text)
                facts.append(Path(text, text, text, text, outside=True, scratch=False, protected=False, public=False))
            elif not effects.is_stream(text):
                # A word that starts with an unknown value may well be an absolute path.
                directories = state.intended() if is_placed(text[0]) else frozenset((UNKNOWN,))
                located = self._locate([text], directories)
                facts += [targets.describe(path, self.places, whole_tree=whole_tree) for path in located]
        return facts

    def _printed(self, name: str, args: list[str], read: Sequence[str], state: State, context: Context) -> list[str]:
        """The files that may be secret, which a command prints without naming them."""
        listed = self._listed
        if name and name not in _PASS_NAMES_ON and all(map(is_known, args)):
            self._listed = None
        if (search := searches.search_of(name, args, read, self._budget)) is None:
            return []
        # Given no file, `grep -r` searches the working directory, and so does `rg` unless it is fed.
        searches_here = search.depth and not (name == "rg" and context.input.piped)
        given = [*filter(None, search.operands)] or (["."] if searches_here else [])
        if search.names_only:
            self._listed = partial(self._found, search, given, state, context)
            return []
        named = [word for word in given if is_known(word[-1:])]
        if listed and named != given:
            return self._disk.matching(search, listed()) + self._found(search, named, state, context)
        return self._found(search, given, state, context)

    def _found(self, search: searches.Search, given: list[str], state: State, context: Context) -> list[str]:
        files = []
        for directory in sorted(state.intended()):
            start = directory if is_placed(directory) else self.workspace.start
            for path in self._locate(given, frozenset((start,))):
                if is_placed(path) and path.endswith(f"/{EVERYTHING}"):
                    tree = self._disk.found(searches.WHOLE_TREE, path.removesuffix(EVERYTHING), start)
                    files += self._disk.matching(search, tree)
                elif is_placed(path):
                    files += self._disk.found(search, path, start)
                elif search.depth and "xargs" not in context.via:
                    # An unknown folder, as from `git rev-parse --show-toplevel`, is taken for this one.
                    files += self._disk.found(search, join(start, targets.known_end(path)), start)
        return files

    def _locate(self, paths: list[str], directories: frozenset[str]) -> list[str]:
        if not paths:
            return []
        self._budget.spend(len(paths) * sum(2 + len(directory) // 16 for directory in directories))
        self._budget.spend(len(directories) * sum(path.count("/") for path in paths) // 4)
        return effects.locate(paths, directories)

    def _is_outside(self, path: str) -> bool:
        self._budget.spend(len(self.links))
        whole = effects.tidy(path) + "/" * path.endswith(("/", "/."))
        through_link = any(whole.startswith(f"{link}/") or path.startswith(f"{link}/") for link in self.links)
        return through_link or targets.goes_too_far(path, self.places)


def _split(program: str, args: list[str]) -> tuple[Options, list[str]]:
    """The flags and the operands. Only for git is it known which options take a value."""
    if program != "git":
        return split(args, anywhere=True)
    before, words = split(args, GIT_OPTIONS)
    options, operands = split(words, _GIT_VALUED.get(words[0], ()) if words else (), anywhere=True)
    return before | options, operands


@lru_cache(maxsize=256)
def _by_program(entries: tuple[str, ...] | None) -> dict[str, list[list[str]]] | None:
    if entries is None:
        return None
    allowed: dict[str, list[list[str]]] = {}
    for words in map(str.split, entries):
        allowed.setdefault(words[0], []).append(words)
    return allowed
