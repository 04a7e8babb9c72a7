"""A call as a person may see it, who has to approve or deny it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from callgate.trace.labels import masked_labels
from callgate.trace.masking import MASK, Copier, Limits
from callgate.trace.quotations import Quotations, secrets_in
from callgate.trace.secrets import secrets_named

# Far above the log's limits, since the end of a long command matters as much as its start.
_LIMITS = Limits(text=1_000_000, total=4_000_000, paths=1000)

MASKED_CODE = "[masked: may hide a command]"
"""Stands for a stretch that could be more than a secret. In `TOKEN=a;reboot`, only the shell knows where it ends."""

_may_be_code = re.compile(r"[;|&`<>\n\r]|\$\(|\S\s+[^\s\d]+\s+\S").search


@dataclass(frozen=True, slots=True)
class MaskedCall:
    """A call's values with their secrets masked, and what the reader has therefore not seen."""

    args: dict[str, Any]
    """A copy of the arguments."""
    context: dict[str, Any]
    """A copy of the context."""
    message: str | None
    """The rule's message, with any quotation of a secret masked too."""
    masked: tuple[str, ...]
    """The paths of values that are masked in whole or in part, such as `args.password` or `message`."""
    capped: tuple[str, ...]
    """The paths of values that are too large or too deep to show whole, or are not JSON."""


def mask_call(
    args: Mapping[str, Any] | None,
    context: Mapping[str, Any] | None = None,
    message: str | None = None,
    redact: Iterable[str] = (),
) -> MaskedCall:
    """Mask a call as the decision log does, to show it to a person. Text is kept up to a million characters.

    A masked stretch with shell operators, or several lines or words, reads `[masked: may hide a command]`.

    Args:
        args: The call's arguments. They are not changed.
        context: The context that it was judged with.
        message: Its rule's message.
        redact: The names in the policy's `redact`.

    Returns:
        The masked copies. They are still text that a model wrote, so escape them.
    """
    redact = frozenset(redact)
    secrets = secrets_named(redact)
    copier = Copier(secrets, _LIMITS, lambda secret: MASKED_CODE if _may_be_code(secret) else MASK)
    shown_args, shown_context = copier.copy(args or {}, "args"), copier.copy(context or {}, "context")
    shown_message = message and mask_message(message, [args, context], redact)
    if shown_message != message:
        copier.hide("message")
    return MaskedCall(shown_args, shown_context, shown_message, tuple(copier.masked), tuple(copier.capped))


def mask_message(message: str, sources: Iterable[object], redact: frozenset[str]) -> str:
    """A rule's `message` less each secret that it quotes from the `sources`, under a policy with this `redact`."""
    secrets = secrets_named(redact)
    return Quotations(secrets, secrets_in(sources, secrets, _LIMITS.text), _LIMITS.text).mask_message(message)


def mask_labels(labels: Mapping[str, str], redact: Iterable[str] = ()) -> dict[str, str]:
    """A copy of a rollout's `labels`, masked as the decision log does under a policy with this `redact`."""
    return dict(masked_labels(tuple(labels.items()), frozenset(redact)).labels)
