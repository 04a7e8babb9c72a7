"""Cutting a view's period into bars on the local clock."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, groupby, pairwise, takewhile

from callgate.dashboard.figures import Counts, Figures

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_WIDTHS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 7, 14, 28, 91, 364, 3640, 36400)),
)
_A_MONDAY = datetime(1970, 1, 5)
_MOST_BARS = 72
_FEWEST_BARS = 12
_MOST_TICKS = 8
_CALLS_PER_POINT = 100


@dataclass(frozen=True)
class Bar:
    """The counts from `start` up to `end`, in seconds since the epoch."""

    start: int
    end: int
    counts: Counts


@dataclass(frozen=True)
class Timeline:
    """A view's period as bars, with no gaps between them."""

    width: int
    """A bar's usual length in seconds. One in which the clocks change is shorter or longer."""
    bars: list[Bar]

    @property
    def start(self) -> int:
        """That of the first bar."""
        return self.bars[0].start

    @property
    def end(self) -> int:
        """That of the last bar."""
        return self.bars[-1].end

    @property
    def step(self) -> str:
        """A bar's width in words."""
        for seconds, unit in ((_DAY, "day"), (_HOUR, "hour"), (_MINUTE, "minute"), (1, "second")):
            if self.width >= seconds:
                return unit if self.width == seconds else f"{self.width // seconds} {unit}s"
        raise AssertionError(self.width)

    def place(self, moment: float) -> float:
        """Where a time lies, from 0 to 100."""
        return round(100 * (moment - self.start) / (self.end - self.start), 3)

    def ticks(self) -> list[tuple[float, str]]:
        """The place and the words of each mark on the time axis."""
        gap = _width_for(self.end - self.start, _MOST_TICKS)
        moments = takewhile(lambda moment: moment < self.end, _edges(self.start, gap))
        return [(self.place(moment), _tick_text(moment, gap)) for moment in moments if moment >= self.start]

    def lines(self, rate: str) -> list[list[tuple[float, float]]]:
        """A rate over time, in runs that break where it has no cases. Thin bars are pooled, to keep the noise down."""
        bars = len(self.bars)
        calls = sum(bar.counts.calls for bar in self.bars)
        size = max(1, min(math.ceil(_CALLS_PER_POINT * bars / (calls or 1)), bars // _FEWEST_BARS))
        points = []
        for pool in (self.bars[n : n + size] for n in range(0, bars, size)):
            counts = sum((bar.counts for bar in pool), Counts())
            points.append((self.place((pool[0].start + pool[-1].end) / 2), getattr(counts, rate)))
        return [list(run) for known, run in groupby(points, key=lambda point: point[1] is not None) if known]


def timeline(figures: Figures) -> Timeline | None:
    """The bars of a view, or None if nothing matches it."""
    if figures.period is None:
        return None
    first, last = figures.period
    width = _width_for(last - first, _MOST_BARS)
    edges: list[int] = []
    for edge in _edges(first, width):
        edges.append(edge)
        if edge > last and len(edges) > _FEWEST_BARS:
            break
    counts = figures.over_time(edges, width)
    return Timeline(width, [Bar(start, end, counts.get(n, Counts())) for n, (start, end) in enumerate(pairwise(edges))])


def axis_top(largest: float) -> float:
    """The least round number that is no smaller, and whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(unit * factor for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if unit * factor >= largest)


def _width_for(seconds: float, parts: int) -> int:
    return next((width for width in _WIDTHS if seconds / width < parts), _WIDTHS[-1])


def _edges(moment: float, width: int) -> Iterator[int]:
    """Round local times, `width` apart, from the last that is not after `moment`."""
    step = timedelta(seconds=width)
    local = datetime.fromtimestamp(moment)
    past_edge = (local - _A_MONDAY) % step
    if width <= _HOUR:
        return count(round(moment - past_edge.total_seconds()), width)
    # Longer steps follow the wall clock, so a day starts at midnight on both sides of a change of daylight saving.
    return (round((local - past_edge + n * step).timestamp()) for n in count())


def _tick_text(moment: int, gap: int) -> str:
    local = time.localtime(moment)
    if gap >= 91 * _DAY:
        return time.strftime("%b %Y", local)
    if gap >= _DAY or local[3:6] == (0, 0, 0):
        return f"{time.strftime('%a', local)} {local.tm_mday} {time.strftime('%b', local)}"
    return time.strftime("%H:%M" if gap >= _MINUTE else "%H:%M:%S", local)
