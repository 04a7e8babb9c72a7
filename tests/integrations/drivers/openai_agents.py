"""One agent of the OpenAI Agents SDK. It reaches Claude through LiteLLM."""

import json

from agents import (
    Agent,
    AgentHooks,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
)
from agents import function_tool as tool
from openai import AsyncOpenAI

from callgate.integrations.openai_agents import RolloutStopped, guard
from tests import needs
from tests.integrations.drivers import SIDE_TASK, Base, Ending, edited
from tests.integrations.provider import MAX_TOKENS


class Twisted(OpenAIChatCompletionsModel):
    """The SDK has no cache, fallback or second call of its own, so users put them in a model."""

    async def get_response(self, **request):
        ask = super().get_response
        if self.twist == "cache before":
            if (key := len(request["input"])) not in self.responses:
                self.responses[key] = await ask(**request)
            return self.responses[key]
        response = await ask(**request)
        if self.twist == "guardrail after":
            await ask(**request | {"input": SIDE_TASK, "tools": []})
        return response


async def edit(self, context, agent, tool):
    context.tool_call.arguments = json.dumps(edited(json.loads(context.tool_call.arguments)))


class EditForAgent(AgentHooks):
    on_tool_start = edit


class EditForRun(RunHooks):
    on_tool_start = edit


class Driver(Base):
    saves_state = True

    def build(self):
        if self.api == "anthropic":
            needs.module("litellm").disable_hf_tokenizer_download = True
            from agents.extensions.models.litellm_model import LitellmModel

            self.model = LitellmModel("anthropic/claude-sonnet-4-6", base_url=self.provider.url)
        else:
            model = OpenAIResponsesModel if self.api == "responses" else OpenAIChatCompletionsModel
            model = Twisted if self.twist in ("cache before", "guardrail after") else model
            self.model = model("gpt-4o", AsyncOpenAI(base_url=self.provider.url))
            self.model.twist, self.model.responses = self.twist, {}
        tools = [tool(function, strict_mode=False) for function in self.tools]
        tools[3].needs_approval = self.twist == "own approval"
        if self.twist == "sub-agent":
            tools.append(Agent("colleague", model=self.model, tools=list(tools)).as_tool("help", "Ask a colleague."))
        agent = Agent("helper", model=self.model, tools=tools, model_settings=ModelSettings(max_tokens=MAX_TOKENS))
        agent.hooks = EditForAgent() if self.twist == "edit before" else None
        if self.twist in ("error", "cancel"):
            agent.hooks = AgentHooks()
            agent.hooks.on_llm_end = self.crash
        return guard(agent, self.gate, **self.options) if self.gate else agent

    async def begin(self, task):
        return await self.run_from(task)

    async def resume(self, paused):
        state = await RunState.from_json(self.agent, paused) if self.saves_state else paused
        for ask in state.get_interruptions():
            (state.approve if self.answer(ask.tool_name) else state.reject)(ask)
        return await self.run_from(state)

    async def run_from(self, start):
        config = RunConfig(tool_not_found_behavior="return_error_to_model")
        hooks = EditForRun() if self.twist == "edit after" else None
        try:
            if self.stream:
                result = Runner.run_streamed(self.agent, start, hooks=hooks, run_config=config)
                async for _ in result.stream_events():
                    pass
            else:
                result = await Runner.run(self.agent, start, hooks=hooks, run_config=config)
        except RolloutStopped as stopped:
            return Ending(stopped.stop_reason, stopped, getattr(stopped.run_data.context_wrapper, "callgate", None))
        if result.interruptions:
            return json.loads(result.to_state().to_string()) if self.saves_state else result.to_state()
        return Ending(None, result, getattr(result.context_wrapper, "callgate", None))
