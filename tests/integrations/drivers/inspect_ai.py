"""A whole Inspect eval, with a sample for each run."""

import asyncio
import tempfile
from dataclasses import replace
from functools import wraps

from inspect_ai import Task, eval_async
from inspect_ai.agent import as_tool as agent_as_tool
from inspect_ai.agent import react
from inspect_ai.approval import Approval, ApprovalPolicy, approver
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import includes
from inspect_ai.tool import ToolDef

from callgate.integrations.inspect_ai import guard
from tests.integrations.drivers import SIDE_TASK, Base, Ending, edited
from tests.integrations.provider import MAX_TOKENS


def as_tool(function):
    @wraps(function)
    async def execute(**arguments):
        return function(**arguments)

    return ToolDef(execute, name=function.__name__).as_tool()


@approver
def editor():
    async def approve(message, call, view, history):
        return Approval(decision="modify", modified=replace(call, arguments=edited(call.arguments)))

    return approve


@approver
def person(answer):
    async def approve(message, call, view, history):
        return Approval(decision="approve" if answer(call.function) else "reject")

    return approve


async def cached(state, tools):
    state.output = await get_model().generate(state.messages, tools, cache=True)
    state.messages.append(state.output.message)
    return state


async def guarded(state, tools):
    state.output = await get_model().generate(state.messages, tools)
    await get_model().generate(SIDE_TASK)
    state.messages.append(state.output.message)
    return state


async def rewritten(state, tools):
    state.output = await get_model().generate(state.messages, tools)
    for call in state.output.message.tool_calls or []:
        call.arguments.update(edited(call.arguments))
    state.messages.append(state.output.message)
    return state


async def trimmed(state, tools):
    state.output = await get_model().generate(state.messages[:2], tools)
    state.messages.append(state.output.message)
    return state


MODELS = {"model cache": cached, "guardrail after": guarded, "edit before": rewritten, "trim": trimmed}


class Driver(Base):
    approval = None

    def build(self):
        self.tools = [as_tool(function) for function in self.tools]
        if self.twist == "sub-agent":
            colleague = react(name="help", description="Ask a colleague.", tools=list(self.tools), submit=False)
            self.tools.append(agent_as_tool(colleague))
        if self.twist in ("edit after", "own approval"):
            own = editor() if self.twist == "edit after" else person(lambda name: self.answer(name))
            self.approval = [ApprovalPolicy(own, "*")]
        agent = react(
            tools=self.tools, submit=False, model=self.crashing if self.twist == "error" else MODELS.get(self.twist)
        )
        return guard(agent, self.gate, approver=self.approver, **self.options) if self.gate else agent

    async def crashing(self, state, tools):
        await get_model().generate(state.messages, tools)
        await self.crash()

    async def approver(self, message, call, view, history):
        return Approval(decision="approve" if self.answer(call.function) else "reject")

    def model(self):
        if self.api == "anthropic":
            name, how = "anthropic/claude-sonnet-4-6", {"streaming": self.stream}
        else:
            name, how = "openai/gpt-4o", {"streaming": self.stream, "responses_api": self.api == "responses"}
        config = GenerateConfig(max_tokens=MAX_TOKENS, max_retries=1)
        return get_model(name, base_url=self.provider.url, config=config, memoize=False, **how)

    def run_together(self, tasks):
        samples = [Sample(task, target="Done", id=place + 1) for place, task in enumerate(tasks)]
        task = Task(samples, solver=self.agent, scorer=includes(), approval=self.approval)
        with tempfile.TemporaryDirectory() as logs:
            [log] = asyncio.run(eval_async(task, model=self.model(), log_dir=logs, ctl_server=False))
            if log.error:
                raise RuntimeError(log.error.traceback)
            reports = [(sample, sample.store.get("callgate", {})) for sample in log.samples]
            return [Ending(report.get("stop_reason"), sample, report) for sample, report in reports]
