"""OpenAI's Chat Completions, as its many compatible servers really send it."""

import re
from itertools import pairwise
from typing import Any

from callgate.formats import syntax
from callgate.formats.blocks import PDF, Block
from callgate.formats.envelope import Document
from callgate.formats.objects import ASSEMBLED, attribute
from callgate.formats.plain import grow, plain, text_of
from callgate.formats.reader import WRONG_SHAPE, Draft, Reader
from callgate.formats.results import Result
from callgate.formats.stops import known_stop, may_cut_a_call
from callgate.model import Call, Response, ResponseError

# Only what a server needs back is kept, since several refuse a field that they do not know.
_REASONING = frozenset({"reasoning", "reasoning_content", "reasoning_text"})
_TEXTS = _REASONING | {"content", "refusal"}
_BLOCKS = frozenset({"reasoning_details", "thinking_blocks"})
_OPAQUE = frozenset({"reasoning_opaque", "encrypted_content", "extra_content", "provider_specific_fields"})
_KEPT = _TEXTS | _BLOCKS | _OPAQUE
_CALL_FIELDS = frozenset({"index", "id", "type", "function", "custom"})
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_USUAL_CHOICE_FIELDS = frozenset({"index", "message", "delta", "logprobs", "finish_reason"})
_LEGACY = "function_call"
_MISTRAL = re.compile("[sx]tral", re.IGNORECASE)
"""Mistral, Mixtral, Devstral, Pixtral and the rest."""
_LONGEST_JOINED_NAME = 4096


class Chat(Reader):
    format = "openai-chat"

    counted_tokens: int = 0
    ended_id: object = None
    has_message: bool = False
    reasoning_key: str | None = None
    """Some servers send their reasoning under two keys at once."""
    is_split: bool = False
    """Whether the first choice stopped for calls that it does not hold, as when each call is a choice of its own."""
    numbered: list[Document] | None = None
    """The chunks so far, for as long as their choice's index has counted them: 0, 1, 2 and so on."""

    @staticmethod
    def recognises(document: Document) -> bool:
        return isinstance(document.get("choices"), list) or _is_failed_call(document)

    @staticmethod
    def is_whole(document: Document) -> bool:
        if not (choices := document.get("choices")):
            return _is_failed_call(document)
        return isinstance(choices[0], dict) and _is_body(document, choices[0])

    def feed(self, document: Document) -> None:
        self.model = document.get("model") or self.model
        usage = document.get("usage") or ("x_groq" in document and attribute(document["x_groq"], "usage"))
        if isinstance(usage, dict):
            self.tokens = usage.get("completion_tokens", self.tokens)
            if details := usage.get("completion_tokens_details"):
                self.reasoning_tokens = attribute(details, "reasoning_tokens")
        choices = document.get("choices")
        if not choices:
            self._without_choices(document)
            return
        for position, choice in enumerate(choices):
            index = choice.get("index")
            if position and self.is_split and not index:
                self._body(document, choice)
            elif (position if index is None else index) != self.choice and index != str(self.choice):
                self._other_choice(document, index)
            elif "message" not in choice or not _is_body(document, choice):
                self.numbered = None if self.has_choice else [document]
                self._chunk(document, choice)
            elif position and self.has_choice:
                self.has_other_choices = True
            else:
                if self.has_choice:
                    self.begin()
                self._body(document, choice)
                self.is_split = not self.drafts and choice.get("finish_reason") == "tool_calls"

    def _without_choices(self, document: Document) -> None:
        if _is_failed_call(document):
            self.saw("error")
            self.stop("tool_use_failed")
        elif document.get("object") == "error":
            self.saw("error")
        elif document.get("object") == "chat.completion" and not self.has_choice and self.sign != "error":
            raise ResponseError("This openai-chat body has no choices.")

    def _other_choice(self, document: Document, index: object) -> None:
        self.has_other_choices = True
        chunks, [choice, *more] = self.numbered, document["choices"]
        if chunks and not more and index == len(chunks) and "delta" in choice:
            # A choice that really is another one begins with a role, under the same id.
            is_another = attribute(choice["delta"], "role") and document.get("id") == chunks[0].get("id")
            if not is_another:
                chunks.append(document)
                return
        self.numbered = None

    def _read_numbered_chunks(self, chunks: list[Document]) -> None:
        """Some servers count their chunks in the index of the choice. Then all of them end only once."""
        if not self.words and sum(bool(chunk["choices"][0].get("finish_reason")) for chunk in chunks) == 1:
            self.has_other_choices = False
            for chunk in chunks[1:]:
                try:
                    self._chunk(chunk, chunk["choices"][0])
                except WRONG_SHAPE:
                    self.has_gap = True

    def _body(self, document: Document, choice: Document) -> None:
        message = choice["message"]
        if "stop_reason" in choice and "finish_reason" not in choice and "id" not in document:
            raise ResponseError("This is a framework's record of a response. Pass the provider's own response.")
        self.has_message, self.has_order = True, False
        self._content(message)
        entries = message.get("tool_calls") or _legacy_calls(message)
        for entry in [entries] if isinstance(entries, dict) else entries:
            if not isinstance(entry, dict):
                entry = {}
            payload, arguments, is_custom = _payload(entry)
            draft = self.start_call(entry.get("id"), payload.get("name"), entry)
            draft.is_free_text = is_custom
            if not isinstance(arguments, str):
                draft.value = arguments
            elif arguments:
                draft.pieces.append(arguments)
        self._ending(choice)
        if self.is_open and ASSEMBLED not in document:
            self.settle()

    def _chunk(self, document: Document, choice: Document) -> None:
        delta = choice.get("delta") or (None if self.drafts else choice.get("message"))
        if not self.has_message:
            self.has_message = "delta" in choice or "message" in choice
        if delta:
            entries = delta.get("tool_calls")
            if self.words and (entries or delta.get("content")) and document.get("id") != self.ended_id:
                self.begin()
            if len(delta) > 1 or not entries:
                self._content(delta)
            if entries:
                for position, entry in enumerate([entries] if isinstance(entries, dict) else entries):
                    self._call_delta(entry, position)
            legacy = delta.get(_LEGACY)
            if legacy and (legacy.get("name") or (_LEGACY, None) in self.by_key):
                self._call_delta({"index": _LEGACY, "type": _LEGACY, "function": legacy}, 0)
        self._ending(choice)
        if choice.get("finish_reason"):
            self.ended_id = document.get("id")

    def _content(self, message: Document) -> None:
        for key, value in message.items():
            if key not in _KEPT or value is None:
                continue
            self.parts.append((key, value))
            if key == "content":
                if isinstance(value, list):
                    self._content_blocks(value)
                else:
                    self.saw_text(value)
            elif key == "refusal" and value:
                self.saw_text(value)
                self.saw("filtered")
            elif key in _REASONING and value and self.reasoning_key in (key, None):
                self.reasoning_key = key
                self.saw_text(value, is_reasoning=True)

    def _content_blocks(self, blocks: list[object], is_reasoning: bool = False) -> None:
        for block in blocks:
            self.saw_text(attribute(block, "text"), is_reasoning)
            if isinstance(inner := attribute(block, "thinking") or attribute(block, "summary"), list):
                self._content_blocks(inner, is_reasoning=True)

    def _call_delta(self, entry: Document, position: int) -> None:
        index, id = entry.get("index"), entry.get("id") or None
        payload, piece, is_custom = _payload(entry)
        name = payload.get("name")
        draft = self.by_key.get((index, None))
        if id or name or draft is None:
            draft = self._owner(index, id, name, piece, position)
            if draft is None:
                if not (id or name or piece):
                    return
                draft = self.start_call(id, name, {"type": entry.get("type")})
            elif name and name != draft.name:
                draft.name = (draft.name + name)[:_LONGEST_JOINED_NAME]
                self.touch(draft)
            draft.id = draft.id or text_of(id)
            self.by_key[index, None] = self.by_key[index, id] = self.by_key[None, None] = self.by_key[None, id] = draft
        if is_custom:
            draft.is_free_text = True
        if not _CALL_FIELDS.issuperset(entry):
            draft.source.update((key, value) for key, value in entry.items() if value and key not in _CALL_FIELDS)
        self.add_piece(draft, piece)

    def _owner(self, index: object, id: object, name: object, piece: object, position: int) -> Draft | None:
        """The call that a delta continues, or None if it starts one."""
        known: Draft | None = self.by_key.get((index, id)) if id else None
        latest: Draft | None = self.by_key.get((index, None))
        namesake: Draft | None = self.by_key.get((None, id)) if id else None
        if known or not name:
            return known or latest or namesake
        # A call that is announced at one index and sent at another must not also run with no arguments.
        if namesake and namesake.name == name and not namesake.pieces and namesake.value is None and piece:
            return namesake
        if latest is None or not latest.name:
            return latest
        if id:
            return None if latest.id or latest.pieces else latest
        if index is not None:
            return latest
        # With neither index nor id, a name starts a call once the one before it has closed its object.
        is_closed = latest.value is not None or (bool(latest.pieces) and latest.pieces[-1].rstrip().endswith("}"))
        opens = name != latest.name or not isinstance(piece, str) or piece.lstrip().startswith("{")
        return None if position or (is_closed and opens) else latest

    def _ending(self, choice: Document) -> None:
        self.has_choice = True
        word = choice.get("finish_reason")
        if not _USUAL_CHOICE_FIELDS.issuperset(choice) or choice.get("logprobs") or isinstance(word, dict):
            self._unusual_signs(choice)
        if word:
            self.stop(word)

    def _unusual_signs(self, choice: Document) -> None:
        """What only some servers put in a choice."""
        if ids := choice.get("token_ids") or attribute(choice.get("logprobs"), "content"):
            self.counted_tokens += len(ids)
        if choice.get("error"):
            self.saw("error")
        native = choice.get("native_finish_reason")
        if not native and (specific := choice.get("provider_specific_fields")):
            native = specific.get("native_finish_reason")
        if native and isinstance(native, str) and native not in self.native_words:
            self.native_words = (*self.native_words[-3:], native)
        if word := choice.get("finish_reason"):
            # vLLM and SGLang name the stop string that fired, and their parsers close the JSON that it cut.
            specific = choice.get("provider_specific_fields")
            matched = choice.get("matched_stop") or attribute(word, "matched") or attribute(specific, "matched_stop")
            named = choice.get("stop_reason") or attribute(specific, "stop_reason")
            # A gateway may keep its upstream's stop word under vLLM's key.
            if may_cut_a_call(matched) or (may_cut_a_call(named) and not known_stop(named)):
                self.saw_stop_string(spares_whole_text=False)

    def done(self) -> None:
        if self.is_open:
            self.settle()

    def close(self) -> None:
        if self.numbered and len(self.numbered) > 1:
            self._read_numbered_chunks(self.numbered)
        if not (self.has_choice or self.has_other_choices or self.model) and self.sign == "end":
            raise ResponseError("This openai-chat response has no choices.")
        if self.has_choice and not self.has_message and self.read_stop(None)[0] not in ("filtered", "error"):
            raise ResponseError(
                "This has choices but no message, as a text completion does. Parse its calls, and use `decide_calls`."
            )
        if self.has_other_choices or self.tokens is None:
            self.tokens, self.reasoning_tokens = self.counted_tokens or None, None
        if len(self.drafts) > 1 and self.by_key:
            for earlier, later in pairwise(self.drafts):
                # Text under an index that no call owns may be what the call before it lacks.
                if not later.name and not later.id and earlier.pieces in ([], ["{}"]):
                    earlier.fault = syntax.TRUNCATED

    def turn(self, response: Response) -> list[Document]:
        message = _message([part for part in self.parts if not isinstance(part, Draft)])
        entries = []
        for draft, call in zip(self.drafts, response.calls, strict=True):
            kind, field = ("custom", "input") if draft.is_free_text else ("function", "arguments")
            payload = {"name": self.legal_name(call.name), field: draft.safe_text(call)}
            if draft.source.get("type") == _LEGACY and len(self.drafts) == 1:
                return [message | {_LEGACY: payload}]
            extras = {key: value for key, value in draft.source.items() if value and key not in _CALL_FIELDS}
            entries.append({"id": call.id, "type": kind, kind: payload, **extras})
        if entries:
            message["tool_calls"] = entries
        elif not message["content"]:
            # A message with neither content nor calls is refused.
            message["content"] = message.get("refusal") or ""
            return [message] if any(value for key, value in message.items() if key != "role") else []
        return [message]

    @staticmethod
    def answers(turn: list[Document], calls: list[Call], results: list[Result]) -> list[Document]:
        answers: list[Document] = []
        shown: list[Document] = []
        for call, result in zip(calls, results, strict=True):
            # A tool's message takes only text, so files follow in a message from the user.
            files = [(block, part) for block in result.blocks if (part := _file_part(block))]
            text = result.text_without([block for block, _ in files])
            if files:
                text = f"{text}\n(The files of this result follow.)".lstrip()
                shown += [{"type": "text", "text": f"From the result of {call.id}:"}, *(part for _, part in files)]
            if legacy := turn[0].get(_LEGACY):
                answers.append({"role": "function", "name": legacy["name"], "content": text})
            else:
                answers.append({"role": "tool", "tool_call_id": call.id, "content": _own_text_parts(result) or text})
        return [*answers, {"role": "user", "content": shown}] if shown else answers

    @staticmethod
    def fit_to_model(answers: list[Document], follows_turn: bool, model: str) -> None:
        """Mistral refuses a user's message right after a tool's, which may also be the last of the history."""
        if not answers or answers[-1]["role"] != "user" or not _MISTRAL.search(model):
            return
        if len(answers) > 1 and answers[-2]["role"] == "user":
            # The note on a lost call joins the files.
            note = answers.pop()["content"]
            answers[-1]["content"].append({"type": "text", "text": note})
        if len(answers) > 1 or not follows_turn:
            answers.insert(-1, {"role": "assistant", "content": "One moment."})


def _own_text_parts(result: Result) -> list[Document]:
    """A result that is nothing but this format's text parts stays as it is."""
    is_own = all(Chat.format in block.formats and not block.media_type for block in result.blocks)
    return [plain(block.source) for block in result.blocks] if is_own else []


def _file_part(block: Block) -> Document | None:
    if block.media_type and Chat.format in block.formats:
        return dict(plain(block.source))
    if block.is_image and block.address:
        return {"type": "image_url", "image_url": {"url": block.address}}
    if block.media_type == PDF and block.data:
        return {"type": "file", "file": {"filename": block.file_name, "file_data": block.address}}
    if block.media_type in _AUDIO_FORMATS and block.data:
        return {"type": "input_audio", "input_audio": {"data": block.data, "format": _AUDIO_FORMATS[block.media_type]}}
    return None


def _is_body(document: Document, choice: Document) -> bool:
    return bool(choice.get("message")) and not choice.get("delta") and document.get("object") != "chat.completion.chunk"


def _is_failed_call(document: Document) -> bool:
    """Groq answers with this error when it cannot parse a call. OpenAI's SDK keeps only its inner part."""
    return "tool_use_failed" in (document.get("code"), attribute(document.get("error"), "code"))


def _legacy_calls(message: Document) -> list[Document]:
    legacy = message.get(_LEGACY)
    return [{"type": _LEGACY, "function": legacy}] if legacy and legacy.get("name") else []


def _payload(entry: Document) -> tuple[Document, object, bool]:
    """The part of a call that holds its name, its arguments, and whether they are free text."""
    function, kind = entry.get("function"), entry.get("type")
    # Some servers fill the unused one of `function` and `custom` with blanks, so the type decides.
    if kind == "custom" or (not function and kind != "function" and entry.get("custom")):
        custom = entry.get("custom")
        return (custom, custom.get("input"), True) if isinstance(custom, dict) else ({}, [custom], False)
    if isinstance(function, dict):
        return function, function.get("arguments"), False
    return {}, None if function is None else [function], False


def _message(parts: list[tuple[str, Any]]) -> Document:
    """All of the assistant's message but its calls."""
    message: Document = {"role": "assistant", "content": None}
    # Mistral sends its thinking as content that is a list.
    has_list = any(key == "content" and isinstance(value, list) for key, value in parts)
    for key, value in parts:
        if key in _BLOCKS or (key == "content" and has_list):
            blocks = message[key] = message.get(key) or []
            for block in value if isinstance(value, list) else [{"type": "text", "text": value}] * bool(value):
                _add_block(blocks, block)
        elif key in _TEXTS:
            if isinstance(value, str) and (value or key != "content"):
                grow(message, key, value)
        elif value:
            message[key] = value
    return message


def _add_block(blocks: list[Document], block: object) -> None:
    """A streamed block of reasoning comes in pieces, and its signature, which covers all of them, comes last."""
    if not isinstance(block, dict):
        return
    last = blocks[-1] if blocks else {}
    continues = all(last.get(key) == block.get(key) for key in ("type", "index")) and not last.get("signature")
    if not last or not continues or "data" in block or isinstance(block.get("thinking"), list):
        blocks.append(last := {})
    for key, value in block.items():
        if key in ("text", "summary", "thinking") and isinstance(value, str):
            grow(last, key, value)
        elif key == "summary" and isinstance(value, list):
            # Databricks streams its reasoning one level further down.
            for piece in value:
                _add_block(last.setdefault(key, []), piece)
        elif value or key not in last:
            last[key] = value
