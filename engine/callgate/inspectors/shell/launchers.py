"""Programs that start other programs, and what each one starts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from callgate.inspectors.shell import finders, terminals
from callgate.inspectors.shell.options import has, split, value_of
from callgate.inspectors.shell.state import Launch
from callgate.inspectors.shell.text import FOUND, ITEM, UNKNOWN, WORDS, as_items, is_known

STDIN = "/dev/stdin"
GIT_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
_SHELLS = ("sh", "bash", "rbash", "dash", "ash", "hush", "zsh", "ksh", "mksh", "yash", "fish", "csh", "tcsh")
_PARALLEL_OPTIONS = "-j -n -N -a -S -I -P -L -d --jobs --joblog --results --colsep --halt --timeout"
_WATCHEXEC_OPTIONS = (
    "-d -e -E -f -i -o -s -w -W --debounce --delay-run --env --exts --filter --ignore --on-busy-update --shell "
    "--signal --stop-signal --stop-timeout --watch --workdir"
)
IN_THIS_SHELL = frozenset(("builtin", "command", "eval", "source", ".", "trap"))


@dataclass(frozen=True, slots=True)
class _Wrapper:
    """A program that takes options, perhaps a few operands, and then the command to run."""

    valued: str = ""
    operands: int = 0
    chdir: str = ""
    """Options that name the directory to run in."""
    script: str = ""
    """Options whose value is a script."""
    idle: str = ""
    """Options with which it runs nothing."""
    elsewhere: bool = False
    """The command runs in a directory that the text does not tell."""
    assigns: bool = False
    """It takes `NAME=value` before the command. Most would start a program of that name."""

    def __call__(self, args: list[str]) -> Iterator[Launch]:
        valued = f"{self.valued} {self.chdir} {self.script}".split()
        options, argv = split(args, valued)
        if self.operands:
            later, argv = split(argv[self.operands :], valued)
            options |= later
        if value_of(options, *self.idle.split(), "--help", "--version") is not None:
            return
        directory = UNKNOWN if self.elsewhere else value_of(options, *self.chdir.split())
        if (script := value_of(options, *self.script.split())) is not None:
            yield Launch(script=script, directory=directory)
        elif argv:
            if "=" in argv[0] and not self.assigns:
                yield Launch(argv, directory=directory)
            yield _after_assignments(argv, directory)


def _after_assignments(argv: list[str], directory: str | None) -> Launch:
    count = next((position for position, word in enumerate(argv) if "=" not in word), len(argv))
    return Launch(argv[count:], directory=directory, env=[word.partition("=")[0] for word in argv[:count]])


def _env(args: list[str]) -> Iterator[Launch]:
    options, argv = split(args, ("-u", "--unset", "-C", "--chdir", "-S", "--split-string", "-a", "--argv0", "-P"))
    if (text := value_of(options, "-S", "--split-string")) is not None:
        # `-S` has quotes and escapes of its own, and options after it belong to the command.
        plain = not re.search(r"""[\\'"$#]""", text) and len(options) == 1
        yield Launch(["env", *text.split(), *argv] if plain else [WORDS])
    else:
        yield _after_assignments(argv[argv[:1] == ["-"] :], value_of(options, "-C", "--chdir"))


def _shell(args: list[str]) -> Iterator[Launch]:
    letters, rest = "", iter(args)
    operand = None
    for arg in rest:
        if arg in ("--version", "--help"):
            return
        if arg in ("--rcfile", "--init-file"):
            yield Launch(file=next(rest, ""))
        elif arg.startswith("--command"):
            letters += "c"
            rest = iter([arg.partition("=")[2]]) if "=" in arg else rest
            operand = next(rest, None)
            break
        elif arg in ("-", "--") or not arg.startswith(("-", "+")):
            operand = next(rest, None) if arg in ("-", "--") else arg
            break
        elif not arg.startswith("--"):
            letters += arg
            for _ in range(arg.lower().count("o")):
                next(rest, None)
    if "c" in letters:
        yield Launch(script=operand or "")
    elif operand is None or "s" in letters or not is_known(letters):
        yield Launch(file=STDIN)
    else:
        yield Launch(file=operand)
        if not is_known(operand[:1]) and not is_known(operand[-1:]) and (script := next(rest, "")).count(" "):
            # The unknown word may be `-c`.
            yield Launch(script=script)


def _login(args: list[str]) -> Iterator[Launch]:
    """`su` and `script`, which start a shell on their input unless they are given a command."""
    options, _ = split(args, ("-c", "--command", "-s", "--shell"), anywhere=True)
    script = value_of(options, "-c", "--command")
    yield Launch(file=STDIN) if script is None else Launch(script=script)


def _watchexec(args: list[str]) -> Iterator[Launch]:
    """It joins its words into a line for a shell."""
    options, argv = split(args, _WATCHEXEC_OPTIONS.split())
    # An option that is not listed may have left its value before the `--`.
    commands = [argv, argv[argv.index("--") + 1 :]] if "--" in argv else [argv]
    for command in commands:
        if "-n" in options or options.get("--shell") == "none":
            yield Launch(command, directory=options.get("--workdir"))
        else:
            yield Launch(script=as_items(" ".join(command)), directory=options.get("--workdir"))


def _watch(args: list[str]) -> Iterator[Launch]:
    options, argv = split(args, ("-n", "--interval", "-q", "--equexit", "-d?"))
    yield Launch(argv) if has(options, "x", "--exec") else Launch(script=" ".join(argv).replace(UNKNOWN, ITEM))


def _parallel(args: list[str]) -> Iterator[Launch]:
    _, words = split(args, _PARALLEL_OPTIONS.split())
    end = next((position for position, word in enumerate(words) if word.startswith(":::")), len(words))
    if end:
        script, placed = re.subn(r"\{[0-9./#%]*\}", ITEM, " ".join(words[:end]))
        yield Launch(script=script if placed else f"{script} {ITEM}")
    elif words:
        yield from (Launch(script=word) for word in words if not word.startswith(":::"))
    elif not has(split(args)[0], "", "--version"):
        yield Launch(file=STDIN)


def _git(args: list[str]) -> Iterator[Launch]:
    _, words = split(args, GIT_OPTIONS)
    for setting in args[: len(args) - len(words)]:
        name, _, value = setting.partition("=")
        if words and name.lower() == f"alias.{words[0].lower()}":
            yield (
                Launch(script=f'{value[1:]} "$@"') if value[:1] == "!" else Launch(["git", *value.split(), *words[1:]])
            )
    match words:
        case ["bisect", "run", *argv]:
            yield Launch(argv)
        case ["submodule", *rest] if "foreach" in rest:
            yield Launch(script=" ".join(split(rest[rest.index("foreach") + 1 :])[1]), directory=FOUND)
        case ["rebase", *rest]:
            if script := value_of(split(rest, ("-x", "--exec"), anywhere=True)[0], "-x", "--exec"):
                yield Launch(script=script)


def _runner(verbs: str, wrapper: _Wrapper, args: list[str]) -> Iterator[Launch]:
    """A package manager, which runs a command after one of these verbs."""
    options, words = split(args, f"{wrapper.valued} {wrapper.chdir}".split())
    if words and words[0] in verbs.split():
        yield from wrapper(
            [*(f"{name}={value}" for name, value in options.items() if value and name[1] == "-"), *words[1:]]
        )


def _after(mark: str, args: list[str]) -> Iterator[Launch]:
    """A program that runs the words which follow this mark."""
    if mark in args:
        yield Launch(args[args.index(mark) + 1 :])


def _eval(args: list[str]) -> Iterator[Launch]:
    yield Launch(script=" ".join(args[args[:1] == ["--"] :]))


def _source(args: list[str]) -> Iterator[Launch]:
    yield from (Launch(file=file) for file in split(args)[1][:1])


def _trap(args: list[str]) -> Iterator[Launch]:
    words = split(args)[1]
    if len(words) > 1 and words[0] != "-":
        yield Launch(script=words[0])


def _alias(args: list[str]) -> Iterator[Launch]:
    yield from (Launch(script=arg.partition("=")[2]) for arg in args if "=" in arg)


def _hash(args: list[str]) -> Iterator[Launch]:
    """`hash -p` makes a name start another program."""
    if path := split(args, ("-p",))[0].get("-p"):
        yield Launch([path, WORDS])


_SUDO = _Wrapper(
    "-u -g -h -p -C -r -t -T -U -R --user --group --host --prompt --role --type", chdir="-D --chdir", assigns=True
)
_NPX = _Wrapper("-p --package -w --workspace --filter -F", chdir="--prefix -C --dir --cwd", script="-c --call")
_PYTHON = _Wrapper(
    "-p -w --python --with --with-editable --with-requirements --extra --group --only-group --package --project "
    "--env-file --index --index-url --from",
    chdir="--directory",
)
_CONDA = _Wrapper("-n --name -p --prefix -e --environment", chdir="--cwd")

LAUNCHERS: dict[str, Callable[[list[str]], Iterator[Launch]]] = {
    **dict.fromkeys(_SHELLS, _shell),
    **dict.fromkeys(("nohup", "setsid", "builtin", "busybox", "toybox", "unbuffer", "chronic", "noglob"), _Wrapper()),
    **dict.fromkeys(("fakeroot", "eatmydata", "valgrind", "torsocks", "nocache"), _Wrapper()),
    **dict.fromkeys(("sudo", "doas", "pkexec", "run0"), _SUDO),
    **dict.fromkeys(("su", "runuser", "script"), _login),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("env", "genv"), _env),
    **dict.fromkeys(("find", "gfind"), finders.find),
    **dict.fromkeys(("fd", "fdfind"), finders.fd),
    **dict.fromkeys(("timeout", "gtimeout"), _Wrapper("-k -s --kill-after --signal", operands=1)),
    **dict.fromkeys(("strace", "ltrace"), _Wrapper("-a -b -e -E -I -o -O -p -P -s -S -u -X --output")),
    **dict.fromkeys(("npx", "bunx"), _NPX),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bundle"), partial(_runner, "exec x dlx", _NPX)),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch"), partial(_runner, "run", _PYTHON)),
    **dict.fromkeys(("conda", "mamba", "micromamba", "pixi"), partial(_runner, "run", _CONDA)),
    **dict.fromkeys(("dotenv", "dotenvx", "doppler", "op", "infisical", "aws-vault", "mise"), partial(_after, "--")),
    "alias": _alias,
    "caffeinate": _Wrapper("-t -w"),
    "chroot": _Wrapper("--userspec --groups", operands=1, elsewhere=True),
    "chrt": _Wrapper("-T -P -D", operands=1, idle="-p"),
    "command": _Wrapper(idle="-v -V"),
    "cross-env": _Wrapper(assigns=True),
    "dbus-launch": _Wrapper(),
    "dbus-run-session": _Wrapper("--config-file --dbus-daemon"),
    "direnv": partial(_runner, "exec", _Wrapper(operands=1)),
    "entr": _Wrapper(script="-s"),
    "eval": _eval,
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w -E --timeout --wait --conflict-exit-code", operands=1, script="-c --command"),
    "gdb": partial(_after, "--args"),
    "git": _git,
    "hash": _hash,
    "ionice": _Wrapper("-c -n --classdata --class", idle="-p -P -u"),
    "lldb": partial(_after, "--"),
    "nice": _Wrapper("-n --adjustment"),
    "nsenter": _Wrapper("-t -S -G --target --setuid --setgid", elsewhere=True),
    "numactl": _Wrapper("-C -N -m -i -p"),
    "parallel": _parallel,
    "perf": partial(_runner, "stat record trace", _Wrapper("-e -o -p -r -F -C --event --output --call-graph")),
    "prlimit": _Wrapper("-o --output", idle="-p --pid"),
    "proxychains": _Wrapper("-f"),
    "screen": terminals.screen,
    "ssh-agent": _Wrapper("-a -E -O -P -t"),
    "sshpass": _Wrapper("-p -f -d -P"),
    "stdbuf": _Wrapper("-i -o -e --input --output --error"),
    "systemd-run": _Wrapper("-u -p -E -M -H --unit --property --setenv --uid --gid --slice", elsewhere=True),
    "taskset": _Wrapper(operands=1, idle="-p"),
    "time": _Wrapper("-f -o --format --output"),
    "tmux": terminals.tmux,
    "trap": _trap,
    "unshare": _Wrapper("-S -G -R --setuid --setgid --root --propagation", chdir="-w --wd"),
    "watch": _watch,
    "watchexec": _watchexec,
    "xargs": finders.xargs,
    "xvfb-run": _Wrapper("-e -f -n -p -s -w --server-args --server-num --error-file --auth-file"),
}
