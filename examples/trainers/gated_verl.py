"""verl's tool agent loop with a gate before its tools. It overrides private methods of verl 0.10."""

import math
from functools import cache

from verl.experimental.agent_loop.tool_agent_loop import AgentState, ToolAgentLoop
from verl.experimental.agent_loop.tool_parser import FunctionCall
from verl.tools.schemas import ToolResponse

import callgate

# verl makes a loop for each trajectory, and all that share a process share a gate.
load_gate = cache(callgate.Gate)


class FinishReasons:
    """Stands before verl's server and keeps the latest finish reason, which the loop drops."""

    def __init__(self, server):
        self.server = server
        self.latest = None

    async def generate(self, **request):
        output = await self.server.generate(**request)
        self.latest = output.stop_reason
        return output


class GatedToolAgentLoop(ToolAgentLoop):
    """Takes the paths `policy` and `log` from its configuration. A reward finds the totals in `extra_info`."""

    def __init__(self, *args, policy=None, log=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.gate = load_gate(policy, log=log)
        self.server_manager = FinishReasons(self.server_manager)
        self.rollout = None
        self.decisions = {}
        # Rules must see a whole result, so it is shortened here, after they have.
        self.longest_result, self.max_tool_response_length = self.max_tool_response_length, math.inf

    async def run(self, *args, **kwargs):
        output = await super().run(*args, **kwargs)
        output.extra_fields["callgate"] = self.rollout.summary().as_json()
        return output

    async def _handle_pending_state(self, agent_data, sampling_params):
        self.rollout = self.gate.rollout(
            tools=agent_data._active_tool_schemas, labels={"request": agent_data.request_id}
        )
        return await super()._handle_pending_state(agent_data, sampling_params)

    async def _handle_generating_state(self, agent_data, *args, **kwargs):
        known_messages = len(agent_data.messages)
        is_thinking = self.tokenizer.decode(agent_data.prompt_ids[-8:]).rstrip().endswith("<think>")
        await super()._handle_generating_state(agent_data, *args, **kwargs)
        # At a limit verl ends the episode without parsing the turn. It is still decided, so that a reward sees a cut.
        is_at_limit = len(agent_data.messages) == known_messages
        text = ("<think>" if is_thinking else "") + self.tokenizer.decode(agent_data.response_ids)
        calls = await self._parse(agent_data, agent_data.response_ids) if is_at_limit else agent_data.tool_calls
        if (whole := callgate.whole_calls(text)) != text:
            whole_ids = self.tokenizer.encode(whole, add_special_tokens=False)
            calls = max(calls, await self._parse(agent_data, whole_ids), key=len)

        verdict = self.rollout.decide_calls(calls, stop=self.server_manager.latest, text=text)
        for ask in verdict.pending:
            self.rollout.deny(ask.id)
        answered = 0 if is_at_limit or verdict.stopped else self.max_parallel_calls
        for decision in verdict.decisions[answered:]:
            if decision.action == "execute":
                self.rollout.withdraw(decision.id, reason="verl's limits left no room for this call.")
        if not verdict.decisions[:answered]:
            return AgentState.TERMINATED

        if len(verdict.decisions) > len(calls):
            # A lost call gets a stand-in, so that the model is told of it as of any other refusal.
            calls = [*calls, FunctionCall(name=verdict.decisions[-1].call.name or "unknown", arguments="{}")]
        if calls is not agent_data.tool_calls:
            agent_data.tool_calls = calls
            agent_data.messages[-1] = self._build_assistant_message(verdict.response.text, agent_data)
        self.decisions = {id(call): decision for call, decision in zip(calls, verdict.decisions, strict=True)}
        return AgentState.PROCESSING_TOOLS

    async def _parse(self, agent_data, ids):
        schemas = [tool.tool_schema for tool in agent_data._active_tools.values()]
        _, calls = await self.tool_parser.extract_tool_calls(ids, schemas)
        return calls

    async def _handle_processing_tools_state(self, agent_data):
        state = await super()._handle_processing_tools_state(agent_data)
        if state == AgentState.TERMINATED:
            # The results left no room for another turn, so the token limit has ended the episode.
            self.rollout.decide_calls([], stop="length")
        return state

    async def _call_tool(self, tool_call, tools_kwargs, agent_data):
        decision = self.decisions.pop(id(tool_call))
        if decision.action != "execute":
            return ToolResponse(text=decision.message), 0.0, {}
        response, reward, metrics = await super()._call_tool(tool_call, tools_kwargs, agent_data)
        text = response.text or ""
        # verl has already turned a tool's exception into this text.
        has_failed = text.startswith(f"Error executing tool '{tool_call.name}'")
        self.rollout.record(decision.id, RuntimeError(text) if has_failed else text)
        if len(text) > self.longest_result and not has_failed:
            response.text = self._shortened(text)
        return response, reward, metrics

    def _shortened(self, text):
        """As verl does it."""
        length = self.longest_result
        if self.tool_response_truncate_side == "left":
            return f"(truncated)...{text[-length:]}"
        if self.tool_response_truncate_side == "right":
            return f"{text[:length]}...(truncated)"
        return f"{text[: length // 2]}...(truncated)...{text[-(length // 2) :]}"
