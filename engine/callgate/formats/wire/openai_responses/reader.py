"""OpenAI's Responses API: its items, from a body or from events."""

from typing import Any

import msgspec

from callgate.formats import syntax
from callgate.formats.announcements import announced_by
from callgate.formats.envelope import Document
from callgate.formats.objects import attribute
from callgate.formats.plain import grow, joined, text_of
from callgate.formats.reader import Draft, Reader, as_namespace
from callgate.formats.results import Result
from callgate.formats.stops import known_stop
from callgate.formats.wire.openai_responses import items
from callgate.formats.wire.openai_responses.outputs import answer
from callgate.model import Call, Response

_DELTAS = {
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
    "response.output_text.delta": "message",
}
_CALL_ENDS = {
    "response.function_call_arguments.done": "function_call",
    "response.custom_tool_call_input.done": "custom_tool_call",
}
ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")


class _Slot(msgspec.Struct, eq=False):
    """An item in its latest form, with the pieces that were streamed for it."""

    item: Document
    is_done: bool
    pieces: list[str] = []


class Responses(Reader):
    format = "openai-responses"

    status: object = None
    is_cut_for_unknown_reason: bool = False
    slots: list[_Slot] = msgspec.field(default_factory=list)
    last_slot: _Slot | None = None

    @staticmethod
    def recognises(document: Document) -> bool:
        return text_of(document.get("type")).startswith("response.") or Responses.is_whole(document)

    @staticmethod
    def is_whole(document: Document) -> bool:
        if document.get("object") == "response":
            return True
        # A framework's record may have an `output` too, in which the entries are not this API's items.
        output = document.get("output")
        return isinstance(output, list) and (
            any(isinstance(item, dict) and "type" in item for item in output) or (not output and "status" in document)
        )

    def feed(self, document: Document) -> None:
        kind = document.get("type")
        if kind in _DELTAS:
            self._piece(self._slot(document, _DELTAS[kind]), document["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._item({**document["item"]}, document.get("output_index"), is_done=kind.endswith("done"))
        elif kind in _CALL_ENDS:
            field = items.TEXT_FIELDS[_CALL_ENDS[kind]]
            self._slot(document, _CALL_ENDS[kind]).item[field] = document.get(field)
        elif kind in ENDINGS:
            self._body(document["response"], kind.removeprefix("response."))
        elif kind == "response.created":
            self.begin()
            self.has_gap = self.has_gap or bool(self.slots)
            self.model = document["response"].get("model")
        elif kind in ("error", "response.error"):
            self.saw("error")
        elif self.is_whole(document):
            self.begin()
            self._body(document, None)

    def _find(self, index: object, *ids: object, by_index: bool = True) -> _Slot | None:
        """Servers leave out the index, reuse it, or change an item's id from event to event."""
        keys = [(at, id) for at in (index, None) for id in ids if id] + [(index, None)] * by_index
        return next((self.by_key[key] for key in keys if key in self.by_key), None)

    def _slot(self, event: Document, kind: str) -> _Slot:
        """The item that an event is for. Some servers do not announce it first."""
        index, id = event.get("output_index"), event.get("item_id")
        slot: _Slot | None = self.by_key.get((index, id)) or self._find(index, id)
        if slot is None or slot.item.get("type") != kind:
            slot = self._item({"type": kind, "id": id}, index, is_done=False)
        return slot

    def _piece(self, slot: _Slot, piece: object) -> None:
        if not isinstance(piece, str):
            raise TypeError("a piece of text is not a string")
        if piece:
            slot.pieces.append(piece)
            if slot.item["type"] != "message":
                self.last_slot, self.is_open = slot, True

    def _item(self, item: Document, index: object, is_done: bool) -> _Slot:
        ids = item.get("id"), item.get("call_id")
        slot = self._find(index, *ids) if is_done else None
        if slot is None or not _is_same(slot, item):
            self.slots.append(slot := _Slot(item, is_done))
            self.last_slot, self.is_open = slot, True
        slot.item, slot.is_done = _updated(slot.item, item), is_done
        for id in (None, *ids):
            self.by_key[index, id] = self.by_key[None, id] = slot
        return slot

    def _body(self, body: Document, ending: str | None) -> None:
        self.model = body.get("model") or self.model
        if isinstance(usage := body.get("usage"), dict):
            self.tokens = usage.get("output_tokens")
            self.reasoning_tokens = attribute(usage.get("output_tokens_details"), "reasoning_tokens")
        self.echoed_limit = body.get("max_output_tokens")
        if body.get("error") or ending == "failed":
            self.saw("error")
        # Some backends end with an empty output, having sent each item before.
        if output := body.get("output"):
            self._merge([{**item} for item in output])
        self.status = "incomplete" if ending == "incomplete" else body.get("status") or ending
        # The Realtime API has `status_details`.
        reason = (body.get("incomplete_details") or body.get("status_details") or {}).get("reason")
        if reason and self.status not in ("completed", "incomplete"):
            self.stop(self.status)
        self.stop(reason or self.status)
        self.is_cut_for_unknown_reason = self.status == "incomplete" and not known_stop(text_of(reason))

    def _merge(self, output: list[Document]) -> None:
        """Take the final items in their order. A streamed call that they leave out is still a call."""
        if not self.slots:
            self.slots = [_Slot(item, True) for item in output]
            return
        unclaimed = dict.fromkeys(self.slots)
        claimed: dict[int, _Slot] = {}
        for index, item in enumerate(output):
            slot = self._find(index, item.get("id"), item.get("call_id"), by_index=False)
            if slot in unclaimed and slot.item.get("type") == item.get("type"):
                claimed[index] = slot
                del unclaimed[slot]
        # An item whose ids all changed is known by its kind, name and order, or it would run twice.
        alike: dict[tuple[str, str], list[_Slot]] = {}
        for slot in reversed(unclaimed):
            alike.setdefault(_kind_and_name(slot.item), []).append(slot)
        self.slots = []
        for index, item in enumerate(output):
            if index not in claimed and alike and (waiting := alike.get(_kind_and_name(item))):
                del unclaimed[claimed.setdefault(index, waiting.pop())]
            if slot := claimed.get(index):
                slot.item, slot.is_done = _updated(slot.item, item), True
            self.slots.append(slot or _Slot(item, True))
        self.slots += [slot for slot in unclaimed if items.is_for_client(slot.item)]

    def close(self) -> None:
        was_open = self.is_open
        served = items.served([slot.item for slot in self.slots])
        last_fed = None
        for slot in self.slots:
            item = slot.item
            if item.get("type") == "message":
                self._message(slot)
            elif items.is_for_client(item) and text_of(item.get("call_id")) not in served:
                draft = self._call(slot)
                last_fed = draft if slot is self.last_slot else last_fed
            elif slot.is_done:
                # An item that had only begun shows nothing about the call before it.
                self._other(item)
        self.is_open, self.last_fed = was_open, last_fed
        if self.is_cut_for_unknown_reason and self.parts and isinstance(last := self.parts[-1], Draft):
            last.fault = last.fault if last.source.get("status") == "completed" else syntax.TRUNCATED

    def _call(self, slot: _Slot) -> Draft:
        item = slot.item
        draft = self.start_call(items.call_id(item), items.call_name(item), item)
        draft.namespace = as_namespace(item.get("namespace") or item.get("server_label"))
        if field := items.TEXT_FIELDS.get(item["type"]):
            draft.is_free_text = item["type"] == "custom_tool_call"
            self.add_piece(draft, item.get(field))
            if slot.pieces:
                _reconcile(draft, slot)
        else:
            draft.value = items.built_in_arguments(item)
        is_running = item.get("status") == "in_progress" and self.status == "incomplete"
        never_ended = not slot.is_done and (draft.is_free_text or not draft.pieces)
        if item.get("status") == "incomplete" or is_running or never_ended:
            draft.fault = syntax.TRUNCATED
        return draft

    def _other(self, item: Document) -> None:
        """Take a finished item that is neither a message nor a call for the client."""
        kind = item.get("type")
        self.contents += 1
        self.parts.append(item)
        if announced := announced_by(kind, item):
            self.announced += tuple(announced)
        if kind == "reasoning" and isinstance(item.get("content"), list):
            self.thought += [text_of(attribute(part, "text")) for part in item["content"]]

    def _message(self, slot: _Slot) -> None:
        item = slot.item
        if not slot.is_done:
            item = item | {"status": "incomplete", "content": [text := {"type": "output_text", "annotations": []}]}
            grow(text, "text", joined(slot.pieces))
        content = item.get("content")
        texts = []
        for part in content if isinstance(content, list) else ():
            if isinstance(part, dict):
                texts.append(text_of(part.get("text") or part.get("refusal")))
                if part.get("type") == "refusal" and part.get("refusal"):
                    self.saw("filtered")
        said = "".join(texts) or text_of(content)
        self.saw_text(said)
        if said or slot.is_done:
            self.parts.append(item)

    def turn(self, response: Response) -> list[Document]:
        calls = iter(response.calls)
        served = items.served([part for part in self.parts if isinstance(part, dict)])
        turn: list[Document] = []
        for part in self.parts:
            if isinstance(part, Draft):
                call = next(calls)
                turn.append(items.replayed(part, call, self.legal_name(call.name)))
            elif response.stop == "end" or not items.is_dangling(part, served):
                turn.append(items.as_input(part))
        # Reasoning is refused without the item that it led to.
        while response.stop != "end" and turn and turn[-1].get("type") == "reasoning":
            turn.pop()
        return turn

    @staticmethod
    def answers(turn: list[Document], calls: list[Call], results: list[Result]) -> list[Document]:
        by_id = {items.call_id(item): item for item in turn if items.is_for_client(item)}
        answers = [answer(by_id[call.id], result) for call, result in zip(calls, results, strict=True)]
        notes = [{"type": "message", "role": "user", "content": note} for _, note in answers if note]
        return notes + [output for output, _ in answers]

    @staticmethod
    def tell(answers: list[Document], text: str) -> None:
        answers.append({"type": "message", "role": "user", "content": text})


def _kind_and_name(item: Document) -> tuple[str, str]:
    return text_of(item.get("type")), text_of(item.get("name"))


def _is_same(slot: _Slot, item: Document) -> bool:
    """Whether a finished item is the one that a slot began, and not another at a reused index."""
    began = slot.item
    return began.get("type") == item.get("type") and (not slot.is_done or items.call_id(began) == items.call_id(item))


def _updated(earlier: Document, later: Document) -> Document:
    """A later form of an item replaces the earlier, but cannot take back a cut or blank its arguments."""
    kept: dict[str, Any] = {
        key: earlier[key] for key in ("arguments", "input") if earlier.get(key) and not later.get(key)
    }
    if earlier.get("status") == "incomplete":
        kept["status"] = "incomplete"
    return later | kept


def _reconcile(draft: Draft, slot: _Slot) -> None:
    """Compare a call's final text with its pieces. A server may close JSON at the end that the model left open."""
    final_text, (final_args, _, _) = draft.read()
    streamed = Draft("", "", {}, pieces=slot.pieces, is_free_text=draft.is_free_text)
    text, (args, kind, _) = streamed.read()
    if not final_text or not slot.is_done or kind == "truncated":
        draft.pieces, draft.value = slot.pieces, None
    elif text != final_text and kind != "empty" and args != {} and args != final_args and final_args is not None:
        draft.fault = syntax.CONFLICTING
