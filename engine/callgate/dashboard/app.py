"""The web application: routes, and the headers that keep the log on this machine."""

import getpass
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Lock
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from callgate.dashboard import access, approvals, export, lookup, pages
from callgate.dashboard.index import Index
from callgate.dashboard.rendering import environment, url
from callgate.dashboard.view import View, ViewError
from callgate.store import Store, StoreError

Page = Callable[[Index, pages.Visit], pages.Variables]

_PAGES: dict[str, Page] = {
    "/": pages.overview,
    "/decisions": pages.decisions,
    "/decisions/{name:path}": pages.decision,
    "/rollouts/{name:path}": pages.rollout,
    "/policies/{name:path}": pages.policy,
    "/by/{name:path}": pages.ranking,
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Under `no-referrer` a browser would hide the origin of our own forms too.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NOT_FILTERS = ("order", "page", "step", "before")
_ANSWERS = {"approve": "approval", "deny": "denial"}


def application(index: Index, store: Store, token: str) -> Starlette:
    """The dashboard over a log and the asks of a store, for those who have the token."""
    site = _Site(index, approvals.Approvals(store))
    return Starlette(
        routes=[
            *(Route(path, site.handler(page)) for path, page in _PAGES.items()),
            Route("/approvals", site.asks),
            Route("/approvals", site.answer, methods=["POST"]),
            Route("/export.csv", site.export),
            Route("/export.jsonl", site.export),
            Route("/version", site.version),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            # A web page can point a name of its own at 127.0.0.1, but cannot choose the Host that the browser sends.
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(access.TokenRequired, token=token, refusal=site.locked),
        ],
        exception_handlers={ViewError: site.problem, pages.NotFound: site.problem, 404: site.problem},
    )


class _Site:
    def __init__(self, index: Index, waiting: approvals.Approvals) -> None:
        self._index, self._approvals = index, waiting
        self._form_key = access.new_secret()
        """Only our own pages hold it, so no other site can send an answer in a signed-in browser's name."""
        self._lock = Lock()

    def handler(self, page: Page) -> Callable[[Request], Response]:
        def handle(request: Request) -> Response:
            visit = _visit(request)
            with self._lock:
                self._index.refresh()
                if page in (pages.overview, pages.decisions) and self._index.is_empty():
                    return self._render(request, "empty", visit, {"exists": self._index.root.exists()})
                return self._render(request, page.__name__, visit, page(self._index, visit))

        return handle

    def asks(self, request: Request) -> Response:
        inbox = self._approvals.refresh()
        with self._lock:
            self._index.refresh()
            variables = {
                "inbox": inbox,
                "cards": approvals.cards(self._index, inbox),
                "store_name": self._approvals.name,
                "form_key": self._form_key,
                "approver": request.query_params.get("by") or _own_name(),
                "done": _ANSWERS.get(request.query_params.get("done", "")),
            }
            return self._render(request, "approvals", pages.Visit(View()), variables)

    async def answer(self, request: Request) -> Response:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(self._take_answer, request, form)

    def _take_answer(self, request: Request, form: dict[str, str]) -> Response:
        unanswered = partial(self._unanswered, request)
        if not (access.is_from_own_page(request) and access.is_secret(form.get("key"), self._form_key)):
            return unanswered("It did not come from this dashboard's page, or that page is out of date.", 403)
        answer, by = form.get("answer"), form.get("by", "").strip()
        if answer not in _ANSWERS or not by:
            return unanswered("An answer is `approve` or `deny`, and needs your name.", 400)
        try:
            self._approvals.record(form.get("ask", ""), answer == "approve", by, form.get("reason", "").strip() or None)
        except StoreError as error:
            return unanswered(str(error), 503)
        except ValueError:
            return unanswered("This ask no longer waits: somebody answered first, or its agent went on.", 409)
        # The next answer is this person's too, and must not fall back to the name of the server's account.
        return RedirectResponse(url(f"{access.base_of(request)}/approvals", done=answer, by=by), 303, _HEADERS)

    def _unanswered(self, request: Request, message: str, status: int) -> Response:
        with self._lock:
            return self._render(request, "unanswered", pages.Visit(View()), {"message": message}, status)

    def export(self, request: Request) -> Response:
        view = _visit(request).view
        with self._lock:
            self._index.refresh()
            entries = lookup.calls(self._index, view)
            label_names = sorted(name for name, _ in self._index.label_sizes())
        if request.url.path.endswith(".csv"):
            name, media_type, lines = "decisions.csv", "text/csv", export.csv_lines(entries, label_names)
        else:
            name, media_type, lines = "decisions.jsonl", "application/jsonl", export.json_lines(entries)
        headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingResponse(lines, headers=headers, media_type=media_type)

    def version(self, request: Request) -> Response:
        inbox = self._approvals.refresh()
        with self._lock:
            self._index.refresh()
            return PlainTextResponse(self._version(inbox), headers=_HEADERS)

    def _version(self, inbox: approvals.Inbox) -> str:
        return f"{self._index.version}.{inbox.version}"

    def locked(self) -> Response:
        return HTMLResponse(environment("").get_template("locked.html").render(), 403, _HEADERS)

    def problem(self, request: Request, error: Exception) -> Response:
        message = "There is no such page." if isinstance(error, HTTPException) else str(error)
        status = 400 if isinstance(error, ViewError) else 404
        with self._lock:
            return self._render(request, "problem", pages.Visit(View()), {"message": message}, status)

    def _render(
        self, request: Request, name: str, visit: pages.Visit, variables: pages.Variables, status: int = 200
    ) -> Response:
        inbox = variables.get("inbox", self._approvals.inbox)
        template = environment(access.base_of(request)).get_template(f"{name}.html")
        html = template.render(
            variables,
            page=name,
            visit=visit,
            view=visit.view,
            index=self._index,
            inbox=inbox,
            version=self._version(inbox),
            zone="/".join(dict.fromkeys(time.tzname)),
        )
        return HTMLResponse(html, status, _HEADERS)


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return ""


def _visit(request: Request) -> pages.Visit:
    query = request.query_params
    view = View.parse((pair for pair in query.multi_items() if pair[0] not in _NOT_FILTERS), query.get("order"))
    step = _number(query["step"], "step") if "step" in query else None
    page = _number(query.get("page", "1"), "page")
    return pages.Visit(view, request.path_params.get("name", ""), page, step, query.get("before"))


def _number(text: str, noun: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise ViewError(f"`{text}` is not a {noun} number.")
    return int(text)
