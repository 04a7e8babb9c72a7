"""The template engine, and how values are written on a page. Models write some of them, so all are escaped."""

import html
import json
import re
import shlex
import time
from datetime import date, datetime, timedelta
from functools import cache
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from callgate.dashboard import figures, names, timeline, view
from callgate.trace.display import MASKED_CODE
from callgate.trace.masking import CUT, MASK

_NOT_PLAIN = re.compile(r"[^\n\t -~]+")
_LOSS = re.compile(f"{re.escape(MASK)}|{re.escape(MASKED_CODE)}|{re.escape(CUT)}")


@cache
def environment(base: str) -> Environment:
    """The templates, whose links start with `base`."""
    templates = Environment(
        loader=PackageLoader("callgate.dashboard"),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        number="{:,}".format,
        short_number=short_number,
        percent=figures.percent,
        clock=clock,
        form_time=form_time,
        bound=bound,
        counted=lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
        shell_word=shlex.quote,
        clip=clip,
        abridge=names.abridge,
        distinct=names.distinct,
        json=as_json,
        gist=gist,
        marked=marked,
        listed=lambda value: value if isinstance(value, list) else [],
        segment=lambda value: quote(str(value), safe=""),
    )
    templates.globals.update(
        base=base,
        url=lambda path, *shown, **more: url(base + path, *shown, **more),
        title=view.title,
        axis_top=timeline.axis_top,
        OUTCOMES=view.OUTCOMES,
        ANSWERS=view.ANSWERS,
        MASKED_CODE=MASKED_CODE,
        FEW=figures.FEW,
    )
    return templates


def url(path: str, shown: view.View | None = None, **more: object) -> str:
    """The path with a query: the filters of the view `shown`, and those of `more` that are not None."""
    options = urlencode({name: value for name, value in more.items() if value is not None})
    query = "&".join(part for part in (shown.query if shown else "", options) if part)
    return f"{path}?{query}" if query else path


def short_number(number: float) -> str:
    """As in `950`, `1.2k` and `30M`."""
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{letter}" if number < 999.5 * size else f"{number / size:.0f}{letter}"
    return f"{number:g}"


def clock(moment: object, pattern: str = "%a %d %b %H:%M:%S") -> str:
    """A time on the local clock, or nothing for what is no time."""
    return time.strftime(pattern, time.localtime(moment)) if isinstance(moment, int | float) else ""


def form_time(text: str, days_ahead: int) -> str:
    """A time for a date box. An empty box would make one type the hours too, so it gets a midnight near today."""
    text = text or (date.today() + timedelta(days=days_ahead)).isoformat()
    return datetime.fromtimestamp(view.read_time(text)).isoformat(timespec="seconds")


def bound(text: str) -> str:
    """The value of a `from` or `to` filter, for reading."""
    return f"{text} ago" if view.AGO.fullmatch(text) else clock(view.read_time(text))


def clip(value: object, limit: int = 80) -> str:
    """A value as text of at most `limit` characters."""
    text = str(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_json(value: object) -> str:
    """Indented, for reading."""
    return json.dumps(value, indent=2, ensure_ascii=False)


def gist(args: object) -> str:
    """Arguments on one short line."""
    pairs = list(args.items())[:8] if isinstance(args, dict) else []
    return clip("  ".join(f"{name}={clip(json.dumps(value, ensure_ascii=False), 100)}" for name, value in pairs), 160)


def marked(text: str) -> Markup:
    """Escaped text in which each sign of a masked or shortened value stands out."""
    return Markup(_LOSS.sub(r"<mark>\g<0></mark>", html.escape(str(_visible(text)))))


def _visible(value: object) -> object:
    """Spell out controls and direction marks, which could make a command look like another."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return _NOT_PLAIN.sub(lambda run: "".join(c if c.isprintable() else ascii(c)[1:-1] for c in run[0]), value)
