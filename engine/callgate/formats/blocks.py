"""One content block of a result, in any provider's shape or in MCP's, as a record that every format can write."""

import mimetypes
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from zlib import crc32

import msgspec

from callgate.formats.envelope import Document
from callgate.formats.objects import as_document
from callgate.formats.plain import encodable, json_text, text_of
from callgate.tools.spelling import camel

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Those that every provider takes."""
PDF = "application/pdf"
_SOME_IMAGE, _SOME_FILE = "image/*", "application/octet-stream"
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-\d"),
}
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w=.-]+)*?;base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/]++=*+")
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_OWN_TEXT_KEYS = frozenset({"type", "text", "cache_control", "citations", "prompt_cache_breakpoint"})
_TEXT_KEYS = _OWN_TEXT_KEYS | {"annotations", "_meta", "meta"}


class Block(msgspec.Struct):
    """Text, or else a file: an image, a document or a sound."""

    text: str = ""
    media_type: str = ""
    """Empty for text."""
    data: str = ""
    """The file in base64, unless it is given by its address or by a provider's id."""
    url: str = ""
    name: str = ""
    source: Document | None = None
    """The block as it was given."""
    formats: tuple[str, ...] = ()
    """The formats that take `source` as it is."""

    @property
    def is_image(self) -> bool:
        """Whether this is an image that any provider can be shown."""
        return self.media_type in IMAGE_TYPES or self.media_type == _SOME_IMAGE

    @property
    def address(self) -> str:
        """The file's URL, which is a data URL if the file is at hand."""
        return f"data:{self.media_type};base64,{self.data}" if self.data else self.url

    @property
    def file_name(self) -> str:
        """The name that it came with, or else one that fits its type."""
        return self.name or f"result{mimetypes.guess_extension(self.media_type) or ''}"

    def content(self) -> bytes:
        """The file itself, or nothing if it is not at hand or its base64 is broken."""
        try:
            return b64decode(self.data)
        except ValueError:
            return b""

    def as_text(self) -> str:
        """The text, or a mark that stands for the file. Two files get the same mark only if they are alike."""
        if not self.media_type:
            return self.text
        return f"[{self.media_type} {crc32((self.data or self.url or json_text(self.source)).encode()):08x}]"

    def stand_in(self) -> str:
        """What a model is told where its API cannot take the file."""
        if not self.media_type:
            return self.text
        where = f" at {self.url}" if self.url else ""
        return f"[The result holds a file of type {self.media_type}{where}, which cannot be shown here.]"


def read_file(value: object) -> Block | None:
    """The bytes of an image or a PDF, known by how they start, or the data URL of an image."""
    if isinstance(value, str):
        if value.startswith("data:image/") and (block := _file(None, url=value)).is_image:
            return block if _BASE64.fullmatch(block.data) else None
    elif isinstance(value, (bytes, bytearray, memoryview)):
        content = bytes(value)
        for media_type, start in _SIGNATURES.items():
            if start.match(content):
                return _file(media_type, data=content)
    return None


def read_block(value: object) -> Block | None:
    """The block that a value is. None for ordinary data, also if it only has a key or two in common with a block."""
    try:
        document = None if type(value) in _SCALARS else as_document(value)
        return read_file(value) if document is None else _of_document(document)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return None


def _of_document(document: Document) -> Block | None:
    kind = document.get("type")
    if kind not in _TYPED and _KEYED_NAMES.isdisjoint(document):
        return None
    given = {key: field for key, field in document.items() if field is not None}
    is_keyed = kind is None and len(given) == 1
    shape = _KEYED.get(next(iter(given))) if is_keyed else _TYPED.get(kind)
    block = shape(given) if shape else None
    if block:
        block.source = given
    return block


def _file(media_type: object, *formats: str, data: object = None, url: object = None, name: object = None) -> Block:
    address = text_of(url)
    content = b64encode(data).decode() if isinstance(data, bytes) else text_of(data)
    if inline := _DATA_URL.match(content or address):
        media_type, content, address = inline[1], (content or address)[inline.end() :], ""
    kind = encodable(text_of(media_type)).partition(";")[0].lower().replace("image/jpg", "image/jpeg") or _SOME_FILE
    # Gemini's SDK dumps bytes in the alphabet for URLs, which other providers refuse.
    content = encodable(content).replace("-", "+").replace("_", "/")
    return Block("", kind, content, encodable(address), encodable(text_of(name)), formats=formats)


def _text(text: object, *formats: str) -> Block | None:
    return Block(encodable(text), formats=formats) if isinstance(text, str) else None


def _typed_text(block: Document) -> Block | None:
    # LangChain gives each block an id of its own.
    keys = block.keys() - {"id"} if text_of(block.get("id")).startswith("lc_") else block.keys()
    if not keys <= _TEXT_KEYS:
        return None
    formats = ("openai-responses",) if block["type"] == "input_text" else ("anthropic", "openai-chat")
    return _text(block["text"], *(formats if block.keys() <= _OWN_TEXT_KEYS else ()))


def _typed_file(block: Document) -> Block | None:
    """Anthropic's blocks have a `source`, and Chat's a `file`. MCP's and LangChain's hold the data themselves."""
    if source := block.get("source"):
        if source["type"] in ("text", "content"):
            return _text(source.get("data") or json_text(source["content"]), "anthropic")
        if source["type"] not in ("base64", "url", "file"):
            return None
        media_type = source.get("media_type") or (_SOME_IMAGE if block["type"] == "image" else PDF)
        return _file(media_type, "anthropic", data=source.get("data"), url=source.get("url"), name=block.get("title"))
    if file := block.get("file"):
        return _openai_file(file, "openai-chat")
    fields = camel(block)
    return _file(fields["mimeType"], data=fields.get("data") or fields["base64"])


def _openai_file(file: Document, format: str) -> Block | None:
    if not file.keys() & {"file_data", "file_id", "file_url"}:
        return None
    name = file.get("filename")
    media_type = mimetypes.guess_type(name or file.get("file_url") or "")[0]
    return _file(media_type, format, data=file.get("file_data"), url=file.get("file_url"), name=name)


def _openai_image(block: Document) -> Block | None:
    if not block.keys() & {"image_url", "file_id"}:
        return None
    if isinstance(image := block.get("image_url"), dict):
        return _file(_SOME_IMAGE, "openai-chat", url=image["url"])
    return _file(_SOME_IMAGE, *(("openai-responses",) if block["type"] == "input_image" else ()), url=image)


def _openai_audio(block: Document) -> Block:
    audio = block["input_audio"]
    return _file(f"audio/{audio['format']}", "openai-chat", data=audio["data"])


def _mcp_resource(block: Document) -> Block | None:
    resource = camel(block["resource"])
    if "text" in resource:
        return _text(resource["text"])
    file = _file(resource.get("mimeType"), data=resource["blob"], name=str(resource["uri"]).rpartition("/")[2])
    if file.media_type.startswith("text/") or file.media_type == "application/json":
        return _text(file.content().decode(errors="replace"))
    return file


def _described(required: str, *formats: str) -> Callable[[Document], Block | None]:
    """For a block that holds no file, and that other formats show as JSON."""
    return lambda block: _text(json_text(block), *formats) if required in block else None


def _gemini_file(block: Document) -> Block:
    [file] = map(camel, block.values())
    if "fileUri" in file:
        return _file(file.get("mimeType"), "gemini", url=file["fileUri"], name=file.get("displayName"))
    return _file(file["mimeType"], data=file["data"], name=file.get("displayName"))


def _bedrock_file(block: Document) -> Block:
    [(kind, file)] = block.items()
    media_type = mimetypes.guess_type(f"a.{file['format']}")[0] if kind == "document" else f"{kind}/{file['format']}"
    return _file(media_type, "bedrock", data=file["source"].get("bytes"), name=file.get("name"))


_TYPED: dict[object, Callable[[Document], Block | None]] = {
    **dict.fromkeys(("text", "input_text"), _typed_text),
    **dict.fromkeys(("image", "document", "audio", "file"), _typed_file),
    **dict.fromkeys(("image_url", "input_image", "computer_screenshot"), _openai_image),
    "input_file": lambda block: _openai_file(block, "openai-responses"),
    "input_audio": _openai_audio,
    "resource": _mcp_resource,
    "resource_link": _described("uri"),
    "search_result": _described("source", "anthropic"),
    "tool_reference": _described("tool_name", "anthropic"),
    "browser_state": _described("tabs", "anthropic"),
}
"""How to read a block, by its `type`."""
_KEYED: dict[str, Callable[[Document], Block | None]] = {
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), _gemini_file),
    **dict.fromkeys(("image", "document", "video"), _bedrock_file),
    "text": lambda block: _text(block["text"], "bedrock"),
    "json": lambda block: _text(json_text(block["json"]), "bedrock"),
    "searchResult": _described("searchResult", "bedrock"),
}
"""Gemini's and Bedrock's blocks have no `type`, and are known by their one key."""
_KEYED_NAMES = frozenset(_KEYED)
