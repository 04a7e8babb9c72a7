"""A call's way from the gate's middleware to its tool, and back.

Middleware that comes after the gate may still edit or repeat a call. So the claim stands in the two private methods
by which `ToolNode` invokes a tool, which pass through untouched outside a gated agent.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import base as tools_base
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.types import Command, interrupt

from callgate.host import KEY, Conversation, Tap
from callgate.integrations.langchain.messages import (
    definition_of,
    error_result,
    is_open,
    last_turn,
    turn_of,
    was_asked_after_model,
)
from callgate.integrations.langchain.state import Saved
from callgate.integrations.langchain.threads import Calling, calling, conversation_of, thread_of


def ask(conversation: Conversation, calls: list[Any], by: str | None = None) -> None:
    """The request and its answer have the shapes of `HumanInTheLoopMiddleware`'s, so the same clients serve."""
    request = {
        "action_requests": [
            {"name": call["name"], "args": call["args"], "description": conversation.decisions[call["id"]].message}
            for call in calls
        ],
        "review_configs": [{"action_name": call["name"], "allowed_decisions": ["approve", "reject"]} for call in calls],
    }
    answers = interrupt(request)["decisions"]
    if len(answers) != len(calls):
        raise ValueError(f"{len(calls)} calls wait for a decision, but {len(answers)} were given.")
    for call, answer in zip(calls, answers, strict=True):
        conversation.answer(call["id"], answer["type"] == "approve", answer.get("by") or by, answer.get("message"))
        if answer["type"] != "approve":
            conversation.withdraw(call["id"])  # A reject wins over an approval from outside.


def refusal(saved: Saved, request: Any) -> ToolMessage | None:
    """A refused call's result, which is given before other middleware can ask a person about the call."""
    conversation = conversation_of(saved, request.runtime)
    with saved.lock:
        if not saved.is_checked:
            message, results = last_turn(request.state["messages"])
            if not is_open(message, conversation):  # A cache served the turn, so `wrap_model_call` did not see it.
                conversation.decide(turn_of(message, message.tool_calls, request.runtime.tools, {}, None), Tap())
                _write(saved, request)
            # A call that has its answer already was denied, and must not count against its siblings.
            for id in results.keys() - saved.ran_earlier:
                conversation.withdraw(id)
            saved.is_checked = True
    return error_result(request.tool_call, conversation)


def was_answered_for(saved: Saved, request: Any, result: Any) -> bool:
    """Whether later middleware gave a success of its own. It may have run the tool itself, so the call counts."""
    return request.tool_call["id"] not in saved.reached and getattr(result, "status", None) != "error"


def finish(saved: Saved, request: Any, result: Any) -> None:
    """Record what a tool returned or raised."""
    conversation, id = conversation_of(saved, request.runtime), request.tool_call["id"]
    if isinstance(result, GraphInterrupt):
        conversation.release(id)
        return
    result = result.args[0] if isinstance(result, ParentCommand) else result
    if isinstance(result, Command) and isinstance(result.update, dict):
        result = next((one for one in result.update.get("messages", ()) if isinstance(one, ToolMessage)), "")
    failed = isinstance(result, Exception) or getattr(result, "status", None) == "error"
    running = calling.get()
    value = running.value if running and running.id == id and isinstance(result, ToolMessage) else None
    conversation.record(id, getattr(result, "content", result) if value is None else value, failed)
    _write(saved, request, id)


def _claim(saved: Saved, request: Any) -> ToolMessage | None:
    """Gives the result of a call that may not run."""
    conversation, call, tool = conversation_of(saved, request.runtime), request.tool_call, request.tool
    # A resume runs the node from its start, so to ask about a retry would repeat the attempts before it.
    can_ask = thread_of(request.runtime) and call["id"] not in saved.reached
    saved.reached.add(call["id"])
    name = tool.name if tool else call["name"]
    definition = definition_of(tool, True) if tool and not conversation.knows(name) else None
    claim = partial(conversation.claim, call["id"], name, call["args"], None if can_ask else False, definition)
    decision = claim()
    # It was edited since `after_model`, or a jump passed over that. Answers reach interrupts by their order, so a
    # question that was answered already is put again, or the tool's own interrupt would get its answer.
    if decision.action == "ask" or (can_ask and decision.by and not was_asked_after_model(request.state, call)):
        conversation.release(call["id"])
        ask(conversation, [call], by="user")
        claim()
    if error := error_result(call, conversation):
        _write(saved, request)
    return error


def _write(saved: Saved, request: Any, *ran: str) -> None:
    """Write to the gate's channel from a tool's task, whose result belongs to the tool."""
    saved.note_change()
    ChannelWrite.do_write(request.runtime.config, [ChannelWriteEntry(KEY, list(ran))])


def _calling(saved: Saved, request: Any) -> Calling:
    return Calling(saved, conversation_of(saved, request.runtime), request.tool_call["id"])


def _claiming(execute: Callable[..., Any]) -> Any:
    @wraps(execute)
    def claiming(node: Any, request: Any, *args: Any) -> Any:
        # The gate is found in the state, since middleware may move a call to another thread.
        if (saved := Saved.of(request.state)) is None:
            return execute(node, request, *args)
        if error := _claim(saved, request):
            return error
        token = calling.set(_calling(saved, request))
        try:
            result = execute(node, request, *args)
        except Exception as failure:
            finish(saved, request, failure)
            raise
        else:
            finish(saved, request, result)
            return result
        finally:
            calling.reset(token)

    return claiming


def _async_claiming(execute: Callable[..., Any]) -> Any:
    @wraps(execute)
    async def claiming(node: Any, request: Any, *args: Any) -> Any:
        if (saved := Saved.of(request.state)) is None:
            return await execute(node, request, *args)
        if error := await saved.keeper.step(_claim, saved, request):
            return error
        token = calling.set(_calling(saved, request))
        try:
            return await saved.keeper.run(execute(node, request, *args), partial(finish, saved, request))
        finally:
            calling.reset(token)

    return claiming


def _keeping_value(format_output: Callable[..., Any]) -> Any:
    @wraps(format_output)
    def keeping(content: Any, artifact: Any, tool_call_id: str | None, *args: Any) -> Any:
        output = format_output(content, artifact, tool_call_id, *args)
        if (running := calling.get()) and running.id == tool_call_id and output is not content:
            running.value = content
        return output

    return keeping


vars(tools_base)["_format_output"] = _keeping_value(tools_base._format_output)
ToolNode._execute_tool_sync = _claiming(ToolNode._execute_tool_sync)  # type: ignore[method-assign, unused-ignore]
ToolNode._execute_tool_async = _async_claiming(ToolNode._execute_tool_async)  # type: ignore[method-assign, unused-ignore]
