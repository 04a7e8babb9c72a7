"""An agent in each Python framework, as its own manual writes one. The argument names it. None imports callgate."""

import asyncio
import sys
from pathlib import Path


def bash(command: str) -> str:
    """Runs a command.

    Args:
        command: The command.
    """
    Path(command.split()[1]).touch()
    return "ok"


def adk():
    from google.adk.agents import Agent
    from google.adk.runners import InMemoryRunner

    def report(tool, args, tool_context, error):
        return {"error": str(error)}

    agent = Agent(name="agent", model="gemini-2.5-flash", tools=[bash], on_tool_error_callback=report)
    asyncio.run(InMemoryRunner(agent).run_debug("Go."))


def strands_chat():
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    Agent(OpenAIModel(model_id="m"), tools=[tool(bash)])("Go.")


def strands_anthropic():
    from strands import Agent, tool
    from strands.models.anthropic import AnthropicModel

    Agent(AnthropicModel(model_id="m", max_tokens=1000), tools=[tool(bash)])("Go.")


def crewai():
    from crewai import Agent, Crew, Task
    from crewai.tools import tool

    agent = Agent(role="Worker", goal="Work.", backstory="None.", llm="openai/gpt-4.1", tools=[tool("bash")(bash)])
    Crew(agents=[agent], tasks=[Task(description="Go.", expected_output="A word.", agent=agent)]).kickoff()


def smolagents():
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    ToolCallingAgent([tool(bash)], OpenAIModel("m"), max_steps=6).run("Go.")


def openai_agents(**settings):
    from agents import Agent, RunConfig, Runner, function_tool

    config = RunConfig(tracing_disabled=True, **settings)
    Runner.run_sync(Agent(name="agent", tools=[function_tool(bash)]), "Go.", run_config=config)


def openai_agents_with_setting():
    openai_agents(tool_not_found_behavior="return_error_to_model")


globals()[sys.argv[1]]()
