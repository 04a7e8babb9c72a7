"""Telling a program's options from its operands, the way getopt does."""

from collections.abc import Collection, Sequence
from itertools import pairwise

Options = dict[str, str]


def split(args: Sequence[str], valued: Collection[str] = (), *, anywhere: bool = False) -> tuple[Options, list[str]]:
    """The options with their values, and the operands.

    `valued` names the options that take a value. One that ends in `?` takes only a value attached to it.
    Options end at the first operand, unless they may stand `anywhere`.
    """
    options, operands = scan(args, valued, anywhere=anywhere)
    return dict(options), operands


def scan(args: Sequence[str], valued: Collection[str], *, anywhere: bool) -> tuple[list[tuple[str, str]], list[str]]:
    """`split`, with each option as often as it is given."""
    options = []
    operands = []
    rest = iter(args)
    for arg in rest:
        if arg == "--":
            break
        if not arg.startswith("-") or arg == "-":
            operands.append(arg)
            if not anywhere:
                break
        elif arg.startswith("--"):
            name, equals, value = arg.partition("=")
            name = name if name in valued else next((whole for whole in valued if whole.startswith(name)), name)
            options.append((name, next(rest, "") if name in valued and not equals else value))
        else:
            for end, letter in enumerate(arg[1:], 2):
                name = "-" + letter
                if name in valued or f"{name}?" in valued:
                    options.append((name, arg[end:] or (next(rest, "") if name in valued else "")))
                    break
                options.append((name, ""))
    return options, [*operands, *rest]


def pairs(args: Sequence[str]) -> list[tuple[str, str]]:
    """Each word with the next, where `--option=value` is two words."""
    return [*pairwise(word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg]))]


def value_of(options: Options, *names: str) -> str | None:
    """The value of the first of these options that is given, which is empty if it takes none."""
    return next((options[name] for name in names if name in options), None)


def has(options: Options, letters: str, long: str) -> bool:
    """Whether one of these short options is given, or the long one under any abbreviation."""
    return any(long.startswith(name) if name.startswith("--") else name[1] in letters for name in options)
