"""Each agent's own history of policy versions: when one took over from another, and what differs between two."""

import difflib
from dataclasses import dataclass

from callgate.dashboard.index import Index
from callgate.trace.record import SavedPolicy

_MOST_MARKS = 8
_ALIKE = 0.5

# While workers restart, two versions take turns call by call, and that is one change. So where an agent has switched
# more than 8 times, going back to a version is a change only after it was out of use for 10 minutes or 100 turns.
_CHANGES = """
SELECT time, agent, before, policy, pause IS NULL FROM (
    SELECT *, count(*) OVER (PARTITION BY agent) AS stints,
        time - lag(end_time) OVER same_version AS pause, n - lag(end_n) OVER same_version AS missed
    FROM (
        SELECT *, lead(time) OVER same_agent AS end_time, lead(n) OVER same_agent AS end_n FROM (
            SELECT time, agent, policy, lag(policy) OVER in_order AS before, row_number() OVER in_order AS n
            FROM records JOIN (SELECT unnest(?) AS gate, unnest(?) AS policy, unnest(?) AS agent) USING (gate, policy)
            WHERE kind IN ('decision', 'turn') AND ifnull(position, 0) = 0
            WINDOW in_order AS (PARTITION BY agent ORDER BY time, address)
            QUALIFY policy IS DISTINCT FROM before
        ) WINDOW same_agent AS (PARTITION BY agent ORDER BY n)
    ) WINDOW same_version AS (PARTITION BY agent, policy ORDER BY n)
) WHERE before IS NOT NULL AND (pause IS NULL OR stints <= 8 OR pause >= 600 OR missed >= 100) ORDER BY time
"""


@dataclass(frozen=True)
class Version:
    """A policy version, and when it was in use."""

    digest: str
    first: float
    last: float


@dataclass(frozen=True)
class Change:
    """The moment at which an agent went from one version to another."""

    time: float
    agent: int
    before: str
    after: str
    is_debut: bool
    """The agent had never used the new version."""


@dataclass
class _Agent:
    name: str
    versions: list[tuple[str, str]]
    """The `gate` and the `policy` of its records, by first use."""


def versions(index: Index) -> dict[str, Version]:
    """Every version in the log by its digest, oldest first."""
    rows = index.steady_rows("SELECT policy, min(first), max(last) FROM versions GROUP BY policy ORDER BY 2")
    return {row[0]: Version(*row) for row in rows}


def changes(index: Index) -> list[Change]:
    """Every change in the log, oldest first. No filter applies, since a filter does not move a change."""
    changed = [agent for agent in _agents(index) if len(agent.versions) > 1]
    if not changed:
        return []
    members = [(gate, digest, number) for number, agent in enumerate(changed) for gate, digest in agent.versions]
    return [Change(*row) for row in index.steady_rows(_CHANGES, tuple(zip(*members, strict=True)))]


def marks(index: Index, start: float, end: float, in_view: set[str]) -> list[Change]:
    """The changes to draw on a chart of this period, whose calls were decided by the versions `in_view`."""
    found = [change for change in changes(index) if start <= change.time < end]
    found = [change for change in found if change.before in in_view or change.after in in_view]
    if len(found) > _MOST_MARKS:
        found = [change for change in found if change.is_debut]
    return found[-_MOST_MARKS:]


def differences(old: SavedPolicy, new: SavedPolicy) -> list[str]:
    """A unified diff. File names are left out, since each machine may have its own."""
    return list(difflib.unified_diff(_lines(old), _lines(new), lineterm="", n=2))[2:]


def _agents(index: Index) -> list[_Agent]:
    """Records with one `gate` are one agent's.

    Those of an unnamed gate or an older release have none. Such a version continues the history whose latest version
    has the same file name and is most like it, if any is much like it.
    """
    agents: list[_Agent] = []
    for gate, digest in index.steady_rows("SELECT gate, policy FROM versions ORDER BY first"):
        own_file, own_lines = _own_file(index, digest)
        name = gate or own_file
        namesakes = [agent for agent in agents if agent.name == name]
        likeness = [1.0 if gate else _likeness(index, agent, own_lines) for agent in namesakes]
        if namesakes and max(likeness) >= _ALIKE:
            namesakes[likeness.index(max(likeness))].versions.append((gate, digest))
        else:
            agents.append(_Agent(name, [(gate, digest)]))
    return agents


def _likeness(index: Index, agent: _Agent, lines: set[str]) -> float:
    _, digest = agent.versions[-1]
    _, theirs = _own_file(index, digest)
    fewest = min(len(lines), len(theirs))
    return len(lines & theirs) / fewest if fewest else 1.0


def _own_file(index: Index, digest: str) -> tuple[str, set[str]]:
    """The name and the telling lines of the file that the gate was given, which is merged last."""
    policy = index.policy(digest)
    if policy is None or not policy.files:
        return "", set()
    name, text = list(policy.files.items())[-1]
    return name, {line.strip(" ,") for line in text.splitlines() if any(map(str.isalnum, line))}


def _lines(policy: SavedPolicy) -> list[str]:
    given = [f"Gate(stop_on={list(policy.stop_on)})"] if policy.stop_on else []
    return [line for text in policy.files.values() for line in text.splitlines()] + given
