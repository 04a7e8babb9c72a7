"""The session that verifiers' server keeps for each rollout, with a gate in it.

verifiers' public hooks are not enough. They cannot mend the history, they never learn that a turn was held back, and
each of them is given a deep copy of the whole conversation for every call and every result.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import verifiers.v1 as vf
from verifiers.v1 import graph, rollout
from verifiers.v1.clients import Client
from verifiers.v1.clients.client import RelayReply
from verifiers.v1.dialects import Dialect
from verifiers.v1.session import RolloutSession
from verifiers.v1.trace import InterceptRecord

from callgate.formats import read_call, result_text
from callgate.host import KEY, NO_APPROVER, Conversation, Keeper, Tap, Turn
from callgate.integrations.verifiers.train import read_completion
from callgate.model import Decision
from callgate.tools import Toolset

_CallKey = tuple[str, str]
"""How verifiers names a call: by a hash of the conversation up to it, and its id."""
_FAILURE_TEXTS = ("Error executing tool ", "error: ")
"""How a `Toolset` and the bundled harnesses start the result of a call that failed. Nothing else marks it."""


@dataclass(slots=True)
class _OpenTurn:
    """A turn whose results have not come back."""

    conversation: Conversation
    calls: dict[str, vf.ToolCall]
    """By the id of each in the conversation, which differs from its own if the turn repeats an id."""
    keys: dict[str, _CallKey]
    """By each call's own id."""


# The server answers each request in a task of its own, and these carry what one step of it leaves for the next.
_model_call: ContextVar[tuple[vf.Request, Tap]] = ContextVar("callgate_model_call")
_decided: ContextVar[_OpenTurn] = ContextVar("callgate_decided")
_is_harness_asking: ContextVar[bool] = ContextVar("callgate_is_harness_asking", default=False)


def install() -> None:
    """Have verifiers make a gated session for each task that has a gate, and its own for any other."""
    vars(rollout)["RolloutSession"] = _make_session


def _make_session(**fields: Any) -> RolloutSession:
    hook = next((hook for hook in fields["request_stops"] if hasattr(hook, KEY)), None)
    return GatedSession(hook, **fields) if hook else RolloutSession(**fields)


class _NeverEmpty(list[Callable[..., Any]]):
    """The server shows a session its responses only if it has a hook for them."""

    def __bool__(self) -> bool:
        return True


class GatedSession(RolloutSession):
    """It decides each response, and claims its calls once nothing can keep them from the harness."""

    client: Client | None

    def __init__(self, hook: Callable[..., Any], **fields: Any) -> None:
        fields["response_stops"] = _NeverEmpty(fields["response_stops"])
        super().__init__(**fields)
        self._hook = hook
        self._keeper: Keeper = getattr(hook, KEY)
        self._starting = asyncio.Lock()
        self._conversations: list[Conversation] = []
        self._idle: list[Conversation] = []
        """Sub-agents cannot be told apart, so each turn takes any conversation that waits for no result."""
        self._open: list[_OpenTurn] = []
        self._unreadable: set[str] = set()
        """The argument texts that were no JSON object."""

    async def refused(self) -> str | None:
        """verifiers calls this before each model call. The rollout starts at the first."""
        async with self._starting:
            if not self._conversations:
                conversation = await self._keeper.step(self._keeper.start, self.trace, self.trace.id)
                self.trace.info[KEY] = await self._keeper.step(conversation.report)
                self._conversations, self._idle = [conversation], [conversation]
                # The hook had to stay this long, since a harness is told where to ask only if the task has one.
                self.request_stops.remove(self._hook)
                self.client = cast(Client, _WatchedClient(self.client, self))
        stopped: str | None = await super().refused()
        return stopped

    async def before_model_call(self, dialect: Dialect[Any], body: dict[str, Any]) -> Tap:
        """Record the results that a request brings, mend its history, and give the tap for its response."""
        request, tap = dialect.parse_request(body), Tap()
        _model_call.set((request, tap))
        await self._record(request, _failed_calls(body))
        # Servers refuse a history whose arguments are not JSON. The trace keeps what the model wrote.
        for call in _calls_in_history(body) if self._unreadable else ():
            if isinstance(call.get("arguments"), str) and call["arguments"] in self._unreadable:
                call["arguments"] = "{}"
        return tap

    async def rewrite_response(self, response: vf.Response) -> tuple[vf.Response, list[InterceptRecord], str | None]:
        """Decide the response before the task's own hooks see it."""
        turn = await self._decide(response, *_model_call.get())
        _decided.set(turn)
        response, rewrites, stopped = await super().rewrite_response(response)
        if turn.conversation.stop_reason:
            stopped = KEY
        if stopped or rewrites:
            turn.calls = {}
            await self._keeper.step(self._close, turn.conversation)
        return response, rewrites, stopped

    async def gate_tool_calls(self, node: int) -> str | None:
        """Claim the calls that the task's own hooks let through, and leave the harness a denial for each refusal."""
        turn = _decided.get()
        stopped: str | None = await super().gate_tool_calls(node)
        if turn.calls and not stopped:
            results = [vf.ToolMessage(tool_call_id=call.id, content="") for call in turn.calls.values()]
            keys = self.tool_result_keys(vf.Request(messages=[*graph.path(self.trace, node), *results]))
            turn.keys = {key[1]: key for key in keys.values()}
            stopped = await self._keeper.step(self._claim, turn)
        await self._keeper.step(self._close, turn.conversation)
        if turn.calls and not stopped:
            self._open.append(turn)
        else:
            self._idle.append(turn.conversation)
        return stopped

    async def decide_tool(self, tool_call_id: str, name: str | None = None, arguments: object = None) -> dict[str, Any]:
        """Answer the harness. verifiers' own search reads the whole history, so it gets only the ids that need it."""
        keys = [turn.keys[tool_call_id] for turn in self._open if tool_call_id in turn.keys]
        if len(keys) != 1 or self.stopped:
            token = _is_harness_asking.set(True)
            try:
                answer: dict[str, Any] = await super().decide_tool(tool_call_id, name, arguments)
            finally:
                _is_harness_asking.reset(token)
            return answer
        self.gated_tools.add(keys[0])
        denial = self.tool_decisions.get(keys[0])
        return {"action": "deny", "message": denial.model_dump(exclude_none=True)} if denial else {"action": "allow"}

    async def rewrite_request(
        self, request: vf.Request, *, run_stops: bool = True
    ) -> tuple[vf.Request, list[InterceptRecord], str | None]:
        """If a harness asks about a call that the model never made, verifiers sends it here with an empty result."""
        rewritten, rewrites, stopped = await super().rewrite_request(request, run_stops=run_stops)
        if not _is_harness_asking.get() or rewrites or stopped:
            return rewritten, rewrites, stopped
        *history, result = request.messages
        call = (cast(vf.AssistantMessage, history[-1]).tool_calls or [])[-1]
        decision = await self._keeper.step(self._claim_from_script, call)
        if decision.action != "execute":
            rewritten = vf.Request(messages=[*history, result.model_copy(update={"content": decision.message})])
        return rewritten, rewrites, KEY if decision.action == "stop" else None

    async def _decide(self, response: vf.Response, request: vf.Request, tap: Tap) -> _OpenTurn:
        conversation = self._idle.pop() if self._idle else await self._add_conversation()
        calls, tools = response.message.tool_calls or [], [_definition(tool) for tool in request.tools or []]
        if self.ctx.client.type == "train":
            stop_reasons = self._keeper.gate.policy.stop_reasons
            facts, ids = await read_completion(response, request, tap, self.ctx, stop_reasons)
            await self._keeper.step(conversation.decide_response, facts, Toolset.of(tools))
        else:
            held = [read_call(call.id, call.name, _arguments(call)) for call in calls]
            turn = Turn(held, tools, response.model, response.message.content or "", response.finish_reason)
            ids = list(await self._keeper.step(conversation.decide, turn, tap))
            self._unreadable.update(call.raw for call in held if call.raw is not None and call.syntax != "strict")
        return _OpenTurn(conversation, dict(zip(ids, calls, strict=True)), {})

    async def _add_conversation(self) -> Conversation:
        async with self._starting:
            name = f"{self.trace.id}/{len(self._conversations)}"
            self._conversations.append(await self._keeper.step(self._conversations[0].beside, name))
            return self._conversations[-1]

    def _claim(self, turn: _OpenTurn) -> str | None:
        """Gives the stop condition, if the turn must not reach the harness."""
        conversation = turn.conversation
        for id, call in turn.calls.items():
            conversation.answer(id, False, reason=NO_APPROVER)
            if conversation.action(id) != "execute":
                if not self.gates_tools:
                    return KEY  # This harness would run the call regardless.
                self._deny(turn, id, call)
        for id, call in turn.calls.items():
            if self.tool_decisions.get(turn.keys[call.id]):
                continue
            # Another run that shares the rollout may have stopped it meanwhile.
            if conversation.claim(id, call.name, _arguments(call), False).action != "execute":
                return KEY
        return KEY if conversation.rollout.stop_reason else None

    def _claim_from_script(self, call: vf.ToolCall) -> Decision:
        """A script may call tools that the request does not list, so its calls stand outside the model's turn."""
        script = self._conversations[0].beside(f"{self.trace.id}/script")
        script.tools = script.rollout.tools
        tool = {"name": call.name, "inputSchema": {"type": "object"}}
        decision = script.claim(call.id, call.name, call.arguments, False, tool)
        self.trace.info[KEY] |= script.report()
        return decision

    def _deny(self, turn: _OpenTurn, id: str, call: vf.ToolCall) -> None:
        decision, key = turn.conversation.decisions[id], turn.keys[call.id]
        denial = vf.ToolMessage(tool_call_id=call.id, name=call.name, content=decision.message or "")
        self.tool_decisions[key] = self.pinned_tool_results[key] = self.tool_decisions.get(key) or denial
        # A harness may turn down an invalid call by itself and never ask, which verifiers would take for a run.
        if decision.call.args is None or "invalid_call" in decision.tags:
            self.gated_tools.add(key)

    def _close(self, conversation: Conversation) -> None:
        conversation.close()
        self.trace.info[KEY] = conversation.report()

    async def _record(self, request: vf.Request, failed: set[str]) -> None:
        tail = request.messages[graph.message_prefix_len(self.trace, request.messages) :]
        results = {message.tool_call_id: message for message in tail if isinstance(message, vf.ToolMessage)}
        waiting = [turn for turn in reversed(self._open) if not results.keys().isdisjoint(turn.keys)]
        if not waiting:
            return
        # The train client numbers each turn's calls from 0, so sub-agents have the same ids.
        *_, asked = (message for message in request.messages if isinstance(message, vf.AssistantMessage))
        turn = next((turn for turn in waiting if list(turn.calls.values()) == asked.tool_calls), waiting[0])
        self._open = [other for other in self._open if other is not turn]

        def record() -> None:
            for id, call in turn.calls.items():
                if result := results.get(call.id):
                    content = result.model_dump()["content"]
                    has_failed = call.id in failed or result_text(content).startswith(_FAILURE_TEXTS)
                    turn.conversation.record(id, content, failed=has_failed)

        await self._keeper.step(record)
        self._idle.append(turn.conversation)


class _WatchedClient:
    """Stands before the client that all sessions share, and shows one session its own model calls."""

    def __init__(self, client: Any, session: GatedSession) -> None:
        self._client, self._session = client, session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def get_response(self, dialect: Dialect[Any], body: dict[str, Any], *args: Any, **kwargs: Any) -> vf.Response:
        with (await self._session.before_model_call(dialect, body)).listening():
            return cast(vf.Response, await self._client.get_response(dialect, body, *args, **kwargs))

    async def relay(self, dialect: Dialect[Any], body: dict[str, Any], **kwargs: Any) -> RelayReply:
        with (await self._session.before_model_call(dialect, body)).listening():
            return cast(RelayReply, await self._client.relay(dialect, body, **kwargs))


def _definition(tool: vf.Tool) -> dict[str, Any]:
    definition = {"name": tool.name, "namespace": tool.namespace}
    return {**definition, "inputSchema": tool.parameters} if tool.parameters else definition


def _arguments(call: vf.ToolCall) -> str | Mapping[str, str]:
    return {"input": call.arguments} if call.type == "custom" else call.arguments


def _calls_in_history(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those of a Chat or a Responses request. Anthropic's have no text for arguments."""
    for message in body.get("messages") or ():
        yield from (call["function"] for call in message.get("tool_calls") or () if "function" in call)
    if isinstance(items := body.get("input"), list):
        yield from (item for item in items if item.get("type") == "function_call")


def _failed_calls(body: dict[str, Any]) -> set[str]:
    """Only Anthropic's format marks a failed result, and verifiers' messages drop the mark."""
    blocks = (
        block
        for message in body.get("messages") or ()
        if isinstance(message.get("content"), list)
        for block in message["content"]
    )
    marks = {block["tool_use_id"]: block.get("is_error") for block in blocks if "tool_use_id" in block}
    return {id for id, is_error in marks.items() if is_error}
