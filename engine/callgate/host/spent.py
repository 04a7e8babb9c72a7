"""The decisions under which this process has run a call. Without a store, nothing else shows that a saved state is
being resumed for the second time. A fork that is given another id is a rollout of its own, as it is in a store.
"""

from collections import OrderedDict
from threading import Lock

from callgate.rollout.bounded import keep_latest

MAX_SPENT = 65_536

_ids: OrderedDict[tuple[str, str], None] = OrderedDict()
_lock = Lock()


def add(rollout_id: str, decision_id: str) -> bool:
    """Whether this is the decision's first run."""
    with _lock:
        is_first = not has(rollout_id, decision_id)
        keep_latest(_ids, (rollout_id, decision_id), None, MAX_SPENT)
    return is_first


def has(rollout_id: str, decision_id: str) -> bool:
    return (rollout_id, decision_id) in _ids


def remove(rollout_id: str, decision_id: str) -> None:
    with _lock:
        _ids.pop((rollout_id, decision_id), None)
