"""Whole records: those of a view, of one decision, and of one rollout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from callgate.dashboard.index import Index
from callgate.dashboard.view import View
from callgate.logs import LogFiles

Record = dict[str, Any]

# A turn that ends well with no calls is how most rollouts finish, and would only crowd a list.
_WORTH_LISTING = "(kind != 'turn' OR stop != 'end' OR stop_reason != '')"
_OF_ROLLOUT = "rollout = hash($1::VARCHAR)"
_COLUMNS = "address, answer_address, time, step, outcome, last_step, answer, approver, next"


@dataclass
class Entry:
    """A call, or a turn with no calls. The fields after `answer_record` are columns of the index."""

    address: int
    record: Record
    answer_record: Record | None
    """The call's last `answer` record, which settled its ask or withdrew it."""
    time: float
    step: int
    outcome: str
    last_step: int
    answer: str
    approver: str
    next: str
    result: Record | None = None
    """The call's `result` record, where it was looked up and found."""

    @property
    def final(self) -> Record:
        """The call's last record."""
        return self.answer_record or self.record

    @property
    def whole(self) -> Record:
        """The last record, with the arguments. One that withdraws a call does not repeat them."""
        return self.final | {"args": self.record["args"]} if "args" in self.record else self.final

    @property
    def labels(self) -> Record:
        """Its rollout's labels. A foreign record may hold anything there."""
        labels = self.record.get("labels")
        return labels if isinstance(labels, dict) else {}

    @property
    def caused_stop(self) -> bool:
        """Whether the rollout's reason to stop is this call's rule, or one of that rule's tags."""
        reason, tags = self.record.get("stop_reason"), self.record.get("tags")
        return reason is not None and reason in (self.record.get("rule"), *(tags if isinstance(tags, list) else ()))

    @property
    def unfinished(self) -> list[str]:
        """The paths of the lists and objects within the arguments that a cut left open."""
        args, paths = self.record.get("args"), self.record.get("unfinished")
        if isinstance(paths, list):
            return [str(path) for path in paths[1:]]
        if self.record.get("syntax") != "truncated" or not args or not isinstance(args, dict):
            return []
        # An older release did not say, so the last value is in doubt.
        name, value = list(args.items())[-1]
        return [f"args.{name}"] if isinstance(value, list | dict) else []


def latest(index: Index, view: View, limit: int, offset: int = 0) -> list[Entry]:
    """The newest entries of a view."""
    where = view.where(index)
    order = f"ORDER BY time DESC, address DESC LIMIT {limit} OFFSET {offset}"
    return _entries(index, f"{where.sql} AND {_WORTH_LISTING} {order}", where.parameters)


def calls(index: Index, view: View) -> Iterator[Entry]:
    """Every call of a view, oldest first. The index may be used for other things while this is read."""
    where = view.where(index)
    rows = index.stream(
        f"SELECT {_COLUMNS} FROM records WHERE {where.sql} AND kind != 'turn' ORDER BY time, address", where.parameters
    )
    files = index.files
    return (_entry(files, row) for row in rows)


def decision(index: Index, id: str) -> Entry | None:
    """The call with this decision id, with its result."""
    found = _entries(index, "id = hash(?::VARCHAR) AND counted AND kind != 'turn'", [id])
    return _with_results(index, found)[0] if found else None


def reply(index: Index, entry: Entry) -> Record | None:
    """The record that settled a call's ask. A later one may have withdrawn or refused the call."""
    sql = "SELECT address FROM records WHERE id = hash(?::VARCHAR) AND kind = 'answer' ORDER BY step LIMIT 1"
    found = index.rows(sql, [entry.record.get("id")]) if entry.answer else []
    return index.files.record(found[0][0]) if found else None


def next_attempt(index: Index, entry: Entry) -> list[Entry]:
    """The calls of the first turn that had any after this call was refused."""
    same_thread = "thread = (SELECT thread FROM records WHERE address = $1)"
    later = f"{same_thread} AND counted AND outcome NOT IN ('', 'withdrawn') AND step > $2"
    condition = f"{later} AND step = (SELECT min(step) FROM records WHERE {later}) ORDER BY position LIMIT 20"
    return _entries(index, condition, [entry.address, entry.last_step])


def rollout(index: Index, key: str, limit: int, offset: int = 0) -> list[Entry]:
    """The entries of a rollout in order, with their results."""
    order = f"ORDER BY step, time, position LIMIT {limit} OFFSET {offset}"
    return _with_results(index, _entries(index, f"{_OF_ROLLOUT} AND counted {order}", [key]))


def other_calls(index: Index, entry: Entry, limit: int) -> list[Entry]:
    """The latest calls of an entry's rollout besides itself, in order, with their results."""
    others = f"{_OF_ROLLOUT} AND counted AND kind != 'turn' AND address != $2"
    parameters = [entry.record.get("rollout"), entry.address]
    found = _entries(index, f"{others} ORDER BY step DESC, position DESC LIMIT {limit}", parameters)
    return _with_results(index, found[::-1])


def count_before(index: Index, key: str, step: float) -> int:
    """How many entries of a rollout come before this step."""
    [(count,)] = index.rows(f"SELECT count(*) FROM records WHERE {_OF_ROLLOUT} AND counted AND step < $2", [key, step])
    return int(count)


def stopper(index: Index, key: str) -> Entry | None:
    """The call that stopped a rollout. If no call did, the first entry of the turn that stopped it."""
    stopped = f"{_OF_ROLLOUT} AND counted AND stop_reason != ''"
    condition = f"{stopped} AND step = (SELECT min(step) FROM records WHERE {stopped}) ORDER BY position LIMIT 1000"
    turn = _entries(index, condition, [key])
    return next((entry for entry in turn if entry.caused_stop), turn[0] if turn else None)


def _entries(index: Index, condition: str, parameters: Sequence[object]) -> list[Entry]:
    rows = index.rows(f"SELECT {_COLUMNS} FROM records WHERE {condition}", parameters)
    return [entry for row in rows if (entry := _entry(index.files, row)).record]


def _entry(files: LogFiles, row: tuple[Any, ...]) -> Entry:
    address, answer_address, *facts = row
    answer_record = None if answer_address is None else files.record(answer_address)
    return Entry(address, files.record(address), answer_record, *facts)


def _with_results(index: Index, entries: list[Entry]) -> list[Entry]:
    """A result names its decision. An older release's names a call id, and is the latest call's that has that id."""
    if not entries:
        return entries
    rows = index.rows(
        f"""SELECT call.address, arg_min(result.address, result.step)
        FROM (SELECT address, step, id FROM records WHERE {_OF_ROLLOUT} AND kind = 'result') AS result
        ASOF JOIN (SELECT address, step, unnest([id, call_id]) AS id FROM records WHERE {_OF_ROLLOUT} AND counted)
            AS call ON result.id = call.id AND result.step >= call.step
        WHERE list_contains($2, call.address) GROUP BY call.address""",
        [entries[0].record.get("rollout"), [entry.address for entry in entries]],
    )
    results = dict(rows)
    for entry in entries:
        if entry.address in results:
            entry.result = index.files.record(results[entry.address])
    return entries
