"""The asks that wait in a store: what an approver is shown of them, and recording an answer."""

import os
from dataclasses import dataclass
from hashlib import blake2b
from urllib.parse import urlsplit

from callgate.dashboard import lookup
from callgate.dashboard.index import Index
from callgate.model import RuleText
from callgate.rollout.asks import Ask, answer, waiting
from callgate.store import Store, StoreError
from callgate.trace.display import MaskedCall, mask_call, mask_labels

_MOST_CARDS = 25
_EARLIER_CALLS = 5


@dataclass(frozen=True)
class Inbox:
    """The asks that waited at one moment, oldest first, or why they could not be listed."""

    asks: tuple[Ask, ...] = ()
    problem: str | None = None

    @property
    def version(self) -> str:
        """Differs between two inboxes that a page would show differently."""
        return blake2b(repr(([ask.id for ask in self.asks], self.problem)).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Card:
    """One ask, with what the log knows of its rule and its rollout."""

    ask: Ask
    shown: MaskedCall
    labels: dict[str, str]
    logged: lookup.Entry | None
    rule: RuleText | None
    earlier: list[lookup.Entry]


class Approvals:
    """The asks of a store. Its methods block while they wait for the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.inbox = Inbox()
        """What `refresh` last found. Pages of the log show this one, so that a slow store does not hold them up."""

    @property
    def name(self) -> str:
        """The store's address, without the password that a URL may hold."""
        url = urlsplit(self._store.address)
        return self._store.path or f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def refresh(self) -> Inbox:
        """List the asks anew. A store's file that does not exist yet is not made."""
        path = self._store.path
        try:
            self.inbox = Inbox(tuple(waiting(self._store)) if path is None or os.path.exists(path) else ())
        except StoreError as error:
            self.inbox = Inbox(problem=str(error))
        return self.inbox

    def record(self, ask_id: str, approve: bool, by: str, reason: str | None) -> None:
        """Record an answer. Raises `ValueError` if the ask no longer waits, and `StoreError` if the store fails."""
        answer(self._store, ask_id, approve=approve, by=by, reason=reason)


def cards(index: Index, inbox: Inbox) -> list[Card]:
    """The oldest asks of an inbox, ready to be shown."""
    return [_card(index, ask) for ask in inbox.asks[:_MOST_CARDS]]


def _card(index: Index, ask: Ask) -> Card:
    shown = mask_call(ask.call.args, ask.context, ask.message, ask.redact)
    labels = mask_labels(ask.labels, ask.redact)
    logged = lookup.decision(index, ask.id)
    if logged is None:
        return Card(ask, shown, labels, None, None, [])
    policy = index.policy(logged.record.get("policy"))
    rule = policy.rules.get(ask.rule or "") if policy else None
    return Card(ask, shown, labels, logged, rule, lookup.other_calls(index, logged, _EARLIER_CALLS))
