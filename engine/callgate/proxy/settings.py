"""What all the requests of one proxy share."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from callgate.proxy.errors import Refusal
from callgate.reloading import ReloadingGate
from callgate.rollout import Rollout
from callgate.store import Store, StoreError

MAX_REQUEST_BYTES = 64 * 2**20
ASK_SECONDS = 240.0


@dataclass(slots=True)
class Tally:
    """What has reached agents so far. It holds no argument, and no name that a model wrote."""

    requests: int = 0
    executed: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """By rule."""
    stop_reason: str | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    """The gate, its store, and the choices made on the command line."""

    gates: ReloadingGate
    store: Store
    report: Callable[[str], object]
    """Takes a line for whoever runs the proxy."""
    context: Mapping[str, object] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    ask_seconds: float = ASK_SECONDS
    keep_alive_seconds: float = 5
    tally: Tally = field(default_factory=Tally)
    _reported: set[str] = field(default_factory=set)

    def report_once(self, line: str) -> None:
        """Report a line, unless it was reported before."""
        if line not in self._reported:
            self._reported.add(line)
            self.report(line)

    def check_store(self) -> None:
        """Raise `StoreError` if the store cannot be reached. This blocks."""
        self.store.get("proxy", "health")

    def store_failed(self, error: StoreError) -> Refusal:
        """Report a failure of the store, and give the refusal for the agent, who is not told where the store is."""
        self.report(str(error))
        return Refusal(503, "The store cannot be reached, so no call can be decided.")

    def rollout(self, id: str) -> Rollout:
        """The rollout of this id, under the policy now in force. This blocks."""
        return self.gates.current().rollout(id, context=self.context, labels=self.labels)
