"""An AgentScope agent for each run, all with one model and one middleware."""

import json
from copy import deepcopy

from agentscope.agent import Agent, ModelConfig
from agentscope.credential import AnthropicCredential, GeminiCredential, OpenAICredential
from agentscope.event import ConfirmResult, UserConfirmResultEvent
from agentscope.message import UserMsg
from agentscope.middleware import MiddlewareBase
from agentscope.model import AnthropicChatModel, GeminiChatModel, OpenAIChatModel, OpenAIResponseModel
from agentscope.permission import PermissionContext, PermissionMode
from agentscope.state import AgentState
from agentscope.tool import FunctionTool, Toolkit

from callgate.integrations.agentscope import GateMiddleware
from tests.integrations.drivers import SIDE_TASK, Base, Ending, edited
from tests.integrations.provider import MAX_TOKENS


class Cache(MiddlewareBase):
    def __init__(self):
        self.responses = {}

    async def on_model_call(self, agent, input_kwargs, next_handler):
        key = sum(len(message.content) for message in input_kwargs["messages"])
        if key not in self.responses:
            self.responses[key] = deepcopy(await next_handler(**input_kwargs))
        return deepcopy(self.responses[key])


class Guardrail(MiddlewareBase):
    async def on_model_call(self, agent, input_kwargs, next_handler):
        response = await next_handler(**input_kwargs)
        await agent.model([UserMsg("user", SIDE_TASK)])
        return response


class Edit(MiddlewareBase):
    async def on_acting(self, agent, input_kwargs, next_handler):
        call = input_kwargs["tool_call"]
        async for item in next_handler(
            tool_call=call.model_copy(update={"input": json.dumps(edited(json.loads(call.input)))})
        ):
            yield item


class Retry(MiddlewareBase):
    async def on_acting(self, agent, input_kwargs, next_handler):
        for _ in range(3):
            items = [item async for item in next_handler(**input_kwargs)]
        for item in items:
            yield item


class Trim(MiddlewareBase):
    async def on_reply(self, agent, input_kwargs, next_handler):
        agent.state.context.clear()
        async for item in next_handler(**input_kwargs):
            yield item


TWISTS = {"cache": Cache, "guardrail": Guardrail, "edit": Edit, "retry": Retry, "trim": Trim}


class Driver(Base):
    mode = PermissionMode.BYPASS

    def build(self):
        self.middlewares = [GateMiddleware(self.gate, **self.options)] if self.gate else []
        if extension := TWISTS.get(str(self.twist).split()[0]):
            self.middlewares = self.around(self.middlewares, extension())
        if self.twist in ("error", "cancel"):
            self.middlewares.append(type("Crash", (MiddlewareBase,), {"on_check_permission": self.crash})())
        if self.twist == "own approval":
            self.mode = PermissionMode.DEFAULT
        if self.twist == "sub-agent":
            self.tools = [*self.tools, self.help]
        self.states = {}
        url = self.provider.url
        if self.api == "gemini":
            at_loopback = {"http_options": {"base_url": url}}
            credential = GeminiCredential(api_key="unused")
            self.model = GeminiChatModel(credential, "gemini-2.5-flash", stream=self.stream, client_kwargs=at_loopback)
            return
        model, credential, name = {
            "anthropic": (AnthropicChatModel, AnthropicCredential, "claude-sonnet-4-6"),
            "chat": (OpenAIChatModel, OpenAICredential, "gpt-4o"),
            "responses": (OpenAIResponseModel, OpenAICredential, "gpt-4o"),
        }[self.api]
        limit = model.Parameters(max_tokens=MAX_TOKENS)
        self.model = model(credential(api_key="unused", base_url=url), name, limit, stream=self.stream)

    def new_agent(self, state=None):
        state = state or AgentState(permission_context=PermissionContext(mode=self.mode))
        toolkit = Toolkit(tools=[FunctionTool(tool) for tool in self.tools])
        fallback = ModelConfig(fallback_model=self.model if self.twist == "fallback" else None)
        parts = {"toolkit": toolkit, "middlewares": self.middlewares, "state": state, "model_config": fallback}
        return Agent("helper", "Help.", self.model, **parts)

    async def help(self, input: str) -> str:
        """Ask a colleague."""
        await self.run_one(input)
        return "helped"

    async def begin(self, task):
        agent = self.new_agent(self.states.get(task) if self.twist == "trim" else None)
        self.states[task] = agent.state
        return self.ending(agent, await agent.reply(UserMsg("user", task)))

    async def resume(self, paused):
        agent = self.new_agent(AgentState.model_validate(paused))
        waiting = agent.state.get_awaiting_tool_calls(agent.name)
        answers = [ConfirmResult(confirmed=self.answer(call.name), tool_call=call) for call in waiting]
        event = UserConfirmResultEvent(reply_id=agent.state.reply_id, confirm_results=answers)
        return self.ending(agent, await agent.reply(event))

    def ending(self, agent, reply):
        if agent.state.get_awaiting_tool_calls(agent.name):
            return agent.state.model_dump(mode="json")
        self.agent, report = agent, reply.metadata.get("callgate", {})
        return Ending(report.get("stop_reason"), reply, report)
