"""Passing on OpenAI's Responses API, where the provider may keep the history."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count
from secrets import token_hex

from callgate.formats.envelope import Document
from callgate.formats.plain import json_text, text_of
from callgate.formats.relay import (
    Ending,
    PastCall,
    PastResult,
    Relay,
    Swap,
    Unjudgeable,
    Use,
    overwrite,
    position,
    swapped,
    tell_after_results,
    without,
)
from callgate.formats.wire.openai_responses import items
from callgate.formats.wire.openai_responses.reader import ENDINGS
from callgate.model import Response

_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_TEXT_EVENTS = {
    "function_call": "response.function_call_arguments",
    "custom_tool_call": "response.custom_tool_call_input",
}
_CALL_PIECES = (*_TEXT_EVENTS.values(), "response.shell_call_command", "response.apply_patch_call")
_RESULTS_WITHOUT_TEXT = ("computer_call_output", "tool_search_output")
_STAND_IN_ITEM = "fc_callgate_"


class ResponsesRelay(Relay):
    """A call, a result and a message are each an item of one list."""

    format = "openai-responses"
    routes = ("/responses",)
    counting_routes = ("/responses/input_tokens", "/responses/compact")
    history_key = "input"
    # Codex gives up on a stream that sends only comments. OpenAI sends this event too.
    keep_alive = b'event: keepalive\ndata: {"type": "keepalive"}\n\n'

    def history(self, request: Document) -> list[Document]:
        text = request.get("input")
        return [_said(text)] if isinstance(text, str) else super().history(request)

    def entries(self, message: Document) -> Iterator[PastCall | PastResult]:
        if items.is_for_client(message):
            field = items.TEXT_FIELDS.get(message["type"])
            arguments = message.get(field) if field else items.built_in_arguments(message)
            yield PastCall(items.call_id(message), text_of(items.call_name(message)), arguments, message, message)
        elif _is_result(message):
            id = text_of(message.get("call_id") or message.get("approval_request_id") or message.get("id"))
            failed = True if _has_failed(message) else None
            yield PastResult(id, "", message.get("output", ""), failed, message, message)
        elif (reference := _reference(message)).startswith(_STAND_IN_ITEM):
            token = reference.removeprefix("fc_")
            yield PastCall(token, token, None, message, message)

    def uses(self, messages: Iterable[Document]) -> list[Use]:
        return super().uses(_without_served(messages))

    def check(self, request: Document) -> None:
        if request.get("background"):
            raise Unjudgeable(
                "A `background` response is fetched later, outside any turn. Send the request without it."
            )

    def links(self, request: Document) -> list[str]:
        references = map(_reference, reversed(self.history(request)))
        return [id for id in (text_of(request.get("previous_response_id")), *references) if id]

    def thread(self, request: Document) -> str | None:
        conversation = request.get("conversation")
        return text_of(conversation.get("id") if isinstance(conversation, dict) else conversation) or None

    def put_back(self, messages: list[Document], use: Use, swap: Swap) -> None:
        own = swap.call or {}
        if use.call and _reference(use.call.entry) and own.get("id"):
            own = use.call.entry | {"id": own["id"]}
        elif use.call:
            # An item that has an id is refused unless its reasoning has one, and some agents strip them all.
            needs_id = own.get("type") == "mcp_approval_request"
            own = without(own, *(key for key in ("id", "status") if key not in use.call.entry and not needs_id))
        if use.call:
            overwrite(use.call.entry, own)
        if use.result and swap.result:
            overwrite(use.result.entry, swap.result)
            if swap.result.get("type") in _RESULTS_WITHOUT_TEXT:
                messages.insert(position(messages, use.result.entry), _said(swap.message))

    def tell(self, messages: list[Document], use: Use, text: str) -> None:
        if use.call:
            index = position(messages, use.call.entry)
            del messages[index]
            # Reasoning is refused without the item that it led to.
            if index and messages[index - 1].get("type") == "reasoning":
                del messages[index - 1]
        if use.result:
            tell_after_results(messages, use.result.entry, _is_result, _said(text))

    def has_call(self, event: Document) -> bool:
        if "item" in event and items.is_for_client(event["item"]):
            return True
        return any(map(items.is_for_client, _output(event))) or text_of(event.get("type")).startswith(_CALL_PIECES)

    def is_ending(self, event: Document) -> bool:
        return event.get("type") in ENDINGS

    def is_plain(self, events: list[Document], response: Response) -> bool:
        # A call is sent whole several times, and agents differ in which copy they run.
        copies = [item for event in events for item in _output(event)]
        copies += [event["item"] for event in events if event.get("type") == _DONE]
        if not response.calls:
            served = items.served(copies)
            return all(item.get("call_id") in served for item in copies if items.is_for_client(item))
        distinct = {
            (items.call_id(item), text_of(item.get("name")), text_of(item.get("arguments")))
            for item in copies
            if item.get("type") == "function_call"
        }
        sent = Counter(arguments for _, _, arguments in distinct)
        return sent <= Counter(call.raw or "" for call in response.calls)

    def failure(self, event: Document) -> Document | None:
        if event.get("type") == "response.failed":
            return event | {"response": event["response"] | {"output": []}}
        if event.get("object") == "response":
            return event | {"output": []} if event.get("error") else None
        return event if event.get("type") == "response.error" else super().failure(event)

    def kept_ids(self, events: list[Document]) -> list[str]:
        response = _latest_response(events)
        if response.get("store") is False:
            return []
        return [id for kept in (response, *(response.get("output") or ())) if (id := text_of(kept.get("id")))]

    def stand_in(self, token: str, arguments: Document) -> Document:
        call = {"call_id": token, "name": token, "arguments": json_text(arguments)}
        return {"type": "function_call", "id": f"fc_{token}", "status": "completed"} | call

    def body(self, body: Document, ending: Ending) -> Document:
        served = items.served(ending.turn)

        def is_call(item: Document) -> bool:
            return items.is_for_client(item) and item.get("call_id") not in served

        output = swapped(ending.turn, is_call, ending.calls)
        if ending.note:
            content = [{"type": "output_text", "text": ending.note, "annotations": [], "logprobs": []}]
            head = {"type": "message", "id": f"msg_{token_hex(12)}", "role": "assistant", "status": "completed"}
            output.append(head | {"content": content})
        ended = {"status": "completed", "incomplete_details": None, "error": None, "output": output}
        return without(body, "output_text") | ended

    def tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        numbers = count(max((event.get("sequence_number") or 0 for event in sent), default=-1) + 1)
        return (event | {"sequence_number": next(numbers)} for event in self._tail(sent, held, ending))

    def _tail(self, sent: list[Document], held: list[Document], ending: Ending) -> Iterator[Document]:
        """Finish the items that the agent has seen begin, and then send each of the others whole."""
        response = self.body(_latest_response(sent + held), ending)
        if not any(event.get("type") == "response.created" for event in sent):
            yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
        begun = [event for event in sent if event.get("type") == _ADDED]
        done = [event for event in sent if event.get("type") == _DONE]
        seen = {event["item"].get("id") for event in begun + done}
        unfinished = {event["item"].get("id"): index for index, event in enumerate(begun)}
        for event in done:
            unfinished.pop(event["item"].get("id"), None)

        for event in held:
            if event.get("item_id") in unfinished and not self.has_call(event):
                yield event
        # SDKs take an item's index for its place in a list.
        places = count(max(len(begun), len(done)))
        for item in response["output"]:
            if items.is_for_client(item) or item.get("id") not in seen:
                yield from _item_events(item, next(places))
            elif item.get("id") in unfinished:
                yield {"type": _DONE, "output_index": unfinished[item.get("id")], "item": item}
        usage = response.get("usage") or {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        yield {"type": "response.completed", "response": response | {"usage": usage}}

    def error(self, status: int, message: str) -> Document:
        # An event has these fields at its top, and a body has them under `error`.
        return super().error(status, message) | {"code": str(status), "message": message, "sequence_number": 0}


def _said(text: str) -> Document:
    return {"type": "message", "role": "user", "content": text}


def _output(event: Document) -> list[Document]:
    output = (event.get("response") or event).get("output")
    return output if isinstance(output, list) else []


def _is_result(item: Document) -> bool:
    return text_of(item.get("type")).endswith(("_output", "mcp_approval_response"))


def _has_failed(result: Document) -> bool:
    if result.get("type") == "shell_call_output" and isinstance(commands := result.get("output"), list):
        outcomes = [command.get("outcome") or {} for command in commands]
        if any(outcome.get("exit_code") or outcome.get("type") == "timeout" for outcome in outcomes):
            return True
    return result.get("status") == "failed" or result.get("approve") is False


def _without_served(history: Iterable[Document]) -> Iterator[Document]:
    """Leave out the outputs of calls that the provider ran itself, which are no results of the agent's."""
    served = set()
    for item in history:
        id = text_of(item.get("call_id"))
        if items.is_for_client(item):
            served.discard(id)
        elif id and text_of(item.get("type")).endswith("_call"):
            served.add(id)
        if id not in served and item.get("execution") != "server":
            yield item


def _reference(item: Document) -> str:
    """The id of the kept item that this one points to. The API lets a reference leave out its type."""
    return text_of(item.get("id")) if item.get("type") == "item_reference" or item.keys() == {"id"} else ""


def _latest_response(events: list[Document]) -> Document:
    for event in reversed(events):
        if isinstance(response := event if "output" in event else event.get("response"), dict):
            return response
    return {"object": "response"}


def _item_events(item: Document, index: int) -> Iterator[Document]:
    at = {"output_index": index, "item_id": item.get("id")}
    kind = item["type"]
    if kind in _TEXT_EVENTS:
        field = items.TEXT_FIELDS[kind]
        yield {"type": _ADDED, "output_index": index, "item": item | {field: "", "status": "in_progress"}}
        yield {"type": f"{_TEXT_EVENTS[kind]}.delta", **at, "delta": item[field]}
        yield {"type": f"{_TEXT_EVENTS[kind]}.done", **at, "name": item["name"], field: item[field]}
        item = {"status": "completed"} | item
    elif kind == "message":
        yield {"type": _ADDED, "output_index": index, "item": item | {"content": [], "status": "in_progress"}}
        for place, part in enumerate(item["content"]):
            yield from _part_events(part, at | {"content_index": place})
    else:
        yield {"type": _ADDED, "output_index": index, "item": item}
    yield {"type": _DONE, "output_index": index, "item": item}


def _part_events(part: Document, at: Document) -> Iterator[Document]:
    is_text = part.get("type") == "output_text"
    yield {"type": "response.content_part.added", **at, "part": part | {"text": ""} if is_text else part}
    if is_text:
        yield {"type": "response.output_text.delta", **at, "delta": part["text"], "logprobs": []}
        yield {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []}
    yield {"type": "response.content_part.done", **at, "part": part}
