"""What judging a call comes to."""

from msgspec import Struct

from callgate import cel
from callgate.model import Action, Risk
from callgate.policy.rules import Counter, Rule


class Effect(Struct, frozen=True, omit_defaults=True, gc=False):
    """What happens to a call, and why: a `Decision` less its id and its call."""

    action: Action
    risk: Risk = "unrated"
    rule: str | None = None
    tags: tuple[str, ...] = ()
    message: str | None = None
    error: str | None = None
    shadow: tuple[str, ...] = ()
    by: str | None = None
    shadow_failed: tuple[str, ...] = ()


class Match(Struct, frozen=True):
    """A rule whose condition held, or failed with this error."""

    rule: Rule
    error: cel.CelError | None = None


class Amount(Struct, frozen=True):
    """What a call adds to a counter, under which key, or why that cannot be said."""

    counter: Counter
    key: str | None = None
    number: int | float = 0
    error: cel.CelError | None = None


class Judgment(Struct, frozen=True):
    effect: Effect
    matches: tuple[Match, ...] = ()
    amounts: tuple[Amount, ...] = ()
    stop_entry: str | None = None
    """The `stop_on` entry behind the action `stop`, if there is one."""
    shell_ends_in: dict[str, tuple[str, ...]] | None = None
    """For each shell that the call's command line moves, where that may end."""
