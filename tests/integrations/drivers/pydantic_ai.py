"""One Pydantic AI agent."""

import json
from contextlib import suppress
from dataclasses import replace

from anthropic import AsyncAnthropic, AsyncAnthropicBedrock
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunCancelled, Tool, ToolFailed
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from callgate.integrations.pydantic_ai import GateCapability
from tests.integrations.drivers import SIDE_TASK, Base, Ending, bedrock, edited
from tests.integrations.provider import MAX_TOKENS


class FailuresAsResults(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, error, **_):
        raise ToolFailed(str(error))


class Cache(AbstractCapability):
    def __init__(self):
        self.responses = {}

    async def wrap_model_request(self, ctx, *, request_context, handler):
        if (key := len(request_context.messages)) not in self.responses:
            self.responses[key] = await handler(request_context)
        return self.responses[key]


class Guardrail(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        await Agent(request_context.model).run(SIDE_TASK)
        return response


class Edit(AbstractCapability):
    async def before_tool_execute(self, ctx, *, args, **_):
        return edited(args)


class Rewrite(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        parts = [replace(part, args=edited(part.args_as_dict())) for part in response.tool_calls]
        return replace(response, parts=parts or response.parts)


class Retry(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, args, handler, **_):
        for _ in range(2):
            with suppress(ToolFailed):
                return await handler(args)
        return await handler(args)


def trim():
    return ProcessHistory(
        lambda messages: messages[-1:] if messages[-1].parts[-1].part_kind == "user-prompt" else messages
    )


TWISTS = {"cache": Cache, "guardrail": Guardrail, "edit": Edit, "rewrite": Rewrite, "retry": Retry, "trim": trim}


async def drain(ctx, events):
    async for _ in events:
        pass


class Driver(Base):
    def build(self):
        url = self.provider.url
        if self.api in ("anthropic", "bedrock"):
            client = bedrock(AsyncAnthropicBedrock, url) if self.api == "bedrock" else AsyncAnthropic(base_url=url)
            self.model = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(anthropic_client=client))
        else:
            model = OpenAIResponsesModel if self.api == "responses" else OpenAIChatModel
            self.model = model("gpt-4o", provider=OpenAIProvider(base_url=url))
        capabilities = [GateCapability(self.gate, **self.options)] if self.gate else []
        if extension := TWISTS.get(str(self.twist).split()[0]):
            capabilities = self.around(capabilities, extension())
        if self.twist in ("error", "cancel"):
            capabilities.append(type("Crash", (AbstractCapability,), {"before_tool_execute": self.crash})())
        tools = [*self.tools[:3], Tool(self.tools[3], requires_approval=self.twist == "own approval")]
        self.histories = {}
        return Agent(
            FallbackModel(self.model, self.model) if self.twist == "fallback" else self.model,
            tools=[*tools, self.help] if self.twist == "sub-agent" else tools,
            output_type=[str, DeferredToolRequests],
            model_settings={"max_tokens": MAX_TOKENS},
            capabilities=[FailuresAsResults(), *capabilities],
        )

    async def help(self, input: str) -> str:
        """Ask a colleague."""
        await self.run_one(input)
        return "helped"

    async def begin(self, task):
        ending = await self.run_from(user_prompt=task, message_history=self.histories.get(task))
        if self.twist == "trim":
            self.histories[task] = ending.result.all_messages()
        return ending

    async def resume(self, paused):
        answers = DeferredToolResults(approvals={id: self.answer(name) for id, name in paused["asks"].items()})
        history = ModelMessagesTypeAdapter.validate_json(json.dumps(paused["messages"]))
        return await self.run_from(message_history=history, deferred_tool_results=answers)

    async def run_from(self, **given):
        try:
            result = await self.agent.run(**given, event_stream_handler=drain if self.stream else None)
        except RunCancelled as stopped:
            result = stopped
        if isinstance(output := getattr(result, "output", None), DeferredToolRequests):
            asks = {call.tool_call_id: call.tool_name for call in output.approvals}
            return {"asks": asks, "messages": json.loads(result.all_messages_json())}
        last = [message for message in result.all_messages() if message.kind == "response"][-1]
        report = (last.metadata or {}).get("callgate", {})
        return Ending(report.get("stop_reason"), result, report)
