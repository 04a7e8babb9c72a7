"""Amazon Bedrock's Converse API, with events as boto3 gives them."""

import mimetypes
from base64 import b64decode
from collections.abc import Mapping
from copy import copy

from callgate.formats import syntax
from callgate.formats.blocks import IMAGE_TYPES, Block
from callgate.formats.envelope import Document
from callgate.formats.plain import grow, plain, text_of
from callgate.formats.reader import Draft, Reader
from callgate.formats.results import Result
from callgate.ids import new_call_id
from callgate.model import Call, Response

_EVENTS = frozenset({"messageStart", "contentBlockStart", "contentBlockDelta", "messageStop"})
_BODY_KEYS = frozenset(
    {
        *("output", "stopReason", "usage", "metrics", "trace", "additionalModelResponseFields"),
        *("performanceConfig", "serviceTier", "ResponseMetadata"),
    }
)
_DOCUMENT_FORMATS = frozenset({"pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md"})
_FILE_KINDS = frozenset({"image", "document", "video"})
_BLOCK_KINDS = frozenset({"text", "image", "reasoningContent", "citationsContent", "toolUse", "toolResult"})


class Bedrock(Reader):
    format = "bedrock"
    refuses_repeated_ids = True

    @staticmethod
    def recognises(document: Document) -> bool:
        # Agents' own records have a `stopReason` too, and keep their calls elsewhere.
        is_bare_body = "stopReason" in document and _BODY_KEYS.issuperset(document)
        return is_bare_body or not _EVENTS.isdisjoint(document) or Bedrock.is_whole(document)

    @staticmethod
    def is_whole(document: Document) -> bool:
        return isinstance(output := document.get("output"), dict) and "message" in output

    def feed(self, document: Document) -> None:
        if event := document.get("contentBlockDelta"):
            self._delta(event["contentBlockIndex"], event["delta"])
        elif event := document.get("contentBlockStart"):
            self.by_key[event["contentBlockIndex"]] = self._block(event.get("start") or {})
        elif event := document.get("messageStop"):
            self._ending(event.get("stopReason"))
        elif event := document.get("metadata"):
            self._usage(event)
        elif "messageStart" in document:
            self.begin()
        elif "output" in document or "stopReason" in document:
            self.begin()
            for block in ((document.get("output") or {}).get("message") or {}).get("content") or ():
                self._block(block)
            self._usage(document)
            self._ending(document.get("stopReason"))
        elif any(key.endswith("Exception") for key in document):
            self.saw("error")

    def _ending(self, word: object) -> None:
        if word == "stop_sequence":
            self.saw_stop_string(spares_whole_text=True)
        self.stop(word)

    def _usage(self, holder: Document) -> None:
        if isinstance(usage := holder.get("usage"), dict):
            self.tokens = usage.get("outputTokens")

    def _block(self, block: Document) -> Draft | Document:
        use = block.get("toolUse")
        if use is not None and use.get("type") != "server_tool_use":
            return self.start_call(use.get("toolUseId"), use.get("name"), use, use.get("input"))
        if use is not None:
            self.has_server_call = True
        kept = {}
        for kind, value in block.items():
            if kind == "text" and value is not None:
                kept[kind] = value
                self.saw_text(value)
            elif kind in _BLOCK_KINDS and value is not None:
                kept[kind] = {key: copy(field) for key, field in value.items()}
                self.contents += 1
        if "reasoningContent" in kept and (reasoning := kept["reasoningContent"].get("reasoningText")):
            self.saw_text(reasoning.get("text"), is_reasoning=True)
        self.parts.append(kept)
        return kept

    def _delta(self, index: object, delta: Document) -> None:
        if index not in self.by_key and "toolUse" not in delta:
            self.by_key[index] = self._block({})
        part = self.by_key[index]
        if isinstance(part, Draft):
            self.add_piece(part, delta["toolUse"]["input"])
        elif "text" in delta:
            grow(part, "text", delta["text"])
            self.saw_text(delta["text"])
        elif "toolUse" in delta:
            grow(part["toolUse"], "input", delta["toolUse"]["input"])
        elif "toolResult" in delta:
            part["toolResult"].setdefault("content", []).extend(delta["toolResult"])
        elif reasoning := delta.get("reasoningContent"):
            kept = part.setdefault("reasoningContent", {})
            for key, piece in reasoning.items():
                if key == "redactedContent":
                    kept[key] = piece
                else:
                    grow(kept.setdefault("reasoningText", {"text": ""}), key, piece)
            self.saw_text(reasoning.get("text"), is_reasoning=True)

    def turn(self, response: Response) -> list[Document]:
        calls = iter(response.calls)
        results = [part["toolResult"] for part in self.parts if isinstance(part, dict) and "toolResult" in part]
        answered = {text_of(result.get("toolUseId")) for result in results}
        blocks = []
        for part in self.parts:
            if isinstance(part, Draft):
                call = next(calls)
                use = {"toolUseId": call.id, "name": self.legal_name(call.name), "input": part.safe_args()}
                blocks.append({"toolUse": use})
            elif response.stop == "end" or not _was_cut(part, part is self.parts[-1], answered):
                blocks += [{kind: _replayed(kind, value)} for kind, value in part.items() if _has_content(kind, value)]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    @staticmethod
    def answers(turn: list[Document], calls: list[Call], results: list[Result]) -> list[Document]:
        answers, files_of_errors = [], []
        for use, result in zip(_uses(turn), results, strict=True):
            # Blank text is refused, and not every model knows `status`.
            blocks = [block for block in result.blocks or [Block(result.text)] if block.stand_in().strip()]
            content = list(map(_content_block, blocks)) or [{"text": "(no output)"}]
            if result.is_error:
                # Claude takes only text in an error, so its files follow the results.
                files_of_errors += [block for block in content if block.keys() & _FILE_KINDS]
                texts = [block for block in content if not block.keys() & _FILE_KINDS]
                content = texts or [{"text": result.text}]
            answer = {"toolUseId": use["toolUseId"], "content": content}
            answers.append({"toolResult": answer | {"status": "error"} if result.is_error else answer})
        return [{"role": "user", "content": answers + files_of_errors}]

    @staticmethod
    def tell(answers: list[Document], text: str) -> None:
        if not answers:
            answers.append({"role": "user", "content": []})
        answers[-1]["content"].append({"text": text})

    @staticmethod
    def rename(turn: list[Document], new_ids: Mapping[str, str]) -> None:
        for use in _uses(turn):
            use["toolUseId"] = new_ids.get(use["toolUseId"], use["toolUseId"])

    @staticmethod
    def restore(turn: list[Document]) -> None:
        """boto3 encodes what it is given, so bytes that came from it go back as bytes."""
        for block in turn[0]["content"] if turn else ():
            reasoning = block.get("reasoningContent", {})
            if isinstance(redacted := reasoning.get("redactedContent"), dict) and "base64" in redacted:
                reasoning["redactedContent"] = b64decode(redacted["base64"])


def _uses(turn: list[Document]) -> list[Document]:
    uses = [block["toolUse"] for block in turn[0]["content"] if "toolUse" in block]
    return [use for use in uses if use.get("type") != "server_tool_use"]


def _content_block(block: Block) -> Document:
    """Files are bytes, which boto3 encodes itself."""
    if Bedrock.format in block.formats and block.source:
        return _own_block(block.source, is_file=bool(block.media_type))
    if content := block.content():
        if block.media_type in IMAGE_TYPES:
            return {"image": {"format": block.media_type.removeprefix("image/"), "source": {"bytes": content}}}
        if (format := (mimetypes.guess_extension(block.media_type) or "")[1:]) in _DOCUMENT_FORMATS:
            # Two documents of a conversation may not have one name.
            return {"document": {"format": format, "name": f"result {new_call_id()}", "source": {"bytes": content}}}
    return {"text": block.stand_in()}


def _own_block(given: Document, is_file: bool) -> Document:
    """A block that was given in this format, as plain JSON but for the bytes of its file."""
    block: Document = plain(given)
    [(kind, fields)] = given.items()
    if is_file and isinstance(content := fields["source"].get("bytes"), bytes | bytearray):
        block[kind]["source"]["bytes"] = bytes(content)
    return block


def _was_cut(block: Document, is_last: bool, answered: set[str]) -> bool:
    """Reasoning without its signature is refused, and so is a server's call without its result."""
    if isinstance(reasoning := block.get("reasoningContent", {}).get("reasoningText"), dict):
        return is_last and not text_of(reasoning.get("signature"))
    return "toolUse" in block and text_of(block["toolUse"].get("toolUseId")) not in answered


def _has_content(kind: str, value: object) -> bool:
    return bool(text_of(value).strip() if kind == "text" else value)


def _replayed(kind: str, value: Document) -> Document:
    if kind == "toolUse" and not isinstance(value.get("input"), dict):
        return value | {"input": syntax.args_or_empty(text_of(value.get("input")))}
    if kind == "reasoningContent" and "redactedContent" in value:
        redacted = value["redactedContent"]
        if not isinstance(redacted, bytes):
            return {"redactedContent": text_of(redacted)}
        return {"redactedContent": redacted.decode() if redacted.isascii() else {"base64": redacted}}
    return value
