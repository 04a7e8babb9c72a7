"""The turns of one run of the OpenAI Agents SDK, whose own approval records carry the gate's rejects and asks."""

import json
from contextvars import ContextVar
from copy import copy
from functools import partial, wraps
from typing import Any

from agents import AgentsException, FunctionTool, ItemHelpers, ToolApprovalItem, ToolOutputText
from agents.mcp import MCPUtil

from callgate.formats import normalize, read_call
from callgate.gate import Gate
from callgate.host import KEY, NO_APPROVER, TWO_VARS, Conversation, Keeper, Options, Tap, Turn
from callgate.ids import new_id
from callgate.model import Call
from callgate.policy import PolicySource
from callgate.tools import Toolset

_TURNS = f"_{KEY}"
_NO_ERROR_RESULT = ("computer_call", "local_shell_call")
"""The SDK has no way to refuse one of these and go on."""

_calling: ContextVar[tuple["Turns", str] | None] = ContextVar("callgate_calling", default=None)
"""The run whose tool is running, and the call's id. An agent that is used as a tool joins its rollout."""
_current: ContextVar["Turns | None"] = ContextVar("callgate_turns", default=None)


class RolloutStopped(AgentsException):
    """The gate ended the run, as a guardrail's tripwire would."""

    stop_reason: str
    """The rule or the `stop_on` entry that ended it."""

    def __init__(self, stop_reason: str) -> None:
        super().__init__(stop_reason)
        self.stop_reason = stop_reason


class NamedKeeper(Keeper):
    """A paused run keeps its `slot`, which holds in any process, and its `mark`, which tells namesakes apart."""

    def __init__(self, gate: Gate | PolicySource, options: Options, name: str) -> None:
        super().__init__(gate, options)
        self.slot, self.mark = f"{KEY}_{name}", f"{KEY}_{new_id()}"


class Turns:
    """It lives on the run's context. A resumed run has a new context, and so starts from what `_save` kept."""

    def __init__(self, keeper: NamedKeeper, context: Any, calling: tuple["Turns", str] | None) -> None:
        self.keeper, self._context, self._calling, self._tap = keeper, context, calling, Tap()
        self.conversation: Conversation
        saved = json.loads(context.get_rejection_message(KEY, keeper.slot) or "{}")
        self._id = context.get_rejection_message(KEY, f"{keeper.slot}_run") or new_id()
        if calling:
            parent, call_id = calling
            with parent.conversation.lock:
                nested = parent._nested.setdefault(call_id, [])
                self.conversation = parent.conversation.beside(f"{parent.conversation.name}/{call_id}/{len(nested)}")
                nested.append(self)
            if "rulings" in saved:  # The first release kept a sub-agent's turn with its parent's.
                self.conversation.decisions = {
                    id: one for id, one in parent.conversation.decisions.items() if id in saved["rulings"]
                }
        else:
            self.conversation = keeper.start(context, self._id, saved)
        self._callers_context = calling[0].conversation.context if calling else None
        # After a pause, only the rollout knows which agents led to the one that has the turn.
        is_resumed = bool(self.conversation.decisions)
        self.conversation.context = self.conversation.latest_context() if is_resumed else self._callers_context
        self.agent: Any = None
        self._tools: list[Any] = []
        self._nested: dict[str, list[Turns]] = {}
        """The runs that each running call has begun."""
        self._has_decided = self._has_ended = False
        self._running = 0
        self._report = vars(context).setdefault(KEY, {})

    @staticmethod
    async def of(context: Any, own: NamedKeeper | None, reached_by: list[NamedKeeper]) -> "Turns | None":
        """Those of the agent that now has the turn, if it or its run has a gate. One gate is one rollout."""
        # Never changed in place, since a copy of the context shares it.
        gates: dict[Gate, Turns] = dict(getattr(context, _TURNS, {}))
        calling = _calling.get()
        running = [turns.keeper for turns in reversed(gates.values())] + ([calling[0].keeper] if calling else [])
        paused = [one for one in reached_by if context.get_rejection_message(KEY, one.mark)]
        paused += [one for one in reversed(reached_by) if context.get_rejection_message(KEY, one.slot)]
        keeper = next((one for one in (*running, *paused) if own is None or one.gate is own.gate), own)
        turns = gates.pop(keeper.gate, None) if keeper else None
        if keeper:
            calling = calling if calling and calling[0].keeper.gate is keeper.gate else None
            if turns is None or turns._context is not context or turns._calling != calling:
                turns = await keeper.step(Turns, keeper, context, calling)
            setattr(context, _TURNS, gates | {keeper.gate: turns})
        _current.set(turns)
        return turns

    @staticmethod
    def latest(context: Any) -> "Turns | None":
        """Those of the gate whose agent has the turn. Some hooks get a new wrapper of the context, which lacks them."""
        return next(reversed(getattr(context, _TURNS, {}).values()), None) or _current.get()

    @staticmethod
    async def fail(context: Any) -> None:
        """Close the turns of a run that has failed. One that was decided before a pause can still be resumed."""
        for turns in getattr(context, _TURNS, {}).values():
            if turns._context is context and turns._has_decided:
                await turns.keeper.last_step(turns._close, [])
                await turns.keeper.last_step(turns._save)

    def take_options(self, own: NamedKeeper | None) -> None:
        """An agent takes the turn. If it has no `context`, it keeps that of the agent that led to it."""
        if own is self.keeper:
            self.conversation.context = None  # The rollout has it.
        elif own:
            if own.options.get("vars") not in (None, self.keeper.options.get("vars")):
                raise ValueError(TWO_VARS)
            if (context := own.option("context", self._context)) is not None:
                self.conversation.context = {**(self._callers_context or {}), **context}

    async def offer(self, agent: Any, tools: list[Any]) -> list[Any]:
        """The tools for a turn, or for the rest of one that was paused."""
        self._tap.attach()
        self.agent, self._tools = agent, [self._prepared(tool) for tool in tools]
        if self.conversation.tools is None and self.conversation.decisions:
            self.conversation.tools = Toolset.of(self._definitions())
        self._pause_at_asks()
        return list(self._tools)

    async def before_model(self, items: list[Any]) -> None:
        """Close the last turn, and mend the request."""
        await self.keeper.step(self._close, items)
        if reason := self._report["stop_reason"]:
            raise RolloutStopped(reason)  # The last turn had no calls, or the stop came from inside a tool.
        for place, item in enumerate(items):
            if item.get("type") == "function_call" and read_call(KEY, "", item["arguments"]).args is None:
                items[place] = {**item, "arguments": "{}"}  # Servers refuse a history that holds broken JSON.
        self._tap.exchanges.clear()
        self._tap.open = True

    async def after_model(self, response: Any) -> None:
        """Decide the turn."""
        self._tap.open, self._has_decided = False, True
        await self.keeper.step(self._decide, response)

    async def end(self) -> None:
        """The agent has its final output."""
        await self.keeper.step(self._close, [])
        self._has_ended = True

    async def claim_handoff(self, name: str, arguments: str) -> str | None:
        """Gives the refusal, if any. A handoff is not told its call's id, but the SDK takes the first of a turn."""
        id = next((id for id, one in self.conversation.decisions.items() if one.call.name == name), name)
        await self.keeper.step(self.conversation.claim, id, name, arguments, False)
        await self.keeper.step(self.conversation.record, id, "")
        return self.conversation.refusal(id)

    async def claim_built_in(self, tool: Any) -> None:
        """No hook is told which call of a built-in tool starts. It is the next that is neither denied nor waiting."""
        name = _definition(tool)["name"]
        for decision in await self.keeper.step(self.conversation.rollout.unclaimed, self.conversation.name):
            call, approved = decision.call, self._context.is_tool_approved(tool.name, decision.call.id)
            if call.name == name and (approved or (approved is None and decision.action == "execute")):
                claimed = await self.keeper.step(self.conversation.claim, call.id, name, call.args, bool(approved))
                if claimed.action == "execute":
                    return await self.keeper.step(self._save)
        raise RolloutStopped(self.conversation.stop_reason or f"no decision lets `{name}` run")

    def _close(self, items: list[Any]) -> None:
        unclaimed = {one.call.id for one in self.conversation.rollout.unclaimed(self.conversation.name)}
        for item in reversed(items):
            if item.get("approve"):  # The provider runs a hosted MCP call.
                self.conversation.record(item["approval_request_id"], "")
            elif str(item.get("type")).endswith("_output") and item.get("call_id") not in unclaimed:
                # A built-in tool's result shows only here.
                self.conversation.record(item.get("call_id"), item.get("output"), item.get("status") == "failed")
        self.conversation.close()
        self._report.update(self.conversation.report())

    def _decide(self, response: Any) -> None:
        agent, conversation = self.agent, self.conversation
        items = [(item, call) for item in response.output for call in _calls(item)]
        handoffs = [one.tool_name for one in agent.handoffs]
        tools = self._definitions()
        model = getattr(agent.model, "model", agent.model)
        text = "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
        decisions = conversation.decide(Turn([call for _, call in items], tools, model and str(model), text), self._tap)
        self._report.update(conversation.report())
        if decisions and conversation.stop_reason:
            raise RolloutStopped(conversation.stop_reason)
        for id in self._pause_at_asks():
            conversation.answer(id, False, reason=NO_APPROVER)
        for (item, call), (id, decision) in zip(items, decisions.items(), strict=True):
            # The SDK runs one of several calls that share an id, and only if they are all the same.
            if id != call.id or (refusal := conversation.refusal(id)) is None:
                continue
            if getattr(item, "type", None) in _NO_ERROR_RESULT:
                raise RolloutStopped(str(decision.rule))
            if call.name not in handoffs:
                self._context.reject_tool(ToolApprovalItem(agent, item, tool_name=call.name), rejection_message=refusal)
        self._save()

    def _definitions(self) -> list[dict[str, Any]]:
        tools = [*map(_definition, self._tools), *({"name": one.tool_name} for one in self.agent.handoffs)]
        return list({tool["name"]: tool for tool in tools}.values())

    def _pause_at_asks(self) -> list[str]:
        """Gives the ids of the asks at which the SDK cannot pause."""
        others = []
        for id, decision in list(self.conversation.decisions.items()):
            if decision.action == "ask":
                tools = [
                    one for one in self._tools if one.name == decision.call.name and hasattr(one, "needs_approval")
                ]
                for tool in tools:
                    _OrAsked.put_on(tool)
                if not tools:
                    others.append(id)
        return others

    def _save(self) -> None:
        """`RunState` has no room for an extension's data, but it keeps the message of a rejected call."""
        if self._calling:
            self._calling[0]._save()
            return
        slots = {self.keeper.slot: json.dumps(self.conversation.snapshot()), f"{self.keeper.slot}_run": self._id}
        for slot, text in (slots | {self.keeper.mark: KEY}).items():
            item = {"type": "custom_tool_call", "name": KEY, "call_id": slot, "input": ""}
            self._context.reject_tool(ToolApprovalItem(self.agent, item, tool_name=KEY), rejection_message=text)

    def _prepared(self, tool: Any) -> Any:
        if not isinstance(tool, FunctionTool):
            # The SDK resumes a built-in tool's call only on the very same object, so this one is changed for good.
            if hasattr(tool, "needs_approval"):
                _OrAsked.put_on(tool)
            return tool
        # A copy for this turn: with a function for `needs_approval`, the SDK asks about any call that omits a default.
        tool = copy(tool)
        # Only inside the SDK's private wrapper, which turns errors into text, does a failure show.
        if hasattr(wrapper := tool.on_invoke_tool, "_invoke_tool_impl"):
            wrapper._invoke_tool_impl = self._claiming(wrapper._invoke_tool_impl, tool)
        else:
            tool.on_invoke_tool = self._claiming(wrapper, tool)
        return tool

    def _claiming(self, invoke: Any, tool: Any) -> Any:
        conversation, step, definition = self.conversation, self.keeper.step, _definition(tool)

        @wraps(invoke)
        async def claiming(context: Any, arguments: str) -> Any:
            id = context.tool_call_id
            if conversation.action(id) == "ask" and context.is_tool_approved(context.qualified_tool_name, id):
                await step(conversation.answer, id, True)
            decision = await step(conversation.claim, id, tool.name, arguments, False, definition)
            if decision.action != "execute":
                return decision.message
            token = _calling.set((self, id))
            self._running += 1
            try:
                return await self.keeper.run(invoke(context, arguments), partial(self._finish, id))
            finally:
                _calling.reset(token)
                self._running -= 1
                if not self._running:  # A run pauses only when none of its tools is running.
                    await step(self._save)

        return claiming

    def _finish(self, id: str, result: object) -> None:
        if not all(run._has_ended for run in self._nested.pop(id, ())) and not isinstance(result, Exception):
            self.conversation.release(id)  # Its sub-agent waits for a person.
        else:
            self.conversation.record(id, result.text if isinstance(result, ToolOutputText) else result)


def _recording(extract: Any) -> Any:
    """Only this private step is given an MCP server's own result. The tool's output has lost `isError`."""

    async def recording(**given: Any) -> Any:
        if (calling := _calling.get()) and getattr(given["context"], "tool_call_id", None) == calling[1]:
            await calling[0].keeper.step(calling[0].conversation.record, calling[1], given["result"])
        return await extract(**given)

    return staticmethod(recording)


MCPUtil._extract_custom_data = _recording(MCPUtil._extract_custom_data)  # type: ignore[method-assign, unused-ignore]


class _OrAsked:
    """A tool's `needs_approval`, which also holds for a call that the gate asks about."""

    def __init__(self, own: Any) -> None:
        self.own = own

    @classmethod
    def put_on(cls, tool: Any) -> None:
        if tool.needs_approval is not True and not isinstance(tool.needs_approval, cls):
            tool.needs_approval = cls(tool.needs_approval)

    def __call__(self, context: Any, arguments: Any, call_id: str) -> Any:
        if (turns := Turns.latest(context)) and turns.conversation.action(call_id) == "ask":
            return True
        return self.own(context, arguments, call_id) if callable(self.own) else self.own


def _calls(item: Any) -> list[Call]:
    """Whatever the provider, the SDK holds its output as items of the Responses API."""
    output = [item if isinstance(item, dict) else item.model_dump()]
    calls = normalize({"status": "completed", "output": output}, format="openai-responses").calls
    return [call for call in calls if call.syntax != "lost"]


def _definition(tool: Any) -> dict[str, Any]:
    if isinstance(tool, FunctionTool):
        return {"name": tool.name, "inputSchema": tool.params_json_schema, "annotations": tool.mcp_annotations}
    return {"name": "computer" if tool.name == "computer_use_preview" else tool.name}
