"""Every other route: passed on as it is, unless it could hand the agent a call that nobody judged."""

import re
from collections.abc import Mapping

import aiohttp
from aiohttp import web

from callgate.formats import read_request
from callgate.formats.envelope import parse
from callgate.formats.reader import WRONG_SHAPE
from callgate.formats.wire.openai_responses.relay import ResponsesRelay
from callgate.proxy.errors import Refusal
from callgate.proxy.upstream import passed

KEPT_HISTORY = re.compile(r".*/(conversations/[^/]+/items|responses/[^/]+/input_items)")
_CALL = re.compile(
    rb'"(?:tool_calls|toolCalls)"\s*:\s*\[?\s*\{'
    rb'|"(?:functionCall|function_call|toolUse)"\s*:\s*\{\s*"'
    rb'|"type"\s*:\s*"(?:tool_use|mcp_approval_request|function\.call'
    rb'|(?:function|custom_tool|shell|local_shell|computer|apply_patch|tool_search)_call)"'
)
_RESULTS_HOST = re.compile(rb'("results_url"\s*:\s*")https?://[^/"]*')
_LONGEST_SIGN = 256
_READ_AHEAD = 2**20
_JUDGED = "It judges Anthropic's Messages, OpenAI's Chat and Responses, Gemini's generateContent and Ollama's chat."
_BROKE_OFF = "The upstream's response broke off."


def check_offers_no_tools(body: bytes) -> None:
    """Raise `Refusal` for a request that offers tools on a route that the proxy does not judge."""
    try:
        request = parse(body)
        # A batch holds its requests. Its results are fetched from an address that leads around the proxy.
        batched = [entry.get("params") or {} for entry in request.get("requests") or ()]
        offers_tools = any(read_request(one).tools for one in (request, *batched))
    except (ValueError, *WRONG_SHAPE):
        return
    if offers_tools:
        raise Refusal(400, f"This request offers tools on a route that the proxy cannot judge. {_JUDGED}")


async def pass_on(request: web.BaseRequest, source: aiohttp.ClientResponse, may_hold_calls: bool) -> web.StreamResponse:
    """Stream a response to the agent. Unless `may_hold_calls` is false, the first sign of a call ends it.

    Raises:
        Refusal: The response holds a call or breaks off, and none of it has been sent. Later, the connection is cut.
    """
    response = web.StreamResponse(status=source.status, headers=passed(source.headers))
    # A body is read ahead, so that it can be refused in words. A stream must not wait.
    read_ahead = 0 if is_stream(source) else _READ_AHEAD
    unsent, before = bytearray(), b""
    try:
        async for piece in source.content.iter_any():
            if may_hold_calls and _CALL.search(before + piece):
                raise Refusal(403, f"This response holds a tool call, and the proxy cannot judge its route. {_JUDGED}")
            before = (before + piece)[-_LONGEST_SIGN:]
            unsent += piece
            if response.prepared or len(unsent) > read_ahead:
                await response.prepare(request)
                await response.write(bytes(unsent))
                unsent.clear()
    except (Refusal, aiohttp.ClientError) as error:
        if response.prepared:
            cut(request)
            return response
        raise error if isinstance(error, Refusal) else Refusal(502, _BROKE_OFF) from None
    if response.prepared:
        return response
    # Anthropic's SDKs follow a batch's `results_url`, and take a relative one from their base URL.
    body = _RESULTS_HOST.sub(rb"\1", unsent)
    return web.Response(status=source.status, headers=response.headers, body=body)


async def pass_history(request: web.BaseRequest, source: aiohttp.ClientResponse) -> web.Response:
    """Pass on a page of a history that OpenAI keeps, or the items that the agent has just added to one.

    Its calls are past ones, so it may be listed, unless it ends in a call that has no result.

    Raises:
        Refusal: The history ends in a call that could still be run, or the response breaks off.
    """
    try:
        body = await source.read()
    except aiohttp.ClientError:
        raise Refusal(502, _BROKE_OFF) from None
    if request.method != "POST" and _CALL.search(body) and _has_open_call(body, request.query):
        raise Refusal(403, "This history holds a tool call that has no result yet, and that cannot be judged here.")
    return web.Response(status=source.status, headers=passed(source.headers), body=body)


def _has_open_call(body: bytes, query: Mapping[str, str]) -> bool:
    try:
        page = parse(body)
        is_oldest_first = query.get("order") == "asc"
        # The results of a page's last calls are on the next newer one.
        is_newest = not page.get("has_more") if is_oldest_first else "after" not in query
        uses = ResponsesRelay().uses(page["data"] if is_oldest_first else reversed(page["data"]))
    except (ValueError, *WRONG_SHAPE):
        return True
    return is_newest and not all(use.result for use in uses)


def is_stream(source: aiohttp.ClientResponse) -> bool:
    """Whether a response is server-sent events or JSON Lines."""
    return source.content_type in ("text/event-stream", "application/x-ndjson")


def cut(request: web.BaseRequest) -> None:
    """End a response without its last chunk, so that the agent sees that it broke off."""
    if request.transport:
        request.transport.close()
