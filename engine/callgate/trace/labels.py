"""A rollout's labels with their secrets masked. Every outlet gets labels, so this happens before any of them."""

from functools import lru_cache
from typing import NamedTuple

from callgate.trace.masking import MASK, blanked
from callgate.trace.secrets import secrets_named

Pairs = tuple[tuple[str, str], ...]


class MaskedLabels(NamedTuple):
    """Labels that are fit to store, and the paths of those that were masked. Records share them, so change neither."""

    labels: dict[str, str]
    masked: list[str] | None


@lru_cache(maxsize=4096)
def masked_labels(labels: Pairs, redact: frozenset[str]) -> MaskedLabels:
    """Mask the `labels`, given as pairs, as arguments are masked under a policy with this `redact`."""
    secrets = secrets_named(redact)
    copy, masked = {}, []
    for key, value in labels:
        name = blanked(key, secrets.spans(key))
        # People rank rollouts by labels such as `pass=3` and `auth=True`.
        is_setting = len(value) <= 3 or value.lower() in ("true", "false", "none")
        is_secret = key in secrets.names and (not is_setting or secrets.names.is_redacted(key))
        copy[name] = MASK if is_secret else blanked(value, secrets.spans(value))
        if (name, copy[name]) != (key, value):
            masked.append(f"labels.{name}")
    return MaskedLabels(copy, masked or None)
