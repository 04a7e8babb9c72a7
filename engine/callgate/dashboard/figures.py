"""Every count and rate that the dashboard and the report show. docs/dashboard.md defines each."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property

from callgate.dashboard.index import Index
from callgate.dashboard.view import CALL_FIELDS, LABEL, OUTCOMES, TURN_FIELDS, View, ViewError
from callgate.model import did_you_mean

FEW = 20
"""A rate over fewer cases than this says little, so it ranks after the others."""

_MOST_LABELS = 6
_MOST_LABEL_VALUES = 1000


@dataclass(frozen=True)
class Counts:
    """The tallies of some calls and turns. `_CONDITIONS` defines each. A rate is None if it has nothing to count."""

    calls: int = 0
    executed: int = 0
    pending: int = 0
    withdrawn: int = 0
    rejected: int = 0
    stopped: int = 0
    failed: int = 0
    turns: int = 0
    cut_turns: int = 0
    cut_calls: int = 0
    retried: int = 0
    recovered: int = 0
    asked: int = 0
    approved: int = 0
    denied: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, name) + getattr(other, name) for name in _NAMES))

    @property
    def refused(self) -> int:
        """The calls that were rejected or stopped."""
        return self.rejected + self.stopped

    @property
    def rejection_rate(self) -> float | None:
        """The share of calls that were refused."""
        return self.refused / self.calls if self.calls else None

    @property
    def cut_rate(self) -> float | None:
        """The share of turns that reached a token limit."""
        return self.cut_turns / self.turns if self.turns else None

    @property
    def cut_call_rate(self) -> float | None:
        """The share of calls that the model was writing at a token limit."""
        return self.cut_calls / self.calls if self.calls else None

    @property
    def recovery_rate(self) -> float | None:
        """The share of retried calls whose next attempt ran."""
        return self.recovered / self.retried if self.retried else None

    def as_json(self) -> dict[str, float | None]:
        """The tallies and the rates, by name."""
        return asdict(self) | {rate: getattr(self, rate) for rate in _RATES}


def percent(rate: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if rate is None:
        return "-"
    if rate in (0, 1):
        return f"{rate:.0%}"
    return "<0.1%" if rate < 0.001 else ">99.9%" if rate > 0.999 else f"{rate:.1%}"


_CONDITIONS = {outcome: f"outcome = '{outcome}'" for outcome in OUTCOMES} | {
    "calls": "outcome != ''",
    "turns": "opens_turn",
    "cut_turns": "opens_turn AND cut != ''",
    "cut_calls": "cut = 'call'",
    "retried": "next IN ('recovered', 'rejected')",
    "recovered": "next = 'recovered'",
    "asked": "answer != ''",
    "approved": "answer = 'approved'",
    "denied": "answer = 'denied'",
}
_NAMES = [field.name for field in fields(Counts)]
_TALLIES = ", ".join(f"sum(CASE WHEN {_CONDITIONS[name]} THEN n ELSE 0 END) AS {name}" for name in _NAMES)
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in _NAMES)

_RATES = {
    "rejection_rate": ("rejected + stopped", "calls"),
    "cut_rate": ("cut_turns", "turns"),
    "cut_call_rate": ("cut_calls", "calls"),
    "recovery_rate": ("recovered", "retried"),
}
ORDERS = {
    "calls": "calls DESC",
    "turns": "turns DESC",
    "refusals": "rejected + stopped DESC, asked DESC",
    "newest": "(SELECT min(first) FROM versions WHERE policy = value) DESC",
} | {
    rate: f"{whole} >= {FEW} DESC, ({part}) / nullif({whole}, 0) DESC NULLS LAST"
    for rate, (part, whole) in _RATES.items()
}
_USUAL_ORDER = {"rule": "refusals", "policy": "newest", "stop": "turns", "stop_reason": "turns", "approver": "calls"}
_FEW_VALUED = ("rule", "tool", "model", "stop", "stop_reason", "gate", "policy", "approver", "outcome")


@dataclass(frozen=True)
class Ranking:
    """One page of the values of the filter `key`, with their counts, sorted by one of `ORDERS`."""

    key: str
    order: str
    rows: list[tuple[str, Counts]]
    size: int
    """How many values there are, shown or not."""

    @property
    def values(self) -> list[str]:
        """Those of the rows."""
        return [value for value, _ in self.rows]

    @property
    def of_calls(self) -> bool:
        """One turn can call several tools, so such a ranking counts no turns."""
        return self.key in CALL_FIELDS

    def as_json(self) -> list[dict[str, object]]:
        """The rows, each with its `value`."""
        left_out = ("turns", "cut_turns", "cut_rate") if self.of_calls else ()
        return [
            {"value": value, **{name: figure for name, figure in counts.as_json().items() if name not in left_out}}
            for value, counts in self.rows
        ]

    def scale(self, rate: str, whole: str) -> float:
        """The rate that fills a bar. One case in one should not shrink all the other bars."""
        rows = [counts for _, counts in self.rows]
        telling = [counts for counts in rows if getattr(counts, whole) >= FEW] or rows
        return max(getattr(counts, rate) or 0.0 for counts in telling)


@dataclass(frozen=True)
class ShadowRule:
    """What a rule that is only recorded would have done."""

    rule: str
    calls: int
    executed: int
    would_block: int
    """The calls that executed, and that it would have refused or asked about."""
    failed: int
    """The calls for which it could not be evaluated."""


class Figures:
    """The figures of one view. It works in scratch tables of the index, so only the latest one may be used."""

    def __init__(self, index: Index, view: View) -> None:
        self._index, self._view, self._where = index, view, view.where(index)
        self._opens_turn = self._turn_openers()
        self._tally("cube", ", ".join(_FEW_VALUED))

    @cached_property
    def total(self) -> Counts:
        """The counts of the whole view."""
        return Counts(*(figure or 0 for figure in self._index.rows(f"SELECT {_SUMS} FROM cube")[0]))

    @property
    def period(self) -> tuple[float, float] | None:
        """The times of the first and the last record, or None if nothing matches."""
        return self._extent[3:] if self.rollouts else None

    @property
    def rollouts(self) -> int:
        """How many have a record in the view."""
        return self._extent[0]

    @property
    def stopped_rollouts(self) -> int:
        """How many have a record in the view that says that they are stopped."""
        return self._extent[1]

    @property
    def shadow_calls(self) -> int:
        """How many calls a shadow rule matched."""
        return self._extent[2]

    @cached_property
    def _extent(self) -> tuple[int, int, int, float, float]:
        return self._index.rows(
            f"""SELECT count(*), count(*) FILTER (stopped), ifnull(sum(shadowed), 0), min(first), max(last) FROM (
                SELECT bool_or(stop_reason != '') AS stopped, count(*) FILTER (len(shadow) > 0) AS shadowed,
                    min(time) AS first, max(time) AS last
                FROM records WHERE {self._where.sql} GROUP BY rollout
            )""",
            self._where.parameters,
        )[0]

    @cached_property
    def shadow_rules(self) -> list[ShadowRule]:
        """Those that matched, or of them the ones that the view has chosen."""
        rows = self._index.rows(
            f"""SELECT name, count(*) AS calls, count(*) FILTER (outcome = 'executed'),
                count(*) FILTER (would_block) AS blocks, count(*) FILTER (rule_failed)
            FROM shadow_matches WHERE {self._where.sql} GROUP BY name ORDER BY blocks DESC, calls DESC, name""",
            self._where.parameters,
        )
        chosen = {*self._view.values("shadow"), *self._view.values("would_block")}
        return [ShadowRule(*row) for row in rows if row[0] in chosen or "*" in chosen or not chosen]

    @cached_property
    def policies(self) -> set[str]:
        """The digest of each policy version in the view."""
        return {digest for (digest,) in self._index.rows("SELECT DISTINCT policy FROM cube")}

    @cached_property
    def failed_rules(self) -> list[tuple[str, int]]:
        """Each rule that could not be evaluated, and for how many calls, most first."""
        return self._index.rows(
            "SELECT rule, sum(failed) AS n FROM cube WHERE failed > 0 GROUP BY rule ORDER BY n DESC, rule"
        )

    @cached_property
    def labels(self) -> list[str]:
        """The filter key of each label in the log."""
        return [LABEL + name for name, _ in self._index.label_sizes()]

    @cached_property
    def main_labels(self) -> list[str]:
        """Those that are ranked unasked. A label with very many values, such as a task's id, is not."""
        sizes = self._index.label_sizes()
        varied_first = sorted(sizes, key=lambda pair: pair[1] == 1)
        return sorted([LABEL + name for name, size in varied_first if size <= _MOST_LABEL_VALUES][:_MOST_LABELS])

    def rules_by_tool(self, rules: list[str], tools: int) -> dict[str, dict[str, int]]:
        """For the tools on which these rules fire most, how many calls each rule decided."""
        rows = self._index.rows(
            """SELECT tool, map(list(rule), list(n)) FROM (
                SELECT tool, rule, sum(calls) AS n FROM cube
                WHERE list_contains(?::VARCHAR[], rule) AND outcome != 'failed' GROUP BY ALL
            ) GROUP BY tool ORDER BY sum(n) DESC, tool LIMIT ?""",
            [rules, tools],
        )
        return dict(rows)

    def ranking(self, key: str, order: str | None = None, limit: int = 10, offset: int = 0) -> Ranking:
        """The values of a field or label with their counts. Raises `ViewError` if there is no such `key`."""
        if order not in ORDERS or (order == "newest" and key != "policy"):
            order = _USUAL_ORDER.get(key, "rejection_rate")
        if order in ("cut_rate", "cut_call_rate"):
            order = "cut_call_rate" if key in CALL_FIELDS else "cut_rate"
        source, parameters = self._by_value(key)
        rows = self._index.rows(
            f"""SELECT count(*) OVER (), * FROM (SELECT value, {_SUMS} FROM ({source}) GROUP BY value)
            ORDER BY {ORDERS[order]}, calls DESC, value LIMIT {limit} OFFSET {offset}""",
            parameters,
        )
        return Ranking(key, order, [(row[1], Counts(*row[2:])) for row in rows], rows[0][0] if rows else 0)

    def over_time(self, edges: list[int], width: int) -> dict[int, Counts]:
        """The counts between each two edges that have any, by number. Edges lie about `width` seconds apart."""
        # Where the clocks change, edges shift by an hour. Dividing within each even run is faster than a search.
        origins = [edge - n * width for n, edge in enumerate(edges)]
        cases = [
            f"WHEN time < {edges[n]} THEN least(floor((time - {origins[n - 1]}) / {width}), {n - 1})"
            for n in range(1, len(edges))
            if origins[n] != origins[n - 1] or n == len(edges) - 1
        ]
        source = f"(SELECT *, (CASE {' '.join(cases)} END)::INTEGER AS bucket FROM records)"
        self._tally("by_time", "bucket", source)
        rows = self._index.rows(f"SELECT bucket, {_SUMS} FROM by_time GROUP BY bucket")
        return {row[0]: Counts(*row[1:]) for row in rows}

    def _by_value(self, key: str) -> tuple[str, list[object]]:
        if key.startswith(LABEL):
            table = self._by_main_labels if key in self.main_labels else self._tally_labels("by_label", [key])
            source = f"FROM {table} JOIN labels ON label_set = label_group WHERE key = ?"
            return source, [key.removeprefix(LABEL)]
        if key not in (known := [*TURN_FIELDS, *CALL_FIELDS, *self.labels]):
            raise ViewError(f"There is no ranking by `{key}`.{did_you_mean(key, known)}")
        table = "cube" if key in _FEW_VALUED else self._tally("by_field", key)
        # No rule, model or stop is nothing to rank, but a call that names no tool is.
        present = "calls > 0" if key == "tool" else f"{key} != ''"
        if key == "rule":
            present += " AND outcome != 'failed'"
        return f"SELECT {key}::VARCHAR AS value, * FROM {table} WHERE {present}", []

    @cached_property
    def _by_main_labels(self) -> str:
        return self._tally_labels("by_main_labels", self.main_labels)

    def _tally_labels(self, table: str, keys: list[str]) -> str:
        """Label sets that agree on these labels are counted as one, since each rollout may have a set of its own."""
        self._index.rows(
            """CREATE OR REPLACE TEMP TABLE label_groups AS
            SELECT label_set, min(label_set) OVER (PARTITION BY sum(hash(concat(key, chr(0), value)))) AS label_group
            FROM labels WHERE list_contains(?::VARCHAR[], key) GROUP BY label_set""",
            [[key.removeprefix(LABEL) for key in keys]],
        )
        return self._tally(table, "label_group", source="records JOIN label_groups USING (label_set)")

    def _turn_openers(self) -> str:
        """A turn is counted at its first call. Where the view leaves that one out, a later call stands in."""
        if not self._view.splits_turns:
            return "position = 0"
        self._index.rows(
            f"""CREATE OR REPLACE TEMP TABLE late_openers AS SELECT min(address) AS address FROM records
            WHERE {self._where.sql} GROUP BY hash(rollout, step, time) HAVING min(position) > 0""",
            self._where.parameters,
        )
        return "position = 0 OR address IN (FROM late_openers)"

    def _tally(self, table: str, columns: str, source: str = "records") -> str:
        """Count the view into a small table. Counting alike records first is much faster than testing each."""
        self._index.rows(
            f"""CREATE OR REPLACE TEMP TABLE {table} AS SELECT {columns}, {_TALLIES} FROM (
                SELECT {columns}, outcome, next, answer, cut, count(*) AS n, {self._opens_turn} AS opens_turn
                FROM {source} WHERE {self._where.sql} GROUP BY ALL
            ) GROUP BY ALL""",
            self._where.parameters,
        )
        return table
