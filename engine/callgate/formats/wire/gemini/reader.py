"""Google's `generateContent`, in the wire's camel case or the SDK's snake case. A body and a chunk look the same."""

import re
from collections.abc import Mapping
from enum import Enum

from callgate.formats import syntax
from callgate.formats.envelope import Document
from callgate.formats.plain import grow, plain
from callgate.formats.reader import Draft, Reader
from callgate.formats.results import Result
from callgate.formats.stops import as_count
from callgate.formats.wire.gemini.paths import PartialArgs
from callgate.formats.wire.gemini.results import function_responses
from callgate.model import Call, Response, Stop
from callgate.tools.spelling import camel

_KEYS = frozenset({"candidates", "promptFeedback", "prompt_feedback"})
_NUMBERED = {0: None, 1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}
"""Google's generated REST clients ask for enums as numbers. Later ones differ between its two APIs."""
_USAGE_KEYS = frozenset({"usageMetadata", "usage_metadata"})
_TEXT_FIELDS = frozenset({"text", "thought", "thoughtSignature"})


class Gemini(Reader):
    format = "gemini"
    illegal_in_name = re.compile(r"^[^a-zA-Z_]|[^a-zA-Z0-9_.:-]")
    longest_name = 128

    counted_tokens: object = None
    ended_id: object = None
    block_reason: str | None = None
    unfinished: tuple[Draft, PartialArgs] | None = None

    @staticmethod
    def recognises(document: Document) -> bool:
        # The messages of LangChain and of Google's agent kit have a usage too, beside their `content`.
        return not _KEYS.isdisjoint(document) or ("content" not in document and not _USAGE_KEYS.isdisjoint(document))

    @staticmethod
    def is_whole(document: Document) -> bool:
        candidates = document.get("candidates")
        if isinstance(candidates, list) and candidates and isinstance(candidates[0], dict):
            return bool(candidates[0].get("finishReason") or candidates[0].get("finish_reason"))
        return not candidates and bool(document.get("promptFeedback") or document.get("prompt_feedback"))

    def feed(self, document: Document) -> None:
        document = camel(document)
        if self.words and document.get("candidates") and document.get("responseId") != self.ended_id:
            self.begin()
        self.model = document.get("modelVersion", self.model)
        if "usageMetadata" in document:
            self._usage(camel(document["usageMetadata"]))
        for position, candidate in enumerate(map(camel, document.get("candidates", ()))):
            if candidate.get("index", position) == self.choice:
                self._candidate(candidate)
            else:
                self.has_other_choices = True
        if "promptFeedback" in document and (reason := _word(camel(document["promptFeedback"]).get("blockReason"))):
            self.has_choice = True
            self.block_reason = str(reason)
            self.saw("filtered")
            self.settle()
        self.ended_id = document.get("responseId")

    def _usage(self, usage: Document) -> None:
        answer, thoughts = as_count(usage.get("candidatesTokenCount")), as_count(usage.get("thoughtsTokenCount"))
        if answer is not None or thoughts is not None:
            self.tokens = (answer or 0) + (thoughts or 0)
        if thoughts is not None:
            self.reasoning_tokens = thoughts

    def _candidate(self, candidate: Document) -> None:
        self.has_choice = True
        self.counted_tokens = candidate.get("tokenCount", self.counted_tokens)
        for part in map(camel, candidate.get("content", {}).get("parts") or ()):
            if "functionCall" in part:
                self._call(part)
            elif _TEXT_FIELDS.issuperset(part):
                self._text(part)
            else:
                self.contents += 1
                self.parts.append(part)
        if "finishReason" in candidate:
            self.stop(_word(candidate["finishReason"]))

    def _text(self, part: Document) -> None:
        text = part.get("text", "")
        is_thought = bool(part.get("thought"))
        self.saw_text(text, is_reasoning=is_thought)
        if "thoughtSignature" in part:
            self.parts.append(part)
        elif is_thought in self.by_key and self.by_key[is_thought] is self.parts[-1]:
            grow(self.parts[-1], "text", text)
        elif text:
            self.parts.append(part)
            self.by_key[is_thought] = part

    def _call(self, part: Document) -> None:
        call = part.pop("functionCall")
        call = camel(call) if isinstance(call, dict) else {"args": [call]}
        pieces, continues = call.get("partialArgs"), call.get("willContinue")
        if not (self.unfinished and _continues(self.unfinished[0], call)):
            if not call:
                return
            if pieces and not call.get("name"):
                raise LookupError("pieces for a call that never started")
            draft = self.start_call(call.get("id"), call.get("name"), part, call.get("args"))
            if not pieces and not continues:
                self.unfinished = None
                return
            self.unfinished = draft, PartialArgs()
        draft, partial = self.unfinished
        draft.source.update(part)
        draft.fault = syntax.TRUNCATED
        for piece in pieces or ():
            partial.add(camel(piece), "nullValue" in piece or "null_value" in piece)
        self.touch(draft)
        if not continues:
            self.unfinished = None
            whole = call.get("args") or draft.value
            if partial.is_faulty or (whole and partial.root and whole != partial.root):
                draft.fault = syntax.CONFLICTING
            elif not partial.open_strings:
                draft.value, draft.fault = partial.root or whole, None

    def read_stop(self, declared: Mapping[str, Stop] | None) -> tuple[Stop, str | None]:
        # A blocked prompt is filtered whatever its word, which may be `OTHER`.
        stop, word = super().read_stop(declared)
        return stop, word or plain(self.block_reason)

    def close(self) -> None:
        if self.has_other_choices:
            self.tokens, self.reasoning_tokens = self.counted_tokens, None

    def turn(self, response: Response) -> list[Document]:
        calls = iter(response.calls)
        parts = [self._replayed(part, next(calls)) if isinstance(part, Draft) else part for part in self.parts]
        return [{"role": "model", "parts": parts}] if parts else []

    def _replayed(self, draft: Draft, call: Call) -> Document:
        # A model that gave no id is not sent one.
        own = {"id": call.id} if draft.id else {}
        return {"functionCall": own | {"name": self.legal_name(call.name), "args": draft.safe_args()}, **draft.source}

    @staticmethod
    def answers(turn: list[Document], calls: list[Call], results: list[Result]) -> list[Document]:
        sent = [part["functionCall"] for part in turn[0]["parts"] if "functionCall" in part]
        return [{"role": "user", "parts": function_responses(sent, results)}]

    @staticmethod
    def tell(answers: list[Document], text: str) -> None:
        # A message of results may hold nothing else.
        answers.append({"role": "user", "parts": [{"text": text}]})


def _continues(draft: Draft, call: Document) -> bool:
    """Only a call's first part has to name it, but a later one may."""
    if call.get("id") and draft.id and call["id"] != draft.id:
        return False
    return not call.get("name") or (call["name"] == draft.name and bool(call.get("partialArgs")))


def _word(reason: object) -> object:
    """A chunk before the last may say that its reason is unspecified, which is no stop word."""
    reason = reason.value if isinstance(reason, Enum) else reason
    if not isinstance(reason, str):
        return _NUMBERED.get(reason, reason) if type(reason) is int else reason
    return None if reason.upper().endswith("_UNSPECIFIED") else reason.removeprefix("FinishReason.")
