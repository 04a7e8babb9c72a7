"""LangChain: `create_agent(..., middleware=[GateMiddleware(gate)])`. The middleware decides turns and asks people."""

from typing import Any, Unpack

from callgate.gate import Gate
from callgate.host import KEY, NO_APPROVER, TWO_GATES, Keeper, Options, Tap, importing
from callgate.policy import PolicySource

with importing("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelResponse
    from langchain.agents.middleware.types import hook_config
    from langchain_core.tools import BaseTool
    from langgraph.types import Command

    from callgate.integrations.langchain import calls, partings
    from callgate.integrations.langchain.messages import (
        asked_ids,
        error_result,
        is_open,
        last_turn,
        mended,
        turn_of,
        with_lapsed_asks_answered,
    )
    from callgate.integrations.langchain.state import Saved, state_schema
    from callgate.integrations.langchain.threads import conversation_of, thread_of

__all__ = ["GateMiddleware"]

partings.install()


class GateMiddleware(AgentMiddleware[Any, Any]):
    """Gates an agent. A thread is one rollout, which its checkpointer keeps.

    A new prompt in place of an answer denies the ask, and a retry that needs an approval is rejected. If later
    middleware returns a success in place of the tool, the call goes on counting, since it may have run. A fallback
    model that later middleware chooses is not asked for its token count.

    Args:
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: The `Options` of each rollout. A function among them is given the `Runtime`.

    Raises:
        PolicyError: The policy cannot be used.
        TypeError: An option is unknown. A run raises it too, outside an agent from `create_agent`.
        ValueError: From a run, if the agent has two gates, or shares a rollout with a running agent that has other
            `vars`.
    """

    def __init__(self, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> None:
        super().__init__()
        self._keeper = Keeper(gate, options)
        self.state_schema = state_schema(self._keeper)

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        with Tap().listening() as tap:
            response = handler(_prepared(request))
        return _decided(self._saved(request.state), request, response, tap)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        with Tap().listening() as tap:
            response = await handler(_prepared(request))
        return await self._keeper.step(_decided, self._saved(request.state), request, response, tap)

    @hook_config(can_jump_to=["end"])
    def after_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """End a stopped run, and put asks to a person. This runs again on resume, so it decides nothing."""
        saved = self._saved(state)
        conversation = conversation_of(saved, runtime)
        message, results = last_turn(state["messages"])
        if not is_open(message, conversation):
            return None
        if conversation.stop_reason:
            return {"jump_to": "end"}
        # A resume must repeat the question as it was put, though an ask may have been answered from outside since.
        asked = message.response_metadata.get(KEY, {}).get("asked") or asked_ids(conversation)
        if waiting := [call for call in message.tool_calls if call["id"] in asked and call["id"] not in results]:
            calls.ask(conversation, waiting)
            saved.note_change()
            return {KEY: []}
        return None

    @hook_config(can_jump_to=["end"])
    async def aafter_model(self, state: Any, runtime: Any) -> Any:
        return await self._keeper.step(self.after_model, state, runtime)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        saved = self._saved(request.state)
        result = calls.refusal(saved, request) or handler(request)
        if calls.was_answered_for(saved, request, result):
            calls.finish(saved, request, result)
        return result

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        saved = self._saved(request.state)
        result = await self._keeper.step(calls.refusal, saved, request) or await handler(request)
        if calls.was_answered_for(saved, request, result):
            await self._keeper.step(calls.finish, saved, request, result)
        return result

    def _saved(self, state: Any) -> Saved:
        if (saved := Saved.of(state)) is None:
            raise TypeError(
                "GateMiddleware works only in `create_agent`, where it also sees the model's response and keeps the "
                "rollout. For a graph of your own, put the model behind `callgate proxy`."
            )
        if saved.keeper is not self._keeper:
            raise ValueError(TWO_GATES)
        return saved


def _prepared(request: Any) -> Any:
    request = request.override(messages=with_lapsed_asks_answered(request.messages))
    # Without a token count a hidden cut does not show, and `ChatOpenAI` asks no other server than OpenAI's for one.
    if getattr(request.model, "stream_usage", False) is not None:
        return request
    return request.override(model=request.model.model_copy(update={"stream_usage": True}))


def _close_last_turn(saved: Saved, request: Any) -> None:
    conversation = conversation_of(saved, request.runtime)
    results = last_turn(request.state["messages"])[1]
    # The first release kept no claims, so only a result shows that a call ran.
    ran = results.keys() if "rulings" in saved.snapshot else saved.ran_earlier & results.keys()
    conversation.catch_up(saved.ran_earlier)
    conversation.close({id: Exception() if results[id].status == "error" else results[id].content for id in ran})
    saved.ran_earlier, saved.reached, saved.is_checked = set(), set(), False


def _decided(saved: Saved, request: Any, response: Any, tap: Tap) -> Any:
    """The model's response as the agent gets it, with a result for each refused call that needs one at once."""
    _close_last_turn(saved, request)
    conversation = conversation_of(saved, request.runtime)
    original, answered = last_turn(response.result)
    sent = [*original.tool_calls, *original.invalid_tool_calls]
    limit = request.model_settings.get("max_tokens") or getattr(request.model, "max_tokens", None)
    decisions = conversation.decide(turn_of(original, sent, request.tools, answered, limit), tap)
    for id in decisions:
        if id in answered or not thread_of(request.runtime):
            conversation.answer(id, False, reason=NO_APPROVER)
    message = mended(original, sent, decisions, conversation)

    # Answer the refused calls that `wrap_tool_call` would not see, or after which the agent would end.
    ordinary = {tool.name for tool in request.tools if isinstance(tool, BaseTool) and not tool.return_direct}
    unseen = [call for call in message.tool_calls if conversation.stop_reason or call["name"] not in ordinary]
    errors = {call["id"]: error for call in unseen if (error := error_result(call, conversation))}
    # A call that already has its answer is the agent's structured output, which a refusal withdraws.
    output = None if errors.keys() & answered.keys() else response.structured_response
    for id in answered.keys() - errors.keys():
        conversation.record(id, answered[id].content, output is None)
    kept = [
        message if one is original else one
        for one in response.result
        if getattr(one, "tool_call_id", None) not in errors
    ]
    saved.note_change()
    return ExtendedModelResponse(ModelResponse([*kept, *errors.values()], output), Command(update={KEY: []}))
