"""What a gate's rollouts have in common: the policy, the outlets, the store and the shared sums."""

import os
import threading
from dataclasses import dataclass, field

from callgate.rollout.bounded import keep_latest
from callgate.rollout.step import Setting
from callgate.rollout.stored import StoredState, space_of
from callgate.rollout.sums import Holders, Sum
from callgate.store import Store
from callgate.trace import Tracer

_MAX_CACHED = 4096


@dataclass(slots=True)
class Shared:
    """The shared sums of a gate that has no store. One lock then serves all its rollouts."""

    sums: dict[str, Sum] = field(default_factory=dict)
    holders: Holders = field(default_factory=Holders)
    lock: threading.RLock = field(default_factory=threading.RLock)


@dataclass(slots=True)
class Home:
    name: str
    setting: Setting
    tracer: Tracer
    store: Store | None
    shared: Shared
    lists_asks: bool = True
    _cached: dict[str, StoredState] = field(default_factory=dict)
    _cache_lock: threading.Lock = field(default_factory=threading.Lock)
    _process: int = field(default_factory=os.getpid)

    def stored(self, rollout_id: str) -> StoredState | None:
        """A rollout's place in the store. The latest are kept, so that finding one again does not read it all."""
        if self.store is None:
            return None
        if self._process != os.getpid():
            # Another thread may have held one of these locks at the fork.
            self._cached, self._cache_lock, self._process = {}, threading.Lock(), os.getpid()
        space = space_of(self.name, rollout_id)
        with self._cache_lock:
            stored = self._cached.get(space) or StoredState(self.store, space)
            keep_latest(self._cached, space, stored, _MAX_CACHED)
        return stored
