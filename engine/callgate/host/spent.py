"""The decisions under which this process has run a call. Without a store, nothing else shows that a saved state is
being resumed for the second time.
"""

from collections import OrderedDict
from threading import Lock

from callgate.rollout.bounded import keep_latest

MAX_SPENT = 65_536

_ids: OrderedDict[str, None] = OrderedDict()
_lock = Lock()


def add(decision_id: str) -> bool:
    """Whether this is the decision's first run."""
    with _lock:
        is_first = decision_id not in _ids
        keep_latest(_ids, decision_id, None, MAX_SPENT)
    return is_first


def has(decision_id: str) -> bool:
    return decision_id in _ids


def remove(decision_id: str) -> None:
    with _lock:
        _ids.pop(decision_id, None)
