"""What each page shows. A page is a function of the index and a visit, and gives its template's variables."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from callgate.dashboard import history, lookup
from callgate.dashboard.figures import Counts, Figures, Ranking
from callgate.dashboard.index import Index
from callgate.dashboard.timeline import timeline
from callgate.dashboard.view import View

Variables = dict[str, Any]

PAGE_ROWS = 100
_PANEL_ROWS = 8
_MATRIX_RULES, _MATRIX_TOOLS = 12, 8
_HISTORY_ROWS = 30


class NotFound(LookupError):
    """The log does not hold what a page is about."""


@dataclass(frozen=True)
class Visit:
    """What a URL asks for."""

    view: View
    name: str = ""
    """The end of the path: a decision's id, a rollout's key, a policy's digest or a field."""
    page: int = 1
    step: int | None = None
    """In a rollout, the step to show, on whichever page it is."""
    before: str | None = None
    """The policy version to compare with."""

    @property
    def offset(self) -> int:
        """How many rows the earlier pages hold."""
        return (self.page - 1) * PAGE_ROWS


@dataclass(frozen=True)
class Side:
    """One of two policy versions that are compared, and its figures under the view's filters."""

    digest: str
    counts: Counts
    period: tuple[float, float] | None


def overview(index: Index, visit: Visit) -> Variables:
    """The headline figures, the charts and the top of each ranking."""
    view = visit.view
    figures = Figures(index, view)

    def ranked(*keys: str, order: str | None = None) -> list[Ranking]:
        return [ranking for key in keys if (ranking := figures.ranking(key, order, _PANEL_ROWS)).rows]

    chart = timeline(figures)
    rules = figures.ranking("rule", limit=_MATRIX_RULES)
    matrix = figures.rules_by_tool([rule for rule, _ in rules.rows], _MATRIX_TOOLS)
    gates = [ranking for ranking in ranked("gate", order=view.order) if ranking.size > 1]
    listed = view
    if (figures.total.refused or figures.total.failed) and not view.values("outcome"):
        listed = view.with_("outcome", "rejected", "stopped", "failed")
    return {
        "figures": figures,
        "timeline": chart,
        "changes": history.marks(index, chart.start, chart.end, figures.policies) if chart else [],
        "versions": history.versions(index),
        "rules": rules,
        "matrix": matrix,
        "other_tools": {rule: n.calls - sum(tool.get(rule, 0) for tool in matrix.values()) for rule, n in rules.rows},
        "comparisons": gates + ranked(*figures.main_labels, order=view.order),
        "details": ranked("tool", "model", order=view.order),
        "policies": ranked("policy", order=view.order),
        "shares": ranked("stop", "stop_reason", "approver"),
        "latest_view": listed,
        "latest": lookup.latest(index, listed, _PANEL_ROWS),
    }


def ranking(index: Index, visit: Visit) -> Variables:
    """All the values of one field or label. Raises `ViewError` if there is no such key."""
    found = Figures(index, visit.view).ranking(visit.name, visit.view.order, PAGE_ROWS, visit.offset)
    return {"ranking": found, "more": found.size > visit.offset + PAGE_ROWS, "versions": history.versions(index)}


def decisions(index: Index, visit: Visit) -> Variables:
    """The calls of a view, newest first."""
    entries = lookup.latest(index, visit.view, PAGE_ROWS + 1, visit.offset)
    total = Figures(index, visit.view).total
    return {"entries": entries[:PAGE_ROWS], "more": len(entries) > PAGE_ROWS, "total": total}


def decision(index: Index, visit: Visit) -> Variables:
    """One call, its answer and the next attempt. Raises `NotFound`."""
    entry = lookup.decision(index, visit.name)
    if entry is None:
        raise NotFound(f"This log has no decision `{visit.name}`.")
    return {
        "entry": entry,
        "reply": lookup.reply(index, entry),
        "following": lookup.next_attempt(index, entry) if entry.outcome in ("rejected", "failed") else [],
        "gaps": index.files_with_gaps(str(entry.record.get("rollout"))),
    }


def rollout(index: Index, visit: Visit) -> Variables:
    """One rollout's turns, in order. Raises `NotFound`."""
    key, page = visit.name, visit.page
    if visit.step is not None:
        page = lookup.count_before(index, key, visit.step) // PAGE_ROWS + 1
    entries = lookup.rollout(index, key, PAGE_ROWS + 1, (page - 1) * PAGE_ROWS)
    if not entries:
        raise NotFound(f"This log has no rollout `{key}`.")
    return {
        "first": entries[0],
        "turns": [list(turn) for _, turn in groupby(entries[:PAGE_ROWS], lambda entry: (entry.step, entry.time))],
        "page_number": page,
        "more": len(entries) > PAGE_ROWS,
        "figures": Figures(index, View().with_("rollout", key)),
        "stopper": lookup.stopper(index, key),
        "gaps": index.files_with_gaps(key),
    }


def policy(index: Index, visit: Visit) -> Variables:
    """One policy version beside the one before it. Raises `NotFound`."""
    digest = visit.name
    saved = index.policy(digest)
    if saved is None:
        raise NotFound(f"The policy version `{digest}` is not saved here. Was the `policies` folder copied too?")
    changes = history.changes(index)
    agents = {change.agent for change in changes if digest in (change.before, change.after)}
    before = visit.before or next((change.before for change in reversed(changes) if change.after == digest), None)
    earlier = index.policy(before)
    return {
        "policy": saved,
        "before": before,
        "differences": history.differences(earlier, saved) if earlier else None,
        "sides": [_side(index, visit.view, version) for version in (before, digest) if version],
        "changes": [change for change in changes if change.agent in agents][-_HISTORY_ROWS:],
        "versions": history.versions(index),
    }


def _side(index: Index, view: View, digest: str) -> Side:
    figures = Figures(index, view.with_("policy", digest))
    return Side(digest, figures.total, figures.period)
