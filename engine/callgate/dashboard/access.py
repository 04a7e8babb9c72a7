"""Who may use the dashboard: a browser that has opened the printed address, and a script that sends the token.

A browser sends a host's cookies to all of its ports, but only under the cookie's path. So it gets its pages under a
random path, the *base*, which no other local server knows. `static/base.js` keeps the base out of the address bar.
"""

import secrets
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def new_secret() -> str:
    """Random text that nobody can guess, fit for a URL."""
    return secrets.token_urlsafe(24)


def is_secret(given: str | None, secret: str) -> bool:
    """Whether the two are equal. The time that it takes tells nothing of the secret."""
    return secrets.compare_digest((given or "").encode(), secret.encode())


def is_from_own_page(request: Request) -> bool:
    """Whether a browser's POST came from this very origin. To a browser, another port is still the same site."""
    return request.headers.get("origin") in (None, f"{request.url.scheme}://{request.url.netloc}")


def base_of(request: Request) -> str:
    """What the links in the response must start with: the base if the request came under it, else nothing."""
    return str(request.scope["root_path"])


class TokenRequired:
    """Middleware that trades the token in an address for a cookie, and gives `refusal()` to a request with neither."""

    def __init__(self, app: ASGIApp, token: str, refusal: Callable[[], Response]) -> None:
        self._app, self._token, self._refusal = app, token, refusal
        self._base = f"/~{new_secret()}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_under_base = is_secret(scope["path"][: len(self._base)], self._base)
        scope["root_path"] = self._base if is_under_base else ""
        await self._responder(Request(scope))(scope, receive, send)

    def _responder(self, request: Request) -> ASGIApp:
        # A script's cookies are shared between ports too, and two dashboards must not sign each other out.
        cookie = f"callgate-{request.url.port}"
        signed_in = is_secret(request.cookies.get(cookie), self._token)
        offered = request.query_params.get("token")
        if offered is not None and request.method == "GET" and (signed_in or is_secret(offered, self._token)):
            return self._sign_in(request, cookie)
        if signed_in or is_secret(request.headers.get("authorization"), f"Bearer {self._token}"):
            return self._app
        # The page that refuses needs its styles and its script, which hold nothing of the log.
        return self._app if request.scope["path"].startswith("/static/") else self._refusal()

    def _sign_in(self, request: Request, cookie: str) -> Response:
        # A script visits only the servers that it was written for, so it keeps the plain paths.
        is_browser = "sec-fetch-dest" in request.headers or request.headers.get("user-agent", "").startswith("Mozilla/")
        base = self._base if is_browser else base_of(request)
        path = base + request.scope["raw_path"].decode("latin-1").removeprefix(base)
        response = RedirectResponse(request.url.remove_query_params("token").replace(path=path), 303)
        response.set_cookie(cookie, self._token, path=f"{base}/", httponly=True, samesite="lax")
        return response
