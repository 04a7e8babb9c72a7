"""A turn of verifiers' train client, read again from its tokens.

That client drops a call that is cut, garbled or unknown, and reports an engine's abort as a normal stop.
"""

import re
from collections.abc import Mapping
from typing import Any, cast

import verifiers.v1 as vf
from verifiers.v1.clients import ModelContext, TrainClientConfig
from verifiers.v1.clients.train import ElasticRendererPool, tool_to_wire
from verifiers.v1.types import TurnTokens

from callgate.formats.parsed import read_parsed_turn
from callgate.host import Tap
from callgate.model import Response, Stop

# The rest of the engine's response can be megabytes of log probabilities.
_FINISH_REASON = re.compile(rb'"finish_reason":\s*"(\w+)"')


async def read_completion(
    response: vf.Response, request: vf.Request, tap: Tap, context: ModelContext, stop_reasons: Mapping[str, Stop]
) -> tuple[Response, list[str]]:
    """The facts of the turn, and the ids in them of the calls that the client passed on, in its order."""
    tokens, config = cast(TurnTokens, response.tokens), cast(TrainClientConfig, context.client)
    pool = ElasticRendererPool(
        config.renderer_model_name or context.model,
        config.renderer,
        chat_template_kwargs=getattr(context.sampling, "chat_template_kwargs", None),
        multiplex=config.multiplex,
    )
    tools = [tool_to_wire(tool) for tool in request.tools or []]
    async with pool.acquire() as slot:
        renderer: Any = slot.renderer
        parsed = renderer.parse_response(tokens.completion_ids, prompt_ids=tokens.prompt_ids, tools=tools or None)
        # Markup is no call if the request offers no tools. A renderer of the user's own may have no such attribute.
        tokenizer = getattr(renderer, "_tokenizer", None) if tools else None
        text = _decode(tokens, tokenizer) if tokenizer else None

    engine_said = _FINISH_REASON.search(b"".join(tap.exchanges[-1].chunks)) if tap.exchanges else None
    facts = read_parsed_turn(
        [
            {"id": call.id or f"call_{index}", "name": call.name, "arguments": call.arguments, "status": call.status}
            for index, call in enumerate(parsed.tool_calls)
        ],
        stop=engine_said[1].decode() if engine_said else response.finish_reason,
        text=text,
        output_tokens=len(tokens.completion_ids),
        max_tokens=context.sampling.max_tokens,
        stop_reasons=stop_reasons,
    )
    facts.model = response.model
    pairs = zip(facts.calls, parsed.tool_calls, strict=False)
    return facts, [call.id for call, source in pairs if source.name and source.status != "unknown_tool"]


def _decode(tokens: TurnTokens, tokenizer: Any) -> str:
    """The completion, after the tag with which the prompt opened its reasoning, if it did."""
    end_of_prompt: str = tokenizer.decode(tokens.prompt_ids[-8:], skip_special_tokens=False)
    text: str = tokenizer.decode(tokens.completion_ids, skip_special_tokens=False)
    return f"<think>{text}" if end_of_prompt.rstrip().endswith("<think>") else text
