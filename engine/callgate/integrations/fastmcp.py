"""FastMCP 3 and 4: `server.add_middleware(GateMiddleware(gate))`, on a server or on a proxy.

Middleware that comes after the gate may still edit or repeat a call. So the claim stands in the server's `call_tool`,
to which the last middleware hands the call back.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any, Unpack, cast
from weakref import WeakSet

from callgate.gate import Gate
from callgate.host import KEY, NO_APPROVER, Keeper, Options, importing
from callgate.ids import text_digest
from callgate.model import Decision
from callgate.policy import PolicySource
from callgate.rollout import Rollout
from callgate.rollout.bounded import keep_latest

with importing("fastmcp"):
    import mcp.types
    from fastmcp import tools as fastmcp_tools
    from fastmcp.exceptions import ToolError
    from fastmcp.server.dependencies import get_access_token
    from fastmcp.server.middleware import Middleware
    from fastmcp.server.middleware.authorization import _requested_version

__all__ = ["GateMiddleware"]

MAX_CLIENTS = 10_000
ASK_SECONDS = 240
"""How long a question that was returned to a client counts against limits. After a later yes it is decided anew."""
_FIRST_STATELESS_PROTOCOL = "2026-07-28"
_NO_FIELDS = {"type": "object", "properties": {}}
_ASK = f"{KEY}:"
_DECLINED = "The user declined it."


@dataclass(slots=True)
class _Request:
    ctx: Any
    rollout: Rollout
    decision: Decision
    sought: tuple[str, Any]
    """The name and version of the tool that was judged."""
    claimed: bool = False


class GateMiddleware(Middleware):
    """Gates a server's tools. Each client is one rollout, which workers share if the gate has a store.

    The option `id` tells clients apart. The default is the MCP session, else the signed-in user, else a name and
    address. `context` is read again at each call. Without a store, a worker keeps the rollouts of its latest 10,000
    clients, and of 10,000 stopped ones.

    Args:
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: The `Options` of each rollout. A function among them is given FastMCP's `Context`.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown.
    """

    def __init__(self, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> None:
        self._keeper = Keeper(gate, options)
        self._clients: dict[str, Rollout] = {}
        # Apart from the others, so that a crowd of new clients cannot make the server forget a stop.
        self._stopped: dict[str, Rollout] = {}
        self._asked_at: dict[str, float] = {}
        """When this worker first knew of each question that a client has yet to answer."""
        self._request: ContextVar[_Request | None] = ContextVar("callgate_request", default=None)
        self._servers: WeakSet[Any] = WeakSet()

    @property
    def gate(self) -> Gate:
        """The gate in force. Set it to change the policy of a gate with a store, in which the rollouts go on."""
        return self._keeper.gate

    @gate.setter
    def gate(self, gate: Gate) -> None:
        self._keeper.gate = gate

    async def on_call_tool(self, context: Any, call_next: Any) -> Any:
        ctx, name, args = context.fastmcp_context, context.message.name, context.message.arguments or {}
        server, step = ctx.fastmcp, self._keeper.step
        if (outer := self._request.get()) and outer.ctx.fastmcp is not server and outer.sought[0].endswith(name):
            raise ToolError("This gate is on a server and on one that it mounts. Put it on the outer one alone.")
        if server not in self._servers:
            self._servers.add(server)
            server.call_tool = partial(self._call_tool, server, server.call_tool)
        sought = name, _requested_version(context.message.meta)
        tools = await self._tools(server, *sought)
        id, rollout = await step(self._client, ctx)
        decision, answers = None, {}
        if _is_stateless(ctx):
            answers = _take_answers(ctx)
            decision = await step(_resumed, rollout, ctx, answers, name, args)
            await step(self._withdraw_old_asks, rollout)
        decision = decision or await step(_decide, rollout, tools, name, args, self._keeper.option("context", ctx))
        if not all(map(_is_yes, answers.values())) and decision.action in ("ask", "execute"):
            # A no holds even if its question has lapsed, or somebody else has approved the call.
            decision = await step(rollout.withdraw, decision.id, None, _DECLINED) or decision
        if decision.action == "ask":
            if _is_stateless(ctx) and _can_ask(ctx):
                keep_latest(self._asked_at, decision.id, time.monotonic(), MAX_CLIENTS)
                return _question(decision)
            decision = await self._ask(rollout, decision, ctx)
        request = _Request(ctx, rollout, decision, sought)
        token = self._request.set(request)
        try:
            if decision.action != "execute":
                raise ToolError(decision.message)
            return await call_next(context)
        finally:
            self._request.reset(token)
            if request.decision.action == "stop":
                keep_latest(self._stopped, id, rollout, MAX_CLIENTS)
            elif decision.action == "execute" and not request.claimed and len(tools) == 1:
                # Other middleware denied the call, or answered it from a cache.
                await step(rollout.withdraw, decision.id)

    async def _call_tool(self, server: Any, call_tool: Any, name: str, arguments: Any = None, **options: Any) -> Any:
        request, step = self._request.get(), self._keeper.step
        if options.get("run_middleware", True) or request is None or request.ctx.fastmcp is not server:
            return await call_tool(name, arguments, **options)
        rollout, request.claimed = request.rollout, True
        id, context = request.decision.id, self._keeper.option("context", request.ctx)
        if (sought := (name, options.get("version"))) != request.sought:
            await step(rollout.withdraw, id)  # Other middleware has sent the call to another tool.
            id = (await step(_decide, rollout, await self._tools(server, *sought), name, arguments, context)).id
        decision = request.decision = await step(partial(rollout.claim, id, name, arguments or {}, context=context))
        if decision.action == "ask":
            await self._ask(rollout, decision, request.ctx)
            decision = request.decision = await step(rollout.claim, decision.id, name, arguments or {})
        if decision.action != "execute":
            raise ToolError(decision.message)
        return await self._keeper.run(call_tool(name, arguments, **options), partial(_finish, rollout, decision))

    async def _tools(self, server: Any, name: str, version: Any) -> list[Any]:
        """The tool that would run. For an unknown name, all that the middleware lets this client see."""
        tool = await server.get_tool(name, version)
        if tool:
            await _check_prefix(self._keeper.gate, server, name)
        tools = [tool] if tool else await server.list_tools()
        return [{"name": one.name, "inputSchema": one.parameters, "annotations": one.annotations} for one in tools]

    def _client(self, ctx: Any) -> tuple[str, Rollout]:
        id = str(self._keeper.option("id", ctx) or _client_id(ctx))
        if self._keeper.gate.store:
            return id, self._keeper.start(ctx, id).rollout
        rollout = self._stopped.get(id) or self._clients.get(id) or self._keeper.start(ctx, id).rollout
        keep_latest(self._clients, id, rollout, MAX_CLIENTS)
        return id, rollout

    def _withdraw_old_asks(self, rollout: Rollout) -> None:
        """Without a session, nothing but time shows that a client has left a question."""
        now = time.monotonic()
        for ask in rollout.pending:
            if ask.id not in self._asked_at:
                keep_latest(self._asked_at, ask.id, now, MAX_CLIENTS)
            if now - self._asked_at.get(ask.id, now) >= ASK_SECONDS:
                rollout.withdraw(ask.id, reason="Nobody answered.")

    async def _ask(self, rollout: Rollout, decision: Decision, ctx: Any) -> Decision:
        """Put the ask to the client's user, over a session."""
        if _is_stateless(ctx) or not _can_ask(ctx):
            return await self._keeper.step(rollout.deny, decision.id, None, NO_APPROVER)
        answer = None
        try:
            answer = await ctx.session.elicit(_shown(decision), _NO_FIELDS, related_request_id=ctx.request_id)
        finally:
            decision = await self._keeper.step(_answered, rollout, decision, answer)
        return decision


def _decide(rollout: Rollout, tools: list[Any], name: str, args: Any, context: Any) -> Decision:
    rollout.tools = tools
    return rollout.decide_call(name, args or {}, context=context)


def _finish(rollout: Rollout, decision: Decision, result: object) -> None:
    if getattr(result, "input_required", None):
        rollout.release(decision.id)  # The tool has asked the client for input, and is called again with it.
    else:
        rollout.record(decision.id, result)


async def _check_prefix(gate: Gate, server: Any, name: str) -> None:
    """Refuse a tool that the policy selects only under the name that it had before the server gave it a prefix."""
    view, *shadows = gate.policy.views
    indexes: list[Any] = [view.rules_by_tool, view.counters_by_tool, view.facts_by_tool, view.memories_by_tool]
    named = gate.policy.tool_names.difference(*(shadow.tool_names for shadow in shadows)) | view.tool_names
    for bare in (name[place + 1 :] for place, letter in enumerate(name) if letter == "_"):
        missed = any(part not in index.find([name]) for index in indexes for part in index.find([bare]))
        if not missed and (bare not in named or name in named):
            continue
        if name.removesuffix(bare) in _prefixes(server) and not (name in named and await server.get_tool(bare)):
            raise ToolError(
                f"The policy names `{bare}`, which this server offers as `{name}`. Name `{name}` in the policy."
            )


def _prefixes(provider: Any, outer: str = "") -> Iterator[str]:
    """What mounts, and a proxy of several servers, put before the names of tools. None of this is public."""
    for transform in reversed(provider.transforms):
        outer += getattr(transform, "_name_prefix", "")
    yield outer
    wrapped = getattr(provider, "_inner", None), getattr(provider, "server", None)
    for inner in (*getattr(provider, "providers", ()), *wrapped):
        if inner is not None:
            yield from _prefixes(inner, outer)
    if (factory := getattr(provider, "client_factory", None)) and not iscoroutinefunction(factory):
        transport = getattr(factory(), "transport", None)
        yield from (f"{outer}{name}_" for name in getattr(getattr(transport, "config", None), "mcpServers", ()))
        if hasattr(getattr(transport, "server", None), "transforms"):
            yield from _prefixes(transport.server, outer)  # type: ignore[union-attr]


def _is_stateless(ctx: Any) -> bool:
    return str(getattr(ctx.request_context, "protocol_version", "")) >= _FIRST_STATELESS_PROTOCOL


def _client_id(ctx: Any) -> str:
    if ctx.request_context is None:
        return "in-process"
    http = ctx.request_context.request
    has_session = http is None or "mcp-session-id" in http.headers or "session_id" in http.query_params
    if has_session and not _is_stateless(ctx):
        return str(ctx.session_id)
    if token := get_access_token():
        return f"{token.client_id}/{(token.claims or {}).get('sub') or text_digest(token.token)}"
    greeting = ctx.session.client_params
    name = greeting.model_dump(by_alias=True)["clientInfo"]["name"] if greeting else "client"
    if http is None:
        return str(name)
    _warn_of_anonymous_clients()
    return f"{name}@{http.client.host if http.client else 'unknown'}"


@cache
def _warn_of_anonymous_clients() -> None:
    # In the log, since the MCP server swallows warnings that are raised while it handles a request.
    logging.getLogger(KEY).warning(
        "These MCP requests have no session and no user, so callgate tells clients apart by name and address alone. "
        "Add authentication, or pass `id=` a function that names the client."
    )


def _take_answers(ctx: Any) -> dict[str, Any]:
    """The client's answers to the gate's questions, by the decision's id."""
    given = ctx.input_responses or {}
    answers = {key.removeprefix(_ASK): answer for key, answer in given.items() if key.startswith(_ASK)}
    if answers:
        # To the tool this is the call's first arrival, and FastMCP has no public way to say so.
        ctx.request_context._srctx.params.pop("inputResponses")
    return answers


def _is_yes(answer: object) -> bool:
    return getattr(answer, "action", None) == "accept"


def _resumed(rollout: Rollout, ctx: Any, answers: dict[str, Any], name: str, args: dict[str, Any]) -> Decision | None:
    """The decision on a call that has come again with the input that it waited for. Each is good for one return."""
    has_input = bool(answers or ctx.input_responses)
    for decision in rollout.unclaimed():
        if (decision.call.name, decision.call.args) != (name, args):
            continue
        if answer := answers.get(decision.id):
            return _answered(rollout, decision, answer)
        if decision.action == "ask" and not has_input:
            rollout.withdraw(decision.id)  # The client left the question, and this call takes its place.
        elif decision.action == "execute" and not answers and (has_input or ctx.request_state is not None):
            return decision
    return None


def _can_ask(ctx: Any) -> bool:
    can_elicit = mcp.types.ClientCapabilities(elicitation=mcp.types.ElicitationCapability())
    return ctx.request_context is not None and bool(ctx.session.check_client_capability(can_elicit))


def _shown(decision: Decision) -> str:
    return f"{decision.message}\n\n{decision.call.name}({json.dumps(decision.call.args, indent=2)})"


def _question(decision: Decision) -> Any:
    """The stateless protocol returns the question, and the call comes again. These types are new in FastMCP 4."""
    types, tools = cast(Any, mcp.types), cast(Any, fastmcp_tools)
    form = types.ElicitRequestFormParams(message=_shown(decision), requested_schema=_NO_FIELDS)
    requests = {_ASK + decision.id: types.ElicitRequest(params=form)}
    return tools.InputRequiredToolResult(types.InputRequiredResult(input_requests=requests))


def _answered(rollout: Rollout, asked: Decision, answer: object) -> Decision:
    """While the user thought, somebody else may have answered, or another call may have stopped the rollout."""
    decision = rollout.decision(asked.id) or asked
    if decision.action != "ask":
        return decision
    return rollout.approve(decision.id) if _is_yes(answer) else rollout.deny(decision.id)
