"""Passing on Anthropic's Messages API."""

from collections.abc import Iterator
from itertools import count

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of
from callgate.formats.relay import LOST, Ending, PastCall, PastResult, Relay, Use, position, swapped, without
from callgate.model import Response


class AnthropicRelay(Relay):
    """Claude on Vertex speaks it too, under other paths."""

    format = "anthropic"
    routes = ("/messages", ":rawPredict", ":streamRawPredict")
    counting_routes = ("/messages/count_tokens", "/count-tokens:rawPredict")
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'

    def entries(self, message: Document) -> Iterator[PastCall | PastResult]:
        content = message.get("content")
        for block in content if isinstance(content, list) else ():
            if _is_call(block):
                yield PastCall(text_of(block.get("id")), text_of(block.get("name")), block.get("input"), block, message)
            elif block.get("type") == "tool_result":
                failed = block.get("status") == "failed" or block.get("is_error")
                id, content = text_of(block.get("tool_use_id")), block.get("content", "")
                yield PastResult(id, "", content, None if failed is None else bool(failed), block, message)

    def tell(self, messages: list[Document], use: Use, text: str) -> None:
        if use.call:
            blocks = use.call.message["content"]
            del blocks[position(blocks, use.call.entry)]
            if all(block.get("type") in ("thinking", "redacted_thinking") for block in blocks):
                blocks.append({"type": "text", "text": LOST})
        if use.result:
            blocks = use.result.message["content"]
            result = blocks.pop(position(blocks, use.result.entry))
            added = {key: result[key] for key in self.agent_fields if key in result}
            # Results must come first in their message.
            blocks.insert(sum(block.get("type") == "tool_result" for block in blocks), _text(text) | added)

    def has_call(self, event: Document) -> bool:
        return any(map(_is_call, _blocks(event))) or bool((event.get("message") or event).get("incomplete_content"))

    def is_ending(self, event: Document) -> bool:
        return event.get("type") in ("message_delta", "message_stop", "message")

    def is_plain(self, events: list[Document], response: Response) -> bool:
        # The reader skips a block in an event that should hold none.
        return sum(_is_call(block) for event in events for block in _blocks(event)) <= len(response.calls)

    def stand_in(self, token: str, arguments: Document) -> Document:
        return {"type": "tool_use", "id": token, "name": token, "input": arguments}

    def body(self, body: Document, ending: Ending) -> Document:
        own = ending.turn[0]["content"] if ending.turn else []
        content = swapped(own, _is_call, ending.calls) + _note(ending)
        return without(body, "incomplete_content", "stop_details") | {"content": content} | _stop(ending)

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        # SDKs take a block's index for its place in a list, so the blocks are numbered anew.
        places = {event["index"]: event["index"] for event in sent if event.get("type") == "content_block_start"}
        next_place = count(max(places.values(), default=-1) + 1)
        for event in sent:
            if event.get("type") == "content_block_stop":
                places.pop(event["index"], None)
        calls = ending.calls[::-1]
        last: Document = {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 0}}
        # The calls before a fallback block are those of a model that went on to refuse, and none takes their place.
        fallbacks = sum(map(_starts_fallback, held))

        for event in held:
            fallbacks -= _starts_fallback(event)
            kind, index = event.get("type"), event.get("index")
            if kind == "message_start":
                message = without(event["message"], "incomplete_content")
                yield event | {"message": message | {"content": [], "stop_reason": None}}
                for block in message.get("content") or ():
                    if not _is_call(block):
                        yield from _block_events(block, next(next_place))
            elif kind == "message_delta":
                last |= without(event, "content", "message")
            elif kind == "content_block_start" and self.has_call(event):
                places.pop(index, None)
                if calls and not fallbacks:
                    yield from _block_events(calls.pop(), next(next_place))
            elif kind == "content_block_start":
                places[index] = next(next_place)
                yield event | {"index": places[index]}
            elif index in places and not self.has_call(event):
                yield event | {"index": places.pop(index) if kind == "content_block_stop" else places[index]}

        yield from ({"type": "content_block_stop", "index": place} for place in places.values())
        for block in calls[::-1] + _note(ending):
            yield from _block_events(block, next(next_place))
        yield last | {"delta": without(last["delta"], "stop_details") | _stop(ending)}
        yield {"type": "message_stop"}


def _blocks(event: Document) -> list[Document]:
    started = [event["content_block"]] if "content_block" in event else []
    return [*started, *((event.get("message") or event).get("content") or ())]


def _is_call(block: Document) -> bool:
    return block.get("type") == "tool_use"


def _starts_fallback(event: Document) -> bool:
    return (event.get("content_block") or {}).get("type") == "fallback"


def _text(text: str) -> Document:
    return {"type": "text", "text": text}


def _note(ending: Ending) -> list[Document]:
    return [_text(f"\n\n{ending.note}")] if ending.note else []


def _stop(ending: Ending) -> Document:
    return {"stop_reason": "tool_use" if ending.calls else "end_turn", "stop_sequence": None}


def _block_events(block: Document, index: int) -> Iterator[Document]:
    start, deltas = block, []
    if _is_call(block):
        start, deltas = block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json_text(block["input"])}]
    elif block.get("type") == "text":
        start, deltas = block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}
