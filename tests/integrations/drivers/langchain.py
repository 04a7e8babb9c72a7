"""One LangChain agent, with a thread for each run."""

from base64 import b64decode, b64encode

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from callgate.integrations.langchain import GateMiddleware
from tests.integrations.drivers import SIDE_TASK, Base, Declined, Ending, edited
from tests.integrations.provider import MAX_TOKENS


@wrap_tool_call
async def failures_as_results(request, handler):
    try:
        return await handler(request)
    except Declined as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


@wrap_tool_call
async def edit(request, handler):
    request.tool_call["args"].update(edited(request.tool_call["args"]))
    return await handler(request)


@wrap_model_call
async def guardrail(request, handler):
    response = await handler(request)
    await request.model.ainvoke(SIDE_TASK)
    return response


@before_model
def trim(state, runtime):
    if state["messages"][-1].type == "human":
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}
    return None


def cache():
    responses = {}

    @wrap_model_call
    async def cached(request, handler):
        if (key := len(request.messages)) not in responses:
            responses[key] = await handler(request)
        return responses[key]

    return cached


class Driver(Base):
    def build(self):
        common = {"base_url": self.provider.url, "max_tokens": MAX_TOKENS}
        if self.api == "anthropic":
            self.model = ChatAnthropic(model="claude-sonnet-4-6", **common)
        else:
            self.model = ChatOpenAI(model="gpt-4o", use_responses_api=self.api == "responses", **common)
        middleware = [GateMiddleware(self.gate, **self.options)] if self.gate else []
        twists = {
            "cache": cache(),
            "fallback": ModelFallbackMiddleware(self.model),
            "guardrail": guardrail,
            "edit": edit,
            "own": HumanInTheLoopMiddleware({"refund": True}),
            "retry": ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False),
            "trim": trim,
        }
        if extension := twists.get(str(self.twist).split()[0]):
            middleware = self.around(middleware, extension)
        if self.twist in ("error", "cancel"):
            middleware.append(wrap_tool_call(self.crash))
        if self.twist == "model cache":
            self.model.cache = InMemoryCache()
        if self.twist == "sub-agent":
            self.tools = [*self.tools, self.help]
        if "retry" not in str(self.twist):
            middleware.append(failures_as_results)
        self.saver, self.runs = InMemorySaver(), 0
        saver = None if self.twist in ("error", "cancel") else self.saver  # With one, the run could be resumed.
        return create_agent(self.model, self.tools, middleware=middleware, checkpointer=saver)

    async def help(self, input: str) -> str:
        """Ask a colleague."""
        await self.agent.ainvoke({"messages": [("user", input)]})
        return "helped"

    async def begin(self, task):
        self.runs += "cache" in str(self.twist)
        return await self.run_from({"messages": [("user", task)]}, task + "+" * self.runs)

    async def resume(self, paused):
        config = {"configurable": {"thread_id": paused["thread"], "checkpoint_ns": ""}}
        if not self.saver.get_tuple(config):
            checkpoint, metadata, writes = self.saver.serde.loads_typed(("msgpack", b64decode(paused["checkpoint"])))
            saved = self.saver.put(config, checkpoint, metadata, checkpoint["channel_versions"])
            for task, channel, value in writes:
                self.saver.put_writes(saved, [(channel, value)], task)
        [waiting] = (await self.agent.aget_state(config)).interrupts
        asks = waiting.value["action_requests"]
        answers = [{"type": "approve" if self.answer(ask["name"]) else "reject"} for ask in asks]
        return await self.run_from(Command(resume={"decisions": answers}), paused["thread"])

    async def run_from(self, given, thread):
        config = {"configurable": {"thread_id": thread}}
        async for _ in self.agent.astream(given, config, stream_mode="messages" if self.stream else "values"):
            pass
        state = await self.agent.aget_state(config)
        if state.interrupts:
            saved = self.saver.get_tuple(config)
            _, data = self.saver.serde.dumps_typed([saved.checkpoint, saved.metadata, saved.pending_writes])
            return {"thread": thread, "checkpoint": b64encode(data).decode()}
        last = [message for message in state.values["messages"] if message.type == "ai"][-1]
        report = last.response_metadata.get("callgate", {})
        return Ending(report.get("stop_reason"), state.values, report)
