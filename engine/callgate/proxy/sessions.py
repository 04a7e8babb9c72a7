"""Which rollout the session headers of a request name."""

import asyncio
from collections.abc import Mapping

from callgate.ids import text_digest
from callgate.store import Store

_AGENTS_HEADERS = ("X-Claude-Code-Session-Id", "Session-Id", "Session_id", "X-Session-Affinity")
_ROW = "root"


async def named_rollout(headers: Mapping[str, str], store: Store) -> str | None:
    """The name that the headers give, if any. Raises `StoreError` if a sub-agent's parent cannot be looked up."""
    own = headers.get("X-Session-Id")
    # A sub-agent of opencode has a session of its own, and belongs to its parent's rollout.
    if parent := headers.get("X-Parent-Session-Id"):
        return await asyncio.to_thread(_root, store, parent, own)
    # The hook names its rollout by an agent's bare session id, and the two must not both count a call there.
    return own or next((f"session-{id}" for id in map(headers.get, _AGENTS_HEADERS) if id), None)


def _root(store: Store, parent: str, child: str | None) -> str:
    """The session at the top. A sub-agent names only its parent, so the answer is kept for the child's own."""
    root = store.get(_space(parent), _ROW) or parent.encode(errors="surrogatepass")
    if child:
        with store.transaction(_space(child)) as rows:
            rows.put(_ROW, root)
    return root.decode(errors="surrogatepass")


def _space(session: str) -> str:
    return f"proxy/sessions/{text_digest(session)}"
