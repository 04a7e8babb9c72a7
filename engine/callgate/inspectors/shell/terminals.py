"""`tmux` and `screen`: the commands that they start in a terminal, and the keys that they type into one."""

import re
from collections.abc import Iterator

from callgate.inspectors.shell.options import has, split, value_of
from callgate.inspectors.shell.state import Launch
from callgate.inspectors.shell.text import as_items

_TMUX_STARTS = re.compile(r"new(w|-[sw].*)?|split(w|-.*)?|respawn.*|run(-shell)?|pipe(p|-pane)|(display-)?popup")
_TMUX_VALUED = ("-c", "-e", "-F", "-f", "-n", "-s", "-t", "-x", "-y")
_SCREEN_VALUED = ("-c", "-e", "-h", "-p", "-s", "-S", "-t", "-T")
_TMUX_KEY = re.compile(r"(KP)?Enter|[CMS]-\S+|Escape|Tab|Up|Down|Left|Right|Home|End", re.IGNORECASE)
# This ends a command whose window is to stay open.
_OWN_SHELL = re.compile(r'exec "?\$\{?SHELL\b\}?"?')
_SCREEN_ENTER = re.compile(r"\\[nr]|\\01[25]|\^[JM]")


def tmux(args: list[str]) -> Iterator[Launch]:
    """What each of its commands starts or types."""
    options, words = split(args, ("-c", "-f", "-L", "-S", "-T"))
    if "-c" in options:
        yield Launch(script=options["-c"])
    for verb, *rest in _tmux_commands(words):
        if verb in ("send", "send-key", "send-keys"):
            keys = split(rest, ("-c", "-N", "-t"))[1]
            yield _typed("".join("\n" if _TMUX_KEY.fullmatch(key) else " " if key == "Space" else key for key in keys))
        elif _TMUX_STARTS.fullmatch(verb):
            sizes = ("-l", "-p") if verb.startswith("split") else ("-d", "-h", "-w", "-T") if "popup" in verb else ()
            options, argv = split(rest, _TMUX_VALUED + sizes)
            # One word goes to a shell, and several are started as they are.
            script = as_items(_OWN_SHELL.sub("exec sh", argv[0])) if len(argv) == 1 else None
            yield Launch([] if script else argv, script=script, directory=options.get("-c"))


def _tmux_commands(words: list[str]) -> list[list[str]]:
    """A word that ends in `;` ends a command."""
    commands: list[list[str]] = [[]]
    for word in words:
        if word != ";":
            commands[-1].append(word.removesuffix(";"))
        if word.endswith(";"):
            commands.append([])
    return [command for command in commands if command]


def screen(args: list[str]) -> Iterator[Launch]:
    """What a new session starts, or what `-X` starts or types in one that is running."""
    options, words = split(args, _SCREEN_VALUED)
    if "-X" not in options:
        # To resume or to detach a session, it takes that session's name.
        if not has(options, "rRxQ", "") and ("-m" in options or value_of(options, "-d", "-D") is None):
            yield Launch(words)
    elif words[:1] == ["stuff"]:
        yield _typed(_SCREEN_ENTER.sub("\n", "".join(words[1:])))
    elif words[:1] in (["screen"], ["exec"]):
        yield Launch(split(words[1:], _SCREEN_VALUED)[1])


def _typed(keys: str) -> Launch:
    return Launch(script=as_items(keys.replace("\r", "\n")), typed=True)
