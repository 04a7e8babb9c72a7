"""The same four tools in each framework, behind one way to run them."""

import asyncio
import importlib
import importlib.util
import os
from dataclasses import dataclass

import pytest

from tests.integrations.provider import TASK

SIDE_TASK = "task-99"
"""The prompt of a guardrail model."""

MODULES = {
    "hud": "hud",
    "agentscope": "agentscope",
    "langchain": "langchain",
    "pydantic_ai": "pydantic_ai",
    "openai_agents": "agents",
    "inspect_ai": "inspect_ai",
    "verifiers": "verifiers",
    "fastmcp": "fastmcp",
    "hook": "callgate",
}


REQUIRED = os.environ.get("CALLGATE_FRAMEWORKS", "").split()
"""No environment can hold them all. Where some are named, only those are tested, and none may be missing."""


def load(name):
    """The module that drives a framework."""
    if name not in REQUIRED and not importlib.util.find_spec(MODULES[name]):
        pytest.skip(f"needs the module {MODULES[name]}; .ci/frameworks installs it")
    return importlib.import_module(f"{__name__}.{name}")


@dataclass
class Ending:
    stop_reason: str | None = None
    """Why the gate ended the run, as the framework reports it."""
    result: object = None
    report: dict | None = None
    """What the adapter left in the framework's metadata."""


class Base:
    """With no gate, the agent is as the framework makes it. `approves` is what the person says to every ask, or
    a function of the ask's number.

    `twist` names one more use of the framework, from the conformance suite, to build the agent with.
    """

    can_ask = True

    def __init__(self, provider, gate=None, *, api="anthropic", stream=True, approves=True, twist=None, **options):
        self.provider, self.gate, self.api, self.stream, self.options = provider, gate, api, stream, options
        self.approves, self.twist = approves, twist
        self.ran, self.asked = [], []
        self.tools = tools(self.ran)
        self.agent = self.build()

    def run(self, task=TASK):
        return self.run_together([task])[0]

    def run_together(self, tasks):
        async def all_runs():
            self.running = asyncio.current_task()
            return await asyncio.gather(*map(self.run_one, tasks))

        return asyncio.run(all_runs())

    async def run_one(self, task):
        """For frameworks that pause: `begin` and `resume` give an `Ending`, or the paused run as JSON."""
        paused = await self.begin(task)
        while not isinstance(paused, Ending):
            paused = await self.resume(paused)
        return paused

    def around(self, gate, other):
        """The gate and another extension, in the order that the twist names."""
        return [*gate, other] if self.twist.endswith("after") else [other, *gate]

    async def crash(self, *_, **__):
        """What the twists `error` and `cancel` do, once a turn is decided and before its calls are reached."""
        if self.twist == "cancel":
            self.running.cancel()
            await asyncio.sleep(60)
        raise RuntimeError("crashed")

    def answer(self, name):
        self.asked.append(name)
        return self.approves(len(self.asked)) if callable(self.approves) else self.approves

    @property
    def names(self):
        return [name for name, _ in self.ran]


def tools(ran):
    def status() -> str:
        """Report the state of the workspace."""
        ran.append(("status", None))
        return "ran status"

    def delete(paths: list[str]) -> str:
        """Delete files.

        Args:
            paths: The files.
        """
        ran.append(("delete", paths))
        return "ran delete"

    def reset(scope: str = "all") -> str:
        """Discard changes.

        Args:
            scope: What to discard.
        """
        ran.append(("reset", scope))
        return "ran reset"

    def refund(amount: int) -> str:
        """Pay a customer back.

        Args:
            amount: In dollars.
        """
        ran.append(("refund", amount))
        if amount == 0:
            raise Declined("nothing to refund")
        return "ran refund"

    return [status, delete, reset, refund]


def edited(args):
    """What every editing twist does to a call's arguments."""
    return {**args, "amount": args["amount"] * 10} if "amount" in args else args


class Declined(PermissionError):
    """A tool's own failure, of a kind that every framework can pass to the model."""


def bedrock(client, url):
    """Claude on Bedrock, with keys given so that none are searched for."""
    return client(base_url=url, aws_region="us-east-1", aws_access_key="unused", aws_secret_key="unused")
