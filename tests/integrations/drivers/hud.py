"""hud's own rollout, with the tools in a local environment's MCP server."""

import tempfile

import hud
from anthropic import AsyncAnthropic, AsyncAnthropicBedrock
from fastmcp import FastMCP
from google import genai
from hud.agents import ClaudeAgent, GeminiAgent, OpenAIAgent, OpenAIChatAgent
from hud.agents.types import ClaudeConfig, GeminiConfig, OpenAIChatConfig, OpenAIConfig
from hud.capabilities import Capability
from hud.settings import settings
from openai import AsyncOpenAI

from callgate.integrations.hud import guard
from tests.integrations.drivers import SIDE_TASK, Base, Ending, bedrock, edited
from tests.integrations.drivers.serving import serving
from tests.integrations.provider import MAX_TOKENS

_spans = tempfile.TemporaryDirectory()
settings.telemetry_local_dir = _spans.name


class Guardrail(OpenAIChatAgent):
    async def get_response(self, state, **options):
        step = await super().get_response(state, **options)
        messages = [{"role": "user", "content": SIDE_TASK}]
        await self.config.model_client.chat.completions.create(model="gpt-4o", messages=messages)
        return step


class Edit(OpenAIChatAgent):
    async def _dispatch_call(self, call, state):
        return await super()._dispatch_call(call.model_copy(update={"arguments": edited(call.arguments)}), state)


class Retry(OpenAIChatAgent):
    async def _dispatch_call(self, call, state):
        for _ in range(3):
            result = await super()._dispatch_call(call, state)
        return result


class Trim(OpenAIChatAgent):
    async def get_response(self, state, **options):
        del state.messages[1:]
        return await super().get_response(state, **options)


TWISTS = {"guardrail after": Guardrail, "edit after": Edit, "retry after": Retry, "trim": Trim}
"""hud has no hooks, so users subclass its agents."""


class Driver(Base):
    can_ask = False

    def build(self):
        url, client = self.provider.url, AsyncOpenAI(base_url=self.provider.url)
        if self.api == "chat":
            agent = OpenAIChatAgent(OpenAIChatConfig(model_client=client, completion_kwargs={"max_tokens": MAX_TOKENS}))
        elif self.api == "responses":
            agent = OpenAIAgent(OpenAIConfig(model_client=client))
        elif self.api == "gemini":
            agent = GeminiAgent(
                GeminiConfig(model_client=genai.Client(api_key="unused", http_options={"base_url": url}))
            )
        else:
            client = bedrock(AsyncAnthropicBedrock, url) if self.api == "bedrock" else AsyncAnthropic(base_url=url)
            agent = ClaudeAgent(ClaudeConfig(model_client=client, max_tokens=MAX_TOKENS))
        if self.twist in ("error", "cancel"):
            agent.__class__ = type("Crash", (OpenAIChatAgent,), {"_dispatch_call": self.crash})
        elif self.twist:
            agent.__class__ = TWISTS[self.twist]
        self.server = FastMCP(tools=self.tools)
        return guard(agent, self.gate, **self.options) if self.gate else agent

    def run_together(self, tasks):
        with serving(self.server) as self.tools_url:
            return super().run_together(tasks)

    async def run_one(self, task):
        env = hud.Environment(capabilities=[Capability.mcp(url=self.tools_url)])

        @env.template()
        async def work():
            yield task
            yield 1.0

        [run] = (await work().run(self.agent, runtime=hud.LocalRuntime(env))).runs
        if run.trace.is_error:
            raise RuntimeError(run.trace.error)
        return Ending(
            None if run.trace.stop_reason == "done" else run.trace.stop_reason, run, run.trace.extra.get("callgate")
        )
